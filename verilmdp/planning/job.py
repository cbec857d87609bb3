"""What every planner is given, and what it hands back to be checked."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter

from verilmdp.checking import check
from verilmdp.model.certificate import Certificate
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Details, Progress
from verilmdp.planning.stopping import StoppingRule
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.supervisor import Supervisor

# Planners leave room for the checker's allowance and for the rounding of both.
MARGIN = 4
FIRST_PROGRESS_SECONDS = 0.05


@dataclass(frozen=True)
class Draft:
    certificate: Certificate
    rounding: float
    """As much of the gap as the margins for rounding can explain."""
    details: Details | None = None
    solver_upper: float | None = None
    """A bound for a narrower class of policies than the checker knows."""
    rests_on: str | None = None
    """Whose word `solver_upper` is."""
    must_be_exact: bool = False
    short_by: Limit = Limit.PRECISION
    """Why the gap may be open though nothing stopped the planner."""


class Job:
    """One call of `solve`: its model, its limits and its clock."""

    def __init__(
        self,
        model: LMDP,
        rule: StoppingRule,
        memory: int,
        supervisor: Supervisor,
        progress: Callable[[Progress], object] | None = None,
        writes: bool = False,
    ) -> None:
        self.model, self.rule, self.memory, self.supervisor = model, rule, memory, supervisor
        self.writes, self._progress = writes, progress
        self.began = perf_counter()
        self.stake = 0.0
        """The planner sets it if the rule needs it."""
        self.checking = 0.0
        """Seconds spent on checking progress."""
        self._next_report = self.began + FIRST_PROGRESS_SECONDS

    def allowed_gap(self, lower: float, upper: float) -> float:
        return self.rule.allowed_gap(max(abs(lower), abs(upper)), self.stake)

    def report(self, certificate: Callable[[], Certificate]) -> None:
        """Check the bounds so far and show them, if a report is due."""
        if self._progress and (now := perf_counter()) >= self._next_report:
            proved = check(self.model, certificate())
            self._progress(Progress(now - self.began, proved.lower, proved.upper))
            spent = perf_counter() - now
            self.checking += spent
            # Reports grow rarer, and never take more than a small share of the time.
            self._next_report = now + max(20 * spent, (now - self.began) / 2)
