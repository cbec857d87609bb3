"""A regular grid on the simplex of beliefs, with Freudenthal interpolation (Lovejoy, 1991).

The points of resolution k are the beliefs whose entries are multiples of 1 / k. A point is given
by the running sums x_0 <= ... <= x_(L-2) of its entries times k, and its number is the sum of the
binomial coefficients C(x_i + i, i + 1). A belief lies between the point of its sums rounded down
and those reached by rounding them up one at a time, in falling order of their fractional parts.
"""

from collections.abc import Iterator
from math import comb

import numpy as np

from verilmdp.model.indexing import Floats, Indices

FRACTION_BITS = 36
NUMBER_BITS = 24
MOST_CONTEXTS = 64
MOST_RESOLUTION = 1 << 14
MOST_POINTS = 1 << NUMBER_BITS
LEAST_MASS = 1e-90
"""A belief of less in all is left out, so that nothing underflows."""


def point_count(contexts: int, resolution: int) -> int:
    return comb(resolution + contexts - 1, resolution)


class BeliefGrid:
    """It needs from 2 to MOST_CONTEXTS contexts, and at most MOST_POINTS points."""

    def __init__(self, contexts: int, resolution: int) -> None:
        self.resolution = resolution
        self.number_part: Indices = np.array(
            [[comb(x + i, i + 1) for x in range(resolution + 1)] for i in range(contexts - 1)]
        )
        """[i, x_i] what this running sum adds to a point's number."""
        self._rise = np.diff(self.number_part)
        rest, sums = np.arange(point_count(contexts, resolution)), []
        for part in self.number_part[::-1]:
            sums.append(part.searchsorted(rest, side="right") - 1)
            rest = rest - part[sums[-1]]
        counts = np.diff(sums[::-1], axis=0, prepend=0, append=resolution)
        self.points: Floats = counts / resolution
        """[context, point]"""

    def interpolate(self, beliefs: Floats) -> Iterator[tuple[Indices, Floats]]:
        """Points and weights whose sum is at most each of the beliefs, which are [context, ...].

        Each belief is first rounded down to integers, in which the weights are exact.
        """
        total = beliefs.sum(axis=0)
        is_kept = total >= LEAST_MASS
        scale = is_kept * (self.resolution * 2.0**FRACTION_BITS) / np.maximum(total, LEAST_MASS)
        # This is far more than the rounding of the beliefs, of their sum and of the weights.
        scale *= 1 - 2.0**-40
        unit = total / 2.0**FRACTION_BITS
        *counts, last = (beliefs * scale).astype(np.int64)
        running, number, keys = np.zeros_like(last), np.zeros_like(last), list[Indices]()
        for count, part, rise in zip(counts, self.number_part, self._rise, strict=True):
            running += count
            below = running >> FRACTION_BITS
            number += part.take(below)
            keys.append((running & (1 << FRACTION_BITS) - 1) << NUMBER_BITS | rise.take(below))
        for end in range(len(keys) - 1, 0, -1):
            for at in range(end):
                pair = keys[at : at + 2]
                keys[at : at + 2] = np.maximum(*pair), np.minimum(*pair)
        # The total falls just short of k. What it lacks would go to points that are off the grid.
        above = (running + last - ((self.resolution - 1) << FRACTION_BITS)).clip(0)
        for key in keys:
            fraction = np.minimum(key >> NUMBER_BITS, above)
            yield number, (above - fraction) * unit
            number, above = number + (key & (1 << NUMBER_BITS) - 1), fraction
        yield number, above * unit
