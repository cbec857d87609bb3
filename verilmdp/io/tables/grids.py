"""The cells of a text file, a workbook or a data frame, below the row that is its header."""

import csv
import io
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import islice, takewhile, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from verilmdp.io.files import FilePath, decoded, read_bytes
from verilmdp.io.tables.columns import Codes, Column, coded, pandas_column, polars_column
from verilmdp.io.tables.large_text import count, large_columns
from verilmdp.io.tables.workbooks import Worksheet
from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown
from verilmdp.model.indexing import numbering

SEPARATORS = ",;\t| "
HEADER_WITHIN = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# From this size on, Polars saves more time than loading it takes.
LARGE_TEXT = 1 << 22
# Under a header of so few columns, short rows cannot take much more memory than their text.
NARROW = 16


Row = tuple[int, list[str]]
"""A line number and the cells there."""
Score = Callable[[list[str]], float]
"""How much a row looks like the header; 0 if not at all."""
Numeric = Callable[[list[str]], Collection[int]]
"""From the header to the columns that may hold millions of different numbers."""


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


Source = FilePath | Frame


class Grid(NamedTuple):
    unit: str
    """What a place is called: "line" or "row"."""
    header: Row
    columns: list[Column]
    """One for each heading, and last what a row holds beyond them."""
    lines: NDArray[Any]
    widths: NDArray[Any]
    """[row] how many cells it has."""
    above: Sequence[Row] = ()
    separator: str = ""
    name: str = ""
    """Of its sheet in a workbook."""

    def place(self, line: object) -> str:
        return f"sheet {shown(self.name)}, " * bool(self.name) + f"{self.unit} {line}"


def is_file(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def is_workbook(source: object) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.casefold() in WORKBOOKS


def read_grid(source: Source, score: Score, numeric: Numeric | None) -> Grid | None:
    """Of a frame or a text file; None if no row near the top looks like the header."""
    most, numeric = limits.TABLE_BYTES if numeric else limits.FILE_BYTES, numeric or (lambda _: ())
    if not isinstance(source, str | os.PathLike):
        return _frame_grid(source, numeric)
    return _text_grid(read_bytes(source, most), score, numeric)


def worksheet_grid(worksheet: Worksheet, score: Score) -> Grid | None:
    likeness, header = header_of(worksheet.rows(HEADER_WITHIN), score)
    if not likeness:
        return None
    above = _above(worksheet.rows(HEADER_WITHIN), header)
    return grid_of("row", header, worksheet.rows())._replace(above=above, name=worksheet.name)


def header_of(rows: Iterable[Row], score: Score) -> tuple[float, Row]:
    scored = ((score(row[1]), row) for row in islice(rows, HEADER_WITHIN))
    return max(scored, key=lambda pair: pair[0], default=(0, (0, [])))


def _above(rows: Iterable[Row], header: Row) -> list[Row]:
    return list(takewhile(lambda row: row[0] < header[0], rows))


def _text_grid(content: bytes, score: Score, numeric: Numeric) -> Grid | None:
    head = (
        content[: 1 << 16].decode() if content.isascii() else decoded(content)[: 1 << 16]
    ).encode()
    headers = {mark: header_of(_text_rows(head, mark), score) for mark in SEPARATORS}
    separator = max(headers, key=lambda mark: headers[mark][0])
    likeness, header = headers[separator]
    if not likeness:
        return None
    # Short rows are filled up to the header's width.
    if len(header[1]) > NARROW:
        rows, what = max(count(content, "\n"), count(content, "\r")), "cells that rows leave out"
        cells = rows * (len(header[1]) - 1) - count(content, separator)
        limits.require_size(
            f"{what} under the header in line {header[0]}", cells, limits.TABLE_ENTRIES
        )
    shape = header[0], len(header[1]), numeric(header[1])
    if len(content) > LARGE_TEXT and (columns := large_columns(content, separator, *shape)):
        grid = _even_grid("line", header, columns)
    else:
        grid = grid_of("line", header, _text_rows(content, separator))
        if b'"' in content:
            _require_closed_quotes(grid, separator)
    return grid._replace(above=_above(_text_rows(head, separator), header), separator=separator)


def _require_closed_quotes(grid: Grid, separator: str) -> None:
    """A cell may have several lines, but none that looks like a row of the table."""
    known, least = None, max(len(grid.header[1]) - 1, 2)
    for column in grid.columns:
        for text in (text for text in column.texts if "\n" in text or "\r" in text):
            known = known or [{*map(str.strip, each.texts)} - {""} for each in grid.columns]
            lines = text.splitlines()
            for cells in (line.split(separator) for line in lines[1:]):
                pairs = zip((cell.strip('" ') for cell in cells), known, strict=False)
                if len(cells) >= least and any(c in each or c.isdecimal() for c, each in pairs):
                    row = int(column.where(text.__eq__).argmax())
                    line = grid.lines[row - 1] if row else grid.header[0]
                    raise InputError(
                        f"line {line + 1}: the quote before {shown(lines[0])} is not closed, and"
                        " takes in the rows below it; close it or remove it"
                    )


def _text_rows(content: bytes, separator: str) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        hint = "; a quote above may not be closed" * ("field limit" in str(error))
        raise InputError(f"line {reader.line_num}: {error}{hint}") from None


def _frame_grid(frame: Any, numeric: Numeric) -> Grid:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        named = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame
        read, series = pandas_column, [each for _, each in frame.items()]
    elif hasattr(frame, "lazy"):
        # The streaming engine does not keep the order of the rows.
        frame = frame.collect(engine="in-memory") if hasattr(frame, "collect") else frame
        read, series = polars_column, frame.get_columns()
    else:
        raise InputError(
            f"expected a file name, or a pandas or Polars frame, found a {type(frame).__name__}"
        )
    numbers = numeric(header := list(map(str, frame.columns)))
    return _even_grid(
        "row", (0, header), [read(each, at in numbers) for at, each in enumerate(series)]
    )


def _even_grid(unit: str, header: Row, columns: list[Column]) -> Grid:
    height = len(columns[0].codes) if columns else 0
    beyond = Column.blank(height)
    lines = np.arange(header[0] + 1, header[0] + 1 + height, dtype=np.int32)
    return Grid(unit, header, [*columns, beyond], lines, np.broadcast_to(len(columns), height))


def grid_of(unit: str, header: Row, rows: Iterable[Row]) -> Grid:
    width, below = len(header[1]), (row for row in rows if row[0] > header[0])
    numberings = [numbering() for _ in range(width + 1)]
    pieces: list[list[Codes]] = [[np.zeros(0, np.int32)] for _ in range(width + 3)]
    # In batches, so that only the codes of all rows are held at once.
    while batch := list(islice(below, 1 << 9)):
        lines, cells = zip(*batch, strict=True)
        widths = np.fromiter(map(len, cells), np.int32, len(cells))
        if widths.max() > width:
            cells = tuple([*row[:width], " ".join(row[width:])] for row in cells)
        columns = list(zip_longest(*cells, fillvalue=""))
        batch_codes = list(map(coded, columns, numberings, strict=False))
        batch_codes += [
            np.full(len(cells), each[""], np.int32) for each in numberings[len(batch_codes) :]
        ]
        batch_codes += [np.array(lines, np.int32), widths]
        for collected, piece in zip(pieces, batch_codes, strict=True):
            collected.append(piece)
    *codes, all_lines, all_widths = map(np.concatenate, pieces)
    return Grid(
        unit,
        header,
        list(map(Column, map(list, numberings), codes, strict=True)),
        all_lines,
        all_widths,
    )
