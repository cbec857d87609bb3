"""Whether two models act alike under every policy, decided exactly (Tzeng, 1992).

A trajectory has a vector: its probability in each context of both models, given its actions. The
distributions agree if the first model's entries and the second's have the same sum for every
trajectory. That is linear, so in each state only trajectories whose vectors are linearly
independent need extending.
"""

from collections.abc import Iterator
from fractions import Fraction
from functools import cache
from math import gcd, lcm
from operator import mul
from typing import NamedTuple

import flint
import numpy as np

from verilmdp.conventions.guessing import JointView
from verilmdp.model.errors import UndecidedError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Ratio, common_denominator, lowest_terms
from verilmdp.runtime.deadline import Deadline

Vector = tuple[int, ...]


class Move(NamedTuple):
    """`state` is None for a last state that is left out, and `reward` where rewards are hidden."""

    action: str
    state: str | None
    reward: Fraction | None


class Witness(NamedTuple):
    """A shortest trajectory whose probability, given its actions, differs between the models."""

    start: str
    moves: tuple[Move, ...]
    chances: tuple[Fraction, Fraction]


class _Trajectory(NamedTuple):
    start: str
    moves: tuple[Move, ...]
    vector: Vector
    unit: Fraction


def telling_trajectory(
    first: LMDP, second: LMDP, last_state: bool = True, deadline: Deadline | None = None
) -> Witness | None:
    """None if the models are equivalent. Past `deadline`, raises UndecidedError."""
    pair, split, horizon = JointView(first, second), len(first.contexts), first.criterion.horizon
    settled = max(first.last_change, second.last_change)

    @cache
    def factors(
        choices: tuple[int, int], hides_state: bool
    ) -> list[tuple[tuple[str | None, Ratio], Vector, int]]:
        by_context = pair.outcomes(choices)
        unit = lcm(*(totals := [sum(outcomes.values()) for outcomes in by_context]))
        rows: dict[tuple[str | None, Ratio], list[int]] = {}
        for context, (outcomes, total) in enumerate(zip(by_context, totals, strict=True)):
            for (state, reward), weight in outcomes.items():
                row = rows.setdefault((None if hides_state else state, reward), [0] * len(totals))
                row[context] += weight * unit // total
        return [(seen, tuple(row), unit) for seen, row in rows.items()]

    def extended(
        layer: int, state: str, known: _Trajectory
    ) -> Iterator[tuple[str | None, _Trajectory]]:
        for action, choices in pair.choices(layer, state).items():
            for (to, paid), row, unit in factors(choices, layer + 1 == horizon and not last_state):
                vector = tuple(map(mul, known.vector, row, strict=False))
                if divisor := gcd(*vector):
                    reward = Fraction(*paid) if first.criterion.rewards_observed else None
                    moves = (*known.moves, Move(first.actions[action], to, reward))
                    lowest = tuple(entry // divisor for entry in vector)
                    yield to, _Trajectory(known.start, moves, lowest, known.unit * divisor / unit)

    frontier: list[tuple[str | None, _Trajectory]] = list(_starts(pair))
    active = _uncancelled(pair, [each.vector for _, each in frontier])
    bases: dict[str, list[Vector]] = {}
    layer = 0
    while frontier and active:
        by_state: dict[str, dict[Vector, _Trajectory]] = {}
        for state, each in frontier:
            ours, theirs = sum(each.vector[:split]), sum(each.vector[split:])
            if ours != theirs:
                return Witness(each.start, each.moves, (ours * each.unit, theirs * each.unit))
            if state is not None:
                by_state.setdefault(state, {}).setdefault(
                    tuple(each.vector[m] for m in active), each
                )
        if layer == horizon:
            break
        # Once the rules stop changing, what an earlier step's vectors span needs no second look.
        bases = bases if layer > settled else {}
        frontier = []
        for state, trajectories in by_state.items():
            if layer and deadline and not deadline.seconds_left():
                raise UndecidedError(f"the time ran out; the models agree for {layer} step(s)")
            for vector in _extend_basis(bases.setdefault(state, []), list(trajectories)):
                frontier += extended(layer, state, trajectories[vector])
        layer += 1
    return None


def _uncancelled(pair: JointView, starts: list[Vector]) -> list[int]:
    """The contexts that are left once those that both models have in equal measure are removed."""
    layers = np.arange(max(len(model.schedule) for model in pair.models))
    stages = [model.schedule[np.minimum(layers, len(model.schedule) - 1)] for model in pair.models]
    distinct = np.unique(stages, axis=1, return_index=True)[1].tolist()
    joint = {
        c
        for layer in distinct
        for state in pair.states
        for c in pair.choices(layer, state).values()
    }
    alike: dict[object, list[int]] = {}
    for context, distributions in enumerate(zip(*map(pair.outcomes, joint), strict=True)):
        key = tuple(
            frozenset(zip(distribution, lowest_terms(list(distribution.values())), strict=True))
            for distribution in distributions
        )
        alike.setdefault(key, []).append(context)
    split = len(pair.models[0].contexts)
    return [
        context
        for group in alike.values()
        if any(sum(start[m] if m < split else -start[m] for m in group) for start in starts)
        for context in group
    ]


def _starts(pair: JointView) -> Iterator[tuple[str, _Trajectory]]:
    by_label = [
        {model.states[state]: weight * probability for state, probability in row.items()}
        for model in pair.models
        for weight, row in zip(model.weights, model.initial, strict=True)
    ]
    for state in pair.states:
        numerators, unit = common_denominator(
            [row.get(state, 0).as_integer_ratio() for row in by_label]
        )
        if any(numerators):
            yield state, _Trajectory(state, (), tuple(numerators), Fraction(1, unit))


def _extend_basis(basis: list[Vector], candidates: list[Vector]) -> list[Vector]:
    """Add to `basis` enough of the candidates to span them all, and return those."""
    vectors, known = [*basis, *candidates], len(basis)
    echelon, _, rank = flint.fmpz_mat(vectors).transpose().rref()
    column = 0
    for row in range(rank):
        while not echelon[row, column]:
            column += 1
        if column >= known:
            basis.append(vectors[column])
    return basis[known:]
