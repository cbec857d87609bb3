"""A finite horizon layer by layer, and each context's QMDP value by backward induction."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verilmdp.conventions.rounding import TINY, shares
from verilmdp.model.certificate import QmdpValues
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.job import MARGIN

Table = list[Indices]
"""A Markov policy: by layer, an action for each state of the model."""


class Moves(NamedTuple):
    """Some choices, with all their edges in turn."""

    choice: Indices
    first: Indices
    """[choice] its first position in `edge`."""
    owner: Indices
    edge: Indices

    @staticmethod
    def of(model: LMDP, choice: Indices) -> Moves:
        owner, edge = model.edges.of(choice)
        counts = model.edges.first[choice + 1] - model.edges.first[choice]
        return Moves(choice, np.cumsum(counts) - counts, owner, edge)

    def earnings(self, reward: Floats, discounted: Floats, later: Floats) -> Floats:
        """[context, choice] given [context, position in `edge`] the values that follow."""
        return reward[:, self.choice] + np.add.reduceat(
            discounted[:, self.edge] * later, self.first, 1
        )


def with_room(model: LMDP, numbers: Floats, sign: int) -> Floats:
    """Moved up or down by more than the checker will move them."""
    return numbers + sign * MARGIN * (np.abs(numbers) * shares(model).value + TINY)


class Layer(NamedTuple):
    """The available actions of the states that some policy can reach at one step."""

    states: Indices
    state: Indices
    action: Indices
    moves: Moves


class KnownContext:
    def __init__(self, model: LMDP, memory: int) -> None:
        self.model, edges = model, model.edges
        each_step = (model.menu[0].size + 4 * len(model.states)) * len(model.contexts)
        widest_stage = (
            np.diff(edges.first, append=edges.first[-1])[model.menu].sum(axis=(1, 2)).max()
        )
        needed = 16 * len(model.schedule) * (each_step + 2 * int(widest_stage))
        if needed > memory:
            raise InputError(
                f"even a first plan needs `memory_limit={needed // 2**20 + 1}` (in MB)"
            )
        self.layers: list[Layer] = []
        for stage, states in zip(model.schedule, model.frontiers(None), strict=True):
            row, action = np.nonzero(model.menu[stage, states] >= 0)
            moves = Moves.of(model, model.menu[stage, states[row], action])
            self.layers.append(Layer(states, states[row], action, moves))

        self.qmdp: list[Floats] = []
        """By layer, [context, state]."""
        self.bellman_gap: list[Floats] = []
        """By layer, [context, state, action]; infinite where the action is unavailable."""
        later, sizes, reward = (
            edges.terminal,
            np.abs(edges.terminal),
            with_room(model, edges.reward, 1),
        )
        for layer in reversed(range(len(self.layers))):
            earned = self.action_values(layer, with_room(model, later, 1), reward)
            best = earned.argmax(axis=2)[..., None]
            later = np.nan_to_num(earned.max(axis=2), neginf=0)
            sizes = np.take_along_axis(self.action_values(layer, sizes, np.abs(reward)), best, 2)
            sizes = np.maximum(sizes[..., 0], 0)
            self.qmdp.append(later)
            self.bellman_gap.append(later[..., None] - earned)
        self.qmdp.reverse()
        self.bellman_gap.reverse()
        self.start = edges.weights[:, None] * edges.initial
        self.value = float(np.vdot(self.start, later))
        self.size_of_terms = float(np.vdot(self.start, sizes))

    def action_values(
        self,
        layer: int,
        later: Floats,
        reward: Floats | None = None,
        discounted: Floats | None = None,
    ) -> Floats:
        """[context, state, action] from [context, state] values; -inf where there is no action."""
        edges, (_, state, action, moves) = self.model.edges, self.layers[layer]
        values = np.full((len(later), *self.model.menu.shape[1:]), -np.inf)
        values[:, state, action] = moves.earnings(
            edges.reward if reward is None else reward,
            edges.discounted if discounted is None else discounted,
            later[:, edges.target[moves.edge]],
        )
        return values

    def induction(
        self, choose: Callable[[int, Floats], Indices], *tables: Floats
    ) -> tuple[Table, list[Floats]]:
        """Backward induction: by layer, the actions chosen and their [context, state] values.

        `choose` gets the layer and its `action_values`. It gives an action for each state, or for
        each context and state. `tables` replace the terminal rewards, rewards and probabilities.
        """
        later, *step = tables or (self.model.edges.terminal,)
        table, values = [], []
        for layer in reversed(range(len(self.layers))):
            earned = self.action_values(layer, later, *step)
            table.append(choose(layer, earned))
            taken = np.broadcast_to(table[-1], earned.shape[:2])[..., None]
            later = np.nan_to_num(np.take_along_axis(earned, taken, 2)[..., 0], neginf=0)
            values.append(later)
        return table[::-1], values[::-1]

    def cheapest_table(self, weights: Floats) -> Table:
        """In each state, the action of least expected Bellman gap when the contexts weigh so."""
        held = np.flatnonzero(weights)
        return [
            np.einsum("m,msa->sa", weights[held], bellman_gap[held]).argmin(axis=1)
            for bellman_gap in self.bellman_gap
        ]

    def labelled(self, table: Table) -> list[dict[str, str]]:
        """For each step: state -> action, in the states that some policy can reach."""
        states, actions = self.model.states, self.model.actions
        return [
            {states[state]: actions[row[state]] for state in layer.states.tolist()}
            for layer, row in zip(self.layers, table, strict=True)
        ]

    def rounding(self, regret: float) -> float:
        """As much of a gap as the margins for rounding can explain."""
        share = shares(self.model)
        each_step = share.value * self.size_of_terms + share.regret * regret + 4 * TINY
        return 8 * MARGIN * (len(self.layers) + 1) * each_step

    def qmdp_values(self) -> tuple[QmdpValues, Indices]:
        """As a certificate has them, with [layer, state] the number of each step-state."""
        counts = [len(layer.states) for layer in self.layers]
        layer, state = (
            np.repeat(np.arange(len(counts)), counts),
            np.concatenate([each.states for each in self.layers]),
        )
        step_state_at = np.full((len(counts), len(self.model.states)), -1)
        step_state_at[layer, state] = np.arange(len(layer))
        values = [by[:, each.states] for by, each in zip(self.qmdp, self.layers, strict=True)]
        return QmdpValues(layer, state, np.hstack(values)), step_state_at
