"""Choose a few items whose moments alone seem to admit no model, and branch on them."""

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.model.matching import Question
from verilmdp.moments.branching import Brancher, nodes_within
from verilmdp.moments.closure import Closure
from verilmdp.moments.enumerating import item_order
from verilmdp.moments.fitting import Fitter
from verilmdp.moments.kernels.descent import SCALE
from verilmdp.moments.problem import Problem

MOST_ITEMS = 8
KEPT = 2
GAIN = 1.5
NO_MISFIT = 1e-20


def blame(problem: Problem, point: Floats) -> Floats:
    """[item] its part in the point's misfit, or failing that how much it differs by context."""
    misfit = (np.maximum(problem.excesses(point), 0) * problem.targets[:, SCALE]) ** 2
    items = problem.items_of(problem.item_outcomes)
    shares = np.bincount(items.ravel(), misfit.repeat(items.shape[1]), problem.items + 1)[:-1]
    spread = point[:-1].std(axis=1).reshape(problem.items, -1).sum(axis=1)
    return np.asarray(shares if shares.max() > NO_MISFIT else spread)


class Cores:
    """Nested sets of items. Few make boxes cheap, and many leave them more to refute."""

    def __init__(self, closure: Closure, point: Floats) -> None:
        self.closure, self.point, self.problem = closure, point, closure.problem
        item_outcomes = closure.item_outcomes[closure.useful]
        self.items = item_order(closure, item_outcomes, blame(self.problem, point))[:MOST_ITEMS]
        while len(self.items) > 1 and not self._fits_in_a_box(self.items):
            self.items.pop()
        self.branchers = self._branchers([self.items])
        self._misfit, self._misfit_when_branched = -1.0, -1.0

    def improve(self, swaps: int) -> None:
        """Trade items for others that fit worse, and branch anew if that gained much."""
        random, has_stopped = self.problem.random, self.problem.supervisor.has_stopped
        self._misfit = self._misfit_of(self.items, 8)
        for _ in range(swaps * (len(self.items) < self.problem.items)):
            if has_stopped():
                return
            items = list(self.items)
            others = np.setdiff1d(np.arange(self.problem.items), items)
            items[random.integers(len(items))] = int(random.choice(others))
            # A fit that is merely stuck would look like a gain, so a gain gets more starts.
            is_promising = self._misfit_of(items, 0) >= self._misfit and self._fits_in_a_box(items)
            if is_promising and (misfit := self._misfit_of(items, 5)) >= self._misfit:
                self.items, self._misfit = items, misfit
        if self._misfit > max(GAIN * self._misfit_when_branched, NO_MISFIT):
            self._misfit_when_branched = self._misfit
            self.branchers = self._branchers(self._nested())

    def _nested(self) -> list[list[int]]:
        """Drop one item after another, each time the one that keeps the best fit worst."""
        cores = [self.items]
        while len(cores[0]) > 1 and not self.problem.supervisor.has_stopped():
            rest = [[other for other in cores[0] if other != item] for item in cores[0]]
            misfit, items = max((self._misfit_of(each, 3), each) for each in rest)
            if misfit <= NO_MISFIT:
                break
            cores.insert(0, items)
        return cores[:KEPT] + cores[KEPT:][-1:]

    def _fits_in_a_box(self, items: list[int]) -> bool:
        return Brancher.of(self.closure, Question(None), items) is not None

    def _branchers(self, cores: list[list[int]]) -> list[Brancher]:
        made = (Brancher.of(self.closure, self.problem.question, core) for core in cores)
        return [brancher for brancher in made if brancher]

    def _misfit_of(self, items: list[int], restarts: int) -> float:
        """The least that a real model seems to miss the items' moments by."""
        closure, problem, point = self.closure, self.problem, self.point
        nodes = nodes_within(closure, items)
        if not len(nodes):
            return 0.0
        low, high = closure.ends[nodes].T
        targets = np.stack([(low + high) / 2, (high - low) / 2, np.ones(len(nodes))], axis=1)
        fitter = Fitter(problem, point.shape[1], (closure.item_outcomes[nodes], targets))
        is_other = np.ones(problem.items, bool)
        is_other[items] = False
        fitter.fixed[:-1] = is_other.repeat(problem.outcomes)[:, None]
        least = np.inf
        for turn in range(1 + restarts):
            fit = fitter.settle(fitter.start() if turn else point.copy(), fitter.fixed, 1.0)
            if (least := min(least, fit.cost)) <= NO_MISFIT or fit.worst < 1e-7:
                return 0.0
        return float(least)
