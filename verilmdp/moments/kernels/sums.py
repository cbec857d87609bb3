"""Close the given moments under "the outcomes of an item add up", and look for a contradiction."""

from verilmdp.model.indexing import Floats, Indices
from verilmdp.moments.kernels.hashing import ABSENT, insert, node_of
from verilmdp.runtime.compilation import entry, inlined, pasted

ROUNDING = 1e-13
# Columns of `nodes`, and of a sum: the node and the place in it that name the sum, then for a node
# which member it is, then the nodes of the sum's members.
CHILD, PLACE, MEMBER, MEMBERS = range(4)


@entry
def close(
    item_outcomes: Indices,
    ends: Floats,
    given: int,
    codes: Indices,
    table: Indices,
    nodes: Indices,
    keys: Indices,
    settled: Indices,
    sums: Indices,
) -> tuple[int, int, bool]:
    """Append derived moments to the `given` ones, of which the first is the empty monomial.

    Returns the number of nodes, the number of `sums` that hold with nothing to spare, and whether
    the last of these is broken beyond rounding.
    """
    outcomes = sums.shape[1] - MEMBERS - 1
    for node in range(given):
        key = 0
        for place in range(item_outcomes.shape[1]):
            key += codes[item_outcomes[node, place]]
        keys[node], settled[node] = key, 0
        insert(table, key, node)
    count, tight, before = given, 0, 0
    while before < count:
        before, node = count, 1
        while node < count:
            for place in range(min(item_outcomes.shape[1], 63)):
                item_outcome = item_outcomes[node, place]
                if item_outcome < 0:
                    break
                if settled[node] >> place & 1 or (
                    place and item_outcome == item_outcomes[node, place - 1]
                ):
                    continue
                parent, first = (
                    keys[node] - codes[item_outcome],
                    item_outcome - item_outcome % outcomes,
                )
                sums[tight, CHILD], sums[tight, PLACE] = node, place
                unknown, least, most = 0, 0.0, 0.0
                for member in range(outcomes + 1):
                    at = node_of(table, parent + (codes[first + member - 1] if member else 0))
                    sums[tight, MEMBERS + member] = at
                    if at == ABSENT:
                        unknown, sums[tight, MEMBER] = unknown + 1, member
                    elif member:
                        least, most = least + ends[at, 0], most + ends[at, 1]
                at = sums[tight, MEMBERS]
                low, high = (0.0, 1.0) if at == ABSENT else (ends[at, 0], ends[at, 1])
                excess = least - high
                if unknown == (at == ABSENT):
                    excess = max(excess, low - most)
                if excess > ROUNDING:
                    return count, tight + 1, True
                if unknown == 1 and count < len(item_outcomes):
                    if at != ABSENT:
                        least, most = low - most, high - least
                    ends[count, 0], ends[count, 1] = max(least, 0.0), min(most, 1.0)
                    _append(item_outcomes, codes, table, nodes, keys, sums, tight, count, first)
                    settled[count] = 0
                    count += 1
                if unknown <= 1:
                    settled[node] |= 1 << place
                if not unknown and excess > -ROUNDING and tight < len(sums) - 1:
                    tight += 1
            node += 1
    return count, tight, False


@pasted
def _append(
    item_outcomes: Indices,
    codes: Indices,
    table: Indices,
    nodes: Indices,
    keys: Indices,
    sums: Indices,
    row: int,
    node: int,
    first: int,
) -> None:
    child, place, member = sums[row, CHILD], sums[row, PLACE], sums[row, MEMBER]
    for column in range(sums.shape[1]):
        nodes[node, column] = sums[row, column]
    new = first + member - 1 if member else -1
    _replace(item_outcomes, child, place, new, node)
    keys[node] = keys[child] - codes[item_outcomes[child, place]] + codes[new]
    insert(table, keys[node], node)


@inlined
def _replace(item_outcomes: Indices, source: int, place: int, new: int, target: int) -> None:
    """Copy a row with the item-outcome at `place` replaced, keeping it sorted, padding last."""
    at = 0
    for old in range(item_outcomes.shape[1]):
        item_outcome = item_outcomes[source, old]
        if old != place:
            if new >= 0 and (item_outcome < 0 or new < item_outcome):
                item_outcomes[target, at] = new
                at, new = at + 1, -1
            item_outcomes[target, at] = item_outcome
            at += 1
    if at < item_outcomes.shape[1]:
        item_outcomes[target, at] = new
