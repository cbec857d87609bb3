"""DRUP proofs are judged as plain unit propagation judges them, however many go at once."""

import random
from fractions import Fraction
from functools import cache
from itertools import product

import pytest

from tests.checking.direct.forging import conflicts, refused, setting
from verilmdp import Formula, UndecidedError
from verilmdp.checking import check_formula, drup
from verilmdp.model.formula import FormulaCertificate, Lemma

EVERY_CLAUSE = Formula(3, tuple(product((1, -1), (2, -2), (3, -3))))
PROOF = Lemma((1, 2)), Lemma((1,)), Lemma((2,))


def refute(formula, *lemmas):
    return check_formula(formula, FormulaCertificate((), lemmas))


@cache
def random_proof(seed):
    """A formula, lemmas of which most follow, and the reason to refuse them, if there is one."""
    rng = random.Random(seed)

    def clause(*widths):
        return tuple(rng.choice((1, -1)) * rng.randint(1, 7) for _ in range(rng.choice(widths)))

    formula = Formula(7, tuple(clause(2, 3, 3, 3, 4) for _ in range(rng.randint(20, 45))))
    clauses, lemmas = list(formula.clauses), []
    for _ in range(60):
        lemma = clause(0, 1, 2, 2, 3)
        follows = conflicts(clauses, [-x for x in lemma])
        if follows or rng.random() < 0.02:
            if rng.random() < 0.2:
                lemmas.append(Lemma((8, *lemma), is_deletion=True))
            lemmas.append(Lemma(lemma))
            clauses.append(lemma)
            if not follows:
                return formula, lemmas, f"line {len(lemmas)} of"
    return formula, lemmas, None if conflicts(clauses, []) else "ends without a contradiction"


@pytest.mark.parametrize("at_once", [1, 3, 100])
@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_proofs(first, at_once):
    with setting(drup, "LEMMAS_AT_ONCE", at_once):
        for formula, lemmas, reason in map(random_proof, range(first, first + 10)):
            if reason is None:
                assert not refute(formula, *lemmas).satisfiable
            else:
                with refused(reason):
                    refute(formula, *lemmas)


def test_verdicts():
    assert refute(EVERY_CLAUSE, *PROOF) == (False, Fraction(7, 8), Fraction(7, 8))
    assert refute(Formula(1, ((), (1,), (1,)))) == (False, 0, Fraction(2, 3))
    assert check_formula(Formula(1, ((1,),)), FormulaCertificate((1,), None)) == (True, 1, 1)
    with refused("satisfies only 7/8"):
        check_formula(EVERY_CLAUSE, FormulaCertificate((1,), None))
    with pytest.raises(UndecidedError):
        check_formula(EVERY_CLAUSE, FormulaCertificate((), PROOF), lambda: True)


def test_zero_is_not_its_own_opposite():
    with refused("0 is not a literal"):
        refute(Formula(1, ((1,),)), Lemma((0, 0)), Lemma((0,)))


@pytest.mark.parametrize("at_once", [1, 2, 100])
def test_a_deletion_adds_no_clause_and_takes_back_nothing_that_was_forced(at_once):
    idle = [Lemma((9, -9))] * 2
    with setting(drup, "LEMMAS_AT_ONCE", at_once):
        with refused("ends without"):
            refute(Formula(1, ((1,),)), Lemma((-1,), True), *idle, *idle)
        guarded = Formula(5, ((5,), (-5, 4), *((-4, *c) for c in EVERY_CLAUSE.clauses)))
        assert not refute(guarded, Lemma((-5, 4), True), *idle, *PROOF).satisfiable


def test_a_clause_is_forgotten_once_each_copy_is_deleted():
    gone, again, idle = Lemma((3, 2, 1), True), Lemma((1, 2, 3)), Lemma((9, -9))
    with setting(drup, "LEMMAS_AT_ONCE", 1):
        for lines in ([again, gone], [gone, gone, again], [gone, again, idle, idle]):
            assert not refute(EVERY_CLAUSE, *lines, idle, *PROOF).satisfiable
        for lines in ([gone], [again, gone, gone], [gone, gone, again, gone]):
            with refused(f"line {len(lines) + 2} of"):
                refute(EVERY_CLAUSE, *lines, idle, *PROOF)
