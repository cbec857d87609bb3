"""Proposition F.2 by the formula's proof, and proofs with hints."""

import json
import random
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import verilmdp
from tests.files import SAMPLES
from verilmdp import Formula, check_any, check_formula, round_trip
from verilmdp.checking import check_reduction
from verilmdp.cli.app import app
from verilmdp.io.certificates.verdicts import lemmas_from
from verilmdp.model.formula import FormulaCertificate, Lemma
from verilmdp.papers.satisfiability.hinting import with_hints
from verilmdp.papers.satisfiability.separated import reduction_of
from verilmdp.papers.satisfiability.solvers import decide
from verilmdp.runtime.supervisor import Supervisor


def random_formula(seed, variables, clauses, sizes=(3,)):
    draw = random.Random(seed)
    picks = (draw.choices(range(1, variables + 1), k=draw.choice(sizes)) for _ in range(clauses))
    return Formula(
        variables, tuple(tuple(x * draw.choice((1, -1)) for x in each) for each in picks)
    )


def all_clauses(variables):
    signs = product((1, -1), repeat=variables)
    return Formula(variables, tuple(tuple(s * x for x, s in enumerate(each, 1)) for each in signs))


def pigeons(holes):
    sits = [[pigeon * holes + hole + 1 for hole in range(holes)] for pigeon in range(holes + 1)]
    apart = [(-a, -b) for hole in zip(*sits, strict=True) for a, b in combinations(hole, 2)]
    return Formula(holes * (holes + 1), (*map(tuple, sits), *apart))


@pytest.mark.parametrize(
    ("variables", "delta", "optimum", "bound"),
    [(1, "1/8", "1/2", "1/2"), (2, "1/16", "97/128", "49/64"), (3, "1/8", "231/256", "29/32")],
)
def test_the_bound_holds_the_known_optimum(variables, delta, optimum, bound):
    formula = all_clauses(variables)
    model, proof = (
        verilmdp.separated_formula_model(formula, delta),
        decide(formula, Supervisor(), True),
    )
    proved = check_reduction(model, formula, proof, reduction_of(model, formula, 1))
    assert Fraction(optimum) <= proved == Fraction(bound)


@pytest.mark.parametrize("width", [1, 3])
def test_an_unsatisfiable_formula_beyond_the_planner(width):
    trip = round_trip(random_formula(1, 8, 60), delta="1/16", width=width, planner_seconds=0)
    found = trip.separated
    assert (trip.satisfiable, found.verdict, found.upper_by) == (False, "holds", "proof")
    assert found.replayed < found.upper == pytest.approx(float(found.at_most), abs=1e-15)


@settings(max_examples=300)
@given(
    st.integers(0, 10**6), st.integers(1, 14), st.sampled_from([(3,), (1, 2, 3, 3, 3, 4), (2, 3)])
)
def test_every_refutation_gets_hints_that_check(seed, variables, sizes):
    formula, supervisor = random_formula(seed, variables, 6 * variables, sizes), Supervisor()
    proof = decide(formula, supervisor, True).refutation
    hinted = with_hints(formula, proof or (), supervisor)
    assert (hinted.hints is None) == (proof is None)
    for certificate in (hinted, replace(hinted, hints=None)) if proof is not None else ():
        assert not check_formula(formula, certificate).satisfiable


def test_a_false_lemma_gets_no_hints():
    assert (
        with_hints(Formula(2, ((1, 2),)), [Lemma((1,)), Lemma((-1,))], Supervisor()).hints is None
    )


def test_a_long_proof_is_stored_with_hints_and_exported_raw(tmp_path):
    verilmdp.write_dimacs(formula := pigeons(7), file := tmp_path / "hole.cnf")
    out, drat = tmp_path / "proof.json", tmp_path / "proof.drat"
    for _ in range(2):
        words = ["sat", file, "--routes", "formula", "--out", out, "--drat", drat]
        assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert "hints" in json.loads(out.read_text())
    assert not check_any(file, out).satisfiable
    raw = lemmas_from(drat.read_text().splitlines())
    assert raw[-1] == Lemma(())
    assert not check_formula(formula, FormulaCertificate((), raw)).satisfiable


def test_the_sample_of_version_2_checks():
    assert "hints" in json.loads((SAMPLES / "sat-2.json").read_text())
    assert not check_any(SAMPLES / "pigeons.cnf", SAMPLES / "sat-2.json").satisfiable


def test_a_family_that_no_file_could_hold_is_refused(tmp_path):
    verilmdp.write_dimacs(random_formula(0, 7, 14), file := tmp_path / "f.cnf")
    result = CliRunner().invoke(
        app, ["make", "formula", str(file), "--family", "--out", str(tmp_path / "m.json")]
    )
    assert "too large" in str(result.exception or result.output)


@pytest.mark.parametrize(("dimension", "power", "members"), [(8, 2, 4), (61, 1, 63)])
def test_the_family_of_lemma_f6(dimension, power, members):
    family = verilmdp.coded_family(dimension, "1/16", power)
    assert (len(family.mixtures), family.symbols) == (2**power, (2 * dimension) ** power)
    assert len(family.members) <= members
    assert family.separation() >= Fraction(1, 16)
    assert (family.distance(1) == 0) == (dimension > 60)


@pytest.mark.parametrize(("horizon", "contexts"), [(6, 4), (7, 3), (8, 2), (11, 2)])
def test_the_lock_for_each_horizon_hides_its_key(horizon, contexts):
    one, other = (verilmdp.threshold_lock(5, horizon, key=[bit] * (contexts - 1)) for bit in (0, 1))
    assert (len(one.contexts), len(one.states), one.criterion.horizon) == (contexts, 14, horizon)
    assert verilmdp.solve(one, method="exact").exact == Fraction(1, contexts)
    if horizon <= 8:
        assert verilmdp.compare(one, other, exact=True).exact <= Fraction(2, contexts)
