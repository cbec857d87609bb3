"""The upper bound on a regular grid of beliefs (Lovejoy, 1991), by policy iteration.

Regret is concave in the belief. So if every posterior is replaced by its interpolation on the
grid, the result is a finite MDP whose least regret is at most the true one:

    g(s, b) = min_a  b . gap(s, a) + sum_c sum_j w_j(b * likelihood_c) * E_c g(next state, b_j).

If a Bellman step lowers no value by more than r, then g - r / (1 - discount) is a valid claim.
"""

from functools import partial, reduce
from typing import Any

import numpy as np

from verilmdp.conventions.belief_grid import BeliefGrid
from verilmdp.conventions.rounding import SMALLEST
from verilmdp.model.indexing import Floats, Indices, entries_of
from verilmdp.planning.grid.classes import Factored, Layer
from verilmdp.planning.grid.loops import as_length, back_up_grid
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.runtime.supervisor import Supervisor

MOST_ROUNDS = 30
ACCURACY = 0.02
# The checker's weights are rounded down by less than this share.
WEIGHT_ROUNDING = 1e-9


class GridBound:
    """Solved by `solve`, from the values of a coarser one if there is any."""

    def __init__(
        self, factored: Factored, resolution: int, supervisor: Supervisor, solver: ChainSolver
    ) -> None:
        self.factored, self.supervisor, self._solver = factored, supervisor, solver
        step_states, _, contexts = factored.model.bellman_gap.shape
        self.grid, self._contexts = BeliefGrid(contexts, resolution), as_length(contexts)
        self.regret = np.zeros((step_states, self.grid.points.shape[1]))
        """[step_state, point]"""
        self._action = np.zeros(self.regret.shape, np.uint16)

    def at(self, beliefs: Floats, rows: Indices | slice = slice(None)) -> Floats:
        """The regrets for [context, ...] beliefs: in all step-states, or each in its own row."""
        terms = (
            self.regret[rows, point] * weight for point, weight in self.grid.interpolate(beliefs)
        )
        return reduce(np.add, terms)

    def at_start(self) -> float:
        starts = self.factored.starts
        return float(self.at(starts.T, np.arange(len(starts))).sum())

    def solve(self, coarser: GridBound | None, slack: float) -> bool:
        """To within `slack` of the grid's best bound. False if it was stopped first."""
        if coarser is not None:
            self.regret[:] = coarser.at(self.grid.points)
        for layer in reversed(self.factored.layers):
            if layer.repeats:
                self._iterate_policies(layer, slack)
            else:
                found = self._back_up(layer, self.regret, improves=True)
                self.regret[layer.rows] = found - WEIGHT_ROUNDING * self.regret[layer.after].max(
                    initial=found.max()
                )
            self.regret[layer.rows] *= self.regret[layer.rows] >= SMALLEST
        return not self.supervisor.has_stopped()

    def _iterate_policies(self, layer: Layer, slack: float) -> None:
        regret, steps = self.regret[layer.rows], self.factored.steps
        change = np.zeros_like(self.regret)
        is_small = self.factored.can_factor(layer, self.grid.points.size)

        def product(flat: Floats) -> Floats:
            change[layer.rows] = flat.reshape(regret.shape)
            return self._back_up(layer, change, improves=False).ravel()

        for rounds_left in reversed(range(MOST_ROUNDS)):
            residual = self._back_up(layer, self.regret, improves=True) - regret
            excess = max(-residual.min(), 0) * steps
            if (
                excess + residual.max() * steps <= slack
                or not rounds_left
                or self.supervisor.has_stopped()
            ):
                break
            matrix = partial(self._matrix, layer) if is_small else None
            regret += self._solver.solve(product, residual.ravel(), ACCURACY, matrix).reshape(
                regret.shape
            )
            regret.clip(0, out=regret)
        regret -= excess + WEIGHT_ROUNDING * steps * regret.max()

    def _back_up(self, layer: Layer, regret: Floats, improves: bool) -> Floats:
        model, grid, later = self.factored.model, self.grid, layer.expectation @ regret[layer.after]
        found, first = np.zeros_like(self.regret[layer.rows]), layer.rows.start
        contexts, count = grid.points.shape

        def part(rows: slice) -> None:
            scratch = np.empty((3 * contexts + 2, count + 1)), np.empty((1, count + 1), np.int64)
            given = (
                model.choice[rows],
                model.bellman_gap[rows],
                grid.points,
                grid.number_part,
                later,
            )
            back_up_grid(
                self.factored.classes,
                *given,
                improves,
                self._action[rows],
                found[rows.start - first : rows.stop - first],
                *scratch,
                self._contexts,
            )

        self.supervisor.share(
            part, layer.rows, self.factored.counts[layer.rows].sum() * count * contexts
        )
        return found

    def _matrix(self, layer: Layer) -> Any:
        from scipy.sparse import csr_array, eye_array, kron

        classes, count = self.factored.classes, self.regret.shape[1]
        choice = np.take_along_axis(
            self.factored.model.choice[layer.rows], self._action[layer.rows], 1
        )
        row, kind = entries_of(classes.first, choice.ravel())
        posteriors = self.grid.points[:, row % count] * classes.likelihood[kind].T
        point, weight = map(np.array, zip(*self.grid.interpolate(posteriors), strict=True))
        places = np.tile(row, len(point)), (classes.group[kind] * count + point).ravel()
        moves = csr_array((weight.ravel(), places), (choice.size, self.factored.groups * count))
        return moves @ kron(layer.expectation, eye_array(count), "csr")
