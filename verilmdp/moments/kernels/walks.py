"""A local search on the grid of probabilities, at fixed weights.

Each visit takes an item of a missed moment and makes its best move: one step of the grid, in one
context or in two. Where no move helps, the missed moments start to count for more.
"""

from verilmdp.model.indexing import Floats, Indices
from verilmdp.moments.kernels.descent import SCALE, TOLERANCE, VALUE, moment_of, term_of
from verilmdp.moments.kernels.hashing import draw_below
from verilmdp.runtime.compilation import entry, inlined, pasted

SLACK = 1e-14
# Rows of `lines`: the first two by moment, the others by place among the item's moments.
RESIDUAL, PENALTY, OWN_RESIDUAL, OWN_TOLERANCE, OWN_PENALTY, CHANGES = range(6)
CONTEXT, SOURCE, TARGET = range(3)


@entry
def walk(
    point: Floats,
    grid: int,
    outcomes: int,
    item_outcomes: Indices,
    targets: Floats,
    visits: int,
    seed: Indices,
    first: Indices,
    rows: Indices,
    lines: Floats,
    moves: Indices,
) -> bool:
    """Move `point` about, and say whether it came within all tolerances."""
    _index_by_item(item_outcomes, outcomes, first, rows)
    for row in range(len(item_outcomes)):
        lines[RESIDUAL, row] = moment_of(point, item_outcomes, row) - targets[row, VALUE]
        lines[PENALTY, row] = targets[row, SCALE]
    for _ in range(visits):
        row, left = draw_below(seed, len(item_outcomes)), len(item_outcomes)
        while left and abs(lines[RESIDUAL, row]) <= targets[row, TOLERANCE] + SLACK:
            row, left = (row + 1) * (row + 1 < len(item_outcomes)), left - 1
        if not left:
            return True
        item_outcome = -1
        while item_outcome < 0:
            item_outcome = item_outcomes[row, draw_below(seed, item_outcomes.shape[1])]
        of_item = rows[first[item_outcome // outcomes] : first[item_outcome // outcomes + 1]]
        for at in range(len(of_item)):
            lines[OWN_RESIDUAL, at], lines[OWN_PENALTY, at] = (
                lines[RESIDUAL, of_item[at]],
                lines[PENALTY, of_item[at]],
            )
            lines[OWN_TOLERANCE, at], lines[CHANGES, at] = targets[of_item[at], TOLERANCE], 0
        count = _list_moves(
            point, grid, outcomes, item_outcomes, of_item, item_outcome, lines, moves
        )
        one, other = _best_pair(lines, moves, count, len(of_item))
        for move in (one, other):
            if move:
                _shift(point, grid, moves[move, CONTEXT], moves[move, SOURCE], moves[move, TARGET])
        for row in of_item:
            if one:
                lines[RESIDUAL, row] = moment_of(point, item_outcomes, row) - targets[row, VALUE]
            elif abs(lines[RESIDUAL, row]) > targets[row, TOLERANCE] + SLACK:
                lines[PENALTY, row] += targets[row, SCALE]
    return False


@pasted
def _index_by_item(item_outcomes: Indices, outcomes: int, first: Indices, rows: Indices) -> None:
    """A counting sort: item i is in the moments rows[first[i] : first[i + 1]]."""
    for item in range(len(first)):
        first[item] = 0
    for is_placing in range(2):
        for row in range(len(item_outcomes)):
            last = -1
            for place in range(item_outcomes.shape[1]):
                item = item_outcomes[row, place] // outcomes
                if item > last:
                    if is_placing:
                        rows[first[item + 1]] = row
                    first[item + 2 - is_placing] += 1
                    last = item
        for item in range(1, len(first) * (1 - is_placing)):
            first[item] += first[item - 1]


@inlined
def _shift(point: Floats, grid: int, context: int, source: int, target: int) -> None:
    point[source, context] = int(point[source, context] * grid - 0.5) / grid
    point[target, context] = int(point[target, context] * grid + 1.5) / grid


@pasted
def _list_moves(
    point: Floats,
    grid: int,
    outcomes: int,
    item_outcomes: Indices,
    of_item: Indices,
    item_outcome: int,
    lines: Floats,
    moves: Indices,
) -> int:
    """Moves to and from the item-outcome, with what they do to each moment. Move 0 does nothing."""
    count, first = 1, item_outcome - item_outcome % outcomes
    moves[0, CONTEXT] = -1
    for context in range(point.shape[1]):
        for option in range(2 * outcomes):
            source, target = item_outcome, first + option // 2
            if option % 2:
                source, target = target, source
            if source == target or point[source, context] == 0 or count == len(moves):
                continue
            moves[count, CONTEXT], moves[count, SOURCE], moves[count, TARGET] = (
                context,
                source,
                target,
            )
            for at in range(len(of_item)):
                lines[CHANGES + count, at] = -term_of(point, item_outcomes, of_item[at], context)
            _shift(point, grid, context, source, target)
            for at in range(len(of_item)):
                lines[CHANGES + count, at] += term_of(point, item_outcomes, of_item[at], context)
            _shift(point, grid, context, target, source)
            count += 1
    return count


@pasted
def _best_pair(lines: Floats, moves: Indices, count: int, size: int) -> tuple[int, int]:
    """Moves in different contexts add up exactly."""
    best, least = (0, 0), float("inf")
    residual, tolerance = lines[OWN_RESIDUAL, :size], lines[OWN_TOLERANCE, :size]
    penalty = lines[OWN_PENALTY, :size]
    for one in range(count):
        for other in range(max(one, 1)):
            if one and moves[one, CONTEXT] == moves[other, CONTEXT]:
                continue
            loss, a, b = 0.0, lines[CHANGES + one, :size], lines[CHANGES + other, :size]
            for at in range(len(residual)):
                excess = abs(residual[at] + a[at] + b[at]) - tolerance[at]
                loss += penalty[at] * (excess + abs(excess))
            if loss < least * (1 - 1e-9):
                best, least = (one, other), loss
    return best
