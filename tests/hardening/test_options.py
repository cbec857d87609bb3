"""A huge value for each option that takes a number, in each command."""

import shutil

import pytest
import typer

from tests.files import SAMPLES, TWO_DRUGS
from tests.hardening.hostile import HUGE, TRILLION
from verilmdp.cli.app import app

COMMANDS = {
    "solve": "m.json",
    "check": "model-1.json plan-1.json",
    "evaluate": "m.json policy-1.json",
    "advise": "m.json policy-1.json",
    "compress": "m.json policy-1.json --nodes 3",
    "report": "m.json policy-1.json --out r.html",
    "convert": "m.json o.json",
    "inspect": "m.json",
    "compare": "pair-1.json pair-2.json",
    "sat": "pigeons.cnf",
    "claims": "",
    "moments": "pair-1.json --out o.json",
    "match": "moments-1.json --contexts 2",
    "simulate": "m.json",
    "fit": "log.csv --contexts 2",
    "sweep": "sweep-1/spec.toml --out sweep-1",
    "make lock": "--out o.json --length 2",
    "make decodable": "--out o.json --length 2",
    "make formula": "pigeons.cnf --out o.json",
    "make augmented": "m.json --out o.json --degree 1",
    "make prefix": "m.json --out o.json --steps 9 --delta 0.1",
    "make lower-bound": "--out o.json --degree 2",
    "make matching-pair": "--out o.json --contexts 2 --half 1",
    "make random": "--out o.json --contexts 2 --states 2 --actions 2 --horizon 2",
    "make reward-mixing": "--out o.json --contexts 2 --states 2 --actions 2 --horizon 2",
    "make bandit": "--out o.json --contexts 2 --arms 2 --horizon 2",
    "make threshold": "--out o.json --decodable-in 3 --horizon 4",
    "make parity": "--out o.json --bits 2",
    "make coded-family": "--dimension 8 --delta 0.1",
    "make codes": "--count 3",
    "make family": "--degree 2",
    "learn em2": "pair-1.json --contexts 2 --episodes 50",
    "learn omle": "m.json --contexts 2 --episodes 10",
}
WORDS = (
    *("--method", "--policies", "--objective", "--rewards", "--title", "--mixing", "--engine"),
    *("--schedule", "--output", "--routes", "--scheduler", "--initial", "--out", "--table"),
    *("--dot", "--plot", "--history", "--policy", "--log", "--export", "--posteriors"),
    *("--model-out", "--candidates", "--separating", "--against", "--baselines"),
    *("--sheet", "--column", "--ignore", "--weights-table", "--preset", "--estimator", "--drat"),
)
# These only allow something, or are not used by this command line.
HARMLESS = {
    "solve": ["--time-limit"],
    "compress": ["--nodes"],
    "report": ["--nodes"],
    "moments": ["--confidence"],
    "match": ["--gap", "--most"],
    "fit": ["--starts"],
    "learn em2": ["--episodes", "--iotas"],
    "learn omle": ["--episodes"],
}


def commands(group, before=""):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{name} ")
        else:
            yield before + name, command


FOUND = dict(commands(typer.main.get_command(app)))


@pytest.mark.parametrize("name", FOUND)
def test_each_number_has_a_limit(run, tmp_path, saved, name):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(TWO_DRUGS, tmp_path / "m.json")
    saved("episode,state\n1,a\n1,b\n", "log.csv")
    # An infinite time limit means that there is none.
    skipped = ["--seed", "--time-limit", *WORDS, *HARMLESS.get(name, ())]
    for option in FOUND[name].params:
        flag = option.opts[0]
        if flag.startswith("--") and not option.is_flag and flag not in skipped:
            ended = run(*name.split(), *COMMANDS[name].split(), flag, HUGE)
            ended.assert_refused()
            if "valid integer" in ended.printed or flag == "--horizon":
                run(*name.split(), *COMMANDS[name].split(), flag, TRILLION).assert_refused()
