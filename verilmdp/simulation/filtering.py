"""Bayes' rule over the contexts, for many episodes at once.

Each context's log-probability of the history is kept, so that no possible context rounds to an
impossible one. An observation that no context allows changes nothing.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verilmdp.model.indexing import Floats, Indices, owners
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import matching_reward

# A context of weight 0 counts only once the history rules out all others.
NO_WEIGHT = -1e7


class BayesFilter:
    def __init__(self, model: LMDP) -> None:
        self.model, edges = model, model.edges
        self._keys = owners(edges.first) * len(edges.observations) + edges.observation
        self._state = np.array([state for state, _ in edges.observations])
        self._matched: dict[tuple[int, Fraction], int] = {}

    def start(self, state: Indices) -> Floats:
        """[episode, context] the logarithms, given the first state."""
        prior = np.tile(_logarithm(self.model.edges.weights).clip(NO_WEIGHT), (len(state), 1))
        return _weighed(prior, self.model.edges.initial.T[state])

    def update(
        self,
        logs: Floats,
        choice: Indices,
        state: Indices,
        reward: Indices,
        rewards: Sequence[Fraction],
    ) -> Floats:
        """After each choice led to this state, and to this one of the rewards."""
        return _weighed(logs, self.likelihood(choice, state, reward, rewards))

    def likelihood(
        self, choice: Indices, state: Indices, reward: Indices, rewards: Sequence[Fraction]
    ) -> Floats:
        """[episode, context]"""
        if self.model.criterion.rewards_observed:
            pairs, pair = np.unique(state * len(rewards) + reward, return_inverse=True)
            each = (divmod(key, len(rewards)) for key in pairs.tolist())
            seen = np.array([self._observation(to, rewards[paid]) for to, paid in each])[pair]
        else:
            seen = self._state.searchsorted(state).clip(max=len(self._state) - 1)
        wanted = choice * len(self._state) + seen
        edge = self._keys.searchsorted(wanted).clip(max=len(self._keys) - 1)
        is_found = (self._keys[edge] == wanted) & (seen >= 0) & (self._state[seen] == state)
        return np.where(is_found[:, None], self.model.edges.probability.T[edge], 0)

    def _observation(self, state: int, reward: Fraction) -> int:
        if (state, reward) not in self._matched:
            first, end = self._state.searchsorted([state, state + 1]).tolist()
            paid = [seen.reward or Fraction(0) for seen in self.model.edges.observations[first:end]]
            match = matching_reward(paid, reward)
            self._matched[state, reward] = -1 if match is None else first + match
        return self._matched[state, reward]


def posterior_of(logs: Floats) -> Floats:
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    posterior: Floats = weights / weights.sum(axis=1, keepdims=True)
    return posterior


def _weighed(logs: Floats, likelihood: Floats) -> Floats:
    weighed = logs + _logarithm(likelihood)
    return np.where(weighed.max(axis=1, keepdims=True) > -np.inf, weighed, logs)


def _logarithm(probabilities: Floats) -> Floats:
    return np.log(probabilities, np.full(probabilities.shape, -np.inf), where=probabilities > 0)
