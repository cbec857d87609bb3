"""The default planner. It shares its work among several methods, and keeps the best of each bound.

The point-based search (`search`) suits few outcomes, steps and contexts, and can close a gap to
rounding. It is set against a team: a controller for the lower bound, and a belief grid (`grid`) or
a lookahead tree (`lookahead`) for the upper one. The first share of work goes by the model's shape.
After that the side with the smaller gap gets more, and within the team the method that promises
most for its work.
"""

import math
from functools import partial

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
# With fewer contexts than this, the points or the grid do better than a tree.
TREE_CONTEXTS = 6
# Measured, in nanoseconds: the team's set-up, in all and for each edge and context.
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
        self.team: list[Method] = []
        """The controller comes first."""
        edges, steps = job.model.edges, self.search.steps * (job.model.criterion.horizon is None)
        outcomes, contexts = len(edges.target) / len(job.model.choices), len(edges.weights)
        by_outcomes = outcomes / EVEN_OUTCOMES * max(1, steps / EVEN_STEPS)
        self._first_lead = max(by_outcomes, (contexts / EVEN_CONTEXTS) ** 2)
        self._set_up = SET_UP_WORK + SET_UP_WORK_PER_ENTRY * edges.discounted.size
        fits = SET_UP_BYTES_PER_ENTRY * edges.discounted.size <= job.memory
        self._can_set_up = fits and contexts > 1 and len(job.model.actions) < 2**16

    def run(self) -> None:
        job, search, supervisor = self.job, self.search, self.job.supervisor
        while True:
            policy, proof = self._leaders()
            lower = search.roots.known_context - policy.regret if policy else search.lower
            upper = search.roots.known_context - proof.regret if proof else search.upper
            goal = max(job.allowed_gap(lower, upper), search.rounding)
            # The checker's bounds are wider by a few more roundings.
            if upper - lower <= goal - search.rounding / 2:
                return
            checking = sum(method.checking for method in (policy, proof) if method)
            supervisor.reserve = search.proof_seconds() + CAUTION * 1e-9 * checking
            if supervisor.has_stopped():
                return
            job.report(self.certificate)
            if self._advance_team(upper - lower):
                continue
            if search.stuck_by:
                supervisor.stop(search.stuck_by)
            else:
                search.iteration(job.allowed_gap)

    def certificate(self) -> Certificate:
        policy, proof = self._leaders()
        certificate = self.search.certificate(None, policy is None, proof is None)
        for method in filter(None, (policy, proof)):
            certificate = method.added_to(certificate)
        return certificate

    def _leaders(self) -> tuple[Method | None, Method | None]:
        """The best for the lower and for the upper bound; None where that is the search."""
        if not self.team:
            return None, None
        search, (policy, *proofs) = self.search, self.team
        known, proof = search.roots.known_context, max(proofs, key=lambda method: method.regret)
        return (
            policy if known - policy.regret > search.lower else None,
            proof if proof.regret and known - proof.regret < search.upper else None,
        )

    def _advance_team(self, gap: float) -> bool:
        """Do the team's next step if its turn has come."""
        job, search, team, lead = self.job, self.search, self.team, self._first_lead
        if team and team[0].regret < math.inf:
            left = team[0].regret - max(method.regret for method in team[1:])
            lead *= max(
                ((search.upper - search.lower) / max(left, search.rounding)) ** 2, LEAST_TRUST
            )
        budget = min(max(lead, 1 / MOST_LEAD), MOST_LEAD) * search.coming_work() - self._set_up
        budget = math.inf if search.stuck_by else budget - sum(method.spent for method in team)
        time_left = job.supervisor.seconds_left() * 1e9 / CAUTION
        if not team:
            if is_due := self._can_set_up and budget >= 0 and self._set_up <= time_left:
                self._set_up_team()
            return is_due
        if (chosen := self._most_promising(gap, time_left)) is None or chosen[1].work > budget:
            return False
        (method, level), before = chosen, chosen[0].regret
        method.memory = level.memory
        search.work.set_aside(sum(member.memory for member in team))
        job.supervisor.reserve += CAUTION * 1e-9 * max(level.checking - method.checking, 0)
        method.advance(level, gap)
        gain = abs(method.regret - before)
        method.gain = gain if method.gain == math.inf else (2 * gain + method.gain) / 3
        return True

    def _most_promising(self, gap: float, time_left: float) -> tuple[Method, Level] | None:
        """Among the levels that fit the memory and the time that are left."""
        team, best, most = self.team, None, 0.0
        memory = self.job.memory - self.search.work.bytes_held() - sum(each.memory for each in team)
        for method in team:
            level = method.next_level()
            if not level or level.memory - method.memory > memory:
                continue
            if level.work + max(level.checking - method.checking, 0) > time_left:
                continue
            if not method.spent and not method.bounds_below:
                return method, level
            # A proof that trails the other must first catch up.
            behind = (
                max(each.regret for each in team[1:]) - method.regret if method.bounds_below else 0
            )
            hope = LEAST_HOPE * gap * (1 if behind <= 0 else LEAST_HOPE)
            promise = min(max(method.gain - behind / 2, hope), gap) / (
                level.work + max(level.checking - method.checking, 0)
            )
            if promise > most:
                best, most = (method, level), promise
        return best

    def _set_up_team(self) -> None:
        job, contexts = self.job, len(self.job.model.contexts)
        with job.aside():
            from verilmdp.planning.grid import loops, methods
            from verilmdp.planning.lookahead import tree

            job.supervisor.load(partial(methods.load, min(contexts, loops.MOST_UNROLLED + 1)))
            if contexts >= TREE_CONTEXTS:
                job.supervisor.load(tree.load)
        self.team += methods.methods(job, self.search.work.mdps)
        if contexts >= TREE_CONTEXTS:
            self.team.append(tree.Tree(job, self.search.work))
