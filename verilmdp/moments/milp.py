"""Moment matching as a mixed-integer linear program, through MathOpt.

A probability is a sum of binary digits, and a digit times a bounded product is linear, so the
program is exact on a grid. Over the reals a remainder below the last digit is left, and its
products are relaxed to their McCormick envelopes; each further digit halves that error.
"""

import datetime
from collections.abc import Iterable
from fractions import Fraction
from typing import Any

import numpy as np
from ortools.math_opt.python import mathopt

from verilmdp.io.mps import as_mps
from verilmdp.model.indexing import Floats
from verilmdp.moments.encoding import Encoding, NoModelError, integer_ends
from verilmdp.moments.problem import Problem

Linear = Any
FIRST_SECONDS = 1.0


class MilpEncoding(Encoding[Linear]):
    FINEST = 14

    def __init__(self, problem: Problem, fineness: int) -> None:
        super().__init__(problem, fineness)
        question, contexts = problem.question, range(problem.contexts)
        model = self.model = mathopt.Model(name="moments")
        self.grid = question.grid or 2 ** (fineness + 1)
        self.is_real = question.grid is None
        self._weights = [self._weight(m) for m in contexts]
        model.add_linear_constraint(mathopt.fast_sum(self._weights) == 1)
        # [item_outcome][context] pairs of a variable from 0 to 1 and its share in the probability.
        self.digits: list[list[list[tuple[Linear, float]]]] = []
        self.probabilities: list[list[Linear]] = []
        for item_outcome in range(problem.items * problem.outcomes):
            is_first = item_outcome % problem.outcomes == 0
            self.digits.append(
                [[] if is_first else self._digits(item_outcome, m) for m in contexts]
            )
            self.probabilities.append([_total(digits) for digits in self.digits[-1]])
        for first in range(0, len(self.probabilities), problem.outcomes):
            for m in contexts:
                others = self.probabilities[first + 1 : first + problem.outcomes]
                self.probabilities[first][m] = 1 - mathopt.fast_sum(row[m] for row in others)
                model.add_linear_constraint(self.probabilities[first][m] >= 0)
        keys = (
            self.probabilities[int(problem.item_outcomes[0, 0])]
            if question.weights
            else self._weights
        )
        for m in self.interchangeable():
            model.add_linear_constraint(keys[m] >= keys[m + 1])
        self._parts: dict[tuple[int, int, int], tuple[Linear, Linear]] = {}

    def _weight(self, context: int) -> Linear:
        question, name = self.problem.question, f"w{context}"
        if question.weight_grid:
            share = self.model.add_integer_variable(lb=0, ub=question.weight_grid, name=name)
            return share / question.weight_grid
        ends = (float(question.weights[context]),) * 2 if question.weights else (0.0, 1.0)
        return self.model.add_variable(lb=ends[0], ub=ends[1], name=name)

    def _digits(self, item_outcome: int, context: int) -> list[tuple[Linear, float]]:
        name, places = f"p{item_outcome}_{context}", (self.grid - self.is_real).bit_length()
        digits = [
            (self.model.add_binary_variable(name=f"{name}_{place}"), 2**place / self.grid)
            for place in range(places)
        ]
        if self.is_real:
            digits.append((self.model.add_variable(lb=0, ub=1, name=f"{name}_r"), 1 / self.grid))
        return digits

    def weights(self) -> list[Linear]:
        return self._weights

    def times(self, product: Linear, item_outcome: int, context: int, degree: int) -> Linear:
        outcomes, model = self.problem.outcomes, self.model
        if (id(product), item_outcome, context) in self._parts:
            return self._parts[id(product), item_outcome, context][1]
        name = f"y{len(self._parts)}_{model.get_next_variable_id()}"
        result = model.add_variable(lb=0, ub=1, name=name)
        if item_outcome % outcomes == 0:
            others = [
                self.times(product, item_outcome + z, context, degree) for z in range(1, outcomes)
            ]
            model.add_linear_constraint(result == product - mathopt.fast_sum(others))
        else:
            parts = []
            for place, (digit, share) in enumerate(self.digits[item_outcome][context]):
                part = model.add_variable(lb=0, ub=1, name=f"{name}_{place}")
                model.add_linear_constraint(part <= digit)
                model.add_linear_constraint(part <= product)
                model.add_linear_constraint(part >= product + digit - 1)
                parts.append((part, share))
            model.add_linear_constraint(result == _total(parts))
            model.add_linear_constraint(result <= product)
        # The product is kept too, so that its id stays its own.
        self._parts[id(product), item_outcome, context] = product, result
        return result

    def require(self, terms: list[Linear], degree: int, low: Fraction, high: Fraction) -> None:
        unit = None if self.is_real else self.problem.question.weight_unit
        if unit:
            # A moment is then an integer number of steps, and a third of one guards against
            # rounding.
            scale = unit * self.grid**degree
            ends = integer_ends(low, high, scale)
            if ends[0] > ends[1]:
                ends = (2 * scale, 3 * scale)
            low, high = Fraction(3 * ends[0] - 1, 3 * scale), Fraction(3 * ends[1] + 1, 3 * scale)
        total = mathopt.fast_sum(terms)
        self.model.add_linear_constraint(lb=float(low), ub=float(high), expr=total)

    def steps(self, item_outcome: int | None, context: int) -> Linear:
        if item_outcome is None:
            return self._weights[context] * self.problem.question.weight_unit
        return self.probabilities[item_outcome][context] * self.grid

    def flag(self) -> Linear:
        return self.model.add_binary_variable(name=f"c{self.model.get_next_variable_id()}")

    def relate(self, term: Linear, parts: Iterable[tuple[int, Linear]], is_equal: bool) -> None:
        excess = mathopt.fast_sum(factor * part for factor, part in parts) - term
        self.model.add_linear_constraint(lb=0, ub=0 if is_equal else np.inf, expr=excess)

    def solve(self) -> Floats | None:
        supervisor, seconds = self.problem.supervisor, FIRST_SECONDS
        # With an interrupter this solver prints errors, so it is run anew for ever longer instead.
        while not supervisor.has_stopped():
            limit = datetime.timedelta(seconds=min(seconds, self.seconds_left()))
            parameters = mathopt.SolveParameters(
                time_limit=limit, random_seed=self.problem.seed % 2**30
            )
            parameters.gscip.real_params["numerics/feastol"] = 1e-8
            result = mathopt.solve(self.model, mathopt.SolverType.GSCIP, params=parameters)
            if result.termination.limit != mathopt.Limit.TIME:
                return self._point(result)
            seconds *= 3
        return None

    def _point(self, result: mathopt.SolveResult) -> Floats | None:
        if result.termination.reason == mathopt.TerminationReason.INFEASIBLE:
            raise NoModelError
        if not result.has_primal_feasible_solution():
            return None
        values = result.variable_values()
        rows = [*self.probabilities, self._weights]
        point = np.array([[mathopt.evaluate_expression(x, values) for x in row] for row in rows])
        return np.asarray(np.clip(point, 0, 1))

    def text(self) -> str:
        return as_mps(self.model.export_model())


def _total(digits: list[tuple[Linear, float]]) -> Linear:
    return mathopt.fast_sum(share * digit for digit, share in digits)
