"""The report's charts. Each draws on `ax`, or on a new pyplot figure, and returns the axes."""

from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, PercentFormatter

from verilmdp.model.display import figure, interval
from verilmdp.policies.compression.compress import Compression
from verilmdp.policies.evaluation import Evaluation
from verilmdp.policies.sensitivity import AtWeight
from verilmdp.policies.settling import Settling
from verilmdp.reporting.canvas import BLUE, COLOURS, GREEN, GREY, ORANGE, axes, plain
from verilmdp.reporting.findings import Findings

NAMED_CONTEXTS = 16
CONTEXT_LINES = 6


def _legend(ax: Axes, lines: Sequence[tuple[str, Artist]]) -> None:
    """Beside the plot, where it hides nothing."""
    handles = [handle for _, handle in lines]
    legend = ax.legend(
        handles, ["x"] * len(lines), loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    # Given directly, a label that begins with an underscore would be left out.
    for text, (label, _) in zip(legend.get_texts(), lines, strict=True):
        text.set_text(plain(label))


def _quantity(minimize: bool) -> str:
    return f"expected total {'cost' if minimize else 'reward'}"


def plot_worth(report: Findings, ax: Axes | None = None) -> Axes:
    """The value of never learning, of adapting and of knowing the context."""
    ax, base = axes(ax, (7.5, 1.9)), report.never_learning.value
    values = [base, report.adapting, report.knowing]
    names = ["never learning", "adapting", "knowing the context"]
    ax.barh(names, [value - base for value in values], 0.5, base, color=[ORANGE, BLUE, GREEN])
    # The optimum lies somewhere in the pale part.
    sign = report.model.criterion.sign
    upper = sign * report.gains(report.solution).upper
    ax.barh(names[1], upper - values[1], 0.5, values[1], color=BLUE, alpha=0.3)
    ax.axvline(base, color=ORANGE)
    labels = [figure(base), interval(*report.optimum), figure(values[2])]
    for row, (label, value) in enumerate(zip(labels, (base, upper, values[2]), strict=True)):
        ax.annotate(label, (value, row), (5, 0), textcoords="offset points", va="center")
    span = sign * (max(abs(values[2] - base), 1e-4 * abs(base)) or 1)
    ax.set(xlim=(base - 0.03 * span, base + 1.45 * span), ylim=(2.5, -0.5))
    ax.set_xlabel(f"{report.model.criterion.quantity}; bars show the gain over never learning")
    ax.ticklabel_format(axis="x", useOffset=False)
    ax.locator_params(axis="x", nbins=6)
    return ax


def plot_by_context(result: Findings | Evaluation, ax: Axes | None = None) -> Axes:
    """A policy's value in each context; from a report, beside never learning and knowing it."""
    ax = axes(ax)
    own = result if isinstance(result, Evaluation) else result.evaluation
    earned, quantity = own.by_context, _quantity(own.sign < 0)
    series = [("the policy", earned, BLUE, "o")]
    if isinstance(result, Findings):
        series.insert(0, ("knowing the context", result.known_by_context, GREEN, "D"))
        series.append(("never learning", result.never_learning.by_context, ORANGE, "x"))
    contexts, lines = sorted(earned, key=earned.__getitem__, reverse=own.sign < 0), []
    is_named, places = len(contexts) <= NAMED_CONTEXTS, np.arange(1, len(contexts) + 1)
    for name, values, colour, marker in series:
        amounts = [values[context] for context in contexts]
        points = (amounts, places) if is_named else (places, amounts)
        (line,) = ax.plot(*points, marker, color=colour, markersize=8 if is_named else 3)
        lines.append((name, line))
    if is_named:
        ax.set_yticks(places, list(map(plain, contexts)))
        ax.set(xlabel=quantity, ylim=(0.5, len(contexts) + 0.5))
        ax.grid(axis="y", color="#dddddd")
    else:
        ax.set(xlabel="contexts, from the policy's worst to its best", ylabel=quantity)
    _legend(ax, lines)
    return ax


def plot_settling(found: Settling, ax: Axes | None = None) -> Axes:
    """The posterior of the true context, step by step."""
    ax, steps = axes(ax), np.arange(len(found.mean))
    band = ax.fill_between(steps, *found.band, color=GREY, alpha=0.15, linewidth=0)
    (mean,) = ax.plot(steps, found.mean, color="black", linewidth=2.2, zorder=3)
    lines: list[tuple[str, Artist]] = [("mean", mean), ("80% of episodes", band)]
    if 1 < len(found.by_context) <= CONTEXT_LINES:
        for (context, curve), colour in zip(found.by_context.items(), COLOURS, strict=False):
            lines.append((f"if {context}", ax.plot(steps, curve, color=colour, linewidth=1.2)[0]))
    ax.set(xlabel="actions taken", ylabel="posterior of the true context")
    ax.set(xlim=(0, steps[-1]), ylim=(0, 1.02))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, lines)
    return ax


def plot_sensitivity(
    found: Mapping[str, Sequence[AtWeight]], ax: Axes | None = None, *, minimize: bool = False
) -> Axes:
    """The policy's value as each context's weight varies, below the optimum for that prior."""
    ax = axes(ax)
    lines: list[tuple[str, Artist]] = []
    for (context, points), colour in zip(found.items(), cycle(COLOURS)):
        weight, is_prior, value, lower, upper = map(np.array, zip(*points, strict=True))
        lower, upper = (
            (np.minimum(upper, value), lower) if minimize else (np.maximum(lower, value), upper)
        )
        ax.fill_between(weight, lower, upper, color=colour, alpha=0.3, linewidth=0)
        lines.append((context, ax.plot(weight, lower, color=colour)[0]))
        ax.plot(weight, value, "--", color=colour, linewidth=1.1)
        ax.plot(weight[is_prior], value[is_prior], "o", color=colour)
    lines += [
        ("planned for that prior", Line2D([], [], color="black")),
        ("the policy, unchanged", Line2D([], [], color="black", linestyle="--", linewidth=1.1)),
        ("the prior as given", Line2D([], [], color="black", marker="o", linestyle="")),
    ]
    ax.set(xlabel="the context's weight", ylabel=_quantity(minimize), xlim=(0, 1))
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    _legend(ax, lines)
    return ax


def plot_value_against_size(small: Compression, ax: Axes | None = None) -> Axes:
    """The best value found for each number of nodes, below the bound on all policies."""
    ax, sizes, values = axes(ax), list(small.curve), list(small.curve.values())
    (curve,) = ax.plot(sizes, values, ".-", color=BLUE, drawstyle="steps-post")
    (chosen,) = ax.plot(
        len(small.policy), small.value_and_bound[0], "o", color=ORANGE, markersize=9
    )
    bound = ax.axhline(small.value_and_bound[1], color=GREEN, linestyle="--")
    if sizes[-1] > 12 * sizes[0] or sizes[-1] > 4 * len(small.policy) > 40:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="nodes", ylabel=_quantity(small.original.sign < 0))
    ax.ticklabel_format(axis="y", useOffset=False)
    _legend(ax, [("bound on all policies", bound), ("best found", curve), ("chosen", chosen)])
    return ax
