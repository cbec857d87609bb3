"""The largest total variation between two models, as the optimum of a third.

One of the two is drawn with probability 1/2 and played for no reward. Then the agent may bet that
it was the first, which pays 2 if so and -2 if not. A policy's best bets earn the sum over
trajectories of (P_first - P_second) where that is positive, which is the total variation under that
policy.
"""

from fractions import Fraction
from functools import cache

import numpy as np

from verilmdp.model.assembly import ChoiceMap, Rules, assemble
from verilmdp.model.distributions import Choice, Distribution
from verilmdp.model.errors import InputError, shown
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import ZERO, Ratio
from verilmdp.model.options import Options


def guessing_model(first: LMDP, second: LMDP, last_state: bool = True) -> LMDP:
    """Its states are what the agent has just seen; `last_state` includes the final state."""
    pair = JointView(first, second)
    horizon = first.criterion.horizon
    if horizon is None:
        raise InputError("a total variation needs a finite horizon; give `horizon`")
    seen: dict[tuple[str | None, Ratio], int] = {}

    @cache
    def joined(choices: tuple[int, int], hides_state: bool) -> Choice:
        return tuple(
            Distribution.of(
                (seen.setdefault((None if hides_state else label, reward), len(seen)), ZERO, weight)
                for (label, reward), weight in outcomes.items()
            )
            for outcomes in pair.outcomes(choices)
        )

    initial = [
        {seen.setdefault((model.states[state], ZERO), len(seen)): p for state, p in row.items()}
        for model in (first, second)
        for row in model.initial
    ]
    by_label: list[dict[tuple[str | None, int], Choice]] = [
        {
            (label, action): joined(choices, layer + 1 == horizon and not last_state)
            for label in pair.states
            for action, choices in pair.choices(layer, label).items()
        }
        for layer in range(horizon)
    ]
    actions = len(first.actions)
    steps: dict[int, ChoiceMap] = {
        step: {
            (state, action): rules[label, action]
            for (label, _), state in seen.items()
            for action in range(actions)
            if (label, action) in rules
        }
        for step, rules in enumerate(by_label, 1)
    }
    stakes = [2] * len(first.contexts) + [-2] * len(second.contexts)
    bets = [
        tuple(Distribution.of([(0, (stake * bet, 1), 1)]) for stake in stakes) for bet in (1, 0)
    ]
    steps[horizon + 1] = {
        (s, actions + n): bet for s in seen.values() for n, bet in enumerate(bets)
    }
    names = (f"{label!r} paying {Fraction(*reward)}" for label, reward in seen)
    return assemble(
        Labels("state", names),
        Labels("action", [*map(repr, first.actions), "bet on the first", "do not bet"]),
        Labels(
            "context",
            [f"{n}: {m}" for n, model in ((1, first), (2, second)) for m in model.contexts],
        ),
        weights=[weight / 2 for model in (first, second) for weight in model.weights],
        initial=initial,
        rules=Rules.of({}, steps),
        settings=Options(horizon + 1, rewards="hidden"),
    )


class JointView:
    """Two models side by side, matched by their labels. The first's contexts come first."""

    def __init__(self, first: LMDP, second: LMDP) -> None:
        self.models = first, second
        for name in ("horizon", "rewards"):
            ours, theirs = (getattr(model.criterion, name) or "inf" for model in self.models)
            if ours != theirs:
                raise InputError(f"the models differ in {name}, {ours} and {theirs}; give `{name}`")
        if odd := set(first.actions) ^ set(second.actions):
            raise InputError(f"only one of the models has the action {shown(min(odd))}")
        self.states = list(dict.fromkeys([*first.states, *second.states]))
        self._position = [{label: n for n, label in enumerate(m.states)} for m in self.models]
        self._action_order = [[m.actions.position(a) for a in first.actions] for m in self.models]

    def choices(self, layer: int, state: str) -> dict[int, tuple[int, int]]:
        """Action -> each model's choice, which is UNAVAILABLE if it has no action in that state."""
        choices_at = [
            model.menu[model.stage(layer), position[state]][order]
            if state in position
            else np.full(len(order), UNAVAILABLE)
            for model, position, order in zip(
                self.models, self._position, self._action_order, strict=True
            )
        ]
        ours, theirs = (choice_at != UNAVAILABLE for choice_at in choices_at)
        if ours.any() and theirs.any() and (ours != theirs).any():
            action = self.models[0].actions.named(int((ours != theirs).argmax()))
            raise InputError(
                f"at step {layer + 1}, {action} in state {shown(state)}"
                " is available in only one model"
            )
        return {
            a: (int(choices_at[0][a]), int(choices_at[1][a]))
            for a in np.flatnonzero(ours | theirs).tolist()
        }

    def outcomes(self, choices: tuple[int, int]) -> list[dict[tuple[str, Ratio], int]]:
        """By context: (next state, reward seen) -> integer weight."""
        by_context = []
        for model, choice in zip(self.models, choices, strict=True):
            # A model is never in a state where it has no action, so the other's distribution can
            # stand in.
            owner = model if choice != UNAVAILABLE else self.models[choices.index(max(choices))]
            distributions = (
                owner.choices[max(choices)][:1] * len(model.contexts)
                if owner is not model
                else model.choices[choice]
            )
            for distribution in distributions:
                weights: dict[tuple[str, Ratio], int] = {}
                for state, reward, weight in zip(*distribution, strict=True):
                    key = owner.states[state], reward if model.criterion.rewards_observed else ZERO
                    weights[key] = weights.get(key, 0) + weight
                by_context.append(weights)
        return by_context
