import json
import signal
import subprocess
import sys
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files import BENCH, CASES, OPTIMA, SAMPLES, TWO_DRUGS, two_drugs
from verilmdp import read_model
from verilmdp.cli.output import bracket

COMMAND = [sys.executable, "-m", "verilmdp"]


def run(*arguments, command=COMMAND):
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def test_solve_then_check(tmp_path):
    plan = tmp_path / "plan.json"
    solved = run("solve", TWO_DRUGS, "--json", "--seed", 1, "--out", plan)
    answer = json.loads(solved.stdout)
    assert solved.returncode == 0
    assert answer["lower"] <= OPTIMA["two-drugs.json"] <= answer["upper"]
    assert (answer["assurance"], answer["exact"]) == ("checked", None)
    assert set(answer["seconds"]) == {"read", "search", "check"}
    assert answer["criterion"] == {
        "objective": "mean",
        "horizon": 4,
        "discount": "1",
        "rewards": "hidden",
    }
    assert "compiling" not in solved.stderr

    checked = run("check", TWO_DRUGS, plan, "--json")
    assert checked.returncode == 0
    assert json.loads(checked.stdout) == {
        "valid": True,
        "options": {},
        **{key: answer[key] for key in ("lower", "upper", "exact", "assurance", "criterion")},
    }
    refused = run("check", CASES / "mixed-1.json", plan, "--json")
    assert (refused.returncode, json.loads(refused.stdout)["valid"]) == (1, False)


def test_check_shows_a_start_that_the_certificate_brought(saved, tmp_path):
    start, plan = saved("state,probability\nwell,1\n", "start.csv"), tmp_path / "plan.json"
    run("solve", TWO_DRUGS, "--initial", start, "--out", plan)
    assert '{"initial": {"well": "1"}}' in run("check", TWO_DRUGS, plan).stdout


def test_the_answer_for_a_person_has_the_criterion_and_the_labels():
    text = run("solve", TWO_DRUGS, "--horizon", "inf", "--discount", "0.9").stdout
    assert "an infinite horizon, discount 0.9, rewards hidden" in text
    assert "starting in 'ill', take 'new drug'" in text


def test_labels_print_on_a_terminal_that_lacks_their_letters(saved, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    file = saved(json.dumps(two_drugs()).replace("ill", "g\u00ebst"))
    assert "starting in 'g\\xebst'" in run("solve", file).stdout


def modules_loaded_by(*arguments):
    lines = run(*arguments, command=[sys.executable, "-X", "importtime", *COMMAND[1:]]).stderr
    return {line.rpartition("|")[2].strip() for line in lines.splitlines()}


def test_checking_loads_no_search_code_and_help_loads_no_numpy(tmp_path):
    run("solve", TWO_DRUGS, "--out", tmp_path / "plan.json")
    loaded = modules_loaded_by("check", TWO_DRUGS, tmp_path / "plan.json")
    assert "verilmdp.checking.upper" in loaded
    assert not loaded & {
        "numba",
        "llvmlite",
        "ortools",
        "pysat",
        "flint",
        "scipy",
        "verilmdp.planning",
    }
    assert not modules_loaded_by("--help") & {"numpy", "rich"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "missing.json"], "missing.json: cannot read it"),
        (["solve", "model.docx"], "must end in .json, .csv, .xlsx"),
        (["solve", TWO_DRUGS, "--horizon", "inf", "--discount", "0.9999999"], "no horizon"),
        (["solve", TWO_DRUGS, "--rewards", "seen"], "found 'seen'"),
        (["solve", TWO_DRUGS, "--out", "no/such/plan.json"], "cannot write it"),
        (["check", TWO_DRUGS, TWO_DRUGS], "verilmdp-plan/1"),
    ],
)
def test_bad_input_gets_one_line_and_exit_2(arguments, message):
    result = run(*arguments, "--json")
    assert (result.returncode, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert message in line


def test_notices_go_to_standard_error(saved):
    file = saved(two_drugs(contexts={"responder": 0.33333, "resistant": 0.66666}))
    result = run("solve", file, "--json")
    assert json.loads(result.stdout)["status"] != "limit"
    assert result.stderr.startswith("notice: ")


def test_a_time_limit_exits_0():
    result = run("solve", BENCH / "bandit-M6.json", "--gap", 0, "--time-limit", 0.5, "--json")
    assert (result.returncode, json.loads(result.stdout)["stopped_by"]) == (0, "time")


@pytest.mark.skipif(sys.platform == "win32", reason="no SIGINT for another process")
def test_ctrl_c_gives_a_plan_that_checks(tmp_path):
    model, plan = BENCH / "bandit-M6.json", tmp_path / "plan.json"
    with subprocess.Popen(
        [*COMMAND, "solve", model, "--gap", "0", "--json", "--out", plan],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        assert ".." in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["status"], answer["stopped_by"]) == (0, "limit", "interrupt")
    assert json.loads(run("check", model, plan, "--json").stdout)["upper"] == answer["upper"]


@given(st.lists(st.floats(-1e100, 1e100), min_size=2, max_size=2).map(sorted))
def test_printed_bounds_are_rounded_outward(bounds):
    low, _, high, *_ = bracket(*bounds).split()
    assert Decimal(low) <= Decimal(bounds[0])
    assert Decimal(bounds[1]) <= Decimal(high)


@pytest.mark.parametrize(
    ("options", "key", "text"),
    [
        ("--method exact", "exact", "Exactly:      1120861/480000"),
        ("--method short-memory --window 2", "decoding_error", "own estimate"),
        ("--method lp --window 2 --max-decoding-error 0.3", "solver_value", "decoding error"),
        ("--policies markov", "table", "the upper rests on a branch and bound"),
        ("--objective regret", "least_favourable_prior", "loses at most the upper bound"),
    ],
)
def test_every_planner_from_the_command_line(tmp_path, options, key, text):
    plan = tmp_path / "plan.json"
    answer = json.loads(run("solve", TWO_DRUGS, *options.split(), "--json", "--out", plan).stdout)
    checked = json.loads(run("check", TWO_DRUGS, plan, "--json").stdout)
    assert answer[key]
    assert (checked["upper"], checked["exact"]) == (answer["checked_upper"], answer["exact"])
    assert text in run("solve", TWO_DRUGS, *options.split()).stdout


def test_a_markov_table_keeps_labels_as_text(saved, tmp_path):
    file = saved(json.dumps(two_drugs()).replace("new drug", "=1+1").replace("well", "-1"))
    run("solve", file, "--policies", "markov", "--table", tmp_path / "table.csv")
    rows = (tmp_path / "table.csv").read_text().splitlines()
    assert rows[:3] == ["step,ill,-1", "1,'=1+1,", "2,old drug,'=1+1"]


def answer_of(*arguments):
    result = run(*arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def test_sat_then_check(tmp_path):
    file, proof = SAMPLES / "pigeons.cnf", tmp_path / "proof.json"
    answer = answer_of("sat", file, "--width", 2, "--out", proof)
    assert (answer["satisfiable"], answer["value"], answer["agree"]) == (False, "21/22", True)
    assert {name: route["value"] for name, route in answer["routes"].items()} == dict.fromkeys(
        ("formula", "encoding", "planner"), "21/22"
    )
    assert answer_of("check", file, proof)["satisfiable"] is False
    assert "unsatisfiable, checked" in run("check", file, proof).stdout
    assert "did not run; not asked for" in run("sat", file, "--routes", "formula").stdout
    assert run("sat", file, "--time-limit", 0).returncode == 3


def test_make_inspect_and_compare(tmp_path):
    lock, reference, proof = (
        tmp_path / name for name in ("lock.json", "reference.json", "tv.json")
    )
    assert answer_of("make", "lock", "--length", 3, "--key", "1,0", "--out", lock)["states"] == 4
    answer_of("make", "lock", "--length", 3, "--reference", "--out", reference)
    found = answer_of("inspect", lock)
    assert (found["separation"], found["decodable_in"], found["rank"]) == ("0", None, 3)
    apart = answer_of("compare", lock, reference, "--exact", "--out", proof)
    assert (apart["equivalent"], apart["exact"], apart["assurance"]) == (False, "1/3", "checked")
    assert answer_of("check", lock, proof, "--against", reference)["exact"] == "1/3"
    assert "in the first and" in run("compare", lock, reference).stdout
    assert "leaves two contexts possible" in run("inspect", lock).stdout


@pytest.mark.parametrize(
    ("arguments", "contexts"),
    [
        (["decodable", "--length", 3], 3),
        (["formula", SAMPLES / "pigeons.cnf", "--width", 3], 22),
        (["augmented", TWO_DRUGS, "--degree", 3], 4),
        (["prefix", TWO_DRUGS, "--steps", 2, "--delta", "1/8"], 2),
        (["lower-bound", "--degree", 3], 5),
        (["matching-pair", "--contexts", 3, "--half", 2], 3),
        (["random", "--contexts", 2, "--states", 3, "--actions", 2, "--horizon", 2], 2),
        (["reward-mixing", "--contexts", 4, "--states", 3, "--actions", 2, "--horizon", 2], 4),
        (["bandit", "--contexts", 6, "--arms", 3, "--horizon", 2], 6),
    ],
)
def test_every_model_that_make_writes_reads_back(tmp_path, arguments, contexts):
    assert answer_of("make", *arguments, "--out", tmp_path / "m.json")["contexts"] == contexts
    assert len(read_model(tmp_path / "m.json").contexts) == contexts


def test_codes_families_and_claims():
    assert run("make", "codes", "--count", 2).stdout.split() == ["++", "+-"]
    assert answer_of("make", "family", "--degree", 3, "--draws", 3)["gamma"] == "2/9"
    result = run("claims")
    assert result.returncode == 0
    assert "FAILS; H = ceil(n/w) + 1" in result.stdout


def test_a_command_with_no_partial_answer_exits_3_at_its_time_limit():
    result = run("claims", "--seed", 1, "--time-limit", 0)
    assert (result.returncode, result.stdout) == (3, "")
    assert answer_of("inspect", TWO_DRUGS, "--time-limit", 600)["separation"] == "0"
