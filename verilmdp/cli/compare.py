"""`verilmdp compare`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import bracket, print_json, print_lines, show_progress, written


@options.reads_models
def compare(
    first: options.ModelFile,
    second: Annotated[
        Path, typer.Argument(metavar="OTHER", help="The model to compare it with.", readable=False)
    ],
    last_state: Annotated[
        bool, typer.Option(help="Whether the state after the last action is seen.")
    ] = True,
    exact: Annotated[
        bool, typer.Option("--exact", help="Find the total variation as a fraction.")
    ] = False,
    gap: Annotated[
        float, typer.Option(metavar="REL", min=0, help="Stop at this relative gap between bounds.")
    ] = 0.001,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, options.output("json", "Write the certificate for the bounds.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Say how well any policy can tell two models apart."""
    started = perf_counter()
    from verilmdp.model.numbers import as_fraction_text

    ours, theirs = (verilmdp.read_model(file, **reading) for file in (first, second))
    found = verilmdp.compare(
        ours,
        theirs,
        last_state=last_state,
        exact=exact,
        gap=gap,
        time_limit=options.time_left(time_limit, started),
        out=out,
        progress=show_progress,
    )
    witness = found.witness
    if as_json:
        print_json(
            {
                "equivalent": found.equivalent,
                "lower": found.lower,
                "upper": found.upper,
                "exact": found.exact,
                "assurance": found.assurance,
                "witness": witness
                and {**witness._asdict(), "moves": [move._asdict() for move in witness.moves]},
                "criterion": {**ours.criterion.as_json(), "last_state": last_state},
            }
        )
        return
    lines = [("Compared", f"{ours.criterion}" + ", without the last state" * (not last_state))]
    if witness is None:
        lines.append(("Equivalent", "yes: every policy gives both models the same law"))
        print_lines([*lines, *written(out)])
        return
    path = "".join(
        f" > {action!r}"
        + f" > {state!r}" * (state is not None)
        + f" (reward {reward})" * (reward is not None)
        for action, state, reward in witness.moves
    )
    one, other = (str(p) if p.denominator < 10**12 else f"{float(p):.15g}" for p in witness.chances)
    lines += [
        ("Equivalent", f"no: {witness.start!r}{path}"),
        (
            "",
            f"these states and actions have probability {one} in the first"
            f" and {other} in the second",
        ),
        ("Largest TV", f"{bracket(found.lower, found.upper)}, {found.assurance}"),
    ]
    if found.exact is not None:
        lines.append(("Exactly", as_fraction_text(found.exact)))
    print_lines([*lines, *written(out)])
