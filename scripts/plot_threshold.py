"""Plot the episodes that OMLE needs for separated locks, against the horizon.

The class is all keys of a combination lock, and the true key is the last that OMLE would try. A
run has succeeded from the episode on which its optimistic choice is the true lock for good.
Horizons here count states, as the paper's do: one more than the actions, as a learner also sees
where the last action led.

The locks (Theorem 3.1, Corollary 4.4) show symbols that put contexts delta apart, yet look alike
for 1 / delta - 1 steps. The guarantee needs a horizon of over 10 log(L) / delta^2.
"""

import argparse
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

from verilmdp import (
    LMDP,
    augment,
    combination_lock,
    family_for,
    learn_omle,
)

FIRST_BUDGET = 100

Maker = Callable[[int, tuple[int, ...], int], LMDP]
"""From the number of actions, a key and a horizon."""


def separated(actions: int, key: tuple[int, ...], horizon: int) -> LMDP:
    length = len(key) + 1
    lock = combination_lock(length, actions, key, horizon=horizon - 1)
    return augment(lock, family_for(length, length + 3))


def episodes_needed(locks: list[LMDP], seed: int) -> int:
    budget, truth = FIRST_BUDGET, str(len(locks) - 1)
    while True:
        learned = learn_omle(
            locks[-1], episodes=budget, candidates=locks, seed=seed, judge=False, test_episodes=1
        )
        if learned.details.confidence_set == (truth,):
            return budget - learned.details.rounds[-1].episodes + 1
        budget *= 4


def curve(
    make: Maker, length: int, actions: int, horizons: Iterable[int], seeds: range
) -> dict[int, float]:
    keys, needed = list(product(range(actions), repeat=length - 1)), {}
    for horizon in horizons:
        locks = [make(actions, key, horizon) for key in keys]
        needed[horizon] = median(episodes_needed(locks, seed) for seed in seeds)
    cells = ", ".join(f"{horizon}: {count:g}" for horizon, count in needed.items())
    print(
        f"{make.__name__}, n = {length}, {len(keys)} keys; horizon: episodes; {cells}", flush=True
    )
    return needed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("threshold.png"))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.seeds)
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    for length, actions in ((3, 4), (4, 2)):
        needed = curve(separated, length, actions, (length + 2, 20, 60, 180, 540), seeds)
        scaled = [horizon / (length + 3) ** 2 for horizon in needed]
        axes.plot(scaled, list(needed.values()), "o-", label=f"n = {length}, {actions} actions")
    axes.set(xlabel="horizon times delta squared", xscale="log", ylabel="episodes", yscale="log")
    axes.legend()
    figure.savefig(options.out, dpi=120)


if __name__ == "__main__":
    main()
