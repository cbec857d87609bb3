"""Ever larger controllers and ever finer grids, with estimates of what each will cost."""

from contextlib import closing
from dataclasses import replace
from functools import cache, partial
from itertools import count

import numpy as np

from verilmdp.conventions import belief_grid
from verilmdp.conventions.belief_grid import point_count
from verilmdp.model.arrays import from_arrays
from verilmdp.model.certificate import Certificate, Grid
from verilmdp.model.indexing import Floats
from verilmdp.model.policy import Policy
from verilmdp.planning.grid.classes import Factored
from verilmdp.planning.grid.lower import BACKUPS, FINE, FINITE_PASSES, ControllerSearch
from verilmdp.planning.grid.upper import GridBound
from verilmdp.planning.grid.values import FactoredChain
from verilmdp.planning.job import Job
from verilmdp.planning.levels import Level, Method
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.planning.search.context_mdps import ContextMdps
from verilmdp.planning.search.iterations import Search
from verilmdp.planning.search.sampled_beliefs import SampledBeliefs
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.runtime.supervisor import Supervisor

FIRST_MEMORIES, MOST_MEMORIES = 8, 4096
LISTED_LINKS = 500_000
"""A controller with no more links than this is handed over as a plain graph."""
# Beyond so many steps, backups alone are too slow to carry the values.
MANY_STEPS = 200
GRID_GROWTH = 2
MOST_CONTEXTS = 10
"""Among more, any grid that fits is too coarse to help."""
SLACK = 0.01
"""The share of the gap that a level may leave to its residual."""
CALL_WORK = 1e5


def methods(job: Job, mdps: ContextMdps) -> tuple[Controllers, Grids]:
    factored = Factored(job.model, mdps.model, mdps.steps)
    return Controllers(job, factored, SampledBeliefs(mdps)), Grids(job, factored)


class Controllers(Method):
    def __init__(self, job: Job, factored: Factored, beliefs: SampledBeliefs) -> None:
        super().__init__(job, bounds_below=False)
        self.factored, self._beliefs = factored, beliefs
        self._solver = ChainSolver(job.supervisor.has_stopped)
        self._last: ControllerSearch | None = None
        self._policy: Policy
        self._values: Floats

    def next_level(self) -> Level | None:
        factored, last = self.factored, len(self._last.memories) if self._last else 0
        step_states, _, contexts = factored.model.bellman_gap.shape
        memories = len(self._beliefs.first(min(max(2 * last, FIRST_MEMORIES), MOST_MEMORIES)))
        if memories == last:
            return None
        links, widest = step_states * factored.outcomes, factored.widest
        each = (
            factored.class_count * (6 + contexts * (1 + memories / 64))
            + (factored.spread + 20 * step_states) * contexts
        )
        # The first level also runs policy iteration.
        backups = (1.5 if last else 4) * BACKUPS if factored.layers[-1].repeats else FINITE_PASSES
        return Level(
            memories,
            backups * (2 * CALL_WORK * len(factored.layers) + memories * each)
            + 3 * memories * links * contexts,
            memories * (links * (30 + 6 * contexts) + 60 * step_states * (contexts + widest)),
            memories
            * (8 * contexts * (16 * step_states + 3 * factored.groups) + 24 * step_states * widest),
        )

    def advance(self, level: Level, gap: float) -> None:
        supervisor, factored, tried = self.job.supervisor, self.factored, []
        fresh = partial(
            ControllerSearch, factored, self._beliefs.first(level.size), supervisor, self._solver
        )
        self.spent += level.work
        if self._last is None or (factored.steps > MANY_STEPS and factored.layers[-1].repeats):
            tried.append(fresh())
            tried[-1].link_to_nearest()
        tried.append(fresh())
        tried[-1].refine(self._last or tried[0])
        if supervisor.has_stopped():
            return
        found = self._last = min(tried, key=lambda each: each.entry()[1])
        if found.entry()[1] >= self.regret:
            return
        policy, qmdp = found.policy(), factored.model.qmdp[: len(found.alpha)]
        chain, guess = FactoredChain(self.job.model, policy), qmdp[:, None] - found.alpha
        correction, accuracy = (
            partial(found.accumulated, accuracy=FINE),
            SLACK * gap / factored.steps,
        )
        values = np.subtract(*chain.values(guess.reshape(len(policy), -1), correction, accuracy))
        regret = float(np.vdot(factored.starts, qmdp[: len(policy.entry)] - values.T[policy.entry]))
        if regret < self.regret:
            self.regret, self.checking = regret, level.checking
            self._policy, self._values = policy, values
            if chain.link_count <= LISTED_LINKS:
                self._policy, kept = chain.listed()
                self._values = values[:, kept]

    def added_to(self, certificate: Certificate) -> Certificate:
        return replace(certificate, policy=self._policy, values=self._values)


class Grids(Method):
    def __init__(self, job: Job, factored: Factored) -> None:
        super().__init__(job, bounds_below=True)
        self.factored, self._solver = factored, ChainSolver(job.supervisor.has_stopped)
        self._last: GridBound | None = None
        self._grid: Grid

    def next_level(self) -> Level | None:
        factored = self.factored
        step_states, _, contexts = factored.model.bellman_gap.shape
        if contexts > MOST_CONTEXTS:
            return None
        least = GRID_GROWTH * self._last.regret.shape[1] if self._last else 8 * contexts
        resolution = next(k for k in count(2) if point_count(contexts, k) >= least)
        # A uniform prior is then a point of the grid.
        resolution += -resolution % contexts * (resolution > contexts)
        points, pairs = point_count(contexts, resolution), int((factored.model.choice >= 0).sum())
        if resolution > belief_grid.MOST_RESOLUTION or points > belief_grid.MOST_POINTS:
            return None
        each = (
            factored.class_count * contexts * (1 + contexts / 8) / 2 + factored.spread + 5 * pairs
        )
        return Level(
            resolution,
            (CALL_WORK * len(factored.layers) + points * each)
            * (40 if factored.layers[-1].repeats else 1),
            points * (factored.class_count * contexts * (12 + contexts) + 100 * step_states)
            + pairs * (3000 + points * factored.outcomes / 2),
            8 * points * (16 * step_states + factored.groups + 8 * contexts * factored.widest),
        )

    def advance(self, level: Level, gap: float) -> None:
        finer = GridBound(self.factored, level.size, self.job.supervisor, self._solver)
        self.spent += level.work
        if finer.solve(self._last, SLACK * gap):
            self._last = finer
            if (regret := finer.at_start()) > self.regret:
                self.regret, self.checking = regret, level.checking
                self._grid = Grid(level.size, finer.regret, self.factored.grouping)

    def added_to(self, certificate: Certificate) -> Certificate:
        return replace(certificate, grid=self._grid)


@cache
def load(contexts: int) -> bool:
    """Run the loops for so many contexts once, to load or compile them. True if any compiled."""
    moves = np.linspace([0.25, 0.75], [0.75, 0.25], contexts)[:, None, None].repeat(2, axis=1)
    model = from_arrays(moves, [[0], [1]], [1, 0], discount=0.5)
    job = Job(model, StoppingRule(0), 2**24, Supervisor())

    def run() -> None:
        for method in methods(job, Search(job, model.edges.weights).work.mdps):
            method.advance(Level(2, 0, 0, 0), 1)

    with closing(job.supervisor):
        return has_to_compile(run, "the planner for many outcomes")
