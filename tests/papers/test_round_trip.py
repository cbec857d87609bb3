import json
import random
import sys
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from make_catalogue import pigeons
from pysat.solvers import Minisat22

import verilmdp as v
from tests.files import DATA, SAMPLES, needs_public_data
from tests.oracle import Oracle
from tests.random_formulas import best_share, formulas
from tests.random_models import random_document
from verilmdp.cli.app import app
from verilmdp.papers.claims.planning import all_clauses
from verilmdp.papers.satisfiability import round_trip, separated
from verilmdp.papers.satisfiability.circuits import Circuit


@settings(max_examples=80)
@given(formulas(), st.integers(1, 4))
def test_every_route_finds_the_brute_force_value(formula, width):
    trip, best = v.round_trip(formula, width=width), best_share(formula)
    assert (trip.agree, trip.satisfiable, trip.value) == (True, best == 1, best)
    assert {(route.value, route.satisfied) for route in trip.routes.values()} == {(best, best)}
    assert v.check_formula(formula, trip.certificate).lower == best


@pytest.mark.parametrize(("formula", "value"), [(v.Formula(0, ()), 1), (v.Formula(0, ((),)), 0)])
def test_formulas_with_nothing_in_them(formula, value):
    trip = v.round_trip(formula)
    assert (trip.agree, trip.value) == (True, value)


def negated(formula, width):
    return v.formula_model(
        v.Formula(formula.variables, tuple(tuple(-x for x in c) for c in formula.clauses)), width
    )


def rounded_down(formula, width):
    kept = formula.variables // width * width
    return v.formula_model(
        v.Formula(
            formula.variables, tuple(tuple(x for x in c if abs(x) <= kept) for c in formula.clauses)
        ),
        width,
    )


@pytest.mark.parametrize("wrong", [negated, rounded_down])
def test_a_wrong_reduction_is_caught_and_exits_1(monkeypatch, saved, capsys, wrong):
    monkeypatch.setattr(round_trip, "formula_model", wrong)
    monkeypatch.setattr(sys, "argv", ["verilmdp"])
    with pytest.raises(SystemExit) as stop:
        app(["sat", str(saved("p cnf 3 2\n3 0\n1 0\n", "f.cnf")), "--width", "2", "--json"])
    answer = json.loads(capsys.readouterr().out)
    assert (stop.value.code, answer["agree"], answer["satisfiable"]) == (1, False, None)


def test_a_time_limit_gives_undecided_and_never_unsatisfiable():
    trip = v.round_trip(pigeons(14, 13), time_limit=0.2)
    assert (trip.satisfiable, trip.value, trip.agree, trip.certificate) == (None, None, True, None)
    assert not trip.routes["planner"].ran


def test_a_planner_that_is_cut_short_gives_bounds():
    trip = v.round_trip(pigeons(6, 5), planner_seconds=0)
    planner = trip.routes["planner"]
    assert (trip.agree, trip.value, planner.value) == (True, Fraction(80, 81), None)
    assert planner.lower == planner.satisfied <= trip.value < planner.upper


@pytest.mark.parametrize(
    ("formula", "options", "statement", "separation", "value"),
    [
        (all_clauses(2), {"delta": "1/8"}, "Proposition F.2", "1/4", 25 / 32),
        (v.Formula(2, ((1,), (-2,))), {"delta": "1/8"}, "Proposition F.2", "1/4", 1),
        (all_clauses(2), {"family": True}, "Theorem 5.5", "1/4", 3 / 4),
    ],
)
def test_separated_versions(formula, options, statement, separation, value):
    found = v.round_trip(formula, **options).separated
    assert (found.statement, found.separation, found.verdict) == (
        statement,
        Fraction(separation),
        "holds",
    )
    assert (found.lower, found.upper) == pytest.approx((value, value))


def test_a_false_gap_is_caught(monkeypatch):
    monkeypatch.setattr(separated, "unsatisfiable_bound", lambda *_: Fraction(3, 4))
    trip = v.round_trip(all_clauses(2), delta="1/8")
    assert (trip.separated.verdict, trip.agree) == ("fails", False)


def deterministic_document(seed):
    document, rng = random_document(seed), random.Random(seed)
    for rule in document["transitions"]:
        rule["next"] = {rng.choice(document["states"]): 1}
    for rule in document["rewards"]:
        rule["value"] = (
            rng.choice(list(rule["value"])) if isinstance(rule["value"], dict) else rule["value"]
        )
    return document


@settings(max_examples=120)
@given(st.integers(0, 10**9))
def test_any_deterministic_model_as_a_formula(load, seed):
    document = deterministic_document(seed)
    model, oracle = load(document), Oracle(document)
    policy, value = v.best_plan(model)
    assert value == oracle.optimum() == oracle.value_of(policy)
    encoding = v.PlanEncoding(model)
    for wanted, is_possible in ((value, True), (value + Fraction(1, 10**12), False)):
        with Minisat22(bootstrap_with=encoding.at_least(wanted).clauses) as solver:
            assert solver.solve() == is_possible


def test_a_random_model_has_no_formula():
    with pytest.raises(
        v.InputError, match=r"deterministic model, but context '0'.* several outcomes"
    ):
        v.PlanEncoding(v.random_lmdp(2, 2, 2, 2))


@given(
    st.lists(st.integers(1, 3) | st.integers(1, 40), min_size=1, max_size=5), st.integers(-1, 60)
)
def test_weighted_sums(weights, bound):
    circuit = Circuit()
    inputs = [circuit.fresh() for _ in weights]
    circuit.require_at_most(dict(zip(inputs, weights, strict=True)), bound)
    with Minisat22(bootstrap_with=circuit.clauses) as solver:
        for signs in product((1, -1), repeat=len(inputs)):
            total = sum(w for w, sign in zip(weights, signs, strict=True) if sign > 0)
            assert solver.solve([x * sign for x, sign in zip(inputs, signs, strict=True)]) == (
                total <= bound
            )


def test_the_stored_formula_is_the_pigeonhole_one():
    stored, built = v.read_dimacs(SAMPLES / "pigeons.cnf"), pigeons(4, 3)
    assert sorted(map(sorted, stored.clauses)) == sorted(map(sorted, built.clauses))


@needs_public_data
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("uf20-01.cnf.xz", "1"),
        ("uf20-02-sat.cnf", "1"),
        ("uf50-01-sat.cnf", "1"),
        ("aim-50-2_0-yes1-1.cnf.xz", "1"),
        ("par8-1-c.cnf.xz", "1"),
        ("uuf50-01-unsat.cnf", "217/218"),
        ("aim-50-1_6-no-1.cnf.xz", "79/80"),
        ("dubois20.cnf.xz", "159/160"),
        ("hole6.cnf.xz", "132/133"),
    ],
)
def test_satlib(tmp_path, name, value):
    file, out = DATA / "satlib" / name, tmp_path / "proof.json"
    routes = ["formula", "encoding", *["planner"] * name.startswith("uf20")]
    trip = v.round_trip(v.read_dimacs(file), routes=routes, planner_seconds=60, out=out)
    assert {trip.routes[route].value for route in routes} == {Fraction(value)}
    assert v.check_any(file, out) == (value == "1", Fraction(value), Fraction(value))
