"""What a planner returns."""

from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from typing import Literal, NamedTuple

from verilmdp.model.certificate import Certificate
from verilmdp.model.display import html_table, interval
from verilmdp.model.policy import Policy
from verilmdp.runtime.deadline import Limit


class Status(StrEnum):
    """How far a planner closed its bounds."""

    OPTIMAL = "optimal"
    """The bounds meet, or differ by rounding alone."""
    WITHIN_GAP = "within-gap"
    LIMIT = "limit"
    """The planner stopped short. The bounds hold all the same."""


class Progress(NamedTuple):
    """Checked bounds part-way through a search."""

    seconds: float
    lower: float
    upper: float


class Seconds(NamedTuple):
    """Wall-clock time, without start-up and compilation."""

    search: float
    check: float


class Baseline(NamedTuple):
    """What a simpler policy earns. The checker did not prove it."""

    value: float
    assurance: Literal["solver", "statistical"]
    standard_error: float = 0.0
    episodes: int | None = None
    """How many were sampled, if any."""
    plans: int | None = None
    """For how many beliefs the mean model was solved, if not for all."""

    def __str__(self) -> str:
        if self.episodes is None:
            return f"{self.value:.7g}, computed in floats"
        sample = f"{self.episodes:,} episodes, with plans for {self.plans:,} beliefs"
        return f"{self.value:.7g} (standard error {self.standard_error:.2g}), from {sample}"


class Baselines(NamedTuple):
    """The policies that practitioners use in place of the optimal one."""

    mean_model: Baseline
    """The best policy of the MDP that averages the contexts. It never learns."""
    passive: Baseline | None
    """Planning anew at each step, in the posterior's mean model. None if time ran out."""


class ShortMemoryDetails(NamedTuple):
    """The algorithm's own figures, in floats and not checked."""

    window: int
    estimate: float
    decoding_error: float
    history_nodes: int


class LpDetails(NamedTuple):
    """`solver_value` is None if the solver was cut short."""

    solver_value: float | None
    history_nodes: int
    decoding_error: float | None


class MarkovDetails(NamedTuple):
    """What the search over Markov policies adds to its solution."""

    starts: dict[str, float]
    """The value of each heuristic's policy, in floats and not checked."""
    context_known: float
    branches: int
    table: list[dict[str, str]]
    """For each step: state -> action, in the states that some policy can reach."""


class RobustDetails(NamedTuple):
    """What planning for the worst case or regret adds to its solution."""

    least_favourable_prior: dict[str, Fraction]
    mixture: list[Fraction]
    """The probability of each policy in `Policy.mixture()`."""


Details = ShortMemoryDetails | LpDetails | MarkovDetails | RobustDetails


@dataclass(frozen=True)
class Solution:
    """The best that any policy of the class asked for can do lies from `lower` to `upper`.

    `policy` earns at least `lower`; with the regret objective, it loses at most `upper`. Where
    the total is minimised, it costs at most `upper`.
    """

    status: Status
    lower: float
    upper: float
    certificate: Certificate
    seconds: Seconds
    stopped_by: Limit | None = None
    exact: Fraction | None = None
    upper_rests_on: str | None = None
    """Whose word `upper` is, if not the checker's. `certificate.upper` is always checked.

    Where the total is minimised, this is about `lower`."""
    details: Details | None = None
    stake: float | None = None
    """What the default stopping rule measured the gap against; in floats and not checked."""
    baselines: Baselines | None = None
    """If they were asked for, with the mean as the objective and a planner that searches."""

    @property
    def policy(self) -> Policy:
        return self.certificate.policy

    @property
    def assurance(self) -> Literal["checked", "solver"]:
        return "solver" if self.upper_rests_on else "checked"

    def negated(self) -> Solution:
        """The same in the other sign, with the other criterion."""
        plan, details = self.certificate, self.details
        match details:
            case ShortMemoryDetails():
                details = details._replace(estimate=-details.estimate)
            case LpDetails(float(value), _, _):
                details = details._replace(solver_value=-value)
            case MarkovDetails(starts, known, _, _):
                starts = {name: -value for name, value in starts.items()}
                details = details._replace(starts=starts, context_known=-known)
        criterion = replace(plan.criterion, minimize=not plan.criterion.minimize)
        baselines = [each and each._replace(value=-each.value) for each in self.baselines or ()]
        return replace(
            self,
            lower=0.0 - self.upper,
            upper=0.0 - self.lower,
            exact=self.exact and -self.exact,
            certificate=replace(
                plan, criterion=criterion, lower=0.0 - plan.upper, upper=0.0 - plan.lower
            ),
            details=details,
            baselines=self.baselines and Baselines._make(baselines),
        )

    def _repr_html_(self) -> str:
        rows = [
            ("criterion", f"{self.certificate.objective}, {self.certificate.criterion}"),
            ("optimum", interval(self.lower, self.upper)),
            ("assurance", self.assurance),
            ("status", self.status),
            ("policy", f"{len(self.policy):,} nodes"),
        ]
        return html_table((), rows)
