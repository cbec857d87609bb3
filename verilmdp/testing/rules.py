"""The exact value of a policy that is given as a function of the history."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any

from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer, probability
from verilmdp.testing.enumeration import Histories

History = list[dict[str, Any]]
"""A row for each step taken, with `state`, `action` and any observed `reward`, then the `state`."""
Rule = Callable[[History], object]
"""Returns an action, or a mapping of actions to their probabilities."""

MOST_OUTCOMES = 3_000_000


def rule_value(model: LMDP, rule: Rule, *, by_position: bool = False) -> Fraction:
    """States and actions are labels, or with `by_position` their places in the model's lists."""
    histories, total = Histories(model, MOST_OUTCOMES), Fraction(0)
    states = range(len(model.states)) if by_position else model.states
    actions = range(len(model.actions)) if by_position else model.actions
    names = Labels("action", actions)
    waiting = [(History(), state, belief) for state, belief in histories.openings().items()]
    while waiting:
        past, state, belief = waiting.pop()
        history = [*map(dict, past), {"state": states[state]}]
        offered, chosen = histories.offered(len(past), state), rule(history)
        try:
            probabilities = _probabilities(chosen, names)
            for action in sorted(probabilities.keys() - offered.keys()):
                raise InputError(f"{names.named(action)} is unavailable")
        except InputError as error:
            raise error.at(f"after the history {[*past, {'state': states[state]}]}") from None
        for action, share in probabilities.items():
            weighted = {context: mass * share for context, mass in belief.items()}
            earned, beliefs = histories.act(len(past), offered[action], weighted)
            total += earned
            for (after, reward), later in beliefs.items():
                row = {"state": states[state], "action": actions[action]}
                seen = (
                    {} if reward is None else {"reward": float(reward) if by_position else reward}
                )
                waiting.append(([*past, row | seen], after, later))
    return total


def _probabilities(chosen: object, actions: Labels) -> dict[int, Fraction]:
    if not isinstance(chosen, Mapping):
        return {actions.position(chosen): Fraction(1)}
    with located(shown(chosen)):
        shares = Normalizer().fractions(list(map(probability, chosen.values())), lambda: "chances")
    return {actions.position(a): share for a, share in zip(chosen, shares, strict=True) if share}
