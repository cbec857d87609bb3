"""Add up, for every monomial, the probability that draws from an episode's steps give it.

Monomials lie in a trie: a node has an entry for each item-outcome that can extend it, and nodes
exist only for what some episode has shown. Node 0 has nothing, and node 1 is the empty monomial.
"""

from numba import uint64

from verilmdp.model.indexing import Floats, Indices
from verilmdp.runtime.compilation import entry, pasted

ROOT = 1
# Columns of `kinds`, which lists the distinct item-outcomes of an episode; and of `path`.
ITEM_OUTCOME, COUNT, ITEM, ITEM_COUNT = range(4)
NODE, LAST, SAME_ITEM_OUTCOME, SAME_ITEM = range(4)


@entry
def add_episodes(
    episodes: Indices,
    first: Indices,
    item_outcomes: Indices,
    outcomes: int,
    only_complete: bool,
    children: Indices,
    totals: Floats,
    nodes: int,
    counts: Indices,
    kinds: Indices,
    path: Indices,
    probabilities: Floats,
    shares: Floats,
) -> int:
    """Returns the number of nodes in use, or -1 if there is no room for more."""
    degree = len(path)
    for episode in episodes:
        size = _list_kinds(
            item_outcomes, first[episode], first[episode + 1], outcomes, counts, kinds
        )
        least_depth = (first[episode + 1] - first[episode] - 1) * only_complete
        for at in range(size):
            shares[at] = kinds[at, COUNT] / kinds[at, ITEM_COUNT]
        # The monomial so far ends in the kind `last`; `path` has its beginnings.
        depth, node, last, same_item_outcome, same_item, probability = 0, ROOT, 0, 0, 0, 1.0
        while True:
            row, at = totals[node], last
            if depth >= least_depth:
                while at < size and kinds[at, ITEM] == kinds[last, ITEM]:
                    left = kinds[at, COUNT] - same_item_outcome * (at == last)
                    row[kinds[at, ITEM_OUTCOME]] += (
                        probability * left / max(kinds[at, ITEM_COUNT] - same_item, 1)
                    )
                    at += 1
                for fresh in range(at, size):
                    row[uint64(kinds[uint64(fresh), ITEM_OUTCOME])] += (
                        probability * shares[uint64(fresh)]
                    )
            at = size
            if depth < degree - 1:
                path[depth, NODE], path[depth, LAST], probabilities[depth] = node, last, probability
                path[depth, SAME_ITEM_OUTCOME], path[depth, SAME_ITEM] = (
                    same_item_outcome,
                    same_item,
                )
                at, depth = last + (size > 0 and kinds[last, COUNT] == same_item_outcome), depth + 1
            else:
                at = last + 1
            while at >= size and depth:
                at, depth = path[depth - 1, LAST] + 1, depth - 1
            if not depth:
                break
            before = path[depth - 1, LAST]
            same_item_outcome = path[depth - 1, SAME_ITEM_OUTCOME] * (at == before)
            same_item = path[depth - 1, SAME_ITEM] * (kinds[at, ITEM] == kinds[before, ITEM])
            probability = probabilities[depth - 1] * (kinds[at, COUNT] - same_item_outcome)
            probability /= kinds[at, ITEM_COUNT] - same_item
            last, same_item_outcome, same_item = at, same_item_outcome + 1, same_item + 1
            node = children[path[depth - 1, NODE], kinds[at, ITEM_OUTCOME]]
            if not node:
                if nodes == len(children):
                    return -1
                node = children[path[depth - 1, NODE], kinds[at, ITEM_OUTCOME]] = nodes
                nodes += 1
    return nodes


@pasted
def _list_kinds(
    item_outcomes: Indices, start: int, end: int, outcomes: int, counts: Indices, kinds: Indices
) -> int:
    """Sort the distinct item-outcomes by insertion. `counts` is all zeros before and after."""
    size = 0
    for step in range(start, end):
        item_outcome = item_outcomes[step]
        if not counts[item_outcome]:
            at = size
            while at and kinds[at - 1, ITEM_OUTCOME] > item_outcome:
                kinds[at, ITEM_OUTCOME] = kinds[at - 1, ITEM_OUTCOME]
                at -= 1
            kinds[at, ITEM_OUTCOME], size = item_outcome, size + 1
        counts[item_outcome] += 1
    for at in range(size):
        item = kinds[at, ITEM_OUTCOME] // outcomes
        kinds[at, COUNT], kinds[at, ITEM], kinds[at, ITEM_COUNT] = (
            counts[kinds[at, ITEM_OUTCOME]],
            item,
            0,
        )
        for item_outcome in range(item * outcomes, (item + 1) * outcomes):
            kinds[at, ITEM_COUNT] += counts[item_outcome]
    for at in range(size):
        counts[kinds[at, ITEM_OUTCOME]] = 0
    return size
