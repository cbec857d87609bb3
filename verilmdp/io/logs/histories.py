"""Read what has happened so far in one episode: an episode log that may end in a bare state."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import numpy as np

from verilmdp.io.json_values import as_list, read_document, with_keys
from verilmdp.io.logs import reader, times
from verilmdp.io.logs.reader import OUTCOME
from verilmdp.io.tables.cells import is_missing
from verilmdp.io.tables.grids import Source, grid_of
from verilmdp.io.tables.headings import Matcher
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import Tables
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP

History = Source | Sequence[Mapping[str, object]]
"""A table or a frame, or the same rows as mappings, which a .json file may list."""

ROLES = replace(
    reader.ROLES,
    synonyms={**times.SYNONYMS, "done": reader.ROLES.synonyms["done"]},
    optional=("episode", "step", *OUTCOME),
    may_be_empty=(*OUTCOME, "done"),
    may_have_no_rows=True,
)


class Row(NamedTuple):
    """Positions in the model's lists, and None for what was left empty."""

    place: str
    state: int
    action: int | None
    reward: Fraction | None
    next_state: int | None


def read_history(history: History, model: LMDP, tables: Tables) -> list[Row]:
    if isinstance(history, str | PathLike) and Path(history).suffix.casefold() == ".json":
        return _from_mappings(as_list(read_document(history)), model, tables)
    if isinstance(history, Sequence) and not isinstance(history, str):
        return _from_mappings(history, model, tables)
    sheet = tables.sheet(history, ROLES)
    return _rows(sheet, {name: sheet.labels(name) for name in sheet.coded}, model)


def _from_mappings(history: Sequence[object], model: LMDP, tables: Tables) -> list[Row]:
    listed = []
    for number, given in enumerate(history, 1):
        with located(f"row {number}"):
            if not isinstance(given, Mapping):
                raise InputError(f"expected a mapping, found {shown(given)}")
            fields = with_keys(dict(given), ["state"], ROLES.all)
            listed.append({key: str(value) for key, value in fields.items() if value is not None})
    # The last row may hold a state alone, and the list itself gives the order.
    header = [
        role
        for role in ROLES.all
        if role == "state" or any(role in each for each in listed)
        if role in ("state", *ROLES.may_be_empty) or all(role in each for each in listed)
    ]
    first_step = listed[0].get("step") if listed else None
    if first_step is not None and "step" not in header:
        _require_first_step("row 1", times.integer(first_step)[0])
    rows = enumerate(([each.get(role, "") for role in header] for each in listed), 1)
    sheet = Sheet([grid_of("row", (0, header), rows)], Matcher(ROLES, tables.options))
    return _rows(sheet, {role: [each.get(role, "") for each in listed] for role in header}, model)


def _rows(sheet: Sheet, columns: Mapping[str, list[str]], model: LMDP) -> list[Row]:
    if len(episodes := list(dict.fromkeys(columns.get("episode", ())))) > 1:
        raise InputError(
            f"{sheet.place(columns['episode'].index(episodes[1]))}: episode {shown(episodes[1])}"
            f" follows {shown(episodes[0])}; a history is one episode, as each has its own context"
        )
    paid = sheet.columns.get("reward", [""] * len(sheet))
    texts = [text for text in dict.fromkeys(paid) if not is_missing(text)]
    amounts = dict(zip(texts, sheet.distinct_numbers("reward", texts), strict=True))
    for row in np.flatnonzero(sheet.flags("done")).tolist():
        raise InputError(f"{sheet.place(row)}: the episode is done, so nothing is left to decide")
    rows = []
    for at in _in_time_order(sheet):
        with located(sheet.place(at)):
            cells = {name: column[at] for name, column in columns.items()}
            reward = Fraction(*amounts[paid[at]]) if paid[at] in amounts else None
            rows.append(_row(model, sheet.place(at), cells, reward))
    sheet.report_other_columns()
    return rows


def _in_time_order(sheet: Sheet) -> list[int]:
    found = times.time_order(sheet, np.zeros(len(sheet), np.int8))
    order = list(range(len(sheet))) if found is None else found.tolist()
    if not sheet.coded.keys() & times.SYNONYMS:
        for heading, column in sheet.words.items():
            if all(any(map(str.isdigit, text)) for text in column.texts):
                sheet.refuse_column(heading, "may give the order of the rows")
    if order and (counted := times.counted(sheet)):
        role, steps = counted
        for earlier, later in pairwise(order):
            if steps[later] != steps[earlier] + 1:
                raise InputError(
                    f"{sheet.place(later)}: step {steps[later]} follows step {steps[earlier]};"
                    " a history needs one row for each step"
                )
        if role == "step":
            _require_first_step(sheet.place(order[0]), steps[order[0]])
    return order


def _require_first_step(place: str, step: int) -> None:
    if step not in (0, 1):
        raise InputError(
            f"{place}: the history begins at step {step}, but the advice depends on all steps from"
            " the first; add them, or call the column 'year' if this row is the episode's start"
        )


def _row(model: LMDP, place: str, cells: Mapping[str, str], reward: Fraction | None) -> Row:
    def position(labels: Labels, name: str) -> int | None:
        text = cells.get(name, "")
        return None if is_missing(text) and text not in labels else labels.typed(text)

    if (state := position(model.states, "state")) is None:
        raise InputError("the state is empty")
    action, after = position(model.actions, "action"), position(model.states, "next_state")
    return Row(place, state, action, reward, after)
