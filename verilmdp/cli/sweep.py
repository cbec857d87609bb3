"""`verilmdp sweep`."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import print_json, print_lines, tell

if TYPE_CHECKING:
    from verilmdp import Sweep, SweepProgress

SHOWN = 5


def sweep(
    spec: Annotated[
        Path, typer.Argument(metavar="SPEC", help="A .toml file with the grid.", readable=False)
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the runs, table and plots.")],
    workers: Annotated[
        int | None, typer.Option(metavar="N", help="Local processes; one for each core by default.")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
    ] = None,
    retry: Annotated[
        bool, typer.Option("--retry", help="Repeat the runs that failed or timed out.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", help="The seed, if the spec has none.")] = 0,
    time_limit: options.TimeLimit = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Run a grid of instances, methods and seeds.

    It writes one table and plots. The same command resumes a sweep that was stopped or killed.
    Exits 3 if some runs are not finished.
    """
    started = perf_counter()
    from verilmdp.experiments.store import SHEET

    table = verilmdp.sweep(
        spec,
        out,
        workers=workers,
        scheduler=scheduler,
        retry=retry,
        seed=seed,
        time_limit=options.time_left(time_limit, started),
        progress=None if quiet else _show_progress,
    )
    if as_json:
        print_json(
            {
                "cells": len(table.rows),
                "reused": table.reused,
                "statuses": table.statuses,
                "complete": table.is_complete,
                "stopped_by": table.stopped_by,
                "table": str(out / SHEET),
                "plots": list(map(str, table.plots)),
                "seconds": perf_counter() - started,
                "assurance": table.assurance,
            }
        )
    else:
        plots = [("Plots", f"{len(table.plots)} in {plot.parent}") for plot in table.plots[:1]]
        print_lines([*_lines(table), ("Table", str(out / SHEET)), *plots])
    if "check-failed" in table.statuses:
        raise typer.Exit(1)
    if not table.is_complete:
        raise typer.Exit(3)


def _run(row: dict[str, object]) -> str:
    def label(side: str) -> str:
        given = (name for name, each in row.items() if name.startswith(side) and each is not None)
        return " ".join(f"{name}={row[name]}".removeprefix(side)[1:] for name in given)

    return f"{label('instance')}, {label('method')}, seed {row['seed']}"


def _show_progress(progress: SweepProgress) -> None:
    done, runs, row = progress
    tell(f"{done}/{runs}  {row['status']:10}  {_run(row)}")


def _lines(table: Sweep) -> Iterator[tuple[str, str]]:
    from verilmdp.experiments.runs import FAILURES

    earlier = f", of which {table.reused:,} from earlier runs" * bool(table.reused)
    yield "Runs", f"{len(table.rows):,}{earlier}"
    yield "Status", ", ".join(f"{count:,} {status}" for status, count in table.statuses.items())
    failures = [row for row in table.rows if row["status"] in FAILURES]
    for number, row in enumerate(failures[:SHOWN]):
        yield "No answer" * (not number), f"{_run(row)}: {row['message']}"
    if len(failures) > SHOWN:
        yield "", f"and {len(failures) - SHOWN:,} more"
    if not table.is_complete:
        yield "Stopped by", f"{table.stopped_by}; the same command resumes the sweep"
