"""Every function that draws random numbers takes the same kinds of seed."""

import numpy as np

from verilmdp.model.errors import InputError, shown

Seed = int | np.random.Generator | None
"""None is a fresh seed. A generator supplies one, and moves on."""


def as_seed(seed: Seed) -> int:
    if isinstance(seed, int | np.integer):
        return int(seed)
    if seed is not None and not isinstance(seed, np.random.Generator):
        raise InputError(f"the seed must be an integer, a generator or None, found {shown(seed)}")
    return int(np.random.default_rng(seed).integers(2**31))
