"""The W-step alpha-revealing condition of the separation paper's Appendix B.

K(s) has a column for each context, and a row for each W - 1 actions with the observations that
follow from state s. The condition is that each K(s) has a left inverse whose columns' absolute
sums are at most 1 / alpha.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Floats, run_starts
from verilmdp.model.lmdp import LMDP

MOST_NUMBERS = 2_000_000
LONGEST_WINDOW = 10
PROGRAM_NUMBERS = 6000
"""What all linear programs together may have."""
SINGULAR = 1e-12


class Revealing(NamedTuple):
    window: int
    alpha: float
    """That of a left inverse that was found, in floats; 0 if some K(s) has none."""
    is_largest: bool
    state: str
    """Where it is least."""


def revealing(model: LMDP, window: int | None = None) -> Revealing | None:
    """At `window`, or else at the first that has an alpha, as far as the histories are few."""
    edges, found = model.edges, None
    probability = edges.probability[edges.weights > 0]
    start = state = np.flatnonzero((model.menu[model.stage(0)] >= 0).any(axis=1))
    rows, horizon = np.ones((len(state), len(probability))), model.criterion.horizon
    for layer in range((window or min(horizon or LONGEST_WINDOW, LONGEST_WINDOW)) - 1):
        history, action = np.nonzero((menu := model.menu[model.stage(layer), state]) >= 0)
        choice = menu[history, action]
        if not 0 < np.diff(edges.first)[choice].sum() * len(probability) <= MOST_NUMBERS:
            break
        owner, edge = edges.of(choice)
        rows = rows[history[owner]] * probability.T[edge]
        is_possible = rows.any(axis=1)
        rows, start, state = (
            each[is_possible] for each in (rows, start[history[owner]], edges.target[edge])
        )
        ends = pairwise(run_starts(start).tolist())
        found = _least(
            {model.states[start[begin]]: rows[begin:end] for begin, end in ends}, layer + 2
        )
        if found.alpha and window is None:
            break
    return found


def _least(matrices: dict[str, Floats], window: int) -> Revealing:
    """Least squares gives each state a left inverse. The best is sought where it matters."""
    alphas = {}
    for state, rows in matrices.items():
        if not (alpha := _by_least_squares(rows)):
            return Revealing(window, 0.0, True, state)
        alphas[state] = alpha
    room, solved = PROGRAM_NUMBERS, set[str]()
    while (state := min(alphas, key=alphas.__getitem__)) not in solved:
        if (room := room - matrices[state].size) < 0:
            break
        alphas[state] = max(alphas[state], _by_program(matrices[state]))
        solved.add(state)
    return Revealing(window, alphas[state], state in solved, state)


def _by_least_squares(rows: Floats) -> float:
    if len(rows) < rows.shape[1]:
        return 0.0
    posteriors = rows / rows.sum(axis=1, keepdims=True)
    gram = posteriors.T @ rows
    least, *_, most = np.linalg.eigvalsh(gram)[[0, -1]]
    if least <= SINGULAR * most:
        return 0.0
    return float(1 / abs(np.linalg.solve(gram, posteriors.T)).sum(axis=0).max())


def _by_program(rows: Floats) -> float:
    """The most alpha such that X K = alpha I, with absolute sums of at most 1 in X's columns."""
    from scipy.optimize import linprog
    from scipy.sparse import eye_array, hstack, kron

    (count, contexts), signs = rows.shape, np.array([[1, -1]])
    products = kron(signs, kron(eye_array(contexts), rows.T))
    sums = kron(np.ones((1, 2 * contexts)), eye_array(count))
    found = linprog(
        np.append(np.zeros(2 * rows.size), -1),
        hstack([sums, np.zeros((count, 1))]),
        np.ones(count),
        hstack([products, -np.eye(contexts).reshape(-1, 1)]),
        np.zeros(contexts**2),
    )
    return float(-found.fun) if found.success else 0.0
