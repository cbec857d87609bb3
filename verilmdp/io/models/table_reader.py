"""Read the multi-model table: a row for each state, action, next state and context."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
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
from verilmdp.io.tables.columns import Column
from verilmdp.io.tables.grids import Source
from verilmdp.io.tables.headings import Roles, key_of, remedy
from verilmdp.io.tables.other_columns import varies_within
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import Tables
from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.episodes import ENDED, with_state
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Flags, Indices, distinct_rows, numbered
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO, Normalizer
from verilmdp.model.options import Options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows, distributions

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
    numeric=["probability", "reward"],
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
    besides = [each.worksheet for each in (start, parameters) if each and each.worksheet]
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
    sources = tuple(each.path.resolve() for each in (start, parameters) if each)
    return replace(model, beside=beside, sources=sources)


def unfinished_mark(table: Path) -> Path:
    return table.parent / f".{table.name[:50]}.unfinished"


def _look_alikes(sheet: Sheet) -> str:
    """A hint for when one label, typed in two ways, may be the cause of an error."""
    for names in (("state", "next_state"), ("action",), ("context",)):
        labels = dict.fromkeys(
            t for name in names if name in sheet.coded for t in sheet.coded[name].texts
        )
        for one, other, *_ in look_alikes(labels):
            return f" (note that {shown(one)} and {shown(other)} are different labels)"
    return ""


class _Rows:
    """An outcome that is `done` leads to one more state, which stays and pays 0."""

    def __init__(self, sheet: Sheet) -> None:
        if "step" in sheet.coded:
            raise InputError("the table has a step column; rules that depend on the step need JSON")
        limits.require_size("outcomes", len(sheet), limits.OUTCOMES)
        self.sheet, owners, self._is_done = sheet, _owners(sheet), sheet.flags("done")
        sources, targets, taken = map(sheet.coded_labels, ("state", "next_state", "action"))
        has_end = bool(self._is_done.any())
        reached = targets.rows(~self._is_done) if has_end else targets
        self.named = in_order("state", sources.texts + reached.texts)
        self.states = with_state(self.named, ENDED) if has_end else self.named
        self.actions, self.contexts = (
            in_order("action", taken.texts),
            in_order("context", owners.texts),
        )
        self.state, self.action = sources.positions(self.states), taken.positions(self.actions)
        self.context, self.next_state = (
            owners.positions(self.contexts),
            np.full(len(sheet), len(self.named), np.int32),
        )
        self.next_state[~self._is_done] = reached.positions(self.named)

    def _describe(self, row: int) -> str:
        labels = self.contexts, self.states, self.actions
        names = map(
            Labels.named,
            labels,
            (self.context[row], self.state[row], self.action[row]),
            strict=True,
        )
        return f" ({', '.join(names)})"

    def _place(self, is_meant: Flags) -> str:
        sheet, rows = self.sheet, np.flatnonzero(is_meant)
        lines = ", ".join(map(str, sheet.lines[rows[:6]])) + ", ..." * (len(rows) > 6)
        return f"{sheet.unit}{'s' * (len(rows) > 1)} {lines}{self._describe(int(rows[0]))}"

    def rules(self, normalizer: Normalizer) -> Rules:
        sheet, width, contexts = self.sheet, len(self.actions), len(self.contexts)
        probabilities, rewards = (
            sheet.numbers(each, self._describe) for each in ("probability", "reward")
        )
        if key_of(sheet.headings["probability"]) in COUNTS:
            normalizer = Normalizer(always=True)
        pairs, row = numbered(self.state * np.int64(width) + self.action, len(self.states) * width)
        row = row * contexts + self.context
        self._require_no_unread_context(row, probabilities)
        self._require_all_contexts(row, count := len(pairs) * contexts)
        transitions, kept = distributions(
            row,
            self.next_state,
            probabilities,
            count,
            normalizer,
            lambda at: self._place(row == at),
            sheet.place,
        )
        rewards, by_choice = rewards[kept], np.arange(count).reshape(-1, contexts)
        if (end := len(self.named)) < len(self.states):
            transitions = transitions.followed_by(Rows.single(np.array([end])))
            rewards = Rationals.joined([rewards, Rationals.of([ZERO])])
            pairs, by_choice = (
                np.append(pairs, end * width),
                np.vstack([by_choice, [count] * contexts]),
            )
        return Rules.at_all_steps(
            Dynamics.paying(transitions, rewards, by_choice), *np.divmod(pairs, width)
        )

    def _require_all_contexts(self, row: Indices, count: int) -> None:
        if len(present := numbered(row, count)[0]) < count:
            missing = int(np.append(present != np.arange(len(present)), True).argmax())
            choice, context = divmod(missing, len(self.contexts))
            other = row[(row // len(self.contexts) == choice).argmax()]
            raise InputError(
                f"{self._place(row == other)}: this state and action have no row for"
                f" {self.contexts.named(context)}; an action needs rows in all contexts or none"
            )

    def _require_no_unread_context(self, row: Indices, probabilities: Rationals) -> None:
        """Where probabilities sum to too much, another column may tell apart several models."""
        if not (unread := self.sheet.words | self.sheet.notes):
            return
        group = distinct_rows(row)[1]
        if (is_over := (np.bincount(group, probabilities.floats) > 1.5)[group]).any():
            outcome = distinct_rows(group, self.next_state)[1]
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

    def prior(self, normalizer: Normalizer) -> Sequence[Fraction] | None:
        if "prior" not in (sheet := self.sheet).coded:
            return None
        probabilities, first_row = sheet.numbers("prior"), distinct_rows(self.context)[0]
        value = probabilities.distinct()[1]
        for row in np.flatnonzero(value != value[first_row][self.context])[:1].tolist():
            raise InputError(
                f"{sheet.place(row)}: {self.contexts.named(self.context[row])} has another prior"
                f" in {sheet.place(first_row[self.context[row]])}."
                f" {remedy(sheet.headings['prior'])}"
            )
        place = f"the priors in the column {shown(sheet.headings['prior'])}"
        return normalizer.fractions(probabilities.ratios(first_row), lambda: place)


def _owners(sheet: Sheet) -> Column:
    """[row] its context."""
    if "context" in sheet.coded and (
        len(sheet.coded["context"].texts) > 1
        or key_of(sheet.headings["context"]) not in ROLES.synonyms["context"]
    ):
        return sheet.coded_labels("context")
    return sheet.origin if len(sheet.grids) > 1 else Column(["0"], sheet.origin.codes)
