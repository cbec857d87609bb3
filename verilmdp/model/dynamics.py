"""What every action does, exactly and in arrays.

A choice is an action that is available in a state. In each context it has a distribution of the
next state, and given that state a distribution of the reward. Equal rows are stored once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, overload

import numpy as np

from verilmdp.model import limits
from verilmdp.model.distributions import Choice, Distribution, rewards_tell_contexts_apart
from verilmdp.model.immutable import ReadOnly
from verilmdp.model.indexing import (
    Floats,
    Indices,
    batches,
    distinct_lines,
    distinct_rows,
    entries_of,
    looked_up,
    numbered,
    numbering,
    offsets,
)
from verilmdp.model.numbers import Ratio
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import ENTRIES_AT_ONCE, Rows

NORMALIZED = 1e-10
"""A row whose sum is this near to 1 may be written as it stands."""


class Outcomes(NamedTuple):
    """Joint distributions of the next state and the reward, as rows of floats."""

    first: Indices
    next_state: Indices
    reward: Indices
    """Positions in `Dynamics.values`."""
    probability: Floats
    """Within 11 u: the product of two that are within 5 u."""


@dataclass(frozen=True, eq=False)
class Dynamics(ReadOnly, Sequence[Choice]):
    """As a sequence it gives each choice in Python's integers, for exact methods."""

    transitions: Rows
    """Distributions over next states, each in order."""
    rewards: Rows
    """Distributions over `values`."""
    values: Rationals
    pairings: Rows
    """Each lists a row of `rewards` for every entry of a transition row, or one for all of them."""
    transition: Indices
    """[choice, context] a row of `transitions`."""
    pairing: Indices
    """[choice, context] a row of `pairings`."""

    @staticmethod
    def paying(transitions: Rows, reward: Rationals, row: Indices) -> Dynamics:
        """Each entry has one reward, and `row` is by choice and context."""
        order = transitions.order()
        transitions = Rows(transitions.first, transitions.column[order], transitions.weight[order])
        first = transitions.first
        if transitions.are_constant(reward.floats) and transitions.are_constant(reward.codes):
            order, first = first[:-1], np.arange(len(first))
        values, position = reward[order].distinct()
        rewards, pairings = Rows.single(np.arange(len(values))), Rows.unweighted(first, position)
        return Dynamics(transitions, rewards, values, pairings, row, row)

    @staticmethod
    def of(choices: Sequence[Choice], *, merges_states: bool = True) -> Dynamics:
        """From Python's integers. Without `merges_states`, each entry has one reward."""
        distributions = {
            id(distribution): distribution for choice in choices for distribution in choice
        }
        moves, pays, values, paired = [], numbering(), numbering(), list[int]()
        for distribution in distributions.values():
            if merges_states and len(set(distribution.next_states)) < len(distribution.weights):
                by_state = distribution.rewards_by_next_state()
                moves.append([(to, sum(pay.values())) for to, pay in by_state.items()])
                paired += [pays[tuple(pay.items())] for pay in by_state.values()]
            else:
                moves.append(list(zip(distribution.next_states, distribution.weights, strict=True)))
                paired += [pays[(reward, 1),] for reward in distribution.rewards]
        transitions = Rows.of(moves)
        rewards = Rows.of([[(values[reward], share) for reward, share in pay] for pay in pays])
        pairings = Rows.unweighted(transitions.first, np.array(paired, np.int64))
        number = {key: at for at, key in enumerate(distributions)}
        row = looked_up((id(distribution) for choice in choices for distribution in choice), number)
        row = row.reshape(len(choices), -1 if choices else 0)
        return Dynamics(transitions, rewards, Rationals.of(values), pairings, row, row)

    def taken(self, choices: Indices) -> Dynamics:
        if np.array_equal(choices, np.arange(len(self))):
            return self
        return replace(self, transition=self.transition[choices], pairing=self.pairing[choices])

    def shared(self) -> tuple[Dynamics, Indices]:
        """With one copy of all that is equal, and each choice's new number."""
        values, position = self.values.distinct()
        rewards = replace(self.rewards, column=position[self.rewards.column]).in_order()
        rewards, paired = rewards.shared(self.pairings.column)
        pairings, pairing = _collapsed(self.pairings.first, paired), self.pairing
        if len(pairings) == len(pairings.column):
            pairings, pairing = Rows.single(np.arange(len(rewards))), pairings.column[pairing]
        else:
            pairings, pairing = pairings.shared(pairing)
        transitions, transition = self.transitions.shared(self.transition)
        kept, number = distinct_lines(transition, pairing)
        return Dynamics(transitions, rewards, values, pairings, transition, pairing).taken(
            kept
        ), number

    def plain(self, *, merges_states: bool = True) -> Dynamics:
        """The same choices for a writer: all sums are 1, and rows are as `of` would make them."""
        is_random = len(self.rewards.column) > len(self.rewards)
        totals = np.concatenate([self.transitions.totals, self.rewards.totals])
        if np.abs(totals - 1).max() <= NORMALIZED and not (
            self.transitions.repeats_columns() or self.rewards.repeats_columns()
            if merges_states
            else is_random
        ):
            return self
        dynamics, number = Dynamics.of(self, merges_states=merges_states).shared()
        return dynamics.taken(number)

    @cached_property
    def distinct(self) -> tuple[Indices, Indices, Indices]:
        """The distinct pairs of a transition row and a pairing, and [choice, context] which."""
        transition, pairing = self.transition.ravel(), self.pairing.ravel()
        example, position = distinct_rows(transition, pairing)
        return transition[example], pairing[example], position.reshape(self.transition.shape)

    def paired(self, transition: Indices, pairing: Indices) -> tuple[Indices, Indices, Indices]:
        """For all entries of these transition rows: which of them, the entry, and its rewards."""
        size = int(self.transitions.sizes[transition].sum())
        limits.require_size("outcomes", size, limits.OUTCOMES)
        owner, entry = entries_of(self.transitions.first, transition)
        shift = self.pairings.first[pairing] - self.transitions.first[transition]
        is_by_state = self.pairings.sizes[pairing] > 1
        at = np.where(is_by_state[owner], entry + shift[owner], self.pairings.first[pairing][owner])
        return owner, entry, self.pairings.column[at]

    def outcomes(self) -> Outcomes:
        """A row for each of the `distinct` pairs."""
        transition, pairing, _ = self.distinct
        owner, entry, rewards = self.paired(transition, pairing)
        limits.require_size("outcomes", int(self.rewards.sizes[rewards].sum()), limits.OUTCOMES)
        move, paid = entries_of(self.rewards.first, rewards)
        probability = self.transitions.probabilities()[entry[move]]
        probability *= self.rewards.probabilities()[paid]
        first = offsets(np.bincount(owner[move], minlength=len(transition)))
        next_state = self.transitions.column[entry[move]]
        return Outcomes(first, next_state, self.rewards.column[paid], probability)

    def telling_choice(self) -> int | None:
        """The first whose reward can say more about the context than its next state does."""
        is_varied = (self.pairing != self.pairing[:, :1]) | (self.pairings.sizes[self.pairing] > 1)
        doubt, contexts = np.flatnonzero(is_varied.any(axis=1)), self.pairing.shape[1]
        sizes = self.transitions.sizes[self.transition[doubt]].sum(axis=1)
        for choices in (doubt[each] for each in batches(sizes, ENTRIES_AT_ONCE) if contexts > 1):
            rows = self.transition[choices].ravel(), self.pairing[choices].ravel()
            owner, entry, rewards = self.paired(*rows)
            example, move = distinct_rows(owner // contexts, self.transitions.column[entry])
            differing = owner[rewards != rewards[example][move]] // contexts
            for choice in choices[numbered(differing, len(choices))[0]].tolist():
                if rewards_tell_contexts_apart(self[choice]):
                    return int(choice)
        return None

    def distribution(self, choice: int, context: int) -> Distribution:
        return self._distribution(
            int(self.transition[choice, context]), int(self.pairing[choice, context])
        )

    @cached_property
    def _made(
        self,
    ) -> tuple[dict[tuple[int, int], Distribution], dict[int, list[tuple[Ratio, int]]]]:
        return {}, {}

    def _distribution(self, transition: int, pairing: int) -> Distribution:
        distributions, pays = self._made
        if (transition, pairing) not in distributions:
            first = self.pairings.first
            rows = self.pairings.column[first[pairing] : first[pairing + 1]].tolist()
            for row in set(rows) - pays.keys():
                columns, shares = zip(*self.rewards.exact(row), strict=True)
                pays[row] = list(zip(self.values.ratios(np.array(columns)), shares, strict=True))
            moves = self.transitions.exact(transition)
            distributions[transition, pairing] = Distribution.paying(
                moves, [pays[row] for row in rows]
            )
        return distributions[transition, pairing]

    def __len__(self) -> int:
        return len(self.transition)

    @overload
    def __getitem__(self, choice: int) -> Choice: ...
    @overload
    def __getitem__(self, choice: slice) -> tuple[Choice, ...]: ...
    def __getitem__(self, choice: int | slice) -> Choice | tuple[Choice, ...]:
        if isinstance(choice, slice):
            return tuple(map(self.__getitem__, range(len(self))[choice]))
        rows = self.transition[choice].tolist(), self.pairing[choice].tolist()
        return tuple(map(self._distribution, *rows, strict=True))

    def __iter__(self) -> Iterator[Choice]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)


def _collapsed(first: Indices, column: Indices) -> Rows:
    """A pairing with the same rewards for all next states keeps one entry."""
    if len(first) > len(column):
        return Rows.single(column)
    sizes = np.diff(first)
    is_varied = np.minimum.reduceat(column, first[:-1]) < np.maximum.reduceat(column, first[:-1])
    is_kept = is_varied.repeat(sizes)
    is_kept[first[:-1]] = True
    return Rows.unweighted(offsets(np.where(is_varied, sizes, 1)), column[is_kept])
