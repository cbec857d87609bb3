"""Each leaf of a tree passes just when a plain computation of its plane says so."""

import random
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import combinations_with_replacement, permutations, product
from math import ceil, floor, prod
from statistics import fmean

import numpy as np
import pytest

from tests.checking.direct.forging import floats, holds, ints, refused, setting
from tests.moment_oracle import ones
from verilmdp import Claim, Moments, Question, check_claim
from verilmdp.checking.moments import boxes
from verilmdp.model import limits
from verilmdp.model.matching import REAL_UNIT, Refutation, Sum, Tree

QUESTIONS = [
    Question(1),
    Question(2),
    Question(3, 6, 5),
    Question(2, 7),
    Question(2, None, 4),
    Question(3, 5, 8, weights=(Fraction(1, 5), Fraction(2, 5), Fraction(2, 5))),
]
# Of three outcomes each, the first item has all, the second two, and the third one.
ITEM_OUTCOMES = [4, 0, 1, 2, 3, 6]
# The fourth item tilts a plane at will: this moment is given as 1, with coefficients 0 to 1/6.
TILT = (9, 9, 10, 10)


def coefficients(box, unit, item, keys):
    """For each corner, each key's polar form at those vertices of the item's simplex."""
    own = {z: box[ITEM_OUTCOMES.index(z)] for z in ITEM_OUTCOMES if z // 3 == item}
    low = {z: ends[0] for z, ends in own.items()}
    if len(own) == 3:
        total = sum(high for _, high in own.values())
        low = {z: max(low[z], unit - total + own[z][1]) for z in own}
    spare = unit - sum(low.values())
    if len(own) < 3:
        spare = min(spare, sum(high - least for least, high in own.values()))
    vertices = [
        {z: (min(low[z], unit) + max(spare, 0) * (z == side)) / unit for z in own}
        for side in [*own, None][:3]
    ]
    parts = [[z for z in key if z in own] for key in keys]
    return [
        [
            fmean(prod(v[z] for v, z in zip(o, part, strict=False)) for o in permutations(corner))
            for part in parts
        ]
        for corner in combinations_with_replacement(vertices, max(map(len, parts)))
    ]


def least_tilt(question, box, keys, multipliers, need):
    """The multiplier of TILT above which the plane separates this box of each context."""
    tops = []
    for own in box:
        tables = (coefficients(own, question.grid or REAL_UNIT, item, keys) for item in range(3))
        tops.append(max(np.prod(rows, axis=0) @ multipliers for rows in product(*tables)))
    weights = np.array([own[-1] for own in box]) / (question.weight_grid or REAL_UNIT)
    low, high = -99.0, 99.0
    for _ in range(40):
        tilt = (low + high) / 2
        reach = (weights.T * np.add(tops, max(tilt / 6, 0))).max(axis=0).sum()
        low, high = (low, tilt) if reach < need + tilt else (tilt, high)
    return high


def halves(question, box, context, at, cut):
    step = bool(question.weight_grid if at == len(ITEM_OUTCOMES) else question.grid)
    below, above = [list(own) for own in box], [list(own) for own in box]
    for own in below:
        if own == box[context]:
            own[at] = own[at][0], min(own[at][1], cut)
    above[context][at] = max(box[context][at][0], cut + step), box[context][at][1]
    return below, above


@cache
def random_tree(seed):
    """Moments, a question, and a tree in which each leaf's plane just touches its box."""
    rng, question = random.Random(seed), QUESTIONS[seed % len(QUESTIONS)]
    unit, whole = question.grid or REAL_UNIT, question.weight_grid or REAL_UNIT
    ranges = [(floor(w * whole), ceil(w * whole)) for w in question.weights or ()]
    ranges = ranges or [(0, whole)] * question.contexts
    nodes = [[[(0, unit)] * len(ITEM_OUTCOMES) + [own] for own in ranges]]
    keys = [(), (0, 0, 1), (3, 3, 4)]
    keys += sorted({tuple(sorted(rng.sample(ITEM_OUTCOMES, rng.randint(1, 3)))) for _ in range(7)})
    values = [1] + [rng.randint(2, 8) / 10 for _ in keys[1:]]
    contexts, cuts, terms = [], [], []
    for box in nodes:
        if len(cuts) < 9 and (len(nodes) < 4 or rng.random() < 0.8):
            context = rng.randrange(question.contexts)
            at = rng.choice([seed % 6, seed % 6, 6, rng.randrange(7)])
            cut = int((whole if at == 6 else unit) * rng.uniform(0.1, 0.9))
            nodes += halves(question, box, context, at, cut)
            contexts.append(context)
            cuts.append((at, cut))
            continue
        c = [rng.uniform(-1, 1) * (rng.random() < 0.7) for _ in keys]
        need = c[0] + sum(m * v - abs(m) * 0.1 for m, v in zip(c[1:], values[1:], strict=True))
        tilt = least_tilt(question, box, keys, c, need)
        terms.append([(len(keys), tilt), *((at, m) for at, m in enumerate(c) if m)])
        contexts.append(-1)
    entries = [
        ([divmod(z, 3) for z in key], value, 0.1 * (key != TILT))
        for key, value in zip([*keys, TILT], [*values, 1], strict=True)
    ]
    monomial, multiplier = zip(*(term for own in terms for term in own), strict=True)
    tree = Tree(
        ints(*ITEM_OUTCOMES, 9, 10),
        (*keys, TILT),
        ints(*contexts),
        ints(*(at + 2 * (at == 6) for at, _ in cuts)),
        ints(*(cut for _, cut in cuts)),
        np.cumsum([0, *map(len, terms)]),
        ints(*monomial),
        floats(*multiplier),
    )
    return Moments.of(entries, range(3), range(4)), question, tree


@pytest.mark.parametrize("seed", range(6))
def test_each_leaf_turns_where_its_plane_touches_its_box(seed):
    moments, question, tree = random_tree(seed)
    tilts = tree.first_term[:-1]

    def claim(failing):
        multiplier = tree.multiplier.copy()
        multiplier[tilts] += np.where(np.arange(len(tilts)) == failing, -1e-7, 1e-7)
        return Claim(question, Refutation(replace(tree, multiplier=multiplier)))

    with (
        setting(limits, "BOX_CORNERS", 3000),
        setting(boxes, "NUMBERS_AT_ONCE", 10**7 * (seed != 2)),
    ):
        check_claim(moments, claim(None))
        for leaf in range(seed % 2, len(tilts), 2):
            with refused(f"leaf {leaf} may hold"):
                check_claim(moments, claim(leaf))


def leaf(letters, monomials, *multipliers):
    terms = ints(0, len(monomials)), np.arange(len(monomials)), floats(*multipliers)
    return Tree(ints(*letters), monomials, ints(-1), ints(), ints(), *terms)


@pytest.mark.parametrize("contexts", [None, 2])
def test_the_allowance_for_rounding(contexts):
    # The coefficients of x^2 (1 - x)^2 reach 1/6, which leaves 1/2 for each context.
    tree, count = leaf([0, 1], ((0, 0, 1, 1), (1,)), 3, -(2.0**-60)), contexts or 1
    allowance = 3 * (count + 1) * (2 + count + 8 * 4 + 2**4 + 8) * Fraction(1, 2**52)
    for beyond in (-2, 2):
        value = (Fraction(count, 2) + allowance + Fraction(beyond, 2**52)) / 3
        moments = Moments.of([([("x", 0), ("x", 0), ("x", 1), ("x", 1)], value)])
        assert holds(moments, Question(contexts), Refutation(tree)) == (beyond > 0)


@pytest.mark.parametrize("beyond", [0, 1])
def test_the_allowance_counts_the_longest_leaf_and_the_sizes_of_its_multipliers(beyond):
    # Both halves have a plane on x(1 - x), which reaches 1/2; the second adds terms that cancel.
    value = Fraction(1, 2) + Fraction(2 * (3 + 1 + 8 * 2 + 2**2 + 8) * 3 + beyond, 2**52)
    moments = Moments.of([([("x", 0), ("x", 1)], value)])
    cut = ints(0, -1, -1), ints(2), ints(0)
    terms = ints(0, 1, 4), ints(0, 0, 1, 1), floats(1, 1, 1, -1)
    tree = Tree(ints(0, 1), ((0, 1), ()), *cut, *terms)
    assert holds(moments, Question(1), Refutation(tree)) == bool(beyond)


def test_a_plane_that_only_touches_or_is_too_small_to_trust_is_no_proof():
    assert not holds(ones({"x": 1}), Question(None), Refutation(leaf([1], ((), (1,)), -1, 1)))
    moments = Moments.of([([("x", 0), ("x", 1)], 1)])
    for size in (1e-179, 1e-181):
        proof = Refutation(leaf([0, 1], ((0, 1),), size))
        assert holds(moments, Question(1), proof) == (size > 1e-180)


def test_a_cut_beyond_the_grid_leaves_no_chance_above_one():
    moments = Moments.of([([("x", 0), ("x", 1)], 1), ([("y", 1)], 1)])
    cut = ints(0, -1, -1), ints(2), ints(REAL_UNIT)
    terms = ints(0, 2, 4), ints(0, 1, 0, 1), floats(1, 1, 1, 1)
    assert holds(
        moments, Question(1, 2), Refutation(Tree(ints(0, 1, 3), ((0, 1), (3,)), *cut, *terms))
    )


def test_facts_that_contradict_each_other_do_not_overflow():
    moments = Moments.of([([("x", 0)], 1), ([("x", 1)], 1)])
    growth = (Sum((), 0), 0), (Sum((), 0), 1), (Sum((), 0), 2)
    proof = Refutation(leaf([0], ((),), 1), growth * 700)
    assert not holds(moments, Question(1), proof)


# With one context, x lies below 1/2 or above it, and neither side has these moments.
SPREAD = ones({"x": 0.5, "xx": 0.5, "y": 0.5})
SPLIT = Tree(
    ints(1),
    ((), (1,), (1, 1)),
    ints(0, -1, -1),
    ints(0),
    ints(REAL_UNIT // 2),
    ints(0, 2, 5),
    ints(1, 2, 0, 1, 2),
    floats(-1, 2, 1, -3, 2),
)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"letters": ints(1, 4)}, "letters.* out of range"),
        ({"letters": ints(1, 1)}, "repeat"),
        ({"letters": ints(3)}, "lack those of a monomial"),
        ({"context": ints(1, -1, -1)}, "context.* out of range"),
        ({"context": ints(0, -2, -1)}, "context.* out of range"),
        ({"context": ints(-1, 0, -1)}, "do not form a tree"),
        ({"context": ints(0, -1)}, "do not form a tree"),
        ({"context": ints(0, -1, -1, -1)}, "do not form a tree"),
        ({"coordinate": ints(2)}, "coordinate.* out of range"),
        ({"coordinate": ints(0, 0)}, "coordinate has 2 entries"),
        ({"cut": ints()}, "cut has 0 entries"),
        ({"monomial": ints(1, 2, 0, 1, 3)}, "monomial.* out of range"),
        ({"cut": ints(-1)}, "cut.* out of range"),
        ({"cut": ints(REAL_UNIT + 1)}, "cut.* out of range"),
        ({"cut": ints(REAL_UNIT)}, "leaf 0 may hold"),
        ({"monomial": ints(1, 2, 0, 1, -1)}, "monomial.* out of range"),
        ({"first_term": ints(0, 5)}, "first_term"),
        ({"first_term": ints(0, 0, 5)}, "leaf 0 has no multipliers"),
        ({"multiplier": floats(-1, 2, 1, -3, np.inf)}, "not a number"),
    ],
)
def test_forged_trees(change, reason):
    with refused(reason):
        check_claim(SPREAD, Claim(Question(1), Refutation(replace(SPLIT, **change))))


def test_a_tree_with_branches_proves_only_its_own_number_of_contexts():
    assert holds(SPREAD, Question(1), Refutation(SPLIT))
    assert not holds(SPREAD, Question(2), Refutation(SPLIT))
    with refused("needs a number of contexts"):
        check_claim(SPREAD, Claim(Question(None), Refutation(SPLIT)))


def test_a_node_cannot_be_its_own_child():
    nodes = {"context": ints(0, -1, -1, 0, -1), "coordinate": ints(0, 0), "cut": ints(5, 5)}
    tree = replace(SPLIT, **nodes, first_term=ints(0, 2, 4, 5))
    with refused("do not form a tree"):
        check_claim(SPREAD, Claim(Question(1), Refutation(tree)))


@pytest.mark.parametrize(
    ("key", "corners", "reason"),
    [
        ((1,) * 12, 13, "may hold"),
        ((1,) * 12, 12, "too often"),
        ((1,) * 13, 99, "too often"),
        ((1, 1, 3), 6, "may hold"),
        ((1, 1, 3), 5, "over 5 corners"),
    ],
)
def test_the_size_of_a_box_is_limited(key, corners, reason):
    with setting(limits, "BOX_CORNERS", corners), refused(reason):
        check_claim(SPREAD, Claim(Question(1), Refutation(leaf([1, 3], (key,), 1))))
