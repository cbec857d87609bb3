"""The numeric fit: descents from random starts, first on a sample of the moments."""

from typing import Any, NamedTuple

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.moments.kernels.descent import COST, DAMPING, SCALE, TOLERANCE, VALUE, WORST, descend
from verilmdp.moments.problem import ROUNDING, Problem

MOMENTS_PER_UNKNOWN = 4
OPERATIONS_PER_CALL = 3e7

Part = tuple[Indices, Floats]
"""Item-outcomes and targets."""


class Fit(NamedTuple):
    point: Floats
    cost: float
    worst: float
    """The most by which it passes a tolerance."""

    @property
    def is_inside(self) -> bool:
        return self.worst <= ROUNDING


class Fitter:
    def __init__(self, problem: Problem, contexts: int, part: Part | None = None) -> None:
        """Fit with this many contexts, to the problem's moments or to some others."""
        self.problem, self.patience = problem, 1
        self.shape = problem.items * problem.outcomes + 1, contexts
        self._all = part or (problem.item_outcomes, problem.targets)
        size, places = self.shape[0] * contexts, problem.item_outcomes.shape[1] + 1
        self._progress = np.empty(4)
        self._space: tuple[Any, ...] = (
            np.empty(self.shape),
            *np.empty((2, size, size)),
            np.empty((2, size)),
            np.empty((places, contexts)),
            np.empty(places, np.int64),
            np.empty((size, 2), np.int64),
        )
        self.fixed = np.zeros(self.shape, np.int64)
        self.fixed[-1] = problem.question.weights is not None
        self._unknowns = (self.shape[0] - problem.items) * contexts
        item_outcomes, targets = self._all
        is_first = (
            item_outcomes[:, 1] < 0
            if item_outcomes.shape[1] > 1
            else np.ones(len(item_outcomes), bool)
        )
        self._means = np.full(self.shape[0] - 1, 1 / problem.outcomes)
        self._means[item_outcomes[is_first, 0]] = targets[is_first, VALUE]
        self._first_rows = is_first
        rows = min(len(item_outcomes), 2 * MOMENTS_PER_UNKNOWN * self._unknowns)
        self.work = 200_000 + 30 * self._operations(rows)
        """About how many operations a fit takes."""

    def start(self) -> Floats:
        """Contexts scattered around the items' means."""
        problem, point = self.problem, self.problem.random.random(self.shape)
        distributions = point[:-1].reshape(problem.items, problem.outcomes, -1)
        distributions += 0.05
        distributions *= (self._means + 0.1).reshape(problem.items, -1, 1)
        distributions /= distributions.sum(axis=1, keepdims=True)
        weights = problem.question.weights
        point[-1] = point[-1] + 1 if weights is None else [float(weight) for weight in weights]
        point[-1] /= point[-1].sum()
        return point

    def fit(self, point: Floats, fixed: Indices | None = None, centred: bool = False) -> Fit:
        """Descend in place, and stop inside the tolerances unless the point is to be `centred`."""
        problem, fixed = self.problem, self.fixed if fixed is None else fixed
        enough = 4e-16 if len(problem.exact_rows) else -1.0 if centred else -1e-9
        item_outcomes, targets = self._sample()
        fit = self._descend(point, fixed, item_outcomes, targets, 0.0, enough)
        # No point within the tolerances has a higher cost, so this valley holds none.
        if fit.cost > 1e-18 + (0 if problem.is_exact else 1.01 * _allowance(targets)):
            return Fit(
                point, fit.cost * len(self._all[0]) / len(item_outcomes), max(fit.worst, 1e-9)
            )
        if item_outcomes is not self._all[0]:
            fit = self._descend(point, fixed, *self._all, 0.0, enough)
        if problem.is_exact or fit.is_inside:
            return fit
        # The last zone is for models that only touch the ends of the tolerances.
        for zone in (0.9, 0.99, 1 - 1e-5, 1.0):
            enough = 4e-16 if zone == 1 else max(enough, -1e-9)
            tight = self._descend(point, fixed, *self._all, zone, enough)
            if tight.is_inside or tight.cost > 1.01 * (1 - zone) ** 2 * _allowance(self._all[1]):
                break
        return Fit(point, fit.cost, tight.worst)

    def sketch(self, point: Floats, fixed: Indices, grid: int) -> bool:
        """Descend in place, as far as it takes to round. Says whether a model may be near."""
        item_outcomes, targets = self._sample()
        enough = 0.01 / grid if self.problem.is_exact else -1.0
        fit = self._descend(point, fixed, item_outcomes, targets, 0.0, enough, 0.05)
        return fit.worst <= enough if self.problem.is_exact else fit.cost <= _allowance(targets)

    def settle(self, point: Floats, fixed: Indices, zone: float) -> Fit:
        """One descent on all moments, whatever its cost."""
        return self._descend(point, fixed, *self._all, zone, -1.0)

    def measure(self, point: Floats) -> Fit:
        return self._descend(point, self.fixed, *self._all, 0.0, np.inf)

    def _operations(self, rows: int) -> float:
        return self._unknowns**3 / 6 + 2 * rows * ((len(self._all[0].T) + 1) * self.shape[1]) ** 2

    def _sample(self) -> tuple[Indices, Floats]:
        item_outcomes, targets = self._all
        share = MOMENTS_PER_UNKNOWN * self._unknowns * self.patience / len(item_outcomes)
        if share > 0.7:
            return self._all
        rows = np.flatnonzero(
            (self.problem.random.random(len(item_outcomes)) < share) | self._first_rows
        )
        return item_outcomes.take(rows, axis=0), targets.take(rows, axis=0)

    def _descend(
        self,
        point: Floats,
        fixed: Indices,
        item_outcomes: Indices,
        targets: Floats,
        zone: float,
        enough: float,
        least_gain: float = 0.01,
    ) -> Fit:
        progress, problem = self._progress, self.problem
        progress[:] = 0
        progress[DAMPING] = 1e-2
        left, gain = 150 * self.patience, least_gain / self.patience**2
        steps = min(left, 2 + int(OPERATIONS_PER_CALL / self._operations(len(item_outcomes))))
        given = (
            point,
            fixed.ravel(),
            problem.outcomes,
            item_outcomes,
            targets,
            zone,
            steps,
            enough,
            gain,
        )
        while not descend(*given, progress, *self._space) and left > steps:
            left -= steps
            if problem.supervisor.has_stopped():
                break
        return Fit(point, float(progress[COST]), float(progress[WORST]))


def _allowance(targets: Floats) -> float:
    widths = targets[:, TOLERANCE] * targets[:, SCALE]
    return float(widths @ widths)
