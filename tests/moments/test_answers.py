from fractions import Fraction
from itertools import combinations

import pytest

from benchmarks.inputs.moment_cases import case, distinct_moments, planted, sampled
from tests.moment_oracle import fits, moment, ones
from verilmdp import (
    InputError,
    Mixture,
    Moments,
    all_models,
    exact_moments,
    fewest_contexts,
    least_tolerance,
    match,
    matching_pair,
    twin_of,
    twins,
)

# The chances are 1/2 ± sqrt(1/20), with equal weights.
IRRATIONAL = ones({"x": "1/2", "xx": "3/10", "xxx": "1/5"})


def test_an_irrational_solution_is_proved_and_a_rational_one_preferred():
    result = match(IRRATIONAL, 2)
    assert (result.status, result.assurance, result.exact_kind) == ("found", "checked", "algebraic")
    assert max(law["x"]["1"] for law in result.model.laws) == pytest.approx(0.5 + 0.05**0.5)
    assert match(IRRATIONAL, 2, tolerance="1e-40").status == "found"
    assert match(IRRATIONAL, 3).exact_kind == "rational"


@pytest.mark.parametrize("off", [Fraction(1, 10**9), Fraction(1, 10**30)])
def test_a_near_miss_is_refuted(off):
    first, *others = distinct_moments(planted(1, 2, 6))
    result = match(Moments.of([first._replace(value=first.value + off), *others]), 2)
    assert (result.status, result.scope) == ("infeasible", "real")


def test_floats_that_do_not_add_up_are_refuted_with_a_way_out():
    moments = Moments.of([([("x", 0)], 0.7), ([("x", 1)], 0.1 + 0.2)])
    result = match(moments, 2)
    assert result.status == "infeasible"
    assert "0.30000000000000004" in result.reason
    assert match(moments, 2, tolerance=result.suggested_tolerance).status == "found"


@pytest.mark.parametrize(
    ("entries", "reason"),
    [
        ({"x": 0.2, "xy": 0.3}, "must equal P(x=1), but P(x=1, y=1) is 0.3, P(x=1) is 0.2"),
        ({"x": 0.9, "y": 0.9, "xy": 0.1}, "given that"),
        ({"x": 0.5, "xx": 0.2499}, "negative variance"),
        (
            {"x": 0.5, "y": 0.5, "z": 0.5, "xy": 0.1, "xz": 0.1, "yz": 0.1},
            "no joint distribution of 'x', 'y', 'z'",
        ),
    ],
)
def test_contradictions_rule_out_any_number_of_contexts(entries, reason):
    result = match(ones(entries), 6, grid=7)
    assert (result.status, result.scope, result.refuted.contexts) == ("infeasible", "real", None)
    assert reason in result.reason


def test_a_refutation_says_whether_it_covers_only_the_grid():
    moments = exact_moments(planted(1, 2, 3, grid=7), 3)
    assert match(moments, 2).status == "found"
    assert match(moments, 2, grid=10, weight_grid=10).scope == "grid"
    assert match(moments, 2, grid=10).scope == "grid"
    assert match(moments, 1, grid=10, weight_grid=10).scope == "real"


def test_missing_moments_are_refuted_over_the_reals():
    """Two contexts make the product of three covariances a square, so it cannot be negative."""
    moments = ones({"x": 0.5, "y": 0.5, "z": 0.5, "xy": 0.3, "xz": 0.3, "yz": 0.22})
    result = match(moments, 2)
    assert (result.status, result.scope, result.refuted.contexts) == ("infeasible", "real", 2)
    assert match(moments, 3).status == "found"


@pytest.mark.parametrize(
    ("model", "degree"),
    [
        (planted(3, 3, 7, grid=10**15, unit=10**6), 3),
        (planted(3, 3, 6, grid=997, unit=101), 2),
        (planted(3, 3, 5, outcomes=4), 3),
    ],
    ids=["long fractions", "not identifiable", "four outcomes"],
)
def test_rational_models_are_reconstructed(model, degree):
    moments = distinct_moments(model, degree)
    for contexts in (3, 5):
        found = match(moments, contexts).model
        assert fits(moments, found.weights, found.laws)


def test_the_ends_of_a_tolerance_are_inside_it():
    moments = ones({"x": ("1/4", "1/12"), "y": ("1/4", "1/12"), "xy": ("1/6", "1/18")})
    assert match(moments, 1).model.laws[0]["x"]["1"] == Fraction(1, 3)


@pytest.mark.parametrize(("contexts", "degree"), [(3, 4), (8, 15)])
def test_the_powers_of_one_item(contexts, degree):
    moments = exact_moments(matching_pair(contexts)[1], degree, minimal=True)
    found = match(moments, contexts).model
    assert fits(moments, found.weights, found.laws)


def test_a_joint_table_alone_is_enough():
    whole = exact_moments(planted(4, 3, 4), 4, repeats=False)
    table = Moments.of(own for own in whole if len(own.of) == 4)
    bracket = fewest_contexts(table, 5, grid=10, weight_grid=10)
    assert (bracket.fit.question.contexts, bracket.refutation.refuted.contexts) == (3, 2)


def test_the_time_limit_gives_unknown():
    result = match(case("missing, too few", 0, 4, 10), 4, time_limit=0.05)
    assert (result.status, result.stopped_by, result.scope) == ("unknown", "time", None)


def test_the_same_seed_gives_the_same_model():
    moments = sampled(distinct_moments(planted(1, 3, 6)), 0, 200)
    assert match(moments, 3, seed=4).model.laws == match(moments, 3, seed=4).model.laws


def test_the_fewest_contexts():
    moments = exact_moments(planted(5, 4, 4), 4, minimal=True)
    fit, refutation, is_settled = fewest_contexts(moments, 8)
    assert (len(fit.model), refutation.refuted.contexts, is_settled) == (4, 3, True)
    fit, refutation, is_settled = fewest_contexts(moments, 2)
    assert (fit, refutation.refuted.contexts, is_settled) == (None, 2, True)


def test_the_least_tolerance_has_its_closed_form():
    """One context must have x = y = 1/2 + t and xy = 1/2 - t, so t = sqrt(5) / 2 - 1."""
    fit, refutation, is_settled = least_tolerance(
        ones({"x": 0.5, "y": 0.5, "xy": 0.5}), 1, gap=0.001
    )
    low, high = refutation.question.tolerance, fit.question.tolerance
    assert is_settled
    assert 0.999 * high <= low < 5**0.5 / 2 - 1 <= high
    assert least_tolerance(IRRATIONAL, 2).fit.question.tolerance <= 1e-12
    assert least_tolerance(IRRATIONAL, 1).refutation.question.tolerance > 0.02


def test_identifiability():
    model = planted(6, 2, 4)
    grids = {"grid": 10, "weight_grid": 10}
    census = all_models(distinct_moments(model), 2, **grids)
    assert census.is_identifiable
    assert census.models[0].atoms() == model.atoms()
    some = all_models(distinct_moments(model, 1), 2, most=3, **grids)
    assert (len(some.models), some.is_complete, some.is_identifiable) == (3, False, False)
    with pytest.raises(InputError, match="`weight_grid`"):
        all_models(distinct_moments(model), 2, grid=10)


def test_twins_agree_to_one_degree_and_differ_at_the_next():
    _, found = twins(ones({"x": "1/2", "xx": "1/3"}), 2)
    first, second = (
        [moment(model.weights, model.laws, [("x", "1")] * size) for size in (1, 2, 3)]
        for model in found[:2]
    )
    assert first[:2] == second[:2] == [Fraction(1, 2), Fraction(1, 3)]
    assert found.values == (first[2], second[2])
    assert first[2] != second[2]


@pytest.mark.parametrize(("degree", "contexts"), [(2, 2), (3, 4)])
def test_small_instances_of_the_hidden_moment(degree, contexts):
    items = "abc"[:degree]
    fair = Mixture.of([1], [{item: {0: "1/2", 1: "1/2"} for item in items}])
    model = twin_of(fair, contexts, degree - 1, repeats=False).second
    for size in range(1, degree + 1):
        for own in combinations(items, size):
            value = moment(model.weights, model.laws, [(item, "1") for item in own])
            assert (value == Fraction(1, 2**size)) == (size < degree)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contexts": 0}, "`contexts` must be an integer from 1"),
        ({"grid": 0}, "`grid` must be"),
        ({"weights": [0.5, 0.6]}, "sum to exactly 1"),
        ({"weights": [1]}, "1 numbers for 2 contexts"),
        ({"tolerance": -1}, "cannot be negative"),
        ({"engine": "cp-sat"}, "did you mean 'cpsat'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        match(IRRATIONAL, **{"contexts": 2, **options})
