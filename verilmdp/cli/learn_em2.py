"""`verilmdp learn em2`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, learn, options
from verilmdp.io.outputs import Kind


@options.reads_models
def em2(
    model_file: inputs.Environment,
    contexts: learn.Contexts,
    episodes: learn.Budget,
    degree: Annotated[
        int | None, typer.Option(metavar="D", help="Of the moments; by default, what suffices.")
    ] = None,
    weights: options.Weights = None,
    grid: options.Grid = None,
    preset: learn.Preset = None,
    estimator: Annotated[
        str | None,
        typer.Option(
            metavar="likelihood|moments", help="Where the model comes from; the first by default."
        ),
    ] = None,
    schedule: Annotated[
        str | None,
        typer.Option(metavar="batched|paper|uniform", help="How to explore; batched by default."),
    ] = None,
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
    model, setting = inputs.environment(model_file, reading)
    outputs = {"--out": (out, Kind.POLICY), "--model-out": (model_out, Kind.MODEL)}
    options.require_outputs(outputs | {"--log": (log, Kind.LOG)}, getattr(model, "sources", ()))
    learn.require_json(model_out)
    learned = verilmdp.learn_em2(
        model,
        contexts,
        episodes,
        degree=degree,
        weights=options.listed(weights, contexts),
        grid=grid,
        preset=preset,
        estimator=estimator,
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
        **setting,
    )
    if model_out is not None:
        verilmdp.write_model(learned.model, model_out)
    details, count = learned.details, len(learned.details.match.moments)
    fields = {
        "estimator": details.estimator,
        "schedule": details.schedule,
        "degree": details.degree,
        "moments": count,
        "inside_box": details.is_inside,
        "exploration_bound": details.exploration_bound,
        "least_covered": [{"of": each, "episodes": n} for each, n in details.least_covered],
    }
    fit = "inside their confidence box" if details.is_inside else "NOT inside their confidence box"
    source = (
        "matches the moments alone"
        if details.estimator == "moments"
        else "maximises the likelihood"
    )
    lines = [
        ("Estimator", f"{details.estimator}: the model {source}"),
        ("Moments", f"{count:,} up to degree {details.degree}; the model lies {fit}"),
        ("Exploration", f"reached a bound of {details.exploration_bound:.3g}; least covered:"),
        *(
            ("", f"{n:,} episodes with {', '.join(map(repr, each))}")
            for each, n in details.least_covered
        ),
    ]
    learn.print_learned(learned, as_json, fields, lines, (out, model_out, log))
