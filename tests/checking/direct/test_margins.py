"""Each allowance for rounding is there, points outward, and has the size that the docs state."""

from dataclasses import replace
from fractions import Fraction
from functools import cache
from math import inf

import numpy as np
import pytest

from tests.checking.direct.forging import floats, forged, ints, one_step_plan, refused, stored
from verilmdp import check, from_arrays
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions.exact_beliefs import bounds_by_points
from verilmdp.conventions.integers import IntegerModel
from verilmdp.conventions.rounding import down, shares, up
from verilmdp.model.certificate import Expansion, Interpolations, Opening, Points

# As if an action had 2^32 edges: then an allowance stands far above the rounding itself.
VALUE, REGRET = 2.0**-20, 2.0**-19


def widened(model):
    return replace(model, edges=replace(model.edges, widest=2**32))


def bandit(rewards, **options):
    """One state, and two equally likely contexts."""
    by_context = np.array(rewards)[:, None]
    return widened(from_arrays([[[1], [1]]], by_context, [1], rewards_observed=False, **options))


ENDLESS = bandit([[3, 1], [1, 3]], discount="3/4")


def assert_turns_at(limit, plan_for, reason, model=ENDLESS, allowed=-1):
    """Claims pass just to the allowed side of the limit, and fail just to the other."""
    step = allowed * abs(limit) * 1e-9
    check(model, plan_for(limit + step))
    with refused(reason):
        check(model, plan_for(limit - step))


def near(number):
    return pytest.approx(number, rel=1e-11, abs=0)


def test_the_sizes():
    assert shares(stored()[0]) == ((3 + 8) * 2.0**-52, (3 * 2 + 8) * 2.0**-52)
    assert up(floats(4, -4, 0), 0.25).tolist() == [5, -3, 1e-180]
    assert down(floats(4, -4, 0), 0.25).tolist() == [3, -5, -1e-180]


def test_the_extreme_numbers_that_are_allowed():
    points = Points(ints(0), floats([1e-100], [1]), floats(0))
    assert check(ENDLESS, one_step_plan(ENDLESS, -1e120, 1e120, points=points)).upper > 1e120


def test_a_claim_that_only_rounding_supports_is_refused():
    # The float nearest to 1/10 is above it, and the one nearest to 3/10 is below it.
    for reward, claims, reason in ((0.1, (0.1, 1), "too much"), (0.3, (0, 0.3), "below")):
        model = from_arrays([[[1]]], [[reward]], [1], horizon=1)
        with refused(reason):
            check(model, one_step_plan(model, *claims))


def test_values_and_ceilings():
    least, most = 1 - VALUE, 1 + VALUE
    value, ceiling = least / (1 - 0.75 * least), 3 * most / (1 - 0.75 * most)
    assert_turns_at(value, lambda v: one_step_plan(ENDLESS, v, 13), "claims too much")
    assert_turns_at(ceiling, lambda c: one_step_plan(ENDLESS, 0, c), "is below", allowed=1)


def with_point(regret, cover=0.5, opening=0.25, **changes):
    """Each action costs (1, 3) or (3, 1) against the ceiling 16."""
    return one_step_plan(
        ENDLESS,
        floats([3], [2]),
        16,
        points=Points(ints(0), np.ones((2, 1)), floats(regret)),
        covers=Interpolations(
            ints(0, 0), ints(0, 1), ints(0, 0), ints(0, 1, 2), ints(0, 0), floats(cover, cover)
        ),
        opening=Opening(ints(0), floats(opening)),
        **changes,
    )


def test_regrets_and_fits():
    cost = 32 - (4 + 24) * (1 + VALUE)
    assert_turns_at(cost * (1 - REGRET) / (1 - (1 - REGRET) / 2), with_point, "more regret")
    assert_turns_at(0.75 / (1 + REGRET), lambda w: with_point(1, cover=w), "cover 0 does not fit")
    assert_turns_at(0.5 / (1 + REGRET), lambda w: with_point(1, opening=w), "opening .* not fit")


def test_the_bounds_of_each_objective():
    least, most = 1 - VALUE, 1 + VALUE
    upper = 16 * most**2 - 0.25 * 7 * least
    mean, worst, regret = (
        check(ENDLESS, with_point(7, opening=0.25, objective=objective, prior=ints(1, 1)))
        for objective in ("mean", "worst", "regret")
    )
    assert (mean.lower, mean.upper) == (near(2.5 * least**2), near(upper))
    assert (worst.lower, worst.upper) == (near(2 * least), near(upper))
    assert (regret.lower, regret.upper) == (0, near((16 * most - 2 * least) * most))
    told = (16 * least - 4 * (16 - 15 * least) * most) * least**2
    regret = check(ENDLESS, with_point(15, 0.749, 0.499, objective="regret", prior=ints(1, 1)))
    assert regret.lower == near(told - 16 * most**2 + 0.499 * 15 * least)


def test_a_contexts_optimum_is_bounded_by_its_worst_cell_at_every_step():
    model, plan = stored()
    rise = floats(9, 3, 2, 1)[plan.ceilings.layer]
    higher = forged(plan, "ceilings.value", lambda a: a + rise).ceilings
    best = ProvedQmdp(model, plan.ceilings).at_most()
    assert ProvedQmdp(model, higher).at_least() == near(best + 9 - 4 * 6)


@cache
def many_small_terms(sign, count, of_contexts):
    """Added one by one to the first reward, each of the others would be rounded away."""
    rewards = floats(sign, *[-sign * 5e-17] * (count - 1))[:, None]
    if of_contexts:
        return from_arrays([[[1]]], rewards[:, None], [1], horizon=1, rewards_observed=False)
    moves = np.eye(count, dtype=int)[[0] * count, None]
    return from_arrays(moves, rewards, [f"1/{count}"] * count, horizon=1)


@pytest.mark.parametrize("of_contexts", [False, True])
@pytest.mark.parametrize("sign", [1, -1])
def test_many_small_terms_are_not_lost(sign, of_contexts):
    model = many_small_terms(sign, count := 256, of_contexts)
    claims = model.edges.reward[:, model.menu[0, :, 0]]
    proved = check(model, one_step_plan(model, down(claims, 3e-15), up(claims, 3e-15)))
    assert proved.lower <= (sign - Fraction(sign * (count - 1) * 5, 10**17)) / count <= proved.upper


def test_the_least_regret_is_summed_exactly_and_rounded_down():
    count, rewards = 64, [[[1, 0]], [[0, 1]], *[[[-5e-17] * 2]] * 62]
    model = from_arrays([[[1], [1]]], rewards, [1], horizon=1, rewards_observed=False)
    points = Points(ints(0), np.ones((count, 1)), floats(0.9))
    best = up(floats(*rewards).max(axis=2), 3e-15)
    opening, prior = Opening(ints(0), floats(0.9 / count)), np.ones(count, np.int64)
    plan = one_step_plan(model, -1, best, points=points, opening=opening, prior=prior)
    told = down(ProvedQmdp(model, plan.ceilings).at_least(), shares(model).value) / count
    least = sum(map(Fraction, told)) - Fraction(check(model, plan).upper)
    assert check(model, replace(plan, objective="regret")).lower == np.nextafter(float(least), 0)


def test_a_bound_from_a_point():
    scale, whole = 10**15, IntegerModel(bandit([[3, 1], [1, 3]], horizon=1))
    belief = np.array([[scale, 3 * scale]], object)
    found = bounds_by_points(whole, 0, belief, floats([8, 4]), floats([0.5, 0.75]), floats([2, 6]))
    for bound, loss in zip(found[0], (2, 6), strict=True):
        expected = (5 * (1 + REGRET) - 0.5 * (1 - REGRET) * loss) * (1 + REGRET)
        assert bound == near(4 * scale * expected)


def test_a_chance_too_small_to_trust_gives_no_room():
    whole, belief = IntegerModel(bandit([[3, 1], [1, 3]], horizon=1)), np.array([[1, 10**101]])
    found = bounds_by_points(whole, 0, belief, floats([1, 1]), floats([1e-100, 1]), floats([1, 1]))
    assert min(found[0]) == near(10**101 * (1 + REGRET) ** 2)


@pytest.mark.parametrize("text", ["1/3", "-1/3", "0.1", "0.3", "0.5", Fraction(0.1), Fraction(0.3)])
def test_an_exact_value_lies_between_its_floats_and_between_their_decimals(text):
    model, value = from_arrays([[[1]]], [[text]], [1], horizon=1), Fraction(text)
    proved = check(model, one_step_plan(model, -1, 1, exact=Expansion(ints(-1), ints())))
    assert proved.exact == value
    for bound, towards in ((proved.lower, -inf), (proved.upper, inf)):
        steps = np.nextafter(np.nextafter(float(value), towards), towards)
        assert bound == (value if text == "0.5" else steps)
    assert Fraction(repr(proved.lower)) <= value <= Fraction(repr(proved.upper))
