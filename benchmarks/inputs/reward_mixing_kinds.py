"""Seeded reward-mixing MDPs for EM²."""

from fractions import Fraction
from itertools import product

import numpy as np

from verilmdp import LMDP
from verilmdp.papers.constructions.reward_mixing import reward_mixing_model

HALF = Fraction(1, 2)


def corridor(seed: int, length: int = 5, contexts: int = 2, actions: int = 3) -> LMDP:
    """One action in each state leads on, mostly, and the others lead back to the start.

    Only the room at the end has rewards that depend on the context.
    """
    random = np.random.default_rng(seed)
    key, means = random.integers(actions, size=length), random.integers(5, size=(contexts, actions))
    means[np.arange(contexts), random.permutation(actions)[:contexts]] = random.integers(
        7, 11, contexts
    )

    def move(state: int, action: int) -> dict[int, Fraction | int]:
        if state == length:
            return {length: 1}
        return (
            {state + 1: Fraction(19, 20), state: Fraction(1, 20)}
            if action == key[state]
            else {0: 1}
        )

    def mean(context: int, state: int, action: int) -> Fraction:
        return Fraction(int(means[context, action]) if state == length else 1, 10)

    weights = [Fraction(1, contexts)] * contexts
    return reward_mixing_model(weights, length + 1, actions, length + 6, move, mean)


def parity_lock(seed: int, degree: int, actions: int) -> LMDP:
    """Section 5's instance at the widest gap: the key's rewards have an even number of zeros."""
    key = np.random.default_rng(seed).integers(actions, size=degree)
    means = [own for own in product((0, 1), repeat=degree) if own.count(0) % 2 == 0]
    return reward_mixing_model(
        [Fraction(1, len(means))] * len(means),
        degree,
        actions,
        degree,
        lambda state, _: {min(state + 1, degree - 1): 1},
        lambda m, state, action: Fraction(means[m][state]) if action == key[state] else HALF,
    )
