"""`verilmdp convert`."""

from pathlib import Path
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import print_json, print_lines


@options.reads_models
def convert(
    model_file: options.ModelFile,
    out: Annotated[
        Path, typer.Argument(metavar="OUT", help="A .json, .csv, .pomdpx, .pomdp, .prism or .drn.")
    ],
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Write a model in another format, with the same optimum."""
    files, notes = verilmdp.convert(model_file, out, **reading)
    if as_json:
        written = list(map(str, files))
        print_json({"out": str(out), "files": written, "notes": notes, "assurance": "solver"})
    else:
        lines = [("Written to" * (at == 0), str(file)) for at, file in enumerate(files)]
        print_lines(lines + [("In it" * (at == 0), note) for at, note in enumerate(notes)])
