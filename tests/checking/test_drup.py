from hypothesis import given, settings
from hypothesis import strategies as st

from tests.checking.direct.forging import conflicts
from tests.files import SAMPLES
from tests.random_formulas import best_share, formulas
from verilmdp import CertificateError, check_any, check_formula
from verilmdp.model.formula import FormulaCertificate, Lemma


def is_accepted(formula, lemmas):
    try:
        return not check_formula(formula, FormulaCertificate((), tuple(lemmas))).satisfiable
    except CertificateError:
        return False


@settings(max_examples=500)
@given(formulas(least_width=2), st.data())
def test_any_proof_is_judged_as_plain_propagation_judges_it(formula, data):
    literal = st.integers(-formula.variables, formula.variables).filter(bool)
    lemmas = data.draw(st.lists(st.lists(literal, max_size=3).map(tuple), max_size=6))
    clauses = list(formula.clauses)
    for lemma in lemmas:
        if not conflicts(clauses, [-x for x in lemma]):
            break
        clauses.append(lemma)
    assert is_accepted(formula, map(Lemma, lemmas)) == conflicts(clauses, [])
    gone = [
        Lemma(c, True) for c in data.draw(st.lists(st.sampled_from(formula.clauses), max_size=3))
    ]
    assert best_share(formula) < 1 or not is_accepted(formula, [*gone, *map(Lemma, lemmas)])


def test_files_of_format_version_1_still_open():
    verdict = check_any(SAMPLES / "pigeons.cnf", SAMPLES / "sat-1.json")
    assert (verdict.satisfiable, str(verdict.lower), str(verdict.upper)) == (
        False,
        "21/22",
        "21/22",
    )
    proved = check_any(
        SAMPLES / "pair-1.json", SAMPLES / "distance-1.json", SAMPLES / "pair-2.json"
    )
    assert str(proved.exact) == "2/9"
