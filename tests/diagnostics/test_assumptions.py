"""Assumptions 4.6 and 4.7 and the revealing condition, against closed forms."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import TWO_DRUGS
from verilmdp import from_arrays, inspect, random_lmdp, read_model, simulate, solve
from verilmdp.diagnostics import revealing


def coins(lean, pays_for_looking, horizon=40):
    """Action 1 shows a coin that leans to the context's side, and action 0 a fair one."""
    moves = np.full((2, 2, 2, 2), 0.5)
    moves[:, :, 1] = np.array([[lean, 1 - lean], [1 - lean, lean]])[:, None]
    rewards = [[0, 1] if pays_for_looking else [1, 0]] * 2
    return from_arrays(moves.round(9), rewards, [1, 0], horizon=horizon)


@pytest.mark.parametrize("looks", [True, False])
def test_the_optimal_policy_separates_only_if_it_looks(looks):
    found = inspect(coins(0.9, looks))
    step = -math.log(0.6) * looks
    assert found.curve[-1] == pytest.approx(0, abs=1e-12)
    assert found.optimal_policy.curve == pytest.approx(step * np.arange(40), abs=1e-12)
    assert found.optimal_policy.window == (math.ceil(math.log(200) / step) + 1 if looks else None)
    assert any("Assumption 4.6" in line for line in found.conclusions)


@pytest.mark.parametrize("is_given", [True, False])
def test_the_restarted_policy(is_given):
    model = coins(0.9, True)
    found = inspect(model, policy=solve(model).policy if is_given else None, planner_seconds=0)
    # Each state has at least 0.1 in both contexts, so a = 0.2.
    steps = math.ceil(3 * math.log(2 / 0.2) / -math.log(0.6)) + 1
    policy, *numbers, action = found.restart
    assert numbers == [steps, 2 * steps, pytest.approx(0.2 / 32)]
    assert (action, found.optimal_policy) == (None if is_given else "1", None)
    assert (found.given_policy is not None) == is_given
    assert policy.layer.max() == 2 * steps - 2
    assert simulate(model, policy, episodes=5, horizon=2 * steps - 1).estimate.mean == 2 * steps - 1


def test_a_restart_forgets_the_history():
    model = random_lmdp(2, 3, 2, 60, separation="0.6", seed=3)
    policy, step, *_ = inspect(
        model, policy=solve(model, gap=0.01).policy, planner_seconds=0
    ).restart
    again = np.flatnonzero(policy.layer == step - 1)
    assert sorted(policy.state[again]) == [0, 1, 2]
    first = {policy.state[node]: policy.action[node] for node in policy.entry}
    assert all(policy.action[node] == first[policy.state[node]] for node in again)


def test_no_restart_where_the_contexts_share_no_state():
    assert inspect(coins(1, True), planner_seconds=0).restart is None


def test_revealing_in_closed_form():
    # The best left inverse is that of the 2 by 2 block of action 1, with some help from action 0.
    assert revealing.revealing(coins(1, True))[:3] == (2, pytest.approx(1), True)
    assert revealing.revealing(coins(0.9, True))[:3] == (2, pytest.approx(0.8), True)
    assert revealing.revealing(coins(0.5, True, 4))[:2] == (4, 0)
    assert revealing.revealing(read_model(TWO_DRUGS), 3).window == 3


@settings(max_examples=20)
@given(st.integers(0, 999))
def test_alpha_lies_between_least_squares_and_every_direction(seed):
    rows = np.random.default_rng(seed).random((6, 3))
    alpha, directions = (
        revealing._by_program(rows),
        np.random.default_rng(seed).normal(size=(3, 500)),
    )
    assert revealing._by_least_squares(rows) <= alpha + 1e-9
    assert alpha <= (abs(rows @ directions).sum(axis=0) / abs(directions).sum(axis=0)).min() + 1e-9
