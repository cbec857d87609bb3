"""How likely episodes are in given models. The policy's own chances are the same in all."""

from collections.abc import Sequence

import numpy as np

from verilmdp.model.edges import Floats
from verilmdp.model.episodes import Episodes
from verilmdp.model.laws import Choice
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Ratio
from verilmdp.simulation.simulator import Simulator

NUMBERS_AT_ONCE = 1 << 22

Event = tuple[int, int, int, int, Ratio]
"""The layer, state, action, next state and reward."""


class Likelihoods:
    """A *column* is a context of one of the models. All have the episodes' order of labels."""

    def __init__(self, models: Sequence[LMDP]) -> None:
        self.simulators = list(map(Simulator, models))
        self._first = np.cumsum([0, *(len(model.contexts) for model in models)])
        start = np.vstack([own.edges.weights[:, None] * own.edges.initial for own in models])
        self._start = _logarithm(start.T)
        # Steps at which every model has the same rules share their entries.
        horizon = max(len(model.schedule) for model in models)
        stages = [tuple(own.stage(layer) for own in self.simulators) for layer in range(horizon)]
        first_alike: dict[tuple[int, ...], int] = {}
        self._alike = np.array([first_alike.setdefault(own, at) for at, own in enumerate(stages)])
        self._events: dict[Event, Floats] = {}
        self._choices: dict[int, dict[tuple[int, Ratio], Floats]] = {}

    def by_episode(self, episodes: Episodes) -> Floats:
        """[episode, model] the log-likelihood, which may be minus infinity."""
        table, event = self._table(episodes)
        first, parts = episodes.first, []
        batch = NUMBERS_AT_ONCE // (table.shape[1] * int(episodes.lengths.max())) + 1
        for begin in range(0, len(episodes), batch):
            own = first[begin : begin + batch + 1]
            logs = np.add.reduceat(table[event[own[0] : own[-1]]], own[:-1] - own[0])
            logs += self._start[episodes.state[own[:-1]]]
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
            key = layer, state, action, after, episodes.rewards[at].as_integer_ratio()
            if key not in self._events:
                self._events[key] = self._logs(*key)
            rows.append(self._events[key])
        return np.array(rows), event

    def _logs(self, layer: int, state: int, action: int, after: int, paid: Ratio) -> Floats:
        chances = np.zeros(self._first[-1])
        for simulator, begin in zip(self.simulators, self._first.tolist(), strict=False):
            choice = simulator.choice(layer, state, action)
            if id(choice) not in self._choices:
                self._choices[id(choice)] = self._by_outcome(choice)
            chances[begin : begin + len(choice)] = self._choices[id(choice)].get((after, paid), 0)
        return _logarithm(chances)

    def _by_outcome(self, choice: Choice) -> dict[tuple[int, Ratio], Floats]:
        table: dict[tuple[int, Ratio], Floats] = {}
        for context, law in enumerate(choice):
            total = sum(law.weights)
            for state, reward, weight in zip(*law, strict=True):
                key = state, reward
                if key not in table:
                    table[key] = np.zeros(len(choice))
                table[key][context] += weight / total
        return table


def _logarithm(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.log(chances)
