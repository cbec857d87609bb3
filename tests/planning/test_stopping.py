"""With no gap given, a search ends when the decision is settled."""

import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.commands import answer
from tests.files import BENCH, INPUTS
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import evaluate, read_model, solve
from verilmdp.planning import stopping

PLUS_1000 = INPUTS / "json/plus-1000.json"


def test_a_constant_added_to_all_rewards_changes_no_decision(load):
    document = json.loads(PLUS_1000.read_text())
    less = [rule | {"value": rule["value"] - 1000} for rule in document["rewards"]]
    plain, solution = load(document | {"rewards": less}), solve(read_model(PLUS_1000))
    assert solution.lower == pytest.approx(20012.5495, abs=0.02)
    best = solve(plain, gap=1e-9).lower
    assert evaluate(plain, solution.policy).value >= best - 0.01 * solution.stake


@pytest.mark.parametrize("options", [{"policies": "markov"}, {"objective": "worst"}])
def test_other_objectives_ignore_the_constant_too(options):
    solution = solve(read_model(PLUS_1000), **options)
    assert solution.upper - solution.lower < 0.1


@settings(max_examples=40)
@given(st.integers(0, 10**9))
def test_the_default_gap_is_a_share_of_the_stake(load, seed):
    solution = solve(load(document := random_document(seed)))
    size, stake = max(abs(solution.lower), abs(solution.upper)), solution.stake
    assert solution.lower <= Oracle(document).optimum() <= solution.upper
    assert solution.upper - solution.lower <= min(stake / 100, max(size, stake) / 1000) + 1e-9


def test_an_optimum_near_zero_ends(load):
    document = json.loads(PLUS_1000.read_text())
    even = [rule | {"value": round(rule["value"] - 1000.6274, 4)} for rule in document["rewards"]]
    solution = solve(load(document | {"rewards": even}))
    assert solution.status != "limit"
    assert abs(solution.lower) < 0.01


def test_an_absolute_gap():
    found = answer("solve", BENCH / "bandit-M6.json", "--abs-gap", 0.5)
    assert 0.05 < found["upper"] - found["lower"] <= 0.5
    assert found["status"] == "within-gap"


def test_the_default_time_limit_says_how_to_go_on(monkeypatch, caplog):
    monkeypatch.setattr(stopping, "DEFAULT_SECONDS", 0)
    model = read_model(BENCH / "rmmdp-M3.json")
    assert solve(model).stopped_by == "time"
    assert "give a longer `time_limit`" in caplog.text
    assert solve(model, gap=0.01).stopped_by is solve(model, time_limit=math.inf).stopped_by is None
