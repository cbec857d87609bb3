"""What a learner returns."""

from dataclasses import dataclass
from typing import NamedTuple

from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.runtime.deadline import Limit
from verilmdp.simulation.estimates import Estimate


class LearningProgress(NamedTuple):
    """Where a learner's run stands."""

    seconds: float
    episodes: int
    note: str


class Truth(NamedTuple):
    """How a learned policy does in the true model, which the learner never sees."""

    value: float
    optimum_lower: float
    optimum_upper: float
    mean_model_value: float
    """What the best policy for the contexts' average MDP earns."""

    @property
    def gap(self) -> float:
        """No policy earns more than this above the learned one."""
        return max(self.optimum_upper - self.value, 0.0)

    @property
    def share_won(self) -> float | None:
        """Of the way from the mean-model policy to the best policy found; None if they tie."""
        best = max(self.optimum_lower, self.value)
        span = best - self.mean_model_value
        return (self.value - self.mean_model_value) / span if span > 1e-9 * abs(best) else None


@dataclass(frozen=True)
class Learned[Details]:
    """A learner's policy and model, and how good the policy is."""

    policy: Policy
    model: LMDP
    """What the learner fitted or chose."""
    episodes: int
    """Those that it learned from. `estimate` rests on further, fresh ones."""
    estimate: Estimate
    stopped_by: Limit | None
    seconds: float
    """Without judging the policy in the true model."""
    details: Details
    truth: Truth | None = None
