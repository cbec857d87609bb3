"""Delimited text as people save it: any common separator or case, titles, blank rows."""

from __future__ import annotations

import csv
import io
import logging
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from fractions import Fraction
from itertools import islice

from verilmdp.formats.files import FilePath, read_text
from verilmdp.model.errors import InputError, shown
from verilmdp.model.numbers import Ratio, ratio

SEPARATORS = ",;\t| "
HEADER_WITHIN = 50
NUMBER_COLUMNS = ("probability", "reward")

# "1,234" and "1.234" are each a whole number in one country and a decimal in another.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+|\s*%)?")
_WHOLE_AS_DECIMAL = re.compile(r"\A(-?\d+)\.00?\Z")

log = logging.getLogger(__name__)


class Sheet:
    """A table's columns as text, under their standard names, with each row's line number."""

    def __init__(
        self, path: FilePath, names: Mapping[str, Collection[str]], optional: Collection[str] = ()
    ) -> None:
        """`names` maps each column to the headings it may have, in lower-case letters alone."""
        text = read_text(path)
        standard = {heading: name for name, headings in names.items() for heading in headings}
        self.separator, header_line, header = _find_header(text, standard)
        found = [standard.get(_plain(heading)) for heading in header]
        for name in names:
            if found.count(name) > 1 or not (name in found or name in optional):
                raise InputError(
                    f"line {header_line}: expected one column named {' or '.join(names[name])},"
                    f" found {found.count(name)} among {', '.join(map(shown, header[:12]))}"
                )
        self.other_headings = [
            heading for heading, name in zip(header, found, strict=True) if heading and not name
        ]
        self.lines: list[int] = []
        rows = []
        width, needed = len(header), max(i for i, name in enumerate(found) if name) + 1
        for line, row in _rows(text, self.separator):
            if line <= header_line or not any(row) or row == header:
                continue
            # Only a row too short to be data is a comment: "#1" is a fine label.
            if row[0].startswith("#") and len(row) < needed:
                continue
            if len(row) < needed or any(row[width:]):
                raise InputError(
                    f"line {line}: expected {width} fields, found {len(row)}: {shown(row)}"
                )
            self.lines.append(line)
            rows.append(row)
        if not rows:
            raise InputError(f"line {header_line}: there are no rows below the header")
        self.columns = {name: [row[i] for row in rows] for i, name in enumerate(found) if name}
        for name, cells in self.columns.items():
            if "" in cells:
                raise InputError(f"line {self.lines[cells.index('')]}: the {name} is empty")

    def labels(self, name: str) -> list[str]:
        """A column of labels, in which a spreadsheet's "3.0" is "3"."""
        cells = self.columns[name]
        plain = {cell: _WHOLE_AS_DECIMAL.sub(r"\1", cell) for cell in set(cells)}
        return [plain[cell] for cell in cells]

    def numbers(
        self,
        name: str,
        read: Callable[[object], Ratio] = ratio,
        describe: Callable[[int], str] = lambda row: "",
    ) -> list[Ratio]:
        cells, mark = self.columns[name], self._decimal_mark()
        numbers: dict[str, Ratio] = {}
        for cell in dict.fromkeys(cells):
            try:
                numbers[cell] = _number(cell, mark, read)
            except InputError as error:
                row = cells.index(cell)
                raise error.at(f"line {self.lines[row]}{describe(row)}, {name}") from None
        return [numbers[cell] for cell in cells]

    def _decimal_mark(self) -> str:
        """A comma if some number shows it to be the decimal mark, and otherwise a point."""
        cells = (cell for name in NUMBER_COLUMNS for cell in self.columns.get(name, ()))
        with_comma = (cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
        return "." if all(map(_GROUPED.fullmatch, with_comma)) else ","

    def report_other_columns(self) -> None:
        if self.other_headings:
            log.warning("ignored the column(s) %s", ", ".join(map(shown, self.other_headings)))


def _number(cell: str, mark: str, read: Callable[[object], Ratio]) -> Ratio:
    if "," in cell if mark == "." else _GROUPED.fullmatch(cell) and "." in cell:
        raise InputError(
            f"{shown(cell)} may have a thousands separator or a decimal mark;"
            " save numbers with no thousands separators and one kind of decimal mark"
        )
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    if text.endswith("%"):
        return (Fraction(*read(text[:-1])) / 100).as_integer_ratio()
    return read(text)


def _plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _rows(text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            yield reader.line_num, [cell.strip() for cell in row]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num}: {error}") from None


def _find_header(text: str, standard: Mapping[str, str]) -> tuple[str, int, list[str]]:
    """The separator, line and cells of the row near the top that names the most columns."""
    top = text[: 1 << 16]
    best, found = 0, None
    for separator in SEPARATORS:
        for line, row in islice(_rows(top, separator), HEADER_WITHIN):
            named = len({standard[key] for key in map(_plain, row) if key in standard})
            if named > best:
                best, found = named, (separator, line, row)
    if found is None:
        raise InputError(
            f"no header in the first {HEADER_WITHIN} rows;"
            f" expected the columns {', '.join(dict.fromkeys(standard.values()))}"
        )
    return found
