"""The complete search on a grid of probabilities and weights."""

from collections.abc import Iterator

import numpy as np

from verilmdp.conventions.weight_grids import all_weights, can_enumerate
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.matching import Enumeration, Question, Refutation
from verilmdp.model.moments import Mixture
from verilmdp.moments.closure import Closure
from verilmdp.moments.kernels import enumerations
from verilmdp.moments.problem import ROUNDING

POOL = 1 << 23
WORK_PER_CALL = 20_000_000


class Sweeper:
    """Goes through every model on the question's grids that floats cannot tell from a fit."""

    @staticmethod
    def of(
        closure: Closure, question: Question, interest: Floats, every_item_outcome: bool = False
    ) -> Sweeper | None:
        """None if the grids are too large. Items of more `interest` come sooner."""
        weights = all_weights(question) if can_enumerate(question) else None
        if weights is None or sum(weights[0]) > 2**53:
            return None
        return Sweeper(closure, question.grid or 1, weights, interest, every_item_outcome)

    def __init__(
        self,
        closure: Closure,
        grid: int,
        weights: list[list[int]],
        interest: Floats,
        every_item_outcome: bool,
    ) -> None:
        self.closure, self.grid, self.weights = closure, grid, np.array(weights, np.float64)
        self.has_ended = self.is_exhausted = False
        problem, contexts = closure.problem, len(weights[0])
        # A listing is checked against the given moments alone.
        nodes = np.arange(1, closure.given) if every_item_outcome else closure.useful
        item_outcomes = closure.item_outcomes[nodes]
        self.order = _item_outcome_order(closure, item_outcomes, interest, every_item_outcome)
        step_of = np.full(len(closure.codes), -1)
        step_of[self.order] = np.arange(len(self.order))
        tests = np.full((len(item_outcomes), item_outcomes.shape[1] + 1), -1)
        tests[:, :-1] = -np.sort(-step_of[item_outcomes], axis=1)
        degrees = (tests >= 0).sum(axis=1)
        with np.errstate(over="ignore"):
            scales = sum(weights[0]) * float(grid) ** degrees
        is_joint = tests[np.arange(len(tests)), degrees - 1] != tests[:, 0]
        rank = (2 * tests[:, 0] + is_joint) * tests.shape[1] + degrees
        due = np.argsort(rank, kind="stable")
        due = due[scales[due] < 1e300]
        self._nodes, self._tests = nodes[due], tests[due]
        self._ends = (closure.ends[self._nodes] + (-ROUNDING, ROUNDING)) * scales[due, None]
        steps = self._steps = np.zeros((len(self.order) + 1, 8), np.int64)
        starts = np.searchsorted(rank[due], np.arange(2 * len(steps)) * tests.shape[1])
        steps[:, [enumerations.FIRST_TEST, enumerations.FIRST_JOINT]] = starts.reshape(-1, 2)
        items = steps[:-1, enumerations.ITEM] = self.order // problem.outcomes
        before = problem.outcomes - 1
        steps[before:-1, enumerations.IS_LAST] = items[before:] == items[: len(items) - before]
        self._state = np.array([-1, -1, 0, 0, 0])
        self._probabilities = np.empty((len(self.order) + 3, contexts))
        room = min(POOL, len(self.order) * (grid + 1) ** contexts)
        self._pool, self._stack = np.empty((contexts + 1, room)), np.empty(room, np.int64)

    def try_first(self, weights: Floats) -> None:
        """Before the search begins, order the weights by their distance from these."""
        if len(self.weights) > 1 and len(weights) == self.weights.shape[1]:
            wanted = -np.sort(-weights) * self.weights[0].sum()
            self.weights = self.weights[np.argsort(abs(self.weights - wanted).sum(axis=1))]

    def models(self, work: float) -> Iterator[Mixture]:
        """Go on for about this many operations."""
        state, supervisor = self._state, self.closure.problem.supervisor
        parts = float(self.grid), self._steps, self._tests, self._ends, state, self._probabilities
        while work > 0 and not self.has_ended and not supervisor.has_stopped():
            state[enumerations.WORK] = allowed = int(min(work, WORK_PER_CALL)) + 1
            status = enumerations.advance(*parts, self._pool, self._stack, self.weights)
            work -= allowed - state[enumerations.WORK]
            self.is_exhausted = status == enumerations.EXHAUSTED
            self.has_ended = status in (enumerations.EXHAUSTED, enumerations.FULL)
            if status == enumerations.FOUND:
                work -= 100_000
                yield self._model()

    def refutation(self) -> Refutation:
        """Once the search is exhausted, and none of its models fitted."""
        deepest = self._state[enumerations.DEEPEST]
        used = self._nodes[: self._steps[deepest + 1, enumerations.FIRST_TEST]]
        derived = used[used >= self.closure.given].tolist()
        return self.closure.refutation(Enumeration(self.order[: deepest + 1]), derived)

    def _model(self) -> Mixture:
        problem, length = self.closure.problem, len(self.order)
        counts = np.zeros((problem.items, problem.outcomes, self.weights.shape[1]), np.int64)
        counts.reshape(-1, counts.shape[2])[self.order] = self._probabilities[:length]
        # What is left of an item goes to an outcome that no moment has.
        unused = self.closure.uses.argmin(axis=1)
        counts[np.arange(problem.items), unused] += self.grid - counts.sum(axis=1)
        return problem.mixture(self._probabilities[length].astype(np.int64), counts, self.grid)


def item_order(closure: Closure, item_outcomes: Indices, interest: Floats) -> list[int]:
    """Next comes the item that completes the most moments, for its interest."""
    problem = closure.problem
    items = problem.items_of(item_outcomes)
    items[:, 1:][items[:, 1:] == items[:, :-1]] = problem.items
    missing, rest = (items < problem.items).sum(axis=1), items.sum(axis=1)
    rest -= (items.shape[1] - missing) * problem.items
    appeal = 1 + 0.5 * interest / (interest.max() + 1e-300)
    order: list[int] = []
    # Later items hardly ever branch, so their order does not matter.
    while len(order) < min(problem.items, 12):
        completed = np.bincount(rest[missing == 1], minlength=problem.items)
        order.append(int(((completed + 0.1) * appeal).argmax()))
        appeal[order[-1]] = 0
        has_it = (items == order[-1]).any(axis=1)
        missing, rest = missing - has_it, rest - has_it * order[-1]
    return [*order, *np.argsort(-appeal)[: problem.items - len(order)].tolist()]


def _item_outcome_order(
    closure: Closure, item_outcomes: Indices, interest: Floats, every: bool
) -> Indices:
    """Item by item, the least used outcome last."""
    outcomes, items = (
        closure.problem.outcomes,
        np.array(item_order(closure, item_outcomes, interest)),
    )
    by_use = np.argsort(closure.uses[items], axis=1, kind="stable")[:, ::-1]
    order = (items[:, None] * outcomes + by_use).ravel()
    is_used = np.zeros(len(closure.codes), bool)
    is_used[item_outcomes] = True
    return np.asarray(order if every else order[is_used[order]])
