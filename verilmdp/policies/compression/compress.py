"""Compress a policy to a few nodes, and have the checker prove what that costs."""

import logging
from dataclasses import dataclass, replace
from math import inf, nextafter

from verilmdp.checking import check
from verilmdp.io.certificates.plans import write_certificate
from verilmdp.io.files import FilePath
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.certificate import Certificate
from verilmdp.model.display import figure, html_table, interval
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.results import Solution
from verilmdp.planning.search import iterations
from verilmdp.planning.solve import solve
from verilmdp.policies.completion import complete
from verilmdp.policies.compression.controllers import Board
from verilmdp.policies.compression.search import Search
from verilmdp.policies.evaluation import (
    Evaluation,
    claimed_values,
    evaluate,
    require_time_to_evaluate,
)
from verilmdp.runtime.compilation import watched
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor

SOLVING_SECONDS = 30.0
SOLVING_SHARE, CLOSING_SHARE = 0.3, 0.1

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Compression:
    """`policy` earns at least `lower`, and no policy of any size earns more than `upper`.

    Where the total is minimised, it costs at most `upper`, and none costs less than `lower`.
    """

    policy: Policy
    """Its nodes do not count the steps."""
    lower: float
    upper: float
    certificate: Certificate
    """With a finite horizon, it holds a copy of each node for each step at which it can occur."""
    original: Evaluation
    original_nodes: int
    curve: dict[int, float]
    """Nodes -> value in floats, for each size that beats all smaller ones that were found."""
    memoryless: Policy
    """The best policy found that has one node for each state."""
    stopped_by: Limit | None

    @property
    def loss(self) -> float:
        """The most that it gives up against the best of all policies."""
        return nextafter(self.upper - self.lower, inf)

    @property
    def cost(self) -> float:
        """The most that it gives up against the original; below 0 if it is better."""
        if self.original.sign < 0:
            return nextafter(self.upper - self.original.lower, inf)
        return nextafter(self.original.upper - self.lower, inf)

    @property
    def value_and_bound(self) -> tuple[float, float]:
        """What `policy` is proved to achieve, and the bound on all policies."""
        return (self.upper, self.lower) if self.original.sign < 0 else (self.lower, self.upper)

    def _repr_html_(self) -> str:
        rows = [
            ("nodes", f"{len(self.policy):,}, from {self.original_nodes:,}"),
            ("its value, and the optimum", f"{interval(self.lower, self.upper)}, checked"),
            ("the original's value", figure(self.original.value)),
        ]
        return html_table((), rows) + self.policy._repr_html_()


def compress(
    model: LMDP | Source,
    nodes: int,
    policy: Policy | FilePath | None = None,
    *,
    solution: Solution | None = None,
    gap: float | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> Compression:
    """The best policy of at most so many nodes that a local search finds, for the prior's mean.

    Args:
        policy: the one to start from; by default the best that `solve` finds.
        solution: what `solve` gave for this model, which saves solving it again.
        gap: for the upper bound, as in `solve`.
        time_limit: seconds, of which solving gets 30%; with none, solving gets 30.
        seed: for the search's random moves.
        out: where to write the certificate.
    """
    model, policy = as_model_and_policy(model, policy)
    seed, criterion = as_seed(seed), model.criterion
    criterion.require_horizon_or_discount("compressing a policy")
    if nodes < 1:
        raise InputError(f"`nodes` must be at least 1, found {nodes}")
    if out is not None:
        require_writable(out, Kind.PLAN, model.sources)
    with Supervisor(time_limit) as supervisor:
        if policy is not None:
            require_time_to_evaluate(model, policy, supervisor.time_limit)
        board = Board(model.maximising())
        if solution is None or solution.certificate.objective != "mean":
            policy = policy or (solution.policy if solution else None)
            seconds = SOLVING_SECONDS if time_limit is None else time_limit * SOLVING_SHARE
            supervisor.load(iterations.load)
            solution = solve(model, gap=gap, time_limit=seconds)
        large = policy or solution.policy
        supervisor.reserve_share(CLOSING_SHARE)
        original = evaluate(model, large)
        search = Search(board, nodes, supervisor, seed)
        with watched("the search for small policies", supervisor.excuse):
            earned = (criterion.signed(each.lower, each.upper)[0] for each in (original, solution))
            search.run(replace(original.run, model=board.model), max(earned))
        stopped_by = supervisor.stopped_by

    frontier = search.frontier()
    fitting = [controller for size, controller in frontier if size <= nodes]
    if not fitting:
        raise InputError(
            f"found no policy with at most {nodes:,} node{'s' * (nodes > 1)}; the smallest has"
            f" {frontier[0][0]:,}, as each state that it can reach needs one"
        )
    small = board.as_policy(fitting[-1])
    run = complete(board.model, small)
    if not run.planned_action.all():
        log.warning("at a step where a node's action is unavailable, it takes the first available")
    draft = replace(solution.certificate, policy=run.policy, values=claimed_values(run), exact=None)
    proved = check(model, replace(draft, lower=-inf, upper=inf))
    certificate = replace(draft, lower=proved.lower, upper=proved.upper)
    if out is not None:
        write_certificate(certificate, out)
    return Compression(
        policy=small,
        lower=proved.lower,
        upper=proved.upper,
        certificate=certificate,
        original=original,
        original_nodes=len(large),
        curve={size: criterion.sign * search.best[size][0] for size, _ in frontier},
        memoryless=board.as_policy(search.memoryless[1]),
        stopped_by=stopped_by,
    )
