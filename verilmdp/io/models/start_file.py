"""Read a start distribution: a table of states and probabilities."""

from fractions import Fraction
from functools import partial

from verilmdp.io.tables.grids import Source, is_file
from verilmdp.io.tables.headings import Roles
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import Tables
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import Normalizer

ROLES = Roles(
    {
        "state": ("idstate", "state"),
        "probability": ("probability", "prob"),
        "context": ("idoutcome", "context"),
    },
    {"context": ("model", "idmodel", "modelid", "scenario"), "probability": ("weight",)},
    optional=["context"],
)

Start = dict[str, Fraction]
"""State label -> probability."""


def read_start(source: Source, tables: Tables, normalizer: Normalizer) -> Start:
    """One start for all contexts."""
    name = str(source) if is_file(source) else "initial"
    with located(name):
        starts = starts_in(tables.sheet(source, ROLES), name, normalizer)
        if None not in starts:
            raise InputError("a start by context belongs in the initial.csv of a table, or in JSON")
    return starts[None]


def starts_in(sheet: Sheet, name: str, normalizer: Normalizer) -> dict[str | None, Start]:
    """By context, or under None if the table has no such column. Repeated rows add up."""
    states = sheet.labels("state")
    probabilities = sheet.numbers("probability", lambda r: f" (state {shown(states[r])})").ratios()
    if len(set(states)) < len(states) and "context" not in sheet.coded:
        for heading in sheet.words:
            sheet.refuse_column(heading, "may tell apart the rows of one state")
    rows_of: dict[str | None, list[int]] = {}
    owners = sheet.labels("context") if "context" in sheet.coded else [None] * len(sheet)
    for row, context in enumerate(owners):
        rows_of.setdefault(context, []).append(row)
    starts: dict[str | None, Start] = {}
    for context, rows in rows_of.items():
        place = name if context is None else f"{name} (context {shown(context)})"
        shares = normalizer.fractions([probabilities[row] for row in rows], partial(str, place))
        start = starts[context] = {}
        for row, share in zip(rows, shares, strict=True):
            start[states[row]] = start.get(states[row], 0) + share
    sheet.report_other_columns()
    return starts
