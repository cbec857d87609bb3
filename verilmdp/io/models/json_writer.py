"""Write a model in our JSON format, one rule to a line. Reading it back gives the same model."""

import json
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.io.models.json_reader import FORMAT
from verilmdp.io.text import Texts, by_row, joined, spelled_exactly, texts
from verilmdp.model import limits
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState
from verilmdp.model.indexing import Flags, Indices, entries_of, offsets
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import Ratio, spelled
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

_quoted = json.JSONEncoder(ensure_ascii=False).encode


def model_as_json(model: LMDP) -> str:
    model = replace(model, **model.stated._asdict()) if model.stated else model
    criterion, writer = model.criterion, _Writer(model)
    weights = zip(map(_quoted, model.contexts), _numbers(model.weights), strict=True)
    head = {
        "format": _quoted(FORMAT),
        "horizon": _quoted(criterion.horizon or "inf"),
        "discount": _numbers([criterion.discount])[0],
        "states": _quoted(model.states),
        "actions": _quoted(model.actions),
        "contexts": "{" + ", ".join(map(": ".join, weights)) + "}",
        "rewards_observed": _quoted(criterion.rewards_observed),
        **{key: _quoted(value) for key, value in criterion.asked_as_json().items()},
    }
    if model.labels:
        head["labels"] = _quoted({name: _where(model, at) for name, at in model.labels.items()})
    sections = {
        "initial": writer.initial(),
        "transitions": writer.transitions(),
        "rewards": writer.rewards(),
        "terminal": writer.terminal(),
    }
    head |= {key: f"[\n{rules[:-2]}\n  ]" for key, rules in sections.items() if rules}
    return "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in head.items()) + "\n}\n"


def _where(model: LMDP, holds: Flags) -> list[str] | dict[str, list[str]]:
    def listed(row: Flags) -> list[str]:
        return [model.states[state] for state in np.flatnonzero(row).tolist()]

    if (holds == holds[0]).all():
        return listed(holds[0])
    return dict(zip(model.contexts, map(listed, holds), strict=True))


class _Writer:
    """Each method gives the lines of one list of rules."""

    def __init__(self, model: LMDP) -> None:
        self.model, self.states = model, texts(map(_quoted, model.states))
        self.dynamics: Dynamics = model.choices.plain()
        # The last stands for all contexts.
        self.contexts = texts(
            [*(f'    {{"context": {_quoted(context)}, ' for context in model.contexts), "    {"]
        )
        choice_at = model.menu
        general = np.where(
            (choice_at == UNAVAILABLE).any(axis=0), UNAVAILABLE, choice_at[model.schedule[-1]]
        )
        stage, *pair = np.nonzero(choice_at != general)
        layer, at = entries_of(
            offsets(np.bincount(stage, minlength=len(choice_at))), model.schedule
        )
        state, action = np.hstack([np.nonzero(general != UNAVAILABLE), np.array(pair)[:, at]])
        step = np.append(np.zeros(len(state) - len(at), np.int64), layer + 1)
        choice = np.append(general[general != UNAVAILABLE], choice_at[choice_at != general][at])
        order = np.lexsort((step, action, state))
        step, state, action, self.choice = (each[order] for each in (step, state, action, choice))
        self.overrides = (step > 0) & (general[state, action] != UNAVAILABLE)
        steps = texts(f'"step": {n}, ' * (n > 0) for n in range(step.max() + 1))
        actions = texts(f', "action": {_quoted(each)}, ' for each in model.actions)
        self.selectors = (steps + '"state": ')[step] + self.states[state] + actions[action]

    def _by_context(self, is_shared: Flags) -> tuple[Indices, Indices, Texts]:
        """The rules that each selector needs: which it is, the context, and the line's start."""
        is_written = ~is_shared[:, None] | (np.arange(len(self.model.contexts)) == 0)
        at, context = np.nonzero(is_written)
        return at, context, self.contexts[np.where(is_shared[at], -1, context)]

    def transitions(self) -> str:
        row = self.dynamics.transition[self.choice]
        at, context, start = self._by_context((row == row[:, :1]).all(axis=1))
        size = int(self.dynamics.transitions.sizes[row[at, context]].sum())
        limits.require_size("outcomes to spell out in JSON", size, limits.SPELLED_OUT)
        moves = _objects(self.dynamics.transitions, self.states)[row[at, context]]
        return joined(start, self.selectors[at], '"next": {', moves, "}},\n")

    def rewards(self) -> str:
        dynamics, rewards = self.dynamics, self.dynamics.rewards
        row, pairing = dynamics.transition[self.choice], dynamics.pairing[self.choice]
        is_by_state = dynamics.pairings.sizes[pairing] > 1
        is_same = (pairing == pairing[:, :1]) & (~is_by_state | (row == row[:, :1]))
        at, context, start = self._by_context(is_same.all(axis=1))
        owner, entry = entries_of(dynamics.pairings.first, pairing[at, context])
        shift = dynamics.transitions.first[row] - dynamics.pairings.first[pairing]
        to = dynamics.transitions.column[entry + shift[at, context][owner]]
        targets = np.append('"to": ' + self.states + ', "value": ', texts(['"value": ']))
        target = targets[np.where(is_by_state[at, context][owner], to, -1)]

        values, paid = spelled_exactly(dynamics.values, _fraction), dynamics.pairings.column[entry]
        amounts = values[rewards.column[rewards.first[:-1]]]
        if len(random := np.flatnonzero(rewards.sizes > 1)):
            keys = texts(value if value[0] == '"' else f'"{value}"' for value in values)
            amounts[random] = "{" + _objects(rewards.taken(random), keys) + "}"
        kept = (amounts != "0")[paid] | self.overrides[at[owner]]
        selectors = self.selectors[at[owner[kept]]]
        return joined(start[owner[kept]], selectors, target[kept], amounts[paid[kept]], "},\n")

    def _by_state(self, rows: Sequence[ByState]) -> list[tuple[str, Texts, Texts]]:
        """By context, or once for all: the line's start, the states and their numbers."""
        is_shared = all(row == rows[0] for row in rows if row is not rows[0])
        return [
            (start, self.states[sorted(row)], _numbers([row[state] for state in sorted(row)]))
            for start, row in zip(self.contexts[-is_shared:], rows, strict=False)
        ]

    def initial(self) -> str:
        return "".join(
            f'{start}"states": {{{joined(states, ": ", probabilities, ", ")[:-2]}}}}},\n'
            for start, states, probabilities in self._by_state(self.model.initial)
        )

    def terminal(self) -> str:
        return "".join(
            joined(f'{start}"state": ', states, ', "value": ', values, "},\n")
            for start, states, values in self._by_state(self.model.terminal)
        )


def _objects(rows: Rows, keys: Texts) -> Texts:
    """[row] the inside of its JSON object."""
    numbers = spelled_exactly(rows.weight, _fraction)
    return by_row(rows.first, ", ", (keys + ": ")[rows.column], numbers)


def _numbers(numbers: Sequence[Fraction]) -> Texts:
    return spelled_exactly(Rationals.of(number.as_integer_ratio() for number in numbers), _fraction)


def _fraction(number: Ratio) -> str:
    """A string, as a JSON number would be read as a float elsewhere."""
    return f'"{spelled(Fraction(*number))}"'
