"""`verilmdp simulate`."""

from pathlib import Path
from time import perf_counter
from typing import Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.learn import estimate_fields, estimate_text
from verilmdp.cli.output import model_line, print_json, print_lines, written


@options.reads_models
def simulate(
    model_file: inputs.Environment,
    policy_file: inputs.OptionalPolicy = None,
    episodes: Annotated[int, typer.Option(metavar="K", help="How many to play.")] = 1000,
    out: Annotated[Path | None, options.output("csv", "Write the episodes as a log.")] = None,
    reading: options.Reading = options.AS_SAVED,
    seed: options.Seed = 0,
    time_limit: options.TimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Play episodes of a model, for their mean return or a log.

    Without POLICY, actions are drawn uniformly. A certificate's own options apply unless others
    are given.
    """
    started = perf_counter()
    from verilmdp.simulation.playing import is_registered

    model: verilmdp.LMDP | str
    if is_registered(model_file):
        model, setting = inputs.environment(model_file, reading)
        policy = None if policy_file is None else verilmdp.read_policy(policy_file)
        setting["horizon"] = setting["horizon"] or (policy and policy.learned_horizon)
        del setting["rewards_observed"]
    else:
        (model, policy), setting = inputs.model_and_any_policy(model_file, policy_file, reading), {}
    played = verilmdp.simulate(
        model,
        policy,
        **setting,
        episodes=episodes,
        seed=seed,
        time_limit=options.time_left(time_limit, started),
        out=out,
    )
    found, cut_at = (
        played.estimate,
        None if isinstance(model, str) or model.criterion.horizon else played.horizon,
    )
    if as_json:
        ending = {"steps": played.steps, "cut_at": cut_at, "stopped_by": played.stopped_by}
        print_json({**estimate_fields(found), **ending, "assurance": "statistical"})
        return
    count = f"{found.episodes:,} with {played.steps:,} steps"
    count += f", each cut after step {cut_at}" * bool(cut_at)
    print_lines(
        [
            ("Environment", model) if isinstance(model, str) else model_line(model),
            ("Policy", str(policy_file or "uniformly random")),
            ("Episodes", count + f" (stopped by {played.stopped_by})" * bool(played.stopped_by)),
            ("Mean return", estimate_text(found)),
            *written(out),
        ]
    )
