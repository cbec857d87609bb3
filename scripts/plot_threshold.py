"""Plot the episodes that OMLE needs on either side of the separation paper's horizon threshold.

The class is all keys of a combination lock, and the true key is the last that OMLE would try. A
run has succeeded from the episode on which its optimistic choice is the true lock for good.
Horizons here count states, as the paper's do: one more than the actions, as a learner also sees
where the last action led.

- Decodable locks (Theorem 3.4, Corollary 4.5) are N-step decodable. They are hard at horizon
  2N - n, with n contexts, and easy from 2N on.
- Separated locks (Theorem 3.1, Corollary 4.4) show symbols that put contexts delta apart, yet look
  alike for 1 / delta - 1 steps. The guarantee needs a horizon of over 10 log(L) / delta^2.
"""

import argparse
from collections.abc import Callable, Iterable
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from matplotlib.figure import Figure

from verilmdp import (
    LMDP,
    augment,
    combination_lock,
    decodable_lock,
    family_for,
    learn_omle,
    read_model,
    write_model,
)

DELAY = 2
FIRST_BUDGET = 100

Maker = Callable[[int, tuple[int, ...], int], LMDP]
"""From the number of actions, a key and a horizon."""


def decodable(actions: int, key: tuple[int, ...], horizon: int) -> LMDP:
    with TemporaryDirectory() as folder:
        write_model(decodable_lock(len(key) + 1, DELAY, actions, key), Path(folder) / "lock.json")
        return read_model(Path(folder) / "lock.json", horizon=horizon - 1)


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
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)

    for length in (3, 4, 5, 6, 7):
        threshold = 2 * (length + DELAY)
        horizons = (threshold - length, threshold - length + 1, threshold, threshold + 3)
        needed = curve(decodable, length, 2, horizons, seeds)
        beyond = [horizon - threshold for horizon in needed]
        left.plot(beyond, list(needed.values()), "o-", label=f"n = {length}")
    left.axvline(0, color="grey", linestyle="--")
    left.set(title="Decodable locks", xlabel="horizon - 2N", ylabel="episodes", yscale="log")

    for length, actions in ((3, 4), (4, 2)):
        needed = curve(separated, length, actions, (length + 2, 20, 60, 180, 540), seeds)
        scaled = [horizon / (length + 3) ** 2 for horizon in needed]
        right.plot(scaled, list(needed.values()), "o-", label=f"n = {length}, {actions} actions")
    right.set(title="Separated locks", xlabel="horizon times delta squared", xscale="log")
    for axes in (left, right):
        axes.legend()
    figure.savefig(options.out, dpi=120)


if __name__ == "__main__":
    main()
