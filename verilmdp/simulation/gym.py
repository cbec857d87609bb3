"""A model as a Gymnasium environment, single or batched. The context never leaves it."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from verilmdp.io.models.formats import as_model
from verilmdp.io.tables.grids import Source
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.simulation.simulator import Simulator

Info = dict[str, Any]


class _Running:
    """Episodes that began together."""

    def __init__(self, simulator: Simulator, count: int, random: np.random.Generator) -> None:
        self.simulator, self.layer = simulator, 0
        self.context, self.state = simulator.start(count, random)

    @property
    def is_over(self) -> bool:
        return self.layer == self.simulator.model.criterion.horizon

    def step(self, action: Indices, random: np.random.Generator) -> Indices:
        self.state, reward = self.simulator.step(
            self.layer, self.context, self.state, action, random
        )
        self.layer += 1
        return reward

    def mask(self) -> np.ndarray | None:
        offered = self.simulator.offered(self.layer, self.state)
        return None if offered is None else offered.view(np.int8)


class ModelEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are positions in the model's `states` and `actions`.

    Rewards are not discounted. An episode terminates at the horizon, and without one never does.
    If some action is unavailable, `info["action_mask"]` marks those that can be taken.
    """

    def __init__(self, model: LMDP | Source) -> None:
        model = as_model(model)
        self.simulator = Simulator(model)
        self.observation_space = Discrete(len(model.states))
        self.action_space = Discrete(len(model.actions))
        self._rewards = list(map(float, self.simulator.rewards))
        self._running: _Running | None = None

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[int, Info]:
        super().reset(seed=seed)
        self._running = _Running(self.simulator, 1, self.np_random)
        return self._seen(self._running)

    def step(self, action: int) -> tuple[int, float, bool, bool, Info]:
        running = self._running
        if running is None or running.is_over:
            raise ResetNeeded("no episode is running; call reset first")
        reward = running.step(np.array([action], np.int64).reshape(1), self.np_random)
        state, info = self._seen(running)
        return state, self._rewards[reward[0]], running.is_over, False, info

    @staticmethod
    def _seen(running: _Running) -> tuple[int, Info]:
        mask = running.mask()
        return int(running.state[0]), {} if mask is None else {"action_mask": mask[0]}


class ModelVectorEnv(VectorEnv[Indices, Indices, np.ndarray]):
    """`num_envs` copies of `ModelEnv`. They end together, and the next step resets them all."""

    def __init__(self, model: LMDP | Source, num_envs: int) -> None:
        model = as_model(model)
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1, found {num_envs}")
        self.simulator, self.num_envs = Simulator(model), num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.single_observation_space = Discrete(len(model.states))
        self.single_action_space = Discrete(len(model.actions))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._rewards = np.array(self.simulator.rewards, np.float64)
        self._running: _Running | None = None

    def reset(
        self, *, seed: int | None = None, options: Info | None = None
    ) -> tuple[Indices, Info]:
        super().reset(seed=seed)
        self._running = _Running(self.simulator, self.num_envs, self.np_random)
        return self._seen(self._running)

    def step(self, actions: Indices) -> tuple[Indices, Floats, Flags, Flags, Info]:
        running, never = self._running, np.zeros(self.num_envs, bool)
        if running is None:
            raise ResetNeeded("no episodes are running; call reset first")
        if running.is_over:
            state, info = self.reset()
            return state, np.zeros(self.num_envs), never, never.copy(), info
        taken = np.ascontiguousarray(actions, np.int64).reshape(self.num_envs)
        reward = self._rewards.take(running.step(taken, self.np_random))
        state, info = self._seen(running)
        return state, reward, np.full(self.num_envs, running.is_over), never, info

    def _seen(self, running: _Running) -> tuple[Indices, Info]:
        mask, info = running.mask(), {}
        if mask is not None:
            info = {"action_mask": mask, "_action_mask": np.ones(self.num_envs, bool)}
        return running.state.copy(), info
