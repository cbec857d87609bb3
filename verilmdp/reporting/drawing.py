"""Draw a policy graph: its nodes on a grid, placed so that arrows are short and miss the others."""

from collections import deque
from functools import partial
from math import ceil, sqrt

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.path import Path
from scipy.optimize import quadratic_assignment

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.policy import Policy
from verilmdp.reporting.canvas import COLOURS, axes, plain

MOST_DRAWN = 48
CELL = (1.85, 1.05)
"""Inches from one node to the next."""
BOX = (1.3, 0.46)
LAYOUTS_TRIED = 10
LOOP = np.array([(0.25, 0.23), (0.15, 0.62), (0.7, 0.62), (0.55, 0.24)])
ARROW_TEXT = 12
"""Longer lists of rewards would hide the graph."""
BEND = 0.13
INK = "#444444"


def drawn_nodes(policy: Policy) -> list[int]:
    """Those nearest to the start, if there are too many."""
    found, waiting = dict.fromkeys(policy.entry.tolist()), deque(policy.entry.tolist())
    while waiting and len(found) < MOST_DRAWN:
        later = [after for _, after in policy.links(waiting.popleft()) if after not in found]
        found |= dict.fromkeys(later)
        waiting += later
    return list(found)[:MOST_DRAWN]


def _grid(count: int) -> tuple[int, int]:
    columns = min(count, ceil(sqrt(1.25 * count)), 6)
    return columns, ceil((1.25 * count if count > 3 else count) / columns)


def drawing_size(policy: Policy) -> tuple[float, float]:
    columns, rows = _grid(len(drawn_nodes(policy)))
    return columns * CELL[0], rows * CELL[1]


def _places(count: int, pairs: Indices) -> Floats:
    """[node, 2] by quadratic assignment, with the first node at the top left."""
    columns, rows = _grid(count)
    spots: Floats = np.array([(x, -y) for y in range(rows) for x in range(columns)]) * CELL
    if count < 3 or not len(pairs):
        return spots[:count]
    # [from, to, other] whether a straight arrow would cross the other spot's box.
    along = np.linspace(0, 1, 25)[:, None, None, None]
    path = spots[:, None] * (1 - along) + spots * along
    crosses = (np.abs(path[..., None, :] - spots) < np.array(BOX) / 2).all(axis=-1).any(axis=0)
    length = np.linalg.norm(spots[:, None] - spots, axis=2)
    cost, arrows = length + 2.5 * (crosses.sum(axis=2) - 2).clip(0), np.zeros_like(length)
    np.add.at(arrows, tuple(pairs.T), 1)
    options = {"partial_match": [[0, 0]], "P0": "randomized", "rng": np.random.default_rng(0)}
    tries = (quadratic_assignment(arrows, cost, options=options) for _ in range(LAYOUTS_TRIED))
    places: Floats = spots[min(tries, key=lambda found: found.fun).col_ind[:count]]
    return places


def _arc(start: Floats, end: Floats) -> Floats:
    """The three control points of a slight curve from the edge of one box to that of another."""
    points = np.array([start, (start + end) / 2 + BEND * (end - start)[::-1] * (1, -1), end])

    def blend(one: Floats, other: Floats) -> Floats:
        shares = [(1 - one) * (1 - other), one + other - 2 * one * other, one * other]
        blended: Floats = np.transpose(shares) @ points
        return blended

    along = np.linspace(0, 1, 200)
    away = np.abs(blend(along, along)[:, None] - points[::2]) > np.array(BOX) / 2 + 0.02
    outside = along[away.any(axis=2).all(axis=1)]
    return blend(outside[[0, 0, -1]], outside[[0, -1, -1]])


def plot_policy(policy: Policy | FilePath, ax: Axes | None = None) -> Axes:
    """Each box is a node: its number and state, above its action. First nodes have a thick edge.

    Of a large policy, the 48 nodes nearest to the start are drawn.
    """
    policy = as_policy(policy)
    ax, nodes = axes(ax, drawing_size(policy)), drawn_nodes(policy)
    number = {node: at for at, node in enumerate(nodes)}
    links = [
        (at, number[after], text)
        for node, at in number.items()
        for after, text in policy.arrows(node)
        if after in number
    ]
    places = _places(len(nodes), np.array([link[:2] for link in links if link[0] != link[1]]))
    used = np.unique(policy.action[nodes]).tolist()
    for node, (x, y) in zip(nodes, places, strict=True):
        colour = COLOURS[used.index(policy.action[node]) % len(COLOURS)]
        is_first = node in policy.entry
        box = FancyBboxPatch(
            (x - BOX[0] / 2, y - BOX[1] / 2),
            *BOX,
            boxstyle="round,pad=0,rounding_size=0.08",
            facecolor=tuple(0.75 + 0.25 * part for part in to_rgb(colour)),
            edgecolor="black" if is_first else colour,
            linewidth=2.2 if is_first else 1,
            zorder=2,
        )
        ax.add_artist(box)
        state, action = policy.states[policy.state[node]], policy.actions[policy.action[node]]
        for text, shift, weight in (
            (f"#{node + 1}  {state}", 0.1, "normal"),
            (action, -0.1, "bold"),
        ):
            size = 9 if len(text) <= 15 else 7
            ax.text(
                x, y + shift, plain(text, 21), ha="center", va="center", size=size, weight=weight
            )

    arrow = partial(FancyArrowPatch, arrowstyle="-|>", mutation_scale=11, color=INK, linewidth=0.9)
    for source, target, text in links:
        start, end = places[source], places[target]
        curve = start + LOOP if source == target else _arc(start, end)
        kind = Path.CURVE4 if source == target else Path.CURVE3
        path = Path(curve, [Path.MOVETO, *[kind] * (len(curve) - 1)])
        # The limits are set below, and the layout need not measure each arrow.
        ax.add_artist(arrow(path=path, in_layout=False))
        x, y = curve[1:3].mean(axis=0) if source == target else curve.T @ (0.25, 0.5, 0.25)
        if 0 < len(amounts := text.removeprefix("reward ")) <= ARROW_TEXT:
            backing = {"facecolor": "white", "edgecolor": "none", "pad": 0.5, "alpha": 0.85}
            ax.text(x, y, amounts, ha="center", va="center", size=7, bbox=backing, zorder=1.5)
    low, high = places.min(axis=0), places.max(axis=0)
    ax.set(xlim=(low[0] - 0.8, high[0] + 0.8), ylim=(low[1] - 0.35, high[1] + 0.68), aspect="equal")
    ax.set_axis_off()
    return ax
