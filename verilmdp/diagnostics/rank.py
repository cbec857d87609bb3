"""The exact rank of a model's transitions.

Dense elimination is cubic in the states. So a sparse matrix is first tried modulo a prime, which
can only lower the rank. That settles it if no matrix with the same zeros has a higher one.
"""

from collections.abc import Sequence
from heapq import heapify, heappop, heappush

import flint
import numpy as np

from verilmdp.model import limits
from verilmdp.model.distributions import edge_keys, edge_weights
from verilmdp.model.indexing import Indices
from verilmdp.model.lmdp import LMDP

PRIME = 2**31 - 1
SPARSE_SHARE = 0.05

Row = dict[int, int]


def rank(model: LMDP) -> int:
    """The largest exact rank of a context's transitions, as a matrix with a row for each choice."""
    observed, found = model.criterion.rewards_observed, 0
    keys = [edge_keys(choice, observed) for choice in model.choices]
    columns = len({key for each in keys for key in each})
    for context in np.flatnonzero([weight > 0 for weight in model.weights]).tolist():
        column: dict[object, int] = {}
        rows = {
            tuple(
                (column.setdefault(key, len(column)), w)
                for key, w in zip(each, edge_weights(choice[context], each, observed), strict=True)
                if w
            )
            for choice, each in zip(model.choices, keys, strict=True)
        }
        if min(len(rows), len(column)) > found:
            found = max(found, matrix_rank(list(map(dict, rows)), len(column)))
        if found == columns:
            break
    return found


def matrix_rank(rows: Sequence[Row], width: int) -> int:
    size = len(rows) * width
    if sum(map(len, rows)) < SPARSE_SHARE * size:
        least = rank_modulo(rows, width)
        if least == min(len(rows), width) or least == _structural_rank(rows, width):
            return least
    limits.require_size("entries in a transition matrix", size, limits.TABLE_ENTRIES)
    matrix = flint.fmpz_mat(len(rows), width)
    for number, row in enumerate(rows):
        for at, weight in row.items():
            matrix[number, at] = weight
    return int(matrix.rank())


def _structural_rank(rows: Sequence[Row], width: int) -> int:
    from scipy.sparse import csgraph, csr_array

    columns = [at for row in rows for at in row]
    first = np.cumsum([0, *map(len, rows)])
    pattern = csr_array((np.ones(len(columns)), columns, first), (len(rows), width))
    return int(csgraph.structural_rank(pattern))


def rank_modulo(rows: Sequence[Row], width: int) -> int:
    """Most columns follow from a few free ones, and only those need dense elimination."""
    rows = [{at: w % PRIME for at, w in row.items() if w % PRIME} for row in rows]
    pivots, free = _peeled(rows, width)
    size = max(len(rows), width) * len(free)
    limits.require_size("entries in a transition matrix", size, limits.TABLE_ENTRIES)
    in_free = np.zeros((width, len(free)), np.int64)
    in_free[free, np.arange(len(free))] = 1

    def substituted(row: Row) -> Indices:
        terms = np.fromiter(row.values(), np.int64)[:, None] * in_free[list(row)] % PRIME
        total: Indices = terms.sum(axis=0) % PRIME
        return total

    for number, at in pivots.items():
        in_free[at] = substituted(rows[number]) * pow(-rows[number][at], -1, PRIME) % PRIME
    others, rest = (row for number, row in enumerate(rows) if number not in pivots), []
    enough = len(free) + 8
    for row in others:
        if (reduced := substituted(row)).any():
            rest.append(reduced.tolist())
        # A few rows more than columns mostly have full rank already.
        if len(rest) == enough:
            if flint.nmod_mat(rest, PRIME).rank() == len(free):
                return len(pivots) + len(free)
            enough *= 2
    return len(pivots) + (int(flint.nmod_mat(rest, PRIME).rank()) if rest else 0)


def _peeled(rows: Sequence[Row], width: int) -> tuple[dict[int, int], list[int]]:
    """Row -> column, in an order in which each row's other columns are free or came earlier."""
    owners: list[list[int]] = [[] for _ in range(width)]
    for number, row in enumerate(rows):
        for at in row:
            owners[at].append(number)
    unknown, is_known = [len(row) for row in rows], [False] * width
    queue = [(count, number) for number, count in enumerate(unknown) if count]
    heapify(queue)
    pivots, free = {}, []
    while queue:
        count, number = heappop(queue)
        if count != unknown[number]:
            continue
        *freed, pivots[number] = settled = [at for at in rows[number] if not is_known[at]]
        free += freed
        for at in settled:
            is_known[at] = True
            for other in owners[at]:
                unknown[other] -= 1
                if unknown[other]:
                    heappush(queue, (unknown[other], other))
    return pivots, free
