"""The point-based search: it closes the gap between two bounds, as HSVI and SARSOP do.

Both bounds are kept as regret, the distance below the QMDP value (Littman, Cassandra and Kaelbling,
1995). The alpha vectors of policy nodes bound the optimal value from below (`policies`). Belief
points with interpolation bound it from above (`regrets`, `packing`).

SARSOP (Kurniawati, Hsu and Lee, 2008) samples one path of beliefs at a time. Here each iteration
pushes the probability of all paths forward at once (`flow`), and then backs up both bounds at the
points that it reached. A threshold decides which beliefs become points, and falls as the gap does.
"""

import math
from collections.abc import Callable
from functools import cache
from time import perf_counter

import numpy as np

from verilmdp.conventions.rounding import TINY
from verilmdp.model.arrays import from_arrays
from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.job import Job
from verilmdp.planning.results import Baseline, Baselines
from verilmdp.planning.search.extract import extract_certificate
from verilmdp.planning.search.flow import push_flow
from verilmdp.planning.search.passive import passive_value
from verilmdp.planning.search.policies import improve_policies
from verilmdp.planning.search.regrets import SIMPLEX_NOISE, raise_regrets
from verilmdp.planning.search.tables import CONTROL, COUNTED, LINKS, POINTS, TERMS
from verilmdp.planning.search.workspace import Roots, Workspace
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.runtime.deadline import Deadline, Limit
from verilmdp.runtime.supervisor import Supervisor

FIRST_THRESHOLD = 0.005
FASTEST_FALL, SLOWEST_FALL = 0.4, 0.8
# The gap goes roughly as the threshold to the power 1 / 2.5.
FALL_EXPONENT = 2.5
# While less of the gap than this is tolerated error, backups are behind and the threshold waits.
TOLERATED_SHARE = 0.7
# It falls all the same once an iteration adds few points, or after so many iterations that gain
# nothing.
SETTLED_GROWTH = 0.1
PATIENCE = 10
# This many such iterations mean that floats cannot see what is left of the gap.
STALLED = 1000
# Cautious guesses, for what a time limit holds back.
CHECK_SECONDS_PER_TERM = 3e-9
WRITE_SECONDS_PER_BYTE = 3e-9
LONG_ITERATION_SECONDS = 0.002
# Measured, in nanoseconds: an iteration, a visit's edge and context, and a packing's product.
ITERATION_WORK, VISIT_WORK, PRODUCT_WORK = 1e5, 20, 0.2
# The most of the time limit, and of time, that the baselines may take.
BASELINE_SHARE, BASELINE_SECONDS = 0.25, 5
LONG_SET_UP_WORK = 1_000_000


@cache
def load() -> bool:
    """Run each of the search's loops once, to load or compile it. True if any was compiled."""

    def run() -> None:
        search = trivial_search()
        search.iteration(lambda *_: 0)
        search.certificate()
        passive_value(trivial_search(None).work.mdps, 0, Deadline())

    return has_to_compile(run)


def trivial_search(horizon: int | None = 1) -> Search:
    model = from_arrays([[[[1]]], [[[1]]]], [[1]], [1], horizon=horizon, discount=0.001)
    return Search(Job(model, StoppingRule(0), 2**20, Supervisor()), model.edges.weights)


Allowance = Callable[[float, float], float]
"""From the lower and the upper bound to the gap that is good enough."""


class Search:
    """`lower` and `upper` are the search's own estimates; the checker has the last word."""

    def __init__(self, job: Job, prior: Floats, model: LMDP | None = None) -> None:
        model, control = model or job.model, np.zeros(1, CONTROL)
        self.visited = 0
        """Points backed up so far: a measure of work that, unlike time, is reproducible."""
        self.spent = self._last_work = 0.0
        """The same in estimated nanoseconds."""
        self.job, self.supervisor, self.state = job, job.supervisor, control[0]
        self.owed_seconds = 0.0
        """What the check will take on top of the float proof."""
        job.supervisor.on_stop(lambda: control["stop"].fill(1))
        self.steps = model.criterion.horizon or 1 / float(1 - model.criterion.discount)
        work = model.edges.discounted.size * (model.criterion.horizon or 30 * self.steps)
        self.stuck_by: Limit | None = None
        outcomes = len(model.edges.target) / len(model.choices)
        self._visit_work = outcomes * len(model.actions) * (len(model.contexts) + 6) * VISIT_WORK
        is_large = work > LONG_SET_UP_WORK
        (self.work,) = job.supervisor.run(
            lambda: Workspace(model, prior, control, job.memory), long=is_large
        )
        self.focus(self.work.add_starts(prior))
        if job.wants_baselines and model is job.model:
            with job.aside():
                job.baselines = self._baselines()

    def _baselines(self) -> Baselines:
        known, lost = self.roots.known_context, self.work.mean_model_regrets
        mean_model = Baseline(known - float(self.job.model.edges.weights @ lost), "solver")
        deadline = Deadline(min(BASELINE_SHARE * self.supervisor.seconds_left(), BASELINE_SECONDS))
        return Baselines(mean_model, passive_value(self.work.mdps, known, deadline))

    def focus(self, roots: Roots | None) -> bool:
        """Work on these roots from now on, with all that is known already. None: out of memory."""
        if roots is None:
            self.supervisor.stop(Limit.MEMORY)
            return False
        self.roots, self._is_long, self._idle = roots, False, 0
        self.choose_start_nodes()
        self.state["threshold"] = FIRST_THRESHOLD * (self.upper - self.lower)
        return True

    def choose_start_nodes(self) -> None:
        """Give each root the best node that there is now."""
        threshold, self.state["threshold"] = self.state["threshold"], math.inf
        self._flow()
        self._measure()
        self.state["threshold"] = threshold

    def refine(self, allowed: Allowance, certificate: Callable[[], Certificate]) -> bool:
        """Iterate until the gap is `allowed`, or False if stopped. Progress shows `certificate`."""
        # The checker's bounds are wider by a few more roundings.
        while self.upper - self.lower > self._goal(allowed) - self.rounding / 2:
            self.job.supervisor.reserve = self.proof_seconds()
            if self.supervisor.has_stopped():
                return False
            self.job.report(certificate)
            self.iteration(allowed)
            if self.stuck_by:
                self.supervisor.stop(self.stuck_by)
        return True

    def coming_work(self) -> float:
        """What will have been spent after the next iteration, which may be larger than the last."""
        return self.spent + 2 * max(self._last_work, self._visit_work)

    def _goal(self, allowed: Allowance) -> float:
        return max(allowed(self.lower, self.upper), self.rounding)

    def iteration(self, allowed: Allowance) -> None:
        """Refine both bounds once, and set the threshold for the next time."""
        work, state, supervisor = self.work, self.state, self.supervisor
        began, points, width = perf_counter(), work.pools["used"][POINTS], self.upper - self.lower
        supervisor.run(self._flow, long=self._is_long)
        # The two touch different data, so the result is the same on one core or two.
        supervisor.run(self._raise_regrets, self._improve_policies, long=self._is_long)
        self.visited += int(state["visits"])
        products, work.scratches[0].integers[COUNTED, 0] = work.scratches[0].integers[COUNTED, 0], 0
        self._last_work = (
            ITERATION_WORK + int(state["visits"]) * self._visit_work + PRODUCT_WORK * int(products)
        )
        self.spent += self._last_work
        self._is_long = perf_counter() - began > LONG_ITERATION_SECONDS
        self._measure()
        remaining, goal = self.upper - self.lower, self._goal(allowed)
        if remaining <= goal - self.rounding / 2:
            return
        was_cramped = work.pools["refused"].any()
        self._idle = 0 if width - remaining > self.rounding / 100 else self._idle + 1
        is_ripe = (
            state["tolerated"] >= TOLERATED_SHARE * remaining
            or work.pools["used"][POINTS] - points <= SETTLED_GROWTH * state["visits"]
            or self._idle > PATIENCE
        )
        if not work.make_room():
            self.stuck_by = Limit.MEMORY
        elif self._idle >= STALLED:
            self.stuck_by = Limit.PRECISION
        elif is_ripe and not was_cramped and state["threshold"] > 1e-9 * self.rounding:
            fall = 0.9 * min(1.0, goal / remaining) ** FALL_EXPONENT
            state["threshold"] *= min(SLOWEST_FALL, max(FASTEST_FALL, fall))

    def best_nodes(self, roots: Roots) -> Indices:
        return self.work.proof.points["node"][roots.points].astype(np.int64)

    def certificate(
        self, starts: Roots | None = None, entry: Indices | None = None, has_points: bool = True
    ) -> Certificate:
        """For the beliefs at the start and their best nodes, unless others are given."""
        starts = starts or self.roots
        entry = self.best_nodes(starts) if entry is None else entry
        if not has_points:
            starts = starts._replace(points=starts.points[:0], masses=starts.masses[:0])
        return extract_certificate(self.work, starts, entry, np.ones_like(entry), entry[:0])

    def proof_seconds(self) -> float:
        work, used = self.work, self.work.pools["used"]
        edges = work.model.choice.size * work.lmdp.edges.widest + int(used[LINKS] + used[TERMS])
        checking = CHECK_SECONDS_PER_TERM * edges * (len(work.lmdp.contexts) + 5)
        return (
            self.owed_seconds
            + checking
            + self.job.writes * WRITE_SECONDS_PER_BYTE * work.bytes_used()
        )

    def _flow(self) -> None:
        work, (points, masses, *_) = self.work, self.roots
        self.state["iteration"] += 1
        push_flow(
            work.model,
            work.proof,
            work.plans,
            work.pools,
            work.control,
            points,
            masses,
            work.scratches[0],
        )

    def _raise_regrets(self) -> None:
        work = self.work
        raise_regrets(work.model, work.proof, work.pools, work.control, work.scratches[0])

    def _improve_policies(self) -> None:
        work = self.work
        for _ in range(2 if work.infinite_horizon else 1):
            improve_policies(
                work.model, work.proof, work.plans, work.pools, work.control, work.scratches[1]
            )

    def _measure(self) -> None:
        roots = self.roots
        points = self.work.proof.points[roots.points[0] : roots.points[-1] + 1]
        regret = float(roots.masses @ points["regret"])
        self.lower = roots.known_context - float(roots.masses @ points["achieved"])
        self.upper = roots.known_context - regret
        each_step = (
            self.state["value_margin"] * roots.size_of_terms
            + (self.state["regret_margin"] + SIMPLEX_NOISE) * regret
            + 16 * TINY
        )
        self.rounding = float(8 * (self.steps + 1) * each_step)
        """As much of the gap as the margins for rounding can explain."""
