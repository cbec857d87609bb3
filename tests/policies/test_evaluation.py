from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import DATA, TWO_DRUGS, needs_public_data, two_drugs
from tests.oracle import Oracle
from tests.other_worlds import plain_value, with_same_labels
from tests.random_models import random_document
from verilmdp import (
    InputError,
    context_known,
    evaluate,
    from_arrays,
    markov_heuristics,
    read_model,
    solve,
)
from verilmdp.policies import completion, evaluation

SEEDS = st.integers(0, 10**9)


@settings(max_examples=30)
@given(SEEDS, st.sampled_from(["mean", "worst"]), st.booleans())
def test_a_policy_in_its_own_model(load, seed, objective, extreme):
    document = random_document(seed, extreme=extreme)
    model = load(document)
    policy = solve(model, objective=objective).policy
    found = evaluate(model, policy)
    assert found.lower <= Oracle(document).value_of(policy) <= found.upper
    assert found.exact == Oracle(document).value_of(policy) or (extreme and found.exact is None)
    assert found.lower <= found.value <= found.upper
    assert found.unplanned == 0


@settings(max_examples=60)
@given(SEEDS, st.booleans())
def test_a_policy_in_another_model_follows_the_stated_rule(load, seed, endless):
    document = random_document(seed, endless)
    policy = solve(load(document), gap=0.05).policy
    other = with_same_labels(document, seed + 1)
    found, weights = evaluate(load(other), policy), Oracle(other).weights()
    expected = {context: plain_value(other, policy, context) for context in weights}
    assert found.by_context == pytest.approx(expected, abs=1e-12)
    assert (
        found.lower <= found.exact == sum(weights[m] * expected[m] for m in weights) <= found.upper
    )
    assert found.upper - found.lower < 1e-11


@pytest.mark.parametrize("limits", [(200, 0), (0, 10**6), (0, 0)], ids=["dense", "lu", "sweeps"])
@settings(max_examples=8)
@given(SEEDS, st.booleans())
def test_an_infinite_horizon_is_the_limit_of_long_ones(load, monkeypatch, limits, seed, endless):
    monkeypatch.setattr(completion, "DENSE_NODES", limits[0])
    monkeypatch.setattr(completion, "FACTORED_NODES", limits[1])
    monkeypatch.setattr(evaluation, "NUMBERS_AT_ONCE", 30)
    document = random_document(seed, endless)
    policy = solve(load(document), gap=0.05).policy
    other = with_same_labels(document, seed + 1, endless=True)
    found, long = (evaluate(load(other, horizon=steps), policy) for steps in ("inf", 130))
    assert found.by_context == pytest.approx(long.by_context, abs=1e-10)
    assert found.upper - found.lower < 1e-10
    assert found.lower <= found.exact <= found.upper


def test_the_exact_value_of_a_cycle_and_of_too_long_a_problem():
    moves, pays = [[["1/3", "2/3"]], [[1, 0]]], [[1], [0]]
    model = from_arrays(moves, pays, [1, 0], discount=0.9)
    policy = solve(model).policy
    # v = 1 + 0.9 * (v / 3 + 2 / 3 * 0.9 * v)
    assert evaluate(model, policy).exact == Fraction(25, 4)
    long = from_arrays([[[1]]], [[1]], [1], discount="0." + "9" * 300, horizon=500)
    assert evaluate(long, solve(long).policy).exact is None


def test_worst_case_quantiles_and_cvar():
    pays = np.array([3, -9, 1, 2]).reshape(4, 1, 1)
    weights = ["1/2", 0, "1/10", "2/5"]
    model = from_arrays([[[1]]], pays, [1], horizon=1, weights=weights, rewards_observed=False)
    found = evaluate(model, solve(model).policy)
    assert (found.worst_context, found.worst) == ("1", -9)
    assert [found.quantile(level) for level in (0.1, 0.11, 0.5, 0.51, 1)] == [1, 2, 2, 3, 3]
    assert [found.cvar(level) for level in (0.05, 0.2, 1)] == pytest.approx([1, 1.5, found.value])
    with pytest.raises(InputError, match="level: expected a number above 0"):
        found.cvar(0)


def test_the_chance_of_meeting_the_unplanned():
    def chain(leak):
        moves = [[[1 - leak, leak]], [[0, 1]]]
        return from_arrays(moves, [[1], [0]], [1, 0], horizon=3)

    found = evaluate(chain(Fraction(1, 4)), solve(chain(0)).policy)
    assert (found.value, found.unplanned) == (1 + 3 / 4 + 9 / 16, 1 - 9 / 16)


def test_other_labels_and_hidden_rewards_are_refused(load):
    policy = solve(read_model(TWO_DRUGS)).policy
    # A model fitted to a log lacks the labels that the log never showed.
    wider = load(two_drugs(states=["gone", "ill", "well"], actions=["new drug", "old drug"]))
    assert evaluate(wider, policy).exact == evaluate(read_model(TWO_DRUGS), policy).exact

    def doors(observed):
        pays = [[[1, 0]], [[0, 1]]]
        return from_arrays([[[1]]], pays, [1], horizon=3, rewards_observed=observed)

    with pytest.raises(InputError, match="other labels: unknown state 'ill'"):
        evaluate(doors(True), policy)
    with pytest.raises(InputError, match="give `rewards='observed'`"):
        evaluate(doors(False), solve(doors(True)).policy)
    blind = evaluate(doors(True), solve(doors(False)).policy)
    assert (blind.value, blind.unplanned) == (1.5, 0)


@settings(max_examples=15)
@given(SEEDS)
def test_knowing_the_context(load, seed):
    document = random_document(seed)
    expected = {m: Oracle(document).told(m).optimum() for m in document["contexts"]}
    assert context_known(load(document)) == pytest.approx(expected, abs=1e-10)
    endless = random_document(seed, endless=True)
    long = context_known(load(endless, horizon=130))
    assert context_known(load(endless)) == pytest.approx(long, abs=1e-9)


@needs_public_data
@pytest.mark.parametrize(
    ("domain", "horizon", "expected"),
    [
        ("riverswim", 50, [201.865, 203.619, 204.744, 210.600]),
        ("hiv", 5, [33348.595, 33348.595, 33348.595, 40159.376]),
        ("hiv", 15, [42227.450, 42227.450, 42235.349, 53082.325]),
        ("hiv", 50, [42657.054, 42657.054, 42657.054, 54180.856]),
    ],
)
def test_the_values_on_public_test_models(domain, horizon, expected):
    training, test = (
        read_model(DATA / "cadp" / domain / name, horizon=horizon, rewards="hidden")
        for name in ("training.csv", "test.csv")
    )
    found = [evaluate(test, policy).value for policy in markov_heuristics(training).values()]
    known = np.mean([*context_known(test).values()])
    assert [*found, known] == pytest.approx(expected, abs=6e-4)
