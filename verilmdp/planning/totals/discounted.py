"""The default planner on a stand-in with a discount near 1, as a source of policies and beliefs.

Interpolation serves far better than a graph where beliefs are many and alike. Nothing that the
stand-in claims is kept: its policy and its points are valued anew without the discount.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats
from verilmdp.planning.job import Job
from verilmdp.planning.portfolio import Portfolio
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
        """`leak` is 1 less the discount."""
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

    def advance(self, gap: float, work: float) -> tuple[Certificate, bool]:
        """Also whether it has done all that it can for this gap."""
        self._portfolio.job.rule = StoppingRule(absolute=gap)
        is_done = self._portfolio.run(self._portfolio.spent + work)
        return self._portfolio.certificate(), is_done

    def tree_regret(self) -> float:
        return self._portfolio.tree_regret()
