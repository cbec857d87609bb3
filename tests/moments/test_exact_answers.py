"""Irrational solutions, and the engines on their own."""

from fractions import Fraction
from itertools import combinations_with_replacement
from math import prod

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs.moment_cases import case, distinct_moments, planted
from tests.files import SAMPLES
from verilmdp import Moments, check_any, check_claim, exact_moments, match, read_claims
from verilmdp.moments import encoding, matching


def powers(values, outcome=1):
    return Moments.of([([("x", outcome)] * k, value) for k, value in enumerate(values, 1)])


def uniform(degree):
    return powers(Fraction(1, k + 2) for k in range(degree))


@pytest.mark.parametrize("nodes", [2, 3, 6, 12, 30])
def test_the_uniform_moments_give_gauss_legendre(nodes, tmp_path):
    moments = uniform(2 * nodes - 1)
    found = match(moments, nodes, out=tmp_path / "proof.json")
    check_claim(moments, *read_claims(tmp_path / "proof.json", moments))
    ours = sorted(
        (float(law["x"]["1"]), float(w))
        for law, w in zip(found.model.laws, found.model.weights, strict=True)
    )
    points, weights = np.polynomial.legendre.leggauss(nodes)
    assert np.array(ours) == pytest.approx(np.transpose([(points + 1) / 2, weights / 2]), abs=1e-13)
    fewer = match(moments, nodes - 1)
    assert (fewer.status, fewer.assurance) == ("infeasible", "checked")


def test_twelve_contexts_at_degree_eleven():
    assert match(uniform(11), 12).status == "found"


@settings(max_examples=150)
@given(
    st.dictionaries(st.integers(0, 6), st.integers(1, 4), min_size=1, max_size=5),
    st.integers(1, 9),
    st.integers(1, 5),
    st.sampled_from([0, 1]),
    st.sampled_from([0, 0, 1, -1]),
    st.integers(0, 8),
)
def test_one_item_is_always_decided(atoms, degree, contexts, outcome, sign, place):
    total = sum(atoms.values())
    values = [
        sum(Fraction(w, total) * Fraction(x, 6) ** k for x, w in atoms.items())
        for k in range(1, degree + 1)
    ]
    values[place % degree] = min(max(values[place % degree] + Fraction(sign, 10**20), 0), 1)
    found = match(powers(values, outcome), contexts)
    assert found.assurance == "checked"
    # The number of atoms counts an end of [0, 1] as a half, and then decides (Markov's theorem).
    index = len(atoms) - len(atoms.keys() & {0, 6}) / 2
    fewest = len(atoms) if 2 * index <= degree else degree // 2 + 1
    assert sign or found.status == ("found" if contexts >= fewest else "infeasible")


@pytest.mark.parametrize("contexts", [2, 3])
def test_several_items_on_a_line_share_gausss_nodes(contexts):
    lines = [
        np.polynomial.Polynomial(np.array(each, object))
        for each in ([0, 1], [Fraction(3, 4), Fraction(-1, 2)], [Fraction(1, 5), Fraction(2, 3)])
    ]
    keys = [
        key
        for size in range(1, 2 * contexts)
        for key in combinations_with_replacement(range(3), size)
    ]
    moments = Moments.of(
        [
            (
                [(item, 1) for item in key],
                sum(
                    Fraction(c) / (k + 1)
                    for k, c in enumerate(prod(lines[item] for item in key).coef)
                ),
            )
            for key in keys
        ]
    )
    found = match(moments, contexts)
    assert found.exact_kind == "algebraic"
    nodes = (np.polynomial.legendre.leggauss(contexts)[0] + 1) / 2
    assert sorted(float(law["0"]["1"]) for law in found.model.laws) == pytest.approx(nodes)


def test_a_solution_whose_conjugate_is_no_model():
    moments = Moments.of([([("x", 1)], "1/2"), ([("x", 1)] * 2, "1/3"), ([("x", 0)] * 2, "1/3")])
    found = match(moments, 2, weights=["2/3", "1/3"]).model
    assert found.weights == [Fraction(2, 3), Fraction(1, 3)]
    assert [abs(law["x"]["1"] - Fraction(1, 2)) ** 2 for law in found.laws] == pytest.approx(
        [1 / 24, 1 / 6]
    )


def test_fewer_exact_moments_than_unknowns_get_an_enclosure(tmp_path):
    moments = case("missing, too few", 202, 4, 8)
    found = match(moments, 4, out=tmp_path / "proof.json")
    check_claim(moments, *read_claims(tmp_path / "proof.json", moments))
    assert found.model.moments_at(moments.letters).floats() == pytest.approx(moments.floats[0])


def test_the_sample_of_version_2_checks():
    claims = check_any(SAMPLES / "moments-1-irrational.json", SAMPLES / "match-2.json").claims
    assert [type(claim.evidence).__name__ for claim in claims] == ["Algebraic", "Enclosure"]


@pytest.mark.parametrize("engine", ["cpsat", "milp"])
@pytest.mark.parametrize("seed", range(3))
def test_an_engine_decides_tenths_by_itself(engine, seed, monkeypatch):
    monkeypatch.delattr(encoding, "_polished")
    monkeypatch.setattr(matching._Decision, "_searched", lambda *_: None)
    moments = exact_moments(planted(seed, 3, 6), 3, repeats=seed == 2, minimal=seed != 1)
    enough, few = (match(moments, m, grid=10, weight_grid=10, engine=engine) for m in (3, 2))
    assert (enough.status, enough.engine, enough.helped_by) == ("found", engine, None)
    assert (few.status, few.engine, few.assurance) == ("infeasible", engine, "solver")


def test_the_answer_says_who_helped():
    moments = distinct_moments(planted(0, 3, 6))
    real, few = (
        match(moments, 3, engine="milp"),
        match(moments, 2, grid=10, weight_grid=10, engine="cpsat"),
    )
    assert (real.engine, real.helped_by) == ("milp", None)
    assert (few.engine, few.helped_by, few.assurance) == ("cpsat", "search", "checked")
    assert match(powers(["1/2"]), 1, tolerance=0.01, engine="milp").helped_by == "numeric fit"
    assert match(moments, 3, start=real.model).engine == "start"
