"""`verilmdp advise`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, cast

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.evaluate import CONTEXTS_SHOWN
from verilmdp.cli.output import bracket, model_line, print_json, print_lines
from verilmdp.io.outputs import Kind, kind_of

if TYPE_CHECKING:
    from verilmdp import Advice
    from verilmdp.io.models.formats import Reading


@options.reads_models
def advise(
    model_file: options.ModelFile,
    policy_file: inputs.PolicyFile,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What has happened: a state and an action in each row."),
    ] = None,
    tracking: Annotated[
        bool, typer.Option(help="Follow a certificate by the exact posterior, or by its graph.")
    ] = True,
    gap: options.Gap = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.TimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Give the next action and the posterior, after a history.

    It also says what each action is worth. A certificate's own options apply unless others are
    given.
    """
    started = perf_counter()
    from verilmdp.io.policies.policy_files import read_both

    with inputs.in_order(model_file):
        (model, policy), applied = read_both(model_file, policy_file, cast("Reading", reading))
    model = replace(model, options=replace(model.options, table=applied))
    seconds, table = options.time_left(time_limit, started), options.for_tables(reading)
    followed = policy_file if tracking and kind_of(policy_file) == Kind.PLAN else policy
    advice = verilmdp.advise(
        model, followed, history or (), gap=gap, time_limit=seconds, seed=seed, **table
    )
    if as_json:
        values = {action: each._asdict() for action, each in advice.action_values.items()}
        print_json(
            {
                **vars(advice),
                "action_values": values,
                "better_action": advice.better_action,
                "criterion": model.criterion.as_json(),
                "assurance": "solver",
            }
        )
    else:
        print_lines([model_line(model), *_lines(advice)])
    if advice.undecided:
        raise typer.Exit(3)


def _lines(advice: Advice) -> Iterator[tuple[str, str]]:
    yield "Now", f"step {advice.step}, in state {advice.state!r}"
    if advice.undecided:
        yield "Action", f"undecided among {', '.join(map(repr, advice.undecided))}"
        yield "", "their bounds overlap; a longer --time-limit may tell them apart"
    else:
        yield (
            "Action",
            "none: the horizon is reached" if advice.action is None else repr(advice.action),
        )
    if advice.policy_value is not None:
        worth = "gives at most" if advice.minimize else "is worth at least"
        yield "", f"keeping to the policy {worth} {advice.policy_value:.7g} from here"
    elif advice.left_policy_at and advice.action_values:
        yield "", f"planned anew, as the history left the policy at step {advice.left_policy_at}"
    if advice.better_action is not None:
        yield "", f"planning anew would take {advice.better_action!r}, which is better"
    likeliest = sorted(advice.posterior.items(), key=lambda item: -item[1])
    for at, (context, probability) in enumerate(likeliest[:CONTEXTS_SHOWN]):
        yield "Posterior" * (at == 0), f"{probability:6.1%}  {context!r}"
    if rest := likeliest[CONTEXTS_SHOWN:]:
        yield "", f"{sum(probability for _, probability in rest):6.1%}  {len(rest)} more"
    for at, action in enumerate(advice.best_first):
        yield "At best" * (at == 0), f"{action!r}: {bracket(*advice.action_values[action])}"
