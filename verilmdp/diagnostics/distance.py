"""How far apart two models are: exact equivalence, and bounds on the largest total variation."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from verilmdp.conventions.guessing import guessing_model
from verilmdp.diagnostics.equivalence import Witness, telling_trajectory
from verilmdp.io.certificates.verdicts import write_distance_certificate
from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import as_model
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.tables.grids import Source
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.results import Progress, Solution
from verilmdp.planning.solve import solve
from verilmdp.runtime.deadline import Deadline

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Comparison:
    """How far any policy can tell two models apart."""

    witness: Witness | None
    lower: float
    upper: float
    """Bounds on the largest total variation, over policies, between the trajectories."""
    exact: Fraction | None
    plan: Solution | None
    """For the game of guessing the model, where the planner ran."""

    @property
    def equivalent(self) -> bool:
        return self.witness is None

    @property
    def assurance(self) -> Literal["checked", "solver"]:
        """Whether the checker proved the bounds, or they rest on exact linear algebra."""
        return "checked" if self.plan and not self.equivalent else "solver"


def compare(
    first: LMDP | Source,
    second: LMDP | Source,
    *,
    last_state: bool = True,
    exact: bool = False,
    gap: float = 0.001,
    time_limit: float | None = None,
    out: FilePath | None = None,
    progress: Callable[[Progress], object] | None = None,
) -> Comparison:
    """Compare what the agent sees: states by label, and rewards if they are observed.

    Args:
        last_state: whether a trajectory ends with the state after the last action.
        exact: find the total variation as a fraction.
        out: where to write the certificate for the bounds.
    """
    first = as_model(first)
    second = as_model(second)
    deadline = Deadline(time_limit)
    if out is not None:
        require_writable(out, Kind.DISTANCE, first.sources + second.sources)
    witness = telling_trajectory(first, second, last_state, deadline)
    if out is None and witness is None:
        return Comparison(None, 0, 0, Fraction(0), None)
    if out is None and witness is not None and first.criterion.horizon is None:
        log.warning(
            "with no horizon, the lower bound is that of one trajectory; give `horizon` for more"
        )
        least = float(abs(witness.chances[0] - witness.chances[1])) * (1 - 2**-50)
        return Comparison(witness, least, 1, None, None)
    game = guessing_model(first, second, last_state)
    left = deadline.seconds_left()
    plan = solve(
        game, method="exact" if exact else "search", gap=gap, time_limit=left, progress=progress
    )
    if out is not None:
        write_distance_certificate((first, second), last_state, plan.certificate, out)
    if witness is None:
        return Comparison(None, 0, 0, Fraction(0), plan)
    return Comparison(witness, max(plan.lower, 0), min(plan.upper, 1), plan.exact, plan)
