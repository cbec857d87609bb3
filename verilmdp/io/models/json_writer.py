"""Write a model in our JSON format, one rule to a line. Reading it back gives the same model."""

import json
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import Any

import numpy as np

from verilmdp.io.models.json_reader import FORMAT
from verilmdp.model.laws import Law
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import Ratio, spelled

Rule = dict[str, Any]


def model_as_json(model: LMDP) -> str:
    criterion = model.criterion
    transitions: list[Rule] = []
    rewards: list[Rule] = []
    for selectors, choice, overrides in _choices_in_force(model):
        laws = model.choices[choice]
        moves = [[{**selectors, "next": _next_states(model, law)}] for law in laws]
        transitions += _by_context(model, moves)
        pays = [_reward_rules(model, law, selectors, overrides) for law in laws]
        rewards += _by_context(model, pays)
    initial = [[{"states": _by_state(model, start)}] for start in model.initial]
    terminal = [
        [{"state": state, "value": value} for state, value in _by_state(model, row).items()]
        for row in model.terminal
    ]
    head = {
        "format": FORMAT,
        "horizon": criterion.horizon or "inf",
        "discount": _number(criterion.discount),
        "states": model.states,
        "actions": model.actions,
        "contexts": dict(zip(model.contexts, map(_number, model.weights), strict=True)),
        "rewards_observed": criterion.rewards_observed,
    }
    sections = {
        "initial": _by_context(model, initial),
        "transitions": transitions,
        "rewards": rewards,
        "terminal": _by_context(model, terminal),
    }
    encode = json.JSONEncoder(ensure_ascii=False).encode
    lines = [f'  "{key}": {encode(value)}' for key, value in head.items()]
    lines += [
        f'  "{key}": [\n' + ",\n".join(f"    {encode(rule)}" for rule in rules) + "\n  ]"
        for key, rules in sections.items()
        if rules
    ]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _choices_in_force(model: LMDP) -> Iterator[tuple[Rule, int, bool]]:
    """Selectors, their choice, and whether they override a general rule that comes before."""
    for state, action in np.argwhere((model.menu != UNAVAILABLE).any(axis=0)).tolist():
        selectors = {"state": model.states[state], "action": model.actions[action]}
        by_stage = model.menu[:, state, action]
        general = UNAVAILABLE if UNAVAILABLE in by_stage else int(by_stage[model.schedule[-1]])
        if general != UNAVAILABLE:
            yield selectors, general, False
        if (by_stage != general).any():
            for layer in np.flatnonzero(by_stage[model.schedule] != general).tolist():
                choice = int(by_stage[model.schedule[layer]])
                yield {"step": layer + 1, **selectors}, choice, general != UNAVAILABLE


def _by_context(model: LMDP, rules: Sequence[list[Rule]]) -> list[Rule]:
    if all(own == rules[0] for own in rules):
        return rules[0]
    return [
        {"context": context, **rule}
        for context, own in zip(model.contexts, rules, strict=True)
        for rule in own
    ]


def _next_states(model: LMDP, law: Law) -> dict[str, object]:
    total, masses = sum(law.weights), dict.fromkeys(law.next_states, 0)
    for to, weight in zip(law.next_states, law.weights, strict=True):
        masses[to] += weight
    return {model.states[to]: _quotient(mass, total) for to, mass in masses.items()}


def _reward_rules(model: LMDP, law: Law, selectors: Rule, overrides: bool) -> list[Rule]:
    if law.rewards.count(law.rewards[0]) == len(law.rewards):
        values = {law.next_states[0]: _quotient(*law.rewards[0])}
    else:
        values = {to: _reward(pay) for to, pay in law.rewards_by_next_state().items()}
    first = values[law.next_states[0]]
    if all(value == first for value in values.values()):
        rules = [{**selectors, "value": first}]
    else:
        rules = [{**selectors, "to": model.states[to], "value": v} for to, v in values.items()]
    return [rule for rule in rules if overrides or rule["value"] != 0]


def _reward(pay: Mapping[Ratio, int]) -> object:
    if len(pay) == 1:
        return _quotient(*next(iter(pay)))
    total = sum(pay.values())
    return {spelled(Fraction(*reward)): _quotient(w, total) for reward, w in pay.items()}


def _by_state(model: LMDP, numbers: Mapping[int, Fraction]) -> dict[str, object]:
    return {model.states[state]: _number(number) for state, number in sorted(numbers.items())}


@lru_cache(maxsize=1 << 14)
def _quotient(above: int, below: int) -> object:
    return _number(Fraction(above, below))


def _number(number: Fraction) -> object:
    """A JSON number where that spells the value exactly, or else a string."""
    if number.denominator == 1:
        return number.numerator
    return float(number) if Fraction(repr(float(number))) == number else spelled(number)
