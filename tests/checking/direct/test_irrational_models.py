"""Number fields and enclosures: true claims by hand, and each way to make them false."""

from dataclasses import replace
from fractions import Fraction
from math import isqrt

import numpy as np
import pytest

from verilmdp import CertificateError, Mixture, Moments
from verilmdp.checking import check_claim
from verilmdp.model.irrational import INVERSE_UNIT, Algebraic, Enclosure, NumberField
from verilmdp.model.matching import Claim, Question

F, TINY = Fraction, Fraction(1, 10**30)


def ones(*values, item="x"):
    return [
        ([(item, 1)] * degree, *np.atleast_1d(np.array(value, object)))
        for degree, value in enumerate(values, 1)
        if value is not None
    ]


def around(square, sign=1, shift=0, width=TINY):
    """An interval around shift + sign * sqrt(square)."""
    root = shift + sign * F(isqrt(int(square * 10**80)), 10**40)
    return root - width, root + width


def field(polynomial, roots, *contexts):
    exact = [[list(map(F, entry)) for entry in context] for context in contexts]
    return NumberField(list(map(F, polynomial)), roots, exact)


def holds(moments, question, *fields):
    try:
        check_claim(Moments.of(moments), Claim(question, Algebraic(fields)))
    except CertificateError:
        return False
    return True


COIN, HALF = [[1, -1], [0, 1], ["1/2", 0]], F(1, 2)
NODES = [around(F(1, 12), sign, HALF) for sign in (-1, 1)]
GAUSS, UNIFORM = field(["1/6", -1, 1], NODES, COIN), ones("1/2", "1/3", "1/4")
ROOT = field(["-1/2", 0, 1], [around(HALF)], [[1, -1], [0, 1], [1, 0]])


def point(chance, weight):
    return field([-2, 1], [(F(2), F(2))], [[1 - F(chance)], [chance], [weight]])


def test_gausss_nodes_meet_the_moments_to_degree_3_alone():
    assert holds(UNIFORM, Question(2), GAUSS)
    assert holds(UNIFORM, Question(None), GAUSS)
    assert holds(UNIFORM, Question.of(2, weights=[0.5, 0.5]), GAUSS)
    assert holds(ones("1/2", "1/3", "1/4", "7/36"), Question(3), GAUSS)
    assert holds(ones("1/2", "1/3", "1/4", ("1/5", "1/180")), Question(2), GAUSS)
    assert not holds(ones("1/2", "1/3", "1/4", ("1/5", "1/181")), Question(2), GAUSS)
    for off in (TINY, -TINY):
        assert not holds(ones("1/2", "1/3", F(1, 4) + off), Question(2), GAUSS)


def test_four_nodes_need_all_of_newtons_identities():
    # The roots are 1/5, 1/3, 1/2 and 1, and a weight is in proportion to x.
    roots = [F(1, 5), F(1, 3), HALF, F(1)]
    polynomial, total = np.polynomial.polynomial.polyfromroots(np.array(roots, object)), sum(roots)
    model = field(
        polynomial, [(x, x) for x in roots], [[1, -1, 0, 0], [0, 1, 0, 0], [0, 1 / total, 0, 0]]
    )
    assert holds(
        ones(*(sum(x ** (k + 2) for x in roots) / total for k in range(7))), Question(4), model
    )


def test_two_items_with_three_outcomes():
    context = [[0, 1], ["1/2", "-1/2"], ["1/2", "-1/2"], [1, -1], [0, 0], [0, 1], ["1/2", 0]]
    moments = Moments.of(
        [([("x", 0), ("y", 2)], "1/3"), ([("x", 0), ("y", 0)], "1/6"), ([("y", 1)], 0)],
        outcomes=range(3),
    )
    check_claim(moments, Claim(Question(2), Algebraic([field(GAUSS.polynomial, NODES, context)])))
    for entry in (1, 3):
        wrong = [*context[:entry], ["1/2", "-1/4"], *context[entry + 1 :]]
        with pytest.raises(CertificateError, match="sum to 1"):
            check_claim(
                moments, Claim(Question(2), Algebraic([field(GAUSS.polynomial, NODES, wrong)]))
            )


@pytest.mark.parametrize(
    "question",
    [
        Question(1),
        Question(2, grid=6),
        Question(2, weight_grid=2),
        Question.of(2, weights=["1/3", "2/3"]),
    ],
)
def test_a_field_keeps_to_the_class(question):
    assert not holds(UNIFORM, question, GAUSS)


def test_fields_add_up_and_weights_may_come_in_any_order():
    parts = point(1, "3/4"), point(0, "1/4")
    assert holds(ones("3/4"), Question.of(2, weights=["1/4", "3/4"]), *parts)
    assert holds(ones("3/4"), Question.of(2, weights=["3/4", "1/4"]), *parts)
    assert not holds(ones("3/4"), Question(2), parts[0])
    assert not holds(ones("3/4"), Question(2), parts[0], point(0, "1/2"))
    assert not holds(ones("1/2"), Question(2), point(0, "-1/4"), point("2/5", "5/4"))
    assert not holds(ones(1), Question(2), point("3/2", "1/2"), point("1/2", "1/2"))
    assert not holds(ones(0), Question(None))


def test_one_root_meets_only_what_is_rational_or_has_room():
    assert holds(ones(None, "1/2"), Question(1), ROOT)
    assert holds(ones(("0.7", "0.0072"), "1/2"), Question(1), ROOT)
    assert not holds(ones(("0.7", "0.0071"), "1/2"), Question(1), ROOT)
    for end in ROOT.roots[0]:
        assert not holds(ones((end, TINY), "1/2"), Question(1), ROOT)
    pair = field(ROOT.polynomial, ROOT.roots, COIN, [[0, 1], [1, -1], ["1/2", 0]])
    assert holds(ones("1/2"), Question(2), pair)
    # Weights that sum to 1 at one end of the interval alone.
    assert not holds(
        ones(("0.7", 1)),
        Question(1),
        field(ROOT.polynomial, ROOT.roots, [*COIN[:2], [1 - ROOT.roots[0][0], 1]]),
    )


@pytest.mark.parametrize(
    ("width", "is_pinned"), [(F(1, 2 * 10**15), True), (F(1, 2 * 10**15) + TINY, False)]
)
def test_each_entry_is_pinned_down(width, is_pinned):
    assert (
        holds(ones(None, "1/2"), Question(1), replace(ROOT, roots=[around(HALF, width=width)]))
        == is_pinned
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"roots": [NODES[0], NODES[0]]},
        {"roots": [NODES[1], NODES[0]]},
        {"roots": [NODES[0][::-1], NODES[0][::-1]]},
        {"roots": [NODES[0], NODES[0][::-1]]},
        {"roots": [NODES[0], around(F(1, 12), 1, HALF + 3 * TINY)]},
        {"roots": [around(F(1, 12), -1, HALF - 3 * TINY), NODES[1]]},
        {"roots": []},
        {"roots": [*NODES, (F(1), F(1))]},
        {"roots": [NODES[0], tuple(map(float, NODES[1]))]},
        {"polynomial": [F(1, 3), F(-2), F(2)]},
        {"polynomial": [F(1, 6), -1, F(1)]},
        {"polynomial": [F(1)], "roots": [], "contexts": [[[], [], []]]},
        {"contexts": []},
        {"contexts": [GAUSS.contexts[0], [[F(1), F(0)], [F(0), F(0)]]]},
        {"polynomial": [F(1, 12), -HALF, HALF]},
        {"contexts": [GAUSS.contexts[0][:2]]},
        {"contexts": [[*GAUSS.contexts[0], [HALF, F(0)]]]},
        {"contexts": [[*GAUSS.contexts[0][:2], [HALF]]]},
        {"contexts": [[*GAUSS.contexts[0][:2], [0.5, F(0)]]]},
        {"contexts": [[[F(2), F(-1)], *GAUSS.contexts[0][1:]]]},
        {"contexts": [[[HALF + HALF, F(0)], *GAUSS.contexts[0][1:]]]},
    ],
)
def test_a_forged_field_is_refused(changes):
    assert not holds(ones(("1/2", 1)), Question(4), replace(GAUSS, **changes))


def test_one_root_cannot_count_twice():
    # With roots 1/4 and 9/4, both intervals touch the first, which would count for both.
    twice = field(["9/16", "-5/2", 1], [(F(1, 4) - TINY, F(1, 4)), (F(1, 4), F(1, 4) + TINY)], COIN)
    assert not holds(ones((1, 1)), Question(2), twice)
    cubic = field([0, 2, -3, 1], [(F(0), F(0)), (F(1), F(1))], [[1, 0, 0], [0, 0, 0], [1, 0, 0]])
    assert not holds(ones(0), Question(2), cubic)


NEAR_ROOT, RADIUS = F(isqrt(10**40 // 2), 10**20), F(1, 10**6)


def box(chance=NEAR_ROOT, radius=RADIUS, slope=2**0.5, **changes):
    """Around the solution of x^2 = 1/2."""
    centre = Mixture.of([1], [{"x": {0: 1 - chance, 1: chance}}])
    inverse = np.array([[round(INVERSE_UNIT / slope)]], object)
    return replace(Enclosure(centre, radius, np.array([1]), np.array([0]), inverse), **changes)


def encloses(enclosure, moments=None, question=None):
    try:
        check_claim(
            Moments.of(moments or ones(None, "1/2")), Claim(question or Question(1), enclosure)
        )
    except CertificateError:
        return False
    return True


def test_the_box_must_reach_the_solution():
    centre, near = box().centre.laws[0]["x"]["1"], F(1, 10**6)
    assert encloses(box())
    for side in (1, -1):
        assert encloses(box(centre + side * near * F(9999, 10000)))
        assert not encloses(box(centre + side * near * F(100001, 100000)))
        assert encloses(box(slope=2**0.5 * (1 + side * 0.4)))
    assert not encloses(box(slope=0.7))
    assert not encloses(box(slope=-(2**0.5)))
    assert not encloses(box(F(1, 10), inverse=np.array([[0]], object)))


def test_the_allowance_for_bending_is_exact():
    """The slope is 1 at 1/2, and the image is r^2 + 24 r^2."""
    moments = ones(None, "1/4")
    assert encloses(box(HALF, F(1, 25) - TINY, 1), moments)
    assert not encloses(box(HALF, F(1, 25), 1), moments)


def test_two_directions_that_share_an_entry():
    """With a linear moment for each of two outcomes, the image is 2 * 8 * 2 r^2 in each."""
    moments = Moments.of([([("x", 1)], "1/4"), ([("x", 2)], "1/4")], outcomes=range(3))
    centre = Mixture.of([1], [{"x": {0: "1/2", 1: "1/4", 2: "1/4"}}])
    swapped = np.array([[0, INVERSE_UNIT], [INVERSE_UNIT, 0]], object)
    enclosure = Enclosure(centre, F(1, 32) - TINY, np.array([2, 1]), np.array([0, 0]), swapped)
    check_claim(moments, Claim(Question(1), enclosure))
    for changes in (
        {"radius": F(1, 32)},
        {"inverse": swapped * [[1], [0]]},
        {"inverse": swapped * [[0], [1]]},
        {"inverse": abs(swapped) + swapped[::-1]},
    ):
        with pytest.raises(CertificateError, match="not shown"):
            check_claim(moments, Claim(Question(1), replace(enclosure, **changes)))
    mixing = np.array([[-1, 10], [10, -1]], object) * INVERSE_UNIT // 10
    with pytest.raises(CertificateError, match="not shown"):
        check_claim(
            moments, Claim(Question(1), replace(enclosure, radius=F(1, 39), inverse=mixing))
        )


def test_other_moments_need_room_for_the_whole_box():
    centre, radius = box().centre.laws[0]["x"]["1"], box().radius
    for side in (1, -1):
        assert encloses(box(), ones((centre + side * radius, 4 * radius), "1/2"))
        assert not encloses(box(), ones((centre + side * radius, 4 * radius - TINY), "1/2"))


def weights_box(**changes):
    """The weights of a coin that always wins and one that never does, beside a second item."""
    laws = [{"x": {0: 1 - x, 1: x}, "y": {0: "1/2", 1: "1/2"}} for x in (1, 0)]
    one = np.array([[INVERSE_UNIT]], object)
    found = Enclosure(
        Mixture.of(["1/3", "2/3"], laws), F(1, 100), np.array([8]), np.array([9]), one
    )
    return replace(found, **changes)


def test_a_direction_keeps_to_one_distribution_and_to_the_class():
    moments = [*ones("1/3"), ([("y", 1)], "1/2", "1/25")]
    assert encloses(weights_box(), moments, Question(2))
    assert not encloses(weights_box(), [*ones("1/3"), ([("y", 1)], "1/2", "1/26")], Question(2))
    for question in (
        Question(1),
        Question(2, grid=2),
        Question(2, weight_grid=3),
        Question.of(2, weights=["1/3", "2/3"]),
    ):
        assert not encloses(weights_box(), moments, question)
    assert encloses(box(), question=Question.of(1, weights=[1]))
    for lowered in (4, 5, 6, 7):
        assert not encloses(weights_box(lowered=np.array([lowered])), moments, Question(2))
    on_y = [([("x", 1)], "1/3", 1), ([("y", 1)], "1/2")]
    along = weights_box(raised=np.array([6]), inverse=np.array([[3 * INVERSE_UNIT]], object))
    fits = [
        encloses(replace(along, lowered=np.array([at]), radius=TINY), on_y, Question(2))
        for at in range(10)
    ]
    assert fits == [at == 4 for at in range(10)]


@pytest.mark.parametrize(
    "changes",
    [
        {"radius": F(0)},
        {"radius": F(-1, 10**6)},
        {"raised": np.array([-2])},
        {"raised": np.array([3])},
        {"lowered": np.array([-3])},
        {"lowered": np.array([3])},
        {"raised": np.array([1, 1])},
        {"lowered": np.array([0, 0])},
        {"inverse": np.array([[INVERSE_UNIT * 7 // 10]] * 2, object)},
    ],
)
def test_a_forged_box_is_refused(changes):
    assert not encloses(box(**changes))


def test_the_box_holds_only_distributions():
    radius = F(1, 100)
    for chance in (radius, 1 - radius):
        assert encloses(box(chance, radius, 1), ones(chance))
        assert not encloses(box(chance, radius + TINY, 1), ones(chance))


def test_every_pair_of_entries_as_a_direction():
    law = {item: {0: "1/2", 1: "1/2"} for item in "xyz"}
    moments = Moments.of([([("x", 1)], "1/2"), ([("y", 1)], "1/2"), ([("z", 1)], "1/2", 1)])
    centre, inverse = Mixture.of([0.5, 0.5], [law, law]), np.zeros((2, 2), object)

    def complaint(one, other, question=None):
        enclosure = Enclosure(centre, TINY, np.array([2, one]), np.array([0, other]), inverse)
        with pytest.raises(CertificateError) as refusal:
            check_claim(moments, Claim(question or Question(2), enclosure))
        return str(refusal.value)

    for one, other in np.ndindex(14, 14):
        is_same = one // 4 == other // 4 and (one % 2 == other % 2 or one >= 12)
        assert ("not shown" if is_same else "one distribution") in complaint(one, other)
    assert "holds more" in complaint(12, 13, Question.of(2, weights=[0.5, 0.5]))
    assert "out of range" in complaint(14, 13)
    assert "out of range" in complaint(13, 14)
    inverse = np.zeros((1, 2), object)
    assert "an inverse" in complaint(6, 4)


def test_the_entry_that_makes_up_for_a_direction_falls():
    assert encloses(box(1 - NEAR_ROOT, slope=-(2**0.5)), [([("x", 0)] * 2, "1/2")])


@pytest.mark.parametrize(("first_row", "radius"), [((4, 6), TINY), ((10, 5), F(1, 80))])
def test_the_image_is_bounded_row_by_row(first_row, radius):
    moments = Moments.of([([("x", 1)], "1/4"), ([("x", 2)], "1/4")], outcomes=range(3))
    centre = Mixture.of([1], [{"x": {0: "1/2", 1: "1/4", 2: "1/4"}}])
    inverse = np.array([first_row, (0, 10)], object) * INVERSE_UNIT // 10
    enclosure = Enclosure(centre, radius, np.array([1, 2]), np.array([0, 0]), inverse)
    with pytest.raises(CertificateError, match="not shown"):
        check_claim(moments, Claim(Question(1), enclosure))


def test_an_item_with_one_outcome_has_it_for_certain():
    moments = Moments.of([([("x", 0)], 1, 1)], outcomes=[0])
    with pytest.raises(CertificateError, match="sum to 1"):
        check_claim(
            moments, Claim(Question(1), Algebraic([field([0, 1], [(F(0), F(0))], [["1/2"], [1]])]))
        )
