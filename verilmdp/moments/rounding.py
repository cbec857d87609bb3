"""From a float model to one on a grid: round it, or fix it bit by bit and refit the rest."""

import math

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.moments import Mixture
from verilmdp.moments.fitting import Fit, Fitter
from verilmdp.moments.kernels.walks import CHANGES, walk
from verilmdp.moments.problem import Problem

VISITS = 100
MOST_MOVES = 41


def snapped(probabilities: Floats, unit: int, axis: int = 0) -> Indices:
    """Integers that sum to `unit` along the axis, near to the probabilities times it."""
    sums = np.rint(probabilities.cumsum(axis) * unit).astype(np.int64).swapaxes(0, axis)
    np.minimum(sums, unit, out=sums)
    sums[-1] = unit
    sums[1:] -= sums[:-1].copy()
    return np.asarray(sums.swapaxes(0, axis))


def distributions_of(problem: Problem, point: Floats) -> Floats:
    """[item, outcome, context], as a view."""
    return point[:-1].reshape(problem.items, problem.outcomes, -1)


def rounded(problem: Problem, point: Floats, unit: int) -> Mixture:
    """The nearby model on the question's grids, and in steps of 1 / unit where it has none."""
    question, shares = problem.question, problem.fixed_shares
    if shares is None:
        shares = snapped(point[-1], question.weight_grid or unit)
    grid = question.grid or unit
    return problem.mixture(shares, snapped(distributions_of(problem, point), grid, 1), grid)


def in_decimals(problem: Problem, fit: Fit) -> Mixture | None:
    """A model with few digits, for a fit that has room to every tolerance."""
    fewest = max(2, round(-math.log10(max(-fit.worst, 1e-15))))
    for digits in range(fewest, min(fewest + 4, 16)):
        if problem.is_met_by(model := rounded(problem, fit.point, 10**digits)):
            return model
    return None


def quick_guess(fitter: Fitter, point: Floats) -> Mixture | None:
    """Fit roughly, in place, then round to both grids and walk a little.

    Floats can be wrong about the result only by a hair, and the checker will say so.
    """
    problem, fixed = fitter.problem, fitter.fixed
    grid, unit = problem.question.grid or 1, problem.question.weight_grid
    if not fitter.sketch(point, fixed, grid):
        return None
    for is_refitted in (False, True):
        moved = point.copy()
        if unit:
            moved[-1] = snapped(point[-1], unit) / unit
        if is_refitted:
            fixed = fixed.copy()
            fixed[-1] = 1
            fitter.sketch(moved, fixed, grid)
        distributions = distributions_of(problem, moved)
        distributions[:] = snapped(distributions, grid, 1) / grid
        if _walk(problem, moved, grid, VISITS if is_refitted else 1):
            return rounded(problem, moved, 1)
    return None


def dive(fitter: Fitter, point: Floats, stages: int, daring: float) -> tuple[Fit, Indices]:
    """Round the weights and then the probabilities, the nearest first, refitting the rest.

    Noise of size `daring`, in steps of the grid, varies the rounding. Returns what is fixed too.
    """
    problem, point, fixed = fitter.problem, point.copy(), fitter.fixed.copy()
    question, zone = problem.question, 0.0 if problem.is_exact else 0.5

    def on_grid(probabilities: Floats, unit: int, axis: int) -> Floats:
        if daring:
            probabilities = abs(
                probabilities + problem.random.normal(0, daring / unit, probabilities.shape)
            )
            probabilities /= probabilities.sum(axis, keepdims=True)
        return snapped(probabilities, unit, axis) / unit

    if question.weight_grid:
        point[-1], fixed[-1] = on_grid(point[-1], question.weight_grid, 0), 1
    if question.grid:
        distributions, is_fixed = (
            distributions_of(problem, point),
            fixed[:-1].reshape(problem.items, -1, len(point.T)),
        )
        for left in range(stages, 0, -1):
            fitter.settle(point, fixed, zone)
            nearest = on_grid(distributions, question.grid, 1)
            if left == 1:
                distributions[:], is_fixed[:] = nearest, 1
                break
            distance = np.where(is_fixed[:, 0], np.inf, abs(nearest - distributions).max(axis=1))
            count = int(np.isfinite(distance).sum()) // left
            chosen = (distance <= np.partition(distance.ravel(), count)[count])[:, None]
            np.copyto(distributions, nearest, where=chosen)
            is_fixed |= chosen
        _walk(problem, point, question.grid, VISITS * stages)
    return fitter.fit(point, fixed) if not fixed.all() else fitter.measure(point), fixed


def _walk(problem: Problem, point: Floats, grid: int, visits: int) -> bool:
    moves = min(1 + 2 * (problem.outcomes - 1) * point.shape[1], MOST_MOVES)
    return walk(
        *(
            point,
            grid,
            problem.outcomes,
            problem.item_outcomes,
            problem.targets,
            visits + problem.items,
        ),
        problem.kernel_seed,
        np.empty(problem.items + 2, np.int64),
        np.empty(problem.item_outcomes.size, np.int64),
        np.empty((CHANGES + moves, len(problem.item_outcomes))),
        np.empty((moves, 3), np.int64),
    )
