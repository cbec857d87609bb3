"""Planning in the d-th order MDP of Definition C.1, with the bonuses of equations 18 and 19.

Its state is a buffer of states and actions, here a multiset, beside the environment's state. Each
action also says whether to skip the step, to append it, or to append it and commit the buffer as
the moment that the episode is for. Only buffers that some episode has shown get a row; all others
are alike, and share one.
"""

import math
from typing import NamedTuple

import numpy as np

from verilmdp.learning.em2.counts import Counts
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.moments import NO_ITEM_OUTCOME
from verilmdp.moments.kernels.tallies import ROOT
from verilmdp.moments.tallies import Tally
from verilmdp.simulation.playing import Turn

SKIP, APPEND, COMMIT = range(3)
SQUARINGS = 3
"""A batch takes each choice in proportion to its value, squared this many times."""


class Iotas(NamedTuple):
    """The logarithmic factors in the bonuses."""

    moments: float
    moves: float
    start: float

    @staticmethod
    def usual(
        states: int, actions: int, outcomes: int, degree: int, episodes: float, failure: float
    ) -> Iotas:
        """The paper's orders of growth, with constants of 1."""
        for_moves = states * math.log(episodes / failure)
        return Iotas(degree * math.log(states * actions * outcomes / failure), for_moves, for_moves)


class Coverage(NamedTuple):
    items: tuple[int, ...]
    episodes: int


def _bonus(iota: float, counts: Floats) -> Floats:
    return np.asarray(np.sqrt(iota / np.maximum(counts, iota)))


class HigherOrderMdp:
    """Rows are the tally's nodes, and a last one for "already committed"."""

    def __init__(self, counts: Counts, seen: Tally, available: Flags, iotas: Iotas) -> None:
        self.counts, self.available, self.iotas, self.degree = counts, available, iotas, seen.degree
        self.buffers, nodes, self.samples = seen.extensions()
        self.done = len(nodes)
        is_full = (self.buffers != NO_ITEM_OUTCOME).sum(axis=1, keepdims=True) == self.degree - 1
        is_full[0] = False
        self.appended = np.vstack([np.where(is_full, self.done, nodes), [self.done] * counts.items])
        """[row, item] the row after appending."""
        self._pay = np.vstack([_bonus(iotas.moments, self.samples), np.zeros(counts.items)])
        moves = counts.moves
        tries = moves.sum(axis=1)
        self._probabilities = (moves[:, :-1] / np.maximum(tries, 1)[:, None]).T
        self._move_pay = _bonus(iotas.moves, tries), _bonus(iotas.moves, counts.visits)

    def values(self, cap: float = 1.0, keep: bool = True) -> tuple[float, list[Floats]]:
        """The exploration bound, and for each step the value of [kind of choice, row, item]."""
        counts, items = self.counts, np.arange(self.counts.items)
        later, tables = np.zeros((self.done + 1, counts.states)), list[Floats]()
        appended, commits = (
            self.appended * counts.items + items,
            self._pay * (self.appended == self.done),
        )
        for layer in reversed(range(counts.horizon)):
            by_pair = np.empty((3, *self.appended.shape))
            np.add(
                later @ self._probabilities,
                self._move_pay[layer == counts.horizon - 1],
                out=by_pair[SKIP],
            )
            np.add(by_pair[SKIP].take(appended), commits, out=by_pair[APPEND])
            np.add(by_pair[SKIP, self.done], self._pay, out=by_pair[COMMIT])
            np.minimum(by_pair, cap, out=by_pair)
            by_pair *= self.available[layer].ravel()
            best = by_pair.max(axis=0)
            later = np.maximum.reduce([best[:, a :: counts.actions] for a in range(counts.actions)])
            tables += [by_pair] * keep
        played = counts.starts.sum()
        if not played:
            return 1.0, tables[::-1]
        bound = math.sqrt(self.iotas.start / played) + counts.starts @ later[ROOT] / played
        return float(bound), tables[::-1]

    def least_covered(self, count: int) -> list[Coverage]:
        """Of the multisets that the moves seen so far can reach, those with the fewest episodes."""
        counts, is_reachable = self.counts, np.zeros(self.samples.shape, bool)
        here = np.zeros((self.done, counts.states), bool)
        here[ROOT] = counts.starts > 0
        for layer in range(counts.horizon):
            taken = here.repeat(counts.actions, axis=1) & self.available[layer].ravel()
            is_reachable |= taken
            row, item = np.nonzero(taken & (self.appended[:-1] < self.done))
            taken[self.appended[row, item], item] = True
            here = taken @ self._probabilities.T > 0
        row, item = np.nonzero(is_reachable[ROOT:])
        row += ROOT
        found = dict.fromkeys(
            Coverage(
                tuple(
                    sorted([int(item[at]), *(x for x in self.buffers[row[at]].tolist() if x >= 0)])
                ),
                round(self.samples[row[at], item[at]]),
            )
            for at in np.argsort(self.samples[row, item], kind="stable")[: count * self.degree]
        )
        return list(found)[:count]


class Explorer:
    """Plays a batch. With no `random` it is greedy, and ties go to skipping, then to appending."""

    def __init__(
        self,
        mdp: HigherOrderMdp,
        tables: list[Floats],
        count: int,
        random: np.random.Generator | None,
    ) -> None:
        self._mdp, self._tables, self._random = mdp, tables, random
        self._row = np.full(count, ROOT)
        self.is_recorded = np.zeros((count, len(tables)), bool)
        """[episode, step] whether the step went into the buffer."""

    @property
    def has_committed(self) -> Flags:
        return np.asarray(self._row == self._mdp.done)

    def __call__(self, turn: Turn) -> Indices:
        mdp, row = self._mdp, self._row[turn.episode]
        actions = mdp.counts.actions
        first = row * mdp.counts.items + turn.state * actions
        table = self._tables[turn.layer].reshape(3, -1)
        # [action and kind, episode]
        values = np.stack(
            [each.take(first + action) for action in range(actions) for each in table]
        )
        if turn.offered is not None:
            values = (values + 1e-30) * turn.offered.T.repeat(3, axis=0)
        action, kind = np.divmod(self._choose(values), 3)
        appended = mdp.appended.take(first + action)
        self.is_recorded[turn.episode, turn.layer] = (kind != SKIP) & (row != mdp.done)
        self._row[turn.episode] = np.where(
            kind == SKIP, row, np.where(kind == APPEND, appended, mdp.done)
        )
        return action

    def _choose(self, values: Floats) -> Indices:
        if self._random is None:
            return np.asarray(values.argmax(axis=0))
        values /= values.max(axis=0)
        for _ in range(SQUARINGS):
            values *= values
        for option in range(1, len(values)):
            values[option] += values[option - 1]
        return np.asarray((values <= self._random.random(len(values.T)) * values[-1]).sum(axis=0))
