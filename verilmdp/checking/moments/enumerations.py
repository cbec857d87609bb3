"""Every model on a grid, by trying all probabilities for one item-outcome after another."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from verilmdp.conventions.facts import Facts
from verilmdp.conventions.weight_grids import all_weights, can_enumerate
from verilmdp.model import limits
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Indices, Integers
from verilmdp.model.matching import Question

PAIRS_AT_ONCE = 1 << 18


class _Test(NamedTuple):
    """A moment in units of the grid, at the step that completes it."""

    earlier: list[int]
    power: int
    low: int
    high: int


def survivors(
    facts: Facts, question: Question, item_outcomes: Indices
) -> Iterator[tuple[list[int], Indices]]:
    """The weights and [step, context] probabilities that meet these item-outcomes' moments."""
    order = item_outcomes.tolist()
    if len(set(facts.product(tuple(order)))) != len(order) or not order:
        raise CertificateError("an enumeration needs distinct item-outcomes")
    weights = all_weights(question) if can_enumerate(question) else None
    if weights is None or question.grid is None:
        raise CertificateError("an enumeration needs small grids of probabilities and weights")
    enumeration = _Enumeration(facts, order, question.grid, weights[0])
    for shares in weights:
        yield from ((shares, probabilities) for probabilities in enumeration.run(shares))


class _Enumeration:
    def __init__(self, facts: Facts, order: list[int], grid: int, shares: list[int]) -> None:
        self.grid, self.outcomes = grid, facts.outcomes
        items = [item_outcome // facts.outcomes for item_outcome in order]
        self.same_item = [[t for t in range(s) if items[t] == item] for s, item in enumerate(items)]
        self.tests: list[list[_Test]] = [[] for _ in order]
        step_of, largest = (
            {item_outcome: step for step, item_outcome in enumerate(order)},
            sum(shares),
        )
        for key in sorted(facts.over(order), key=len):
            steps, scale = (
                sorted(step_of[item_outcome] for item_outcome in key),
                sum(shares) * grid ** len(key),
            )
            power, (low, high, below) = steps.count(steps[-1]), facts[key]
            ends = -(-low * scale // below), high * scale // below
            self.tests[steps[-1]].append(_Test(steps[:-power], power, *ends))
            largest = max(largest, scale)
        # Doubles hold integers below 2^53 exactly, and multiply matrices fastest.
        self.kind = np.float64 if largest < 2**53 else object
        self.vectors = np.indices((grid + 1,) * len(shares)).reshape(len(shares), -1)
        self.vectors = self.vectors.astype(self.kind)

    def run(self, shares: list[int]) -> Iterator[Indices]:
        weights = np.array(shares, self.kind)
        domains: dict[int, Integers] = {}
        means = weights @ self.vectors
        waiting = [np.zeros((1, 0, len(shares)), self.kind)]
        while waiting:
            held = sum(each.size for each in waiting)
            limits.require_size("numbers that an enumeration holds", held, limits.TABLE_ENTRIES)
            partial = waiting.pop()
            step = partial.shape[1]
            if step == len(self.tests):
                yield from partial.astype(np.int64)
                continue
            room = self.grid - partial[:, self.same_item[step]].sum(axis=1)
            if len(self.same_item[step]) == self.outcomes - 1:
                extended = self._meeting(np.hstack([partial, room[:, None]]), weights)
            else:
                if step not in domains:
                    domains[step] = self._domain(step, weights, means)
                batch = 1 + PAIRS_AT_ONCE // (1 + domains[step].shape[1])
                waiting += [partial[batch:]] * (len(partial) > batch)
                extended = self._extended(partial[:batch], room, domains[step], weights)
            extended = _in_order(extended, shares)
            waiting += [extended] * (len(extended) > 0)

    def _domain(self, step: int, weights: Integers, means: Integers) -> Integers:
        """[context, vector] the probabilities that meet the item-outcome's own moments."""
        domain = self.vectors
        for earlier, power, low, high in self.tests[step]:
            if not earlier:
                is_plain = power == 1 and domain is self.vectors
                values = means if is_plain else weights @ _power(domain, power)
                domain = domain.compress((low <= values) & (values <= high), axis=1)
        return domain

    def _extended(
        self, partial: Integers, room: Integers, domain: Integers, weights: Integers
    ) -> Integers:
        tests = [test for test in self.tests[partial.shape[1]] if test.earlier]
        meets = np.ones((len(partial), domain.shape[1]), bool)
        for earlier, power, low, high in tests[:2]:
            values = (partial[:, earlier].prod(axis=1) * weights) @ _power(domain, power)
            meets &= (low <= values) & (values <= high)
        old, new = np.divmod(np.flatnonzero(meets), domain.shape[1])
        if self.same_item[partial.shape[1]]:
            has_room = (domain.T[new] <= room[old]).all(axis=1)
            old, new = old[has_room], new[has_room]
        for earlier, power, low, high in tests[2:]:
            if len(old):
                factors = partial[:, earlier].prod(axis=1).take(old, axis=0)
                values = (factors * _power(domain.T[new], power)) @ weights
                kept = (low <= values) & (values <= high)
                old, new = old[kept], new[kept]
        return np.hstack([partial.take(old, axis=0), domain.T[new, None]])

    def _meeting(self, partial: Integers, weights: Integers) -> Integers:
        for earlier, power, low, high in self.tests[partial.shape[1] - 1]:
            values = partial[:, earlier + [-1] * power].prod(axis=1) @ weights
            partial = partial[(low <= values) & (values <= high)]
        return partial


def _power(numbers: Integers, exponent: int) -> Integers:
    """By multiplication, which is exact where the library's `pow` need not be."""
    return numbers if exponent == 1 else np.asarray(math.prod([numbers] * exponent))


def _in_order(partial: Integers, shares: list[int]) -> Integers:
    """Contexts of equal weight can trade places, so keep those whose probabilities never rise."""
    for context in range(len(shares) - 1):
        if shares[context] == shares[context + 1] and len(partial):
            ahead, behind = partial[:, :, context], partial[:, :, context + 1]
            is_tied = (ahead[:, :-1] == behind[:, :-1]).all(axis=1)
            partial = partial[~is_tied | (ahead[:, -1] >= behind[:, -1])]
    return partial
