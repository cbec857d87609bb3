"""The report as HTML. All text passes through `escape`, and figures are inline SVG."""

import re
from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial
from html import escape
from math import ceil, floor

from verilmdp.model.display import figure, html_table, interval
from verilmdp.policies.advice import Bracket
from verilmdp.reporting import figures
from verilmdp.reporting.canvas import SIZE, Draw, rendered
from verilmdp.reporting.drawing import drawing_size, drawn_nodes, plot_policy
from verilmdp.reporting.findings import ROUNDING, Findings

FOLDED_ROWS = 16
STYLE = """
.verilmdp { font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
  max-width: 54rem; margin: 0 auto; padding: 1rem 1.25rem 3rem; overflow-wrap: anywhere; }
.verilmdp h1 { font-size: 1.7rem; margin-bottom: 0.2rem; }
.verilmdp h2 { font-size: 1.2rem; margin-top: 2.4rem; padding-top: 0.8rem;
  border-top: 1px solid #ddd; }
.verilmdp .aside { color: #555; font-size: 0.9rem; }
.verilmdp figure { margin: 1rem 0; break-inside: avoid; text-align: center; }
.verilmdp svg { max-width: 100%; height: auto; }
.verilmdp .rows { overflow-x: auto; }
.verilmdp table { border-collapse: collapse; margin: 0.6rem 0; font-size: 0.92rem;
  font-variant-numeric: tabular-nums; overflow-wrap: break-word; }
.verilmdp th, .verilmdp td { text-align: left; vertical-align: top;
  padding: 0.25rem 1.3rem 0.25rem 0; border-bottom: 1px solid #e6e6e6; }
.verilmdp summary { cursor: pointer; color: #0072b2; }
"""


def document(body: str, title: str) -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
        f"<title>{escape(title)}</title>\n</head>\n<body>\n{body}\n</body>\n</html>\n"
    )


def article(found: Findings, title: str) -> str:
    model = found.model
    parts = [
        f"<h1>{escape(title)}</h1>",
        _text(f"{model.sizes}; {model.criterion}.", "aside"),
        _text(
            "One of the contexts is the true one, and nobody is told which. Values are expected"
            " total rewards. A checked figure was proved by verilmdp's checker, for this model."
        ),
    ]
    for heading, section in (
        ("What adapting is worth", _worth),
        ("The policy", _policy),
        ("Value by context", _by_context),
        ("How fast the posterior settles", _settling),
        ("Sensitivity to the prior", _sensitivity),
    ):
        parts += [f"<h2>{heading}</h2>", *section(found)]
    return (
        f'<style>{STYLE}</style>\n<article class="verilmdp">\n' + "\n".join(parts) + "\n</article>"
    )


def _text(text: str, kind: str = "") -> str:
    return f'<p class="{kind}">{escape(text)}</p>' if kind else f"<p>{escape(text)}</p>"


def _table(header: list[str], rows: list[tuple[object, ...]], summary: str = "") -> str:
    table = f'<div class="rows">{html_table(header, rows, None)}</div>'
    is_folded = summary and (len(rows) > FOLDED_ROWS or len(table) > 200 * FOLDED_ROWS)
    return f"<details><summary>{escape(summary)}</summary>{table}</details>" if is_folded else table


def _figure(draw: Draw, description: str, size: tuple[float, float] = SIZE) -> str:
    svg = rendered(draw, "svg", size).decode()
    # Every figure names its groups alike, and a page may not repeat a name.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    svg = svg.replace("<svg", f'<svg role="img" aria-label="{escape(description)}"', 1)
    return f"<figure>{svg}</figure>"


def _amount(amount: float, base: float, rounding: str = ROUND_CEILING) -> str:
    """With its share of `base` where that means something."""
    if amount <= ROUNDING * abs(base) + 1e-100:
        return "nothing"
    short = Context(3, rounding).create_decimal
    share = f" ({short(100 * amount / abs(base)):g}%)" if amount < 10 * abs(base) else ""
    return figure(float(short(amount))) + share


def _between(gain: Bracket, base: float) -> str:
    least, most = _amount(gain.lower, base, ROUND_FLOOR), _amount(gain.upper, base)
    if least == "nothing":
        return most if most == least else f"at most {most}"
    return most if gain.upper - gain.lower < 1e-4 * gain.upper else f"from {least} to {most}"


def _verdict(found: Findings) -> str:
    gain, told, markov = found.gain_from_adapting, found.gain_from_knowing, found.markov
    rule = "the best rule found that never learns"
    amount = _between(gain, found.never_learning.value)
    if found.adapting_gains is None:
        return f"Whether adapting beats {rule} is undecided; it gains {amount}."
    if not found.adapting_gains:
        return f"Adapting gains nothing over {rule}."
    stake = found.context_known.upper - found.never_learning.lower
    won = dict.fromkeys(
        f"{percent}%"
        for percent in (floor(100 * gain.lower / stake), ceil(100 * (1 - told.lower / stake)))
    )
    return (
        f"Adapting gains {amount} over {rule}."
        f" That is {' to '.join(won)} of what knowing the context would gain."
        + " Whether it beats every rule that never learns is undecided."
        * (markov is None or markov.upper >= found.adapting)
    )


def _worth(found: Findings) -> Iterator[str]:
    solution, markov, never = found.solution, found.markov, found.never_learning
    optimum = interval(found.adapting, solution.upper)
    yield _text(
        f"The best policy that adapts to what it sees is worth {optimum}. {_verdict(found)}"
        f" Being told the context at the start would add"
        f" {_between(found.gain_from_knowing, found.adapting)} to the optimum,"
        " and no study of the contexts can be worth more."
    )
    if solution.stopped_by:
        yield _text(f"The search stopped at its {solution.stopped_by} limit; the bounds hold.")
    yield _figure(partial(figures.plot_worth, found), "The three values", (SIZE[0], 1.9))
    if markov is None:
        rule, value, proof = "the state", figure(never.value, 7), "the best rule found; checked"
    else:
        rule, value = "the step and the state", interval(markov.lower, markov.upper)
        proof = "lower bound checked" if markov.upper_rests_on else "checked"
    yield _table(
        ["", "acts on", "value", ""],
        [
            ("never learning", rule, value, proof),
            ("adapting", "all that it saw", optimum, "checked"),
            ("knowing the context", "the true context", interval(*found.context_known), "checked"),
        ],
    )


def _policy(found: Findings) -> Iterator[str]:
    small, policy = found.small, found.drawn
    whose = "given policy" if found.is_given else "best policy found"
    if policy is small.policy:
        yield _text(
            f"The {whose} has {small.original_nodes:,} nodes and earns"
            f" {figure(small.original.value)}. This one has {len(policy):,} and earns"
            f" {figure(small.lower)}. The checker proved the most that it gives up against"
            f" the best of all policies: {_amount(small.loss, small.upper)}."
        )
    else:
        yield _text(
            f"The given policy has {len(policy):,} nodes and earns"
            f" {figure(found.evaluation.value)} (checked)."
        )
    shown = len(drawn_nodes(policy))
    yield _text(
        "Start in the thick-edged box for the first state, and take the action in bold. Then follow"
        " the arrow to the box for the state that you see"
        + (
            ". Where several fit, the reward decides, as in the table."
            if policy.sees_rewards
            else "."
        )
        + f" The {shown} nodes nearest to the start are drawn." * (shown < len(policy)),
        "aside",
    )
    yield _figure(partial(plot_policy, policy), "The policy's graph", drawing_size(policy))
    yield _table(*policy.as_rows(), f"The {len(policy):,} nodes as a table")
    yield _figure(partial(figures.plot_value_against_size, small), "Value against size")


def _by_context(found: Findings) -> Iterator[str]:
    own, never = found.evaluation, found.never_learning
    yield _text(
        f"From here on, the policy is the {'given one' if found.is_given else 'best one found'}."
        f" It earns least, {figure(own.worst)}, in context “{own.worst_context}”."
        f" Over the poorest tenth of the prior it earns {figure(own.cvar('0.1'))} on average."
    )
    if own.unplanned:
        yield _text(f"With chance {own.unplanned:.3g} it meets something that it has no plan for.")
    height = (
        1.1 + 0.32 * len(own.weights) if len(own.weights) <= figures.NAMED_CONTEXTS else SIZE[1]
    )
    yield _figure(
        partial(figures.plot_by_context, found), "Value by context", (SIZE[0], max(height, 1.8))
    )
    yield _table(
        ["context", "weight", "never learning", "the policy", "knowing the context"],
        [
            (m, f"{float(own.weights[m]):.4g}", never.by_context[m], own.by_context[m], known)
            for m, known in found.known_by_context.items()
        ],
        f"All {len(own.weights):,} contexts as a table",
    )


def _settling(found: Findings) -> Iterator[str]:
    settling = found.settling
    steps = settling.steps_to(0.9)
    yield _text(
        f"On average the true context has {settling.mean[0]:.0%} of the posterior at the start,"
        f" and {settling.mean[-1]:.0%} by action {len(settling.mean) - 1}."
        + f" It reaches 90% with action {steps}." * bool(steps)
        + " A good policy stops telling contexts apart once they call for the same actions."
    )
    yield _figure(partial(figures.plot_settling, settling), "The posterior by step")
    yield _text(
        f"Estimated from {settling.episodes:,} simulated episodes; the mean's standard error is at"
        f" most {settling.standard_error.max():.1%}.",
        "aside",
    )


def _sensitivity(found: Findings) -> Iterator[str]:
    if len(found.model.contexts) == 1:
        yield _text("There is one context, so there is no prior to doubt.")
        return
    if not found.sensitivity:
        yield _text("No time was left for this; give a longer time limit.")
        return
    yield _text(
        "One context's weight varies, and the others keep their ratios. The distance between a"
        " solid line and its dashed one is the least that planning again would gain; the shaded"
        " band above it reaches the most."
        + f" These are {len(found.sensitivity)} of the contexts in which the policy is furthest"
        " from their own optimum." * (2 < len(found.sensitivity) < len(found.model.contexts))
    )
    yield _figure(partial(figures.plot_sensitivity, found.sensitivity), "Value against the prior")
    rows: list[tuple[object, ...]] = [
        (
            context,
            f"{at.weight:.1%}" + " (given)" * at.is_prior,
            at.value,
            interval(at.lower, at.upper),
        )
        for context, points in found.sensitivity.items()
        for at in points
    ]
    header = ["context", "weight", "the policy, unchanged", "planned for that prior (checked)"]
    yield _table(header, rows, "The same as a table")
