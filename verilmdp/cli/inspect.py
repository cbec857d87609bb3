"""`verilmdp inspect`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.output import model_line, print_json, print_lines

if TYPE_CHECKING:
    from verilmdp import Inspection


@options.reads_models
def inspect(
    model_file: options.ModelFile,
    policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Take the curve and the error for this policy."),
    ] = None,
    steps: Annotated[int | None, typer.Option(metavar="N", help="The length of the curve.")] = None,
    window: Annotated[
        int | None, typer.Option(metavar="W", help="Where to take the decoding error.")
    ] = None,
    epsilon: Annotated[
        float, typer.Option(metavar="P", help="The decoding error that is wanted.")
    ] = 0.01,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Say how well a model's contexts can be told apart."""
    model, given = inputs.model_and_any_policy(model_file, policy, reading)
    found = verilmdp.inspect(model, policy=given, steps=steps, window=window, epsilon=epsilon)
    if not as_json:
        print_lines([model_line(model), *_lines(found, given is not None)])
        return
    delta, *place = found.separation
    print_json(
        {
            "separation": delta,
            "separation_at": place[0]
            and dict(zip(("contexts", "state", "action"), place, strict=True)),
            "decodable_in": found.decodability.steps,
            "witness": found.decodability.contexts
            and {"contexts": found.decodability.contexts, "trajectory": found.decodability.witness},
            "rank": found.rank,
            "curve": [value if value < math.inf else "inf" for value in found.curve],
            "decoding_error": {
                **found.decoding_error._asdict(),
                "bound": found.decoding_error_bound,
            },
            "epsilon": found.epsilon,
            "window_needed": found.window_needed,
            "horizon_needed": found.horizon_needed,
            "conclusions": found.conclusions,
            "criterion": model.criterion.as_json(),
            "assurance": "solver",
        }
    )


def _lines(found: Inspection, has_policy: bool) -> Iterator[tuple[str, str]]:
    delta, pair, state, action = found.separation
    place = f", for {pair[0]!r} and {pair[1]!r} in state {state!r} under {action!r}" if pair else ""
    yield "Separation", f"{delta}{place}"
    steps, pair, witness = found.decodability
    yield "Decodable", "never" if steps is None else f"in {steps} state{'s' * (steps > 1)}"
    if pair:
        shown = " > ".join(map(repr, witness[:15])) + " ..." * (steps is None or len(witness) > 15)
        yield "", f"both {pair[0]!r} and {pair[1]!r} allow the states and actions {shown}"
    yield "Rank", str(found.rank)
    yield (
        "Curve",
        " ".join(f"{value:.3g}" for value in found.curve)
        + (" (this policy)" if has_policy else " (all policies)"),
    )
    window, least, most = found.decoding_error
    error = f"{most:.4g}" if has_policy else f"{least:.4g} to {most:.4g}, by policy"
    yield (
        "Decoding",
        f"error at window {window}: {error}; its bound is {found.decoding_error_bound:.4g}",
    )
    for number, conclusion in enumerate(found.conclusions):
        yield "So" * (number == 0), conclusion
