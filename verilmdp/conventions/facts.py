"""What is known about each moment: the interval given, or one that sums of outcomes imply."""

from collections.abc import Iterable
from fractions import Fraction
from operator import index

import numpy as np

from verilmdp.model.errors import CertificateError
from verilmdp.model.matching import Sum
from verilmdp.model.moments import NO_ITEM_OUTCOME, Moments, Monomial, as_monomials

Interval = tuple[int, int, int]
"""The numerators of the lower and the upper end, and their positive denominator."""


class Facts:
    """Every model that fits `moments` has each of its own moments in the interval given here."""

    def __init__(self, moments: Moments, derivations: Iterable[tuple[Sum, int]] = ()) -> None:
        self.moments, self.outcomes = moments, len(moments.outcomes)
        self.item_outcome_count = len(moments.items) * self.outcomes
        self._derived: dict[Monomial, Interval] = {}
        for identity, position in derivations:
            self._derive(self.members(identity), position)

    def __getitem__(self, key: Monomial) -> Interval:
        if key in self._derived:
            return self._derived[key]
        row = self.moments.rows.get(key)
        if row is None:
            return int(not key), 1, 1
        values, tolerances = self.moments.values, self.moments.tolerances
        value = values.above[row] * tolerances.below[row]
        width = tolerances.above[row] * values.below[row]
        below = values.below[row] * tolerances.below[row]
        return max(value - width, 0), min(value + width, below), below

    def ends(self, key: Monomial) -> tuple[Fraction, Fraction]:
        low, high, below = self[key]
        return Fraction(low, below), Fraction(high, below)

    def over(self, item_outcomes: Iterable[int]) -> list[Monomial]:
        """The monomials of these item-outcomes that something is known about."""
        wanted = set(item_outcomes)
        allowed = np.zeros(self.item_outcome_count + 1, bool)
        allowed[[*wanted, NO_ITEM_OUTCOME]] = True
        given = as_monomials(self.moments.letters[allowed[self.moments.letters].all(axis=1)])
        return given + [key for key in self._derived if key and wanted.issuperset(key)]

    def members(self, identity: Sum) -> list[Monomial]:
        members = Sum(identity.parent, index(identity.item)).members(self.outcomes)
        return [self.product(member) for member in members]

    def product(self, *monomials: Monomial) -> Monomial:
        key = tuple(sorted(sum(monomials, ())))
        if key and not 0 <= key[0] <= key[-1] < self.item_outcome_count:
            raise CertificateError("it names an item or an outcome that the moments do not have")
        return key

    def _derive(self, members: list[Monomial], position: int) -> None:
        if not 0 <= position < len(members):
            raise CertificateError(f"a sum has no member {position}")
        ends = [self.ends(member) for member in members]
        others = [pair for at, pair in enumerate(ends) if at not in (0, position)]
        least, most = (sum((pair[end] for pair in others), Fraction(0)) for end in (0, 1))
        low, high = (ends[0][0] - most, ends[0][1] - least) if position else (least, most)
        low, high = max(low, Fraction(0)), min(high, Fraction(1))
        self._derived[members[position]] = (
            low.numerator * high.denominator,
            high.numerator * low.denominator,
            low.denominator * high.denominator,
        )
