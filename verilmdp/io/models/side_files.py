"""The small tables that complete a table of models: its start and its parameters."""

import re
from collections.abc import Collection
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from verilmdp.io.files import FilePath
from verilmdp.io.tables.grids import Grid, Source
from verilmdp.io.tables.headings import Roles, key_of
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import Tables, inputs_log
from verilmdp.model.errors import InputError, located, unknown
from verilmdp.model.options import Options, parse_options

SHEET_NAMES = {
    "initial": ("initial", "initialstate", "initialstates", "initialdistribution", "start"),
    "parameters": ("parameters",),
}
PARAMETERS = ("discount", "horizon", "rewards")
ROLES = Roles({"parameter": ("parameter", "name"), "value": ("value",)})

_SETTING = re.compile(r"[#\s]*(discount|horizon)( factor)?[\s:=]+\d[\d.,]*\s*", re.IGNORECASE)


class SideTable(NamedTuple):
    """A file, or a sheet of the model's own workbook."""

    path: Path
    worksheet: str | None = None

    def open(self, tables: Tables, roles: Roles) -> Sheet:
        if self.worksheet is not None:
            return tables.worksheet(self.path, self.worksheet, roles)
        sheet = tables.sheet(self.path, roles)
        if not sheet.grids[0].name:
            inputs_log.info("%s", self.path)
        return sheet


def side_table(table: Source, name: str, tables: Tables) -> SideTable | None:
    if not isinstance(table, str | PathLike):
        return None
    for worksheet in tables.worksheet_names(table):
        if key_of(worksheet) in SHEET_NAMES[name]:
            return SideTable(Path(table), worksheet)
    return SideTable(file) if (file := file_beside(table, name)) else None


def file_beside(table: FilePath, name: str, files: Collection[Path] | None = None) -> Path | None:
    """Such as initial.csv, in any case, among `files` or else those in the table's folder."""
    table = Path(table)
    listed = table.parent.glob("*") if files is None else files
    by_name = {file.name.casefold(): file for file in sorted(listed)}
    stem, suffix = table.stem.casefold(), table.suffix.casefold()
    names = [f"{stem}.{name}{suffix}"]
    # X.initial.csv belongs to X.csv where there is one.
    names += [f"{stem}.{name}.csv"] * (f"{stem}.csv" not in by_name)
    names += [f"{name}{ending}" for ending in (".csv", ".xlsx", suffix)]
    return next((by_name[key] for key in names if key in by_name), None)


def read_parameters(table: SideTable, tables: Tables) -> Options:
    with located(table.path):
        sheet = table.open(tables, ROLES)
        values: dict[str, str] = {}
        for row, given in enumerate(sheet.columns["parameter"]):
            name = given.casefold()
            if name not in PARAMETERS:
                raise unknown("parameter", given, PARAMETERS).at(sheet.place(row))
            if name in values:
                raise InputError(f"{sheet.place(row)}: the {name} is given twice")
            values[name] = sheet.columns["value"][row]
        # A discount is at most 1, so a comma in it can only be a decimal mark.
        discount = values["discount"].replace(",", ".") if "discount" in values else None
        return parse_options(values.get("horizon"), discount, values.get("rewards"))


def require_no_setting_in_title(grid: Grid, settings: Options) -> None:
    for line, cells in grid.above:
        setting = _SETTING.fullmatch(" ".join(cells)[:200])
        if setting and getattr(settings, name := setting[1].casefold()) is None:
            raise InputError(
                f"{grid.place(line)}: a {name} above the header is not read;"
                f" give `{name}`, or put it in parameters.csv"
            )
