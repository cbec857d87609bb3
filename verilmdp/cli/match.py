"""`verilmdp match`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import certificate_lines, print_json, print_lines
from verilmdp.io.outputs import Kind
from verilmdp.model.errors import InputError


def _flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def match(
    moments_file: Annotated[
        Path, typer.Argument(metavar="MOMENTS", help="A .json file of moments.", readable=False)
    ],
    contexts: Annotated[int, typer.Option(metavar="M", help="The most that the model may have.")],
    grid: options.Grid = None,
    weight_grid: Annotated[
        int | None, typer.Option(metavar="Q", help="Weights are multiples of 1/Q.")
    ] = None,
    weights: options.Weights = None,
    tolerance: Annotated[
        str, typer.Option(metavar="T", help="Raise every narrower tolerance to this.")
    ] = "0",
    engine: Annotated[str, typer.Option(metavar="auto|cpsat|milp", help="How to search.")] = "auto",
    fewest: Annotated[bool, _flag("--fewest", "Find the fewest contexts, up to M.")] = False,
    least_tolerance: Annotated[
        bool, _flag("--least-tolerance", "Find the least --tolerance that has a model.")
    ] = False,
    every: Annotated[bool, _flag("--all", "List every model on the grid.")] = False,
    twins: Annotated[
        bool, _flag("--twins", "Find two models that fit, and differ one degree higher.")
    ] = False,
    gap: Annotated[float, typer.Option(metavar="REL", help="For --least-tolerance.")] = 0.01,
    most: Annotated[int, typer.Option(metavar="N", help="For --all: stop at this many.")] = 1000,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write the encoding: .pbtxt (CP-SAT) or .mps."),
    ] = None,
    time_limit: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="For the whole command.")
    ] = 20,
    seed: options.Seed = 0,
    out: Annotated[Path | None, options.output("json", "Write the certificate.")] = None,
    as_json: options.Json = False,
) -> None:
    """Find a mixture with these moments, or prove that none exists. Exits 3 if undecided."""
    started = perf_counter()
    from verilmdp.cli import match_answers as answers

    modes = {"--fewest": fewest, "--least-tolerance": least_tolerance, "--all": every}
    modes |= {"--twins": twins, "--export": export is not None}
    unsupported = {
        "--fewest": {"--weights": weights is not None},
        "--least-tolerance": {"--tolerance": tolerance != "0"},
        "--all": {"--engine": engine != "auto"},
        "--twins": {"--engine": engine != "auto"},
        "--export": {"--out": out is not None},
    }
    for mode in filter(modes.get, modes):
        for other, is_given in {**modes, mode: False, **unsupported[mode]}.items():
            if is_given:
                raise InputError(f"{mode} is not supported together with {other}")
    outputs = {"--out": (out, Kind.MATCH), "--export": (export, Kind.ENCODING)}
    options.require_outputs(outputs, [moments_file.resolve()])
    moments = verilmdp.read_moments(moments_file)
    grids: dict[str, Any] = {"grid": grid, "weight_grid": weight_grid}
    shape = {**grids, "weights": options.listed(weights, contexts)}
    run: dict[str, Any] = {"time_limit": options.time_left(time_limit, started), "out": out}
    if export is not None:
        written = verilmdp.export_encoding(moments, contexts, export, **shape, tolerance=tolerance)
        answer = answers.of_export(export, written)
    elif every:
        census = verilmdp.all_models(
            moments, contexts, **shape, tolerance=tolerance, most=most, **run
        )
        answer = answers.of_census(census)
    elif twins:
        pair = verilmdp.twins(moments, contexts, **shape, tolerance=tolerance, seed=seed, **run)
        answer = answers.of_twins(*pair)
    else:
        run |= {"engine": engine, "seed": seed}
        if fewest:
            counts = verilmdp.fewest_contexts(
                moments, contexts, **grids, tolerance=tolerance, **run
            )
            answer = answers.of_fewest(counts)
        elif least_tolerance:
            widths = verilmdp.least_tolerance(moments, contexts, **shape, gap=gap, **run)
            answer = answers.of_least_tolerance(widths)
        else:
            result = verilmdp.match(moments, contexts, **shape, tolerance=tolerance, **run)
            answer = answers.of_match(result)
    if as_json:
        print_json(answer.fields)
    else:
        stored = certificate_lines(out, answer.has_proof)
        print_lines([("Moments", moments.sizes), *answer.lines, *stored])
    if answer.fields.get("status") == "unknown":
        raise typer.Exit(3)
