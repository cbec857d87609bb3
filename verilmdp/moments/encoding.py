"""What the CP-SAT and MILP encodings share: products by prefix, and the loop that adds moments."""

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fractions import Fraction
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from verilmdp.checking import missed
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.moments import Mixture, Monomial, as_monomials
from verilmdp.moments.domains import Case, cases_of
from verilmdp.moments.finding import Finder, likely_grids
from verilmdp.moments.problem import Problem
from verilmdp.moments.rounding import rounded

FIRST_MOMENTS, FEWEST_ADDED = 60, 10
GUESSED_GRIDS = 4
SHAKE = 0.05


class NoModelError(Exception):
    """The solver says that its problem has no solution."""


class Solved(NamedTuple):
    model: Mixture
    is_polished: bool = False
    """Whether the numeric fit finished what the solver found for a relaxation."""


class Encoding[Term](ABC):
    """Some of the moments as constraints. Where it is a relaxation, `fineness` tightens it."""

    FINEST: int

    def __init__(self, problem: Problem, fineness: int) -> None:
        self.problem, self.fineness = problem, fineness
        self._products: dict[Monomial, list[Term]] = {}

    @abstractmethod
    def weights(self) -> list[Term]: ...

    @abstractmethod
    def times(self, product: Term, item_outcome: int, context: int, degree: int) -> Term: ...

    @abstractmethod
    def require(self, terms: list[Term], degree: int, low: Fraction, high: Fraction) -> None: ...

    @abstractmethod
    def steps(self, item_outcome: int | None, context: int) -> Term:
        """A probability, or for None the weight, in steps of its grid."""

    @abstractmethod
    def flag(self) -> Term:
        """A new variable that is 0 or 1."""

    @abstractmethod
    def relate(self, term: Term | int, parts: Iterable[tuple[int, Term]], is_equal: bool) -> None:
        """The term equals the weighted sum of the parts, or else is at most that."""

    @abstractmethod
    def solve(self) -> Floats | None:
        """A point, or None if stopped. Raises NoModelError."""

    @abstractmethod
    def text(self) -> str:
        """The problem in a format that other solvers read."""

    def add(self, rows: Indices) -> None:
        moments = self.problem.moments
        for row, key in zip(rows.tolist(), as_monomials(moments.letters[rows]), strict=True):
            terms = self.weights()
            for degree, item_outcome in enumerate(key, 1):
                if key[:degree] not in self._products:
                    products = [self.times(t, item_outcome, m, degree) for m, t in enumerate(terms)]
                    self._products[key[:degree]] = products
                terms = self._products[key[:degree]]
            value, tolerance = moments.values.at(row), moments.tolerances.at(row)
            self.require(terms, len(key), value - tolerance, value + tolerance)

    def restrict(self, cases: list[Case]) -> None:
        """Tie the weights and the probabilities to one of these cases, and to its columns."""
        chosen, outcomes = [self.flag() for _ in cases], self.problem.outcomes
        self.relate(1, ((1, flag) for flag in chosen), True)
        parts: dict[tuple[int | None, int], list[tuple[int, Term]]] = defaultdict(list)
        for case, is_chosen in zip(cases, chosen, strict=True):
            flags = {item: [self.flag() for _ in each] for item, each in case.columns.items()}
            for context, share in enumerate(case.shares.tolist()):
                parts[None, context].append((share, is_chosen))
            for item, columns in case.columns.items():
                self.relate(is_chosen, ((1, flag) for flag in flags[item]), True)
                for outcome, context in np.ndindex(outcomes - 1, len(case.shares)):
                    counts = columns[:, outcome + 1, context].tolist()
                    parts[item * outcomes + outcome + 1, context] += zip(
                        counts, flags[item], strict=True
                    )
            for pair, agree in case.agree.items():
                for (one, other), table in ((pair, agree), (pair[::-1], agree.T)):
                    # Columns with the same partners exclude each other, so they share a row.
                    alike = defaultdict(list)
                    for flag, row in zip(flags[one], table, strict=True):
                        alike[tuple(np.flatnonzero(row).tolist())].append((-1, flag))
                    for partners, own in alike.items():
                        self.relate(0, [*own, *((1, flags[other][at]) for at in partners)], False)
        for place, terms in parts.items():
            self.relate(self.steps(*place), terms, True)

    def interchangeable(self) -> Iterator[int]:
        """Each context that may have the same weight as the next."""
        weights = self.problem.question.weights
        pairs = range(self.problem.contexts - 1)
        return (m for m in pairs if weights is None or weights[m] == weights[m + 1])

    def seconds_left(self) -> float:
        return min(max(self.problem.supervisor.seconds_left(), 1e-3), 1e8)


def integer_ends(low: Fraction, high: Fraction, scale: int) -> tuple[int, int]:
    return max(math.ceil(low * scale), 0), min(math.floor(high * scale), scale)


def solve_alone[Term](problem: Problem, kind: type[Encoding[Term]]) -> Solved | None:
    """Raises NoModelError on the solver's word."""
    question = problem.question
    if problem.is_exact and not (question.grid and question.weight_unit):
        # On the grids that the denominators suggest, the solver needs no relaxation.
        for guess in likely_grids(problem)[:GUESSED_GRIDS]:
            on_grid = Problem(problem.moments, guess, problem.supervisor, problem.seed)
            with suppress(NoModelError, InputError):
                if (cases := cases_of(on_grid)) and (found := _solve_lazily(on_grid, kind, cases)):
                    return found
    return _solve_lazily(problem, kind, cases_of(problem))


def _solve_lazily[Term](
    problem: Problem, kind: type[Encoding[Term]], cases: list[Case]
) -> Solved | None:
    """Start from the moments of the first items, and add those that a solution misses."""
    question = problem.question
    finder = cache(partial(Finder, problem, problem.contexts))
    is_exact = bool(question.grid and question.weight_unit)
    by_last_item = np.argsort(problem.item_outcomes.max(axis=1) // problem.outcomes, kind="stable")
    is_added = np.zeros(len(problem.item_outcomes), bool)
    encoding, new = kind(problem, 0), by_last_item[:FIRST_MOMENTS]
    if cases:
        encoding.restrict(cases)
        new = new[:0]
    while not problem.supervisor.has_stopped():
        encoding.add(new)
        is_added[new] = True
        point = encoding.solve()
        if point is None:
            break
        if is_exact:
            model: Mixture | None = rounded(problem, point, 1)
            is_missed = np.zeros_like(is_added)
            is_missed[missed(problem.moments, rounded(problem, point, 1))] = True
            model = None if is_missed.any() else model
        else:
            excesses = problem.excesses(point)
            is_missed = excesses > max(excesses[is_added].max(), 0)
            model = _polished(finder(), point)
        if model:
            return Solved(model, not is_exact)
        new = by_last_item[(is_missed & ~is_added)[by_last_item]][
            : max(is_added.sum(), FEWEST_ADDED)
        ]
        if not len(new):
            if is_exact or encoding.fineness == kind.FINEST or finder().isolated > 1:
                break
            encoding, new = kind(problem, encoding.fineness + 1), np.flatnonzero(is_added)
    return None


def _polished(finder: Finder, point: Floats) -> Mixture | None:
    """A relaxation's solution is only near a model, so refit what no grid fixes."""
    question, fixed = finder.problem.question, finder.fitter.fixed.copy()
    fixed[:-1] |= question.grid is not None
    fixed[-1] |= question.weight_grid is not None
    # Equal contexts would stay equal, so the start is shaken a little.
    point += SHAKE * (finder.fitter.start() - point) * (fixed == 0)
    fit = finder.fitter.fit(point, fixed)
    return finder.exact(fit, fixed) if fit.is_inside else None
