"""Write a model as the multi-model table, with its start and its parameters in files beside it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from decimal import Context
from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np

from verilmdp.io.files import read_bytes
from verilmdp.io.models.side_files import file_beside
from verilmdp.io.models.unfolding import Unfolding
from verilmdp.io.tables.cells import as_text, quoted
from verilmdp.io.tables.grids import WORKBOOKS
from verilmdp.io.text import Texts, joined, spelled_exactly, texts
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices, owners
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import common_denominator, lowest_terms, spelled
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)
HEADER = ("idstatefrom", "idaction", "idstateto", "idoutcome", "probability", "reward")
END = "end"
LARGEST_EXACT_TOTAL = 10**40


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()


def model_as_tables(model: LMDP, path: Path) -> tuple[dict[Path, str], list[str]]:
    """The text of each file, the table last, and notes on what other programs may not read."""
    if is_side_file(path):
        raise InputError("that is the name of a file that completes a table; choose another")
    for labels in (model.states, model.actions, model.contexts):
        _require_readable(labels)
    table, criterion = _Table(model), model.criterion
    parameters = [("parameter", "value"), ("discount", spelled(criterion.discount))]
    parameters += [("horizon", str(criterion.horizon or "inf")), ("rewards", criterion.rewards)]
    beside = {"initial": csv_text(table.start()), "parameters": csv_text(parameters)}
    files = dict(zip(_places_beside(path, beside), beside.values(), strict=True))
    return {**files, path: table.text()}, table.notes


class _Table:
    """Where the rules or the terminal rewards depend on the step, it joins the state."""

    def __init__(self, model: LMDP) -> None:
        self.model, flat = model, Unfolding(model, has_rewards=True)
        self.has_clock = len(model.menu) > 1 or any(model.terminal)
        self.notes, self.flat = list(flat.notes()) if self.has_clock else [], flat
        states = np.arange(len(model.states))
        self.cells = flat.cells if self.has_clock else (0 * states, states)
        self.names = [*flat.describe(*self.cells), END] if self.has_clock else list(model.states)

    def _cell(self, layer: Indices | int, state: Indices) -> Indices:
        return self.flat.cell(layer, state) if self.has_clock else state

    def start(self) -> Iterator[Sequence[str]]:
        starts = self.model.initial
        differs = any(start != starts[0] for start in starts if start is not starts[0])
        if differs:
            self.notes.append("the start has a column of contexts, which others may not read")
        yield ["idstate", "probability", "idoutcome"][: 2 + differs]
        for context, start in zip(
            self.model.contexts, starts if differs else starts[:1], strict=False
        ):
            cells = self._cell(0, np.array([*start])).tolist()
            for cell, probability in zip(cells, _shares(start.values()), strict=True):
                yield [as_text(self.names[cell]), probability, as_text(context)][: 2 + differs]

    def text(self) -> str:
        model, has_prior = self.model.with_terminal_paid(), len(set(self.model.weights)) > 1
        if has_prior:
            self.notes.append("the weights are in a column 'prior', which others may not read")
        dynamics, (layer, state) = model.choices.plain(merges_states=False), self.cells
        choice_at = model.menu[model.schedule[layer], state]
        is_offered = (choice_at != UNAVAILABLE)[..., None].repeat(len(model.contexts), axis=2)
        cell, action, context = np.nonzero(is_offered)
        rows = (
            by[choice_at[cell, action], context] for by in (dynamics.transition, dynamics.pairing)
        )
        owner, entry, paid = dynamics.paired(*rows)
        to = self._cell(self.flat.after(layer)[cell[owner]], dynamics.transitions.column[entry])

        names, contexts = _fields(self.names), _fields(model.contexts)
        here = names[cell] + _fields(model.actions)[action]
        ends = texts(f",{prior}" * has_prior + "\r\n" for prior in _shares(model.weights))
        rewards = self._rewards(dynamics.values)[dynamics.rewards.column][paid]
        probabilities = _probabilities(dynamics.transitions)[entry]
        body = joined(
            here[owner],
            names[to],
            contexts[context[owner]],
            probabilities,
            rewards,
            ends[context[owner]],
        )
        if self.has_clock and not self.flat.is_infinite:
            body += joined(f"{END},{_fields(model.actions)[0]}{END},", contexts, "1,0", ends)
        return csv_text([[*HEADER, "prior"][: 6 + has_prior]]) + body

    def _rewards(self, values: Rationals) -> Texts:
        exact = spelled_exactly(values, lambda number: spelled(Fraction(*number)))
        rounded = spelled_exactly(values, lambda number: _number(Fraction(*number)))
        # Rounding must not hide a difference that the agent may see.
        if (rounded == exact).all() or len(set(rounded)) < len(rounded):
            return "," + exact
        self.notes.append("rewards that have no decimal are rounded to 17 digits")
        return "," + rounded


def _fields(labels: Iterable[str]) -> Texts:
    """Each with the comma that follows it."""
    return texts(quoted(as_text(label)) + "," for label in labels)


def _probabilities(rows: Rows) -> Texts:
    found, decimals = spelled_exactly(rows.weight, lambda _: ""), cache(_decimals)
    for row in np.unique(owners(rows.first)[rows.weight.codes > 0]).tolist():
        weights = lowest_terms([weight for _, weight in rows.exact(row)])
        found[rows.first[row] : rows.first[row + 1]] = decimals(weights)
    return found


def _require_readable(labels: Labels) -> None:
    for at, label in enumerate(labels):
        if not label or label != label.strip() or re.fullmatch(r"-?\d+\.00?|.*\0.*", label):
            raise InputError(f"{labels.named(at)} would be read from a table as another label")


def _shares(probabilities: Iterable[Fraction]) -> list[str]:
    return _decimals(tuple(common_denominator([p.as_integer_ratio() for p in probabilities])[0]))


def _decimals(weights: tuple[int, ...]) -> list[str]:
    """Decimals in exactly these proportions, so that dividing by their sum is exact."""
    total = sum(weights)
    if total > LARGEST_EXACT_TOTAL:
        return [_number(Fraction(weight, total)) for weight in weights]
    unit, wide = Context(16).divide(1, total), Context(60)
    return [format(wide.multiply(weight, unit).normalize(wide), "f") for weight in weights]


def _number(number: Fraction) -> str:
    """A decimal, as spreadsheets take "1/3" for a date: exact if it can be, or of 17 digits."""
    text = spelled(number)
    return repr(float(number)) if "/" in text and float(number) else text


def is_side_file(path: Path) -> bool:
    return path.stem.casefold().rpartition(".")[2] in ("initial", "parameters")


def _places_beside(table: Path, contents: dict[str, str]) -> list[Path]:
    """The usual names, unless using them would change what another table means."""
    if table.is_symlink():
        raise InputError("it is a link, and the table that it leads to has its own start")
    files = set(table.parent.iterdir())
    others = [f for f in files - {table} if f.suffix.casefold() in TABLES and not is_side_file(f)]

    def harm(name: str, place: Path) -> str | None:
        after = {*files, table, *places}
        if file_beside(table, name, after) != place:
            return f"{file_beside(table, name, after)} would be read in place of {place.name}"
        is_changed = not (place.is_file() and read_bytes(place) == contents[name].encode())
        is_own = table in files and file_beside(table, name, files) == place
        if is_changed and (place.is_symlink() or (place in files and not is_own and is_usual)):
            return f"{place.name} belongs to another table"
        for other in others:
            before = file_beside(other, name, files)
            if before != file_beside(other, name, after) or (
                is_changed and before and before.resolve() == place.resolve()
            ):
                return f"writing {place.name} would change what {other.name} reads"
        return None

    for is_usual in (True, False):
        places = [table.with_name(f"{table.stem}." * (not is_usual) + f"{n}.csv") for n in contents]
        if not (problem := next(filter(None, map(harm, contents, places, strict=True)), None)):
            return places
    raise InputError(f"{problem}; choose another name or folder")
