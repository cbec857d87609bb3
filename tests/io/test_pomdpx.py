import re
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import DATA, SAMPLES, TWO_DRUGS, needs_public_data
from tests.random_networks import RandomNetwork
from verilmdp import InputError, read_model, solve, write_model

LISTENING = (SAMPLES / "listening.pomdpx").read_text()


def test_signals_wildcards_overrides_and_added_rewards():
    model = read_model(SAMPLES / "listening.pomdpx")
    assert model.states == ("s0 left", "s0 right", "s1 left", "s1 right")
    # Listen once for the fee, then pay it again and pick the side that was heard.
    solution = solve(model, gap=1e-9)
    assert solution.lower <= -1 + Fraction(1, 2) * (-1 + 9 - 1) <= solution.upper < 2.5001
    run = solution.policy.start("s0 left")
    run.observe("s0 right")
    assert run.action == "right"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("identity", "0.9 0.1 0 1", "line 21: .*hidden part changes.*'s0 left' or to 's0 right'"),
        ("0.9 0.1 0.1", "0.9 0.3 0.1", r"line 31 \(heard, side_1 'left'\): .* sum to 1.2,"),
        ("0.9 0.1 0.1", "1.1 -0.1 0.1", r"line 31 \(instance '- -'\): .*found -0.1"),
        ("0.9 0.1 0.1", "nan 0.1 0.1", "line 31 .*found 'nan'"),
        ("0.9 0.1 0.1", "0.9 0.1", r"line 31 .*expected 4 number\(s\), found 3"),
        ("uniform", "0 0", r"line 14 \(side_0\): the probabilities sum to 0"),
        ("listen s0 -", "lissen s0 -", "line 26: unknown act 'lissen'; did you mean 'listen'"),
        ("s0 - -", "s0 -", "line 36: expected a value for each of done_0 act side_0"),
        ("<Var>fee", "<Var>fees", "unknown reward variable 'fees'"),
        ("Func>", "Fun>", "unknown element in <RewardFunction> 'Fun'"),
        ("<Parent>side_1", "<Parent>side", "line 30: unknown variable 'side'"),
        ("<Parameter>", '<Parameter type="DD">', "not decision diagrams"),
        ("<NumValues>2", "<NumValues>1000000000", "line 6: too large"),
        ("<NumValues>2", "<NumValues>", "line 6: expected a number"),
        ("<Variable>", "<Description>a & b</Description><Variable>", "line 4, .*malformed XML"),
        ("<pomdpx ", '<!DOCTYPE a [<!ENTITY b "c">]><pomdpx ', "entities are not allowed"),
        ("<Variable>", "<a>" * 100, "levels of nesting"),
        ("ISO-8859-1", "Martian", "line 1: unknown encoding"),
    ],
)
def test_refusals(saved, old, new, message):
    with pytest.raises(InputError, match=r"m\.pomdpx: .*" + message):
        read_model(saved(LISTENING.replace(old, new), "m.pomdpx"))


@settings(max_examples=15)
@given(st.integers(0, 10**9))
def test_the_optimum_is_that_of_the_network(saved, seed):
    network, beliefs = RandomNetwork(seed), {}
    for values, chance in network.outcomes(["x0", "z0", "y0"], {}):
        beliefs.setdefault((values["x0"], values["z0"]), {})[values["y0"]] = chance
    model = read_model(saved(network.text, "m.pomdpx"), horizon=2, normalize=True)
    assert solve(model, method="exact").exact == network.optimum(beliefs, 2)


@pytest.mark.parametrize(("clock", "sizes"), [("observed", [10, 2]), ("hidden", [2, 10])])
def test_the_dialect_that_sarsop_reads(tmp_path, clock, sizes):
    write_model(read_model(TWO_DRUGS), tmp_path / "m.pomdpx", clock=clock)
    text = (tmp_path / "m.pomdpx").read_text()
    assert text.startswith("<?xml")
    assert [len(own.split()) for own in re.findall("<ValueEnum>([^<]+)", text)[:2]] == sizes
    assert all(re.fullmatch(r"-?[\d.]+", number) for number in re.findall("Table>([^<]+)<", text))


@needs_public_data
def test_public_files(tmp_path):
    with pytest.raises(InputError, match="hidden part changes"):
        read_model(DATA / "ecology/Sumatrantiger.pomdpx")
    broken = DATA / "ecology/gouldian2ExpIS_alt.pomdpx"
    with pytest.raises(InputError, match=r"line 10, .*write & as &amp;"):
        read_model(broken)
    (tmp_path / "m.pomdpx").write_bytes(broken.read_bytes().replace(b"& ", b"&amp; "))
    assert read_model(tmp_path / "m.pomdpx").sizes == "2 contexts, 81 states, 4 actions"
