"""A sweep's folder: one file for each finished run, the table and the plots."""

import json
import logging
import math
import os
import re
import sys
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from verilmdp.experiments.results import Sweep
from verilmdp.experiments.runs import NUMBERS, Outcome, SweepRun
from verilmdp.io.files import FilePath, decoded, read_bytes, write_bytes, write_together
from verilmdp.io.json_values import parsed, require_format, with_keys
from verilmdp.io.models.table_writer import csv_text
from verilmdp.io.outputs import require_writable
from verilmdp.io.tables.cells import as_text
from verilmdp.model.errors import InputError, located

RUN_FORMAT, TABLE_FORMAT = "verilmdp-cell/1", "verilmdp-results/1"
TABLE, SHEET, RUNS, PLOTS = "results.json", "results.csv", "cells", "plots"

log = logging.getLogger(__name__)


def read_sweep(folder: FilePath) -> Sweep:
    """The table that a sweep last wrote in this folder."""
    with located(path := Path(folder, TABLE)):
        document = parsed(read_bytes(path), _with_infinity)
        require_format(document, TABLE_FORMAT)
        with_keys(document, ("format", "columns", "rows", "plots"))
        match document:
            case {"columns": list(columns), "rows": list(rows), "plots": list(names)}:
                for number, row in enumerate(rows, 1):
                    if not (_is_row(row) and list(row) == columns and "assurance" in row):
                        raise InputError(f"row {number} does not fit its columns")
                plots = [Path(folder, PLOTS, name) for name in map(str, names) if _is_plot(name)]
                return Sweep(columns, rows, plots)
        raise InputError("its columns, rows and plots must be lists")


def _with_infinity(content: bytes) -> Any:
    """A factor may be infinite, which orjson does not read."""
    return json.loads(decoded(content), parse_int=lambda digits: int(digits[:400]))


def _is_plot(name: str) -> bool:
    return re.fullmatch(r"[\w-]{1,200}\.svg", name) is not None


def _is_row(row: object) -> bool:
    """Text and finite numbers, under names that include the status."""
    if not (isinstance(row, dict) and isinstance(row.get("status"), str)):
        return False
    return all(
        each is None
        or (isinstance(each, int | float) and abs(each) < 1e308)
        or (isinstance(each, str) and name not in NUMBERS)
        for name, each in row.items()
    )


class Store:
    def __init__(self, folder: Path, old_plots: Collection[Path] = ()) -> None:
        self.folder, self._old_plots = folder, old_plots

    def _path(self, run: SweepRun) -> Path:
        return self.folder / RUNS / f"{run.key}.json"

    def load(self, run: SweepRun) -> Outcome | None:
        if not (path := self._path(run)).exists():
            return None
        try:
            document = parsed(read_bytes(path), _with_infinity)
        except InputError:
            document = None
        match document:
            case {"format": str(found)} if found != RUN_FORMAT:
                # A later release's run must not be replaced.
                with located(path):
                    require_format(document, RUN_FORMAT)
            case {"cell": run.key, "spent": float(spent), "answer": answer}:
                if math.isfinite(spent) and _is_row(answer):
                    return Outcome(dict(answer), spent)
        log.warning("%s is damaged, so its run is repeated", path)
        return None

    def save(self, run: SweepRun, outcome: Outcome) -> None:
        document = {"format": RUN_FORMAT, "cell": run.key, "factors": run.factors}
        write_bytes(self._path(run), json.dumps(document | outcome._asdict()).encode(), b"\n")

    def make_folder(self, name: str) -> None:
        try:
            (self.folder / name).mkdir(exist_ok=True)
        except OSError as error:
            raise InputError(f"{error.filename}: cannot make it: {error.strerror}") from None

    def write_table(self, table: Sweep) -> None:
        names = [plot.name for plot in table.plots]
        head = json.dumps({"format": TABLE_FORMAT, "columns": table.columns, "plots": names})
        rows = ",\n".join(map(json.dumps, table.rows))
        lines: list[Any] = [table.columns, *([*map(_entry, row.values())] for row in table.rows)]
        write_together(
            {
                self.folder / TABLE: [f'{head[:-1]}, "rows": [\n{rows}\n]}}\n'.encode()],
                self.folder / SHEET: [csv_text(lines).encode(errors="backslashreplace")],
            }
        )
        # Only now, so that on a full disk the earlier table keeps its plots.
        for plot in self._old_plots:
            plot.unlink(missing_ok=True)
        self._old_plots = ()


def _entry(value: object) -> object:
    return as_text(value) if isinstance(value, str) else value


@contextmanager
def opened(folder: Path, inputs: Collection[Path]) -> Iterator[Store]:
    """Take the folder for one sweep, and clear it of an earlier run's drafts."""
    if sys.platform == "win32":
        raise InputError("sweeps need Linux or macOS, whose locks end with the process")
    import fcntl

    with ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.callback(os.close, handle := os.open(folder, os.O_RDONLY))
            # The kernel lifts this lock when its holder dies, so a killed sweep leaves none.
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            old_plots = _claim(folder, inputs)
        except BlockingIOError:
            raise InputError(f"{folder}: another sweep is running in this folder") from None
        except OSError as error:
            raise InputError(f"{folder}: cannot use it as a folder: {error.strerror}") from None
        yield Store(folder, old_plots)


def _claim(folder: Path, inputs: Collection[Path]) -> list[Path]:
    """Returns the plots of the table that is there."""
    plots = []
    for name in (TABLE, SHEET):
        require_writable(folder / name, None, inputs)
    if (folder / TABLE).exists():
        plots = read_sweep(folder).plots
    elif not any((folder / RUNS).glob(f"{'[0-9a-f]' * 32}.json")):
        for name in (SHEET, PLOTS):
            if (folder / name).exists():
                raise InputError(f"{folder}: its {name} is not a sweep's; choose another folder")
    (folder / RUNS).mkdir(exist_ok=True)
    for name in (RUNS, PLOTS):
        for draft in (folder / name).glob(".*.part"):
            draft.unlink()
    return plots
