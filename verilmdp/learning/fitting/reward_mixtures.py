"""The most likely reward mixture, as plain arrays."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from verilmdp.learning.fitting.mixture import Stop, never, normalized, posteriors
from verilmdp.learning.fitting.search import Search
from verilmdp.learning.fitting.tallies import SHARED, Structure, tally
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats

# Added to each probability of a given start, as EM cannot leave a zero.
SOFTENING = 1e-4


class RewardMixture(NamedTuple):
    weights: Floats
    """[context]"""
    distributions: Floats
    """[context, state, action, reward]; all zeros where the state and action never occurred."""
    log_likelihood: float
    """Of the rewards, given the states and actions."""


def fit_reward_mixture(
    episodes: Episodes,
    contexts: int,
    *,
    starts: Sequence[tuple[ArrayLike, ArrayLike]] = (),
    weights: ArrayLike | None = None,
    restarts: int | None = None,
    seed: int | np.random.Generator = 0,
    stop: Stop = never,
) -> RewardMixture:
    """Maximise the likelihood of the rewards. Call `mixture.load` first to announce compilation.

    Args:
        starts: weights and distributions to begin from, shaped as in the result.
        weights: keeps the weights fixed at these.
        restarts: how many more starts to make up; 0 only climbs from `starts`.
        stop: asked now and then; once it says so, the best so far is returned.
    """
    tallies = tally(episodes, Structure(mixes_transitions=False, mixes_rewards=True))
    pays, multisets = tallies.pays, tallies.multisets
    keys = pays.key[pays.row != SHARED]
    tables = (
        np.vstack(
            [
                np.asarray(distributions, float).reshape(contexts, -1).T[keys],
                np.asarray(shares, float),
            ]
        )
        for shares, distributions in starts
    )
    given = [normalized(multisets, table + SOFTENING) for table in tables]
    fixed = None if weights is None else np.asarray(weights, np.float64)
    restarts = restarts if given or restarts is None else max(restarts, 1)
    search = Search(contexts, np.random.default_rng(seed), restarts, fixed, stop)
    parameters = search.run(multisets, given).local_optimum.parameters
    distributions = pays.dense(pays.probabilities(parameters))[:, 0, :, :, 0]
    return RewardMixture(parameters[-1], distributions, posteriors(multisets, parameters)[0])
