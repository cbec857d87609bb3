"""Time `match` on fresh planted problems, beside plain CP-SAT on the grid and SCIP over the reals.

Our times are search plus check, as the median of three runs where a run is quick. A peer that
runs out of time counts at its limit. The script fails if CP-SAT, which is exact, contradicts us.
"""

import argparse
import multiprocessing
import resource
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from itertools import product
from statistics import median
from time import perf_counter
from typing import NamedTuple

from benchmarks.inputs.moment_cases import GRID, OPEN, USUAL, case, planted, rows_of
from benchmarks.peers.moment_peers import plain_cpsat, plain_scip
from verilmdp import Moments, exact_moments, match

SIZES = ((2, 4), (2, 10), (3, 6), (3, 12), (4, 8), (4, 20))
OPEN_SIZES = ((2, 6), (3, 6), (3, 12), (4, 8), (4, 20), (5, 12))


class Result(NamedTuple):
    ours: str
    our_seconds: float
    theirs: str = "unknown"
    their_seconds: float = 0


def time_ours(moments: Moments, contexts: int, grid: int | None, seconds: float) -> Result:
    times: list[float] = []
    while len(times) < 3 and sum(times) < 0.3:
        # A copy, so that nothing that an earlier run derived is reused.
        fresh, began = replace(moments), perf_counter()
        found = match(fresh, contexts, grid=grid, weight_grid=grid, time_limit=seconds)
        times.append(perf_counter() - began)
    return Result(str(found.status), median(times))


def time_peer(
    moments: Moments, contexts: int, grid: int | None, seconds: float
) -> tuple[str, float]:
    """In a process of its own, as OR-Tools and PySCIPOpt each bring a SCIP, and one may crash."""
    given = rows_of(moments), len(moments.items), contexts
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            if grid:
                return pool.submit(plain_cpsat, *given, grid, seconds).result()
            return pool.submit(plain_scip, *given, seconds).result()
        except BrokenProcessPool:
            print("the peer crashed, which counts as undecided", file=sys.stderr)
            return "unknown", seconds


def summary(results: list[Result]) -> str:
    ratios = [result.their_seconds / result.our_seconds for result in results]
    counts = Counter((r.ours != "unknown", r.theirs != "unknown") for r in results)
    cells = (
        len(results),
        counts[True, True] + counts[True, False],
        counts[True, True] + counts[False, True],
        counts[False, True],
        f"{1000 * median(result.our_seconds for result in results):.2f}",
        f"{1000 * median(result.their_seconds for result in results):,.0f}",
        f"{median(ratios):,.0f}",
        f"{min(ratios):,.1f}",
    )
    return " | ".join(map(str, cells))


def beside_peers(options: argparse.Namespace, kinds: tuple[str, ...]) -> None:
    for grid, peer in ((GRID, "CP-SAT"), (None, "SCIP")):
        everything = []
        for kind in kinds:
            results = []
            for (contexts, items), seed in product(SIZES, options.seeds):
                moments = case(kind, seed, contexts, items)
                ours = time_ours(moments, contexts, grid, options.seconds)
                theirs = time_peer(moments, contexts, grid, options.seconds)
                print(kind, contexts, items, peer, Result(*ours[:2], *theirs), file=sys.stderr)
                if {ours.ours, theirs[0]} == {"found", "infeasible"}:
                    if grid:
                        sys.exit("CP-SAT contradicts us")
                    print(
                        "SCIP contradicts the checker, which counts as undecided", file=sys.stderr
                    )
                    theirs = "unknown", theirs[1]
                results.append(Result(*ours[:2], *theirs))
            print(f"| {peer} | {kind} | {summary(results)} |", flush=True)
            everything += results
        print(f"| {peer} | all | {summary(everything)} |", flush=True)


def unknown_shares(options: argparse.Namespace) -> None:
    for kind, grid in product((*OPEN, "sampled, too few"), (GRID, None)):
        cells = []
        for contexts, items in OPEN_SIZES:
            cases = (case(kind, seed, contexts, items) for seed in options.seeds)
            found = [time_ours(own, contexts, grid, options.seconds).ours for own in cases]
            cells.append(f"{found.count('unknown')}/{len(found)}")
        print(f"| {kind} | {'grid' if grid else 'reals'} | {' | '.join(cells)} |", flush=True)


def large(options: argparse.Namespace) -> None:
    for (contexts, items), minimal in product(((4, 20), (5, 50)), (True, False)):
        for made, grid in product((contexts, contexts + 1), (GRID, None)):
            model = planted(options.seed, made, items)
            moments = exact_moments(model, 3, repeats=not minimal, minimal=minimal)
            status, seconds, *_ = time_ours(moments, contexts, grid, options.seconds)
            where = f"{contexts} | {items} | {len(moments):,} | {'grid' if grid else 'reals'}"
            print(f"| {where} | {status} | {1000 * seconds:.1f} |", flush=True)
    print(f"peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("usual", "open", "unknown", "large"))
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--seconds", type=float, default=10, help="for each solver and case")
    parser.add_argument("--cases", type=int, default=2, help="of each kind and size")
    options = parser.parse_args()
    options.seeds = range(options.seed, options.seed + options.cases)
    # Every loop is compiled or loaded before the clock starts.
    for kind, grid in product((*USUAL, *OPEN), (GRID, None)):
        match(case(kind, 0, 2, 5), 2, grid=grid, weight_grid=grid, time_limit=0.5)
    if options.part in ("usual", "open"):
        beside_peers(options, USUAL if options.part == "usual" else OPEN)
    else:
        (large if options.part == "large" else unknown_shares)(options)


if __name__ == "__main__":
    main()
