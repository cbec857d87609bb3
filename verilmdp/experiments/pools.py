"""Where the runs take place: on this machine, or on a Dask cluster."""

import logging
import os
import secrets
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

from verilmdp.experiments import processes
from verilmdp.experiments.runs import Outcome, Task
from verilmdp.model import limits
from verilmdp.model.errors import InputError, UndecidedError, shown

CONNECT_SECONDS = 10

log = logging.getLogger(__name__)


class Pool(NamedTuple):
    submit: Callable[[Task], Future[Outcome]]
    slots: Callable[[], int]
    """How many runs can take place at once just now."""


def pool_for(workers: int | None, scheduler: str | None) -> AbstractContextManager[Pool]:
    """Nothing starts until it is entered."""
    sweep = secrets.token_hex(8)
    if scheduler is None:
        if workers is not None and workers not in range(1, limits.SWEEP_WORKERS + 1):
            raise InputError(f"`workers` must be from 1 to {limits.SWEEP_WORKERS}, found {workers}")
        return _local(sweep, workers or os.process_cpu_count() or 1)
    if workers is not None:
        raise InputError("`workers` is not supported together with `scheduler`")
    # Without a host, Dask would start a cluster of its own or guess an address.
    host, _, port = scheduler.rpartition("://")[2].rpartition(":")
    if not (host and port.isdecimal()):
        raise InputError(f"`scheduler`: expected tcp://HOST:PORT, found {shown(scheduler)}")
    return _dask(sweep, scheduler)


@contextmanager
def _local(sweep: str, workers: int) -> Iterator[Pool]:
    with ThreadPoolExecutor(workers, thread_name_prefix="verilmdp") as threads:
        try:
            yield Pool(lambda task: threads.submit(processes.run, sweep, task), lambda: workers)
        finally:
            processes.stop(sweep)


@contextmanager
def _dask(sweep: str, address: str) -> Iterator[Pool]:
    with _connect(address) as client:

        def ask(call: Callable[..., Any], *arguments: object) -> Any:
            with suppress(OSError):
                if client.status == "running":
                    return call(*arguments)
            raise UndecidedError(f"lost the scheduler at {address}; run the sweep again to resume")

        def slots() -> int:
            return sum(ask(client.nthreads).values())

        if not slots():
            log.warning("the scheduler has no workers; waiting for one")
        executor = client.get_executor(pure=False)
        try:
            yield Pool(partial(ask, executor.submit, processes.run, sweep), slots)
        finally:
            with suppress(UndecidedError):
                ask(partial(client.run, on_error="ignore"), processes.stop, sweep)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("`scheduler` needs Dask: pip install 'verilmdp[dask]'") from None
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"`scheduler`: cannot connect to {address}: {error}") from None
