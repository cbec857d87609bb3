"""The beliefs that an exact proof refers to by number, and the bounds that it takes from floats."""

from typing import NamedTuple

import numpy as np

from verilmdp.conventions.integers import IntegerModel
from verilmdp.conventions.rounding import SMALLEST, shares, up
from verilmdp.model.indexing import Floats, Indices, Integers


class Beliefs(NamedTuple):
    """Distinct beliefs of one layer, and how each row that they came from maps to them."""

    state: Indices
    belief: Integers
    source: Indices
    """The rows that were not all zero."""
    number: Indices
    """[source] which of the distinct beliefs."""
    multiple: Integers
    """[source] the row is this times that belief."""

    @staticmethod
    def merged(state: Indices, rows: Integers) -> Beliefs:
        multiple = np.gcd.reduce(rows, axis=1)
        source = np.flatnonzero(multiple)
        state, rows, multiple = state[source], rows[source], multiple[source]
        rows = rows // multiple[:, None]
        seen: dict[tuple[int, ...], int] = {}
        keys = zip(state.tolist(), *rows.T.tolist(), strict=True)
        number = np.array([seen.setdefault(key, len(seen)) for key in keys], np.int64)
        first = np.unique(number, return_index=True)[1]
        return Beliefs(state[first], rows[first], source, number, multiple)


class Step:
    """The actions expanded in one layer, and the beliefs that they lead to."""

    def __init__(
        self, integers: IntegerModel, layer: int, beliefs: Beliefs, node: Indices, choice: Indices
    ) -> None:
        self._owner, edge = integers.model.edges.of(choice)
        self.earned = (beliefs.belief[node] * integers.rewards(layer, choice)).sum(axis=1)
        rows, target = (
            beliefs.belief[node][self._owner] * integers.discounted[edge],
            integers.model.edges.target[edge],
        )
        if layer + 1 == integers.horizon:
            np.add.at(self.earned, self._owner, (rows * integers.terminal[target]).sum(axis=1))
            rows, target = rows[:0], target[:0]
        self.after = Beliefs.merged(target, rows)

    def values(self, later: Integers) -> Integers:
        """Each expanded action's value, given that of each belief in `after`."""
        values: Integers = self.earned.copy()
        after = self.after
        np.add.at(values, self._owner[after.source], after.multiple * later[after.number])
        return values


def bounds_by_points(
    integers: IntegerModel, layer: int, belief: Integers, qmdp: Floats, near: Floats, loss: Floats
) -> Integers:
    """[i, action] a bound on the value, from the `loss` proved for a belief `near` to belief i."""
    share, total = shares(integers.model).regret, belief.sum(axis=1)[:, None]
    probabilities = (belief / total).astype(np.float64)
    room = np.where(probabilities < SMALLEST, 0, probabilities)
    fits = np.divide(room, near, np.full_like(near, np.inf), where=near > 0).min(axis=1)
    most = (probabilities * up(qmdp, share)).sum(axis=1)
    bound = up(most[:, None] - (fits * (1 - share))[:, None] * loss, share)
    above, below = np.frompyfunc(float.as_integer_ratio, 1, 2)(bound.astype(object))
    floored: Integers = above * (total * integers.unit(layer)) // below
    return floored
