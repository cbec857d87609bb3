"""`verilmdp inspect`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.output import model_line, print_json, print_lines, written
from verilmdp.io.outputs import Kind

if TYPE_CHECKING:
    from verilmdp import Inspection
    from verilmdp.diagnostics.two_policies import PolicySeparation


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
    planner_seconds: Annotated[
        float, typer.Option(metavar="S", min=0, help="To find an optimal policy; 0 for none.")
    ] = 2,
    out: Annotated[
        Path | None, options.output("json", "Write the policy of Proposition E.13, if it applies.")
    ] = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Say how well a model's contexts can be told apart."""
    model, given = inputs.model_and_any_policy(model_file, policy, reading)
    options.require_outputs(
        {"--out": (out, Kind.POLICY)}, [*model.sources, *([policy.resolve()] if policy else [])]
    )
    found = verilmdp.inspect(
        model,
        policy=given,
        steps=steps,
        window=window,
        epsilon=epsilon,
        planner_seconds=planner_seconds,
    )
    if out is not None and found.restart is not None:
        verilmdp.write_policy(found.restart.policy, out)
    if not as_json:
        print_lines(
            [
                model_line(model),
                *_lines(found, given is not None),
                *written(out if found.restart else None),
            ]
        )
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
            "curve": _listed(found.curve),
            "optimal_policy": _separation(found.optimal_policy),
            "optimal_gap": found.optimal_gap,
            "given_policy": _separation(found.given_policy),
            "restart": found.restart and {**found.restart._asdict(), "policy": out and str(out)},
            "revealing": found.revealing and found.revealing._asdict(),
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


def _listed(curve: list[float]) -> list[float | str]:
    return [value if value < math.inf else "inf" for value in curve]


def _separation(tested: PolicySeparation | None) -> object:
    return tested and {"curve": _listed(tested.curve), "window": tested.window}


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
