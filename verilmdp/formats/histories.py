"""Read what has happened so far in one episode: an episode log that may end in a bare state."""

import logging
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from verilmdp.formats.episode_logs import COLUMNS, NOTHING, OUTCOME
from verilmdp.formats.grids import Source
from verilmdp.formats.json_values import as_list, read_document, with_keys
from verilmdp.formats.sheets import Sheet
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ratio

History = Source | Sequence[Mapping[str, object]]
"""A table or a frame, or the same rows as mappings, which a .json file may list."""

log = logging.getLogger(__name__)


class Row(NamedTuple):
    """Positions in the model's lists, and None for what was left empty."""

    place: str
    state: int
    action: int | None
    reward: Fraction | None
    next_state: int | None


def read_history(history: History, model: LMDP) -> list[Row]:
    if isinstance(history, str | PathLike) and Path(history).suffix.casefold() == ".json":
        return _from_mappings(as_list(read_document(history)), model)
    if isinstance(history, Sequence) and not isinstance(history, str):
        return _from_mappings(history, model)
    return _from_sheet(history, model)


def _from_mappings(history: Sequence[object], model: LMDP) -> list[Row]:
    rows = []
    for number, given in enumerate(history, 1):
        with located(place := f"row {number}"):
            if not isinstance(given, Mapping):
                raise InputError(f"expected a mapping, found {shown(given)}")
            fields = with_keys(dict(given), ["state"], COLUMNS)
            cells = {key: str(value) for key, value in fields.items() if value is not None}
            paid = cells.get("reward", "")
            rows.append(
                _row(model, place, cells, None if paid in NOTHING else Fraction(*ratio(paid)))
            )
    return rows


def _from_sheet(source: Source, model: LMDP) -> list[Row]:
    names = {**COLUMNS, "step": (*COLUMNS["step"], "year")}
    optional = ("episode", "step", *OUTCOME)
    sheet = Sheet(source, names, optional, may_be_empty=OUTCOME, may_have_no_rows=True)
    columns = {name: sheet.labels(name) for name in sheet.coded}
    if len(episodes := list(dict.fromkeys(columns.get("episode", ())))) > 1:
        raise InputError(
            f"{sheet.place(columns['episode'].index(episodes[1]))}: episode {shown(episodes[1])}"
            f" follows {shown(episodes[0])}; a history is one episode, as each has its own context"
        )
    paid = sheet.columns.get("reward", [""] * len(sheet))
    texts = [text for text in dict.fromkeys(paid) if text not in NOTHING]
    amounts = dict(zip(texts, sheet.distinct_numbers("reward", texts), strict=True))
    rows = []
    for at in _in_time_order(sheet):
        with located(sheet.place(at)):
            cells = {name: column[at] for name, column in columns.items()}
            reward = Fraction(*amounts[paid[at]]) if paid[at] in amounts else None
            rows.append(_row(model, sheet.place(at), cells, reward))
    sheet.report_other_columns()
    return rows


def _in_time_order(sheet: Sheet) -> list[int]:
    if "step" not in sheet.coded:
        return list(range(len(sheet)))
    steps = [Fraction(*number) for number in sheet.numbers("step")]
    order = sorted(range(len(steps)), key=steps.__getitem__)
    for earlier, later in pairwise(order):
        if steps[later] != steps[earlier] + 1:
            raise InputError(
                f"{sheet.place(later)}: step {steps[later]} follows step {steps[earlier]};"
                " a history needs one row for each step"
            )
    if steps and min(steps) not in (0, 1):
        log.warning("the history's step %s is taken to be the episode's first", min(steps))
    return order


def _row(model: LMDP, place: str, cells: Mapping[str, str], reward: Fraction | None) -> Row:
    def position(labels: Labels, name: str) -> int | None:
        text = cells.get(name, "")
        return None if text in NOTHING and text not in labels else labels.typed(text)

    if (state := position(model.states, "state")) is None:
        raise InputError("the state is empty")
    action, after = position(model.actions, "action"), position(model.states, "next_state")
    return Row(place, state, action, reward, after)
