"""Arrays of exact numbers.

Each number is kept as the nearest double. Its exact value is the shortest decimal that prints that
double, so 0.1 is 1/10. A side table holds the numbers for which that fails, such as 1/3.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.immutable import ReadOnly
from verilmdp.model.indexing import (
    Flags,
    Floats,
    Indices,
    distinct,
    distinct_rows,
    looked_up,
    numbering,
)
from verilmdp.model.numbers import NEGLIGIBLY_NEGATIVE, Ratio, probability, ratio

Place = Callable[[int], str]
"""From a position to its place in the user's input."""

SAFE_DIGITS = 15
"""A decimal of so many digits is always the shortest one of its double."""
# Outside these sizes a double loses digits, or the number may be past the limit.
SMALLEST, LARGEST = 1e-300, limits.MAGNITUDE / 2


@dataclass(frozen=True, eq=False)
class Rationals(ReadOnly):
    floats: Floats
    codes: NDArray[np.int32]
    """[number] its position in `table`, or 0 if it is the shortest decimal."""
    table: NDArray[Any]
    """Ratios, or decimals as text."""

    @staticmethod
    def shortest(floats: NDArray[Any]) -> Rationals:
        """From floats that are known to be finite and within the limit."""
        codes = np.broadcast_to(np.int32(0), floats.shape)
        return Rationals(np.asarray(floats, np.float64), codes, np.array([""], "T"))

    @staticmethod
    def of(ratios: Iterable[Ratio]) -> Rationals:
        number = numbering()
        position = looked_up(ratios, number)
        floats = [above / below for above, below in number]
        is_listed = [each != _shortest(near) for each, near in zip(number, floats, strict=True)]
        codes = np.arange(1, len(number) + 1, dtype=np.int32) * np.array(is_listed, bool)
        table = np.fromiter(["", *number] if any(is_listed) else [""], object)
        return Rationals(np.array(floats), codes, table)[position]

    @staticmethod
    def read(values: Sequence[Any] | NDArray[Any], place: Place) -> Rationals:
        """From numbers or their text, as `ratio` reads them."""
        if not isinstance(values, np.ndarray) or values.dtype.kind not in "iuf":
            number = numbering()
            are_texts = set(map(type, values)) == {str}
            position = looked_up(values if are_texts else map(str, values), number)
        elif values.dtype == np.float64 or (
            values.dtype.kind != "f" and np.abs(values, dtype=float).max(initial=0) < 2**53
        ):
            for at in np.flatnonzero(~(np.abs(values) < LARGEST)).tolist():
                _read(ratio, values[at], place, at)
            return Rationals.shortest(values)
        else:
            found, position = np.unique(values, return_inverse=True)
            number = dict.fromkeys(map(str, found), 0)
        return _parsed([*number], lambda at: place(int((position == at).argmax())))[position]

    @staticmethod
    def joined(parts: Sequence[Rationals]) -> Rationals:
        floats = np.concatenate([part.floats for part in parts])
        if all(len(part.table) == 1 for part in parts):
            return Rationals.shortest(floats)
        codes, tables = [], [np.array([""], "T")]
        for part in parts:
            codes.append(np.where(part.codes, part.codes + sum(map(len, tables)) - 1, 0))
            tables += [part.table[1:]] * (len(part.table) > 1)
        return Rationals(floats, np.concatenate(codes, dtype=np.int32), np.concatenate(tables))

    def __len__(self) -> int:
        return len(self.floats)

    def __getitem__(self, index: NDArray[Any] | slice) -> Rationals:
        if len(self.table) == 1:
            return Rationals.shortest(self.floats[index])
        return Rationals(self.floats[index], self.codes[index], self.table)

    def ratios(self, index: NDArray[Any] | slice = slice(None)) -> list[Ratio]:
        pairs = zip(self.floats[index].tolist(), self.codes[index].tolist(), strict=True)
        return [self._listed(code) if code else _shortest(near) for near, code in pairs]

    def _listed(self, code: int) -> Ratio:
        entry: Ratio | str = self.table[code]
        return ratio(entry) if isinstance(entry, str) else entry

    def fractions(self) -> list[Fraction]:
        values, position = self.distinct()
        return list(
            map([Fraction(*each) for each in values.ratios()].__getitem__, position.tolist())
        )

    def is_zero(self) -> Flags:
        return np.asarray((self.floats == 0) & (self.codes == 0))

    def positive(self, place: Place) -> Flags:
        """For probabilities, of which none may be negative beyond rounding."""
        for at in np.flatnonzero(self.floats < -NEGLIGIBLY_NEGATIVE).tolist():
            text = str(self.floats[at]).removesuffix(".0")
            _read(probability, self.table[self.codes[at]] or text, place, at)
        return ~(self.is_zero() | np.signbit(self.floats))

    def as_probabilities(self, place: Place) -> Rationals:
        """With 0 for those that are negative by rounding."""
        if (is_kept := self.positive(place)).all():
            return self
        return Rationals(np.where(is_kept, self.floats, 0), self.codes * is_kept, self.table)

    def scaled(self, factor: Fraction | int) -> Rationals:
        values, position = self.distinct()
        return Rationals.of((each * factor).as_integer_ratio() for each in values.fractions())[
            position
        ]

    def overridden(self, where: Indices, others: Rationals) -> Rationals:
        if not len(where):
            return self
        position = np.arange(len(self))
        position[where] = len(self) + np.arange(len(where))
        return Rationals.joined([self, others])[position]

    def are_alike(self, one: Indices, other: Indices) -> Flags:
        """Whether these are stored alike, which makes them equal."""
        is_alike: Flags = self.floats[one] == self.floats[other]
        if len(self.table) > 1:
            ours, theirs = self.codes[one], self.codes[other]
            doubt = np.flatnonzero(is_alike & (ours != theirs))
            is_alike[doubt] = self.table[ours[doubt]] == self.table[theirs[doubt]]
        return is_alike

    def distinct(self) -> tuple[Rationals, Indices]:
        """The distinct numbers, and each one's position among them."""
        floats, position = distinct(self.floats + 0.0)
        if len(self.table) == 1:
            return Rationals.shortest(floats), position
        example, stored = distinct_rows(position, self.codes)
        near = position[example]
        tied, exact = np.flatnonzero(np.bincount(near)[near] > 1), np.zeros_like(near)
        exact[tied] = looked_up(self.ratios(example[tied]), numbering())
        kept, position = distinct_rows(near, exact)
        return self[example[kept]], position[stored]


def _shortest(near: float) -> Ratio:
    return Decimal(repr(near)).as_integer_ratio()


def _read(read: Callable[[object], Ratio], value: object, place: Place, at: int) -> Ratio:
    try:
        return read("{}/{}".format(*value) if isinstance(value, tuple) else value)
    except InputError as error:
        raise error.at(place(at)) from None


def _float(text: str) -> float:
    try:
        return float(text) if len(text) <= limits.NUMBER_CHARACTERS else 0.0
    except ValueError:
        return 0.0


def _parsed(texts: list[str], place: Place) -> Rationals:
    """Plain decimals become floats at once. Only the others go through exact arithmetic."""
    floats = np.array(list(map(_float, texts)))
    is_plain = (np.abs(floats) > SMALLEST) & (np.abs(floats) < LARGEST)
    others = np.flatnonzero(~is_plain)
    exact = Rationals.of(_read(ratio, texts[at], place, at) for at in others.tolist())
    pairs = zip(texts, floats.tolist(), strict=True)
    is_long = [len(text) > SAFE_DIGITS and text != repr(near) for text, near in pairs]
    is_listed = is_plain & np.array(is_long, bool)
    plain = listing(floats, is_listed, np.array(texts, object)[is_listed])
    return plain.overridden(others, exact)


def listing(floats: Floats, is_listed: Flags, texts: NDArray[Any]) -> Rationals:
    """`texts` has the decimals that `is_listed` marks."""
    if not len(texts):
        return Rationals.shortest(floats)
    table = np.concatenate([np.array([""], "T"), texts.astype("T", copy=False)])
    return Rationals(floats, is_listed.cumsum(dtype=np.int32) * is_listed, table)
