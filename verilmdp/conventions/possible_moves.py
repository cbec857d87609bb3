"""What can happen in each context, and which actions leave a belief exactly as it is."""

from typing import NamedTuple

import numpy as np

from verilmdp.model.certificate import Points
from verilmdp.model.indexing import Flags, Indices, distinct_lines, entries_of, offsets, owners
from verilmdp.model.lmdp import LMDP


class PossibleEdges:
    """The edges of positive probability."""

    def __init__(self, model: LMDP) -> None:
        edges, self._choices = model.edges, len(model.choices)
        context, self._edge = np.nonzero(edges.probability)
        row = context * self._choices + owners(edges.first)[self._edge]
        self._first = offsets(np.bincount(row))

    def of(self, context: Indices, choice: Indices) -> tuple[Indices, Indices]:
        """For these pairs in turn: the position of the pair, and the edge. Each has one or more."""
        owner, entry = entries_of(self._first, context * self._choices + choice)
        return owner, self._edge[entry]


class Uninformative(NamedTuple):
    """Where some choices lead from some points, if the belief stays the same."""

    holds: Flags
    """[pair] its contexts all have one row, and every successor has a point with that belief."""
    owner: Indices
    """[move] the pair."""
    context: Indices
    """[move] one that the belief holds."""
    edge: Indices
    point: Indices


def uninformative(
    model: LMDP,
    points: Points,
    point: Indices,
    choice: Indices,
    step_state_at: Indices,
    following: Indices,
) -> Uninformative:
    """`step_state_at` is by layer and state, and `following` has each step-state's next layer."""
    is_held = points.belief.T[point] > 0
    context, holds = is_held.argmax(axis=1), np.ones(len(point), bool)
    choices = model.choices
    for row in (choices.transition, choices.pairing)[: 1 + model.criterion.rewards_observed]:
        holds &= ((row[choice] == row[choice, context, None]) | ~is_held).all(axis=1)
    owner, edge = PossibleEdges(model).of(context, choice)
    belief = distinct_lines(np.ascontiguousarray(points.belief.T).view(np.int64))[1]
    keys, first = np.unique(points.cell * len(belief) + belief, return_index=True)
    after = step_state_at[following[points.cell[point[owner]]], model.edges.target[edge]]
    wanted = after * len(belief) + belief[point[owner]]
    found = keys.searchsorted(wanted) % max(len(keys), 1)
    holds[owner[keys[found] != wanted]] = False
    return Uninformative(holds, owner, context[owner], edge, first[found])
