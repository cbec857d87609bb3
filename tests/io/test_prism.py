"""PRISM and DRN files as input, against Storm's exact mode."""

import sys
from fractions import Fraction

import pytest

import verilmdp as v
from tests.files import CASES, ROOT

stormpy = pytest.importorskip("stormpy")
LAKE, KEYS = (ROOT / "instances" / "goals" / name for name in ("lake.prism", "two-keys.json"))
DOORS = """pomdp
observables s endobservables
module doors
  s : [0..3]; prize : [0..1];
  [] s=0 -> 1/3 : (s'=1) + 2/3 : (s'=1) & (prize'=1);
  [left] s=1 -> (s'=2+prize);
  [right] s=1 -> (s'=3-prize);
  %s
endmodule
label "won" = s=2;
"""


def written(tmp_path, text):
    (path := tmp_path / "model.prism").write_text(text)
    return path


@pytest.mark.parametrize("slip", ["0", "0.1", "2/3"])
@pytest.mark.parametrize(
    ("asked", "formula"),
    [
        ({"reach": "home", "avoid": "hole"}, 'Pmax=? [!"hole" U "home"]'),
        ({"reach": "hole", "minimize": True}, 'Pmin=? [F "hole"]'),
        ({"reach": "home", "horizon": 7}, 'Pmax=? [F<=7 "home"]'),
        ({"until": "home", "minimize": True}, 'Rmin=? [F "home"]'),
    ],
)
def test_one_context_has_storms_exact_value(slip, asked, formula):
    program = stormpy.instantiate_constants(stormpy.parse_prism_program(LAKE), f"SLIP={slip}")[0]
    built = stormpy.build_model[stormpy.Rational](
        program, options=stormpy.BuilderOptions(build_full=True)
    )
    result = stormpy.model_checking(built, stormpy.parse_property(formula))
    found = v.solve(v.read_model(LAKE, const={"SLIP": slip}, **asked), gap=1e-9)
    assert found.lower <= Fraction(str(result[0]).split()[0]) <= found.upper <= found.lower + 1e-6


def test_a_hidden_constant_is_recorded_in_the_certificate(tmp_path):
    model = v.read_model(LAKE, hidden={"SLIP": [0.1, 0.6]}, until="home", minimize=True)
    assert (model.contexts, model.states[0]) == (("SLIP=0.1", "SLIP=0.6"), "x=0 & y=0")
    found = v.solve(model, gap=0.01, out=tmp_path / "plan.json")
    assert found.status == "within-gap"
    assert v.check(LAKE, tmp_path / "plan.json").upper == found.upper
    assert v.evaluate(LAKE, tmp_path / "plan.json").value == pytest.approx(found.upper)


def test_a_label_may_depend_on_a_hidden_constant(tmp_path):
    text = "mdp const int G; module m s : [0..2]; [a] s=0 -> (s'=1); [b] s=0 -> (s'=2); endmodule"
    path = written(tmp_path, text + ' label "goal" = s=G;')
    model = v.read_model(path, hidden={"G": "0..2"}, reach="goal")
    assert v.solve(model).lower == pytest.approx(2 / 3)
    v.write_model(model, tmp_path / "copy.json")
    assert v.solve(tmp_path / "copy.json").upper == pytest.approx(2 / 3)


def test_a_pomdp_draws_its_hidden_part_first(tmp_path):
    model = v.read_model(written(tmp_path, DOORS % ""), reach="won")
    assert dict(zip(model.contexts, model.weights, strict=True)) == {
        "prize=0": Fraction(1, 3),
        "prize=1": Fraction(2, 3),
    }
    assert v.solve(model).upper == pytest.approx(2 / 3)
    assert v.solve(model, objective="worst", gap=1e-6).lower == pytest.approx(0.5)


@pytest.mark.parametrize("suffix", [".prism", ".drn"])
@pytest.mark.parametrize(
    ("file", "asked"),
    [
        (CASES / "two-drugs.json", {}),
        (CASES / "mixed-1.json", {}),
        (CASES / "mixed-2.json", {"minimize": True}),
        (KEYS, {}),
        (KEYS, {"horizon": "inf", "discount": 0.9}),
        (LAKE, {"const": {"SLIP": 0.5}, "until": "home", "minimize": True}),
    ],
)
def test_an_export_reads_back_to_the_same_optimum(file, asked, suffix, tmp_path):
    v.convert(file, export := tmp_path / f"model{suffix}", **asked)
    ours, theirs = (v.solve(each, gap=1e-4) for each in (v.read_model(file, **asked), export))
    assert theirs.status != "limit"
    assert theirs.lower - 1e-9 <= ours.upper
    assert ours.lower <= theirs.upper + 1e-9


MODULE = 'module m s : [0..1]; %s endmodule label "won" = s=1;'


@pytest.mark.parametrize(
    ("text", "asked", "message"),
    [
        (DOORS % "[swap] s=1 -> 0.5 : (prize'=0) + 0.5 : (prize'=1);", {}, "hidden part changes"),
        ("dtmc " + MODULE % "[] s=0 -> (s'=1);", {}, "its type is DTMC"),
        ("mdp " + MODULE % "[] true -> (s'=s+1);", {}, "out of its range"),
        ("mdp " + MODULE % "[a] s=0 -> 0.5 : (s'=1);", {}, "action 'a' in state 's=0'.*0.5"),
        ("mdp\nmodule", {}, "Storm cannot read it: Parsing error at 2:"),
        ("mdp const N; " + MODULE % "[] true -> true;", {}, "no value for the constant N"),
        ("mdp const N; " + MODULE % "[] true -> true;", {"const": {"M": 1}}, "unknown undefined"),
        ("mdp const N; " + MODULE % "[] true -> true;", {"hidden": {"N": "2..1"}}, "expected LO"),
        (
            "mdp const N; " + MODULE % "[] true -> true;",
            {"hidden": {"N": "0..999999"}},
            "too large",
        ),
        (
            "mdp const N; " + MODULE % "[a] true -> true; [b] N=1 -> (s'=1);",
            {"hidden": {"N": "0..1"}},
            "offers action 'b' in some contexts but not in context 'N=0'",
        ),
        ("mdp " + MODULE % "[] true -> true;", {"reach": None}, "it has no rewards"),
        ("mdp const N = " + "(" * 999, {}, "levels of brackets"),
    ],
)
def test_a_refusal_gives_its_reason(text, asked, message, tmp_path, capfd):
    with pytest.raises(v.InputError, match=message):
        v.read_model(written(tmp_path, text), **{"reach": "won", **asked})
    assert not capfd.readouterr().out


def test_without_storm_the_hint_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "stormpy", None)
    with pytest.raises(v.InputError, match=r"pip install 'verilmdp\[prism\]'"):
        v.read_model(LAKE)
