"""Refutations that hold for all real models, in exact arithmetic.

A polynomial that is nowhere negative has a mean of at least 0. And the moments of M contexts, laid
out as a matrix whose entry is that of a row's monomial times a column's, have rank at most M.
"""

import math
from collections import defaultdict
from fractions import Fraction

import numpy as np

from verilmdp.conventions.facts import Facts
from verilmdp.model.errors import CertificateError
from verilmdp.model.matching import Combination, Minor, Question
from verilmdp.model.moments import Monomial

_integer = np.frompyfunc(int, 1, 1)


def _exact(number: Fraction) -> Fraction:
    """In Python's integers, since NumPy's overflow."""
    return Fraction(*map(int, Fraction(number).as_integer_ratio()))


def refute_by_combination(facts: Facts, combination: Combination) -> None:
    """Identities are 0 and squares at least 0 in every context, so their mean is at least 0."""
    polynomial: dict[Monomial, Fraction] = defaultdict(Fraction)
    for identity, multiplier in combination.sums:
        parent, *children = facts.members(identity)
        polynomial[parent] += (multiple := _exact(multiplier))
        for child in children:
            polynomial[child] -= multiple
    for factor, given in combination.squares:
        terms = [(key, _exact(coefficient)) for key, coefficient in given]
        for first, a in terms:
            for second, b in terms:
                polynomial[facts.product(factor, first, second)] += a * b
    if sum(c * facts.ends(key)[c > 0] for key, c in polynomial.items()) >= 0:
        raise CertificateError("the moments do not make the combination negative")


def refute_by_minor(facts: Facts, question: Question, minor: Minor) -> None:
    """M contexts give a matrix of rank at most M, and diagonal dominance shows a higher one."""
    size = len(minor.rows)
    shapes = len(minor.columns), minor.inverse.shape, minor.scales.shape
    if question.contexts is None or size <= question.contexts:
        raise CertificateError("the minor needs more rows than there are contexts")
    inverse, scales = _integer(minor.inverse), _integer(minor.scales)
    if shapes != (size, (size, size), (size,)) or np.any(scales <= 0):
        raise CertificateError("the minor must be square, and its scales positive")
    entries = [facts[facts.product(row, column)] for row in minor.rows for column in minor.columns]
    common = math.lcm(*(below for _, _, below in entries))
    table = np.array(entries, object).T.reshape(3, size, size)
    low, high = table[:2] * (common // table[2])
    # Twice the centre of inverse @ matrix, and twice the most that an entry can lie from it.
    centre, radius = inverse @ (high + low), abs(inverse) @ (high - low)
    if not ((abs(centre) + radius) @ scales < 2 * abs(centre.diagonal()) * scales).all():
        raise CertificateError("the minor is not shown to be invertible")
