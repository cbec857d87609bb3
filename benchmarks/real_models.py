"""Solve published models, and models with many contexts, each in a process of its own.

ICU-Sepsis runs if `icu-sepsis` is installed, and RockSample if `pomdpsol` is on the PATH.
"""

import resource
import shutil
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from timeit import repeat
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from benchmarks.inputs import published
from benchmarks.inputs.model_kinds import experts, mixed_rewards, mixed_transitions
from benchmarks.inputs.rock_sample import SEVEN_BY_EIGHT, rock_sample
from benchmarks.loading import apart
from benchmarks.peers.sarsop import run_file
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


def sepsis_beside_policy_iteration() -> str:
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import spsolve

    arrays = published.sepsis()
    model, (states, actions) = from_arrays(**arrays), arrays["rewards"].shape
    moves = csr_array(arrays["discount"] * arrays["transitions"].reshape(-1, states))

    def policy_iteration() -> float:
        rewards, first = arrays["rewards"].ravel(), np.arange(states) * actions
        taken, values = first, np.zeros(states)
        while True:
            values = spsolve((eye_array(states) - moves[taken]).tocsc(), rewards[taken])
            earned = rewards + moves @ values
            best = first + earned.reshape(states, actions).argmax(axis=1)
            if (earned[best] <= earned[taken] + 1e-12).all():
                return float(arrays["initial"] @ values)
            taken = np.where(earned[best] > earned[taken] + 1e-12, best, taken)

    found = solve(model, gap=1e-6)
    assert found.lower - 1e-9 <= policy_iteration() <= found.upper + 1e-9
    ours, theirs = (
        min(repeat(call, number=1)) for call in (partial(solve, model, gap=1e-6), policy_iteration)
    )
    return f"ICU-Sepsis takes {ours:.3f} s with its check, and policy iteration {theirs:.3f} s."


def rocks_beside_sarsop(size: int, rocks: int) -> str:
    """SARSOP gets 20 s, and we are timed to the gap that it reached."""
    with TemporaryDirectory() as folder:
        places = tuple(place for place in SEVEN_BY_EIGHT if max(place) < size)[:rocks]
        (file := Path(folder, "rocks.pomdpx")).write_text(rock_sample(size, places), "utf-8")
        peer, began = run_file(file, 0.5, 0.01, 20), perf_counter()
        model, loading = read_model(file), perf_counter() - began
    found = solve(model, abs_gap=peer.upper - peer.lower, memory_limit=6000, time_limit=120)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return (
        f"| RockSample({size}, {len(places)}) | {peer.lower:.2f} .. {peer.upper:.2f}"
        f" | {peer.seconds:.3g} | {found.lower:.2f} .. {found.upper:.2f} | {loading:.2f}"
        f" | {found.seconds.search:.2f} | {found.seconds.check:.2f} | {peak:.2f} |"
    )


def main(only: Annotated[str, typer.Argument()] = "") -> None:
    print("| model | checked bounds | gap | search, s | check, s | nodes | file, MB | peak GB |")
    print("|---|---|---|---|---|---|---|---|")
    for name in CASES:
        if only in name:
            print(apart(row, name), flush=True)
    if only in "tracking":
        print(f"\n{tracking_against_qmdp()}")
    if only in "sepsis" and find_spec("icu_sepsis"):
        print(f"\n{sepsis_beside_policy_iteration()}")
    if only in "rocks" and shutil.which("pomdpsol"):
        print("\n| model | SARSOP | s | checked | loading, s | search, s | check, s | peak GB |")
        print("|---|---|---|---|---|---|---|---|")
        for sizes in ((5, 5), (6, 6), (7, 8)):
            print(apart(rocks_beside_sarsop, *sizes), flush=True)


if __name__ == "__main__":
    typer.run(main)
