"""What one action does in one state: an exact joint law of next state and reward, by context."""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from operator import mul
from typing import NamedTuple

from verilmdp.model.numbers import Ratio, common_denominator, common_multiple, lowest_terms


class Law(NamedTuple):
    """Outcome i is (next_states[i], rewards[i]), with probability weights[i] / sum(weights).

    Build one with `Law.of`, so that equal laws compare equal.
    """

    next_states: tuple[int, ...]
    rewards: tuple[Ratio, ...]
    weights: tuple[int, ...]

    @staticmethod
    def of(outcomes: Iterable[tuple[int, Ratio, int]]) -> Law:
        """The law of (next state, reward, weight) triples; repeated outcomes add up."""
        states, rewards, weights = zip(*sorted(outcomes), strict=True)
        if len(set(states)) == len(states) and all(weights):
            # The usual case, where no two outcomes can merge.
            return Law(states, rewards, lowest_terms(weights))
        merged: dict[tuple[int, Ratio], int] = {}
        for state, reward, weight in zip(states, rewards, weights, strict=True):
            if weight:
                merged[state, reward] = merged.get((state, reward), 0) + weight
        states, rewards = zip(*merged, strict=True)
        return Law(states, rewards, lowest_terms(list(merged.values())))

    @staticmethod
    def paying(
        moves: Sequence[tuple[int, int]], pays: Sequence[Sequence[tuple[Ratio, int]]]
    ) -> Law:
        """From distinct next states of positive weight, and rewards for each or for all at once."""
        if len(pays) == 1 and len(pays[0]) == 1:
            states, weights = zip(*sorted(moves), strict=True)
            return Law(states, (pays[0][0][0],) * len(states), lowest_terms(weights))
        if len(pays) == 1:
            return Law.of([(to, r, w * share) for to, w in moves for r, share in pays[0]])
        totals = [sum(share for _, share in pay) for pay in pays]
        common = common_multiple(totals)
        return Law.of(
            (to, reward, weight * share * common // total)
            for (to, weight), pay, total in zip(moves, pays, totals, strict=True)
            for reward, share in pay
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


Choice = tuple[Law, ...]
"""An available action in a state: its law in each context."""


def distinct_laws(choice: Sequence[Law]) -> Iterable[Law]:
    """By identity: a rule for all contexts gives them one object, however large."""
    return dict(zip(map(id, choice), choice, strict=True)).values()


def rewards_tell_contexts_apart(choice: Sequence[Law]) -> bool:
    """Whether a reward can say more about the context than the next state does."""
    laws = distinct_laws(choice)
    if len({reward for law in laws for reward in law.rewards}) == 1:
        return False
    seen: dict[int, object] = {}
    for law in laws:
        for state, rewards in law.rewards_by_next_state().items():
            shape = (tuple(rewards), lowest_terms(list(rewards.values())))
            if seen.setdefault(state, shape) != shape:
                return True
    return False
