"""Optimistic maximum likelihood (OMLE), from Chen, Daskalakis, Golowich and Rakhlin,
"Near-Optimal Learning and Planning in Separated Latent MDPs".

The confidence set holds the models whose log-likelihood is within beta of the best. Each round
takes the model and policy of highest value in it, among the policies that decode the context by
step W with error at most epsilon_s, and explores around that policy. The class of models is finite,
or has all those with M contexts.
"""

from math import log
from typing import Literal, NamedTuple, Unpack

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath
from verilmdp.learning.models import within
from verilmdp.learning.omle.candidates import Candidates, in_setting
from verilmdp.learning.omle.constraint import Constraint
from verilmdp.learning.omle.exploring import Explorer
from verilmdp.learning.omle.finite import FiniteClass
from verilmdp.learning.omle.rounds import Round, Rounds
from verilmdp.learning.omle.tabular import require_room, run_tabular
from verilmdp.learning.omle.theorems import FAILURE, confidence_radius, require_share
from verilmdp.learning.results import Learned
from verilmdp.learning.session import RunOptions, Session
from verilmdp.model import limits
from verilmdp.model.errors import InputError, unknown
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.limits import require_amount
from verilmdp.model.policy import Policy
from verilmdp.simulation.playing import Environment, as_environment

OUTPUTS = ("best", "mixture")


class OmleDetails(NamedTuple):
    """What OMLE adds to its result."""

    search: Literal["exact", "approximate"]
    """How the optimistic model was found."""
    best: Policy
    """The best policy of the most likely model."""
    mixture: Policy
    """The paper's output: each episode's optimistic policy, with the same probability."""
    beta: float
    window: int
    max_decoding_error: float
    log_likelihood: float
    rounds: tuple[Round, ...]
    infeasible: str | None
    """Why no model met the decoding constraint in the end, if none did."""
    window_needed: int | None
    candidate: str | None
    """The most likely one."""
    confidence_set: tuple[str, ...] | None
    excluded: dict[str, int] | None
    """For each candidate that ever left the set, the episode after which it first did."""


def learn_omle(
    environment: Environment | FilePath,
    contexts: int | None = None,
    *,
    episodes: int,
    candidates: Candidates | None = None,
    window: int | None = None,
    max_decoding_error: float = 1.0,
    beta: float | None = None,
    failure: float = FAILURE,
    separating: Policy | FilePath | None = None,
    output: str = "best",
    **options: Unpack[RunOptions],
) -> Learned[OmleDetails]:
    """Play at most `episodes`, each around the best policy of the best model still plausible.

    Args:
        contexts: search all models with so many contexts; not used with `candidates`.
        candidates: a finite class of models, by name or in a list; or the folder that holds them.
        window: the step W by which the context must be decoded; by default the horizon, or half
            of it if a constraint or a separating policy is given.
        max_decoding_error: the paper's epsilon_s; 1 is no constraint.
        beta: how far below the best log-likelihood a model is still plausible.
        failure: the probability of losing the true model, from which the default beta follows.
        separating: the policy that exploration switches to; by default uniform actions.
        output: "best", or "mixture" for the paper's; `details` holds both.
    """
    if output not in OUTPUTS:
        raise unknown("`output`", output, OUTPUTS)
    if contexts is None and candidates is None:
        raise InputError("give the number of contexts (`contexts=M`), or `candidates`")
    if contexts is not None and not 1 <= contexts <= limits.FITTED_CONTEXTS:
        raise InputError(f"`contexts` must be from 1 to {limits.FITTED_CONTEXTS}, found {contexts}")
    require_amount("beta", beta)
    require_amount("`max_decoding_error`", max_decoding_error)
    require_share("the probability of failure", failure)

    separating = None if separating is None else as_policy(separating)
    if isinstance(separating, FactoredPolicy):
        raise InputError("`separating` must list its links; compress this policy first")

    with Session(as_environment(environment), episodes, **options) as session:
        setting = session.setting
        if window is None:
            is_plain = max_decoding_error >= 1 and separating is None
            window = setting.horizon if is_plain else (setting.horizon + 1) // 2
        if window not in range(1, setting.horizon + 1):
            raise InputError(
                f"`window` must be from 1 to the horizon, {setting.horizon}; found {window}"
            )
        constraint = Constraint(session, window, max_decoding_error)
        rounds = Rounds(session, Explorer(setting, window, separating, session.random))
        if candidates is None:
            assert contexts is not None
            require_room(session, contexts)
            found = run_tabular(rounds, contexts, constraint, beta, failure)
        else:
            models = in_setting(candidates, setting)
            radius = confidence_radius(log(len(models)), failure) if beta is None else beta
            found = FiniteClass(rounds, models, constraint, radius).run()
        best = within(found.policy, setting.states)
        details = OmleDetails(
            "approximate" if candidates is None else "exact",
            best,
            rounds.uniform_mixture() if rounds.played else best,
            found.beta,
            window,
            max_decoding_error,
            found.log_likelihood,
            tuple(rounds.played),
            found.infeasible,
            found.window_needed,
            found.candidate,
            found.confidence_set,
            found.excluded,
        )
        return session.finish(best if output == "best" else details.mixture, found.model, details)
