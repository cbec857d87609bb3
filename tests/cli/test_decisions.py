"""The commands that take a policy."""

from fractions import Fraction

import pytest

from tests.commands import answer, run
from tests.files import ROOT, TWO_DRUGS
from verilmdp import InputError
from verilmdp.policies.compression import search


def test_the_json_keys(tmp_path, saved, monkeypatch):
    monkeypatch.setattr(search, "PATIENCE", 2)
    plan, plot = tmp_path / "plan.json", tmp_path / "size.png"
    small = answer(
        "compress", TWO_DRUGS, "--horizon", 9, "--nodes", 4, "--out", plan, "--plot", plot
    )
    assert (small["nodes"], small["assurance"]) == (4, "checked")
    assert plot.read_bytes().startswith(b"\x89PNG")

    score = answer("evaluate", TWO_DRUGS, plan, "--level", "1/3")
    assert score["criterion"]["horizon"] == 9
    assert score["value"] == pytest.approx(small["lower"])
    assert score["lower"] <= Fraction(score["exact"]) <= score["upper"]
    assert score["cvar"] == score["quantiles"]["1/3"] == score["by_context"]["resistant"]
    assert score["context_known"] == pytest.approx(9 * (0.95 / 3 + 0.5 * 2 / 3))

    history = saved("state,action\nill,new drug\nwell,\n", "h.csv")
    advice = answer("advise", TWO_DRUGS, plan, "--history", history)
    assert advice["action"] == "new drug"
    assert advice["posterior"] == pytest.approx({"responder": 95 / 145, "resistant": 50 / 145})
    assert advice["policy_value"] <= advice["action_values"]["new drug"]["upper"]

    page = answer("report", TWO_DRUGS, plan, "--out", tmp_path / "page.html")
    assert page["never_learning"] < page["adapting"] <= page["upper"] < page["context_known"]
    assert "The given policy has" in (tmp_path / "page.html").read_text(encoding="utf-8")

    assert "Rmax" in answer("convert", TWO_DRUGS, tmp_path / "m.prism")["notes"][0]
    with pytest.raises(InputError, match="was read from this file"):
        run("compress", TWO_DRUGS, plan, "--nodes", 3, "--out", plan)


@pytest.mark.parametrize("option", ["--out", "--table"])
def test_simulate_and_inspect_take_a_policy_as_evaluate_does(tmp_path, option):
    policy = tmp_path / ("plan.json" if option == "--out" else "table.csv")
    model = ROOT / "instances" / "pumps" / "training.csv"
    run("solve", model, "--horizon", 3, "--policies", "markov", option, policy)
    given = [] if option == "--out" else ["--horizon", 3]
    played = answer("simulate", model, policy, *given, "--episodes", 500)
    assert played["steps"] == 3 * 500
    assert played["lower"] <= answer("evaluate", model, policy, *given)["value"] <= played["upper"]
    assert answer("inspect", model, "--policy", policy, *given)["criterion"]["horizon"] == 3
