"""How answers are printed."""

import json
import logging
import os
import re
import signal
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from fractions import Fraction
    from pathlib import Path

    from verilmdp import LMDP, Progress
    from verilmdp.model.options import Criterion


class _Inputs(logging.Handler):
    """Collects the side files and sheets that the readers use, for the answer to name."""

    def __init__(self) -> None:
        super().__init__()
        self.names: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.names.append(record.getMessage())

    def taken(self) -> list[str]:
        names, self.names = self.names, []
        return list(dict.fromkeys(names))


_inputs = _Inputs()


@contextmanager
def naming_inputs() -> Iterator[None]:
    log = logging.getLogger("verilmdp.inputs")
    log.propagate = False
    log.setLevel(logging.INFO)
    log.addHandler(_inputs)
    try:
        yield
    finally:
        log.propagate = True
        log.setLevel(logging.NOTSET)
        log.removeHandler(_inputs)
        _inputs.taken()


def _is_delivered(text: str, stream: TextIO) -> bool:
    """Once a pipe is closed, nobody wants the rest of it."""
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def say(text: str = "") -> None:
    _is_delivered(text, sys.stdout)


def tell(progress: str) -> None:
    """A closed pipe ends the work as SIGTERM does, with what it has found."""
    if not _is_delivered(progress, sys.stderr):
        signal.raise_signal(signal.SIGTERM)


def as_flags(message: str) -> str:
    """The library's messages name its arguments, as `memory_limit=8`; a command has flags."""

    def flag(found: re.Match[str]) -> str:
        name, value = found[1].replace("_", "-"), found[2] or "True"
        if name == "columns":
            return "--column " + value[1:-1].replace(": ", "=", 1)
        word = re.fullmatch(r"'([a-z-]+)'", value) if name not in ("ignore", "sheet") else None
        return f"--{name}" + f" {word[1] if word else value}" * (value != "True")

    return re.sub(r"`([a-z_]+)(?:=([^`]+))?`", flag, message)


class Notices(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return f"notice: {as_flags(record.getMessage())}"


def tell_error(message: str) -> None:
    _is_delivered(f"error: {as_flags(message)}", sys.stderr)


def json_text(answer: dict[str, object]) -> str:
    """Fractions become strings such as "217/218"."""
    from verilmdp.model.numbers import as_fraction_text

    return json.dumps(answer, allow_nan=False, default=as_fraction_text)


def print_json(answer: dict[str, object]) -> None:
    inputs = _inputs.taken()
    say(json_text(answer | {"inputs": inputs} if inputs else answer))


def print_lines(lines: Iterable[tuple[str, str]]) -> None:
    inputs = [("Read from" * (at == 0), name) for at, name in enumerate(_inputs.taken())]
    for heading, text in [*lines, *inputs]:
        say(f"{heading + ':' * bool(heading):13} {text}")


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
    tell(f"{progress.seconds:7.2f} s  {bounds}")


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
