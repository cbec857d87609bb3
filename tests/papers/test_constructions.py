"""The constructions against values found by brute force outside the product."""

from fractions import Fraction as Q
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import verilmdp as v
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp.papers.claims.claim import largest_variation, optimum, variation
from verilmdp.papers.claims.planning import all_clauses
from verilmdp.papers.constructions.codes import random_codes
from verilmdp.papers.constructions.formulas import unsatisfiable_bound
from verilmdp.papers.constructions.reward_mixing import hidden_moment


@pytest.mark.parametrize("key", [(0, 0), (0, 2), (1, 1), (2, 1)])
def test_a_lock_opens_to_its_key_alone(key):
    solution = v.solve(v.combination_lock(3, 3, key, horizon=6), method="exact")
    run = solution.policy.start(1)
    first = run.action
    run.observe(2)
    assert (solution.exact, first, run.action) == (Q(1, 3), *map(str, key))
    assert optimum(v.combination_lock(3, 3, reference=True)) == 0


@pytest.mark.parametrize(
    ("n", "k", "horizon", "states"), [(2, 1, 4, 8), (3, 2, 7, 14), (4, 2, 8, 17)]
)
def test_decodable_locks(n, k, horizon, states):
    lock = v.decodable_lock(n, k, key=[1] * (n - 1))
    assert (lock.criterion.horizon, len(lock.states)) == (horizon, states)
    assert (v.decodability(lock).steps, optimum(lock)) == (n + k, Q(1, n))


@pytest.mark.parametrize(
    ("n", "delta", "value", "bound"),
    [
        (1, "1/8", "1/2", "1/2"),
        (2, "1/16", "97/128", "49/64"),
        (2, "1/8", "25/32", "13/16"),
        (2, "1/4", "7/8", "1"),
        (3, "1/8", "231/256", "29/32"),
    ],
)
def test_separated_formulas(n, delta, value, bound):
    model = v.separated_formula_model(all_clauses(n), delta)
    assert (optimum(model), unsatisfiable_bound(all_clauses(n), delta)) == (Q(value), Q(bound))
    assert v.separation(model).delta == 2 * Q(delta)


@pytest.mark.parametrize(("count", "length"), [(4, 23), (100, 59), (1000, 84)])
def test_random_codes(count, length):
    codes = random_codes(count, seed=3)
    assert (len(codes), len(codes[0])) == (count, length)
    for x, y in combinations(codes[-60:], 2):
        assert length <= 4 * sum(a != b for a, b in zip(x, y, strict=True)) <= 3 * length


@pytest.mark.parametrize("count", [1, 5, 300])
def test_zero_sum_codes(count):
    codes = v.sign_codes(count, zero_sum=True)
    assert (len(set(codes)), {sum(code) for code in codes}) == (count, {0})


@pytest.mark.parametrize(("draws", "leak"), [(1, "1/2"), (2, "2/9"), (3, "3/32"), (4, "24/625")])
def test_parity_families(draws, leak):
    family = v.parity_family(draws + 1)
    assert (family.separation(), family.distance(draws)) == (Q(1, draws + 1), 0)
    assert family.distance(draws + 1) == v.grid_family(1, draws + 1).distance(draws + 1) == Q(leak)


def test_products_of_families():
    squared = v.parity_family(3).power(2)
    assert (len(squared.members), squared.separation(), squared.distance(2)) == (16, Q(1, 3), 0)
    assert (v.parity_family(2).distance(2), v.parity_family(2).power(2).distance(2)) == (
        Q(1, 2),
        Q(3, 4),
    )


@pytest.mark.parametrize(("dimension", "degree"), [(2, 2), (2, 4), (3, 3)])
def test_null_vector_families_match_below_their_degree(dimension, degree):
    family = v.grid_family(dimension, degree)
    first, second = family.mixtures
    assert (sum(first.values()), sum(second.values()), first.keys() & second.keys()) == (
        1,
        1,
        set(),
    )
    assert family.distance(degree - 1) == 0 < family.separation()


@pytest.mark.parametrize(
    ("degree", "gamma", "most", "wrong"), [(3, "2/9", "5/9", "1/9"), (4, 0, "1/2", 0)]
)
def test_augmented_locks(degree, gamma, most, wrong):
    family = v.parity_family(degree)
    lock, reference = (v.augment(v.combination_lock(2, reference=r), family) for r in (False, True))
    assert (v.separation(lock).delta, family.distance(3), optimum(lock)) == (
        Q(1, degree),
        Q(gamma),
        Q(1, 2),
    )
    assert (largest_variation(lock, reference), variation(lock, reference, (1, 0, 0))) == (
        Q(most),
        Q(wrong),
    )


@settings(max_examples=15)
@given(st.integers(0, 10**9))
def test_symbols_that_leak_nothing_keep_any_models_optimum(load, seed):
    document = random_document(seed)
    model, best = load(document), Oracle(document).optimum()
    augmented = v.augment(model, v.family_for(len(model.contexts), document["horizon"] + 1))
    solution = v.solve(augmented, gap=0.01, time_limit=0.2)
    assert solution.lower <= best <= solution.upper


@pytest.mark.parametrize(
    ("steps", "states", "entering"),
    [(1, 12, "1/2"), (2, 20, "5/16"), (3, 56, "13/64"), (4, 176, "307/2048")],
)
def test_prefixes(steps, states, entering):
    model = v.with_prefix(v.augment(v.combination_lock(2), v.parity_family(4)), steps, "1/8")
    assert (len(model.states), v.separation(model).delta) == (states, Q(1, 4))
    assert optimum(model) == Q(entering) / 2


@pytest.mark.parametrize(("contexts", "apart"), [(2, "2/9"), (3, "24/625"), (4, "720/117649")])
def test_matching_pairs(contexts, apart):
    assert largest_variation(*v.matching_pair(contexts)) == Q(apart)
    assert v.compare(*v.matching_pair(contexts, 2 * contexts - 2)).equivalent


@pytest.mark.parametrize(
    ("degree", "contexts", "gap"),
    [
        (2, 2, "1/4"),
        (3, 5, "1/536"),
        (4, 7, "3/5648"),
        (5, 11, "1/124384"),
        (7, 21, "15/465735808"),
    ],
)
def test_hidden_moments(degree, contexts, gap):
    weights, _, found = hidden_moment(degree)
    assert (len(weights), found) == (contexts, Q(gap))
    model = v.lower_bound_instance(degree, key=[1] * degree, gap=Q(gap) / 3)
    assert optimum(model) == Q(degree, 2) + Q(gap) / 3 * 2 ** (degree - 2)


@given(st.integers(2, 7), st.integers(2, 5), st.sampled_from(["0.01", "1/7"]), st.integers(0, 999))
def test_random_models_have_the_separation_asked_for(contexts, states, delta, seed):
    model = v.random_lmdp(contexts, states, 2, 3, separation=delta, seed=seed)
    assert v.separation(model).delta == Q(delta)


def test_a_seed_fixes_a_random_model():
    for make in (
        lambda s: v.random_lmdp(2, 3, 2, 3, seed=s),
        lambda s: v.random_bandit(3, 4, 5, seed=s),
    ):
        assert make(1).choices == make(1).choices != make(2).choices
    mixing = v.random_reward_mixing(3, 4, 2, 5, successors=2)
    assert mixing.criterion.rewards_observed
    assert v.separation(mixing.with_rewards_hidden()).delta == 0


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: v.combination_lock(1), "the length must be at least 2, found 1"),
        (lambda: v.combination_lock(3, key=[0]), "a key of 2 actions, found 1"),
        (lambda: v.combination_lock(2, key=[2]), "from 0 to 1, found 2"),
        (lambda: v.combination_lock(3, horizon=3), "the horizon must be at least 4"),
        (lambda: v.combination_lock(10**12), "too large"),
        (lambda: v.decodable_lock(3, 0), "the delay must be at least 1"),
        (lambda: v.sign_codes(10**9), "too large"),
        (lambda: v.parity_family(9).power(40), "too large"),
        (lambda: v.grid_family(50, 50), "too large"),
        (lambda: v.null_vector_family([[0], [1]], 2), "no two mixtures"),
        (lambda: v.null_vector_family([[0], [2]], 1), "from 0 to 1, found 2"),
        (lambda: v.augment(v.combination_lock(3), v.parity_family(2)), "3 contexts need"),
        (lambda: v.with_prefix(v.combination_lock(2), 0, "1/8"), "steps must be from 1"),
        (lambda: v.with_prefix(v.combination_lock(9), 500, "1/8"), "too large"),
        (lambda: v.separated_formula_model(all_clauses(2), "1/3"), "at most 1/4, found 1/3"),
        (lambda: v.formula_model(all_clauses(2), 0), "the width must be"),
        (lambda: v.lower_bound_instance(3, gap="1/2"), "at most 1/536"),
        (lambda: v.random_lmdp(5, 2, 2, 3, separation="0.5"), "at most 1/4, found 1/2"),
        (lambda: v.random_lmdp(10**4, 10**4, 2, 3), "too large"),
        (lambda: v.random_bandit(2, 2, 0), "horizon"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(v.InputError, match=message):
        build()
