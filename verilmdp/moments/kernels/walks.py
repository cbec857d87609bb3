"""A local search on the grid of chances, at fixed weights.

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
    letters: Indices,
    targets: Floats,
    visits: int,
    seed: Indices,
    first: Indices,
    rows: Indices,
    lines: Floats,
    moves: Indices,
) -> bool:
    """Move `point` about, and say whether it came within all tolerances."""
    _index_by_item(letters, outcomes, first, rows)
    for row in range(len(letters)):
        lines[RESIDUAL, row] = moment_of(point, letters, row) - targets[row, VALUE]
        lines[PENALTY, row] = targets[row, SCALE]
    for _ in range(visits):
        row, left = draw_below(seed, len(letters)), len(letters)
        while left and abs(lines[RESIDUAL, row]) <= targets[row, TOLERANCE] + SLACK:
            row, left = (row + 1) * (row + 1 < len(letters)), left - 1
        if not left:
            return True
        letter = -1
        while letter < 0:
            letter = letters[row, draw_below(seed, letters.shape[1])]
        own = rows[first[letter // outcomes] : first[letter // outcomes + 1]]
        for at in range(len(own)):
            lines[OWN_RESIDUAL, at], lines[OWN_PENALTY, at] = (
                lines[RESIDUAL, own[at]],
                lines[PENALTY, own[at]],
            )
            lines[OWN_TOLERANCE, at], lines[CHANGES, at] = targets[own[at], TOLERANCE], 0
        count = _list_moves(point, grid, outcomes, letters, own, letter, lines, moves)
        one, other = _best_pair(lines, moves, count, len(own))
        for move in (one, other):
            if move:
                _shift(point, grid, moves[move, CONTEXT], moves[move, SOURCE], moves[move, TARGET])
        for row in own:
            if one:
                lines[RESIDUAL, row] = moment_of(point, letters, row) - targets[row, VALUE]
            elif abs(lines[RESIDUAL, row]) > targets[row, TOLERANCE] + SLACK:
                lines[PENALTY, row] += targets[row, SCALE]
    return False


@pasted
def _index_by_item(letters: Indices, outcomes: int, first: Indices, rows: Indices) -> None:
    """A counting sort: item i is in the moments rows[first[i] : first[i + 1]]."""
    for item in range(len(first)):
        first[item] = 0
    for is_placing in range(2):
        for row in range(len(letters)):
            last = -1
            for place in range(letters.shape[1]):
                item = letters[row, place] // outcomes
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
    letters: Indices,
    own: Indices,
    letter: int,
    lines: Floats,
    moves: Indices,
) -> int:
    """Moves to and from the letter, with what they do to each moment. Move 0 does nothing."""
    count, first = 1, letter - letter % outcomes
    moves[0, CONTEXT] = -1
    for context in range(point.shape[1]):
        for option in range(2 * outcomes):
            source, target = letter, first + option // 2
            if option % 2:
                source, target = target, source
            if source == target or point[source, context] == 0 or count == len(moves):
                continue
            moves[count, CONTEXT], moves[count, SOURCE], moves[count, TARGET] = (
                context,
                source,
                target,
            )
            for at in range(len(own)):
                lines[CHANGES + count, at] = -term_of(point, letters, own[at], context)
            _shift(point, grid, context, source, target)
            for at in range(len(own)):
                lines[CHANGES + count, at] += term_of(point, letters, own[at], context)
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
