"""Time EM² on fresh models, and compare its exploration with uniform play under the same fit."""

import argparse
import resource
from pathlib import Path
from statistics import geometric_mean, median

from benchmarks.inputs.reward_mixing_kinds import corridor, episodes_needed
from verilmdp import learn_em2, random_reward_mixing, read_model

BENCH = Path(__file__).parent.parent / "instances" / "bench"
MOST = 200_000


def small(seeds: range) -> None:
    runs = [learn_em2(random_reward_mixing(3, 3, 3, 8, seed=s), 3, 200_000, seed=s) for s in seeds]
    shares = [won for run in runs if run.truth and (won := run.truth.share_won) is not None]
    seconds = [run.seconds for run in runs]
    print(
        f"3 states, actions and contexts, horizon 8, 200,000 episodes, {len(shares)} models with a"
        f" gap: wins {median(shares):.2%} of it in the median and {min(shares):.2%} at the least,"
        f" in {median(seconds):.2f} s and {max(seconds):.2f} s at the most"
    )


def exploring(seeds: range) -> None:
    for length in (4, 6):
        ours, uniform = (
            [episodes_needed(corridor(s, length), s, 0.9, MOST, schedule=schedule) for s in seeds]
            for schedule in ("batched", "uniform")
        )
        ratio = geometric_mean(a / b for a, b in zip(ours, uniform, strict=True))
        print(
            f"corridor of {length}, episodes to win 90% of the gap: median {median(ours):,.0f},"
            f" uniform {median(uniform):,.0f}; ratio {ratio:.3f} in geometric mean",
            flush=True,
        )


def large(seeds: range) -> None:
    run = learn_em2(read_model(BENCH / "rmmdp-M3.json"), 3, 1_000_000, seed=seeds[0])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    won = run.truth and run.truth.share_won
    print(
        f"rmmdp-M3, a million episodes: wins {won:.2%} in {run.seconds:.1f} s and {memory:.0f} MB"
    )


def main() -> None:
    parts = {"small": small, "exploring": exploring, "large": large}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--models", type=int, default=10)
    options = parser.parse_args()
    for name, part in parts.items():
        if options.only in (None, name):
            part(range(options.seed, options.seed + options.models))


if __name__ == "__main__":
    main()
