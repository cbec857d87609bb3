"""What `match` returns."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from verilmdp.model.matching import Answer, Claim, Question, Refutation
from verilmdp.model.moments import Mixture, Moments
from verilmdp.model.numbers import spelled
from verilmdp.moments.reasons import reason_for
from verilmdp.planning.results import Seconds
from verilmdp.runtime.deadline import Limit


@dataclass(frozen=True, eq=False)
class Match:
    """The answer of `match`."""

    moments: Moments
    question: Question
    claim: Claim | None
    """What the checker proved."""
    seconds: Seconds
    rests_on: str | None = None
    """The solver whose word `infeasible` is, if there is no claim."""
    suggested_tolerance: Fraction | None = None
    """A tolerance of about a rounding error, at which the checker has verified a model."""
    stopped_by: Limit | None = None
    seems_irrational: bool = False
    engine: str | None = None
    """What decided it: "search", "cpsat", "milp", or "start" if the given model fits."""
    helped_by: str | None = None
    """The "search", if it proved a solver's word; a "numeric fit", if one finished its model."""
    decimals: Mixture | None = None

    @property
    def status(self) -> Answer:
        if self.claim:
            return self.claim.status
        return Answer.INFEASIBLE if self.rests_on else Answer.UNKNOWN

    @property
    def model(self) -> Mixture | None:
        """If it is algebraic, these are close decimals, and `claim` has the proof."""
        evidence = self.claim and self.claim.evidence
        return evidence if isinstance(evidence, Mixture) else self.decimals

    @property
    def exact_kind(self) -> Literal["rational", "algebraic"] | None:
        return "algebraic" if self.decimals else "rational" if self.model else None

    @property
    def assurance(self) -> Literal["checked", "solver", "heuristic"]:
        return "checked" if self.claim else "solver" if self.rests_on else "heuristic"

    @property
    def refuted(self) -> Question | None:
        """The models that are ruled out, which may be more than those asked about."""
        if self.status != Answer.INFEASIBLE:
            return None
        return self.claim.question if self.claim else self.question

    @property
    def scope(self) -> Literal["real", "grid"] | None:
        """Whether a refutation covers all real models, or only those on the grid."""
        return None if self.refuted is None else "real" if self.refuted.is_real else "grid"

    @cached_property
    def reason(self) -> str | None:
        if self.status == Answer.FOUND:
            return None
        if self.claim and isinstance(self.claim.evidence, Refutation):
            text = reason_for(self.moments, self.claim.question, self.claim.evidence)
        elif self.rests_on:
            text = f"{self.rests_on} says so, and the search found no certificate in time"
        elif self.seems_irrational:
            text = "every solution found is isolated and seems irrational"
        elif self.suggested_tolerance:
            text = "no fit was exact; the moments may be rounded, or their solutions irrational"
        elif self.stopped_by:
            text = "interrupted" if self.stopped_by == Limit.INTERRUPT else "the time ran out"
        else:
            text = "the solver's precision ran out"
        if self.suggested_tolerance:
            return f"{text}; a model fits with `tolerance={spelled(self.suggested_tolerance)}`"
        return text

    def __repr__(self) -> str:
        return f"<Match: {self.status}, {self.assurance}; {self.refuted or self.question}>"
