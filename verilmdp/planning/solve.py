"""Search for a plan, and have the checker prove its bounds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from time import perf_counter

from verilmdp.checking.plan import check
from verilmdp.formats.files import FilePath, require_writable
from verilmdp.formats.plans import write_certificate
from verilmdp.model.arrays import from_arrays
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Limit, Progress, Seconds, Solution, Status
from verilmdp.planning.search.compiled import has_to_compile
from verilmdp.planning.search.supervisor import Supervisor
from verilmdp.planning.search.sweeps import Search

# What a time limit holds back for writing, for each byte of the search's tables.
WRITE_SECONDS_PER_BYTE = 3e-9
FIRST_PROGRESS_SECONDS = 0.05


def solve(
    model: LMDP,
    *,
    gap: float = 0.001,
    time_limit: float | None = None,
    memory_limit: float = 1024,
    seed: int = 0,
    out: FilePath | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Solution:
    """The best history-dependent policy, to within `gap`, with checked bounds.

    A limit or Ctrl-C ends the search early, with status `limit` and bounds that still hold.

    Args:
        gap: stop when upper - lower <= gap * max(|lower|, |upper|), or only rounding is left.
        time_limit: seconds for search, check and writing; compilation is not counted.
        memory_limit: MB for the search and its proof, on top of Python and the model.
        seed: this search draws no random numbers, so every seed gives the same result.
        out: where to write the certificate.
        progress: called now and then with bounds that have been checked.
    """
    for name, number in (("gap", gap), ("time limit", time_limit), ("memory limit", memory_limit)):
        if number is not None and not 0 <= number < math.inf:
            raise InputError(f"the {name} must be a finite number from 0, found {number}")
    if out is not None:
        require_writable(out, model.sources)
    per_byte = 0 if out is None else WRITE_SECONDS_PER_BYTE

    with Supervisor() as supervisor:
        called, compiled, began = perf_counter(), load_planner(), perf_counter()
        allowed = math.inf if time_limit is None else time_limit
        deadline = supervisor.deadline = (began if compiled else called) + allowed
        search = Search(model, supervisor, int(memory_limit * 2**20))
        checking, next_report = 0.0, began + FIRST_PROGRESS_SECONDS
        while not search.is_within(gap):
            if time_limit is not None:
                reserve = search.check_seconds() + per_byte * search.work.bytes_used()
                supervisor.deadline = deadline - reserve
            if supervisor.has_stopped():
                break
            if progress and (now := perf_counter()) >= next_report:
                proved = check(model, search.certificate())
                progress(Progress(now - began, proved.lower, proved.upper))
                spent = perf_counter() - now
                # Reports grow rarer, and never take more than a small share of the time.
                checking, next_report = checking + spent, now + max(20 * spent, (now - began) / 2)
            search.sweep(gap)
        certificate, rounding = search.certificate(), search.rounding
        del search
        searched = perf_counter()
        proved = check(model, certificate)
        lower, upper = proved.lower, proved.upper
        seconds = Seconds(searched - began - checking, perf_counter() - searched + checking)
        certificate = replace(certificate, lower=lower, upper=upper)
        if out is not None:
            write_certificate(certificate, out)

    if upper - lower <= rounding:
        return Solution(Status.OPTIMAL, lower, upper, certificate, seconds)
    if upper - lower <= gap * max(abs(lower), abs(upper)):
        return Solution(Status.WITHIN_GAP, lower, upper, certificate, seconds)
    reason = supervisor.stopped_by or Limit.PRECISION
    return Solution(Status.LIMIT, lower, upper, certificate, seconds, reason)


@cache
def load_planner() -> bool:
    """Run each of the search's loops once, to load or compile it. True if any was compiled."""

    def run() -> None:
        search = Search(from_arrays([[[1]]], [[1]], [1], horizon=1), Supervisor(), 2**20)
        search.sweep(0)
        search.certificate()

    return has_to_compile(run)
