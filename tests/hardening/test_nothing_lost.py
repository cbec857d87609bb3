"""Files, results and processes survive mistakes, signals and damage."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.commands import run
from tests.files import BENCH, INPUTS, SAMPLES, TWO_DRUGS
from verilmdp import InputError, check_files, convert, read_model

WRITERS = [
    "solve m.json --out out.json",
    "solve m.json --policies markov --table out.csv",
    "compress m.json --nodes 3 --table out.csv",
    "compress m.json --nodes 3 --dot out.dot",
    "compress m.json --nodes 3 --plot out.svg",
    "compare pair-1.json pair-2.json --out out.json",
    "sat pigeons.cnf --routes formula --out out.json",
    "moments pair-1.json --out out.json",
    "match moments-1.json --contexts 2 --out out.json",
    "match moments-1.json --contexts 2 --grid 4 --export out.mps",
    "make codes --count 3 --out out.json",
    "make family --degree 2 --out out.json",
    "simulate m.json --episodes 5 --out out.csv",
    "learn omle m.json --contexts 1 --episodes 20 --out out.json",
    "report m.json --time-limit 1 --out out.html",
]


@pytest.fixture(autouse=True)
def _inputs(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(TWO_DRUGS, tmp_path / "m.json")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("command", WRITERS)
def test_an_output_replaces_only_its_own_kind_unless_protected(tmp_path, command):
    words = command.split()
    out = tmp_path / words[-1]
    assert [run(*words).exit_code for _ in range(2)] == [0, 0]
    out.chmod(0o444)
    with pytest.raises(InputError, match="protected"):
        run(*words)
    out.chmod(0o644)
    for other in (TWO_DRUGS.read_bytes(), (INPUTS / "tables/drugs.csv").read_bytes(), b"thesis"):
        out.write_bytes(other)
        with pytest.raises(InputError, match="so it is not replaced"):
            run(*words)
        assert out.read_bytes() == other


@pytest.mark.parametrize("has_start", [True, False])
def test_convert_leaves_what_another_table_reads(tmp_path, has_start):
    (folder := tmp_path / "tables").mkdir()
    for name in ["drugs.csv", "initial.csv"][: 1 + has_start]:
        shutil.copy(INPUTS / "tables" / name, folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    for horizon in (2, 3):
        convert(TWO_DRUGS, folder / "new.csv", horizon=horizon, initial={"well": 1})
        assert read_model(folder / "new.csv").criterion.horizon == horizon
    assert {p: p.read_bytes() for p in folder.iterdir() if p.name[:4] != "new."} == before


@pytest.mark.parametrize("ending", ["SIGTERM", "closed pipe"])
def test_a_stopped_search_keeps_its_result(ending):
    model, pipe = BENCH / "bandit-M6.json", subprocess.PIPE
    command = [sys.executable, "-m", "verilmdp", "solve", model, "--gap", "0", "--out", "p.json"]
    with subprocess.Popen([*command, "--json"], stdout=pipe, stderr=pipe) as solving:
        assert any(b" .. " in line for line in solving.stderr)
        solving.send_signal(signal.SIGTERM) if ending == "SIGTERM" else solving.stderr.close()
        found = json.loads(solving.stdout.read())
    assert (solving.returncode, found["stopped_by"]) == (0, "interrupt")
    assert check_files(model, "p.json").lower == found["lower"]


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, timeout=200
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_compilation_cache_is_rebuilt(tmp_path, suffix):
    (tmp_path / "loops.py").write_text(
        "from verilmdp.runtime.compilation import entry\n@entry\ndef twice(x):\n    return 2 * x\n"
    )
    code, cache = "import loops; print(loops.twice(21))", str(tmp_path / "cache")
    assert python(code, NUMBA_CACHE_DIR=cache) == "42"
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damaged := file.read_bytes()[: file.stat().st_size // 2])
    assert python(code, NUMBA_CACHE_DIR=cache) == "42"
    assert file.read_bytes() != damaged


def test_the_library_survives_a_forked_pool():
    code = """
import multiprocessing, verilmdp
from verilmdp.io.tables import grids
grids.LARGE_TEXT = 0
def job(name):
    model = verilmdp.read_model("m.json")
    verilmdp.simulate(model, verilmdp.solve(model).policy, episodes=1000, out=name)
    return len(verilmdp.read_log(name))
job("0.csv")
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map_async(job, ["1.csv", "2.csv"]).get(timeout=100))
"""
    assert python(code) == "[1000, 1000]"


def test_every_name_loads_without_what_windows_lacks():
    lacking = "fcntl", "resource", "termios", "pwd"
    code = f"import sys; sys.modules |= dict.fromkeys({lacking}); from verilmdp import *"
    assert python(code + "; print(sweep.__name__)") == "sweep"
