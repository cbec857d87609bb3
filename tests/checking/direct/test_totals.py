"""Claims about undiscounted totals, true and forged."""

from dataclasses import replace

import numpy as np
import pytest

from tests.checking.direct.forging import floats, ints, one_step_plan
from verilmdp import CertificateError, from_arrays
from verilmdp.checking import check, check_values, full_information_bounds
from verilmdp.conventions.rounding import LARGEST, shares, up
from verilmdp.model.certificate import Expansion, Opening, Points

A_BIT = 1e-9
NOWHERE = LARGEST


def sure(*after, paid=0, **options):
    """From [context, state, action] the next states."""
    after = np.array(after)
    states = after.shape[1]
    rewards = np.zeros(after.shape) + paid
    options = {"rewards_observed": False, **options}
    return from_arrays(np.eye(states)[after], rewards, np.eye(states)[0], **options)


def proved(model, values, ceilings, **changes):
    bounds = check(model, one_step_plan(model, values, ceilings, **changes))
    return bounds.lower, bounds.upper, bounds.exact


def refused(message, *given, **changes):
    with pytest.raises(CertificateError, match=message):
        proved(*given, **changes)


WAIT_OR_GO, GO_OR_WAIT = [[0, 1], [1, 1]], [[1, 0], [1, 1]]
TOP = [1.5, 1.25, 0]


@pytest.mark.parametrize("claim", [1, 0.5, 1e-100])
def test_a_policy_that_loops_for_ever_is_not_credited_with_the_goal(claim):
    model = sure(WAIT_OR_GO, reach=1)
    refused("node 0 claims too much", model, [claim, 0.9, 0], TOP)
    assert proved(model, [0, 0.9, 0], TOP) == (0, 1, None)


def test_the_end_is_not_credited_with_anything():
    refused("node 2 claims too much", sure(GO_OR_WAIT, reach=1), [0.5, 0.9, 1e-50], TOP)


def test_a_positive_claim_at_every_node_proves_exactly_1():
    model = sure(GO_OR_WAIT, reach=1)
    assert proved(model, [0.1, 0.2, 0], TOP) == (1, 1, 1)
    assert proved(model, [0, 0.2, 0], TOP) == (0, 1, None)
    total = sure(GO_OR_WAIT, paid=[[1, 0], [0, 0]])
    assert proved(total, [0.5, 0], [1.5, 0]) == (pytest.approx(0.5), pytest.approx(1.5), None)


def test_exactly_1_is_for_the_contexts_that_count():
    model = sure(GO_OR_WAIT, WAIT_OR_GO, reach=1, weights=[1, 0])
    values = [[0.1, 0.2, 0], [0, -NOWHERE, -NOWHERE]]
    assert proved(model, values, TOP) == (1, 1, 1)
    assert proved(model, values, TOP, objective="worst", prior=ints(1, 0)) == (0, 1, None)
    values[1][0] = -NOWHERE
    assert proved(model, values, TOP) == (1, 1, 1)
    refused("claims no value", model, values, TOP, objective="worst", prior=ints(1, 0))


def test_signs_prove_exactly_0():
    model = sure([[0, 0], [1, 1]], [[1, 1], [1, 1]], reach=1, weights=[1, 0])
    assert proved(model, [0, -NOWHERE, -NOWHERE] * np.c_[[1, 0]], [[0, NOWHERE, NOWHERE], TOP]) == (
        0,
        0,
        0,
    )
    assert proved(model, 0, [[0.25, 1.25, 0], TOP])[1] == pytest.approx(0.25)
    least = sure(WAIT_OR_GO, reach=1, minimize=True)
    assert proved(least, [0, -2, 0], [0, -0.5, 0]) == (0, 0, 0)
    assert proved(least, [-0.25, -2, 0], [0, -0.5, 0]) == (0, pytest.approx(0.25), None)
    assert proved(least, [-2, -2, 0], [0.5, -0.5, 0]) == (0, 1, None)


def test_a_cycle_that_pays_has_no_upper_bound():
    model = sure(WAIT_OR_GO, paid=[[1e-30, 0], [0, 0]])
    refused("step-state 0 is below", model, 0, [1e6, 0])
    refused("step-state 0 is below", sure(WAIT_OR_GO, reach=1), 0, [1.2, 1.25, 0])
    refused("step-state 1 is below", sure(WAIT_OR_GO, reach=1), 0, [1, 1, 0])


def test_a_cycle_that_costs_has_no_lower_bound():
    model = sure(WAIT_OR_GO, paid=[[-1e-30, 0], [0, 0]])
    refused("node 0 claims too much", model, [-1e6, 0], 0)
    free = sure(GO_OR_WAIT)
    refused("node 0 claims too much", free, [-1, -2], 0)
    assert proved(free, [-1, -1], 0)[0] == pytest.approx(-1)


COSTS = {"paid": [[1, 0], [0, 0]], "minimize": True}


def test_waiting_for_ever_counts_unless_the_goal_must_be_reached():
    refused("step-state 0 is below", sure(GO_OR_WAIT, **COSTS), [-2, 0], [-0.5, 0])
    model = sure(GO_OR_WAIT, until=1, **COSTS)
    found = proved(model, [-2, -A_BIT, 0], [-0.5, 0, 0])
    assert found == (pytest.approx(0.5), pytest.approx(2), None)
    refused("step-state 2 is below", model, [-2, -A_BIT, 0], [-1.5, -1, -1])
    waiting = sure(WAIT_OR_GO, until=1)
    for claim in (0, -1):
        refused("node 0 claims too much", waiting, [claim, -A_BIT, 0], 0)


def test_nothing_may_rest_on_a_missing_claim():
    model = sure(GO_OR_WAIT, paid=[[1e-20, 0], [0, 0]])
    rare = from_arrays([[[0, 1, 1e-130]], [[0, 1, 0]], [[0, 0, 1]]], [[0]], [1, 0, 0])
    refused("node 0 claims too much", rare, [-1, 0, -NOWHERE], 0)
    refused("can be reached has no QMDP value", rare, -1, [1, 0, NOWHERE])
    refused("context 0 has no QMDP value", model, 0, [NOWHERE, 0])
    refused("claims no value", model, [-NOWHERE, 0], [1, 0])
    plan = one_step_plan(model, 0, [1, 0])
    short = replace(plan.ceilings, layer=ints(0), state=ints(0), value=floats([1]))
    with pytest.raises(CertificateError, match="can be reached has no QMDP value"):
        check(model, replace(plan, ceilings=short))
    assert check_values(model, plan.policy, floats([-NOWHERE, 0])) == [-np.inf]


def risky(first=(0, 0.5, 0.5, 0)):
    """State 1 is the goal, and state 2 a trap that pays. Going by state 3 is safe."""
    moves = np.eye(4)[[[0, 3], [1, 1], [2, 2], [1, 1]]]
    moves[0, 0] = first
    return from_arrays(moves, [[0], [0], [1], [0]], [1, 0, 0, 0], until=1)


def test_only_a_state_that_must_miss_the_goal_is_excused():
    model, values = risky((0, 1, 0, 0)), [-2, -1, -NOWHERE, -2, 0]
    assert proved(model, values, [0, 0, -NOWHERE, 0, 0])[1] == 0
    for state in (0, 1, 3, 4):
        ceilings = np.where(np.isin(range(5), [2, state]), -NOWHERE, 0)
        refused(f"step-state {state} is not one from which", model, values, ceilings)
    refused("step-state 0 is not one from", model, values, [-NOWHERE, 0, -NOWHERE, -NOWHERE, 0])
    refused("is not one from which", sure([[0], [1]]), 0, [0, -NOWHERE])


def test_a_state_that_only_may_reach_the_goal_is_excused():
    moves = np.eye(4)[[[1, 3], [1, 1], [2, 2], [1, 1]]]
    moves[3] = 0, 0.5, 0.5, 0
    model = from_arrays(moves, [[0], [0], [0], [5]], [1, 0, 0, 0], until=1)
    values = [-2, -1, -NOWHERE, -NOWHERE, 0]
    assert proved(model, values, [0, 0, -NOWHERE, -NOWHERE, 0])[1] == 0


def test_a_trap_that_pays_does_not_pass_for_the_goal():
    refused("node 2 claims a value", risky(), [1, -1, 9, -2, 0], [0, 0, -NOWHERE, 0, 0])


def guessing(wait=(0, 0), **options):
    """Wait, or pick a door: state 1 pays 1 on the way to state 2."""
    paid = [[0], [1], [0]]
    rest = [[2] * 3, [2] * 3]
    return sure([[wait[0], 1, 2], *rest], [[wait[1], 2, 1], *rest], paid=paid, **options)


def with_regret(model, regret, belief=(0.5, 0.5), ceilings=(1.5, 1.25, 0), values=0):
    points = Points(ints(0), floats(*belief)[:, None], floats(regret))
    opening = Opening(ints(0), floats(0.5 / max(belief) - A_BIT))
    return proved(model, values, ceilings, points=points, opening=opening)[1]


def test_waiting_that_tells_nothing_keeps_the_regret():
    assert with_regret(guessing(), 0.8) == pytest.approx(0.7)
    with pytest.raises(CertificateError, match="point 0 claims more regret"):
        with_regret(guessing(), 0.9)


def test_waiting_that_tells_the_context_does_not():
    moves = np.eye(3)[[[[0, 1, 2], [2] * 3, [2] * 3], [[0, 2, 1], [2] * 3, [2] * 3]]]
    rewards = np.zeros((2, 3, 3, 3))
    rewards[..., 1], rewards[:, 1], rewards[1, 0, 0] = 1, (0, 0, 1), (0.5, 0, 0.5)

    def model(observed):
        given = {"reward_values": [-1, 0, 1], "rewards_observed": observed}
        return from_arrays(moves, rewards, [1, 0, 0], **given)

    assert with_regret(model(False), 0.5) == pytest.approx(1)
    with pytest.raises(CertificateError, match="point 0 claims more regret"):
        with_regret(model(True), 0.5)


def wandering(first, second):
    """Two states lead to each other, and either door is costly in one context."""
    paid = np.zeros((2, 3, 3))
    paid[0, :2, 1] = paid[1, :2, 2] = -1
    return [[first, 2, 2], [0, 2, 2], [2] * 3], [[second, 2, 2], [0, 2, 2], [2] * 3], paid


@pytest.mark.parametrize(
    ("second", "until", "regrets", "beliefs", "holds"),
    [
        (1, 2, (0.4, 0.4), [[0.5, 0.5], [0.5, 0.5]], True),
        (1, None, (0.4, 0.4), [[0.5, 0.5], [0.5, 0.5]], False),
        (1, 2, (0.4, 0.3), [[0.5, 0.5], [0.5, 0.5]], False),
        (1, 2, (0.4, 0.4), [[0.5, 0.5], [0.5, 0.45]], False),
        (0, 2, (0.4, 0.4), [[0.5, 0.5], [0.5, 0.5]], False),
    ],
)
def test_a_cycle_keeps_a_regret_only_whole(second, until, regrets, beliefs, holds):
    *after, paid = wandering(1, second)
    model = sure(*after, paid=paid, until=until)
    plan = one_step_plan(model, -NOWHERE, 0)
    policy = replace(plan.policy, action=1 + 0 * plan.policy.action)
    if until:
        policy = replace(policy, action=ints(1, 1, 0, 0))
    edge = model.edges.of(model.menu[0, policy.state, policy.action])[1]
    policy = replace(
        policy,
        first_link=np.arange(len(edge) + 1),
        link_observation=model.edges.observation[edge],
        link_node=model.edges.target[edge],
    )
    plan = replace(
        plan,
        policy=policy,
        values=plan.values * 0 + [-3, -3, -1, 0][: len(policy)],
        points=Points(ints(0, 1), floats(*beliefs), floats(*regrets)),
        opening=Opening(ints(0), floats(1 - A_BIT)),
    )
    if holds:
        assert check(model, plan).upper == pytest.approx(-0.4)
    else:
        with pytest.raises(CertificateError, match="claims more regret"):
            check(model, plan)


def test_what_needs_a_discount_is_refused():
    model = sure(GO_OR_WAIT)
    refused("need a horizon or a discount", model, 0, 0, objective="regret", prior=ints(1))
    for part in ("grid", "exact"):
        refused("need a horizon or a discount", model, 0, 0, **{part: object()})
    with pytest.raises(ValueError, match="needs a horizon"):
        full_information_bounds(model, one_step_plan(model, 0, 0))


def test_a_least_cost_is_proved_in_the_users_sign():
    model = from_arrays([[[1]]], [[2]], [1], horizon=1, minimize=True)
    plan = one_step_plan(model, -3, -1)
    assert proved(model, -3, -1) == (pytest.approx(1), pytest.approx(3), None)
    assert np.ravel(full_information_bounds(model, plan)) == pytest.approx([1, 2])
    regret = proved(model, -3, -1, objective="regret", prior=ints(1))
    assert regret == (0, pytest.approx(2), None)


def test_a_context_needs_claims_only_where_it_can_start():
    model = from_arrays(np.eye(3)[[[[2], [2], [2]]] * 2], [[0]], np.eye(3)[:2])
    values, ceilings = [[0, -NOWHERE, 0], [-NOWHERE, 0, 0]], [[0, NOWHERE, 0], [NOWHERE, 0, 0]]
    assert proved(model, values, ceilings) == (0, 0, 0)
    values[1][1], ceilings[1][1] = -1, 1
    assert proved(model, values, ceilings) == (pytest.approx(-0.5), pytest.approx(0.5), None)


def test_a_node_out_of_reach_needs_no_claim_and_may_make_none():
    model = sure([[1], [1], [2]], reach=1)
    assert proved(model, [0.1, 0.2, -NOWHERE, 0], [1.5, 1.25, 0, 0]) == (1, 1, 1)
    plan = one_step_plan(model, [0.1, 0.2, 0, 0], 0)
    fewer = replace(plan.ceilings, layer=ints(0, 0, 0), state=ints(0, 1, 3), value=floats(TOP))
    with pytest.raises(CertificateError, match="node 2 claims a value"):
        check(model, replace(plan, ceilings=fewer))


def test_a_strict_step_needs_room_for_rounding():
    model = sure([[1], [1]], paid=[[1], [0]])
    share = shares(model).value
    for claim in (1 + 2**-51, up(floats(1), share)[0]):
        refused("step-state 0 is below", model, 0, [claim, 0])
    assert proved(model, 0, [1 + 2 * share, 0])[1] == pytest.approx(1)
    refused("step-state 0 is below", sure([[1], [1]], paid=[[1e-30], [0]]), 0, [1 + 2**-51, 1])
    coin = from_arrays([[[0, 0.5, 0.5]], [[0, 1, 0]], [[0, 0, 1]]], [[0]], [1, 0, 0])
    assert proved(coin, 0, [0.6, 1, 0])[1] == pytest.approx(0.6)


def test_a_kept_regret_leaves_what_staying_is_worth():
    *after, paid = wandering(0, 0)
    model = sure(*after, paid=2 * paid)
    assert with_regret(model, 0.99, ceilings=(1, 1, 0)) == pytest.approx(0.01)
    most = 1 - shares(model).regret
    assert with_regret(model, most, ceilings=(1, 1, 0)) < 1e-8
    for regret in (most + 2**-52, 1.5):
        with pytest.raises(CertificateError, match="point 0 claims more regret"):
            with_regret(model, regret, ceilings=(1, 1, 0))


@pytest.mark.parametrize(
    ("first", "second", "points", "holds"),
    [
        (1, 1, [(0, 0.5, 0.4), (1, 0.5, 0.3)], False),
        (1, 1, [(0, 0.5, 0.4)], False),
        (1, 0, [(0, 0.5, 0.4), (1, 0.5, 0.4)], False),
        (0, 1, [(0, 0.5, 0.4), (1, 0.5, 0.4)], False),
        (0, 1, [(0, 0, 0.4)], True),
        (1, 1, [(1, 0.25, 0), (0, 0.5, 0.4), (1, 0.5, 0.4)], True),
    ],
)
def test_only_the_contexts_and_the_belief_of_a_point_count(first, second, points, holds):
    *after, paid = wandering(first, second)
    after[0][1][0] = after[1][1][0] = 1
    step_state, weight, regret = zip(*points, strict=True)
    given = Points(ints(*step_state), floats([0.5] * len(points), weight), floats(*regret))
    claims = sure(*after, paid=paid), 0, (1, 1, 0)
    if holds:
        assert proved(*claims, points=given)[1] == pytest.approx(1)
    else:
        refused("point 0 claims more regret", *claims, points=given)


def test_an_exact_cost_has_the_users_sign():
    model = from_arrays([[[1]]], [[2]], [1], horizon=1, minimize=True)
    walk = Expansion(ints(-1), ints())
    assert proved(model, -3, -1, exact=walk) == (2, 2, 2)
    assert proved(model, -3, -1, exact=walk, objective="worst", prior=ints(1))[2] is None


def test_a_planners_view_of_a_least_probability_is_negative():
    model = sure(WAIT_OR_GO, reach=1, minimize=True, horizon=1).maximising()
    assert proved(model, -3, 3) == (-1, 0, None)
    assert proved(model, -3, 3, objective="regret", prior=ints(1)) == (0, 1, None)


def test_rows_must_be_equal_whichever_was_stored_first():
    one, other, paid = wandering(0, 1)
    model = sure(one, other, one, paid=paid[[0, 0, 1]])
    points = Points(ints(0, 1), floats([0, 0], [0.5, 0.5], [0.5, 0.5]), floats(0.4, 0.4))
    refused("point 0 claims more regret", model, 0, (1, 1, 0), points=points)
