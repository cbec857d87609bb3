"""OMLE over all models with M contexts, replanning in growing batches."""

import logging
from collections.abc import Callable
from time import perf_counter

from verilmdp.learning.fitting import mixture
from verilmdp.learning.omle.constraint import Constraint, Effort, best_plan
from verilmdp.learning.omle.estimates import Estimate, Estimator
from verilmdp.learning.omle.optimism import optimistic
from verilmdp.learning.omle.rounds import Outcome, Rounds
from verilmdp.learning.session import Session
from verilmdp.model import limits
from verilmdp.runtime.deadline import Limit
from verilmdp.simulation.actors import uniform

# A batch has this share of the episodes so far, and no fewer than the first.
GROWTH = 0.25
FIRST_BATCH = 8
# Each fit reads all steps so far. This many take about 2 GB.
KEPT_STEPS = 16_000_000
ROUND = Effort(gap=0.01, seconds=0.4)
CONSTRAINED = Effort(gap=0.01, seconds=0.1, prices=2)
LAST = Effort(gap=1e-5, seconds=2)

log = logging.getLogger(__name__)


def require_room(session: Session, contexts: int) -> None:
    setting, rewards = session.setting, len(session.player.rewards)
    size = contexts * len(setting.states) * len(setting.actions) * max(len(setting.states), rewards)
    limits.require_size("entries in the tables of a model", size, limits.LEARNED_TABLE)


def run_tabular(
    rounds: Rounds, contexts: int, constraint: Constraint, beta: Callable[[Estimate], float]
) -> Outcome:
    session, player = rounds.session, rounds.session.player
    session.supervisor.load(mixture.load)
    estimator = Estimator(player, contexts, session.supervisor.has_stopped)
    # With no data every model is in the set, and every policy is best in one of them.
    estimator.add(session.play(uniform(session.setting, session.random), FIRST_BATCH))
    most = max(KEPT_STEPS // session.setting.horizon, FIRST_BATCH + 1)
    while not session.is_over():
        session.report("fitting")
        estimate = estimator.estimate()
        if session.is_over():
            break
        radius = beta(estimate)
        # The likeliest model is in the set too, should the optimistic one be hard to decode.
        for tables in (optimistic(estimate, radius, player), estimate.counts.smoothed()):
            model = tables.as_model(player)
            free = best_plan(session, model, ROUND)
            if plan := constraint.plan(model, free, CONSTRAINED):
                break
        if session.is_over():
            break
        count = max(round(GROWTH * session.used), FIRST_BATCH)
        # A last batch that is much smaller would not be worth its fit.
        count = session.left if session.left < 1.5 * count else count
        count = min(count, most - session.used)
        estimator.add(rounds.play(plan or free, count, meets_constraint=plan is not None))
        if session.left and session.used == most:
            session.supervisor.stop(Limit.MEMORY)

    session.report("fitting")
    began = perf_counter()
    estimator.stop = lambda: session.is_overdue(began)
    estimate = estimator.estimate(is_last=True)
    model = estimate.counts.smoothed().as_model(player)
    free, window, infeasible = best_plan(session, model, LAST), None, None
    if not session.supervisor.stopped_by and constraint.plan(model, free, CONSTRAINED) is None:
        window, advice = constraint.remedy([model], CONSTRAINED)
        infeasible = (
            f"found no policy with a decoding error of at most {constraint.max_error:g}"
            f" in the likeliest model: {advice}"
        )
        log.warning("%s", infeasible)
    radius = beta(estimate)
    if (diagnosis := estimator.diagnosis()).too_few_contexts:
        log.warning("%s", diagnosis)
    found = model, free.policy, radius, estimate.log_likelihood, window, infeasible
    return Outcome(*found, diagnosis=diagnosis)
