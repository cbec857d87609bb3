"""A model in floats, as the planners and the checker use it.

The checker's error bounds rest on this. With u = 2^-53, and apart from underflow, a probability is
within a relative 15 u of the exact number, with or without the discount, and an expected reward
within (2 widest + 14) u. The prior, the start and the terminal rewards are rounded once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import repeat
from math import ulp
from typing import NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.immutable import ReadOnly
from verilmdp.model.indexing import (
    Floats,
    Indices,
    batches,
    distinct_rows,
    entries_of,
    numbered,
    offsets,
    owners,
    run_starts,
)
from verilmdp.model.options import Criterion
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import ENTRIES_AT_ONCE, Rows, accurate_sums

ByState = Mapping[int, Fraction]


class Observation(NamedTuple):
    """What the agent sees after an action. `reward` is None where rewards are hidden."""

    state: int
    reward: Fraction | None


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
    discounted: Floats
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
    sign: int = 1
    """`reward` and `terminal` are the model's own times this."""

    def negated(self) -> Edges:
        return replace(self, reward=-self.reward, terminal=-self.terminal, sign=-self.sign)

    def of(self, choice: Indices) -> tuple[Indices, Indices]:
        """For all edges of these choices in turn: the position in `choice`, and the edge."""
        return entries_of(self.first, choice)


def derive_edges(
    dynamics: Dynamics,
    criterion: Criterion,
    weights: Sequence[Fraction],
    initial: Sequence[ByState],
    terminal: Sequence[ByState],
    state_count: int,
) -> Edges:
    rows, row, target, observations = _observed(dynamics, criterion.rewards_observed, state_count)
    _require_room(int(rows.sizes[row].max(axis=1).sum()), len(weights))
    # Contexts that agree in all that the agent sees share their floats too.
    first, observation, probability = _aligned(rows, row[:, :1] if _agree(row) else row)
    discounted = probability if criterion.discount == 1 else probability * float(criterion.discount)
    shape, widest = (len(weights), len(observation)), int(np.diff(first).max())
    starts = {id(start): start for start in initial}.values()
    return Edges(
        first=first,
        target=target[observation],
        observation=observation,
        observations=observations,
        probability=probability if len(probability) == shape[0] else _repeated(probability, shape),
        discounted=discounted if len(discounted) == shape[0] else _repeated(discounted, shape),
        reward=_expected_rewards(dynamics, 2 * widest + 14),
        weights=np.array([float(weight) for weight in weights]),
        initial=_dense(initial, state_count),
        opening=np.array(sorted(set().union(*starts)), np.int64),
        terminal=_dense(terminal, state_count),
        widest=widest,
    )


def _require_room(edges: int, contexts: int) -> None:
    limits.require_size("edges times contexts", edges * contexts, limits.EDGE_ENTRIES)


def _agree(row: Indices) -> bool:
    return bool((row == row[:, :1]).all())


def _repeated(row: Floats, shape: tuple[int, int]) -> Floats:
    return np.broadcast_to(row, shape)


def _observed(
    dynamics: Dynamics, sees_rewards: bool, state_count: int
) -> tuple[Rows, Indices, Indices, tuple[Observation, ...]]:
    """Rows of floats over observations; [choice, context] which; the observations' states; and
    the observations, ordered by state and then by the reward's numerator and denominator."""
    if sees_rewards:
        first, next_state, reward, probability = dynamics.outcomes()
        ratios, row = dynamics.values.ratios(), dynamics.distinct[2]
        rank = np.argsort(sorted(range(len(ratios)), key=ratios.__getitem__))
        example, seen = distinct_rows(next_state, rank[reward])
        target, paid = next_state[example], dynamics.values[reward[example]].fractions()
        observations = tuple(map(Observation, target.tolist(), paid, strict=True))
    else:
        rows, row = dynamics.transitions, dynamics.transition
        first, probability = rows.first, rows.probabilities()
        target, seen = numbered(rows.column, state_count)
        observations = tuple(map(Observation, target.tolist(), repeat(None), strict=False))
    rows = Rows(first, seen, Rationals.shortest(probability))
    rows = rows.in_order() if sees_rewards else rows
    if rows.repeats_columns():
        runs = run_starts(owners(first) * len(target) + rows.column)
        added = Rationals.shortest(accurate_sums(rows.weight.floats, runs))
        rows = Rows(np.searchsorted(runs, first), rows.column[runs[:-1]], added)
    return rows, row, target, observations


def _aligned(rows: Rows, row: Indices) -> tuple[Indices, Indices, Floats]:
    """Give each choice the union of its contexts' observations: `first`, those, and the floats."""
    contexts, width, count = row.shape[1], int(rows.column.max()) + 1, 0
    sizes, observations, probabilities = [], [], []
    for batch in batches(rows.sizes[row].sum(axis=1), ENTRIES_AT_ONCE):
        owner, entry = entries_of(rows.first, row[batch].ravel())
        choice, context = np.divmod(np.arange(row[batch].size), contexts)
        wanted = (choice * width)[owner] + rows.column[entry]
        # Mostly all contexts have the first one's support, which saves sorting.
        keys = wanted[(context == 0)[owner]]
        shift = offsets(rows.sizes[row[batch, 0]])[choice] - rows.first[row[batch].ravel()]
        edge = np.minimum(entry + shift[owner], len(keys) - 1)
        if (keys[edge] != wanted).any():
            keys, edge = numbered(wanted, len(row[batch]) * width)
        _require_room(count := count + len(keys), contexts)
        probabilities.append(np.zeros((contexts, len(keys))))
        probabilities[-1].ravel()[context[owner] * len(keys) + edge] = rows.weight.floats[entry]
        sizes.append(np.bincount(keys // width))
        observations.append(keys % width)
    return offsets(np.concatenate(sizes)), np.concatenate(observations), np.hstack(probabilities)


def _expectations(
    first: Indices, probability: Floats, values: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """[row] the mean, and like `errors` a bound on its error in units of u."""
    if len(first) > len(values):
        return values, errors
    mean = accurate_sums(probability * values, first)
    # Each term has three roundings of its own. The row's sum and the last rounding scale them all.
    spread = np.add.reduceat(probability * (errors + 3.2 * np.abs(values)), first[:-1])
    return mean, spread + 4 * np.abs(mean)


def _expected_rewards(dynamics: Dynamics, allowed: int) -> Floats:
    """[context, choice] within `allowed` times u. Where terms cancel, fractions are needed."""
    rewards, pairings, pairing = dynamics.rewards, dynamics.pairings, dynamics.pairing.T.ravel()
    values = dynamics.values.floats[rewards.column]
    means, errors = _expectations(rewards.first, rewards.probabilities(), values, np.abs(values))
    usual = pairings.column[pairings.first[pairing]]
    mean, error = means[usual], errors[usual]
    if len(varied := np.flatnonzero(pairings.sizes[pairing] > 1)):
        transition = dynamics.transition.T.ravel()[varied]
        example, position = distinct_rows(transition, pairing[varied])
        _, entry, paid = dynamics.paired(transition[example], pairing[varied][example])
        first = offsets(dynamics.transitions.sizes[transition[example]])
        probability = dynamics.transitions.probabilities()[entry]
        found = _expectations(first, probability, means[paid], errors[paid])
        mean[varied], error[varied] = (each[position] for each in found)
    if len(doubt := np.flatnonzero(error > allowed * np.abs(mean))):
        context, choice = np.divmod(doubt, len(dynamics))
        example, position = distinct_rows(dynamics.transition[choice, context], pairing[doubt])
        distributions = map(dynamics.distribution, choice[example], context[example], strict=True)
        mean[doubt] = np.array(
            [_with_its_sign(*distribution.mean_reward()) for distribution in distributions]
        )[position]
    return mean.reshape(-1, len(dynamics))


def _with_its_sign(above: int, below: int) -> float:
    """With no discount, even a reward too small for a float decides whether a total is finite."""
    return above / below or ulp(0) * ((above > 0) - (above < 0))


def _dense(rows: Sequence[ByState], width: int) -> Floats:
    table = np.zeros((len(rows), width))
    for context, row in enumerate(rows):
        if context and row is rows[context - 1]:
            table[context] = table[context - 1]
        elif row:
            table[context, list(row)] = [p.numerator / p.denominator for p in row.values()]
    return table
