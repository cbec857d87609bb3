"""The files that several commands read."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import verilmdp
from verilmdp.cli.options import Reading
from verilmdp.model.errors import InputError

if TYPE_CHECKING:
    from verilmdp import LMDP, Policy

_POLICY = "A certificate, a policy file or a policy's table."
_PROOF = re.compile(rb'"format"\s*:\s*"verilmdp-(plan|policy|sat|match|distance)/')

Environment = Annotated[
    Path,
    typer.Argument(metavar="MODEL", help="A model's file, or a Gymnasium id.", readable=False),
]
PolicyFile = Annotated[Path, typer.Argument(metavar="POLICY", help=_POLICY, readable=False)]
OptionalPolicy = Annotated[
    Path | None, typer.Argument(metavar="POLICY", help=_POLICY, readable=False)
]


def environment(name: Path, reading: Reading) -> tuple[LMDP | str, dict[str, Any]]:
    """A model; or a Gymnasium id, with the arguments that the model options stand for."""
    from verilmdp.model.options import for_environment
    from verilmdp.simulation.playing import is_registered

    if not is_registered(name):
        return verilmdp.read_model(name, **reading), {}
    for option in reading.keys() - {"horizon", "discount", "rewards"}:
        if reading[option]:
            raise InputError(f"{name} is a Gymnasium id, so it takes no `{option}`")
    return str(name), for_environment(reading)


@contextmanager
def in_order(first: Path) -> Iterator[None]:
    """If reading fails because two arguments were swapped, say that instead."""
    try:
        yield
    except InputError:
        head = b""
        if first.is_file():
            with suppress(OSError), first.open("rb") as file:
                head = file.read(200)
        if _PROOF.search(head):
            raise InputError(
                f"{first}: this is a certificate or a policy; name the file that it is about first"
            ) from None
        raise


def model_and_policy(model: Path, policy: Path, reading: Reading) -> tuple[LMDP, Policy]:
    with in_order(model):
        return verilmdp.read_model_and_policy(model, policy, **reading)


def model_and_any_policy(
    model: Path, policy: Path | None, reading: Reading
) -> tuple[LMDP, Policy | None]:
    if policy is None:
        return verilmdp.read_model(model, **reading), None
    return model_and_policy(model, policy, reading)
