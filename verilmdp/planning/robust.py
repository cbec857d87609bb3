"""The worst case over contexts, and the least largest regret, by column generation.

By the minimax theorem, the best mixture's worst context equals the least optimum over priors.
A small LP mixes the policies found so far, and its duals propose a prior. The search then bounds
the optimum for that prior and yields new policies, keeping all that it learned for earlier ones.
Regret is the same game with the per-context optimal values subtracted. The method is the double
oracle of McMahan, Gordon and Blum (2003).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.options import Objective
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.linear_programs import integer_shares
from verilmdp.planning.mixtures import best_mixture, robust_details
from verilmdp.planning.search.extract import extract_certificate
from verilmdp.planning.search.iterations import Search
from verilmdp.planning.search.workspace import Roots
from verilmdp.runtime.deadline import Limit

# Each prior is solved to this share of the gap that is left, or of the gap that is wanted.
INNER_SHARE = 0.4
# Duals jump about, so the next prior stays this near the best one while the mixture improves,
# and every other time while nothing does.
STEADINESS = 0.5
PROGRESS = 0.02
STALLED = 30
# A policy that the mixture has not used for so many rounds leaves the LP.
KEPT_FOR_ROUNDS = 15
# The worst case's stake is at least this share of the largest regret of the mean model's policy.
LEAST_STAKE = 0.01


class _Adversary(NamedTuple):
    """A prior, and the most that any policy earns under it."""

    bound: float
    weights: Indices
    roots: Roots


class _Mixture(NamedTuple):
    """First nodes ordered by start state, and the least that they earn in any context."""

    worth: float
    entry: Indices
    shares: Indices


def _as_prior(weights: Indices) -> Floats:
    prior: Floats = weights / weights.sum()
    return prior


def plan(job: Job, is_regret: bool) -> Draft:
    game = _Game(job, is_regret)
    game.play()
    return Draft(certificate := game.certificate(), game.rounding, robust_details(certificate))


class _Game:
    def __init__(self, job: Job, is_regret: bool) -> None:
        model, edges = job.model, job.model.edges
        self.job, self.is_regret = job, is_regret
        self.weights = np.ones(len(model.contexts), np.int64)
        self.search = search = Search(job, _as_prior(self.weights))
        self.initial = edges.initial.T[edges.opening]
        told, sizes = (
            (self.initial * table[: len(self.initial)]).sum(axis=0)
            for table in (search.work.model.qmdp, search.work.sizes)
        )
        self.offset, self.sizes = told * is_regret, sizes
        if job.rule.is_default:
            lost = search.work.mean_model_regrets
            in_worst = max(told.min() - (told - lost).min(), LEAST_STAKE * lost.max())
            job.stake = float(lost.max() if is_regret else in_worst)
        self.last_used: dict[int, int] = {}
        self.adversary = _Adversary(np.inf, self.weights, search.roots)
        first = search.best_nodes(search.roots)
        self.mixture = self._mixture(first, np.ones_like(first))
        self._note_prior()

    @property
    def gap(self) -> float:
        return self.adversary.bound - self.mixture.worth

    @property
    def rounding(self) -> float:
        # Shares and priors are rounded to 12 digits, on top of the search's own margins.
        size = float(self.sizes @ _as_prior(self.adversary.weights))
        return 4 * self.search.rounding + 1e-10 * size

    def _wanted(self) -> float:
        wanted = self.job.allowed_gap(self.mixture.worth, self.adversary.bound)
        return max(wanted, self.rounding) - self.rounding / 2

    def play(self) -> None:
        search, idle = self.search, 0
        for round_number in range(2**62):
            if self.gap <= self._wanted():
                return
            before, worth = self.gap, self.mixture.worth
            finished = self._solve_prior(INNER_SHARE * max(self._wanted(), before / 2))
            self._note_prior()
            self.last_used |= dict.fromkeys(search.best_nodes(search.roots).tolist(), round_number)
            proposal = self._mix(round_number)
            idle = 0 if self.gap < (1 - PROGRESS) * before else idle + 1
            if proposal is None or idle > STALLED + 4 * len(self.weights):
                self.job.supervisor.stop(Limit.PRECISION)
            if proposal is None or not finished or self.job.supervisor.has_stopped():
                return
            steady = STEADINESS * (self.mixture.worth - worth > PROGRESS * before or idle % 2)
            best = _as_prior(self.adversary.weights)
            self.weights = integer_shares(steady * best + (1 - steady) * proposal)
            if not search.focus(search.work.add_starts(_as_prior(self.weights))):
                return
            self.job.report(self.certificate)

    def _solve_prior(self, allowed: float) -> bool:
        return self.search.refine(lambda *_: allowed, self.certificate)

    def _note_prior(self) -> None:
        bound = self.search.upper - float(self.offset @ _as_prior(self.weights))
        if bound < self.adversary.bound:
            self.adversary = _Adversary(bound, self.weights, self.search.roots)

    def _payoffs(self, nodes: Indices) -> tuple[Indices, Floats]:
        """Each first node's start, and [node, context] what it adds to the value."""
        plans = self.search.work.plans
        start = plans.nodes["step_state"][nodes].astype(np.int64)
        return start, self.initial[start] * plans.values[nodes] - self.offset / len(self.initial)

    def _mixture(self, nodes: Indices, shares: Indices) -> _Mixture:
        start, payoffs = self._payoffs(nodes)
        probabilities = shares / np.bincount(start, shares)[start]
        order = np.argsort(start, kind="stable")
        return _Mixture(float((probabilities @ payoffs).min()), nodes[order], shares[order])

    def _mix(self, round_number: int) -> Floats | None:
        """Mix the known policies as well as can be, and return the prior that is worst for them."""
        nodes = np.array(
            [n for n, used in self.last_used.items() if used >= round_number - KEPT_FOR_ROUNDS]
        )
        start, payoffs = self._payoffs(nodes)
        starts = len(self.initial)
        # The LP works on the gain over the best mixture so far, in units of the gap.
        payoffs = (payoffs - self.mixture.worth / starts) / max(
            self.gap, 1e-6 * np.abs(payoffs).max()
        )
        if (found := best_mixture(payoffs, start, starts, self.job.supervisor)) is None:
            return None
        shares, prior = found
        mixture = self._mixture(nodes[shares > 0], shares[shares > 0])
        self.last_used |= dict.fromkeys(mixture.entry.tolist(), round_number)
        if mixture.worth > self.mixture.worth:
            self.mixture = mixture
        return prior

    def certificate(self) -> Certificate:
        _, entry, shares = self.mixture
        certificate = extract_certificate(
            self.search.work, self.adversary.roots, entry, shares, entry[:0]
        )
        objective: Objective = "regret" if self.is_regret else "worst"
        return replace(certificate, objective=objective, prior=self.adversary.weights)
