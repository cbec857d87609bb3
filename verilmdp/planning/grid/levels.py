"""Ever larger controllers and ever finer grids, whichever promises more for its work.

Work is in estimated nanoseconds, so that the choices do not depend on the clock.
"""

import math
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from itertools import count

import numpy as np

from verilmdp.conventions import belief_grid
from verilmdp.conventions.belief_grid import point_count
from verilmdp.model.arrays import from_arrays
from verilmdp.model.certificate import Grid
from verilmdp.model.indexing import Floats
from verilmdp.model.policy import Policy
from verilmdp.planning.grid.classes import Factored
from verilmdp.planning.grid.lower import BACKUPS, FINE, FINITE_PASSES, ControllerSearch
from verilmdp.planning.grid.upper import GridBound
from verilmdp.planning.grid.values import FactoredChain
from verilmdp.planning.job import Job
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.planning.search.context_mdps import ContextMdps
from verilmdp.planning.search.iterations import Search
from verilmdp.planning.search.sampled_beliefs import SampledBeliefs
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.runtime.supervisor import Supervisor

FIRST_MEMORIES, MOST_MEMORIES = 8, 2048
LISTED_LINKS = 500_000
"""A controller with no more links than this is handed over as a plain graph."""
# Beyond so many steps, backups alone are too slow to carry the values.
MANY_STEPS = 200
# A level that gained nothing may be followed by one that does, so hope for this share of the gap.
LEAST_HOPE = 0.1
SLACK = 0.01
"""The share of the gap that a level may leave to its residual."""


@dataclass(frozen=True)
class Level:
    size: int
    work: float
    checking: float
    """The work of checking and writing it."""
    memory: float


class Levels:
    """`most` and `least` bound the regret at the start; they are those of `policy` and `grid`."""

    def __init__(self, job: Job, mdps: ContextMdps) -> None:
        self.job, self.factored = job, Factored(job.model, mdps.model, mdps.steps)
        self.most, self.least, self.spent = math.inf, 0.0, 0.0
        self.checking = [0.0, 0.0]
        self._gains = [math.inf, math.inf]
        self._solvers = (
            ChainSolver(job.supervisor.has_stopped),
            ChainSolver(job.supervisor.has_stopped),
        )
        self._memories = SampledBeliefs(mdps)
        self._controller: ControllerSearch | None = None
        self._grid: GridBound | None = None
        self._size = 0
        self.policy: Policy
        self.values: Floats
        self.grid: Grid

    def next_levels(self) -> tuple[Level | None, Level | None]:
        """Of the controller and of the grid; None where there is no further one."""
        factored, edges = self.factored, self.job.model.edges
        step_states, _, contexts = factored.model.bellman_gap.shape
        classes, widest = int(factored.counts.sum()), int(factored.counts.max())
        pairs = np.count_nonzero(factored.model.choice >= 0)
        links = step_states * len(edges.target) / (len(edges.first) - 1)
        spread = sum(layer.expectation.nnz for layer in factored.layers)
        repeats, calls = factored.layers[-1].repeats, 1e5 * len(factored.layers)

        memories = len(
            self._memories.first(min(max(2 * self._size, FIRST_MEMORIES), MOST_MEMORIES))
        )
        backup = calls + memories * (
            classes * (6 + contexts * (1 + memories / 64)) + (spread + 10 * step_states) * contexts
        )
        numbers = memories * contexts * (16 * step_states + 3 * factored.groups)
        controller = Level(
            memories,
            backup * (1.5 * BACKUPS if repeats else FINITE_PASSES)
            + 3 * memories * links * contexts,
            memories * (links * (30 + 6 * contexts) + 60 * step_states * (contexts + widest)),
            8 * numbers + 24 * memories * step_states * widest,
        )
        grid = None
        if contexts <= belief_grid.MOST_CONTEXTS:
            least = 2.4 * self._grid.regret.shape[1] if self._grid else 4 * contexts
            resolution = next(k for k in count(2) if point_count(contexts, k) >= least)
            # A uniform prior is then a point of the grid.
            resolution += -resolution % contexts * (resolution > contexts)
            points = point_count(contexts, resolution)
            backup = calls + points * (
                classes * contexts * (1 + contexts / 8) / 2 + spread + 5 * pairs
            )
            grid = Level(
                resolution,
                backup * (40 if repeats else 1),
                points * (classes * contexts * (14 + contexts) + 100 * step_states)
                + pairs * (3000 + points * links / step_states),
                8 * points * (16 * step_states + factored.groups + 8 * contexts * widest),
            )
            if resolution > belief_grid.MOST_RESOLUTION or points >> belief_grid.NUMBER_BITS:
                grid = None
        return controller if memories > self._size else None, grid

    def choose(self, gap: float, memory: float, work: float) -> tuple[int, Level] | None:
        """The side and the level to try next, among those that fit this memory and work."""
        best, most = None, 0.0
        for side, level in enumerate(self.next_levels()):
            if (
                level
                and level.memory <= memory
                and level.work + level.checking + self.checking[1 - side] <= work
            ):
                promise = min(max(self._gains[side], LEAST_HOPE * gap), gap) / (
                    level.work + level.checking
                )
                if side == 0 and self._controller is None:
                    return side, level
                if promise > most:
                    best, most = (side, level), promise
        return best

    def advance(self, side: int, level: Level, gap: float) -> None:
        before = self.most - self.least
        (self._refine_grid if side else self._grow_controller)(level, SLACK * gap)
        self.spent += level.work
        self._gains[side] = before - (self.most - self.least)

    def _grow_controller(self, level: Level, slack: float) -> None:
        supervisor, factored = self.job.supervisor, self.factored

        def fresh() -> ControllerSearch:
            return ControllerSearch(
                factored, self._memories.first(level.size), supervisor, self._solvers[0]
            )

        tried, smaller = [], self._controller
        if smaller is None or (factored.steps > MANY_STEPS and factored.layers[-1].repeats):
            tried.append(fresh())
            tried[-1].link_to_nearest()
        tried.append(fresh())
        tried[-1].refine(smaller or tried[0])
        if supervisor.has_stopped():
            return
        found = self._controller = min(tried, key=lambda each: each.entry()[1])
        self._size = level.size
        if found.entry()[1] >= self.most:
            return
        policy, qmdp = found.policy(), factored.model.qmdp[: len(found.alpha)]
        chain, guess = FactoredChain(self.job.model, policy), qmdp[:, None] - found.alpha
        values, error = chain.values(
            guess.reshape(len(policy), -1),
            lambda residual: found.accumulated(residual, FINE),
            slack / factored.steps,
        )
        values -= error
        regret = float(np.vdot(factored.starts, qmdp[: len(policy.entry)] - values.T[policy.entry]))
        if regret < self.most:
            self.most, self.checking[0] = regret, level.checking
            self.policy, self.values = policy, values
            if chain.link_count <= LISTED_LINKS:
                listed, kept = chain.listed()
                self.policy, self.values = listed, values[:, kept]

    def _refine_grid(self, level: Level, slack: float) -> None:
        finer = GridBound(self.factored, level.size, self.job.supervisor, self._solvers[1])
        if finer.solve(self._grid, slack):
            self._grid = finer
            if (regret := finer.at_start()) > self.least:
                self.least, self.checking[1] = regret, level.checking
                self.grid = Grid(level.size, finer.regret, self.factored.grouping)


@cache
def load(contexts: int) -> bool:
    """Run the loops for so many contexts once, to load or compile them. True if any compiled."""
    moves = np.linspace([0.25, 0.75], [0.75, 0.25], contexts)[:, None, None].repeat(2, axis=1)
    job = Job(
        from_arrays(moves, [[0], [1]], [1, 0], discount=0.5), StoppingRule(0), 2**24, Supervisor()
    )

    def run() -> None:
        levels = Levels(job, Search(job, job.model.edges.weights).work.mdps)
        for side in (0, 1):
            levels.advance(side, Level(2, 0, 0, 0), 1)

    with closing(job.supervisor):
        return has_to_compile(run, "the planner for many outcomes")
