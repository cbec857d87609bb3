"""What a wrong prior would cost: one context's weight varies, and the others keep their ratios."""

from time import perf_counter
from typing import NamedTuple

import numpy as np

from verilmdp.analysis.baselines import context_known
from verilmdp.analysis.evaluation import evaluate
from verilmdp.analysis.variations import with_prior
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve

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
    model: LMDP, policy: Policy, *, gap: float | None = None, time_limit: float = 15
) -> dict[str, list[AtWeight]]:
    """For up to five contexts: those in which the policy is furthest from their own optimum."""
    if len(model.contexts) == 1:
        return {}
    prior, values = model.edges.weights, np.array([*evaluate(model, policy).by_context.values()])
    regrets = np.array([*context_known(model).values()]) - values
    # Of two contexts, one's weight says it all.
    count = 1 if len(prior) == 2 else CONTEXTS
    chosen = sorted(np.argsort(-regrets, kind="stable")[:count].tolist())
    asked = [(m, weight) for m in chosen for weight in sorted({*WEIGHTS, float(prior[m])})]
    found: dict[str, list[AtWeight]] = {}
    bounds: dict[bytes, tuple[float, float]] = {}
    deadline = perf_counter() + time_limit
    for done, (context, weight) in enumerate(asked):
        is_prior, others = bool(weight == prior[context]), np.delete(prior, context)
        others = others / others.sum() if others.any() else np.full(len(others), 1 / len(others))
        weights = prior if is_prior else np.insert(others * (1 - weight), context, weight)
        if weights.tobytes() not in bounds:
            seconds = max(deadline - perf_counter(), 0) / (len(asked) - done)
            best = solve(with_prior(model, weights), gap=gap, time_limit=seconds)
            bounds[weights.tobytes()] = best.lower, best.upper
        point = AtWeight(weight, is_prior, float(weights @ values), *bounds[weights.tobytes()])
        found.setdefault(model.contexts[context], []).append(point)
    return found
