"""The reward-mixing paper's Lemmas 4.1 and 5.3, by enumerating trajectories."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product

from verilmdp.papers.claims.claim import Claim, claim

Means = Sequence[Sequence[Fraction]]
"""[context, action] of a bandit with equally likely contexts, and rewards of 0 or 1."""
Steps = tuple[tuple[int, int], ...]
"""Each is an action with its reward."""
Strategy = Callable[[Sequence[Steps], Steps], int]
"""From the earlier episodes and the steps of this one to an action."""

ACTIONS = range(2)


def _probability(means: Means, steps: Steps) -> Fraction:
    """Of these rewards, given these actions: the moment."""
    each = (Fraction(math.prod(row[a] if r else 1 - row[a] for a, r in steps)) for row in means)
    return sum(each, Fraction(0)) / len(means)


def _most(worth: Callable[[Steps], Fraction], horizon: int, steps: Steps = ()) -> Fraction:
    """The largest sum over a history-dependent policy's trajectories."""
    if len(steps) == horizon:
        return worth(steps)
    return max(
        sum((_most(worth, horizon, (*steps, (a, r))) for r in (0, 1)), Fraction(0)) for a in ACTIONS
    )


def discrepancy() -> Iterator[Claim]:
    """The models nearly agree on action 0, whose moments are level 0. All others are level 1."""
    first = [[Fraction(1, 4), Fraction(1, 5)], [Fraction(3, 4), Fraction(7, 10)]]
    degree, horizon = 3, 5
    for small, large in (
        (Fraction(1, 10**7), Fraction(1, 10**5)),
        (Fraction(1, 10**6), Fraction(1, 10)),
    ):
        second = [[first[0][0] + small, first[0][1] - large], [first[1][0] - small, first[1][1]]]
        for level in ACTIONS:
            yield _level_claim(
                first,
                second,
                level,
                degree,
                horizon,
                f"means apart by {float(small):g} and {float(large):g}",
            )


def _level_claim(
    first: Means, second: Means, level: int, degree: int, horizon: int, where: str
) -> Claim:
    def apart(steps: Steps) -> Fraction:
        return abs(_probability(first, steps) - _probability(second, steps))

    def in_level(steps: Steps) -> bool:
        return max(action for action, _ in steps) == level

    longest = product(product(range(level + 1), (0, 1)), repeat=degree)
    delta = max(
        apart(part)
        for steps in longest
        for size in range(degree + 1)
        for part in combinations(steps, size)
    )
    reach = _most(lambda steps: _probability(first, steps) * in_level(steps), horizon)
    return claim(
        "4.1: the discrepancy within a level <= sup P(level) (4HZ)^d delta",
        f"M=2, H={horizon}, level {level}, {where}",
        _most(lambda steps: apart(steps) * in_level(steps), horizon),
        "<=",
        reach * (4 * horizon * 2) ** degree * delta,
    )


def information() -> Iterator[Claim]:
    first = [[Fraction(1, 4), Fraction(1, 2)], [Fraction(3, 4), Fraction(1, 2)]]
    second = [[Fraction(1, 10), Fraction(1, 5)], [Fraction(3, 5), Fraction(9, 10)]]
    strategies: dict[str, tuple[Strategy, str | None]] = {
        "actions depend on earlier episodes": (
            lambda earlier, steps: (sum(r for each in earlier for _, r in each) + len(steps)) % 2,
            None,
        ),
        "an action depends on its episode's rewards": (
            lambda _, steps: sum(r for _, r in steps) % 2,
            "actions must ignore the rewards of their own episode",
        ),
    }
    for where, (strategy, correction) in strategies.items():
        by_tests, divergence = _both_sides(first, second, strategy, 3, 2)
        statement = "5.3: the sum of E[N] KL over action sequences is the KL of all episodes"
        yield claim(statement, f"M=2, H=2, K=3; {where}", by_tests, "=", divergence, correction)


def _both_sides(
    first: Means, second: Means, strategy: Strategy, episodes: int, horizon: int
) -> tuple[float, float]:
    def term(runs: Sequence[Steps]) -> tuple[Fraction, float]:
        ours, theirs = (
            math.prod(_probability(means, run) for run in runs) for means in (first, second)
        )
        return Fraction(ours), ours * math.log(ours / theirs)

    visits, divergence = defaultdict[tuple[int, ...], float](float), 0.0
    for rewards in product(product((0, 1), repeat=horizon), repeat=episodes):
        runs: list[Steps] = []
        for paid in rewards:
            steps: Steps = ()
            for reward in paid:
                steps += ((strategy(runs, steps), reward),)
            runs.append(steps)
        probability, part = term(runs)
        divergence += part
        for run in runs:
            visits[tuple(action for action, _ in run)] += probability
    by_tests = sum(
        count * term([tuple(zip(actions, paid, strict=True))])[1]
        for actions, count in visits.items()
        for paid in product((0, 1), repeat=horizon)
    )
    return by_tests, divergence
