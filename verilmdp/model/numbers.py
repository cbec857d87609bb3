"""Exact numbers: reading them, writing them, and turning them into distributions.

Bulk data holds a number as a pair of integers, which is many times faster than `Fraction`.
"""

import logging
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import lru_cache
from math import fsum, gcd, lcm

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown
from verilmdp.model.indexing import Flags, Floats

Ratio = tuple[int, int]
"""Numerator and positive denominator, in lowest terms."""

Number = int | float | str | Fraction | Decimal

ZERO: Ratio = (0, 1)
ONE: Ratio = (1, 1)
NEGLIGIBLY_NEGATIVE = 1e-7
# Sums are tested in floats, so a sum that is exactly at a limit needs a little room.
NOTICED_MISS, ALLOWED_MISS = 1e-9 + 1e-13, 1e-4 + 1e-13

log = logging.getLogger(__name__)


def ratio(value: object) -> Ratio:
    """The exact number that `value` spells. The float 0.1 means 1/10."""
    return _parse(str(value))


@lru_cache(maxsize=1 << 14)
def _parse(text: str) -> Ratio:
    limits.require_size("characters in a number", len(text), limits.NUMBER_CHARACTERS)
    if "/" in text:
        above, _, below = text.partition("/")
        (a, b), (c, d) = _decimal(above, text), _decimal(below, text)
        if c == 0:
            raise InputError(f"{shown(text)} divides by zero")
        numerator, denominator = Fraction(a * d, b * c).as_integer_ratio()
    else:
        numerator, denominator = _decimal(text, text)
    if abs(numerator) > denominator and abs(numerator) > limits.MAGNITUDE * denominator:
        raise InputError(f"{shown(text)} is too large; the limit is {limits.MAGNITUDE:.0e}")
    return numerator, denominator


def _decimal(part: str, text: str) -> Ratio:
    try:
        number = Decimal(part)
    except InvalidOperation:
        raise InputError(f"expected a number, found {shown(text)}") from None
    if not number.is_finite():
        raise InputError(f"expected a finite number, found {shown(text)}")
    if abs(number.adjusted()) > limits.EXPONENT:
        raise InputError(f"the exponent of {shown(text)} is beyond ±{limits.EXPONENT}")
    return number.as_integer_ratio()


def probability(value: object) -> Ratio:
    """A complement such as 1 - 0.9 - 0.1 can round to just below 0, and reads as 0."""
    number = _parse(str(value))
    if number[0] >= 0:
        return number
    if -number[0] / number[1] > NEGLIGIBLY_NEGATIVE:
        raise InputError(f"a probability cannot be negative, found {value}")
    return ZERO


def spelled(number: Fraction) -> str:
    """The number as a decimal if it has a short one, or else as a fraction."""
    digits = number.denominator.bit_length()
    if number.denominator == 1 or digits > 200 or 10**digits % number.denominator:
        return str(number)
    scaled = number.numerator * 10**digits // number.denominator
    return format(Decimal(f"{scaled}e-{digits}"), "f").rstrip("0")


def as_fraction_text(number: Fraction) -> str:
    """Such as "217/218", at any length: `str` refuses integers of over 4,300 digits."""
    above, below = (format(Decimal(part), "f") for part in number.as_integer_ratio())
    return above if below == "1" else f"{above}/{below}"


def common_denominator(numbers: Sequence[Ratio]) -> tuple[list[int], int]:
    """The numerators of `numbers` over their least common denominator."""
    common = 1
    for _, denominator in numbers:
        if common % denominator:
            common = lcm(common, denominator)
            limits.require_size(
                "bits in a common denominator", common.bit_length(), limits.DENOMINATOR_BITS
            )
    return [above * (common // below) for above, below in numbers], common


def common_multiple(totals: Iterable[int]) -> int:
    """The least denominator for several distributions together."""
    common = 1
    for total in set(totals):
        common = lcm(common, total)
        limits.require_size(
            "bits in a joint denominator", common.bit_length(), limits.JOINT_DENOMINATOR_BITS
        )
    return common


def lowest_terms(weights: Sequence[int]) -> tuple[int, ...]:
    divisor = gcd(*weights)
    return tuple(weights) if divisor == 1 else tuple(weight // divisor for weight in weights)


class Normalizer:
    """Applies the rule on sums to each distribution of one model."""

    def __init__(self, always: bool = False) -> None:
        self._always = always
        self._repaired = 0
        self._first = ""

    def require_sums(self, totals: Floats, is_empty: Flags, place: Callable[[int], str]) -> None:
        """Each sum must be near enough to 1, as its distribution will be divided by it."""
        miss = np.abs(totals - 1)
        if not len(repaired := np.flatnonzero(miss > NOTICED_MISS)):
            return

        def found(row: int) -> str:
            return f"{place(row)}: the probabilities sum to {totals[row]:.12g}"

        for row in np.flatnonzero(is_empty if self._always else miss > ALLOWED_MISS).tolist():
            if is_empty[row]:
                raise InputError(f"{found(row)}; at least one must be positive")
            raise InputError(f"{found(row)}, not 1 (`normalize=True` divides them by their sum)")
        self._first = self._first or found(int(repaired[0]))
        self._repaired += len(repaired)

    def fractions(
        self, probabilities: Sequence[Ratio], place: Callable[[], str]
    ) -> tuple[Fraction, ...]:
        """One distribution, divided by its sum."""
        near = fsum(above / below for above, below in probabilities)
        weights, _ = common_denominator(probabilities)
        self.require_sums(np.array([near]), np.array([not any(weights)]), lambda _: place())
        total = sum(weights)
        shares = {weight: Fraction(weight, total) for weight in set(weights)}
        return tuple(map(shares.__getitem__, weights))

    def report(self, source: object) -> None:
        """Give the one notice that covers all repairs."""
        if self._repaired:
            log.warning(
                "%s: divided %d distribution(s) by their sums; the first is at %s",
                source,
                self._repaired,
                self._first,
            )


def matching_reward(
    rewards: Sequence[Fraction], seen: Fraction | float, tolerance: float = 1e-6
) -> int | None:
    """Which of the rewards was seen: the nearest, if it is within a relative `tolerance`.

    Spreadsheets, single precision and sums such as 0.1 + 0.2 all round a reward a little.
    """
    misses = [abs(reward - Fraction(seen)) for reward in rewards]
    allowed = tolerance * abs(Fraction(seen)) + 1e-15 * isinstance(seen, float)
    return misses.index(min(misses)) if misses and min(misses) <= allowed else None
