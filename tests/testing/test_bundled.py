"""The catalogue as a regression test of the whole product."""

import json
from fractions import Fraction

import make_catalogue
import pytest

import verilmdp
from tests.files import OPTIMA, ROOT
from verilmdp.testing.instance import Span

INSTANCES = ROOT / "instances"
CATALOGUE = verilmdp.read_catalogue()
FINITE = verilmdp.read_catalogue(kind="model", finite=True)

# From the constructions' own arguments, and from counting clauses.
CLOSED_FORMS = {
    "constructions/lock": "1/4",
    "constructions/lock-reference": 0,
    "constructions/decodable": "1/3",
    "constructions/decodable-reference": 0,
    "constructions/formula": "5/7",
    "constructions/formula-separated": "25/32",
    "constructions/formula-family": "1/2",
    "constructions/augmented-parity": "1/2",
    "constructions/prefix": Fraction(3, 8) / 2,
    "constructions/lower-bound": Fraction(3, 2) + 2 * Fraction(1, 536),
    "constructions/matching-pair-1": "3/2",
    "constructions/matching-pair-2": "3/2",
    "formulas/planted": 1,
    "formulas/even-cycle": 1,
    "formulas/odd-cycle": "13/14",
    "formulas/seated-pigeons": 1,
    "formulas/crowded-pigeons": "21/22",
    "formulas/every-clause": "7/8",
    **{f"cases/{file.removesuffix('.json')}": optimum for file, optimum in OPTIMA.items()},
}


@pytest.mark.parametrize("instance", CATALOGUE, ids=str)
def test_the_routes_and_the_certificate_give_the_stored_answer(instance):
    result = verilmdp.certify(instance, route_seconds=60)
    assert (result.outcome, result.differences) == ("agree", ())
    assert instance.about
    assert instance.solver
    assert instance.answer.lower <= result.proved.lower <= result.proved.upper
    assert result.proved.upper <= instance.answer.upper


@pytest.mark.parametrize("instance", FINITE, ids=str)
def test_the_default_planner_and_its_policy(instance):
    verilmdp.assert_planner(lambda model: verilmdp.solve(model, gap=1e-7), instance, gap=1e-7)


def test_the_stored_answers_are_the_closed_forms():
    stored = {instance.name: instance.answer for instance in CATALOGUE}
    for name, value in CLOSED_FORMS.items():
        assert stored[name] == Span.of(Fraction(value)), name


def test_the_constructions_still_build_the_stored_files(tmp_path):
    make_catalogue.main(tmp_path)
    stored = json.loads((INSTANCES / "catalogue.json").read_text())["instances"]
    for name, entry in json.loads((tmp_path / "catalogue.json").read_text())["instances"].items():
        assert entry.items() <= stored[name].items()
        assert (tmp_path / entry["file"]).read_text() == (INSTANCES / entry["file"]).read_text()


def test_it_is_small_and_has_both_answers_of_each_kind():
    assert len(CATALOGUE) >= 25
    assert sum(path.stat().st_size for path in INSTANCES.rglob("*")) < 3e6
    for kind in ("formula", "moments"):
        assert {i.answer.exact == 1 for i in CATALOGUE if i.kind == kind} == {True, False}
