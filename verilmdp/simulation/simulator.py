"""Many episodes of a model at once, a step at a time."""

from bisect import bisect_right
from functools import cached_property
from typing import Any

import numpy as np

from verilmdp.model.dynamics import Outcomes
from verilmdp.model.indexing import Flags, Floats, Indices, combined, entries_of, owners
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.runtime.compilation import entry, has_to_compile

# Up to this many outcomes, counting those passed is quicker than a search that branches.
_FEW = 16


class Simulator:
    """A terminal reward, discounted once, is part of the last step's reward.

    An unavailable action acts as the first available one.
    """

    def __init__(self, model: LMDP) -> None:
        self.model, self.paying = model, model.with_terminal_paid()
        self.choice_at, dynamics = self.paying.filled_choice_at, self.paying.choices
        is_offered = self.paying.menu != UNAVAILABLE
        self._offered = None if is_offered.all() else is_offered
        first, state, value, probability = dynamics.outcomes()
        self.row = dynamics.distinct[2]
        """[choice, context] a row of `outcomes`."""
        # A choice that only the last step offers is never paid without its terminal reward.
        in_use = self.row[np.unique(self.choice_at[np.unique(self.paying.schedule)].clip(0))]
        paid = np.unique(value[entries_of(first, np.unique(in_use))[1]])
        amounts = dynamics.values[paid].fractions()
        self.rewards = tuple(sorted(amounts))
        reward, rank = np.zeros((2, len(dynamics.values)), np.int64)
        reward[paid[sorted(range(len(paid)), key=amounts.__getitem__)]] = np.arange(len(paid))
        # Outcomes are drawn in the order of the observations.
        rank[paid] = np.argsort(
            sorted(range(len(paid)), key=lambda at: amounts[at].as_integer_ratio())
        )
        order = combined(owners(first), state, rank[value])[0].argsort(kind="stable")
        self.outcomes = Outcomes(first, state[order], reward[value[order]], probability[order])
        # Each row sums to 1, so taking that off keeps the running sum small and accurate.
        steps = probability[order]
        steps[first[1:-1]] -= 1
        self._cumulative = steps.cumsum()
        probabilities = model.edges.weights[:, None] * model.edges.initial
        self._start_context, self._start_state = np.nonzero(probabilities)
        cumulative = probabilities[probabilities > 0].cumsum()
        self._start_cumulative = cumulative / cumulative[-1]

    def start(self, count: int, random: np.random.Generator) -> tuple[Indices, Indices]:
        """[episode] the hidden context, and the first state."""
        drawn = np.searchsorted(self._start_cumulative, random.random(count), side="right")
        return self._start_context[drawn], self._start_state[drawn]

    def offered(self, layer: int, state: Indices) -> Flags | None:
        """[episode, action] what can be taken; None if everything always can."""
        return None if self._offered is None else self._offered[self.stage(layer)][state]

    def step(
        self,
        layer: int,
        context: Indices,
        state: Indices,
        action: Indices,
        random: np.random.Generator,
    ) -> tuple[Indices, Indices]:
        """[episode] the next state, and the reward's position in `rewards`."""
        after, reward = np.empty_like(state), np.empty_like(state)
        tables = self.choice_at[self.stage(layer)], self.row, *self.outcomes[:3], self._cumulative
        if not _step(*tables, context, state, action, random.random(len(state)), after, reward):
            raise ValueError(f"an action must be from 0 to {len(self.model.actions) - 1}")
        return after, reward

    def start_one(self, draw: float) -> tuple[int, int]:
        """The same for one episode, from a uniform number."""
        drawn = self._start_cumulative.searchsorted(draw, "right")
        return self._start_context.item(drawn), self._start_state.item(drawn)

    def step_one(
        self, layer: int, context: int, state: int, action: int, draw: float
    ) -> tuple[int, int]:
        """The same for one episode, where a call of the compiled loop would cost more."""
        stages, choice_at, row, first, target, paid, cumulative = self._views
        distribution = row[
            choice_at[stages[layer if layer < len(stages) else -1], state, action], context
        ]
        outcome = bisect_right(cumulative, draw, first[distribution], first[distribution + 1] - 1)
        return target[outcome], paid[outcome]

    @cached_property
    def _views(self) -> list[Any]:
        """Python reads these far sooner than arrays."""
        tables = (
            self.paying.schedule,
            self.choice_at,
            self.row,
            *self.outcomes[:3],
            self._cumulative,
        )
        return [np.ascontiguousarray(table).data for table in tables]

    def stage(self, layer: int) -> int:
        return self.paying.stage(layer)


def load() -> bool:
    """Load the compiled loop, and say whether it had to be compiled first."""
    integer, real = np.zeros(0, np.int64), np.zeros(0)
    table = integer.reshape(0, 0)
    empty = (
        table,
        table,
        integer,
        integer,
        integer,
        real,
        integer,
        integer,
        integer,
        real,
        integer,
        integer,
    )
    return has_to_compile(lambda: _step(*empty), "the simulator")


@entry
def _step(
    choice_at: Indices,
    row: Indices,
    first: Indices,
    target: Indices,
    paid: Indices,
    cumulative: Floats,
    context: Indices,
    state: Indices,
    action: Indices,
    draws: Floats,
    after: Indices,
    reward: Indices,
) -> bool:
    for episode in range(len(state)):
        if not 0 <= action[episode] < choice_at.shape[1]:
            return False
        distribution = row[choice_at[state[episode], action[episode]], context[episode]]
        low, high, draw = first[distribution], first[distribution + 1] - 1, draws[episode]
        while high - low > _FEW:
            middle = (low + high) // 2
            if cumulative[middle] <= draw:
                low = middle + 1
            else:
                high = middle
        outcome = low
        for passed in range(low, high):
            outcome += cumulative[passed] <= draw
        after[episode], reward[episode] = target[outcome], paid[outcome]
    return True
