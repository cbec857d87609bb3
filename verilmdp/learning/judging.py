"""Score a learned policy in the true model."""

import numpy as np

from verilmdp.analysis.evaluation import evaluate
from verilmdp.learning.results import Truth
from verilmdp.model.edges import Floats
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve

GAP = 1e-5
SECONDS = 2.0


def judge(model: LMDP, policy: Policy, *, time_limit: float = SECONDS) -> Truth:
    """The policy's value, and checked bounds on the optimum from a search of at most this long."""
    best = solve(model, gap=GAP, time_limit=time_limit)
    return Truth(evaluate(model, policy).value, best.lower, best.upper, mean_model_value(model))


def mean_model_value(model: LMDP) -> float:
    """The true value of the policy that is optimal for the prior's average of the contexts."""
    edges, states = model.edges, np.arange(len(model.states))

    def by_choice(reward: Floats, passed: Floats, later: Floats) -> Floats:
        onward = np.add.reduceat(passed * later[..., edges.target], edges.first[:-1], axis=-1)
        total: Floats = reward + onward
        return total

    reward, passed = edges.weights @ edges.reward, edges.weights @ edges.passed
    believed, earned = edges.weights @ edges.terminal, edges.terminal
    for stage in model.schedule[::-1]:
        menu, mean = model.menu[stage], by_choice(reward, passed, believed)
        choice = menu[states, np.where(menu == UNAVAILABLE, -np.inf, mean[menu]).argmax(axis=1)]
        believed, earned = mean[choice], by_choice(edges.reward, edges.passed, earned)[:, choice]
    return float(edges.weights @ (edges.initial * earned).sum(axis=1))
