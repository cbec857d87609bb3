"""`verilmdp learn em2`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import learn, options
from verilmdp.io.outputs import Kind


@options.reads_models
def em2(
    model_file: options.ModelFile,
    contexts: learn.Contexts,
    episodes: learn.Budget,
    degree: Annotated[
        int | None, typer.Option(metavar="D", help="Of the moments; by default, what suffices.")
    ] = None,
    weights: options.Weights = None,
    grid: options.Grid = None,
    schedule: Annotated[
        str, typer.Option(metavar="batched|paper|uniform", help="How to explore.")
    ] = "batched",
    epsilon: Annotated[
        float | None, typer.Option(metavar="E", help="Stop at this exploration bound.")
    ] = None,
    iotas: Annotated[
        tuple[float, float, float] | None,
        typer.Option(metavar="MOMENTS MOVES START", help="The factors in the bonuses."),
    ] = None,
    confidence: options.Confidence = 0.95,
    test_episodes: learn.TestEpisodes = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    out: learn.Out = None,
    model_out: learn.ModelOut = None,
    log: Annotated[
        Path | None, options.output("csv", "Write the episodes that were played.")
    ] = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Learn a reward-mixing MDP by estimating and matching moments.

    A time limit or Ctrl-C still gives a policy. Exits 3 if no model of M contexts fits.
    """
    started = perf_counter()
    model = verilmdp.read_model(model_file, **reading)
    outputs = {"--out": (out, Kind.POLICY), "--model-out": (model_out, Kind.MODEL)}
    options.require_outputs(outputs | {"--log": (log, Kind.LOG)}, model.sources)
    learn.require_json(model_out)
    learned = verilmdp.learn_em2(
        model,
        contexts,
        episodes,
        degree=degree,
        weights=options.listed(weights, contexts),
        grid=grid,
        schedule=schedule,
        epsilon=epsilon,
        iotas=iotas,
        confidence=confidence,
        log=log,
        test_episodes=test_episodes,
        time_limit=options.time_left(time_limit, started),
        seed=seed,
        out=out,
        progress=None if quiet else learn.show_progress,
    )
    if model_out is not None:
        verilmdp.write_model(learned.model, model_out)
    details, count = learned.details, len(learned.details.match.moments)
    fields = {
        "degree": details.degree,
        "moments": count,
        "inside_box": details.is_inside,
        "exploration_bound": details.exploration_bound,
        "least_covered": [{"of": each, "episodes": n} for each, n in details.least_covered],
    }
    fit = "within all their tolerances, checked" if details.is_inside else "NOT within them all"
    lines = [
        ("Moments", f"{count:,} up to degree {details.degree}; the model is {fit}"),
        ("Exploration", f"reached a bound of {details.exploration_bound:.3g}; least covered:"),
        *(
            ("", f"{n:,} episodes with {', '.join(map(repr, each))}")
            for each, n in details.least_covered
        ),
    ]
    learn.print_learned(learned, as_json, fields, lines, (out, model_out, log))
