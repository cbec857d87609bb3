"""The packing problem: the most regret that a step-state's points prove for a belief c.

    maximise  sum_j weight_j * regret_j   subject to   sum_j weight_j * belief_j <= c,  weight >= 0

This is a revised simplex from the empty packing. Each row is divided by its c, so errors are
relative even for a context that is nearly ruled out. Only the columns of the inverse basis that
differ from the identity are kept, so a pivot costs the number of contexts times the number of
rows that have been tight, and pricing reads only the rows that are tight now.
"""

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.planning.search.tables import (
    BARRED,
    BASIC,
    BELIEF,
    COUNTED,
    DIRECTION,
    DUAL,
    INVERSE,
    LEVEL,
    NONE,
    PRICE,
    PRICED,
    SCALE,
    SCORES,
    SLOT,
    SUPPORT,
    SUPPORT_BITS,
    TOUCHED,
    WEIGHT,
    Scratch,
)
from verilmdp.planning.search.vector_sets import BLOCK, column_sum, least_column
from verilmdp.runtime.compilation import kernel, pasted

MOST_TIGHT_ROWS = 64
MOST_PIVOTS = 256
_PIVOT = 1e-9
_FORBIDDING = 1e200
_LIGHTEST = 1e-90


@kernel
def pack(
    matrix: Floats,
    count: int,
    objective: int,
    known: int,
    tolerance: float,
    margin: float,
    scratch: Scratch,
) -> tuple[int, float]:
    """Pack points under the BELIEF row, trying the first `known` in the SLOT row before the rest.

    Returns the size and worth of the packing, which it leaves in the SLOT and WEIGHT rows.
    """
    reals, integers, contexts = scratch.reals, scratch.integers, scratch.contexts
    integers[PRICED, 0], reals[PRICE, 0] = objective, -1.0
    integers[PRICED, 1], reals[PRICE, 1] = contexts + BARRED, _FORBIDDING
    fixed = 1
    for m in range(contexts):
        share = reals[BELIEF, m]
        reals[LEVEL, m], integers[BASIC, m], reals[SCALE, m] = (
            1.0,
            NONE,
            1 / share if share > 0 else 0.0,
        )
        fixed = fixed if share > 0 else 2

    # Blocks are priced in turn, newest first, until a whole round finds nothing.
    blocks = (count + BLOCK - 1) // BLOCK
    if fixed == 2 and _bar_misfits(matrix, count, scratch) <= min(count // 8, MOST_PIVOTS):
        # So few points can fit that a list of them beats pricing the rest.
        known = blocks = 0
        for slot in range(count):
            integers[SLOT, np.uint64(known)] = slot
            known += matrix[np.uint64(contexts + BARRED), slot] == 0
    block, tight = blocks - 1, 0
    for _ in range(MOST_PIVOTS):
        # Reduced costs are negated, so the entering column is the least.
        least, entering, freed, terms = -tolerance, NONE, NONE, fixed
        for i in range(tight):
            row, dual = integers[TOUCHED, i], reals[DUAL, i]
            integers[PRICED, terms], reals[PRICE, terms] = row, dual * reals[SCALE, np.uint64(row)]
            terms += dual != 0
            if dual < least:
                least, freed = dual, i
        if freed == NONE:
            for i in range(known):
                score = column_sum(matrix, integers[SLOT, i], terms, scratch)
                if score < least:
                    least, entering = score, integers[SLOT, i]
            for _ in range(blocks if entering == NONE else 0):
                begin, end = block * BLOCK, min(count, (block + 1) * BLOCK)
                entering, least = least_column(matrix, begin, end, least, terms, scratch)
                block = (block or blocks) - 1
                integers[COUNTED, 0] += (end - begin) * terms
                if entering != NONE:
                    integers[SLOT, known] = entering
                    known += blocks > 1
                    break
            if entering == NONE:
                break
            _express(matrix, entering, tight, scratch)
        else:
            for m in range(contexts):
                reals[DIRECTION, m] = reals[INVERSE + freed, m]
        integers[COUNTED, 0] += 4 * contexts * (tight + 4) + 4 * known * terms
        after = _pivot(contexts, entering, least, tight, scratch)
        if after == NONE:
            break
        tight = after
        if freed != NONE:
            reals[DUAL, freed] = 0.0
    return _make_fit(matrix, objective, margin, scratch)


@pasted
def _bar_misfits(matrix: Floats, count: int, scratch: Scratch) -> int:
    """Mark the points that hold a context which the belief rules out, and count the others."""
    contexts, fitting = scratch.contexts, 0
    barred = matrix[contexts + BARRED]
    for word in range(len(matrix) - contexts - SUPPORT):
        ruled_out, support, fitting = 0, matrix[contexts + SUPPORT + word], 0
        for m in range(word * SUPPORT_BITS, min(contexts, (word + 1) * SUPPORT_BITS)):
            ruled_out |= (scratch.reals[BELIEF, m] == 0) << (m - word * SUPPORT_BITS)
        for slot in range(count):
            is_barred = (np.float64(support[slot]).view(np.int64) & ruled_out) != 0
            is_barred |= (word > 0) & (barred[slot] != 0)
            barred[slot] = is_barred
            fitting += not is_barred
    return fitting


@pasted
def _express(matrix: Floats, slot: int, tight: int, scratch: Scratch) -> None:
    """Put the column, in terms of the basis, in the DIRECTION row."""
    reals, contexts = scratch.reals, scratch.contexts
    for m in range(contexts):
        reals[DIRECTION, m] = matrix[m, np.uint64(slot)] * reals[SCALE, m]
    for i in range(tight):
        row = np.uint64(scratch.integers[TOUCHED, i])
        reals[SCORES, i], reals[DIRECTION, row] = reals[DIRECTION, row], 0.0
    for i in range(tight):
        share = reals[SCORES, i]
        for m in range(contexts):
            reals[DIRECTION, m] += share * reals[np.uint64(INVERSE + i), m]


@pasted
def _pivot(contexts: int, entering: int, reduced: float, tight: int, scratch: Scratch) -> int:
    """Move along DIRECTION as far as fits. Returns how many rows have been tight, or NONE."""
    reals, integers = scratch.reals, scratch.integers
    leaving, rise, run = 0, 1.0, 0.0
    for m in range(contexts):
        level, direction = reals[LEVEL, m], reals[DIRECTION, m]
        if (direction > _PIVOT) & (level * run < rise * direction):
            leaving, rise, run = m, level, direction
    is_new = True
    for i in range(tight):
        is_new &= integers[TOUCHED, i] != leaving
    if run == 0 or (is_new and tight == MOST_TIGHT_ROWS):
        return NONE
    if is_new:
        for m in range(contexts):
            reals[np.uint64(INVERSE + tight), m] = m == leaving
        integers[TOUCHED, tight], reals[DUAL, tight] = leaving, 0.0
        tight += 1
    row, reciprocal = np.uint64(leaving), 1 / run
    step = rise * reciprocal
    for m in range(contexts):
        reals[LEVEL, m] = max(0.0, reals[LEVEL, m] - step * reals[DIRECTION, m])
    reals[LEVEL, row], integers[BASIC, row] = step, entering
    for i in range(tight):
        column = np.uint64(INVERSE + i)
        share = reals[column, row] * reciprocal
        for m in range(contexts):
            reals[column, m] -= share * reals[DIRECTION, m]
        reals[column, row] = share
        reals[DUAL, i] -= reduced * share
    return tight


@pasted
def _make_fit(matrix: Floats, objective: int, margin: float, scratch: Scratch) -> tuple[int, float]:
    """Read off the packing. Whatever the simplex got wrong, one common factor makes it fit."""
    reals, integers, contexts = scratch.reals, scratch.integers, scratch.contexts
    size, worth, fullest = 0, 0.0, 0.0
    for m in range(contexts):
        slot, weight = integers[BASIC, m], reals[LEVEL, m]
        if slot != NONE and weight > _LIGHTEST:
            integers[SLOT, size], reals[WEIGHT, size] = slot, weight
            worth += weight * matrix[objective, np.uint64(slot)]
            size += 1
    for m in range(contexts):
        used = 0.0
        for i in range(size):
            used += reals[WEIGHT, i] * matrix[m, np.uint64(integers[SLOT, i])]
        is_barred = (used > 0) & (reals[SCALE, m] == 0)
        fullest = max(fullest, np.inf if is_barred else used * reals[SCALE, m])
    if not (0.5 < fullest < 1e6):
        return 0, 0.0
    factor = (1 - margin) / fullest
    for i in range(size):
        reals[WEIGHT, i] *= factor
    return size, worth * factor
