"""Small formulas with empty, repeated and always true clauses, and their brute-force value."""

from fractions import Fraction
from itertools import product

from hypothesis import strategies as st

from verilmdp import Formula


@st.composite
def formulas(draw, least_width=0):
    count = draw(st.integers(1, 6))
    literals = st.sampled_from([sign * x for x in range(1, count + 1) for sign in (1, -1)])
    clause = st.lists(literals, min_size=draw(st.sampled_from([least_width, 1, 2, 2])), max_size=3)
    size = draw(st.integers(1, 30))
    return Formula(count, tuple(draw(st.lists(clause.map(tuple), min_size=size, max_size=size))))


def best_share(formula):
    most = max(
        sum(any(signs[abs(x) - 1] * x > 0 for x in clause) for clause in formula.clauses)
        for signs in product((1, -1), repeat=formula.variables)
    )
    return Fraction(most, len(formula.clauses))
