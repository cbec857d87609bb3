"""Seeded random models of the kinds in the planning benchmark."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from verilmdp import LMDP, Formula, from_arrays


def _laws(
    random: np.random.Generator, contexts: int, states: int, actions: int, reach: int, spread: float
) -> NDArray[np.float64]:
    """Laws in thousandths over `reach` next states; `spread` is how much of each is its own."""
    laws = np.zeros((contexts, states, actions, states))
    for state, action in np.ndindex(states, actions):
        own = random.dirichlet(np.ones(reach), contexts)
        mixed = spread * own + (1 - spread) * random.dirichlet(np.ones(reach))
        counts = 1 + np.floor(mixed * (1000 - reach))
        counts[:, 0] += 1000 - counts.sum(axis=1)
        laws[:, state, action, random.choice(states, reach, replace=False)] = counts / 1000
    return laws


def mixed_transitions(
    seed: int,
    contexts: int,
    states: int,
    actions: int,
    reach: int,
    horizon: int | None,
    spread: float = 1,
) -> LMDP:
    random = np.random.default_rng(seed)
    return from_arrays(
        _laws(random, contexts, states, actions, reach, spread),
        (random.integers(0, 801, (states, 1)) + random.integers(0, 201, (states, actions))) / 1000,
        np.eye(states)[0],
        horizon=horizon,
        discount=1 if horizon else 0.9,
    )


def mixed_rewards(seed: int, contexts: int, states: int, actions: int, horizon: int) -> LMDP:
    random = np.random.default_rng(seed)
    tenths = random.integers(1, 10, (contexts, states, actions))
    return from_arrays(
        _laws(random, 1, states, actions, min(states, 2), 1),
        np.stack([10 - tenths, tenths], axis=-1) / 10,
        np.eye(states)[0],
        horizon=horizon,
        reward_values=[0, 1],
        rewards_observed=True,
    )


def experts(seed: int, contexts: int = 4, actions: int = 4) -> LMDP:
    """A population that is low or high, where the experts disagree on what each costly act does."""
    high = np.random.default_rng(seed).integers(2, 19, (contexts, 2, actions)) / 20
    high.sort(axis=1)
    high[:, :, 0] = [0.05, 0.5]
    rewards = np.array([[0], [20]]) - 5 * (np.arange(actions) > 0)
    return from_arrays(
        np.stack([(1 - high).round(2), high], axis=-1), rewards, [1, 0], discount=0.9
    )


def clauses(seed: int, contexts: int = 100, steps: int = 20, literals: int = 3) -> Formula:
    """A random formula, whose model is deterministic with a binary step for each variable."""
    random = np.random.default_rng(seed)
    drawn = (
        (1 + random.choice(steps, literals, replace=False)) * random.choice([-1, 1], literals)
        for _ in range(contexts)
    )
    return Formula(steps, tuple(tuple(clause.tolist()) for clause in drawn))


KINDS: dict[str, Callable[[int], LMDP]] = {
    "dense-L4": partial(mixed_transitions, contexts=4, states=4, actions=4, reach=4, horizon=8),
    "many-L12": partial(mixed_transitions, contexts=12, states=10, actions=3, reach=3, horizon=10),
    "sparse-L3": partial(mixed_transitions, contexts=3, states=15, actions=3, reach=3, horizon=20),
    "rmmdp-M3": partial(mixed_rewards, contexts=3, states=5, actions=3, horizon=12),
    "weak-L3": partial(
        mixed_transitions, contexts=3, states=10, actions=3, reach=3, horizon=30, spread=0.35
    ),
    "long-L2": partial(mixed_transitions, contexts=2, states=20, actions=4, reach=4, horizon=100),
    "wide-L4": partial(mixed_transitions, contexts=4, states=200, actions=5, reach=4, horizon=20),
    "bandit-M6": partial(mixed_rewards, contexts=6, states=1, actions=8, horizon=15),
    "finch": experts,
}
