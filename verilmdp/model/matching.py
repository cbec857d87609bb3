"""Questions about moments, and the evidence for their answers. docs/moment-proofs.md specifies it.

Nothing here is trusted: the checker tests the shapes as well as the claims.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from numbers import Integral
from typing import NamedTuple

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.irrational import Algebraic, Enclosure
from verilmdp.model.moments import Mixture, Monomial, require_distribution
from verilmdp.model.numbers import Number, ratio, spelled

REAL_UNIT = 2**40
"""Off a grid, boxes have their corners at integer multiples of one over this."""


class Answer(StrEnum):
    """Whether a model was found, none exists, or neither is known."""

    FOUND = "found"
    INFEASIBLE = "infeasible"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Question:
    """A class of models, and how near to the moments one must come."""

    contexts: int | None
    """At most this many; None is any number."""
    grid: int | None = None
    weight_grid: int | None = None
    weights: tuple[Fraction, ...] | None = None
    tolerance: Fraction = Fraction(0)
    """A narrower tolerance of a moment is raised to this."""

    @staticmethod
    def of(
        contexts: int | None,
        grid: int | None = None,
        weight_grid: int | None = None,
        weights: Sequence[Number] | None = None,
        tolerance: Number = 0,
    ) -> Question:
        """From a user's values."""
        sizes = (
            require_integer("`contexts`", contexts, limits.MATCHED_CONTEXTS),
            require_integer("`grid`", grid, limits.GRID),
            require_integer("`weight_grid`", weight_grid, limits.GRID),
        )
        with located("`tolerance`"):
            least = Fraction(*ratio(tolerance)) if tolerance else Fraction(0)
        if least < 0:
            raise InputError(f"`tolerance` cannot be negative, found {tolerance}")
        if weights is None:
            return Question(*sizes, None, least)
        with located("`weights`"):
            fixed = tuple(Fraction(*ratio(weight)) for weight in weights)
        require_distribution("`weights`", fixed)
        if len(fixed) != contexts:
            raise InputError(f"`weights` has {len(fixed)} numbers for {contexts} contexts")
        if weight_grid is not None:
            raise InputError("`weights` fixes the weights, so leave out `weight_grid`")
        return Question(*sizes, fixed, least)

    @property
    def weight_unit(self) -> int | None:
        """A common denominator of all weights allowed, if there is one."""
        if self.weights is None:
            return self.weight_grid
        return math.lcm(*(weight.denominator for weight in self.weights))

    @property
    def is_real(self) -> bool:
        return self.grid is None and self.weight_grid is None

    def __str__(self) -> str:
        """Such as "real model with at most 2 contexts"."""
        parts = [
            "any number of contexts"
            if self.contexts is None
            else f"at most {self.contexts} context{'s' * (self.contexts != 1)}",
            self.grid and f"probabilities in steps of 1/{self.grid}",
            self.weight_grid and f"weights in steps of 1/{self.weight_grid}",
            self.weights and f"the weights {', '.join(map(spelled, self.weights))}",
        ]
        within = f" (tolerance at least {spelled(self.tolerance)})" if self.tolerance else ""
        listed = " and ".join(part for part in parts if isinstance(part, str))
        return f"{'real ' * self.is_real}model with {listed}{within}"

    def as_json(self) -> dict[str, object]:
        weights = self.weights and [str(weight) for weight in self.weights]
        return {**vars(self), "weights": weights, "tolerance": str(self.tolerance)}


def require_integer(name: str, value: object, most: int) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise InputError(f"{name} must be an integer from 1 to {most:,}, found {shown(value)}")
    return int(value)


class Sum(NamedTuple):
    """The identity that a monomial's moment is the sum of those with one more draw of an item."""

    parent: Monomial
    item: int

    def members(self, outcomes: int) -> list[Monomial]:
        """The parent, then its extension by each outcome."""
        first = self.item * outcomes
        return [self.parent, *(tuple(sorted((*self.parent, first + z))) for z in range(outcomes))]


class Square(NamedTuple):
    """A monomial times the square of a polynomial, which is nowhere negative."""

    factor: Monomial
    terms: tuple[tuple[Monomial, Fraction], ...]


@dataclass(frozen=True, eq=False)
class Combination:
    """Multiples of identities, plus squares, whose mean the moments make negative."""

    sums: tuple[tuple[Sum, Fraction], ...] = ()
    squares: tuple[Square, ...] = ()


@dataclass(frozen=True, eq=False)
class Minor:
    """A square matrix of moments that is invertible throughout their tolerances."""

    rows: tuple[Monomial, ...]
    columns: tuple[Monomial, ...]
    inverse: Integers
    """[column, row] a multiple of an approximate inverse."""
    scales: Integers
    """[column] positive."""


@dataclass(frozen=True, eq=False)
class Enumeration:
    """Item-outcomes such that no way to give them probabilities on the grid meets their moments."""

    letters: Indices


@dataclass(frozen=True, eq=False)
class Tree:
    """A division of the models into boxes, breadth first, with a separating plane for each leaf."""

    letters: Indices
    monomials: tuple[Monomial, ...]
    context: Indices
    """[node] the context to divide, or -1 for a leaf."""
    coordinate: Indices
    """[inner node] a position in `letters`; one past the last is the weight."""
    cut: Indices
    """[inner node]"""
    first_term: Indices
    """Leaf i owns the terms first_term[i] to first_term[i + 1]."""
    monomial: Indices
    """[term] a position in `monomials`."""
    multiplier: Floats
    """[term]"""


Argument = Combination | Minor | Enumeration | Tree


@dataclass(frozen=True, eq=False)
class Refutation:
    argument: Argument
    derivations: tuple[tuple[Sum, int], ...] = ()
    """Identities, each with the position of the member that it bounds by the others."""


@dataclass(frozen=True, eq=False)
class Listing:
    """All the models on a grid, up to relabelling. `letters` has each item-outcome once."""

    letters: Indices
    models: tuple[Mixture, ...]


@dataclass(frozen=True, eq=False)
class Claim:
    """A question about moments, with the evidence for its answer."""

    question: Question
    evidence: Mixture | Algebraic | Enclosure | Refutation | Listing

    @property
    def status(self) -> Answer:
        evidence = self.evidence
        is_empty = isinstance(evidence, Listing) and not evidence.models
        return Answer.INFEASIBLE if is_empty or isinstance(evidence, Refutation) else Answer.FOUND

    def __str__(self) -> str:
        match self.evidence:
            case Mixture() | Algebraic() | Enclosure():
                return f"a {self.question} fits"
            case Listing(models=models):
                return f"exactly {len(models):,} fit, up to relabelling: each a {self.question}"
        return f"no {self.question} fits"
