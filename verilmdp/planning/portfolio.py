"""The default planner. It shares its work between two methods, and keeps the best of each bound.

The point-based search (`search`) suits few outcomes and few steps, and can close a gap to rounding.
A controller with a belief grid (`grid`) suits many outcomes or many steps. The first share of work
goes by the model's shape. After that, the method whose own gap is smaller gets more.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from verilmdp.model.certificate import Certificate
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.search.iterations import Search

if TYPE_CHECKING:
    from verilmdp.planning.grid.levels import Levels

# The methods start level where an action has this many outcomes, over a typical number of steps.
EVEN_OUTCOMES, TYPICAL_STEPS = 20, 50
MOST_LEAD = 20
# Small controllers may fail where larger ones do well, so a lead falls by no more than this factor.
LEAST_TRUST = 0.25
# Measured, in nanoseconds: the second method's set-up, in all and for each edge and context.
SET_UP_WORK, SET_UP_WORK_PER_ENTRY = 4e7, 100
SET_UP_BYTES_PER_ENTRY = 64
# Estimates of work may be this far off, which a time limit has to allow for.
CAUTION = 1.5


def plan(job: Job) -> Draft:
    portfolio = Portfolio(job)
    if job.rule.is_default:
        job.stake = float(job.model.edges.weights @ portfolio.search.work.mean_model_regrets)
    portfolio.run()
    return Draft(portfolio.certificate(), portfolio.search.rounding)


class Portfolio:
    def __init__(self, job: Job) -> None:
        self.job, self.search = job, Search(job, job.model.edges.weights)
        self.levels: Levels | None = None
        edges, steps = job.model.edges, self.search.steps * (job.model.criterion.horizon is None)
        outcomes = len(edges.target) / len(job.model.choices)
        self._first_lead = outcomes / EVEN_OUTCOMES * max(1, steps / TYPICAL_STEPS)
        self._set_up = SET_UP_WORK + SET_UP_WORK_PER_ENTRY * edges.discounted.size
        self._can_set_up = (
            len(edges.weights) > 1
            and SET_UP_BYTES_PER_ENTRY * edges.discounted.size <= job.memory
            and len(job.model.actions) < 2**16
        )

    def bounds(self) -> tuple[float, float]:
        search, levels, known = self.search, self.levels, self.search.roots.known_context
        if levels is None:
            return search.lower, search.upper
        return max(search.lower, known - levels.most), min(search.upper, known - levels.least)

    def run(self) -> None:
        job, search, supervisor = self.job, self.search, self.job.supervisor
        while True:
            lower, upper = self.bounds()
            if (
                upper - lower
                <= max(job.allowed_gap(lower, upper), search.rounding) - search.rounding / 2
            ):
                return
            checking = CAUTION * 1e-9 * sum(self.levels.checking) if self.levels else 0
            supervisor.reserve = search.proof_seconds() + checking
            if supervisor.has_stopped():
                return
            job.report(self.certificate)
            if not self._advance_levels(upper - lower):
                if search.stuck_by:
                    supervisor.stop(search.stuck_by)
                else:
                    search.iteration(job.allowed_gap)

    def certificate(self) -> Certificate:
        levels, search, known = self.levels, self.search, self.search.roots.known_context
        has_policy = not levels or known - levels.most <= search.lower
        has_points = not levels or known - levels.least >= search.upper
        certificate = search.certificate(None, has_policy, has_points)
        if levels and not has_policy:
            certificate = replace(certificate, policy=levels.policy, values=levels.values)
        return replace(certificate, grid=levels.grid) if levels and not has_points else certificate

    def _advance_levels(self, gap: float) -> bool:
        """Do the second method's next step if its turn has come."""
        job, search, levels = self.job, self.search, self.levels
        lead = self._first_lead
        if levels and levels.most < math.inf:
            ratio = (search.upper - search.lower) / max(levels.most - levels.least, search.rounding)
            lead *= max(ratio**2, LEAST_TRUST)
        lead = min(max(lead, 1 / MOST_LEAD), MOST_LEAD)
        budget = math.inf if search.stuck_by else lead * search.coming_work() - self._set_up
        time_left = job.supervisor.seconds_left() * 1e9 / CAUTION
        if levels is None:
            if is_due := self._can_set_up and budget >= 0 and self._set_up <= time_left:
                self._set_up_levels()
            return is_due
        memory = job.memory - search.work.bytes_held()
        chosen = levels.choose(gap, memory, time_left + sum(levels.checking))
        if chosen is None or levels.spent + chosen[1].work > budget:
            return False
        search.work.set_aside(chosen[1].memory)
        t0 = job.elapsed()
        levels.advance(*chosen, gap)
        if DEBUG:
            print(
                chosen[0],
                chosen[1].size,
                round(chosen[1].work / 1e9, 2),
                "chk",
                round(chosen[1].checking / 1e9, 2),
                "took",
                round(job.elapsed() - t0, 2),
                round(search.roots.known_context - levels.most, 5),
                round(search.roots.known_context - levels.least, 5),
                "points",
                round(search.lower, 5),
                round(search.upper, 5),
                round(search.spent / 1e9, 2),
                round(job.elapsed(), 2),
            )
        return True

    def _set_up_levels(self) -> None:
        with self.job.aside():
            from verilmdp.planning.grid import levels, loops

            contexts = min(len(self.job.model.contexts), loops.MOST_UNROLLED + 1)
            self.job.supervisor.load(partial(levels.load, contexts))
        self.levels = levels.Levels(self.job, self.search.work.mdps)


import os

DEBUG = os.environ.get("DBG")
