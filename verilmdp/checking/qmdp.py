"""Full-information (QMDP) values: the most that an agent earns who is told the context.

For context m, a claimed U_m is at least the optimal value of that context's MDP if, for every
step-state s and available action a,

    gap_m(s, a) = U_m(s) - r_m(s, a) - discount * sum_y p_m(y | s, a) U_m(y) >= 0.

This difference is the action's Bellman gap.
"""

from collections.abc import Callable
from math import fsum

import numpy as np

from verilmdp.checking.common import EDGES_AT_ONCE, next_layers, require, require_numbers
from verilmdp.conventions.rounding import down, shares, up
from verilmdp.model.certificate import Points, QmdpValues
from verilmdp.model.indexing import Flags, Floats, Indices, offsets, require_indices
from verilmdp.model.lmdp import LMDP


class ProvedQmdp:
    """Construction proves that no action earns more than its step-state's QMDP value."""

    def __init__(self, model: LMDP, claimed: QmdpValues) -> None:
        count, layers, states = len(claimed.layer), len(model.schedule), len(model.states)
        require_indices("ceilings", "layer", claimed.layer, count, layers)
        require_indices("ceilings", "state", claimed.state, count, states)
        require_numbers("ceilings", claimed.value, (len(model.contexts), count))
        self.model, self.state, self.value = model, claimed.state, claimed.value
        # Past the horizon, the terminal rewards follow the step-states.
        self.step_state_at = np.full((layers + 1, states), -1)
        self.step_state_at[claimed.layer, claimed.state] = np.arange(count)
        self.step_state_at[layers] = count + np.arange(states)
        self.opening = self.step_state_at[0, model.edges.opening]
        require(self.opening >= 0, "start state number {} has no QMDP value")
        self.choice_at = model.menu[model.schedule[claimed.layer], claimed.state]
        require((self.choice_at >= 0).any(axis=1), "step-state {} has no action")
        self.following = next_layers(model, claimed.layer)
        self.bellman_gaps = self._proved_gaps()
        """[context, step_state, action] at most the true Bellman gap, but for one rounding."""

    def _proved_gaps(self) -> Floats:
        gaps = self._shortfalls(up)
        failure = "the QMDP value of step-state {} is below what an action earns"
        require((gaps >= 0).swapaxes(0, 1), failure)
        return gaps

    def keeps_regret(self, points: Points, point: Indices, action: Indices) -> Flags:
        """Whether these actions hand their points' regrets on whole, which a discount forbids."""
        return np.zeros(len(point), bool)

    def _shortfalls(self, move: Callable[[Floats, float], Floats]) -> Floats:
        """Each QMDP value less what each action earns, where `move` rounds those earnings."""
        model, edges, share = self.model, self.model.edges, shares(self.model).value
        claims = move(np.hstack([self.value, edges.terminal]), share)
        rewards = move(edges.reward, share)
        shortfalls = np.zeros((len(model.contexts), self.choice_at.size))
        available = np.flatnonzero(self.choice_at >= 0)
        batch = EDGES_AT_ONCE // edges.widest + 1
        for begin in range(0, len(available), batch):
            pairs = available[begin : begin + batch]
            step_state, choice = pairs // len(model.actions), self.choice_at.ravel()[pairs]
            owner, edge = model.edges.of(choice)
            first = offsets(edges.first[choice + 1] - edges.first[choice])[:-1]
            row = self.following[step_state] * len(model.states)
            successor = self.step_state_at.ravel()[row[owner] + edges.target[edge]]
            require(successor >= 0, "a state that can be reached has no QMDP value")
            for context, qmdp in enumerate(self.value):
                later = edges.discounted[context][edge] * claims[context][successor]
                earned = rewards[context][choice] + np.add.reduceat(later, first)
                shortfalls[context][pairs] = qmdp[step_state] - earned
        return shortfalls.reshape(-1, *self.choice_at.shape)

    def at_most(self) -> Floats:
        """[context] at least the context's optimal value."""
        return self._from_start(up)

    def at_least(self) -> Floats:
        """[context] at most the context's optimal value: what its cheapest actions surely earn."""
        criterion, share = self.model.criterion, shares(self.model).value
        cheapest = np.where(self.choice_at >= 0, self._shortfalls(down), np.inf).min(axis=2)
        steps = criterion.horizon or float(1 / (1 - criterion.discount))
        return down(self._from_start(down) - up(steps * cheapest.max(axis=1), share), share)

    def _from_start(self, move: Callable[[Floats, float], Floats]) -> Floats:
        edges = self.model.edges
        first = move(self.value[:, self.opening], shares(self.model).value)
        return np.array([fsum(row) for row in (edges.initial[:, edges.opening] * first).tolist()])
