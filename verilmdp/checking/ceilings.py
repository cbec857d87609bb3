"""Ceilings: in each cell, the most that an agent who is told the context can still earn."""

from collections.abc import Callable
from math import fsum

import numpy as np

from verilmdp.checking.common import EDGES_AT_ONCE, next_layers, require, require_numbers
from verilmdp.conventions.rounding import down, shares, up
from verilmdp.model.certificate import Ceilings
from verilmdp.model.indexing import Floats, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import require_indices


class ProvedCeilings:
    """Construction proves that no action earns more than its cell's ceiling."""

    def __init__(self, model: LMDP, claimed: Ceilings) -> None:
        count, layers, states = len(claimed.layer), len(model.schedule), len(model.states)
        require_indices("ceilings", "layer", claimed.layer, count, layers)
        require_indices("ceilings", "state", claimed.state, count, states)
        require_numbers("ceilings", claimed.value, (len(model.contexts), count))
        self.model, self.state, self.value = model, claimed.state, claimed.value
        # Past the horizon, the terminal rewards follow the cells.
        self.cell_at = np.full((layers + 1, states), -1)
        self.cell_at[claimed.layer, claimed.state] = np.arange(count)
        self.cell_at[layers] = count + np.arange(states)
        self.opening = self.cell_at[0, model.edges.opening]
        require(self.opening >= 0, "start state number {} has no ceiling")
        self.menu = model.menu[model.schedule[claimed.layer], claimed.state]
        require((self.menu >= 0).any(axis=1), "cell {} has no action")
        self.following = next_layers(model, claimed.layer)
        self.costs = self._shortfalls(up)
        """[context, cell, action] at most the true cost, but for one rounding."""
        failure = "the ceiling of cell {} is below what an action earns"
        require((self.costs >= 0).swapaxes(0, 1), failure)

    def _shortfalls(self, move: Callable[[Floats, float], Floats]) -> Floats:
        """Each ceiling less what each action earns, where `move` rounds those earnings."""
        model, edges, share = self.model, self.model.edges, shares(self.model).value
        claims = move(np.hstack([self.value, edges.terminal]), share)
        rewards = move(edges.reward, share)
        shortfalls = np.zeros((len(model.contexts), self.menu.size))
        available = np.flatnonzero(self.menu >= 0)
        batch = EDGES_AT_ONCE // edges.widest + 1
        for begin in range(0, len(available), batch):
            pairs = available[begin : begin + batch]
            cell, choice = pairs // len(model.actions), self.menu.ravel()[pairs]
            owner, edge = model.edges.of(choice)
            row = self.following[cell] * len(model.states)
            successor = self.cell_at.ravel()[row[owner] + edges.target[edge]]
            require(successor >= 0, "a state that can be reached has no ceiling")
            for context, ceiling in enumerate(self.value):
                later = edges.passed[context][edge] * claims[context][successor]
                earned = rewards[context][choice] + sums(owner, later, len(pairs))
                shortfalls[context][pairs] = ceiling[cell] - earned
        return shortfalls.reshape(-1, *self.menu.shape)

    def at_most(self) -> Floats:
        """[context] at least the context's own optimum."""
        return self._from_start(up)

    def at_least(self) -> Floats:
        """[context] at most the context's own optimum: what its cheapest actions surely earn."""
        criterion, share = self.model.criterion, shares(self.model).value
        cheapest = np.where(self.menu >= 0, self._shortfalls(down), np.inf).min(axis=2)
        steps = criterion.horizon or float(1 / (1 - criterion.discount))
        return down(self._from_start(down) - up(steps * cheapest.max(axis=1), share), share)

    def _from_start(self, move: Callable[[Floats, float], Floats]) -> Floats:
        edges = self.model.edges
        first = move(self.value[:, self.opening], shares(self.model).value)
        return np.array([fsum(row) for row in (edges.initial[:, edges.opening] * first).tolist()])
