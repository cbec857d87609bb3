"""The reward-mixing paper: which moments matter, the lower bound, and unbiased estimates."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, product

import flint
import numpy as np

from verilmdp.model.errors import UndecidedError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.moments import Mixture
from verilmdp.model.numbers import Number
from verilmdp.moments.degrees import sufficient_degree
from verilmdp.moments.sources import exact_moments
from verilmdp.papers.claims.claim import (
    Claim,
    claim,
    largest_variation,
    optimum,
    trajectory_distribution,
    value,
)
from verilmdp.papers.constructions.reward_mixing import (
    hidden_moment,
    lower_bound_instance,
    matching_pair,
    reward_mixing_model,
)
from verilmdp.planning.history_lp import TreeProgram, full_tree
from verilmdp.planning.layered.known_context import KnownContext
from verilmdp.runtime.supervisor import Supervisor

MEMORY = 2**30


def _moments_of_ones(
    weights: Sequence[Fraction], means: Sequence[Sequence[Fraction]]
) -> dict[tuple[int, ...], Fraction]:
    """For each set of items, the probability that all of them pay 1."""
    distributions: list[dict[int, dict[int, Number]]] = [
        {item: {0: 1 - mean, 1: mean} for item, mean in enumerate(row)} for row in means
    ]
    exact = exact_moments(
        Mixture.of(weights, distributions), len(means[0]), repeats=False, minimal=True
    )
    return {tuple(int(item) for item, _ in moment.of): moment.value for moment in exact}


def _all_ones(model: LMDP, steps: int) -> Fraction:
    """The moment of this degree, in a model with one state and one action."""
    distribution = trajectory_distribution(model, [0] * steps)
    return sum(
        (probability for path, probability in distribution.items() if all(r for _, r in path)),
        Fraction(0),
    )


def moments() -> Iterator[Claim]:
    means = [[Fraction(n, 7) for n in row] for row in ((1, 5, 2), (6, 3, 4))]
    for weight, correction in (
        (Fraction(1, 2), None),
        (Fraction(1, 3), "the weights must be equal, as the lemma says"),
    ):
        m = _moments_of_ones([weight, 1 - weight], means)
        lower = m[0,] * m[1, 2] + m[1,] * m[0, 2] + m[2,] * m[0, 1] - 2 * m[0,] * m[1,] * m[2,]
        yield claim(
            "4.5"
            + ", beyond its assumption" * bool(correction)
            + ": degree 3 follows from degree 2",
            f"M=2, first weight {weight}",
            m[0, 1, 2],
            "=",
            lower,
            correction,
        )
    for contexts in (2, 3, 4):
        degree, where = 2 * contexts - 1, f"matching pair, M={contexts}"
        first, second = matching_pair(contexts)
        yield claim(
            "4.2: equal moments give equal laws",
            f"{where}, H=2M-2",
            largest_variation(*matching_pair(contexts, degree - 1)),
            "=",
            0,
        )
        apart, gap = (
            largest_variation(first, second),
            abs(_all_ones(first, degree) - _all_ones(second, degree)),
        )
        yield claim("4.2: degree 2M-1 is needed", f"{where}, H=2M-1", apart, ">", 0)
        yield claim(
            "4.2: 2 TV <= (4HZ)^d times the moment gap",
            f"{where}, H=2M-1",
            2 * apart,
            "<=",
            (8 * degree) ** degree * gap,
        )


def grid_degrees() -> Iterator[Claim]:
    yield claim(
        "4.7: the degree ceil(2P log M) tells models apart",
        "M=1, P=1",
        math.ceil(2 * math.log(1)),
        ">=",
        1,
        "take degree 1 at M = 1",
    )
    # The count grows with M, so it is enough to try the largest M with each bound.
    sizes = product(range(1, 41), range(2, 1001))
    largest = {(p, math.ceil(2 * p * math.log(m))): m for p, m in sizes}
    excess = max(sufficient_degree(m, grid=p) - bound for (p, bound), m in largest.items())
    yield claim(
        "4.7: the exact count less ceil(2P ln M)", "2 <= M <= 1000, P <= 40", excess, "<=", 0
    )
    yield claim(
        "B.1's proof: (P+1) ln 2M is within that degree",
        "M=2, P=1",
        math.ceil(2 * math.log(4)),
        "<=",
        math.ceil(2 * math.log(2)),
        "use the exact pigeonhole count",
    )
    # Two mixtures of two 0/1 vectors differ by a signed measure on at most four of them.
    rows = [
        [
            math.prod(point[i] for i in items)
            for size in range(3)
            for items in combinations(range(3), size)
        ]
        for point in product((0, 1), repeat=3)
    ]
    least_rank = min(int(flint.fmpz_mat(list(four)).rank()) for four in combinations(rows, 4))
    yield claim(
        "4.7: moments to degree 2 of any 4 grid points have rank",
        "M=2, P=1, 3 items",
        least_rank,
        "=",
        4,
    )


def lower_bound() -> Iterator[Claim]:
    for degree in range(2, 8):
        weights, means, gap = hidden_moment(degree)
        where = f"d={degree}, M={len(weights)}"
        ones = _moments_of_ones(weights, means)
        full = ones.pop(tuple(range(degree))) - Fraction(1, 2**degree)
        miss = max(abs(moment - Fraction(1, 2 ** len(items))) for items, moment in ones.items())
        yield claim("5.1: lower moments differ from fair coins' by", where, miss, "=", 0)
        yield claim(
            "5.1: the full moment's excess",
            where,
            full,
            ">=",
            Fraction(1, (2 * degree) ** (2 * degree)),
        )
        best = optimum(lower_bound_instance(degree))
        yield claim(
            "5.2: V* = d/2 + eps 2^(d-2)",
            where,
            best,
            "=",
            Fraction(degree, 2) + gap * 2 ** (degree - 2),
        )
    earned = value(lower_bound_instance(3), [1] * 3)
    yield claim(
        "D.4: without the key a policy earns 1/2", "d=3", earned, "=", Fraction(1, 2), "d/2"
    )
    for degree in (3, 4):
        probability = _least_probability_of_the_key(degree)
        yield claim(
            "5.2: an eps-optimal policy plays the key with probability",
            f"d={degree}",
            probability,
            ">=",
            Fraction(1, 4),
        )


def _least_probability_of_the_key(degree: int) -> float:
    """A linear program over the history tree, in units of the moment gap."""
    model, gap = lower_bound_instance(degree), float(hidden_moment(degree).gap)
    levels = full_tree(model, MEMORY)
    tree = TreeProgram(KnownContext(model, MEMORY), levels)
    on_key, excess = np.ones(1, bool), []
    for level, gains in zip(levels, tree.gains, strict=True):
        history, action, _ = level.pairs
        on_key = (on_key[level.parent] if level.layer else on_key)[history] & (action == 0)
        mass = level.belief.sum(axis=0)[history]
        excess.append((gains - mass / 2) / gap)
    program, count = tree.program(None, None), int(tree.first_pair[-1])
    result = replace(
        program,
        gains=np.append(np.zeros(count - len(mass)), -mass * on_key),
        row_low=np.append(program.row_low, 2.0 ** (degree - 2) - 1),
        row_high=np.append(program.row_high, np.inf),
        rows=np.append(program.rows, np.full(count, len(program.row_low))),
        columns=np.append(program.columns, np.arange(count)),
        entries=np.concatenate([program.entries, *(each.round(9) for each in excess)]),
    ).solve(Supervisor())
    if result is None:
        raise UndecidedError("the linear program was not solved")
    return round(-result.value, 7)


def estimates() -> Iterator[Claim]:
    weights, where = [Fraction(1, 2)] * 2, "two contexts with means 1/4 and 3/4"
    model = reward_mixing_model(
        weights, 1, 1, 4, lambda *_: {0: 1}, lambda m, *_: Fraction(1 + 2 * m, 4)
    )
    aware = _all_ones(model, 2) / _all_ones(model, 1)
    yield claim(
        "Algorithm 2, changed to record after a reward of 1: unbiased",
        where,
        aware,
        "=",
        Fraction(1, 2),
        "actions and recording must ignore rewards, as in (18)",
    )
    distribution = trajectory_distribution(model, [0] * 4)
    variance = sum(
        probability * (sum(r for _, r in path) / Fraction(4) - Fraction(1, 2)) ** 2
        for path, probability in distribution.items()
    )
    yield claim(
        "Algorithm 2, changed to count four draws as independent: variance",
        where,
        variance,
        "=",
        Fraction(1, 16),
        "average within an episode, and count episodes",
    )
