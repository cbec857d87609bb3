"""Run SARSOP's `pomdpsol` on a model, with the settings that suit it best."""

import math
import os
import pty
import subprocess
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

from verilmdp import LMDP, write_model
from verilmdp.io.models.pomdpx_writer import Clock

# Reading a file and writing a policy are not timed, but a run that takes this long over is lost.
GRACE_SECONDS = 60


@dataclass(frozen=True)
class SarsopRun:
    """`seconds` runs from the start of its initialisation to the end of its search."""

    setting: str
    seconds: float = math.inf
    lower: float = -math.inf
    upper: float = math.inf
    timed_out: bool = True

    @property
    def gap(self) -> float:
        if math.isinf(self.upper - self.lower):
            return math.inf
        return (self.upper - self.lower) / max(abs(self.lower), abs(self.upper))

    def rank(self) -> tuple[bool, float]:
        return self.timed_out, self.gap if self.timed_out else self.seconds


def best_run(model: LMDP, precision: float, seconds: float, trial_seconds: float) -> SarsopRun:
    """Try each encoding and trial factor briefly, then give the leader its full time."""
    clocks: list[Clock] = ["observed", "hidden"] if model.criterion.horizon else ["observed"]
    with tempfile.TemporaryDirectory() as folder:
        trials = []
        for clock in clocks:
            file = Path(folder, f"step-{clock}.pomdpx")
            write_model(model, file, clock=clock)
            trials += [(run_file(file, f, precision, trial_seconds), file, f) for f in (0.1, 0.5)]
        leader, file, factor = min(trials, key=lambda trial: trial[0].rank())
        return run_file(file, factor, precision, seconds) if leader.timed_out else leader


def run_file(file: Path, factor: float, precision: float, seconds: float) -> SarsopRun:
    setting = f"{file.stem}, {factor}"
    command = ["pomdpsol", str(file), "--precision", f"{precision:.12f}", "--timeout", str(seconds)]
    command += ["--trial-improvement-factor", str(factor), "--output", os.devnull]
    # On a terminal it prints each line at once, which times it better than its own 10 ms clock.
    reader, writer = pty.openpty()
    began = ended = math.nan
    finished, run = False, SarsopRun(setting)
    with subprocess.Popen(command, stdout=writer, stderr=writer, cwd=file.parent) as process:
        os.close(writer)
        watchdog = threading.Timer(seconds + GRACE_SECONDS, process.kill)
        watchdog.start()
        with os.fdopen(reader, errors="replace") as lines, suppress(OSError):
            for line in lines:
                words = line.split()
                if "SARSOP initializing" in line:
                    began = perf_counter()
                elif "SARSOP finishing" in line:
                    ended = perf_counter()
                elif "precision reached" in line:
                    finished = True
                elif not math.isnan(ended) and len(words) == 8 and words[1].isdigit():
                    lower, upper = float(words[3]), float(words[4])
                    run = SarsopRun(setting, ended - began, lower, upper, not finished)
                    break
        watchdog.cancel()
        process.kill()
    return run
