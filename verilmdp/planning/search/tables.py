"""The search's data, laid out for compiled loops.

A cell is a (layer, state) that can be reached. A point is a belief in a cell, summing to 1, with
a regret proved for it. A node is a policy node with its value by context. Regrets only rise and
nodes never change, so at any moment the tables hold a valid certificate.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Floats, Indices

Records = NDArray[Any]

NONE = -1


def _record(**fields: type) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


CONTROL = _record(
    value_margin=np.float64,
    regret_margin=np.float64,
    threshold=np.float64,  # the mass times error that earns a new point
    tolerated=np.float64,  # the mass times error that the last sweep let pass
    sweep=np.int64,
    visits=np.int64,
    endless=np.int64,
    stop=np.int64,  # set by another thread
)
POOL = _record(used=np.int64, capacity=np.int64, refused=np.int64)
SHELF = _record(offset=np.int64, count=np.int64, capacity=np.int64)
POINT = _record(
    regret=np.float64,  # proved
    achieved=np.float64,  # by the best node known, so at least the true regret
    aim=np.float64,  # `achieved` when this sweep came by; the other thread may change that
    mass=np.float64,  # when last visited
    pending=np.float64,  # mass that has arrived since
    cell=np.int32,
    slot=np.int32,
    queued=np.int32,  # the last sweep that reached it
    node=np.int32,
)
CLAIM = _record(  # one for each point and action
    cost=np.float64,  # of the action itself
    regret=np.float64,  # proved, with all that follows
    stamp=np.int64,  # when it was last renewed
    first_cover=np.int32,
    promising=np.int32,  # whether the action might improve the policy
)
COVER = _record(
    first_term=np.int32,
    size=np.int32,
    capacity=np.int32,
    tight=np.int32,  # the last sweep that found it good enough as it is
)
TERM = _record(weight=np.float64, point=np.int64)
NODE = _record(first_link=np.int64, cell=np.int32, action=np.int32, needed=np.int64)

# Positions in `pools`.
POINTS, COVERS, TERMS, HULL, NODES, LINKS, MENU = range(7)


# Rows of the hull, counted from the first after the belief: the regret proved, the regret hoped
# for once this sweep is done, working space for marking the points that cannot fit, and from
# SUPPORT on, a bit for each context that the belief holds.
PROVED, HOPED, BARRED, SUPPORT = range(4)
# The bits of a float that hold no exponent, so that no pattern is a NaN.
SUPPORT_BITS = 52

# Rows of Scratch.reals; the simplex's inverse basis takes those from INVERSE on.
BELIEF, WEIGHT, SCALE, LEVEL, DIRECTION, DUAL, PRICE, SCORES, INVERSE = range(9)
# Rows of Scratch.whole.
SLOT, BASIC, TOUCHED, PRICED, CHOSEN, BEST = range(6)
WHOLE_ROWS = 6


class Unrolled(NamedTuple):
    """The model by cells. Rows past the last cell stand for the states after the last step."""

    first_edge: Indices
    target: Indices
    passed: Floats  # [edge, context]
    reward: Floats  # [choice, context]
    choice: Indices  # [cell, action]
    next_row: Indices  # [cell] where the next layer begins in `cell_at`
    cell_at: Indices  # [layer * states + state]
    ceiling: Floats  # [cell, context]
    cost: Floats  # [cell, action, context]
    at_stake: NDArray[np.bool_]  # [cell, context] whether any action, now or later, has a cost


class Shelves(NamedTuple):
    """For each cell, vectors stored as columns, so that one pass over a row serves them all."""

    shelf: Records
    numbers: Floats  # [column, row], though each shelf's part is used as [row, column]
    owner: NDArray[np.int32]  # [column] the point or node


class Proof(NamedTuple):
    points: Records
    belief: Floats  # [point, context]
    claims: Records  # [point, action]
    covers: Records
    terms: Records
    order: NDArray[np.int32]  # the points of the current sweep
    hull: Shelves  # rows: the belief, then those below


class Plans(NamedTuple):
    nodes: Records
    values: Floats  # [node, context]
    links: NDArray[np.int32]
    menu: Shelves  # rows: the regret by context


class Scratch(NamedTuple):
    """One thread's working space."""

    reals: Floats
    whole: Indices
    contexts: int
