"""The middle of the confidence box: a mixture whose moments are nearest to the estimates."""

from collections.abc import Callable

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.model.matching import Question
from verilmdp.moments.fitting import Fit, Fitter
from verilmdp.moments.problem import Problem

LEAST_STARTS, MOST_STARTS, WORK = 4, 24, 3e9
PRICE = 0.1
"""What a parameter must gain, in squared tolerances. A tolerance is several standard errors."""


def nearest_mixture(problem: Problem, is_overdue: Callable[[], bool]) -> Floats:
    """As a point. It has one context if the moments show no more, so that it invents no pattern."""
    best = _nearest(problem, problem.contexts, is_overdue)
    alone = Problem(problem.moments, Question(1), problem.supervisor, problem.seed)
    single = _nearest(alone, 1, is_overdue)
    spare = (problem.contexts - 1) * (problem.items * (problem.outcomes - 1) + 1)
    if not single.is_inside or single.cost - best.cost > PRICE * spare:
        return best.point
    return np.vstack([single.point[:-1].repeat(problem.contexts, axis=1), best.point[-1]])


def _nearest(problem: Problem, contexts: int, is_overdue: Callable[[], bool]) -> Fit:
    fitter, fits = Fitter(problem, contexts), list[Fit]()
    for _ in range(
        1 if contexts == 1 else int(np.clip(WORK / fitter.work, LEAST_STARTS, MOST_STARTS))
    ):
        fits.append(fitter.settle(fitter.start(), fitter.fixed, 0.0))
        if is_overdue():
            break
    return min(fits, key=lambda fit: fit.cost)
