"""Add up, for every monomial, the chance that draws from an episode's steps give it.

Monomials lie in a trie: a node has an entry for each letter that can extend it, and nodes exist
only for what some episode has shown. Node 0 has nothing, and node 1 is the empty monomial.
"""

from numba import uint64

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, pasted

ROOT = 1
# Columns of `kinds`, which lists the distinct letters of an episode; and of `path`.
LETTER, COUNT, ITEM, ITEM_COUNT = range(4)
NODE, LAST, SAME_LETTER, SAME_ITEM = range(4)


@entry
def add_episodes(
    episodes: Indices,
    first: Indices,
    letters: Indices,
    outcomes: int,
    only_whole: bool,
    children: Indices,
    totals: Floats,
    nodes: int,
    counts: Indices,
    kinds: Indices,
    path: Indices,
    chances: Floats,
    shares: Floats,
) -> int:
    """Returns the number of nodes in use, or -1 if there is no room for more."""
    degree = len(path)
    for episode in episodes:
        size = _list_kinds(letters, first[episode], first[episode + 1], outcomes, counts, kinds)
        least_depth = (first[episode + 1] - first[episode] - 1) * only_whole
        for at in range(size):
            shares[at] = kinds[at, COUNT] / kinds[at, ITEM_COUNT]
        # The monomial so far ends in the kind `last`; `path` has its beginnings.
        depth, node, last, same_letter, same_item, chance = 0, ROOT, 0, 0, 0, 1.0
        while True:
            row, at = totals[node], last
            if depth >= least_depth:
                while at < size and kinds[at, ITEM] == kinds[last, ITEM]:
                    left = kinds[at, COUNT] - same_letter * (at == last)
                    row[kinds[at, LETTER]] += (
                        chance * left / max(kinds[at, ITEM_COUNT] - same_item, 1)
                    )
                    at += 1
                for fresh in range(at, size):
                    row[uint64(kinds[uint64(fresh), LETTER])] += chance * shares[uint64(fresh)]
            at = size
            if depth < degree - 1:
                path[depth, NODE], path[depth, LAST], chances[depth] = node, last, chance
                path[depth, SAME_LETTER], path[depth, SAME_ITEM] = same_letter, same_item
                at, depth = last + (size > 0 and kinds[last, COUNT] == same_letter), depth + 1
            else:
                at = last + 1
            while at >= size and depth:
                at, depth = path[depth - 1, LAST] + 1, depth - 1
            if not depth:
                break
            before = path[depth - 1, LAST]
            same_letter = path[depth - 1, SAME_LETTER] * (at == before)
            same_item = path[depth - 1, SAME_ITEM] * (kinds[at, ITEM] == kinds[before, ITEM])
            chance = chances[depth - 1] * (kinds[at, COUNT] - same_letter)
            chance /= kinds[at, ITEM_COUNT] - same_item
            last, same_letter, same_item = at, same_letter + 1, same_item + 1
            node = children[path[depth - 1, NODE], kinds[at, LETTER]]
            if not node:
                if nodes == len(children):
                    return -1
                node = children[path[depth - 1, NODE], kinds[at, LETTER]] = nodes
                nodes += 1
    return nodes


@pasted
def _list_kinds(
    letters: Indices, start: int, end: int, outcomes: int, counts: Indices, kinds: Indices
) -> int:
    """Sort the distinct letters by insertion. `counts` is all zeros before and after."""
    size = 0
    for step in range(start, end):
        letter = letters[step]
        if not counts[letter]:
            at = size
            while at and kinds[at - 1, LETTER] > letter:
                kinds[at, LETTER] = kinds[at - 1, LETTER]
                at -= 1
            kinds[at, LETTER], size = letter, size + 1
        counts[letter] += 1
    for at in range(size):
        item = kinds[at, LETTER] // outcomes
        kinds[at, COUNT], kinds[at, ITEM], kinds[at, ITEM_COUNT] = (
            counts[kinds[at, LETTER]],
            item,
            0,
        )
        for letter in range(item * outcomes, (item + 1) * outcomes):
            kinds[at, ITEM_COUNT] += counts[letter]
    for at in range(size):
        counts[kinds[at, LETTER]] = 0
    return size
