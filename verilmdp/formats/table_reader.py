"""Read the multi-model table: a row for each state, action, next state and context."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from os import PathLike
from os.path import lexists
from pathlib import Path

from verilmdp.formats.files import FilePath
from verilmdp.formats.grids import Source
from verilmdp.formats.sheets import Sheet, in_order, look_alikes
from verilmdp.formats.start_file import Start, read_starts
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import Normalizer, probability
from verilmdp.model.options import Options, parse_options

COLUMNS = {
    "state": ("idstatefrom", "state"),
    "action": ("idaction", "action"),
    "next_state": ("idstateto", "nextstate"),
    "context": ("idoutcome", "context"),
    "probability": ("probability", "prob"),
    "reward": ("reward",),
    "step": ("step", "idstep"),
    "prior": ("prior",),
}
PARAMETERS = ("discount", "horizon", "rewards")

log = logging.getLogger(__name__)


def read_table(path: Source, options: Options, recorded: Options, normalizer: Normalizer) -> LMDP:
    """`recorded` stands in for initial.csv and parameters.csv where they are not beside it."""
    if isinstance(path, str | PathLike) and lexists(mark := unfinished_mark(Path(path))):
        raise InputError(
            "it may not match the files beside it, as their writer was killed while it renamed"
            f" them; write the model again, or remove {mark.name}"
        )
    sheet = Sheet(path, COLUMNS, optional=["context", "step", "prior"])
    try:
        return _model(path, sheet, options, recorded, normalizer)
    except InputError as error:
        raise InputError(f"{error}{_look_alikes(sheet)}") from None


def unfinished_mark(table: Path) -> Path:
    return table.parent / f".{table.name[:50]}.unfinished"


def _look_alikes(sheet: Sheet) -> str:
    """A hint for when one label, typed in two ways, may be the cause of an error."""
    for names in (("state", "next_state"), ("action",), ("context",)):
        labels = dict.fromkeys(cell for name in names for cell in sheet.columns.get(name, ()))
        if pair := look_alikes(labels):
            return f" (note that {shown(pair[0])} and {shown(pair[1])} are different labels)"
    return ""


def _model(
    path: Source, sheet: Sheet, options: Options, recorded: Options, normalizer: Normalizer
) -> LMDP:
    if "step" in sheet.columns:
        raise InputError("the table has a step column; rules that depend on the step need JSON")
    limits.require_size("outcomes", len(sheet.lines), limits.OUTCOMES)
    sources, targets, taken = map(sheet.labels, ("state", "next_state", "action"))
    owners = sheet.labels("context") if "context" in sheet.columns else ["0"] * len(taken)
    states = in_order("state", sources + targets)
    actions, contexts = in_order("action", taken), in_order("context", owners)
    keys = list(
        zip(
            map(states.position, sources),
            map(actions.position, taken),
            map(contexts.position, owners),
            strict=True,
        )
    )

    def describe(row: int) -> str:
        state, action, context = keys[row]
        return f" ({contexts.named(context)}, {states.named(state)}, {actions.named(action)})"

    def place(rows: list[int]) -> str:
        lines = ", ".join(str(sheet.lines[row]) for row in rows[:6]) + ", ..." * (len(rows) > 6)
        return f"{sheet.unit}{'s' * (len(rows) > 1)} {lines}{describe(rows[0])}"

    chances = sheet.numbers("probability", probability, describe)
    rewards = sheet.numbers("reward", describe=describe)
    next_states = list(map(states.position, targets))
    grouped: dict[tuple[int, int], dict[int, list[int]]] = {}
    for row, (state, action, context) in enumerate(keys):
        grouped.setdefault((state, action), {}).setdefault(context, []).append(row)

    rules: dict[tuple[int, int], Choice] = {}
    for pair, by_context in sorted(grouped.items()):
        laws = []
        for context in range(len(contexts)):
            rows = by_context.get(context)
            if rows is None:
                raise InputError(
                    f"{place(next(iter(by_context.values())))}: this state and action have no row"
                    f" for {contexts.named(context)}; an action needs rows in all contexts or none"
                )
            weights = normalizer.weights([chances[row] for row in rows], partial(place, rows))
            laws.append(
                Law.of(
                    [(next_states[r], rewards[r], w) for r, w in zip(rows, weights, strict=True)]
                )
            )
        rules[pair] = tuple(laws)

    start, parameters = (
        file_beside(path, name) if isinstance(path, str | PathLike) else None
        for name in ("initial", "parameters")
    )
    beside = _read_parameters(parameters) if parameters else Options()
    starts = read_starts(start, normalizer) if start and options.initial is None else {}
    beside = beside.over(recorded)
    if starts:
        beside = replace(beside, initial=starts.get(None))
    settings = options.over(beside)
    initial = [dict.fromkeys(range(len(states)), Fraction(1, len(states)))] * len(contexts)
    if starts and None not in starts:
        with located(start):
            initial = _by_context(starts, states, contexts)
    model = assemble(
        states,
        actions,
        contexts,
        weights=_prior(sheet, contexts, owners, normalizer),
        initial=initial,
        rules=rules,
        settings=settings,
    )
    sheet.report_other_columns()
    if settings.initial is None and not starts:
        log.warning("no initial.csv beside the table and no --initial: the start is uniform")
    return replace(
        model, beside=beside, sources=tuple(f.resolve() for f in (start, parameters) if f)
    )


def _by_context(
    starts: Mapping[str | None, Start], states: Labels, contexts: Labels
) -> list[dict[int, Fraction]]:
    given = {
        contexts.position(context): {states.position(state): p for state, p in start.items()}
        for context, start in starts.items()
    }
    if missing := set(range(len(contexts))) - given.keys():
        raise InputError(f"{contexts.named(min(missing))} has no start")
    return [given[context] for context in range(len(contexts))]


def _prior(
    sheet: Sheet, contexts: Labels, owners: list[str], normalizer: Normalizer
) -> Sequence[Fraction]:
    if "prior" not in sheet.columns:
        return [Fraction(1, len(contexts))] * len(contexts)
    chances, first_row = sheet.numbers("prior", probability), dict[str, int]()
    for row, context in enumerate(owners):
        if chances[first := first_row.setdefault(context, row)] != chances[row]:
            raise InputError(
                f"{sheet.place(row)}: context {shown(context)} has another prior"
                f" in {sheet.place(first)}"
            )
    return normalizer.fractions([chances[first_row[m]] for m in contexts], lambda: "the priors")


def file_beside(table: FilePath, name: str) -> Path | None:
    """Such as initial.csv, in any case or as a workbook. X.csv prefers its own X.initial.csv."""
    table = Path(table)
    files = {file.name.casefold(): file for file in sorted(table.parent.glob("*"))}
    own = [f"{table.stem.casefold()}.{name}.csv"] * (table.suffix.casefold() == ".csv")
    return next((files[key] for key in (*own, f"{name}.csv", f"{name}.xlsx") if key in files), None)


def _read_parameters(path: Path) -> Options:
    with located(path):
        sheet = Sheet(path, {"parameter": ("parameter", "name"), "value": ("value",)})
        values: dict[str, str] = {}
        for line, given, value in zip(
            sheet.lines, sheet.columns["parameter"], sheet.columns["value"], strict=True
        ):
            name = given.casefold()
            if name not in PARAMETERS:
                raise unknown("parameter", given, PARAMETERS).at(f"line {line}")
            if name in values:
                raise InputError(f"line {line}: the {name} is given twice")
            values[name] = value
        # A discount is at most 1, so a comma in it can only be a decimal mark.
        discount = values["discount"].replace(",", ".") if "discount" in values else None
        return parse_options(values.get("horizon"), discount, values.get("rewards"))
