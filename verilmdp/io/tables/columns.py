"""A table's column, in which work is done once for each distinct text."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.indexing import Floats, distinct, numbering
from verilmdp.model.labels import Labels
from verilmdp.model.rationals import LARGEST, SAFE_DIGITS, SMALLEST, Rationals, listing

Codes = NDArray[np.int32]

# What bears on the decimal mark of a table: a point that may group thousands, or three digits.
GROUPED, HUNDREDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}", r"[+-]?\d{3}"
_TEXTS_AT_ONCE = 1 << 16
_SAMPLE = 4000


class Column(NamedTuple):
    """Row i holds texts[codes[i]]. Work on a column is done once for each text."""

    texts: list[str]
    codes: Codes
    numbers: Rationals | None = None
    """For a long column of numbers. Where this is not NaN, the text is only one of its kind."""

    @staticmethod
    def blank(height: int) -> Column:
        return Column([""], np.zeros(height, np.int32))

    @staticmethod
    def joined(parts: Sequence[Column]) -> Column:
        if len(parts) == 1:
            return parts[0]
        number = numbering()
        codes = np.concatenate([coded(part.texts, number)[part.codes] for part in parts])
        if all(part.numbers is None for part in parts):
            return Column(list(number), codes)
        numbers = [p.numbers or Rationals.shortest(np.full(len(p.codes), np.nan)) for p in parts]
        return Column(list(number), codes, Rationals.joined(numbers))

    def where(self, test: Callable[[str], object]) -> NDArray[np.bool_]:
        passes = np.fromiter(map(test, self.texts), bool, len(self.texts))
        return (
            passes[self.codes]
            if passes.any() != passes.all()
            else np.full(len(self.codes), passes.any())
        )

    def positions(self, labels: Labels) -> Codes:
        """[row] its text's position in `labels`, which has them all."""
        return labels.positions(self.texts, str).astype(np.int32)[self.codes]

    def cell(self, row: int) -> str:
        return self.texts[int(self.codes[row])]

    def cells(self) -> list[str]:
        return list(map(self.texts.__getitem__, self.codes.tolist()))

    def respelled(self, spell: Callable[[str], str]) -> Column:
        """With each text changed, and those that become equal merged."""
        spelled = list(map(spell, self.texts))
        if spelled == self.texts:
            return self
        number = numbering()
        codes = coded(spelled, number)[self.codes]
        return Column(list(number), codes, self.numbers)

    def rows(self, kept: NDArray[Any] | slice) -> Column:
        """These rows, and only the texts that they use."""
        codes, is_used = self.codes[kept], np.zeros(len(self.texts), bool)
        is_used[codes], numbers = True, self.numbers and self.numbers[kept]
        if is_used.all():
            return Column(self.texts, codes, numbers)
        texts = [text for text, used in zip(self.texts, is_used.tolist(), strict=True) if used]
        return Column(texts, (is_used.cumsum(dtype=np.int32) - 1)[codes], numbers)


def coded(cells: Sequence[str], number: dict[str, int]) -> Codes:
    return np.fromiter(map(number.__getitem__, cells), np.int32, len(cells))


def pandas_column(series: Any, is_numeric: bool) -> Column:
    if is_numeric and series.dtype == np.float64 and (found := _of_floats(series.to_numpy())):
        return found
    codes, values = series.astype(str if series.dtype == object else series.dtype).factorize()
    number = numbering()
    position = coded([*map(str, np.asarray(values)), ""], number)
    codes = position[np.where(series.isna().to_numpy(), len(values), codes)]
    return Column(list(number), codes).rows(slice(None))


def polars_column(series: Any, is_numeric: bool) -> Column:
    import polars as pl

    if is_numeric and series.dtype == pl.Float64 and (found := _of_floats(series.to_numpy())):
        return found
    if series.dtype.is_nested() or series.dtype in (pl.Object, pl.Duration, pl.Binary):
        series = pl.Series(
            [None if sery is None else str(sery) for sery in series], dtype=pl.String
        )
    if isinstance(series.dtype, pl.Categorical):
        series = series.fill_null("")
        return _of_keys(series.to_physical().to_numpy(), series)
    if series.dtype.is_integer() and not series.has_nulls() and (series.min() or 0) >= 0:
        return integer_column(series.to_numpy())
    if series.dtype != pl.String:
        series = (series.fill_nan(None) if series.dtype.is_float() else series).cast(pl.String)
    sample = series.gather_every(len(series) // _SAMPLE + 1)
    if is_numeric and sample.n_unique() > _SAMPLE // 4:
        return _of_numerals(series.fill_null("") if series.has_nulls() else series)
    return polars_column(series.cast(pl.Categorical(pl.Categories.random())), is_numeric=False)


def integer_column(numbers: NDArray[Any]) -> Column:
    return _of_keys(numbers, None)


def _of_keys(keys: NDArray[Any], texts: Any) -> Column:
    """Rows with equal keys have equal texts, which are listed as they first appear."""
    given = keys
    if (bound := int(keys.max(initial=0)) + 1) > len(keys):
        keys, bound = distinct(keys)[1], len(keys)
    first = np.full(bound, len(keys), np.int32)
    first[keys[::-1]] = np.arange(len(keys), dtype=np.int32)[::-1]
    example, position = np.sort(first[first < len(keys)]), np.zeros(bound, np.int32)
    position[keys[example]] = np.arange(len(example))
    found = given[example].tolist() if texts is None else texts.gather(example).to_list()
    return Column(list(map(str, found)), position[keys])


def _of_floats(floats: Floats) -> Column | None:
    """None if some are missing or too large, which their texts will say."""
    if not (len(floats) and np.abs(floats).max() < LARGEST):
        return None
    return Column([str(floats[0])], np.zeros(len(floats), np.int32), Rationals.shortest(floats))


def _of_numerals(texts: Any) -> Column:
    """Polars reads the plain decimals. Of each kind of those, the first keeps its text."""
    import polars as pl

    text, near = pl.col("text"), pl.col("near")
    found = (
        texts.rename("text")
        .to_frame()
        .lazy()
        .with_columns(near=text.cast(pl.Float64, strict=False), length=text.str.len_bytes())
        .collect()
    )
    is_plain = near.abs().is_between(SMALLEST, LARGEST) & (
        pl.col("length") <= limits.NUMBER_CHARACTERS
    )
    is_long = is_plain & (pl.col("length") > SAFE_DIGITS)
    found = (
        found.lazy()
        .select(
            "length",
            near=pl.when(is_plain).then(near).otherwise(np.nan),
            has_point=text.str.contains(".", literal=True),
            is_listed=(is_long & (near.cast(pl.String) != text)).fill_null(False),
        )
        .collect()
    )
    keys = found["has_point"].to_numpy().astype(np.int32)
    short = np.flatnonzero(found["length"].to_numpy() <= len("-123.456"))
    keys[short] += 2 * texts.gather(short).str.contains(f"^({GROUPED}|{HUNDREDS})$").to_numpy()
    others = np.flatnonzero(np.isnan(floats := found["near"].to_numpy()))
    keys[others] = 4 + polars_column(texts.gather(others), is_numeric=False).codes
    listed = texts.gather(np.flatnonzero(is_listed := found["is_listed"].to_numpy()))
    parts = (listed.slice(at, _TEXTS_AT_ONCE) for at in range(0, len(listed) + 1, _TEXTS_AT_ONCE))
    table = np.concatenate([np.array(part.to_list(), "T") for part in parts])
    numbers = listing(floats, is_listed, table)
    return _of_keys(keys, texts)._replace(numbers=numbers)
