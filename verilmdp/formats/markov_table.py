"""Write a Markov policy as a CSV table, with a row for each step and a column for each state."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping, Sequence

from verilmdp.formats.files import FilePath, write_bytes


def write_markov_table(table: Sequence[Mapping[str, str]], path: FilePath) -> None:
    """A cell is empty where no policy reaches its state at its step."""
    # The fullest step comes first, so that the columns mostly keep the model's order.
    states = list(
        dict.fromkeys(state for row in sorted(table, key=len, reverse=True) for state in row)
    )
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["step", *map(_as_text, states)])
    for step, row in enumerate(table, 1):
        writer.writerow([step, *(_as_text(row.get(state, "")) for state in states)])
    write_bytes(path, text.getvalue().encode())


def _as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula."""
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", label) and not re.fullmatch(r"-[0-9.]+", label)
    return "'" + label if is_formula else label
