"""Prony's method: 2M - 1 exact powers of one letter fix its M chances and their weights.

These equations are too ill-conditioned for a descent in floats, so they are solved in fractions.
"""

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.moments.problem import Problem

BITS = 256


def from_powers(problem: Problem, point: Floats) -> Floats:
    """The point, with one letter's chances and the weights replaced if its powers give them."""
    moments, contexts = problem.moments, point.shape[1]
    if problem.question.weights is not None or problem.letters.shape[1] < 2 * contexts - 1:
        return point
    exact = set(problem.exact_rows.tolist())
    for letter in range(len(point) - 1):
        rows = [moments.rows.get((letter,) * power, -1) for power in range(1, 2 * contexts)]
        if not exact.issuperset(rows):
            continue
        atoms = _atoms([(1, 1), *(moments.values.at(row).as_integer_ratio() for row in rows)])
        if atoms is not None:
            first = letter - letter % problem.outcomes
            own = point[first : first + problem.outcomes]
            own[letter - first] = 0
            own *= (1 - atoms[0]) / np.maximum(own.sum(axis=0), 1e-300)
            point[letter], point[-1] = atoms
            break
    return point


def _atoms(ratios: list[tuple[int, int]]) -> Floats | None:
    """The chances and the weights, as two rows, if they are those of a model."""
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
