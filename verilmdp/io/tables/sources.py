"""Open the tables that one call reads, and settle which sheets of a workbook they are."""

import logging
from collections.abc import Collection, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import TypedDict

from verilmdp.io.tables.grids import (
    HEADER_WITHIN,
    Grid,
    Numeric,
    Score,
    Source,
    header_of,
    is_workbook,
    read_grid,
    worksheet_grid,
)
from verilmdp.io.tables.headings import Matcher, Roles, positions_of, words_of
from verilmdp.io.tables.other_columns import AMOUNTS
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.workbooks import Worksheet, read_worksheets
from verilmdp.model.errors import InputError, shown
from verilmdp.model.options import TableOptions, parse_table_options

inputs_log = logging.getLogger("verilmdp.inputs")
"""Gets each sheet and each side file that is read, at the level INFO."""


class TableKeywords(TypedDict, total=False):
    """What settles an ambiguous table: sheets by name, role -> heading, and headings to ignore."""

    sheet: str | Iterable[str] | None
    columns: Mapping[str, str] | None
    ignore: str | Iterable[str] | None


class Tables:
    """An option applies to each table that has its sheet or heading."""

    def __init__(self, options: TableOptions | None = None) -> None:
        self.options = options or TableOptions()
        self._sheets: list[Sheet] = []
        self._named: list[str] = []
        self._worksheets = cache(read_worksheets)

    @staticmethod
    def of(keywords: TableKeywords) -> Tables:
        return Tables(parse_table_options(**keywords))

    @property
    def applied(self) -> TableOptions:
        applied = TableOptions(sheets=tuple(self._named))
        for sheet in self._sheets:
            applied |= sheet.applied
        return applied

    def sheet(
        self, source: Source, roles: Roles, *, several: bool = False, besides: Collection[str] = ()
    ) -> Sheet:
        """`several` sheets of a workbook may be named. Those `besides` are read as other tables."""
        matcher = Matcher(roles, self.options)
        numeric = matcher.numeric if roles.numeric else None
        grids = self.grids(source, matcher.likeness, len(roles.required), besides, numeric)
        if len(grids) > 1 and not several:
            raise InputError("this table must be on one sheet; give `sheet` only one of its names")
        return self._sheet(grids, matcher)

    def worksheet_names(self, source: Source) -> list[str]:
        """Of the visible ones."""
        book = self._worksheets(Path(str(source))) if is_workbook(source) else []
        return [worksheet.name for worksheet in book if worksheet.is_visible]

    def worksheet(self, source: Source, name: str, roles: Roles) -> Sheet:
        matcher = Matcher(roles, self.options)
        matching = [each for each in self._worksheets(Path(str(source))) if each.name == name]
        return self._sheet(_grids(source, matching, matcher.likeness), matcher)

    def _sheet(self, grids: list[Grid], matcher: Matcher) -> Sheet:
        if not grids:
            raise InputError(
                f"no header in the first {HEADER_WITHIN} rows;"
                f" expected the columns {', '.join(matcher.roles.names)}"
            )
        self._sheets.append(Sheet(grids, matcher))
        return self._sheets[-1]

    def grids(
        self,
        source: Source,
        score: Score,
        full: int,
        besides: Collection[str] = (),
        numeric: Numeric | None = None,
    ) -> list[Grid]:
        """Empty if nothing looks like a header. A complete header scores at least `full`."""
        if not is_workbook(source):
            return [grid] if (grid := read_grid(source, score, numeric)) else []
        book = [each for each in self._worksheets(Path(str(source))) if each.name not in besides]
        names = [worksheet.name for worksheet in book]
        named = {text: at for text in self.options.sheets if (at := positions_of(text, names))}
        self._named += named
        chosen = [book[at] for at in sorted({at[0] for at in named.values()})]
        return _grids(source, chosen or self._only_one(book, score, full), score)

    def _only_one(self, book: list[Worksheet], score: Score, full: int) -> list[Worksheet]:
        headers = [(each, *header_of(each.rows(HEADER_WITHIN), score)) for each in book]
        visible = [entry for entry in headers if entry[0].is_visible and entry[1]]
        if not visible:
            for worksheet in (each for each, likeness, _ in headers if likeness >= full):
                raise InputError(f"the sheet {worksheet.name!r} is hidden; name it with `sheet`")
            return []
        best = max(visible, key=lambda entry: entry[1])[0]
        rivals = [
            worksheet.name
            for worksheet, likeness, (_, cells) in visible
            if worksheet is best
            or likeness >= full
            or (likeness >= 1 and len([*filter(None, cells)]) > 1 and _names_amounts(cells))
        ]
        if len(rivals) > 1 and not self.options.lenient:
            raise InputError(
                f"the sheets {', '.join(map(shown, rivals[:12]))} may each bear on the answer;"
                " name the one to read with `sheet=NAME`, or name several to read them all"
            )
        self._named += [best.name] * (len(rivals) > 1)
        return [best]


def _names_amounts(cells: list[str]) -> bool:
    return any(words_of(cell) & AMOUNTS for cell in cells if len(cell) < 30)


def _grids(source: Source, worksheets: list[Worksheet], score: Score) -> list[Grid]:
    grids = []
    for worksheet in worksheets:
        if (grid := worksheet_grid(worksheet, score)) is None:
            raise InputError(f"sheet {worksheet.name!r}: no header in its first rows")
        inputs_log.info("%s, sheet %r", source, worksheet.name)
        grids.append(grid)
    return grids
