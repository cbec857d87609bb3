"""A model as formats for POMDPs need it: with no horizon, terminal reward or observed reward.

The step and the last reward seen become part of what is visible, and the terminal reward is paid
with the last action. None of this changes what any policy earns.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from fractions import Fraction
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import spelled
from verilmdp.model.options import Options

CREDIT = "A latent MDP written by verilmdp"
AS_IT_STANDS = "solve it as it stands, with no `horizon`, `discount` or `rewards`"
EXTRA_STEP = "an extra first step shows the start, and rewards are scaled to make up for it"
STAND_IN_DISCOUNT = Fraction(999, 1000)
LONGEST_UNDISCOUNTED = 10_000
NOTES_WITHIN = 2000


class Export(NamedTuple):
    """A file's text, and how it states what its format has no words for."""

    text: str
    notes: list[str]


class Acts(NamedTuple):
    """Each action that can be taken in some cells: by cell, then context, then action."""

    cell: Indices
    layer: Indices
    context: Indices
    action: Indices
    choice: Indices


class Moves(NamedTuple):
    """What can follow some acts. After the last step of a finite horizon it is only the end."""

    act: Indices
    layer: Indices
    sight: Indices
    probability: Floats


class Unfolding:
    """A sight is a state, with the reward that led there if rewards are observed.

    A format that `has_rewards` shows them to the agent itself, so its sights are the states.
    """

    def __init__(self, model: LMDP, has_rewards: bool = False) -> None:
        self.model, edges = model, model.edges
        self._adds_rewards = model.criterion.rewards_observed and not has_rewards
        self.layers, self.is_infinite = len(model.schedule), model.criterion.horizon is None
        seen = edges.observations if self._adds_rewards else ()
        state = np.array([each.state for each in seen], np.int64)
        others = np.setdiff1d(edges.opening if seen else np.arange(len(model.states)), state)
        self.state = np.append(state, others)
        """[sight]"""
        self._names = [f"{model.states[s]}_paid_{spelled(paid or Fraction(0))}" for s, paid in seen]
        self._names += map(model.states.__getitem__, others.tolist())
        states, first = np.unique(self.state, return_index=True)
        self.opening = first[np.searchsorted(states, edges.opening)]
        """[start state] its sight."""
        self._sight = edges.observation if seen else edges.target
        self._last_reward = edges.reward
        if any(model.terminal):
            final = edges.discounted * edges.terminal[:, edges.target]
            self._last_reward = edges.reward + np.add.reduceat(final, edges.first[:-1], axis=1)

    def after(self, layer: Indices) -> Indices:
        """The next layer; past a finite horizon, the number of layers."""
        return np.minimum(layer + 1, self.layers - self.is_infinite)

    def acts(self, layer: Indices, sight: Indices, *, copies: bool = False) -> Acts:
        """With `copies`, an unavailable action does as the first available one."""
        model = self.model
        choice_at = (model.filled_choice_at if copies else model.menu)[
            model.schedule[layer], self.state[sight]
        ]
        size = int(np.diff(model.edges.first)[choice_at[choice_at != UNAVAILABLE]].sum()) * len(
            model.contexts
        )
        limits.require_size("outcomes to write", size, limits.SPELLED_OUT)
        is_offered = (choice_at != UNAVAILABLE)[:, None].repeat(len(model.contexts), axis=1)
        cell, context, action = np.nonzero(is_offered)
        return Acts(cell, layer[cell], context, action, choice_at[cell, action])

    def moves(self, acts: Acts) -> Moves:
        edges, after = self.model.edges, self.after(acts.layer)
        act, edge = edges.of(acts.choice)
        is_end = (after == self.layers)[act]
        probability = np.where(
            is_end,
            edge == edges.first[acts.choice][act],
            edges.probability[acts.context[act], edge],
        )
        kept = np.flatnonzero(probability)
        return Moves(
            act[kept], after[act[kept]], (self._sight[edge] * ~is_end)[kept], probability[kept]
        )

    def rewards(self, acts: Acts) -> Floats:
        last, usual = (
            by[acts.context, acts.choice] for by in (self._last_reward, self.model.edges.reward)
        )
        return np.where(self.after(acts.layer) == self.layers, last, usual)

    @property
    def least_reward(self) -> float:
        return float(min(self.model.edges.reward.min(), self._last_reward.min()))

    @cached_property
    def _keys(self) -> Indices:
        model, (layer, state) = self.model, self.model.reachable
        if not self._adds_rewards:
            return np.sort(layer * len(self.state) + state)
        choice_at = model.menu[model.schedule[layer], state]
        cell, action = np.nonzero(
            (choice_at != UNAVAILABLE) & (self.after(layer) < self.layers)[:, None]
        )
        size = int(np.diff(model.edges.first)[choice_at[cell, action]].sum())
        limits.require_size("outcomes to write", size, limits.SPELLED_OUT)
        owner, edge = model.edges.of(choice_at[cell, action])
        later = self.after(layer[cell[owner]]) * len(self.state) + self._sight[edge]
        return np.union1d(self.opening, later)

    @property
    def cells(self) -> tuple[Indices, Indices]:
        """Each layer and sight that some policy can reach, in order."""
        return np.divmod(self._keys, len(self.state))

    def cell(self, layer: Indices | int, sight: Indices) -> Indices:
        """Positions in `cells`. The end comes after them all."""
        return np.searchsorted(self._keys, layer * len(self.state) + sight)

    def describe(self, layer: Indices | None = None, sight: Indices | None = None) -> list[str]:
        """Names for these cells, or for all sights."""
        if layer is None or sight is None:
            return self._names
        pairs, has_clock = (
            zip(layer.tolist(), sight.tolist(), strict=True),
            self.layers > 1 or not self.is_infinite,
        )
        return [self._names[each] + f"_step_{step + 1}" * has_clock for step, each in pairs]

    def discount_below_one(self, format_name: str) -> Fraction:
        """For infinite-horizon solvers. Rewards must be scaled to make up for a change."""
        discount = self.model.criterion.discount
        self.model.criterion.require_horizon_or_discount(format_name)
        if discount == 0:
            raise InputError(f"{format_name} needs a discount above 0")
        if self.is_infinite or discount <= STAND_IN_DISCOUNT:
            return discount
        limits.require_size(
            f"undiscounted steps for {format_name}", self.layers, LONGEST_UNDISCOUNTED
        )
        return STAND_IN_DISCOUNT

    def notes(self, discount: Fraction | None = None) -> Iterator[str]:
        """`discount` is given for formats in which every action is always available."""
        model = self.model
        if not self.is_infinite:
            yield f"the step is part of the state, and nothing is paid after step {self.layers}"
        elif self.layers > 1:
            yield f"the step is part of the state, up to step {self.layers}"
        if any(model.terminal):
            yield "the terminal reward is paid with the last action"
        if self._adds_rewards:
            yield "the last reward is part of what is observed"
        if discount is not None and (self._adds_rewards or not self.is_infinite):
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
    taken, found, replace, fits = (
        set(reserved),
        [],
        re.compile(forbidden).sub,
        re.compile(initial).match,
    )
    for at, label in enumerate(labels):
        name = replace("_", label)
        name = name if fits(name) else "x" + name
        while name in taken:
            name += f"_{at}"
        taken.add(name)
        found.append(name)
    return found
