"""Evidence for a mixture whose numbers may be irrational. docs/moment-proofs.md specifies it.

A context's *entries* are its probability of each item-outcome, and then its weight.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.moments import Mixture

Polynomial = Sequence[Fraction]
"""The constant comes first."""
Interval = tuple[Fraction, Fraction]


def enclosed(polynomial: Polynomial, interval: Interval) -> Interval:
    """Bounds on its values there, by Horner's rule."""
    low = high = Fraction(0)
    for coefficient in reversed(polynomial):
        products = [end * x for end in (low, high) for x in interval]
        low, high = min(products) + coefficient, max(products) + coefficient
    return low, high


@dataclass(frozen=True, eq=False)
class NumberField:
    """Contexts whose entries are polynomials in a root. Each root has a copy of each context."""

    polynomial: Polynomial
    """Its last coefficient is 1."""
    roots: Sequence[Interval]
    """Rising intervals around one root, or around each of its roots."""
    contexts: Sequence[Sequence[Polynomial]]
    """[context, entry] with one coefficient fewer than `polynomial`."""


@dataclass(frozen=True, eq=False)
class Algebraic:
    """The contexts of all these fields together."""

    fields: Sequence[NumberField]

    def point(self) -> Floats:
        """[entry, context]"""
        return np.array(
            [
                [float(enclosed(entry, root)[0]) for entry in context]
                for field in self.fields
                for root in field.roots
                for context in field.contexts
            ]
        ).T


@dataclass(frozen=True, eq=False)
class Enclosure:
    """A small box around a rational mixture, in which the exact moments have a solution."""

    centre: Mixture
    radius: Fraction
    raised: Indices
    """[direction] a position in [entry, context]. There is one for each exact moment."""
    lowered: Indices
    """[direction] the entry of the same distribution that makes up for it."""
    inverse: Integers
    """[direction, exact moment] near the inverse of the moments' slopes, times 2^40."""

    def point(self) -> Floats:
        return self.centre.point()


INVERSE_UNIT = 2**40
