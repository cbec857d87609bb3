"""Write a model as the multi-model table, with its start and its parameters in files beside it."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Context
from fractions import Fraction
from functools import cache
from pathlib import Path

from verilmdp.io.files import read_bytes
from verilmdp.io.models.side_files import file_beside
from verilmdp.io.models.unfolding import Unfolding
from verilmdp.io.tables.cells import as_text
from verilmdp.io.tables.grids import WORKBOOKS
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Law
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO, Ratio, common_denominator, spelled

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
    return {**files, path: csv_text(table.rows())}, table.notes


class _Table:
    """Where the rules or the terminal rewards depend on the step, it joins the state."""

    def __init__(self, model: LMDP) -> None:
        self.model, self.flat = model, Unfolding(model, has_rewards=True)
        self.has_clock = len(model.menu) > 1 or any(model.terminal)
        self.notes = list(self.flat.notes()) if self.has_clock else []
        self.cells = [(0, state) for state in range(len(model.states))]
        labels = list(model.states)
        if self.has_clock:
            self.cells = self.flat.cells
            labels = [self.flat.describe(state, layer) for layer, state in self.cells]
        self.name = dict(zip(self.cells, map(as_text, labels), strict=True))
        self.contexts = list(map(as_text, model.contexts))

    def start(self) -> Iterator[Sequence[str]]:
        starts = self.model.initial
        differs = any(start != starts[0] for start in starts)
        if differs:
            self.notes.append("the start has a column of contexts, which others may not read")
        yield ["idstate", "probability", "idoutcome"][: 2 + differs]
        for context, start in zip(self.contexts, starts if differs else starts[:1], strict=False):
            for state, chance in zip(start, _shares(start.values()), strict=True):
                yield [self.name[0, state], chance, context][: 2 + differs]

    def rows(self) -> Iterator[Sequence[str]]:
        model, has_prior = self.model, len(set(self.model.weights)) > 1
        if has_prior:
            self.notes.append("the weights are in a column 'prior', which others may not read")
        laws = list(self._laws())
        rewards = self._spelling({paid for *_, law in laws for paid in law.rewards})
        actions, priors = list(map(as_text, model.actions)), _shares(model.weights)
        yield [*HEADER, "prior"][: 6 + has_prior]
        decimals = cache(_decimals)
        for state, action, m, targets, law in laws:
            for to, paid, p in zip(targets, law.rewards, decimals(law.weights), strict=True):
                row = [state, actions[action], to, self.contexts[m], p, rewards[paid], priors[m]]
                yield row[: 6 + has_prior]

    def _laws(self) -> Iterator[tuple[str, int, int, list[str], Law]]:
        """By state, action and context: the next states' names, and the law."""
        model, flat = self.model, self.flat
        for layer, state in self.cells:
            after = flat.after(layer) if self.has_clock else 0
            for action, choice in flat.menu(layer, state).items():
                for context, law in enumerate(model.choices[choice]):
                    if after < flat.layers:
                        paying, targets = law, [self.name[after, to] for to in law.next_states]
                    else:
                        paying = self._with_terminal(law, context)
                        targets = [END] * len(paying.weights)
                    yield self.name[layer, state], action, context, targets, paying
        if self.has_clock and not flat.is_endless:
            for context in range(len(self.contexts)):
                yield END, 0, context, [END], Law.of([(0, ZERO, 1)])

    def _with_terminal(self, law: Law, context: int) -> Law:
        discount, final = self.model.criterion.discount, self.model.terminal[context]
        return Law.of(
            (0, (Fraction(*paid) + discount * final.get(to, 0)).as_integer_ratio(), weight)
            for to, paid, weight in zip(*law, strict=True)
        )

    def _spelling(self, rewards: Collection[Ratio]) -> dict[Ratio, str]:
        exact = {reward: spelled(Fraction(*reward)) for reward in rewards}
        rounded = {reward: _number(Fraction(*reward)) for reward in rewards}
        # Rounding must not hide a difference that the agent may see.
        if rounded == exact or len(set(rounded.values())) < len(rounded):
            return exact
        self.notes.append("rewards that have no decimal are rounded to 17 digits")
        return rounded


def _require_readable(labels: Labels) -> None:
    for at, label in enumerate(labels):
        if not label or label != label.strip() or re.fullmatch(r"-?\d+\.00?|.*\0.*", label):
            raise InputError(f"{labels.named(at)} would be read from a table as another label")


def _shares(chances: Iterable[Fraction]) -> list[str]:
    return _decimals(tuple(common_denominator([p.as_integer_ratio() for p in chances])[0]))


def _decimals(weights: tuple[int, ...]) -> list[str]:
    """Decimals in exactly these proportions, so that dividing by their sum restores the law."""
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


def _places_beside(table: Path, texts: dict[str, str]) -> list[Path]:
    """The usual names, unless using them would change what another table means."""
    if table.is_symlink():
        raise InputError("it is a link, and the table that it leads to has its own start")
    files = set(table.parent.iterdir())
    others = [f for f in files - {table} if f.suffix.casefold() in TABLES and not is_side_file(f)]

    def harm(name: str, place: Path) -> str | None:
        after = {*files, table, *places}
        if file_beside(table, name, after) != place:
            return f"{file_beside(table, name, after)} would be read in place of {place.name}"
        is_changed = not (place.is_file() and read_bytes(place) == texts[name].encode())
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
        places = [table.with_name(f"{table.stem}." * (not is_usual) + f"{n}.csv") for n in texts]
        if not (problem := next(filter(None, map(harm, texts, places, strict=True)), None)):
            return places
    raise InputError(f"{problem}; choose another name or folder")
