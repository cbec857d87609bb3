"""`verilmdp report`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.output import bracket, model_line, print_json, print_lines

_VERDICTS = {
    True: "better than the best rule found that never learns",
    False: "no better than never learning",
    None: "undecided against never learning, as the bounds overlap",
}


@options.reads_models
def report(
    model_file: options.ModelFile,
    out: Annotated[Path, options.output("html", "The page to write.")],
    policy_file: inputs.OptionalPolicy = None,
    nodes: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most in the policy that is drawn.")
    ] = None,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The page's heading.")] = None,
    gap: options.Gap = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Write an HTML page on what adapting is worth.

    It shows POLICY, or the best that `solve` finds, and how far to rely on it.
    """
    started = perf_counter()
    from verilmdp.cli.answers import baseline_fields, baseline_lines

    model, policy = inputs.model_and_any_policy(model_file, policy_file, reading)
    seconds = options.time_left(time_limit, started)
    found = verilmdp.report(
        model, policy, nodes=nodes, gap=gap, title=title, time_limit=seconds, seed=seed, out=out
    )
    lower, upper = found.solution.lower, found.solution.upper
    if as_json:
        print_json(
            {
                "lower": lower,
                "upper": upper,
                "assurance": "checked",
                "never_learning": found.never_learning.value,
                "adapting": found.adapting,
                "adapting_gains": found.adapting_gains,
                "gain_from_adapting": found.gain_from_adapting._asdict(),
                "gain_from_knowing": found.gain_from_knowing._asdict(),
                "context_known": found.knowing,
                **baseline_fields(found.solution),
                "nodes": len(found.drawn),
                "criterion": model.criterion.as_json(),
                "out": str(out),
            }
        )
        return
    print_lines(
        [
            model_line(model),
            *baseline_lines(found.solution),
            ("No learning", f"{found.never_learning.value:.7g}"),
            ("Adapting", f"{bracket(lower, upper)}, checked"),
            ("", _VERDICTS[found.adapting_gains]),
            ("Told context", f"{found.knowing:.7g}"),
            ("Written to", str(out)),
        ]
    )
