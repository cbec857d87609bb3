"""A controller is a policy graph whose nodes may be visited at any step.

Its values and its occupancy are kept by node, layer and context. Their product over a link says
what that link would earn, to first order, if it led to another node. All of this is search, in
floats: the checker proves the value of the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.policies.compression.loops import back_up, mark_reached, step_back, step_forward

KRYLOV_PRODUCTS = 80
SLOW_DISCOUNT, DENSE_NUMBERS = 0.995, 1 << 23
CALL_WORK = 3000
"""What one call into NumPy costs, in multiplications that it could have done."""


class Controller(NamedTuple):
    """Every state has at least one node, whether or not it can be reached."""

    state: Indices
    action: Indices
    link: Indices
    """[node, move]"""
    entry: Indices
    """[start state]"""

    def without(self, is_dropped: Flags) -> Controller:
        """Nothing that is kept may lead to a node that is dropped."""
        kept, number = ~is_dropped, np.cumsum(~is_dropped) - 1
        return Controller(
            self.state[kept], self.action[kept], number[self.link[kept]], number[self.entry]
        )


class Board:
    """A model's dynamics by state, action and move. A move is an observation that can follow at
    some step; unused moves have probability 0 and stay in the state."""

    def __init__(self, model: LMDP) -> None:
        edges, choice_at = model.edges, model.menu
        self.model, self.is_infinite = model, model.criterion.horizon is None
        self.layers, self.contexts = len(model.schedule), len(model.contexts)
        self.work = 0
        """Multiplications so far, roughly: a clock that gives the same result on every run."""
        stages, states, actions = choice_at.shape
        self.is_offered = (choice_at != UNAVAILABLE).any(axis=0)
        self.is_offered[~self.is_offered.any(axis=1), 0] = True
        usual = np.take_along_axis(
            choice_at, (choice_at != UNAVAILABLE).argmax(axis=2)[..., None], 2
        )
        taken = np.where(choice_at == UNAVAILABLE, usual, choice_at)
        stage, state, action = np.nonzero(taken != UNAVAILABLE)
        choice = taken[stage, state, action]
        owner, edge = model.edges.of(choice)
        pair, count = (state * actions + action)[owner], len(edges.observations)
        keys, position = np.unique(pair * count + edges.observation[edge], return_inverse=True)
        move = position - np.searchsorted(keys, pair * count)
        self.width = int(move.max()) + 1
        size = choice_at[0].size * max(self.width * stages, self.layers) * self.contexts
        limits.require_size("numbers to compress a policy", size, limits.TABLE_ENTRIES)

        shape, where = (states, actions, self.width), (state[owner], action[owner], move)
        self.observation = np.full(shape, -1)
        self.target = np.broadcast_to(np.arange(states)[:, None, None], shape).copy()
        self.observation[where], self.target[where] = edges.observation[edge], edges.target[edge]
        self.arrivals = np.bincount(self.target.ravel(), minlength=states)
        """[state] how many moves lead to it."""
        self.is_possible = np.zeros((stages, *shape), bool)
        self.is_possible[stage[owner], *where] = True
        self.discounted = np.zeros((*shape, stages, self.contexts))
        self.discounted[*where, stage[owner]] = edges.discounted.T[edge]
        """[state, action, move, stage, context]"""
        reward = np.zeros((states, actions, stages, self.contexts))
        reward[state, action, stage] = edges.reward.T[choice]
        self.reward = reward.take(model.schedule, axis=2)
        """[state, action, layer, context], with the terminal reward in the last layer."""
        final = self.discounted[..., model.schedule[-1], :] * edges.terminal.T[self.target]
        self.reward[:, :, -1] += final.sum(axis=2)
        self.start = edges.initial.T[edges.opening] * edges.weights
        """[start state, context]"""

    def reached(self, controller: Controller) -> tuple[Flags, Flags]:
        """The nodes and the [node, move] links that some context can use."""
        state, action, link, entry = controller
        since, is_used = np.full((2, len(state)), -1), np.zeros((2, *link.shape), bool)
        since[0, entry] = 0
        given = state, action, np.ascontiguousarray(link), since, is_used
        mark_reached(self.is_possible, self.model.schedule, self.is_infinite, *given)
        return np.maximum(*since) >= 0, is_used[0]

    def as_policy(self, controller: Controller) -> Policy:
        """The nodes that can be reached, numbered in the order in which they can."""
        state, action, link, entry = controller
        _, is_used = self.reached(controller)
        order = entry.tolist()
        number = np.full(len(state), -1)
        number[order] = np.arange(len(order))
        for node in order:
            for after in link[node, is_used[node]].tolist():
                if number[after] < 0:
                    number[after] = len(order)
                    order.append(after)
        model, is_used = self.model, is_used[order]
        return Policy(
            states=model.states,
            actions=model.actions,
            observations=model.edges.observations,
            entry=number[entry],
            entry_share=np.ones_like(entry),
            layer=np.zeros(len(order), np.int64),
            state=state[order],
            action=action[order],
            first_link=np.append(0, is_used.sum(axis=1).cumsum()),
            link_observation=self.observation[state[order], action[order]][is_used],
            link_node=number[link[order][is_used]],
        )


class Backups(NamedTuple):
    """For some beliefs: the best action with its best links, and what they earn."""

    action: Indices
    link: Indices
    earned: Floats
    scores: Floats
    """[belief, move, k] what a move of the kept action earns by the k-th node of its state."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A controller on a board. Arrays are [node, layer, context]."""

    board: Board
    controller: Controller

    @cached_property
    def size(self) -> int:
        return int(self.board.reached(self.controller)[0].sum())

    @cached_property
    def _forever(self) -> Callable[[Floats, bool], Floats]:
        """The discounted sum over all the steps of the last layer, backwards or forwards."""
        board, (state, action, link, _) = self.board, self.controller
        nodes, contexts, stage = len(state), board.contexts, board.model.schedule[-1]
        iterated = KRYLOV_PRODUCTS * (4 * link.size * contexts + CALL_WORK)
        solved = contexts * nodes**2 * (nodes + 200) // 40
        board.work += 2 * min(iterated, solved) + 20 * CALL_WORK

        def iterate(paid: Floats, is_forward: bool) -> Floats:
            steps, (begin, end) = np.zeros((nodes, 2, contexts)), (0, 1) if is_forward else (1, 0)

            def product(flat: Floats) -> Floats:
                steps[:, begin], steps[:, end] = flat.reshape(paid.shape), 0
                self._step(steps, np.full(1, stage), is_forward)
                return steps[:, end].flatten()

            return ChainSolver().solve(product, paid.ravel(), 1e-10).reshape(paid.shape)

        # A chain that mixes slowly needs a factorisation, as far as that fits.
        is_slow = (
            board.model.criterion.discount > SLOW_DISCOUNT and contexts * nodes**2 <= DENSE_NUMBERS
        )
        if iterated < solved and not is_slow:
            return iterate
        places = (np.arange(nodes)[:, None] * nodes + link)[..., None]
        places = places + np.arange(contexts) * nodes**2
        probabilities = board.discounted[state, action, :, stage].ravel()
        moves = np.bincount(places.ravel(), probabilities, contexts * nodes**2)
        system = np.eye(nodes) - moves.reshape(contexts, nodes, nodes)

        def solve(paid: Floats, is_forward: bool) -> Floats:
            matrix = system.swapaxes(1, 2) if is_forward else system
            return np.linalg.solve(matrix, paid.T[..., None])[..., 0].T.astype(float)

        return solve

    def _step(self, table: Floats, stages: Indices, is_forward: bool) -> None:
        state, action, link, _ = self.controller
        step = step_forward if is_forward else step_back
        step(self.board.discounted, stages, state, action, np.ascontiguousarray(link), table)

    @cached_property
    def values(self) -> Floats:
        board, (state, action, link, _) = self.board, self.controller
        values = board.reward[state, action]
        if board.is_infinite:
            values[:, -1] = self._forever(values[:, -1], False)
        self._step(values, board.model.schedule, False)
        board.work += board.layers * link.size * board.contexts + 10 * CALL_WORK
        return values

    @cached_property
    def occupancy(self) -> Floats:
        board, (state, _, link, entry) = self.board, self.controller
        mass = np.zeros((len(state), board.layers, board.contexts))
        mass[entry, 0] = board.start
        self._step(mass, board.model.schedule, True)
        if board.is_infinite:
            mass[:, -1] = np.maximum(self._forever(mass[:, -1], True), 0)
        board.work += board.layers * link.size * board.contexts + 10 * CALL_WORK
        return mass

    @cached_property
    def value(self) -> float:
        return float(np.vdot(self.board.start, self.values[self.controller.entry, 0]))

    @cached_property
    def later(self) -> Floats:
        """The values at the layer after each."""
        later = np.empty(self.values.shape)
        later[:, :-1], later[:, -1] = (
            self.values[:, 1:],
            self.values[:, -1] * self.board.is_infinite,
        )
        return later

    @cached_property
    def members(self) -> Indices:
        """[state, k] the state's nodes, and then -1."""
        counts = np.bincount(self.controller.state, minlength=len(self.board.target))
        table = np.full((len(counts), counts.max()), -1)
        table[np.arange(counts.max()) < counts[:, None]] = self.controller.state.argsort(
            kind="stable"
        )
        return table

    @cached_property
    def entry_scores(self) -> Floats:
        """[start state, k]"""
        nodes = self.members[self.board.model.edges.opening]
        scores = (self.board.start[:, None] * self.values[nodes, 0]).sum(axis=2)
        return np.where(nodes >= 0, scores, -np.inf)

    @cached_property
    def current_backups(self) -> Backups:
        return self.backups(self.controller.state, self.occupancy, self.controller.action)

    def backups(self, state: Indices, beliefs: Floats, kept: Indices | None = None) -> Backups:
        """For [belief, layer, context] masses in these states. `kept` actions get scores."""
        board, members, at = self.board, self.members, np.arange(len(state))
        (states, actions, moves), flat = board.target.shape, beliefs.reshape(len(state), -1)
        links, earned = np.empty((len(at), actions, moves), np.int64), np.empty((len(at), actions))
        scores = np.full((len(at) * (kept is not None), moves, members.shape[1]), -np.inf)
        back_up(
            board.discounted,
            board.model.schedule,
            board.reward.reshape(states, actions, -1),
            board.is_offered,
            board.target,
            members,
            self.later.reshape(len(self.later), -1),
            state,
            flat,
            np.full(len(at), -1) if kept is None else kept,
            np.empty(flat.shape[1]),
            links,
            earned,
            scores,
        )
        action = earned.argmax(axis=1)
        dots = int(board.arrivals[self.controller.state].sum()) * len(at) // states
        board.work += dots * (flat.shape[1] // 4 + 4) + 3 * links.size * members.shape[1]
        board.work += 40 * CALL_WORK
        return Backups(action, links[at, action], earned[at, action], scores)
