"""EM in log space, accelerated by Varadhan and Roland's squared extrapolation (SQUAREM).

Parameters are [row, context]: the probability of each cell, and in the last row the weights. Tables
that the inner loops read have their columns padded to a multiple of LANES.
"""

import math

import numpy as np

from verilmdp.learning.fitting.tallies import Multisets
from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel

LANES = 4
# No probability falls below this, so that every episode stays possible and EM can raise it again.
FLOOR = 1e-13
# A context this much less likely than the best, in logarithms, adds nothing to a sum of floats.
_NEGLIGIBLE = -38.0


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


@inlined
def _gather(multisets: Multisets, multiset: int, table: Floats, sums: Floats) -> None:
    """The multiset's counts times the table, plus the table's last row."""
    for block in range(len(sums) // LANES):
        at = np.uint64(block * LANES)
        i, j, k = at + np.uint64(1), at + np.uint64(2), at + np.uint64(3)
        a, b, c, d = table[-1, at], table[-1, i], table[-1, j], table[-1, k]
        for member in range(multisets.first[multiset], multisets.first[multiset + 1]):
            row, times = multisets.row[member], multisets.times[member]
            a += times * table[row, at]
            b += times * table[row, i]
            c += times * table[row, j]
            d += times * table[row, k]
        sums[at], sums[i], sums[j], sums[k] = a, b, c, d


@inlined
def _scatter(multisets: Multisets, multiset: int, shares: Floats, table: Floats) -> None:
    """The transpose of `_gather`, added to the table."""
    for block in range(len(shares) // LANES):
        at = np.uint64(block * LANES)
        i, j, k = at + np.uint64(1), at + np.uint64(2), at + np.uint64(3)
        a, b, c, d = shares[at], shares[i], shares[j], shares[k]
        for member in range(multisets.first[multiset], multisets.first[multiset + 1]):
            row, times = multisets.row[member], multisets.times[member]
            table[row, at] += times * a
            table[row, i] += times * b
            table[row, j] += times * c
            table[row, k] += times * d
        table[-1, at] += a
        table[-1, i] += b
        table[-1, j] += c
        table[-1, k] += d


@entry
def gather(multisets: Multisets, table: Floats, sums: Floats) -> None:
    for multiset in range(len(sums)):
        _gather(multisets, multiset, table, sums[multiset])


@entry
def scatter(multisets: Multisets, shares: Floats, table: Floats) -> None:
    for multiset in range(len(shares)):
        _scatter(multisets, multiset, shares[multiset], table)


@kernel
def _normalize(
    distributions: Indices, given: Floats, parameters: Floats, keeps_weights: bool
) -> None:
    contexts = parameters.shape[1]
    for distribution in range(len(distributions) - 1):
        for context in range(contexts):
            total = 1e-300
            for row in range(distributions[distribution], distributions[distribution + 1]):
                total += given[row, context]
            spare = 1 - FLOOR * (distributions[distribution + 1] - distributions[distribution])
            for row in range(distributions[distribution], distributions[distribution + 1]):
                parameters[row, context] = FLOOR + spare / total * given[row, context]
    if not keeps_weights:
        total = 0.0
        for context in range(contexts):
            total += given[-1, context]
        for context in range(contexts):
            parameters[-1, context] = max(given[-1, context] / total, 1e-100)


@kernel
def _em_step(
    multisets: Multisets,
    now: Floats,
    after: Floats,
    tables: Floats,
    shares: Floats,
    keeps_weights: bool,
) -> float:
    """Returns the log-likelihood of `now`."""
    logs, counts, contexts = tables[0], tables[1], now.shape[1]
    for row in range(len(now)):
        for context in range(contexts):
            logs[row, context], counts[row, context] = math.log(now[row, context]), 0.0
    likelihood = 0.0
    for multiset in range(len(multisets.episodes)):
        _gather(multisets, multiset, logs, shares)
        best, total = shares[0], 0.0
        for context in range(1, contexts):
            best = max(best, shares[context])
        for context in range(contexts):
            below = shares[context] - best
            shares[context] = math.exp(below) if _NEGLIGIBLE < below < 0 else 1.0 * (below == 0)
            total += shares[context]
        likelihood += multisets.episodes[multiset] * (best + math.log(total))
        for context in range(contexts):
            shares[context] *= multisets.episodes[multiset] / total
        _scatter(multisets, multiset, shares, counts)
    _normalize(multisets.distributions, counts, after, keeps_weights)
    return likelihood


@entry
def climb(
    multisets: Multisets,
    points: Floats,
    tables: Floats,
    shares: Floats,
    keeps_weights: bool,
    tolerance: float,
    cycles: int,
    reach: float,
) -> tuple[float, float, bool]:
    """Improve points[0], until two cycles in a row gain less than `tolerance`, or one far less.

    The other three points start as its copies. Returns a log-likelihood that it has at least, the
    longest extrapolation to allow next, and whether it has converged.
    """
    now, once, twice, far = points[0], points[1], points[2], points[3]
    rows, contexts, reached, calm = len(now), now.shape[1], -math.inf, 0
    for _ in range(cycles):
        before = _em_step(multisets, now, once, tables, shares, keeps_weights)
        reached = _em_step(multisets, once, twice, tables, shares, keeps_weights)
        # In square roots, no step can leave the simplex and an optimum on its edge is smooth.
        slope = bend = 1e-300
        for row in range(rows):
            for at in range(contexts):
                a, b, c = (
                    math.sqrt(now[row, at]),
                    math.sqrt(once[row, at]),
                    math.sqrt(twice[row, at]),
                )
                slope, bend = slope + (b - a) ** 2, bend + (c - 2 * b + a) ** 2
        length = min(max(math.sqrt(slope / bend), 1.0), reach)
        for row in range(rows - keeps_weights):
            for at in range(contexts):
                a, b, c = (
                    math.sqrt(now[row, at]),
                    math.sqrt(once[row, at]),
                    math.sqrt(twice[row, at]),
                )
                far[row, at] = (a + 2 * length * (b - a) + length**2 * (c - 2 * b + a)) ** 2
        _normalize(multisets.distributions, far, far, keeps_weights)
        leapt = _em_step(multisets, far, now, tables, shares, keeps_weights)
        if leapt >= reached:
            reached, reach = leapt, reach * (4 if length == reach else 1)
        else:
            reach = max(length / 4, 1.0)
            for row in range(rows):
                for at in range(contexts):
                    now[row, at] = twice[row, at]
        calm = calm + 1 if reached - before < tolerance else 0
        if calm == 2 or (length < 4 and reached - before < tolerance / 30):
            return reached, reach, True
    return reached, reach, False


@entry
def reassign(
    multisets: Multisets, distribution_of: Indices, shares: Floats, counts: Floats, totals: Floats
) -> None:
    """Give each multiset in turn its posterior under the counts of all other episodes.

    `counts` is by row and `totals` by distribution. Both include a prior, and are kept up to date.
    `shares` has a spare last row.
    """
    contexts, scores = shares.shape[1], shares[-1]
    for multiset in range(len(multisets.episodes)):
        best, total = -math.inf, 0.0
        for context in range(contexts):
            share = shares[multiset, context]
            score = math.log(max(counts[-1, context] - share, FLOOR))
            for member in range(multisets.first[multiset], multisets.first[multiset + 1]):
                totals[distribution_of[multisets.row[member]], context] -= (
                    share * multisets.times[member]
                )
            for member in range(multisets.first[multiset], multisets.first[multiset + 1]):
                row, times = multisets.row[member], multisets.times[member]
                probability = (counts[row, context] - share * times) / totals[
                    distribution_of[row], context
                ]
                score += times * math.log(max(probability, FLOOR))
            scores[context], best = score, max(best, score)
        for context in range(contexts):
            scores[context] = math.exp(scores[context] - best)
            total += scores[context]
        for context in range(contexts):
            share = shares[multiset, context]
            moved = multisets.episodes[multiset] * (scores[context] / total - share)
            shares[multiset, context] = scores[context] / total
            counts[-1, context] += moved
            for member in range(multisets.first[multiset], multisets.first[multiset + 1]):
                row, times = multisets.row[member], multisets.times[member]
                counts[row, context] += moved * times
                totals[distribution_of[row], context] += (moved + share) * times
