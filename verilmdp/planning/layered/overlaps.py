"""How fast contexts can be told apart, and the window that short-memory planning needs.

The Bhattacharyya coefficient of contexts m and l over W states, at worst over policies, is B_1 in
B_W = 1, B_h(s) = max_a sum_y sqrt(p_m(y | s, a) p_l(y | s, a)) B_(h+1)(y). Under every policy, the
likeliest context is wrong with probability at most the sum over pairs of sqrt(start_m start_l) B_1.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.layered.known_context import KnownContext, Moves

NUMBERS_AT_ONCE = 1 << 19


class Offers:
    """Each state's distinct choices in some stages of the model."""

    def __init__(self, model: LMDP, stages: Indices | slice = slice(None)) -> None:
        choice_at = model.menu[stages]
        _, state, action = np.nonzero(choice_at >= 0)
        choice = choice_at[choice_at >= 0]
        _, kept = np.unique(state * len(model.choices) + choice, return_index=True)
        self.state, self.action = state[kept], action[kept]
        self.moves = Moves.of(model, choice[kept])
        self.target = model.edges.target[self.moves.edge]
        self._acting, self._first = np.unique(self.state, return_index=True)

    def step_back(self, overlap: Floats, later: Floats) -> Floats:
        """[pair, state] the most over choices, given `overlap` for each of `moves.edge`."""
        terms = later.take(self.target, axis=1)
        terms *= overlap
        earlier = np.zeros_like(later)
        by_choice = np.add.reduceat(terms, self.moves.first, axis=1)
        earlier[:, self._acting] = np.maximum.reduceat(by_choice, self._first, axis=1)
        return earlier


@dataclass(frozen=True)
class Pairs:
    """Some pairs of contexts of positive weight."""

    one: Indices
    other: Indices

    @staticmethod
    def batches(model: LMDP, numbers_each: int) -> Iterator[Pairs]:
        held = np.flatnonzero([weight > 0 for weight in model.weights])
        one, other = (held[side] for side in np.triu_indices(len(held), 1))
        size = NUMBERS_AT_ONCE // numbers_each + 1
        for begin in range(0, len(one), size):
            yield Pairs(one[begin : begin + size], other[begin : begin + size])

    def overlap(self, roots: Floats) -> Floats:
        """[pair, ...] from the square roots of [context, ...] probabilities."""
        return roots[self.one] * roots[self.other]


def decoding_error_bounds(model: LMDP, windows: int) -> Floats:
    """For the windows 1, 2, ... under any policy."""
    edges, bounds = model.edges, np.zeros(windows)
    roots, start = np.sqrt(edges.probability), np.sqrt(edges.weights[:, None] * edges.initial)
    offers = [Offers(model, slice(stage, stage + 1)) for stage in range(len(model.menu))]
    stages = model.schedule[np.minimum(np.arange(windows), len(model.schedule) - 1)].tolist()
    for pairs in Pairs.batches(model, len(model.states) + sum(len(each.target) for each in offers)):
        overlaps = [pairs.overlap(roots[:, each.moves.edge]) for each in offers]
        weights = pairs.overlap(start)
        coefficient = np.ones_like(weights)
        for steps in range(windows):
            # While all steps have the same rules, one more at the end is one more at the start.
            is_steady = len(set(stages[:steps])) <= 1
            coefficient = coefficient if is_steady else np.ones_like(weights)
            for stage in stages[: min(steps, 1)] if is_steady else reversed(stages[:steps]):
                coefficient = offers[stage].step_back(overlaps[stage], coefficient)
            bounds[steps] += np.vdot(weights, coefficient)
    return np.minimum(bounds, 1)


def window_for(known: KnownContext, epsilon: float) -> int:
    """The least window at which short-memory planning surely loses no more than `epsilon`.

    The algorithm counts a wrongly decoded episode as 0 from the window on, so it loses at most the
    decoding error times the width of the range that holds 0 and all that can still be earned.
    """
    model, horizon = known.model, len(known.layers)
    _, floors = known.induction(lambda _, q: np.where(q == -np.inf, np.inf, q).argmin(axis=2))
    spans = float(model.criterion.discount) ** np.arange(horizon) * [
        most.max(initial=0) - least.min(initial=0)
        for most, least in zip(known.qmdp, floors, strict=True)
    ]
    windows = 4
    while True:
        windows = min(2 * windows, horizon)
        losses = decoding_error_bounds(model, windows) * spans[:windows]
        if losses.min() <= epsilon:
            return int((losses <= epsilon).argmax()) + 1
        if windows == horizon:
            raise InputError(
                f"the contexts are too weakly separated for `epsilon={epsilon:g}`: no window"
                f" guarantees a loss below {losses.min():.3g}; choose a `window`, whose bounds are"
                " checked all the same"
            )
