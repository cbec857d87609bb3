"""Seeded random models. Probabilities are whole thousandths, and each starts in state 0."""

from fractions import Fraction
from functools import partial
from itertools import pairwise
from math import comb

import numpy as np

from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices, offsets
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.model.options import parse_options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows
from verilmdp.papers.constructions.building import (
    Probability,
    distribution,
    exact,
    require_between,
    require_room,
)
from verilmdp.papers.constructions.reward_mixing import reward_mixing_model
from verilmdp.runtime.seeds import Seed, as_seed

GRID = 1000


def _prepare(
    contexts: int, states: int, actions: int, successors: int | None, seed: int
) -> tuple[np.random.Generator, int]:
    for name, count in (("contexts", contexts), ("states", states), ("actions", actions)):
        require_between(f"the number of {name}", count, 1)
    require_between("the seed", seed, 0)
    reach = min(states, GRID) if successors is None else successors
    require_between("the number of successors", reach, 1, min(states, GRID))
    require_room(2 * contexts * states * actions * reach)
    return np.random.default_rng(seed), reach


def _thousandths(random: np.random.Generator, count: int) -> list[int]:
    """Positive, and uniform among all ways to sum to GRID."""
    cuts = sorted(random.choice(GRID - 1, count - 1, replace=False).tolist())
    return [end - begin for begin, end in pairwise([-1, *cuts, GRID - 1])]


def _separated(
    random: np.random.Generator, contexts: int, reach: int, delta: Fraction
) -> list[list[Probability]]:
    """Distributions that share all but a few lumps of size delta, placed anew in each context."""
    lumps = next((n for n in range(contexts + 1) if comb(n + reach - 1, n) >= contexts), None)
    if lumps is None or lumps * delta > 1:
        most = "0" if lumps is None else Fraction(1, lumps)
        raise InputError(
            f"with {contexts} contexts and {reach} successors"
            f" the separation can be at most {most}, found {delta}"
        )
    # Two that differ by one lump make the separation exactly delta.
    placings = dict.fromkeys(
        [(lumps, *[0] * (reach - 1)), (lumps - 1, 1, *[0] * (reach - 2))][:contexts]
    )
    while len(placings) < contexts:
        bars = np.sort(random.choice(lumps + reach - 1, reach - 1, replace=False))
        placings[tuple((np.diff(bars, prepend=-1, append=lumps + reach - 1) - 1).tolist())] = None
    common = [(1 - lumps * delta) * Fraction(n, GRID) for n in _thousandths(random, reach)]
    distributions: list[list[Probability]] = [
        [p + n * delta for p, n in zip(common, placing, strict=True)] for placing in placings
    ]
    return [distributions[at] for at in random.permutation(contexts)]


def _separated_dynamics(
    random: np.random.Generator,
    choices: int,
    contexts: int,
    states: int,
    reach: int,
    delta: Fraction,
) -> Dynamics:
    listed = []
    for _ in range(choices):
        targets = random.choice(states, reach, replace=False).tolist()
        reward = Fraction(int(random.integers(GRID + 1)), GRID).as_integer_ratio()
        keys = [(to, reward) for to in targets]
        rows = _separated(random, contexts, reach, delta)
        listed.append(tuple(distribution(dict(zip(keys, row, strict=True))) for row in rows))
    return Dynamics.of(listed)


def _any_dynamics(
    random: np.random.Generator, choices: int, contexts: int, states: int, reach: int
) -> Dynamics:
    """All draws at once: for each choice its next states, its reward, and each context's cuts."""
    bounds = [
        _sample_bounds(states, reach),
        [GRID + 1],
        _sample_bounds(GRID - 1, reach - 1) * contexts,
    ]
    draws = random.integers(
        np.concatenate(bounds).astype(np.int64), size=(choices, sum(map(len, bounds)))
    )
    for_targets, reward, for_cuts = np.hsplit(draws, offsets(list(map(len, bounds)))[1:-1])
    targets = _samples(for_targets, states, reach).repeat(contexts, axis=0)
    cuts = np.sort(_samples(for_cuts.reshape(len(targets), -1), GRID - 1, reach - 1))
    probabilities = Rationals.shortest(np.diff(cuts, prepend=-1, append=GRID - 1).ravel() / GRID)
    moves = Rows(np.arange(len(targets) + 1) * reach, targets.ravel(), probabilities)
    rewards = Rationals.shortest(reward.repeat(contexts * reach) / GRID)
    return Dynamics.paying(moves, rewards, np.arange(len(moves)).reshape(choices, contexts))


def _sample_bounds(population: int, size: int) -> list[int]:
    return [*range(population - size + 1, population + 1), *range(size, 1, -1)]


def _samples(draws: Indices, population: int, size: int) -> Indices:
    """[row] what `Generator.choice` makes of these draws: Floyd's algorithm, and a shuffle."""
    chosen, rows = draws[:, :size].copy(), np.arange(len(draws))
    for at in range(1, size):
        chosen[(chosen[:, :at] == chosen[:, at, None]).any(axis=1), at] = population - size + at
    for at, other in zip(range(size - 1, 0, -1), draws[:, size:].T, strict=True):
        chosen[rows, other], chosen[:, at] = chosen[:, at].copy(), chosen[rows, other]
    return chosen


def random_lmdp(
    contexts: int,
    states: int,
    actions: int,
    horizon: int,
    *,
    separation: Number | None = None,
    successors: int | None = None,
    seed: Seed = 0,
) -> LMDP:
    """Contexts that differ in their transitions, by exactly `separation` at the least if given."""
    seed = as_seed(seed)
    settings = parse_options(horizon, rewards="hidden")
    random, reach = _prepare(contexts, states, actions, successors, seed)
    delta = None if separation is None else exact("the separation", separation)
    require_between("the separation", delta or 0, 0, 1)
    draw = _any_dynamics if delta is None else partial(_separated_dynamics, delta=delta)
    dynamics = draw(random, states * actions, contexts, states, reach)
    return assemble(
        Labels("state", range(states)),
        Labels("action", range(actions)),
        Labels("context", range(contexts)),
        initial=[{0: Fraction(1)}] * contexts,
        rules=Rules.at_all_steps(dynamics, *np.divmod(np.arange(len(dynamics)), actions)),
        settings=settings,
    )


def random_reward_mixing(
    contexts: int,
    states: int,
    actions: int,
    horizon: int,
    *,
    grid: int = 10,
    successors: int | None = None,
    seed: Seed = 0,
) -> LMDP:
    """Shared transitions, and rewards of 0 or 1 whose means are multiples of 1 / grid."""
    seed = as_seed(seed)
    require_between("the grid", grid, 1, 10**9)
    random, reach = _prepare(contexts, states, actions, successors, seed)
    means = random.integers(grid + 1, size=(contexts, states, actions))

    def move(_state: int, _action: int) -> dict[int, Probability]:
        targets = random.choice(states, reach, replace=False).tolist()
        return dict(zip(targets, _thousandths(random, reach), strict=True))

    weights = [Fraction(1, contexts)] * contexts
    return reward_mixing_model(
        weights, states, actions, horizon, move, lambda *at: Fraction(int(means[at]), grid)
    )


def random_bandit(
    contexts: int, arms: int, horizon: int, *, grid: int = 10, seed: Seed = 0
) -> LMDP:
    """A reward-mixing MDP with one state."""
    seed = as_seed(seed)
    return random_reward_mixing(contexts, 1, arms, horizon, grid=grid, seed=seed)
