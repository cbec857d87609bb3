"""Derive the answers of the catalogue, or of your own folder, by independent routes.

python3 scripts/run.py python scripts/certify_instances.py [FOLDER]
"""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli.options import Json, reads_models
from verilmdp.cli.output import print_json
from verilmdp.io.models.formats import Reading
from verilmdp.testing import table
from verilmdp.testing.certifying import GAP, ROUTE_SECONDS

app = typer.Typer(rich_markup_mode=None, pretty_exceptions_enable=False, add_completion=False)


@app.command()
@reads_models
def main(
    *,
    folder: Annotated[Path | None, typer.Argument(help="By default, the catalogue.")] = None,
    only: Annotated[str, typer.Option(metavar="PATTERN", help="Such as 'stories/*'.")] = "*",
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Files that are no instances.")
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Store the answers and certificates that are missing.")
    ] = False,
    gap: Annotated[
        float, typer.Option(metavar="REL", help="Bounds this close confirm an optimum.")
    ] = GAP,
    route_seconds: Annotated[float, typer.Option(metavar="S", help="For each.")] = ROUTE_SECONDS,
    reading: Reading,
    contexts: Annotated[
        int | None, typer.Option(metavar="M", help="To match moments with; 2 by default.")
    ] = None,
    json: Json = False,
) -> None:
    """Derive each answer by at least two routes, and check it against all that is stored.

    The options from --horizon to --contexts are for files that catalogue.json does not list.
    Exit status: 0 all agree, 1 a difference, 2 bad input, 3 fewer than two routes answered.
    """
    header = [table.HEADER]

    def show(result: verilmdp.Certification) -> None:
        print(*header, *table.lines(result), sep="\n", flush=True)
        header.clear()

    results = verilmdp.certify_instances(
        folder,
        only=only,
        ignore=ignore or (),
        options={
            **{key: value for key, value in reading.items() if value != {}},
            "contexts": contexts,
        },
        gap=gap,
        route_seconds=route_seconds,
        record=record,
        progress=None if json else show,
    )
    status = table.exit_status(results)
    if json:
        print_json({"agree": status == 0, "instances": list(map(table.as_json, results))})
    else:
        print(table.summary(results))
    raise typer.Exit(status)


if __name__ == "__main__":
    logging.basicConfig(format="notice: %(message)s")
    try:
        app()
    except verilmdp.InputError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
