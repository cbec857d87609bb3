"""Sign vectors that are far from each other and from each other's opposites (Lemmas F.4, F.5)."""

from math import ceil, log

import numpy as np

from verilmdp.papers.constructions.building import require_between, require_room
from verilmdp.runtime.seeds import Seed, as_seed

Code = tuple[int, ...]


def hadamard_codes(count: int, *, zero_sum: bool = False) -> list[Code]:
    """Rows of a Sylvester matrix, which differ in half their places. Only row 0 has a sum."""
    require_between("the number of codes", count, 1)
    length = 1 << (count + zero_sum - 1).bit_length()
    require_room(count * length)
    rows = range(zero_sum, count + zero_sum)
    return [tuple((-1) ** (row & place).bit_count() for place in range(length)) for row in rows]


def random_codes(count: int, seed: int = 0, length: int | None = None) -> list[Code]:
    """Each two differ in d/4 to 3d/4 places. The length d is ceil(11 ln 2N), or one that is given
    and at least 11 ln N."""
    require_between("the number of codes", count, 1)
    require_between("the seed", seed, 0)
    length, random = length or ceil(11 * log(2 * count)), np.random.default_rng(seed)
    require_room(count * length)
    kept, found = np.empty((count, length)), 0
    while found < count:
        kept[found] = random.choice([-1, 1], length)
        found += bool((2 * np.abs(kept[:found] @ kept[found]) <= length).all())
    return [tuple(row) for row in kept.astype(int).tolist()]


def sign_codes(count: int, seed: Seed = 0, *, zero_sum: bool = False) -> list[Code]:
    """The shorter of the two kinds. With `zero_sum`, each has as many of +1 as of -1."""
    seed = as_seed(seed)
    require_between("the number of codes", count, 1)
    if 1 << (count + zero_sum - 1).bit_length() <= ceil(11 * log(2 * count)) * (1 + zero_sum):
        return hadamard_codes(count, zero_sum=zero_sum)
    codes = random_codes(count, seed)
    return [(*code, *(-sign for sign in code)) for code in codes] if zero_sum else codes
