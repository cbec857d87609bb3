"""Read the multi-model table: a row for each state, action, next state and context."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from os import PathLike
from os.path import lexists
from pathlib import Path

import numpy as np

from verilmdp.io.models import start_file
from verilmdp.io.models.side_files import (
    SHEET_NAMES,
    SideTable,
    read_parameters,
    require_no_setting_in_title,
    side_table,
)
from verilmdp.io.tables.cells import in_order, look_alikes
from verilmdp.io.tables.grids import Source
from verilmdp.io.tables.headings import Roles, key_of, remedy
from verilmdp.io.tables.other_columns import varies_within
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import Tables
from verilmdp.model import limits
from verilmdp.model.episodes import ENDED, with_state
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import ZERO, Normalizer, Ratio, probability
from verilmdp.model.options import Options

COUNTS = ("count", "counts", "frequency", "freq")
ROLES = Roles(
    {
        "state": ("idstatefrom", "state"),
        "action": ("idaction", "action"),
        "next_state": ("idstateto", "nextstate"),
        "context": ("idoutcome", "context"),
        "probability": ("probability", "prob"),
        "reward": ("reward",),
        "step": ("step", "idstep"),
        "prior": ("prior",),
    },
    {
        "context": start_file.ROLES.synonyms["context"],
        "probability": COUNTS,
        "prior": ("weight", "weights", "contextweight", "modelweight", "priorweight"),
        "done": ("done", "terminated", "isdone"),
    },
    optional=["context", "step", "prior"],
    may_be_empty=["done"],
)


def read_table(
    path: Source, options: Options, recorded: Options, tables: Tables, normalizer: Normalizer
) -> LMDP:
    """`recorded` stands in for initial.csv and parameters.csv where they are not beside it."""
    if isinstance(path, str | PathLike) and lexists(mark := unfinished_mark(Path(path))):
        raise InputError(
            "it may not match the files beside it, as their writer was killed while it renamed"
            f" them; write the model again, or remove {mark.name}"
        )
    start, parameters = (side_table(path, name, tables) for name in SHEET_NAMES)
    besides = [own.worksheet for own in (start, parameters) if own and own.worksheet]
    sheet = tables.sheet(path, ROLES, several=True, besides=besides)
    try:
        rows = _Rows(sheet)
        rules = rows.rules(normalizer)
        beside = (read_parameters(parameters, tables) if parameters else Options()).over(recorded)
        initial = None
        if start and options.initial is None:
            beside, initial = rows.start(start, beside, tables, normalizer)
        settings = options.over(beside)
        if settings.initial == "uniform":
            settings = replace(settings, initial=rows.uniform_start())
        for grid in () if tables.options.lenient else sheet.grids:
            require_no_setting_in_title(grid, settings)
        model = assemble(
            rows.states,
            rows.actions,
            rows.contexts,
            weights=rows.prior(normalizer),
            initial=initial,
            rules=rules,
            settings=settings,
        )
    except InputError as error:
        raise InputError(f"{error}{_look_alikes(sheet)}") from None
    sheet.report_other_columns()
    sources = tuple(own.path.resolve() for own in (start, parameters) if own)
    return replace(model, beside=beside, sources=sources)


def unfinished_mark(table: Path) -> Path:
    return table.parent / f".{table.name[:50]}.unfinished"


def _look_alikes(sheet: Sheet) -> str:
    """A hint for when one label, typed in two ways, may be the cause of an error."""
    for names in (("state", "next_state"), ("action",), ("context",)):
        labels = dict.fromkeys(cell for name in names for cell in sheet.columns.get(name, ()))
        for one, other, *_ in look_alikes(labels):
            return f" (note that {shown(one)} and {shown(other)} are different labels)"
    return ""


class _Rows:
    """An outcome that is `done` leads to one more state, which stays and pays 0."""

    def __init__(self, sheet: Sheet) -> None:
        if "step" in sheet.coded:
            raise InputError("the table has a step column; rules that depend on the step need JSON")
        limits.require_size("outcomes", len(sheet), limits.OUTCOMES)
        self.sheet, self.owners = sheet, _owners(sheet)
        sources, targets, taken = map(sheet.labels, ("state", "next_state", "action"))
        is_done = sheet.flags("done").tolist()
        reached = [to for to, done in zip(targets, is_done, strict=True) if not done]
        self.named = in_order("state", sources + reached)
        self.states = with_state(self.named, ENDED) if any(is_done) else self.named
        self.actions, self.contexts = in_order("action", taken), in_order("context", self.owners)
        self.next_states = [
            len(self.named) if done else self.named.position(to)
            for to, done in zip(targets, is_done, strict=True)
        ]
        self.keys = list(
            zip(
                map(self.states.position, sources),
                map(self.actions.position, taken),
                map(self.contexts.position, self.owners),
                strict=True,
            )
        )

    def _describe(self, row: int) -> str:
        state, action, context = self.keys[row]
        names = self.contexts.named(context), self.states.named(state), self.actions.named(action)
        return f" ({', '.join(names)})"

    def _place(self, rows: list[int]) -> str:
        sheet = self.sheet
        lines = ", ".join(str(sheet.lines[row]) for row in rows[:6]) + ", ..." * (len(rows) > 6)
        return f"{sheet.unit}{'s' * (len(rows) > 1)} {lines}{self._describe(rows[0])}"

    def rules(self, normalizer: Normalizer) -> dict[tuple[int, int], Choice]:
        sheet = self.sheet
        chances = sheet.numbers("probability", probability, self._describe)
        rewards = sheet.numbers("reward", describe=self._describe)
        if key_of(sheet.headings["probability"]) in COUNTS:
            normalizer = Normalizer(always=True)
        self._require_no_unread_context(chances)
        grouped: dict[tuple[int, int], dict[int, list[int]]] = {}
        for row, (state, action, context) in enumerate(self.keys):
            grouped.setdefault((state, action), {}).setdefault(context, []).append(row)

        rules: dict[tuple[int, int], Choice] = {}
        for pair, by_context in sorted(grouped.items()):
            laws = []
            for context in range(len(self.contexts)):
                if (rows := by_context.get(context)) is None:
                    raise InputError(
                        f"{self._place(next(iter(by_context.values())))}: this state and action"
                        f" have no row for {self.contexts.named(context)}; an action needs rows"
                        " in all contexts or none"
                    )
                weights = normalizer.weights([chances[r] for r in rows], partial(self._place, rows))
                pairs = zip(rows, weights, strict=True)
                laws.append(Law.of([(self.next_states[r], rewards[r], w) for r, w in pairs]))
            rules[pair] = tuple(laws)
        if (end := len(self.named)) < len(self.states):
            rules[end, 0] = (Law.of([(end, ZERO, 1)]),) * len(self.contexts)
        return rules

    def _require_no_unread_context(self, chances: Sequence[Ratio]) -> None:
        """Where probabilities sum to too much, another column may tell apart several models."""
        if not (unread := self.sheet.words | self.sheet.notes):
            return
        sizes = len(self.states), len(self.actions), len(self.contexts)
        flat = np.ravel_multi_index(tuple(np.array(self.keys).T), sizes)
        group = np.unique(flat, return_inverse=True)[1]
        is_over = (np.bincount(group, [above / below for above, below in chances]) > 1.5)[group]
        outcome = np.unique(group * sizes[0] + self.next_states, return_inverse=True)[1]
        for heading, column in unread.items():
            if (is_over & varies_within(outcome, column)).any():
                self.sheet.refuse_column(heading, "may tell contexts apart")

    def uniform_start(self) -> dict[str, Fraction]:
        return dict.fromkeys(self.named, Fraction(1, len(self.named)))

    def start(
        self, table: SideTable, beside: Options, tables: Tables, normalizer: Normalizer
    ) -> tuple[Options, list[dict[int, Fraction]] | None]:
        """A start for all contexts joins `beside`; starts by context are given with it."""
        with located(table.path):
            sheet = table.open(tables, start_file.ROLES)
            starts = start_file.starts_in(sheet, str(table.path), normalizer)
            by_context = None if None in starts else self._by_context(starts)
        return replace(beside, initial=starts.get(None)), by_context

    def _by_context(
        self, starts: Mapping[str | None, start_file.Start]
    ) -> list[dict[int, Fraction]]:
        given = {
            self.contexts.position(context): {self.states.position(s): p for s, p in start.items()}
            for context, start in starts.items()
        }
        if missing := set(range(len(self.contexts))) - given.keys():
            raise InputError(f"{self.contexts.named(min(missing))} has no start")
        return [given[context] for context in range(len(self.contexts))]

    def prior(self, normalizer: Normalizer) -> Sequence[Fraction]:
        sheet, contexts = self.sheet, self.contexts
        if "prior" not in sheet.coded:
            return [Fraction(1, len(contexts))] * len(contexts)
        chances, first_row = sheet.numbers("prior", probability), dict[str, int]()
        for row, context in enumerate(self.owners):
            if chances[first := first_row.setdefault(context, row)] != chances[row]:
                raise InputError(
                    f"{sheet.place(row)}: context {shown(context)} has another prior"
                    f" in {sheet.place(first)}. {remedy(sheet.headings['prior'])}"
                )
        place = f"the priors in the column {shown(sheet.headings['prior'])}"
        return normalizer.fractions([chances[first_row[m]] for m in contexts], lambda: place)


def _owners(sheet: Sheet) -> list[str]:
    """[row] its context."""
    if "context" in sheet.coded and (
        len(sheet.coded["context"].texts) > 1
        or key_of(sheet.headings["context"]) not in ROLES.synonyms["context"]
    ):
        return sheet.labels("context")
    return sheet.origin.cells() if len(sheet.grids) > 1 else ["0"] * len(sheet)
