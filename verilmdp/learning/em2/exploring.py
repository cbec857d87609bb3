"""Planning in the d-th order MDP of Definition C.1, with the bonuses of equations 18 and 19.

Its state is a buffer of states and actions, here a multiset, beside the environment's state. Each
action also says whether to skip the step, to append it, or to append it and commit the buffer as
the moment that the episode is for. Only buffers that some episode has shown get a row; all others
are alike, and share one.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.learning.em2 import loops
from verilmdp.learning.em2.counts import Counts
from verilmdp.learning.em2.loops import APPEND, SKIP
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.moments import NO_ITEM_OUTCOME
from verilmdp.moments.kernels.tallies import ROOT
from verilmdp.moments.tallies import Tally
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.simulation.playing import Setting, Turn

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


class HigherOrderMdp:
    """Rows are the tally's nodes, and a last one for "already committed". It follows the counts."""

    def __init__(
        self, counts: Counts, seen: Tally, available: Flags, iotas: Iotas, greedy: bool = False
    ) -> None:
        """With `greedy` it keeps each step's best choices."""
        self.counts, self.available, self.degree = counts, available, seen.degree
        self.buffers, nodes, self.cells = seen.extensions()
        self.done, self.totals = len(nodes), seen.totals.reshape(-1)
        is_full = (self.buffers != NO_ITEM_OUTCOME).sum(axis=1, keepdims=True) == self.degree - 1
        is_full[0] = False
        self.appended = np.vstack([np.where(is_full, self.done, nodes), [self.done] * counts.items])
        """[row, item] the row after appending."""
        counts.tables.numbers[:3], rows = iotas, self.done + 1
        self.tables = loops.Buffers(
            self.appended.T.copy(),
            self.cells.T.copy(),
            self.totals,
            available.reshape(counts.horizon, -1),
            np.zeros((counts.items, rows)),
            np.zeros((2, counts.states + 1, rows)),
            np.empty((0, 3, counts.items, rows)),
            np.zeros((counts.horizon if greedy else 1, counts.states, rows), np.int32),
        )

    def bound(self) -> float:
        """The left side of the stopping rule."""
        return self._plan(self.tables, 1.0)

    def options(self) -> Floats:
        """[step, kind of choice, item, row] the values, with no cap."""
        options = np.empty((self.counts.horizon, *self.tables.options.shape[1:]))
        self._plan(self.tables._replace(options=options), np.inf)
        return options

    def _plan(self, tables: loops.Buffers, cap: float) -> float:
        self.counts.tables.numbers[loops.CAP] = cap
        return loops.plan(self.counts.tables, tables, np.zeros((3, 0), np.int64), 0)

    def least_covered(self, count: int) -> list[Coverage]:
        """Of the multisets that the moves seen so far can reach, those with the fewest episodes."""
        counts, samples = self.counts, self.totals[self.cells]
        is_reachable = np.zeros(samples.shape, bool)
        here = np.zeros((self.done, counts.states), bool)
        here[ROOT] = counts.starts > 0
        for layer in range(counts.horizon):
            taken = here.repeat(counts.actions, axis=1) & self.available[layer].ravel()
            is_reachable |= taken
            row, item = np.nonzero(taken & (self.appended[:-1] < self.done))
            taken[self.appended[row, item], item] = True
            here = taken @ counts.moves[:, :-1] > 0
        row, item = np.nonzero(is_reachable[ROOT:])
        row += ROOT
        found = dict.fromkeys(
            Coverage(
                tuple(
                    sorted([int(item[at]), *(x for x in self.buffers[row[at]].tolist() if x >= 0)])
                ),
                round(samples[row[at], item[at]]),
            )
            for at in np.argsort(samples[row, item], kind="stable")[: count * self.degree]
        )
        return list(found)[:count]


class Explorer:
    """Plays a batch, and spreads it over the choices of high value."""

    def __init__(self, mdp: HigherOrderMdp, count: int, random: np.random.Generator) -> None:
        # Capped values tie until the counts are large, and a batch needs them apart.
        self._mdp, self._options, self._random = mdp, mdp.options(), random
        self._row = np.full(count, ROOT)

    def __call__(self, turn: Turn) -> Indices:
        mdp, row = self._mdp, self._row[turn.episode]
        actions, rows = mdp.counts.actions, mdp.done + 1
        first, table = turn.state * actions * rows + row, self._options[turn.layer].reshape(3, -1)
        # [action and kind, episode]
        values = np.stack(
            [each.take(first + action * rows) for action in range(actions) for each in table]
        )
        if turn.offered is not None:
            values = (values + 1e-30) * turn.offered.T.repeat(3, axis=0)
        action, kind = np.divmod(self._choose(values), 3)
        appended = mdp.tables.appended.take(first + action * rows)
        self._row[turn.episode] = np.where(
            kind == SKIP, row, np.where(kind == APPEND, appended, mdp.done)
        )
        return action

    def _choose(self, values: Floats) -> Indices:
        values /= values.max(axis=0)
        for _ in range(SQUARINGS):
            values *= values
        for option in range(1, len(values)):
            values[option] += values[option - 1]
        return np.asarray((values <= self._random.random(len(values.T)) * values[-1]).sum(axis=0))


def load() -> bool:
    """Load the compiled loops, and say whether they had to be compiled first."""
    one, step = Labels("state", [0]), np.zeros(1, np.int64)
    counts = Counts(Setting(one, one, 1, Fraction(1), True))

    def run() -> None:
        counts.add(Episodes(one, one, (), np.arange(2), step, step, step, step))
        HigherOrderMdp(counts, Tally(1, 1, 1), np.ones((1, 1, 1), bool), Iotas(1, 1, 1)).bound()

    return has_to_compile(run, "the exploration")
