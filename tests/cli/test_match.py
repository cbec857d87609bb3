from fractions import Fraction

import pytest

import verilmdp
from tests.commands import answer, run
from tests.files import ROOT
from tests.moment_oracle import ones

SYMPTOMS = ROOT / "instances" / "moments" / "symptoms.json"


def test_match_then_check(tmp_path):
    out = tmp_path / "proof.json"
    found = answer("match", SYMPTOMS, "--contexts", 2, "--out", out)
    assert (found["status"], found["assurance"]) == ("found", "checked")
    assert (found["weights"], found["laws"][0]["fever"]) == (
        ["3/5", "2/5"],
        {"no": "4/5", "yes": "1/5"},
    )
    assert answer("check", SYMPTOMS, out)["status"] == "found"
    refuted = answer("match", SYMPTOMS, "--contexts", 2, "--weights", "equal", "--out", out)
    assert (refuted["status"], refuted["scope"], refuted["laws"]) == ("infeasible", "real", None)
    assert (
        "no real model with at most 2 contexts and the weights 0.5"
        in run("check", SYMPTOMS, out).stdout
    )
    other = tmp_path / "other.json"
    other.write_text(SYMPTOMS.read_text().replace('"tolerance": "0"', '"tolerance": "0.1"'))
    assert answer("check", other, out, status=1)["valid"] is False


def test_an_algebraic_answer_has_decimals_and_a_certificate(tmp_path):
    verilmdp.write_moments(ones({"x": "1/2", "xx": "1/3", "xxx": "1/4"}), tmp_path / "m.json")
    found = answer("match", tmp_path / "m.json", "--contexts", 2, "--out", tmp_path / "proof.json")
    assert (found["exact_kind"], found["engine"], found["weights"]) == (
        "algebraic",
        "search",
        [0.5] * 2,
    )
    assert sorted(law["x"]["1"] for law in found["laws"]) == pytest.approx(
        [0.5 - 12**-0.5, 0.5 + 12**-0.5], abs=1e-14
    )
    assert answer("check", tmp_path / "m.json", tmp_path / "proof.json")["valid"]


def test_unknown_exits_3_and_writes_nothing(tmp_path):
    verilmdp.write_moments(ones({"x": "1/2", "yy": "3/10", "xyz": "1/5"}), tmp_path / "m.json")
    given = "match", tmp_path / "m.json", "--contexts", 2, "--out", tmp_path / "proof.json"
    assert answer(*given, "--engine", "milp", "--time-limit", 0, status=3)["engine"] is None
    assert not (tmp_path / "proof.json").exists()


@pytest.mark.parametrize(
    ("options", "key", "value", "text"),
    [
        ("--contexts 5 --fewest", "contexts", 2, "no real model with at most 1 context fits"),
        ("--contexts 2 --all --grid 10 --weight-grid 5", "identifiable", True, "exactly 1"),
        ("--contexts 1 --least-tolerance", "status", "found", "Tolerance:"),
        ("--contexts 5 --twins", "status", "found", "agrees to degree 3 on distinct items"),
        ("--contexts 2 --grid 4 --weight-grid 5", "scope", "grid", "covers only the grid"),
    ],
)
def test_the_questions(tmp_path, options, key, value, text):
    given = "match", SYMPTOMS, *options.split(), "--out", tmp_path / "proof.json"
    assert answer(*given)[key] == value
    assert text in run(*given).stdout
    assert answer("check", SYMPTOMS, tmp_path / "proof.json")["valid"]


def test_from_a_model_to_moments_and_back(tmp_path):
    model = verilmdp.random_reward_mixing(2, 2, 2, 4, seed=1)
    verilmdp.write_model(model, tmp_path / "model.json")
    assert answer("moments", tmp_path / "model.json", "--out", tmp_path / "m.json")["degree"] == 3
    found = answer("match", tmp_path / "m.json", "--contexts", 2)
    means = {Fraction(law["0/1"]["1"]) for law in found["laws"]}
    assert means == {Fraction(*model.law(context, 0, 1).mean_reward()) for context in (0, 1)}


def test_the_moments_are_never_overwritten():
    with pytest.raises(verilmdp.InputError, match="choose another"):
        run("match", SYMPTOMS, "--contexts", 2, "--out", SYMPTOMS)
