from fractions import Fraction

import pytest

from verilmdp import check_claims
from verilmdp.papers.claims.claim import claim


@pytest.fixture(scope="module")
def rows():
    return [row for own in check_claims().values() for row in own]


def test_each_statement_holds_unless_it_has_a_correction(rows):
    assert [row for row in rows if not row.is_as_expected] == []


@pytest.mark.parametrize(
    ("statement", "found"),
    [
        ("H rounded down", ["0"]),
        ("3.4: V*", ["1/2", "1/3", "1/3", "1/4", "0"]),
        ("F.1:", ["0.5", "1", "-0.75"]),
        ("D.14", ["1/2", "5/16", "13/64"]),
        ("plays the key", ["0.25", "0.375"]),
        ("unbiased", ["5/8"]),
        ("variance", ["7/64"]),
    ],
)
def test_found_values(rows, statement, found):
    assert [row.found for row in rows if statement in row.statement] == found


def test_a_false_claim_fails():
    assert not claim("", "", Fraction(1, 3), "=", Fraction(1, 3) + Fraction(1, 10**20)).holds
    assert not claim("", "", 0.5, "<=", 0.4999).is_as_expected
    assert not claim("", "", None, "=", 3).holds
