"""(L, H, delta, gamma) families: separated, with mixtures that look alike (Definition D.7)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, combinations_with_replacement, product
from math import comb, factorial, prod

import flint

from verilmdp.model.errors import InputError
from verilmdp.model.numbers import Number, common_denominator
from verilmdp.papers.constructions.building import exact, require_between, require_room
from verilmdp.papers.constructions.codes import random_codes
from verilmdp.runtime.seeds import Seed, as_seed

Distribution = tuple[Fraction, ...]


@dataclass(frozen=True)
class Family:
    """Separated distributions, with two mixtures of them that are hard to tell apart."""

    members: tuple[Distribution, ...]
    """Distributions over the same symbols."""
    mixtures: tuple[dict[int, Fraction], ...]
    """Each maps members to positive weights, and no two share a member."""

    @property
    def symbols(self) -> int:
        return len(self.members[0])

    def separation(self) -> Fraction:
        """Delta: the least total variation between two members."""
        require_room(comb(len(self.members), 2) * self.symbols)
        rows, unit = self._integer_members()
        gaps = (
            sum(abs(p - q) for p, q in zip(*pair, strict=True)) for pair in combinations(rows, 2)
        )
        return Fraction(min(gaps, default=2 * unit), 2 * unit)

    def distance(self, draws: int) -> Fraction:
        """Gamma: the largest total variation from the first mixture, after so many draws."""
        require_between("the number of draws", draws, 0, 10_000)
        require_room(comb(self.symbols + draws - 1, draws) * len(self.members) * max(draws, 1) // 4)
        rows, unit = self._integer_members()
        weights = [
            common_denominator([w.as_integer_ratio() for w in mixture.values()])
            for mixture in self.mixtures
        ]
        totals = [0] * len(self.mixtures)
        for drawn in combinations_with_replacement(range(self.symbols), draws):
            orders = factorial(draws) // prod(map(factorial, Counter(drawn).values()))
            probabilities = [
                sum(
                    w * prod(rows[member][symbol] for symbol in drawn)
                    for member, w in zip(mixture, numerators, strict=True)
                )
                for mixture, (numerators, _) in zip(self.mixtures, weights, strict=True)
            ]
            for index, (probability, (_, below)) in enumerate(
                zip(probabilities, weights, strict=True)
            ):
                totals[index] += orders * abs(
                    probability * weights[0][1] - probabilities[0] * below
                )
        return max(
            Fraction(total, 2 * unit**draws * below * weights[0][1])
            for total, (_, below) in zip(totals, weights, strict=True)
        )

    def _integer_members(self) -> tuple[list[list[int]], int]:
        numerators, unit = common_denominator(
            [p.as_integer_ratio() for row in self.members for p in row]
        )
        return [
            numerators[at : at + self.symbols] for at in range(0, len(numerators), self.symbols)
        ], unit

    def power(self, times: int, mixtures: int | None = None) -> Family:
        """Independent copies side by side (Lemma D.9), keeping only the first `mixtures`."""
        require_between("the power", times, 1, 64)
        count = len(self.mixtures) ** times if mixtures is None else mixtures
        require_between("the number of mixtures", count, 1, len(self.mixtures) ** times)
        require_room(count * (max(map(len, self.mixtures)) * self.symbols) ** times)
        members: list[Distribution] = []
        joined = []
        for _, parts in zip(range(count), product(self.mixtures, repeat=times), strict=False):
            weights = {}
            for picks in product(*(part.items() for part in parts)):
                weights[len(members)] = prod((weight for _, weight in picks), start=Fraction(1))
                distributions = product(*(self.members[member] for member, _ in picks))
                members.append(
                    tuple(prod(probabilities, start=Fraction(1)) for probabilities in distributions)
                )
            joined.append(weights)
        return Family(tuple(members), tuple(joined))


def tilted(point: Sequence[Fraction]) -> Distribution:
    """The distribution Q_x, which gives (1 + x_i) / 2d and (1 - x_i) / 2d to 2d symbols."""
    return tuple((1 + sign * x) / (2 * len(point)) for x in point for sign in (1, -1))


def parity_family(degree: int) -> Family:
    """The smallest practical one: two symbols, delta = 1 / degree, alike for degree - 1 draws."""
    require_between("the degree", degree, 1, 5000)
    members = tuple(tilted([Fraction(2 * i, degree) - 1]) for i in range(degree + 1))
    halves = (range(parity, degree + 1, 2) for parity in (0, 1))
    return Family(
        members,
        tuple({i: Fraction(comb(degree, i), 2 ** (degree - 1)) for i in half} for half in halves),
    )


def null_vector_family(points: Sequence[Sequence[Number]], degree: int) -> Family:
    """Two mixtures of the distributions Q_x whose moments below `degree` agree (Corollary D.16).

    They are the two signs of an exact null vector of the monomials. One exists for any
    C(degree + d - 1, d) + 1 distinct points of [-1, 1]^d; points of weight 0 are left out.
    """
    require_between("the degree", degree, 1, 5000)
    exact_points = [tuple(exact("a point", x) for x in point) for point in points]
    if len({len(point) for point in exact_points}) != 1 or not exact_points[0]:
        raise InputError("the points must all have the same number of coordinates, at least one")
    if len(set(exact_points)) < len(exact_points):
        raise InputError("the points must be distinct")
    require_between(
        "the largest coordinate", max(abs(x) for point in exact_points for x in point), 0, 1
    )
    dimension = len(exact_points[0])
    require_room(comb(degree + dimension - 1, dimension) * len(points) ** 2 // 8)
    numerators, _ = common_denominator(
        [x.as_integer_ratio() for point in exact_points for x in point]
    )
    monomials = [
        [
            prod(numerators[at + axis] for axis in axes)
            for at in range(0, len(numerators), dimension)
        ]
        for size in range(degree)
        for axes in combinations_with_replacement(range(dimension), size)
    ]
    basis, nullity = flint.fmpz_mat(monomials).nullspace()
    if not nullity:
        raise InputError(
            f"no two mixtures of these {len(points)} points agree below degree {degree}"
        )
    kept = [(point, int(basis[at, 0])) for at, point in enumerate(exact_points) if basis[at, 0]]
    half = sum(weight for _, weight in kept if weight > 0)
    return Family(
        tuple(tilted(point) for point, _ in kept),
        tuple(
            {
                n: Fraction(abs(weight), half)
                for n, (_, weight) in enumerate(kept)
                if weight * sign > 0
            }
            for sign in (1, -1)
        ),
    )


def grid_family(dimension: int, degree: int) -> Family:
    """`null_vector_family` on just enough points of an even grid."""
    require_between("the dimension", dimension, 1, 100)
    require_between("the degree", degree, 1, 5000)
    count = comb(degree + dimension - 1, dimension) + 1
    require_room(count**3 // 8)
    side = next(side for side in range(2, count + 1) if side**dimension >= count)
    grid = product([Fraction(2 * i, side - 1) - 1 for i in range(side)], repeat=dimension)
    return null_vector_family([point for _, point in zip(range(count), grid, strict=False)], degree)


def coded_family(dimension: int, delta: Number, power: int = 1, seed: Seed = 0) -> Family:
    """Lemma F.6: 2^power mixtures of delta-separated distributions over (2d)^power symbols.

    Codes of length d, scaled by 4 delta, get mixtures whose moments below ceil(d / 60) agree.
    """
    require_between("the dimension", dimension, 8, 1000)
    if not 0 < (tilt := 4 * exact("delta", delta)) <= 1:
        raise InputError(f"delta must be above 0 and at most 1/4, found {delta}")
    degree = -(-dimension // 60)
    count = comb(degree + dimension - 1, dimension) + 1
    require_room(count**3 // 8)
    codes = random_codes(count, as_seed(seed), dimension)
    return null_vector_family([[tilt * x for x in code] for code in codes], degree).power(power)


def family_for(mixtures: int, degree: int) -> Family:
    """So many mixtures with delta = 1 / degree, alike for degree - 1 draws."""
    return parity_family(degree).power(max(1, (mixtures - 1).bit_length()), mixtures)
