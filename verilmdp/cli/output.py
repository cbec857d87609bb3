"""How answers are printed."""

import json
import sys
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fractions import Fraction
    from pathlib import Path

    from verilmdp import LMDP, Progress
    from verilmdp.model.options import Criterion


def json_text(answer: dict[str, object]) -> str:
    """Fractions become strings such as "217/218"."""
    from verilmdp.model.numbers import as_fraction_text

    return json.dumps(answer, allow_nan=False, default=as_fraction_text)


def print_json(answer: dict[str, object]) -> None:
    print(json_text(answer))


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    for heading, text in lines:
        print(f"{heading + ':' * bool(heading):13} {text}")


def model_line(model: LMDP) -> tuple[str, str]:
    return "Model", f"{model.sizes}; {model.criterion}"


def written(*files: Path | None) -> list[tuple[str, str]]:
    return [("Written to", str(file)) for file in files if file is not None]


def certificate_lines(out: Path | None, has_proof: bool) -> list[tuple[str, str]]:
    if out is None or has_proof:
        return written(out)
    return [("Not written", f"{out}, as there is no certificate")]


def show_progress(progress: Progress) -> None:
    bounds = bracket(progress.lower, progress.upper)
    print(f"{progress.seconds:7.2f} s  {bounds}", file=sys.stderr, flush=True)


def proof_fields(criterion: Criterion, objective: str, exact: Fraction | None) -> dict[str, object]:
    return {"exact": exact, "criterion": {"objective": objective, **criterion.as_json()}}


def bracket(lower: float, upper: float) -> str:
    """The bounds for a person: rounded outward, with enough digits to tell them apart."""
    size = max(abs(lower), abs(upper))
    digits = 3 + Decimal(size).adjusted() - Decimal(upper - lower).adjusted()
    digits = min(max(digits, 7), 13)
    ends = (
        Context(digits, rounding).create_decimal(bound)
        for bound, rounding in ((lower, ROUND_FLOOR), (upper, ROUND_CEILING))
    )
    text = " .. ".join(f"{end:g}" for end in ends)
    # Around 0, or when only rounding is left, a relative gap says nothing.
    is_telling = not lower <= 0 <= upper and upper - lower > 1e-10 * size
    return f"{text} (gap {100 * (upper - lower) / size:.2g}%)" if is_telling else text
