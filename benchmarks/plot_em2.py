"""Plot EM²'s errors against episodes, and its cost on the lower-bound instance."""

import argparse
from statistics import geometric_mean
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from benchmarks.inputs.reward_mixing_kinds import parity_lock
from verilmdp import TooFewContextsError, exact_moments, learn_em2, random_reward_mixing

BUDGETS = (250, 1_000, 4_000, 16_000, 64_000)
LOCKS = {2: (2, 4, 8, 16), 3: (2, 3, 4, 6, 8)}


def errors(seed: int, budget: int) -> tuple[float, float]:
    """The root mean square error of the estimated moments, and the value lost."""
    model = random_reward_mixing(2, 3, 2, 6, grid=100, seed=seed)
    run, exact = learn_em2(model, 2, budget, seed=seed), exact_moments(model, 3)
    misses = [
        float(value) - float(exact[pairs].value) for pairs, value, _ in run.details.match.moments
    ]
    assert run.truth is not None
    return float(np.sqrt(np.mean(np.square(misses)))), max(
        run.truth.optimum_lower - run.truth.value, 1e-6
    )


def episodes_to_tell(seed: int, degree: int, actions: int) -> int:
    """Until the confidence box shows that the instance is not one context of fair coins."""
    model, budget = parity_lock(seed, degree, actions), 50
    while True:
        try:
            learn_em2(model, 1, budget, degree=degree, seed=seed, judge=False, test_episodes=2)
        except TooFewContextsError:
            return budget
        budget = budget * 4 // 3


def draw(axes: Any, name: str, x: tuple[int, ...], y: list[float]) -> None:
    slope = np.polyfit(np.log(x), np.log(y), 1)[0]
    axes.loglog(x, y, "o-", label=f"{name} (slope {slope:.2f})")
    print(
        f"{name}: slope {slope:.2f};",
        ", ".join(f"{a:,}: {b:.4g}" for a, b in zip(x, y, strict=True)),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", help="a .png, .svg or .pdf file")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--models", type=int, default=6)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.models)
    figure = Figure((9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    means = np.array([[errors(seed, budget) for seed in seeds] for budget in BUDGETS]).mean(axis=1)
    draw(left, "error of the moments", BUDGETS, means[:, 0].tolist())
    draw(left, "value lost", BUDGETS, means[:, 1].tolist())
    left.set(xlabel="episodes", title="Random models")
    for degree, counts in LOCKS.items():
        needs = [geometric_mean(episodes_to_tell(s, degree, a) for s in seeds) for a in counts]
        draw(right, f"d = {degree}", counts, needs)
    ticks = sorted({count for counts in LOCKS.values() for count in counts})
    right.set(
        xlabel="actions", ylabel="episodes to tell it from fair coins", title="Lower-bound instance"
    )
    right.set_xticks(ticks, map(str, ticks))
    right.set_xticks([], minor=True)
    for axes in (left, right):
        axes.legend(frameon=False)
    figure.savefig(options.out, dpi=110)


if __name__ == "__main__":
    main()
