"""Choosing a window from how fast the model's contexts can be told apart.

The Bhattacharyya coefficient of contexts m and l over the first W states, at worst over policies:
B_W = 1 and B_h(s) = max_a sum_y sqrt(p_m(y | s, a) p_l(y | s, a)) B_(h+1)(y). Under every policy,
the likeliest context is wrong with chance at most the sum over pairs of sqrt(start_m start_l) B_1.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from verilmdp.model import limits
from verilmdp.model.edges import Floats
from verilmdp.model.errors import InputError
from verilmdp.planning.layered.known_context import KnownContext, Moves


def decoding_error_bounds(known: KnownContext) -> Iterator[float]:
    """For the windows 1, 2, ... up to the horizon."""
    model, edges = known.model, known.model.edges
    held = np.flatnonzero(edges.weights)
    size = len(held) * (len(held) - 1) // 2 * max(len(edges.target), len(model.states))
    limits.require_size("pairs of contexts times edges", size, limits.TABLE_ENTRIES)
    one, other = (held[side] for side in np.triu_indices(len(held), 1))
    overlap = np.sqrt(edges.probability[one]) * np.sqrt(edges.probability[other])
    start = np.sqrt(known.start[one]) * np.sqrt(known.start[other])
    no_reward = np.zeros((len(one), len(model.choices)))

    def step_back(later: Floats, stage: int) -> Floats:
        state, action = np.nonzero(model.menu[stage] >= 0)
        moves = Moves.of(model, model.menu[stage, state, action])
        by_action = moves.earnings(no_reward, overlap, later[:, edges.target[moves.edge]])
        acting, first = np.unique(state, return_index=True)
        earlier = np.zeros_like(later)
        earlier[:, acting] = np.maximum.reduceat(by_action, first, axis=1)
        return earlier

    coefficient = np.ones_like(start)
    for steps in range(len(model.schedule)):
        yield min(1.0, float(np.vdot(start, coefficient)))
        stages = model.schedule[steps::-1].tolist()
        # While all steps have the same rules, one more at the end is one more at the start.
        if len(set(stages)) > 1:
            coefficient = np.ones_like(start)
        for stage in stages if len(set(stages)) > 1 else stages[:1]:
            coefficient = step_back(coefficient, stage)


def window_for(known: KnownContext, epsilon: float) -> int:
    """The least window at which short-memory planning surely loses no more than `epsilon`.

    The algorithm counts a wrongly decoded episode as 0 from the window on, so it loses at most the
    decoding error times the width of the range that holds 0 and all that can still be earned.
    """
    model, edges = known.model, known.model.edges
    floor, spans = edges.terminal, []
    for layer in reversed(range(len(known.layers))):
        earned = known.action_values(layer, floor)
        floor = np.nan_to_num(np.where(earned == -np.inf, np.inf, earned).min(axis=2), posinf=0)
        span = known.ceiling[layer].max(initial=0) - floor.min(initial=0)
        spans.append(float(model.criterion.discount) ** layer * span)
    least = np.inf
    for window, (error, span) in enumerate(
        zip(decoding_error_bounds(known), spans[::-1], strict=True), 1
    ):
        if error * span <= epsilon:
            return window
        least = min(least, error * span)
    raise InputError(
        f"the contexts are too weakly separated for --epsilon {epsilon:g}: no window guarantees a"
        f" loss below {least:.3g}; choose a --window, whose bounds are checked all the same"
    )
