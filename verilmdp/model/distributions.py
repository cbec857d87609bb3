"""What an action does in a state: by context, the exact distribution of next state and reward."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from operator import mul
from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Integers
from verilmdp.model.numbers import ZERO, Ratio, common_denominator, common_multiple, lowest_terms


class Distribution(NamedTuple):
    """Outcome i is (next_states[i], rewards[i]), with probability weights[i] / sum(weights).

    Build one with `Distribution.of`, so that equal distributions compare equal.
    """

    next_states: tuple[int, ...]
    rewards: tuple[Ratio, ...]
    weights: tuple[int, ...]

    @staticmethod
    def of(outcomes: Iterable[tuple[int, Ratio, int]]) -> Distribution:
        """The distribution of (next state, reward, weight) triples; repeated outcomes add up."""
        states, rewards, weights = zip(*sorted(outcomes), strict=True)
        if len(set(states)) == len(states) and all(weights):
            # The usual case, where no two outcomes can merge.
            return Distribution(states, rewards, lowest_terms(weights))
        merged: dict[tuple[int, Ratio], int] = {}
        for state, reward, weight in zip(states, rewards, weights, strict=True):
            if weight:
                merged[state, reward] = merged.get((state, reward), 0) + weight
        states, rewards = zip(*merged, strict=True)
        return Distribution(states, rewards, lowest_terms(list(merged.values())))

    @staticmethod
    def paying(
        moves: Sequence[tuple[int, int]], pays: Sequence[Sequence[tuple[Ratio, int]]]
    ) -> Distribution:
        """From next states with their weights, and rewards for each or for all at once."""
        if len(pays) == 1:
            return Distribution.of([(to, r, w * share) for to, w in moves for r, share in pays[0]])
        totals = [sum(share for _, share in pay) for pay in pays]
        common = common_multiple(totals)
        return Distribution.of(
            (to, reward, weight * share * common // total)
            for (to, weight), pay, total in zip(moves, pays, totals, strict=True)
            for reward, share in pay
        )

    def paying_more(self, by_state: Mapping[int, Fraction], factor: Fraction) -> Distribution:
        return Distribution.of(
            (to, (Fraction(*paid) + factor * by_state.get(to, 0)).as_integer_ratio(), weight)
            for to, paid, weight in zip(*self, strict=True)
        )

    def outcomes(self) -> Iterator[tuple[int, Fraction, Fraction]]:
        """Each (next state, reward, probability)."""
        total = sum(self.weights)
        for state, reward, weight in zip(*self, strict=True):
            yield state, Fraction(*reward), Fraction(weight, total)

    def mean_reward(self) -> tuple[int, int]:
        """The expected reward, as a numerator and a denominator."""
        if self.rewards.count(self.rewards[0]) == len(self.rewards):
            return self.rewards[0]
        rewards, denominator = common_denominator(self.rewards)
        return sum(map(mul, rewards, self.weights, strict=True)), denominator * sum(self.weights)

    def rewards_by_next_state(self) -> dict[int, dict[Ratio, int]]:
        """Next state -> reward -> weight."""
        grouped: dict[int, dict[Ratio, int]] = {}
        for state, reward, weight in zip(*self, strict=True):
            grouped.setdefault(state, {})[reward] = weight
        return grouped


Choice = tuple[Distribution, ...]
"""An available action in a state: its distribution in each context."""


def distinct_distributions(choice: Sequence[Distribution]) -> Iterable[Distribution]:
    """By identity: a rule for all contexts gives them one object, however large."""
    return dict(zip(map(id, choice), choice, strict=True)).values()


def rewards_tell_contexts_apart(choice: Sequence[Distribution]) -> bool:
    """Whether a reward can say more about the context than the next state does."""
    distributions = distinct_distributions(choice)
    if len({reward for distribution in distributions for reward in distribution.rewards}) == 1:
        return False
    seen: dict[int, object] = {}
    for distribution in distributions:
        for state, rewards in distribution.rewards_by_next_state().items():
            shape = (tuple(rewards), lowest_terms(list(rewards.values())))
            if seen.setdefault(state, shape) != shape:
                return True
    return False


def edge_weights(
    distribution: Distribution, keys: Sequence[tuple[int, Ratio]], observed: bool
) -> Sequence[int]:
    """The distribution's integer weight on each edge."""
    if len(distribution.weights) == len(keys) and (
        observed or len(set(distribution.next_states)) == len(keys)
    ):
        # One outcome on each edge, and both are in order.
        return distribution.weights
    masses = dict.fromkeys(keys, 0)
    for state, paid, weight in zip(*distribution, strict=True):
        masses[state, paid if observed else ZERO] += weight
    return list(masses.values())


def integer_weights(choice: Choice, observed: bool) -> Integers:
    """[context, edge] the same for a whole choice, as Python integers."""
    keys = edge_keys(choice, observed)
    return np.array([edge_weights(distribution, keys, observed) for distribution in choice], object)


def edge_keys(choice: Choice, observed: bool) -> list[tuple[int, Ratio]]:
    """The next state and the reward seen on each edge of the choice."""
    distributions = distinct_distributions(choice)
    if observed:
        return sorted(
            {key for distribution in distributions for key in zip(*distribution[:2], strict=True)}
        )
    return [
        (state, ZERO)
        for state in sorted({s for distribution in distributions for s in distribution.next_states})
    ]
