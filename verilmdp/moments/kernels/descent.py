"""Levenberg-Marquardt steps on a product of simplices, ignoring residuals within a zone.

A point is a matrix [item_outcome, context] of probabilities, with the weights as its last row. In
each simplex the largest free entry is eliminated, so the others only need to stay above 0.
"""

import math

from numba import uint64

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel, pasted

VALUE, TOLERANCE, SCALE = range(3)
GRADIENT, STEP = range(2)
# Entries of `progress`, which carries a descent from one call to the next.
DAMPING, COST, STALLS, WORST = range(4)


@entry
def residuals(point: Floats, item_outcomes: Indices, targets: Floats, out: Floats) -> None:
    for row in range(len(item_outcomes)):
        out[row] = moment_of(point, item_outcomes, row) - targets[row, VALUE]


@entry
def jacobian(
    point: Floats, item_outcomes: Indices, slopes: Floats, places: Indices, out: Floats
) -> None:
    """Add each moment's slopes to out[moment, item_outcome, context]."""
    for row in range(len(item_outcomes)):
        for place in range(_slopes(point, item_outcomes, row, slopes, places)):
            for context in range(point.shape[1]):
                out[row, places[place], context] = slopes[place, context]


@inlined
def term_of(point: Floats, item_outcomes: Indices, row: int, context: int) -> float:
    term = point[len(point) - 1, context]
    for place in range(item_outcomes.shape[1]):
        if item_outcomes[row, place] >= 0:
            term *= point[uint64(item_outcomes[row, place]), uint64(context)]
    return float(term)


@inlined
def moment_of(point: Floats, item_outcomes: Indices, row: int) -> float:
    total = 0.0
    for context in range(point.shape[1]):
        total += term_of(point, item_outcomes, row, context)
    return total


@kernel
def _slopes(
    point: Floats, item_outcomes: Indices, row: int, slopes: Floats, places: Indices
) -> int:
    """The slopes by each distinct item-outcome and then by the weight. Returns their number."""
    degree, last = 0, len(point) - 1
    while degree < item_outcomes.shape[1] and item_outcomes[row, degree] >= 0:
        degree += 1
    for context in range(point.shape[1]):
        before, after = 1.0, point[last, context]
        for place in range(degree):
            slopes[place, context] = before
            before *= point[item_outcomes[row, place], context]
        slopes[degree, context] = before
        for place in range(degree - 1, -1, -1):
            slopes[place, context] *= after
            after *= point[item_outcomes[row, place], context]
    count = 0
    for place in range(degree + 1):
        item_outcome = item_outcomes[row, place] if place < degree else last
        is_new = count == 0 or places[count - 1] != item_outcome
        count += is_new
        places[count - 1] = item_outcome
        if count - 1 != place:
            for context in range(point.shape[1]):
                kept = 0.0 if is_new else slopes[count - 1, context]
                slopes[count - 1, context] = kept + slopes[place, context]
    return count


@inlined
def _excess(residual: float, zone: float) -> float:
    return residual - min(max(residual, -zone), zone)


@kernel
def _cost(
    point: Floats, item_outcomes: Indices, targets: Floats, zone: float
) -> tuple[float, float]:
    """The weighted sum of squares beyond the zone, and the most by which a tolerance is passed."""
    cost, worst = 0.0, -1.0
    for row in range(len(item_outcomes)):
        residual = moment_of(point, item_outcomes, row) - targets[row, VALUE]
        cost += (_excess(residual, zone * targets[row, TOLERANCE]) * targets[row, SCALE]) ** 2
        worst = max(worst, abs(residual) - targets[row, TOLERANCE])
    return cost, worst


@entry
def descend(
    point: Floats,
    fixed: Indices,
    outcomes: int,
    item_outcomes: Indices,
    targets: Floats,
    zone: float,
    steps: int,
    enough: float,
    least_gain: float,
    progress: Floats,
    trial: Floats,
    normal: Floats,
    reduced: Floats,
    vectors: Floats,
    slopes: Floats,
    places: Indices,
    free: Indices,
) -> bool:
    """Improve `point` in place, and say whether the descent has ended."""
    cost, worst = _cost(point, item_outcomes, targets, zone)
    has_ended, count, is_current = False, 0, False
    for _ in range(steps):
        has_ended = worst <= enough or progress[STALLS] >= 3 or progress[DAMPING] > 1e8
        if has_ended:
            break
        if not is_current:
            _normal_equations(point, item_outcomes, targets, zone, normal, vectors, slopes, places)
            count = _free_directions(point, fixed, outcomes, vectors, free)
        _solve(normal, reduced, vectors, free, count, progress[DAMPING])
        _move(point, trial, vectors, free, count)
        new_cost, new_worst = _cost(trial, item_outcomes, targets, zone)
        is_current = not new_cost < cost
        if is_current:
            progress[DAMPING] = max(progress[DAMPING], 1e-9) * 6
            progress[STALLS] += abs(worst) < 1e-14 or new_cost <= cost * (1 + 1e-9)
            continue
        progress[STALLS] = progress[STALLS] + 1 if new_cost > cost * (1 - least_gain) else 0
        progress[DAMPING] = max(progress[DAMPING] / (10 if new_cost < cost / 4 else 3), 1e-14)
        cost, worst = new_cost, new_worst
        for row in range(len(point)):
            for context in range(point.shape[1]):
                point[row, context] = trial[row, context]
    progress[COST], progress[WORST] = cost, worst
    return has_ended


@pasted
def _normal_equations(
    point: Floats,
    item_outcomes: Indices,
    targets: Floats,
    zone: float,
    normal: Floats,
    vectors: Floats,
    slopes: Floats,
    places: Indices,
) -> None:
    """The gradient, and the blocks of J'J on and above the diagonal."""
    contexts = point.shape[1]
    for a in range(len(normal)):
        vectors[GRADIENT, a] = 0
        for b in range(a - a % contexts, len(normal)):
            normal[a, b] = 0
    for row in range(len(item_outcomes)):
        width = zone * targets[row, TOLERANCE]
        excess = _excess(moment_of(point, item_outcomes, row) - targets[row, VALUE], width)
        if excess == 0 and width > 0:
            continue
        count, weight = _slopes(point, item_outcomes, row, slopes, places), targets[row, SCALE] ** 2
        # Unsigned indices spare the tests for negative ones, which cost as much as the sums.
        size = uint64(contexts)
        for first in range(uint64(count)):
            a = uint64(places[first]) * size
            for second in range(first, uint64(count)):
                b = uint64(places[second]) * size
                for m in range(size):
                    weighted = slopes[first, m] * weight
                    for n in range(size):
                        normal[a + m, b + n] += weighted * slopes[second, n]
            for m in range(size):
                vectors[GRADIENT, a + m] += slopes[first, m] * weight * excess


@pasted
def _free_directions(
    point: Floats, fixed: Indices, outcomes: int, vectors: Floats, free: Indices
) -> int:
    """List the pairs (entry, the entry that pays for it), by simplex. Returns their number."""
    contexts, count = point.shape[1], 0
    distributions = (len(point) - 1) // outcomes * contexts
    for simplex in range(distributions + 1):
        first = simplex // contexts * outcomes * contexts + simplex % contexts
        stride, size = (contexts, outcomes) if simplex < distributions else (1, contexts)
        payer, most = -1, 0.0
        for at in range(first, first + stride * size, stride):
            if not fixed[at] and point[at // contexts, at % contexts] > most:
                payer, most = at, point[at // contexts, at % contexts]
        for at in range(first, first + stride * size * (payer >= 0), stride):
            may_move = point[at // contexts, at % contexts] > 0 or (
                vectors[GRADIENT, at] < vectors[GRADIENT, payer]
            )
            if at != payer and may_move and not fixed[at]:
                free[count, 0], free[count, 1] = at, payer
                count += 1
    return count


@inlined
def _upper(normal: Floats, a: int, b: int) -> float:
    return float(normal[uint64(min(a, b)), uint64(max(a, b))])


@pasted
def _solve(
    normal: Floats, reduced: Floats, vectors: Floats, free: Indices, count: int, damping: float
) -> None:
    """The damped step along the free directions, by a Cholesky factor built row by row."""
    step, mean = vectors[STEP], 1e-300
    for i in range(count):
        a, p = free[i, 0], free[i, 1]
        for j in range(i + 1):
            b, q = free[j, 0], free[j, 1]
            reduced[i, j] = (
                _upper(normal, a, b) - _upper(normal, a, q) - _upper(normal, p, b)
            ) + _upper(normal, p, q)
        mean += reduced[i, i] / count
    for i in range(count):
        shift = damping * (mean + reduced[i, i]) / 2
        for j in range(i + 1):
            rest = reduced[i, j]
            for k in range(j):
                rest -= reduced[i, k] * reduced[j, k]
            # The diagonal holds reciprocals.
            reduced[i, j] = rest * reduced[j, j] if j < i else 1 / math.sqrt(max(rest, 0.0) + shift)
        rest = vectors[GRADIENT, free[i, 1]] - vectors[GRADIENT, free[i, 0]]
        for k in range(i):
            rest -= reduced[i, k] * step[k]
        step[i] = rest * reduced[i, i]
    for i in range(count - 1, -1, -1):
        step[i] *= reduced[i, i]
        for k in range(i):
            step[k] -= reduced[i, k] * step[i]


@pasted
def _move(point: Floats, trial: Floats, vectors: Floats, free: Indices, count: int) -> None:
    """Take the step, cut short wherever an entry or its payer would pass 0."""
    contexts, weights = point.shape[1], len(point) - 1
    for row in range(len(point)):
        for context in range(contexts):
            trial[row, context] = point[row, context]
    for i in range(count):
        row, context = divmod(free[i, 0], contexts)
        payer_row, payer_context = divmod(free[i, 1], contexts)
        # A context whose weight vanished could never move again.
        reach = 0.8 if row == weights else 1.0
        change = max(vectors[STEP, i], -trial[row, context] * reach)
        change = min(change, trial[payer_row, payer_context] * reach)
        trial[row, context] += change
        trial[payer_row, payer_context] -= change
