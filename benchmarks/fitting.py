"""Time `fit` beside StepMix, if that is installed, and on a log of ten million rows.

StepMix runs one start after another until it has our log-likelihood, so it is told when to stop
and we are not. Both get their data in memory. Times are medians of CPU seconds over the seeds.
"""

import argparse
import resource
import subprocess
import sys
import warnings
from collections.abc import Iterator
from fractions import Fraction
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np

from verilmdp import Episodes, fit, random_lmdp, random_reward_mixing, read_log, simulate
from verilmdp.model.labels import Labels

PUBLISHED = {"carcinoma": (2, 3, 4), "values": (2, 3), "gss82": (2, 3, 4)}
# People, questions, answers and classes.
SURVEYS = ((1_000, 10, 3, 3), (10_000, 8, 2, 4), (20_000, 20, 4, 5))
SAME = 1e-3


def survey(people: int, questions: int, answers: int, classes: int, seed: int) -> Episodes:
    random = np.random.default_rng(seed)
    laws = random.dirichlet(np.ones(answers), (classes, questions)).cumsum(axis=2)
    owner = random.integers(classes, size=people)
    given = (random.random((people, questions, 1)) > laws[owner, :, :-1]).sum(axis=2).ravel()
    state = np.tile(np.arange(questions), people)
    return Episodes(
        Labels("state", range(questions)),
        Labels("action", [0]),
        tuple(map(Fraction, range(answers))),
        np.arange(people + 1) * questions,
        state,
        np.zeros_like(state),
        given,
        np.where(state + 1 < questions, state + 1, -1),
    )


def stepmix_seconds(log: Episodes, classes: int, target: float, seed: int, most: float) -> float:
    """At least `most`, if it had not reached the target by then."""
    from stepmix.stepmix import StepMix

    answers, spent = log.reward.reshape(len(log), -1), 0.0
    kind = "binary" if len(log.rewards) == 2 else "categorical"
    for start in range(1000):
        model = StepMix(
            classes,
            measurement=kind,
            random_state=1000 * seed + start,
            progress_bar=0,
            max_iter=5000,
        )
        began = process_time()
        with warnings.catch_warnings(action="ignore"):
            model.fit(answers)
        spent += process_time() - began
        if model.score(answers) * len(log) >= target - SAME or spent > most:
            break
    return spent


def cases(options: argparse.Namespace) -> Iterator[tuple[str, Episodes, int]]:
    for name, numbers in PUBLISHED.items() if options.logs else ():
        log = read_log(options.logs / f"{name}.csv")
        yield from ((name, log, classes) for classes in numbers)
    for sizes in SURVEYS:
        yield f"{sizes[0]:,} people, {sizes[1]} questions", survey(*sizes, options.seed), sizes[3]


def beside_stepmix(options: argparse.Namespace) -> None:
    print("| log | contexts | log-likelihood | fit, ms | StepMix, ms | times sooner |")
    print("|---|---|---|---|---|---|")
    ratios = []
    for name, log, classes in cases(options):
        fit(log, 2, mixing="rewards", starts=1)
        ours, theirs = [], []
        for seed in range(options.seed, options.seed + 3):
            began = process_time()
            reached = fit(log, classes, mixing="rewards", seed=seed).log_likelihood
            ours.append(process_time() - began)
            if find_spec("stepmix"):
                theirs.append(stepmix_seconds(log, classes, reached, seed, options.seconds))
        peer = "- | -"
        if theirs:
            ratios.append(median(theirs) / median(ours))
            peer = f"{1000 * median(theirs):,.0f} | {ratios[-1]:.1f}"
        print(
            f"| {name} | {classes} | {reached:.4f} | {1000 * median(ours):.1f} | {peer} |",
            flush=True,
        )
    if ratios:
        print(f"\nGeometric mean {geometric_mean(ratios):.1f}, least {min(ratios):.1f}.")


def large_logs(seed: int) -> None:
    print("\n| ten million rows, mixing | contexts | whole command, s | peak so far, MB |")
    print("|---|---|---|---|")
    for mixing, model in (
        ("rewards", random_reward_mixing(3, 5, 3, 10, seed=seed)),
        ("transitions", random_lmdp(3, 6, 3, 10, seed=seed)),
    ):
        with TemporaryDirectory() as folder:
            path = Path(folder) / "log.csv"
            simulate(model, episodes=10**6, seed=seed, out=path)
            began = perf_counter()
            command = ["-m", "verilmdp", "fit", str(path), "--contexts", "3", "--mixing", mixing]
            subprocess.run([sys.executable, *command], check=True, capture_output=True)
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
            print(f"| {mixing} | 3 | {perf_counter() - began:.1f} | {peak:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logs", type=Path, help="a folder with poLCA's data sets as episode logs")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=8, help="then StepMix gets no new start")
    parser.add_argument("--small", action="store_true", help="leave out the large logs")
    options = parser.parse_args()
    beside_stepmix(options)
    if not options.small:
        large_logs(options.seed)


if __name__ == "__main__":
    main()
