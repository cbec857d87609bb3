from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import verilmdp
from tests.moment_oracle import grid_models, small_problems
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp.model.matching import Question
from verilmdp.testing import belief_grid
from verilmdp.testing.enumeration import best_share, best_value, has_grid_model
from verilmdp.testing.instance import Span
from verilmdp.testing.routes import rounding


def never():
    return False


@pytest.fixture(autouse=True)
def _coarse_grids(monkeypatch):
    monkeypatch.setattr(belief_grid, "FINEST", 6)


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), extreme=st.booleans())
def test_enumeration_is_exact_and_the_grid_brackets_it(load, seed, extreme):
    document = random_document(seed, extreme=extreme)
    model, optimum = load(document), Oracle(document).optimum()
    assert best_value(model, never) == optimum
    assert belief_grid.grid_bounds(model, never).widened(rounding(model)).meets(Span.of(optimum))


@pytest.mark.parametrize("contexts", [1, 2, 3, 5])
def test_the_grid_brackets_an_endless_optimum(contexts, tmp_path):
    verilmdp.write_model(verilmdp.random_lmdp(contexts, 2, 2, 1), tmp_path / "model.json")
    model = verilmdp.read_model(tmp_path / "model.json", horizon="inf", discount=0.6)
    plan, span = verilmdp.solve(model), belief_grid.grid_bounds(model, never)
    assert span.widened(rounding(model)).meets(Span.of(plan.lower, plan.upper))
    assert span.upper - span.lower < 0.03 * span.size


@given(st.lists(st.sampled_from([0, 0.1, 0.25, 1 / 3, 1e-300]), min_size=1, max_size=5))
def test_interpolation_rebuilds_the_belief(belief):
    corners, shares = belief_grid._interpolation(np.array(belief, float), 4)
    assert shares.min() >= 0
    assert shares @ belief_grid._grid(len(belief), 4)[corners] == pytest.approx(belief)


@settings(max_examples=15)
@given(small_problems())
def test_mixtures_are_enumerated_completely(problem):
    moments, contexts, grid, unit = problem
    found = has_grid_model(moments, Question.of(contexts, grid, unit), never)
    assert found == bool(grid_models(*problem))


def test_fixed_weights_try_the_laws_in_both_orders():
    moments = verilmdp.Moments.of([([("x", 1)], "1/4")])
    for weights, fits in ((["1/4", "3/4"], True), (["3/4", "1/4"], True), (["1/2", "1/2"], False)):
        assert has_grid_model(moments, Question.of(2, 1, weights=weights), never) == fits


def test_assignments_cover_empty_clauses_and_unused_variables():
    assert best_share(verilmdp.Formula(90, ((), (90,), (-90,), (-3,)))) == Fraction(1, 2)
    with pytest.raises(verilmdp.UndecidedError, match="too many"):
        best_share(verilmdp.Formula(40, tuple((x,) for x in range(1, 41))))
