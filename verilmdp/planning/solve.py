"""Run the planner that was asked for, and have the checker prove its bounds."""

import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from verilmdp.checking import Bounds, check
from verilmdp.io.certificates.plans import write_certificate
from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import as_model
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.tables.grids import Source
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Criterion
from verilmdp.planning import stopping
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.requests import Request
from verilmdp.planning.results import Progress, Seconds, Solution, Status
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.seeds import Seed
from verilmdp.runtime.supervisor import Supervisor

log = logging.getLogger(__name__)


def solve(
    model: LMDP | Source,
    *,
    gap: float | None = None,
    abs_gap: float | None = None,
    method: str = "search",
    policies: str = "history",
    objective: str = "mean",
    window: int | None = None,
    epsilon: float | None = None,
    max_decoding_error: float | None = None,
    time_limit: float | None = None,
    memory_limit: float = 1024,
    baselines: bool = False,
    seed: Seed = 0,
    out: FilePath | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Solution:
    """The best policy, with checked bounds. docs/methods.md has the choices.

    A limit or Ctrl-C ends the search early, with status `limit` and bounds that still hold.

    Args:
        gap: stop when upper - lower <= gap * max(|lower|, |upper|), or only rounding is left.
            By default, stop within 1% of the stake and 0.1% of the larger of it and the value.
        abs_gap: stop when upper - lower <= abs_gap.
        method: "search", "exact", "short-memory" or "lp".
        policies: "history", or "markov" for a table by step and state.
        objective: "mean" under the prior, "worst" over contexts, or "regret".
        window: the step at which the context is decoded, for "short-memory" and "lp".
        epsilon: for "short-memory", the loss of value that the window must guarantee.
        max_decoding_error: for "lp", the largest probability of decoding the wrong context.
        time_limit: seconds for search, check and writing; compilation is not counted. A search
            with neither gap has 60 by default; `math.inf` is no limit.
        memory_limit: MB for the search and its proof, on top of Python and the model.
        baselines: also find what the mean model's policy and passive adaptive management earn.
        seed: no planner uses it, so every seed gives the same result.
        out: where to write the certificate.
        progress: called now and then with bounds that have been checked.
    """
    model = as_model(model)
    request = Request(method, policies, objective, window, epsilon, max_decoding_error)
    request.require_supported(model.criterion)
    rule = StoppingRule(gap, abs_gap)
    require_amount("the memory limit", memory_limit)
    if is_capped := time_limit is None and rule.is_default and method == "search":
        time_limit = stopping.DEFAULT_SECONDS
    if out is not None:
        require_writable(out, Kind.PLAN, model.sources)

    with Supervisor(time_limit) as supervisor:
        planner, loaders = _planner(request, model.criterion)
        for load in loaders:
            supervisor.load(load)
        memory, baselines = int(memory_limit * 2**20), baselines and objective == "mean"
        # Planners only maximise. A regret has the same sign either way.
        shown = replace(
            model.criterion, minimize=model.criterion.minimize and objective != "regret"
        )

        def show(found: Progress) -> object:
            return progress and progress(Progress(found.seconds, *shown.signed(*found[1:])))

        given = model.maximising(), rule, memory, supervisor
        job = Job(*given, progress and show, out is not None, baselines)
        draft = planner(job)
        searched = job.elapsed()
        proved = check(job.model, draft.certificate)
        checking = job.checking + job.elapsed() - searched
        solution = _solution(job, draft, proved, Seconds(searched - job.checking, checking))
        solution = solution.negated() if shown.minimize else solution
        solution = replace(
            solution, certificate=replace(solution.certificate, criterion=model.criterion)
        )
        if out is not None:
            write_certificate(solution.certificate, out)
    if is_capped and solution.stopped_by == Limit.TIME:
        log.warning(
            "stopped after %g s, before the decision was settled; the bounds hold. To go on, give"
            " a longer `time_limit`, or the `gap` or `abs_gap` that is enough",
            time_limit,
        )
    return solution


def _planner(
    request: Request, criterion: Criterion
) -> tuple[Callable[[Job], Draft], list[Callable[[], bool]]]:
    """The planner, and what loads its compiled loops. Each imports its own heavy libraries."""
    if criterion.is_undiscounted_total:
        from verilmdp.planning.totals import planner

        return planner.plan if request.objective == "mean" else planner.plan_for_worst, [
            planner.load
        ]
    if request.method == "short-memory":
        from verilmdp.planning import short_memory

        return partial(short_memory.plan, request=request), []
    if request.method == "lp":
        from verilmdp.planning import history_lp

        return partial(history_lp.plan, request=request), []
    from verilmdp.planning.search import iterations

    if request.method == "exact":
        from verilmdp.planning import exact

        return exact.plan, [iterations.load, exact.load]
    if request.policies == "markov":
        from verilmdp.planning import markov

        return markov.plan, [iterations.load, markov.load]
    if request.objective != "mean":
        from verilmdp.planning import robust

        return partial(robust.plan, is_regret=request.objective == "regret"), [iterations.load]
    from verilmdp.planning import portfolio

    return portfolio.plan, [iterations.load]


def _solution(job: Job, draft: Draft, proved: Bounds, seconds: Seconds) -> Solution:
    certificate = replace(draft.certificate, lower=proved.lower, upper=proved.upper)
    lower, upper, rests_on = proved.lower, proved.upper, None
    if draft.solver_upper is not None and draft.solver_upper < upper - draft.rounding:
        upper, rests_on = max(lower, draft.solver_upper), draft.rests_on
    if proved.exact is not None or (upper - lower <= draft.rounding and not draft.must_be_exact):
        status, stopped_by = Status.OPTIMAL, None
    elif upper - lower <= job.allowed_gap(lower, upper) and not draft.must_be_exact:
        status, stopped_by = Status.WITHIN_GAP, None
    else:
        status, stopped_by = Status.LIMIT, job.supervisor.stopped_by or draft.short_by
    return Solution(
        status,
        lower,
        upper,
        certificate,
        seconds,
        stopped_by,
        proved.exact,
        rests_on,
        draft.details,
        job.stake if job.rule.is_default and not draft.must_be_exact else None,
        job.baselines,
    )
