"""The cells of a text file, a workbook or a data frame, below the row that is its header."""

import csv
import io
import multiprocessing
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice, takewhile, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from verilmdp.io.files import FilePath, read_text
from verilmdp.io.tables.workbooks import Worksheet
from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown

if TYPE_CHECKING:
    import polars as pl

SEPARATORS = ",;\t| "
HEADER_WITHIN = 50
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
# From this size on, Polars saves more time than loading it takes.
LARGE_TEXT = 1 << 22

_IMPORTED_BY = os.getpid()

Codes = NDArray[np.int32]
Row = tuple[int, list[str]]
"""A line number and the cells there."""
Score = Callable[[list[str]], float]
"""How much a row looks like the header; 0 if not at all."""


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


Source = FilePath | Frame


class Column(NamedTuple):
    """Row i holds texts[codes[i]]. Work on a column is done once for each text."""

    texts: list[str]
    codes: Codes

    @staticmethod
    def blank(height: int) -> Column:
        return Column([""], np.zeros(height, np.int32))

    @staticmethod
    def joined(parts: Sequence[Column]) -> Column:
        if len(parts) == 1:
            return parts[0]
        numbering = _numbering()
        codes = np.concatenate([_coded(part.texts, numbering)[part.codes] for part in parts])
        return Column(list(numbering), codes)

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        return np.fromiter(map(test, self.texts), bool, len(self.texts))[self.codes]

    def cell(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def cells(self) -> list[str]:
        return list(map(self.texts.__getitem__, self.codes.tolist()))

    def respelled(self, spell: Callable[[str], str]) -> Column:
        """With each text changed, and those that become equal merged."""
        spelled = list(map(spell, self.texts))
        if spelled == self.texts:
            return self
        numbering = _numbering()
        codes = _coded(spelled, numbering)[self.codes]
        return Column(list(numbering), codes)

    def rows(self, kept: NDArray[Any] | slice) -> Column:
        """These rows, and only the texts that they use."""
        codes, is_used = self.codes[kept], np.zeros(len(self.texts), bool)
        is_used[codes] = True
        if is_used.all():
            return Column(self.texts, codes)
        texts = [text for text, used in zip(self.texts, is_used.tolist(), strict=True) if used]
        return Column(texts, (is_used.cumsum(dtype=np.int32) - 1)[codes])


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


def read_grid(source: Source, score: Score) -> Grid | None:
    """Of a frame or a text file; None if no row near the top looks like the header."""
    if not isinstance(source, str | os.PathLike):
        return _frame_grid(source)
    return _text_grid(read_text(source), score)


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


def _text_grid(text: str, score: Score) -> Grid | None:
    head = text[: 1 << 16]
    headers = {mark: header_of(_text_rows(head, mark), score) for mark in SEPARATORS}
    separator = max(headers, key=lambda mark: headers[mark][0])
    likeness, header = headers[separator]
    if not likeness:
        return None
    # Short rows are filled up to the header's width.
    if len(text) * len(header[1]) > limits.TABLE_ENTRIES:
        cells = max(text.count("\n"), text.count("\r")) * (len(header[1]) - 1)
        what = f"cells that rows leave out under the header in line {header[0]}"
        limits.require_size(what, cells - text.count(separator), limits.TABLE_ENTRIES)
    grid = _large_grid(text, separator, header) if len(text) > LARGE_TEXT else None
    if grid is None:
        grid = grid_of("line", header, _text_rows(text, separator))
        if '"' in text:
            _require_closed_quotes(grid, separator)
    return grid._replace(above=_above(_text_rows(head, separator), header), separator=separator)


def _require_closed_quotes(grid: Grid, separator: str) -> None:
    """A cell may have several lines, but none that looks like a row of the table."""
    known, least = None, max(len(grid.header[1]) - 1, 2)
    for column in grid.columns:
        for text in (text for text in column.texts if "\n" in text or "\r" in text):
            known = known or [{*map(str.strip, own.texts)} - {""} for own in grid.columns]
            lines = text.splitlines()
            for cells in (line.split(separator) for line in lines[1:]):
                pairs = zip((cell.strip('" ') for cell in cells), known, strict=False)
                if len(cells) >= least and any(c in own or c.isdecimal() for c, own in pairs):
                    row = int(column.where(text.__eq__).argmax())
                    line = grid.lines[row - 1] if row else grid.header[0]
                    raise InputError(
                        f"line {line + 1}: the quote before {shown(lines[0])} is not closed, and"
                        " takes in the rows below it; close it or remove it"
                    )


def _text_rows(text: str, separator: str) -> Iterator[Row]:
    # A StringIO would hold four bytes for each character.
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, row
    except csv.Error as error:
        hint = "; a quote above may not be closed" * ("field limit" in str(error))
        raise InputError(f"line {reader.line_num}: {error}{hint}") from None


def _large_grid(text: str, separator: str, header: Row) -> Grid | None:
    """None unless the text has one row a line in a dialect that Polars reads as `csv` does."""
    if separator == " " or f'{separator} "' in text or _is_forked():
        return None
    import polars as pl

    schema = {str(at): pl.Categorical(pl.Categories.random()) for at in range(len(header[1]))}
    try:
        frame = pl.read_csv(
            # Polars would take some first letters, such as "x^", for a compressed stream.
            b"\n" + text.encode(),
            has_header=False,
            separator=separator,
            skip_lines=header[0],
            schema=schema,
        ).slice(1)
    except pl.exceptions.PolarsError:
        return None
    if header[0] + len(frame) != text.count("\n") + (not text.endswith("\n")):
        return None
    return _even_grid("line", header, list(map(_polars_column, frame.iter_columns())))


def _is_forked() -> bool:
    """A fork copies Polars' pool without its threads, and work that is sent there never ends."""
    is_child = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTED_BY or (
        is_child and multiprocessing.get_start_method() == "fork"
    )


def _frame_grid(frame: Any) -> Grid:
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        named = [name for name in frame.index.names if name and name not in frame.columns]
        frame = frame.reset_index(named) if named else frame
        columns = [_pandas_column(series) for _, series in frame.items()]
    elif hasattr(frame, "lazy"):
        # The streaming engine does not keep the order of the rows.
        frame = frame.collect(engine="in-memory") if hasattr(frame, "collect") else frame
        columns = list(map(_polars_column, frame.iter_columns()))
    else:
        raise InputError(
            f"expected a file name, or a pandas or Polars frame, found a {type(frame).__name__}"
        )
    return _even_grid("row", (0, list(map(str, frame.columns))), columns)


def _pandas_column(series: Any) -> Column:
    codes, values = series.astype(str if series.dtype == object else series.dtype).factorize()
    texts = [*map(str, np.asarray(values)), ""]
    codes = np.where(series.isna().to_numpy(), len(values), codes)
    return _distinct(texts, codes.astype(np.int32))


def _polars_column(series: pl.Series) -> Column:
    import polars as pl

    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Duration, pl.Binary):
        series = pl.Series([None if own is None else str(own) for own in series], dtype=pl.String)
    if not isinstance(series.dtype, pl.Categorical):
        series = series.fill_nan(None) if series.dtype.is_float() else series
        series = series.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    series = series.fill_null("")
    values = series.unique(maintain_order=True)
    own = values.to_physical().to_numpy()
    position = np.zeros(int(own.max(initial=0)) + 1, np.int32)
    position[own] = np.arange(len(own))
    return Column(values.cast(pl.String).to_list(), position[series.to_physical().to_numpy()])


def _distinct(texts: list[str], codes: Codes) -> Column:
    numbering = _numbering()
    codes = _coded(texts, numbering)[codes]
    return Column(list(numbering), codes).rows(slice(None))


def _even_grid(unit: str, header: Row, columns: list[Column]) -> Grid:
    height = len(columns[0].codes) if columns else 0
    beyond = Column.blank(height)
    lines = np.arange(header[0] + 1, header[0] + 1 + height, dtype=np.int32)
    return Grid(unit, header, [*columns, beyond], lines, np.broadcast_to(len(columns), height))


def grid_of(unit: str, header: Row, rows: Iterable[Row]) -> Grid:
    width, below = len(header[1]), (row for row in rows if row[0] > header[0])
    numberings = [_numbering() for _ in range(width + 1)]
    pieces: list[list[Codes]] = [[np.zeros(0, np.int32)] for _ in range(width + 3)]
    # In batches, so that only the codes of all rows are held at once.
    while batch := list(islice(below, 1 << 9)):
        lines, cells = zip(*batch, strict=True)
        widths = np.fromiter(map(len, cells), np.int32, len(cells))
        if widths.max() > width:
            cells = tuple([*row[:width], " ".join(row[width:])] for row in cells)
        columns = list(zip_longest(*cells, fillvalue=""))
        coded = list(map(_coded, columns, numberings, strict=False))
        coded += [np.full(len(cells), own[""], np.int32) for own in numberings[len(coded) :]]
        coded += [np.array(lines, np.int32), widths]
        for own, piece in zip(pieces, coded, strict=True):
            own.append(piece)
    *codes, all_lines, all_widths = map(np.concatenate, pieces)
    return Grid(
        unit,
        header,
        list(map(Column, map(list, numberings), codes, strict=True)),
        all_lines,
        all_widths,
    )


def _numbering() -> dict[str, int]:
    """Gives each new text the next number."""
    return defaultdict(count().__next__)


def _coded(cells: Sequence[str], numbering: dict[str, int]) -> Codes:
    return np.fromiter(map(numbering.__getitem__, cells), np.int32, len(cells))
