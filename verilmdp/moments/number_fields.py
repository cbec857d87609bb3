"""From many digits of an isolated solution to the algebraic numbers that it stands for.

If it is the only solution, but for the order of the contexts, then symmetric sums over the contexts
are rational, and the contexts are the values of polynomials at the roots of one polynomial. For any
other, lattice reduction (Lenstra, Lenstra and Lovász, 1982) looks for one field with all entries.
"""

from collections.abc import Sequence
from fractions import Fraction

import flint
import numpy as np

from verilmdp.model.indexing import Integers
from verilmdp.model.irrational import Algebraic, Interval, NumberField, Polynomial

MOST_DEGREE = 12
SIGNIFICANT_SHARE = 0.7
"""A relation counts only if it has at most this share of the bits that luck would need."""


def as_rational(number: Fraction) -> flint.fmpq:
    return flint.fmpq(number.numerator, number.denominator)


def as_fraction(number: flint.fmpq) -> Fraction:
    return Fraction(int(number.p), int(number.q))


def _coefficients(polynomial: flint.fmpq_poly, count: int) -> Polynomial:
    return tuple(as_fraction(polynomial[power]) for power in range(count))


def _field(modulus: flint.fmpq_poly, contexts: Sequence[Sequence[flint.fmpq_poly]]) -> NumberField:
    """With all real roots of an irreducible polynomial."""
    degree = modulus.degree()
    modulus = modulus / modulus[degree]
    entries = [[_coefficients(entry % modulus, degree) for entry in each] for each in contexts]
    if degree == 1:
        return NumberField(_coefficients(modulus, 2), [(-as_fraction(modulus[0]),) * 2], entries)
    largest = max(abs(x) for context in entries for entry in context for x in entry)
    bits, roots = 100 + int(largest).bit_length() + 12 * degree, list[Interval]()
    with flint.ctx.workprec(2 * bits):
        for root, _ in modulus.complex_roots():
            if root.imag.is_zero():
                below = int((root.real.mid() * 2**bits).floor().unique_fmpz())
                roots.append((Fraction(below - 1, 2**bits), Fraction(below + 2, 2**bits)))
    return NumberField(_coefficients(modulus, degree + 1), sorted(roots), entries)


def at_all_roots(nodes: flint.fmpq_poly, entries: Sequence[flint.fmpq_poly]) -> Algebraic:
    """A context for each root."""
    return Algebraic([_field(factor, [entries]) for factor, _ in nodes.factor()[1]])


def conjugate_contexts(point: Integers, trusted: int) -> Algebraic | None:
    """`point` has [entry, context] fractions with so many correct bits."""
    contexts, random = point.shape[1], np.random.default_rng(0)
    # An entry that tells all contexts apart keeps the numbers short.
    labels = np.vstack([point, random.integers(1, 4, len(point)).astype(object) @ point])
    is_apart = (np.diff(np.sort(labels.astype(float), axis=1), axis=1) > 1e-4).all(axis=1)
    label = labels[is_apart.argmax()]
    powers = np.array([label**power for power in range(2 * contexts)])
    most, trusted = 1 << int(SIGNIFICANT_SHARE * trusted / 2), trusted - 8 * contexts

    def exactly(sums: Integers) -> list[flint.fmpq] | None:
        found = []
        for number in sums.ravel().tolist():
            if abs((near := number.limit_denominator(most)) - number) > Fraction(1, 2**trusted):
                return None
            found.append(as_rational(near))
        return found

    if not is_apart.any() or (traces := exactly(powers.sum(axis=1))) is None:
        return None
    if (sums := exactly(powers[:contexts] @ point.T)) is None:
        return None
    hankel = flint.fmpq_mat([traces[row : row + contexts] for row in range(contexts)])
    lower = hankel.solve(flint.fmpq_mat(contexts, 1, traces[contexts:])).entries()
    entries = hankel.solve(flint.fmpq_mat(contexts, len(point), sums)).transpose().tolist()
    nodes = flint.fmpq_poly([*(-each for each in lower), 1])
    return at_all_roots(nodes, list(map(flint.fmpq_poly, entries)))


def one_field(point: Integers, trusted: int) -> Algebraic | None:
    """All entries as polynomials in one random combination of them."""
    factors = np.random.default_rng(0).integers(-3, 4, point.size).astype(object)
    primitive = Fraction(factors @ point.ravel()) / 2 ** point.size.bit_length()
    trusted -= 4 * MOST_DEGREE
    powers = [primitive**power for power in range(MOST_DEGREE + 1)]
    relations = (_relation(powers[: degree + 1], trusted) for degree in range(2, MOST_DEGREE + 1))
    if (relation := next(filter(None, relations), None)) is None or not relation[-1]:
        return None
    entries = []
    for entry in point.T.ravel().tolist():
        found = _relation([*powers[: len(relation) - 1], entry], trusted)
        if found is None or not found[-1]:
            return None
        entries.append(flint.fmpq_poly(found[:-1]) / -found[-1])
    size = len(point)
    contexts = [entries[begin : begin + size] for begin in range(0, point.size, size)]
    field = _field(flint.fmpq_poly(relation), contexts)
    nearest = sorted(field.roots, key=lambda root: abs(root[0] - primitive))[:1]
    return Algebraic([NumberField(field.polynomial, nearest, field.contexts)])


def _relation(numbers: Sequence[Fraction], trusted: int) -> list[int] | None:
    """Small integers with which the numbers sum to 0."""
    size = len(numbers)
    basis = [
        [*(int(at == row) for at in range(size)), round(number * 2**trusted)]
        for row, number in enumerate(numbers)
    ]
    shortest = list(map(int, flint.fmpz_mat(basis).lll().tolist()[0]))
    bits = max(map(abs, shortest)).bit_length()
    return shortest[:-1] if bits * size < SIGNIFICANT_SHARE * trusted else None
