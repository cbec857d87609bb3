"""A feasibility problem in free MPS. OR-Tools' own writer keeps only six digits of a number."""

import math
from collections.abc import Iterator
from typing import Any


def as_mps(model: Any) -> str:
    """From a MathOpt `ModelProto` whose variables have names and finite bounds."""
    return "\n".join(_lines(model)) + "\n"


def _lines(model: Any) -> Iterator[str]:
    part, matrix = model.linear_constraints, model.linear_constraint_matrix
    rows = list(zip(part.ids, part.lower_bounds, part.upper_bounds, strict=True))
    yield from (f"NAME {model.name}", "ROWS", " N cost")
    for row, low, high in rows:
        yield f" {'E' if low == high else 'L' if low == -math.inf else 'G'} c{row}"
    part, entries = model.variables, {column: ["cost 0"] for column in model.variables.ids}
    for row, column, value in zip(
        matrix.row_ids, matrix.column_ids, matrix.coefficients, strict=True
    ):
        entries[column].append(f"c{row} {value!r}")
    yield "COLUMNS"
    for column, name, is_whole in zip(part.ids, part.names, part.integers, strict=True):
        yield from ["    marker 'MARKER' 'INTORG'"] * is_whole
        yield from (f"    {name} {entry}" for entry in entries[column])
        yield from ["    marker 'MARKER' 'INTEND'"] * is_whole
    yield "RHS"
    yield from (f"    rhs c{row} {high if low == -math.inf else low!r}" for row, low, high in rows)
    yield "RANGES"
    yield from (
        f"    range c{row} {high - low!r}" for row, low, high in rows if 0 < high - low < math.inf
    )
    yield "BOUNDS"
    for name, low, high in zip(part.names, part.lower_bounds, part.upper_bounds, strict=True):
        yield from (f" LO bound {name} {low!r}", f" UP bound {name} {high!r}")
    yield "ENDATA"
