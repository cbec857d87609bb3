"""`verilmdp solve`."""

from __future__ import annotations

import sys
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import bracket, print_json

if TYPE_CHECKING:
    from verilmdp import LMDP, Progress, Solution

STARTS_SHOWN = 5


def solve(
    model_file: options.ModelFile,
    gap: Annotated[
        float, typer.Option(metavar="REL", min=0, help="Stop at this relative gap between bounds.")
    ] = 0.001,
    horizon: options.Horizon = None,
    discount: options.Discount = None,
    rewards: options.Rewards = None,
    initial: options.Initial = None,
    normalize: options.Normalize = False,
    time_limit: options.TimeLimit = None,
    memory_limit: Annotated[
        float, typer.Option(metavar="MB", min=0, help="For the search and its proof.")
    ] = 1024,
    seed: options.Seed = 0,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the policy and its certificate.")
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Show no progress.")] = False,
    as_json: options.Json = False,
) -> None:
    """Find a plan, and prove bounds on its value and on the optimum.

    A time limit, the memory limit or Ctrl-C still gives a plan with bounds that hold.
    """
    started = perf_counter()
    read_model = verilmdp.read_model
    reading = perf_counter()
    model = read_model(
        model_file,
        horizon=horizon,
        discount=discount,
        rewards=rewards,
        initial=initial,
        normalize=normalize,
    )
    read = perf_counter() - reading
    solution = verilmdp.solve(
        model,
        gap=gap,
        time_limit=time_limit and max(time_limit - (perf_counter() - started), 0),
        memory_limit=memory_limit,
        seed=seed,
        out=out,
        progress=None if quiet else _show_progress,
    )
    if as_json:
        print_json(_as_json(model, solution, read))
    else:
        _describe(model, solution, out)


def _show_progress(progress: Progress) -> None:
    bounds = bracket(progress.lower, progress.upper)
    print(f"{progress.seconds:7.2f} s  {bounds}", file=sys.stderr, flush=True)


def _as_json(model: LMDP, solution: Solution, read: float) -> dict[str, object]:
    return {
        "status": solution.status,
        "lower": solution.lower,
        "upper": solution.upper,
        "exact": None if solution.exact is None else str(solution.exact),
        "assurance": solution.assurance,
        "stopped_by": solution.stopped_by,
        "criterion": model.criterion.as_json(),
        "policy_nodes": len(solution.policy),
        "seconds": {"read": read, **solution.seconds._asdict()},
    }


def _describe(model: LMDP, solution: Solution, out: Path | None) -> None:
    policy, seconds = solution.policy, solution.seconds
    print(f"Model:      {model.sizes}")
    print(f"Criterion:  {model.criterion}")
    print(f"Optimum:    {bracket(solution.lower, solution.upper)}, {solution.assurance}")
    print(
        f"Status:     {solution.status}" + f" ({solution.stopped_by})" * bool(solution.stopped_by)
    )
    print(f"Policy:     earns at least the lower bound, with {len(policy):,} nodes")
    for node in policy.entry[:STARTS_SHOWN]:
        state, action = policy.states[policy.state[node]], policy.actions[policy.action[node]]
        print(f"            starting in {state!r}, take {action!r}")
    if len(policy.entry) > STARTS_SHOWN:
        print(f"            and so on for {len(policy.entry) - STARTS_SHOWN} more start states")
    print(f"Time:       {seconds.search:.3f} s to search, {seconds.check:.3f} s to check")
    if out is not None:
        print(f"Written to: {out}")
