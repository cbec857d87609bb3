"""A table's rows as people save them, under the standard names of its columns."""

import logging
import re
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property, reduce

import numpy as np

from verilmdp.io.tables.cells import (
    FLAGS,
    UNCALCULATED,
    identifier_in,
    is_error,
    is_missing,
    label_in,
)
from verilmdp.io.tables.columns import GROUPED, HUNDREDS, Column
from verilmdp.io.tables.grids import Grid
from verilmdp.io.tables.headings import Matcher, is_in_percent, key_of, remedy
from verilmdp.io.tables.other_columns import Content, content_of
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import Ratio, ratio, spelled
from verilmdp.model.options import TableOptions
from verilmdp.model.rationals import Rationals

PROBABILITIES = ("probability", "prior")
NUMBER_COLUMNS = (*PROBABILITIES, "reward")
IDENTIFIERS = ("episode", "node", "next_node")

# "1,234" and "1.234" are each an integer in one country and a decimal in another.
_GROUPED, _HUNDREDS = re.compile(GROUPED), re.compile(HUNDREDS)
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+|\s*%)?")
_PLAIN_NUMBER = re.compile(r"[+-]?[\d.,]+")

log = logging.getLogger(__name__)


class Sheet:
    """Columns of text by their roles, with each row's place. Get one from `Tables.sheet`."""

    def __init__(self, grids: Sequence[Grid], matcher: Matcher) -> None:
        """Several grids are sheets of one workbook, read one after another."""
        self.grids, self._matcher, self.unit = grids, matcher, grids[0].unit
        self.applied = TableOptions()
        self.headings: dict[str, str] = {}
        """Role -> its heading in the file."""
        self.words: dict[str, Column] = {}
        """By heading, the other columns of words. The reader refuses those that matter to it."""
        self.notes: dict[str, Column] = {}
        """The same for those that look like notes."""
        self._discounted_over: dict[str, None] = {}
        parts, others, lines = zip(*map(self._split, grids), strict=True)
        self.lines, sizes = np.concatenate(lines), list(map(len, lines))
        self.origin = Column([grid.name for grid in grids], np.arange(len(grids), dtype=np.int32))
        self.origin = self.origin._replace(codes=self.origin.codes.repeat(sizes))
        """[row] the name of its sheet."""
        for grid, part in zip(grids, parts, strict=True):
            if part.keys() != parts[0].keys():
                raise InputError(
                    f"the sheets {grids[0].name!r} and {grid.name!r} differ in columns"
                )
        self.coded = {role: Column.joined([part[role] for part in parts]) for role in parts[0]}
        self._require_values()
        for heading in dict.fromkeys(heading for other in others for heading in other):
            pieces = zip(others, sizes, strict=True)
            self._pass_over(heading, [each.get(heading, Column.blank(n)) for each, n in pieces])

    def _split(self, grid: Grid) -> tuple[dict[str, Column], dict[str, Column], np.ndarray]:
        """The columns by role, the others by heading, and the rows' lines."""
        roles, (line, given) = self._matcher.roles, grid.header
        header = [heading.strip() or f"column {at}" for at, heading in enumerate(given, 1)]
        with located(grid.place(line) if line else None):
            found, ignored, applied = self._matcher.find(header)
        self.applied |= applied
        self.headings |= {role: header[at] for role, at in found.items()}
        # A typed row may leave out its last separators along with their empty cells.
        least = 1 + max(at * (role not in roles.may_be_empty) for role, at in found.items())
        grid = grid._replace(columns=[column.respelled(str.strip) for column in grid.columns])
        kept = _data_rows(grid, 1 + max(found.values()), least)
        columns = grid.columns if isinstance(kept, slice) else [c.rows(kept) for c in grid.columns]
        if len(lines := grid.lines[kept]):
            first = int(kept.argmax()) if isinstance(kept, np.ndarray) else 0
            _require_only_titles(grid, {at: grid.columns[at].cell(first) for at in found.values()})
        elif not roles.may_have_no_rows:
            raise InputError(f"{grid.place(line)}: " * bool(line) + "no rows are below the header")
        others: dict[str, Column] = {}
        for at in sorted(set(range(len(header))) - {*found.values(), *ignored}):
            name = header[at] + f" (column {at + 1})" * (header[at] in others)
            others[name] = columns[at]
        return {role: columns[at] for role, at in found.items()}, others, lines

    def _require_values(self) -> None:
        for role, column in self.coded.items():
            may_be_empty = role in self._matcher.roles.may_be_empty
            if "" in column.texts and not may_be_empty:
                raise InputError(f"{self.first_place(role, '')}: the {role} is empty")
            for text in filter(is_error, column.texts):
                problem = f"the spreadsheet's error {text}; correct it or remove the row"
                if text == UNCALCULATED:
                    problem = (
                        "a formula with no stored value; open the workbook in a spreadsheet"
                        " program, recalculate it and save it"
                    )
                if not (may_be_empty and is_missing(text)):
                    raise InputError(f"{self.first_place(role, text)}: the {role} is {problem}")

    def _pass_over(self, heading: str, pieces: list[Column]) -> None:
        column = Column.joined(pieces)
        content = content_of(heading, column, self.coded.values())
        if content is Content.NOTHING:
            return
        self._discounted_over[heading] = None
        if key_of(heading[:100]) in self._matcher.roles.unused:
            return
        if content is Content.AMBIGUOUS:
            self.refuse_column(heading, "may bear on the answer")
        elif content is Content.WORDS:
            self.words[heading] = column
        else:
            self.notes[heading] = column

    def refuse_column(self, heading: str, reason: str) -> None:
        if self._matcher.options.lenient:
            self.applied |= TableOptions(ignored=(heading,))
            return
        grid = self.grids[0]
        raise InputError(
            f"{grid.place(grid.header[0])}: "
            * bool(grid.header[0])
            + f"the column {shown(heading)} is not read, and {reason}. {remedy(heading)};"
            f" the roles are {', '.join(self._matcher.roles.all)}"
        )

    def report_other_columns(self) -> None:
        if self._discounted_over:
            log.warning("ignored the column(s) %s", ", ".join(map(shown, self._discounted_over)))

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def columns(self) -> dict[str, list[str]]:
        return {name: column.cells() for name, column in self.coded.items()}

    def place(self, row: int) -> str:
        """Such as "line 7". A frame's rows count from 1."""
        return self.grids[int(self.origin.codes[row])].place(self.lines[row])

    def first_place(self, name: str, text: str) -> str:
        return self.place(self._first_row(name, text))

    def _first_row(self, name: str, text: str) -> int:
        return int(self.coded[name].where(text.__eq__).argmax())

    def labels(self, name: str) -> list[str]:
        """A column of labels, in which a spreadsheet's "3.0" is "3"."""
        return self.coded_labels(name).cells()

    def coded_labels(self, name: str) -> Column:
        return self.coded[name].respelled(identifier_in if name in IDENTIFIERS else label_in)

    def flags(self, name: str) -> np.ndarray:
        """[row] false throughout if there is no such column."""
        if name not in self.coded:
            return np.zeros(len(self), bool)
        for text in self.coded[name].texts:
            if text.casefold() not in FLAGS:
                raise InputError(
                    f"{self.first_place(name, text)}, {name}: expected true or false, found"
                    f" {shown(text)}. {remedy(self.headings[name])}"
                )
        return self.coded[name].where(lambda text: FLAGS[text.casefold()])

    def numbers(self, name: str, describe: Callable[[int], str] = lambda row: "") -> Rationals:
        """[row]. A probability that is negative by rounding is 0."""
        texts, codes, plain = self.coded[name]

        def place(row: int) -> str:
            return f"{self.place(row)}{describe(row)}, {name}"

        spellings = []
        for cell in texts:
            try:
                spellings.append(_spelling(cell, self._decimal_mark))
            except InputError as error:
                raise error.at(place(self._first_row(name, cell))) from None
        numbers = Rationals.read(spellings, lambda at: place(self._first_row(name, texts[at])))
        if plain is None:
            numbers = numbers[codes]
        else:
            others = np.flatnonzero(np.isnan(plain.floats))
            numbers = plain.overridden(others, numbers[codes[others]])
        if name not in PROBABILITIES:
            return numbers
        numbers = numbers.as_probabilities(place)
        # A workbook keeps 50% as 0.5, whatever its heading says.
        is_percent = is_in_percent(self.headings[name]) and numbers.floats.max() > 1
        return numbers.scaled(Fraction(1, 100)) if is_percent else numbers

    def distinct_numbers(
        self, name: str, texts: Iterable[str], read: Callable[[object], Ratio] = ratio
    ) -> list[Ratio]:
        """What these texts of a column spell."""
        numbers = []
        for cell in texts:
            try:
                numbers.append(read(_spelling(cell, self._decimal_mark)))
            except InputError as error:
                raise error.at(f"{self.first_place(name, cell)}, {name}") from None
        return numbers

    @cached_property
    def _decimal_mark(self) -> str | None:
        """The one that some number shows. Failing that a point, unless there is cause for doubt."""
        texts = {role: each.texts for role, each in self.coded.items() if role in NUMBER_COLUMNS}
        cells = [cell for each in texts.values() for cell in each]
        with_comma = (cell for cell in cells if "," in cell and _DECIMAL_COMMA.fullmatch(cell))
        if not all(map(_GROUPED.fullmatch, with_comma)):
            return ","
        separator, paid = self.grids[0].separator, texts.pop("reward", [])
        if (
            separator in ("", ",")
            or self._matcher.options.lenient
            or any("." in cell for each in texts.values() for cell in each)
            or any("." in cell and not _GROUPED.fullmatch(cell) for cell in paid)
        ):
            return "."
        # Semicolons come from countries where a point groups the thousands.
        return None if separator == ";" or any(map(_HUNDREDS.fullmatch, paid)) else "."


def _data_rows(grid: Grid, needed: int, least: int) -> np.ndarray | slice:
    """All but blank rows, comments and repeats of the header."""
    (first, *others), header = grid.columns, [heading.strip() for heading in grid.header[1]]
    is_alone = ~reduce(np.logical_or, (column.where(bool) for column in others))
    is_short = grid.widths < needed
    is_skipped = is_alone & ~first.where(bool)
    # Only a row too short to be data is a comment: "#1" is a fine label.
    if (is_cut := is_short | (is_alone & (needed > 1))).any():
        is_skipped |= is_cut & first.where(lambda cell: cell[:1] == "#" and not is_error(cell))
    pairs = list(zip(grid.columns, header, strict=False))
    if all(heading in column.texts for column, heading in pairs):
        is_skipped |= reduce(np.logical_and, (each.where(text.__eq__) for each, text in pairs))
    is_wrong = ((grid.widths < least) | others[-1].where(bool)) & ~is_skipped
    if is_wrong.any():
        row = int(is_wrong.argmax())
        cells = [column.cell(row) for column in grid.columns][: grid.widths[row]]
        raise InputError(
            f"{grid.place(grid.lines[row])}: expected {len(header)} fields,"
            f" found {grid.widths[row]}: {shown(cells)}"
        )
    return ~is_skipped if is_skipped.any() else slice(None)


def _require_only_titles(grid: Grid, first: dict[int, str]) -> None:
    """Sorting a sheet can move its header down among the rows. `first` is the row below it."""
    for line, cells in grid.above:
        if len(first) > 1 and all(
            at < len(cells)
            and (cell := cells[at].strip())
            and (cell in grid.columns[at].texts or all(map(_PLAIN_NUMBER.fullmatch, (cell, below))))
            for at, below in first.items()
            if below
        ):
            raise InputError(
                f"{grid.place(line)}: this looks like data, but it is above the header in"
                f" {grid.unit} {grid.header[0]}; move the header to the top"
            )


def _spelling(cell: str, mark: str | None) -> str:
    """As `ratio` reads numbers."""
    if ("," in cell and mark != ",") or (mark != "." and "." in cell and _GROUPED.fullmatch(cell)):
        raise InputError(
            f"{shown(cell)} may have a thousands separator or a decimal mark;"
            " save numbers with no thousands separators and one kind of decimal mark"
            + ", with commas between the fields if that is a point"
            * (mark is None)
        )
    text = cell.replace(",", ".").replace("\N{MINUS SIGN}", "-")
    return spelled(Fraction(*ratio(text[:-1])) / 100) if text.endswith("%") else text
