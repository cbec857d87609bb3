"""The upper bound by looking ahead in the tree of beliefs, with the QMDP value at its leaves.

This is the optimistic side of AO* search, as in AEMS (Ross and Chaib-draa, 2007). Among many
contexts, one belief says little about another, so interpolation costs far more than it gains.
The tree stores no beliefs: the search and the checker both derive them from the start.
"""

from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

from verilmdp.model.certificate import Certificate, Lookahead
from verilmdp.planning.job import Job
from verilmdp.planning.levels import FIRST_WORK, GROWTH, WORK_AT_ONCE, Level, Method
from verilmdp.planning.search import tree as loops
from verilmdp.planning.search.iterations import trivial_search
from verilmdp.planning.search.tables import NONE
from verilmdp.planning.search.tree import EDGES, NODES, WORK, Tables
from verilmdp.planning.search.workspace import Workspace
from verilmdp.runtime.compilation import has_to_compile

MOST_DEPTH = 1000
NODES_OF_A_STATE = 16
"""The checker takes the nodes of a step-state together, and at least so many on average."""
FIRST_THRESHOLD, LEAST_THRESHOLD = 1 / 16, 1e-30


class Tree(Method):
    def __init__(self, job: Job, work: Workspace) -> None:
        super().__init__(job, bounds_below=True)
        self.model, edges = work.model, job.model.edges
        contexts, actions = len(edges.weights), len(job.model.actions)
        starts = edges.initial.T[edges.opening] * edges.weights
        self._masses = starts.sum(axis=1)
        self._starts = starts / np.maximum(self._masses, 1e-300)[:, None]
        self._roots, self._next_start = np.full(len(starts), NONE), 0
        self._threshold, hardest = FIRST_THRESHOLD, float(work.hardness.max())
        self._unit = 10 + contexts / 3
        """Nanoseconds for a unit of the loops' work."""
        self._is_exhausted = not hardest > 0
        depth = min((job.model.criterion.horizon or MOST_DEPTH), MOST_DEPTH) + 2
        self._tables = Tables(
            np.empty((0, actions), loops.ACTION),
            np.empty(0, np.int64),
            np.empty(0, np.int32),
            np.empty(0, loops.EDGE),
            np.zeros(3, np.int64),
            np.zeros(depth, loops.FRAME),
            np.zeros((depth, contexts)),
            work.hardness / (hardest or 1),
        )

    def next_level(self) -> Level | None:
        if self._is_exhausted:
            return None
        work = max(FIRST_WORK, GROWTH * self.spent)
        nodes, edges = self._tables.counts[[NODES, EDGES]] * (1 + GROWTH)
        contexts = self._tables.beliefs.shape[1]
        checking = (
            nodes * (900 + 8 * contexts)
            + edges * (60 + contexts)
            + 1e5 * min(nodes / NODES_OF_A_STATE, self.model.choice.size)
        )
        return Level(0, work, checking, self._bytes(*self._next_sizes()))

    def _next_sizes(self) -> tuple[int, int]:
        """Room for the nodes and the edges of the next level."""
        nodes, edges = self._tables.counts[[NODES, EDGES]] * (1 + GROWTH)
        first, widest = FIRST_WORK / self._unit, self.job.model.edges.widest
        return int(nodes + first / 32) + len(self._roots), int(edges + first / 4) + widest

    def _bytes(self, nodes: float, edges: float) -> float:
        """The search's tables are gone by the time that the checker derives the beliefs."""
        actions, contexts = self.model.bellman_gap.shape[1:]
        searching = nodes * (actions * loops.ACTION.itemsize + 24) + edges * loops.EDGE.itemsize
        checking = nodes * (8 * actions + 60 + 6 * contexts) + edges * 8
        return float(max(searching, checking) + 80 * nodes)

    def advance(self, level: Level, gap: float) -> None:
        supervisor, counts = self.job.supervisor, self._tables.counts
        end = counts[WORK] + level.work / self._unit
        self._resize(*self._next_sizes())
        before = counts[WORK]
        while counts[WORK] < end and not supervisor.has_stopped() and not self._is_exhausted:
            until = int(min(end, counts[WORK] + WORK_AT_ONCE / self._unit)) + 1
            if not self._search(until) and counts[WORK] < until:
                break
        self.spent += max(counts[WORK] - before, 1) * self._unit
        regrets = self._tables.actions["regret"][self._roots.clip(0)].min(axis=1)
        # The checker's weights allow for the 30 bits to which merged beliefs agree.
        self.regret = float(self._masses @ np.where(self._roots == NONE, 0, regrets)) * (1 - 1e-6)
        self.checking = level.checking

    def _search(self, until: int) -> bool:
        """Go on with the pass. If it completes, the next one gets a lower threshold."""
        tables, widest = self._tables, self.job.model.edges.widest
        before = int(tables.counts[EDGES])
        for start in range(self._next_start, len(self._roots)):
            tables.beliefs[0], self._next_start = self._starts[start], start
            mass = max(self._masses[start], 1e-300)
            self._roots[start], is_done = loops.search(
                self.model, tables, start, mass, self._threshold, widest, until
            )
            if not is_done:
                return False
        # Where beliefs merge, a lower threshold adds little, and it can fall faster.
        self._threshold /= 2 if tables.counts[EDGES] > 1.2 * before else 8
        self._next_start, self._is_exhausted = 0, self._threshold < LEAST_THRESHOLD
        return True

    def _resize(self, nodes: int, edges: int) -> None:
        """In place, which needs no second copy."""
        tables = self._tables
        tables.actions.resize((nodes, tables.actions.shape[1]), refcheck=False)
        tables.keys.resize(nodes, refcheck=False)
        tables.edges.resize(edges, refcheck=False)
        self._tables = tables._replace(
            buckets=np.full(1 << (3 * nodes // 2).bit_length(), NONE, np.int32)
        )
        loops.rehash(self._tables)

    def added_to(self, certificate: Certificate) -> Certificate:
        tables, starts = self._tables, np.flatnonzero(self._roots != NONE)
        nodes, edges = tables.counts[[NODES, EDGES]]
        number, kept = np.full(nodes, NONE), np.empty((2, nodes), np.int64)
        number[self._roots[starts]], kept[:, : len(starts)] = starts, (self._roots[starts], starts)
        expanded, links = (
            np.empty(tables.actions[:nodes].size, np.int64),
            np.empty((3, edges), np.int64),
        )
        pairs, linked = loops.collect(
            self.model, tables, len(starts), number, kept, expanded, links
        )
        return replace(
            certificate,
            lookahead=Lookahead(len(starts), expanded[:pairs].copy(), *links[:, :linked].copy()),
        )


@cache
def load() -> bool:
    search = trivial_search()

    def run() -> None:
        tree = Tree(search.job, search.work)
        tree._is_exhausted = False
        tree.advance(Level(0, 1, 0, 0), 1)
        tree.added_to(search.certificate())

    with closing(search.supervisor):
        return has_to_compile(run, "the planner for many contexts")
