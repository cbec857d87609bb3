"""Read a start distribution: a table of states and probabilities."""

from __future__ import annotations

from fractions import Fraction

from verilmdp.formats.files import FilePath
from verilmdp.formats.sheets import Sheet
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import Normalizer, probability

COLUMNS = {
    "state": ("idstate", "state"),
    "probability": ("probability", "prob"),
    "context": ("idoutcome", "context"),
}


def read_start(path: FilePath, normalizer: Normalizer) -> dict[str, Fraction]:
    """State label -> probability. Repeated rows add up."""
    with located(path):
        sheet = Sheet(path, COLUMNS, optional=["context"])
        if "context" in sheet.columns:
            raise InputError("a start that depends on the context needs a JSON model")
        states = sheet.labels("state")
        chances = sheet.numbers(
            "probability", probability, lambda r: f" (state {shown(states[r])})"
        )
    start: dict[str, Fraction] = {}
    for state, share in zip(states, normalizer.fractions(chances, lambda: str(path)), strict=True):
        start[state] = start.get(state, 0) + share
    sheet.report_other_columns()
    return start
