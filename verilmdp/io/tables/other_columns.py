"""Whether a column that no role claims can be passed over, or may bear on the answer."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from itertools import pairwise

import numpy as np

from verilmdp.io.tables.cells import FLAGS, is_missing
from verilmdp.io.tables.columns import Column
from verilmdp.io.tables.headings import words_of


def _with_plurals(words: str) -> frozenset[str]:
    return frozenset(word + ending for word in words.split() for ending in ("", "s"))


_NOTES = _with_plurals(
    "note comment remark description explanation name label source reference ref citation author"
    " url doi"
)
_ROW_NUMBERS = _with_plurals("column unnamed index idx row line number num no nr x")
AMOUNTS = _with_plurals(
    "reward cost price profit penalty utility payoff gain loss qaly bonus return value probability"
    " prob weight prior count discount gamma horizon"
)
_TELLING = AMOUNTS | _with_plurals(
    "state next action context model scenario step stage observation obs signal start initial"
    " terminal absorbing done available allowed feasible enabled valid include exclude"
)
_NUMBER = re.compile(r"[(+\-\N{MINUS SIGN}$€£¥ ]*[.,]?\d[\d.,/ ]*([eE][+-]?\d+)?[)%$€£ ]*")


class Content(Enum):
    NOTHING = auto()
    """Empty, or the rows' numbers."""
    NOTES = auto()
    WORDS = auto()
    """Only the reader of this kind of table knows whether they matter."""
    AMBIGUOUS = auto()


def content_of(heading: str, column: Column, labels: Iterable[Column]) -> Content:
    """`labels` are the columns that are read."""
    values, words = [text for text in column.texts if not is_missing(text)], words_of(heading)
    if not values:
        return Content.NOTHING
    if words & _NOTES:
        return Content.NOTES
    is_telling = bool(words & _TELLING)
    if not is_telling and _numbers_rows(words, column):
        return Content.NOTHING
    are_flags = all(value.casefold() in FLAGS for value in values)
    if are_flags or 2 * sum(map(bool, map(_NUMBER.fullmatch, values))) > len(values):
        is_nil = not any(FLAGS.get(value.casefold(), True) for value in values)
        is_idle = len(column.texts) == 1 and (
            not is_telling or (is_nil and "discount" not in words)
        )
        return Content.NOTES if is_idle else Content.AMBIGUOUS
    if len(column.texts) == 1 or any(_renames(column, other) for other in labels):
        return Content.NOTES
    return Content.AMBIGUOUS if is_telling else Content.WORDS


def varies_within(groups: np.ndarray, column: Column) -> np.ndarray:
    """[row] whether it differs from one row that stands for its group."""
    usual = np.zeros(groups.max(initial=0) + 1, column.codes.dtype)
    usual[groups[::-1]] = column.codes[::-1]
    return np.asarray(usual[groups] != column.codes)


def _renames(column: Column, other: Column) -> bool:
    return len(column.texts) == len(other.texts) and not varies_within(other.codes, column).any()


def _numbers_rows(words: set[str], column: Column) -> bool:
    if not all(text.removesuffix(".0").isdecimal() and len(text) < 19 for text in column.texts):
        return False
    if words <= _ROW_NUMBERS and words != {"number"}:
        return True
    if len(column.texts) < len(column.codes):
        return False
    numbers = (int(cell.removesuffix(".0")) for cell in column.cells())
    return "id" in words or (
        column.cell(0) in ("0", "1") and all(b == a + 1 for a, b in pairwise(numbers))
    )
