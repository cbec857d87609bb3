"""Hard reward-mixing MDPs: contexts share their transitions, and rewards of 0 or 1 are observed."""

from collections.abc import Callable, Mapping, Sequence
from fractions import Fraction
from itertools import product
from math import comb, factorial
from typing import NamedTuple

import numpy as np

from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import looked_up, numbering
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ONE, ZERO, Number
from verilmdp.model.options import parse_options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows
from verilmdp.papers.constructions.building import (
    Probability,
    exact,
    integer_row,
    require_between,
    require_room,
)
from verilmdp.papers.constructions.families import parity_family


def reward_mixing_model(
    weights: Sequence[Fraction],
    states: int,
    actions: int,
    horizon: int,
    move: Callable[[int, int], Mapping[int, Probability]],
    mean: Callable[[int, int, int], Fraction],
) -> LMDP:
    """`move` takes the state and action; `mean` takes the context first. State 0 is the start."""
    pairs = list(np.ndindex(states, actions))
    moves = [integer_row(move(state, action)) for state, action in pairs]
    wins = numbering()
    pairing = looked_up((mean(m, *pair) for pair in pairs for m in range(len(weights))), wins)
    rewards = Rows.of([integer_row({0: 1 - win, 1: win}) for win in wins])
    pairing = pairing.reshape(len(pairs), -1)
    dynamics = Dynamics(
        Rows.of(moves),
        rewards,
        Rationals.of([ZERO, ONE]),
        Rows.single(np.arange(len(wins))),
        np.broadcast_to(np.arange(len(pairs))[:, None], pairing.shape),
        pairing,
    )
    return assemble(
        Labels("state", range(states)),
        Labels("action", range(actions)),
        Labels("context", range(len(weights))),
        weights=weights,
        initial=[{0: Fraction(1)}] * len(weights),
        rules=Rules.at_all_steps(dynamics, *np.array(pairs).T),
        settings=parse_options(horizon, rewards="observed"),
    )


def matching_pair(contexts: int, horizon: int | None = None) -> tuple[LMDP, LMDP]:
    """Two models of M contexts whose moments agree to degree 2M - 2 and differ at 2M - 1."""
    require_between("the number of contexts", contexts, 1, 500)
    family = parity_family(degree := 2 * contexts - 1)

    def half(mixture: dict[int, Fraction]) -> LMDP:
        means = [family.members[member][0] for member in mixture]
        steps = degree if horizon is None else horizon
        return reward_mixing_model(
            list(mixture.values()), 1, 1, steps, lambda *_: {0: 1}, lambda m, *_: means[m]
        )

    return half(family.mixtures[0]), half(family.mixtures[1])


class HiddenMoment(NamedTuple):
    """Reward means by context whose moments are those of fair coins, but for the full one."""

    weights: list[Fraction]
    means: list[list[Fraction]]
    gap: Fraction


def hidden_moment(degree: int, gap: Number | None = None) -> HiddenMoment:
    """An instance of Lemma 5.1 with about degree^2 / 2 contexts, by default at its widest gap."""
    require_between("the degree", degree, 2, 40)
    skipped = 1 - degree % 2
    span, zero = degree - skipped, Fraction(0)
    points: list[tuple[Fraction, list[Fraction]]] = []
    by_place: dict[int, list[tuple[Fraction, list[Fraction]]]] = {1: [], 2: []}
    for j in range(degree + 1):
        x = Fraction(j - skipped, span)
        if (degree - j) % 2 == 0:
            points.append((Fraction(comb(degree, j)), [x] * degree))
            continue
        for place in range(1, degree + 1) if j != skipped else ():
            vector = [x] * (place - 1) + [Fraction(-1)] + [zero] * (degree - place)
            mass = comb(degree, j) * x * (1 + x) ** (degree - place)
            by_place.get(place, points).append((mass, vector))
    # These vectors differ in one coordinate at most, so their mean has the same moments.
    for group in filter(None, by_place.values()):
        mass = sum((each for each, _ in group), zero)
        points.append(
            (mass, [sum((each * y[t] for each, y in group), zero) / mass for t in range(degree)])
        )
    total = sum((mass for mass, _ in points), zero)
    widest = factorial(degree) / (total * (2 * span) ** degree)
    wanted = widest if gap is None else exact("the gap", gap)
    if not 0 < wanted <= widest:
        raise InputError(
            f"the gap must be above 0 and at most {widest} at degree {degree}, found {gap}"
        )
    means = [
        [(1 + y * (wanted / widest if t == 0 else 1)) / 2 for t, y in enumerate(v)]
        for _, v in points
    ]
    return HiddenMoment([mass / total for mass, _ in points], means, wanted)


def lower_bound_instance(
    degree: int, actions: int = 2, key: Sequence[int] | None = None, gap: Number | None = None
) -> LMDP:
    """Section 5's instance: only playing the whole `key` shows anything but fair coins."""
    require_between("the number of actions", actions, 2)
    weights, means, _ = hidden_moment(degree, gap)
    require_room(2 * len(weights) * degree * actions)
    chosen = [0] * degree if key is None else key
    if len(chosen) != degree or not all(0 <= action < actions for action in chosen):
        raise InputError(
            f"the key must be {degree} actions from 0 to {actions - 1}, found {list(chosen)}"
        )
    return reward_mixing_model(
        weights,
        degree,
        actions,
        degree,
        lambda state, _: {min(state + 1, degree - 1): 1},
        lambda m, state, action: means[m][state] if action == chosen[state] else Fraction(1, 2),
    )


def parity_model(bits: int) -> LMDP:
    """Rewards whose moments below degree `bits` are those of fair coins.

    Each step pays one bit of the context, and the bits have an even sum. At the last step, action 1
    pays the opposite bit. So the optimum is (bits + 1) / 2, and the mean model earns bits / 2.
    """
    require_between("the number of bits", bits, 2, 14)
    even = [each for each in product((0, 1), repeat=bits) if sum(each) % 2 == 0]
    return reward_mixing_model(
        [Fraction(1, len(even))] * len(even),
        bits,
        2,
        bits,
        lambda state, _: {min(state + 1, bits - 1): 1},
        lambda m, state, action: Fraction(even[m][state] ^ (action * (state == bits - 1))),
    )
