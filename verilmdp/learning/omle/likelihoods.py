"""How likely episodes are in given models. The policy's own probabilities are the same in all."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats, entries_of, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import matching_reward
from verilmdp.simulation.batches import SINGLE_PRECISION
from verilmdp.simulation.simulator import Simulator

NUMBERS_AT_ONCE = 1 << 22

Event = tuple[int, int, int, int, Fraction]
"""The layer, state, action, next state and reward."""


class Likelihoods:
    """A *column* is a context of one of the models. All have the episodes' order of labels."""

    def __init__(self, models: Sequence[LMDP]) -> None:
        self.simulators = list(map(Simulator, models))
        self._first = np.cumsum([0, *(len(model.contexts) for model in models)])
        start = np.vstack([each.edges.weights[:, None] * each.edges.initial for each in models])
        self._start = _logarithm(start.T)
        # Steps at which every model has the same rules share their entries.
        horizon = max(len(model.schedule) for model in models)
        stages = [
            tuple(simulator.stage(layer) for simulator in self.simulators)
            for layer in range(horizon)
        ]
        first_alike: dict[tuple[int, ...], int] = {}
        self._alike = np.array([first_alike.setdefault(each, at) for at, each in enumerate(stages)])
        self._events: dict[Event, Floats] = {}

    def by_episode(self, episodes: Episodes) -> Floats:
        """[episode, model] the log-likelihood, which may be minus infinity."""
        table, event = self._table(episodes)
        first, parts = episodes.first, []
        batch = NUMBERS_AT_ONCE // (table.shape[1] * int(episodes.lengths.max())) + 1
        for begin in range(0, len(episodes), batch):
            bounds = first[begin : begin + batch + 1]
            logs = np.add.reduceat(table[event[bounds[0] : bounds[-1]]], bounds[:-1] - bounds[0])
            logs += self._start[episodes.state[bounds[:-1]]]
            parts.append(np.logaddexp.reduceat(logs, self._first[:-1], axis=1))
        return np.concatenate(parts)

    def _table(self, episodes: Episodes) -> tuple[Floats, np.ndarray]:
        """[event, column] logarithms, and [step] its event."""
        size = len(episodes.states)
        shape = len(self._alike), size, len(episodes.actions), size, len(episodes.rewards)
        layer = self._alike.take(episodes.layers(), mode="clip")
        columns = layer, episodes.state, episodes.action, episodes.next_state, episodes.reward
        keys, event = np.unique(np.ravel_multi_index(columns, shape), return_inverse=True)
        rows = []
        for layer, state, action, after, at in np.transpose(np.unravel_index(keys, shape)).tolist():
            key = layer, state, action, after, episodes.rewards[at]
            if key not in self._events:
                self._events[key] = self._logs(*key)
            rows.append(self._events[key])
        return np.array(rows), event

    def _logs(self, layer: int, state: int, action: int, after: int, paid: Fraction) -> Floats:
        probabilities = np.zeros(self._first[-1])
        for simulator, begin in zip(self.simulators, self._first.tolist(), strict=False):
            rows = simulator.row[simulator.choice_at[simulator.stage(layer), state, action]]
            outcomes, at = (
                simulator.outcomes,
                matching_reward(simulator.rewards, paid, SINGLE_PRECISION),
            )
            if at is not None:
                context, entry = entries_of(outcomes.first, rows)
                fits = (outcomes.next_state[entry] == after) & (outcomes.reward[entry] == at)
                probabilities[begin : begin + len(rows)] = sums(
                    context, outcomes.probability[entry] * fits, len(rows)
                )
        return _logarithm(probabilities)


def _logarithm(probabilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)
