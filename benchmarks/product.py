"""Time every command and its library call on fresh inputs of three sizes, beside the peers.

Peers run if they are installed: the `benchmark` extra, and SARSOP's `pomdpsol` on the PATH.
"""

import argparse
import logging
import math
import shlex
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from benchmarks.timing import Row, Timing, apart, repeats, time_command

TINY = Path(__file__).resolve().parent.parent / "instances" / "bench" / "tiny.json"
# For a peer to start, to read its input and to try its settings.
PEER_GRACE_SECONDS = 20

Called = tuple[int, str, float, dict[str, float]]
"""The size, the command, the call's seconds and the peers'."""


def list_jobs() -> list[tuple[str, str]]:
    from benchmarks.jobs import JOBS

    return [(job.name, job.unit) for job in JOBS]


def time_calls(index: int, options: argparse.Namespace) -> list[Called]:
    """Each size leaves its inputs in a folder of that name."""
    from benchmarks.jobs import JOBS
    from benchmarks.peers.product_peers import is_installed

    logging.disable(logging.WARNING)
    job, most, found = JOBS[index], options.peer_seconds, []
    for size in job.sizes:
        Path(str(size)).mkdir()
        with chdir(str(size)):
            case, times = job.case(size, options.seed), []
            if size == job.sizes[0]:
                case.loaded()()
            for _ in repeats():
                call, began = case.loaded(), perf_counter()
                call()
                times.append(perf_counter() - began)
            peers = {
                name: apart(run, most, seconds=2 * most + PEER_GRACE_SECONDS) or math.inf
                for name, run in case.peers.items()
                if most and is_installed(name)
            }
        found.append((size, case.command, median(times), peers))
    return found


def measure(index: int, options: argparse.Namespace) -> Iterator[Timing]:
    with TemporaryDirectory() as folder, chdir(folder):
        if (called := apart(time_calls, index, options)) is None:
            raise SystemExit("a library call failed")
        for size, command, call, peers in called:
            with chdir(str(size)):
                yield Timing(size, call, *time_command(command), peers)


def _figure(number: float) -> str:
    return f"{number:,.0f}" if number >= 9.95 else f"{number:.2g}"


def _print_row(*cells: str, is_heading: bool = False) -> None:
    print(f"| {' | '.join(cells)} |" + f"\n{'|---' * len(cells)}|" * is_heading, flush=True)


def print_own(row: Row) -> None:
    sizes, calls, commands, megabytes, _ = zip(*row.timings, strict=True)
    _print_row(
        row.name,
        f"{' / '.join(f'{size:,}' for size in sizes)} {row.unit}",
        " / ".join(_figure(1000 * call) for call in calls),
        _figure(calls[-1] / calls[-2]) if len(calls) > 1 else "",
        " / ".join(f"{command:.2f}" for command in commands),
        " / ".join(f"{peak:,.0f}" for peak in megabytes),
    )


def print_peers(row: Row, most: float) -> None:
    for peer in row.timings[0].peers:
        cells = (
            f"over {_figure(most / own.call)}"
            if math.isinf(theirs := own.peers[peer])
            else f"{_figure(theirs / own.call)} ({_figure(1000 * theirs)} ms)"
            for own in row.timings
        )
        _print_row(row.name, peer, *cells)


def print_commands(commands: list[str]) -> None:
    _print_row("command", "seconds", "peak MB", is_heading=True)
    with TemporaryDirectory() as empty:
        first = shlex.join(["solve", str(TINY)])
        runs = [("--help", {}), (first, {"NUMBA_CACHE_DIR": empty}), (first, {})]
        for command, environment in [*runs, *((command, {}) for command in commands)]:
            seconds, megabytes = time_command(command, **environment)
            name = " ".join(Path(word).name for word in shlex.split(command))
            note = ", compiling" * bool(environment)
            _print_row(f"`{name}`{note}", f"{seconds:.2f}", f"{megabytes:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", nargs="*", default=[""], help="jobs whose name contains one")
    parser.add_argument("--peer-seconds", type=float, default=5, help="0 leaves the peers out")
    parser.add_argument("--plot", type=Path, help="a .png, .svg or .pdf file")
    parser.add_argument("--run", nargs="*", help='time start-up and these instead: "sat f.cnf"')
    options, rows = parser.parse_args(), []
    if options.run is not None:
        print_commands(options.run)
        return
    _print_row("job", "sizes", "call, ms", "growth", "command, s", "peak MB", is_heading=True)
    for index, (name, unit) in enumerate(apart(list_jobs)):
        if any(part in name for part in options.only):
            rows.append(Row(name, unit, list(measure(index, options))))
            print_own(rows[-1])
    print()
    _print_row("job", "peer", "small", "usual", "ten times", is_heading=True)
    for row in rows:
        print_peers(row, options.peer_seconds)
    if options.plot:
        from benchmarks.plot_product import draw

        draw(rows, options.peer_seconds, options.plot)


if __name__ == "__main__":
    main()
