"""A model as formats for POMDPs need it: with no horizon, terminal reward or observed reward.

The step and the last reward seen become part of what is visible, and the terminal reward is paid
with the last action. None of this changes what any policy earns.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import spelled
from verilmdp.model.options import Options

CREDIT = "A latent MDP written by verilmdp"
AS_IT_STANDS = "solve it as it stands, with no --horizon, --discount or --rewards"
EXTRA_STEP = "an extra first step shows the start, and rewards are scaled to make up for it"
STAND_IN_DISCOUNT = Fraction(999, 1000)
LONGEST_UNDISCOUNTED = 10_000
NOTES_WITHIN = 2000


class Export(NamedTuple):
    """A file's text, and how it states what its format has no words for."""

    text: str
    notes: list[str]


class Unfolding:
    """A sight is a state, with the reward that led there if rewards are observed.

    A format that `has_rewards` shows them to the agent itself, so its sights are the states.
    """

    def __init__(self, model: LMDP, has_rewards: bool = False) -> None:
        self.model, edges = model, model.edges
        self._adds_rewards = model.criterion.rewards_observed and not has_rewards
        self.layers, self.is_endless = len(model.schedule), model.criterion.horizon is None
        first = () if self._adds_rewards else range(len(model.states))
        self.sights = [Observation(state, None) for state in first] or list(edges.observations)
        shown = {state for state, _ in self.sights}
        self.sights += [Observation(s, None) for s in edges.opening.tolist() if s not in shown]
        sight_of = {state: at for at, (state, _) in reversed(list(enumerate(self.sights)))}
        self.opening = {state: sight_of[state] for state in edges.opening.tolist()}
        """Start state -> sight."""
        self._sight = (edges.observation if self._adds_rewards else edges.target).tolist()
        self._first = edges.first.tolist()
        final = edges.passed * edges.terminal[:, edges.target]
        self._last_reward = edges.reward + np.add.reduceat(final, edges.first[:-1], axis=1)

    def after(self, layer: int) -> int:
        """The next layer; past a finite horizon, the number of layers."""
        return min(layer + 1, self.layers - self.is_endless)

    def menu(self, layer: int, sight: int) -> dict[int, int]:
        """Action -> choice, for the available ones."""
        choices = self.model.menu[self.model.schedule[layer], self.sights[sight].state].tolist()
        return {action: choice for action, choice in enumerate(choices) if choice != UNAVAILABLE}

    def full_menu(self, layer: int, sight: int) -> list[int]:
        """[action] a choice. An unavailable action copies the first available one."""
        menu = self.menu(layer, sight)
        usual = next(iter(menu.values()), None)
        return [] if usual is None else [menu.get(a, usual) for a in range(len(self.model.actions))]

    def moves(self, context: int, choice: int) -> list[tuple[int, float]]:
        """Each sight that can follow, with its probability."""
        own = slice(self._first[choice], self._first[choice + 1])
        chances = self.model.edges.probability[context, own].tolist()
        return [(sight, p) for sight, p in zip(self._sight[own], chances, strict=True) if p]

    def reward(self, layer: int, context: int, choice: int) -> float:
        is_last = self.after(layer) == self.layers
        return float((self._last_reward if is_last else self.model.edges.reward)[context, choice])

    @property
    def least_reward(self) -> float:
        return float(min(self.model.edges.reward.min(), self._last_reward.min()))

    @cached_property
    def cells(self) -> list[tuple[int, int]]:
        """Each layer and sight that some policy can reach, in order."""
        found = [(0, sight) for sight in self.opening.values()]
        known, size = set(found), 0
        for layer, sight in found:
            for choice in self.menu(layer, sight).values():
                seen = self._sight[self._first[choice] : self._first[choice + 1]]
                size += len(seen) * len(self.model.contexts)
                later = {(self.after(layer), s) for s in seen if self.after(layer) < self.layers}
                found += later - known
                known |= later
            limits.require_size("outcomes to write", size, limits.OUTCOMES)
        return sorted(found)

    def describe(self, sight: int, layer: int | None = None) -> str:
        state, reward = self.sights[sight]
        paid = "" if reward is None else f"_paid_{spelled(reward)}"
        has_clock = self.layers > 1 or not self.is_endless
        step = f"_step_{layer + 1}" if has_clock and layer is not None else ""
        return self.model.states[state] + paid + step

    def discount_below_one(self, format_name: str) -> Fraction:
        """For solvers of endless problems. Rewards must be scaled to make up for a change."""
        discount = self.model.criterion.discount
        if discount == 0:
            raise InputError(f"{format_name} needs a discount above 0")
        if self.is_endless or discount <= STAND_IN_DISCOUNT:
            return discount
        limits.require_size(
            f"undiscounted steps for {format_name}", self.layers, LONGEST_UNDISCOUNTED
        )
        return STAND_IN_DISCOUNT

    def notes(self, discount: Fraction | None = None) -> Iterator[str]:
        """`discount` is given for formats in which every action is always available."""
        model = self.model
        if not self.is_endless:
            yield f"the step is part of the state, and nothing is paid after step {self.layers}"
        elif self.layers > 1:
            yield f"the step is part of the state, up to step {self.layers}"
        if any(model.terminal):
            yield "the terminal reward is paid with the last action"
        if self._adds_rewards:
            yield "the last reward is part of what is observed"
        if discount is not None and (self._adds_rewards or not self.is_endless):
            yield AS_IT_STANDS
        if discount is not None and discount != model.criterion.discount:
            yield f"the discount is {spelled(discount)}, and rewards are scaled to make up for it"
        if discount is not None and (model.menu == UNAVAILABLE).any():
            yield "an unavailable action copies the first available one"


def require_as_it_stands(content: bytes, options: Options) -> None:
    """For a file that we unfolded, the original's options make another problem."""
    notes = content[:NOTES_WITHIN].decode(errors="replace")
    if AS_IT_STANDS not in notes or options.table.lenient:
        return
    last = re.search(r"nothing is paid after step (\d{1,7})", notes)
    steps = int(last[1]) + (EXTRA_STEP in notes) if last else inf
    is_cut = float(options.horizon or inf) < steps
    if is_cut or options.discount is not None or options.rewards == "observed":
        raise InputError(
            f"this export holds its original's horizon, discount and rewards; {AS_IT_STANDS}"
        )


def names(
    labels: Iterable[str], forbidden: str, initial: str = ".", reserved: Collection[str] = ()
) -> list[str]:
    """Distinct names, as near to the labels as a format allows.

    `forbidden` matches a character that it does not allow, and `initial` one that may come first.
    """
    taken, found = set(reserved), []
    for at, label in enumerate(labels):
        name = re.sub(forbidden, "_", label)
        name = name if re.match(initial, name) else "x" + name
        while name in taken:
            name += f"_{at}"
        taken.add(name)
        found.append(name)
    return found


def decimal(number: float) -> str:
    """With digits on both sides of the point and no exponent, which every format reads."""
    text = repr(float(number))
    if "e" in text:
        text = format(Decimal(text), "f")
    return text if "." in text else text + ".0"
