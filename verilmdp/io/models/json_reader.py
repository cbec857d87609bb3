"""Read a model in our JSON format, where the last matching rule wins."""

import logging
from fractions import Fraction
from math import prod
from typing import Any

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.json_values import (
    as_flag,
    as_label,
    as_list,
    as_object,
    read_document,
    require_format,
    with_keys,
)
from verilmdp.io.models.json_rules import Section
from verilmdp.io.models.patterns import ANY, NO_RULE, Patterns
from verilmdp.model import limits
from verilmdp.model.assembly import ANY_STEP, Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.goals import parse_labels
from verilmdp.model.indexing import Indices, distinct, distinct_rows
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO, Normalizer, ratio
from verilmdp.model.options import GOAL_KEYS, Options, parse_options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

FORMAT = "verilmdp-model/2"
FIRST_FORMAT = "verilmdp-model/1"
"""The same, but a rule that never applies is allowed."""

log = logging.getLogger(__name__)


def read_json(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    document = read_document(path)
    require_format(document, FORMAT, FIRST_FORMAT)
    required = ("format", "states", "actions", "contexts", "transitions")
    optional: tuple[str, ...] = (
        "horizon",
        "discount",
        "rewards_observed",
        "initial",
        "rewards",
        "terminal",
    )
    optional = (*optional, "labels", *GOAL_KEYS)
    return _Reader(with_keys(document, required, optional), options, normalizer).model()


class _Reader:
    def __init__(self, document: dict[str, Any], options: Options, normalizer: Normalizer) -> None:
        self.document = document
        self.normalizer = normalizer
        with located("rewards_observed"):
            observed = document.get("rewards_observed")
            rewards = None if observed is None else "observed" if as_flag(observed) else "hidden"
        asked = {key: document.get(key) for key in GOAL_KEYS}
        given = document.get("horizon"), document.get("discount"), rewards
        self.in_file = parse_options(*given, None, False, **asked)
        self.settings = options.over(self.in_file)
        with located("states"):
            self.states = Labels("state", map(as_label, as_list(document["states"])))
        with located("actions"):
            self.actions = Labels("action", map(as_label, as_list(document["actions"])))
        with located("contexts"):
            self.contexts = Labels("context", as_object(document["contexts"]))
        context, state = {"context": self.contexts.position}, {"state": self.states.position}
        keys = context | {"step": self._step} | state | {"action": self.actions.position}
        self.transitions = Section(document, "transitions", "next", keys)
        self.moves = self.transitions.over_states(self.states, normalizer)
        self.rewards = Section(document, "rewards", "value", keys | {"to": self.states.position})
        self.pays, self.values = self.rewards.over_numbers(normalizer)
        self.initial = Section(document, "initial", "states", context)
        self.terminal = Section(document, "terminal", "value", context | state)

    def model(self) -> LMDP:
        model = assemble(
            self.states,
            self.actions,
            self.contexts,
            weights=self._prior(),
            rules=self._rules(),
            initial=self._starts(),
            terminal=self._terminal_rewards(),
            settings=self.settings,
            labels=parse_labels(self.document.get("labels", {}), self.states, self.contexts),
        )
        self._report_idle_rules()
        return model

    def _report_idle_rules(self) -> None:
        sections = self.transitions, self.rewards, self.initial, self.terminal
        idle = [(section, rule) for section in sections for rule in section.idle_rules().tolist()]
        if not idle:
            return
        section, rule = idle[0]
        cause = "it matches no possible transition"
        if later := section.overriding(rule) + 1:
            cause = f"the last rule that matches wins, and later ones such as rule {later} cover it"
        problem = f"{section.name}, rule {rule + 1} never applies: {cause}"
        problem += f" ({len(idle) - 1} more never apply)" * (len(idle) > 1)
        if self.document["format"] == FORMAT:
            raise InputError(f"{problem}; " + "move it down or " * bool(later) + "remove it")
        log.warning("%s", problem)

    def _step(self, text: str) -> int:
        step, denominator = ratio(text)
        if denominator != 1 or step < 1:
            raise InputError(f"steps are integers that count from 1, found {text}")
        limits.require_size("steps", step, limits.HORIZON)
        horizons = [h for h in (self.in_file.horizon, self.settings.horizon) if h is not None]
        if horizons and all(h != "inf" and step > h for h in horizons):
            raise InputError(f"step {step} is past the horizon, {self.settings.horizon}")
        return step

    def _prior(self) -> tuple[Fraction, ...]:
        def place(at: int) -> str:
            return f"contexts, entry {shown(self.contexts[at])}"

        weights = Rationals.read(list(self.document["contexts"].values()), place)
        with located("contexts"):
            return self.normalizer.fractions(
                weights.as_probabilities(place).ratios(), lambda: "contexts"
            )

    def _covered(self) -> tuple[Indices, Indices, Indices, bool]:
        """Each step, state and action that some rule names, and whether every step has rules."""
        general = self.transitions.places[:, 1:4]
        places = np.vstack([general, self.rewards.places[self.rewards.places[:, 1] != ANY, 1:4]])
        steps, stage = distinct(np.append(ANY_STEP, places[:, 0].clip(ANY_STEP)))
        shape = len(steps), len(self.states), len(self.actions)
        limits.require_size(
            "states times actions times distinct steps", prod(shape), limits.TABLE_ENTRIES
        )
        # One more position on each axis stands for the wildcard.
        is_named = np.zeros((len(steps), shape[1] + 1, shape[2] + 1), bool)
        is_named[stage[1:], places[:, 1], places[:, 2]] = True
        is_named = is_named[:, :-1] | is_named[:, -1:]
        is_named = is_named[:, :, :-1] | is_named[:, :, -1:]
        horizon = self.settings.horizon
        all_named = isinstance(horizon, int) and int((steps <= horizon).sum()) > horizon
        is_named |= is_named[0] & all_named
        size = int(is_named.sum()) * len(self.contexts)
        limits.require_size("states times actions times contexts", size, limits.SPELLED_OUT)
        stage, state, action = np.nonzero(is_named)
        return steps[stage], state, action, all_named

    def _rules(self) -> Rules:
        step, state, action, all_named = self._covered()
        is_shared = not (self.transitions.selects("context") or self.rewards.selects("context"))
        width = 1 if is_shared else len(self.contexts)
        query = [
            np.tile(np.arange(width), len(step)),
            *(c.repeat(width) for c in (step, state, action)),
        ]
        has_rule = (row := self.transitions.winners(query)).reshape(-1, width) != NO_RULE
        # Where every step has rules of its own, the general ones need not be complete.
        is_kept, is_needed = has_rule.all(axis=1), (step != ANY_STEP) | (not all_named)
        for at in np.flatnonzero(has_rule.any(axis=1) & ~is_kept & is_needed).tolist():
            when = "" if step[at] == ANY_STEP else f" at step {step[at]}"
            raise InputError(
                f"transitions: {self.actions.named(action[at])} in"
                f" {self.states.named(state[at])}{when}"
                f" has a rule for {self.contexts.named(int(has_rule[at].argmax()))}"
                f" but none for {self.contexts.named(int(has_rule[at].argmin()))}"
            )
        pairing, asked = np.zeros_like(row), has_rule.ravel()
        pairings, pairing[asked] = self._pairings([each[asked] for each in query], row[asked])
        is_kept &= is_needed
        shape = int(is_kept.sum()), len(self.contexts)
        by_choice = (
            np.broadcast_to(each.reshape(-1, width)[is_kept], shape) for each in (row, pairing)
        )
        # One more row pays 0, where no rule applies.
        pays = self.pays.followed_by(Rows.single(np.array([len(self.values)])))
        values = Rationals.joined([self.values, Rationals.of([ZERO])])
        dynamics = Dynamics(self.moves, pays, values, pairings, *by_choice)
        return Rules(dynamics, step[is_kept], state[is_kept], action[is_kept], np.arange(shape[0]))

    def _pairings(self, query: list[Indices], row: Indices) -> tuple[Rows, Indices]:
        """The reward rules for these transition rows. A wildcard is worked out once."""
        matched = Patterns(self.rewards.places[:, :4]).last_by_pattern(query)
        if self.rewards.selects("to"):
            example, position = distinct_rows(row, *matched)
            limits.require_size(
                "outcomes", int(self.moves.sizes[row[example]].sum()), limits.SPELLED_OUT
            )
            moves = self.moves.taken(row[example])
            first, to, example = moves.first, moves.column, example.repeat(moves.sizes)
        else:
            example, position = distinct_rows(*matched)
            first, to = np.arange(len(example) + 1), np.zeros_like(example)
        rule = self.rewards.winners([*(each[example] for each in query), to])
        return Rows.unweighted(first, rule % (len(self.pays) + 1)), position

    def _starts(self) -> list[ByState] | None:
        rows = self.initial.over_states(self.states, self.normalizer)
        rules = self.initial.winners([np.arange(len(self.contexts))]).tolist()
        if self.settings.initial is not None:
            return None
        if NO_RULE in rules:
            raise InputError(f"initial: no rule covers {self.contexts.named(rules.index(NO_RULE))}")
        starts = {rule: _shares(self.initial, rows, rule) for rule in set(rules)}
        return [starts[rule] for rule in rules]

    def _terminal_rewards(self) -> list[ByState] | None:
        rows, values = self.terminal.over_numbers(self.normalizer)
        if not len(rows):
            return None
        shape = len(self.contexts) if self.terminal.selects("context") else 1, len(self.states)
        limits.require_size("terminal rewards", prod(shape), limits.SPELLED_OUT)
        rules = self.terminal.winners(list(np.indices(shape).reshape(2, -1))).reshape(shape)
        amounts = values.fractions()
        shares = (_shares(self.terminal, rows, rule).items() for rule in range(len(rows)))
        means = [sum((amounts[at] * p for at, p in share), Fraction(0)) for share in shares]
        found: list[ByState] = [
            {state: means[rule] for state, rule in enumerate(each) if rule != NO_RULE}
            for each in rules.tolist()
        ]
        return found * (len(self.contexts) // len(found))


def _shares(section: Section, rows: Rows, rule: int) -> dict[int, Fraction]:
    try:
        return rows.shares(rule)
    except InputError as error:
        raise error.at(section.place(rule)) from None
