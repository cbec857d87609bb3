"""The arrays against plain fractions."""

from collections import Counter
from fractions import Fraction
from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from verilmdp import from_arrays, read_model
from verilmdp.io.models.patterns import ANY, NO_RULE, Patterns
from verilmdp.io.tables import grids, large_text
from verilmdp.model.rationals import Rationals

UNIT = Fraction(1, 2**53)
sizes = st.floats(1e-12, 1e6)
positive_texts = st.one_of(
    sizes.map(repr),
    sizes.map("{:.16e}".format),
    sizes.map("{:.20f}".format),
    st.integers(1, 10**20).map(str),
    st.fractions(Fraction(1, 1000), 9, max_denominator=1000).map(str),
)
texts = st.builds(str.__add__, st.sampled_from(["", "-"]), positive_texts)


@given(st.lists(texts, min_size=1, max_size=12))
def test_numbers_keep_their_exact_values(written):
    numbers, exact = Rationals.read(written, str), list(map(Fraction, written))
    assert numbers.fractions() == exact
    assert numbers.floats.tolist() == list(map(float, exact))
    distinct, position = Rationals.joined([numbers, numbers[::-1]]).distinct()
    assert distinct[position].fractions() == exact + exact[::-1]


@given(
    st.lists(st.tuples(*[st.integers(ANY, 1)] * 3), min_size=1, max_size=8),
)
def test_the_last_matching_rule_wins(rules):
    queries = list(product(range(2), repeat=3))
    expected = [
        max(
            (
                at
                for at, rule in enumerate(rules)
                if all(wanted in (ANY, found) for wanted, found in zip(rule, query, strict=True))
            ),
            default=NO_RULE,
        )
        for query in queries
    ]
    assert Patterns(np.array(rules)).last(list(np.array(queries).T)).tolist() == expected


outcomes = st.lists(
    st.tuples(st.sampled_from(["1", "01", "2"]), positive_texts, texts), min_size=1, max_size=6
)


@given(st.lists(outcomes, min_size=2, max_size=2), st.booleans(), st.booleans())
def test_a_table_is_exact_and_its_floats_are_within_their_bounds(
    saved, monkeypatch, by_context, observed, in_pieces
):
    monkeypatch.setattr(grids, "LARGE_TEXT", 0 if in_pieces else 10**9)
    monkeypatch.setattr(large_text, "PIECE_BYTES", 60)
    lines = ["state,action,next_state,context,probability,reward"]
    for context, rows in enumerate(by_context):
        lines += [f"0,0,{to},{context},{weight},{paid}" for to, weight, paid in rows]
        lines += [f"{state},0,{state},{context},1,0" for state in ("1", "01", "2")]
    model = read_model(
        saved("\n".join(lines), "table.csv"),
        discount="0.9",
        initial={"0": 1},
        normalize=True,
        rewards="observed" if observed else "hidden",
    )
    edges, choice = model.edges, model.menu[0, model.states.position("0"), 0]
    for context, rows in enumerate(by_context):
        total, exact, seen = sum(Fraction(weight) for _, weight, _ in rows), Counter(), Counter()
        for to, weight, paid in rows:
            state = model.states.position(to)
            exact[state, Fraction(paid)] += Fraction(weight) / total
            seen[state, Fraction(paid) if observed else None] += Fraction(weight) / total
        assert {(to, paid): p for to, paid, p in model.law(context, "0", "0").outcomes()} == exact
        for edge in range(edges.first[choice], edges.first[choice + 1]):
            true = seen[edges.observations[edges.observation[edge]]] * Fraction(9, 10)
            assert abs(Fraction(edges.discounted[context, edge]) - true) <= 15 * UNIT * true
        mean = sum(paid * p for (_, paid), p in exact.items())
        error = abs(Fraction(edges.reward[context, choice]) - mean)
        assert error <= (2 * edges.widest + 14) * UNIT * abs(mean)


def test_rewards_that_cancel_have_an_accurate_mean():
    rewards = np.array([[["1e15", "-500000000000000.1"]]] * 2, object)
    moves = np.array([[["1/3", "2/3"]]] * 2, object)
    model = from_arrays(moves, rewards[None], [1, 0], horizon=1)
    assert model.edges.reward[0, 0] == float(Fraction(-1, 15))


def test_rows_that_contexts_and_steps_share_are_stored_once():
    moves = np.random.default_rng(0).dirichlet(np.ones(6), (6, 2))
    model = from_arrays(np.tile(moves, (5, 4, 1, 1, 1)), np.zeros((6, 2)), [1] + [0] * 5, horizon=4)
    assert len(model.choices.transitions) == 12
