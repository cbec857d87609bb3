"""Each rule for plans refuses a forgery that is aimed at it."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pytest

from tests.checking.direct.forging import (
    floats,
    forged,
    ints,
    one_step_plan,
    put,
    refused,
    setting,
    stored,
)
from tests.files import two_drugs
from verilmdp import check, from_arrays, read_model
from verilmdp.checking import lower
from verilmdp.model.certificate import Expansion, Interpolations, Opening, Points, QmdpValues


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
        ("policy.first_link", put(1, 5), "must rise"),
        ("policy.entry", lambda a: a[:0], "entry_share"),
        ("policy.entry", put(0, 1), "not a node of the first step"),
        ("ceilings.value", lambda a: a - 1e-12, "below what an action earns"),
        ("ceilings.value", put((1, 0), 0), "QMDP value of step-state 0 is below"),
        ("ceilings.value", put((0, 2), 0), "QMDP value of step-state 2 is below"),
        ("ceilings.state", lambda a: a[:1], "state has 1 entries"),
        ("covers.action", lambda a: a[:1], "action has 1 entries"),
        ("covers.outcome", lambda a: a[:1], "outcome has 1 entries"),
        ("ceilings.value", put((0, 0), np.inf), "not a number"),
        ("ceilings.state", put(-1, 0), "has no QMDP value"),
        ("ceilings.state", put(0, 1), "start state number 0 has no QMDP value"),
        ("points.regret", lambda a: a * put(0, 1 + 1e-9)(np.ones(len(a))), "more regret"),
        ("points.regret", put(0, np.nan), "not a number"),
        ("points.regret", put(1, -1), "must be 0, or from"),
        ("points.belief", put((0, 1), -0.1), "must be 0, or from"),
        ("points.belief", put((0, 1), 1e-200), "must be 0, or from"),
        ("covers.weight", lambda a: a * (1 + 1e-9), "does not fit"),
        ("covers.weight", put(0, -0.5), "must be 0, or from"),
        ("covers.weight", lambda a: a * 0, "more regret"),
        ("covers.point", put(0, 0), "point of another step-state"),
        ("covers.outcome", lambda a: a * 0, "covers repeat"),
        ("covers.outcome", put(-1, 2), "out of range"),
        ("opening.weight", lambda a: a * (1 + 1e-9), "does not fit"),
        ("opening.weight", lambda a: -a, "must be 0, or from"),
        ("opening.point", put(0, 13), "not a point of the first step"),
        ("values", lambda a: a.astype(np.float32), "must be floats"),
        ("values", lambda a: a.astype(object), "must be floats"),
        ("values", lambda a: np.vstack([a, a]), "shape"),
        ("values", put((0, 2), -1.1e120), "entry 2 is not a number"),
        ("policy.link_observation", put(0, 1), "link 0 does not lead"),
        ("policy.link_observation", put(1, 0), "link 1 does not lead"),
        ("policy.link_node", lambda a: put(0, a[1])(a), "link 0 does not lead"),
        ("policy.link_node", lambda a: put(1, a[0])(a), "link 1 does not lead"),
        ("policy.first_link", put(1, 1), "node 0 does not have one link"),
        ("policy.first_link", put(1, 3), "node 0 does not have one link"),
        ("points.belief", put((0, 1), 0.9e-100), "must be 0, or from"),
        ("points.belief", put((0, 1), 1.1), "must be 0, or from"),
        ("covers.weight", put(0, 2.1), "must be 0, or from"),
        ("covers.weight", put(0, 2), "does not fit"),
        ("covers.point", put(0, 13), "point of another step-state"),
        ("covers.first_term", put(0, 1), "must rise"),
        ("opening.weight", put(0, 2.1), "must be 0, or from"),
        ("opening.weight", put(0, 2), "does not fit"),
        ("exact.point", put(0, 13), "point of another step-state"),
    ],
)
def test_forgery(path, change, reason):
    model, plan = stored()
    with refused(reason):
        check(model, forged(plan, path, change))


@pytest.mark.parametrize("at_once", [0, 2, 5])
def test_each_node_and_link_is_in_some_batch(at_once):
    model, plan = stored()
    with setting(lower, "EDGES_AT_ONCE", at_once):
        for node in range(len(plan.policy)):
            with refused(f"node {node} claims too much"):
                check(model, forged(plan, "values", put((0, node), plan.values[0, node] + 1e-9)))
        for link, seen in enumerate(plan.policy.link_observation):
            with refused(f"link {link} does not lead"):
                check(model, forged(plan, "policy.link_observation", put(link, 1 - seen)))


@pytest.mark.parametrize(
    ("path", "least", "beyond"),
    [
        ("ceilings.layer", 0, 4),
        ("ceilings.state", 0, 2),
        ("points.cell", 0, len(stored()[1].ceilings.layer)),
        ("covers.source", 0, len(stored()[1].points.cell)),
        ("covers.action", 0, 2),
        ("covers.outcome", 0, 2),
        ("covers.point", 0, len(stored()[1].points.cell)),
        ("opening.point", 0, len(stored()[1].points.cell)),
        ("exact.point", -1, len(stored()[1].points.cell)),
        ("exact.expanded", 0, 2 * len(stored()[1].exact.point)),
    ],
)
def test_a_position_must_be_in_range(path, least, beyond):
    model, plan = stored()
    for value in (least - 1, beyond):
        with refused(path.replace(".", ": ") + ".* out of range"):
            check(model, forged(plan, path, lambda a, v=value: ints(v, *a[1:])))


def test_stated_bounds_must_follow():
    model, plan = stored()
    proved = check(model, plan)
    assert check(model, replace(plan, lower=proved.lower, upper=proved.upper)) == proved
    for claim in (
        {"lower": np.nextafter(proved.lower, 9)},
        {"upper": np.nextafter(proved.upper, 0)},
        {"lower": np.nan},
        {"upper": np.nan},
    ):
        with refused("it states"):
            check(model, replace(plan, **claim))


@cache
def model_of(text):
    with TemporaryDirectory() as folder:
        (path := Path(folder, "model.json")).write_text(text, encoding="utf-8")
        return read_model(path)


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
def test_another_model(changes, reason):
    with refused(reason):
        check(model_of(json.dumps(two_drugs(**changes))), stored()[1])


@pytest.mark.parametrize("label", ["a", "z"])
def test_other_labels(label):
    model, plan = stored()
    with refused("other contexts"):
        check(model, replace(plan, contexts=(label, "b")))
    with refused("other states"):
        check(model, replace(plan, policy=replace(plan.policy, states=(label, "b"))))


def test_a_policy_that_expects_other_rewards_is_refused():
    model, plan = stored("mixed-2.json")
    policy = replace(plan.policy, observations=plan.policy.observations[::-1])
    with refused("other observations"):
        check(model, replace(plan, policy=policy))


def test_a_link_cannot_repeat_or_skip_a_step():
    model, plan = stored()
    alike = np.flatnonzero(plan.policy.state == plan.policy.state[plan.policy.link_node[0]])
    for node in alike[[0, -1]]:
        with refused("link 0 does not lead"):
            check(model, forged(plan, "policy.link_node", put(0, node)))


@pytest.mark.parametrize(
    ("objective", "prior", "reason"),
    [
        ("worst", None, "needs a prior"),
        ("worst", ints(0, 0), "needs a prior"),
        ("regret", ints(2, -1), "out of range"),
        ("regret", ints(1), "expected 2"),
        ("worst", ints(1, 0), "does not fit"),
        ("Worst", ints(1, 2), "no objective"),
    ],
)
def test_forged_objectives(objective, prior, reason):
    model, plan = stored()
    with refused(reason):
        check(model, replace(plan, objective=objective, prior=prior))


TWO_STARTS = from_arrays(np.eye(2)[:, None], [[0], [1]], [0.9, 0.1], horizon=1)
NO_WALK = Expansion(ints(-1, -1), ints())


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        ([1], "an entry for each state"),
        # Swapped, the node of the state that pays would be credited to the likelier start.
        ([1, 0], "out of the states' order"),
        ([0, 1, 1], "deterministic policy"),
    ],
)
def test_forged_entries(entry, reason):
    plan = one_step_plan(TWO_STARTS, -1, 2, exact=NO_WALK)
    policy = replace(plan.policy, entry=ints(*entry), entry_share=np.ones(len(entry), np.int64))
    with refused(reason):
        check(TWO_STARTS, replace(plan, policy=policy))


def test_an_exact_proof_needs_a_horizon_and_each_belief_with_a_point_of_its_own_cell():
    plan = one_step_plan(TWO_STARTS, -1, 2, points=Points(ints(0, 1), np.ones((1, 2)), np.zeros(2)))
    for point, reason in (
        ([-1], "too few"),
        ([1, 1], "another step-state"),
        ([0, 0], "another step-state"),
    ):
        with refused(reason):
            check(TWO_STARTS, replace(plan, exact=Expansion(ints(*point), ints())))
    endless = from_arrays([[[1]]], [[1]], [1], discount=0.5)
    with refused("needs a horizon"):
        check(endless, one_step_plan(endless, 0, 3, exact=NO_WALK))


def test_an_empty_belief_cannot_vouch_for_itself_round_a_cycle():
    model = from_arrays([[[1]]], [[1]], [1], discount=0.5)
    plan = replace(
        one_step_plan(model, 0, 3),
        points=Points(ints(0), np.zeros((1, 1)), np.ones(1)),
        covers=Interpolations(ints(0), ints(0), ints(0), ints(0, 1), ints(0), floats(1.5)),
        opening=Opening(ints(0), np.ones(1)),
    )
    with refused("empty belief"):
        check(model, plan)


@pytest.mark.parametrize(("action", "outcome"), [(0, 1), (2, 0)])
def test_a_cover_cannot_borrow_another_actions_edge(action, outcome):
    transitions = [[[1, 0], [0.5, 0.5], [0, 0]], [[0, 1], [0, 1], [0, 0]]]
    model = from_arrays(transitions, [[0]], [1, 0], discount=0.5, available=[[1, 1, 0]])
    points = Points(ints(0), np.ones((1, 1)), floats(0))
    covers = Interpolations(ints(0), ints(action), ints(outcome), ints(0, 1), ints(0), floats(0.1))
    with refused("no edge of the model"):
        check(model, one_step_plan(model, -1, 1, points=points, covers=covers))


def test_a_group_cannot_have_more_terms_than_the_rounding_allows_for():
    model, plan = stored()
    with refused("too many terms"):
        check(model, replace(plan, opening=Opening(ints(0, 0, 0), np.full(3, 0.1))))


def test_a_cell_with_no_action_is_refused():
    model = from_arrays([[[1, 0]], [[0, 0]]], [[1]], [1, 0], horizon=1, available=[[1], [0]])
    plan = one_step_plan(model, 0, 2)
    first = {name: getattr(plan.policy, name)[:1] for name in ("layer", "state", "action")}
    policy = replace(plan.policy, **first, first_link=ints(0, 0))
    plan = replace(plan, policy=policy, values=np.zeros((1, 1)))
    check(model, replace(plan, ceilings=QmdpValues(ints(0), ints(0), floats([2]))))
    with refused("step-state 1 has no action"):
        check(model, plan)


@pytest.mark.parametrize("rewards", [[0, 1], [1, 0]])
def test_a_point_answers_for_every_action(rewards):
    model = from_arrays([[[1], [1]]], [rewards], [1], horizon=1)
    points = Points(ints(0), np.ones((1, 1)), floats(1.5))
    with refused("more regret"):
        check(model, one_step_plan(model, -1, 2, points=points))


def test_the_opening_cannot_use_a_later_cell_that_is_listed_first():
    model, plan = stored()
    order = np.arange(len(plan.ceilings.layer))[::-1]
    ceilings = QmdpValues(*(array[..., order] for array in vars(plan.ceilings).values()))
    plan = replace(forged(plan, "points.cell", order.take), ceilings=ceilings)
    assert check(model, plan).exact
    for point in np.flatnonzero(ceilings.layer[plan.points.cell]):
        with refused("not a point of the first step"):
            check(model, forged(plan, "opening.point", put(0, point)))


def test_the_opening_has_only_the_chance_of_its_start_state():
    points = Points(ints(1), np.ones((1, 1)), floats(0.9))
    plan = one_step_plan(TWO_STARTS, -1, 2, points=points)
    check(TWO_STARTS, replace(plan, opening=Opening(ints(0), floats(0.09))))
    with refused("state 1 does not fit"):
        check(TWO_STARTS, replace(plan, opening=Opening(ints(0), floats(0.11))))
