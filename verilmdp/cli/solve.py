"""`verilmdp solve`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import print_json, print_lines, show_progress, written
from verilmdp.io.outputs import Kind
from verilmdp.model.errors import InputError


@options.reads_models
def solve(
    model_file: options.ModelFile,
    gap: options.Gap = None,
    abs_gap: Annotated[
        float | None, typer.Option(metavar="X", min=0, help="Stop at this gap between bounds.")
    ] = None,
    method: Annotated[
        str, typer.Option(metavar="search|exact|short-memory|lp", help="How to plan.")
    ] = "search",
    policies: Annotated[
        str,
        typer.Option(
            metavar="history|markov", help="What a policy may use: all it saw, or step and state."
        ),
    ] = "history",
    objective: Annotated[
        str,
        typer.Option(metavar="mean|worst|regret", help="How the contexts' values are combined."),
    ] = "mean",
    window: Annotated[
        int | None, typer.Option(metavar="W", help="The step at which the context is decoded.")
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(metavar="LOSS", help="Choose a window that loses at most this value."),
    ] = None,
    max_decoding_error: Annotated[
        float | None, typer.Option(metavar="P", help="A constraint for --method lp.")
    ] = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    memory_limit: Annotated[
        float, typer.Option(metavar="MB", min=0, help="For the search and its proof.")
    ] = 1024,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, options.output("json", "Write the policy and its certificate.")
    ] = None,
    table: Annotated[
        Path | None, options.output("csv", "Write a Markov policy as a table.")
    ] = None,
    weights_table: Annotated[
        Path | None, options.output("csv", "Write the action by state and posterior weights.")
    ] = None,
    baselines: Annotated[
        bool, typer.Option(help="Also score the mean model's policy and passive management.")
    ] = True,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Find a plan, and prove bounds on its value and on the optimum.

    A time limit, the memory limit or Ctrl-C still gives a plan with bounds that hold.
    """
    started = perf_counter()
    from verilmdp.cli import answers
    from verilmdp.io.models.formats import read_model

    if table is not None and policies != "markov":
        raise InputError("--table is supported only with --policies markov")
    if weights_table is not None and (policies, objective) != ("history", "mean"):
        raise InputError(
            "--weights-table is supported only with --policies history and --objective mean"
        )
    opened = perf_counter()
    model = read_model(model_file, **reading)
    read = perf_counter() - opened
    outputs = {
        "--table": (table, Kind.MARKOV_TABLE),
        "--out": (out, Kind.PLAN),
        "--weights-table": (weights_table, Kind.WEIGHTS_TABLE),
    }
    options.require_outputs(outputs, model.sources)
    if weights_table is not None:
        from verilmdp.policies.tracking import table_resolution

        table_resolution(model)
    solution = verilmdp.solve(
        model,
        gap=gap,
        abs_gap=abs_gap,
        method=method,
        policies=policies,
        objective=objective,
        window=window,
        epsilon=epsilon,
        max_decoding_error=max_decoding_error,
        time_limit=options.time_left(time_limit, started),
        memory_limit=memory_limit,
        baselines=baselines,
        seed=seed,
        out=out,
        progress=None if quiet else show_progress,
    )
    if table is not None and isinstance(solution.details, verilmdp.MarkovDetails):
        verilmdp.write_markov_table(solution.details.table, table)
    if weights_table is not None:
        verilmdp.write_weights_table(verilmdp.tracking_policy(model, solution), weights_table)
    if as_json:
        print_json(answers.as_json(solution, read))
    else:
        print_lines([*answers.as_lines(model, solution), *written(out, table, weights_table)])
