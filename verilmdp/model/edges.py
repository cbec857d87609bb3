"""The float view of a model, derived once from its exact numbers.

Each float is the exact number rounded to nearest, once: Python's int / int guarantees that.
The checker's error bounds rest on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, chain, compress
from operator import is_not, truediv
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.laws import Choice, Law, distinct_laws
from verilmdp.model.numbers import ZERO, Ratio
from verilmdp.model.options import Criterion

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]


class Observation(NamedTuple):
    """What the agent sees after an action. `reward` is None where rewards are hidden."""

    state: int
    reward: Fraction | None


class ReadOnly:
    """A write to one view of a model would part it from the others, so its arrays refuse it."""

    def __post_init__(self) -> None:
        for own in vars(self).values():
            if isinstance(own, np.ndarray):
                own.flags.writeable = False

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()


@dataclass(frozen=True, eq=False)
class Edges(ReadOnly):
    """An edge leads from a choice to an observation that some context allows."""

    first: Indices
    """Choice i owns the edges first[i] to first[i + 1], ordered by observation."""
    target: Indices
    """[edge] the next state."""
    observation: Indices
    """[edge] a position in `observations`."""
    observations: tuple[Observation, ...]
    probability: Floats
    """[context, edge]"""
    passed: Floats
    """[context, edge] discount times probability."""
    reward: Floats
    """[context, choice] the expected reward."""
    weights: Floats
    """[context] the prior."""
    initial: Floats
    """[context, state]"""
    opening: Indices
    """The states in which some context can start, in order."""
    terminal: Floats
    """[context, state]."""
    widest: int
    """The most edges of any choice."""


def derive_edges(
    choices: Sequence[Choice],
    criterion: Criterion,
    weights: Sequence[Fraction],
    initial: Sequence[dict[int, Fraction]],
    terminal: Sequence[dict[int, Fraction]],
    state_count: int,
) -> Edges:
    observed = criterion.rewards_observed
    seen = [edge_keys(choice, observed) for choice in choices]
    first = [0, *accumulate(map(len, seen))]
    context_count = len(weights)
    size = max(first[-1], state_count) * context_count
    limits.require_size("edges times contexts", size, limits.TABLE_ENTRIES)

    above, below = criterion.discount.as_integer_ratio()
    probability = np.zeros((context_count, first[-1]))
    passed = probability if above == below else np.zeros_like(probability)
    reward = np.empty((context_count, len(choices)))
    laws: list[Law | None] = [None] * len(choices)
    chances: list[list[float]] = [[]] * len(choices)
    discounted, means = chances.copy(), [0.0] * len(choices)
    for context, column in enumerate(zip(*choices, strict=True)):
        # Contexts often share laws, and only those that differ from the last one's are rounded.
        changed = list(compress(range(len(laws)), map(is_not, column, laws, strict=True)))
        if not changed:
            for table in (probability, passed, reward):
                table[context] = table[context - 1]
            continue
        for at in changed:
            law = laws[at] = column[at]
            masses, total = edge_weights(law, seen[at], observed), sum(law.weights)
            chances[at], means[at] = [mass / total for mass in masses], truediv(*law.mean_reward())
            if passed is not probability:
                discounted[at] = [above * mass / (below * total) for mass in masses]
        probability[context], reward[context] = list(chain.from_iterable(chances)), means
        if passed is not probability:
            passed[context] = list(chain.from_iterable(discounted))

    start, final = np.zeros((2, context_count, state_count))
    for context in range(context_count):
        for table, numbers in ((start, initial), (final, terminal)):
            if context and numbers[context] is numbers[context - 1]:
                table[context] = table[context - 1]
                continue
            for state, number in numbers[context].items():
                table[context, state] = float(number)

    starts = {id(row): row for row in initial}.values()
    in_order = [key for keys in seen for key in keys]
    numbering = {key: number for number, key in enumerate(sorted(set(in_order)))}
    return Edges(
        first=np.array(first, dtype=np.int64),
        target=np.array([state for state, _ in in_order], dtype=np.int64),
        observation=np.array([numbering[key] for key in in_order], dtype=np.int64),
        observations=tuple(
            Observation(state, Fraction(*paid) if observed else None) for state, paid in numbering
        ),
        probability=probability,
        passed=passed,
        reward=reward,
        weights=np.array([float(weight) for weight in weights]),
        initial=start,
        opening=np.array(sorted({state for row in starts for state in row}), dtype=np.int64),
        terminal=final,
        widest=max(map(len, seen), default=0),
    )


def edge_weights(law: Law, keys: Sequence[tuple[int, Ratio]], observed: bool) -> Sequence[int]:
    """The law's whole weight on each edge."""
    if len(law.weights) == len(keys) and (observed or len(set(law.next_states)) == len(keys)):
        # One outcome on each edge, and both are in order.
        return law.weights
    masses = dict.fromkeys(keys, 0)
    for state, paid, weight in zip(*law, strict=True):
        masses[state, paid if observed else ZERO] += weight
    return list(masses.values())


def whole_weights(choice: Choice, observed: bool) -> NDArray[Any]:
    """[context, edge] the same for a whole choice, as Python integers."""
    keys = edge_keys(choice, observed)
    return np.array([edge_weights(law, keys, observed) for law in choice], object)


def edge_keys(choice: Choice, observed: bool) -> list[tuple[int, Ratio]]:
    """The next state and the reward seen on each edge of the choice."""
    laws = distinct_laws(choice)
    if observed:
        return sorted({key for law in laws for key in zip(*law[:2], strict=True)})
    return [(state, ZERO) for state in sorted({s for law in laws for s in law.next_states})]
