"""No evidence, honest or forged, may refute moments that a model has."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.inputs.moment_cases import distinct_moments, planted
from tests.checking.direct.forging import holds
from tests.moment_oracle import grid_models, ones, planted_models, small_problems, some_moments
from verilmdp import (
    CertificateError,
    Claim,
    Mixture,
    Moments,
    Question,
    check_claim,
    exact_moments,
    match,
)
from verilmdp.model.matching import (
    Combination,
    Enumeration,
    Listing,
    Minor,
    Refutation,
    Square,
    Sum,
    Tree,
)
from verilmdp.moments.branching import Brancher
from verilmdp.moments.closure import Closure
from verilmdp.moments.kernels import boxes
from verilmdp.moments.problem import Problem
from verilmdp.runtime.supervisor import Supervisor

TRIANGLE = ones({"x": 0.5, "y": 0.5, "z": 0.5, "xy": 0.3, "xz": 0.3, "yz": 0.22})


def branched(moments, question):
    closure = Closure(Problem(moments, question, Supervisor(), 0))
    brancher = Brancher.of(closure, question, range(len(moments.items)))
    if brancher is None:
        return None, None
    brancher.run(2e8)
    return brancher.status, brancher.refutation() if brancher.status == boxes.REFUTED else None


@settings(max_examples=50)
@given(small_problems())
def test_sweeps_and_trees_agree_with_enumeration(problem):
    moments, contexts, grid, unit = problem
    question, is_empty = Question(contexts, grid, unit), not grid_models(*problem)
    letters = np.arange(len(moments.items) * len(moments.outcomes))
    assert holds(moments, question, Refutation(Enumeration(letters))) == is_empty
    status, tree = branched(moments, question)
    assert status != (boxes.SURVIVED if is_empty else boxes.REFUTED)
    assert tree is None or holds(moments, question, tree)


@settings(max_examples=80)
@given(st.data(), st.sampled_from([(1, 2, 3), (2, 2, 2), (2, 1, 4)]), st.booleans())
def test_a_tree_fails_once_a_model_lies_in_any_of_its_boxes(data, sizes, on_grid):
    weights, laws = data.draw(planted_models(*sizes, 8, 4))
    question = Question(sizes[0], 8, 4) if on_grid else Question(sizes[0])
    moved = data.draw(some_moments(weights, laws, shifts=("1/50", "-1/50", 0)))
    _, tree = branched(moved, question)
    if tree is not None:
        assert holds(moved, question, tree)
        model = Mixture.of(weights, laws)
        assert not holds(replace(moved, values=model.moments_at(moved.letters)), question, tree)


@settings(max_examples=150)
@given(st.data())
def test_no_algebra_refutes_the_moments_of_a_model(data):
    weights, laws = data.draw(planted_models(2, 2, 2, 4, 3))
    moments = data.draw(some_moments(weights, laws, tolerances=(0, "1/20"), most=20))
    keys = st.lists(st.integers(0, 3), max_size=2).map(tuple)
    numbers, sums = st.integers(-3, 3), st.builds(Sum, keys, st.integers(0, 1))

    def some(*parts, least=0):
        return st.lists(st.tuples(*parts), min_size=least, max_size=3).map(tuple)

    squares = st.lists(st.builds(Square, keys, some(keys, numbers)), max_size=2)
    three = st.tuples(keys, keys, keys)
    matrices = st.lists(numbers, min_size=9, max_size=9).map(lambda x: np.reshape(x, (3, 3)))
    argument = st.builds(Combination, some(sums, numbers), squares) | st.builds(
        Minor, three, three, matrices, st.just(np.ones(3, int))
    )
    refutation = Refutation(data.draw(argument), data.draw(some(sums, st.integers(0, 2))))
    assert not holds(moments, Question(2), refutation)


def test_a_minor_proves_only_its_own_rank_and_tolerance():
    moments = distinct_moments(planted(1, 3, 6))
    proof = match(moments, 2).claim.evidence
    assert holds(moments, Question(2), proof)
    assert holds(moments, Question(1), proof)
    for question in (Question(3), Question(None), Question(2, tolerance=Fraction(1, 10))):
        assert not holds(moments, question, proof)
    for change in ({"scales": -proof.argument.scales}, {"inverse": proof.argument.inverse * 0}):
        assert not holds(moments, Question(2), Refutation(replace(proof.argument, **change)))
    assert not holds(distinct_moments(planted(1, 2, 6)), Question(2), proof)


def test_a_tree_proves_only_its_own_question_and_needs_every_leaf():
    _, proof = branched(TRIANGLE, Question(2))
    tree = proof.argument
    assert holds(TRIANGLE, Question(2), proof)
    for question in (Question(3), Question(None), Question(2, tolerance=Fraction(1, 20))):
        assert not holds(TRIANGLE, question, proof)
    for leaf in (0, len(tree.first_term) // 2, len(tree.first_term) - 2):
        multiplier = tree.multiplier.copy()
        multiplier[tree.first_term[leaf] : tree.first_term[leaf + 1]] = 0
        with pytest.raises(CertificateError, match=f"leaf {leaf} may hold"):
            check_claim(
                TRIANGLE, Claim(Question(2), Refutation(replace(tree, multiplier=multiplier)))
            )
    for change in (
        {"context": tree.context[::-1].copy()},
        {"context": tree.context[:-2]},
        {"cut": tree.cut // 1000},
        {"multiplier": tree.multiplier * np.nan},
        {"letters": tree.letters[:-1]},
    ):
        assert not holds(TRIANGLE, Question(2), Refutation(replace(tree, **change)))


def test_a_plane_that_only_touches_the_box_is_no_proof():
    arrays = (np.array(own, np.int64) for own in ([-1], [], [], [0, 2], [0, 1]))
    tree = Tree(np.array([1]), ((), (1,)), *arrays, np.array([-1.0, 1.0]))
    assert not holds(ones({"x": 1}), Question(None), Refutation(tree))


def test_a_sweep_proves_only_its_own_grid():
    moments = exact_moments(planted(1, 2, 3, grid=7), 2)
    proof = match(moments, 2, grid=10, weight_grid=10).claim.evidence
    assert isinstance(proof.argument, Enumeration)
    for question in (Question(2, 7, 10), Question(2, 10), Question(2), Question(None, 10, 10)):
        assert not holds(moments, question, proof)
    twice = Refutation(Enumeration(np.array([1, 1])))
    assert not holds(moments, Question(2, 7, 10), twice)


def test_a_sweep_is_exact_past_53_bits():
    model, question = Mixture.of([1], [{"x": {0: "1/1001", 1: "1000/1001"}}]), Question(1, 1001, 1)
    moments, sweep = exact_moments(model, 8), Refutation(Enumeration(np.array([1, 0])))
    assert not holds(moments, question, sweep)
    moments.values.above[-1] += 1
    assert holds(moments, question, sweep)


def test_a_model_must_fit_its_question_exactly():
    model = planted(1, 2, 3)
    moments, shifted = exact_moments(model, 2), model.counts + np.array([[11], [-11]])
    assert holds(moments, Question(2, 10, 10), model)
    assert holds(moments, Question(2, weights=tuple(model.weights)), model)
    for question in (
        Question(1),
        Question(2, 7),
        Question(2, None, 7),
        Question(2, weights=(1, 0)),
    ):
        assert not holds(moments, question, model)
    loose = Question(2, tolerance=Fraction(100))
    for change in ({"counts": shifted}, {"grid": 11}, {"shares": np.array([11, -1])}):
        assert not holds(moments, loose, replace(model, **change))
    moments.values.above[-1], moments.values.below[-1] = (
        moments.values.at(len(moments) - 1) + Fraction(1, 10**50)
    ).as_integer_ratio()
    assert not holds(moments, Question(2), model)


@pytest.mark.parametrize(("beyond", "is_met"), [(0, True), (Fraction(1, 10**40), False)])
def test_among_many_tolerances_one_is_still_judged_exactly(beyond, is_met):
    model, width = planted(1, 3, 12), Fraction(1, 300)
    *others, last = (own._replace(tolerance=width) for own in distinct_moments(model))
    moments = Moments.of([*others, last._replace(value=last.value + width + beyond)])
    assert len(moments) > 200
    assert holds(moments, Question(3), model) == is_met


def test_a_listing_must_be_whole():
    moments, question = ones({"x": "1/2"}), Question(2, 2, 2)
    laws = [{"x": {0: 1 - p, 1: p}} for p in (Fraction(0), Fraction(1, 2), Fraction(1))]
    both = Mixture.of([1], laws[1:2]), Mixture.of([0.5, 0.5], laws[::2])
    assert holds(moments, question, Listing(np.array([0, 1]), both))
    for letters, models in (([0, 1], both[:1]), ([0, 1], both * 2), ([1], both)):
        assert not holds(moments, question, Listing(np.array(letters), models))
