"""Time one sweep as a whole command: on one local worker, on two, and on two Dask workers.

Two separate sweeps at once show how much the second core can add on this machine.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter

import verilmdp
from benchmarks.loopback_cluster import loopback_cluster

TARGET = 1.8
SPEC = """
seeds = {seeds}
plots = [{{ x = "instance", y = "value" }}]
instances = {{ family = "reward-mixing", contexts = 2, states = 3, actions = 2, horizon = [5, 6] }}
methods = [{{ method = "em2", episodes = 50_000 }}, {{ method = "search" }}, {{ method = "match" }}]
"""
TRIAL_SEEDS = 3


def timed(folder: Path, name: str, seeds: int, *options: str) -> float:
    (spec := folder / f"{name}.toml").write_text(SPEC.format(seeds=seeds))
    command = [sys.executable, "-m", "verilmdp", "sweep", str(spec), "--out", str(folder / name)]
    began = perf_counter()
    subprocess.run([*command, "--quiet", *options], check=True, stdout=subprocess.DEVNULL)
    return perf_counter() - began


def answers(folder: Path) -> list[dict[str, object]]:
    return [row | {"seconds": None} for row in verilmdp.read_sweep(folder).rows]


def seeds_for(folder: Path, seconds: float) -> int:
    """A trial compiles the loops, and its later cells tell this machine's pace."""
    ends: list[float] = []
    (spec := folder / "spec.toml").write_text(SPEC.format(seeds=TRIAL_SEEDS))
    verilmdp.sweep(
        spec, folder / "trial", workers=1, progress=lambda _: ends.append(perf_counter())
    )
    # The last instance alone, as the first pays for start-up.
    per_seed = 2 * (ends[-1] - ends[len(ends) // 2 - 1]) / TRIAL_SEEDS
    return max(round(seconds / per_seed), 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=28, help="about how long one worker takes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seeds = seeds_for(folder, options.seconds)
        seconds = {
            "1 local worker": timed(folder, "1 local worker", seeds, "--workers", "1"),
            "2 local workers": timed(folder, "2 local workers", seeds, "--workers", "2"),
        }
        with ThreadPoolExecutor(2) as threads:
            pair = threads.map(lambda name: timed(folder, name, seeds, "--workers", "1"), "ab")
            side_by_side = max(pair) / 2
        if find_spec("distributed"):
            with loopback_cluster(folder, 2) as cluster:
                run = "2 Dask workers"
                seconds[run] = timed(folder, run, seeds, "--scheduler", cluster.address)
        expected = answers(folder / "1 local worker")
        print(f"{len(expected)} cells, {os.cpu_count()} cores; the target is {TARGET} times\n")
        print("| run | seconds | times | rows that differ |\n|---|---|---|---|")
        for run, own in seconds.items():
            differ = sum(a != b for a, b in zip(answers(folder / run), expected, strict=True))
            print(f"| {run} | {own:.1f} | {seconds['1 local worker'] / own:.2f} | {differ} |")
        most = seconds["1 local worker"] / side_by_side
        print(f"| half of two whole sweeps at once | {side_by_side:.1f} | {most:.2f} | |")
        print(f"| again, with every cell stored | {timed(folder, run, seeds):.1f} | | |")


if __name__ == "__main__":
    main()
