"""Read a large delimited text with Polars, a piece at a time so that it takes little memory."""

import multiprocessing
import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from verilmdp.io.tables.columns import Column, integer_column, polars_column

PIECE_BYTES = 1 << 23
_IMPORTED_BY = os.getpid()

Piece = Column | NDArray[np.uint32]


def large_columns(
    content: bytes, separator: str, line: int, width: int, numeric: Collection[int]
) -> list[Column] | None:
    """The columns below this line. None unless each line is a row that `csv` would read alike."""
    has_spaced_quote = b'"' in content and f'{separator} "'.encode() in content
    if separator == " " or has_spaced_quote or _is_forked():
        return None
    ends = [0]
    for _ in range(line):
        ends = [content.find(b"\n", ends[0]) + 1 or len(content)]
    while ends[-1] < len(content):
        ends.append(content.find(b"\n", ends[-1] + PIECE_BYTES) + 1 or len(content))
    if len(ends) == 1 or re.search(rb"\r(?!\n)", content[: ends[0]]):
        return None
    # Each piece gets a full first row, which Polars cannot take for a compressed stream either.
    header, text = f"{separator.join(map(str, range(width)))}\n".encode(), memoryview(content)

    def read(begin: int, end: int) -> list[Piece] | None:
        return _piece(header + text[begin:end], separator, numeric)

    with ThreadPoolExecutor(2) as threads:
        pieces = list(threads.map(read, *zip(*pairwise(ends), strict=True)))
    if any(piece is None for piece in pieces):
        return None
    return [_joined(parts) for parts in zip(*pieces, strict=True)]


def _piece(text: bytes, separator: str, numeric: Collection[int]) -> list[Piece] | None:
    import polars as pl

    header, first_row = text[: 1 << 20].partition(b"\n")[::2]
    names, rows = header.decode().split(separator), count(text, "\n") - text.endswith(b"\n")
    cells, quotes = first_row.partition(b"\n")[0].split(separator.encode()), count(text, '"')
    # Columns that begin with an integer are tried as integers, which saves hashing their texts.
    integers = {name for name, cell in zip(names, cells, strict=False) if cell.strip().isdigit()}
    for tried in [integers, set()] if integers and not quotes else [set()]:
        schema = {name: pl.UInt32 if name in tried else pl.String for name in names}
        with suppress(pl.exceptions.PolarsError):
            frame = pl.read_csv(text, separator=separator, schema=schema)
            if len(frame) != rows or quotes % 2:
                return None
            marks = rows * len(names) + text.endswith(b"\n") + count(text, "\r")
            if not tried or _length(frame) == len(text) - len(header) - marks:
                return [
                    each.to_numpy() if each.name in tried else polars_column(each, at in numeric)
                    for at, each in enumerate(frame.get_columns())
                ]
    return None


def _length(frame: Any) -> int | None:
    """Of all cells. It falls short of the text's if an integer had a sign or a 0 in front."""
    total = 0
    for column in frame.get_columns():
        if column.has_nulls():
            return None
        if not column.dtype.is_integer():
            total += column.str.len_bytes().sum()
        else:
            numbers = column.to_numpy()
            powers = (10**places for places in range(1, len(str(numbers.max()))))
            total += len(numbers) + sum(int(np.count_nonzero(numbers >= power)) for power in powers)
    return total


def _joined(parts: Sequence[Any]) -> Column:
    if not any(isinstance(part, Column) for part in parts):
        return integer_column(np.concatenate(parts))
    return Column.joined([p if isinstance(p, Column) else integer_column(p) for p in parts])


def count(content: bytes, character: str) -> int:
    """Ten times as fast as `bytes.count`."""
    if character.encode() not in content:
        return 0
    parts = np.array_split(np.frombuffer(content, np.uint8), len(content) // 2**18 + 1)
    return sum(int(np.count_nonzero(part == ord(character))) for part in parts)


def _is_forked() -> bool:
    """A fork copies Polars' pool without its threads, and work that is sent there never ends."""
    is_child = multiprocessing.parent_process() is not None
    return os.getpid() != _IMPORTED_BY or (
        is_child and multiprocessing.get_start_method() == "fork"
    )
