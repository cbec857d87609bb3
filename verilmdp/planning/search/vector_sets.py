"""Taking room from pools, and finding the best vector of a set: the search's innermost loop."""

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.planning.search.tables import (
    NONE,
    PRICE,
    PRICED,
    SCORES,
    Records,
    Scratch,
    VectorSets,
)
from verilmdp.runtime.compilation import inlined, kernel, lesser, matrix_at, pasted

BLOCK = 256
FEW = 7


@inlined
def take(pools: Records, which: int, amount: int) -> int:
    """The first of `amount` new rows, or NONE. A refusal costs progress, never validity."""
    pool = pools[which]
    first: int = pool["used"]
    if first + amount > pool["capacity"]:
        pool["refused"] = max(pool["refused"], amount)
        return NONE
    pool["used"] = first + amount
    return first


@pasted
def rows_of(vector_sets: VectorSets, step_state: int) -> Floats:
    """The step-state's vector set as a matrix [row, slot]; slots past its count are free."""
    vector_set, height = vector_sets.vector_set[step_state], vector_sets.numbers.shape[1]
    rows: Floats = matrix_at(
        vector_sets.numbers, vector_set["offset"] * height, height, vector_set["capacity"]
    )
    return rows


@kernel
def make_slot(vector_sets: VectorSets, pools: Records, which: int, step_state: int) -> bool:
    """See that the step-state's vector set has a free slot, by moving it if need be."""
    vector_set = vector_sets.vector_set[step_state]
    if vector_set["count"] < vector_set["capacity"]:
        return True
    capacity = max(4, 2 * vector_set["capacity"])
    # A row length near a power of two would put every row in the same cache set.
    capacity += 8 * (capacity % 128 == 0)
    offset = take(pools, which, capacity)
    if offset == NONE:
        return False
    old, old_offset = rows_of(vector_sets, step_state), vector_set["offset"]
    vector_set["offset"], vector_set["capacity"] = offset, capacity
    new = rows_of(vector_sets, step_state)
    for row in range(len(new)):
        for slot in range(vector_set["count"]):
            new[row, slot] = old[row, slot]
    for slot in range(vector_set["count"]):
        vector_sets.owner[offset + slot] = vector_sets.owner[old_offset + slot]
    return True


@inlined
def column_sum(matrix: Floats, slot: int, terms: int, scratch: Scratch) -> float:
    """The sum over the first `terms` PRICED rows of their PRICE times the slot's entry."""
    score = 0.0
    for i in range(terms):
        row = np.uint64(scratch.integers[PRICED, i])
        score += scratch.reals[PRICE, i] * matrix[row, np.uint64(slot)]
    return score


@inlined
def least_column(
    matrix: Floats, begin: int, end: int, least: float, terms: int, scratch: Scratch
) -> tuple[int, float]:
    """The slot of least `column_sum` in at most a BLOCK, or NONE if none is below `least`."""
    best, size, reals, integers = NONE, end - begin, scratch.reals, scratch.integers
    if size <= FEW:
        for slot in range(begin, end):
            score = column_sum(matrix, slot, terms, scratch)
            if score < least:
                best, least = slot, score
        return best, least
    lowest = least
    for i in range(0, terms, 4):
        # Four rows a pass; where fewer remain, the last is repeated with weight 0.
        j, k, n = min(i + 1, terms - 1), min(i + 2, terms - 1), min(i + 3, terms - 1)
        a, b = np.uint64(integers[PRICED, i]), np.uint64(integers[PRICED, j])
        c, d = np.uint64(integers[PRICED, k]), np.uint64(integers[PRICED, n])
        u, v = reals[PRICE, i], reals[PRICE, j] * (j > i)
        w, x = reals[PRICE, k] * (k > j), reals[PRICE, n] * (n > k)
        lowest = least
        for slot in range(size):
            at = np.uint64(begin + slot)
            score = u * matrix[a, at] + v * matrix[b, at] + w * matrix[c, at] + x * matrix[d, at]
            if i > 0:
                score += reals[SCORES, slot]
            reals[SCORES, slot] = score
            lowest = lesser(lowest, score)
    if lowest < least:
        for slot in range(size):
            best = max(best, slot if reals[SCORES, slot] == lowest else NONE)
        return begin + best, lowest
    return NONE, least
