"""A full disk or a kill leaves earlier output whole. A cap on a file's size stands for the disk."""

import ast
import errno
import json
import os
import shutil
import signal

import numpy as np
import pytest

import verilmdp as v
from tests.files import ROOT, SAMPLES, TWO_DRUGS, two_drugs
from verilmdp import InputError, read_model, read_sweep, write_model
from verilmdp.experiments.runs import Outcome
from verilmdp.experiments.spec import read_spec
from verilmdp.experiments.store import Store
from verilmdp.io.certificates.moment_proofs import read_claims, write_claims
from verilmdp.io.dimacs import write_dimacs
from verilmdp.io.logs.writer import write_posteriors
from verilmdp.model.labels import Labels
from verilmdp.testing.folders import add_to_index

EARLIER = b"earlier output\n"
# Compiling a loop, or loading Matplotlib, takes more than a refusal may.
PATIENT = {"seconds": 100}
WRITERS = [
    *(f"convert m.json out.{suffix}" for suffix in ("json", "pomdpx", "pomdp", "prism", "drn")),
    "solve m.json --out out.json",
    "compare pair-1.json pair-2.json --out out.json",
    "sat pigeons.cnf --routes formula --out out.json",
    "moments pair-1.json --out out.json",
    "make codes --count 3 --out out.json",
    "simulate m.json --episodes 5 --out out.csv",
    "report m.json --out out.html",
]


@pytest.fixture(autouse=True)
def _inputs(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(TWO_DRUGS, tmp_path / "m.json")


def contents(folder, pattern="*"):
    return {path: path.read_bytes() for path in folder.rglob(pattern) if path.is_file()}


def calls_that_write(path):
    for call in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(call, ast.Call):
            name, words = ast.unparse(call.func), [*call.args, *(k.value for k in call.keywords)]
            modes = {word.value for word in words if isinstance(word, ast.Constant)}
            if name.endswith((".write_bytes", ".write_text", ".tofile", "np.save", ".to_csv")) or (
                name.endswith("open") and modes & {"w", "wb", "a", "ab", "x", "xb"}
            ):
                yield name


def test_every_writer_goes_through_one_function():
    package = ROOT / "verilmdp"
    writers = {path for path in package.rglob("*.py") if any(calls_that_write(path))}
    # A sweep's worker copies its inputs to a scratch folder.
    assert writers == {package / "io" / "files.py", package / "experiments" / "child.py"}


@pytest.mark.parametrize("command", WRITERS)
def test_one_file(run, tmp_path, command):
    out = tmp_path / command.split()[-1]
    assert run(*command.split(), **PATIENT).status == 0
    half = out.stat().st_size // 2
    out.write_bytes(earlier := out.read_bytes() + b"\n")
    before = contents(tmp_path)
    full = run(*command.split(), file_bytes=half, **PATIENT)
    full.assert_refused(out.name, "cannot write it")
    assert contents(tmp_path) == before
    killed = run(*command.split(), file_bytes=half, kill_in_write=True, **PATIENT)
    assert killed.status == -signal.SIGXFSZ
    assert out.read_bytes() == earlier
    assert [len(draft) for draft in contents(tmp_path, ".*.part").values()] == [half]


def test_the_other_writers(tmp_path, saved, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    policy = v.read_policy(SAMPLES / "policy-1.json")
    moments = v.read_moments(SAMPLES / "moments-1.json")
    log = v.read_log(saved("episode,state\n1,a\n2,b\n", "log.csv"))
    cell = read_spec(tmp_path / "sweep-1" / "spec.toml").runs[0]
    shutil.copy(SAMPLES / "catalogue-1.json", tmp_path / "catalogue.json")
    (out := tmp_path / "out").touch()
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", fail)
    for write in (
        lambda: v.write_policy(policy, out),
        lambda: v.write_policy_table(policy, out),
        lambda: v.write_policy_dot(policy, out),
        lambda: v.write_markov_table([{"ill": "old drug"}], out),
        lambda: write_claims(moments, read_claims(SAMPLES / "match-1.json", moments), out),
        lambda: write_dimacs(v.read_dimacs(SAMPLES / "pigeons.cnf"), out),
        lambda: write_posteriors(log, Labels("context", "a"), np.ones((2, 1)), out),
        lambda: add_to_index(tmp_path, {"new": {"file": "m.json"}}),
        lambda: Store(tmp_path / "sweep-1").save(cell, Outcome.timed_out(1)),
    ):
        with pytest.raises(InputError, match="cannot write it: No space left"):
            write()
    assert contents(tmp_path) == before


@pytest.mark.parametrize("place", ["absent/out", "m.json/out", "loop", "long" * 100])
def test_an_unwritable_place(run, tmp_path, place):
    for suffix in ("", ".json", ".csv"):
        (tmp_path / f"loop{suffix}").symlink_to(f"loop{suffix}")
    for command in (f"convert m.json {place}.csv", f"solve m.json --out {place}.json"):
        run(*command.split()).assert_refused(place, "cannot write it")


@pytest.mark.parametrize("command", ["solve m.json --json", "convert m.json out.json"])
def test_a_full_disk_under_standard_output(run, command):
    run(*command.split(), stdout="/dev/full").assert_refused("No space left")


@pytest.fixture
def table(tmp_path, saved):
    """A table with its two side files, and a command that would change all three."""
    (tmp_path / "out").mkdir()
    write_model(read_model(TWO_DRUGS), tmp_path / "out" / "t.csv")
    saved(two_drugs(horizon=9, initial=[{"states": {"well": 1}}], rewards=[]), "new.json")
    return tmp_path / "out" / "t.csv", ["convert", "new.json", "out/t.csv"]


def test_a_table_and_its_side_files_are_replaced_together(run, table):
    path, command = table
    before = contents(path.parent)
    # There is room for the side files, and not for the table.
    run(*command, file_bytes=100).assert_refused("t.csv: cannot write it")
    assert contents(path.parent) == before
    for draft in (1, 2, 3):
        assert run(*command, kill_at=("fsync", draft)).status == -signal.SIGKILL
        assert contents(path.parent, "*.csv") == before
        assert read_model(path).criterion.horizon == 4


@pytest.mark.parametrize("rename", [2, 3])
def test_a_kill_between_renames_is_not_read_as_a_model(run, table, rename):
    path, command = table
    assert run(*command, kill_at=("replace", rename)).status == -signal.SIGKILL
    with pytest.raises(InputError, match="may not match the files beside it"):
        read_model(path)
    assert run(*command).status == 0
    assert read_model(path).criterion.horizon == 9


def test_a_sweep_keeps_its_table_plots_and_cells(run, tmp_path):
    folder, command = tmp_path / "sweep-1", ["sweep", "sweep-1/spec.toml", "--out", "sweep-1"]
    (folder / "plots").mkdir()
    (folder / "plots" / "value-by-method.svg").write_bytes(EARLIER)
    results = json.loads((folder / "results.json").read_text())
    (folder / "results.json").write_text(json.dumps(results | {"plots": ["value-by-method.svg"]}))
    before = contents(folder)
    run(*command, file_bytes=1000).assert_refused("results.json: cannot write it")
    assert contents(folder) == before
    for draft in (1, 2):
        assert run(*command, kill_at=("fsync", draft)).status == -signal.SIGKILL
        assert contents(folder, "[!.]*") == before
    assert run(*command).status == 0
    assert read_sweep(folder).rows == [{"settled_after": None, **row} for row in results["rows"]]
    assert not contents(folder / "plots")
