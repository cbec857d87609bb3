"""Tables as people save them: text, workbooks or frames, with any case, titles and blank rows."""

import logging
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property, reduce
from unicodedata import normalize

import numpy as np

from verilmdp.formats.grids import HEADER_WITHIN, Column, Grid, Source, read_grid
from verilmdp.model.errors import InputError, shown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Ratio, ratio

NUMBER_COLUMNS = ("probability", "reward")
# How alike a heading and a column's name must be for one to count as a misspelling of the other.
MISSPELT = 0.8

# "1,234" and "1.234" are each a whole number in one country and a decimal in another.
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+|\s*%)?")
_WHOLE_AS_DECIMAL = re.compile(r"\A(-?\d+)[.]00?\Z")
_FORMULA = re.compile(r"(?!-[0-9.]+\Z)'*(\s*[=+\-@]|[\t\r])")

log = logging.getLogger(__name__)


class Sheet:
    """A table's columns as text, under their standard names, with each row's line number."""

    def __init__(
        self,
        source: Source,
        names: Mapping[str, Collection[str]],
        optional: Collection[str] = (),
        *,
        may_be_empty: Collection[str] = (),
        may_have_no_rows: bool = False,
    ) -> None:
        """`names` maps each column to the headings it may have, in lower-case letters alone.

        `source` is the path of delimited text or of a workbook, or a pandas or Polars frame.
        """
        standard = {heading: name for name, headings in names.items() for heading in headings}
        grid = read_grid(source, lambda row: _likeness(row, standard))
        if grid is None:
            raise InputError(
                f"no header in the first {HEADER_WITHIN} rows;"
                f" expected the columns {', '.join(names)}"
            )
        self.unit = grid.unit
        top = f"{grid.unit} {grid.header[0]}: " if grid.header[0] else ""
        header = [heading.strip() for heading in grid.header[1]]
        found = [standard.get(_plain(heading)) for heading in header]
        self.other_headings = [
            heading for heading, name in zip(header, found, strict=True) if heading and not name
        ]
        for name in names:
            nearest = None if name in found else _nearest(self.other_headings, names[name])
            if found.count(name) > 1 or not (name in found or name in optional):
                raise InputError(
                    f"{top}expected one column named {' or '.join(names[name])},"
                    f" found {found.count(name)} among {', '.join(map(shown, header[:12]))}"
                    + (f"; is {shown(nearest)} meant to be {name!r}?" if nearest else "")
                )
            # To ignore a misspelt column would silently change the answer.
            if nearest and _is_slip(nearest, names[name]):
                raise InputError(
                    f"{top}unknown column {shown(nearest)}; did you mean {name!r}?"
                    " If not, give it another name"
                )
        needed = 1 + max(at for at, name in enumerate(found) if name)
        # A typed row may leave out its last separators along with their empty cells.
        least = 1 + max(at * (name not in may_be_empty) for at, name in enumerate(found) if name)
        grid = grid._replace(columns=[column.respelled(str.strip) for column in grid.columns])
        kept = _data_rows(grid, header, needed, least)
        self._lines = grid.lines[kept]
        if not (len(self) or may_have_no_rows):
            raise InputError(f"{top}there are no rows below the header")
        self.coded = {name: grid.columns[at].rows(kept) for at, name in enumerate(found) if name}
        for name, column in self.coded.items():
            if name not in may_be_empty and "" in column.texts:
                raise InputError(f"{self.first_place(name, '')}: the {name} is empty")

    def __len__(self) -> int:
        return len(self._lines)

    @cached_property
    def lines(self) -> list[int]:
        return list(self._lines.tolist())

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return {name: column.cells() for name, column in self.coded.items()}

    def place(self, row: int) -> str:
        """Such as "line 7". A frame's rows count from 1."""
        return f"{self.unit} {self._lines[row]}"

    def first_place(self, name: str, text: str) -> str:
        return self.place(self._first_row(name, text))

    def _first_row(self, name: str, text: str) -> int:
        return int(self.coded[name].where(text.__eq__).argmax())

    def labels(self, name: str) -> list[str]:
        """A column of labels, in which a spreadsheet's "3.0" is "3"."""
        return self.coded_labels(name).cells()

    def coded_labels(self, name: str) -> Column:
        return self.coded[name].respelled(label_in)

    def numbers(
        self,
        name: str,
        read: Callable[[object], Ratio] = ratio,
        describe: Callable[[int], str] = lambda row: "",
    ) -> list[Ratio]:
        numbers = self.distinct_numbers(name, self.coded[name].texts, read, describe)
        return list(map(numbers.__getitem__, self.coded[name].codes.tolist()))

    def distinct_numbers(
        self,
        name: str,
        texts: Iterable[str],
        read: Callable[[object], Ratio] = ratio,
        describe: Callable[[int], str] = lambda row: "",
    ) -> list[Ratio]:
        """What these texts of a column spell."""
        mark, numbers = self._decimal_mark(), []
        for cell in texts:
            try:
                numbers.append(_number(cell, mark, read))
            except InputError as error:
                row = self._first_row(name, cell)
                raise error.at(f"{self.place(row)}{describe(row)}, {name}") from None
        return numbers

    def _decimal_mark(self) -> str:
        """A comma if some number shows it to be the decimal mark, and otherwise a point."""
        columns = (self.coded[name] for name in NUMBER_COLUMNS if name in self.coded)
        cells = (cell for column in columns for cell in column.texts)
        with_comma = (cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
        return "." if all(map(_GROUPED.fullmatch, with_comma)) else ","

    def report_other_columns(self) -> None:
        if self.other_headings:
            log.warning("ignored the column(s) %s", ", ".join(map(shown, self.other_headings)))


def in_order(kind: str, labels: Iterable[str]) -> Labels:
    """Sorted with numbers by value, so that the order of the rows does not matter."""

    def natural(label: str) -> tuple[str, str]:
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), label), label

    ordered = sorted(set(labels), key=natural)
    return Labels(kind, ordered)


def look_alikes(labels: Iterable[str]) -> tuple[str, str] | None:
    """Two labels that may be one, typed in two ways."""
    seen: dict[str, str] = {}
    for label in labels:
        plain = " ".join(normalize("NFKC", label).casefold().rstrip(".").split())
        if seen.setdefault(plain, label) != label:
            return seen[plain], label
    return None


def as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula. Reading drops it."""
    return "'" + label if _FORMULA.match(label) else label


def label_in(cell: str) -> str:
    if cell.startswith("'") and _FORMULA.match(cell, 1):
        return cell[1:]
    return _WHOLE_AS_DECIMAL.sub(r"\1", cell) if "." in cell else cell


def _data_rows(grid: Grid, header: list[str], needed: int, least: int) -> np.ndarray | slice:
    """All but blank rows, comments and repeats of the header."""
    first, *others = grid.columns
    is_alone = ~reduce(np.logical_or, (column.where(bool) for column in others))
    is_short = grid.widths < needed
    is_skipped = is_alone & ~first.where(bool)
    # Only a row too short to be data is a comment: "#1" is a fine label.
    if (is_cut := is_short | (is_alone & (needed > 1))).any():
        is_skipped |= is_cut & first.where(lambda cell: cell.startswith("#"))
    pairs = list(zip(grid.columns, header, strict=False))
    if all(heading in column.texts for column, heading in pairs):
        is_skipped |= reduce(np.logical_and, (own.where(text.__eq__) for own, text in pairs))
    is_wrong = ((grid.widths < least) | others[-1].where(bool)) & ~is_skipped
    if is_wrong.any():
        row = int(is_wrong.argmax())
        cells = [column.cell(row) for column in grid.columns][: grid.widths[row]]
        raise InputError(
            f"{grid.unit} {grid.lines[row]}: expected {len(header)} fields,"
            f" found {grid.widths[row]}: {shown(cells)}"
        )
    return ~is_skipped if is_skipped.any() else slice(None)


def _likeness(row: list[str], standard: Mapping[str, str]) -> float:
    """The number of columns that a row names. A misspelt name counts for a little."""
    keys = [_plain(cell[:100]) for cell in row]
    named = len({standard[key] for key in keys if key in standard})
    wordy = (key for key in keys[:12] if key.isalpha() and key not in standard)
    return named + any(get_close_matches(key, standard, 1, MISSPELT) for key in wordy) / 2


def _nearest(headings: Iterable[str], wanted: Collection[str]) -> str | None:
    plain = {_plain(heading[:100]): heading for heading in headings}
    close = (key for name in wanted for key in get_close_matches(name, plain, 1, 0.7))
    return plain.get(next(close, " "))


def _is_slip(heading: str, wanted: Collection[str]) -> bool:
    """Whether it is a name mistyped or in the plural, and no longer word such as "reaction"."""
    key = _plain(heading)
    close = get_close_matches(key, wanted, 1, MISSPELT)
    return bool(close) and abs(len(key) - len(close[0])) <= 1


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
