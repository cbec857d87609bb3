"""The most likely mixture that many starts of EM can find."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from verilmdp.learning.fitting.mixture import (
    LocalOptimum,
    Stop,
    climb,
    never,
    normalized,
    posteriors,
    work,
)
from verilmdp.learning.fitting.starts import Starts
from verilmdp.learning.fitting.tallies import Multisets
from verilmdp.model.indexing import Floats

# Starts go on until the best local optimum was reached this often, or less often where they are
# dear.
CONFIRMATIONS, DEAR_CONFIRMATIONS = 16, 6
# Unless a step is cheap, this many are enough if none disagrees.
UNANIMOUS, CHEAP_WORK = 5, 5000
LEAST_STARTS, MOST_STARTS = 12, 240
# Above the least number, starts times the work of one step stays below this.
ALL_STARTS_WORK = 6_000_000
# The most work of one start, and of the last climb: some 0.2 and 8 seconds.
START_WORK, CLIMB_WORK = 80_000_000, 3_000_000_000
# With more work in a step, the starts run on a sample. Its best local optima go on to larger ones.
SAMPLE_WORK = 200_000
SAMPLE_GROWTH = 8
MOST_CYCLES = 3000
FINALISTS = 3
FINALS_WORK = 150_000_000
# Gains at which a climb ends, and the distance at which two local optima are one, for each episode.
ROUGH, FINE, SAME = 3e-8, 1e-10, 1e-5


class Found(NamedTuple):
    local_optimum: LocalOptimum
    starts: int
    starts_at_best: int
    screened_on: int
    """The episodes on which the starts were compared."""


@dataclass(frozen=True)
class Search:
    """`restarts` is how many starts to make up; by default, it depends on the local optima."""

    contexts: int
    random: np.random.Generator
    restarts: int | None = None
    weights: Floats | None = None
    """Fixed weights."""
    stop: Stop = never
    rough: float = ROUGH
    fine: float = FINE

    def run(
        self,
        multisets: Multisets,
        given: Sequence[Floats] = (),
        fewer: Floats | None = None,
        wanted: float = -np.inf,
    ) -> Found:
        """`given` are starts to try first, and `fewer` is a fit with one context less.

        A long climb is given up once it clearly cannot reach the log-likelihood `wanted`.
        """
        episodes = int(multisets.episodes.sum())
        if self.contexts == 1 or not len(multisets.row):
            totals = Starts(multisets, 1, self.random).totals.repeat(self.contexts, axis=1)
            alike = self._weighted(normalized(multisets, totals))
            return Found(LocalOptimum(posteriors(multisets, alike)[0], alike, True), 1, 1, episodes)
        *samples, _ = [multisets] if self.restarts == 0 else self._samples(multisets)
        screened = samples[0] if samples else multisets
        local_optima, at_best = self._screen(screened, given, fewer)
        finalists = _distinct(local_optima, screened)[:FINALISTS]
        # Sampling moves a sample's local optimum by about one unit for each parameter.
        near = finalists[0].log_likelihood - 2 * int(multisets.distributions[-1])
        rivals = [
            local_optimum.parameters
            for local_optimum in finalists
            if local_optimum.log_likelihood >= near
        ]
        for sample in [*samples[1:], multisets] if samples else ():
            smooth = Starts(sample, self.contexts, self.random).smoothed
            rivals = [smooth(posteriors(sample, rival)[1]) for rival in rivals]
            # A start that was given is never lost to a sample's noise.
            rivals += given if sample is multisets else ()
            if len(rivals) > 1:
                cycles = FINALS_WORK // (3 * work(sample, self.contexts)) + 1
                climbed = [self._climb(sample, rival, self.rough, cycles) for rival in rivals]
                rivals = [_distinct(climbed, sample)[0].parameters]
        # On much data, a gain far below 1 means nothing and costs many passes.
        fine = self.rough if samples else self.fine
        cycles = CLIMB_WORK // (3 * work(multisets, self.contexts)) + 3
        local_optimum = self._climb(multisets, rivals[0], fine, cycles, wanted)
        return Found(local_optimum, len(local_optima), at_best, int(screened.episodes.sum()))

    def _weighted(self, start: Floats) -> Floats:
        if self.weights is None:
            return start
        # The heaviest context gets the heaviest weight.
        start, rank = start.copy(), np.argsort(np.argsort(self.weights, kind="stable"))
        start = start[:, np.argsort(start[-1], kind="stable")[rank]]
        start[-1] = np.maximum(self.weights, 1e-100)
        return start

    def _climb(
        self,
        multisets: Multisets,
        start: Floats,
        tolerance: float,
        cycles: int,
        wanted: float = -np.inf,
    ) -> LocalOptimum:
        return climb(
            multisets,
            self._weighted(start),
            tolerance * multisets.episodes.sum(),
            keeps_weights=self.weights is not None,
            cycles=min(cycles, MOST_CYCLES),
            wanted=wanted,
            stop=self.stop,
        )

    def _samples(self, multisets: Multisets) -> list[Multisets]:
        """From small to whole. Each has enough episodes to show every context."""
        samples, least = [multisets], 200 * self.contexts
        total_work = work(multisets, self.contexts)
        budgets = [SAMPLE_WORK * SAMPLE_GROWTH**level for level in (1, 0)]
        for budget in budgets:
            share = (
                max(budget / total_work * len(multisets.episodes), least) / multisets.episodes.sum()
            )
            if 2 * budget < total_work and share < 0.5:
                drawn = self.random.binomial(multisets.episodes.astype(np.int64), share)
                samples.append(multisets.some(drawn.astype(np.float64)))
        return samples[::-1]

    def _screen(
        self, multisets: Multisets, given: Sequence[Floats], fewer: Floats | None
    ) -> tuple[list[LocalOptimum], int]:
        """The local optima, and how many starts reached the best one by themselves."""
        make, same = (
            Starts(multisets, self.contexts, self.random),
            SAME * float(multisets.episodes.sum()),
        )
        step = work(multisets, self.contexts)
        most = min(max(ALL_STARTS_WORK // step, LEAST_STARTS), MOST_STARTS)
        enough = CONFIRMATIONS if most == MOST_STARTS else DEAR_CONFIRMATIONS
        cycles = max(START_WORK // (3 * step), 30)
        local_optima = [self._climb(multisets, start, self.rough, cycles) for start in given]
        heights = [local_optimum.log_likelihood for local_optimum in local_optima]
        leader = max(
            local_optima, key=lambda local_optimum: local_optimum.log_likelihood, default=None
        )
        at_best = sum(height >= max(heights) - same for height in heights)
        can_rearrange = self.contexts > 2 or make.is_sparse
        for turn in range(most if self.restarts is None else self.restarts):
            is_unanimous = at_best == len(local_optima) >= UNANIMOUS and step > CHEAP_WORK
            is_settled = self.restarts is None and (at_best >= enough or is_unanimous)
            if leader and (is_settled or self.stop()):
                break
            rearranges = turn % 2 and turn > min(most // 3, 40) and can_rearrange
            if leader and rearranges:
                is_kept = make.is_sparse and turn % 4 == 1
                start = leader.parameters if is_kept else make.rearranged(leader.parameters)
            elif turn % 32 == 0:
                start = make.spectral()
            elif fewer is not None and turn % 4 == 1:
                start = make.split(fewer)
            else:
                start = make.scattered(is_flat=turn % 8 == 2)
            if make.is_sparse and turn % 8 not in (2, 7):
                start = make.loosened(start)
            local_optima.append(local_optimum := self._climb(multisets, start, self.rough, cycles))
            best = leader.log_likelihood if leader else -np.inf
            # A rearrangement that falls back to where it came from confirms nothing.
            if not rearranges or local_optimum.log_likelihood > best + same:
                heights.append(local_optimum.log_likelihood)
            if local_optimum.log_likelihood > best:
                leader, best = local_optimum, local_optimum.log_likelihood
            at_best = sum(height >= best - same for height in heights)
        return local_optima, at_best


def _distinct(local_optima: Sequence[LocalOptimum], multisets: Multisets) -> list[LocalOptimum]:
    """The highest first."""
    kept: list[LocalOptimum] = []
    same = SAME * multisets.episodes.sum()
    for local_optimum in sorted(
        local_optima, key=lambda local_optimum: -local_optimum.log_likelihood
    ):
        if not kept or local_optimum.log_likelihood < kept[-1].log_likelihood - same:
            kept.append(local_optimum)
    return kept
