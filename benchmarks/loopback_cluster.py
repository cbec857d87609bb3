"""A Dask scheduler and its workers as processes of their own, listening on loopback alone."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic, sleep
from typing import Any, NamedTuple

# Without a dashboard Dask still serves HTTP, by default on every interface.
LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
PATIENCE_SECONDS = 120


class Cluster(NamedTuple):
    address: str
    client: Any
    scheduler: subprocess.Popen[bytes]
    workers: list[subprocess.Popen[bytes]]


def wait_until(is_so: Callable[[], object]) -> None:
    deadline = monotonic() + PATIENCE_SECONDS
    while not is_so():
        if monotonic() > deadline:
            raise TimeoutError(f"not so after {PATIENCE_SECONDS} s")
        sleep(0.05)


@contextmanager
def loopback_cluster(folder: Path, workers: int) -> Iterator[Cluster]:
    """Workers are named by their positions. All write their logs to dask.log in `folder`."""
    from distributed import Client

    card = folder / "scheduler.json"
    settings = {
        "DASK_TEMPORARY_DIRECTORY": str(folder),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "dask.log").open("wb"))

        def start(role: str, *options: str) -> subprocess.Popen[bytes]:
            command = [sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *options]
            process = subprocess.Popen(
                [*command, "--scheduler-file", str(card)],
                stdout=log,
                stderr=log,
                cwd=folder,
                env=os.environ | settings,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        scheduler = start("scheduler", "--port", "0")
        alone = "--no-nanny", "--nthreads", "1"
        started = [start("worker", *alone, "--name", str(name)) for name in range(workers)]
        wait_until(lambda: card.exists() and card.read_text().rstrip().endswith("\n}"))
        address = json.loads(card.read_text())["address"]
        client = stack.enter_context(Client(address, set_as_default=False))
        client.wait_for_workers(workers, timeout=PATIENCE_SECONDS)
        yield Cluster(address, client, scheduler, started)
