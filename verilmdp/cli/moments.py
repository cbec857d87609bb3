"""`verilmdp moments`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import print_json, print_lines
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.model.errors import InputError, located


@options.reads_models
def moments(
    out: Annotated[Path, options.output("json", "Where to write the moments.")],
    model_file: Annotated[
        Path | None, typer.Argument(metavar="MODEL", help="A reward-mixing MDP.", readable=False)
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Estimate from an episode log instead.")
    ] = None,
    degree: Annotated[int | None, typer.Option(metavar="D", help="The highest degree.")] = None,
    contexts: Annotated[
        int | None, typer.Option(metavar="M", help="Use the degree that suffices for M contexts.")
    ] = None,
    repeats: Annotated[bool, typer.Option(help="Whether a model's items may repeat.")] = True,
    minimal: Annotated[
        bool, typer.Option("--minimal", help="Leave out a model's first outcome.")
    ] = False,
    confidence: options.Confidence = 0.95,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Compute the moments of rewards, from a model or from a log."""
    if (model_file is None) == (log is None):
        raise InputError("give either a MODEL or --log FILE")
    if degree is not None and contexts is not None:
        raise InputError("give --degree or --contexts, not both")
    if model_file is not None:
        model = verilmdp.read_model(model_file, **reading)
        require_writable(out, Kind.MOMENTS, model.sources)
        if degree is None:
            count = len(model.contexts) if contexts is None else contexts
            degree = verilmdp.sufficient_degree(count, model.criterion.horizon)
        with located(model_file):
            found = verilmdp.exact_moments(model, degree, repeats=repeats, minimal=minimal)
    elif log is not None:
        if degree is None and contexts is None:
            raise InputError("a log needs --degree or --contexts")
        if minimal or not repeats:
            raise InputError("--minimal and --no-repeats are supported only with a MODEL")
        table = options.for_tables(reading)
        for name in (name for name in reading if reading[name] and name not in table):
            logging.getLogger(__name__).warning("--%s has no effect on a log", name)
        require_writable(out, Kind.MOMENTS, [log.resolve()])
        degree = verilmdp.sufficient_degree(contexts or 0) if degree is None else degree
        episodes = verilmdp.read_log(log, **table)
        found = verilmdp.estimate_moments(episodes, degree, confidence=confidence)
    verilmdp.write_moments(found, out)
    if as_json:
        sizes = {"moments": len(found), "items": len(found.items), "degree": found.degree}
        print_json({**sizes, "assurance": "solver" if log is None else "statistical"})
    else:
        kind = (
            "exact" if log is None else f"all within their tolerances with confidence {confidence}"
        )
        print_lines([("Moments", found.sizes), ("Values", kind), ("Written to", str(out))])
