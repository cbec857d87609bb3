"""Depth-first branch and bound over boxes of models.

Within a box, each context's moments lie in the hull of their Bernstein coefficients. A dual simplex
looks for a mixture of those corners that meets the moments; where there is none, the row that shows
it is the leaf's separating plane. Weights enter linearly, so only probabilities need fine boxes.
"""

from typing import NamedTuple

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel, pasted

REFUTED, SURVIVED, PAUSED, FULL = range(4)
# Entries of `state`, and of `units`.
DEPTH, NODES, TERMS, WORK = range(4)
DISTRIBUTION_UNIT, WEIGHT_UNIT, DISTRIBUTION_GAP, WEIGHT_GAP, SMALLEST = range(5)
# Columns of `nodes`, and of `items`.
LEVEL, CONTEXT, COORDINATE, CUT, END_OF_TERMS = range(5)
FIRST_SIDE, SIDES, HAS_REST, DEGREE, CORNERS, FIRST_URN = range(6)
# Rows of `lines`.
LOW, HIGH, BASIC, COSTS, PLANE, MASS, PARTS, ROW_LOW, ROW_HIGH, NONBASIC, BASES, DRAWS = range(12)
FEASIBLE = 1e-10
PIVOT = 1e-9


class Space(NamedTuple):
    units: Indices
    items: Indices
    urns: Floats
    """[corner of an item, side] how often the corner holds each vertex of the item's simplex."""
    powers: Indices
    """[coordinate, monomial]"""
    lines: Floats
    hulls: Floats
    """[monomial, context * corners + corner]"""
    tableau: Floats
    basis: Indices
    """The variable of each row, then of each column. Corners come first, then the rows' sums."""
    loaded: Indices
    """[context] the boxes that `hulls` is for."""
    centres: Floats
    """[context, coordinate] where the relaxation puts each context."""


@entry
def branch(
    units: Indices,
    items: Indices,
    urns: Floats,
    powers: Indices,
    lines: Floats,
    hulls: Floats,
    tableau: Floats,
    basis: Indices,
    loaded: Indices,
    centres: Floats,
    state: Indices,
    boxes: Indices,
    levels: Indices,
    nodes: Indices,
    monomial: Indices,
    multiplier: Floats,
) -> int:
    """Record nodes in depth-first order, until no box is left or one cannot be refuted."""
    space = Space(units, items, urns, powers, lines, hulls, tableau, basis, loaded, centres)
    while state[DEPTH] >= 0:
        top, node = state[DEPTH], state[NODES]
        if state[WORK] <= 0:
            return PAUSED
        if node == len(nodes) or state[TERMS] + len(hulls) > len(monomial):
            return FULL
        box = boxes[top]
        _load(space, box)
        nodes[node, LEVEL], nodes[node, CONTEXT] = levels[top], -1
        state[WORK] -= 10 * hulls.size
        if _separates(space, box) or (_is_infeasible(space, box, state) and _separates(space, box)):
            for row in range(len(hulls)):
                if lines[PLANE, row] != 0:
                    monomial[state[TERMS]], multiplier[state[TERMS]] = row, lines[PLANE, row]
                    state[TERMS] += 1
            state[DEPTH] -= 1
        else:
            context, coordinate = _choose(space, box)
            if context < 0 or top + 1 == len(boxes):
                return SURVIVED
            nodes[node, CONTEXT], nodes[node, COORDINATE] = context, coordinate
            nodes[node, CUT] = _divide(space, box, boxes[top + 1], context, coordinate)
            levels[top] += 1
            levels[top + 1] = levels[top]
            state[DEPTH] += 1
        nodes[node, END_OF_TERMS] = state[TERMS]
        state[NODES] += 1
    return REFUTED


@inlined
def _are_alike(first: Indices, second: Indices, coordinates: int) -> bool:
    for at in range(coordinates):
        if first[at, 0] != second[at, 0] or first[at, 1] != second[at, 1]:
            return False
    return True


@pasted
def _divide(space: Space, box: Indices, lower: Indices, context: int, coordinate: int) -> int:
    """Put the lower half in `lower`, and leave the upper in `box`. Returns the cut."""
    is_weight = coordinate == box.shape[1] - 1
    gap = space.units[WEIGHT_GAP if is_weight else DISTRIBUTION_GAP]
    cut = (box[context, coordinate, 0] + box[context, coordinate, 1]) // 2
    for m in range(len(box)):
        for at in range(box.shape[1]):
            lower[m, at, 0], lower[m, at, 1] = box[m, at, 0], box[m, at, 1]
        if _are_alike(box[m], box[context], box.shape[1]):
            lower[m, coordinate, 1] = cut
    box[context, coordinate, 0] = cut + gap
    return int(cut)


@kernel
def _simplex_of(space: Space, box: Indices, item: int) -> float:
    """Put the least probabilities of the item's outcomes in BASES, and return the mass to spare."""
    first, sides, unit = space.items[item, FIRST_SIDE], space.items[item, SIDES], space.units[0]
    lows, highs, bases = 0, 0, 0
    for at in range(first, first + sides):
        lows, highs = lows + box[at, 0], highs + box[at, 1]
    for at in range(first, first + sides):
        base = box[at, 0]
        if not space.items[item, HAS_REST]:
            base = max(base, unit - highs + box[at, 1])
        space.lines[BASES, at], bases = min(base, unit) / unit, bases + base
    return float(max(min(unit - bases, highs - lows), 0) / unit)


@pasted
def _coefficient(space: Space, item: int, urn: int, spare: float, row: int) -> float:
    """Each factor is its least probability, plus the spare mass if it draws its own vertex."""
    first, degree, lines = space.items[item, FIRST_SIDE], space.items[item, DEGREE], space.lines
    # A polynomial whose k-th term is for k factors that draw; multiplied by one side at a time.
    lines[DRAWS, 0], highest = 1, 0
    for side in range(space.items[item, SIDES]):
        power, base = space.powers[first + side, row], lines[BASES, first + side]
        if power and degree == 1:
            return float(base + spare * space.urns[urn, side])
        for drawn in range(highest + power if power else -1, -1, -1):
            total, factor = 0.0, 1.0
            for hits in range(min(power, drawn) + 1):
                term = factor * lines[DRAWS, drawn - hits] if drawn - hits <= highest else 0.0
                for _ in range(power - hits):
                    term *= base
                total += term
                factor *= spare * (space.urns[urn, side] - hits) * (power - hits) / (hits + 1)
            lines[DRAWS, drawn] = total
        highest += power
    total = 0.0
    for drawn in range(highest, 0, -1):
        total = (total + lines[DRAWS, drawn]) / (degree - drawn + 1)
    return float(total + lines[DRAWS, 0])


@pasted
def _load(space: Space, box: Indices) -> None:
    """Renew the corners of each context whose probabilities have a new box."""
    hulls, coordinates = space.hulls, box.shape[1] - 1
    width = hulls.shape[1] // len(box)
    for context in range(len(box)):
        if _are_alike(box[context], space.loaded[context], coordinates):
            continue
        for at in range(coordinates):
            for end in range(2):
                space.loaded[context, at, end] = box[context, at, end]
        start, filled = context * width, 1
        for row in range(len(hulls)):
            hulls[row, start] = 1
        for item in range(len(space.items)):
            spare = _simplex_of(space, box[context], item)
            corners, urns = space.items[item, CORNERS], space.items[item, FIRST_URN]
            for row in range(len(hulls)):
                for corner in range(corners - 1, -1, -1):
                    coefficient = _coefficient(space, item, urns + corner, spare, row)
                    for at in range(start, start + filled):
                        hulls[row, at + corner * filled] = hulls[row, at] * coefficient
            filled *= corners


@kernel
def _separates(space: Space, box: Indices) -> bool:
    """Whether the plane in PLANE has the whole box on one side and the moments on the other."""
    lines, hulls, need, size = space.lines, space.hulls, 0.0, 0.0
    heights = lines[PARTS, : hulls.shape[1]]
    for at in range(len(heights)):
        heights[at] = 0
    for row in range(len(hulls)):
        c, hull = lines[PLANE, row], hulls[row]
        if c != 0:
            need, size = need + min(c * lines[LOW, row], c * lines[HIGH, row]), size + abs(c)
            for at in range(len(heights)):
                heights[at] += c * hull[at]
    width = len(heights) // len(box)
    for context in range(len(box)):
        top = heights[context * width]
        for at in range(context * width, (context + 1) * width):
            top = max(top, heights[at])
        low, high = box[context, box.shape[1] - 1, 0], box[context, box.shape[1] - 1, 1]
        need -= max(top * low, top * high) / space.units[WEIGHT_UNIT]
    return need > 4e-12 * size


@pasted
def _reset(space: Space, box: Indices) -> None:
    """Every row's sum is basic, and no corner has mass."""
    tableau, lines, hulls, basis = space.tableau, space.lines, space.hulls, space.basis
    rows, columns = tableau.shape
    width = columns // len(box)
    for row in range(rows):
        basis[row], lines[BASIC, row], entries = columns + row, 0, tableau[row]
        if row < len(hulls):
            lines[ROW_LOW, row], lines[ROW_HIGH, row] = lines[LOW, row], lines[HIGH, row]
            for at in range(columns):
                entries[at] = hulls[row, at]
        else:
            context, unit = row - len(hulls), space.units[WEIGHT_UNIT]
            lines[ROW_LOW, row] = box[context, box.shape[1] - 1, 0] / unit
            lines[ROW_HIGH, row] = box[context, box.shape[1] - 1, 1] / unit
            for at in range(columns):
                entries[at] = context * width <= at < (context + 1) * width
    for at in range(columns):
        # Any costs will do; uneven ones keep the dual simplex from stalling.
        basis[rows + at], lines[NONBASIC, at] = at, 0
        lines[COSTS, at] = 1 + (at * 0.6180339887498949) % 1.0


@pasted
def _is_infeasible(space: Space, box: Indices, state: Indices) -> bool:
    """Leave a plane in PLANE if so, and otherwise the corners' masses in MASS."""
    tableau, lines, basis = space.tableau, space.lines, space.basis
    rows, columns = tableau.shape
    _reset(space, box)
    for _ in range(10 * rows):
        row, target = _leaving(space)
        if row < 0:
            break
        sign = 1.0 if target > lines[BASIC, row] else -1.0
        column, best = -1, float("inf")
        for at in range(columns):
            slope, variable = sign * tableau[row, at], basis[rows + at] - columns
            if variable >= 0:
                if lines[ROW_LOW, variable] == lines[ROW_HIGH, variable]:
                    continue
                if lines[NONBASIC, at] == lines[ROW_HIGH, variable]:
                    slope = -slope
            if slope > PIVOT and abs(lines[COSTS, at]) + 1e-9 < best * slope:
                column, best = at, (abs(lines[COSTS, at]) + 1e-9) / slope
        if column < 0:
            _read_plane(space, row, sign)
            return True
        _pivot(space, row, column, target)
        state[WORK] -= tableau.size
    for at in range(columns):
        lines[MASS, at] = 0
    for row in range(rows):
        if basis[row] < columns:
            lines[MASS, basis[row]] = max(lines[BASIC, row], 0.0)
    return False


@pasted
def _leaving(space: Space) -> tuple[int, float]:
    """The row furthest outside its bounds, for its length, and the bound to move it to."""
    tableau, lines = space.tableau, space.lines
    found, target, best = -1, 0.0, 0.0
    for row in range(len(tableau)):
        variable, value = space.basis[row] - tableau.shape[1], lines[BASIC, row]
        inside = max(value, 0.0)
        if variable >= 0:
            inside = min(max(value, lines[ROW_LOW, variable]), lines[ROW_HIGH, variable])
        if abs(value - inside) > FEASIBLE:
            length, entries = 1e-12, tableau[row]
            for at in range(len(entries)):
                length += entries[at] * entries[at]
            if (value - inside) ** 2 > best * length:
                found, target, best = row, inside, (value - inside) ** 2 / length
    return found, target


@pasted
def _pivot(space: Space, row: int, column: int, target: float) -> None:
    tableau, lines, basis = space.tableau, space.lines, space.basis
    rows, columns = tableau.shape
    pivot_row, inverse = tableau[row], 1 / tableau[row, column]
    change = (target - lines[BASIC, row]) * inverse
    for at in range(columns):
        pivot_row[at] *= -inverse
    pivot_row[column] = inverse
    for other in range(rows + 1):
        line = tableau[other] if other < rows else lines[COSTS]
        factor = line[column]
        if other != row and factor != 0:
            line[column] = 0
            for at in range(columns):
                line[at] += factor * pivot_row[at]
            lines[BASIC, other] += factor * change
    lines[BASIC, row], lines[NONBASIC, column] = lines[NONBASIC, column] + change, target
    basis[row], basis[rows + column] = basis[rows + column], basis[row]


@pasted
def _read_plane(space: Space, row: int, sign: float) -> None:
    """The row is an identity among the sums that no corner can help to meet."""
    tableau, lines, basis = space.tableau, space.lines, space.basis
    rows, columns = tableau.shape
    for at in range(rows):
        lines[PLANE, at] = 0
    if basis[row] >= columns:
        lines[PLANE, basis[row] - columns] = sign
    for at in range(columns):
        if basis[rows + at] >= columns:
            lines[PLANE, basis[rows + at] - columns] = -sign * tableau[row, at]


@pasted
def _choose(space: Space, box: Indices) -> tuple[int, int]:
    """The context and coordinate over which the relaxation spreads the most mass widest."""
    lines, items, weight = space.lines, space.items, box.shape[1] - 1
    width = space.hulls.shape[1] // len(box)
    found, coordinate, best = -1, -1, 0.0
    for context in range(len(box)):
        stride, mass = 1, 1e-300
        for at in range(context * width, (context + 1) * width):
            mass += lines[MASS, at]
        for item in range(len(items)):
            spare = _simplex_of(space, box[context], item)
            for side in range(items[item, SIDES]):
                at, mean = items[item, FIRST_SIDE] + side, 0.0
                for corner in range(width):
                    if lines[MASS, context * width + corner] > 0:
                        urn = items[item, FIRST_URN] + corner // stride % items[item, CORNERS]
                        mean += lines[MASS, context * width + corner] * space.urns[urn, side]
                mean /= mass * items[item, DEGREE]
                space.centres[context, at] = lines[BASES, at] + spare * mean
                extent = box[context, at, 1] - box[context, at, 0]
                reach = min(spare, extent / space.units[DISTRIBUTION_UNIT])
                score = (mass + 1e-9) * reach**2 * (0.02 + mean * (1 - mean))
                if score > best and extent >= space.units[SMALLEST] and mass > 1e-9:
                    found, coordinate, best = context, at, score
            stride *= items[item, CORNERS]
        space.centres[context, weight] = mass
    if space.units[WEIGHT_GAP]:
        for context in range(len(box)):
            scaled = space.centres[context, weight] * space.units[WEIGHT_UNIT]
            off = abs(scaled - int(scaled + 0.5)) / space.units[WEIGHT_UNIT]
            if (
                off > 1e-7
                and off * 0.02 > best
                and box[context, weight, 0] < box[context, weight, 1]
            ):
                found, coordinate, best = context, weight, off * 0.02
    return found, coordinate
