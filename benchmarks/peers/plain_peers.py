"""The plain versions that the planners are timed against, and tested against."""

from datetime import timedelta
from typing import NamedTuple

import numpy as np
from ortools.math_opt.python import mathopt

from verilmdp import LMDP


class MilpResult(NamedTuple):
    lower: float
    upper: float
    seconds: float


def markov_milp(model: LMDP, gap: float, seconds: float) -> MilpResult:
    """The big-M program on HiGHS: a value for each context, step and state, and a binary table.

    Each big M is the range between the context's best and worst values there. Building the
    program is not timed.
    """
    edges, program = model.edges, mathopt.Model()
    contexts = range(len(model.contexts))
    later: list[list[mathopt.LinearTypes]] = edges.terminal.tolist()
    best = worst = edges.terminal
    for stage in model.schedule[::-1]:
        values: list[list[mathopt.LinearTypes]] = [[0.0] * len(model.states) for _ in contexts]
        most, least = np.zeros_like(best), np.zeros_like(best)
        for state, menu in enumerate(model.menu[stage]):
            owned = [(c, slice(edges.first[c], edges.first[c + 1])) for c in menu if c >= 0]
            if not owned:
                continue
            high, low = (
                np.array(
                    [
                        edges.reward[:, c]
                        + (edges.discounted[:, e] * by[:, edges.target[e]]).sum(axis=1)
                        for c, e in owned
                    ]
                )
                for by in (best, worst)
            )
            most[:, state], least[:, state] = high.max(axis=0), low.min(axis=0)
            taken = [program.add_binary_variable() for _ in owned]
            program.add_linear_constraint(mathopt.fast_sum(taken) == 1)
            for m in contexts:
                value = values[m][state] = program.add_variable(
                    lb=least[m, state], ub=most[m, state]
                )
                for (choice, own), chosen, floor in zip(owned, taken, low[:, m], strict=True):
                    steps = zip(edges.discounted[m, own].tolist(), edges.target[own], strict=True)
                    earned = mathopt.fast_sum(p * later[m][to] for p, to in steps)
                    slack = float(most[m, state] - floor) * (1 - chosen)
                    program.add_linear_constraint(
                        value <= float(edges.reward[m, choice]) + earned + slack
                    )
        later, best, worst = values, most, least
    start = edges.weights[:, None] * edges.initial
    program.maximize(
        mathopt.fast_sum(float(p) * later[m][s] for (m, s), p in np.ndenumerate(start))
    )
    parameters = mathopt.SolveParameters(
        time_limit=timedelta(seconds=seconds), relative_gap_tolerance=gap
    )
    result = mathopt.solve(program, mathopt.SolverType.HIGHS, params=parameters)
    bounds = result.termination.objective_bounds
    return MilpResult(bounds.primal_bound, bounds.dual_bound, result.solve_time().total_seconds())


def recursive_short_memory(model: LMDP, window: int) -> tuple[float, int]:
    """Short-memory planning's estimate by plain recursion, and the histories that it visits."""
    edges, discount = model.edges, float(model.criterion.discount)
    probability, reward = edges.probability.T.tolist(), edges.reward.T.tolist()
    target, first, menus = (
        edges.target.tolist(),
        edges.first.tolist(),
        model.menu[model.schedule].tolist(),
    )
    told = edges.terminal.T.tolist()
    for menu in reversed(menus[window - 1 :]):
        told = [
            [
                max(
                    (
                        reward[c][m]
                        + discount
                        * sum(
                            probability[e][m] * told[target[e]][m]
                            for e in range(first[c], first[c + 1])
                        )
                        for c in choices
                        if c >= 0
                    ),
                    default=0,
                )
                for m in range(len(model.contexts))
            ]
            for choices in menu
        ]
    visited = 0

    def value(step: int, state: int, belief: list[float]) -> float:
        nonlocal visited
        visited += 1
        if step == window:
            return float(max(belief) * told[state][belief.index(max(belief))])
        return max(earned(step, c, belief) for c in menus[step - 1][state] if c >= 0)

    def earned(step: int, choice: int, belief: list[float]) -> float:
        total: float = sum(b * r for b, r in zip(belief, reward[choice], strict=True))
        for edge in range(first[choice], first[choice + 1]):
            after = [b * p for b, p in zip(belief, probability[edge], strict=True)]
            if any(after):
                total += discount * value(step + 1, target[edge], after)
        return total

    start = (edges.weights[:, None] * edges.initial).T.tolist()
    return sum(value(1, state, start[state]) for state in edges.opening), visited
