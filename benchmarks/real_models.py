"""Solve published models, and models with many contexts, each in a process of its own."""

import resource
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from benchmarks.inputs import published
from benchmarks.inputs.model_kinds import experts, mixed_rewards, mixed_transitions
from benchmarks.loading import apart
from verilmdp import LMDP, from_arrays, read_model, simulate, solve, tracking_policy
from verilmdp.model.indexing import offsets


def built(arrays: Callable[[], published.Arrays]) -> LMDP:
    return from_arrays(**arrays())


def cardiovascular() -> LMDP:
    frame = pl.DataFrame(published.cardiovascular())
    return read_model(frame, horizon=20, initial={"0": 1}, rewards="hidden")


FOR_30_SECONDS = {"gap": 1e-4, "time_limit": 30}
CASES: dict[str, tuple[Callable[[], LMDP], dict[str, Any]]] = {
    "mallards to 0.6%": (partial(built, published.mallard), {"gap": 0.006}),
    "mallards to 0.3%": (partial(built, published.mallard), {"gap": 0.003}),
    "buses to 0.1": (partial(built, published.buses), {"abs_gap": 0.1}),
    "cardiovascular to 0.001%": (cardiovascular, {"gap": 1e-5}),
    "ptarmigan": (partial(built, published.ptarmigan), {}),
    "fishery": (partial(built, published.fishery), {}),
    "36 contexts, 20 steps": (partial(mixed_transitions, 7, 36, 10, 3, 3, 20), FOR_30_SECONDS),
    "36 experts, discounted": (partial(experts, 7, 36), FOR_30_SECONDS),
    "a bandit of 36 contexts": (partial(mixed_rewards, 7, 36, 1, 8, 20), FOR_30_SECONDS),
    "1,000 contexts, 12 steps": (partial(mixed_transitions, 7, 1000, 6, 3, 3, 12), FOR_30_SECONDS),
}


def row(name: str) -> str:
    build, options = CASES[name]
    with TemporaryDirectory() as folder:
        found = solve(build(), **options, out=(plan := Path(folder, "plan.json")))
        size = plan.stat().st_size / 1e6
    gap = (found.upper - found.lower) / max(abs(found.lower), abs(found.upper))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"| {name} | {found.lower:.7g} .. {found.upper:.7g} | {100 * gap:.2g}%"
        f" | {found.seconds.search:.2f} | {found.seconds.check:.2f} | {len(found.policy):,}"
        f" | {size:.2g} | {peak:.2f} |"
    )


def tracking_against_qmdp(episodes: int = 10_000) -> str:
    """On mallards, with the same random numbers for both. QMDP weighs each context's Q-values."""
    model = built(published.mallard)
    solution = solve(model, gap=0.006)
    tracking, qmdp, edges = (
        tracking_policy(model, solution),
        solution.certificate.ceilings,
        model.edges,
    )
    values = qmdp.value[:, qmdp.state.argsort()]
    earned = edges.reward + np.add.reduceat(
        edges.discounted * values[:, edges.target], edges.first[:-1], axis=1
    )
    states, actions = model.menu[0].shape
    rule = replace(
        tracking,
        first=offsets([actions] * states),
        vectors=earned.T[model.menu[0].ravel()],
        action=np.tile(np.arange(actions), states),
    )
    played = (
        simulate(model, policy, episodes=episodes, horizon=400, keep=True)
        for policy in (tracking, rule)
    )
    ours, theirs = (
        each.episodes.returns(model.criterion.discount) for each in played if each.episodes
    )
    error = (ours - theirs).std(ddof=1) / episodes**0.5
    return (
        f"Tracking earns {(ours - theirs).mean():.3f} more than QMDP (standard error {error:.3f})."
    )


def main(only: Annotated[str, typer.Argument()] = "") -> None:
    print("| model | checked bounds | gap | search, s | check, s | nodes | file, MB | peak GB |")
    print("|---|---|---|---|---|---|---|---|")
    for name in CASES:
        if only in name:
            print(apart(row, name), flush=True)
    if only in "tracking":
        print(f"\n{tracking_against_qmdp()}")


if __name__ == "__main__":
    typer.run(main)
