"""Outward rounding for sums of products in IEEE doubles.

A float sum of n products, in any order, with factors that were themselves rounded a few times, is
off by less than (n + 8) * 2^-53 times the sum of the terms' sizes, plus what underflow loses.
Moving each term outward by twice that share, and by TINY, puts the result on the safe side.
"""

from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP

LARGEST = 1e120
"""No claim is larger, so nothing overflows, and underflow costs a term at most 1e-203."""
TINY = 1e-180
SMALLEST = 1e-100
"""No positive belief, weight or regret is smaller, so their products cannot underflow."""


class Shares(NamedTuple):
    """How far to move the terms of the two kinds of sum."""

    value: float
    regret: float


def shares(model: LMDP) -> Shares:
    # A value sums over a choice's edges; a regret over the contexts, and as many terms per edge.
    terms = model.edges.widest + 1
    return Shares((terms + 8) * 2.0**-52, (terms * len(model.contexts) + 8) * 2.0**-52)


def up(numbers: Floats, share: float) -> Floats:
    return numbers + (np.abs(numbers) * share + TINY)


def down(numbers: Floats, share: float) -> Floats:
    return numbers - (np.abs(numbers) * share + TINY)
