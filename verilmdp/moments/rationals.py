"""From a float fit of exact moments to a rational model.

An isolated solution is refined by Newton's method in long integers, and read off by continued
fractions. Where the solutions form a continuum, some probabilities are first pinned to simple
fractions.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from verilmdp.model import limits
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.moments import Mixture, Ratios
from verilmdp.moments.fitting import Fit, Fitter
from verilmdp.moments.kernels.descent import jacobian
from verilmdp.moments.problem import ROUNDING, Problem

FLOAT_BITS = 60
# A fraction counts only if luck would hardly put one so simple so near.
SIGNIFICANT_BITS = 8
INDEPENDENT = 1e-7
MOST_BITS = 4096


def read_off(problem: Problem, point: Floats) -> Mixture | None:
    """The model of simple fractions that the floats stand for, if it fits."""
    scaled = np.ldexp(point, FLOAT_BITS).astype(np.int64)
    for trusted in (34, 18, 48):
        if model := _as_fractions(problem, scaled, FLOAT_BITS, trusted):
            return model
    return None


def _as_fractions(problem: Problem, scaled: Integers, bits: int, trusted: int) -> Mixture | None:
    """`whole` is a point times 2^bits, with this many `trusted` bits."""
    question = problem.question
    distributions = _over_one_denominator(
        scaled[:-1].ravel().tolist(), bits, trusted, question.grid
    )
    if distributions is None:
        return None
    shares = problem.fixed_shares
    if shares is None:
        weights = _over_one_denominator(scaled[-1].tolist(), bits, trusted, question.weight_grid)
        if weights is None or sum(weights[0]) != weights[1] or min(weights[0]) < 0:
            return None
        shares = weights[0]
    model = problem.mixture(shares, *distributions)
    is_model = model.counts.min() >= 0 and (model.counts.sum(axis=1) == model.grid).all()
    return model if is_model and problem.is_met_by(model) else None


def _over_one_denominator(
    numbers: Sequence[int], bits: int, trusted: int, known: int | None
) -> tuple[Integers, int] | None:
    half, error, most = 1 << bits - 1, 1 << bits - trusted, 1 << (trusted - SIGNIFICANT_BITS) // 2
    common, usual, denominators = known or 1, known or 1, []
    for number in numbers:
        below = usual
        if not known and abs((number * usual + half) % (2 * half) - half) > error * usual:
            below = _denominator(number, 2 * half, error, most)
            common = math.lcm(common, below)
            if below > most or common.bit_length() > limits.DENOMINATOR_BITS:
                return None
            usual = common if common <= most else below
        denominators.append(below)
    pairs = zip(numbers, denominators, strict=True)
    return np.array([(n * q + half >> bits) * (common // q) for n, q in pairs], object), common


def _denominator(above: int, below: int, error: int, most: int) -> int:
    """Of the first convergent within error / below; or more than `most`."""
    rest, divisor, earlier, found = above % below, below, 0, 1
    while rest > error * found and found <= most:
        quotient, remainder = divmod(divisor, rest)
        divisor, rest, earlier, found = rest, remainder, found, quotient * found + earlier
    return found


class Reconstruction:
    """Attempts to make one fit exact. `is_isolated` says that no attempt has another outcome."""

    def __init__(self, fitter: Fitter, fit: Fit, fixed: Indices) -> None:
        problem = self.problem = fitter.problem
        self.fitter, self.point, self.fixed = fitter, fit.point, fixed
        self.is_isolated = self.has_converged = False
        # A moment with no room to its tolerance's end is an equation too.
        rows = np.flatnonzero(problem.excesses(fit.point) > -ROUNDING)
        if len(rows) > 12 * fit.point.size:
            first = rows[problem.moments.degrees[rows] == 1]
            rows = np.union1d(first, problem.random.choice(rows, 12 * fit.point.size, False))
        chosen = problem.moments.taken(rows)
        sides = np.sign(problem.residuals(fit.point)) * (problem.tolerances >= ROUNDING)
        (above, below), widths = chosen.values, chosen.tolerances
        ends = above * widths.below + sides[rows].astype(np.int64) * widths.above * below
        self.item_outcomes, self.values = chosen.letters, Ratios(ends, below * widths.below)
        longest = max((below.bit_length() for below in self.values.below.tolist()), default=0)
        self._bits = min(4 * longest + 96, MOST_BITS)

    def attempts(self) -> Iterator[Mixture | None]:
        """Without end, unless the solution is isolated."""
        for attempt in count():
            free, payers = self._directions(self.point, self.fixed, attempt)
            solved = independent_columns(self._slopes(self.point, free, payers))
            if len(solved) == len(free):
                model = self._refined(self.point, self.fixed, None, self._bits)
                self.is_isolated = True
                yield model
                return
            yield self._pinned(np.delete(free, solved), (12, 120, 5040)[attempt // 4 % 3])

    def _directions(self, point: Floats, fixed: Indices, attempt: int) -> tuple[Indices, Indices]:
        """The entries that can move, those best solved for first, and the entries that pay."""
        problem, contexts = self.problem, point.shape[1]
        place = np.arange(point.size).reshape(point.shape)
        open_values = np.where(fixed == 0, point, 0)
        shape = problem.items, problem.outcomes, contexts
        largest = open_values[:-1].reshape(shape).argmax(axis=1, keepdims=True)
        payers = np.empty_like(place)
        payers[:-1].reshape(shape)[:] = np.take_along_axis(place[:-1].reshape(shape), largest, 1)
        payers[-1] = place[-1, open_values[-1].argmax()]
        # Moments are linear in one context, in one item and in the weights, so solving for whole
        # ones tends to give a triangular system, and with it fractions.
        by_item = np.append(problem.random.permutation(problem.items).repeat(problem.outcomes), -1)
        rank = problem.random.permutation(contexts) + np.zeros((len(point), 1))
        rank = rank + by_item[:, None] * (contexts if attempt % 2 else 1 / problem.items)
        rank[-1] = -1 if attempt % 4 < 3 else rank.max() + 1
        is_free = (open_values > 1e-9) & (place != payers)
        order = np.argsort(rank[is_free], kind="stable")
        return place[is_free][order], payers[is_free][order]

    def _slopes(self, point: Floats, free: Indices, payers: Indices) -> Floats:
        item_outcomes, contexts = self.item_outcomes, point.shape[1]
        out, places = np.zeros((len(item_outcomes), *point.shape)), item_outcomes.shape[1] + 1
        jacobian(
            point, item_outcomes, np.empty((places, contexts)), np.empty(places, np.int64), out
        )
        out = out.reshape(len(item_outcomes), point.size)
        return np.asarray(out[:, free] - out[:, payers])

    def _pinned(self, entries: Indices, unit: int) -> Mixture | None:
        point, fixed = self.point.copy(), self.fixed.copy()
        free, directions = self._directions(point, fixed, 0)
        payers = np.arange(point.size)
        payers[free] = directions
        pinned = np.rint(point.flat[entries] * unit) / unit
        np.add.at(point.ravel(), payers[entries], point.flat[entries] - pinned)
        point.flat[entries], fixed.flat[entries] = pinned, 1
        fixed |= self.point <= 1e-9
        if point.min() < 0 or not self.fitter.fit(point, fixed).is_inside:
            return None
        return self._refined(point, fixed, unit, min(2 * self._bits + 256, MOST_BITS))

    def _refined(
        self, point: Floats, fixed: Indices, unit: int | None, bits: int
    ) -> Mixture | None:
        problem, one, next_try = self.problem, 1 << bits, 64
        for scaled, trusted, is_last in self._newton(point, fixed, unit, bits):
            if trusted >= next_try or is_last:
                next_try = 2 * trusted
                if trusted > 50 and (model := _as_fractions(problem, scaled, bits, trusted - 24)):
                    return model
            if is_last:
                self.has_converged |= trusted > bits - 24
                # A tolerance too narrow for floats may yet be wide enough for these digits.
                shares = scaled[-1] if problem.fixed_shares is None else problem.fixed_shares
                model, is_model = problem.mixture(shares, scaled[:-1], one), scaled.min() >= 0
                return (
                    model
                    if is_model and problem.question.is_real and problem.is_met_by(model)
                    else None
                )
        return None

    def digits(self, bits: int) -> Integers | None:
        """A solution times 2^bits, with misses below 2^(24 - bits), if the steps converge."""
        for scaled, trusted, is_last in self._newton(self.point, self.fixed, None, bits):
            if is_last and trusted > bits - 24:
                return scaled
        return None

    def slopes(self) -> tuple[Indices, Indices, Floats]:
        """The directions, as the entries raised and lowered, and [equation, direction] slopes."""
        free, payers = self._directions(self.point, self.fixed, 0)
        return free, payers, self._slopes(self.point, free, payers)

    def _newton(
        self, point: Floats, fixed: Indices, unit: int | None, bits: int
    ) -> Iterator[tuple[Integers, int, bool]]:
        """Each step's point, the bits to which it meets the moments, and whether it is the last."""
        problem, one = self.problem, 1 << bits
        free, payers = self._directions(point, fixed, 0)
        inverse = np.linalg.pinv(self._slopes(point, free, payers), 1e-12)
        scaled = self._in_integers(point, fixed, unit, bits)
        values, trusted = self.values, 0
        while not problem.supervisor.has_stopped():
            attained = problem.mixture(scaled[-1], scaled[:-1], one).moments_at(self.item_outcomes)
            misses = (attained.above * one) // attained.below - (values.above * one) // values.below
            size = max(abs(miss) for miss in [0, *misses.tolist()]).bit_length()
            has_stalled = bits - size < trusted + 4
            trusted = bits - size
            yield scaled, trusted, has_stalled or size < 24
            if has_stalled or size < 24:
                return
            step = np.rint(np.ldexp(inverse @ (misses / (1 << size)).astype(np.float64), 50))
            change = np.array([(int(x) << size) >> 50 for x in step.tolist()], object)
            np.subtract.at(scaled.ravel(), free, change)
            np.add.at(scaled.ravel(), payers, change)

    def _in_integers(self, point: Floats, fixed: Indices, unit: int | None, bits: int) -> Integers:
        """The point times 2^bits: fixed entries to the last bit, and every sum exactly 1."""
        problem, question = self.problem, self.problem.question
        point = np.where(point <= 1e-9, 0, point)
        scaled = np.ldexp(point, FLOAT_BITS).astype(np.int64).astype(object) << bits - FLOAT_BITS
        for rows, grid in ((slice(-1), question.grid), (slice(-1, None), question.weight_grid)):
            is_fixed, below = fixed[rows] != 0, grid or unit or 1
            steps = np.rint(point[rows][is_fixed] * below).astype(np.int64).astype(object)
            scaled[rows][is_fixed] = (steps << bits) // below
        if (shares := problem.fixed_shares) is not None:
            scaled[-1] = (shares << bits) // shares.sum()
        rank = np.where(fixed == 0, point + (point > 0), point)
        distributions = scaled[:-1].reshape(problem.items, problem.outcomes, -1)
        largest = rank[:-1].reshape(distributions.shape).argmax(axis=1, keepdims=True)
        rest = (1 << bits) - distributions.sum(axis=1, keepdims=True)
        np.put_along_axis(
            distributions, largest, np.take_along_axis(distributions, largest, 1) + rest, 1
        )
        scaled[-1, rank[-1].argmax()] += (1 << bits) - scaled[-1].sum()
        return np.asarray(scaled)


def independent_columns(slopes: Floats) -> list[int]:
    """The columns that do not depend on earlier ones."""
    if len(slopes) > slopes.shape[1] > 0:
        slopes = np.asarray(np.linalg.qr(slopes, "r"))
    basis, kept = np.empty((len(slopes), len(slopes))), list[int]()
    floor = INDEPENDENT * max(float(abs(slopes).max(initial=0)), ROUNDING)
    for at, column in enumerate(slopes.T):
        for _ in range(2):
            column = column - (basis[: len(kept)] @ column) @ basis[: len(kept)]
        if (length := math.sqrt(column @ column)) > floor and len(kept) < len(slopes):
            basis[len(kept)] = column / length
            kept.append(at)
    return kept
