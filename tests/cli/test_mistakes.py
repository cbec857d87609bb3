"""What a newcomer gets wrong is refused, and nothing is lost."""

import shutil
import threading
from pathlib import Path

import pytest
from typer.main import get_command

from tests.commands import run
from tests.files import ROOT, SAMPLES, TWO_DRUGS
from verilmdp import InputError
from verilmdp.cli.app import app


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(TWO_DRUGS, "m.json")
    shutil.copy(ROOT / "instances" / "moments" / "symptoms.json", "moments.json")
    shutil.copy(ROOT / "instances" / "certificates" / "cases" / "two-drugs.json", "plan.json")
    shutil.copy(SAMPLES / "pigeons.cnf", "f.cnf")
    shutil.copy(SAMPLES / "sat-1.json", "sat.json")
    Path("table.csv").write_text("step,ill,well\n1,old drug,old drug\n")
    for name in ("start.csv", "x.initial.csv"):
        Path(name).write_text("state,probability\nwell,1\n")


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("check plan.json m.json", "plan.json: this is a certificate"),
        ("check sat.json f.cnf", "sat.json: this is a certificate"),
        ("evaluate plan.json m.json", "plan.json: this is a certificate"),
        ("simulate plan.json m.json", "plan.json: this is a certificate"),
        ("check m.json missing.json", "missing.json: cannot read it"),
        ("make augmented m.json --degree 2 --initial start.csv --out start.csv", "was read from"),
        ("make augmented m.json --degree 2 --initial x.initial.csv --out x.csv", "was read from"),
        (
            "make prefix m.json --steps 1 --delta 1/8 --initial start.csv --out start.csv",
            "was read",
        ),
        ("make formula f.cnf --out f.cnf", "was read from"),
        ("simulate m.json table.csv --out table.csv", "was read from"),
        ("sat f.cnf --out f.cnf", "was read from"),
        ("match moments.json --contexts 2 --out moments.json", "was read from"),
        ("compress m.json --nodes 3 --out a --table a", "--out and --table need different"),
        ("solve m.json --policies markov --out a --table a", "need different files"),
        ("learn em2 m.json --contexts 2 --episodes 9 --out a --log a", "need different files"),
        ("learn omle m.json --contexts 2 --episodes 9 --model-out a.csv", "must end in .json"),
        ("learn omle m.json --contexts 2 --episodes 9 --out no/a.json", "folder is missing"),
    ],
)
def test_a_mistake_is_named_and_changes_no_file(command, message):
    before = contents()
    with pytest.raises(InputError, match=message):
        run(*command.split())
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "notice"),
    [
        ("moments --log log.csv --degree 1 --horizon 3 --out a", "--horizon has no effect"),
        ("solve m.json --out plan.csv", "written as JSON"),
        ("simulate m.json --out log.XLSX", "written as CSV"),
        ("compress m.json --nodes 3 --dot policy.svg", "written as DOT"),
    ],
)
def test_a_harmless_mistake_gets_a_notice(caplog, command, notice):
    Path("log.csv").write_text("episode,state,reward\n1,a,0\n2,a,1\n")
    assert run(*command.split()).exit_code == 0
    assert notice in caplog.text
    assert Path(command.split()[-1]).exists()


@pytest.mark.parametrize(
    ("command", "is_written"),
    [
        ("match moments.json --contexts 2", True),
        ("match moments.json --contexts 2 --fewest", True),
        ("match moments.json --contexts 1 --all --grid 2 --weight-grid 2", True),
        ("match moments.json --contexts 2 --time-limit 0", False),
        ("sat f.cnf --routes formula", True),
        ("sat f.cnf --time-limit 0", False),
        ("compare m.json m.json", True),
    ],
)
def test_the_answer_says_whether_the_certificate_was_written(command, is_written):
    last = run(*command.split(), "--out", "proof.json").stdout.splitlines()[-1]
    assert Path("proof.json").exists() == is_written
    assert last.startswith("Written to" if is_written else "Not written")


def test_a_time_limit_ends_with_its_command():
    assert run("inspect", "m.json", "--time-limit", 600).exit_code == 0
    timers = [own for own in threading.enumerate() if isinstance(own, threading.Timer)]
    assert all(timer.finished.is_set() for timer in timers)


def test_every_command_and_option_has_help_that_fits():
    commands = [get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert not command.get_short_help_str(66).endswith("..."), command.name
        assert [own.name for own in command.params if not own.help] == [], command.name
