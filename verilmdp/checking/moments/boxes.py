"""Refutation by a tree of boxes.

Within a box, a context's moments are an average of their Bernstein coefficients there. A leaf gives
multipliers under which no such average, with weights in the box, reaches what the moments require.
"""

import math
from collections import Counter
from itertools import combinations_with_replacement

import numpy as np

from verilmdp.checking.common import require, require_numbers
from verilmdp.conventions.facts import Facts
from verilmdp.conventions.rounding import TINY
from verilmdp.conventions.weight_grids import HIGHEST_POWER, weight_range, weight_unit
from verilmdp.model import limits
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Floats, Indices, require_indices, require_offsets
from verilmdp.model.matching import REAL_UNIT, Question, Tree

NUMBERS_AT_ONCE = 1 << 19


def refute_by_tree(facts: Facts, question: Question, tree: Tree) -> None:
    # An undivided box is the same for each context, so one stands for any number.
    if question.contexts is None and len(tree.context) > 1:
        raise CertificateError("a tree with branches needs a number of contexts")
    _require_well_formed(facts, question.contexts or 1, tree)
    planes = _Planes(facts, question, tree)
    # [node, context, coordinate, end], in integer units; the last coordinate is the weight.
    boxes = np.zeros((1, planes.contexts, len(tree.letters) + 1, 2), np.int64)
    boxes[..., 1] = planes.unit
    boxes[0, :, -1] = np.transpose(weight_range(question))
    on_grid = np.append([question.grid is not None] * len(tree.letters), bool(question.weight_grid))
    waiting, is_inner = [(0, boxes)], tree.context >= 0
    inner_before: Indices = np.cumsum(is_inner) - is_inner
    while waiting:
        first, boxes = waiting.pop()
        if len(boxes) > planes.batch:
            waiting.append((first + planes.batch, boxes[planes.batch :]))
            boxes = boxes[: planes.batch]
        inner, done = is_inner[first : first + len(boxes)], int(inner_before[first])
        if not inner.all():
            planes.require_separated(boxes[~inner], first - done)
        if inner.any():
            cuts = slice(done, done + int(inner.sum()))
            context = tree.context[first : first + len(boxes)][inner]
            coordinate = tree.coordinate[cuts]
            halves = _divided(
                boxes[inner], context, coordinate, tree.cut[cuts], on_grid[coordinate]
            )
            waiting.append((1 + 2 * done, halves))


def _require_well_formed(facts: Facts, contexts: int, tree: Tree) -> None:
    require_indices("tree", "letters", tree.letters, None, facts.item_outcome_count)
    require_indices("tree", "context + 1", tree.context + 1, None, contexts + 1)
    inner = int((tree.context >= 0).sum())
    require_indices("tree", "coordinate", tree.coordinate, inner, len(tree.letters) + 1)
    require_indices("tree", "cut", tree.cut, inner, REAL_UNIT + 1)
    require_indices("tree", "monomial", tree.monomial, None, len(tree.monomials))
    require_offsets("tree", "first_term", tree.first_term, inner + 1, len(tree.monomial))
    require_numbers("multiplier", tree.multiplier, tree.monomial.shape)
    require(np.diff(tree.first_term) > 0, "leaf {} has no multipliers")
    item_outcomes = set(tree.letters.tolist())
    if len(item_outcomes) < len(tree.letters) or not all(
        map(item_outcomes.issuperset, tree.monomials)
    ):
        raise CertificateError("a tree's item-outcomes repeat, or lack those of a monomial")
    # The children of the i-th inner node are 2i + 1 and 2i + 2, and must come after it.
    parents = np.flatnonzero(tree.context >= 0)
    if len(tree.context) != 2 * inner + 1 or (parents > 2 * np.arange(inner)).any():
        raise CertificateError("the nodes do not form a tree")


def _divided(
    boxes: Indices, context: Indices, coordinate: Indices, cut: Indices, on_grid: Indices
) -> Indices:
    """Either all contexts with the same box as this one lie below the cut, or one is above."""
    node = np.arange(len(boxes))
    alike = (boxes == boxes[node, context, None]).all(axis=(2, 3))
    halves = np.repeat(boxes[:, None], 2, axis=1)
    tops = boxes[node, :, coordinate, 1]
    halves[node, 0, :, coordinate, 1] = np.where(alike, np.minimum(tops, cut[:, None]), tops)
    bottoms = boxes[node, context, coordinate, 0]
    halves[node, 1, context, coordinate, 0] = np.maximum(bottoms, cut + on_grid)
    return halves.reshape(-1, *boxes.shape[1:])


class _Planes:
    def __init__(self, facts: Facts, question: Question, tree: Tree) -> None:
        self.tree, self.contexts = tree, question.contexts or 1
        self.unit, self.weight_unit = question.grid or REAL_UNIT, weight_unit(question)
        ends = np.array([facts.ends(facts.product(key)) for key in tree.monomials])
        # Only facts that no model meets need the clipping; they can grow past any float.
        self.low, self.high = ends.clip(0, 1).astype(np.float64).T
        self.items = [
            _Item(np.flatnonzero(tree.letters // facts.outcomes == item), tree, facts.outcomes)
            for item in np.unique(tree.letters // facts.outcomes)
        ]
        corners = math.prod(item.corners for item in self.items)
        if corners > limits.BOX_CORNERS:
            raise CertificateError(f"a box has over {limits.BOX_CORNERS} corners")
        terms = int(np.diff(tree.first_term).max())
        self.batch = 1 + NUMBERS_AT_ONCE // (corners * terms * self.contexts)
        # Every coefficient is a sum of non-negative products; see rounding.py.
        roundings = terms + self.contexts + sum(item.roundings for item in self.items) + 8
        self.share = (self.contexts + 1) * roundings * 2.0**-52

    def require_separated(self, boxes: Indices, first_leaf: int) -> None:
        offsets = self.tree.first_term[first_leaf : first_leaf + len(boxes) + 1]
        # Rows of equal length, filled up with zeros, let one product of matrices do each leaf.
        places = offsets[:-1, None] + np.arange(np.diff(offsets).max())
        is_own = places < offsets[1:, None]
        places = np.where(is_own, places, 0)
        monomial, c = self.tree.monomial[places], self.tree.multiplier[places] * is_own
        halves = [np.ones((len(boxes), self.contexts, 1, c.shape[1])), c[:, None, None]]
        for at, item in enumerate(self.items):
            factor = item.coefficients(boxes, self.unit, monomial)
            product = halves[at % 2][:, :, :, None] * factor[:, :, None]
            halves[at % 2] = product.reshape(len(boxes), self.contexts, -1, c.shape[1])
        tops = (halves[0] @ halves[1].swapaxes(2, 3)).max(axis=(2, 3))
        reach = (boxes[:, :, -1] / self.weight_unit * tops[:, :, None]).max(axis=2).sum(axis=1)
        need = np.minimum(c * self.low[monomial], c * self.high[monomial]).sum(axis=1)
        holds = reach + (self.share * abs(c).sum(axis=1) + TINY) < need
        if not holds.all():
            raise CertificateError(f"leaf {first_leaf + holds.argmin()} may hold a model")


class _Item:
    """The Bernstein coefficients of one item's part in each monomial."""

    def __init__(self, coordinates: Indices, tree: Tree, outcomes: int) -> None:
        self.coordinates, present = coordinates, tree.letters[coordinates].tolist()
        self.has_rest = len(present) < outcomes
        parts = [
            tuple(key.count(item_outcome) for item_outcome in present) for key in tree.monomials
        ]
        numbering = {part: at for at, part in enumerate(dict.fromkeys(parts))}
        self.parts, self.part_of = list(numbering), np.array([numbering[part] for part in parts])
        self.degree, sides = max(map(sum, parts)), len(present) + self.has_rest
        self.corners = math.comb(self.degree + sides - 1, self.degree)
        if self.degree > HIGHEST_POWER or self.corners > limits.BOX_CORNERS:
            raise CertificateError("an item is repeated too often for a tree")
        # A corner is an urn of the simplex's vertices, from which the factors draw.
        urns = map(Counter, combinations_with_replacement(range(sides), self.degree))
        self.urns = np.array(
            [[urn[side] for side in range(len(present))] for urn in urns], np.float64
        )
        self.roundings = 8 * self.degree + 2**self.degree

    def coefficients(self, boxes: Indices, unit: int, monomial: Indices) -> Floats:
        """[leaf, context, corner, term], on a simplex that holds the box's distributions."""
        low, high = np.moveaxis(boxes[:, :, self.coordinates], 3, 0)
        if self.has_rest:
            spare = unit - low.sum(axis=2, keepdims=True)
            spare = np.minimum(spare, (high - low).sum(axis=2, keepdims=True))
        else:
            low = np.maximum(low, unit - (high.sum(axis=2, keepdims=True) - high))
            spare = unit - low.sum(axis=2, keepdims=True)
        # Only a box with no distribution in it needs the clipping, and any bound holds for that.
        low, spare = np.minimum(low, unit) / unit, np.maximum(spare, 0) / unit
        table = np.stack([self._of_part(part, low, spare) for part in self.parts], axis=3)
        picked = self.part_of[monomial][:, None, None]
        return np.take_along_axis(table, picked, axis=3)

    def _of_part(self, part: tuple[int, ...], low: Floats, spare: Floats) -> Floats:
        """Each factor is its least probability, plus the spare mass if it draws its own vertex."""
        total = np.zeros((*low.shape[:2], self.corners))
        for drawn in np.ndindex(*(power + 1 for power in part)):
            probability = np.full(self.corners, 1 / math.perm(self.degree, sum(drawn)))
            term = np.ones_like(spare)
            for side, (power, hits) in enumerate(zip(part, drawn, strict=True)):
                falling = (self.urns[:, side, None] - np.arange(hits)).prod(axis=1)
                probability = probability * falling * math.comb(power, hits)
                term = math.prod([low[:, :, side, None]] * (power - hits) + [spare] * hits) * term
            total += probability * term
        return total
