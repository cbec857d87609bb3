"""Search for small instances of Lemma 5.1, and compare them with the explicit construction.

An instance has d items whose moments are those of fair coins, but for the one of all d items.
"""

import argparse
import string

from verilmdp import Mixture, twin_of
from verilmdp.papers.constructions.reward_mixing import hidden_moment


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--degree", type=int, default=5, help="the highest")
    parser.add_argument("--seconds", type=float, default=20, help="for each number of contexts")
    options = parser.parse_args()
    print("| d | constructed: contexts | gap | found: contexts | gap |\n|---|---|---|---|---|")
    for degree in range(2, options.degree + 1):
        known = hidden_moment(degree)
        coins = {item: {0: "1/2", 1: "1/2"} for item in string.ascii_lowercase[:degree]}
        fair, best = Mixture.of([1], [coins]), "none | "  # type: ignore[list-item]
        for contexts in range(len(known.weights), 1, -1):
            found = twin_of(fair, contexts, degree - 1, repeats=False, time_limit=options.seconds)
            if found is None:
                break
            best = f"{contexts} | {float(abs(found.values[0] - found.values[1])):.3g}"
        print(f"| {degree} | {len(known.weights)} | {float(known.gap):.3g} | {best} |", flush=True)


if __name__ == "__main__":
    main()
