"""What a wrong prior would cost: one context's weight varies, and the others keep their ratios."""

from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve
from verilmdp.policies.baselines import context_known
from verilmdp.policies.evaluation import GRACE_SECONDS, evaluate
from verilmdp.policies.variations import with_prior
from verilmdp.runtime.deadline import Deadline
from verilmdp.runtime.supervisor import Supervisor

SECONDS = 15.0
CONTEXTS = 5
WEIGHTS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)


class AtWeight(NamedTuple):
    weight: float
    is_prior: bool
    value: float
    """What the policy earns under this prior."""
    lower: float
    upper: float
    """Checked bounds on what a policy planned for this prior earns."""


def prior_sensitivity(
    model: LMDP | Source,
    policy: Policy | FilePath,
    *,
    gap: float | None = None,
    time_limit: float | None = None,
) -> dict[str, list[AtWeight]]:
    """For up to five contexts: those in which the policy is furthest from their optimal value.

    The time limit is 15 seconds by default. Priors for which no time is left are missing.
    """
    model, policy = as_model_and_policy(model, policy)
    deadline = Deadline(time_limit, SECONDS)
    earned, known = evaluate(model, policy).by_context, context_known(model)
    return sensitivity_of(model, earned, known, gap, deadline.seconds_left())


def sensitivity_of(
    model: LMDP,
    earned: dict[str, float],
    known: dict[str, float],
    gap: float | None,
    seconds: float,
) -> dict[str, list[AtWeight]]:
    """From what the policy earns in each context, and each context's optimal value."""
    if len(model.contexts) == 1:
        return {}
    prior, values = model.edges.weights, np.array([*earned.values()])
    regrets = model.criterion.sign * (np.array([*known.values()]) - values)
    # Of two contexts, one's weight says it all.
    count = 1 if len(prior) == 2 else CONTEXTS
    chosen = sorted(np.argsort(-regrets, kind="stable")[:count].tolist())
    asked = [(m, weight) for m in chosen for weight in sorted({*WEIGHTS, float(prior[m])})]
    found: dict[str, list[AtWeight]] = {}
    bounds: dict[bytes, tuple[float, float]] = {}
    with Supervisor(seconds) as supervisor:
        for done, (context, weight) in enumerate(asked):
            is_prior, others = bool(weight == prior[context]), np.delete(prior, context)
            others = others / others.sum() if others.any() else np.ones(len(others)) / len(others)
            weights = prior if is_prior else np.insert(others * (1 - weight), context, weight)
            if (key := weights.tobytes()) not in bounds:
                left = supervisor.seconds_left()
                if not left and supervisor.elapsed() > seconds + GRACE_SECONDS:
                    break
                best = solve(
                    with_prior(model, weights), gap=gap, time_limit=left / (len(asked) - done)
                )
                bounds[key] = best.lower, best.upper
            point = AtWeight(weight, is_prior, float(weights @ values), *bounds[key])
            found.setdefault(model.contexts[context], []).append(point)
    return found
