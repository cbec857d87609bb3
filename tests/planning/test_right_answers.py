from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import BENCH, CASES, DATA, OPTIMA, needs_public_data
from tests.oracle import Oracle
from tests.random_models import random_document
from tests.solver_oracle import TreeProgram
from verilmdp import from_arrays, read_model, solve

seeds = st.integers(0, 10**9)


@pytest.mark.parametrize("name", OPTIMA)
def test_cases_with_exact_answers(name):
    solution = solve(read_model(CASES / name), gap=0)
    assert solution.lower <= OPTIMA[name] <= solution.upper
    assert solution.upper - solution.lower < 1e-11
    assert solution.status == "optimal"


@settings(max_examples=200)
@given(seeds, st.sampled_from([0, 0.001, 0.1]))
def test_bounds_hold_the_brute_force_optimum_and_the_policy_earns_the_lower(load, seed, gap):
    document = random_document(seed)
    oracle, solution = Oracle(document), solve(load(document), gap=gap)
    assert solution.lower <= oracle.value_of(solution.policy) <= oracle.optimum() <= solution.upper
    size = max(abs(solution.lower), abs(solution.upper))
    assert solution.upper - solution.lower <= max(gap * size, 1e-10)
    assert solution.status != "limit"


@settings(max_examples=100)
@given(seeds)
def test_huge_and_tiny_numbers_keep_the_bounds_true(load, seed):
    document = random_document(seed, extreme=True)
    oracle, solution = Oracle(document), solve(load(document), gap=0)
    assert solution.lower <= oracle.value_of(solution.policy) <= oracle.optimum() <= solution.upper


@settings(max_examples=60)
@given(seeds)
def test_an_infinite_horizon_agrees_with_a_long_finite_one(load, seed):
    document = random_document(seed, endless=True)
    endless, cut = solve(load(document)), solve(load(document, horizon=60))
    tail = 3 * 0.8**60 / (1 - 0.8)
    assert max(endless.lower, cut.lower) <= min(endless.upper, cut.upper) + tail
    assert endless.status != "limit"


@pytest.mark.parametrize("seed", range(10))
def test_an_outside_solver_agrees(load, seed):
    document = random_document(seed)
    optimum = TreeProgram(Oracle(document)).best_mean()
    assert solve(load(document), gap=0).lower == pytest.approx(optimum, abs=1e-7)


def doors(count, **options):
    """One of `count` doors pays 1 each time it is opened."""
    return from_arrays(np.ones((1, count, 1)), np.eye(count)[:, None, :], [1], **options)


@pytest.mark.parametrize("discount", [Fraction(1, 2), Fraction(9, 10), Fraction(999, 1000)])
@pytest.mark.parametrize("observed", [True, False])
def test_closed_form_with_an_infinite_horizon(discount, observed):
    # Seeing rewards, try the doors in turn and stay. Not seeing them, any door pays 1/4.
    found_by = sum(discount**tries for tries in range(4)) / 4 if observed else Fraction(1, 4)
    solution = solve(doors(4, discount=discount, rewards_observed=observed), gap=1e-7)
    assert solution.lower <= found_by / (1 - discount) <= solution.upper
    assert solution.status != "limit"


def test_closed_form_with_more_contexts_than_the_simplex_keeps_tight():
    solution = solve(doors(80, horizon=2, rewards_observed=True), gap=0)
    assert solution.lower <= Fraction(3, 80) <= solution.upper < solution.lower + 1e-9


def test_an_unused_huge_penalty_costs_no_precision():
    rewards = np.array([[[1, 0, -1e30]], [[0, 1, -1e30]]])
    model = from_arrays(np.ones((1, 3, 1)), rewards, [1], horizon=5, rewards_observed=True)
    solution = solve(model, gap=0)
    assert solution.lower <= 4.5 <= solution.upper < solution.lower + 1e-11


@pytest.mark.parametrize(
    ("rewards", "discount"), [([[0], [0]], 1), ([[-1], [1]], 1), ([[0], [7]], 0)]
)
def test_a_value_of_zero_ends_at_rounding(rewards, discount):
    swap = np.eye(2)[::-1, None, :]
    solution = solve(from_arrays(swap, rewards, [1, 0], horizon=40, discount=discount))
    assert -1e-10 < solution.lower <= 0 <= solution.upper < 1e-10
    assert solution.status == "optimal"


@pytest.mark.parametrize(
    ("name", "gap", "low", "high"),
    [
        ("dense-L4", 1e-5, 5.820282, 5.820288),
        ("many-L12", 1e-3, 6.462810, 6.462838),
        ("sparse-L3", 1e-4, 11.50894, 11.50924),
        ("rmmdp-M3", 1e-4, 8.53600, 8.53631),
        ("weak-L3", 1e-4, 21.08115, 21.08167),
        ("long-L2", 1e-4, 64.28494, 64.28526),
        ("wide-L4", 3e-3, 13.96256, 13.97169),
        ("bandit-M6", 3e-3, 12.3323, 12.4068),
    ],
)
def test_benchmark_models_meet_other_solvers_brackets(name, gap, low, high):
    solution = solve(read_model(BENCH / f"{name}.json"), gap=gap)
    assert solution.status == "within-gap"
    assert solution.lower <= high
    assert low <= solution.upper


FINCH = "ecology/gouldian4Exp_alt.pomdpx"
FINCH_BY_HORIZON = [0, 5.125, 11.74225, 18.27571, 24.376636, 29.967061]


@needs_public_data
@pytest.mark.parametrize(
    ("file", "options", "gap", "low", "high"),
    [
        (
            "cadp/riverswim/training.csv",
            {"horizon": 50, "rewards": "hidden"},
            1e-3,
            202.247,
            202.353,
        ),
        ("cadp/hiv/training.csv", {"horizon": 5, "rewards": "hidden"}, 0, 35638.3985, 35638.3995),
        ("cadp/hiv/training.csv", {"horizon": 5, "rewards": "observed"}, 0, 39733.3525, 39733.3535),
        ("cadp/hiv/training.csv", {"horizon": 50, "rewards": "hidden"}, 1e-3, 44815.97, 44816.37),
        (FINCH, {}, 1e-3, 85.124, 85.225),
        *(
            (FINCH, {"horizon": horizon}, 0, value - 1e-6, value + 1e-6)
            for horizon, value in enumerate(FINCH_BY_HORIZON, 1)
        ),
    ],
)
def test_public_models(file, options, gap, low, high):
    solution = solve(read_model(DATA / file, **options), gap=gap)
    assert solution.status != "limit"
    assert solution.lower <= high
    assert low <= solution.upper
