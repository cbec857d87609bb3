"""The episodes that each learner needs, beside uniform play with the same fit, on fresh models.

A run must win 90% of the way from the mean model's policy to the optimum. Where those two tie, as
in a combination lock, the way starts at 0.
"""

from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Annotated

import numpy as np
import typer

from benchmarks.inputs.reward_mixing_kinds import corridor, parity_lock
from benchmarks.omle import by_uniform_play, river
from verilmdp import (
    LMDP,
    Policy,
    TooFewContextsError,
    combination_lock,
    evaluate,
    judge,
    learn_em2,
    learn_omle,
    random_lmdp,
    random_reward_mixing,
    solve,
)

SHARE, MOST = 0.9, 50_000
Learner = Callable[[LMDP, int, int], Policy]


def by_em2(model: LMDP, episodes: int, seed: int, schedule: str = "batched") -> Policy:
    contexts = len(model.contexts)
    return learn_em2(
        model, contexts, episodes, schedule=schedule, seed=seed, judge=False, test_episodes=1
    ).policy


def by_omle(model: LMDP, episodes: int, seed: int) -> Policy:
    contexts = len(model.contexts)
    return learn_omle(
        model, contexts, episodes=episodes, seed=seed, judge=False, test_episodes=1
    ).policy


def lock(seed: int) -> LMDP:
    return combination_lock(5, 3, np.random.default_rng(seed).integers(3, size=4).tolist())


LEARNERS: dict[str, tuple[Learner, Learner]] = {
    "EM²": (by_em2, partial(by_em2, schedule="uniform")),
    "OMLE": (by_omle, by_uniform_play),
}
KINDS: list[tuple[str, Callable[[int], LMDP], tuple[str, ...]]] = [
    ("corridor of 5", corridor, ("EM²", "OMLE")),
    ("parity lock of 3, 4 actions", lambda seed: parity_lock(seed, 3, 4), ("EM²", "OMLE")),
    ("combination lock of 5, 3 actions", lock, ("OMLE",)),
    ("river", river, ("OMLE",)),
    ("random rewards", lambda seed: random_reward_mixing(2, 3, 3, 8, seed=seed), ("EM²", "OMLE")),
    ("random transitions", lambda seed: random_lmdp(2, 3, 3, 8, seed=seed), ("OMLE",)),
]


def episodes_needed(learn: Learner, model: LMDP, seed: int) -> int:
    """The first budget, growing by half, that wins the share twice running; or else the most."""
    truth, budget, first = judge(model, solve(model, gap=0.01).policy, time_limit=0.5), 8, None
    floor = truth.mean_model_value * (truth.optimum_lower - truth.mean_model_value > 1e-3)
    while budget <= MOST:
        try:
            value = evaluate(model, learn(model, budget, seed)).value
        except TooFewContextsError:
            value = floor
        has_won = value - floor >= SHARE * (truth.optimum_lower - floor)
        if has_won and first:
            return first
        first, budget = budget if has_won else None, budget * 3 // 2
    return first or MOST


def main(only: Annotated[str, typer.Argument()] = "", seed: int = 501, models: int = 8) -> None:
    print("| models | learner | episodes | uniform | ratio |")
    print("|---|---|---|---|---|")
    for kind, make, names in KINDS:
        for name in (name for name in names if only in f"{kind} {name}"):
            ours, theirs = (
                [episodes_needed(learn, make(each), each) for each in range(seed, seed + models)]
                for learn in LEARNERS[name]
            )
            ratio = geometric_mean(a / b for a, b in zip(ours, theirs, strict=True))
            counts = f"{median(ours):,.0f} | {median(theirs):,.0f}"
            print(f"| {kind} | {name} | {counts} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
