"""The steps of EM on multisets, for callers in Python."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from verilmdp.learning.fitting import loops
from verilmdp.learning.fitting.tallies import Multisets, spread_sums
from verilmdp.model.indexing import Floats
from verilmdp.runtime.compilation import has_to_compile

# About a twentieth of a second, after which a limit or Ctrl-C is noticed.
WORK_AT_ONCE = 10_000_000
# A slow climb is hopeless if this many rounds at its present pace would not do.
PATIENCE = 20

Stop = Callable[[], bool]


class LocalOptimum(NamedTuple):
    """Where a climb ended."""

    log_likelihood: float
    parameters: Floats
    converged: bool


def never() -> bool:
    return False


def work(multisets: Multisets, contexts: int) -> int:
    """The cost of one step of EM, in units of about two nanoseconds."""
    lanes = loops.padded(contexts) // loops.LANES
    return (
        len(multisets.row) * lanes
        + 5 * (len(multisets.episodes) + int(multisets.distributions[-1])) * contexts
    )


def times(multisets: Multisets, table: Floats) -> Floats:
    """[multiset, column] its counts times a [row, column] table, plus the table's last row."""
    wide = _widened(table)
    sums = np.empty((len(multisets.episodes), wide.shape[1]))
    loops.gather(multisets, wide, sums)
    return sums[:, : table.shape[1]]


def counts(multisets: Multisets, shares: Floats) -> Floats:
    """[row, column] the counts of all episodes, weighted by their shares of the column."""
    wide = _widened(shares * multisets.episodes[:, None])
    table = np.zeros((multisets.distributions[-1] + 1, wide.shape[1]))
    loops.scatter(multisets, wide, table)
    return table[:, : shares.shape[1]]


def _widened(table: Floats) -> Floats:
    wide = np.zeros((len(table), loops.padded(table.shape[1])))
    wide[:, : table.shape[1]] = table
    return wide


def posteriors(multisets: Multisets, parameters: Floats) -> tuple[float, Floats]:
    """The log-likelihood, and [multiset, context] the probability of each context."""
    # Sums down a short last axis are slow.
    shares = times(multisets, np.log(parameters)).T.copy()
    best = shares.max(axis=0)
    np.exp(shares - best, out=shares)
    total = shares.sum(axis=0)
    return float((multisets.episodes * (best + np.log(total))).sum()), (shares / total).T


def normalized(multisets: Multisets, table: Floats) -> Floats:
    """Parameters in proportion to a table of counts."""
    table = np.maximum(table, 1e-200)
    table[:-1] = np.maximum(
        table[:-1] / spread_sums(table[:-1], multisets.distributions), loops.FLOOR
    )
    table[-1] /= table[-1].sum()
    return np.ascontiguousarray(table)


def climb(
    multisets: Multisets,
    start: Floats,
    tolerance: float,
    *,
    keeps_weights: bool = False,
    cycles: int,
    wanted: float = -np.inf,
    stop: Stop = never,
) -> LocalOptimum:
    """Run EM until it gains less than `tolerance`, for at least one cycle of three steps."""
    rows, contexts = start.shape
    points, lanes = np.empty((4, rows, contexts)), loops.padded(contexts)
    points[:] = start
    tables, shares, reach = np.zeros((2, rows, lanes)), np.zeros(lanes), 1.0
    at_once = max(WORK_AT_ONCE // (3 * work(multisets, contexts)), 2)
    reached = -np.inf
    while True:
        before = reached
        reached, reach, converged = loops.climb(
            multisets,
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
            return LocalOptimum(reached, points[0].copy(), converged)


def load() -> bool:
    """Load the compiled loops, and say whether they had to be compiled first."""
    if loops.scatter.signatures:  # type: ignore[attr-defined]
        return False
    index, start = np.arange(2, dtype=np.uint32), np.array([[0.5], [0.5], [1.0]])
    multisets = Multisets(index, index[:1], np.ones(1, np.float32), np.ones(1), np.array([0, 2]))

    def run() -> None:
        loops.reassign(multisets, np.zeros(2, np.int64), *np.ones((3, 3, 1)))
        counts(multisets, posteriors(multisets, climb(multisets, start, 1, cycles=1).parameters)[1])

    return has_to_compile(run, "the fit")
