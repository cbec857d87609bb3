"""A formula in conjunctive normal form, and the proof of a verdict on it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from verilmdp.model.indexing import Indices

Clause = tuple[int, ...]


@dataclass(frozen=True)
class Formula:
    """Variables count from 1, and a negative literal is a negated variable."""

    variables: int
    clauses: tuple[Clause, ...]

    def share_satisfied(self, true_variables: Collection[int]) -> Fraction:
        true = set(true_variables)
        satisfied = sum(any((abs(x) in true) == (x > 0) for x in clause) for clause in self.clauses)
        return Fraction(satisfied, len(self.clauses)) if self.clauses else Fraction(1)


class Lemma(NamedTuple):
    """A line of a DRUP proof."""

    clause: Clause
    is_deletion: bool = False


class Hints(NamedTuple):
    """For each lemma, the clauses that become units in turn, and last the conflict, as in LRAT.

    Clauses are numbered from 0: those of the formula, and then the lemmas.
    """

    first: Indices
    clause: Indices


@dataclass(frozen=True)
class FormulaCertificate:
    """The best assignment found and, if no assignment satisfies every clause, a DRUP proof."""

    true_variables: tuple[int, ...]
    refutation: tuple[Lemma, ...] | None
    hints: Hints | None = field(default=None, compare=False, repr=False)
