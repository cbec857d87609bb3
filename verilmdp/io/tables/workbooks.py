"""Open a workbook, once it is known not to swell.

Calamine lays out a sheet as a full rectangle, and aborts the process if that does not fit in
memory. A few bytes can ask for gigabytes, so a process with a cap on its memory tries first.
"""

import io
import os
import sys
import zlib
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice, repeat
from pathlib import Path
from typing import Any

from verilmdp.io.files import FilePath, read_bytes, room_to_unpack
from verilmdp.io.tables.cells import UNCALCULATED
from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown

_TRIAL = """
import io, resource, sys, python_calamine
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
cap, (_, hard) = int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_DATA)
resource.setrlimit(resource.RLIMIT_DATA, (cap if hard < 0 else min(cap, hard), hard))
book, kept = python_calamine.load_workbook(io.BytesIO(sys.stdin.buffer.read())), []
for name in book.sheet_names:
    print(name, flush=True)
    kept.append(book.get_sheet_by_name(name, load_merged_cells=False))
"""


class Worksheet:
    def __init__(self, cells: Any, is_visible: bool, content: bytes) -> None:
        """`cells` is Calamine's sheet, and `content` the whole file."""
        self._cells, self._content = cells, content
        self.name: str = cells.name
        self.is_visible = is_visible

    @cached_property
    def _uncalculated(self) -> dict[int, list[int]]:
        from verilmdp.io.tables.formulas import uncalculated_cells

        return uncalculated_cells(self._content, self.name)

    def rows(self, most: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its number; only for a header, among the first few."""
        cells, unknown = self._cells, {} if most else self._uncalculated
        left = cells.start[1] if cells.start else 0
        stored = cells.iter_rows(preserve_errors=True) if cells.end else ()
        last = max(cells.end[0] + 1 if cells.end else 0, *unknown, 0)
        rows: Iterator[list[Any]] = chain(stored, repeat([]))
        for line, row in enumerate(islice(rows, min(most or last, last)), 1):
            if row.count("") < len(row) or line in unknown:
                texts = list(map(_spelled, row))
                for at in (column - left for column in unknown.get(line, ()) if column >= left):
                    texts += [""] * (at + 1 - len(texts))
                    texts[at] = UNCALCULATED
                yield line, texts


def _spelled(cell: object) -> str:
    """A workbook keeps integers as floats, and an error has its text as `value`."""
    if isinstance(cell, float):
        return str(cell).removesuffix(".0")
    return cell if isinstance(cell, str) else str(getattr(cell, "value", cell))


def read_worksheets(path: FilePath) -> list[Worksheet]:
    from python_calamine import CalamineError, SheetVisibleEnum, load_workbook

    content = read_bytes(path)
    _try_with(content, limits.WORKBOOK_MEMORY + limits.WORKBOOK_GROWTH * _unpacked_size(content))
    try:
        book = load_workbook(io.BytesIO(content))
        return [
            Worksheet(
                book.get_sheet_by_name(each.name, load_merged_cells=False),
                each.visible == SheetVisibleEnum.Visible,
                content,
            )
            for each in book.sheets_metadata
        ]
    except CalamineError as error:
        raise InputError(f"cannot read it as a workbook: {error}") from None


def _unpacked_size(content: bytes) -> int:
    from zipfile import BadZipFile, ZipFile, is_zipfile

    try:
        if not is_zipfile(io.BytesIO(content)):
            return len(content)
        with ZipFile(io.BytesIO(content)) as archive:
            size = sum(part.file_size for part in archive.infolist())
            limits.require_size("bytes once unpacked", size, room_to_unpack(len(content)))
            # A part that is longer than it says is cut short, and then fails its checksum.
            if damaged := archive.testzip():
                raise BadZipFile(f"its part {shown(damaged)} is damaged")
    except InputError:
        raise
    except (BadZipFile, EOFError, OSError, RuntimeError, ValueError, zlib.error) as error:
        raise InputError(f"cannot read it as a workbook: {error}") from None
    return size


def _try_with(content: bytes, memory: int) -> None:
    """Calamine's own errors are left for the real reading to report."""
    import subprocess

    import python_calamine

    if sys.platform != "linux":
        return
    settings = {"PYTHONPATH": str(Path(python_calamine.__file__).parents[1]), "RUST_BACKTRACE": "0"}
    trial = subprocess.run(
        [sys.executable, "-SP", "-Xutf8", "-c", _TRIAL, str(memory)],
        input=content,
        capture_output=True,
        env=os.environ | settings,
    )
    if trial.returncode < 0 or b"PanicException" in trial.stderr:
        names = trial.stdout.decode(errors="replace").splitlines()
        place = f"sheet {shown(names[-1])}: " if names else ""
        raise InputError(
            f"{place}too large or damaged: it does not open within {memory >> 20:,} MiB;"
            " clear any cells far from the table, or save it as CSV"
        )
