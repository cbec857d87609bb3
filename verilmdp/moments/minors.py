"""Refutation by rank: M contexts cannot give an invertible matrix of M + 1 rows of moments."""

from fractions import Fraction

import numpy as np

from verilmdp.conventions.facts import Facts
from verilmdp.model.matching import Minor, Refutation
from verilmdp.model.moments import Monomial, as_integers
from verilmdp.moments.closure import Closure, new_table
from verilmdp.moments.kernels.minors import (
    DEGREE,
    INVERSE,
    KEY,
    LENGTH,
    NODE,
    SCALES,
    START,
    list_features,
    search,
)

MOST_FEATURES = 3000


class Minors:
    def __init__(self, closure: Closure) -> None:
        self.closure, problem = closure, closure.problem
        room = min(
            MOST_FEATURES, 1 + problem.item_outcomes.size * (len(problem.item_outcomes.T) + 1) // 2
        )
        self._features = np.empty((room, 6), np.int64)
        lists = closure.item_outcomes, closure.given, closure.codes, new_table(room), self._features
        self._counts = np.array(list_features(*lists))
        self._seed, self._sides = problem.kernel_seed, np.empty(problem.items, np.int64)

    def cost(self, contexts: int) -> int:
        """Of one try, in look-ups."""
        return int(self._counts[1]) * (contexts + 1) ** 2

    def refutation(self, contexts: int, tries: int, exactly: bool = False) -> Refutation | None:
        """A proposal. With `exactly`, one whose determinant may be far below rounding errors."""
        closure, size = self.closure, contexts + 1
        if size > self._counts[0]:
            return None
        picked, matrices = np.empty((2, size), np.int64), np.empty((4, size, size))
        lines = np.empty((6, size))
        radius = search(
            *(closure.table, closure.ends, self._features, self._counts, picked, matrices, lines),
            *(self._seed, closure.item_outcomes, closure.problem.outcomes, self._sides, tries),
        )
        if not radius < (np.inf if exactly else 1 - 1e-6):
            return None
        features = self._features[picked]
        nodes = closure.nodes_of(features[0, :, None, KEY] + features[1, :, KEY]).ravel().tolist()
        rows, columns = (tuple(map(self._monomial, side)) for side in features.tolist())
        if radius >= 1 - 1e-6:
            exact = exact_minor(
                Facts(closure.problem.moments, closure.derivations(nodes)), rows, columns
            )
            return None if exact is None else closure.refutation(exact, nodes)
        inverse, scales = matrices[INVERSE], lines[SCALES]
        inverse *= 2.0**60 / abs(inverse).max(axis=1, keepdims=True)
        scales *= 2.0**50 / scales.max()
        minor = Minor(rows, columns, inverse.astype(np.int64), scales.astype(np.int64) + 1)
        return closure.refutation(minor, nodes)

    def _monomial(self, feature: list[int]) -> Monomial:
        item_outcomes = self.closure.item_outcomes[feature[NODE]].tolist()[: feature[DEGREE]] * 2
        return tuple(sorted(item_outcomes[feature[START] : feature[START] + feature[LENGTH]]))


def exact_minor(
    facts: Facts, rows: tuple[Monomial, ...], columns: tuple[Monomial, ...]
) -> Minor | None:
    """With the exact inverse at the centre of the facts, if there is one."""
    import flint

    entries = (facts[facts.product(row, column)] for row in rows for column in columns)
    centres, _ = as_integers(Fraction(low + high, below) for low, high, below in entries)
    matrix = flint.fmpz_mat(size := len(rows), size, centres.tolist())
    if matrix.det() == 0:
        return None
    adjugate = np.array([int(x) for x in matrix.inv().numer_denom()[0].entries()], object)
    return Minor(rows, columns, adjugate.reshape(size, size), np.ones(size, np.int64))
