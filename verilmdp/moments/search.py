"""The default engine: every method in turn, each round with twice the work of the last."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count, islice

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats
from verilmdp.model.irrational import Algebraic, Enclosure
from verilmdp.model.matching import Claim, Question, Refutation
from verilmdp.model.moments import Mixture
from verilmdp.moments.branching import Brancher
from verilmdp.moments.closure import Closure
from verilmdp.moments.cores import Cores, blame
from verilmdp.moments.enumerating import Sweeper
from verilmdp.moments.finding import Finder, likely_grids
from verilmdp.moments.fitting import Fit
from verilmdp.moments.irrationals import irrational_models
from verilmdp.moments.kernels import boxes
from verilmdp.moments.minors import Minors
from verilmdp.moments.problem import Problem
from verilmdp.moments.squares import negative_square

FIRST_WORK = 1e6
"""In operations, of which a core does a few billion a second."""
FEW_MOMENTS = 60
"""With more, deriving others costs as much as a fit, so one fit comes first."""
CLOSE = 1e-4
FEW_CONTEXTS = 6
ROUNDS_TO_ENUMERATE = 5
GUESSED_GRIDS = 12
ISOLATED_FITS = 6
LAST_ROUND_NEAR = 10
RATIONAL_ROUNDS = 3
"""After so many, an irrational model will do."""
IRRATIONAL_TRIES = 3

Proposal = Claim | None
Model = Mixture | Algebraic | Enclosure


class Search:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.question = problem, problem.question
        self.closure = Closure(problem, derives=len(problem.item_outcomes) <= FEW_MOMENTS)
        self.minors = Minors(self.closure)
        self._cores: Cores | None = None
        self._guessers: list[Sweeper] = []
        self._anything = Question(None, tolerance=self.question.tolerance)

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.problem, self.problem.contexts)

    @property
    def near_miss(self) -> Fit | None:
        """A fit to within rounding that could not be made exact."""
        return self.finder.near if "finder" in vars(self) else None

    def proposals(self, start: Mixture | None) -> Iterator[Proposal]:
        """Claims for the checker to judge; None is a moment at which the caller may stop."""
        problem, has_many = self.problem, self.problem.contexts > FEW_CONTEXTS
        yield self._contradiction()
        exact = self._by_quadrature()
        # With contexts to spare there may be a rational model too, which the first rounds may find.
        is_only = 2 * problem.contexts - 1 <= problem.moments.degree
        if exact and (is_only or not isinstance(exact.evidence, Algebraic)):
            yield exact
        yield self._by_rank(2)
        if has_many and start is None:
            yield from self._with_fewer(8 * FIRST_WORK)
        yield self._found(self.finder.model(self._as_point(start)))
        if len(problem.item_outcomes) > FEW_MOMENTS:
            self.closure = Closure(problem)
            self.minors = Minors(self.closure)
            yield self._contradiction()
        for turn in count():
            work = FIRST_WORK * 2**turn
            if turn == RATIONAL_ROUNDS or self.finder.isolated:
                yield exact
            if turn >= RATIONAL_ROUNDS or self.finder.isolated:
                yield from self._irrational()
            # With contexts to spare, a fit creeps towards its end.
            if turn and self.finder.best and self.finder.best.worst < CLOSE and self._is_narrow:
                yield from self._with_fewer(work)
            if turn and self.near_miss:
                yield from self._below_rounding()
                is_late = turn >= LAST_ROUND_NEAR and self.question.is_real
                if is_late or self.finder.isolated >= ISOLATED_FITS:
                    return
            if not self._fits_reals:
                yield self._by_rank(int(work / 10 / self.minors.cost(problem.contexts)) + 4)
            # Where not even a real model fits, a refutation is the likely answer.
            yield from self._enumeration(work * (1 if self._fits_reals else 8))
            self.finder.fitter.patience = 1 + turn // 4 * (turn % 2)
            yield from self._fits(self.finder, work)
            if turn == 0 and not self._fits_reals:
                yield self._claim(self._anything, negative_square(self.closure))
            yield from self._guesses(work)
            is_hopeless = self._fits_reals and self.question.is_real
            if not is_hopeless and (turn >= ROUNDS_TO_ENUMERATE or not self._sweeper):
                yield from self._branch(work)

    def _by_quadrature(self) -> Proposal:
        if self.problem.items > 1:
            return None
        from verilmdp.moments.quadrature import by_quadrature

        return by_quadrature(self.problem)

    def _irrational(self) -> Iterator[Proposal]:
        fits, self.finder.unmatched = self.finder.unmatched, []
        for fit in fits[:IRRATIONAL_TRIES]:
            yield from (self._found(model) for model in irrational_models(fit))

    def _as_point(self, start: Mixture | None) -> Floats | None:
        if start is None:
            return None
        if (start.items, start.outcomes) != (
            self.problem.moments.items,
            self.problem.moments.outcomes,
        ):
            raise InputError("the start must have the items and outcomes of the moments")
        point = start.point()
        if self.question.weights is not None and len(start) == self.problem.contexts:
            point[-1] = self.question.weights
        return point if len(start) == self.problem.contexts else None

    @property
    def _is_narrow(self) -> bool:
        return bool(self.problem.tolerances.min() < CLOSE)

    @property
    def _fits_reals(self) -> bool:
        return self.finder.best is not None and self.finder.best.is_inside

    @property
    def _point(self) -> Floats:
        return self.finder.best.point if self.finder.best else self.finder.fitter.start()

    @staticmethod
    def _claim(question: Question, evidence: Model | Refutation | None) -> Proposal:
        return None if evidence is None else Claim(question, evidence)

    def _found(self, model: Model | None) -> Proposal:
        return self._claim(self.question, model)

    def _contradiction(self) -> Proposal:
        broken = next(self.closure.contradictions()) if self.closure.is_broken else None
        return self._claim(self._anything, broken)

    def _by_rank(self, tries: int, exactly: bool = False) -> Proposal:
        contexts = self.question.contexts or 1
        real = replace(self._anything, contexts=contexts)
        return self._claim(real, self.minors.refutation(contexts, tries, exactly))

    def _fits(self, finder: Finder, work: float) -> Iterator[Proposal]:
        each = finder.fitter.work * (1 + 30 * bool(finder.near) + 5 * self._fits_reals)
        for _ in range(1 + int(work / each)):
            yield self._found(finder.model())
            if finder.isolated >= ISOLATED_FITS:
                break

    def _below_rounding(self) -> Iterator[Proposal]:
        """The moments may be off by less than floats can show."""
        yield from (Claim(self._anything, tight_sum) for tight_sum in self._tight_sums)
        for _ in range(5):
            yield self._by_rank(1, exactly=True)

    @cached_property
    def _tight_sums(self) -> Iterator[Refutation]:
        return self.closure.contradictions()

    def _with_fewer(self, work: float) -> Iterator[Proposal]:
        """Fewer contexts are quicker to fit, and likelier to have an isolated solution."""
        for finder in self._fewer:
            yield from self._fits(finder, work / len(self._fewer))

    @cached_property
    def _fewer(self) -> list[Finder]:
        sizes = range(1, self.problem.contexts * (self.question.weights is None))
        possible = (size for size in sizes if not self.minors.refutation(size, 10))
        return [Finder(self.problem, size) for size in islice(possible, FEW_CONTEXTS)]

    @cached_property
    def _sweeper(self) -> Sweeper | None:
        return self._sweeper_for(self.question)

    def _sweeper_for(self, question: Question) -> Sweeper | None:
        if not (question.grid and question.weight_unit):
            return None
        sweeper = Sweeper.of(self.closure, question, blame(self.problem, self._point))
        if sweeper and question.weights is None:
            sweeper.try_first(self._point[-1])
        return sweeper

    def _enumeration(self, work: float) -> Iterator[Proposal]:
        if sweeper := self._sweeper:
            yield from self._enumerated_models(sweeper, work)
            if sweeper.is_exhausted:
                yield Claim(self.question, sweeper.refutation())
                sweeper.is_exhausted = False

    def _enumerated_models(self, sweeper: Sweeper, work: float) -> Iterator[Proposal]:
        for model in sweeper.models(work):
            yield self._found(model)

    @cached_property
    def _more_guessers(self) -> Iterator[Sweeper]:
        return filter(None, map(self._sweeper_for, likely_grids(self.problem)))

    def _guesses(self, work: float) -> Iterator[Proposal]:
        """A model on a grid of our own choice answers a question that leaves the grid open."""
        is_open = not (self.question.grid and self.question.weight_unit)
        if is_open and self._fits_reals and len(self.problem.exact_rows):
            wanted = min(1 + int(work / FIRST_WORK), GUESSED_GRIDS)
            self._guessers = [sweeper for sweeper in self._guessers if not sweeper.has_ended]
            self._guessers += islice(self._more_guessers, wanted - len(self._guessers))
            for sweeper in self._guessers:
                yield from self._enumerated_models(sweeper, 2 * work / wanted)

    def _branch(self, work: float) -> Iterator[Proposal]:
        if self._cores is None:
            self._cores = Cores(self.closure, self._point)
            if root := Brancher.of(self.closure, self._anything, self._cores.items):
                root.run(0.5)
                if root.status == boxes.REFUTED:
                    yield Claim(self._anything, root.refutation())
        elif work >= 4 * FIRST_WORK:
            self._cores.point = self._point
            self._cores.improve(int(work / FIRST_WORK / 2))
        running = [each for each in self._cores.branchers if each.status == boxes.PAUSED]
        for brancher in running:
            brancher.run(12 * work / len(running))
            if brancher.status == boxes.REFUTED:
                yield Claim(self.question, brancher.refutation())
            if brancher.status == boxes.SURVIVED:
                yield self._found(self.finder.model(brancher.survivor(self._point)))
