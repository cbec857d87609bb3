"""Index arithmetic for ragged arrays. Row i of one owns the entries first[i] to first[i + 1]."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verilmdp.model.errors import InputError

Floats = NDArray[np.float64]
Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]
Integers = NDArray[Any]
"""Of any length: the type is int64, or object for Python's integers."""

# Up to so many possible keys, a table numbers them sooner than sorting does.
_TABLED_KEYS = 1 << 22
# Among so few distinct values, a binary search stays in the cache.
_SEARCHED_VALUES = 1 << 12


def offsets(sizes: ArrayLike) -> Indices:
    """`first` for rows of these sizes."""
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def owners(first: Indices) -> Indices:
    """[entry] its row."""
    return np.repeat(np.arange(len(first) - 1), first[1:] - first[:-1])


def entries_of(first: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """For all entries of these rows in turn: the position in `rows`, and the entry."""
    begin = first[rows]
    sizes = first[rows + 1] - begin
    owner = np.repeat(np.arange(len(rows)), sizes)
    return owner, np.arange(len(owner)) + (begin - np.cumsum(sizes) + sizes)[owner]


def batches(sizes: Indices, most: int) -> Iterator[slice]:
    """Consecutive rows that together have about `most` entries."""
    ends = sizes.cumsum()
    first = np.unique(
        [0, *np.searchsorted(ends, range(most, int(sizes.sum()), most), "right"), len(sizes)]
    )
    return (slice(*ends) for ends in pairwise(first.tolist()))


def run_starts(ordered: NDArray[Any]) -> Indices:
    """`first` for the runs of equal values."""
    is_new = np.ones(len(ordered) + 1, bool)
    is_new[1:-1] = ordered[1:] != ordered[:-1]
    return np.flatnonzero(is_new)


def sums(groups: Indices, terms: Floats, count: int) -> Floats:
    return np.bincount(groups, terms, count).astype(np.float64, copy=False)


def distinct[Kind: np.generic](values: NDArray[Kind]) -> tuple[NDArray[Kind], Indices]:
    """The distinct values in order, and each value's position among them."""
    ordered = np.sort(values)
    found = ordered[run_starts(ordered)[:-1]]
    if len(found) > _SEARCHED_VALUES:
        return np.unique(values, return_inverse=True)
    return found, np.searchsorted(found, values)


def numbered(keys: Indices, bound: int) -> tuple[Indices, Indices]:
    """The same for keys from 0 to below `bound`."""
    if bound > max(min(_TABLED_KEYS, 16 * len(keys)), len(keys)):
        return distinct(keys)
    is_used = np.zeros(bound, bool)
    is_used[keys] = True
    found = np.flatnonzero(is_used)
    if len(found) == bound:
        return found, keys
    position = np.empty(bound, np.int64)
    position[found] = np.arange(len(found))
    return found, position[keys]


def combined(*columns: NDArray[Any]) -> tuple[Indices, int]:
    """Keys that order rows of integers from -1 as their columns do, and a bound on the keys."""
    key, bound = np.add(columns[0], 1, dtype=np.int64), int(columns[0].max(initial=0)) + 2
    for column in columns[1:]:
        size = int(column.max(initial=0)) + 2
        if bound * size > 2**62:
            key, bound = distinct(key)[1], len(key)
        key *= size
        key += column
        key += 1
        bound *= size
    return key, bound


def distinct_rows(*columns: NDArray[Any]) -> tuple[Indices, Indices]:
    """The first row with each combination of values, and each row's position among those."""
    keys, position = numbered(*combined(*columns))
    example = np.empty(len(keys), np.int64)
    example[position[::-1]] = np.arange(len(position))[::-1]
    return example, position


def distinct_lines(*tables: Indices) -> tuple[Indices, Indices]:
    """The same for the lines of wide tables, side by side, in the order in which they first come.

    A hash proposes equal lines, and a comparison decides.
    """
    hashes, factors = np.zeros(len(tables[0]), np.int64), np.random.default_rng(0)
    for table in tables:
        hashes += table @ factors.integers(2**63, size=table.shape[1])
    example, position = distinct_rows(distinct(hashes)[1])
    first, own = example[position], np.arange(len(position))
    later = np.flatnonzero(first != own)
    for table in tables:
        for batch in batches(np.full(len(later), table.shape[1]), _SEARCHED_VALUES * 16):
            differing = later[batch][
                (table[later[batch]] != table[first[later[batch]]]).any(axis=1)
            ]
            first[differing] = differing
    return numbered(first, len(first))


def numbering() -> dict[Any, int]:
    """Gives each new key the next number."""
    return defaultdict(count().__next__)


def looked_up(keys: Iterable[Any], numbers: dict[Any, int] | Sequence[int]) -> Indices:
    return np.fromiter(map(numbers.__getitem__, keys), np.int64)


def require_indices(
    part: str, name: str, array: Indices, length: int | None, bound: int | None
) -> None:
    """Require a vector of integers from 0 to below `bound`; None allows any length or bound."""
    if array.dtype != np.int64 or array.ndim != 1:
        raise InputError(f"{part}: {name} must be a list of integers")
    if length is not None and len(array) != length:
        raise InputError(f"{part}: {name} has {len(array)} entries, expected {length}")
    # Read as unsigned, a negative number is huge, so one pass tests both ends.
    limit = 2**62 if bound is None else bound
    if len(array) and array.view(np.uint64).max() >= limit:
        at = int(array.view(np.uint64).argmax())
        raise InputError(f"{part}: {name}[{at}] is {array[at]}, which is out of range")


def require_offsets(part: str, name: str, array: Indices, owners: int, owned: int) -> None:
    """Require offsets that split `owned` items, in order, among `owners`."""
    require_indices(part, name, array, owners + 1, owned + 1)
    if array[0] != 0 or array[-1] != owned or (array[1:] < array[:-1]).any():
        raise InputError(f"{part}: {name} must rise from 0 to {owned}")
