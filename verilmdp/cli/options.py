"""Options that mean the same in every command."""

import logging
import math
import os
import sys
import threading
from collections.abc import Callable, Collection, Mapping
from functools import wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from verilmdp.io.outputs import Kind, require_writable
from verilmdp.model.errors import InputError, shown

_FORMATS = {"csv", "gz", "html", "json", "parquet", "pdf", "png", "svg", "xls", "xlsx"}

log = logging.getLogger(__name__)

ModelFile = Annotated[
    Path,
    typer.Argument(
        metavar="MODEL",
        help="A .json, .csv, .xlsx, .pomdpx, .pomdp, .prism or .drn model.",
        readable=False,
    ),
]
FormulaFile = Annotated[
    Path,
    typer.Argument(metavar="FILE.cnf", help="DIMACS; may be .xz, .gz or .bz2.", readable=False),
]
Horizon = Annotated[
    str | None, typer.Option(metavar="H|inf", help="The number of steps, instead of the file's.")
]
Discount = Annotated[
    str | None, typer.Option(metavar="G", help="The discount, instead of the file's.")
]
Rewards = Annotated[
    str | None, typer.Option(metavar="observed|hidden", help="Whether the agent sees each reward.")
]
Initial = Annotated[
    str | None,
    typer.Option(metavar="FILE|uniform", help="A table of start states and probabilities."),
]
Sheets = Annotated[
    list[str] | None, typer.Option("--sheet", metavar="NAME", help="A workbook's sheet to read.")
]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="ROLE=HEADING", help="What a table's column stands for."),
]
Ignore = Annotated[
    list[str] | None, typer.Option(metavar="HEADING", help="A table's column to leave out.")
]
Normalize = Annotated[
    bool, typer.Option("--normalize", help="Divide each distribution by its sum, whatever it is.")
]
Reach = Annotated[
    str | None, typer.Option(metavar="LABEL", help="Ask for the probability of reaching it.")
]
Avoid = Annotated[
    str | None, typer.Option(metavar="LABEL", help="With --reach: what must not come first.")
]
Until = Annotated[str | None, typer.Option(metavar="LABEL", help="Ask for the total until there.")]
Minimize = Annotated[
    bool | None, typer.Option("--minimize/--maximize", help="Ask for the least, or for the most.")
]
Hidden = Annotated[
    list[str] | None, typer.Option(metavar="NAME=LO..HI", help="A PRISM constant that is hidden.")
]
Const = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A PRISM constant that is fixed.")
]
RewardModel = Annotated[
    str | None, typer.Option(metavar="NAME", help="Which of a PRISM model's rewards count.")
]
Seed = Annotated[
    int, typer.Option(metavar="N", help="For random numbers, if the command draws any.")
]
TimeLimit = Annotated[
    float | None, typer.Option(metavar="SECONDS", min=0, help="For the whole command.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Quiet = Annotated[bool, typer.Option("--quiet", help="Show no progress.")]
Gap = Annotated[
    float | None,
    typer.Option(
        metavar="REL",
        min=0,
        help="Stop at this relative gap between bounds; by default, when the decision is settled.",
    ),
]
Width = Annotated[int, typer.Option(metavar="W", help="How many variables an action sets.")]
WithFamily = Annotated[bool, typer.Option("--family", help="Separate it as in Theorem 5.5.")]

Grid = Annotated[int | None, typer.Option(metavar="P", help="Probabilities are multiples of 1/P.")]
Weights = Annotated[
    str | None, typer.Option(metavar="W,W,...|equal", help="The contexts' weights, if known.")
]
Confidence = Annotated[
    float, typer.Option(metavar="P", help="The probability that all intervals hold together.")
]


_READING = {
    "horizon": (Horizon, None),
    "discount": (Discount, None),
    "rewards": (Rewards, None),
    "initial": (Initial, None),
    "normalize": (Normalize, False),
    "reach": (Reach, None),
    "avoid": (Avoid, None),
    "until": (Until, None),
    "minimize": (Minimize, None),
    "hidden": (Hidden, None),
    "const": (Const, None),
    "reward_model": (RewardModel, None),
}
_PAIRS = {
    "columns": "--column: expected ROLE=HEADING, once a role",
    "hidden": "--hidden: expected NAME=LO..HI, once a name",
    "const": "--const: expected NAME=VALUE, once a name",
}
_TABLES = {"sheet": (Sheets, None), "columns": (Columns, None), "ignore": (Ignore, None)}
Reading = dict[str, Any]
AS_SAVED: Reading = {}


def parameters_of(function: Callable[..., object]) -> Mapping[str, Parameter]:
    return signature(function).parameters


def offering[Result](
    parameters: Mapping[str, Parameter], command: Callable[..., Result]
) -> Callable[..., Result]:
    """Make Typer offer these parameters for a command that takes any keywords."""
    named = [each.replace(kind=Parameter.KEYWORD_ONLY) for each in parameters.values()]
    command.__signature__ = Signature(named)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in named}
    return command


def reads_models[Result](command: Callable[..., Result]) -> Callable[..., Result]:
    """Offer the options for reading a model, and pass them on as the command's `reading`."""
    return _reading(command, _READING | _TABLES)


def reads_tables[Result](command: Callable[..., Result]) -> Callable[..., Result]:
    """The same with the options for tables alone."""
    return _reading(command, _TABLES)


def _reading[Result](
    command: Callable[..., Result], offered: Mapping[str, tuple[Any, Any]]
) -> Callable[..., Result]:
    @wraps(command)
    def with_reading(**given: Any) -> Result:
        reading = {name: given.pop(name) for name in offered}
        pairs = {key: _paired(reading[key] or [], _PAIRS[key]) for key in _PAIRS.keys() & reading}
        return command(reading=reading | pairs, **given)

    parameters = {}
    for parameter in parameters_of(command).values():
        if parameter.name != "reading":
            parameters[parameter.name] = parameter
            continue
        for name, (kind, default) in offered.items():
            parameters[name] = parameter.replace(name=name, annotation=kind, default=default)
    return offering(parameters, with_reading)


def _paired(pairs: list[str], expected: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for pair in pairs:
        name, _, value = pair.partition("=")
        if not value or values.setdefault(name, value) != value:
            raise InputError(f"{expected}, found {shown(pair)}")
    return values


def for_tables(reading: Reading) -> Reading:
    return {name: reading[name] for name in _TABLES}


def output(kind: str, text: str) -> Any:
    """An option for a file that is always of one kind, whatever its name promises."""

    def note_kind(path: Path | None) -> Path | None:
        if path is not None and path.suffix[1:].casefold() in _FORMATS - {kind}:
            log.warning("%s: this is written as %s, whatever its name", path, kind.upper())
        return path

    return typer.Option(metavar=f"FILE.{kind}", help=text, callback=note_kind)


def require_outputs(
    outputs: Mapping[str, tuple[Path | None, Kind]], inputs: Collection[Path]
) -> None:
    """Refuse the files that these options name before the work is done, if they are hopeless."""
    taken: dict[Path, str] = {}
    for option, (path, kind) in outputs.items():
        if path is not None:
            require_writable(path, kind, inputs)
            if (other := taken.setdefault(path.resolve(), option)) != option:
                raise InputError(f"{path}: {other} and {option} need different files")


def listed(weights: str | None, contexts: int) -> list[str] | None:
    if weights is not None and weights.casefold() == "equal":
        return [f"1/{contexts}"] * min(contexts, 10_000)
    return None if weights is None else weights.replace(",", " ").split()


def _give_up_after(context: typer.Context, seconds: float | None) -> float | None:
    """For commands that have no partial answer. Files are written whole, so none is harmed."""

    def give_up() -> None:
        print("error: undecided within the time limit", file=sys.stderr, flush=True)
        os._exit(3)

    if seconds is not None and seconds != math.inf:
        if seconds > 1e9:
            raise InputError(f"--time-limit may be at most 1e9 seconds, found {seconds:g}")
        timer = threading.Timer(seconds, give_up)
        timer.daemon = True
        timer.start()
        context.call_on_close(timer.cancel)
    return seconds


HardTimeLimit = Annotated[
    float | None,
    typer.Option(
        metavar="SECONDS", min=0, callback=_give_up_after, help="Give up then, with exit status 3."
    ),
]


def time_left(limit: float | None, started: float) -> float | None:
    return limit and max(limit - (perf_counter() - started), 0)
