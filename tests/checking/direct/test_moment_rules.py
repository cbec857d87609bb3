"""Models, facts, combinations and minors, each at the edge of what it proves."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from tests.checking.direct.forging import holds, ints, refused, setting
from tests.files import SAMPLES
from tests.moment_oracle import ones
from verilmdp import Claim, Mixture, Moments, Question, check_any, check_claim
from verilmdp.checking.moments import claims
from verilmdp.conventions.facts import Facts
from verilmdp.model.matching import Combination, Minor, Refutation, Square, Sum

HAIR = Fraction(1, 10**40)
MODEL = Mixture.of(["1/3", "2/3"], [{"x": {0: 0.9, 1: 0.1}}, {"x": {0: 0.3, 1: 0.7}}])
MEAN, SQUARE = Fraction(1, 2), Fraction(33, 100)
MOMENTS = ones({"x": MEAN, "xx": SQUARE})


def test_a_stored_claim_of_each_kind():
    assert len(check_any(SAMPLES / "moments-1.json", SAMPLES / "match-1.json").claims) == 5


def test_a_model_must_be_in_the_class_asked_for():
    thirds = Fraction(1, 3), Fraction(2, 3)
    for question in (Question(None), Question(2, 20, 6), Question(2, weights=thirds), Question(3)):
        assert holds(MOMENTS, question, MODEL)
    for question in (
        Question(1),
        Question(2, 5),
        Question(2, None, 4),
        Question(2, weights=thirds[::-1]),
        Question(2, weights=(0, 1)),
    ):
        with refused("the model is not a"):
            check_claim(MOMENTS, Claim(question, MODEL))
    assert holds(MOMENTS, Question(2, None, 3), replace(MODEL, shares=ints(2, 4)))
    partly = Mixture.of([0.5, 0.25, 0.25], [{"x": {0: p, 1: 1 - p}} for p in (0, 0.5, 1)])
    assert holds(MOMENTS, Question(3, 2, 4, tolerance=Fraction(1)), partly)
    for sizes in ((1, 4), (2, 2)):
        assert not holds(MOMENTS, Question(3, *sizes, tolerance=Fraction(1)), partly)


@pytest.mark.parametrize(
    "question",
    [
        Question(0),
        Question(2, 0),
        Question(2, None, 0),
        Question(2, 10 * 2**59),
        Question(2, weights=()),
        Question(3, weights=tuple(MODEL.weights)),
        Question(1, weights=tuple(MODEL.weights)),
    ],
)
def test_a_question_must_be_well_formed(question):
    with refused("must be an integer|one weight for each context"):
        check_claim(MOMENTS, Claim(question, MODEL))


@pytest.mark.parametrize(
    "change",
    [
        {"counts": ints([[11, 3], [-1, 7]])},
        {"counts": ints([[8, 3], [1, 7]])},
        {"counts": ints([[9, 3], [2, 7]])},
        {"counts": ints([[10], [0]])},
        {"counts": ints([[10, 10, 10], [0, 0, 0]])},
        {"counts": MODEL.counts.astype(float)},
        {"counts": MODEL.counts.astype(float), "shares": np.ones(2), "grid": 10.0},
        {"counts": ints([[0, 0], [0, 0]]), "grid": 0},
        {"shares": ints(2, -1)},
        {"shares": ints(0, 0)},
        {"shares": ints(), "counts": ints([[], []])},
        {"items": ("a",)},
        {"items": ("y",)},
        {"outcomes": ("1", "0")},
    ],
)
def test_a_model_must_consist_of_distributions(change):
    with refused("are not distributions|other items or outcomes"):
        check_claim(MOMENTS, Claim(Question(3, tolerance=Fraction(9)), replace(MODEL, **change)))


def test_a_model_may_have_chances_and_weights_of_zero():
    model = Mixture.of([1, 0], [{"x": {0: 0, 1: 1}}] * 2)
    assert holds(ones({"x": 1}), Question(2), model)


@pytest.mark.parametrize("few", [0, 200])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_tolerance_is_judged_exactly(few, sign):
    with setting(claims, "FEW_MOMENTS", few):
        for width in (Fraction(n, 997) for n in range(12)):
            for beyond in (0, HAIR, Fraction(1, 10)):
                value = SQUARE + sign * (width + beyond)
                moments = ones({"x": (MEAN, 0.1), "xx": (value, width)})
                assert claims.missed(moments, MODEL).tolist() == [1] * (beyond > 0)
    with refused(r"misses P\(x=1, x=1\), where it has 0.33"):
        check_claim(moments, Claim(Question(2), MODEL))


@pytest.mark.parametrize("value", [0, 1])
def test_floats_do_not_pass_a_false_moment_of_low_degree(value):
    with setting(claims, "FEW_MOMENTS", 0):
        assert not holds(ones({"x": (value, 0.1), "xx": SQUARE}), Question(2), MODEL)


def test_floats_pass_only_what_is_inside_by_the_stated_allowance():
    model, asked = Mixture.of([1], [{"x": {0: 0.5, 1: 0.5}}]), []
    allowance, exactly = Fraction(2 * 3 + 1 + 8, 2**52), Mixture.moments_at
    moments = ones({"x": (0.5, allowance), "xxx": (0.125, allowance * Fraction(101, 100))})

    def noting(self, letters):
        asked.extend(letters.tolist())
        return exactly(self, letters)

    with setting(claims, "FEW_MOMENTS", 0), setting(Mixture, "moments_at", noting):
        assert holds(moments, Question(1), model)
    assert asked == [[1, -1, -1]]


THREE = Moments.of(
    [([("x", "a")], 0.3, 0.1), ([("x", "b")], 0.05, 0.15), ([("x", "a"), ("y", "c")], 0.9, 0.25)],
    "abc",
)


@pytest.mark.parametrize(
    ("derivations", "key", "ends"),
    [
        ([], (), "1 1"),
        ([], (2,), "0 1"),
        ([], (0,), "0.2 0.4"),
        ([], (1,), "0 0.2"),
        ([], (0, 5), "0.65 1"),
        ([(Sum((), 0), 3)], (2,), "0.4 0.8"),
        ([(Sum((), 0), 1)], (0,), "0 1"),
        ([(Sum((), 0), 0)], (), "0.2 1"),
        ([(Sum((0,), 1), 0)], (0,), "0.65 1"),
        ([(Sum((0,), 0), 2)], (0, 1), "0 0.4"),
        ([(Sum((), 0), 3), (Sum((2,), 1), 1)], (2, 3), "0 0.8"),
    ],
)
def test_facts(derivations, key, ends):
    assert Facts(THREE, derivations).ends(key) == tuple(map(Fraction, ends.split()))


def test_a_member_is_bounded_by_both_ends_of_its_sum():
    facts = Facts(ones({"x": (0.5, 0.1), "xx": (0.2, 0.05)}), [(Sum((1,), 0), 1)])
    assert facts.ends((0, 1)) == (Fraction(15, 100), Fraction(45, 100))
    with refused("do not have"):
        facts.product((1,), (-1,))


def test_facts_about_some_letters():
    facts = Facts(THREE, [(Sum((), 0), 3), (Sum((), 0), 0), (Sum((2,), 1), 1)])
    assert facts.over([0, 2]) == [(0,), (2,)]
    assert facts.over([5, 0]) == [(0,), (0, 5)]


@pytest.mark.parametrize(
    ("identity", "member"),
    [(Sum((), 2), 1), (Sum((-1,), 0), 1), (Sum((6,), 0), 1), (Sum((), 0), -1), (Sum((), 0), 4)],
)
def test_a_derivation_must_name_what_exists(identity, member):
    with refused("do not have|no member"):
        Facts(THREE, [(identity, member)])


def test_a_sum_cannot_straddle_two_items():
    proof = Refutation(Combination(((Sum((), 0.5), -1),)), ((Sum((), 1), 1),))
    with pytest.raises(TypeError):
        holds(ones({"x": "1/4", "y": 1}), Question(1), proof)


@pytest.mark.parametrize("large", [np.int64(2**62), 1e308])
def test_a_combination_cannot_overflow(large):
    square, sums = Square((), (((), large), ((1,), -large))), ((Sum((), 0), large),) * 2
    opposite = ((Sum((), 0), -large),) * 2
    for combination in (Combination((), (square,)), Combination(opposite + sums)):
        assert not holds(ones({"x": 0, "xx": 0}), Question(2), Refutation(combination))


@pytest.mark.parametrize("beyond", [0, HAIR])
def test_a_combination_refutes_only_beyond_the_tolerances(beyond):
    width = Fraction(1, 100)
    variance = Square((3,), (((), Fraction(-1)), ((1,), Fraction(3))))
    moments = ones(
        {"y": (0.29, width), "xy": (0.21, width), "xxy": (Fraction(9, 100) - beyond, width)},
        items="xy",
    )
    assert holds(moments, Question(None), Refutation(Combination((), (variance,)))) == bool(beyond)
    for sign in (1, -1):
        value = Fraction(1, 2) + sign * (width + beyond)
        moments = Moments.of([([("x", 0)], 0.5), ([("x", 1)], value, width)])
        proof = Refutation(Combination(((Sum((), 0), Fraction(sign, 3)),)))
        assert holds(moments, Question(None), proof) == bool(beyond)


MINOR = Minor(((), (1,)), ((), (1,)), ints([33, -50], [-50, 100]), ints(2, 3))


@pytest.mark.parametrize("sign", [1, -1])
def test_a_minor_refutes_only_within_its_tolerance(sign):
    # The product is 8 times the identity, and its second row is the first to lose dominance.
    edge = Fraction(8 * 3, 100 * 2 + 150 * 3)
    minor = Refutation(replace(MINOR, inverse=sign * MINOR.inverse))
    assert holds(MOMENTS, Question(1, tolerance=edge - HAIR**9), minor)
    assert not holds(MOMENTS, Question(1, tolerance=edge), minor)


@pytest.mark.parametrize(
    ("contexts", "change", "reason"),
    [
        (2, {}, "more rows"),
        (3, {}, "more rows"),
        (None, {}, "more rows"),
        (1, {"scales": ints(1, -1)}, "scales positive"),
        (1, {"scales": ints(1, 0)}, "scales positive"),
        (1, {"scales": ints(1)}, "must be square"),
        (1, {"columns": ((), (1,), (0,))}, "must be square"),
        (1, {"inverse": ints([1, -2], [-1, 1])}, "not shown"),
        (1, {"inverse": ints([33, -50], [0, 0])}, "not shown"),
    ],
)
def test_forged_minors(contexts, change, reason):
    assert holds(MOMENTS, Question(1), Refutation(replace(MINOR, scales=ints(1, 1))))
    with refused(reason):
        check_claim(MOMENTS, Claim(Question(contexts), Refutation(replace(MINOR, **change))))


@pytest.mark.parametrize("small", [1.0, -1.0])
def test_a_float_multiplier_is_not_lost_beside_a_large_one(small):
    sums = tuple((Sum((), 0), multiplier) for multiplier in (1e30, small, -1e30))
    moments = Moments.of([([("x", 0)], 0.5), ([("x", 1)], 0.5)])
    assert not holds(moments, Question(1), Refutation(Combination(sums)))
