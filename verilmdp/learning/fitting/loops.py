"""EM in log space, accelerated by Varadhan and Roland's squared extrapolation (SQUAREM).

Parameters are [row, context]: the chance of each cell, and in the last row the weights. Tables
that the inner loops read have their columns padded to a multiple of LANES.
"""

import math

import numpy as np

from verilmdp.learning.fitting.tallies import Bags
from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel

LANES = 4
# No chance falls below this, so that every episode stays possible and EM can raise it again.
FLOOR = 1e-13
# A context this much less likely than the best, in logarithms, adds nothing to a sum of floats.
_NEGLIGIBLE = -38.0


def padded(columns: int) -> int:
    return -(-columns // LANES) * LANES


@inlined
def _gather(bags: Bags, bag: int, table: Floats, sums: Floats) -> None:
    """The bag's counts times the table, plus the table's last row."""
    for block in range(len(sums) // LANES):
        at = np.uint64(block * LANES)
        i, j, k = at + np.uint64(1), at + np.uint64(2), at + np.uint64(3)
        a, b, c, d = table[-1, at], table[-1, i], table[-1, j], table[-1, k]
        for own in range(bags.first[bag], bags.first[bag + 1]):
            row, times = bags.row[own], bags.times[own]
            a += times * table[row, at]
            b += times * table[row, i]
            c += times * table[row, j]
            d += times * table[row, k]
        sums[at], sums[i], sums[j], sums[k] = a, b, c, d


@inlined
def _scatter(bags: Bags, bag: int, shares: Floats, table: Floats) -> None:
    """The transpose of `_gather`, added to the table."""
    for block in range(len(shares) // LANES):
        at = np.uint64(block * LANES)
        i, j, k = at + np.uint64(1), at + np.uint64(2), at + np.uint64(3)
        a, b, c, d = shares[at], shares[i], shares[j], shares[k]
        for own in range(bags.first[bag], bags.first[bag + 1]):
            row, times = bags.row[own], bags.times[own]
            table[row, at] += times * a
            table[row, i] += times * b
            table[row, j] += times * c
            table[row, k] += times * d
        table[-1, at] += a
        table[-1, i] += b
        table[-1, j] += c
        table[-1, k] += d


@entry
def gather(bags: Bags, table: Floats, sums: Floats) -> None:
    for bag in range(len(sums)):
        _gather(bags, bag, table, sums[bag])


@entry
def scatter(bags: Bags, shares: Floats, table: Floats) -> None:
    for bag in range(len(shares)):
        _scatter(bags, bag, shares[bag], table)


@kernel
def _normalize(laws: Indices, given: Floats, parameters: Floats, keeps_weights: bool) -> None:
    contexts = parameters.shape[1]
    for law in range(len(laws) - 1):
        for context in range(contexts):
            total = 1e-300
            for row in range(laws[law], laws[law + 1]):
                total += given[row, context]
            spare = 1 - FLOOR * (laws[law + 1] - laws[law])
            for row in range(laws[law], laws[law + 1]):
                parameters[row, context] = FLOOR + spare / total * given[row, context]
    if not keeps_weights:
        total = 0.0
        for context in range(contexts):
            total += given[-1, context]
        for context in range(contexts):
            parameters[-1, context] = max(given[-1, context] / total, 1e-100)


@kernel
def _em_step(
    bags: Bags, now: Floats, after: Floats, tables: Floats, shares: Floats, keeps_weights: bool
) -> float:
    """Returns the log-likelihood of `now`."""
    logs, counts, contexts = tables[0], tables[1], now.shape[1]
    for row in range(len(now)):
        for context in range(contexts):
            logs[row, context], counts[row, context] = math.log(now[row, context]), 0.0
    likelihood = 0.0
    for bag in range(len(bags.episodes)):
        _gather(bags, bag, logs, shares)
        best, total = shares[0], 0.0
        for context in range(1, contexts):
            best = max(best, shares[context])
        for context in range(contexts):
            below = shares[context] - best
            shares[context] = math.exp(below) if _NEGLIGIBLE < below < 0 else 1.0 * (below == 0)
            total += shares[context]
        likelihood += bags.episodes[bag] * (best + math.log(total))
        for context in range(contexts):
            shares[context] *= bags.episodes[bag] / total
        _scatter(bags, bag, shares, counts)
    _normalize(bags.laws, counts, after, keeps_weights)
    return likelihood


@entry
def climb(
    bags: Bags,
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
        before = _em_step(bags, now, once, tables, shares, keeps_weights)
        reached = _em_step(bags, once, twice, tables, shares, keeps_weights)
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
        _normalize(bags.laws, far, far, keeps_weights)
        leapt = _em_step(bags, far, now, tables, shares, keeps_weights)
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
def reassign(bags: Bags, law_of: Indices, shares: Floats, counts: Floats, totals: Floats) -> None:
    """Give each bag in turn its posterior under the counts of all other episodes.

    `counts` is by row and `totals` by law. Both include a prior, and are kept up to date. `shares`
    has a spare last row.
    """
    contexts, scores = shares.shape[1], shares[-1]
    for bag in range(len(bags.episodes)):
        best, total = -math.inf, 0.0
        for context in range(contexts):
            share = shares[bag, context]
            score = math.log(max(counts[-1, context] - share, FLOOR))
            for own in range(bags.first[bag], bags.first[bag + 1]):
                totals[law_of[bags.row[own]], context] -= share * bags.times[own]
            for own in range(bags.first[bag], bags.first[bag + 1]):
                row, times = bags.row[own], bags.times[own]
                chance = (counts[row, context] - share * times) / totals[law_of[row], context]
                score += times * math.log(max(chance, FLOOR))
            scores[context], best = score, max(best, score)
        for context in range(contexts):
            scores[context] = math.exp(scores[context] - best)
            total += scores[context]
        for context in range(contexts):
            share = shares[bag, context]
            moved = bags.episodes[bag] * (scores[context] / total - share)
            shares[bag, context] = scores[context] / total
            counts[-1, context] += moved
            for own in range(bags.first[bag], bags.first[bag + 1]):
                row, times = bags.row[own], bags.times[own]
                counts[row, context] += moved * times
                totals[law_of[row], context] += (moved + share) * times
