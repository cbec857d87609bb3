"""Seeded reward-mixing MDPs for EM², and how many episodes it needs on one."""

from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from verilmdp import LMDP, TooFewContextsError, evaluate, judge, learn_em2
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


def episodes_needed(model: LMDP, seed: int, share: float, most: int, **options: Any) -> int:
    """The first budget, growing by half, at which EM² wins this share of the gap twice running."""
    budget, first, truth = 4, None, None
    while budget <= most:
        try:
            policy = learn_em2(
                model,
                len(model.contexts),
                budget,
                seed=seed,
                judge=False,
                test_episodes=2,
                **options,
            ).policy
        except TooFewContextsError:
            has_won = False
        else:
            truth = truth or judge(model, policy)
            has_won = (truth._replace(value=evaluate(model, policy).value).share_won or 0) >= share
        if has_won and first:
            return first
        first, budget = budget if has_won else None, budget * 3 // 2
    return first or most
