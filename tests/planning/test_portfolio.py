"""The controller, the grid, the tree and policy iteration, each against an independent answer."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs import published
from benchmarks.inputs.model_kinds import mixed_rewards
from benchmarks.inputs.rock_sample import SEVEN_BY_EIGHT, rock_sample
from tests.files import SAMPLES, TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import (
    FactoredPolicy,
    check,
    compress,
    evaluate,
    from_arrays,
    inspect,
    read_certificate,
    read_model,
    simulate,
    solve,
    write_certificate,
)
from verilmdp.planning.episodes import Episodes
from verilmdp.planning.grid import loops, methods
from verilmdp.planning.job import Job
from verilmdp.planning.lookahead import Tree
from verilmdp.planning.portfolio import NO_NODES
from verilmdp.planning.search import context_mdps
from verilmdp.planning.search.iterations import Search
from verilmdp.planning.stopping import StoppingRule
from verilmdp.policies import factored
from verilmdp.runtime.supervisor import Supervisor


@pytest.fixture(autouse=True)
def _one_compilation(monkeypatch):
    monkeypatch.setattr(loops, "MOST_UNROLLED", 2)


def each_method(model, levels=3):
    """For each method: its own bound on the optimum, and a certificate that rests on it."""
    job = Job(model, StoppingRule(0), 2**28, Supervisor())
    search = Search(job, model.edges.weights)
    for method in (
        *methods.methods(job, search.work.mdps),
        Episodes(search),
        Tree(job, search.work),
    ):
        for _ in range(levels):
            if level := method.next_level():
                method.advance(level._replace(work=1e6), 1e-6)
        if method.regret or not method.bounds_below:
            plain = search.certificate(
                None, None if method.bounds_below else NO_NODES, not method.bounds_below
            )
            yield method, search.roots.known_context - method.regret, method.added_to(plain)


@settings(max_examples=100)
@given(st.integers(0, 10**6), st.booleans(), st.booleans(), st.booleans())
def test_each_method_is_checked_at_its_own_bound(load, monkeypatch, seed, endless, extreme, listed):
    monkeypatch.setattr(methods, "LISTED_LINKS", 10**6 * listed)
    document = random_document(seed, endless, extreme)
    model = load(document)
    if len(model.contexts) == 1:
        return
    optimum = None if endless else Oracle(document).optimum()
    size = np.abs(model.edges.reward).max() + np.abs(model.edges.terminal).max() + 1e-170
    for method, bound, certificate in each_method(model):
        proved = check(model, certificate)
        own = proved.upper if method.bounds_below else proved.lower
        assert own <= bound + 1e-9 * size if method.bounds_below else own >= bound - 1e-9 * size
        assert optimum is None or proved.lower <= optimum <= proved.upper
        if optimum is not None and isinstance(method, Tree) and not extreme:
            assert proved.upper == pytest.approx(float(optimum), abs=1e-9)


def test_the_controller_and_the_grid_close_in_on_the_optimum():
    model = from_arrays(**published.ptarmigan())
    (_, lower, _), (_, upper, _), *_ = each_method(model, 4)
    # The point-based search alone proves 253.0441 .. 253.0468.
    assert 253.045 < lower < upper < 253.047


def test_equal_beliefs_share_a_node():
    model = mixed_rewards(0, 12, 1, 2, 14)
    *_, (_, upper, certificate) = each_method(model, 12)
    assert upper == pytest.approx(solve(model, gap=1e-9).upper, abs=1e-5)
    assert certificate.lookahead.node.max() < 3000


def test_one_rock_in_closed_form(saved):
    """Step onto the rock, sense it for certain, sample it if it is good, and leave."""
    model = read_model(saved(rock_sample(2, ((1, 1),)), "rocks.pomdpx"))
    solution = solve(model, gap=1e-9)
    assert solution.lower <= 10 * 0.95**2 + 5 * 0.95**3 <= solution.upper < solution.lower + 1e-7


def test_episodes_reach_rewards_that_lie_deep(saved, monkeypatch):
    monkeypatch.setattr(context_mdps, "LONG_VALUE_ITERATION", 0)
    model = read_model(saved(rock_sample(5, SEVEN_BY_EIGHT[:3]), "rocks.pomdpx"))
    # A state is a place, the last reading, and the rocks that have been sampled.
    assert len(model.contexts) == 8
    assert len(model.states) <= 26 * 2 * 8
    episodes = Episodes(
        search := Search(Job(model, StoppingRule(0), 2**28, Supervisor()), model.edges.weights)
    )
    for _ in range(4):
        episodes.advance(episodes.next_level(), 0)
    proved = check(model, episodes.added_to(search.certificate()))
    # SARSOP gives 17.0158 .. 17.0166.
    assert 17.015 < proved.lower < 17.0166


def test_buses_get_a_small_policy_with_cycles():
    solution = solve(from_arrays(**published.buses()), abs_gap=0.1)
    assert -1562.34 < solution.lower < solution.upper < -1562.2361
    assert len(solution.policy) <= 10_000


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.booleans(), st.sampled_from(["0.9", "0.99"]))
def test_policy_iteration_gives_what_value_iteration_does(
    load, monkeypatch, seed, extreme, discount
):
    model, found = load(random_document(seed, True, extreme), discount=discount), []
    for work in (0, 10**18):
        monkeypatch.setattr(context_mdps, "LONG_VALUE_ITERATION", work)
        found.append(solve(model, gap=10, time_limit=0, baselines=True))
    size = 1e-8 * np.abs(model.edges.reward).max() + 1e-170
    assert found[0].upper == pytest.approx(found[1].upper, abs=size)
    assert found[0].lower >= found[0].baselines.mean_model.value - size


def test_a_discount_near_one_in_closed_form():
    """A ring that pays in one place, on which a Krylov method makes no headway."""
    size, discount = 400, 0.99999
    moves = np.roll(np.eye(size), 1, axis=1)[:, None]
    solution = solve(from_arrays(moves, np.eye(size)[:, :1], np.eye(size)[0], discount=discount))
    assert solution.lower <= 1 / (1 - discount**size) <= solution.upper < solution.lower + 1e-5


def test_with_no_time_the_bounds_are_the_mean_models_and_full_information():
    solution = solve(from_arrays(**published.buses()), time_limit=0)
    assert solution.lower >= -1575.78
    assert solution.upper <= -1562.236


@pytest.fixture
def large(monkeypatch):
    """Small mallards, with a policy that counts as too large to list."""
    monkeypatch.setattr(methods, "LISTED_LINKS", 0)
    monkeypatch.setattr(factored, "LISTED_LINKS", 0)
    model = from_arrays(**published.mallard(2.5, 3, 8))
    _, _, certificate = next(each_method(model, 1))
    assert isinstance(certificate.policy, FactoredPolicy)
    return model, certificate


def test_a_factored_policy_serves_wherever_a_graph_does(large, tmp_path):
    model, certificate = large
    solution, plan = check(model, certificate), tmp_path / "plan.json"
    write_certificate(replace(certificate, lower=solution.lower, upper=solution.upper), plan)
    assert check(model, plan) == solution
    value = evaluate(model, plan).value
    assert solution.lower <= value <= solution.lower + 0.002
    played = simulate(model, plan, episodes=1000).estimate
    assert abs(played.mean - value) < 4 * played.standard_error
    assert compress(model, 40, plan, gap=1, time_limit=0).original.value == value
    assert inspect(model, policy=plan, steps=2, window=1).curve


@pytest.mark.parametrize("horizon", [None, 5])
def test_a_factored_policy_in_another_model_is_its_listed_graph(large, monkeypatch, horizon):
    arrays = published.mallard(2.5, 5.5, 3)
    available = np.ones(arrays["rewards"].shape[1:], bool)
    available[::3, 3] = False
    arrays["transitions"] = 0.9 * arrays["transitions"] + 0.1 / len(available)
    other = from_arrays(**arrays, available=available, horizon=horizon)
    by_rule = evaluate(other, large[1].policy)
    monkeypatch.setattr(factored, "LISTED_LINKS", 10**9)
    listed = evaluate(other, large[1].policy)
    assert by_rule.by_context == pytest.approx(listed.by_context, rel=1e-9)
    assert by_rule.unplanned == pytest.approx(listed.unplanned, rel=1e-6)
    assert by_rule.unplanned > 0.1


def test_the_sample_with_every_rule_still_checks():
    plan = read_certificate(SAMPLES / "plan-2-rules.json")
    model = read_model(TWO_DRUGS)
    assert isinstance(plan.policy, FactoredPolicy)
    for part in ("grid", "lookahead"):
        proved = check(model, replace(plan, **{part: None}, upper=np.inf))
        assert 2.3351 < proved.lower < 1120861 / 480000 < proved.upper < 2.34
