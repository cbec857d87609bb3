"""Time whole commands, with their peak memory, from a first run that has to compile."""

from __future__ import annotations

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from time import perf_counter

TINY = Path(__file__).parent.parent / "instances" / "bench" / "tiny.json"


def run(arguments: list[str], folder: str) -> tuple[float, float]:
    """Seconds and peak MB of one command."""
    command = [sys.executable, "-m", "verilmdp", *arguments]
    began = perf_counter()
    with subprocess.Popen(
        command,
        env={**os.environ, "NUMBA_CACHE_DIR": folder},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {shlex.join(command)}")
    return perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def report(name: str, arguments: list[str], folder: str, repeats: int = 5) -> None:
    seconds, megabytes = sorted(run(arguments, folder) for _ in range(repeats))[repeats // 2]
    print(f"| {name} | {seconds:.2f} | {megabytes:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", help='each a model and options: "m.csv --horizon 5"')
    parser.add_argument("--run", action="append", default=[], help='any command: "sat f.cnf"')
    options = parser.parse_args()
    print("| command | seconds | peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        plan = str(Path(folder, "plan.json"))
        report("`--help`", ["--help"], folder)
        report("`solve` tiny.json, compiling", ["solve", str(TINY)], folder, repeats=1)
        report("`solve` tiny.json", ["solve", str(TINY)], folder)
        for model, *given in map(shlex.split, options.problems):
            name = shlex.join([Path(model).name, *given])
            report(f"`solve --out` {name}", ["solve", model, *given, "--out", plan], folder)
            report("`check` the same", ["check", model, plan], folder)
        for command, *given in map(shlex.split, options.run):
            name = " ".join(Path(word).name if Path(word).is_file() else word for word in given)
            report(f"`{command}` {name}", [command, *given], folder, repeats=3)


if __name__ == "__main__":
    main()
