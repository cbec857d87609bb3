"""Seeded random models. Probabilities are whole thousandths, and each starts in state 0."""

from fractions import Fraction
from itertools import pairwise
from math import comb

import numpy as np

from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import Number
from verilmdp.model.options import parse_options
from verilmdp.papers.constructions.building import Chance, exact, law, require_between, require_room
from verilmdp.papers.constructions.reward_mixing import reward_mixing_model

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
) -> list[list[Chance]]:
    """Laws that share all but a few lumps of size delta, which no two contexts place alike."""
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
    laws: list[list[Chance]] = [
        [p + n * delta for p, n in zip(common, own, strict=True)] for own in placings
    ]
    return [laws[at] for at in random.permutation(contexts)]


def random_lmdp(
    contexts: int,
    states: int,
    actions: int,
    horizon: int,
    *,
    separation: Number | None = None,
    successors: int | None = None,
    seed: int = 0,
) -> LMDP:
    """Contexts that differ in their transitions, by exactly `separation` at the least if given."""
    settings = parse_options(horizon, rewards="hidden")
    random, reach = _prepare(contexts, states, actions, successors, seed)
    delta = None if separation is None else exact("the separation", separation)
    require_between("the separation", delta or 0, 0, 1)
    rules = {}
    for state, action in np.ndindex(states, actions):
        targets = random.choice(states, reach, replace=False).tolist()
        reward = Fraction(int(random.integers(GRID + 1)), GRID).as_integer_ratio()
        laws = (
            [_thousandths(random, reach) for _ in range(contexts)]
            if delta is None
            else _separated(random, contexts, reach, delta)
        )
        rules[state, action] = tuple(
            law({(to, reward): p for to, p in zip(targets, own, strict=True)}) for own in laws
        )
    return assemble(
        Labels("state", range(states)),
        Labels("action", range(actions)),
        Labels("context", range(contexts)),
        weights=[Fraction(1, contexts)] * contexts,
        initial=[{0: Fraction(1)}] * contexts,
        rules=rules,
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
    seed: int = 0,
) -> LMDP:
    """Shared transitions, and rewards of 0 or 1 whose means are multiples of 1 / grid."""
    require_between("the grid", grid, 1, 10**9)
    random, reach = _prepare(contexts, states, actions, successors, seed)
    means = random.integers(grid + 1, size=(contexts, states, actions))

    def move(_state: int, _action: int) -> dict[int, Chance]:
        targets = random.choice(states, reach, replace=False).tolist()
        return dict(zip(targets, _thousandths(random, reach), strict=True))

    weights = [Fraction(1, contexts)] * contexts
    return reward_mixing_model(
        weights, states, actions, horizon, move, lambda *at: Fraction(int(means[at]), grid)
    )


def random_bandit(contexts: int, arms: int, horizon: int, *, grid: int = 10, seed: int = 0) -> LMDP:
    """A reward-mixing MDP with one state."""
    return random_reward_mixing(contexts, 1, arms, horizon, grid=grid, seed=seed)
