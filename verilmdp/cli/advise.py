"""`verilmdp advise`."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.evaluate import CONTEXTS_SHOWN
from verilmdp.cli.output import bracket, model_line, print_json, print_lines

if TYPE_CHECKING:
    from verilmdp import Advice


@options.reads_models
def advise(
    model_file: options.ModelFile,
    policy_file: inputs.PolicyFile,
    history: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What has happened: a state and an action in each row."),
    ] = None,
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
    model, policy = inputs.model_and_policy(model_file, policy_file, reading)
    seconds = options.time_left(time_limit, started)
    advice = verilmdp.advise(model, policy, history or (), gap=gap, time_limit=seconds, seed=seed)
    if as_json:
        values = {action: own._asdict() for action, own in advice.action_values.items()}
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


def _lines(advice: Advice) -> Iterator[tuple[str, str]]:
    yield "Now", f"step {advice.step}, in state {advice.state!r}"
    yield "Action", "none: the horizon is reached" if advice.action is None else repr(advice.action)
    if advice.policy_value is not None:
        yield "", f"keeping to the policy is worth {advice.policy_value:.7g} from here"
    elif advice.action is not None:
        yield "", f"planned anew, as the history left the policy at step {advice.left_policy_at}"
    if advice.better_action is not None:
        yield "", f"planning anew would take {advice.better_action!r}, which is worth more"
    likeliest = sorted(advice.posterior.items(), key=lambda item: -item[1])
    for at, (context, chance) in enumerate(likeliest[:CONTEXTS_SHOWN]):
        yield "Posterior" * (at == 0), f"{chance:6.1%}  {context!r}"
    if rest := likeliest[CONTEXTS_SHOWN:]:
        yield "", f"{sum(chance for _, chance in rest):6.1%}  {len(rest)} more"
    best_first = sorted(advice.action_values.items(), key=lambda item: -item[1].lower)
    for at, (action, bounds) in enumerate(best_first):
        yield "At best" * (at == 0), f"{action!r}: {bracket(*bounds)}"
