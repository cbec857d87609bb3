"""Estimate moments from episodes, using every sub-tuple of each.

The steps of an episode share a context, so its sub-tuples are not independent. They are averaged
within the episode, which gives one unbiased number from 0 to 1, and the widths count episodes.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.labels import Labels
from verilmdp.model.moments import NO_ITEM_OUTCOME, Moments, Ratios, require_room
from verilmdp.moments.kernels.tallies import ROOT, add_episodes
from verilmdp.runtime.compilation import has_to_compile

UNIT = 10**9
FEW_EPISODES = 1000
EPISODES_AT_ONCE = 20_000


class Extensions(NamedTuple):
    """Node 0 stands for every monomial that no episode has shown, and node 1 is the empty one."""

    item_outcomes: Indices
    """[node, place]"""
    nodes: Indices
    """[node, item_outcome]"""
    cells: Indices
    """[node, item_outcome] where the longer monomial is counted in the flat `totals`."""


class Tally:
    """For each monomial, the sum over episodes. With one outcome, that is a count of episodes."""

    def __init__(self, items: int, outcomes: int, degree: int, only_complete: bool = False) -> None:
        """With `only_complete`, an episode counts for the monomial of all its steps alone."""
        self._only_complete = only_complete
        self.outcomes, self.degree, width = outcomes, degree, items * outcomes
        room = min(1 + math.comb(width + degree - 1, width), 2 + limits.TALLY_ENTRIES // width)
        # The system hands out zeroed memory as it is touched, so unused room costs nothing.
        self.children: Integers = np.zeros((room, width), np.int32)
        self.totals = np.zeros((room, width))
        self.nodes = ROOT + 1
        self._scratch: tuple[Any, ...] = (
            np.zeros(width, np.int64),
            np.zeros((width, 4), np.int64),
            np.empty((degree, 4), np.int64),
            np.empty(degree),
            np.empty(width),
        )

    def add(self, first: Indices, item_outcomes: Indices, counts: Indices | None = None) -> None:
        """Episode i has the entries first[i] to first[i + 1], and occurred counts[i] times."""
        has_steps = np.diff(first) > 0
        if counts is None:
            self._add(np.flatnonzero(has_steps), first, item_outcomes)
            return
        # One binary digit of the counts at a time, which takes no longer for large ones.
        digits = int(counts.max()).bit_length()
        self.totals[: self.nodes] /= 2**digits
        for digit in reversed(range(digits)):
            self.totals[: self.nodes] *= 2
            self._add(np.flatnonzero(has_steps * (counts >> digit & 1)), first, item_outcomes)

    def _add(self, order: Indices, first: Indices, item_outcomes: Indices) -> None:
        if len(order) > FEW_EPISODES:
            # Episodes with the same item-outcomes use the same rows, which then stay in the cache.
            width = self.totals.shape[1]
            bits = 1 << 62 - np.arange(width) * min(63, width) // width
            order = order[np.argsort(np.bitwise_or.reduceat(bits[item_outcomes], first[order]))]
        for at in range(0, len(order), EPISODES_AT_ONCE):
            episodes = (
                order[at : at + EPISODES_AT_ONCE],
                first,
                item_outcomes,
                self.outcomes,
                self._only_complete,
            )
            trie = self.children, self.totals, self.nodes
            self.nodes = add_episodes(*episodes, *trie, *self._scratch)
            if self.nodes < 0:
                raise InputError(
                    f"the moments of degree {self.degree} need a table of over"
                    f" {limits.TALLY_ENTRIES:,} entries; choose a lower degree"
                )

    def extensions(self) -> Extensions:
        """What each monomial below the degree becomes with any one item-outcome more."""
        children = self.children[: self.nodes]
        cells = np.arange(children.size).reshape(children.shape)
        item_outcome = np.arange(children.shape[1])
        nodes, counted = children.astype(np.int64), cells.copy()
        item_outcomes, level = np.full((self.nodes, self.degree), NO_ITEM_OUTCOME), np.array([ROOT])
        for place in range(self.degree - 1):
            parent, last = np.nonzero(children[level])
            parent, level = level[parent], children[level[parent], last]
            item_outcomes[level] = item_outcomes[parent]
            item_outcomes[level, place] = last
            # A smaller item-outcome goes in before the last one.
            is_smaller, before = item_outcome < last[:, None], (nodes[parent], last[:, None])
            nodes[level] = np.where(is_smaller, children[before], children[level])
            counted[level] = np.where(is_smaller, cells[before], cells[level])
        return Extensions(item_outcomes, nodes, counted)


def load() -> bool:
    """Load the compiled loop, and say whether it had to be compiled first."""
    step = np.arange(2)
    return has_to_compile(lambda: Tally(2, 1, 1).add(step, step), "the count of moments")


class Estimates(NamedTuple):
    item_outcomes: Indices
    means: Floats
    episodes: Floats
    """How many episodes had the monomial's items."""

    def widths(self, confidence: float) -> Floats:
        """With this confidence, every true moment is so near to its mean."""
        surprise = math.log(2 * len(self.means) / (1 - confidence)) / self.episodes
        # The interval is wider on the side of 1/2.
        return _reach(np.minimum(self.means, 1 - self.means), surprise)

    def within(self, widths: Floats, items: Labels, outcomes: Labels) -> Moments:
        values, tolerances = np.rint(self.means * UNIT), np.ceil(widths * UNIT) + 1
        exact = (Ratios.over(numbers.astype(np.int64), UNIT) for numbers in (values, tolerances))
        return Moments(items, outcomes, self.item_outcomes, *exact)


def estimates(seen: Tally, drawn: Tally) -> Estimates:
    """All outcomes of every multiset of items that `seen` has counted."""
    width, degree, levels = drawn.totals.shape[1], drawn.degree, list[Estimates]()
    item_outcomes, ours, theirs = (
        np.full((1, degree), NO_ITEM_OUTCOME),
        np.array([ROOT]),
        np.array([ROOT]),
    )
    for place in range(degree):
        is_met = ((seen.totals[theirs] > 0) | (seen.children[theirs] > 0)).repeat(
            drawn.outcomes, axis=1
        )
        is_met &= np.arange(width) >= item_outcomes[:, max(place - 1, 0), None]
        require_room(sum(len(level.means) for level in levels) + int(is_met.sum()), degree)
        parent, item_outcome = np.nonzero(is_met)
        item_outcomes, item = item_outcomes[parent], item_outcome // drawn.outcomes
        item_outcomes[:, place] = item_outcome
        episodes = seen.totals[theirs[parent], item]
        means = np.minimum(drawn.totals[ours[parent], item_outcome] / np.maximum(episodes, 1), 1)
        levels.append(Estimates(*(part[episodes > 0] for part in (item_outcomes, means, episodes))))
        ours, theirs = (
            drawn.children[ours[parent], item_outcome],
            seen.children[theirs[parent], item],
        )
    return Estimates(*map(np.concatenate, zip(*levels, strict=True)))


def _reach(means: Floats, surprise: Floats) -> Floats:
    """How far above each mean the relative entropy from it stays within `surprise`.

    Hoeffding's first inequality bounds the probability of going further, for any numbers in [0, 1].
    """
    p = np.maximum(means, 1e-300)
    allowed = surprise - p * np.log(p) - (1 - p) * np.log1p(-p)
    low, step = np.zeros_like(p), np.minimum(np.sqrt(surprise / 2), 1 - p)
    for _ in range(14):
        step /= 2
        q = p + low + step
        low += step * (-p * np.log(q) - (1 - p) * np.log1p(-q) <= allowed)
    return np.asarray(low + step)
