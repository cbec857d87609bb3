"""Each rule of the checker refuses a forgery that is aimed at it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files import CASES, TWO_DRUGS, two_drugs
from verilmdp import CertificateError, check, from_arrays, read_model, solve
from verilmdp.checking.common import sums
from verilmdp.checking.rounding import down, up
from verilmdp.model.certificate import Ceilings, Covers, Opening, Points


@pytest.fixture(scope="module")
def model():
    return read_model(TWO_DRUGS)


@pytest.fixture(scope="module")
def plan(model):
    return replace(solve(model, gap=0).certificate, lower=-np.inf, upper=np.inf)


def forged(plan, path, change):
    """The plan with the array at "part.name" passed through `change`."""
    part, _, name = path.rpartition(".")
    holder = getattr(plan, part) if part else plan
    holder = replace(holder, **{name: change(getattr(holder, name).copy())})
    return replace(plan, **{part: holder}) if part else holder


def put(index, value):
    def change(array):
        array[index] = value
        return array

    return change


@pytest.mark.parametrize(
    ("path", "change", "reason"),
    [
        ("values", lambda a: a + 1e-12, "claims too much"),
        ("values", put((0, 0), np.nan), "not a number"),
        ("values", lambda a: a[:1], "shape"),
        ("policy.action", lambda a: 1 - a, "claims too much"),
        ("policy.action", put(0, -1), "out of range"),
        ("policy.layer", put(-1, 4), "past the horizon"),
        ("policy.link_node", put(-1, 0), "does not lead to the next step"),
        ("policy.link_node", lambda a: a[[1, 0, *range(2, len(a))]], "state observed"),
        ("policy.link_observation", lambda a: 1 - a, "state observed"),
        ("policy.first_link", put(1, 1), "one link for each observation"),
        ("policy.first_link", put(1, 5), "must rise"),
        ("policy.entry", lambda a: a[:0], "entry_share"),
        ("policy.entry", put(0, 1), "not a node of the first step"),
        ("ceilings.value", lambda a: a - 1e-12, "below what an action earns"),
        ("ceilings.value", put((0, 0), np.inf), "not a number"),
        ("ceilings.state", put(-1, 0), "has no ceiling"),
        ("ceilings.state", put(0, 1), "start state number 0 has no ceiling"),
        ("points.regret", lambda a: a * put(0, 1 + 1e-9)(np.ones(len(a))), "more regret"),
        ("points.regret", put(0, np.nan), "not a number"),
        ("points.regret", put(1, -1), "must be 0, or from"),
        ("points.belief", put((0, 1), -0.1), "must be 0, or from"),
        ("points.belief", put((0, 1), 1e-200), "must be 0, or from"),
        ("covers.weight", lambda a: a * (1 + 1e-9), "does not fit"),
        ("covers.weight", put(0, -0.5), "must be 0, or from"),
        ("covers.weight", lambda a: a * 0, "more regret"),
        ("covers.point", put(0, 0), "point of another cell"),
        ("covers.outcome", lambda a: a * 0, "covers repeat"),
        ("covers.outcome", put(-1, 2), "out of range"),
        ("opening.weight", lambda a: a * (1 + 1e-9), "does not fit"),
        ("opening.weight", lambda a: -a, "must be 0, or from"),
        ("opening.point", put(0, 1), "not a point of the first step"),
    ],
)
def test_forgery(model, plan, path, change, reason):
    check(model, plan)
    with pytest.raises(CertificateError, match=reason):
        check(model, forged(plan, path, change))


@pytest.mark.parametrize("claim", [{"lower": 2.34}, {"upper": 2.33}, {"lower": np.nan}])
def test_stated_bounds_must_follow(model, plan, claim):
    with pytest.raises(CertificateError, match="it states"):
        check(model, replace(plan, **claim))


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"horizon": 5}, "horizon 4"),
        ({"discount": 0.99}, "discount 0.99"),
        ({"rewards_observed": True}, "rewards observed"),
        ({"states": ["well", "ill"]}, "other states"),
        ({"actions": ["new drug", "old drug"]}, "other actions"),
        ({"contexts": {"resistant": 0.5, "responder": 0.5}}, "other contexts"),
        ({"contexts": {"responder": 0.1, "resistant": 0.9}}, "does not fit"),
        ({"terminal": [{"value": 1}]}, "below what an action earns"),
        ({"terminal": [{"value": -1}]}, "claims too much"),
        ({"transitions": two_drugs()["transitions"][:1]}, "not available"),
    ],
)
def test_another_model(load, plan, changes, reason):
    with pytest.raises(CertificateError, match=reason):
        check(load(two_drugs(**changes)), plan)


def test_a_policy_that_expects_other_rewards_is_refused():
    model = read_model(CASES / "mixed-2.json")
    plan = solve(model).certificate
    policy = replace(plan.policy, observations=plan.policy.observations[::-1])
    with pytest.raises(CertificateError, match="other observations"):
        check(model, replace(plan, policy=policy))


def ints(*numbers):
    return np.array(numbers, dtype=np.int64)


def test_an_empty_belief_cannot_vouch_for_itself_round_a_cycle():
    model = from_arrays([[[1]]], [[1]], [1], discount=0.5)
    plan = replace(
        solve(model).certificate,
        points=Points(ints(0), np.zeros((1, 1)), np.ones(1)),
        covers=Covers(ints(0), ints(0), ints(0), ints(0, 1), ints(0), np.array([1.5])),
        opening=Opening(ints(0), np.ones(1)),
    )
    with pytest.raises(CertificateError, match="empty belief"):
        check(model, plan)


def test_a_cover_cannot_borrow_the_next_actions_edge():
    transitions = [[[1, 0], [0.5, 0.5]], [[0, 1], [0, 1]]]
    model = from_arrays(transitions, [[0]], [1, 0], discount=0.5)
    covers = Covers(ints(0), ints(0), ints(1), ints(0, 1), ints(0), np.array([0.1]))
    with pytest.raises(CertificateError, match="no edge of the model"):
        check(model, replace(solve(model).certificate, covers=covers))


def test_a_group_cannot_have_more_terms_than_the_rounding_allows_for(model, plan):
    with pytest.raises(CertificateError, match="too many terms"):
        check(model, replace(plan, opening=Opening(ints(0, 0, 0), np.full(3, 0.1))))


def test_a_cell_with_no_action_is_refused():
    model = from_arrays([[[1, 0]], [[0, 0]]], [[1]], [1, 0], horizon=1, available=[[1], [0]])
    ceilings = Ceilings(ints(0, 0), ints(0, 1), np.array([[2.0, 0.0]]))
    with pytest.raises(CertificateError, match="cell 1 has no action"):
        check(model, replace(solve(model).certificate, ceilings=ceilings))


@given(st.lists(st.tuples(st.fractions(0, 1), st.floats(-1e120, 1e120)), min_size=1, max_size=30))
def test_rounding_outward_encloses_the_exact_sum(terms):
    share = (len(terms) + 8) * 2.0**-52
    chances, values = np.array([[float(p), v] for p, v in terms]).T
    low, high = (
        move(np.zeros(1), share) + sums(ints(*[0] * len(terms)), chances * move(values, share), 1)
        for move in (down, up)
    )
    assert low.item() <= sum(p * Fraction(v) for p, v in terms) <= high.item()


def test_a_claim_that_only_rounding_supports_is_refused():
    # The float nearest to 1/10 is above it, and the one nearest to 3/10 is below it.
    for reward, path, reason in ((0.1, "values", "too much"), (0.3, "ceilings.value", "below")):
        model = from_arrays([[[1]]], [[reward]], [1], horizon=1)
        with pytest.raises(CertificateError, match=reason):
            check(model, forged(solve(model).certificate, path, put((0, 0), reward)))
