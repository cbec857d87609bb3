"""Bayes' rule over the contexts, for many episodes at once.

After an action leads to an observation, each context's probability is multiplied by that of the
observation in the context, and all are divided by their sum.
"""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verilmdp.model.indexing import Floats, Indices, owners
from verilmdp.model.lmdp import LMDP


class BayesFilter:
    def __init__(self, model: LMDP) -> None:
        self.model, edges = model, model.edges
        self._keys = owners(edges.first) * len(edges.observations) + edges.observation
        self._number = {seen: at for at, seen in enumerate(edges.observations)}

    def start(self, state: Indices) -> Floats:
        """[episode, context] the posterior, given the first state."""
        return _normalised(self.model.edges.weights * self.model.edges.initial.T[state])

    def edge(
        self, choice: Indices, state: Indices, reward: Indices, rewards: Sequence[Fraction]
    ) -> Indices:
        """[episode] the edge that led from the choice to this state and one of these rewards."""
        seen = self.model.criterion.rewards_observed
        pairs, pair = np.unique(state * len(rewards) + reward * seen, return_inverse=True)
        observation = np.array(
            [
                self._number[to, rewards[paid] if seen else None]  # type: ignore[index]
                for to, paid in np.transpose(np.divmod(pairs, len(rewards))).tolist()
            ]
        )
        return np.asarray(self._keys.searchsorted(choice * len(self._number) + observation[pair]))

    def update(self, posterior: Floats, edge: Indices) -> Floats:
        return _normalised(posterior * self.model.edges.probability.T[edge])


def _normalised(weights: Floats) -> Floats:
    posterior: Floats = weights / weights.sum(axis=1, keepdims=True)
    return posterior
