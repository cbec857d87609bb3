"""The report as HTML. The templates escape all text, and figures are inline SVG."""

import re
from collections.abc import Callable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from functools import partial

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from verilmdp.model.display import figure, html_table, interval
from verilmdp.policies.advice import Bracket
from verilmdp.reporting import drawing, figures
from verilmdp.reporting.canvas import SIZE, rendered
from verilmdp.reporting.findings import ROUNDING, Findings


def document(body: str, title: str) -> str:
    return _TEMPLATES.get_template("document.html").render(body=Markup(body), title=title)


def article(found: Findings, title: str) -> str:
    html = _TEMPLATES.get_template("article.html").render(found=found, title=title)
    # A paragraph on one line can be searched for.
    return re.sub(r"(?s)<p[ >].*?</p>", lambda paragraph: paragraph[0].replace("\n", " "), html)


def _picture(
    plot: Callable[..., object],
    subject: object,
    label: str,
    size: tuple[float, float] = SIZE,
    **options: object,
) -> Markup:
    svg = rendered(partial(plot, subject, **options), "svg", size).decode()
    # Every figure names its groups alike, and a page may not repeat a name.
    svg = re.sub(r'<g id="[^"]*"', "<g", svg.partition("<svg")[2])
    return Markup('<figure><svg role="img" aria-label="{}"{}</figure>').format(label, Markup(svg))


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


_TEMPLATES = Environment(
    loader=PackageLoader("verilmdp.reporting"),
    autoescape=True,
    extensions=["jinja2.ext.do"],
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters |= {"number": figure, "spec": format}
_TEMPLATES.globals |= {
    "amount": _amount,
    "between": _between,
    "drawing": drawing,
    "figures": figures,
    "html_table": html_table,
    "interval": interval,
    "picture": _picture,
    "width": SIZE[0],
    "height": SIZE[1],
}
