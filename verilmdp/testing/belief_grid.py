"""Bounds on the optimum from fixed grids of beliefs, in floats, for horizons too long to enumerate.

The optimum is convex in the belief, so value iteration that interpolates within Freudenthal's
simplices stays above it (Lovejoy's bound). Point-based backups give the values of real policies,
which stay below it. Neither shares code with the planner.
"""

from collections.abc import Callable, Iterator
from itertools import combinations_with_replacement
from math import ceil, comb, log

import numpy as np

from verilmdp.model.errors import UndecidedError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.testing.instance import Span

TAIL = 1e-6
"""An infinite horizon is followed until the discount has fallen to this."""
MOST_ENTRIES = 2_000_000
MOST_WORK = 100_000_000
FINEST = 100

ChoicesAt = Iterator[tuple[Indices, bool]]
"""Each iteration's [state, action] choices, and whether its layer is that of the one before."""


def grid_bounds(model: LMDP, has_stopped: Callable[[], bool]) -> Span:
    edges, contexts = model.edges, len(model.contexts)
    discount, tail = float(model.criterion.discount), 0
    low = high = edges.terminal
    if model.criterion.horizon is None:
        tail = ceil(log(TAIL) / log(max(discount, TAIL)))
        low, high = (
            np.full_like(low, end / (1 - discount))
            for end in (edges.reward.min(), edges.reward.max())
        )
    iterations, width = tail + len(model.schedule), max(len(edges.target), model.menu[0].size)
    fine = _resolution(contexts, min(MOST_ENTRIES, MOST_WORK // iterations) / (width * contexts))
    coarse = _resolution(contexts, min(MOST_ENTRIES, MOST_WORK / (width * iterations)) ** 0.5)

    def choices_at() -> ChoicesAt:
        for iteration, stage in enumerate(
            [model.schedule[-1]] * tail + model.schedule[::-1].tolist()
        ):
            if has_stopped():
                raise UndecidedError("it ran out of time")
            yield model.menu[stage], iteration < tail

    opening = (edges.weights[:, None] * edges.initial).T
    # Squaring crowds the points near certainty, where the best policy changes fastest.
    points = np.vstack([_grid(contexts, min(coarse, fine)) ** 2, edges.weights])
    return Span.of(
        _below(model, points, low, choices_at(), opening),
        _above(model, fine, high, choices_at(), opening),
    )


def _resolution(contexts: int, most_points: float) -> int:
    fitting = [n for n in range(1, FINEST + 1) if comb(n + contexts - 1, n) <= most_points]
    if not fitting:
        raise UndecidedError("the model is too large")
    return fitting[-1]


def _below(
    model: LMDP, points: Floats, last: Floats, choices_at: ChoicesAt, opening: Floats
) -> float:
    edges, each = model.edges, np.arange(len(points))
    vectors = np.repeat(last.T[:, None], len(points), axis=1)  # state, point, context
    for choice_at, is_again in choices_at:
        onward = edges.discounted.T[:, None] * vectors[edges.target]
        best = np.stack([member[(points @ member.T).argmax(axis=1)] for member in onward])
        by_choice = edges.reward.T[:, None] + np.add.reduceat(best, edges.first[:-1])
        scores = (by_choice * points).sum(axis=2)[choice_at]
        scores[choice_at == UNAVAILABLE] = -np.inf
        # Backups at a few points can go round in circles unless each keeps its best.
        is_kept = is_again & ((vectors * points).sum(axis=2) > scores.max(axis=1))
        backed_up = by_choice[np.take_along_axis(choice_at, scores.argmax(axis=1), 1), each]
        vectors = np.where(is_kept[..., None], vectors, backed_up)
    return float((vectors * opening[:, None]).sum(axis=2).max(axis=1).sum())


def _above(
    model: LMDP, resolution: int, last: Floats, choices_at: ChoicesAt, opening: Floats
) -> float:
    edges, points = model.edges, _grid(len(model.contexts), resolution)
    corners, shares = _interpolation(edges.discounted.T[:, None] * points, resolution)
    corners += len(points) * edges.target[:, None, None]
    values, paid = (points @ last).T, (points @ edges.reward).T
    for choice_at, _ in choices_at:
        onward = np.einsum("epc,epc->ep", shares, values.take(corners))
        scores = (paid + np.add.reduceat(onward, edges.first[:-1]))[choice_at]
        scores[choice_at == UNAVAILABLE] = -np.inf
        # A state with no action is never reached.
        values = np.nan_to_num(scores.max(axis=1), neginf=0)
    corners, shares = _interpolation(opening, resolution)
    return float((shares * np.take_along_axis(values, corners, 1)).sum())


def _grid(contexts: int, resolution: int) -> Floats:
    """The beliefs in multiples of 1 / resolution, in the order that `_interpolation` numbers."""
    rising = combinations_with_replacement(range(resolution + 1), contexts - 1)
    tails = np.array(sorted((resolution, *each[::-1], 0) for each in rising))
    return np.asarray(-np.diff(tails) / resolution)


def _interpolation(beliefs: Floats, resolution: int) -> tuple[Indices, Floats]:
    """For each unnormalised belief, grid points and the amounts of them that add up to it."""
    contexts = beliefs.shape[-1]
    tails = beliefs[..., ::-1].cumsum(axis=-1)[..., ::-1]
    mass = tails[..., :1]
    scaled = tails[..., 1:] / np.where(mass > 0, mass, 1) * resolution
    base = np.minimum(scaled.astype(np.int64), resolution - 1)
    order = np.argsort(base - scaled, axis=-1, kind="stable")
    shares = -np.diff(np.take_along_axis(scaled - base, order, -1), prepend=1, append=0) * mass
    # A point's number is the sum, over its tails, of how many points a lower tail there leaves.
    places = np.arange(contexts - 1)
    ranks = np.array(
        [[comb(n + k - 1, k) for n in range(resolution + 1)] for k in range(contexts - 1, 0, -1)],
        np.int64,
    ).reshape(-1, resolution + 1)
    rises = np.take_along_axis(ranks[places, base + 1] - ranks[places, base], order, -1)
    first = ranks[places, base].sum(axis=-1, keepdims=True)
    return np.concatenate([first, rises], axis=-1).cumsum(axis=-1), shares
