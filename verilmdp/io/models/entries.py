"""The tables of both POMDP formats, and the outcomes of a step that several of them make up."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from verilmdp.io.models.patterns import ANY, NO_RULE, Patterns
from verilmdp.model import limits
from verilmdp.model.indexing import Indices, distinct_rows, entries_of, offsets, run_starts, sums
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ZERO, Normalizer
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

Values = dict[str, Indices]
"""Each variable's value in each of several cases."""


class Entries:
    """A sparse table over named variables. Later entries win, and what none gives is 0.

    The last axis is the columns. An entry's rank is its position in the file.
    """

    def __init__(
        self, name: str, axes: Mapping[str, Labels], line: Callable[[int], int | None]
    ) -> None:
        """`line` is that of a rank, or the table's own for NO_RULE."""
        self.name, self.variables, self.axes, self._line = name, [*axes], [*axes.values()], line
        self._parts = [
            (np.zeros(0, np.int64), np.zeros((0, len(axes)), np.int64), Rationals.of([]))
        ]
        self._identities: dict[int, Indices] = {}

    def set(self, rank: Indices, places: Indices, numbers: Rationals) -> None:
        """`places` has a position or ANY by entry and axis."""
        self._parts.append((rank, places, numbers))

    def set_all(self, rank: int, place: Sequence[int], number: tuple[int, int]) -> None:
        """The axes that `place` leaves out are wildcards."""
        padded = np.array([[*place, *[ANY] * (len(self.axes) - len(place))]], np.int64)
        self.set(np.array([rank]), padded, Rationals.of([number]))

    def set_block(
        self, rank: int, place: Sequence[int], spread: Sequence[int], numbers: Rationals
    ) -> None:
        """The numbers run through all positions on the axes `spread`, the last one fastest."""
        self.set_all(rank, place, ZERO)
        cell = np.flatnonzero(~numbers.is_zero())
        places = np.repeat(self._parts[-1][1], len(cell), axis=0)
        if spread:
            places.T[list(spread)] = np.unravel_index(cell, [len(self.axes[a]) for a in spread])
        self.set(np.full(len(cell), rank), places, numbers[cell])

    def set_identity(self, rank: int, place: Sequence[int], spread: Sequence[int]) -> None:
        """A row's one column is its position among those that the axes `spread` run through."""
        self.set_all(rank, place, (1, 1))
        strides = self._identities[rank] = np.zeros(len(self.axes) - 1, np.int64)
        for at, axis in enumerate(spread):
            strides[axis] = prod(len(self.axes[later]) for later in spread[at + 1 :])

    @cached_property
    def _entries(self) -> tuple[Indices, Indices, Rationals]:
        """In order, and then one that matches nothing and is 0, which NO_RULE picks."""
        ranks, places, numbers = zip(*self._parts, strict=True)
        order = (rank := np.concatenate(ranks)).argsort(kind="stable")
        found = Rationals.joined([Rationals.joined(numbers)[order], Rationals.of([ZERO])])
        return np.append(rank[order], NO_RULE), np.vstack(places)[order], found

    def numbers(self, values: Values, count: int) -> Rationals:
        _, places, numbers = self._entries
        query = [*(values[name] for name in self.variables), np.zeros(count, np.int64)]
        return numbers[Patterns(places).last(query)]

    def rows(self, values: Values, count: int) -> tuple[Table, Indices]:
        """The distinct rows for these values of the other variables, and which each case has."""
        rank, places, numbers = self._entries
        query = [*(values[name] for name in self.variables[:-1]), np.zeros(count, np.int64)]
        fills, cells = (np.flatnonzero((places[:, -1] == ANY) == each) for each in (True, False))
        fill = np.append(fills, NO_RULE)[Patterns(places[fills, :-1]).last(query)]
        diagonal = np.full(count, ANY)
        for identity in self._identities.keys() & set(np.unique(rank[fill]).tolist()):
            cases = rank[fill] == identity
            diagonal[cases] = self._identities[identity] @ np.array(query[:-1])[:, cases]
        # Cases that match the same entries have the same row.
        in_cells = Patterns(places[cells, :-1])
        example, position = distinct_rows(fill, diagonal, *in_cells.last_by_pattern(query))
        query, fill, diagonal = [each[example] for each in query], fill[example], diagonal[example]

        width = len(self.axes[-1])
        sizes = np.where(diagonal == ANY, width, 1) * ~numbers[fill].is_zero()
        limits.require_size(f"outcomes in {self.name}", int(sizes.sum()), limits.SPELLED_OUT)
        filled, at = entries_of(offsets(sizes), np.arange(len(fill)))
        column = np.where(diagonal[filled] == ANY, at - offsets(sizes)[filled], diagonal[filled])
        row, cell = in_cells.matches(query)
        row, entry = np.append(filled, row), np.append(fill[filled], cells[cell])
        column = np.append(column, places[cells[cell], -1])
        last = fill.copy()
        np.maximum.at(last, row, entry)
        order = np.flatnonzero(entry >= fill[row])
        order = order[np.lexsort((entry[order], (row * width + column)[order]))]
        order = order[run_starts((row * width + column)[order])[1:] - 1]
        order = order[~numbers[entry[order]].is_zero()]

        def place(at: int) -> str:
            where = map(
                Labels.named, self.axes, [int(each[at]) for each in query[:-1]], strict=False
            )
            line, named = self._line(int(rank[last[at]])), ", ".join([self.name, *where])
            return f"line {line} ({named})" if line else named

        first = offsets(np.bincount(row[order], minlength=len(fill)))
        return Table(Rows(first, column[order], numbers[entry[order]]), place), position


class Table(NamedTuple):
    """Rows whose sums have not been tested yet, so some may be empty."""

    rows: Rows
    place: Callable[[int], str]

    def require_sums(self, normalizer: Normalizer) -> Rows:
        rows = self.rows
        totals = sums(np.arange(len(rows)).repeat(rows.sizes), rows.weight.floats, len(rows))
        normalizer.require_sums(totals, rows.sizes == 0, self.place)
        return rows


class Step(NamedTuple):
    """Row i has the outcomes of case i."""

    first: Indices
    values: Values
    draws: list[tuple[Rows, Indices]]
    """For each variable that is not certain: its rows, and [outcome] the entry."""

    @property
    def size(self) -> int:
        return int(self.first[-1])

    def weights(self) -> Rationals:
        if len(self.draws) > 1:
            return combined_exactly([_shares(rows)[entry] for rows, entry in self.draws], prod)
        certain = Rationals.shortest(np.ones(self.size))
        return next((rows.weight[entry] for rows, entry in self.draws), certain)


def step_of(factors: Sequence[Entries], given: Values, count: int, normalizer: Normalizer) -> Step:
    """Draw each factor's variable in turn, in each of `count` cases."""
    case, values, draws = np.arange(count), given, list[tuple[Rows, Indices]]()
    # The factors that depend only on what is given show at once if a step has too many outcomes.
    independent, least = dict[Entries, tuple[Table, Indices]](), np.ones(count)
    for factor in (each for each in factors if set(each.variables[:-1]) <= given.keys()):
        table, row = independent[factor] = factor.rows(given, count)
        least *= table.rows.sizes[row]
        limits.require_size("outcomes", int(least.sum()), limits.SPELLED_OUT)
    for factor in factors:
        table, row = independent.get(factor) or factor.rows(values, len(case))
        rows, row = table.require_sums(normalizer), row[case] if factor in independent else row
        limits.require_size("outcomes", int(rows.sizes[row].sum()), limits.SPELLED_OUT)
        owner, entry = entries_of(rows.first, row)
        if len(owner) > len(case):
            values = {name: column[owner] for name, column in values.items()}
            case, draws = case[owner], [*((each, at[owner]) for each, at in draws), (rows, entry)]
        values = values | {factor.variables[-1]: rows.column[entry]}
    return Step(offsets(np.bincount(case, minlength=count)), values, draws)


def _shares(rows: Rows) -> Rationals:
    """[entry] its weight divided by its row's sum."""
    distinct, row = replace(rows, column=np.zeros_like(rows.column)).shared(np.arange(len(rows)))
    exact = Rows.of([distinct.exact(at) for at in range(len(distinct))])
    return exact.taken(row).weight


def combined_exactly(
    columns: Sequence[Rationals], combine: Callable[[Sequence[Fraction]], Fraction | int]
) -> Rationals:
    """Such as the sum or the product. It is worked out once for each distinct combination."""
    example, position = distinct_rows(*(column.distinct()[1] for column in columns))
    terms = zip(*(column[example].fractions() for column in columns), strict=True)
    return Rationals.of(combine(term).as_integer_ratio() for term in terms)[position]
