import math
from collections import defaultdict
from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import verilmdp as v
from tests.files import TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from tests.solver_oracle import TreeProgram

seeds = st.integers(0, 10**9)


def seen_laws(oracle, step, state, action, contexts):
    laws = (oracle.act(step, state, {m: 1 / oracle.discount}, action)[1] for m in contexts)
    return [defaultdict(int, {seen: sum(b.values()) for seen, b in law.items()}) for law in laws]


@given(seeds, st.booleans())
def test_separation_against_brute_force(load, seed, extreme):
    document = random_document(seed, extreme=extreme)
    oracle, found = Oracle(document), v.separation(load(document))
    distances = {
        (pair, state, action, step): sum(abs(p[y] - q[y]) for y in {*p, *q}) / 2
        for pair in combinations([m for m, w in oracle.weights().items() if w], 2)
        for step in range(1, oracle.horizon + 1)
        for state in document["states"]
        for action in oracle.actions(step, state)
        for p, q in [seen_laws(oracle, step, state, action, pair)]
    }
    assert found.delta == min(distances.values(), default=1)
    assert not distances or found.delta in [
        d for key, d in distances.items() if key[:3] == found[1:]
    ]


@given(seeds)
def test_decodability_and_the_curve_against_brute_force(load, seed):
    document = random_document(seed)
    for section in ("transitions", "rewards"):
        document[section] = [rule for rule in document[section] if "step" not in rule]
    oracle, model = Oracle(document), load(document)

    def overlap(pair, state, states):
        if states == 1:
            return 1
        return max(
            sum(math.sqrt(p[y] * q[y]) * overlap(pair, y[0], states - 1) for y in {*p} & {*q})
            for action in oracle.actions(1, state)
            for p, q in [seen_laws(oracle, 1, state, action, pair)]
        )

    pairs = list(combinations([m for m, w in oracle.weights().items() if w], 2))
    curve = [
        max((overlap(p, s, h) for p in pairs for s in document["states"]), default=0)
        for h in (1, 2, 3, 4)
    ]
    assert list(v.overlap_curve(model, 4)) == pytest.approx(curve)
    # With three states, a shared trajectory of four has a cycle.
    steps, _, witness = v.decodability(model)
    assert steps == (curve.index(0) + 1 if 0 in curve else None)
    assert steps in (None, 1) or len(witness) == 2 * steps - 3


def test_a_witness_is_possible_in_both_contexts():
    lock = v.decodable_lock(4, 2)
    steps, contexts, witness = v.decodability(lock)
    assert (steps, len(witness[::2])) == (6, 5)
    for context in contexts:
        for state, action, after in zip(witness[::2], witness[1::2], witness[2::2], strict=False):
            assert lock.states.index(after) in lock.law(context, state, action).next_states


def test_a_chance_too_small_for_a_float_still_prevents_decoding():
    moves = np.array([[[["1", "1e-390"]]], [[["0", "1"]]]])
    assert v.decodability(v.from_arrays(moves, [[0]], [1, 0], horizon=2)).steps is None


@pytest.mark.parametrize("seed", range(12))
def test_decoding_errors_against_an_outside_solver(load, seed):
    document = random_document(seed)
    model, window, program = load(document), document["horizon"], TreeProgram(Oracle(document))
    found = v.inspect(model, window=window)
    errors = program.errors[window]
    assert found.decoding_error[1:] == pytest.approx(
        (-program.maximum(-errors), program.maximum(errors)), abs=1e-8
    )
    assert found.decoding_error.most <= found.decoding_error_bound + 1e-12
    planned = v.solve(model, method="short-memory", window=window)
    own = v.inspect(model, policy=planned.policy, window=window)
    assert own.decoding_error.most == pytest.approx(planned.details.decoding_error)
    assert (
        own.decoding_error.most
        <= own.decoding_error_bound + 1e-12
        <= found.decoding_error_bound + 1e-9
    )


def test_the_curve_of_a_policy():
    model = v.read_model(TWO_DRUGS)
    # The policy tries the new drug first, where the worst policy never does.
    one_try = math.sqrt(0.95 * 0.25) + math.sqrt(0.05 * 0.75)
    assert v.overlap_curve(model, 2, v.solve(model).policy)[1] == pytest.approx(one_try)
    assert v.inspect(model).curve == pytest.approx([0] * 4)
    with pytest.raises(v.InputError, match="does not fit the model"):
        v.inspect(v.combination_lock(2), policy=v.solve(model).policy)


def test_what_the_theorems_ask_for():
    moves = np.array([[0.64, 0.36], [0.36, 0.64]])[:, None, None]
    found = v.inspect(v.from_arrays(moves, [[0]], [1, 0], horizon=200), epsilon=0.1)
    rate = -math.log(24 / 25)
    assert (found.separation.delta, found.rank, found.decodability.steps) == (
        Fraction(7, 25),
        1,
        None,
    )
    assert found.window_needed == 1 + math.ceil(math.log(20) / rate)
    assert found.horizon_needed == found.window_needed + 1 + math.ceil(math.log(4) / rate)
    assert "which this model has" in found.conclusions[3]


def test_rank_is_exact():
    rows = [["1/3", "2/3", 0], [0, "1/3", "2/3"], ["1/6", "1/2", "1/3"]]
    assert v.inspect(v.from_arrays(np.array(rows)[:, None], [[0]], [1, 0, 0], horizon=1)).rank == 2
    rows[2] = [Fraction(1, 6) + Fraction(1, 10**30), Fraction(1, 2) - Fraction(1, 10**30), "1/3"]
    assert v.inspect(v.from_arrays(np.array(rows)[:, None], [[0]], [1, 0, 0], horizon=1)).rank == 3
