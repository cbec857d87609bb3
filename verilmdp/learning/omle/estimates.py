"""The most likely model with M contexts, kept up to date as episodes come in.

Each state and action has one distribution for all steps, and a reward distribution that ignores the
next state, until the episodes show otherwise.
"""

from dataclasses import dataclass, replace
from fractions import Fraction
from math import lgamma, prod

import numpy as np

from verilmdp.learning.fitting import mixture
from verilmdp.learning.fitting.diagnosis import Diagnosis, diagnosed
from verilmdp.learning.fitting.search import ROUGH, Search
from verilmdp.learning.fitting.starts import start_from
from verilmdp.learning.fitting.tallies import Structure, draws, tally
from verilmdp.learning.models import exact_model
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP
from verilmdp.simulation.playing import Player

# Distributions may depend on the step or the next state only if their table has at most so many
# entries.
FINE_TABLE = 3_000_000
# The logarithm of the Bayes factor at which a distribution is split.
EVIDENCE = 6.0
RESTARTS, LAST_RESTARTS = 2, 10
ROUND_TOLERANCE = 1e-6
STEP, NEXT_STATE = 1, 4


@dataclass(frozen=True)
class Tables:
    """Expected counts or probabilities. An axis that never matters has length 1."""

    weights: Floats
    start: Floats
    """[context, state]"""
    moves: Floats
    """[context, step, state, action, next state]"""
    pays: Floats
    """[context, step, state, action, next state, reward]"""
    rewards: tuple[Fraction, ...]

    def as_model(self, player: Player) -> LMDP:
        return exact_model(
            player.setting,
            weights=self.weights,
            initial=self.start,
            transitions=self.moves,
            rewards=self.pays,
            reward_values=self.rewards,
            available=player.available(),
        )

    def smoothed(self) -> Tables:
        """With half a draw from the pooled distribution, for where a context is new."""

        def mixed(counts: Floats) -> Floats:
            pooled = counts.sum(axis=0)
            total: Floats = counts + pooled / (2 * pooled.sum(axis=-1, keepdims=True) + 1e-300)
            return total

        return replace(
            self, start=mixed(self.start), moves=mixed(self.moves), pays=mixed(self.pays)
        )


@dataclass(frozen=True)
class Estimate:
    counts: Tables
    log_likelihood: float
    distributions: int
    """How many were drawn from, each counted once for each context."""
    free_parameters: int


class Estimator:
    def __init__(self, player: Player, contexts: int, stop: mixture.Stop = mixture.never) -> None:
        self.player, self.contexts, self.stop = player, contexts, stop
        self._parts: list[Episodes] = []
        self._structure = Structure(mixes_transitions=True, mixes_rewards=True)
        self._shares: Floats | None = None
        self._states = len(player.setting.states)

    def add(self, episodes: Episodes) -> None:
        self._parts = [Episodes.joined([*self._parts, episodes])]

    def estimate(self, is_last: bool = False) -> Estimate:
        """The last one gets more starts, and a finer tolerance."""
        episodes = self._episodes()
        if len(episodes.states) > self._states:
            self._states, self._structure = len(episodes.states), Structure(True, True)
        for tries_left in (1, 0):
            shares, likelihood, distributions, free = self._fit(episodes, is_last)
            fine = _fine_counts(episodes, shares)
            found = _structure(fine) if tries_left else self._structure
            if all(np.all(new == old) for new, old in zip(found, self._structure, strict=True)):
                break
            self._structure = found
        structure = self._structure
        pays = _pooled(fine.pays, NEXT_STATE, structure.rewards_by_next_state)
        counts = replace(
            fine,
            moves=_pooled(fine.moves, STEP, structure.transitions_by_step),
            pays=_pooled(pays, STEP, structure.rewards_by_step),
        )
        return Estimate(counts, likelihood, distributions, free)

    def diagnosis(self) -> Diagnosis:
        """Of the last estimate."""
        assert self._shares is not None
        return diagnosed(
            self._episodes(), self._structure, self._shares, self.player.random, self.stop
        )

    def _episodes(self) -> Episodes:
        return self._parts[0].with_rewards(self.player.rewards).padded(self.player.setting.horizon)

    def _fit(self, episodes: Episodes, is_last: bool) -> tuple[Floats, float, int, int]:
        tallies, random = tally(episodes, self._structure), self.player.random
        multisets, given = tallies.multisets, []
        if self._shares is not None and len(multisets.row):
            # Cells come and go, so what carries over is each earlier episode's posterior.
            given.append(start_from(tallies, episodes, self._shares, random))
        restarts, fine = (LAST_RESTARTS, ROUGH) if is_last else (RESTARTS, ROUND_TOLERANCE)
        search = Search(self.contexts, random, restarts, stop=self.stop, rough=fine, fine=fine)
        likelihood, shares = mixture.posteriors(
            multisets, search.run(multisets, given).local_optimum.parameters
        )
        self._shares = shares[tallies.multiset]
        distributions = self.contexts * sum(
            len(each.first) - 1 for each in (tallies.moves, tallies.pays)
        )
        free = tallies.free_parameters(self.contexts)
        return self._shares, likelihood + tallies.shared_log_likelihood, distributions, free


def _fine_counts(episodes: Episodes, shares: Floats) -> Tables:
    """By step and next state, as far as the tables stay small."""
    size, steps = len(episodes.states), int(episodes.lengths[0])
    moves = shares.shape[1] * size * len(episodes.actions) * size
    by_next_state = moves * len(episodes.rewards) <= FINE_TABLE
    pays = moves * len(episodes.rewards) // (1 if by_next_state else size)
    by_step = steps * max(moves, pays) <= FINE_TABLE
    by_context = [np.repeat(each, steps) for each in shares.T]
    start, moved, paid = (
        np.array(
            [np.bincount(keys, each[drew], prod(shape)).reshape(shape) for each in by_context],
            np.float64,
        )
        for shape, keys, drew in draws(
            episodes, Structure(True, True, by_next_state, by_step, by_step)
        )
    )
    return Tables(shares.sum(axis=0), start, moved, paid, episodes.rewards)


def _structure(fine: Tables) -> Structure:
    by_next_state = _matters(fine.pays.sum(axis=STEP, keepdims=True), NEXT_STATE)
    pays = fine.pays.copy()
    # Distributions that ignore the next state are tested once, at its first position.
    pays[:, :, ~by_next_state] = 0
    pays[:, :, ~by_next_state, :1] = fine.pays[:, :, ~by_next_state].sum(axis=-2, keepdims=True)
    return Structure(True, True, by_next_state, _matters(pays, STEP), _matters(fine.moves, STEP))


def _matters(counts: Floats, axis: int) -> np.ndarray:
    """[state, action] whether separate distributions along the axis fit the counts far better."""
    pooled = counts.sum(axis=axis, keepdims=True)
    prior = (pooled.sum(axis=0, keepdims=True) > 0) / 2

    def evidence(table: Floats) -> Floats:
        by_distribution = _log_rising(prior, table).sum(axis=-1)
        by_distribution -= _log_rising(prior.sum(axis=-1), table.sum(axis=-1))
        by_pair: Floats = by_distribution.reshape(
            -1, *table.shape[2:4], prod(table.shape[4:-1])
        ).sum((0, 3))
        return by_pair

    return evidence(counts) > evidence(pooled) + EVIDENCE


def _log_rising(base: Floats, steps: Floats) -> Floats:
    """log Gamma(base + steps) - log Gamma(base)"""
    logs, is_drawn = np.zeros(steps.shape), steps > 1e-9
    bases = np.broadcast_to(base, steps.shape)[is_drawn]
    logs[is_drawn] = [
        lgamma(a + n) - lgamma(a)
        for a, n in zip(bases.tolist(), steps[is_drawn].tolist(), strict=True)
    ]
    return logs


def _pooled(counts: Floats, axis: int, matters: np.ndarray | bool) -> Floats:
    pooled: Floats = counts.sum(axis=axis, keepdims=True)
    if not np.any(matters):
        return pooled
    return np.where(
        np.reshape(matters, counts.shape[2:4] + (1,) * (counts.ndim - 4)), counts, pooled
    )
