"""Answers say no more than their bounds prove."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs import published
from tests.files import INPUTS, TWO_DRUGS
from verilmdp import (
    UndecidedError,
    advise,
    compress,
    evaluate,
    from_arrays,
    read_model,
    report,
    solve,
)
from verilmdp.policies import completion, evaluation


def test_adapting_wins_seven_eighths_for_the_ptarmigan(tmp_path):
    model = from_arrays(**published.ptarmigan())
    found = report(model, time_limit=12, out=tmp_path / "r.html")
    stake = found.context_known.upper - found.never_learning.value
    assert found.never_learning.value == pytest.approx(252.775, abs=0.02)
    assert found.gain_from_adapting.lower <= 7.1 / 8 * stake
    assert found.gain_from_adapting.upper >= 6.9 / 8 * stake
    assert found.adapting_gains


def test_overlapping_bounds_are_undecided():
    found = report(read_model(TWO_DRUGS), time_limit=2)
    never = found.never_learning.value
    open_ = replace(
        found,
        solution=replace(found.solution, lower=never),
        small=replace(found.small, lower=never),
    )
    assert (found.adapting_gains, open_.adapting_gains) == (True, None)
    assert "undecided" in open_._repr_html_()


@pytest.mark.parametrize("seconds", [0, 0.05, 0.2, 20])
def test_short_of_time_advice_is_right_or_undecided(seconds):
    model = from_arrays(**published.fishery())
    history = [{"state": "10", "action": "8"}, {"state": "4"}]
    advice = advise(model, solve(model, gap=0.01).policy, history, time_limit=seconds)
    assert advice.action == "0" or (advice.action is None and "0" in advice.undecided)
    assert seconds > 0 or advice.action is None
    assert seconds < 20 or advice.action == "0"


def test_rewards_that_break_even():
    model = read_model(INPUTS / "json/break-even.json")
    assert evaluate(model, solve(model).policy).exact == 0
    assert compress(model, 3).lower == pytest.approx(0)
    assert report(model, time_limit=2).adapting_gains is False


@settings(max_examples=150)
@given(st.integers(0, 10**9))
def test_rewards_that_cancel_pass_their_own_check(seed):
    rng = np.random.default_rng(seed)
    contexts, states, horizon = rng.integers(1, 4), rng.integers(1, 4), int(rng.integers(0, 6))
    moves = np.eye(states)[rng.integers(states, size=(contexts, states, 2, 2))].mean(axis=3)
    model = from_arrays(
        moves,
        rng.choice([-0.3, -0.1, 0, 0.1, 0.2], (contexts, states, 2)),
        np.eye(states)[0],
        rewards_observed=False,
        horizon=horizon or "inf",
        discount=1 if horizon else 0.5,
    )
    solution = solve(model)
    score = evaluate(model, solution.policy)
    assert solution.lower - 1e-12 <= score.upper
    assert score.lower <= score.exact <= score.upper
    assert compress(model, 6, solution=solution).lower <= solution.upper


def test_a_large_cyclic_policy_has_the_value_of_a_dense_solve(monkeypatch):
    model = from_arrays(**published.buses(0.99, 12))
    policy = solve(model, gap=1e-6).policy
    values = []
    for dense, factored, layers in ((10**4, 0, 10**6), (0, 0, 1), (0, 10**6, 100)):
        monkeypatch.setattr(completion, "DENSE_NODES", dense)
        monkeypatch.setattr(completion, "FACTORED_NODES", factored)
        monkeypatch.setattr(completion, "LAYERS_EXPLORED", layers)
        values.append(evaluate(model, policy).by_context)
    assert values[1] == pytest.approx(values[0], rel=1e-10) == values[2]


def test_a_policy_too_large_for_the_time_limit(monkeypatch):
    model = read_model(TWO_DRUGS)
    policy = solve(model).policy
    monkeypatch.setattr(evaluation, "SECONDS_PER_NUMBER", 10)
    for analyse in (compress, report):
        with pytest.raises(UndecidedError, match="give a longer `time_limit`"):
            analyse(model, policy=policy, nodes=4, time_limit=5)
    advice = advise(model, policy, time_limit=5)
    assert (advice.action, advice.policy_value) == ("new drug", None)
