"""Look for a model: fit in floats, then make the fit rational and put it on the grids."""

import math
from dataclasses import replace
from itertools import islice

from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.matching import Question
from verilmdp.model.moments import Mixture
from verilmdp.moments.fitting import Fit, Fitter
from verilmdp.moments.powers import from_powers
from verilmdp.moments.problem import Problem
from verilmdp.moments.rationals import Reconstruction, read_off
from verilmdp.moments.rounding import dive, in_decimals, quick_guess, rounded

FINEST_GUESS = 20


class Finder:
    def __init__(self, problem: Problem, contexts: int) -> None:
        self.problem, self.fitter = problem, Fitter(problem, contexts)
        self.best: Fit | None = None
        """The best fit over the reals."""
        self.near: Fit | None = None
        """One that is on the grids and fits to within rounding, though not known to be rational."""
        self.isolated = 0
        """How often such a fit was an isolated solution that no fractions matched."""
        self.unmatched: list[Reconstruction] = []
        """Fits that no fractions matched, and whose irrational numbers are still to be tried."""
        self._tries = self._failures = 0

    def model(self, start: Floats | None = None) -> Mixture | None:
        """One more try, from this point or a random one."""
        problem, question, fitter = self.problem, self.problem.question, self.fitter
        self._tries += 1
        if start is None:
            start = from_powers(problem, fitter.start()) if self._tries == 2 else fitter.start()
        is_first_on_grids = self._tries == 1 and question.grid and question.weight_unit
        if is_first_on_grids and (guess := quick_guess(fitter, start)):
            return guess
        fit = fitter.fit(start, centred=not question.is_real)
        if self.best is None or (
            not self.best.is_inside and (fit.is_inside or fit.cost < self.best.cost)
        ):
            self.best = fit
        if not fit.is_inside:
            return None
        if question.is_real:
            return self.exact(fit, fitter.fixed)
        if question.grid and question.weight_unit:
            if problem.is_met_by(nearest := rounded(problem, fit.point, 1)):
                return nearest
        elif problem.is_exact and (model := read_off(problem, fit.point)):
            return model
        for stages, daring in ((1, 0.0), (3, 0.3 * (self._tries % 2 == 0))):
            fit_on_grid, fixed = dive(fitter, fit.point, stages, daring)
            if fit_on_grid.is_inside and (model := self.exact(fit_on_grid, fixed)):
                return model
        return None

    def exact(self, fit: Fit, fixed: Indices) -> Mixture | None:
        """A rational model near a fit whose `fixed` entries are on their grids."""
        problem = self.problem
        model = None if len(problem.exact_rows) else in_decimals(problem, fit)
        model = model or read_off(problem, fit.point)
        if not (model or fixed.all()):
            attempts = Reconstruction(self.fitter, fit, fixed)
            models = islice(attempts.attempts(), min(4 * self._failures + 4, 12))
            model = next(filter(None, models), None)
            self._failures += 1
            self.isolated += attempts.is_isolated and attempts.has_converged
            self.unmatched += [attempts] * (model is None and problem.question.is_real)
        self.near = self.near if model else fit
        return model


def likely_grids(problem: Problem) -> list[Question]:
    """Grids that the denominators of exact moments suggest, the coarsest first."""
    moments, question = problem.moments, problem.question
    rows, commons = problem.exact_rows[:2000], {0: 1}
    for row, degree in zip(rows.tolist(), moments.degrees[rows].tolist(), strict=True):
        if commons.setdefault(degree, 1) < 10**30:
            commons[degree] = math.lcm(commons[degree], moments.values.at(row).denominator)
    sizes = []
    for grid in [question.grid] if question.grid else range(1, FINEST_GUESS + 1):
        # A moment of degree d is a multiple of one over weight grid times grid^d.
        least = math.lcm(*(n // math.gcd(n, grid**degree) for degree, n in commons.items()))
        if question.weight_unit:
            sizes += [(grid, question.weight_grid)] * (question.weight_unit % least == 0)
        else:
            sizes += [(grid, unit) for unit in range(least, 3 * FINEST_GUESS + 1, least)]
    sizes.sort(key=lambda size: size[0] * (size[1] or 1))
    return [replace(question, grid=grid, weight_grid=unit) for grid, unit in sizes]
