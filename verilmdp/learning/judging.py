"""Score a learned policy in the true model."""

import sys

from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.learning.results import Truth
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.layered import markov_starts
from verilmdp.planning.layered.known_context import KnownContext
from verilmdp.planning.solve import solve
from verilmdp.policies.evaluation import evaluate
from verilmdp.runtime.deadline import Deadline

GAP = 1e-5
SECONDS = 2.0


def judge(
    model: LMDP | Source, policy: Policy | FilePath, *, time_limit: float | None = None
) -> Truth:
    """The policy's value, and checked bounds on the optimum from a search of at most this long."""
    model, policy = as_model_and_policy(model, policy)
    require_maximised(model)
    best = solve(model, gap=GAP, time_limit=Deadline(time_limit, SECONDS).time_limit)
    return Truth(evaluate(model, policy).value, best.lower, best.upper, mean_model_value(model))


def require_maximised(model: LMDP) -> None:
    if model.criterion.minimize:
        raise InputError(
            "learners seek the most reward, so they take no `minimize`; negate the costs"
        )


def mean_model_value(model: LMDP) -> float:
    """The true value of the policy that is optimal for the prior's average of the contexts."""
    return markov_starts.mean_model_value(KnownContext(model, sys.maxsize))
