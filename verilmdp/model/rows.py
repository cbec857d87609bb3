"""Sparse rows of exact weights. A row stands for the distribution in proportion to its weights.

Rounding errors are counted in units of u = 2^-53, the relative error of one rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from math import gcd
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.immutable import ReadOnly
from verilmdp.model.indexing import (
    Flags,
    Floats,
    Indices,
    batches,
    distinct,
    distinct_rows,
    entries_of,
    offsets,
    sums,
)
from verilmdp.model.numbers import Normalizer, common_denominator
from verilmdp.model.rationals import Place, Rationals

ENTRIES_AT_ONCE = 1 << 16
"""So many stay in the cache."""
SMALL_TOTAL = 2.0**-10
"""Dividing by a smaller sum would magnify what underflow loses, so fractions are used."""
_ODD = np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], np.uint64)


@dataclass(frozen=True, eq=False)
class Rows(ReadOnly):
    """No row is empty, and every weight is positive. A column that is repeated adds up."""

    first: Indices
    column: Indices
    weight: Rationals

    @staticmethod
    def of(listed: Sequence[Sequence[tuple[int, int]]]) -> Rows:
        """From columns with integer weights, which are divided by their sums."""
        columns, shares = [], []
        for row in listed:
            total = sum([weight for _, weight in row])
            for column, weight in row:
                columns.append(column)
                shares.append((weight // (common := gcd(weight, total)), total // common))
        return Rows(
            offsets(list(map(len, listed))), np.array(columns, np.int64), Rationals.of(shares)
        )

    @staticmethod
    def unweighted(first: Indices, column: Indices) -> Rows:
        return Rows(first, column, Rationals.shortest(np.broadcast_to(1.0, len(column))))

    @staticmethod
    def single(column: Indices) -> Rows:
        """Each row has one entry."""
        return Rows.unweighted(np.arange(len(column) + 1), column)

    def __len__(self) -> int:
        return len(self.first) - 1

    @cached_property
    def sizes(self) -> Indices:
        return self.first[1:] - self.first[:-1]

    def taken(self, rows: Indices) -> Rows:
        entry = entries_of(self.first, rows)[1]
        return Rows(offsets(self.sizes[rows]), self.column[entry], self.weight[entry])

    def followed_by(self, more: Rows) -> Rows:
        first = np.append(self.first, more.first[1:] + self.first[-1])
        return Rows(
            first, np.append(self.column, more.column), Rationals.joined([self.weight, more.weight])
        )

    def repeats_columns(self) -> bool:
        """For rows that are in order."""
        return bool((self._is_continued() & (self.column[1:] == self.column[:-1])).any())

    def are_constant(self, by_entry: NDArray[Any]) -> bool:
        return not (self._is_continued() & (by_entry[1:] != by_entry[:-1])).any()

    def _is_continued(self) -> Flags:
        """[entry - 1] whether it is in the row of the entry before."""
        is_continued = np.ones(len(self.column) + 1, bool)
        is_continued[self.first] = False
        return is_continued[1:-1]

    def order(self) -> Indices | slice:
        """The entries by row, and within it by column."""
        if not (self._is_continued() & (self.column[1:] < self.column[:-1])).any():
            return slice(None)
        order, width = np.empty(len(self.column), np.int64), int(self.column.max()) + 1
        for rows in batches(self.sizes, ENTRIES_AT_ONCE):
            span = slice(self.first[rows.start], self.first[rows.stop])
            keys = (np.arange(rows.stop - rows.start) * width).repeat(
                self.sizes[rows]
            ) + self.column[span]
            order[span] = keys.argsort(kind="stable") + span.start
        return order

    def in_order(self) -> Rows:
        order = self.order()
        return Rows(self.first, self.column[order], self.weight[order])

    def shared(self, used: Indices) -> tuple[Rows, Indices]:
        """One copy of each row that is `used`, and where each of those is now."""
        copy, (is_used, is_kept) = self._first_copies(), np.zeros((2, len(self)), bool)
        is_used[used] = True
        is_kept[copy[is_used]] = True
        if is_kept.all():
            return self, used
        return self.taken(np.flatnonzero(is_kept)), (is_kept.cumsum() - 1)[copy][used]

    def _first_copies(self) -> Indices:
        """[row] the first row that is equal to it. A hash proposes it, and a comparison decides."""
        copy, begin = np.arange(len(self)), self.first[:-1]
        if len(self) < 2:
            return copy
        hashes = np.concatenate(
            [self._hashes(each) for each in batches(self.sizes, ENTRIES_AT_ONCE)]
        )
        if np.diff(np.sort(hashes)).all():
            return copy
        example, position = distinct_rows(distinct(hashes)[1])
        first = example[position]
        later = np.flatnonzero((first != copy) & (self.sizes[first] == self.sizes))
        owner, entry = entries_of(self.first, later)
        other = entry + (begin[first[later]] - begin[later])[owner]
        is_same = (self.column[entry] == self.column[other]) & self.weight.are_alike(entry, other)
        later = np.delete(later, owner[~is_same])
        copy[later] = first[later]
        return copy

    def _hashes(self, rows: slice) -> NDArray[np.uint64]:
        entries = slice(self.first[rows.start], self.first[rows.stop])
        begin = self.first[rows] - entries.start
        bits = (np.arange(entries.stop - entries.start) - begin.repeat(self.sizes[rows])).view(
            np.uint64
        )
        for factor, part in zip(_ODD, (self.column, self.weight.floats, None), strict=True):
            bits *= factor
            bits ^= bits >> 29
            if part is not None:
                bits += part[entries].view(np.uint64)
        return np.add.reduceat(bits, begin)

    def exact(self, row: int) -> list[tuple[int, int]]:
        """Each column, with an integer in proportion to its weight."""
        entries = slice(self.first[row], self.first[row + 1])
        weights, _ = common_denominator(self.weight.ratios(entries))
        return list(zip(self.column[entries].tolist(), weights, strict=True))

    def shares(self, row: int) -> dict[int, Fraction]:
        """Column -> its exact probability."""
        weights: dict[int, int] = {}
        for column, weight in self.exact(row):
            weights[column] = weights.get(column, 0) + weight
        total = sum(weights.values())
        share = {weight: Fraction(weight, total) for weight in set(weights.values())}
        return {column: share[weight] for column, weight in weights.items()}

    @cached_property
    def totals(self) -> Floats:
        """[row] within 3 u. A sum that only rounding keeps from 1 is 1."""
        totals = accurate_sums(self.weight.floats, self.first)
        return np.where(totals == 1 - 2.0**-53, 1, totals)

    def probabilities(self) -> Floats:
        """[entry] within 5 u: one for the weight, three for the sum, and one for the division."""
        if (self.totals == 1).all():
            return self.weight.floats
        shares = self.weight.floats / np.maximum(self.totals, SMALL_TOTAL).repeat(self.sizes)
        for row in np.flatnonzero(self.totals < SMALL_TOTAL).tolist():
            total = sum(weights := [weight for _, weight in self.exact(row)])
            shares[self.first[row] : self.first[row + 1]] = [each / total for each in weights]
        return shares


def accurate_sums(terms: Floats, first: Indices) -> Floats:
    """[row] the sum, off by u times itself and u / 10 times the sum of the terms' sizes.

    Adding and subtracting a power of two splits off high parts whose sum is exact, as in Rump,
    Ogita and Oishi, "Accurate floating-point summation" (2008).
    """
    begin, sizes = first[:-1], first[1:] - first[:-1]
    if len(begin) == len(terms):
        return terms
    limits.require_size("outcomes of one distribution", int(sizes.max()), limits.ROW_OUTCOMES)
    found = np.empty(len(begin))
    for rows in batches(sizes, ENTRIES_AT_ONCE):
        part, starts = terms[first[rows.start] : first[rows.stop]], begin[rows] - first[rows.start]
        power = np.ldexp(2.0, np.frexp(np.add.reduceat(np.abs(part), starts))[1]).repeat(
            sizes[rows]
        )
        high = (part + power) - power
        found[rows] = np.add.reduceat(high, starts) + np.add.reduceat(part - high, starts)
    return found


def distributions(
    row: Indices,
    column: NDArray[Any],
    weight: Rationals,
    count: int,
    normalizer: Normalizer,
    row_place: Place,
    entry_place: Place,
) -> tuple[Rows, NDArray[Any] | slice]:
    """`count` rows from a user's entries in any order, and the entries that make them up."""
    is_kept = weight.positive(entry_place)
    kept: Indices | slice = slice(None) if is_kept.all() else np.flatnonzero(is_kept)
    if ((row := row[kept])[1:] < row[:-1]).any():
        order = row.argsort(kind="stable")
        row, kept = row[order], order if isinstance(kept, slice) else kept[order]
    sizes = np.bincount(row, minlength=count)
    rows = Rows(offsets(sizes), column[kept].astype(np.int64, copy=False), weight := weight[kept])
    normalizer.require_sums(sums(row, weight.floats, count), sizes == 0, row_place)
    return rows, kept
