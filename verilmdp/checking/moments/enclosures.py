"""Prove that a small box holds a solution, as in Krawczyk's method (1969), in exact arithmetic.

Let f(u) be the exact moments' misses at the centre plus u, and G near the inverse of their slopes.
If u - G f(u) maps the box into its inside, it has a fixed point, and f is 0 there.
"""

from fractions import Fraction
from typing import Any

import numpy as np

from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Integers, require_indices
from verilmdp.model.irrational import INVERSE_UNIT, Enclosure
from verilmdp.model.matching import Question
from verilmdp.model.moments import Moments, mixed

_integer: Any = np.frompyfunc(int, 1, 1)
_fraction: Any = np.frompyfunc(Fraction, 2, 1)


def require_enclosed_fit(moments: Moments, question: Question, box: Enclosure) -> None:
    """The centre is known to be a model in the question's class."""
    centre, radius, is_exact = box.centre, Fraction(box.radius), moments.tolerances.above == 0
    size, contexts, degree = int(is_exact.sum()), len(centre), moments.letters.shape[1]
    total = sum(centre.shares.tolist())
    unit = total * centre.grid * radius.denominator
    entries = np.vstack(
        [
            _integer(centre.counts).reshape(-1, contexts) * (unit // centre.grid),
            _integer(centre.shares) * (unit // total),
        ]
    )
    require_indices("enclosure", "raised", box.raised, size, entries.size)
    require_indices("enclosure", "lowered", box.lowered, size, entries.size)
    row, context = np.divmod([box.raised, box.lowered], contexts)
    is_weight = row == len(entries) - 1
    distribution = np.where(is_weight, -1, row // len(moments.outcomes) * contexts + context)
    if (distribution[0] != distribution[1]).any() or box.inverse.shape != (size, size):
        raise CertificateError("each direction must keep to one distribution, and have an inverse")
    if not question.is_real or (question.weights and is_weight.any()):
        raise CertificateError(f"the box holds more than each {question}")
    step = int(radius * unit)
    moves = _integer(np.bincount(np.append(box.raised, box.lowered), minlength=entries.size))
    if (entries.ravel() < moves * step).any():
        raise CertificateError("the box must hold only distributions")

    def attained(table: Integers) -> Integers:
        return mixed(table[-1], table[:-1], unit, moments.letters)

    # No entry moves further than `spread`, and a moment is a sum of products of entries.
    spread, scale, first = radius * moves.max(), unit ** (degree + 1), attained(entries)
    misses = _fraction(first, scale) - _fraction(*moments.values)
    reach = abs(misses) + (degree + 1) * contexts * spread
    if (reach > _fraction(*moments.tolerances))[~is_exact].any():
        raise CertificateError("the box leaves the tolerance of a moment")
    changes = np.zeros((size, size), object)
    for direction in range(size):
        moved = entries.copy()
        moved.flat[box.raised[direction]] += step
        moved.flat[box.lowered[direction]] -= step
        changes[:, direction] = (attained(moved) - first)[is_exact]
    # Within the box, a slope differs by at most `bend` from the one that `changes` measures.
    inverse, bend = _integer(box.inverse), 4 * degree * (degree + 1) * spread
    linear = np.eye(size, dtype=object) * (INVERSE_UNIT * radius * scale) - inverse @ changes
    image = (
        abs(inverse @ misses[is_exact])
        + _fraction(abs(linear).sum(axis=1), scale)
        + abs(inverse).sum(axis=1) * size * bend * radius
    )
    if (image >= INVERSE_UNIT * radius).any():
        raise CertificateError("the box is not shown to hold a solution")
