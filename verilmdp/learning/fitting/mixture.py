"""The steps of EM on bags, for callers in Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verilmdp.learning.fitting import loops
from verilmdp.learning.fitting.tallies import Bags, spread_sums
from verilmdp.model.indexing import Floats
from verilmdp.runtime.compilation import has_to_compile

# About a twentieth of a second, after which a limit or Ctrl-C is noticed.
WORK_AT_ONCE = 10_000_000
# A slow climb is hopeless if this many rounds at its present pace would not do.
PATIENCE = 20

Stop = Callable[[], bool]


class Peak(NamedTuple):
    """Where a climb ended."""

    log_likelihood: float
    parameters: Floats
    converged: bool


def never() -> bool:
    return False


def work(bags: Bags, contexts: int) -> int:
    """The cost of one step of EM, in units of about two nanoseconds."""
    lanes = loops.padded(contexts) // loops.LANES
    return len(bags.row) * lanes + 5 * (len(bags.episodes) + int(bags.laws[-1])) * contexts


def times(bags: Bags, table: Floats) -> Floats:
    """[bag, column] its counts times a [row, column] table, plus the table's last row."""
    wide = _widened(table)
    sums = np.empty((len(bags.episodes), wide.shape[1]))
    loops.gather(bags, wide, sums)
    return sums[:, : table.shape[1]]


def counts(bags: Bags, shares: Floats) -> Floats:
    """[row, column] the counts of all episodes, each weighted by its bag's share of the column."""
    wide = _widened(shares * bags.episodes[:, None])
    table = np.zeros((bags.laws[-1] + 1, wide.shape[1]))
    loops.scatter(bags, wide, table)
    return table[:, : shares.shape[1]]


def _widened(table: Floats) -> Floats:
    wide = np.zeros((len(table), loops.padded(table.shape[1])))
    wide[:, : table.shape[1]] = table
    return wide


def posteriors(bags: Bags, parameters: Floats) -> tuple[float, Floats]:
    """The log-likelihood, and [bag, context] the chance of each context."""
    # Sums down a short last axis are slow.
    shares = times(bags, np.log(parameters)).T.copy()
    best = shares.max(axis=0)
    np.exp(shares - best, out=shares)
    total = shares.sum(axis=0)
    return float((bags.episodes * (best + np.log(total))).sum()), (shares / total).T


def normalized(bags: Bags, table: Floats) -> Floats:
    """Parameters in proportion to a table of counts."""
    table = np.maximum(table, 1e-200)
    table[:-1] = np.maximum(table[:-1] / spread_sums(table[:-1], bags.laws), loops.FLOOR)
    table[-1] /= table[-1].sum()
    return np.ascontiguousarray(table)


def climb(
    bags: Bags,
    start: Floats,
    tolerance: float,
    *,
    keeps_weights: bool = False,
    cycles: int,
    wanted: float = -np.inf,
    stop: Stop = never,
) -> Peak:
    """Run EM until it gains less than `tolerance`, for at least one cycle of three steps."""
    rows, contexts = start.shape
    points, lanes = np.empty((4, rows, contexts)), loops.padded(contexts)
    points[:] = start
    tables, shares, reach = np.zeros((2, rows, lanes)), np.zeros(lanes), 1.0
    at_once = max(WORK_AT_ONCE // (3 * work(bags, contexts)), 2)
    reached = -np.inf
    while True:
        before = reached
        reached, reach, converged = loops.climb(
            bags,
            points,
            tables,
            shares,
            keeps_weights,
            float(tolerance),
            min(at_once, cycles),
            reach,
        )
        cycles -= at_once
        is_hopeless = wanted - reached > PATIENCE * (reached - before) and at_once < 30
        if converged or cycles <= 0 or is_hopeless or stop():
            return Peak(reached, points[0].copy(), converged)


def load() -> bool:
    """Load the compiled loops, and say whether they had to be compiled first."""
    if loops.scatter.signatures:  # type: ignore[attr-defined]
        return False
    index, start = np.arange(2, dtype=np.uint32), np.array([[0.5], [0.5], [1.0]])
    bags = Bags(index, index[:1], np.ones(1, np.float32), np.ones(1), np.array([0, 2]))

    def run() -> None:
        loops.reassign(bags, np.zeros(2, np.int64), *np.ones((3, 3, 1)))
        counts(bags, posteriors(bags, climb(bags, start, 1, cycles=1).parameters)[1])

    return has_to_compile(run, "the fit")
