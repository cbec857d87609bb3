"""The default planner on a stand-in with a discount near 1, as a source of policies and beliefs.

Interpolation serves far better than a graph where beliefs are many and alike. Nothing that the
stand-in claims is kept: its policy and its points are valued anew without the discount.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.model.certificate import Certificate, Lookahead
from verilmdp.model.indexing import Floats
from verilmdp.planning import lookahead
from verilmdp.planning.job import Job
from verilmdp.planning.portfolio import CAUTION, Portfolio
from verilmdp.planning.search import iterations
from verilmdp.planning.stopping import StoppingRule
from verilmdp.planning.totals.told import Told
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.supervisor import Supervisor

LEAST_LEAK, MOST_LEAK = 1e-6, 0.02
MISSED_GOAL = 4
"""Never reaching a goal that must be reached costs so many times the model's own numbers."""


class Discounted:
    def __init__(self, job: Job, told: Told, prior: Floats, leak: float, memory: int) -> None:
        """`leak` is 1 less the discount. `look_ahead` may take twice the `memory` on top."""
        model, edges = told.model, told.model.edges
        self.leak, self._job = min(max(leak, LEAST_LEAK), MOST_LEAK), job
        reward = edges.reward.copy()
        if model.criterion.must_end:
            is_lost = np.zeros(reward.shape, bool)
            step_state, action, context = np.nonzero(told.is_ruinous)
            is_lost[context, told.choice_at[step_state, action]] = True
            leaves = np.logical_or.reduceat(edges.target != len(model.states) - 1, edges.first[:-1])
            reward -= MISSED_GOAL * told.size * np.where(is_lost, 1e3, self.leak * leaves)
        discounted = edges.probability * (1 - self.leak)
        stand_in = replace(
            model,
            criterion=replace(model.criterion, discount=Fraction(1 - self.leak * 1.001)),
            edges=replace(edges, discounted=discounted, reward=reward, weights=prior.copy()),
        )
        job.supervisor.load(iterations.load)
        self.supervisor = Supervisor(job.supervisor.seconds_left())
        job.supervisor.on_stop(lambda: self.supervisor.stop(Limit.INTERRUPT))
        own = Job(stand_in, StoppingRule(0), memory, self.supervisor)
        self._portfolio = Portfolio(own, has_grids=False)
        self._tree: lookahead.Tree | None = None

    def advance(self, gap: float, work: float) -> tuple[Certificate, bool]:
        """Also whether it has done all that it can for this gap."""
        self._portfolio.job.rule = StoppingRule(absolute=gap)
        is_done = self._portfolio.run(self._portfolio.spent + work)
        return self._portfolio.certificate(), is_done

    def look_ahead(self, work: float) -> tuple[float, Lookahead | None]:
        """Give a tree of its own this much work. Its regret in the stand-in, and the tree."""
        job, search = self._portfolio.job, self._portfolio.search
        self._job.supervisor.load(lookahead.load)
        tree = self._tree = self._tree or lookahead.Tree(job, search.work)
        end = tree.spent + work
        while tree.spent < end and not self._job.supervisor.has_stopped():
            level = tree.next_level()
            if not level or level.memory > 2 * job.memory or self.supervisor.has_stopped():
                break
            tree.advance(level, 0)
        return tree.regret, tree.added_to(search.certificate()).lookahead if tree.spent else None

    def checking_seconds(self) -> float:
        return CAUTION * 1e-9 * self._tree.checking if self._tree else 0

    def tree_regret(self) -> float:
        return self._portfolio.tree_regret()
