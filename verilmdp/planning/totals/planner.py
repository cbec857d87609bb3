"""The planner for undiscounted totals: for the prior's mean, or for the worst context."""

import math
from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

from verilmdp.model.arrays import from_arrays
from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats, Indices, offsets
from verilmdp.model.policy import Policy
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.linear_programs import integer_shares
from verilmdp.planning.mixtures import best_mixture, robust_details
from verilmdp.planning.stopping import StoppingRule
from verilmdp.planning.totals.mean import MeanPlanner
from verilmdp.planning.totals.told import Told
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.supervisor import Supervisor

INNER_SHARE, STALLED = 0.3, 20


def plan(job: Job) -> Draft:
    with closing(MeanPlanner(job, Told(job.model), job.model.edges.weights)) as planner:
        job.stake = min(planner.known - planner.lower, planner.told.size)
        planner.refine(job.allowed_gap)
        return Draft(planner.certificate(), planner.rounding, short_by=planner.short_by)


def plan_for_worst(job: Job) -> Draft:
    """The double oracle of `robust`. Every prior holds every context, so every policy counts."""
    told, contexts, supervisor = Told(job.model), len(job.model.contexts), job.supervisor
    weights = np.ones(contexts, np.int64)
    found: list[tuple[Policy, Floats, Floats]] = []
    lower, upper, shares, idle, job.stake = -math.inf, math.inf, weights[:1], 0, told.size / 10
    while True:
        with closing(MeanPlanner(job, told, weights / weights.sum())) as planner:
            before = upper - lower
            wanted = max(job.allowed_gap(*[min(upper, planner.known)] * 2), 4 * planner.rounding)
            share = INNER_SHARE * max(wanted, min(before / 2, told.size / 10) / 2**idle)
            planner.refine(lambda *_, gap=share: gap, reports=False)
            if found and planner.lower == -math.inf:
                break
            if planner.upper < upper:
                upper, proof = planner.upper, replace(planner.certificate(), prior=weights)
        found.append((planner.policy, planner.claims, planner.by_context))
        payoffs = np.array([earned for _, _, earned in found])
        shares, lower = np.pad(shares, (0, len(found) - len(shares))), max(lower, payoffs[0].min())
        if upper - lower <= wanted:
            break
        mixed = best_mixture((payoffs - lower) / (upper - lower), 0 * shares, 1, supervisor)
        if mixed and (worth := (mixed[0] @ payoffs).min() / mixed[0].sum()) > lower:
            lower, shares = worth, mixed[0]
        idle = 0 if upper - lower < 0.98 * before else idle + 1
        if mixed is None or idle > STALLED + 2 * contexts:
            supervisor.stop(Limit.PRECISION)
        if mixed is None or upper - lower <= wanted or supervisor.has_stopped():
            break
        weights = 1 + integer_shares(mixed[1] / mixed[1].sum())
    used = [found[at] for at in np.flatnonzero(shares).tolist()]
    certificate = _with_mixture(proof, used, shares[shares > 0])
    return Draft(certificate, 4 * planner.rounding, robust_details(certificate))


def _with_mixture(
    proof: Certificate, used: list[tuple[Policy, Floats, Floats]], shares: Indices
) -> Certificate:
    policies = [policy for policy, _, _ in used]
    first = offsets(list(map(len, policies)))[:-1]

    def joined(name: str, shift: Indices = 0 * first) -> Indices:
        return np.concatenate(
            [getattr(p, name) + by for p, by in zip(policies, shift, strict=True)]
        )

    policy = replace(
        policies[0],
        entry=joined("entry", first).reshape(len(used), -1).T.ravel(),
        entry_share=np.tile(shares, len(policies[0].entry)),
        first_link=offsets(np.concatenate([np.diff(each.first_link) for each in policies])),
        link_node=joined("link_node", first),
        layer=joined("layer"),
        state=joined("state"),
        action=joined("action"),
        link_observation=joined("link_observation"),
    )
    values = np.hstack([claims for _, claims, _ in used])
    return replace(proof, objective="worst", policy=policy, values=values)


@cache
def load() -> bool:
    """Run the loops once, to load or compile them. True if any was compiled."""
    model = from_arrays([[[0.5, 0.5]], [[0.0, 1.0]]], [[1], [0]], [1, 0])

    def run() -> None:
        with closing(Supervisor()) as supervisor:
            job = Job(model, StoppingRule(0), 2**24, supervisor)
            MeanPlanner(job, Told(model), model.edges.weights)._unfold(1)

    return has_to_compile(run, "the planner for undiscounted totals")
