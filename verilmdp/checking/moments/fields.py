"""Check a mixture of algebraic numbers, in exact arithmetic modulo their polynomials.

A context's moment is a polynomial in the root. Summed over all roots, it is a rational number that
Newton's identities give. At one root, an interval bounds it, and is a point if it is constant.
"""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise

from verilmdp.model.errors import CertificateError
from verilmdp.model.irrational import Algebraic, Interval, NumberField, Polynomial, enclosed
from verilmdp.model.matching import Question
from verilmdp.model.moments import Moments, Monomial

CLOSE = Fraction(1, 10**15)
"""Each entry is pinned down to this, so that its decimals can be printed."""


def require_algebraic_fit(moments: Moments, question: Question, model: Algebraic) -> None:
    weights = [weight for field in model.fields for weight in _weights(moments, field)]
    fixed = None if question.weights is None else [(w, w) for w in sorted(question.weights)]
    is_allowed = len(weights) <= (question.contexts or len(weights)) and question.is_real
    if not is_allowed or fixed not in (None, sorted(weights)):
        raise CertificateError(f"the model is not a {question}")
    bounds = list(map(_moment_bounds, model.fields))

    def moment(key: Monomial) -> tuple[Fraction | int, Fraction | int]:
        ends = [bound(key) for bound in bounds]
        return sum(low for low, _ in ends), sum(high for _, high in ends)

    if moment(()) != (1, 1):
        raise CertificateError("the model's weights do not sum to 1")
    for key, row in moments.rows.items():
        value, tolerance = moments.values.at(row), moments.tolerances.at(row)
        if any(abs(end - value) > tolerance for end in moment(key)):
            raise CertificateError(f"the model misses {moments.named(key)}")


def _weights(moments: Moments, field: NumberField) -> list[Interval]:
    """Require real roots, and distributions at each of them."""
    degree, outcomes = len(field.polynomial) - 1, len(moments.outcomes)
    numbers = [*field.polynomial, *(end for root in field.roots for end in root)]
    numbers += [number for context in field.contexts for entry in context for number in entry]
    if not (
        degree > 0
        and all(type(number) is Fraction for number in numbers)
        and field.polynomial[-1] == 1
        and len(field.roots) in (1, degree)
        and {len(context) for context in field.contexts} == {len(moments.items) * outcomes + 1}
        and {len(entry) for context in field.contexts for entry in context} == {degree}
    ):
        raise CertificateError("a number field has the wrong shape")
    for root in field.roots:
        first, last = (enclosed(field.polynomial, (end, end))[0] for end in root)
        if first * last > 0:
            raise CertificateError("an interval is not shown to hold a root")
    if any(max(root) >= min(later) for root, later in pairwise(field.roots)):
        raise CertificateError("the intervals of the roots must be apart, and rise")
    for context in field.contexts:
        for begin in range(0, len(context) - 1, outcomes):
            total = _sum(context[begin : begin + outcomes])
            if total[0] != 1 or any(total[1:]):
                raise CertificateError("an item's probabilities do not sum to 1")
    entries = [
        [enclosed(entry, root) for entry in context]
        for root in field.roots
        for context in field.contexts
    ]
    if not all(low >= 0 and high - low <= CLOSE for each in entries for low, high in each):
        raise CertificateError("a weight or probability may be negative, or is not pinned down")
    return [each[-1] for each in entries]


def _sum(polynomials: Sequence[Polynomial]) -> Polynomial:
    return [sum(column, Fraction(0)) for column in zip(*polynomials, strict=True)]


def _product(first: Polynomial, second: Polynomial, modulus: Polynomial) -> Polynomial:
    found = [Fraction(0)] * len(first)
    for factor in reversed(second):
        # Times x, less the multiple of the modulus that takes the highest power away.
        shifted = [Fraction(0), *found[:-1]]
        found = [
            old - found[-1] * m + factor * a
            for old, m, a in zip(shifted, modulus, first, strict=False)
        ]
    return found


def _moment_bounds(field: NumberField) -> Callable[[Monomial], Interval]:
    """For what the field's contexts add to a moment."""
    modulus, degree = field.polynomial, len(field.polynomial) - 1
    power_sums = [Fraction(degree)]
    for power in range(1, degree):
        lower = sum(modulus[degree - back] * power_sums[power - back] for back in range(1, power))
        power_sums.append(-power * modulus[degree - power] - lower)

    @cache
    def terms(key: Monomial) -> list[Polynomial]:
        if not key:
            return [context[-1] for context in field.contexts]
        pairs = zip(terms(key[:-1]), field.contexts, strict=True)
        return [_product(term, context[key[-1]], modulus) for term, context in pairs]

    def bounds(key: Monomial) -> Interval:
        # The shorter ones first, so that the recursion stays shallow.
        total = _sum([terms(key[:length]) for length in range(len(key) + 1)][-1])
        if len(field.roots) < degree:
            return enclosed(total, field.roots[0])
        trace = sum((c * s for c, s in zip(total, power_sums, strict=True)), Fraction(0))
        return trace, trace

    return bounds
