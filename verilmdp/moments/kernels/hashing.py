"""A table of monomials. A key is the sum of its item-outcomes' random codes, so products add keys.

A collision can only spoil a proposal, since the checker looks up monomials for itself.
"""

from verilmdp.model.indexing import Indices
from verilmdp.runtime.compilation import entry, inlined

ABSENT = -1


@inlined
def slot_of(table: Indices, key: int) -> int:
    """The row of `table` that holds (key, node), or the free one where it belongs."""
    mask = len(table) - 1
    slot = key & mask
    while table[slot, 1] != ABSENT and table[slot, 0] != key:
        slot = (slot + 1) & mask
    return slot


@inlined
def node_of(table: Indices, key: int) -> int:
    return int(table[slot_of(table, key), 1])


@inlined
def insert(table: Indices, key: int, node: int) -> None:
    slot = slot_of(table, key)
    table[slot, 0], table[slot, 1] = key, node


@inlined
def draw_below(seed: Indices, bound: int) -> int:
    """A linear congruential generator, whose high bits are enough for restarts."""
    seed[0] = seed[0] * 6364136223846793005 + 1442695040888963407
    return int(((seed[0] >> 33) & 0x7FFFFFFF) % bound)


@entry
def find(table: Indices, keys: Indices) -> None:
    """Replace each key by its node."""
    for at in range(len(keys)):
        keys[at] = node_of(table, keys[at])
