"""Every planner against the others, brute force and an outside solver, on random models."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs.model_kinds import mixed_transitions
from benchmarks.peers.plain_peers import markov_milp, recursive_short_memory
from tests.oracle import Oracle
from tests.random_models import random_document
from tests.solver_oracle import TreeProgram
from verilmdp import InputError, check_files, solve

seeds = st.integers(0, 10**9)


@settings(max_examples=80)
@given(seeds)
def test_exact_and_lp_find_the_brute_force_optimum(load, seed):
    document = random_document(seed)
    model, oracle = load(document), Oracle(document)
    exact, lp = solve(model, method="exact"), solve(model, method="lp")
    assert exact.exact == oracle.optimum() == oracle.value_of(exact.policy)
    assert exact.lower <= exact.exact <= exact.upper
    assert lp.lower <= oracle.value_of(lp.policy) <= exact.exact <= lp.upper < lp.lower + 1e-8
    assert lp.details.solver_value == pytest.approx(float(exact.exact), abs=1e-8)


@settings(max_examples=40)
@given(seeds)
def test_huge_and_tiny_numbers_never_make_a_bound_false(load, seed):
    document = random_document(seed, extreme=True)
    model, optimum = load(document), Oracle(document).optimum()
    for options in ({"method": "exact"}, {"method": "lp"}, {"method": "short-memory", "window": 1}):
        solution = solve(model, **options)
        assert solution.lower <= optimum <= solution.upper
        assert solution.exact in (None, optimum)
    assert solve(model, objective="worst").lower <= optimum


@settings(max_examples=60)
@given(seeds, st.data())
def test_short_memory(load, seed, data):
    document = random_document(seed)
    model, oracle = load(document), Oracle(document)
    window = data.draw(st.integers(1, document["horizon"]))
    solution = solve(model, method="short-memory", window=window)
    assert solution.lower == pytest.approx(float(oracle.value_of(solution.policy)), abs=1e-10)
    assert solve(model, gap=0).lower <= solution.upper
    estimate, histories = recursive_short_memory(model, window)
    assert solution.details.estimate == pytest.approx(estimate, abs=1e-10)
    assert solution.details.history_nodes == histories


@settings(max_examples=60)
@given(seeds, st.sampled_from([0.01, 0.3, 1, 3]))
def test_a_window_chosen_for_epsilon_loses_no_more(load, seed, epsilon):
    model = load(random_document(seed))
    try:
        solution = solve(model, method="short-memory", epsilon=epsilon)
    except InputError as error:
        assert "too weakly separated" in str(error)  # noqa: PT017
        return
    assert solve(model, gap=0).upper - solution.lower <= epsilon + 1e-9


@settings(max_examples=60)
@given(seeds, st.sampled_from([0, 0.02]))
def test_markov_policies(load, seed, gap):
    document = random_document(seed)
    model, oracle = load(document), Oracle(document)
    solution = solve(model, policies="markov", gap=gap)
    earned = oracle.markov_optimum(solution.details.table)
    assert solution.lower <= oracle.value_of(solution.policy) == earned
    assert earned <= oracle.markov_optimum() <= solution.upper <= solution.certificate.upper
    assert solve(model, gap=0).lower <= solution.certificate.upper
    assert solution.status != "limit"
    assert max(solution.details.starts.values()) <= solution.lower + 1e-9


@pytest.mark.parametrize("seed", range(6))
def test_markov_policies_against_the_milp(seed):
    model = mixed_transitions(seed, contexts=3, states=4, actions=3, reach=3, horizon=5)
    ours, theirs = solve(model, policies="markov", gap=0), markov_milp(model, 0, 60)
    assert (ours.lower, ours.upper) == pytest.approx((theirs.lower, theirs.upper), abs=1e-5)


@settings(max_examples=40)
@given(seeds, st.sampled_from(["worst", "regret"]), st.sampled_from([0, 0.001]))
def test_worst_case_and_regret(load, seed, objective, gap):
    document = random_document(seed)
    oracle, solution = Oracle(document), solve(load(document), objective=objective, gap=gap)
    earned = {m: oracle.told(m).value_of(solution.policy) for m in oracle.contexts}
    prior = solution.details.least_favourable_prior
    under_prior = Oracle({**document, "contexts": prior}).optimum()
    if objective == "worst":
        assert solution.lower <= min(earned.values()) <= under_prior <= solution.upper
        optimum = TreeProgram(oracle).best_worst({})
    else:
        told = {m: oracle.told(m).optimum() for m in oracle.contexts}
        least = sum(prior[m] * told[m] for m in told) - under_prior
        assert solution.lower <= least <= max(told[m] - earned[m] for m in told) <= solution.upper
        optimum = -TreeProgram(oracle).best_worst({m: float(value) for m, value in told.items()})
    assert solution.lower - 1e-7 <= optimum <= solution.upper + 1e-7
    assert solution.status != "limit"
    assert sum(solution.details.mixture) == sum(prior.values()) == 1


@settings(max_examples=20)
@given(seeds, st.sampled_from(["worst", "regret"]))
def test_worst_case_and_regret_with_an_infinite_horizon(load, seed, objective):
    document = random_document(seed, endless=True)
    endless, cut = (
        solve(load(document, horizon=h), objective=objective, gap=0.02) for h in ("inf", 70)
    )
    assert max(endless.lower, cut.lower) <= min(endless.upper, cut.upper) + 1e-5
    assert endless.status != "limit"


@settings(max_examples=40)
@given(seeds, st.sampled_from([0, 0.3, 0.7]))
def test_a_limit_on_the_decoding_error(load, seed, slack):
    document = random_document(seed)
    model, oracle, window = load(document), Oracle(document), document["horizon"]
    program = TreeProgram(oracle)
    least = -program.maximum(-program.errors[window])
    free = solve(model, method="lp", window=window, max_decoding_error=1).details.decoding_error
    limit = max(least + slack * (free - least), 0)
    solution = solve(model, method="lp", window=window, max_decoding_error=limit)
    program.program.add_linear_constraint(expr=program.errors[window], ub=limit + 1e-12)
    assert solution.lower <= oracle.value_of(solution.policy)
    assert (solution.lower, solution.upper) == pytest.approx((program.best_mean(),) * 2, abs=1e-6)
    assert solution.details.decoding_error <= limit + 1e-9


@pytest.mark.parametrize(
    "options",
    [
        {"method": "exact"},
        {"method": "short-memory", "window": 2},
        {"method": "lp"},
        {"method": "lp", "window": 2, "max_decoding_error": 1},
        {"policies": "markov"},
        {"objective": "worst"},
        {"objective": "regret"},
    ],
    ids=str,
)
@pytest.mark.parametrize("time_limit", [None, 0])
def test_every_certificate_checks_from_its_file(load, tmp_path, options, time_limit):
    plan = tmp_path / "plan.json"
    solution = solve(load(random_document(3)), out=plan, time_limit=time_limit, **options)
    proved = check_files(tmp_path / "model.json", plan)
    assert (proved.lower, proved.upper) == (solution.lower, solution.certificate.upper)
    assert (proved.exact, proved.objective) == (solution.exact, options.get("objective", "mean"))
