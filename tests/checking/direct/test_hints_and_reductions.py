"""Hints against plain unit propagation, and the separated model's bound against forgeries."""

import random
from dataclasses import replace
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

from verilmdp import CertificateError, Formula, UndecidedError, from_arrays
from verilmdp.checking import Reduction, check_formula, check_reduction, hints, reduction
from verilmdp.model.formula import FormulaCertificate, Hints, Lemma
from verilmdp.model.indexing import offsets

SQUARE = Formula(2, ((1, 2), (1, -2), (-1, 2), (-1, -2)))


def proof(*lines):
    listed = np.array([hint for _, each in lines for hint in each], np.int64)
    first = offsets([len(each) for _, each in lines])
    return FormulaCertificate((), tuple(Lemma(clause) for clause, _ in lines), Hints(first, listed))


def is_valid(formula, certificate):
    try:
        return not check_formula(formula, certificate).satisfiable
    except CertificateError:
        return False


def by_hand(formula, lines):
    clauses = list(formula.clauses)
    for lemma, listed in lines:
        false = set(lemma)
        for at, hint in enumerate(listed):
            left = set(clauses[hint]) - false if hint < len(clauses) else {0, 1}
            if len(left) > (at < len(listed) - 1) or any(-literal in false for literal in left):
                return False
            false |= {-literal for literal in left}
        clauses.append(lemma)
    return True


@pytest.mark.parametrize("at_once", [1, 1000])
def test_every_short_list_of_hints(at_once):
    usual, hints.LITERALS_AT_ONCE = hints.LITERALS_AT_ONCE, at_once
    draw, lists = (
        random.Random(0),
        [each for size in (1, 2, 3) for each in product(range(6), repeat=size)],
    )
    right = [((1,), (0, 1)), ((), (4, 2, 3))]
    cases = [[(lemma, each), right[1]] for each in lists[:42] for lemma in ((1,), (-1,), (2,))]
    cases += [
        [right[0], ((), each)] for each in [*draw.sample(lists, 60), (4, 3, 2), (4, 2), (2, 4, 3)]
    ]
    try:
        found = [is_valid(SQUARE, proof(*lines)) for lines in [right, *cases]]
    finally:
        hints.LITERALS_AT_ONCE = usual
    assert found == [by_hand(SQUARE, lines) for lines in [right, *cases]]
    assert 4 <= sum(found) < 20


def test_hints_with_long_lemmas_repeats_and_far_variables():
    far = Formula(10**9, ((7, 10**9, 7), (7, -(10**9)), (-7, 5), (-7, -5)))
    lines = ((7, 5, 9, 7), (0, 1)), ((7, -7), (2, 3)), ((7,), (0, 0, 1)), ((), (6, 2, 3))
    assert not is_valid(far, proof(*lines))
    assert is_valid(far, proof(lines[0], ((-7, 7), (2, 3)), ((7,), (0, 1)), lines[3]))
    assert (
        check_formula(SQUARE, proof(((1,), (0, 1)), ((), (4, 2, 3))))[1:] == (Fraction(3, 4),) * 2
    )
    assert is_valid(far, proof(((7,), (0, 1)), lines[0], ((), (4, 2, 3))))
    assert check_formula(Formula(0, ((),)), proof(((), (0,)))).upper == 0
    assert not is_valid(Formula(0, ()), proof())
    with pytest.raises(CertificateError, match="out of range"):
        check_formula(SQUARE, proof(((), (-3,))))


def test_the_wrong_line_is_named():
    for wrong in ((4, 0), (4, 2)):
        with pytest.raises(CertificateError, match="line 2 "):
            check_formula(SQUARE, proof(((1,), (0, 1)), ((), wrong)))


@pytest.mark.parametrize(
    "certificate",
    [
        proof(),
        proof(((), ())),
        proof(((1,), ()), ((), (4, 2, 3))),
        proof(((1,), (0, 1))),
        proof(((), (4,))),
        proof(((1,), (4,)), ((), (4, 2, 3))),
        proof(((1,), (-5, 1)), ((), (4, 2, 3))),
        proof(((1, 10**30), (0, 1)), ((), (4, 2, 3))),
        replace(
            proof(((1,), (0, 1)), ((), (4, 2, 3))),
            hints=Hints(np.array([0, 2, 4]), np.array([0, 1, 4, 2, 3])),
        ),
        replace(
            proof(((1,), (0, 1)), ((), (4, 2, 3))),
            hints=Hints(np.array([0, 5]), np.array([0, 1, 4, 2, 3])),
        ),
    ],
)
def test_hints_of_the_wrong_shape(certificate):
    assert not is_valid(SQUARE, certificate)


def test_a_check_of_hints_can_be_stopped():
    with pytest.raises(UndecidedError):
        check_formula(SQUARE, proof(((1,), (0, 1)), ((), (4, 2, 3))), lambda: True)


REFUTED = FormulaCertificate((), (Lemma((1,)),))
LEANS = [(0.75, 0.25), (0.25, 0.75)]


def separated(formula=SQUARE, width=1, leans=LEANS, weights=None, change=lambda arrays: None):
    """States 2h and 2h + 1 are open at step h, and the last two are satisfied."""
    steps = formula.variables // width
    contexts, size = len(formula.clauses) * len(leans), 2 * steps + 4
    moves, start = np.zeros((contexts, size, 2**width, size)), np.zeros((contexts, size))
    for context, (clause, lean) in enumerate(product(formula.clauses, leans)):
        start[context, :2] = lean
        for state, (action, signs) in product(
            range(size), enumerate(product((-1, 1), repeat=width))
        ):
            true = {sign * (state // 2 * width + place + 1) for place, sign in enumerate(signs)}
            to = (
                size - 2
                if state >= size - 2 or true & set(clause)
                else min(state // 2 + 1, steps) * 2
            )
            moves[context, state, action, to : to + 2] = lean
    rewards = np.zeros((contexts, steps + 1, size, 2**width))
    rewards[:, -1, -2:] = 1
    arrays = {
        "transitions": moves[:, None].repeat(steps + 1, 1),
        "rewards": rewards[..., None].repeat(size, -1),
        "initial": start,
    }
    change(arrays)
    model = from_arrays(**arrays, weights=weights, horizon=steps + 1, rewards_observed=False)
    return model, Reduction(
        np.arange(contexts) // len(leans), np.arange(size - 2).reshape(-1, 2), width
    )


def bound(built, formula=SQUARE, certificate=REFUTED, **changes):
    try:
        return check_reduction(built[0], formula, certificate, built[1]._replace(**changes))
    except CertificateError:
        return None


def test_the_bound_in_closed_form():
    assert bound(separated()) == bound(separated(width=1)) == 1 - Fraction(3, 16)
    assert bound(separated(width=2)) == 1 - Fraction(1, 4)
    assert bound(separated(leans=LEANS[:1])) == 1 - Fraction(1, 16)
    assert bound(separated(leans=[(1, 0)])) == 1
    weights = [0.1, 0.1, 0.3, 0.2, 0.02, 0.08, 0.1, 0.1]
    assert bound(separated(weights=weights)) == 1 - Fraction(2 * 9 + 8, 400)
    easy = Formula(2, SQUARE.clauses[:3])
    assert bound(separated(easy), easy, FormulaCertificate((1, 2), None)) == 1
    assert bound(separated(easy), easy) is None


def test_the_digits_of_a_wide_action_set_their_own_variables():
    formula = Formula(4, ((2, 3), (2, -3), (-2, 4), (-2, -4), (1, -4)))
    assert bound(
        separated(formula, 2), formula, FormulaCertificate((), (Lemma((2,)),))
    ) == 1 - Fraction(3, 20)


def setting(name, place, value):
    def change(arrays):
        arrays[name][place] = value

    return change


@pytest.mark.parametrize(
    "change",
    [
        setting("rewards", (7, 2, 6), 1.001),
        setting("rewards", (7, 0, 6), 0.001),
        setting("rewards", (7, 1, 6), 0.5),
        setting("rewards", (7, 2, 5, 0), 1),
        setting("rewards", (7, 2, 4, 1), 0.5),
        setting("rewards", (7, 1, 3, 1), -1),
        setting("transitions", (7, 0, 1, 1), [0, 0, 0.25, 0.74, 0, 0, 0.01, 0]),
        setting("transitions", (7, 1, 2, 1), [0, 0, 0, 0, 0.24, 0.76, 0, 0]),
        setting("transitions", (0, 1, 3, 0), [0, 0, 0, 0, 0.75, 0, 0, 0.25]),
        setting("initial", 7, [0.25, 0.5, 0, 0, 0, 0, 0.25, 0]),
        setting("rewards", (7, slice(None), 0, 0), 1),
        lambda arrays: arrays.update(terminal=np.eye(8)[4]),
        lambda arrays: arrays.update(terminal=np.diag([0] * 7 + [1])),
    ],
)
def test_a_model_that_leaks_or_pays_is_refused(change):
    assert bound(separated(change=change)) is None


def test_what_does_not_matter_may_change():
    assert bound(separated(change=setting("rewards", (7, 0, 6), -1))) == Fraction(13, 16)
    assert bound(separated(change=setting("transitions", (7, 2, 4), np.eye(8)[7]))) == Fraction(
        13, 16
    )
    assert bound(separated(change=setting("rewards", (7, 2, 6), 0.75))) == Fraction(13, 16)
    available = np.ones((8, 2), bool)
    available[2, 0] = False
    assert bound(separated(change=lambda arrays: arrays.update(available=available))) == Fraction(
        13, 16
    )


@pytest.mark.parametrize(
    "changes",
    [
        {"clause": np.array([1, 1, 0, 0, 2, 2, 3, 3])},
        {"clause": np.array([0, 0, 1, 1, 2, 2, -1, -1])},
        {"clause": np.array([0, 0, 1, 1, 2, 2, 3, 4])},
        {"clause": np.array([0, 0, 1, 1, 2, 2, 3])},
        {"open_states": np.array([[0, 1], [2, 3]])},
        {"open_states": np.array([[0, 1], [2, 3], [4, 8]])},
        {"open_states": np.array([[0, 1], [2, 3], [4, 5], [4, 5]])},
        {"width": 2},
    ],
)
def test_a_false_reduction_is_refused(changes):
    assert bound(separated(), **changes) is None


def test_a_symbol_cannot_count_twice_nor_a_clause_be_left_out():
    fair = separated(leans=[(0.5, 0.5)])
    assert bound(fair) == Fraction(3, 4)
    assert bound(fair, open_states=np.array([[0, 1], [2, 2], [4, 5]])) is None
    assert bound(separated(Formula(2, SQUARE.clauses[:3]))) is None


def test_the_last_action_sets_no_variable():
    def pays_for_a_guess(arrays):
        arrays["rewards"][:2, 2, 4:6, 1] = arrays["rewards"][2:, 2, 4:6, 0] = 1

    formula = Formula(2, ((3,), (-3,)))
    assert bound(separated(formula), formula) == Fraction(5, 8)
    assert bound(separated(formula, change=pays_for_a_guess), formula) is None


@pytest.mark.parametrize("state", [-4, 8])
def test_open_states_must_be_states(state):
    model, layout = separated()
    with pytest.raises(CertificateError, match="out of range"):
        check_reduction(
            model,
            SQUARE,
            REFUTED,
            layout._replace(open_states=np.array([[0, 1], [2, 3], [state, 5]])),
        )


def test_a_reduction_can_be_stopped_or_too_varied():
    model, layout = separated()
    with pytest.raises(UndecidedError, match="separated"):
        check_reduction(model, SQUARE, REFUTED, layout, iter([False] * 6 + [True] * 9).__next__)
    usual = reduction.MOST_COUNTS
    try:
        reduction.MOST_COUNTS = 3
        assert bound((model, layout))
        reduction.MOST_COUNTS = 2
        with pytest.raises(UndecidedError, match="kinds"):
            bound((model, layout))
    finally:
        reduction.MOST_COUNTS = usual
