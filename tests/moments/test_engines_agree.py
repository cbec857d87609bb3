"""The three engines against each other and against enumeration."""

from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs.moment_cases import case
from tests.moment_oracle import (
    as_measure,
    fits,
    grid_models,
    ones,
    planted_models,
    small_problems,
    some_moments,
)
from verilmdp import (
    InputError,
    Mixture,
    Question,
    all_models,
    exact_moments,
    export_encoding,
    match,
)
from verilmdp.moments import engines
from verilmdp.moments.problem import Problem
from verilmdp.runtime.supervisor import Supervisor


def word_of(engine, moments, question):
    """The solver's own word, with no search to prove it."""
    with Supervisor() as supervisor:
        word = engines.ask(Problem(moments, question, supervisor, 0), engine)
    return getattr(word, "model", word)


@settings(max_examples=40)
@given(small_problems())
def test_on_a_grid(problem):
    moments, contexts, grid, unit = problem
    truth = grid_models(moments, contexts, grid, unit)
    result = match(moments, contexts, grid=grid, weight_grid=unit)
    assert (result.status, result.assurance) == ("found" if truth else "infeasible", "checked")
    assert not truth or as_measure(result.model.weights, result.model.laws) in truth
    for engine in ("cpsat", "milp"):
        word = word_of(engine, moments, Question(contexts, grid, unit))
        assert as_measure(word.weights, word.laws) in truth if truth else word is True
    census = all_models(moments, contexts, grid=grid, weight_grid=unit, most=10_000)
    assert census.is_complete
    assert len(census.models) == len(truth)
    assert {as_measure(model.weights, model.laws) for model in census.models} == truth


@settings(max_examples=40)
@given(st.data(), st.sampled_from([(2, 3, 2), (2, 2, 3), (3, 3, 2)]), st.integers(0, 4))
def test_a_planted_model_is_always_found(data, sizes, mode):
    weights, laws = data.draw(planted_models(*sizes, 4, 6))
    moments = data.draw(some_moments(weights, laws, tolerances=(0, "1/100")))
    options = [
        {},
        {"grid": 4},
        {"weight_grid": 6},
        {"weights": weights},
        {"grid": 4, "weights": weights},
    ]
    result = match(moments, sizes[0], **options[mode])
    assert result.status == "found"
    assert fits(moments, result.model.weights, result.model.laws)
    assert len(result.model) == sizes[0]
    assert mode < 3 or tuple(result.model.weights) == weights


@pytest.mark.parametrize("engine", ["auto", "cpsat", "milp"])
@pytest.mark.parametrize("weight_grid", [10, None])
@pytest.mark.parametrize(("kind", "status"), [("exact", "found"), ("exact, too few", "infeasible")])
def test_every_engine_ends_in_a_checked_answer(engine, weight_grid, kind, status):
    result = match(case(kind, 2, 2, 4), 2, grid=10, weight_grid=weight_grid, engine=engine)
    assert (result.status, result.assurance) == (status, "checked")


def test_lazy_moments_end_with_all_of_them_met():
    moments = case("exact", 1, 2, 9)
    model = word_of("cpsat", moments, Question(2, 10, 10))
    assert len(moments) > 2 * 60
    assert fits(moments, model.weights, model.laws)


def test_the_milp_refines_its_relaxation_over_the_reals():
    dependent = ones({"x": "1/3", "y": "1/3", "xy": "0.112"})
    assert word_of("milp", dependent, Question(1)) is True
    model = word_of("milp", dependent, Question(2))
    assert fits(dependent, model.weights, model.laws)


def test_an_overflow_is_explained_and_the_default_engine_has_none():
    model = Mixture.of([1], [{"x": {0: "0.9993", 1: "0.0007"}}])
    moments = exact_moments(model, 6)
    with pytest.raises(InputError, match=r"overflow 64 bits.*10000\^6"):
        match(moments, 1, grid=10_000, weight_grid=1, engine="cpsat")
    assert match(moments, 1, grid=10_000, weight_grid=1).model.laws == model.laws
    with pytest.raises(InputError, match="needs `grid`"):
        match(moments, 1, engine="cpsat")


@pytest.mark.parametrize(("value", "has_model"), [("1/2", True), ("7/16", False)])
def test_exported_encodings_are_solved_alike_from_their_files(tmp_path, value, has_model):
    from ortools.linear_solver.python import model_builder
    from ortools.sat.python import cp_model

    moments = ones({"x": "1/2", "y": "1/2", "xy": Fraction(value)})
    for name in ("m.pbtxt", "m.mps"):
        assert export_encoding(moments, 2, tmp_path / name, grid=2, weight_grid=4)
    whole, mixed = cp_model.CpModel(), model_builder.Model()
    whole.proto.parse_text_format((tmp_path / "m.pbtxt").read_text())
    assert mixed.import_from_mps_file(str(tmp_path / "m.mps"))
    assert (cp_model.CpSolver().solve(whole) == cp_model.OPTIMAL) == has_model
    assert (model_builder.Solver("scip").solve(mixed).name == "OPTIMAL") == has_model
    assert bool(grid_models(moments, 2, 2, 4)) == has_model
    assert not export_encoding(ones({"x": "1/3"}), 1, tmp_path / "m.mps")
    assert repr(1 / 3) in (tmp_path / "m.mps").read_text()


def test_the_default_engine_falls_back_on_a_solver(monkeypatch):
    from verilmdp.moments import matching, search

    monkeypatch.setattr(search.Search, "proposals", lambda *_: iter(lambda: None, 0))
    monkeypatch.setattr(matching, "FALLBACK_AFTER_SECONDS", 0)
    monkeypatch.setattr(matching, "PROOF_SECONDS", 0)
    grids = {"grid": 10, "weight_grid": 10}
    assert match(case("exact", 2, 2, 4), 2, **grids).assurance == "checked"
    refuted = match(case("exact, too few", 2, 2, 4), 2, **grids)
    assert (refuted.status, refuted.assurance, refuted.scope) == ("infeasible", "solver", "grid")
