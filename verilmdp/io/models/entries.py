"""A sparse table as both POMDP formats give it: entries with wildcards, the later ones winning."""

from collections.abc import Callable, Sequence
from itertools import chain, compress
from math import prod

from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ONE, ZERO, Normalizer, Ratio

Row = dict[int, Ratio]
Weights = list[tuple[int, int]]
"""Each possible column, with a whole number in proportion to its chance."""

Diagonal = Callable[[tuple[int, ...]], int]
"""For each row, its one column."""

_Entry = tuple[int, int, bool, Row | Ratio | Diagonal]
"""Its rank, its line, whether it replaces the whole row, and what it sets. One number fills it."""


class Entries:
    """The last axis is the columns. What no entry gives is 0, and a row is worked out on demand."""

    def __init__(self, name: str, axes: Sequence[Labels], line: int | None = None) -> None:
        self.name, self.axes, self._line = name, axes, line
        self._by_pattern: dict[tuple[bool, ...], dict[tuple[int | None, ...], list[_Entry]]] = {}
        self._count = 0
        self._weights: dict[tuple[int, ...], Weights] = {}
        self._diagonals: dict[int, Diagonal] = {}
        self._has_spread = False

    def set(self, line: int, place: Sequence[int | None], number: Ratio) -> None:
        """`place` has a position on each axis, or None for all of them."""
        if (column := place[-1]) is not None:
            self.set_row(line, place[:-1], {column: number}, is_whole=False)
            return
        self.set_row(line, place[:-1], {} if number == ZERO else number)

    def set_row(
        self,
        line: int,
        place: Sequence[int | None],
        row: Row | Ratio | Diagonal,
        is_whole: bool = True,
    ) -> None:
        pattern = tuple([at is not None for at in place])
        self._count += 1
        alike = self._by_pattern.setdefault(pattern, {})
        entries = alike.setdefault(tuple(compress(place, pattern)), [])
        if is_whole:
            entries.clear()
            self._has_spread |= bool(row) and not (all(pattern) and isinstance(row, dict))
        entries.append((self._count, line, is_whole, row))
        if callable(row):
            self._diagonals[self._count] = row

    def least_filled(self) -> int:
        """At least so many cells are not 0. No wildcard is spelled out to find that."""
        if not self._has_spread:
            return 0
        *heights, width = map(len, self.axes)
        filled, emptied = [], []
        for pattern, alike in self._by_pattern.items():
            rows = prod(height for height, used in zip(heights, pattern, strict=True) if not used)
            own_filled, own_emptied = 0, []
            for entries in alike.values():
                _, _, is_whole, row = entries[0]
                size = len(row) if isinstance(row, dict) else 1 if callable(row) else width
                own_emptied.append((entries[0][0], rows * (width - size) * is_whole))
                zeros = [rank for rank, _, whole, own in entries if not whole and _is_zero(own)]
                own_emptied += [(rank, rows) for rank in zeros]
                own_filled += rows * (size * is_whole - len(zeros))
            filled.append((min(entries[0][0] for entries in alike.values()), own_filled))
            emptied.append(own_emptied)
        # What one pattern's whole rows fill, less all that later ones of other patterns may empty.
        bounds = (
            cells - sum(n for other in emptied if other is not own for at, n in other if at > first)
            for (first, cells), own in zip(filled, emptied, strict=True)
        )
        return max([0, *bounds])

    def _matching(self, index: tuple[int, ...]) -> list[list[_Entry]]:
        return [
            entries
            for pattern, alike in self._by_pattern.items()
            if (entries := alike.get(tuple(compress(index, pattern))))
        ]

    def number(self, index: tuple[int, ...]) -> Ratio:
        """For a table with a single column. Positions beyond its axes are passed over."""
        found = self._matching(index)
        row = max([entries[-1] for entries in found])[3] if found else {}
        assert isinstance(row, dict)
        return row.get(0, ZERO)

    def weights(self, index: tuple[int, ...], normalizer: Normalizer) -> Weights:
        """The row as a distribution."""
        found = self._matching(index)
        # Rows that match the same entries are the same.
        key = tuple([entries[0][0] for entries in found])
        if self._diagonals:
            key += tuple([-self._diagonals[rank](index) for rank in key if rank in self._diagonals])
        if key not in self._weights:
            ordered = found[0] if len(found) == 1 else sorted(chain.from_iterable(found))
            row, begin = Row(), len(ordered) - 1
            while begin > 0 and not ordered[begin][2]:
                begin -= 1
            for _, _, _, change in ordered[begin:]:
                if isinstance(change, tuple):
                    change = dict.fromkeys(range(len(self.axes[-1])), change)
                row.update({change(index): ONE} if callable(change) else change)

            def place() -> str:
                line = ordered[-1][1] if ordered else self._line
                where = ", ".join([self.name, *map(Labels.named, self.axes, index, strict=False)])
                return f"line {line} ({where})" if line else where

            weights = normalizer.weights(list(row.values()), place)
            self._weights[key] = [pair for pair in zip(row, weights, strict=True) if pair[1]]
        return self._weights[key]


def _is_zero(cell: Row | Ratio | Diagonal) -> bool:
    return isinstance(cell, dict) and ZERO in cell.values()


def sparse_rows(
    words: Sequence[str], height: int, width: int, read: Callable[[object], Ratio]
) -> list[Row]:
    """A matrix that is written row after row."""
    numbers = {word: number for word in dict.fromkeys(words) if (number := read(word)) != ZERO}
    if len(words) != height * width:
        raise InputError(f"expected {height * width} number(s), found {len(words)}")
    rows = (words[begin : begin + width] for begin in range(0, len(words), width))
    return [{at: numbers[word] for at, word in enumerate(row) if word in numbers} for row in rows]
