"""Numbers and tables for people. Notebooks show results through these."""

from collections.abc import Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from html import escape

ROWS_SHOWN = 20


def figure(number: float, digits: int = 6) -> str:
    """With no exponent at everyday sizes."""
    return f"{number:,.0f}" if 10 ** (digits - 1) <= abs(number) < 1e15 else f"{number:,.{digits}g}"


def interval(lower: float, upper: float, digits: int = 7) -> str:
    """Rounded outward, so that it still holds."""
    low = Context(digits, ROUND_FLOOR).create_decimal(lower)
    high = Context(digits, ROUND_CEILING).create_decimal(upper)
    return f"{float(low):,.15g} to {float(high):,.15g}"


def html_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], most: int | None = ROWS_SHOWN
) -> str:
    """Every cell is shown as text."""

    def line(tag: str, cells: Sequence[object]) -> str:
        texts = (figure(cell) if isinstance(cell, float) else str(cell) for cell in cells)
        return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

    shown = list(rows)
    if most is not None and len(shown) > most:
        shown[most:] = [[f"and {len(shown) - most:,} more"]]
    head = f"<thead>{line('th', header)}</thead>" if header else ""
    return f"<table>{head}<tbody>{''.join(line('td', row) for row in shown)}</tbody></table>"
