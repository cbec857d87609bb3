"""The lower bound: a finite-state controller, improved by point-based backups.

Beside the state, the controller has one of a few memories. A node is a step-state with a memory.
It has an action, and the next memory for each class of observations. Its alpha vector of regret is

    alpha(s, n) = gap(s, a) + sum_c likelihood_c * E_c alpha(next state, next memory).

A backup gives every node the action and links that are best for its belief, as point-based value
iteration does (Pineau, Gordon and Thrun, 2003). Meanwhile each node's belief moves towards the true
posterior given that an episode is in that node, as a centre does in Lloyd's algorithm. Solving for
the alpha vectors between backups would diverge, since many links change at once.

With a discount near 1 that takes too many backups. There each link leads to the memory nearest to
the posterior, and policy iteration chooses only the actions.
"""

from functools import partial
from typing import Any

import numpy as np

from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Floats, Indices, entries_of
from verilmdp.planning.grid.classes import Factored, Layer
from verilmdp.planning.grid.loops import as_length, follow_links, improve_links
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.planning.search.sampled_beliefs import nearest
from verilmdp.runtime.supervisor import Supervisor

BACKUPS = 30
FINITE_PASSES = 5
POLICY_ROUNDS = 4
# How far a belief moves in one backup, and its own weight against the average node's occupancy.
BELIEF_STEP = 0.5
BELIEF_INERTIA = 0.01
ROUGH, FINE = 0.02, 1e-3


class ControllerSearch:
    def __init__(
        self, factored: Factored, memories: Floats, supervisor: Supervisor, solver: ChainSolver
    ) -> None:
        """`memories` are the [memory, context] beliefs that the nodes start with."""
        self.factored, self.memories = factored, memories
        self.supervisor, self._solver = supervisor, solver
        choice, self._contexts = factored.model.choice, as_length(memories.shape[1])
        self.beliefs = np.tile(memories, (len(choice), 1, 1))
        self.alpha, self.occupancy = np.zeros((2, *self.beliefs.shape))
        self.action = (
            (choice >= 0).argmax(axis=1).astype(np.uint16)[:, None].repeat(len(memories), 1)
        )
        self.links = np.zeros((*self.action.shape, factored.counts.max()), np.uint16)

    def entry(self) -> tuple[Indices, float]:
        """Each start's best memory, and the regret from there."""
        starts = self.factored.starts
        regrets = np.einsum("sm,snm->sn", starts, self.alpha[: len(starts)])
        return regrets.argmin(axis=1), float(regrets.min(axis=1).sum())

    def link_to_nearest(self) -> None:
        """Policy iteration on the actions, with links by least Kullback-Leibler divergence."""
        surprise = -np.log(self.memories.T + 1e-30)
        for layer in reversed(self.factored.layers):
            for _ in range(POLICY_ROUNDS if layer.repeats else 1):
                self._back_up(layer, surprise)
                self._evaluate(layer, ROUGH)
            self._evaluate(layer, FINE)

    def refine(self, smaller: ControllerSearch) -> None:
        """Backups, from a controller whose memories are the first of these."""
        like, known = nearest(self.memories, smaller.memories), len(smaller.memories)
        like[:known] = np.arange(known)
        self.alpha[:], self.action[:] = smaller.alpha[:, like], smaller.action[:, like]
        self.links[:], self.beliefs[:, :known] = smaller.links[:, like], smaller.beliefs
        self.occupancy[:, :known] = smaller.occupancy
        layers = self.factored.layers
        for _ in range(BACKUPS if layers[-1].repeats else FINITE_PASSES):
            if self.supervisor.has_stopped():
                return
            self._move_beliefs()
            for layer in reversed(layers):
                self._back_up(layer)
        if layers[-1].repeats:
            for layer in reversed(layers):
                self._evaluate(layer, FINE)

    def policy(self) -> FactoredPolicy:
        factored, counts = self.factored, np.take_along_axis(self.factored.counts, self.action, 1)
        links = self.links[np.arange(self.links.shape[2]) < counts[..., None]].astype(np.int64)
        action = self.action.ravel().astype(np.int64)
        return FactoredPolicy.over(factored.lmdp, self.entry()[0], action, factored.grouping, links)

    def accumulated(self, paid: Floats, accuracy: float) -> Floats:
        """What these amounts, by node of the last layer and context, add up to over all steps."""
        layer, everywhere = self.factored.layers[-1], np.zeros_like(self.alpha)

        def product(flat: Floats) -> Floats:
            everywhere[layer.rows] = flat.reshape(-1, *self.memories.shape)
            return self._following(layer, self._expected(layer, everywhere)).ravel()

        is_small = self.factored.can_factor(layer, self.memories.size)
        matrix = partial(self._matrix, layer) if is_small else None
        return self._solver.solve(product, paid.ravel(), accuracy, matrix).reshape(paid.shape)

    def _evaluate(self, layer: Layer, accuracy: float) -> None:
        residual = self._regrets(layer, self._expected(layer, self.alpha)) - self.alpha[layer.rows]
        self.alpha[layer.rows] += (
            self.accumulated(residual, accuracy) if layer.repeats else residual
        )

    def _back_up(self, layer: Layer, guide: Floats | None = None) -> None:
        model, later = self.factored.model, self._expected(layer, self.alpha)
        memories, contexts = self.memories.shape
        singles = np.empty((len(later), contexts, memories), np.float32)
        # Scaled, so that no size of reward is out of the range of single precision.
        singles[:] = (
            later.swapaxes(1, 2) / (np.abs(later).max(initial=0) or 1) if guide is None else guide
        )

        def part(rows: slice) -> None:
            given = model.choice[rows], model.bellman_gap[rows], self.beliefs[rows], later, singles
            tried, scores = np.empty(self.links.shape[2], np.uint16), np.empty(memories, np.float32)
            weights = np.zeros(contexts + 3, np.float32)
            classes, action, links = self.factored.classes, self.action[rows], self.links[rows]
            improve_links(classes, *given, action, links, tried, scores, weights, self._contexts)

        self.supervisor.share(
            part,
            layer.rows,
            self.factored.counts[layer.rows].sum() * memories * (20 + self.memories.size / 16),
        )
        self.alpha[layer.rows] = self._regrets(layer, later)

    def _move_beliefs(self) -> None:
        starts, arriving = self.factored.starts, np.zeros_like(self.alpha)
        arriving[np.arange(len(starts)), self.entry()[0]] = starts
        for layer in self.factored.layers:
            if not layer.repeats:
                self.occupancy[layer.rows] = arriving[layer.rows]
            later = np.zeros((self.factored.groups, *self.memories.shape))
            self._follow(later, self.occupancy[layer.rows], True, layer.rows)
            reached = layer.expectation.T @ later.reshape(len(later), self.memories.size)
            arriving[layer.after] += reached.reshape(-1, *self.memories.shape)
            if layer.repeats:
                self.occupancy[layer.rows] = arriving[layer.rows]
        inertia = BELIEF_INERTIA * self.occupancy.mean() * self.memories.shape[1]
        posterior = self.occupancy + inertia * self.beliefs
        self.beliefs += BELIEF_STEP * (
            posterior / posterior.sum(axis=2, keepdims=True) - self.beliefs
        )

    def _expected(self, layer: Layer, nodes: Floats) -> Floats:
        later: Floats = layer.expectation @ nodes[layer.after].reshape(-1, self.memories.size)
        return later.reshape(-1, *self.memories.shape)

    def _regrets(self, layer: Layer, later: Floats) -> Floats:
        gaps = self.factored.model.bellman_gap[layer.rows]
        paid: Floats = np.take_along_axis(gaps, self.action[layer.rows, :, None], 1)
        return paid + self._following(layer, later)

    def _following(self, layer: Layer, later: Floats) -> Floats:
        found: Floats = np.zeros_like(self.alpha[layer.rows])
        first = layer.rows.start

        def part(rows: slice) -> None:
            self._follow(later, found[rows.start - first : rows.stop - first], False, rows)

        self.supervisor.share(
            part, layer.rows, self.links[layer.rows].size * self.memories.shape[1]
        )
        return found

    def _follow(self, later: Floats, nodes: Floats, forwards: bool, rows: slice) -> None:
        given = self.factored.model.choice[rows], self.action[rows], self.links[rows]
        follow_links(self.factored.classes, *given, later, nodes, forwards, self._contexts)

    def _matrix(self, layer: Layer) -> Any:
        from scipy.sparse import csr_array, eye_array, kron

        classes, (memories, contexts) = self.factored.classes, self.memories.shape
        choice = np.take_along_axis(
            self.factored.model.choice[layer.rows], self.action[layer.rows], 1
        ).ravel()
        node, kind = entries_of(classes.first, choice)
        link = self.links[layer.rows].reshape(len(choice), -1)[
            node, kind - classes.first[choice[node]]
        ]
        places = [
            (at[:, None] * contexts + np.arange(contexts)).ravel()
            for at in (node, classes.group[kind] * memories + link)
        ]
        shape = len(choice) * contexts, self.factored.groups * self.memories.size
        moves = csr_array((classes.likelihood[kind].ravel(), tuple(places)), shape)
        return moves @ kron(layer.expectation, eye_array(self.memories.size), "csr")
