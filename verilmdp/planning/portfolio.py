"""The default planner. It shares its work among several methods, and keeps the best of each bound.

The point-based search (`search`) suits few outcomes, steps and contexts, and can close a gap to
rounding. It is set against a team: a controller (`grid`) or simulated `episodes` for the lower
bound, and a belief `grid` or a `lookahead` tree for the upper one. The first share of work goes by
the model's shape. After that the side with the smaller gap gets more, and within the team the
method that promises most for its work.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.levels import Level, Method
from verilmdp.planning.search.iterations import Search

# The sides start level at so many outcomes of an action over so many steps, or so many contexts.
EVEN_OUTCOMES, EVEN_STEPS, EVEN_CONTEXTS = 20, 50, 24
MOST_LEAD = 20
# Small controllers may fail where larger ones do well, so a lead falls by no more than this factor.
LEAST_TRUST = 0.5
# A level that gained nothing may be followed by one that does, so hope for this share of the gap.
LEAST_HOPE = 0.02
NEWCOMER_SHARE = 0.25
# With fewer contexts than this, the points or the grid do better than a tree.
TREE_CONTEXTS = 6
# Measured, in nanoseconds: loading the team, and the grid's set-up for each edge and context.
LOADING_WORK, SET_UP_WORK_PER_ENTRY = 4e7, 100
SET_UP_BYTES_PER_ENTRY, CONTROLLER_BYTES_PER_VALUE = 64, 400
TEAM_BYTES = 2**25
"""For its samples and batches, whatever the size of its results."""
# Estimates of work may be this far off, which a time limit has to allow for.
CAUTION = 1.5
NO_NODES = np.zeros(0, np.int64)


def plan(job: Job) -> Draft:
    portfolio = Portfolio(job)
    if job.rule.is_default:
        job.stake = float(job.model.edges.weights @ portfolio.search.work.mean_model_regrets)
    portfolio.run()
    return Draft(portfolio.certificate(), portfolio.search.rounding)


class Portfolio:
    def __init__(self, job: Job, has_grids: bool = True) -> None:
        self.job, self.search = job, Search(job, job.model.edges.weights)
        self.team: list[Method] = []
        edges, steps = job.model.edges, self.search.steps * (job.model.criterion.horizon is None)
        outcomes, contexts = len(edges.target) / len(job.model.choices), len(edges.weights)
        by_outcomes = outcomes / EVEN_OUTCOMES * max(1, steps / EVEN_STEPS)
        self._first_lead = max(by_outcomes, (contexts / EVEN_CONTEXTS) ** 2)
        self._waiting: list[tuple[float, Callable[[], Sequence[Method]]]] = []
        """The members that are still to join, with the work of setting them up."""
        self._set_up = 0.0
        if contexts >= TREE_CONTEXTS and job.memory >= 2 * TEAM_BYTES:
            self._waiting.append((0, self._for_many_contexts))
        memory = 2 * TEAM_BYTES + SET_UP_BYTES_PER_ENTRY * edges.discounted.size
        fits = memory + CONTROLLER_BYTES_PER_VALUE * self.search.work.sizes.size <= job.memory
        if has_grids and fits and contexts > 1 and len(job.model.actions) < 2**16:
            self._waiting.append((SET_UP_WORK_PER_ENTRY * edges.discounted.size, self._on_grids))

    @property
    def spent(self) -> float:
        return self.search.spent + self._set_up + sum(method.spent for method in self.team)

    def tree_regret(self) -> float:
        """What the team proves, if that is more than the points do."""
        proof = self._leaders()[1]
        return proof.regret if proof else 0

    def run(self, work: float = math.inf) -> bool:
        """False if it has spent so much work, and could go on."""
        job, search, supervisor = self.job, self.search, self.job.supervisor
        while self.spent < work:
            policy, proof = self._leaders()
            lower = search.roots.known_context - policy.regret if policy else search.lower
            upper = search.roots.known_context - proof.regret if proof else search.upper
            goal = max(job.allowed_gap(lower, upper), search.rounding)
            # The checker's bounds are wider by a few more roundings.
            if upper - lower <= goal - search.rounding / 2:
                return True
            checking = sum(method.checking for method in (policy, proof) if method)
            supervisor.reserve = search.proof_seconds() + CAUTION * 1e-9 * checking
            if supervisor.has_stopped():
                return True
            job.report(self.certificate)
            if self._advance_team(upper - lower):
                continue
            if search.stuck_by:
                supervisor.stop(search.stuck_by)
            else:
                search.iteration(job.allowed_gap)
        return False

    def certificate(self) -> Certificate:
        policy, proof = self._leaders()
        certificate = self.search.certificate(None, NO_NODES if policy else None, proof is None)
        for method in filter(None, (policy, proof)):
            certificate = method.added_to(certificate)
        return certificate

    def _leaders(self) -> tuple[Method | None, Method | None]:
        """The best for the lower and for the upper bound; None where that is the search."""
        search, policy, proof = self.search, self._best(False), self._best(True)
        known = search.roots.known_context
        return (
            policy
            if policy and known - policy.regret > search.lower + search.rounding / 8
            else None,
            proof if proof and proof.regret and known - proof.regret < search.upper else None,
        )

    def _best(self, bounds_below: bool) -> Method | None:
        rivals = (method for method in self.team if method.bounds_below == bounds_below)
        return (max if bounds_below else min)(
            rivals, key=lambda method: method.regret, default=None
        )

    def _advance_team(self, gap: float) -> bool:
        """Do the team's next step if its turn has come."""
        job, search, team, lead = self.job, self.search, self.team, self._first_lead
        policy, proof = self._best(False), self._best(True)
        if policy and proof and policy.regret < math.inf:
            left = max(policy.regret - proof.regret, search.rounding)
            lead *= max(((search.upper - search.lower) / left) ** 2, LEAST_TRUST)
        spent = self._set_up + sum(method.spent for method in team)
        budget = min(max(lead, 1 / MOST_LEAD), MOST_LEAD) * search.coming_work() - LOADING_WORK
        budget = math.inf if search.stuck_by else budget - spent
        time_left = job.supervisor.seconds_left() * 1e9 / CAUTION
        chosen = self._most_promising(gap, time_left)
        # A long set-up waits until those at work have had as much.
        set_up = self._waiting[0][0] if self._waiting else math.inf
        is_due = bool(self._waiting) and (chosen is None or set_up <= LOADING_WORK + spent)
        if is_due and set_up <= min(budget, time_left - LOADING_WORK):
            self._set_up += set_up
            team += self._waiting.pop(0)[1]()
            return True
        if chosen is None or chosen[1].work > budget:
            return False
        (method, level), before = chosen, chosen[0].regret
        method.memory = level.memory
        search.work.set_aside(self._team_bytes())
        job.supervisor.reserve += CAUTION * 1e-9 * max(level.checking - method.checking, 0)
        method.advance(level, gap)
        gain = abs(method.regret - before)
        method.gain = gain if method.gain == math.inf else (2 * gain + method.gain) / 3
        return True

    def _team_bytes(self) -> float:
        return TEAM_BYTES + sum(method.memory for method in self.team)

    def _most_promising(self, gap: float, time_left: float) -> tuple[Method, Level] | None:
        """Among the levels that fit the memory and the time that are left."""
        team, best, most = self.team, None, 0.0
        memory = self.job.memory - self.search.work.bytes_held() - self._team_bytes()
        waited = LOADING_WORK + NEWCOMER_SHARE * sum(method.spent for method in team)
        for method in team:
            level = method.next_level()
            if not level or level.memory - method.memory > memory:
                continue
            if level.work + max(level.checking - method.checking, 0) > time_left:
                continue
            leader = self._best(method.bounds_below) or method
            if leader.regret == math.inf:
                return method, level
            # A newcomer whose rival has a result waits until the others have had more work.
            if not method.spent and leader.spent and level.work > waited:
                continue
            # A method that trails its rival must first catch up.
            behind = abs(leader.regret - method.regret) if method.regret < math.inf else 0
            hope = LEAST_HOPE * gap * (1 if behind <= 0 else LEAST_HOPE)
            promise = max(min(method.gain, gap + behind / 4) - behind / 2, hope) / (
                level.work + max(level.checking - method.checking, 0)
            )
            if promise > most:
                best, most = (method, level), promise
        return best

    def _for_many_contexts(self) -> Sequence[Method]:
        with self.job.aside():
            from verilmdp.planning import episodes, lookahead

            self.job.supervisor.load(episodes.load)
            self.job.supervisor.load(lookahead.load)
        return episodes.Episodes(self.search), lookahead.Tree(self.job, self.search.work)

    def _on_grids(self) -> Sequence[Method]:
        job, contexts = self.job, len(self.job.model.contexts)
        with job.aside():
            from verilmdp.planning.grid import loops, methods

            job.supervisor.load(partial(methods.load, min(contexts, loops.MOST_UNROLLED + 1)))
        return methods.methods(job, self.search.work.mdps)
