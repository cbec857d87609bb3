"""Linear programs from NumPy arrays, solved by OR-Tools' GLOP through MathOpt."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ortools.math_opt import model_pb2
from ortools.math_opt.python import mathopt
from ortools.util.python.solve_interrupter import SolveInterrupter

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.supervisor import Supervisor

LONG_PROGRAM = 10_000
# Callers scale their numbers to about 1, and the solver's own scaling is upset by the tiny ones.
NEGLIGIBLE = 1e-15
# The tolerance, and whether the solver presolves and scales, until an attempt succeeds.
ATTEMPTS = ((1e-11, True), (1e-11, False), (1e-7, False))


class Optimum(NamedTuple):
    value: float
    variables: Floats
    duals: Floats


@dataclass(frozen=True)
class LinearProgram:
    """Maximise gains · x over x >= least, with row_low <= matrix · x <= row_high."""

    gains: Floats
    least: Floats
    row_low: Floats
    row_high: Floats
    rows: Indices
    columns: Indices
    entries: Floats

    def as_model(self) -> mathopt.Model:
        proto = model_pb2.ModelProto()
        proto.variables.ids.extend(range(len(self.gains)))
        proto.variables.lower_bounds.extend(self.least.tolist())
        proto.variables.upper_bounds.extend([np.inf] * len(self.gains))
        proto.variables.integers.extend([False] * len(self.gains))
        proto.objective.maximize = True
        proto.objective.linear_coefficients.ids.extend(range(len(self.gains)))
        proto.objective.linear_coefficients.values.extend(_flushed(self.gains))
        proto.linear_constraints.ids.extend(range(len(self.row_low)))
        proto.linear_constraints.lower_bounds.extend(self.row_low.tolist())
        proto.linear_constraints.upper_bounds.extend(self.row_high.tolist())
        order, matrix = np.lexsort((self.columns, self.rows)), proto.linear_constraint_matrix
        matrix.row_ids.extend(self.rows[order].tolist())
        matrix.column_ids.extend(self.columns[order].tolist())
        matrix.coefficients.extend(_flushed(self.entries[order]))
        return mathopt.Model.from_model_proto(proto)

    def solve(self, supervisor: Supervisor) -> Optimum | None:
        """None if the solver was stopped, or found no optimum within its precision."""
        model, interrupter = self.as_model(), SolveInterrupter()
        if is_long := len(self.entries) > LONG_PROGRAM:
            supervisor.on_stop(interrupter.interrupt)
        for tolerance, rescales in ATTEMPTS:
            # On badly scaled numbers the simplex can go round for ever.
            parameters = mathopt.SolveParameters(iteration_limit=1000 + 20 * len(self.gains))
            parameters.glop.primal_feasibility_tolerance = tolerance
            parameters.glop.dual_feasibility_tolerance = tolerance
            parameters.glop.preprocessor_zero_tolerance = tolerance**1.5
            parameters.glop.use_scaling = parameters.glop.use_preprocessing = rescales
            call = partial(
                mathopt.solve,
                model,
                mathopt.SolverType.GLOP,
                params=parameters,
                interrupter=interrupter,
            )
            (result,) = supervisor.run(call, long=is_long)
            if result.termination.reason == mathopt.TerminationReason.OPTIMAL:
                return Optimum(
                    result.objective_value(),
                    _by_id(result.variable_values(), len(self.gains)),
                    _by_id(result.dual_values(), len(self.row_low)),
                )
            if supervisor.has_stopped():
                break
        return None


def _by_id(values: Mapping[Any, float], count: int) -> Floats:
    """MathOpt's own look-up by a list of variables takes longer than most of our programs."""
    numbers = np.zeros(count)
    numbers[[key.id for key in values]] = list(values.values())
    return numbers


def _flushed(numbers: Floats) -> list[float]:
    return list(np.where(np.abs(numbers) < NEGLIGIBLE, 0, numbers).tolist())


def integer_shares(probabilities: Floats) -> Indices:
    """Integers in nearly the same proportions, which a certificate can hold exactly."""
    return np.array(np.rint(np.maximum(probabilities, 0) * 10**12), np.int64)
