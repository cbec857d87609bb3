"""The mixture of some policies whose worst context is best."""

from fractions import Fraction

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.linear_programs import LinearProgram, integer_shares
from verilmdp.planning.results import RobustDetails
from verilmdp.runtime.supervisor import Supervisor


def best_mixture(
    payoffs: Floats, start: Indices, starts: int, supervisor: Supervisor
) -> tuple[Indices, Floats] | None:
    """One row of [policy, context] is drawn for each start. Their shares, and the worst prior."""
    count, contexts = payoffs.shape
    optimum = LinearProgram(
        gains=np.append(np.zeros(count), 1),
        least=np.append(np.zeros(count), -np.inf),
        row_low=np.append(np.zeros(contexts), np.ones(starts)),
        row_high=np.append(np.full(contexts, np.inf), np.ones(starts)),
        rows=np.concatenate([np.tile(np.arange(contexts), count + 1), contexts + start]),
        columns=np.concatenate([np.repeat(np.arange(count + 1), contexts), np.arange(count)]),
        entries=np.concatenate([payoffs.ravel(), -np.ones(contexts), np.ones(count)]),
    ).solve(supervisor)
    if optimum is None:
        return None
    return integer_shares(optimum.variables[:count]), np.abs(optimum.duals[:contexts])


def robust_details(certificate: Certificate) -> RobustDetails:
    assert certificate.prior is not None
    weights = certificate.prior.tolist()
    prior = [Fraction(weight, sum(weights)) for weight in weights]
    mixture = [probability for probability, _ in certificate.policy.mixture()]
    return RobustDetails(dict(zip(certificate.contexts, prior, strict=True)), mixture)
