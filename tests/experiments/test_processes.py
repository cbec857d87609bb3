"""Real processes: timeouts, crashes, kills, and a Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading

import psutil
import pytest
from numba.core.compiler_lock import global_compiler_lock

from benchmarks.loopback_cluster import loopback_cluster, wait_until
from tests.files import ROOT
from tests.sweeps import DRUGS, ENDLESS, HARD, LOCKS, column, is_alive, runners, spec, untimed
from verilmdp import InputError, UndecidedError, read_sweep, sweep
from verilmdp.cli.app import app
from verilmdp.experiments.child import Clock

RANDOM = {"family": "random", "contexts": 3, "states": 3, "actions": 2, "horizon": [3, 4]}
STALLING = f"""
plots = []
instances = [
    {{ family = "lock", length = [2, 3] }},
    {{ name = "hard", file = "{HARD["file"]}", horizon = 40 }},
]
methods = {{ method = "search", gap = 0 }}
"""


def test_a_timeout_is_a_row_and_a_killed_cell_is_tried_again(tmp_path):
    killed = []

    def kill_once(progress):
        if progress.row["status"] == "optimal" and not killed:
            killed.extend(runners())
            killed[0].kill()

    late = sweep(spec(HARD, ENDLESS, timeout=0.2), tmp_path, workers=1)
    assert column(late, "message") == ["no answer within 0.2 s"]
    assert sweep(spec(HARD, ENDLESS, timeout=0.2), tmp_path).reused == 1
    table = sweep(spec(), tmp_path, workers=1, progress=kill_once)
    assert killed
    assert column(table, "value") == pytest.approx([1 / 2, 1 / 3, 1 / 4])
    assert not runners()


def test_a_cell_whose_process_keeps_dying_is_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    table = sweep(spec(), tmp_path, workers=2)
    assert set(column(table, "message")) == {"its process ended with exit status 1"}
    assert table.statuses == {"crashed": 3}


def test_the_clock_stands_still_during_compilation():
    with Clock().running(1000):
        with global_compiler_lock, global_compiler_lock:
            assert signal.getitimer(signal.ITIMER_REAL)[0] == 0
        assert 500 < signal.getitimer(signal.ITIMER_REAL)[0] <= 1000
    assert signal.getitimer(signal.ITIMER_REAL)[0] == 0


@pytest.mark.parametrize(("blow", "status"), [(signal.SIGKILL, -9), (signal.SIGINT, 3)])
def test_a_killed_sweep_loses_no_cell_and_leaves_no_process(saved, tmp_path, blow, status):
    path, out = saved(STALLING, "spec.toml"), tmp_path / "out"
    # A shell's background job inherits an ignored SIGINT.
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler);"
        "from verilmdp.cli.app import main; main()"
    )
    command = [sys.executable, "-c", program, "sweep", path, "--out", out, "--workers=1"]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("2/3") for line in process.stderr)
            (runner,) = runners(process.pid)
            process.send_signal(blow)
            assert process.wait(120) == status
        finally:
            process.kill()
    wait_until(lambda: not is_alive(runner))
    assert len(read_sweep(out).rows) == 3
    resumed = sweep(path, out, time_limit=0)
    assert column(resumed, "status") == ["optimal", "optimal", "pending"]
    assert (resumed.reused, resumed.stopped_by) == (2, "time")


def test_the_command_sums_up_and_says_when_cells_are_left(ran, saved, tmp_path, capsys):
    text = 'instances = { family = "lock", length = [1, 2] }\nmethods = "search"\nplots = []'
    words = ["sweep", str(saved(text, "s.toml")), "--out", str(tmp_path / "out"), "--workers=1"]
    assert app([*words, "--time-limit=0", "--json"], standalone_mode=False) == 3
    answer = json.loads(capsys.readouterr().out)
    assert (answer["statuses"], answer["complete"]) == ({"pending": 2}, False)
    assert app(words, standalone_mode=False) is None
    printed = capsys.readouterr().out
    assert "1 failed, 1 optimal" in printed
    assert "lock length=1, search, seed 0: the length" in printed


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"verilmdp\[dask\]"):
        sweep(spec(), tmp_path, scheduler="tcp://127.0.0.1:1")


def test_dask_gives_the_same_rows_and_survives_a_killed_worker(tmp_path):
    grid = spec([DRUGS, RANDOM, LOCKS | {"length": [1, 2]}], ["search", "exact"], seeds=2)
    local = sweep(grid, tmp_path / "local", workers=2)
    assert {*local.statuses} == {"optimal", "within-gap", "failed"}
    with loopback_cluster(tmp_path, 2) as (address, client, scheduler, workers):
        pids = [os.getpid(), *(process.pid for process in (scheduler, *workers))]
        sockets = [own for pid in pids for own in psutil.Process(pid).net_connections()]
        assert {own.laddr.ip for own in sockets if own.status == "LISTEN"} == {"127.0.0.1"}

        # Frozen, the worker is sure to hold unfinished cells when it is killed.
        victim = next(own for own, pid in client.run(os.getpid).items() if pid == workers[0].pid)
        workers[0].send_signal(signal.SIGSTOP)
        held = []

        def kill_worker(_):
            if not held and (tasks := client.processing()[victim]):
                held.extend(tasks)
                workers[0].kill()

        remote = sweep(grid, tmp_path / "dask", scheduler=address, progress=kill_worker)
        assert held
        assert untimed(remote) == untimed(local)
        wait_until(lambda: not runners(workers[1].pid))

        late = sweep(spec(HARD, ENDLESS, timeout=0.1), tmp_path / "late", scheduler=address)
        assert late.statuses == {"timeout": 1}

        def kill_scheduler():
            wait_until(lambda: runners(workers[1].pid))
            client.close()
            scheduler.kill()

        (killer := threading.Thread(target=kill_scheduler)).start()
        with pytest.raises(UndecidedError, match="lost the scheduler"):
            sweep(spec(HARD, ENDLESS), tmp_path / "lost", scheduler=address)
        killer.join()
        assert read_sweep(tmp_path / "lost").statuses == {"pending": 1}
