"""One face for a model's simulator, a vector environment and a single environment."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction
from itertools import chain, count
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown
from verilmdp.model.indexing import Flags, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import matching_reward, ratio, spelled
from verilmdp.simulation.simulator import Simulator

if TYPE_CHECKING:
    from verilmdp.simulation.spaces import Numbering


SINGLE_PRECISION = 2e-7


class Seen(NamedTuple):
    """What the episodes that were still running got back, by position."""

    state: Indices
    offered: Flags | None
    """[episode, action]; None if the environment gives no mask."""
    reward: Indices
    ended: Flags | None = None


SeenByOne = tuple[int, Flags | None, int, bool]


class Batches(ABC):
    states: Labels
    actions: Labels
    width: int
    """The most episodes that can run at once."""

    @abstractmethod
    def start(self, count: int) -> Seen: ...

    @abstractmethod
    def step(self, layer: int, action: Indices) -> Seen:
        """`action` is for the episodes that have not ended."""

    def start_one(self) -> SeenByOne:
        return _of_one(self.start(1))

    def step_one(self, layer: int, action: int) -> SeenByOne:
        return _of_one(self.step(layer, np.array([action])))


def _of_one(seen: Seen) -> SeenByOne:
    offered = None if seen.offered is None else seen.offered[0]
    return seen.state.item(), offered, seen.reward.item(), seen.ended is not None


class Support:
    """The rewards that can occur. If none were declared, each new one is appended."""

    def __init__(
        self,
        declared: Sequence[Fraction] | None,
        declared_range: tuple[Fraction, Fraction] | None = None,
    ) -> None:
        self.values, self.is_declared = sorted(set(declared or ())), declared is not None
        self.range = (self.values[0], self.values[-1]) if self.values else declared_range
        """The least and the most that a step can pay, if that was declared."""
        self._position = {float(value): at for at, value in enumerate(self.values)}

    def position(self, reward: Any) -> int:
        paid = float(reward)
        if paid not in self._position:
            self._position[paid] = self._place(paid)
        return self._position[paid]

    def exact_position(self, reward: Fraction) -> int:
        """For a simulator, whose rewards are finitely many and need no rounding."""
        if self.is_declared or (self.range and not self.range[0] <= reward <= self.range[1]):
            return self.position(reward)
        self.values.append(reward)
        return len(self.values) - 1

    def _place(self, paid: float) -> int:
        if not math.isfinite(paid):
            raise InputError(f"the environment paid the reward {paid}")
        # Among rewards that are still being collected, a near one may well be another.
        if (at := matching_reward(self.values, paid, SINGLE_PRECISION)) is not None:
            return at
        if self.is_declared:
            listed = ", ".join(map(spelled, self.values[:8])) + ", ..." * (len(self.values) > 8)
            raise InputError(
                f"the environment paid the reward {paid!r}, outside the declared support"
                f" ({listed}); add it to `rewards`, or round rewards to those values with"
                " gymnasium.wrappers.TransformReward"
            )
        if self.range and not any(
            self.range[0] <= paid * (1 + error) <= self.range[1]
            for error in (-SINGLE_PRECISION, 0, SINGLE_PRECISION)
        ):
            raise InputError(
                f"the environment paid the reward {paid!r}, outside the declared reward_range"
                f" ({', '.join(map(spelled, self.range))})"
            )
        if len(self.values) == limits.DISCOVERED_REWARDS:
            raise InputError(
                f"the environment paid over {len(self.values)} different rewards, and learners need"
                " a small finite support; round them with gymnasium.wrappers.TransformReward, or"
                " list them all in `rewards`"
            )
        single = np.float32(min(abs(paid), 1e38) * np.sign(paid))
        self.values.append(Fraction(*ratio(single if float(single) == paid and paid % 1 else paid)))
        return len(self.values) - 1


class Simulated(Batches):
    # A batch of this size stays in the cache.
    width = 1 << 13

    def __init__(self, simulator: Simulator, support: Support, random: np.random.Generator) -> None:
        self.states, self.actions = simulator.model.states, simulator.model.actions
        self._simulator, self._random, self._support = simulator, random, support
        self.reward_range = simulator.rewards[0], simulator.rewards[-1]
        self._reward = np.full(len(simulator.rewards), -1)
        """Each one's position in the support, which it joins only once it has been paid."""
        if support.is_declared:
            is_same = tuple(support.values) == simulator.rewards
            self._reward[:] = (
                range(len(self._reward))
                if is_same
                else list(map(support.position, simulator.rewards))
            )
        self._draws = chain.from_iterable(random.random(1024).tolist() for _ in count())
        self._has_masks = simulator.offered(0, np.zeros(0, np.int64)) is not None
        model = simulator.model
        self._is_final = model.final_states() if model.criterion.is_undiscounted_total else None

    def start(self, count: int) -> Seen:
        self._context, self._state = self._simulator.start(count, self._random)
        return Seen(self._state, self._simulator.offered(0, self._state), np.full(count, -1))

    def step(self, layer: int, action: Indices) -> Seen:
        self._state, paid = self._simulator.step(
            layer, self._context, self._state, action, self._random
        )
        if (reward := self._reward.take(paid)).min() < 0:
            for new in np.unique(paid[reward < 0]).tolist():
                self._discover(new)
            reward = self._reward.take(paid)
        seen = Seen(self._state, self._simulator.offered(layer + 1, self._state), reward)
        if self._is_final is None or not (ended := self._is_final[self._state]).any():
            return seen
        self._context, self._state = self._context[~ended], self._state[~ended]
        return Seen(*seen[:3], ended)

    def start_one(self) -> SeenByOne:
        if self._has_masks:
            return super().start_one()
        self._its_context, self._its_state = self._simulator.start_one(next(self._draws))
        return self._its_state, None, -1, False

    def step_one(self, layer: int, action: int) -> SeenByOne:
        if self._has_masks:
            return super().step_one(layer, action)
        self._its_state, paid = self._simulator.step_one(
            layer, self._its_context, self._its_state, action, next(self._draws)
        )
        reward = self._reward.item(paid)
        return self._its_state, None, self._discover(paid) if reward < 0 else reward, False

    def _discover(self, paid: int) -> int:
        self._reward[paid] = position = self._support.exact_position(self._simulator.rewards[paid])
        return position


class _Wrapped(Batches):
    def __init__(self, env: Any, spaces: Sequence[Numbering], support: Support, seed: int) -> None:
        self._env, (self._states, self._actions), self._support = env, spaces, support
        self.states, self.actions = self._states.labels, self._actions.labels
        self._seed: int | None = seed

    def _reset(self) -> tuple[Any, dict[str, Any]]:
        seed, self._seed = self._seed, None
        observation, info = self._env.reset(seed=seed)
        return observation, info

    def _mask(self, given: object, count: int) -> Flags:
        mask = np.asarray(given, bool)
        if mask.size != count * len(self.actions):
            raise InputError(
                f"the environment's action_mask has the shape {shown(mask.shape)},"
                f" but there are {len(self.actions)} actions"
            )
        return mask.reshape(count, -1)


class Single(_Wrapped):
    """One episode at a time: a copy of a user's environment might share its state."""

    width = 1
    _OVER = np.ones(1, bool)

    def start(self, count: int) -> Seen:
        observation, info = self._reset()
        state = np.array([self._states.position(observation)])
        return Seen(state, self._offered(info), np.array([-1]))

    def step(self, layer: int, action: Indices) -> Seen:
        observation, reward, terminated, truncated, info = self._env.step(
            self._actions.members[action[0]]
        )
        return Seen(
            np.array([self._states.position(observation)]),
            self._offered(info),
            np.array([self._support.position(reward)]),
            self._OVER if terminated or truncated else None,
        )

    def _offered(self, info: dict[str, Any]) -> Flags | None:
        given = info.get("action_mask")
        return None if given is None else self._mask(given, 1)


class Vectored(_Wrapped):
    """All copies start together. One that has ended takes the first action, to no account."""

    def __init__(self, env: Any, spaces: Sequence[Numbering], support: Support, seed: int) -> None:
        from gymnasium.spaces import Discrete
        from gymnasium.vector import AutoresetMode

        super().__init__(env, spaces, support, seed)
        self.width = env.num_envs
        self._never_resets = env.metadata.get("autoreset_mode") == AutoresetMode.DISABLED
        self._are_numbers = all(isinstance(space.space, Discrete) for space in spaces)

    def start(self, count: int) -> Seen:
        observations, info = self._reset()
        self._live = np.arange(count)
        return Seen(self._positions(observations), self._masks(info), np.full(count, -1))

    def step(self, layer: int, action: Indices) -> Seen:
        taken, live = np.zeros(self.width, np.int64), self._live
        taken[live] = action
        observations, rewards, terminated, truncated, info = self._env.step(self._members(taken))
        is_over = np.logical_or(terminated, truncated)
        state, ended = self._positions(observations), is_over[live]
        if "final_obs" in info:
            state[ended] = list(map(self._states.position, info["final_obs"][live[ended]]))
        distinct, inverse = np.unique(np.asarray(rewards)[live], return_inverse=True)
        reward = np.array(list(map(self._support.position, distinct)))[inverse]
        seen = Seen(state, self._masks(info), reward, ended if ended.any() else None)
        if self._never_resets and is_over.any() and not ended.all():
            self._env.reset(options={"reset_mask": is_over})
        self._live = live[~ended]
        return seen

    def _masks(self, info: dict[str, Any]) -> Flags | None:
        """A copy that gives no mask offers every action."""
        if "action_mask" not in info:
            return None
        given, is_given = info["action_mask"], info.get("_action_mask", [True] * self.width)
        masks = np.ones((self.width, len(self.actions)), bool)
        if np.asarray(given).dtype.hasobject:
            for at in np.flatnonzero(is_given):
                masks[at] = True if given[at] is None else self._mask(given[at], 1)
        else:
            masks[is_given] = self._mask(given, self.width)[is_given]
        return masks[self._live]

    def _positions(self, observations: Any) -> Indices:
        from gymnasium.vector.utils import iterate

        if self._are_numbers:
            position: Indices = np.asarray(observations, np.int64)[self._live]
            position -= self._states.members[0]
            if position.min() >= 0 and position.max() < len(self.states):
                return position
        members = list(iterate(self._env.observation_space, observations))
        return np.array([self._states.position(members[at]) for at in self._live])

    def _members(self, action: Indices) -> Any:
        from gymnasium.vector.utils import concatenate, create_empty_array

        space, members = self._actions.space, self._actions.members
        if self._are_numbers:
            return action + members[0]
        batch: Any = create_empty_array(space, self.width)
        return concatenate(space, [members[at] for at in action], batch)
