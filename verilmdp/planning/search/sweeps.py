"""The search's main loop: sweeps of flow and backups, under a falling threshold."""

from __future__ import annotations

import math
from time import perf_counter

from verilmdp.checking.rounding import TINY
from verilmdp.model.certificate import Certificate
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Limit
from verilmdp.planning.search.extract import extract_certificate
from verilmdp.planning.search.flow import push_flow
from verilmdp.planning.search.policies import improve_policies
from verilmdp.planning.search.regrets import SIMPLEX_NOISE, raise_regrets
from verilmdp.planning.search.supervisor import Supervisor
from verilmdp.planning.search.tables import LINKS, POINTS, TERMS
from verilmdp.planning.search.workspace import Workspace

FIRST_THRESHOLD = 0.005
FASTEST_FALL, SLOWEST_FALL = 0.4, 0.8
# The gap goes roughly as the threshold to the power 1 / 2.5.
FALL_EXPONENT = 2.5
# While less of the gap than this is tolerated error, backups are behind and the threshold waits.
TOLERATED_SHARE = 0.7
# It falls all the same once a sweep adds few points, or after so many sweeps that gain nothing.
SETTLED_GROWTH = 0.1
PATIENCE = 10
# This many such sweeps mean that floats cannot see what is left of the gap.
STALLED = 1000
CHECK_SECONDS_PER_TERM = 3e-9
LONG_SWEEP_SECONDS = 0.002
LONG_SET_UP_WORK = 1_000_000


class Search:
    """`lower` and `upper` are the search's own estimates; the checker has the last word."""

    def __init__(self, model: LMDP, supervisor: Supervisor, memory_limit: int) -> None:
        criterion = model.criterion
        self.steps = criterion.horizon or 1 / float(1 - criterion.discount)
        work = model.edges.passed.size * (criterion.horizon or 30 * self.steps)
        (self.work,) = supervisor.run(
            lambda: Workspace(model, supervisor.control, memory_limit), long=work > LONG_SET_UP_WORK
        )
        self.supervisor, self.state = supervisor, supervisor.control[0]
        self._is_long, self._idle = False, 0
        self.state["threshold"] = math.inf
        self._flow()
        self._measure()
        self.state["threshold"] = FIRST_THRESHOLD * (self.upper - self.lower)

    def allowed_gap(self, gap: float) -> float:
        return max(gap * max(abs(self.lower), abs(self.upper)), self.rounding)

    def is_within(self, gap: float) -> bool:
        # The checker's bounds are wider by one more rounding.
        return self.upper - self.lower <= self.allowed_gap(gap) - self.rounding / 4

    def sweep(self, gap: float) -> None:
        """Refine both bounds once, and set the threshold for reaching `gap`."""
        work, state, supervisor = self.work, self.state, self.supervisor
        began, points, width = perf_counter(), work.pools["used"][POINTS], self.upper - self.lower
        supervisor.run(self._flow, long=self._is_long)
        # The two touch different data, so the result is the same on one core or two.
        supervisor.run(self._raise_regrets, self._improve_policies, long=self._is_long)
        self._is_long = perf_counter() - began > LONG_SWEEP_SECONDS
        self._measure()
        if self.is_within(gap):
            return
        remaining, was_cramped = self.upper - self.lower, work.pools["refused"].any()
        self._idle = 0 if width - remaining > self.rounding / 100 else self._idle + 1
        is_settled = work.pools["used"][POINTS] - points <= SETTLED_GROWTH * state["visits"]
        is_ripe = (
            is_settled or self._idle > PATIENCE or state["tolerated"] >= TOLERATED_SHARE * remaining
        )
        if not work.make_room():
            supervisor.stop(Limit.MEMORY)
        elif self._idle >= STALLED:
            supervisor.stop(Limit.PRECISION)
        elif is_ripe and not was_cramped and state["threshold"] > 1e-9 * self.rounding:
            fall = 0.9 * min(1.0, self.allowed_gap(gap) / remaining) ** FALL_EXPONENT
            state["threshold"] *= min(SLOWEST_FALL, max(FASTEST_FALL, fall))

    def check_seconds(self) -> float:
        """A cautious guess at how long the certificate would take to make and check."""
        work, used = self.work, self.work.pools["used"]
        edges = work.model.choice.size * work.lmdp.edges.widest + int(used[LINKS] + used[TERMS])
        return CHECK_SECONDS_PER_TERM * edges * (len(work.lmdp.contexts) + 5)

    def certificate(self) -> Certificate:
        return extract_certificate(self.work)

    def _flow(self) -> None:
        work = self.work
        self.state["sweep"] += 1
        push_flow(
            work.model,
            work.proof,
            work.plans,
            work.pools,
            work.control,
            work.roots,
            work.masses,
            work.scratches[0],
        )

    def _raise_regrets(self) -> None:
        work = self.work
        raise_regrets(work.model, work.proof, work.pools, work.control, work.scratches[0])

    def _improve_policies(self) -> None:
        work = self.work
        for _ in range(2 if work.endless else 1):
            improve_policies(
                work.model, work.proof, work.plans, work.pools, work.control, work.scratches[1]
            )

    def _measure(self) -> None:
        work = self.work
        roots = work.proof.points[: len(work.masses)]
        achieved = float(work.masses @ roots["achieved"])
        self.lower = work.known_context - achieved
        self.upper = work.known_context - float(work.masses @ roots["regret"])
        each_step = (
            self.state["value_margin"] * work.size_of_terms
            + (self.state["regret_margin"] + SIMPLEX_NOISE) * (work.known_context - self.upper)
            + 16 * TINY
        )
        # As much of the gap as the margins for rounding can explain.
        self.rounding = float(8 * self.steps * each_step)
