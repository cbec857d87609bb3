"""Choose a few beliefs that stand for all those that episodes really meet.

They are picked one after another as in k-means++ (Arthur and Vassilvitskii, 2007), by Hellinger
distance, so each list begins with the shorter ones.
"""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.context_mdps import ContextMdps
from verilmdp.planning.search.particles import advance_particles, expected_gaps, start_particles

EPISODES = 256
MOST_STEPS = 400
SAMPLES, SAMPLED_NUMBERS = 8192, 1 << 20
EXPLORATION = 0.3
"""The episodes take the QMDP action or, with a probability of up to this, a random one."""


class SampledBeliefs:
    def __init__(self, mdps: ContextMdps) -> None:
        # A fixed seed keeps the planner deterministic.
        self._random = np.random.default_rng(0)
        self._roots = np.sqrt(_sampled_beliefs(mdps, self._random))
        self._chosen, self._distance = [0], self._from(0)

    def first(self, count: int) -> Floats:
        """[belief, context] fewer than `count` if no more are distinct."""
        while len(self._chosen) < count and (total := self._distance.cumsum())[-1] > 1e-12:
            self._chosen.append(int(total.searchsorted(self._random.random() * total[-1])))
            self._distance = np.minimum(self._distance, self._from(self._chosen[-1]))
        beliefs: Floats = self._roots[self._chosen[:count]] ** 2
        return beliefs

    def _from(self, sample: int) -> Floats:
        distance: Floats = ((self._roots - self._roots[sample]) ** 2).sum(axis=1)
        return distance


def nearest(beliefs: Floats, among: Floats) -> Indices:
    found: Indices = (np.sqrt(beliefs) @ np.sqrt(among).T).argmax(axis=1)
    return found


def _sampled_beliefs(mdps: ContextMdps, random: np.random.Generator) -> Floats:
    """The prior, and then posteriors, each step's in proportion to its discount."""
    model, edges, criterion = mdps.model, mdps.lmdp.edges, mdps.lmdp.criterion
    step_state, belief = start_particles(mdps.lmdp, EPISODES, random)
    discount, met = float(criterion.discount), [belief.copy()]
    exploration = EXPLORATION * random.random(EPISODES) ** 2
    most = min(MOST_STEPS, 4 * SAMPLED_NUMBERS // belief.size)
    for _ in range(int(min((criterion.horizon or 3 * mdps.steps) - 1, most))):
        gaps = expected_gaps(model, step_state, belief)
        explores = random.random(EPISODES) < exploration
        gaps[explores] = np.where(
            gaps[explores] < np.inf, random.random(gaps[explores].shape), np.inf
        )
        advance_particles(
            model, step_state, belief, gaps.argmin(axis=1), discount * random.random(EPISODES)
        )
        met.append(belief.copy())
    weights = discount ** np.arange(len(met))
    count = min(SAMPLES, SAMPLED_NUMBERS // len(edges.weights) + EPISODES)
    step = random.choice(len(met), count, p=weights / weights.sum())
    return np.vstack([edges.weights, np.array(met)[step, random.integers(EPISODES, size=count)]])
