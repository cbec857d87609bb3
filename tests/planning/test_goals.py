"""Goals, costs and undiscounted totals, against brute force and closed forms."""

from fractions import Fraction
from functools import cache
from math import inf

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import verilmdp as v
from tests.files import ROOT
from tests.total_oracle import random_arrays, totals_by_policy
from verilmdp.planning.job import Job
from verilmdp.planning.lookahead import Tree
from verilmdp.planning.search.iterations import Search
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.supervisor import Supervisor

KEYS = ROOT / "instances" / "goals" / "two-keys.json"
QUESTIONS = {
    "reach": ((0,), {"reach": 3}),
    "reach and avoid": ((0,), {"reach": 2, "avoid": 1}),
    "least probability": ((0,), {"reach": 3, "minimize": True}),
    "least cost": ((0, 0, 1, 2), {"minimize": True}),
    "least cost until": ((0, 0, 1, 2), {"until": 3, "minimize": True}),
    "most reward": ((0, 0, 0, 0, 0, 1), {}),
    "both signs": ((0, -1, -3, 1), {}),
    "both signs until": ((0, -1, -3, 1), {"until": 3}),
}


@pytest.mark.parametrize("question", QUESTIONS)
@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.integers(0, 10**6))
def test_the_bounds_meet_at_the_best_of_all_policies(question, seed):
    paid, asked = QUESTIONS[question]
    moves, rewards = random_arrays(seed, paid)
    model = v.from_arrays(moves, rewards, [1, 0, 0, 0], rewards_observed=False, **asked)
    if "reach" in asked:
        rewards[:, asked["reach"]] = 1
    ends = [asked[key] for key in ("reach", "avoid", "until") if key in asked]
    sign = model.criterion.sign
    totals = totals_by_policy(moves, sign * rewards, ends, "until" in asked, 300)
    assume(totals)
    best = max(sum(each) / 2 for each in totals)
    try:
        found = v.solve(model, gap=1e-7)
    except v.InfiniteTotalError as error:
        can_gain = "go round" in str(error) and (sign * rewards).max() > 0
        assert best == -inf or can_gain
        return
    assert found.lower <= sign * best <= found.upper < found.lower + 1e-6
    assert v.evaluate(model, found.policy).value == pytest.approx(sign * best, abs=1e-6)
    if question.startswith("reach"):
        assert (found.exact == 1) == (best == 1)
    worst = v.solve(model, objective="worst", gap=1e-3)
    lower, upper = model.criterion.signed(worst.lower, worst.upper)
    assert worst.status != "limit"
    assert max(map(min, totals)) <= upper
    assert lower <= best


def test_a_goal_with_a_horizon_has_its_exact_probability():
    # Two brass keys, one steel key, and then force.
    stuck = Fraction(2, 3) / 4 + Fraction(1, 3) / 2
    assert v.solve(KEYS, method="exact").exact == 1 - stuck * Fraction(7, 10)


def test_trying_both_keys_in_turn_is_sure_in_every_context(tmp_path):
    model = v.read_model(KEYS, horizon="inf")
    found = v.solve(model, objective="worst", out=tmp_path / "plan.json")
    assert (found.exact, found.lower) == (1, 1)
    assert v.check(KEYS, tmp_path / "plan.json").exact == 1


def test_the_least_time_tries_the_likelier_key():
    model = v.read_model(KEYS, horizon="inf", until="!hall", minimize=True)
    assert v.solve(model).upper == pytest.approx(1)
    moves = np.zeros((2, 2, 2, 2))
    moves[:, 1, :, 1] = moves[0, 0, 1, 0] = moves[1, 0, 0, 0] = 1
    moves[0, 0, 0] = moves[1, 0, 1] = 0.5
    keys = v.from_arrays(moves, [[1], [0]], [1, 0], until=1, minimize=True)
    # In turn, the right key comes at the steps 1, 3, 5, ... or 2, 4, 6, ...
    found = v.solve(keys, gap=1e-4)
    assert found.lower <= 3.5 <= found.upper <= 3.501
    assert v.simulate(keys, found.policy, episodes=4000).estimate.mean == pytest.approx(
        3.5, abs=0.2
    )
    advice = v.advise(keys, found.policy, [{"state": "0", "action": "0"}, {"state": "0"}])
    assert advice.best_first[0] == "1"
    assert advice.action_values["1"].lower == pytest.approx(
        1 + 0.5 * (2 / 3 + 2 / 3) * 3.5, rel=0.01
    )


def test_a_goal_that_is_only_sure_in_the_limit_is_not_called_sure():
    moves = np.zeros((2, 3, 2, 3))
    moves[:, 1, :, 1] = moves[:, 2, :, 2] = 1
    moves[0, 0], moves[1, 0] = [[0.5, 0.5, 0], [0, 0, 1]], [[1, 0, 0], [0, 1, 0]]
    found = v.solve(v.from_arrays(moves, [[0]], [1, 0, 0], reach=1), gap=1e-3)
    assert found.exact is None
    assert 0.999 <= found.lower < 1 == found.upper
    with pytest.raises(v.InfiniteTotalError, match="no policy reaches '1' with probability 1"):
        v.solve(v.from_arrays(moves, [[1]], [1, 0, 0], until=1, minimize=True))


@pytest.mark.parametrize("paid", [(1, 0), (1, -1), (-1, 0)])
def test_a_total_that_is_not_finite_names_its_cycle(paid):
    model = v.from_arrays([[[0, 1]], [[1, 0]]], np.c_[list(paid)], [1, 0], states=["up", "down"])
    with pytest.raises(v.InfiniteTotalError, match=r"cycle '(up|down)' -> '(up|down)'"):
        v.solve(model)


def test_a_policy_that_never_arrives_has_no_cost():
    model = v.from_arrays(np.eye(2)[[[0, 1], [1, 1]]], [[0]], [1, 0], until=1, minimize=True)
    with pytest.raises(v.InfiniteTotalError, match="does not reach its goal"):
        v.evaluate(model, v.markov_policy(model, [{"0": "0"}]))


def test_a_long_random_walk_has_its_closed_form():
    size = 400
    moves = (np.eye(size + 1, k=1) + np.eye(size + 1, k=-1)) / 2
    moves[[0, -1]] = np.eye(size + 1)[[0, -1]]
    ends, start = {"ends": [0, size]}, np.eye(size + 1)[100]
    for asked, truth in (({"reach": size}, 0.25), ({"until": "ends"}, 100 * 300)):
        found = v.solve(v.from_arrays(moves[:, None], [[1]], start, labels=ends, **asked))
        assert found.lower <= truth <= found.upper <= found.lower * (1 + 1e-6)


def test_a_start_in_the_goal_and_a_label_of_one_context():
    labels = {"home": {"a": [0], "b": [1]}}
    for horizon in (1, "inf"):
        given = {"contexts": "ab", "labels": labels, "reach": "home", "horizon": horizon}
        model = v.from_arrays(np.eye(2)[None, :, None].repeat(2, 0), [[0]], [1, 0], **given)
        assert v.solve(model).lower == pytest.approx(0.5)


def mirrored(horizon, discount=1):
    random = np.random.default_rng(3)
    moves, costs = random.dirichlet([0.5] * 3, (2, 3, 2)), random.integers(5, size=(2, 3, 2))
    given = {"horizon": horizon, "discount": discount, "rewards_observed": True}
    return (
        v.from_arrays(moves, costs, [1, 0, 0], minimize=True, terminal=[0, 1, 2], **given),
        v.from_arrays(moves, -costs, [1, 0, 0], terminal=[0, -1, -2], **given),
    )


@pytest.mark.parametrize(
    "options",
    [
        {"baselines": True},
        {"method": "exact"},
        {"method": "lp"},
        {"method": "short-memory", "window": 2},
        {"policies": "markov"},
        {"objective": "worst"},
        {"objective": "regret"},
    ],
)
def test_every_planner_minimises_as_it_maximises_the_negation(options, tmp_path):
    costs, rewards = mirrored(3)
    ours = v.solve(costs, gap=0, out=tmp_path / "plan.json", **options)
    theirs = v.solve(rewards, gap=0, **options)
    mirror = (
        (theirs.lower, theirs.upper)
        if "regret" in options.values()
        else (-theirs.upper, -theirs.lower)
    )
    assert (ours.lower, ours.upper) == pytest.approx(mirror, abs=1e-7)
    assert ours.exact == (theirs.exact and -theirs.exact)
    assert v.check(costs, tmp_path / "plan.json").upper == ours.certificate.upper
    if ours.baselines:
        assert ours.baselines.mean_model.value == pytest.approx(-theirs.baselines.mean_model.value)


@pytest.mark.parametrize("span", [(3, 1), ("inf", 0.5)])
def test_decisions_keep_the_users_sign(span):
    costs, rewards = mirrored(*span)
    ours, theirs = (v.report(model, gap=1e-6, time_limit=5) for model in (costs, rewards))
    for name in ("adapting", "knowing"):
        assert getattr(ours, name) == pytest.approx(-getattr(theirs, name), abs=1e-4)
    assert ours.gain_from_knowing == pytest.approx(theirs.gain_from_knowing, abs=1e-4)
    assert ours.evaluation.worst == pytest.approx(-theirs.evaluation.worst, abs=1e-3)
    assert ours.evaluation.cvar(0.1) == ours.evaluation.worst
    assert ours.small.cost == pytest.approx(theirs.small.cost, abs=1e-2)
    assert "less is better" in ours.html()
    assert v.context_known(costs) == pytest.approx(ours.known_by_context)
    advice = v.advise(costs, v.tracking_policy(costs, ours.solution))
    assert advice.action == advice.best_first[0]
    assert advice.policy_value == pytest.approx(ours.adapting, abs=1e-4)


def test_a_model_with_a_goal_is_written_whole(tmp_path):
    v.convert(KEYS, tmp_path / "copy.json")
    for asked in ({}, {"until": "!hall", "minimize": True}):
        ours, theirs = (v.read_model(file, **asked) for file in (tmp_path / "copy.json", KEYS))
        assert (ours.criterion, ours.choices) == (theirs.criterion, theirs.choices)


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"reach": "otu"}, "unknown label or state 'otu'; did you mean 'out'"),
        ({"reach": "out", "until": "out"}, "give one of them"),
        ({"avoid": "alarm"}, "`avoid` goes with `reach`"),
        ({"hidden": {"N": "0..1"}}, "only for PRISM"),
    ],
)
def test_a_slip_in_the_question_is_named(asked, message):
    with pytest.raises(v.InputError, match=message):
        v.read_model(KEYS, **asked)


def test_the_tree_tells_sets_of_contexts_apart():
    """Three guesses at one of 16 codes, each answered by how many of its 4 bits are right."""
    right = 4 - np.bitwise_count(np.arange(16)[:, None] ^ np.arange(16))
    moves = np.eye(5)[right][:, None].repeat(5, axis=1)

    @cache
    def wins(codes, left):
        splits = (
            [tuple(c for c in codes if right[c, a] == k) for k in range(5)] for a in range(16)
        )
        return left and max(len(s[4]) + sum(wins(p, left - 1) for p in s[:4] if p) for s in splits)

    model = v.from_arrays(moves, [[0]], np.eye(5)[0], reach=4, horizon=3)
    with Supervisor() as supervisor:
        job = Job(model, StoppingRule(0), 2**28, supervisor)
        tree = Tree(job, Search(job, model.edges.weights).work)
        while level := tree.next_level():
            tree.advance(level, 0)
    assert 1 - tree.regret == pytest.approx(wins(tuple(range(16)), 3) / 16, abs=1e-5)
