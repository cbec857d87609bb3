"""Sufficient statistics: how often each episode drew each outcome of each distribution.

A *distribution* is the start, or the next state or the reward of one state and action. A *cell* is
a distribution with one of its outcomes that occurred. The order of an episode's draws does not
matter to its likelihood, so episodes with the same counts become one *multiset*.
"""

from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.episodes import UNKNOWN, Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Flags, Floats, Indices, numbered, run_starts

SHARED = -1


class Structure(NamedTuple):
    """What the distributions depend on, besides the state and the action; by pair, if a table."""

    mixes_transitions: bool
    """With them goes the start."""
    mixes_rewards: bool
    rewards_by_next_state: bool | Flags = False
    rewards_by_step: bool | Flags = False
    transitions_by_step: bool | Flags = False
    counts_moves: bool = True
    """False where the states are questions, and which of them were answered is taken as given."""


@dataclass(frozen=True, eq=False)
class Family:
    """The cells of all starts, transitions or rewards, ordered by distribution and outcome."""

    shape: tuple[int, ...]
    """The axes that pick a distribution, and last the outcome."""
    key: Indices
    """[cell] its flat position in `shape`."""
    total: Floats
    """[cell] how often it occurred."""
    row: Indices
    """[cell] its row among the parameters, or SHARED if all contexts have the same distribution."""

    @cached_property
    def first(self) -> Indices:
        """Distribution i owns the cells first[i] to first[i + 1]."""
        return run_starts(self.key // self.shape[-1])

    @cached_property
    def pooled(self) -> Floats:
        return self.total / spread_sums(self.total, self.first)

    def probabilities(self, parameters: Floats) -> Floats:
        """[cell, context]"""
        return np.where(self.row[:, None] == SHARED, self.pooled[:, None], parameters[self.row])

    def dense(self, by_cell: Floats) -> Floats:
        """[context, *shape] from [cell, context], with zeros for what never occurred."""
        table = np.zeros((by_cell.shape[1], prod(self.shape)))
        table[:, self.key] = by_cell.T
        return table.reshape(-1, *self.shape)


class Multisets(NamedTuple):
    """Multiset i holds the entries first[i] to first[i + 1]."""

    first: NDArray[np.uint32]
    row: NDArray[np.uint32]
    times: NDArray[np.float32]
    episodes: Floats
    """[multiset] how many episodes it stands for."""
    distributions: Indices
    """Where each distribution's rows begin. One more row follows them all, for the weights."""

    def some(self, episodes: Floats) -> Multisets:
        """With these numbers of episodes instead, and without the multisets that have none."""
        sizes, is_kept = np.diff(self.first), episodes > 0
        kept = np.repeat(is_kept, sizes)
        first = np.append(0, sizes[is_kept].cumsum()).astype(np.uint32)
        return Multisets(
            first, self.row[kept], self.times[kept], episodes[is_kept], self.distributions
        )


@dataclass(frozen=True, eq=False)
class Tallies:
    start: Family
    moves: Family
    """Shaped (step, state, action, next state); an axis that does not matter has length 1."""
    pays: Family
    """Shaped (step, state, action, next state, reward)."""
    multisets: Multisets
    multiset: Indices
    """[episode]"""
    counts_moves: bool

    @property
    def families(self) -> tuple[Family, Family, Family]:
        return self.start, self.moves, self.pays

    @property
    def _counted(self) -> tuple[Family, ...]:
        return self.families if self.counts_moves else (self.pays,)

    @cached_property
    def shared_log_likelihood(self) -> float:
        return sum(
            float((each.total * np.log(each.pooled))[each.row == SHARED].sum())
            for each in self._counted
        )

    @cached_property
    def parameters_by_context(self) -> int:
        """k - 1 for each distribution with k outcomes that occurred, and one for the weight."""
        return int(self.multisets.distributions[-1]) - (len(self.multisets.distributions) - 1) + 1

    def free_parameters(self, contexts: int) -> int:
        once = sum(len(each.key) - (len(each.first) - 1) for each in self._counted)
        return once + (contexts - 1) * self.parameters_by_context

    def penalty(self, contexts: int) -> float:
        """What BIC adds to -2 times the log-likelihood."""
        return self.free_parameters(contexts) * float(np.log(self.multisets.episodes.sum()))


Draws = tuple[tuple[int, ...], Indices, NDArray[np.bool_] | slice]
"""A family's shape, the keys that were drawn, and the steps that drew them."""


def draws(episodes: Episodes, structure: Structure) -> tuple[Draws, Draws, Draws]:
    """For the start, the transitions and the rewards."""
    states, actions = len(episodes.states), len(episodes.actions)
    steps, values = int(episodes.lengths.max()), max(len(episodes.rewards), 1)
    if steps * states * actions * states * values >= 2**63:
        raise InputError(f"too large: {states:,} states with {actions:,} actions")
    pair, is_seen = episodes.state * actions + episodes.action, episodes.state != UNKNOWN
    seen, known = (
        slice(None) if flags.all() else flags
        for flags in (is_seen, is_seen & (episodes.next_state != UNKNOWN))
    )

    def further(key: Indices, matters: bool | Flags, column: Indices, stride: int) -> Indices:
        return key + stride * (
            column if np.ndim(matters) == 0 else column * np.ravel(matters)[pair]
        )

    def keys(by_step: bool | Flags, by_next_state: bool | Flags) -> tuple[tuple[int, ...], Indices]:
        key, shape = pair, [1, states, actions, 1]
        if np.any(by_step):
            key, shape[0] = further(key, by_step, episodes.layers(), states * actions), steps
        if np.any(by_next_state):
            key, shape[3] = further(key * states, by_next_state, episodes.next_state, 1), states
        return tuple(shape), key

    shape, key = keys(structure.transitions_by_step, True)
    moves = shape, key[known], known
    shape, key = keys(structure.rewards_by_step, structure.rewards_by_next_state)
    paid = known if np.any(structure.rewards_by_next_state) else seen
    paid = paid if episodes.rewards else slice(0)
    pays = (*shape, values), key[paid] * values + episodes.reward[paid], paid
    is_first = np.zeros(len(pair), bool)
    is_first[episodes.first[:-1]] = is_seen[episodes.first[:-1]]
    return ((states,), episodes.state[is_first], is_first), moves, pays


def tally(episodes: Episodes, structure: Structure) -> Tallies:
    is_mixed = (structure.mixes_transitions,) * 2 + (structure.mixes_rewards,)
    # [step, family] the row drawn, so that an episode's draws lie together.
    drawn = np.full((len(episodes.state), 3), SHARED, np.int32)
    families, distributions = [], [np.zeros(1, np.int64)]
    for at, (shape, keys, steps) in enumerate(draws(episodes, structure)):
        key, cell = numbered(keys, prod(shape))
        counts = None if episodes.counts is None else episodes.step_counts()[steps]
        total = np.bincount(cell, counts, len(key)).astype(np.int64)
        sizes = np.diff(run_starts(key // shape[-1]))
        # A distribution with one outcome is the same in all contexts.
        varies = (sizes > 1) & is_mixed[at]
        has_row, rows_before = np.repeat(varies, sizes), sum(map(np.sum, distributions))
        row = np.where(has_row, rows_before + has_row.cumsum() - 1, SHARED)
        families.append(Family(shape, key, total.astype(np.float64), row))
        distributions.append(sizes[varies])
        if varies.any():
            drawn[steps, at] = row.astype(np.int32)[cell]
    del keys, cell
    start, moves, pays = families
    multisets, multiset = _bagged(drawn, episodes, np.concatenate(distributions).cumsum())
    return Tallies(start, moves, pays, multisets, multiset, structure.counts_moves)


def _bagged(
    drawn: NDArray[np.int32], episodes: Episodes, distributions: Indices
) -> tuple[Multisets, Indices]:
    rows, begins = int(distributions[-1]), 3 * episodes.first[:-1]
    # Sums of random numbers tell counts apart; two multisets agree in both with a probability near
    # 2^-128.
    marks = np.random.default_rng(0).bit_generator.random_raw((2, rows + 1))
    marks[:, SHARED] = 0
    sums = np.array([np.add.reduceat(mark[drawn.ravel()], begins) for mark in marks])
    order = np.argsort(sums[0])
    is_new = np.append(True, np.diff(sums[:, order]).any(axis=0))
    # Multisets keep the order of the episodes that stand for them, so their draws need no
    # gathering.
    is_kept = np.zeros(len(episodes), bool)
    is_kept[order[is_new]] = True
    multiset = np.empty(len(episodes), np.int64)
    multiset[order] = (is_kept.cumsum() - 1)[order[is_new]][is_new.cumsum() - 1]

    is_entry = (drawn != SHARED) & np.repeat(is_kept, episodes.lengths)[:, None]
    sizes = np.add.reduceat(is_entry.ravel(), begins, dtype=np.int64)[is_kept]
    entries = np.repeat(np.arange(len(sizes)) * rows, sizes)
    entries += drawn[is_entry]
    entries.sort()
    runs = run_starts(entries)
    entries = entries[runs[:-1]]
    first = np.searchsorted(entries, np.arange(len(sizes) + 1) * rows)
    entries %= max(rows, 1)
    multisets = Multisets(
        first.astype(np.uint32),
        entries.astype(np.uint32),
        np.diff(runs).astype(np.float32),
        np.bincount(multiset, episodes.counts).astype(np.float64),
        distributions,
    )
    return multisets, multiset


def spread_sums(by_cell: Floats, first: Indices) -> Floats:
    """[cell, ...] the sum over its distribution."""
    return np.repeat(np.add.reduceat(by_cell, first[:-1]), np.diff(first), axis=0)
