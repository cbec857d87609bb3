"""Play episodes in any environment. Learners see the environment only through a `Player`."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, log
from os import PathLike, fspath
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import read_model
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Flags, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number, ratio
from verilmdp.model.options import parse_options
from verilmdp.simulation.batches import Batches, Simulated, Single, Support, Vectored
from verilmdp.simulation.simulator import Simulator

if TYPE_CHECKING:
    from gymnasium import Env, Space
    from gymnasium.vector import VectorEnv

    from verilmdp.simulation.spaces import Numbering

type Environment = LMDP | Env[Any, Any] | VectorEnv[Any, Any, Any]

# An infinite-horizon episode is cut where the discount has fallen to this.
NEGLIGIBLE_DISCOUNT = 1e-6
# With no discount it ends in a state that stays and pays 0, or else is cut here.
UNDISCOUNTED_STEPS = 10_000
STEPS_AT_ONCE = 1 << 21


@dataclass(frozen=True)
class Setting:
    """What a learner is told before it plays."""

    states: Labels
    actions: Labels
    horizon: int
    discount: Fraction
    rewards_observed: bool
    """Whether the policy may act on rewards. A learner always gets them."""


class Turn(NamedTuple):
    """The episodes that wait for an action. They are all at the same step."""

    layer: int
    """The step, counted from 0."""
    episode: Indices
    """Their numbers within the call of `play`, by which an actor keeps its memory."""
    state: Indices
    offered: Flags | None
    """[episode, action] what can be taken; None if everything can."""
    reward: Indices
    """What the last action paid, as a position in `rewards`; -1 at the first step."""
    rewards: Sequence[Fraction]
    """Rising if they were declared, and otherwise in the order in which they first occurred."""


Actor = Callable[[Turn], Indices]


class SerialActor(Protocol):
    """An actor that learns from each episode before it plays the next."""

    def act(self, layer: int, state: int, offered: Flags | None) -> int:
        """One of the offered actions."""

    def end(self, steps: int, state: int) -> bool:
        """The episode ended in this state. Returns whether to play another."""


class Player:
    """Plays a model, a Gymnasium environment or a vector environment in the same way.

    A model, also inside `ModelEnv` or `ModelVectorEnv`, supplies its labels and the setting.

    Args:
        horizon: the most steps of an episode; by default the environment's `max_episode_steps`.
        rewards: all the rewards that can occur; by default those that do are collected.
        reward_range: the least and the most that a step can pay, if `rewards` is not given.
        discount: 1 by default.
        rewards_observed: whether a policy may act on rewards; by default it may.
        for_learner: take no rewards from a model, as a plain environment would not tell them.
    """

    def __init__(
        self,
        environment: Environment,
        *,
        horizon: int | None = None,
        rewards: Sequence[Number] | None = None,
        reward_range: tuple[Number, Number] | None = None,
        discount: Number | None = None,
        rewards_observed: bool | None = None,
        seed: int = 0,
        for_learner: bool = False,
    ) -> None:
        if seed < 0:
            raise InputError(f"the seed must be at least 0, found {seed}")
        for_environment, for_actors = np.random.default_rng(seed).spawn(2)
        self.random = for_actors
        """For actors and learners; the environment draws from another stream."""
        with located("rewards"):
            declared = None if rewards is None else [Fraction(*ratio(r)) for r in rewards]
        self._batches, self._support, model = _open(
            environment, declared, _range(reward_range), for_environment, for_learner
        )
        asked = parse_options(horizon, discount)
        steps = asked.horizon or _default_horizon(environment, model)
        if steps == "inf":
            raise InputError("learners need episodes that end; give a finite horizon")
        if model and steps > (model.criterion.horizon or steps):
            raise InputError(
                f"the horizon {steps} is beyond the model's, {model.criterion.horizon}"
            )
        self.is_cut = bool(model and not (asked.horizon or model.criterion.horizon))
        """Whether episodes stand for infinite ones."""
        usual_discount = model.criterion.discount if model else Fraction(1)
        usually_observed = not model or model.criterion.rewards_observed
        self.setting = Setting(
            model.states if model else self._batches.states,
            model.actions if model else self._batches.actions,
            steps,
            usual_discount if asked.discount is None else asked.discount,
            usually_observed if rewards_observed is None else rewards_observed,
        )
        self._masks: dict[int, tuple[Flags, Flags]] = {}

    @property
    def rewards(self) -> tuple[Fraction, ...]:
        """The support, rising. If it was not declared, it is what has occurred so far."""
        return tuple(sorted(self._support.values))

    @property
    def rewards_are_declared(self) -> bool:
        return self._support.is_declared

    @property
    def reward_range(self) -> tuple[Fraction, Fraction] | None:
        return self._support.range

    def step_range(self) -> tuple[Fraction, Fraction] | None:
        """What a step can add to a return. This is for judging a policy, not for learning one."""
        if isinstance(self._batches, Simulated):
            return self._batches.reward_range
        # An episode that ends early earns 0 from there on.
        ends = self._support.range
        return ends and (min(ends[0], Fraction(0)), max(ends[1], Fraction(0)))

    def available(self) -> Flags:
        """[layer, state, action] False where a mask has ruled the action out.

        A state that was not met at a step is taken to offer what it did at all other steps.
        """
        setting = self.setting
        allowed = np.ones((setting.horizon, len(setting.states), len(setting.actions)), bool)
        is_met = np.zeros(allowed.shape[:2], bool)
        for layer, (met, offered) in self._masks.items():
            is_met[layer], allowed[layer] = met, offered
        always = np.logical_and.reduce(allowed)
        always[~always.any(axis=1)] = True
        return np.where(is_met[..., None], allowed, always)

    def play(self, actor: Actor, count: int, stop: Callable[[], bool] = lambda: False) -> Episodes:
        """`count` episodes, or the first of them if `stop` says so; at least one is played.

        An episode ends at the horizon, or earlier if the environment ends it. In place of an
        action that is not offered, a random one that is gets taken and recorded.
        """
        return Episodes.joined(list(self.in_parts(actor, count, stop)))

    def in_parts(self, actor: Actor, count: int, stop: Callable[[], bool]) -> Iterator[Episodes]:
        """The same in parts, for callers that need not hold them all."""
        horizon, width = self.setting.horizon, self._batches.width
        width = min(width, max(STEPS_AT_ONCE // horizon, 1))
        per_part = width * max(min(STEPS_AT_ONCE // horizon, 1 << 13) // width, 1)
        for begin in range(0, count, per_part):
            numbers = np.arange(begin, min(begin + per_part, count))
            record = np.empty((4, horizon, len(numbers)), np.int64)
            lengths = np.full(len(numbers), horizon)
            for at in range(0, len(numbers), width):
                span = slice(at, at + width)
                self._play_batch(actor, numbers[span], record[:, :, span], lengths[span])
                if stop():
                    yield self._episodes(record[:, :, : span.stop], lengths[: span.stop])
                    return
            yield self._episodes(record, lengths)

    def play_serially(self, actor: SerialActor, count: int) -> Episodes:
        """At most `count` episodes, one after another."""
        start, step, act = self._batches.start_one, self._batches.step_one, actor.act
        horizon, steps, lengths = self.setting.horizon, list[int](), list[int]()
        for _ in range(count):
            state, offered, _, _ = start()
            for layer in range(horizon):
                before, action = state, act(layer, state, offered)
                if offered is not None:
                    self._note_masks(layer, state, offered)
                state, offered, reward, has_ended = step(layer, action)
                steps += before, action, reward, state
                if has_ended:
                    break
            lengths.append(layer + 1)
            if not actor.end(layer + 1, state):
                break
        return self._of_steps(np.array(lengths), *np.array(steps).reshape(-1, 4).T.copy())

    def _play_batch(
        self, actor: Actor, episode: Indices, record: Indices, lengths: Indices
    ) -> None:
        state, offered, reward, _ = self._batches.start(len(episode))
        live: Indices | slice = slice(None)
        states, actions, rewards, next_states = record
        for layer in range(self.setting.horizon):
            action = actor(Turn(layer, episode, state, offered, reward, self._support.values))
            if offered is not None:
                action = self._among_offered(layer, state, offered, action)
            states[layer, live], actions[layer, live] = state, action
            state, offered, reward, ended = self._batches.step(
                layer, np.ascontiguousarray(action, np.int64)
            )
            rewards[layer, live], next_states[layer, live] = reward, state
            if ended is not None:
                live = np.arange(len(lengths))[live]
                lengths[live[ended]] = layer + 1
                if ended.all():
                    return
                live, episode, state, reward = (
                    each[~ended] for each in (live, episode, state, reward)
                )
                offered = None if offered is None else offered[~ended]

    def _note_masks(self, layer: int, state: Indices | int, offered: Flags) -> None:
        if layer not in self._masks:
            size = len(self.setting.states)
            self._masks[layer] = np.zeros(size, bool), np.ones((size, offered.shape[-1]), bool)
        is_met, allowed = self._masks[layer]
        is_met[state], allowed[state] = True, offered

    def _among_offered(
        self, layer: int, state: Indices, offered: Flags, action: Indices
    ) -> Indices:
        self._note_masks(layer, state, offered)
        is_refused = ~offered[np.arange(len(state)), action]
        if is_refused.any():
            action = action.copy()
            action[is_refused] = any_of(offered[is_refused], self.random)
        return action

    def _episodes(self, record: Indices, lengths: Indices) -> Episodes:
        if lengths.min() == self.setting.horizon:
            return self._of_steps(lengths, *(column.T.ravel() for column in record))
        is_step = np.arange(self.setting.horizon) < lengths[:, None]
        return self._of_steps(lengths, *(column.T[is_step] for column in record))

    def _of_steps(
        self,
        lengths: Indices,
        state: Indices,
        action: Indices,
        reward: Indices,
        next_state: Indices,
    ) -> Episodes:
        values = self._support.values
        if not self._support.is_declared:
            reward = np.argsort(sorted(range(len(values)), key=values.__getitem__))[reward]
        labels, first = (self.setting.states, self.setting.actions), np.append(0, lengths.cumsum())
        rewards = tuple(values) if self._support.is_declared else self.rewards
        return Episodes(*labels, rewards, first, state, action, reward, next_state)


def any_of(offered: Flags, random: np.random.Generator) -> Indices:
    """[episode] a uniform choice among its actions."""
    choice: Indices = ((1 + random.random(offered.shape)) * offered).argmax(axis=1)
    return choice


def as_environment(environment: Environment | FilePath, horizon: object = None) -> Environment:
    """A name that is no file may be a registered Gymnasium id, whose time limit is the horizon."""
    if not isinstance(environment, str | PathLike):
        return environment
    if not is_registered(environment):
        return read_model(environment)
    import gymnasium

    steps = parse_options(horizon).horizon
    try:
        return gymnasium.make(fspath(environment), None if steps == "inf" else steps)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"{environment}: Gymnasium cannot make it: {error}") from None


def is_registered(name: FilePath) -> bool:
    """Only the registry is asked, as `gymnasium.make` would import any module that a name has."""
    if Path(name).exists():
        return False
    from gymnasium import registry

    return fspath(name) in registry


def model_of(environment: Environment) -> LMDP | None:
    """The model behind one of our own environments, if no wrapper may have changed it."""
    if isinstance(environment, LMDP):
        return environment
    from verilmdp.simulation.gym import ModelEnv, ModelVectorEnv

    if type(environment) is ModelEnv or type(environment) is ModelVectorEnv:
        return environment.simulator.model
    return None


def _range(given: tuple[Number, Number] | None) -> tuple[Fraction, Fraction] | None:
    if given is None:
        return None
    with located("reward_range"):
        ends = [Fraction(*ratio(end)) for end in given] if isinstance(given, Iterable) else []
        if len(ends) != 2 or ends[0] > ends[1]:
            raise InputError(f"expected the least and the most reward, found {shown(given)}")
    return ends[0], ends[1]


def _open(
    environment: Environment,
    declared: Sequence[Fraction] | None,
    declared_range: tuple[Fraction, Fraction] | None,
    random: np.random.Generator,
    for_learner: bool,
) -> tuple[Batches, Support, LMDP | None]:
    """Also the model that supplies labels and defaults, if there is one."""
    if (model := model_of(environment)) is not None:
        simulator = getattr(environment, "simulator", None) or Simulator(model)
        support = Support(
            simulator.rewards if declared is None and not for_learner else declared, declared_range
        )
        return Simulated(simulator, support, random), support, model
    (spaces, model), seed = spaces_of(environment), int(random.integers(2**31))
    kind = Vectored if hasattr(environment, "single_action_space") else Single
    support = Support(declared, declared_range)
    return kind(environment, spaces, support, seed), support, model


def spaces_of(environment: Environment) -> tuple[tuple[Numbering, Numbering], LMDP | None]:
    """Its observations and actions, and the model whose labels they stand for, if it is ours."""
    from gymnasium import Env
    from gymnasium.spaces import Discrete
    from gymnasium.vector import VectorEnv

    from verilmdp.simulation.spaces import Numbering

    seen: Space[Any]
    taken: Space[Any]
    if isinstance(environment, LMDP):
        seen, taken = Discrete(len(environment.states)), Discrete(len(environment.actions))
        return (Numbering(seen, "state"), Numbering(taken, "action")), environment
    if isinstance(environment, VectorEnv):
        seen, taken = environment.single_observation_space, environment.single_action_space
    elif isinstance(environment, Env):
        seen, taken = environment.observation_space, environment.action_space
    else:
        raise InputError(
            f"expected a model or a Gymnasium environment, found a {type(environment).__name__}"
        )
    spaces = Numbering(seen, "state"), Numbering(taken, "action")
    inner = getattr(environment.unwrapped, "simulator", None)
    is_ours = isinstance(inner, Simulator) and all(
        len(each.labels) == len(labels)
        for each, labels in zip(spaces, (inner.model.states, inner.model.actions), strict=True)
    )
    return spaces, inner.model if inner and is_ours else None


def _step_limit(environment: Environment) -> int | None:
    """`make_vec` leaves the registered limit in its own spec, whatever limit its copies got."""
    spec, inner = getattr(environment, "spec", None), getattr(environment, "unwrapped", None)
    if of_copies := getattr(inner, "get_attr", None):
        steps: list[int] = [getattr(each, "max_episode_steps", 0) for each in of_copies("spec")]
        if all(steps):
            return max(steps)
    asked: int | None = getattr(spec, "kwargs", {}).get("max_episode_steps")
    return asked or getattr(spec, "max_episode_steps", None)


def _default_horizon(environment: Environment, model: LMDP | None) -> int:
    if steps := _step_limit(environment) or (model and model.criterion.horizon):
        return int(steps)
    if model is None:
        raise InputError("the environment has no max_episode_steps; give the horizon")
    if model.criterion.is_undiscounted_total:
        return UNDISCOUNTED_STEPS
    discount = float(model.criterion.discount)
    return ceil(log(NEGLIGIBLE_DISCOUNT) / log(discount)) if discount else 1
