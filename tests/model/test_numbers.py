from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from verilmdp import InputError
from verilmdp.model.numbers import ratio, spelled


@pytest.mark.parametrize(
    "value",
    [0.1, "0.1", " 1/10 ", "1e-1", "+.10", Fraction(1, 10), Decimal("0.1"), np.float32(0.1)],
)
def test_every_spelling_is_read_exactly(value):
    assert ratio(value) == (1, 10)


@pytest.mark.parametrize(
    "value",
    ["", "one", "1/0", "1/2/3", "nan", np.inf, True, None, "1e999999999", "1e101", "1" * 2000],
)
def test_what_is_no_usable_number_is_refused(value):
    with pytest.raises(InputError):
        ratio(value)


@given(st.fractions(-(10**30), 10**30) | st.decimals(-1e9, 1e9, places=25).map(Fraction))
def test_a_spelled_number_reads_back(number):
    assert Fraction(*ratio(spelled(number))) == number
