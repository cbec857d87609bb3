"""Where EM begins: a spectral start, random ones, and rearrangements of the best so far."""

from functools import cached_property

import numpy as np

from verilmdp.learning.fitting.loops import reassign
from verilmdp.learning.fitting.mixture import counts, normalized, posteriors, times
from verilmdp.learning.fitting.tallies import Bags, spread_sums
from verilmdp.model.indexing import Floats

POWER_ROUNDS = 4
SPARE_DIRECTIONS = 2
CLUSTERING_ROUNDS = 5
LOOSENING_ROUNDS = 8
FEW = 5
PRIOR_DRAWS = (1, 4, 16)


class Starts:
    def __init__(self, bags: Bags, contexts: int, random: np.random.Generator) -> None:
        self.bags, self.contexts, self.random = bags, contexts, random
        self.totals = counts(bags, np.ones((len(bags.episodes), 1)))
        self.pooled = normalized(bags, self.totals + 0.5)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether a quarter of the cells occurred only a few times for each context."""
        return bool((self.totals[:-1] < FEW * self.contexts).mean() > 0.25)

    def smoothed(self, shares: Floats) -> Floats:
        """From [bag, context] shares, with one pooled draw added to each law of each context."""
        return normalized(self.bags, counts(self.bags, shares) + self.pooled)

    def scattered(self, is_flat: bool) -> Floats:
        """Each law drawn uniformly, or around the pooled one; the weights are equal."""
        noise = self.random.exponential(size=(len(self.pooled), self.contexts))
        noise[-1] = 1
        return normalized(self.bags, noise if is_flat else noise * self.pooled)

    def spectral(self) -> Floats:
        """Cluster the episodes along the leading directions of their second moments.

        Within one context, an episode's counts less what the pooled laws expect are noise of
        about equal size in all directions, once scaled. M contexts add a part of rank M - 1.
        """
        bags, pooled, laws = self.bags, self.pooled[:-1], self.bags.laws
        scale = 1 / np.sqrt(self.totals[:-1] + 1)
        length = np.maximum(times(bags, np.append(np.ones_like(pooled), [[0]], axis=0)), 1)

        def project(directions: Floats) -> Floats:
            table = np.zeros((len(self.pooled), directions.shape[1]))
            table[:-1] = scale * directions - spread_sums(pooled * scale * directions, laws)
            return times(bags, table) / length

        directions = self.random.normal(size=(len(pooled), self.contexts - 1 + SPARE_DIRECTIONS))
        for _ in range(POWER_ROUNDS):
            table = counts(bags, project(directions))[:-1]
            residual = scale * (table - pooled * spread_sums(table, laws))
            directions = np.linalg.svd(residual, full_matrices=False)[0]
        return self.smoothed(self._clustered(project(directions[:, : self.contexts - 1])))

    def _clustered(self, points: Floats) -> Floats:
        """[bag, context] by k-means, from centres that are drawn far from each other."""
        weight, centres = self.bags.episodes, np.zeros((self.contexts, points.shape[1]))
        distance = np.ones(len(points))
        for at in range(self.contexts):
            odds = (weight * distance).cumsum()
            centres[at] = points[np.searchsorted(odds, self.random.random() * odds[-1])]
            own = ((points - centres[at]) ** 2).sum(axis=1)
            distance = np.minimum(distance, own) if at else own
        for _ in range(CLUSTERING_ROUNDS):
            nearest = (2 * points @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1)
            shares: Floats = np.eye(self.contexts)[nearest]
            centres = (shares.T * weight) @ points / (weight @ shares + 1e-9)[:, None]
        return shares

    def split(self, parameters: Floats) -> Floats:
        """From one context fewer: cut one of them in two, along a random direction."""
        shares = posteriors(self.bags, parameters)[1]
        cut = self.random.choice(shares.shape[1], p=parameters[-1] / parameters[-1].sum())
        own = parameters[:, cut : cut + 1]
        tilted = normalized(self.bags, own * self.random.gamma(4, size=(len(own), 2)) + 1e-9)
        side = times(self.bags, np.log(tilted[:, :1] / tilted[:, 1:]))[:, 0]
        mass = shares[:, cut] * self.bags.episodes
        moved = shares[:, cut] * (side > (mass * side).sum() / (mass.sum() + 1e-300))
        shares[:, cut] -= moved
        return self.smoothed(np.column_stack([shares, moved]))

    def loosened(self, parameters: Floats) -> Floats:
        """Let each episode choose its context by the others' counts alone.

        Where counts are sparse EM sticks, as an episode's rare draws tie it to its own context.
        """
        bags, shares = self.bags, posteriors(self.bags, parameters)[1]
        table = counts(bags, shares) + self.pooled * self.random.choice(PRIOR_DRAWS)
        table, totals = np.ascontiguousarray(table), np.add.reduceat(table[:-1], bags.laws[:-1])
        law_of = np.repeat(np.arange(len(totals)), np.diff(bags.laws))
        shares = np.ascontiguousarray(np.vstack([shares, shares[:1]]))
        for _ in range(LOOSENING_ROUNDS):
            reassign(bags, law_of, shares, table, totals)
        return self.smoothed(shares[:-1])

    def rearranged(self, parameters: Floats) -> Floats:
        """Drop one context and split another, a move that EM cannot make."""
        return self.split(np.delete(parameters, self.random.integers(self.contexts), axis=1))
