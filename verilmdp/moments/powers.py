"""Prony's method: 2M - 1 exact powers of one item-outcome fix its M probabilities and weights.

These equations are too ill-conditioned for a descent in floats, so they are solved in fractions.
"""

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.moments.problem import Problem

BITS = 256


def from_powers(problem: Problem, point: Floats) -> Floats:
    """The point, with the probabilities and weights that one item-outcome's powers give."""
    moments, contexts = problem.moments, point.shape[1]
    if problem.question.weights is not None or problem.item_outcomes.shape[1] < 2 * contexts - 1:
        return point
    exact = set(problem.exact_rows.tolist())
    for item_outcome in range(len(point) - 1):
        rows = [moments.rows.get((item_outcome,) * power, -1) for power in range(1, 2 * contexts)]
        if not exact.issuperset(rows):
            continue
        atoms = _atoms([(1, 1), *(moments.values.at(row).as_integer_ratio() for row in rows)])
        if atoms is not None:
            first = item_outcome - item_outcome % problem.outcomes
            of_item = point[first : first + problem.outcomes]
            of_item[item_outcome - first] = 0
            of_item *= (1 - atoms[0]) / np.maximum(of_item.sum(axis=0), 1e-300)
            point[item_outcome], point[-1] = atoms
            break
    return point


def _atoms(ratios: list[tuple[int, int]]) -> Floats | None:
    """The probabilities and the weights, as two rows, if they are those of a model."""
    import flint

    powers, size = [flint.fmpq(*ratio) for ratio in ratios], len(ratios) // 2
    hankel = flint.fmpq_mat([powers[row : row + size] for row in range(size)])
    if hankel.det() == 0:
        return None
    lower = hankel.solve(flint.fmpq_mat(size, 1, powers[size:])).entries()
    polynomial = flint.fmpq_poly([*(-term for term in lower), 1])
    # The weight at a root is the residue there of the moments' generating function.
    above = (polynomial * flint.fmpq_poly(powers[size - 1 :: -1])).coeffs()[size:]
    with flint.ctx.workprec(BITS):
        roots = [root for root, _ in polynomial.complex_roots()]
        top, slope = flint.acb_poly(above), flint.acb_poly(polynomial.derivative())
        atoms = np.array([[complex(x), complex(top(x) / slope(x))] for x in roots]).T
    clipped = np.clip(atoms.real, 0, 1)
    return clipped if len(roots) == size and abs(atoms - clipped).max() < 1e-12 else None
