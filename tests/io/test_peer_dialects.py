"""Files as SARSOP reads them, and exports as SARSOP and PRISM need them."""

import json
import re

import pytest

from tests.files import INPUTS, TWO_DRUGS
from verilmdp import InputError, convert, read_model, solve


def optimum(file):
    return solve(read_model(file), gap=1e-7).lower


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("flat.pomdpx", 2.5),
        ("capitals.pomdpx", 2.8788),
        ("spaced-sign.pomdp", 8.6784),
        ("no-spaces.pomdp", 8.6784),
        ("no-observations.pomdp", 90 / 11),
    ],
)
def test_the_value_is_sarsops(name, value):
    assert optimum(INPUTS / "pomdp" / name) == pytest.approx(value, abs=1e-4)


def test_a_flag_that_sarsop_reads_otherwise_is_refused():
    with pytest.raises(InputError, match=r"fullyObs.*TRUE"):
        read_model(INPUTS / "pomdp/fully-obs-in-capitals.pomdpx")


@pytest.mark.parametrize("suffix", ["pomdp", "pomdpx", "csv", "json"])
def test_a_start_in_the_second_state_survives(tmp_path, suffix):
    convert(INPUTS / "json/second-start.json", out := tmp_path / f"m.{suffix}")
    assert optimum(out) == pytest.approx(10)


def test_a_model_without_rewards_has_a_reward_line(tmp_path):
    convert(INPUTS / "json/no-rewards.json", out := tmp_path / "m.pomdp")
    assert re.search(r"^R:", out.read_text(), re.MULTILINE)
    assert optimum(out) == pytest.approx(0)


def test_prism_gets_no_negative_reward(tmp_path):
    notes = convert(INPUTS / "json/costs.json", out := tmp_path / "m.prism").notes
    paid = re.findall(r": (\S+);", out.read_text().partition("\nrewards")[2])
    assert min(map(float, paid)) == 0 < max(map(float, paid))
    assert re.fullmatch(r'the optimum is Rmax=\? \[F "done"\] - [\d.]+', notes[0])


def test_an_export_takes_no_second_horizon(tmp_path):
    convert(TWO_DRUGS, out := tmp_path / "m.pomdp")
    with pytest.raises(InputError, match="holds its original's horizon"):
        read_model(out, horizon=2)


def test_a_rule_that_never_applies(load, caplog):
    document = json.loads((INPUTS / "json/shadowed-rules.json").read_text())
    assert solve(load(document)).lower == pytest.approx(2)
    assert re.search(r"rule \d never applies: the last rule that matches wins", caplog.text)
    with pytest.raises(InputError, match=r"rule \d never applies.*move it down or remove it"):
        load(document | {"format": "verilmdp-model/2"})
