"""What a learner under test is given: an environment with a budget, and the sizes of its task."""

from typing import Any, NamedTuple

import gymnasium

from verilmdp.model.lmdp import LMDP
from verilmdp.simulation.gym import Info, ModelEnv


class Task(NamedTuple):
    episodes: int
    contexts: int
    horizon: int
    discount: float
    rewards: tuple[float, ...]
    """All that can occur."""
    rewards_observed: bool
    """If not, the policy cannot act on rewards, though the environment returns them."""


class SealedEnv(gymnasium.Env[Any, Any]):
    """Not a Gymnasium wrapper, as `unwrapped` would lead to the model."""

    def __init__(self, model: LMDP, episodes: int, seed: int) -> None:
        self._inner, self._is_fresh, self.episodes = ModelEnv(model), False, 0
        self._inner.reset(seed=seed)
        self.observation_space = self._inner.observation_space
        self.action_space = self._inner.action_space
        self.action_space.seed(seed)
        criterion = model.criterion
        self.task = Task(
            episodes,
            len(model.contexts),
            criterion.horizon or 0,
            float(criterion.discount),
            tuple(map(float, self._inner.simulator.rewards)),
            criterion.rewards_observed,
        )

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._is_fresh = True
        return self._inner.reset(seed=seed)

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        # An episode counts from its first action, so a reset after the last one is free.
        self.episodes, self._is_fresh = self.episodes + self._is_fresh, False
        self.require_within_budget()
        return self._inner.step(action)

    def require_within_budget(self) -> None:
        if self.episodes > self.task.episodes:
            raise AssertionError(f"the learner played more than {self.task.episodes:,} episodes")
