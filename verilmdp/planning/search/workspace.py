"""Allocating the search's tables, and growing them within the memory limit."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.conventions.rounding import shares
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.job import MARGIN
from verilmdp.planning.search import tables
from verilmdp.planning.search.context_mdps import ContextMdps
from verilmdp.planning.search.packing import MOST_PIVOTS, MOST_TIGHT_ROWS
from verilmdp.planning.search.policies import add_markov_policies
from verilmdp.planning.search.regrets import add_points
from verilmdp.planning.search.tables import (
    ALPHA_VECTORS,
    HULL,
    INTERPOLATIONS,
    LINKS,
    NODES,
    NONE,
    POINTS,
    TERMS,
    Plans,
    Proof,
    Records,
    Scratch,
    VectorSets,
)
from verilmdp.planning.search.vector_sets import BLOCK

# The rest of the memory limit is for the work that the check and the writer do in batches.
TABLE_SHARE = 0.9
# What the Markov policies of single contexts may take: numbers stored, and multiplications.
MARKOV_VALUES = 1_000_000
MARKOV_WORK = 100_000_000
FIRST_BYTES = 1 << 19
GROWTH = 4

_Layout = tuple[Any, tuple[int, ...]]


class Roots(NamedTuple):
    """The weighted points whose value is wanted."""

    points: Indices
    masses: Floats
    known_context: float
    size_of_terms: float


class Workspace:
    """The tables of one search, set up with QMDP values and Markov policies."""

    def __init__(self, lmdp: LMDP, prior: Floats, control: Records, memory_limit: int) -> None:
        self.lmdp, self.control, state = lmdp, control, control[0]
        self.infinite_horizon = lmdp.criterion.horizon is None
        state["value_margin"], state["regret_margin"] = (MARGIN * share for share in shares(lmdp))
        state["infinite_horizon"] = self.infinite_horizon
        contexts, actions = len(lmdp.contexts), len(lmdp.actions)
        self.layer, self.state = lmdp.reachable
        step_states = len(self.layer)

        self._layouts: dict[int, list[_Layout]] = {
            POINTS: [
                (tables.POINT, ()),
                (np.float64, (contexts,)),
                (tables.CLAIM, (actions,)),
                (np.int32, ()),
            ],
            INTERPOLATIONS: [(tables.INTERPOLATION, ())],
            TERMS: [(tables.TERM, ())],
            HULL: [
                (np.float64, (contexts + tables.SUPPORT - contexts // -tables.SUPPORT_BITS,)),
                (np.int32, ()),
            ],
            NODES: [(tables.NODE, ()), (np.float64, (contexts,))],
            LINKS: [(np.int32, ())],
            ALPHA_VECTORS: [(np.float64, (contexts,)), (np.int32, ())],
        }
        self._row_bytes = [
            sum(np.dtype(kind).itemsize * (shape[0] if shape else 1) for kind, shape in layouts)
            for _, layouts in sorted(self._layouts.items())
        ]
        self._charges = _charges(self._row_bytes, contexts, actions)
        self._budget = int(memory_limit * TABLE_SHARE) - 16 * step_states * contexts * (actions + 2)
        self._full_budget = self._budget
        self.mdps = ContextMdps(lmdp, control)
        likeliest, rows = self._plan_markov_policies(prior, step_states, memory_limit)
        self.pools = np.zeros(len(rows), tables.POOL)
        self._arrays: dict[int, list[NDArray[Any]]] = {}
        spare = min(FIRST_BYTES, (self._budget - self._bytes(rows)) // len(rows))
        for pool, size in enumerate(self._charges):
            self._resize(pool, rows[pool] + spare // size)
        self._hull, self._alpha_vectors = np.zeros((2, step_states), tables.VECTOR_SET)
        self._bundle()
        self.scratches = [self._scratch(), self._scratch()]
        self.model, self.sizes = self.mdps.solve()
        self._add_markov_policies(prior, likeliest)

    def _plan_markov_policies(
        self, prior: Floats, step_states: int, memory_limit: int
    ) -> tuple[Indices, list[int]]:
        """The contexts whose policies start the search, and the rows that each pool needs."""
        roots, values, edges = (
            len(self.lmdp.edges.opening),
            step_states * len(prior),
            self.lmdp.edges,
        )
        work = values * self.mdps.passes * len(edges.target) / len(edges.first)
        count = int(min(int(np.count_nonzero(prior)), MARKOV_VALUES / values, MARKOV_WORK / work))
        while True:
            nodes = (count + 2) * step_states
            rows = [roots, 0, 0, 4 * roots, nodes, nodes * self.lmdp.edges.widest, 4 * nodes]
            if self._bytes(rows) <= self._budget * (0.5 if count else 1):
                break
            if count == 0:
                needed = memory_limit + (self._bytes(rows) - self._budget) / TABLE_SHARE
                raise InputError(
                    f"the model has {step_states:,} reachable pairs of step and state,"
                    " and even a first"
                    f" plan needs `memory_limit={int(needed / 2**20) + 1}` (in MB) or more"
                )
            count //= 2
        return np.argsort(-prior, kind="stable")[:count], rows

    def _add_markov_policies(self, prior: Floats, contexts: Indices) -> None:
        """For the prior and each of these contexts by least Bellman gap, and the mean model's."""
        gaps, edges = self.model.bellman_gap, self.lmdp.edges
        with np.errstate(invalid="ignore"):
            expected = np.where(self.model.choice == NONE, np.inf, gaps @ prior)
        found = [expected.argmin(axis=1), *(gaps[:, :, m].argmin(axis=1) for m in contexts)]
        averaged = self.mdps.mean_model(edges.weights) if len(prior) > 1 else self.model
        mean = averaged.bellman_gap[..., 0].argmin(axis=1)
        others = {table.tobytes(): table for table in found}
        others.pop(mean.tobytes(), None)
        tables, node_at = np.array([*others.values(), mean]), np.empty(len(mean), np.int64)
        floors, unit = self.mdps.floors(tables), self.mdps.unit
        arguments = tables, floors, unit, node_at, self.scratches[0]
        add_markov_policies(self.model, self.plans, self.pools, self.control, *arguments)
        lost = self.model.qmdp[: len(node_at)] - self.plans.values[node_at]
        self.hardness: Floats = lost.clip(0) @ edges.weights
        """[step_state] what the mean model's policy loses from there, under the prior."""
        lost = lost[: len(edges.opening)]
        self.mean_model_regrets: Floats = (edges.initial.T[edges.opening] * lost).sum(axis=0)
        """[context] how far the mean model's policy falls below the context's optimal value."""

    def add_roots(self, step_states: Indices, beliefs: Floats) -> Roots | None:
        """Make points of unnormalised beliefs, or give None if the memory limit forbids it."""
        masses = beliefs.sum(axis=1)
        # A state where only contexts of weight 0 start still needs a policy, so any belief will do.
        shares = np.full(beliefs.shape, 1 / beliefs.shape[1])
        np.divide(beliefs, masses[:, None], shares, where=masses[:, None] > 0)
        first, done = self.pools["used"][POINTS], 0
        while True:
            done += add_points(
                self.model, self.proof, self.pools, step_states[done:], shares[done:]
            )
            if done == len(step_states):
                break
            if not self.make_room():
                return None
        known, size = (
            float(np.vdot(beliefs, by[step_states])) for by in (self.model.qmdp, self.sizes)
        )
        return Roots(np.arange(first, first + done), masses, known, size + self.mdps.unit)

    def add_starts(self, prior: Floats) -> Roots | None:
        """The same for the beliefs at the start, whose step-states come first."""
        edges = self.lmdp.edges
        return self.add_roots(np.arange(len(edges.opening)), edges.initial.T[edges.opening] * prior)

    def _scratch(self) -> Scratch:
        contexts = len(self.lmdp.contexts)
        rows = tables.INVERSE + min(contexts, MOST_TIGHT_ROWS)
        width = max(contexts + 2 * MOST_PIVOTS, self.lmdp.edges.widest)
        reals = np.zeros((rows, max(contexts, len(self.lmdp.actions), BLOCK) + 8))
        return Scratch(reals, np.zeros((tables.INTEGER_ROWS, width + 8), np.int64), contexts)

    def _bytes(self, rows: list[int]) -> int:
        return sum(count * size for count, size in zip(rows, self._charges, strict=True))

    def _resize(self, pool: int, capacity: int) -> None:
        used = self.pools["used"][pool]
        arrays = [np.empty((capacity, *shape), kind) for kind, shape in self._layouts[pool]]
        for new, old in zip(arrays, self._arrays.get(pool, ()), strict=False):
            # As bytes, records are copied in one block and not field by field.
            new[:used].view(np.uint8)[:] = old[:used].view(np.uint8)
        self._arrays[pool], self.pools["capacity"][pool] = arrays, capacity

    def _bundle(self) -> None:
        arrays = self._arrays
        points, belief, claims, order = arrays[POINTS]
        hull = VectorSets(self._hull, *arrays[HULL])
        self.proof = Proof(
            points, belief, claims, arrays[INTERPOLATIONS][0], arrays[TERMS][0], order, hull
        )
        nodes, values = arrays[NODES]
        self.plans = Plans(
            nodes, values, arrays[LINKS][0], VectorSets(self._alpha_vectors, *arrays[ALPHA_VECTORS])
        )

    def make_room(self) -> bool:
        """Grow the pools that are filling up. False if one is full and cannot grow."""
        pools = self.pools.tolist()
        tight = [n for n, (used, room, refused) in enumerate(pools) if refused or 2 * used > room]
        if not tight:
            return True
        rows = [capacity for _, capacity, _ in pools]
        wanted = [0] * len(pools)
        for pool in tight:
            used, capacity, refused = pools[pool]
            wanted[pool] = max(0, min(GROWTH * (used + refused), 2**31 - 1) - capacity)
        # Taking at most half of what is left keeps some for the pools that fill later.
        granted = min(1.0, 0.5 * (self._budget - self._bytes(rows)) / max(1, self._bytes(wanted)))
        has_room = True
        for pool in tight:
            used, capacity, refused = pools[pool]
            extra = int(wanted[pool] * granted)
            if extra >= max(refused, capacity // 16):
                self._resize(pool, capacity + extra)
            elif refused:
                has_room = False
        self.pools["refused"] = 0
        self._bundle()
        return has_room

    def bytes_held(self) -> int:
        return self._bytes(self.pools["capacity"].tolist())

    def set_aside(self, memory: float) -> None:
        """Leave this much of the memory limit to another method from now on."""
        self._budget = min(self._budget, self._full_budget - int(memory))

    def bytes_used(self) -> int:
        return int(self.pools["used"] @ self._row_bytes)


def _charges(row_bytes: list[int], contexts: int, actions: int) -> list[int]:
    """[pool] the most bytes that a row takes: when moved, in the certificate, or when checked."""
    # In numbers of 8 bytes: what the certificate keeps, and what extracting and checking add.
    numbers = {
        POINTS: (2 + contexts, 2 + contexts, 3 * actions),
        INTERPOLATIONS: (4, 0, 9),
        TERMS: (2, 0, 5),
        NODES: (4 + contexts, 3 + contexts, 3 * contexts),
        LINKS: (2, 0, 0),
    }
    parts = (numbers.get(pool, (0, 0, 0)) for pool in range(len(row_bytes)))
    return [
        max(2 * size, size + 8 * (kept + extracting), 8 * (kept + checking))
        for size, (kept, extracting, checking) in zip(row_bytes, parts, strict=True)
    ]
