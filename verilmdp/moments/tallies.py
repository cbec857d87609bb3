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
from verilmdp.model.moments import NO_LETTER, Moments, Ratios, require_room
from verilmdp.moments.kernels.tallies import ROOT, add_episodes
from verilmdp.runtime.compilation import has_to_compile

UNIT = 10**9
FEW_EPISODES = 1000
EPISODES_AT_ONCE = 20_000


class Extensions(NamedTuple):
    """Node 0 stands for every monomial that no episode has shown, and node 1 is the empty one."""

    letters: Indices
    """[node, place]"""
    nodes: Indices
    """[node, letter]"""
    totals: Floats
    """[node, letter]"""


class Tally:
    """For each monomial, the sum over episodes. With one outcome, that is a count of episodes."""

    def __init__(self, items: int, outcomes: int, degree: int, only_whole: bool = False) -> None:
        """With `only_whole`, an episode counts for the monomial of all its steps alone."""
        self._only_whole = only_whole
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

    def add(self, first: Indices, letters: Indices, counts: Indices | None = None) -> None:
        """Episode i has the letters from first[i] to first[i + 1], and occurred counts[i] times."""
        has_steps = np.diff(first) > 0
        if counts is None:
            self._add(np.flatnonzero(has_steps), first, letters)
            return
        # One binary digit of the counts at a time, which takes no longer for large ones.
        digits = int(counts.max()).bit_length()
        self.totals[: self.nodes] /= 2**digits
        for digit in reversed(range(digits)):
            self.totals[: self.nodes] *= 2
            self._add(np.flatnonzero(has_steps * (counts >> digit & 1)), first, letters)

    def _add(self, order: Indices, first: Indices, letters: Indices) -> None:
        if len(order) > FEW_EPISODES:
            # Episodes with the same letters use the same rows, which then stay in the cache.
            width = self.totals.shape[1]
            bits = 1 << 62 - np.arange(width) * min(63, width) // width
            order = order[np.argsort(np.bitwise_or.reduceat(bits[letters], first[order]))]
        for at in range(0, len(order), EPISODES_AT_ONCE):
            episodes = (
                order[at : at + EPISODES_AT_ONCE],
                first,
                letters,
                self.outcomes,
                self._only_whole,
            )
            trie = self.children, self.totals, self.nodes
            self.nodes = add_episodes(*episodes, *trie, *self._scratch)
            if self.nodes < 0:
                raise InputError(
                    f"the moments of degree {self.degree} need a table of over"
                    f" {limits.TALLY_ENTRIES:,} entries; choose a lower degree"
                )

    def extensions(self) -> Extensions:
        """What each monomial below the degree becomes with any one letter more."""
        children, totals = self.children[: self.nodes], self.totals[: self.nodes]
        letter = np.arange(children.shape[1])
        nodes, own = children.astype(np.int64), totals.copy()
        letters, level = np.full((self.nodes, self.degree), NO_LETTER), np.array([ROOT])
        for place in range(self.degree - 1):
            parent, last = np.nonzero(children[level])
            parent, level = level[parent], children[level[parent], last]
            letters[level] = letters[parent]
            letters[level, place] = last
            # A smaller letter goes in before the last one.
            is_smaller, before = letter < last[:, None], (nodes[parent], last[:, None])
            nodes[level] = np.where(is_smaller, children[before], children[level])
            own[level] = np.where(is_smaller, totals[before], totals[level])
        return Extensions(letters, nodes, own)


def load() -> bool:
    """Load the compiled loop, and say whether it had to be compiled first."""
    step = np.arange(2)
    return has_to_compile(lambda: Tally(2, 1, 1).add(step, step), "the count of moments")


class Estimates(NamedTuple):
    letters: Indices
    means: Floats
    episodes: Floats
    """How many episodes had the monomial's items."""

    def as_moments(self, items: Labels, outcomes: Labels, confidence: float) -> Moments:
        """With this confidence, every true moment is within its tolerance."""
        surprise = math.log(2 * len(self.means) / (1 - confidence)) / self.episodes
        # The interval is wider on the side of 1/2.
        widths = _reach(np.minimum(self.means, 1 - self.means), surprise)
        values, tolerances = np.rint(self.means * UNIT), np.ceil(widths * UNIT) + 1
        exact = (Ratios.over(numbers.astype(np.int64), UNIT) for numbers in (values, tolerances))
        return Moments(items, outcomes, self.letters, *exact)


def estimates(seen: Tally, drawn: Tally) -> Estimates:
    """All outcomes of every multiset of items that `seen` has counted."""
    width, degree, levels = drawn.totals.shape[1], drawn.degree, list[Estimates]()
    letters, own, theirs = np.full((1, degree), NO_LETTER), np.array([ROOT]), np.array([ROOT])
    for place in range(degree):
        is_met = ((seen.totals[theirs] > 0) | (seen.children[theirs] > 0)).repeat(
            drawn.outcomes, axis=1
        )
        is_met &= np.arange(width) >= letters[:, max(place - 1, 0), None]
        require_room(sum(len(level.means) for level in levels) + int(is_met.sum()), degree)
        parent, letter = np.nonzero(is_met)
        letters, item = letters[parent], letter // drawn.outcomes
        letters[:, place] = letter
        episodes = seen.totals[theirs[parent], item]
        means = np.minimum(drawn.totals[own[parent], letter] / np.maximum(episodes, 1), 1)
        levels.append(Estimates(*(part[episodes > 0] for part in (letters, means, episodes))))
        own, theirs = drawn.children[own[parent], letter], seen.children[theirs[parent], item]
    return Estimates(*map(np.concatenate, zip(*levels, strict=True)))


def _reach(means: Floats, surprise: Floats) -> Floats:
    """How far above each mean the relative entropy from it stays within `surprise`.

    Hoeffding's first inequality bounds the chance of going further, for any numbers in [0, 1].
    """
    p = np.maximum(means, 1e-300)
    allowed = surprise - p * np.log(p) - (1 - p) * np.log1p(-p)
    low, step = np.zeros_like(p), np.minimum(np.sqrt(surprise / 2), 1 - p)
    for _ in range(14):
        step /= 2
        q = p + low + step
        low += step * (-p * np.log(q) - (1 - p) * np.log1p(-q) <= allowed)
    return np.asarray(low + step)
