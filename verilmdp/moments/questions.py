"""How few contexts fit, how narrow a tolerance, and which models on a grid."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np

from verilmdp.checking import check_claim
from verilmdp.io.files import FilePath
from verilmdp.io.moment_files import as_moments
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.matching import Answer, Claim, Listing, Question, require_integer
from verilmdp.model.moments import Mixture, Moments
from verilmdp.model.numbers import Number
from verilmdp.moments.closure import Closure
from verilmdp.moments.enumerating import Sweeper
from verilmdp.moments.matching import NEAR, Matcher, matcher
from verilmdp.moments.problem import Problem
from verilmdp.moments.results import Match
from verilmdp.runtime.seeds import Seed, as_seed

FIRST_SECONDS = 0.02


class Bracket(NamedTuple):
    """The least number that fits is above that of `refutation`, and at most that of `fit`."""

    fit: Match | None
    refutation: Match | None
    is_settled: bool

    def claims(self) -> list[Claim | None]:
        return [result.claim for result in (self.fit, self.refutation) if result]


def fewest_contexts(
    moments: Moments | FilePath,
    most: int,
    *,
    grid: int | None = None,
    weight_grid: int | None = None,
    tolerance: Number = 0,
    engine: str = "auto",
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> Bracket:
    """The fewest contexts that fit, if `most` or fewer do, and the refutation of one fewer."""
    moments = as_moments(moments)
    seed = as_seed(seed)
    question = Question.of(most, grid, weight_grid, None, tolerance)
    fit, refutation, low, high, hopeless = None, None, 0, most + 1, set[int]()
    with matcher(engine, time_limit, seed, out) as matching:
        for turn in count():
            for contexts in range(low + 1, high):
                if contexts in hopeless or matching.supervisor.has_stopped():
                    continue
                seconds = FIRST_SECONDS * 4**turn
                result = matching.decide(
                    moments, replace(question, contexts=contexts), None, seconds
                )
                if result.status == Answer.FOUND:
                    fit, high = result, contexts
                    break
                if result.refuted is not None:
                    refutation, low = result, result.refuted.contexts or most
                    if low == most:
                        break
                elif result.stopped_by is None:
                    hopeless.add(contexts)
            if hopeless.issuperset(range(low + 1, high)) or matching.supervisor.has_stopped():
                break
        bracket = Bracket(fit, refutation, low + 1 == high)
        matching.write(moments, bracket.claims())
    return bracket


def least_tolerance(
    moments: Moments | FilePath,
    contexts: int,
    *,
    grid: int | None = None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    gap: float = 0.01,
    engine: str = "auto",
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> Bracket:
    """The least `tolerance` for which `match` has a model, to within a relative `gap`."""
    moments = as_moments(moments)
    seed = as_seed(seed)
    if not 1e-6 <= gap < 1:
        raise InputError(f"`gap` must be from 0.000001 to below 1, found {gap}")
    question = Question.of(contexts, grid, weight_grid, weights)
    with matcher(engine, time_limit, seed, out) as matching:
        bisection = _Bisection(matching, moments, question, gap)
        for turn in count():
            if bisection.is_settled or matching.supervisor.has_stopped():
                break
            bisection.narrow(FIRST_SECONDS * 4**turn)
        bracket = Bracket(bisection.fit, bisection.refutation, bisection.is_settled)
        matching.write(moments, bracket.claims())
    return bracket


class _Bisection:
    def __init__(self, matching: Matcher, moments: Moments, question: Question, gap: float) -> None:
        self.matching, self.moments, self.question, self.gap = matching, moments, question, gap
        self.fit: Match | None = None
        self.refutation: Match | None = None
        self.low, self.high = 0.0, 1.0

    @property
    def is_settled(self) -> bool:
        return self.fit is not None and (self.high <= NEAR or self.low >= self._enough)

    @property
    def _enough(self) -> float:
        return self.high * (1 - self.gap)

    def narrow(self, seconds: float) -> None:
        """Models are quicker to find than to refute, so the upper end comes down first."""
        for tolerance in (0.0, 1.0):
            if not (self.refutation if tolerance == 0 else self.fit):
                self._probe(tolerance, seconds)
        floor, has_stopped = self.low, self.matching.supervisor.has_stopped
        while floor < self.high * (1 - self.gap / 4) and not (self.is_settled or has_stopped()):
            middle = (floor + self.high) / 2 if floor else self.high / 4
            if self._probe(middle, seconds / 4) != Answer.FOUND:
                floor = middle
        qmdp = tolerance = self.high * (1 - 0.95 * self.gap)
        while not (self.is_settled or has_stopped()) and qmdp > self.low + self.high / 20:
            if self._probe(tolerance, seconds) != Answer.INFEASIBLE:
                qmdp = min(tolerance, self.high)
            tolerance = (self.low + qmdp) / 2
        if not (self.is_settled or has_stopped()) and qmdp > self._enough:
            self._probe(qmdp, seconds)

    def _probe(self, tolerance: float, seconds: float) -> Answer:
        digits = 2 - int(np.floor(np.log10(self.gap)))
        question = replace(self.question, tolerance=Fraction(f"{tolerance:.{digits}e}"))
        result = self.matching.decide(
            self.moments, question, self.fit.model if self.fit else None, seconds
        )
        if result.status == Answer.FOUND:
            self.fit, self.high = result, float(question.tolerance)
        elif result.status == Answer.INFEASIBLE:
            self.refutation, self.low = result, float(question.tolerance)
        return result.status


@dataclass(frozen=True)
class Census:
    """Each model has been checked; `is_complete` says that the checker proved there is no other."""

    models: tuple[Mixture, ...]
    is_complete: bool

    @property
    def is_identifiable(self) -> bool | None:
        """Whether exactly one model fits, up to relabelling; None if that is open."""
        return len(self.models) == 1 if self.is_complete or len(self.models) > 1 else None


def all_models(
    moments: Moments | FilePath,
    contexts: int,
    *,
    grid: int | None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    tolerance: Number = 0,
    most: int = 1000,
    time_limit: float | None = None,
    out: FilePath | None = None,
) -> Census:
    """Every model on the grid, up to `most`. Equal contexts count as one, and order not at all."""
    moments = as_moments(moments)
    question = Question.of(contexts, grid, weight_grid, weights, tolerance)
    require_integer("`most`", most, limits.MOMENTS)
    if not (question.grid and question.weight_unit):
        raise InputError("to list all models, give `grid`, and `weight_grid` or `weights`")
    with matcher("auto", time_limit, 0, out) as matching:
        problem = Problem(moments, question, matching.supervisor, 0)
        sweeper = Sweeper.of(
            Closure(problem), question, np.ones(problem.items), every_item_outcome=True
        )
        if sweeper is None:
            raise InputError(
                f"too large to list: (grid + 1)^contexts may be {limits.ENUMERATED_VECTORS:,},"
                " and the"
                f" ways to choose weights {limits.ENUMERATED_WEIGHTS:,}"
            )
        found: dict[object, Mixture] = {}
        for model in filter(problem.is_met_by, sweeper.models(np.inf)):
            if (atoms := model.atoms()) not in found and len(found) == most:
                break
            found.setdefault(atoms, model)
        models = tuple(found.values())
        claims = [Claim(question, model) for model in models]
        if sweeper.is_exhausted:
            claims = [Claim(question, Listing(sweeper.order, models))]
        for claim in claims:
            check_claim(moments, claim)
        matching.write(moments, claims)
    return Census(models, sweeper.is_exhausted)
