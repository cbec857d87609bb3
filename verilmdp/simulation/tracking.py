"""A policy that keeps the exact posterior, and acts on alpha vectors.

In each step-state it takes the action of the vector that is worth most under the posterior. Each
vector is at most its action's reward plus the expected value of some vectors of the next step.
So the policy earns at least the best vector's worth (Hauskrecht, 2000, the direct controller).
"""

from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

import numpy as np

from verilmdp.model.errors import InputError, located
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number, ratio
from verilmdp.runtime.compilation import entry
from verilmdp.simulation.filtering import BayesFilter, posterior_of
from verilmdp.simulation.playing import Setting, Turn


@dataclass(frozen=True, eq=False)
class TrackingPolicy:
    """It has a plan for every history that its model allows. Get one from `tracking_policy`."""

    model: LMDP
    first: Indices = field(repr=False)
    """Layer h and state s own the vectors from first[h * states + s] to the next entry."""
    vectors: Floats = field(repr=False)
    """[vector, context]"""
    action: Indices = field(repr=False)
    """[vector]"""

    @cached_property
    def _bayes(self) -> BayesFilter:
        return BayesFilter(self.model)

    def decide(self, layer: int, state: Indices, posterior: Floats) -> tuple[Indices, Floats]:
        """For each state and [episode, context] posterior: the action, and the least it earns.

        In a state that the model cannot reach at that step, it takes the first available action.
        """
        model, best = self.model, np.full(len(state), -1)
        row, worth = min(layer, len(model.schedule) - 1) * len(model.states), np.empty(len(state))
        _best_vectors(
            self.first, self.vectors, row + state, np.ascontiguousarray(posterior), best, worth
        )
        usual = (model.menu[model.stage(layer), state] >= 0).argmax(axis=1)
        return np.where(best < 0, usual, self.action[best]), model.criterion.sign * worth

    def start(self, state: object, seed: object = None) -> TrackingRun:
        """Begin an episode in the state with this label. Nothing is random, so `seed` is unused."""
        position = self.model.states.position(state)
        if position not in self.model.edges.opening:
            raise InputError(f"no context starts in {self.model.states.named(position)}")
        return TrackingRun(self, position)


class TrackingRun:
    """One episode: read `action`, take it, then call `observe` with what happened."""

    def __init__(self, policy: TrackingPolicy, state: int) -> None:
        self._policy, self._model, self._state = policy, policy.model, np.array([state])
        self._logs, self.step = policy._bayes.start(self._state), 1

    @property
    def done(self) -> bool:
        """Whether the horizon has been reached."""
        return self.step - 1 == self._model.criterion.horizon

    @property
    def posterior(self) -> dict[str, float]:
        return dict(zip(self._model.contexts, posterior_of(self._logs)[0].tolist(), strict=True))

    @property
    def action(self) -> str:
        """The label of the action to take now."""
        if self.done:
            raise InputError(f"the episode ended after step {self.step - 1}")
        action, _ = self._policy.decide(self.step - 1, self._state, posterior_of(self._logs))
        return self._model.actions[int(action[0])]

    def observe(
        self, state: object, reward: Number | None = None, *, action: object = None
    ) -> None:
        """Move on, given the next state and, if rewards are observed, the reward.

        `action` is the one that was really taken, if that was not the policy's.
        """
        model, bayes, planned = self._model, self._policy._bayes, self.action
        after = np.array([model.states.position(state)])
        taken = model.actions.position(planned if action is None else action)
        if self.step != model.criterion.horizon:
            choice = model.menu[model.stage(self.step - 1), self._state, taken]
            with located(f"step {self.step}"):
                if choice[0] < 0:
                    raise InputError(f"{model.actions.named(taken)} is not available")
                if reward is None and model.criterion.rewards_observed:
                    raise InputError("this policy observes rewards, so pass the reward too")
                seen = choice, after, 0 * after, [Fraction(*ratio(reward or 0))]
                if not bayes.likelihood(*seen)[self._logs > -np.inf].any():
                    event = (
                        f"{model.states.named(int(after[0]))} after {model.actions.named(taken)}"
                    )
                    raise InputError(f"no context explains {event}")
            self._logs = bayes.update(self._logs, *seen)
        self._state, self.step = after, self.step + 1


class TrackingActor:
    """Runs it in many episodes, in any world that has its model's states and actions."""

    def __init__(self, policy: TrackingPolicy, setting: Setting) -> None:
        self._policy, model = policy, policy.model
        self._episode = self._choice = np.zeros(0, np.int64)
        self._logs: Floats
        if model.criterion.rewards_observed and not setting.rewards_observed:
            raise InputError(
                "the policy acts on rewards, and the model hides them; give `rewards='observed'`"
            )
        with located("the policy is for a model with other labels"):
            self._state = np.array([model.states.position(label) for label in setting.states])
            self._action = np.array([setting.actions.position(label) for label in model.actions])

    def __call__(self, turn: Turn) -> Indices:
        model, bayes, state = self._policy.model, self._policy._bayes, self._state[turn.state]
        if turn.layer:
            kept = self._episode.searchsorted(turn.episode)
            self._logs = bayes.update(
                self._logs[kept], self._choice[kept], state, turn.reward, turn.rewards
            )
        else:
            self._logs = bayes.start(state)
        action, _ = self._policy.decide(turn.layer, state, posterior_of(self._logs))
        if turn.offered is not None:
            offered = turn.offered[:, self._action]
            action = np.where(
                offered[np.arange(len(state)), action], action, offered.argmax(axis=1)
            )
        self._episode, self._choice = (
            turn.episode,
            model.menu[model.stage(turn.layer), state, action],
        )
        return self._action.take(action)


@entry
def _best_vectors(
    first: Indices, vectors: Floats, row: Indices, posterior: Floats, best: Indices, worth: Floats
) -> None:
    for at in range(len(row)):
        most = -np.inf
        for vector in range(first[row[at]], first[row[at] + 1]):
            total = 0.0
            for m in range(vectors.shape[1]):
                total += posterior[at, m] * vectors[vector, m]
            if total > most:
                most, best[at] = total, vector
        worth[at] = most
