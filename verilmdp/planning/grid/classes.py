"""Sort each action's observations into classes that lead to the same posterior.

Observations whose likelihoods are proportional tell the same about the context. So a class is a
likelihood by context, times a distribution over its observations that no context changes. Where
part of the state moves alike in all contexts, many classes share that distribution, which is then
called a group, and its expected next values are computed once.
"""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.grouping import Grouping
from verilmdp.model.indexing import Floats, Indices, entries_of, offsets, owners, run_starts
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.linear_systems import FACTORED_ENTRIES
from verilmdp.planning.search.tables import NONE, Unrolled

NEGLIGIBLE = 2e-3
"""The rarest classes are left out, up to this probability over all steps."""
LEAST_PROBABILITY = 1e-60


class Classes(NamedTuple):
    first: Indices
    """Choice i owns the classes first[i] to first[i + 1]."""
    likelihood: Floats
    """[class, context] discounted, and no more than any of its observations supports."""
    group: Indices
    """[class]"""


class Layer(NamedTuple):
    rows: slice
    """Its step-states."""
    after: slice
    """Those that follow."""
    expectation: Any
    """A sparse matrix [group, step-state that follows]."""
    repeats: bool


class Factored:
    """A model in classes, layer by layer."""

    def __init__(self, lmdp: LMDP, model: Unrolled, steps: float) -> None:
        self.lmdp, self.model, self.steps = lmdp, model, steps
        edges = lmdp.edges
        edge, first, choice, likelihood = _classes(model, steps)
        owner, share = owners(first), model.discounted[edge].sum(axis=1)
        share /= likelihood.sum(axis=1)[owner]
        marks = (
            np.add.reduceat(_hashed(edges.observation[edge], share), first[:-1])
            if len(edge)
            else edge
        )
        _, example, group = np.unique(marks, return_index=True, return_inverse=True)
        # A group stands for all that are equal up to rounding, so take off what that may add.
        common = share[entries_of(first, example[group])[1]]
        wanted = likelihood[owner] * common[:, None]
        fits = np.divide(model.discounted[edge], wanted, np.ones_like(wanted), where=wanted > 0)
        if len(edge):
            likelihood *= np.minimum.reduceat(fits.min(axis=1), first[:-1])[:, None]
        self.classes = Classes(choice.searchsorted(np.arange(len(edges.first))), likelihood, group)
        self.counts: Indices = np.append(np.diff(self.classes.first), 0)[model.choice]
        """[step_state, action] its classes."""
        member = entries_of(first, example)[1]
        self._members = offsets(np.diff(first)[example]), edge[member], share[member]
        self.groups = len(example)
        self.layers = self._layers()
        self.class_count, self.widest = int(self.counts.sum()), int(self.counts.max())
        self.outcomes = len(edges.target) / len(lmdp.choices)
        self.spread = sum(layer.expectation.nnz for layer in self.layers)
        """The entries of all layers' expectations."""
        self.starts: Floats = edges.initial.T[edges.opening] * edges.weights
        """[start, context]; the starts are the first step-states."""

    def can_factor(self, layer: Layer, width: int) -> bool:
        """Whether a chain with so many numbers for each class is small enough for LU factors."""
        entries = int(self.counts[layer.rows].max(axis=1).sum()) * width
        return bool(entries * layer.expectation.nnz <= FACTORED_ENTRIES * self.groups)

    @cached_property
    def grouping(self) -> Grouping:
        """As a certificate has it. An unavailable action gets a last partition, which is empty."""
        (first, edge, _), classes = self._members, self.classes
        return Grouping(
            partition=np.where(
                self.model.choice == NONE, len(classes.first) - 1, self.model.choice
            ).ravel(),
            first_group=np.append(classes.first, classes.first[-1]),
            group=classes.group,
            first_observation=first,
            observation=self.lmdp.edges.observation[edge],
        )

    def _layers(self) -> list[Layer]:
        from scipy.sparse import csr_array

        model, (first, edge, share), layers = self.model, self._members, []
        bounds = run_starts(self.lmdp.reachable[0]).tolist()
        rows, is_infinite = (
            [slice(*ends) for ends in pairwise(bounds)],
            self.lmdp.criterion.horizon is None,
        )
        for here, after in pairwise([*rows, rows[-1] if is_infinite else slice(0, 0)]):
            column = model.step_state_at[model.next_row[here.start] + model.target[edge]]
            is_live = (after.start <= column) & (column < after.stop)
            entries = share[is_live], column[is_live] - after.start, offsets(is_live)[first]
            expectation = csr_array(entries, (self.groups, after.stop - after.start))
            layers.append(Layer(here, after, expectation, here is after))
        return layers


def _classes(model: Unrolled, steps: float) -> tuple[Indices, Indices, Indices, Floats]:
    """The edges by class, `first` for those, and each class's choice and likelihood."""
    total = model.discounted.sum(axis=1)
    edge = np.flatnonzero(total > LEAST_PROBABILITY)
    direction = model.discounted[edge].T / total[edge]
    key = owners(model.first_edge)[edge] << 32 | (_hashed(edge[:1] * 0, *direction) >> 32).view(
        np.int64
    )
    order = key.argsort(kind="stable")
    edge, first = edge[order], run_starts(key[order])
    if not len(edge):
        return edge, first[:1], edge, model.discounted[:0]
    choice = key[order[first[:-1]]] >> 32
    likelihood = np.add.reduceat(model.discounted[edge], first[:-1])
    # Within a choice, the rarest come first.
    size = likelihood.max(axis=1)
    order = np.lexsort((size, choice))
    running = np.minimum(size[order], 2 * NEGLIGIBLE / steps).cumsum()
    running -= np.append(0, running)[choice.searchsorted(choice)]
    kept = order[running > NEGLIGIBLE / steps]
    return (
        edge[entries_of(first, kept)[1]],
        offsets(np.diff(first)[kept]),
        choice[kept],
        likelihood[kept],
    )


def _hashed(integers: Indices, *reals: Floats) -> NDArray[np.uint64]:
    """Numbers that agree in single precision count as equal."""
    mixed = integers.astype(np.uint64)
    for real in reals:
        mixed = (mixed * np.uint64(0x9E3779B97F4A7C15)) ^ real.astype(np.float32).view(np.uint32)
        mixed *= np.uint64(0xBF58476D1CE4E5B9)
        mixed ^= mixed >> np.uint64(29)
    return mixed
