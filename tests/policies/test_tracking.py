"""The posterior-tracking policy, its table and the baselines, against brute force."""

import csv
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import answer
from tests.files import ROOT, TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import (
    InputError,
    advise,
    from_arrays,
    random_lmdp,
    read_model,
    simulate,
    solve,
    tracking_policy,
)
from verilmdp.planning.search import passive


def walk(oracle, choose):
    """The value of choose(history, step, state, belief), over all histories."""

    def value(history, step, state, belief):
        if step > oracle.horizon:
            return oracle.terminal(state, belief)
        action = choose(history, step, state, belief)
        earned, after = oracle.act(step, state, belief, action)
        return earned + sum(
            value([*history, (action, *seen)], step + 1, seen[0], later)
            for seen, later in after.items()
        )

    return sum(value([state], 1, state, belief) for state, belief in oracle.openings().items())


def run_after(policy, history):
    run = policy.start(history[0])
    for action, state, reward in history[1:]:
        run.observe(state, reward, action=action)
    return run


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.sampled_from([0, 0.05, 10]))
def test_it_earns_the_lower_bound_and_has_a_plan_after_any_actions(load, seed, gap):
    document = random_document(seed)
    model, oracle = load(document), Oracle(document)
    solution = solve(model, gap=gap)
    policy = tracking_policy(model, solution)
    earned = walk(oracle, lambda history, *_: run_after(policy, history).action)
    assert solution.lower - 1e-12 <= earned <= solution.upper

    def contrary(history, step, state, belief):
        run, total = run_after(policy, history), sum(belief.values())
        for context, mass in belief.items() if total else ():
            assert run.posterior[context] == pytest.approx(float(mass / total), abs=1e-12)
        offered = list(oracle.actions(step, state))
        return offered[offered.index(run.action) - 1]

    assert walk(oracle, contrary) <= solution.upper


def test_simulation_runs_it_also_in_another_model():
    model = read_model(ROOT / "instances" / "frogs" / "experts.json")
    solution = solve(model, gap=0.005)
    policy = tracking_policy(model, solution)
    played = simulate(model, policy, episodes=4000).estimate
    assert abs(played.mean - solution.lower) < 4 * played.standard_error
    arms = np.array([[[0.9, 0.1]], [[0.1, 0.9]]])
    options = {"reward_values": [0, 1], "rewards_observed": True, "horizon": 20}
    bandit, second = (
        from_arrays(np.ones((1, 2, 1)), np.stack([1 - wins, wins], -1), [1], **options)
        for wins in (arms, arms[1:])
    )
    assert simulate(second, tracking_policy(bandit, solve(bandit)), episodes=500).estimate.mean > 16


def test_what_the_model_rules_out_is_refused():
    model = random_lmdp(2, 6, 2, 3, successors=1)
    policy = tracking_policy(model, solve(model))
    run = policy.start(model.states[model.edges.opening[0]])
    law = [model.law(m, model.states[model.edges.opening[0]], run.action) for m in model.contexts]
    impossible = min(set(range(6)) - {state for own in law for state in own.next_states})
    with pytest.raises(InputError, match="step 1: no context explains"):
        run.observe(model.states[impossible])
    with pytest.raises(InputError, match="not one for this model"):
        tracking_policy(random_lmdp(2, 6, 2, 3, seed=1), solve(model))


def test_advise_follows_it_from_a_certificate(tmp_path, saved):
    plan, model = tmp_path / "plan.json", read_model(TWO_DRUGS)
    solution = solve(model, out=plan)
    history = saved("state,action\nill,old drug\nill,new drug\nwell,\n", "history.csv")
    run = run_after(
        tracking_policy(model, solution),
        ["ill", ("old drug", "ill", None), ("new drug", "well", None)],
    )
    advice = answer("advise", TWO_DRUGS, plan, "--history", history, "--time-limit", 0)
    assert (advice["action"], advice["left_policy_at"]) == (run.action, 1) == ("new drug", 1)
    assert advice["posterior"] == pytest.approx(run.posterior)
    assert advise(model, plan).policy_value == pytest.approx(solution.lower)


def test_the_table_has_each_states_action_by_weights(tmp_path):
    answer("solve", TWO_DRUGS, "--weights-table", table := tmp_path / "weights.csv")
    answer("solve", TWO_DRUGS, "--weights-table", table)
    rows = list(csv.DictReader(table.read_text().splitlines()))
    assert list(rows[0]) == [
        "step",
        "state",
        "weight of responder",
        "weight of resistant",
        "action",
    ]
    assert len(rows) == 7 * 11
    for row in rows[-22:]:
        is_better = 0.25 + 0.7 * float(row["weight of responder"]) > 0.5
        assert row["action"] == ("new drug" if is_better else "old drug")


def mean_model_action(oracle, step, state, belief):
    """The best action if the contexts' average by this belief were true for ever; None if tied."""
    total = sum(belief.values())
    shares = {context: mass / total for context, mass in belief.items()}

    @cache
    def values(step, state):
        found = {}
        for action in oracle.actions(step, state):
            found[action], after = oracle.act(step, state, shares, action)
            for (to, _), later in after.items():
                last = step == oracle.horizon
                worth = oracle.terminal(to, shares) if last else max(values(step + 1, to).values())
                found[action] += sum(later.values()) * worth
        return found

    return max(values(step, state).items(), key=lambda item: item[1])[0]


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_the_passive_baseline_is_that_of_planning_anew(load, seed):
    document = random_document(seed)
    oracle = Oracle(document)

    def passively(_, step, state, belief):
        if not sum(belief.values()):
            return next(iter(oracle.actions(step, state)))
        return mean_model_action(oracle, step, state, belief)

    found = solve(load(document), baselines=True).baselines.passive
    assert (found.value, found.assurance) == (
        pytest.approx(float(walk(oracle, passively))),
        "solver",
    )


def test_sampling_agrees_with_enumeration(monkeypatch):
    model = random_lmdp(3, 3, 3, 6)
    exact = solve(model, baselines=True).baselines.passive
    monkeypatch.setattr(passive, "ENUMERATED_NUMBERS", 0)
    sampled = solve(model, baselines=True).baselines.passive
    assert (exact.assurance, sampled.assurance) == ("solver", "statistical")
    assert 0 < abs(sampled.value - exact.value) < 4 * sampled.standard_error


def test_the_commands_give_both_baselines(tmp_path):
    for command in (["solve"], ["report", "--out", tmp_path / "report.html"]):
        found = answer(*command, TWO_DRUGS)
        # The old drug is better on average, and teaches nothing.
        assert found["baselines"] == pytest.approx({"mean_model": 2, "passive": 2})
        assert found["baselines_rest_on"]["passive"]["assurance"] == "solver"
    assert answer("solve", TWO_DRUGS, "--no-baselines")["baselines"] is None
