"""Seeded moment problems with a planted model on a grid of tenths."""

from dataclasses import replace

import numpy as np

from benchmarks.peers.moment_peers import Row
from verilmdp import Mixture, Moments, exact_moments
from verilmdp.model.labels import Labels
from verilmdp.model.moments import Ratios

GRID = 10
SAMPLES = 10_000


def planted(
    seed: int, contexts: int, items: int, grid: int = GRID, unit: int = GRID, outcomes: int = 2
) -> Mixture:
    """Positive weights in steps of 1 / unit, and chances in steps of 1 / grid."""
    random = np.random.default_rng([seed, contexts, items])
    cuts = np.sort(random.choice(unit - 1, contexts - 1, replace=False)) + 1
    sums = np.sort(random.integers(0, grid + 1, (items, outcomes - 1, contexts)), axis=1)
    return Mixture(
        Labels("item", (f"x{item}" for item in range(items))),
        Labels("outcome", range(outcomes)),
        np.diff(cuts, prepend=0, append=unit),
        np.diff(sums, axis=1, prepend=0, append=grid),
        grid,
    )


def distinct_moments(model: Mixture, degree: int = 3) -> Moments:
    return exact_moments(model, degree, repeats=False, minimal=True)


def sampled(moments: Moments, seed: int, tolerance: int, samples: int = SAMPLES) -> Moments:
    """Each moment as the mean of its own samples, with a tolerance of this many of them."""
    counts = np.random.default_rng(seed).binomial(samples, moments.values.floats())
    widths = Ratios.over(np.full(len(moments), tolerance), samples)
    return replace(moments, values=Ratios.over(counts, samples), tolerances=widths)


def thinned(moments: Moments, seed: int, share: float) -> Moments:
    order = np.random.default_rng(seed).permutation(len(moments))
    return moments.taken(np.sort(order[: 1 + int(share * len(moments))]))


def case(kind: str, seed: int, contexts: int, items: int) -> Moments:
    """Kinds that end in "too few" are made from one context more than is asked for."""
    model = planted(seed, contexts + kind.endswith("too few"), items)
    if kind == "repeats":
        return exact_moments(planted(seed, contexts, items // 2), 3, minimal=True)
    moments = distinct_moments(model, 2 if kind == "degree 2" else 3)
    if kind.startswith("sampled"):
        return sampled(moments, seed, 200)
    if kind == "threshold":
        # About the largest error among the moments, so that some fit and some do not.
        return sampled(moments, seed, int(18 * np.log(len(moments))))
    return thinned(moments, seed, 0.3) if kind.startswith("missing") else moments


def rows_of(moments: Moments) -> list[Row]:
    return [
        (tuple(letter // 2 for letter in key), value - width, value + width)
        for key, row in moments.rows.items()
        for value, width in [(moments.values.at(row), moments.tolerances.at(row))]
    ]


USUAL = ("exact", "exact, too few", "sampled", "sampled, too few")
OPEN = ("threshold", "missing", "missing, too few", "degree 2", "repeats")
