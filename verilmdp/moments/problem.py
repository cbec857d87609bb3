"""What every part of the search is given: the question, and the moments in floats."""

from functools import cached_property

import numpy as np

from verilmdp.checking import missed
from verilmdp.model import limits
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.matching import Question
from verilmdp.model.moments import NO_ITEM_OUTCOME, Mixture, Moments, as_integers
from verilmdp.moments.kernels.descent import SCALE, TOLERANCE, VALUE, residuals
from verilmdp.runtime.supervisor import Supervisor

ROUNDING = 1e-14
"""More than floats lose in one moment."""


class Problem:
    """A point is a float model: [item_outcome, context] probabilities, then a row of weights."""

    def __init__(
        self, moments: Moments, question: Question, supervisor: Supervisor, seed: int
    ) -> None:
        self.moments, self.question = moments.widened(question.tolerance), question
        self.supervisor, self.seed = supervisor, seed
        self.kernel_seed = np.array([seed % 2**62])
        """The state of the compiled loops' generator."""
        self.item_outcomes = np.ascontiguousarray(moments.letters)
        self.items, self.outcomes = len(moments.items), len(moments.outcomes)
        self.contexts = min(question.contexts or 1, question.weight_grid or limits.GRID)
        unknowns = self.items * self.outcomes * self.contexts
        limits.require_size(
            "items times outcomes times contexts", unknowns, limits.MATCHED_UNKNOWNS
        )
        self.targets = np.empty((len(moments), 3))
        self.targets[:, VALUE], tolerances = self.moments.floats
        self.tolerances = self.targets[:, TOLERANCE] = np.minimum(tolerances, 1)
        self.exact_rows = np.flatnonzero(self.tolerances < ROUNDING)
        self.is_exact = len(self.exact_rows) == len(moments)
        if self.is_exact:
            self.targets[:, SCALE] = 1
        else:
            # A few narrow tolerances must not make the fit stiff.
            typical = len(moments) / (1 / self.tolerances[self.tolerances >= ROUNDING]).sum()
            self.targets[:, SCALE] = 1 / np.maximum(self.tolerances, min(typical, 1) / 4)

    @cached_property
    def random(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def fixed_shares(self) -> Integers | None:
        return None if self.question.weights is None else as_integers(self.question.weights)[0]

    def residuals(self, point: Floats) -> Floats:
        out = np.empty(len(self.item_outcomes))
        residuals(point, self.item_outcomes, self.targets, out)
        return out

    def excesses(self, point: Floats) -> Floats:
        """[moment] by how much the point passes the tolerance; negative inside it."""
        return np.asarray(abs(self.residuals(point)) - self.tolerances)

    def items_of(self, item_outcomes: Indices) -> Indices:
        """The same shape, with one past the last item where there is no item-outcome."""
        return np.where(
            item_outcomes == NO_ITEM_OUTCOME, self.items, item_outcomes // self.outcomes
        )

    def mixture(self, shares: Integers, counts: Integers, grid: int) -> Mixture:
        """From counts as [item_outcome, context]."""
        shape = self.items, self.outcomes, len(shares)
        return Mixture(
            self.moments.items, self.moments.outcomes, shares, counts.reshape(shape), grid
        )

    def is_met_by(self, model: Mixture) -> bool:
        """Exactly, though floats decide where they can."""
        worst = float(self.excesses(model.point()).max())
        return worst < -ROUNDING or (worst <= ROUNDING and not len(missed(self.moments, model)))
