"""The best policy of a model among those that let it decode its context within the window.

Let the agent also guess the context at step W, and pay a hidden price for a wrong guess. Each price
then gives a corner of the best trade-off between value and decoding error, by ordinary planning.
The constrained optimum is a mixture of the two corners on either side of the allowed error.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from verilmdp.diagnostics.decoding import decoding_error
from verilmdp.learning.omle.exploring import PARTS, mixture
from verilmdp.learning.session import Session
from verilmdp.model.edges import derive_edges
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.policies.evaluation import evaluate

ROUNDING = 1e-12
# The numbers that a first look at a policy's own histories may take.
FIRST_LOOK = 200_000
LEAST_DISCOUNT = 1e-30


class Plan(NamedTuple):
    policy: Policy
    value: float


class Effort(NamedTuple):
    """For each plan, and how many prices may be tried."""

    gap: float
    seconds: float
    prices: int = 0


class _Corner(NamedTuple):
    policy: Policy
    value: float
    error: float
    """The policy's decoding error is at most this."""


def best_plan(session: Session, model: LMDP, effort: Effort) -> Plan:
    best = session.plan(model, gap=effort.gap, seconds=effort.seconds)
    return Plan(best.policy, best.lower)


@dataclass(frozen=True)
class Constraint:
    session: Session
    window: int
    max_error: float

    def plan(self, model: LMDP, free: Plan, effort: Effort) -> Plan | None:
        """`free` is the best plan with no constraint. None if no policy was found to meet it."""
        allowed = self.max_error + ROUNDING
        # To name the likeliest context at once errs no more than this.
        if allowed >= 1 - max(model.weights):
            return free
        # An error at a shorter window, where the whole one does not fit, is no smaller.
        bold = _Corner(*free, decoding_error(model, self.window, free.policy, FIRST_LOOK).most)
        if bold.error <= allowed:
            return free
        guessing = _Guessing(self.session, model, self.window, effort)
        safe = guessing.corner(None)
        if safe.error > allowed:
            return None
        for _ in range(effort.prices):
            price = (bold.value - safe.value) / (bold.error - safe.error)
            if price <= 0:
                break
            found = guessing.corner(price)
            gain = found.value - safe.value - price * (found.error - safe.error)
            if gain <= effort.gap * max(abs(bold.value), abs(safe.value)) / 10:
                break
            safe, bold = (found, bold) if found.error <= allowed else (safe, found)
        share = int(PARTS * (self.max_error - safe.error) / (bold.error - safe.error))
        if share <= 0 or bold.value <= safe.value:
            return Plan(safe.policy, safe.value)
        policy = mixture([(share, bold.policy), (PARTS - share, safe.policy)])
        return Plan(policy, safe.value + share / PARTS * (bold.value - safe.value))

    def window_for(self, models: Sequence[LMDP], effort: Effort) -> int:
        """The least window from this one on at which each model has a policy, or the horizon."""
        window, horizon = self.window, self.session.setting.horizon
        for model in models if self.max_error < 1 else ():

            def is_met(tried: int, model: LMDP = model) -> bool:
                least = _Guessing(self.session, model, tried, effort).corner(None).error
                return least <= self.max_error + ROUNDING

            if window < horizon and not is_met(window):
                window = bisect_left(range(horizon), True, window + 1, key=is_met)
        return window

    def remedy(self, models: Sequence[LMDP], effort: Effort) -> tuple[int | None, str]:
        """The least window found at which one of the models has a policy, and advice."""

        @cache
        def least(window: int) -> float:
            each = (_Guessing(self.session, model, window, effort) for model in models)
            return min(member.corner(None).error for member in each)

        windows = range(self.window + 1, self.session.setting.horizon + 1)
        at = bisect_left(windows, True, key=lambda tried: least(tried) <= self.max_error + ROUNDING)
        found = f"at window {self.window} the least error found is {least(self.window):.4g}"
        if at < len(windows):
            return windows[at], f"{found}; `window={windows[at]}` would work"
        last = self.session.setting.horizon
        return None, (
            f"{found}; no window up to the horizon would work, as at {last} it is still"
            f" {least(last):.4g}: raise `max_decoding_error`, or the horizon"
        )


class _Guessing:
    """The model with a copy of each action for each guess, at the window's step alone."""

    def __init__(self, session: Session, model: LMDP, window: int, effort: Effort) -> None:
        self.session, self.effort, self.actions = session, effort, model.actions
        contexts, stage = len(model.contexts), model.menu[model.schedule[window - 1]]
        used = np.unique(stage[stage != UNAVAILABLE])
        choices = model.choices.taken(
            np.append(np.arange(len(model.choices)), np.tile(used, contexts))
        )
        copies = len(model.choices) + np.searchsorted(used, stage)
        width = len(model.actions)
        choice_at = np.full((len(model.menu) + 1, len(model.states), contexts * width), UNAVAILABLE)
        choice_at[:-1, :, :width] = model.menu
        choice_at[-1] = np.hstack(
            [np.where(stage == UNAVAILABLE, stage, copies + m * len(used)) for m in range(contexts)]
        )
        schedule = model.schedule.copy()
        schedule[window - 1] = len(model.menu)
        parts = model.weights, model.initial, model.terminal, len(model.states)
        self.model = replace(
            model,
            actions=Labels("action", range(contexts * width)),
            choices=choices,
            menu=choice_at,
            schedule=schedule,
            edges=derive_edges(choices, model.criterion, *parts),
        )
        discount = float(model.criterion.discount) ** (window - 1)
        if discount < LEAST_DISCOUNT:
            raise InputError(f"nothing at step {window} counts with this discount; lower `window`")
        self.is_wrong = np.zeros((contexts, len(choices)))
        self.is_wrong[:, len(model.choices) :] = (1 - np.eye(contexts)).repeat(
            len(used), 1
        ) / discount

    def _priced(self, price: float | None) -> LMDP:
        """None stands for caring about the guess alone. Only the float view changes."""
        edges, counts = self.model.edges, price is not None
        reward = counts * edges.reward - (1 if price is None else price) * self.is_wrong
        edges = replace(edges, reward=reward, terminal=counts * edges.terminal)
        return replace(self.model, edges=edges)

    def corner(self, price: float | None) -> _Corner:
        policy = best_plan(self.session, self._priced(price), self.effort).policy
        value, loss = (evaluate(each, policy).value for each in (self.model, self._priced(None)))
        plain = replace(policy, actions=self.actions, action=policy.action % len(self.actions))
        return _Corner(plain, value, abs(loss))
