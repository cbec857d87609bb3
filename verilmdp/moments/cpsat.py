"""Moment matching on a grid, for CP-SAT: integers, whose products share prefixes.

Real weights are relaxed to a fine grid, and each tolerance widened by what rounding them can move.
"""

from collections.abc import Iterable
from fractions import Fraction

import numpy as np
from ortools.sat.python import cp_model

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats
from verilmdp.moments.encoding import Encoding, NoModelError, integer_ends
from verilmdp.moments.problem import Problem

# CP-SAT needs the sum of all variables' ranges to fit in 64 bits.
LARGEST = 2**62


class CpSatEncoding(Encoding[cp_model.IntVar]):
    FINEST = 4

    def __init__(self, problem: Problem, fineness: int) -> None:
        super().__init__(problem, fineness)
        question, contexts = problem.question, range(problem.contexts)
        if question.grid is None:
            raise InputError("`engine='cpsat'` needs `grid`; over the reals, use auto or milp")
        self.grid, self.unit = question.grid, question.weight_unit or 60 * 16**fineness
        self.slack = Fraction(0 if question.weight_unit else len(contexts), 2 * self.unit)
        self._require_room()
        model = self.model = cp_model.CpModel()
        shares = problem.fixed_shares
        ranges = [(0, self.unit) if shares is None else (shares[m],) * 2 for m in contexts]
        self._weights = [model.new_int_var(*ranges[m], f"w{m}") for m in contexts]
        model.add(sum(self._weights) == self.unit)
        self.probabilities = [
            [model.new_int_var(0, self.grid, f"p{item_outcome}_{m}") for m in contexts]
            for item_outcome in range(problem.items * problem.outcomes)
        ]
        for first in range(0, len(self.probabilities), problem.outcomes):
            for of_context in zip(
                *self.probabilities[first : first + problem.outcomes], strict=True
            ):
                model.add(sum(of_context) == self.grid)
        leading = self.probabilities[int(problem.item_outcomes[0, 0])]
        keys = [(self.grid + 1) * w + p for w, p in zip(self._weights, leading, strict=True)]
        for m in self.interchangeable():
            model.add(keys[m] >= keys[m + 1])

    def _require_room(self) -> None:
        problem = self.problem
        counts = np.bincount(problem.moments.degrees).tolist()
        ranges = sum(2 * count * self.grid**degree for degree, count in enumerate(counts))
        if ranges * self.unit * problem.contexts >= LARGEST:
            raise InputError(
                f"CP-SAT would overflow 64 bits: a moment of degree {len(counts) - 1} is counted in"
                f" units of 1 / ({self.unit} * {self.grid}^{len(counts) - 1}); use coarser grids,"
                " a lower degree or `engine='auto'`"
            )

    def weights(self) -> list[cp_model.IntVar]:
        return self._weights

    def times(
        self, product: cp_model.IntVar, item_outcome: int, context: int, degree: int
    ) -> cp_model.IntVar:
        result = self.model.new_int_var(0, self.unit * self.grid**degree, "")
        self.model.add_multiplication_equality(
            result, [product, self.probabilities[item_outcome][context]]
        )
        return result

    def require(
        self, terms: list[cp_model.IntVar], degree: int, low: Fraction, high: Fraction
    ) -> None:
        ends = integer_ends(low - self.slack, high + self.slack, self.unit * self.grid**degree)
        self.model.add_linear_constraint(sum(terms), *ends)

    def steps(self, item_outcome: int | None, context: int) -> cp_model.IntVar:
        return (self._weights if item_outcome is None else self.probabilities[item_outcome])[
            context
        ]

    def flag(self) -> cp_model.IntVar:
        return self.model.new_bool_var("")

    def relate(
        self,
        term: cp_model.IntVar | int,
        parts: Iterable[tuple[int, cp_model.IntVar]],
        is_equal: bool,
    ) -> None:
        listed = list(parts)
        total = cp_model.LinearExpr.weighted_sum([x for _, x in listed], [c for c, _ in listed])
        self.model.add(total == term if is_equal else total >= term)

    def solve(self) -> Floats | None:
        solver, supervisor = cp_model.CpSolver(), self.problem.supervisor
        settings = solver.parameters
        settings.num_workers, settings.random_seed = 1, self.problem.seed % 2**31
        settings.max_time_in_seconds, settings.catch_sigint_signal = self.seconds_left(), False
        settings.linearization_level = settings.cp_model_probing_level = 0
        settings.symmetry_level = 0

        def solve() -> object:
            return None if supervisor.has_stopped() else solver.solve(self.model)

        with supervisor.alarm(solver.stop_search):
            (status,) = supervisor.run(solve, long=True)
        if status == cp_model.INFEASIBLE:
            raise NoModelError
        if status == cp_model.MODEL_INVALID:
            raise InputError(f"CP-SAT would overflow 64 bits: {self.model.validate()[:200]}")
        if status not in (cp_model.OPTIMAL, cp_model.FEASIBLE):
            return None
        probabilities = [[solver.value(p) / self.grid for p in row] for row in self.probabilities]
        return np.array([*probabilities, [solver.value(w) / self.unit for w in self._weights]])

    def text(self) -> str:
        return str(self.model.proto)
