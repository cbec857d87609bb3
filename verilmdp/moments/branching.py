"""Branch and bound over boxes, on the moments of a few items."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from verilmdp.conventions.weight_grids import HIGHEST_POWER, weight_range, weight_unit
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.matching import REAL_UNIT, Question, Refutation, Tree
from verilmdp.moments.closure import Closure
from verilmdp.moments.kernels import boxes

MOST_CORNERS = 256
MOST_COLUMNS = 8192
MOST_MOMENTS = 400
MOST_NODES = 1_000_000
MOST_TERMS = 15_000_000
DEEPEST = 2000
SMALLEST_BOX = 2**-16
WORK_PER_CALL = 100_000_000


def nodes_within(closure: Closure, items: Sequence[int]) -> Indices:
    """The useful moments of these items alone."""
    problem = closure.problem
    allowed = np.zeros(problem.items + 1, bool)
    allowed[[*items, -1]] = True
    item_outcomes = closure.item_outcomes[closure.useful]
    is_within = allowed[problem.items_of(item_outcomes)].all(axis=1)
    return closure.useful[is_within & (item_outcomes[:, HIGHEST_POWER:] < 0).all(axis=1)]


class Brancher:
    @staticmethod
    def of(closure: Closure, question: Question, items: Sequence[int]) -> Brancher | None:
        """None if the items have no moments, or too many."""
        nodes = np.append(0, nodes_within(closure, items))
        if not 1 < len(nodes) <= MOST_MOMENTS:
            return None
        item_outcomes = np.unique(closure.item_outcomes[nodes])[1:]
        powers = (closure.item_outcomes[nodes] == item_outcomes[:, None, None]).sum(axis=2)
        table, urns, outcomes = [], list[list[int]](), closure.problem.outcomes
        _, firsts, counts = np.unique(
            item_outcomes // outcomes, return_index=True, return_counts=True
        )
        for first, sides in zip(firsts.tolist(), counts.tolist(), strict=True):
            degree, has_rest = (
                int(powers[first : first + sides].sum(axis=0).max()),
                sides < outcomes,
            )
            corners = math.comb(degree + sides + has_rest - 1, degree)
            table.append((first, sides, has_rest, degree, corners, len(urns)))
            total = math.prod(row[boxes.CORNERS] for row in table)
            if total > MOST_CORNERS or total * (question.contexts or 1) > MOST_COLUMNS:
                return None
            for urn in combinations_with_replacement(range(sides + has_rest), degree):
                urns.append([urn.count(side) for side in range(counts.max())])
        shape = powers, np.array(table), np.array(urns, np.float64)
        return Brancher(closure, question, nodes, item_outcomes, *shape)

    def __init__(
        self,
        closure: Closure,
        question: Question,
        nodes: Indices,
        item_outcomes: Indices,
        powers: Indices,
        items: Indices,
        urns: Floats,
    ) -> None:
        self.closure, self._nodes, self._item_outcomes = closure, nodes, item_outcomes
        self.status = boxes.PAUSED
        contexts, unit = question.contexts or 1, question.grid or REAL_UNIT
        columns, rows = contexts * int(items[:, boxes.CORNERS].prod()), len(nodes) + contexts
        lines = np.zeros((12, max(rows + 1, columns, len(item_outcomes), HIGHEST_POWER + 1)))
        lines[[boxes.LOW, boxes.HIGH], : len(nodes)] = closure.ends[nodes].T
        self._boxes = np.empty((DEEPEST, contexts, len(item_outcomes) + 1, 2), np.int64)
        self._boxes[0] = 0, unit
        self._boxes[0, :, -1] = np.transpose(weight_range(question))
        smallest = 1 if question.grid else int(unit * SMALLEST_BOX)
        gaps = question.grid is not None, question.weight_grid is not None
        self._centres = np.empty((contexts, len(item_outcomes) + 1))
        self._space = (
            np.array([unit, weight_unit(question), *gaps, smallest]),
            *(items, urns, np.ascontiguousarray(powers), lines),
            *(np.empty((len(nodes), columns)), np.empty((rows, columns))),
            np.empty(rows + columns, np.int64),
            np.full((contexts, len(item_outcomes) + 1, 2), -1),
            self._centres,
        )
        self._state, self._levels = np.zeros(4, np.int64), np.zeros(DEEPEST, np.int64)
        self._records: tuple[Any, ...] = (
            np.empty((1024, 5), np.int64),
            np.empty(16384, np.int64),
            np.empty(16384),
        )

    @property
    def size(self) -> int:
        return int(self._state[boxes.NODES])

    def run(self, work: float) -> None:
        """Go on for about this many operations."""
        state, supervisor = self._state, self.closure.problem.supervisor
        while work > 0 and self.status == boxes.PAUSED and not supervisor.has_stopped():
            state[boxes.WORK] = allowed = int(min(work, WORK_PER_CALL)) + 1
            self.status = boxes.branch(
                *self._space, state, self._boxes, self._levels, *self._records
            )
            work -= allowed - state[boxes.WORK]
            has_room = self.size < MOST_NODES and state[boxes.TERMS] < MOST_TERMS
            if self.status == boxes.FULL and has_room:
                self._records = tuple(np.concatenate([record, record]) for record in self._records)
                self.status = boxes.PAUSED

    def survivor(self, point: Floats) -> Floats:
        """A copy of the point, moved to the box that could not be refuted."""
        problem, point = self.closure.problem, point.copy()
        distributions = point[:-1].reshape(problem.items, problem.outcomes, -1)
        is_own = np.isin(np.arange(len(point) - 1), self._item_outcomes).reshape(
            problem.items, -1, 1
        )
        contexts = np.argsort(-self._centres[:, -1])[: point.shape[1]]
        if problem.question.weights is None:
            point[-1] = np.maximum(self._centres[contexts, -1], 1e-12)
            point[-1] /= point[-1].sum()
        else:
            contexts.sort()
        point[self._item_outcomes] = self._centres[contexts, :-1].T
        left = np.maximum(1 - (distributions * is_own).sum(axis=1, keepdims=True), 0)
        others = (distributions + 1e-9) * ~is_own
        np.copyto(
            distributions,
            others * left / (others.sum(axis=1, keepdims=True) + 1e-300),
            where=~is_own,
        )
        distributions += 1e-12
        distributions /= distributions.sum(axis=1, keepdims=True)
        return point

    def refutation(self) -> Refutation:
        """Once the status is REFUTED."""
        records, monomial, multiplier = self._records
        records = records[: self.size]
        ends = records[:, boxes.END_OF_TERMS]
        counts = np.diff(ends, prepend=0)
        # Depth first and breadth first put the nodes of one level in the same order.
        order = np.argsort(records[:, boxes.LEVEL], kind="stable")
        is_inner = records[order, boxes.CONTEXT] >= 0
        inner, leaves = records[order[is_inner]], order[~is_inner]
        first = np.append(0, np.cumsum(counts[leaves]))
        terms = np.arange(first[-1]) + np.repeat(ends[leaves] - first[1:], counts[leaves])
        tree = Tree(
            self._item_outcomes,
            tuple(map(self.closure.monomial, self._nodes.tolist())),
            records[order, boxes.CONTEXT],
            inner[:, boxes.COORDINATE].copy(),
            inner[:, boxes.CUT].copy(),
            *(first, monomial[terms], multiplier[terms]),
        )
        return self.closure.refutation(tree, self._nodes.tolist())
