"""Read a start distribution: a table of states and probabilities."""

from fractions import Fraction
from functools import partial

from verilmdp.formats.grids import Source, is_file
from verilmdp.formats.sheets import Sheet
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import Normalizer, probability

COLUMNS = {
    "state": ("idstate", "state"),
    "probability": ("probability", "prob"),
    "context": ("idoutcome", "context"),
}

Start = dict[str, Fraction]
"""State label -> probability."""


def read_start(source: Source, normalizer: Normalizer) -> Start:
    """One start for all contexts."""
    starts = read_starts(source, normalizer)
    if None not in starts:
        error = InputError("a start by context belongs in the initial.csv of a table, or in JSON")
        raise error.at(_name(source))
    return starts[None]


def read_starts(source: Source, normalizer: Normalizer) -> dict[str | None, Start]:
    """By context, or under None if the table has no such column. Repeated rows add up."""
    name = _name(source)
    with located(name):
        sheet = Sheet(source, COLUMNS, optional=["context"])
        states = sheet.labels("state")
        chances = sheet.numbers(
            "probability", probability, lambda r: f" (state {shown(states[r])})"
        )
    rows_of: dict[str | None, list[int]] = {}
    owners = sheet.labels("context") if "context" in sheet.coded else [None] * len(sheet)
    for row, context in enumerate(owners):
        rows_of.setdefault(context, []).append(row)
    starts: dict[str | None, Start] = {}
    for context, rows in rows_of.items():
        place = name if context is None else f"{name} (context {shown(context)})"
        shares = normalizer.fractions([chances[row] for row in rows], partial(str, place))
        start = starts[context] = {}
        for row, share in zip(rows, shares, strict=True):
            start[states[row]] = start.get(states[row], 0) + share
    sheet.report_other_columns()
    return starts


def _name(source: Source) -> str:
    return str(source) if is_file(source) else "initial"
