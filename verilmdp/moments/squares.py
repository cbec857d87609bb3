"""Refutation by a negative variance: the mean of a monomial times a square is never below 0."""

from fractions import Fraction

import numpy as np

from verilmdp.model.matching import Combination, Refutation, Square
from verilmdp.model.moments import NO_ITEM_OUTCOME
from verilmdp.moments.closure import Closure
from verilmdp.moments.kernels.hashing import ABSENT
from verilmdp.moments.problem import ROUNDING

MOST_ROOTS = 200
MOST_FACTORS = 40


def negative_square(closure: Closure) -> Refutation | None:
    item_outcomes = closure.item_outcomes[: closure.given]
    if not (
        (item_outcomes[:, 1:] == item_outcomes[:, :-1]) & (item_outcomes[:, 1:] != NO_ITEM_OUTCOME)
    ).any():
        return None
    # Every second item-outcome of a sorted monomial makes its root, if it has one.
    halves = np.unique(np.vstack([item_outcomes[:, 1::2], item_outcomes[:, :-1:2]]), axis=0)
    keys = closure.codes[halves].sum(axis=1)
    for factor in [NO_ITEM_OUTCOME, *np.flatnonzero(closure.uses.ravel()).tolist()[:MOST_FACTORS]]:
        has_square = closure.nodes_of(2 * keys + closure.codes[factor]) != ABSENT
        roots = np.flatnonzero(has_square)[:MOST_ROOTS]
        nodes = closure.nodes_of(keys[roots, None] + keys[roots] + closure.codes[factor])
        while (absent := (nodes == ABSENT).sum(axis=1)).any():
            kept = np.arange(len(roots)) != absent.argmax()
            roots, nodes = roots[kept], nodes[kept][:, kept]
        if len(roots) < 2:
            continue
        low, high = np.moveaxis(closure.ends[nodes], 2, 0)
        vector = np.linalg.eigh(low + high)[1][:, 0].round(12)
        products = np.outer(vector, vector)
        if np.maximum(products * low, products * high).sum() < -ROUNDING:
            terms = tuple(
                (tuple(x for x in root if x != NO_ITEM_OUTCOME), Fraction(str(value)))
                for root, value in zip(halves[roots].tolist(), vector.tolist(), strict=True)
                if value
            )
            square = Square((factor,) * (factor != NO_ITEM_OUTCOME), terms)
            return closure.refutation(Combination(squares=(square,)), nodes.ravel().tolist())
    return None
