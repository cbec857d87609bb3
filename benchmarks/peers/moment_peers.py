"""Plain encodings of moment matching: products with shared prefixes, and sorted weights.

Each returns its verdict, and the seconds to build and solve. They share no code with the product.
"""

import math
from fractions import Fraction
from time import perf_counter
from typing import Any

Row = tuple[tuple[int, ...], Fraction, Fraction]
"""The items whose outcome is 1, and the least and greatest value."""


def plain_cpsat(
    rows: list[Row], items: int, contexts: int, grid: int, seconds: float
) -> tuple[str, float]:
    from ortools.sat.python import cp_model

    began, model, each = perf_counter(), cp_model.CpModel(), range(contexts)
    weights = [model.new_int_var(0, grid, "") for _ in each]
    chances = [[model.new_int_var(0, grid, "") for _ in each] for _ in range(items)]
    model.add(sum(weights) == grid)
    for m in each[1:]:
        model.add(weights[m - 1] >= weights[m])
    products: dict[tuple[int, ...], list[Any]] = {(): weights}
    for key, low, high in rows:
        for size in range(1, len(key) + 1):
            if key[:size] not in products:
                own = products[key[:size]] = [
                    model.new_int_var(0, grid ** (size + 1), "") for _ in each
                ]
                for m in each:
                    factors = [products[key[: size - 1]][m], chances[key[size - 1]][m]]
                    model.add_multiplication_equality(own[m], factors)
        scale = grid ** (len(key) + 1)
        model.add_linear_constraint(
            sum(products[key]), math.ceil(low * scale), math.floor(high * scale)
        )
    solver = cp_model.CpSolver()
    solver.parameters.num_workers, solver.parameters.max_time_in_seconds = 1, seconds
    names = {cp_model.OPTIMAL: "found", cp_model.INFEASIBLE: "infeasible"}
    return names.get(solver.solve(model), "unknown"), perf_counter() - began


def plain_scip(rows: list[Row], items: int, contexts: int, seconds: float) -> tuple[str, float]:
    """Its "found" is a float model within SCIP's own tolerance of 1e-6."""
    import pyscipopt

    began, model, each = perf_counter(), pyscipopt.Model(), range(contexts)
    model.hideOutput()
    weights = [model.addVar(lb=0, ub=1) for _ in each]
    chances = [[model.addVar(lb=0, ub=1) for _ in each] for _ in range(items)]
    model.addCons(pyscipopt.quicksum(weights) == 1)
    for m in each[1:]:
        model.addCons(weights[m - 1] >= weights[m])
    products: dict[tuple[int, ...], list[Any]] = {(): weights}
    for key, low, high in rows:
        for size in range(1, len(key) + 1):
            if key[:size] not in products:
                own = products[key[:size]] = [model.addVar(lb=0, ub=1) for _ in each]
                for m in each:
                    model.addCons(
                        own[m] == products[key[: size - 1]][m] * chances[key[size - 1]][m]
                    )
        model.addCons(float(low) <= (pyscipopt.quicksum(products[key]) <= float(high)))
    model.setParam("limits/time", seconds)
    model.optimize()
    names = {"optimal": "found", "infeasible": "infeasible"}
    return names.get(model.getStatus(), "unknown"), perf_counter() - began
