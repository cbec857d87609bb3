"""Where EM begins: a spectral start, random ones, and rearrangements of the best so far."""

from functools import cached_property

import numpy as np

from verilmdp.learning.fitting.loops import reassign
from verilmdp.learning.fitting.mixture import counts, normalized, posteriors, times
from verilmdp.learning.fitting.tallies import Multisets, Tallies, spread_sums
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats

POWER_ROUNDS = 4
SPARE_DIRECTIONS = 2
CLUSTERING_ROUNDS = 5
LOOSENING_ROUNDS = 8
FEW = 5
PRIOR_DRAWS = (1, 4, 16)


class Starts:
    def __init__(self, multisets: Multisets, contexts: int, random: np.random.Generator) -> None:
        self.multisets, self.contexts, self.random = multisets, contexts, random
        self.totals = counts(multisets, np.ones((len(multisets.episodes), 1)))
        self.pooled = normalized(multisets, self.totals + 0.5)

    @cached_property
    def is_sparse(self) -> bool:
        """Whether a quarter of the cells occurred only a few times for each context."""
        return bool((self.totals[:-1] < FEW * self.contexts).mean() > 0.25)

    def smoothed(self, shares: Floats) -> Floats:
        """From [multiset, context] shares, with one pooled draw added to each distribution."""
        return normalized(self.multisets, counts(self.multisets, shares) + self.pooled)

    def scattered(self, is_flat: bool) -> Floats:
        """Each distribution drawn uniformly, or around the pooled one; the weights are equal."""
        noise = self.random.exponential(size=(len(self.pooled), self.contexts))
        noise[-1] = 1
        return normalized(self.multisets, noise if is_flat else noise * self.pooled)

    def spectral(self) -> Floats:
        """Cluster the episodes along the leading directions of their second moments.

        Within one context, an episode's counts less what the pooled distributions expect are noise
        of about equal size in all directions, once scaled. M contexts add a part of rank M - 1.
        """
        multisets, pooled, distributions = (
            self.multisets,
            self.pooled[:-1],
            self.multisets.distributions,
        )
        scale = 1 / np.sqrt(self.totals[:-1] + 1)
        length = np.maximum(times(multisets, np.append(np.ones_like(pooled), [[0]], axis=0)), 1)

        def project(directions: Floats) -> Floats:
            table = np.zeros((len(self.pooled), directions.shape[1]))
            table[:-1] = scale * directions - spread_sums(
                pooled * scale * directions, distributions
            )
            return times(multisets, table) / length

        directions = self.random.normal(size=(len(pooled), self.contexts - 1 + SPARE_DIRECTIONS))
        for _ in range(POWER_ROUNDS):
            table = counts(multisets, project(directions))[:-1]
            residual = scale * (table - pooled * spread_sums(table, distributions))
            directions = np.linalg.svd(residual, full_matrices=False)[0]
        return self.smoothed(self._clustered(project(directions[:, : self.contexts - 1])))

    def _clustered(self, points: Floats) -> Floats:
        """[multiset, context] by k-means, from centres that are drawn far from each other."""
        weight, centres = self.multisets.episodes, np.zeros((self.contexts, points.shape[1]))
        distance = np.ones(len(points))
        for at in range(self.contexts):
            odds = (weight * distance).cumsum()
            centres[at] = points[np.searchsorted(odds, self.random.random() * odds[-1])]
            from_centre = ((points - centres[at]) ** 2).sum(axis=1)
            distance = np.minimum(distance, from_centre) if at else from_centre
        for _ in range(CLUSTERING_ROUNDS):
            nearest = (2 * points @ centres.T - (centres**2).sum(axis=1)).argmax(axis=1)
            shares: Floats = np.eye(self.contexts)[nearest]
            centres = (shares.T * weight) @ points / (weight @ shares + 1e-9)[:, None]
        return shares

    def split(self, parameters: Floats) -> Floats:
        """From one context fewer: cut one of them in two, along a random direction."""
        shares = posteriors(self.multisets, parameters)[1]
        cut = self.random.choice(shares.shape[1], p=parameters[-1] / parameters[-1].sum())
        divided = parameters[:, cut : cut + 1]
        tilted = normalized(
            self.multisets, divided * self.random.gamma(4, size=(len(divided), 2)) + 1e-9
        )
        side = times(self.multisets, np.log(tilted[:, :1] / tilted[:, 1:]))[:, 0]
        mass = shares[:, cut] * self.multisets.episodes
        moved = shares[:, cut] * (side > (mass * side).sum() / (mass.sum() + 1e-300))
        shares[:, cut] -= moved
        return self.smoothed(np.column_stack([shares, moved]))

    def loosened(self, parameters: Floats) -> Floats:
        """Let each episode choose its context by the others' counts alone.

        Where counts are sparse EM sticks, as an episode's rare draws tie it to its own context.
        """
        multisets, shares = self.multisets, posteriors(self.multisets, parameters)[1]
        table = counts(multisets, shares) + self.pooled * self.random.choice(PRIOR_DRAWS)
        table, totals = (
            np.ascontiguousarray(table),
            np.add.reduceat(table[:-1], multisets.distributions[:-1]),
        )
        distribution_of = np.repeat(np.arange(len(totals)), np.diff(multisets.distributions))
        shares = np.ascontiguousarray(np.vstack([shares, shares[:1]]))
        for _ in range(LOOSENING_ROUNDS):
            reassign(multisets, distribution_of, shares, table, totals)
        return self.smoothed(shares[:-1])

    def rearranged(self, parameters: Floats) -> Floats:
        """Drop one context and split another, a move that EM cannot make."""
        return self.split(np.delete(parameters, self.random.integers(self.contexts), axis=1))


def start_from(
    tallies: Tallies, episodes: Episodes, posteriors: Floats, random: np.random.Generator
) -> Floats:
    """From the [episode, context] posteriors of the first episodes, under any earlier fit."""
    multisets, count = tallies.multisets, len(posteriors)
    weighted = posteriors.T * episodes.episode_counts()[:count]
    shares = [
        np.bincount(tallies.multiset[:count], each, len(multisets.episodes)) for each in weighted
    ]
    return Starts(multisets, len(shares), random).smoothed(
        np.transpose(shares) / multisets.episodes[:, None]
    )
