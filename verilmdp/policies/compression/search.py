"""The best controllers of each size that a local search finds.

It shrinks a large policy a few nodes at a time, and improves it after each cut. It then grows
and shrinks the best ones at random, which lets several nodes change together.
"""

from itertools import product
from math import isqrt, prod

import numpy as np

from verilmdp.policies.completion import Completed
from verilmdp.policies.compression.controllers import Board, Controller, Trial
from verilmdp.policies.compression.moves import Removals, grown, improved, seeded
from verilmdp.runtime.supervisor import Supervisor

SEED_NODES = 400
SEED_NUMBERS = 4_000_000
"""The first controller's nodes times layers times contexts, unless more nodes are wanted."""
SEED_WORK = 500_000_000
CUT = 0.12
"""The share of the spare nodes that go at once."""
ONE_AT_A_TIME = 36
CANDIDATES = 3
"""From so many spare nodes on, the best of so many candidates goes."""
ROUNDS = 8
POLISH_WORK = 2_000_000_000
PATIENCE = 40
ENUMERATED = 512


class Search:
    def __init__(self, board: Board, wanted: int, supervisor: Supervisor, seed: int) -> None:
        self.board, self.wanted, self.supervisor = board, wanted, supervisor
        self.random = np.random.default_rng(abs(seed))
        self.best: dict[int, tuple[float, Controller]] = {}
        """By the number of nodes that can be reached."""
        self.memoryless: tuple[float, Controller]

    def frontier(self) -> list[tuple[int, Controller]]:
        """By rising size, those that are better than all smaller ones."""
        found, least = [], -np.inf
        for size, (value, controller) in sorted(self.best.items()):
            if value > least:
                found.append((size, controller))
                least = value + 1e-12 * abs(value)
        return found

    def run(self, source: Completed, enough: float) -> None:
        """Polishing ends once a controller of the wanted size earns `enough`."""
        board, nodes = self.board, self.wanted
        numbers, (states, actions, moves) = board.layers * board.contexts, board.target.shape
        # A backup weighs each node's moves against each node of the state that they lead to.
        pairs = SEED_WORK * states // (actions * moves * numbers)
        affordable = min(SEED_NUMBERS // numbers, isqrt(pairs))
        first = seeded(board, source, max(2 * nodes, min(SEED_NODES, affordable)))
        self.memoryless = -np.inf, first.controller
        self._shrink(self._settle(first), 0)
        self._try_all_memoryless()
        until, failures = board.work + POLISH_WORK, 0
        while failures < PATIENCE and board.work < until and not self.supervisor.has_stopped():
            before = self._within(nodes)
            if before.value >= enough:
                break
            self._shake(before, nodes)
            failures = 0 if self._within(nodes).value > before.value else failures + 1
        self._shrink(self._within(nodes), 0)

    def _within(self, nodes: int) -> Trial:
        """The best of at most this size, or else the smallest."""
        frontier = self.frontier()
        fitting = [controller for size, controller in frontier if size <= nodes]
        return Trial(self.board, fitting[-1] if fitting else frontier[0][1])

    def _shake(self, trial: Trial, nodes: int) -> None:
        spare = len(trial.controller.state) - len(self.board.target)
        step = int(self.random.integers(1, 3 + min(spare, 40) // 4))
        if self.random.random() < 0.3:
            removals = Removals(trial)
            if removals.order:
                trial = self._settle(removals.without([int(self.random.choice(removals.order))]))
        for _ in range(self.random.integers(1, 4)):
            trial = self._settle(grown(trial, step, self.random))
        self._shrink(trial, nodes)

    def _shrink(self, trial: Trial, nodes: int) -> None:
        while trial.size > nodes and (removals := Removals(trial)).order:
            spare = len(trial.controller.state) - len(self.board.target)
            if self.supervisor.has_stopped():
                # One cut to the size that was asked for, and one to a node for each state.
                is_large = len(trial.controller.state) > self.wanted
                trial = removals.without(removals.least_visited(self.wanted * is_large))
            elif spare > ONE_AT_A_TIME:
                trial = removals.without(removals.cheapest(int(spare * CUT)))
            else:
                options = (removals.without([node]) for node in removals.order[:CANDIDATES])
                trial = max(options, key=lambda option: option.value)
            trial = self._settle(trial)

    def _settle(self, trial: Trial) -> Trial:
        is_small = len(trial.controller.state) <= self.wanted
        has_stopped = self.supervisor.has_stopped
        trial = improved(trial, is_small if has_stopped() else ROUNDS, has_stopped)
        self._record(trial)
        return trial

    def _record(self, trial: Trial) -> None:
        if trial.size not in self.best or trial.value > self.best[trial.size][0]:
            self.best[trial.size] = trial.value, trial.controller
        is_memoryless = len(trial.controller.state) == len(self.board.target)
        if is_memoryless and trial.value > self.memoryless[0]:
            self.memoryless = trial.value, trial.controller

    def _try_all_memoryless(self) -> None:
        board, state = self.board, np.arange(len(self.board.target))
        offers = [np.flatnonzero(row).tolist() for row in board.is_offered]
        if prod(map(len, offers)) > ENUMERATED:
            return
        until = board.work + POLISH_WORK // 4
        for action in map(np.array, product(*offers)):
            if board.work > until or self.supervisor.has_stopped():
                return
            link = board.target[state, action]
            self._record(Trial(board, Controller(state, action, link, board.model.edges.opening)))
