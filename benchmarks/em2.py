"""Time EM² on fresh models, with each estimator and as printed."""

import argparse
import resource
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from verilmdp import learn_em2, random_reward_mixing, read_model

BENCH = Path(__file__).parent.parent / "instances" / "bench"


def small(seeds: range, estimator: str) -> None:
    runs = [
        learn_em2(random_reward_mixing(3, 3, 3, 8, seed=s), 3, 200_000, estimator=estimator, seed=s)
        for s in seeds
    ]
    shares = [won for run in runs if run.truth and (won := run.truth.share_won) is not None]
    seconds = [run.seconds for run in runs]
    print(
        f"3 states, actions and contexts, horizon 8, 200,000 episodes, {len(shares)} models with a"
        f" gap: wins {median(shares):.2%} of it in the median and {min(shares):.2%} at the least,"
        f" in {median(seconds):.2f} s and {max(seconds):.2f} s at the most"
    )


def as_printed(seeds: range) -> None:
    for sizes in ((2, 2, 2, 4), (2, 3, 2, 6), (3, 3, 3, 8)):
        model = random_reward_mixing(*sizes, seed=seeds[0])
        run = learn_em2(model, sizes[0], 200_000, preset="paper")
        won = run.truth and run.truth.share_won
        print(f"{model!r}: {5 * run.seconds:.0f} microseconds an episode; wins {won:.2%}")


def large(seeds: range) -> None:
    run = learn_em2(read_model(BENCH / "rmmdp-M3.json"), 3, 1_000_000, seed=seeds[0])
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    won = run.truth and run.truth.share_won
    print(
        f"rmmdp-M3, a million episodes: wins {won:.2%} in {run.seconds:.1f} s and {memory:.0f} MB"
    )


def main() -> None:
    parts: dict[str, Callable[[range], None]] = {
        **{name: partial(small, estimator=name) for name in ("likelihood", "moments")},
        "paper": as_printed,
        "large": large,
    }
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
