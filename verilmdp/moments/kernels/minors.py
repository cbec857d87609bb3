"""Search for a matrix of moments that stays invertible throughout their tolerances.

Rows and columns are monomials, here called features. A matrix grows by the row and column whose
Schur complement stands highest above its own uncertainty, then improves by exchanges.
"""

from typing import NamedTuple

from verilmdp.model.indexing import Floats, Indices
from verilmdp.moments.kernels.hashing import ABSENT, draw_below, insert, node_of
from verilmdp.runtime.compilation import entry, inlined, kernel, pasted

NOISE = 2e-15
# Columns of `features`: a feature is a cyclic run of item-outcomes in a node.
KEY, NODE, START, LENGTH, DEGREE, SIDE = range(6)
ROWS, COLUMNS, EITHER = range(3)
MATRIX, WIDTH, INVERSE = range(3)
LINE, LINE_WIDTH, SOLVED, OTHER, OTHER_WIDTH, SCALES = range(6)


class Space(NamedTuple):
    table: Indices
    ends: Floats
    features: Indices
    counts: Indices
    """How many of the features may be rows, and columns."""
    picked: Indices
    """[side, place] the features of the matrix."""
    matrices: Floats
    lines: Floats
    seed: Indices


@entry
def list_features(
    item_outcomes: Indices, given: int, codes: Indices, seen: Indices, features: Indices
) -> tuple[int, int]:
    """The shortest first. Returns how many have at most half the degree, and how many in all."""
    count, rows, highest = 0, 0, item_outcomes.shape[1]
    for length in range((highest + 1) // 2 + 1):
        for turn in range(given):
            # A stride spreads the features over all items if they do not all fit.
            node, degree = turn * 1_000_003 % given, 0
            while degree < highest and item_outcomes[node, degree] >= 0:
                degree += 1
            for start in range(max(degree, 1) if length <= degree else 0):
                key = 0
                for place in range(start, start + length):
                    key += codes[item_outcomes[node, place - degree * (place >= degree)]]
                if count < len(features) and node_of(seen, key) == ABSENT:
                    insert(seen, key, count)
                    features[count, KEY], features[count, NODE] = key, node
                    features[count, START], features[count, LENGTH] = start, length
                    features[count, DEGREE] = degree
                    count += 1
            if count == len(features) or not length:
                break
        if length <= highest // 2:
            rows = count
    return rows, count


@entry
def search(
    table: Indices,
    ends: Floats,
    features: Indices,
    counts: Indices,
    picked: Indices,
    matrices: Floats,
    lines: Floats,
    seed: Indices,
    item_outcomes: Indices,
    outcomes: int,
    sides: Indices,
    tries: int,
) -> float:
    """The spectral radius for the last matrix tried: below 1 is a proof, infinite is no matrix."""
    space = Space(table, ends, features, counts, picked, matrices, lines, seed)
    size, radius = picked.shape[1], float("inf")
    for attempt in range(tries):
        _assign_sides(space, item_outcomes, outcomes, sides, attempt % 3 < 2)
        ratio, radius = 1.0, float("inf")
        for place in range(size):
            if ratio > 0:
                ratio = _extend(space, place, ABSENT)
        if ratio <= 0:
            continue
        for feature in range(counts[COLUMNS]):
            features[feature, SIDE] = EITHER
        stale = 0
        while ratio < 3 and ratio > 0.02 and stale < size:
            for side in range(2):
                place = draw_below(seed, size)
                picked[side, place], picked[side, -1] = picked[side, -1], picked[side, place]
            better = _extend(space, size - 1, picked[ROWS, -1])
            stale = 0 if better > ratio * 1.001 else stale + 1
            ratio = max(ratio, better)
        radius = _radius(space) if ratio > 0.5 else 2.0
        if radius < 1 - 1e-6:
            break
    return radius


@pasted
def _assign_sides(
    space: Space, item_outcomes: Indices, outcomes: int, sides: Indices, apart: bool
) -> None:
    """Without repeated items, rows and columns only fit together on disjoint items."""
    wanted = 1 + draw_below(space.seed, min(len(sides), space.picked.shape[1]))
    wanted = max(
        wanted, min(len(sides) // 2, space.picked.shape[1] - 1) * draw_below(space.seed, 2)
    )
    for item in range(len(sides)):
        is_row = draw_below(space.seed, len(sides) - item) < wanted
        sides[item], wanted = ROWS if is_row else COLUMNS, wanted - is_row
    features = space.features
    for feature in range(space.counts[COLUMNS]):
        side, start, degree = EITHER, features[feature, START], features[feature, DEGREE]
        for place in range(start, start + features[feature, LENGTH] * apart):
            item_outcome = item_outcomes[
                features[feature, NODE], place - degree * (place >= degree)
            ]
            of_item = sides[item_outcome // outcomes]
            side = of_item if side in (EITHER, of_item) else ABSENT
        features[feature, SIDE] = side


@inlined
def _read(space: Space, side: int, feature: int, size: int, line: int) -> bool:
    """The feature's entries against the first `size` of the other side, if all are known."""
    for place in range(size):
        key = space.features[feature, KEY] + space.features[space.picked[1 - side, place], KEY]
        node = node_of(space.table, key)
        if node == ABSENT or space.picked[side, place] == feature:
            return False
        low, high = space.ends[node, 0], space.ends[node, 1]
        space.lines[line, place] = (low + high) / 2
        space.lines[line + 1, place] = (high - low) / 2 + NOISE
    return True


@kernel
def _invert(space: Space, size: int) -> bool:
    """Load the leading block and invert it by Gauss-Jordan elimination."""
    matrix, width, inverse = space.matrices[0], space.matrices[1], space.matrices[2]
    work = space.matrices[3]
    for row in range(size):
        _read_row(space, row, size)
        for column in range(size):
            work[row, column], inverse[row, column] = matrix[row, column], row == column
    for column in range(size):
        best = column
        for row in range(column, size):
            if abs(work[row, column]) > abs(work[best, column]):
                best = row
        pivot = work[best, column]
        if abs(pivot) <= width[best, column] * 1e-6:
            return False
        for at in range(size):
            work[best, at], work[column, at] = work[column, at], work[best, at] / pivot
            inverse[best, at], inverse[column, at] = inverse[column, at], inverse[best, at] / pivot
        for row in range(size):
            factor = work[row, column] * (row != column)
            for at in range(size):
                work[row, at] -= factor * work[column, at]
                inverse[row, at] -= factor * inverse[column, at]
    return True


@pasted
def _read_row(space: Space, row: int, size: int) -> None:
    for column in range(size):
        key = space.features[space.picked[ROWS, row], KEY]
        node = node_of(space.table, key + space.features[space.picked[COLUMNS, column], KEY])
        low, high = space.ends[node, 0], space.ends[node, 1]
        space.matrices[MATRIX, row, column] = (low + high) / 2
        space.matrices[WIDTH, row, column] = (high - low) / 2 + NOISE


@kernel
def _extend(space: Space, size: int, row: int) -> float:
    """Choose row and column number `size`, from this row or a random one. Returns their ratio."""
    if not _invert(space, size):
        return 0.0
    rows = space.counts[ROWS]
    first = draw_below(space.seed, rows) if row == ABSENT else row
    for turn in range(rows if row == ABSENT else 1):
        side, feature, ratio = ROWS, (first + turn) % rows, 0.0
        if space.features[feature, SIDE] not in (ROWS, EITHER):
            continue
        for _ in range(2):
            partner, ratio = _best_partner(space, side, feature, size)
            if partner == ABSENT:
                break
            space.picked[side, size], space.picked[1 - side, size] = feature, partner
            side, feature = 1 - side, partner
        if ratio > 0:
            return ratio
    return 0.0


@pasted
def _best_partner(space: Space, side: int, feature: int, size: int) -> tuple[int, float]:
    lines, best, best_ratio = space.lines, ABSENT, 0.0
    if not _read(space, side, feature, size, LINE):
        return best, best_ratio
    for a in range(size):
        lines[SOLVED, a] = 0
        for b in range(size):
            lines[SOLVED, a] += lines[LINE, b] * _entry(space, INVERSE, side, b, a)
    for b in range(size):
        for a in range(size):
            lines[LINE_WIDTH, b] += abs(lines[SOLVED, a]) * _entry(space, WIDTH, side, a, b)
    for partner in range(space.counts[1 - side]):
        if space.features[partner, SIDE] not in (1 - side, EITHER):
            continue
        node = node_of(space.table, space.features[feature, KEY] + space.features[partner, KEY])
        if node == ABSENT or not _read(space, 1 - side, partner, size, OTHER):
            continue
        low, high = space.ends[node, 0], space.ends[node, 1]
        rest, noise = (low + high) / 2, (high - low) / 2 + NOISE
        for a in range(size):
            rest -= lines[SOLVED, a] * lines[OTHER, a]
            noise += abs(lines[SOLVED, a]) * lines[OTHER_WIDTH, a]
        # Even a zero is kept, since it may differ from zero in exact arithmetic.
        rest = abs(rest) + 1e-30
        for b in range(size if rest > best_ratio * noise else 0):
            solved = 0.0
            for a in range(size):
                solved += _entry(space, INVERSE, side, b, a) * lines[OTHER, a]
            noise += abs(solved) * lines[LINE_WIDTH, b]
        if rest > best_ratio * noise:
            best, best_ratio = partner, rest / noise
    return best, best_ratio


@inlined
def _entry(space: Space, matrix: int, transposed: int, row: int, column: int) -> float:
    if transposed:
        row, column = column, row
    return float(space.matrices[matrix, row, column])


@pasted
def _radius(space: Space) -> float:
    """An upper bound on the spectral radius of |inverse| @ width, by power iteration."""
    size, lines, radius = space.picked.shape[1], space.lines, 2.0
    if not _invert(space, size):
        return radius
    for a in range(size):
        lines[SCALES, a] = 1
    for _ in range(8):
        for a in range(size):
            lines[LINE, a] = 0
            for b in range(size):
                lines[LINE, a] += space.matrices[WIDTH, a, b] * lines[SCALES, b]
        radius = 0.0
        for a in range(size):
            grown = 0.0
            for b in range(size):
                grown += abs(space.matrices[INVERSE, a, b]) * lines[LINE, b]
            radius, lines[SCALES, a] = max(radius, grown / lines[SCALES, a]), grown
    return radius
