"""What every planner is given, and what it hands back to be checked."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from verilmdp.checking import check
from verilmdp.model.certificate import Certificate
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Baselines, Details, Progress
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
        wants_baselines: bool = False,
    ) -> None:
        self.model, self.rule, self.memory, self.supervisor = model, rule, memory, supervisor
        self.writes, self._progress = writes, progress
        self._began = supervisor.elapsed()
        self.stake = 0.0
        """The planner sets it if the rule needs it."""
        self.wants_baselines = wants_baselines
        self.baselines: Baselines | None = None
        self.checking = 0.0
        """Seconds spent on checking progress."""
        self._next_report = FIRST_PROGRESS_SECONDS

    def elapsed(self) -> float:
        """Seconds, without compilation."""
        return self.supervisor.elapsed() - self._began

    @contextmanager
    def aside(self) -> Iterator[None]:
        """This counts towards the time limit, but not as the search's time."""
        before = self.elapsed()
        yield
        self._began += self.elapsed() - before

    def allowed_gap(self, lower: float, upper: float) -> float:
        return self.rule.allowed_gap(max(abs(lower), abs(upper)), self.stake)

    def report(self, certificate: Callable[[], Certificate]) -> None:
        """Check the bounds so far and show them, if a report is due."""
        if self._progress and (now := self.elapsed()) >= self._next_report:
            proved = check(self.model, certificate())
            self._progress(Progress(now, proved.lower, proved.upper))
            spent = self.elapsed() - now
            self.checking += spent
            # Reports grow rarer, and never take more than a small share of the time.
            self._next_report = now + max(20 * spent, now / 2)
