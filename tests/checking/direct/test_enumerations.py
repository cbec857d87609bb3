"""A sweep leaves just the models that plain enumeration finds."""

import random
from fractions import Fraction
from functools import cache
from itertools import product

import pytest

from tests.checking.direct.forging import holds, ints, refused, setting
from tests.moment_oracle import as_measure, distributions, grid_models, moment, ones
from verilmdp import Claim, InputError, Mixture, Moments, Question, check_claim, exact_moments
from verilmdp.checking.moments import enumerations as sweeps
from verilmdp.conventions.facts import Facts
from verilmdp.model import limits
from verilmdp.model.matching import Enumeration, Listing, Refutation, Sum

SIZES = [(1, 2, 3, 3, 1), (2, 2, 2, 3, 3), (2, 3, 2, 2, 2), (2, 1, 3, 3, 4), (3, 2, 2, 2, 3)]


@cache
def random_problem(seed):
    """Moments, a question, an order of the letters, and each model that fits."""
    rng, (contexts, items, outcomes, grid, unit) = random.Random(seed), SIZES[seed % len(SIZES)]
    rows, weights = distributions(outcomes, grid), rng.choice(distributions(contexts, unit))
    laws = [
        {f"x{i}": dict(zip("abc", rng.choice(rows), strict=False)) for i in range(items)}
        for _ in weights
    ]
    letters = [(item, z) for item, row in laws[0].items() for z in row]
    keys = {
        tuple(sorted(rng.choices(letters, k=rng.randint(1, 3)))) for _ in range(3 + seed**2 // 8)
    }
    entries = [(k, moment(weights, laws, k), rng.choice(["1/8", "1/4", 0])) for k in sorted(keys)]
    moments = Moments.of(entries, laws[0]["x0"], laws[0])
    order = ints(*rng.sample(range(len(letters)), len(letters)))
    models = grid_models(moments, contexts, grid, unit)
    return moments, Question(contexts, grid, unit), order, models


def mixture(moments, measure):
    laws = [
        {
            item: dict(zip(moments.outcomes, row, strict=True))
            for item, row in zip(moments.items, law, strict=True)
        }
        for law, _ in measure
    ]
    return Mixture.of([weight for _, weight in measure], laws)


@pytest.mark.parametrize("seed", range(30))
def test_the_survivors_are_the_models_each_once(seed):
    moments, question, order, models = random_problem(seed)
    with setting(sweeps, "PAIRS_AT_ONCE", [1, 40, 10**5][seed % 3]):
        found = list(sweeps.survivors(Facts(moments), question, order))
    measures, outcomes = set(), len(moments.outcomes)
    for shares, chances in found:
        columns = chances[order.argsort()].T.reshape(len(shares), -1, outcomes).tolist()
        laws = [
            {i: {z: Fraction(n, question.grid) for z, n in enumerate(r)} for i, r in enumerate(law)}
            for law in columns
        ]
        measures.add(as_measure([Fraction(n, sum(shares)) for n in shares], laws))
    assert measures == models
    contexts = {tuple(sorted(zip(w, map(tuple, own.T.tolist()), strict=True))) for w, own in found}
    assert len(contexts) == len(found)


def test_a_listing_must_be_whole():
    moments, question = ones({"x": "1/3", "y": 1}), Question(2, 3, 2)
    models = tuple(mixture(moments, own) for own in grid_models(moments, 2, 3, 2))
    stranger = Mixture.of([1], [{item: {0: 1, 1: 0} for item in "xy"}])
    assert holds(moments, question, Listing(ints(1, 2, 3, 0), models))
    for letters, listed, reason in (
        ([0, 1, 2, 3], models[1:], "not listed"),
        ([0, 1, 2, 3], models[:1], "not listed"),
        ([0, 1, 2, 3], models * 2, "twice"),
        ([0, 1, 2, 3], (*models, stranger), "misses"),
        ([0, 1], models, "every item-outcome"),
        ([0, 1, 2, 3, 3], models, "every item-outcome"),
        ([0, 1, 2, 2], models, "distinct item-outcomes"),
        ([0, 1, 2, 4], models, "do not have"),
    ):
        with refused(reason):
            check_claim(moments, Claim(question, Listing(ints(*letters), listed)))


def test_a_sweep_proves_only_its_own_question():
    moments, sweep = ones({"x": "1/6"}), Refutation(Enumeration(ints(1)))
    halves, thirds = (Fraction(1, 2),) * 2, (Fraction(1, 3), Fraction(2, 3))
    lopsided = Question(2, 3, weights=thirds[::-1])
    for question in (
        Question(1, 3, 2),
        Question(9, 2, 2),
        Question(2, 2, weights=halves),
        lopsided,
    ):
        assert holds(moments, question, sweep)
    for question in (Question(2, 3, 2), Question(99, 2, 3), Question(2, 2, weights=thirds)):
        with refused("some probabilities"):
            check_claim(moments, Claim(question, sweep))
    for question in (Question(2, 2), Question(2, None, 2), Question(None, 2, 2)):
        with refused("needs small grids"):
            check_claim(moments, Claim(question, sweep))
        assert not sweeps.can_enumerate(question)
        assert (sweeps.all_weights(question) is None) == (question.grid is not None)
    with refused("distinct item-outcomes"):
        check_claim(moments, Claim(Question(1, 3, 2), Refutation(Enumeration(ints()))))


@pytest.mark.parametrize(("contexts", "unit"), [(1, 5), (3, 9), (4, 7), (5, 3)])
def test_every_way_to_share_out_the_weight_is_tried(contexts, unit):
    every = product(range(1, unit + 1), repeat=min(contexts, unit))
    expected = [list(w) for w in every if sum(w) == unit and list(w) == sorted(w, reverse=True)]
    with setting(limits, "ENUMERATED_WEIGHTS", len(expected)):
        assert sweeps.all_weights(Question(contexts, 2, unit)) == expected
    with setting(limits, "ENUMERATED_WEIGHTS", len(expected) - 1), refused("small grids"):
        check_claim(
            ones({"x": 1}), Claim(Question(contexts, 2, unit), Refutation(Enumeration(ints(1))))
        )


def test_the_vectors_of_a_sweep_are_limited():
    with setting(limits, "ENUMERATED_VECTORS", 16):
        assert sweeps.can_enumerate(Question(2, 3, 9))
        assert sweeps.can_enumerate(Question(9, 3, 2))
        with refused("small grids"):
            check_claim(ones({"x": 1}), Claim(Question(2, 4, 9), Refutation(Enumeration(ints(1)))))
        assert not sweeps.can_enumerate(
            Question(3, 3, weights=(Fraction(1), Fraction(0), Fraction(0)))
        )


@pytest.mark.parametrize(("grid", "degree"), [(1001, 8), (191, 7), (3, 34)])
def test_a_sweep_is_exact_past_53_bits(grid, degree):
    sweep, question = Refutation(Enumeration(ints(1, 0))), Question(1, grid, 1)
    for chance in (Fraction(1), Fraction(grid - 1, grid)):
        moments = exact_moments(Mixture.of([1], [{"x": {0: 1 - chance, 1: chance}}]), degree)
        assert not holds(moments, question, sweep)
        value = chance**degree - Fraction(1, grid**degree)
        assert holds(ones({"x" * degree: value}), question, sweep)


@pytest.mark.parametrize(
    ("shares", "count"), [((1, 2, 3), 27), ((1, 1, 2), 18), ((2, 1, 1), 18), ((1, 1, 1), 10)]
)
def test_only_contexts_of_equal_weight_trade_places(shares, count):
    moments = Moments.of([([("x", "a")], 0, 1)], "abc")
    question = Question(3, 1, weights=tuple(Fraction(share, sum(shares)) for share in shares))
    found = [chances for _, chances in sweeps.survivors(Facts(moments), question, ints(0, 1, 2))]
    assert (
        len({tuple(sorted(zip(shares, own.argmax(axis=0), strict=True))) for own in found}) == count
    )
    assert len(found) == count


def test_a_sweep_uses_derived_facts():
    moments = Moments.of([([("x", 0)], 0.25), ([("x", 1)], 0.5, 0.3)])
    question, sweep = Question(1, 2, 1), Enumeration(ints(1))
    assert not holds(moments, question, Refutation(sweep))
    assert holds(moments, question, Refutation(sweep, ((Sum((), 0), 2),)))
    assert not holds(moments, Question(1, 4, 1), Refutation(sweep, ((Sum((), 0), 2),)))


@pytest.mark.parametrize("others", range(5))
@pytest.mark.parametrize("shift", [-1, 0, 1])
def test_every_moment_that_a_letter_completes_is_tested(others, shift):
    weights, laws = (Fraction(1, 3), Fraction(2, 3)), ({"x": 3, "y": 1}, {"x": 2, "y": 3})
    value = sum(w * law["x"] ** 5 * law["y"] ** 2 for w, law in zip(weights, laws, strict=True))
    loose = {"x" * (n + 1) + "y": (0, 1) for n in range(others)}
    moments = ones({**loose, "xxxxxyy": (value + Fraction(shift, 3)) / 4**7})
    assert holds(moments, Question(2, 4, 3), Refutation(Enumeration(ints(1, 3)))) == bool(shift)


def test_what_a_sweep_holds_is_limited():
    moments = Moments.of([([("x", "a")], "1/2", 1)], "ab")
    question, letters = Question(1, 10, 1), ints(0, 1)
    assert len(list(sweeps.survivors(Facts(moments), question, letters))) == 11
    with (
        setting(limits, "TABLE_ENTRIES", 10),
        pytest.raises(InputError, match="an enumeration holds"),
    ):
        list(sweeps.survivors(Facts(moments), question, letters))
