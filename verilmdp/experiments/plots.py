"""One column of the table against another: the mean over seeds, and their range."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from verilmdp.experiments.results import Sweep
from verilmdp.experiments.runs import NUMBERS
from verilmdp.experiments.spec import INTERVALS, Plot
from verilmdp.experiments.vocabulary import Settings
from verilmdp.io.files import write_bytes
from verilmdp.model.errors import unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SERIES, MOST_TICKS, LABEL = 24, 40, 56
MARKERS = "osD"
SIZE = (10, 5.4)
NOISE = 1e-9
RESAMPLES = 2000
LOGARITHMIC_FROM = 30
"""The ratio of an axis's ends."""


def usual_plots(table: Sweep) -> list[Plot]:
    """Value and time by instance, and along each numeric option that varies under one name."""
    across = ["instance"]
    for side in ("instance", "method"):
        varied = {
            name for each in _varied(table.rows, side, table.factors).values() for name in each
        }
        across += [
            name
            for name in table.factors
            if name in varied and not any(isinstance(row[name], str | bool) for row in table.rows)
        ]
    return [Plot(x, y) for x in across for y in ("value", "seconds")]


def has_points(table: Sweep, plot: Plot) -> bool:
    return any(row[plot.x] is not None and row[plot.y] is not None for row in table.rows)


def write_plot(table: Sweep, plot: Plot, path: Path) -> None:
    from verilmdp.reporting.canvas import rendered

    write_bytes(
        path,
        rendered(partial(plot_sweep, table, plot.x, plot.y, interval=plot.interval), "svg", SIZE),
    )


def plot_sweep(
    table: Sweep, x: str, y: str, ax: Axes | None = None, interval: str = "range"
) -> Axes:
    """A series for each combination of the other factors. Only seeds are averaged.

    The `interval` is the "range" over seeds, or the mean's 95% "confidence" interval.
    """
    from verilmdp.reporting.canvas import COLOURS, axes, plain

    for axis, name, known in (
        ("x column", x, table.factors),
        ("y column", y, NUMBERS),
        ("interval", interval, INTERVALS),
    ):
        if name not in known:
            raise unknown(axis, name, known)
    ax = axes(ax, SIZE)
    series, missing = series_of(table, x, y)
    drawn = list(series.items())[:MOST_SERIES]
    places = list(dict.fromkeys(place for _, points in drawn for place in points))
    is_numeric = not any(isinstance(place, str | bool) for place in places)
    position = {place: place if is_numeric else n for n, place in enumerate(places)}
    handles, heights = [], list[float]()
    for number, (_, points) in enumerate(drawn):
        order = sorted(points, key=position.__getitem__)
        aside = 0 if is_numeric else 0.6 * ((number + 0.5) / len(drawn) - 0.5)
        at = [position[place] + aside for place in order]
        low, mean, high = zip(*(_summary(points[each], interval) for each in order), strict=True)
        colour, marker = COLOURS[number % len(COLOURS)], MARKERS[number // len(COLOURS)]
        ax.vlines(at, low, high, colour, linewidth=1)
        handles += ax.plot(at, mean, marker + "-" * is_numeric, color=colour, markersize=4)
        heights += low + high
    if not is_numeric:
        ticks = range(0, len(places), -(-len(places) // MOST_TICKS))
        labels = [plain(_tail(str(places[tick])), LABEL) for tick in ticks]
        ax.set_xticks(ticks, labels, rotation=30, ha="right", fontsize="small")
    elif _is_wide(places):
        ax.set_xscale("log")
    elif len(places) <= 12:
        ax.set_xticks(places)
    if (
        y in ("seconds", "shortfall", "policy_nodes", "settled_after")
        and _is_wide(heights)
        and min(heights) > NOISE
    ):
        ax.set_yscale("log")
    notes = [f"mean and {'range' if interval == 'range' else '95% confidence interval'} over seeds"]
    notes += [f"{missing:,} run(s) without an answer left out"] * bool(missing)
    notes += [f"the first {MOST_SERIES} of {len(series):,} series"] * (len(series) > MOST_SERIES)
    ax.set(xlabel=x, ylabel=y)
    ax.set_title("; ".join(notes), loc="left", fontsize="small")
    # The space keeps a label that begins with an underscore from being left out.
    names = [" " + plain(_tail(name), LABEL) for name, _ in drawn]
    ax.legend(handles, names, loc=2, bbox_to_anchor=(1, 1), frameon=False, fontsize="small")
    return ax


def _summary(values: list[float], interval: str) -> tuple[float, float, float]:
    """The confidence interval is the percentile bootstrap's, which stays within the range."""
    if interval == "range":
        return min(values), fmean(values), max(values)
    means = np.random.default_rng(0).choice(values, (RESAMPLES, len(values))).mean(axis=1)
    return float(np.quantile(means, 0.025)), fmean(values), float(np.quantile(means, 0.975))


def series_of(table: Sweep, x: str, y: str) -> tuple[dict[str, dict[Any, list[float]]], int]:
    """Series -> place on the x axis -> values; and how many runs gave no answer."""
    rows = [row for row in table.rows if row[x] is not None]
    others = [name for name in table.factors if name != x]
    varied = {side: _varied(rows, side, others) for side in ("method", "instance")}

    def label(row: Settings, side: str) -> str:
        options = (name for name in varied[side][row[side]] if row[name] is not None)
        return " ".join([row[side], *(f"{n.partition('_')[2]}={row[n]}" for n in options)])

    sides = [side for side in varied if side != x]
    sides = [side for side in sides if len({label(row, side) for row in rows}) > 1] or sides[:1]
    series: dict[str, dict[Any, list[float]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        if row[y] is not None:
            name = ", ".join(label(row, side) for side in sides)
            series[name][label(row, x) if x in varied else row[x]].append(row[y])
    return series, sum(row["assurance"] is None for row in rows)


def _varied(rows: list[Settings], side: str, factors: list[str]) -> dict[str, list[str]]:
    """For each name of an instance or a method, the options that take several values under it."""
    by_name = defaultdict(list)
    for row in rows:
        by_name[row[side]].append(row)
    options = [name for name in factors if name.startswith(f"{side}_")]
    return {
        name: [option for option in options if len({row[option] for row in each}) > 1]
        for name, each in by_name.items()
    }


def _tail(label: str) -> str:
    """Long labels, such as paths, differ at their ends."""
    return label if len(label) <= LABEL else f"{label[: LABEL // 3]}…{label[2 - 2 * LABEL // 3 :]}"


def _is_wide(numbers: Sequence[float]) -> bool:
    return bool(numbers) and 0 < LOGARITHMIC_FROM * min(numbers) <= max(numbers)
