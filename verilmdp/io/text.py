"""Large texts from columns. Each distinct label and number is spelled once."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Floats, Indices, distinct
from verilmdp.model.numbers import Ratio
from verilmdp.model.rationals import Rationals

Texts = NDArray[Any]
"""An array of Python's strings, in which + joins them."""


def texts(strings: Iterable[str]) -> Texts:
    return np.fromiter(strings, object)


def joined(*columns: Texts | str) -> str:
    """Row after row. A plain string stands in every row."""
    table = np.empty((max(len(c) for c in columns if not isinstance(c, str)), len(columns)), object)
    for at, column in enumerate(columns):
        table[:, at] = column
    return "".join(table.ravel().tolist())


def by_row(first: Indices, separator: str, *columns: Texts) -> Texts:
    """[row] its entries with `separator` between them. None may hold the character NUL."""
    ends = np.full(first[-1], separator, object)
    ends[first[1:] - 1] = "\0"
    return texts(joined(*columns, ends).split("\0")[:-1])


def decimal(number: float) -> str:
    """With digits on both sides of the point and no exponent, which every format reads."""
    text = repr(float(number))
    if "e" in text:
        text = format(Decimal(text), "f")
    return text if "." in text else text + ".0"


def decimals(numbers: Floats, form: str = "{}") -> Texts:
    values, position = distinct(numbers + 0.0)
    return texts(map(form.format, map(decimal, values.tolist())))[position]


def spelled_exactly(numbers: Rationals, spell: Callable[[Ratio], str]) -> Texts:
    """`spell` is for those that are not the shortest decimal of a float."""
    values, position = numbers.distinct()
    found = texts(decimal(near).removesuffix(".0") for near in values.floats.tolist())
    listed = np.flatnonzero(values.codes)
    found[listed] = texts(map(spell, values.ratios(listed)))
    return found[position]
