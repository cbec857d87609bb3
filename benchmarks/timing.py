"""Time a call in a process of its own, or a whole command with its peak memory.

A command's peak memory starts at its parent's, so this module loads nothing heavy.
"""

import multiprocessing
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection
from time import perf_counter
from typing import Any, NamedTuple

# Work is repeated up to five times, while it has taken less than this.
REPEAT_SECONDS = 2


class Timing(NamedTuple):
    """In seconds. A peer that fell short in its time has infinity."""

    size: int
    call: float
    command: float
    megabytes: float
    peers: dict[str, float]


class Row(NamedTuple):
    name: str
    unit: str
    timings: list[Timing]


def _answer(pipe: Connection, work: Callable[..., object], *given: object) -> None:
    os.setsid()
    pipe.send(work(*given))


def apart(work: Callable[..., Any], *given: object, seconds: float | None = None) -> Any:
    """The result from a fresh process, or None if it died or ran out of time."""
    ours, theirs = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(
        target=_answer, args=(theirs, work, *given)
    )
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else None
    except EOFError:
        return None
    finally:
        child.join(0.5)
        # With it go the solvers that it started.
        with suppress(ProcessLookupError):
            os.killpg(child.pid or os.getpid(), signal.SIGKILL)
        child.join()


def repeats() -> Iterator[int]:
    began = perf_counter()
    return (run for run in range(5) if not run or perf_counter() - began < REPEAT_SECONDS)


def time_command(command: str, **environment: str) -> tuple[float, float]:
    """The median seconds of a whole process, with its peak MB. {RUN} is the run's number."""
    runs = []
    for run in repeats():
        words, began = shlex.split(command.replace("{RUN}", str(run))), perf_counter()
        with subprocess.Popen(
            [sys.executable, "-m", "verilmdp", *words],
            env={**os.environ, **environment},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            raise SystemExit(f"failed: verilmdp {command}")
        runs.append((perf_counter() - began, usage.ru_maxrss / 1024))
    return sorted(runs)[len(runs) // 2]
