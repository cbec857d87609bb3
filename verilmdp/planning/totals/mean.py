"""The best undiscounted total under one prior. Two methods take turns, with ever more work."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from verilmdp.model.certificate import Certificate, Interpolations, Lookahead, Points
from verilmdp.model.errors import InputError, UndecidedError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.policy import Policy
from verilmdp.planning.job import Job
from verilmdp.planning.portfolio import TREE_CONTEXTS
from verilmdp.planning.totals import regrets
from verilmdp.planning.totals.belief_graph import BeliefGraph
from verilmdp.planning.totals.discounted import LEAST_LEAK, Discounted
from verilmdp.planning.totals.graph_loops import NONE
from verilmdp.planning.totals.products import chain_of, claims_of, from_start
from verilmdp.planning.totals.told import Told, no_finite_total
from verilmdp.runtime.deadline import Limit

ROUNDING, MOST_ROUNDING = 1e-9, 1e-6
"""The share of the model's own numbers that margins and ties can account for."""
FIRST_WORK, WORK_AT_ONCE = 2e7, 2e8
FINEST, SURE_FINEST, SURE_WORK = 16, 4, 1e9
GRAPH_PART = 5
"""Beside the stand-in, the graph may take one part in so many of the memory."""
# The stand-in's set-up, in nanoseconds for each step-state, action and context.
SET_UP_WORK = 2000


class MeanPlanner:
    def __init__(self, job: Job, told: Told, prior: Floats) -> None:
        told.require_finite(prior)
        self.job, self.told, self.prior = job, told, prior
        self.known = float(prior @ told.from_start())
        self.rounding = ROUNDING * told.size
        self.lower, self._proof = -math.inf, regrets.no_proof(len(prior))
        self._tree: tuple[float, Lookahead | None] = 0.0, None
        self.policy: Policy
        self.claims: Floats
        self.by_context = np.full(len(prior), -np.inf)
        self._graph: BeliefGraph | None = BeliefGraph(told, prior, 0)
        self._discounted: Discounted | None = None
        self._leak, self._work, self._graph_work = math.inf, FIRST_WORK, 0.0
        self._is_exact, self.short_by = True, Limit.PRECISION
        self._consider(self._graph.policy())

    @property
    def upper(self) -> float:
        return self.known - max(self._proof.regret, self._tree[0])

    def refine(self, allowed: Callable[[float, float], float], reports: bool = True) -> None:
        """Until the gap between the bounds is allowed, or a limit stops it."""

        def wanted() -> float:
            return max(
                allowed(max(self.lower, self.upper - self.told.size), self.upper), self.rounding
            )

        def is_open() -> bool:
            return self.upper - self.lower > wanted() - self.rounding / 2

        supervisor = self.job.supervisor
        while (is_open() or self._may_be_sure()) and not supervisor.has_stopped():
            if not self._graph and not self._leak:
                break
            began = supervisor.elapsed()
            leads = (self._is_exact and not self._discounted) or self.lower == -math.inf
            self._unfold(self._work / (1 if leads else 4))
            is_due = not (self._graph and self._is_exact)
            is_due |= self._graph_work > SET_UP_WORK * self.told.gap.size + 10 * FIRST_WORK
            if is_due and self._leak and is_open() and not supervisor.has_stopped():
                self._search(wanted())
            # Valuing what a turn found, and checking it, take a share of the turn's time.
            supervisor.reserve = (supervisor.elapsed() - began) / 2
            supervisor.reserve += self._discounted.checking_seconds() if self._discounted else 0
            self._work *= 1.5
            if reports and self.lower > -math.inf:
                # A tree takes as long to check as to find, so it waits for the end.
                self.job.report(lambda: replace(self.certificate(), lookahead=None))

    def _may_be_sure(self) -> bool:
        """A probability of exactly 1 is worth a little more work than a gap asks for."""
        is_near = self.lower < 1 - self.rounding < self.upper
        is_cheap = bool(
            self._graph and self._graph.fineness <= SURE_FINEST and not self._graph.regret
        )
        return (
            is_near
            and is_cheap
            and self.told.model.criterion.is_probability
            and self._graph_work < SURE_WORK
        )

    def _consider(self, policy: Policy) -> bool:
        """Keep it if it is the best so far. False if its total is not finite."""
        try:
            claims = claims_of(chain_of(self.told.model, policy))
        except UndecidedError:
            return True
        earned = from_start(self.told.model, policy, claims)
        value = float(self.prior[self.prior > 0] @ earned[self.prior > 0])
        if value > self.lower:
            self.lower, self.policy, self.claims, self.by_context = value, policy, claims, earned
        return value > -math.inf

    def _prove(self, points: Points, covers: Interpolations, roots: Indices) -> None:
        with suppress(UndecidedError):
            proof = regrets.proved(self.told, points, covers, roots, self.prior)
            self._proof = max(self._proof, proof, key=lambda each: each.regret)

    def _unfold(self, work: float) -> None:
        if (graph := self._graph) is None:
            return
        end, has_room, supervisor = graph.spent + work, True, self.job.supervisor
        while len(graph.tips) and graph.spent < end and has_room and not supervisor.has_stopped():
            has_room = graph.advance(
                min(end - graph.spent, WORK_AT_ONCE),
                self.job.memory / (GRAPH_PART if self._discounted else 2),
            )
        self._graph_work += graph.spent - end + work
        if graph.regret == math.inf:
            raise no_finite_total(self.told.model, graph.caught())
        is_finite, self._is_exact = (
            self._consider(graph.policy()),
            self._is_exact and graph.is_exact,
        )
        # While the graph still grows, a proof pays only if it would close much of the gap.
        gain = graph.regret - (self.known - self.upper)
        is_last = not (len(graph.tips) and has_room) or supervisor.has_stopped()
        if gain > max(
            self.rounding / 4, 0 if is_last else min(self.upper - self.lower, graph.regret) / 2
        ):
            self._prove(*graph.beliefs())
        if not has_room:
            self._graph, self.short_by = None, Limit.MEMORY
        elif not len(graph.tips) and (is_finite or not graph.bar_traps()):
            if graph.is_exact and is_finite:
                # The graph is solved, so what is left are the margins of many steps.
                left = min(2 * (self.upper - self.lower), MOST_ROUNDING * self.told.size)
                self.rounding, self._leak = max(self.rounding, left), 0
            is_spent = graph.is_exact or graph.fineness == FINEST
            self._graph = (
                None if is_spent else BeliefGraph(self.told, self.prior, graph.fineness + 1)
            )

    def _search(self, wanted: float) -> None:
        told = self.told
        aim = max(wanted, min(self.upper - self.lower, told.size) / 30)
        steps = 2 + float(self.prior @ told.from_start(told.steps.max(axis=1).T.astype(float)))
        # Where beliefs are sets of many contexts, a tree gains nothing until it is nearly whole.
        is_tree = bool(self._is_exact and len(self.prior) >= TREE_CONTEXTS)
        if self._discounted is None:
            leak = min(self._leak, (wanted if is_tree else aim) / (8 * steps * told.size))
            memory = self.job.memory - self.job.memory // GRAPH_PART
            try:
                self._discounted = Discounted(
                    self.job,
                    told,
                    self.prior,
                    leak,
                    memory // 3 if is_tree else memory,
                )
            except InputError:
                self._leak, self.short_by = 0, Limit.MEMORY
                return
        stand_in, before = self._discounted, self.upper - self.lower
        found, is_done = stand_in.advance(aim / 2, self._work / (2 if is_tree else 1))
        self._consider(found.policy)
        regret, tree = stand_in.tree_regret(), found.lookahead
        if is_tree and self.upper - self.lower > wanted:
            regret, tree = stand_in.look_ahead(2 * self._work)
        if tree:
            # The checker values the tree itself, and the discount accounts for no more than this.
            regret -= 2 * stand_in.leak * steps * told.size
            self._tree = max(self._tree, (regret, tree), key=lambda each: each[0])
        if len(found.opening.point):
            roots = np.full(len(told.model.edges.opening), NONE)
            roots[found.points.cell[found.opening.point]] = found.opening.point
            self._prove(*regrets.with_equal_beliefs(found.points, found.covers), roots)
        if is_done and (
            self.upper - self.lower > aim - self.rounding / 2 or stand_in.supervisor.stopped_by
        ):
            is_last = stand_in.leak == LEAST_LEAK and self.upper - self.lower > 0.9 * before
            if stand_in.supervisor.stopped_by == Limit.MEMORY:
                is_last, self.short_by = True, Limit.MEMORY
            stand_in.supervisor.close()
            self._discounted, self._leak = None, 0 if is_last else stand_in.leak / 4

    def close(self) -> None:
        if self._discounted:
            self._discounted.supervisor.close()

    def certificate(self) -> Certificate:
        if self.lower == -math.inf:
            raise UndecidedError(
                "found no policy that is sure to end with a finite total, and no proof that there"
                " is none; a longer `time_limit` or a larger `memory_limit` may decide it"
            )
        _, points, covers, opening = self._proof
        certificate = Certificate.about(
            self.told.model,
            policy=self.policy,
            values=self.claims,
            ceilings=self.told.ceilings(),
            points=points,
            covers=covers,
            opening=opening,
        )
        return replace(
            certificate, lookahead=self._tree[1] if self._tree[0] > self._proof.regret else None
        )
