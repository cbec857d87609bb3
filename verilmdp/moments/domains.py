"""What the moments of single items and of pairs leave possible on a grid, for the encodings.

A *case* fixes the weights, in falling order. A *column* gives one item a distribution in each
context. The solvers choose a case, and a column for each item, which needs a column of each other
item that it agrees with. This is the support encoding (Gent, 2002), and far tighter than products.
"""

from collections import defaultdict
from itertools import combinations_with_replacement
from math import comb
from typing import NamedTuple

import numpy as np

from verilmdp.conventions.weight_grids import all_weights
from verilmdp.model import limits
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.moments.kernels.descent import VALUE
from verilmdp.moments.problem import ROUNDING, Problem

MOST_VECTORS, MOST_CASES = 200_000, 100
# Further items are left to the products alone.
MOST_COLUMNS, MOST_PAIRS, MOST_AGREEING = 12_000, 20_000_000, 300_000


class Case(NamedTuple):
    shares: Indices
    columns: dict[int, Indices]
    """Item -> [column, outcome, context] in steps of the grid."""
    agree: dict[tuple[int, int], Flags]
    """[column of the first item, column of the second]"""


def cases_of(problem: Problem) -> list[Case]:
    """Empty unless probabilities and weights are on grids that are small enough."""
    question, contexts, outcomes = problem.question, problem.contexts, problem.outcomes
    grid, unit = question.grid, question.weight_unit
    if not (grid and unit) or comb(grid + outcomes - 1, grid) ** contexts > MOST_VECTORS:
        return []
    weights = all_weights(question)
    if weights is None or len(weights) > MOST_CASES or unit > limits.GRID:
        return []
    cuts = list(combinations_with_replacement(range(grid + 1), outcomes - 1))
    single = np.diff(np.array(cuts, np.int64).reshape(len(cuts), -1), prepend=0, append=grid)
    picks = np.indices((len(single),) * contexts).reshape(contexts, -1).T
    vectors, rows_of = single[picks].swapaxes(1, 2), defaultdict(list)
    for key, row in problem.moments.rows.items():
        rows_of[tuple(sorted({each // outcomes for each in key}))].append((key, row))

    def factor(key: tuple[int, ...], item: int, columns: Indices) -> Floats:
        own = [each % outcomes for each in key if each // outcomes == item]
        return np.asarray((columns[:, own] / grid).prod(axis=1))

    def meets(attained: Floats, row: int) -> Flags:
        miss = abs(attained - problem.targets[row, VALUE])
        return np.asarray(miss <= problem.tolerances[row] + 100 * ROUNDING)

    cases = [Case(np.array(shares), {}, {}) for shares in weights]
    room = np.array([MOST_COLUMNS, MOST_PAIRS, MOST_AGREEING])
    for item in (item for item in range(problem.items) if (item,) in rows_of):
        added = []
        for shares, earlier, _ in cases:
            columns = vectors
            for key, row in rows_of[item,]:
                columns = columns[meets(factor(key, item, columns) @ shares / unit, row)]
            room -= len(columns), len(columns) * sum(map(len, earlier.values())), 0
            agree = {}
            for other in (
                other for other in earlier if (other, item) in rows_of and room.min() > 0
            ):
                agree[other, item] = np.ones((len(earlier[other]), len(columns)), bool)
                for key, row in rows_of[other, item]:
                    weighted = factor(key, other, earlier[other]) * shares / unit
                    agree[other, item] &= meets(weighted @ factor(key, item, columns).T, row)
                room[2] -= agree[other, item].sum()
            added.append((columns, agree))
        if room.min() <= 0:
            break
        for case, (columns, agree) in zip(cases, added, strict=True):
            case.columns[item] = columns
            case.agree.update(agree)
    return cases if cases[0].columns else []
