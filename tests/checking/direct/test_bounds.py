"""What stored certificates prove for each objective, against brute force."""

import json
from dataclasses import replace
from fractions import Fraction
from functools import cache

import numpy as np
import pytest

from tests.checking.direct.forging import floats, ints, one_step_plan, setting, stored
from tests.files import CASES, OPTIMA
from tests.oracle import Oracle
from verilmdp import CertificateError, InputError, check, from_arrays
from verilmdp.checking import check_policy, full_information_bounds, lower, policy_value_bounds
from verilmdp.checking import qmdp as ceilings
from verilmdp.conventions.integers import IntegerModel
from verilmdp.model import limits
from verilmdp.model.certificate import Expansion, Points, QmdpValues
from verilmdp.model.moments import as_integers

NAMES = ["two-drugs.json", *(f"mixed-{number}.json" for number in range(1, 7))]


@cache
def by_context(name):
    """Each context's own optimum, and what the stored policy earns there."""
    oracle, policy = Oracle(json.loads((CASES / name).read_text())), stored(name)[1].policy

    @cache
    def value(context, step, state, node):
        """The best value, or that of a node."""
        if step > oracle.horizon:
            return oracle.terminal(state, {context: 1})
        actions, links = oracle.actions(step, state), {}
        if node is not None:
            actions = [policy.actions[policy.action[node]]]
            links = {(policy.states[s], paid): to for (s, paid), to in policy.links(node)}
        return max(
            earned
            + sum(
                b[context] * value(context, step + 1, o[0], links.get(o)) for o, b in after.items()
            )
            for earned, after in (oracle.act(step, state, {context: 1}, a) for a in actions)
        )

    def from_start(context, entries):
        starts = oracle.told(context).openings().items()
        return sum(b[context] * value(context, 1, s, entries.get(s)) for s, b in starts)

    entries = {policy.states[policy.state[node]]: node for node in policy.entry.tolist()}
    return np.array([[from_start(m, own) for m in oracle.contexts] for own in ({}, entries)])


def assert_encloses(proved, lower, upper, within=1e-9):
    assert lower - within <= proved.lower <= lower
    assert upper <= proved.upper <= upper + within


@pytest.mark.parametrize("name", NAMES)
def test_the_mean(name):
    (model, plan), optimum = stored(name), OPTIMA[name]
    assert check(model, plan).exact == optimum
    proved = check(model, replace(plan, exact=None))
    assert proved.lower <= optimum <= proved.upper < optimum + 0.1
    assert proved.lower == pytest.approx(optimum)
    with setting(ceilings, "EDGES_AT_ONCE", 5), setting(lower, "EDGES_AT_ONCE", 5):
        assert check(model, replace(plan, exact=None)) == proved


@pytest.mark.parametrize("name", NAMES)
def test_the_worst_case_and_regret(name):
    (model, plan), (best, earned) = stored(name), by_context(name)
    plan = replace(plan, exact=None, prior=ints(*as_integers(model.weights)[0]))
    most = check(model, plan).upper
    assert_encloses(check(model, replace(plan, objective="worst")), min(earned), most)
    least = max(best @ model.weights - Fraction(most), 0)
    assert_encloses(check(model, replace(plan, objective="regret")), least, max(best - earned))


@pytest.mark.parametrize("name", NAMES)
def test_an_exact_walk_of_no_action_or_of_all(name):
    (model, plan), optimum, count = stored(name), OPTIMA[name], 5000
    every = Expansion(np.full(count, -1), np.arange(count * len(model.actions)))
    assert check(model, replace(plan, exact=every)).exact == optimum
    proved = check(model, replace(plan, exact=replace(every, expanded=ints())))
    assert optimum <= proved.upper <= by_context(name)[0] @ model.weights + 1e-9
    assert proved.exact is None or proved.upper == pytest.approx(optimum)


def test_entries_are_drawn_by_their_shares():
    model = from_arrays([[[1], [1]]], [[4, 8]], [1], horizon=1)
    plan = one_step_plan(model, 0, 9)
    nodes = {"layer": ints(0, 0), "state": ints(0, 0), "action": ints(0, 1)}
    policy = replace(
        plan.policy, **nodes, entry=ints(0, 1), entry_share=ints(3, 1), first_link=ints(0, 0, 0)
    )
    assert_encloses(check(model, replace(plan, policy=policy, values=floats([3, 7]))), 4, 9)


def test_an_action_that_is_not_available_does_not_count():
    model = from_arrays([[[1], [0]]], [[-1, 0]], [1], horizon=1, available=[[1, 0]])
    points = Points(ints(0), np.ones((1, 1)), floats(0.9))
    plan = one_step_plan(model, -2, 0, points=points, exact=Expansion(ints(-1), ints(1)))
    assert check(model, plan).exact == -1
    assert ceilings.ProvedQmdp(model, plan.ceilings).at_least() <= -1


def test_a_point_bounds_a_belief_that_has_more_contexts():
    rewards = [[[10, 0]], [[0, 10]], [[0, 0]]]
    model = from_arrays([[[1], [1]]], rewards, [1], horizon=1, rewards_observed=False)
    points = Points(ints(0), floats([1], [1], [0]), floats(0))
    plan = one_step_plan(model, -1, 30.5, points=points, exact=Expansion(ints(0), ints()))
    assert check(model, plan).exact == Fraction(10, 3)


def test_a_terminal_reward_keeps_its_own_denominator():
    model = from_arrays([[[1]]], [[1]], [1], horizon=1, terminal=["1/7"])
    plan = one_step_plan(model, -1, 2, exact=Expansion(ints(-1), ints()))
    assert check(model, plan).exact == Fraction(8, 7)


def test_the_cost_of_whole_numbers_is_limited():
    model = from_arrays(
        [[[1], [1]]], [[[f"1/{2**99}", 1]]] * 3, [1], horizon=5, discount=f"1/{2**1000}"
    )
    words = (100 + 5 * 1001) // 30 + 8
    with setting(limits, "EXACT_BYTES", 4 * words * 5 * 6):
        assert IntegerModel(model).work == 5 * 6 * words * (1 + 1001 // 30)
    with setting(limits, "EXACT_BYTES", 4 * words * 5 * 6 - 1), pytest.raises(InputError):
        IntegerModel(model)
    model, plan = stored()
    for name in ("EXACT_BYTES", "EXACT_WORK"):
        with setting(limits, name, 100), pytest.raises(CertificateError, match="too large"):
            check(model, plan)


def test_whole_numbers_stay_exact_past_53_bits():
    rare, paid = Fraction(1, 3**50), Fraction(1, 7**30)
    moves = [[[[1 - p, p]], [[0, 1]]] for p in (rare, 5 * rare)]
    model = from_arrays(moves, [[0], [paid]], [1, 0], horizon=3)
    plan = one_step_plan(model, 0, 0)
    layer, state = np.divmod(np.arange(6), 2)
    links = {"link_observation": ints(0, 1, 1, 0, 1, 1), "link_node": ints(2, 3, 3, 4, 5, 5)}
    nodes = {"layer": layer, "state": state, "action": 0 * state}
    plan = replace(
        plan,
        policy=replace(plan.policy, **nodes, **links, first_link=ints(0, 2, 3, 5, 6, 6, 6)),
        values=np.tile(layer - 3.0, (2, 1)),
        ceilings=QmdpValues(layer, state, np.tile(3.0 - layer, (2, 1))),
        exact=Expansion(np.full(9, -1), np.arange(9)),
    )
    assert check(model, plan).exact == sum(paid * (3 * p - p * p) for p in (rare, 5 * rare)) / 2


@pytest.mark.parametrize("name", NAMES)
def test_the_values_of_a_policy_and_of_full_information(name):
    (model, certificate), (best, earned) = stored(name), by_context(name)
    policy, values = certificate.policy, certificate.values
    # Each step leaves the upper claims more room than the lower ones had.
    room = 1e-10 * (model.criterion.horizon - policy.layer)
    for (least, most), true in (
        (policy_value_bounds(model, policy, values, values + room), earned),
        (full_information_bounds(model, certificate), best),
    ):
        assert all((true - 1e-8 <= least) & (least < true) & (true < most) & (most <= true + 1e-8))
    seen = model.edges.observation[check_policy(model, policy)]
    assert seen.tolist() == policy.link_observation.tolist()
