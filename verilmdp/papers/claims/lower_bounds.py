"""The separation paper's hard instances for learning: locks, families, augmentation, the prefix."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import combinations, product

from verilmdp.diagnostics.decoding import decodability
from verilmdp.diagnostics.separation import separation
from verilmdp.papers.claims.claim import (
    Claim,
    claim,
    largest_variation,
    optimum,
    trajectory_distribution,
    value,
    variation,
)
from verilmdp.papers.constructions.augmenting import augment, with_prefix
from verilmdp.papers.constructions.codes import hadamard_codes, random_codes
from verilmdp.papers.constructions.families import (
    Family,
    coded_family,
    null_vector_family,
    parity_family,
    tilted,
)
from verilmdp.papers.constructions.locks import (
    combination_lock,
    decodable_lock,
    decodable_lock_as_printed,
)
from verilmdp.papers.constructions.random_models import random_lmdp


def locks() -> Iterator[Claim]:
    for n, actions in ((2, 2), (3, 2), (4, 2), (3, 3)):
        key, where = [1] * (n - 1), f"lock, n={n}, A={actions}"
        lock, reference = (
            combination_lock(n, actions, key),
            combination_lock(n, actions, reference=True),
        )
        yield claim("D.5: V* = 1/n", where, optimum(lock), "=", Fraction(1, n))
        yield claim(
            "D.5: largest TV to the reference = 1/n",
            where,
            largest_variation(lock, reference),
            "=",
            Fraction(1, n),
        )
        plans = [(*plan, 0, 0) for plan in product(range(actions), repeat=n - 1)]
        uniform = sum(value(lock, plan) for plan in plans) / Fraction(len(plans))
        yield claim(
            "D.5: V(uniform) = w/n", where, uniform, "=", Fraction(1, n * actions ** (n - 1))
        )
        apart = sum(variation(lock, reference, plan) for plan in plans) / Fraction(len(plans))
        yield claim("D.5: TV(uniform) = V(uniform)", where, apart, "=", uniform)
    printed = sum(Fraction(1, 2) ** 2 for _key in range(2))
    keys = [combination_lock(2, 2, [key]) for key in (0, 1)]
    total = sum(2 * value(lock, (first, 0, 0)) for lock in keys for first in (0, 1)) / Fraction(2)
    yield claim(
        "D.5: w, a product of n terms, sums to 1",
        "n=2, A=2, uniform",
        printed,
        "=",
        1,
        "the product has n-1 terms",
    )
    yield claim("D.5: w = nV sums to 1 over keys", "n=2, A=2, uniform", total, "=", 1)


def decodable_locks() -> Iterator[Claim]:
    for n, k in ((2, 1), (3, 1), (3, 2), (4, 2)):
        lock, reference, where = (
            decodable_lock(n, k),
            decodable_lock(n, k, reference=True),
            f"n={n}, k={k}",
        )
        yield claim("3.4: 3N-1 states", where, len(lock.states), "=", 3 * (n + k) - 1)
        yield claim("3.4: decodable in exactly N", where, decodability(lock).steps, "=", n + k)
        yield claim("3.4: so is the reference", where, decodability(reference).steps, "=", n + k)
        yield claim("3.4: V* = 1/n", where, optimum(lock), "=", Fraction(1, n))
        yield claim(
            "3.4: largest TV to the reference = 1/n",
            where,
            largest_variation(lock, reference),
            "=",
            Fraction(1, n),
        )
    yield claim(
        "3.4: V* = 1/n",
        "n=3, k=0",
        optimum(decodable_lock_as_printed(3, 0)),
        "=",
        Fraction(1, 3),
        "take k = N-n >= 1",
    )


def codes() -> Iterator[Claim]:
    for count in (4, 100):
        drawn = random_codes(count)
        differing = [
            sum(x != y for x, y in zip(*pair, strict=True)) for pair in combinations(drawn, 2)
        ]
        length = len(drawn[0])
        closest = Fraction(min(min(differing), length - max(differing)), length)
        yield claim(
            "F.5: x and -x differ from y in d/4 places",
            f"N={count}, d={length}",
            closest,
            ">=",
            Fraction(1, 4),
        )
    largest_sum = max(abs(sum(code)) for code in hadamard_codes(4))
    yield claim(
        "D.5: codes as in F.4 sum to 0",
        "Hadamard rows 0..3",
        largest_sum,
        "=",
        0,
        "use (x, -x), or skip row 0",
    )
    for d, correction in ((7, "needs d >= 8"), (8, None)):
        needed = math.comb(math.ceil(d / 60) + d - 1, d) + 1
        yield claim(
            "F.6: exp(d/11) codes are enough points",
            f"d={d}",
            math.exp(d / 11),
            ">",
            needed,
            correction,
        )


def families() -> Iterator[Claim]:
    coded, where = coded_family(61, Fraction(1, 32)), "d=61, r=1, H=2, delta=1/32"
    yield claim(
        "F.6: the members are delta apart", where, coded.separation(), ">=", Fraction(1, 32)
    )
    yield claim("F.6: gamma <= r 2^(-(K-1)/2)", where, coded.distance(2), "<=", 2**-0.5)
    for draws in (1, 2, 3, 4):
        family, where = parity_family(draws + 1), f"parity family, H={draws}"
        yield claim("D.7: delta = 1/(H+1)", where, family.separation(), "=", Fraction(1, draws + 1))
        yield claim("D.7: gamma = 0", where, family.distance(draws), "=", 0)
    points = [(Fraction(i, 8), Fraction((i * i) % 5 - 2, 4)) for i in range(-3, 4)]
    bound = sum((math.e * 5 * 0.5**2 / 3) ** k for k in range(3, 6))
    squared = null_vector_family(points, 3).distance(5) ** 2
    yield claim("D.16: gamma^2 <= sum (eH b^2/K)^k", "d=2, K=3, H=5, b=1/2", squared, "<=", bound)
    yield claim(
        "D.16, sharper: gamma^2 <= sum C(H,k) b^2k",
        "the same",
        squared,
        "<=",
        sum(Fraction(math.comb(5, k), 4**k) for k in range(3, 6)),
    )
    for degree in (3, 2):
        family, where = parity_family(degree), f"parity family squared, K={degree}, H=2"
        yield claim(
            "D.9: gamma at most doubles",
            where,
            family.power(2).distance(2),
            "<=",
            2 * family.distance(2),
        )
        yield claim(
            "D.9: delta is kept", where, family.power(2).separation(), ">=", family.separation()
        )
    for draws in (2, 3, 4, 8):
        d = math.ceil(4 * math.e**2 * draws / 30)
        most = min(30 / (2 * math.e), 2 * draws) ** d
        yield claim(
            "D.8(a): D.16's points are few enough",
            f"H={draws}, delta=1/30",
            math.comb(draws + d, d) + 1,
            "<=",
            most,
        )
    # Two members can only be the two mixtures, so after one draw gamma is their distance.
    two = Family(
        (tilted([Fraction(-1, 30)]), tilted([Fraction(1, 30)])),
        ({0: Fraction(1)}, {1: Fraction(1)}),
    )
    yield claim(
        "D.8(a): gamma = 0 with N <= 2",
        "H=1, delta=1/30",
        two.distance(1),
        "=",
        0,
        "H = 1 needs N = 3",
    )
    ratio = math.e * 32 * (4 * math.e**2 / 120) ** 2 / 10
    yield claim(
        "D.8(b), its proof: D.16 gives gamma <= 4 exp(-lambda d)",
        "lambda=1, delta=1/120, d=10, H=32",
        math.sqrt(sum(ratio**k for k in range(10, 33))),
        "<=",
        4 * math.exp(-10),
        "require d >= 16 e^7 lambda delta^2 H; the statement itself is not refuted",
    )


def augmentation() -> Iterator[Claim]:
    for degree in (3, 4):
        family, where = parity_family(degree), f"lock n=2 with the parity family, K={degree}"
        lock, reference = (augment(combination_lock(2, reference=r), family) for r in (False, True))
        gamma = family.distance(3)
        yield claim(
            "D.10: separated by delta", where, separation(lock).delta, ">=", Fraction(1, degree)
        )
        yield claim("D.11: V* stays 1/2", where, optimum(lock), "=", Fraction(1, 2))
        yield claim(
            "D.11(c): largest TV <= 2 gamma + 1/2",
            where,
            largest_variation(lock, reference),
            "<=",
            2 * gamma + Fraction(1, 2),
        )
        yield claim(
            "D.11(c): wrong-key TV <= 2 gamma",
            where,
            variation(lock, reference, (1, 0, 0)),
            "<=",
            2 * gamma,
        )
    model, family = random_lmdp(2, 2, 2, 3, seed=1), parity_family(2)
    gain, where = (
        optimum(augment(model, family)) - optimum(model),
        "a random model with returns up to 3, K=2",
    )
    yield claim("D.11(a): augmenting loses nothing", where, gain, ">=", 0)
    yield claim(
        "D.11(b): it gains at most gamma per unit of return",
        where,
        gain,
        "<=",
        3 * family.distance(3),
    )


def prefixes() -> Iterator[Claim]:
    inner, delta = augment(combination_lock(2), parity_family(4)), Fraction(1, 8)
    for steps in (1, 2, 3):
        model, where = with_prefix(inner, steps, delta), f"prefix of G={steps}, delta=1/8"
        distribution = trajectory_distribution(model, [0] * (steps + 1))
        entering = sum(
            probability for path, probability in distribution.items() if path[-1][0] in inner.states
        )
        bound = (1 - 16 * delta**2) ** (steps - 1) / (2 * len(inner.contexts))
        yield claim("D.2: separated by delta", where, separation(model).delta, ">=", delta)
        yield claim("D.14: the probability p of entering", where, entering, ">=", bound)
        yield claim("D.2: V* = p/n", where, optimum(model), "=", Fraction(entering, 2))
    yield claim(
        "D.2's proof: V* = p w with w = 1", where, optimum(model), "=", entering, "V = p w / n"
    )
