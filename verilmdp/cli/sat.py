"""`verilmdp sat`."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import bracket, certificate_lines, print_json, print_lines, written
from verilmdp.io.outputs import Kind

if TYPE_CHECKING:
    from verilmdp import RoundTrip


def sat(
    file: options.FormulaFile,
    width: options.Width = 1,
    delta: Annotated[
        str | None, typer.Option(metavar="D", help="Also test the D-separated version.")
    ] = None,
    family: options.WithFamily = False,
    routes: Annotated[
        str, typer.Option(metavar="LIST", help="Which routes to run.")
    ] = "formula,encoding,planner",
    planner_seconds: Annotated[
        float, typer.Option(metavar="S", min=0, help="After this the planner gives bounds only.")
    ] = 5,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, options.output("json", "Write the assignment and any DRUP proof.")
    ] = None,
    drat: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the solver's proof, for drat-trim.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Solve a formula directly and as a latent MDP, and compare.

    Exits 1 if the routes disagree, and 3 if none decided the value.
    """
    started = perf_counter()

    formula = verilmdp.read_dimacs(file)
    options.require_outputs(
        {"--out": (out, Kind.SAT), "--drat": (drat, Kind.DRAT)}, [file.resolve()]
    )
    trip = verilmdp.round_trip(
        formula,
        width=width,
        delta=delta,
        family=family,
        routes=[name.strip() for name in routes.split(",")],
        planner_seconds=planner_seconds,
        time_limit=options.time_left(time_limit, started),
        seed=seed,
        out=out,
        drat=drat,
    )
    if as_json:
        print_json(
            {
                "satisfiable": trip.satisfiable,
                "value": trip.value,
                "agree": trip.agree,
                "assurance": trip.assurance,
                "routes": {
                    name: {**vars(r), "value": r.value} for name, r in trip.routes.items() if r.ran
                },
                "not_run": {name: r.note for name, r in trip.routes.items() if not r.ran},
                "disagreements": trip.disagreements,
                "separated": trip.separated and trip.separated._asdict(),
            }
        )
    else:
        print_lines(
            [
                ("Formula", f"{formula.variables} variables, {len(formula.clauses)} clauses"),
                *_lines(trip),
                *certificate_lines(out, trip.certificate is not None),
                *written(drat if trip.satisfiable is False else None),
            ]
        )
    if not trip.agree or trip.value is None:
        raise typer.Exit(3 if trip.agree else 1)


def _lines(trip: RoundTrip) -> Iterator[tuple[str, str]]:
    verdict = {True: "satisfiable", False: "unsatisfiable", None: "undecided"}[trip.satisfiable]
    yield "Verdict", verdict if trip.agree else "THE ROUTES DISAGREE"
    if trip.value is not None:
        yield "Value", f"{trip.value} (the best share of the clauses), {trip.assurance}"
    for name, route in trip.routes.items():
        found = f"{route.span} in {route.seconds:.2f} s" if route.ran else "did not run"
        yield f"By {name}", found + (f"; {route.note}" if route.note else "")
    if found_apart := trip.separated:
        statement, delta, least, most, lower, upper, replayed, outcome, source = found_apart
        yield "Separated", f"by exactly {delta}; its optimum is {bracket(lower, upper)}, checked"
        if source == "proof" and trip.satisfiable is False:
            yield "", "the upper bound follows from the model's numbers and the formula's proof"
        yield "", f"the best assignment earns {replayed:.7g} there"
        yield "", f"{statement} puts it from {float(least):.7g} to {float(most):.7g}: {outcome}"
    for disagreement in trip.disagreements:
        yield "Conflict", disagreement
