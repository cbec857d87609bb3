"""Moments of a mixture of product distributions, each known to within a tolerance.

An item-outcome is an item with one of its outcomes, numbered item * outcomes + outcome. A monomial
is a sorted tuple of item-outcomes, and its moment is the sum over contexts of the weight times the
probability of each item-outcome. An item that is repeated stands for independent draws.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Number, Ratio, ratio, spelled

Monomial = tuple[int, ...]

NO_ITEM_OUTCOME = -1


class Moment(NamedTuple):
    """One moment, in the user's labels."""

    of: list[tuple[str, str]]
    """The item-outcomes."""
    value: Fraction
    tolerance: Fraction


class Ratios(NamedTuple):
    """Many exact numbers, as arrays of Python integers. Denominators are positive."""

    above: Integers
    below: Integers

    @staticmethod
    def of(numbers: Iterable[Ratio]) -> Ratios:
        return Ratios(*np.array(list(numbers), object).reshape(-1, 2).T)

    @staticmethod
    def over(above: Integers, below: int) -> Ratios:
        return Ratios(above.astype(object), np.full(len(above), below, object))

    def at(self, row: int) -> Fraction:
        return Fraction(self.above[row], self.below[row])

    def taken(self, rows: Indices) -> Ratios:
        return Ratios(self.above[rows], self.below[rows])

    def floats(self) -> Floats:
        """Each rounded to nearest."""
        return np.asarray(self.above / self.below, np.float64)


@dataclass(frozen=True, eq=False, repr=False)
class Moments:
    """Get them from `read_moments`, `exact_moments`, `estimate_moments` or `Moments.of`."""

    items: Labels
    outcomes: Labels
    letters: Indices
    """[moment, place] each a distinct monomial, filled up with NO_LETTER."""
    values: Ratios
    tolerances: Ratios

    @staticmethod
    def of(
        moments: Iterable[Sequence[Any]],
        outcomes: Iterable[object] = (0, 1),
        items: Iterable[object] | None = None,
    ) -> Moments:
        """From (pairs, value) or (pairs, value, tolerance). Items default to those that occur."""
        known = Labels("outcome", outcomes)
        listed = None if items is None else Labels("item", items)
        names = {name: at for at, name in enumerate(listed or ())}
        found: dict[Monomial, tuple[int, Ratio, Ratio]] = {}
        for number, given in enumerate(moments, 1):
            try:
                pairs, value, tolerance = given[0], given[1], given[2] if len(given) > 2 else 0
                limits.require_size("pairs in a moment", len(pairs), limits.DEGREE)
                key = tuple(
                    sorted(
                        len(known)
                        * (listed.position(i) if listed else names.setdefault(str(i), len(names)))
                        + known.position(outcome)
                        for i, outcome in pairs
                    )
                )
                found[key] = _merged(found.get(key), number, value, tolerance, bool(key))
            except InputError as error:
                raise error.at(f"moment {number}") from None
        found.pop((), None)
        if not found:
            raise InputError("there are no moments")
        _, values, tolerances = zip(*found.values(), strict=True)
        labels = listed or Labels("item", names)
        return Moments(
            labels, known, as_item_outcomes(found), Ratios.of(values), Ratios.of(tolerances)
        )

    def __len__(self) -> int:
        return len(self.letters)

    def __repr__(self) -> str:
        return f"<Moments: {self.sizes}>"

    def __iter__(self) -> Iterator[Moment]:
        for key, row in self.rows.items():
            yield Moment(self.pairs(key), self.values.at(row), self.tolerances.at(row))

    def __getitem__(self, pairs: Sequence[tuple[object, object]]) -> Moment:
        key = self.monomial(pairs)
        if key not in self.rows:
            raise InputError(f"the moment {self.named(key)} is absent")
        row = self.rows[key]
        return Moment(self.pairs(key), self.values.at(row), self.tolerances.at(row))

    @property
    def degree(self) -> int:
        return int(self.degrees.max())

    @property
    def sizes(self) -> str:
        counts = (len(self), "moment"), (len(self.items), "item"), (len(self.outcomes), "outcome")
        listed = ", ".join(f"{count:,} {noun}{'s' * (count != 1)}" for count, noun in counts)
        return f"{listed}; degree up to {self.degree}"

    @cached_property
    def degrees(self) -> Indices:
        return np.asarray((self.letters != NO_ITEM_OUTCOME).sum(axis=1))

    @cached_property
    def floats(self) -> tuple[Floats, Floats]:
        """The values and the tolerances, each rounded to nearest."""
        return self.values.floats(), self.tolerances.floats()

    @cached_property
    def rows(self) -> dict[Monomial, int]:
        return {key: row for row, key in enumerate(as_monomials(self.letters))}

    def monomial(self, pairs: Iterable[tuple[object, object]]) -> Monomial:
        width = len(self.outcomes)
        return tuple(
            sorted(self.items.position(i) * width + self.outcomes.position(z) for i, z in pairs)
        )

    def pairs(self, key: Iterable[int]) -> list[tuple[str, str]]:
        places = (divmod(item_outcome, len(self.outcomes)) for item_outcome in key)
        return [(self.items[item], self.outcomes[outcome]) for item, outcome in places]

    def named(self, key: Iterable[int]) -> str:
        """Such as "P(x=1, y=0)", for messages."""
        return f"P({', '.join(f'{item}={outcome}' for item, outcome in self.pairs(key))})"

    def taken(self, rows: Indices) -> Moments:
        """Only these moments, over the same items."""
        parts = self.letters[rows], self.values.taken(rows), self.tolerances.taken(rows)
        return Moments(self.items, self.outcomes, *parts)

    def widened(self, least: Fraction) -> Moments:
        """With every tolerance raised to at least this."""
        if not least:
            return self
        above, below = self.tolerances.above.copy(), self.tolerances.below.copy()
        narrow = above * least.denominator < below * least.numerator
        above[narrow], below[narrow] = least.as_integer_ratio()
        return replace(self, tolerances=Ratios(above, below))


def _merged(
    earlier: tuple[int, Ratio, Ratio] | None,
    number: int,
    value: Number,
    tolerance: Number,
    has_pairs: bool,
) -> tuple[int, Ratio, Ratio]:
    """One moment's numbers, checked. A moment given twice keeps its narrower tolerance."""
    with located("value"):
        exact = ratio(value)
    with located("tolerance"):
        width = ratio(tolerance)
    if not 0 <= exact[0] <= exact[1]:
        raise InputError(f"the value must be from 0 to 1, found {shown(value)}")
    if width[0] < 0:
        raise InputError(f"a tolerance cannot be negative, found {shown(tolerance)}")
    if not has_pairs and Fraction(*exact) + Fraction(*width) < 1:
        raise InputError(f"a moment of no pairs is the total weight, 1; found {shown(value)}")
    if earlier is None:
        return number, exact, width
    if earlier[1] != exact:
        raise InputError(
            f"two values for one moment: {spelled(Fraction(*exact))} here,"
            f" and {spelled(Fraction(*earlier[1]))} in moment {earlier[0]}"
        )
    return earlier[0], exact, min(width, earlier[2], key=lambda pair: Fraction(*pair))


def as_item_outcomes(monomials: Iterable[Monomial]) -> Indices:
    keys = list(monomials)
    degree = max(map(len, keys), default=0) or 1
    require_room(len(keys), degree)
    rows = [key + (NO_ITEM_OUTCOME,) * (degree - len(key)) for key in keys]
    return np.array(rows, np.int64).reshape(-1, degree)


def as_monomials(item_outcomes: Indices) -> list[Monomial]:
    degrees = (item_outcomes != NO_ITEM_OUTCOME).sum(axis=1).tolist()
    return [
        tuple(row[:degree]) for row, degree in zip(item_outcomes.tolist(), degrees, strict=True)
    ]


def require_room(moments: int, degree: int) -> None:
    limits.require_size("moments", moments, limits.MOMENTS)
    limits.require_size(
        "moments times their highest degree", moments * degree, limits.ITEM_OUTCOMES
    )


@dataclass(frozen=True, eq=False, repr=False)
class Mixture:
    """A rational mixture of product distributions, as integers over two denominators."""

    items: Labels
    outcomes: Labels
    shares: Integers
    """[context] the weights times their denominator, which is the sum of these."""
    counts: Integers
    """[item, outcome, context] the probabilities times `grid`."""
    grid: int

    @staticmethod
    def of(
        weights: Sequence[Number],
        laws: Sequence[dict[Any, dict[Any, Number]]],
        outcomes: Iterable[object] | None = None,
        items: Iterable[object] | None = None,
    ) -> Mixture:
        """From {item: {outcome: probability}} for each weight. Other outcomes have 0."""
        if len(weights) != len(laws) or not laws:
            raise InputError(f"expected one distribution for each of {len(weights)} weight(s)")
        seen = dict.fromkeys(
            str(z) for distribution in laws for row in distribution.values() for z in row
        )
        names = Labels("item", laws[0] if items is None else items)
        known = Labels("outcome", seen if outcomes is None else outcomes)
        probabilities = np.full((len(names), len(known), len(laws)), Fraction(0), object)
        for context, distribution in enumerate(laws):
            with located(f"law {context + 1}"):
                for item, row in distribution.items():
                    for outcome, probability in row.items():
                        at = names.position(item), known.position(outcome), context
                        probabilities[at] = Fraction(*ratio(probability))
                for item, of_item in zip(names, probabilities[:, :, context], strict=True):
                    require_distribution(f"the probabilities of item {shown(item)}", of_item)
        shares = [Fraction(*ratio(weight)) for weight in weights]
        require_distribution("the weights", shares)
        counts, grid = as_integers(probabilities.ravel())
        return Mixture(
            names, known, as_integers(shares)[0], counts.reshape(probabilities.shape), grid
        )

    def __len__(self) -> int:
        return len(self.shares)

    def __repr__(self) -> str:
        return f"<Mixture: {len(self)} contexts, {len(self.items)} items>"

    @property
    def weights(self) -> list[Fraction]:
        shares = self.shares.tolist()
        return [Fraction(share, sum(shares)) for share in shares]

    @property
    def laws(self) -> list[dict[str, dict[str, Fraction]]]:
        return [
            {
                item: {z: Fraction(n, self.grid) for z, n in zip(self.outcomes, row, strict=True)}
                for item, row in zip(self.items, distribution, strict=True)
            }
            for distribution in np.moveaxis(self.counts, 2, 0).tolist()
        ]

    def point(self) -> Floats:
        """[item_outcome, context] the probabilities in floats, with the weights as a last row."""
        point = np.empty((self.counts.size // len(self) + 1, len(self)))
        point[:-1] = self.counts.reshape(-1, len(self)).astype(object) / self.grid
        point[-1] = self.shares.astype(object) / sum(self.shares.tolist())
        return point

    def moments_at(self, item_outcomes: Indices) -> Ratios:
        """The exact moments of these rows of item-outcomes."""
        below = sum(self.shares.tolist()) * self.grid ** item_outcomes.shape[1]
        kind = np.int64 if below < 2**63 else object
        probabilities = self.counts.reshape(-1, len(self)).astype(kind)
        return Ratios.over(
            mixed(self.shares.astype(kind), probabilities, self.grid, item_outcomes), below
        )

    def atoms(self) -> frozenset[tuple[Fraction, tuple[Fraction, ...]]]:
        """Each distinct distribution of positive weight, with that weight, in no order."""
        merged: dict[tuple[Fraction, ...], Fraction] = {}
        columns = self.counts.reshape(-1, len(self)).T.tolist()
        for weight, column in zip(self.weights, columns, strict=True):
            distribution = tuple(Fraction(count, self.grid) for count in column)
            merged[distribution] = merged.get(distribution, 0) + weight
        return frozenset(
            (weight, distribution) for distribution, weight in merged.items() if weight
        )


def mixed(
    weights: NDArray[Any], probabilities: NDArray[Any], one: int, item_outcomes: Indices
) -> NDArray[Any]:
    """For each row of item-outcomes, the weighted sum over contexts of their product."""
    # NO_LETTER picks the last row.
    table, terms = (
        np.concatenate([probabilities, np.full((1, len(weights)), one, probabilities.dtype)]),
        weights,
    )
    for column in item_outcomes.T:
        terms = terms * table.take(column, axis=0)
    return np.asarray(terms.sum(axis=1))


def require_distribution(name: str, probabilities: Iterable[Fraction]) -> None:
    listed = list(probabilities)
    if min(listed, default=0) < 0:
        raise InputError(f"{name} cannot be negative, found {spelled(min(listed))}")
    if sum(listed) != 1:
        raise InputError(f"{name} must sum to exactly 1, found {spelled(Fraction(sum(listed)))}")


def as_integers(numbers: Iterable[Fraction]) -> tuple[Integers, int]:
    """The numerators over the least common denominator."""
    listed, below = list(numbers), 1
    for denominator in {number.denominator for number in listed}:
        below = math.lcm(below, denominator)
        limits.require_size(
            "bits in a common denominator", below.bit_length(), limits.DENOMINATOR_BITS
        )
    return np.array([x.numerator * (below // x.denominator) for x in listed], object), below
