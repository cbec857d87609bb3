"""The search's data, laid out for compiled loops.

A step-state is a pair of a step and a state that can be reached. A point is a belief in a
step-state, summing to 1, with a regret proved for it. A node is a policy node with its value by
context. Regrets only rise and nodes never change, so at any moment the tables hold a valid
certificate.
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
    tolerated=np.float64,  # the mass times error that the last iteration let pass
    iteration=np.int64,
    visits=np.int64,
    infinite_horizon=np.int64,
    may_stop_set_up=np.int64,
    stop=np.int64,  # set by another thread
)
POOL = _record(used=np.int64, capacity=np.int64, refused=np.int64)
VECTOR_SET = _record(offset=np.int64, count=np.int64, capacity=np.int64)
POINT = _record(
    regret=np.float64,  # proved
    achieved=np.float64,  # by the best node known, so at least the true regret
    aim=np.float64,  # `achieved` when this iteration came by; the other thread may change that
    mass=np.float64,  # when last visited
    pending=np.float64,  # mass that has arrived since
    step_state=np.int32,
    slot=np.int32,
    queued=np.int32,  # the last iteration that reached it
    node=np.int32,
)
CLAIM = _record(  # one for each point and action
    bellman_gap=np.float64,  # of the action itself
    regret=np.float64,  # proved, with all that follows
    stamp=np.int64,  # when it was last renewed
    first_interpolation=np.int32,
    promising=np.int32,  # whether the action might improve the policy
)
INTERPOLATION = _record(
    first_term=np.int32,
    size=np.int32,
    capacity=np.int32,
    tight=np.int32,  # the last iteration that found it good enough as it is
)
TERM = _record(weight=np.float64, point=np.int64)
NODE = _record(first_link=np.int64, step_state=np.int32, action=np.int32, needed=np.int64)

# Positions in `pools`.
POINTS, INTERPOLATIONS, TERMS, HULL, NODES, LINKS, ALPHA_VECTORS = range(7)


# Rows of the hull, counted from the first after the belief: the regret proved, the regret hoped
# for once this iteration is done, working space for marking the points that cannot fit, and from
# SUPPORT on, a bit for each context that the belief holds.
PROVED, HOPED, BARRED, SUPPORT = range(4)
# The bits of a float that hold no exponent, so that no pattern is a NaN.
SUPPORT_BITS = 52

# Rows of Scratch.reals; the simplex's inverse basis takes those from INVERSE on.
BELIEF, WEIGHT, SCALE, LEVEL, DIRECTION, DUAL, PRICE, SCORES, GAPS, INVERSE = range(10)
# Rows of Scratch.integers. COUNTED begins with the products that packings have taken.
SLOT, BASIC, TOUCHED, PRICED, CHOSEN, BEST, COUNTED = range(7)
INTEGER_ROWS = 7


class Unrolled(NamedTuple):
    """The model by step-states. Further rows stand for the states after the last step."""

    first_edge: Indices
    target: Indices
    discounted: Floats  # [edge, context]
    reward: Floats  # [choice, context]
    choice: Indices  # [step_state, action]
    next_row: Indices  # [step_state] where the next layer begins in `step_state_at`
    step_state_at: Indices  # [layer * states + state]
    qmdp: Floats  # [step_state, context]
    bellman_gap: Floats  # [step_state, action, context]
    at_stake: NDArray[
        np.bool_
    ]  # [step_state, context] whether any action, now or later, has a Bellman gap


class VectorSets(NamedTuple):
    """For each step-state, vectors stored as columns, so that one pass serves them all."""

    vector_set: Records
    numbers: Floats  # [column, row], though each vector set's part is used as [row, column]
    owner: NDArray[np.int32]  # [column] the point or node


class Proof(NamedTuple):
    points: Records
    belief: Floats  # [point, context]
    claims: Records  # [point, action]
    interpolations: Records
    terms: Records
    order: NDArray[np.int32]  # the points of the current iteration
    hull: VectorSets  # rows: the belief, then those below


class Plans(NamedTuple):
    nodes: Records
    values: Floats  # [node, context]
    links: NDArray[np.int32]
    alpha_vectors: VectorSets  # rows: the regret by context


class Scratch(NamedTuple):
    """One thread's working space."""

    reals: Floats
    integers: Indices
    contexts: int
