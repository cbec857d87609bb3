"""The plot of the whole-product benchmark: a line for each job, and a panel for each size."""

import math
from collections.abc import Sequence
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from benchmarks.timing import Row, Timing
from verilmdp.reporting.canvas import BLUE, GREY, ORANGE

SIZES = ("small", "usual", "ten times")
MARKS = {
    "library call": (BLUE, "o"),
    "whole command": (GREY, "|"),
    "fastest peer": (ORANGE, "D"),
    "peers not done by then": (ORANGE, ">"),
}


def _mark(axes: Axes, line: int, timing: Timing, most: float) -> None:
    seconds = {"library call": timing.call, "whole command": timing.command}
    if timing.peers:
        peer = min(timing.peers.values())
        name, peer = (
            ("peers not done by then", most) if math.isinf(peer) else ("fastest peer", peer)
        )
        seconds[name] = peer
        axes.plot([timing.call, peer], [line, line], color=ORANGE, linewidth=1)
    for name, own in seconds.items():
        axes.plot(own, line, MARKS[name][1], color=MARKS[name][0], markeredgewidth=1.5, ms=5)


def draw(rows: Sequence[Row], peer_seconds: float, path: Path) -> None:
    figure = Figure((10, 1.2 + 0.2 * len(rows)), layout="constrained")
    panels = figure.subplots(1, len(SIZES), sharex=True, sharey=True)
    for line, row in enumerate(rows):
        for axes, timing in zip(panels, row.timings, strict=False):
            _mark(axes, line, timing, peer_seconds)
    for axes, size in zip(panels, SIZES, strict=True):
        axes.set(title=size, xscale="log", xlabel="seconds", ylim=(len(rows) - 0.3, -0.7))
        axes.set_yticks(range(len(rows)), [row.name for row in rows], fontsize=8)
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(color="#eeeeee")
        axes.spines[["top", "right"]].set_visible(False)
    handles = [Line2D([], [], color=c, marker=m, linestyle="") for c, m in MARKS.values()]
    figure.legend(handles, list(MARKS), loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=100)
