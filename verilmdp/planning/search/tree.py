"""Depth-first search of the tree of beliefs, with alpha-beta cut-offs and equal beliefs merged.

All values are regrets of beliefs that sum to 1. A leaf counts the least expected Bellman gap of
its actions. An edge leads to a node once its probability, times what is still uncertain there,
exceeds a threshold. Bounds only rise, so each pass starts from those of the one before.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.tables import NONE, Records, Unrolled
from verilmdp.runtime.compilation import entry, inlined

ACTION = np.dtype(
    [
        ("regret", np.float64),
        ("gap", np.float64),  # of the action itself
        ("threshold", np.float32),  # the least at which all its edges were searched
        ("first_edge", np.int32),
    ]
)
EDGE = np.dtype(
    [
        ("probability", np.float64),
        ("regret", np.float64),
        ("uncertain", np.float32),
        ("node", np.int32),
    ]
)
FRAME = np.dtype(
    [
        *((name, np.float64) for name in ("mass", "enough")),
        *((name, np.int64) for name in ("node", "step_state", "action", "outcome")),
    ]
)
# Positions in `counts`.
NODES, EDGES, WORK = range(3)


class Tables(NamedTuple):
    actions: Records  # [node, action]
    keys: Indices  # [node] a hash of its depth, step-state and belief
    buckets: NDArray[np.int32]  # a hash table of nodes
    edges: Records
    counts: Indices
    frames: Records  # [depth] the path that is being searched
    beliefs: Floats  # [depth, context]
    hardness: Floats  # [step_state] a typical regret, as a share of the largest


@inlined
def expected_gap(model: Unrolled, step_state: int, action: int, belief: Floats) -> float:
    if model.choice[step_state, action] == NONE:
        return np.inf
    total = 0.0
    for m in range(len(belief)):
        total += belief[m] * model.bellman_gap[step_state, action, m]
    return total


@inlined
def _advance(model: Unrolled, tables: Tables, depth: int, edge: int, scale: float) -> int:
    """Put the belief after the edge in the next row, and return its step-state."""
    for m in range(tables.beliefs.shape[1]):
        share = tables.beliefs[depth, m] * model.discounted[edge, m] * scale
        tables.beliefs[depth + 1, m] = share if share > 1e-150 else 0.0
    row = model.next_row[tables.frames[depth]["step_state"]]
    return model.step_state_at[row + model.target[edge]]  # type: ignore[no-any-return]


@inlined
def _bucket(tables: Tables, key: int) -> int:
    mask = len(tables.buckets) - 1
    at = key >> 20 & mask
    while tables.buckets[at] != NONE and tables.keys[tables.buckets[at]] != key:
        at = (at + 1) & mask
    return at


@inlined
def _node_for(model: Unrolled, tables: Tables, depth: int, step_state: int) -> int:
    """The node of the belief at this depth, which is added if it is new."""
    belief, key = tables.beliefs[depth], np.uint64(depth * len(model.choice) + step_state + 1)
    key *= np.uint64(0x9E3779B97F4A7C15)
    for m in range(len(belief)):
        # Beliefs that agree to 30 bits count as equal.
        bits = (np.float64(belief[m]).view(np.uint64) + np.uint64(1 << 21)) >> np.uint64(22)
        mixed = (bits + (np.uint64(m) << np.uint64(42))) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)
        # Without this last step the sum is nearly linear, and sets of contexts collide.
        key += mixed ^ (mixed >> np.uint64(32))
    at = _bucket(tables, np.int64(key))  # type: ignore[arg-type]
    if tables.buckets[at] == NONE:
        node = tables.buckets[at] = tables.counts[NODES]
        tables.keys[node], tables.counts[NODES] = np.int64(key), node + 1
        for action in range(model.choice.shape[1]):
            record = tables.actions[node, action]
            record["regret"] = record["gap"] = expected_gap(model, step_state, action, belief)
            record["threshold"], record["first_edge"] = np.inf, NONE
    return tables.buckets[at]  # type: ignore[no-any-return]


@inlined
def _add_leaves(model: Unrolled, tables: Tables, depth: int, action: int) -> None:
    frame, belief = tables.frames[depth], tables.beliefs[depth + 1]
    record, choice = (
        tables.actions[frame["node"], action],
        model.choice[frame["step_state"], action],
    )
    record["first_edge"] = tables.counts[EDGES]
    for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
        after, leaf = _advance(model, tables, depth, edge, 1.0), tables.edges[tables.counts[EDGES]]
        tables.counts[EDGES] += 1
        total = squares = 0.0
        for m in range(len(belief)):
            total, squares = total + belief[m], squares + belief[m] * belief[m]
        leaf["probability"], leaf["regret"], leaf["uncertain"], leaf["node"] = total, 0.0, 0.0, NONE
        if total > 1e-100 and after < len(model.choice):
            least = np.inf
            for later in range(model.choice.shape[1]):
                least = min(least, expected_gap(model, after, later, belief))
            leaf["regret"], record["regret"] = least / total, record["regret"] + least
            leaf["uncertain"] = (total - squares / total) * tables.hardness[after]
        tables.counts[WORK] += model.choice.shape[1] + 2


@inlined
def _least(tables: Tables, node: int) -> float:
    least = np.inf
    for action in range(tables.actions.shape[1]):
        least = min(least, tables.actions[node, action]["regret"])
    return least


@entry
def rehash(tables: Tables) -> None:
    for node in range(tables.counts[NODES]):
        tables.buckets[_bucket(tables, tables.keys[node])] = node


@entry
def search(
    model: Unrolled,
    tables: Tables,
    start: int,
    mass: float,
    threshold: float,
    widest: int,
    until: int,
) -> tuple[int, bool]:
    """Search from the belief in the first row. Gives its node, and whether the pass is complete.

    It ends early if the tables are full or the work reaches `until`, and can then be repeated.
    """
    depth, frames, is_cut = 0, tables.frames, False
    first = frames[0]
    first["node"], first["step_state"] = _node_for(model, tables, 0, start), start
    first["mass"], first["enough"], first["action"] = mass, np.inf, NONE
    while True:
        frame = frames[depth]
        # Within the range of single precision.
        node, needed = frame["node"], min(threshold / frame["mass"], 1e30)
        is_cut |= tables.counts[WORK] >= until or tables.counts[NODES] + 1 >= len(tables.keys)
        is_cut |= tables.counts[EDGES] + widest > len(tables.edges)
        if frame["action"] == NONE:
            # Of the actions still to search, take the best, unless it cannot be the least.
            lowest = np.inf
            for action in range(model.choice.shape[1]):
                record = tables.actions[node, action]
                if record["threshold"] <= 1.01 * needed:
                    frame["enough"] = min(frame["enough"], record["regret"])
                elif record["regret"] < lowest:
                    lowest, frame["action"] = record["regret"], action
            if is_cut or lowest >= frame["enough"]:
                if depth == 0:
                    return node, not is_cut
                depth -= 1
                parent = frames[depth]
                record = tables.actions[parent["node"], parent["action"]]
                edge = tables.edges[record["first_edge"] + parent["outcome"] - 1]
                gain = max(_least(tables, node) - edge["regret"], 0.0)
                edge["regret"] += gain
                record["regret"] += edge["probability"] * gain
                continue
            if tables.actions[node, frame["action"]]["first_edge"] == NONE:
                _add_leaves(model, tables, depth, frame["action"])
            frame["outcome"] = 0
            continue

        record, choice = (
            tables.actions[node, frame["action"]],
            model.choice[frame["step_state"], frame["action"]],
        )
        outcome, first_edge = frame["outcome"], model.first_edge[choice]
        if is_cut or record["regret"] >= frame["enough"]:
            frame["action"] = NONE
        elif first_edge + outcome == model.first_edge[choice + 1] or depth + 2 == len(frames):
            record["threshold"], frame["action"] = needed, NONE
        else:
            edge, frame["outcome"] = tables.edges[record["first_edge"] + outcome], outcome + 1
            if edge["uncertain"] > needed:
                child, probability = frames[depth + 1], edge["probability"]
                child["step_state"] = _advance(
                    model, tables, depth, first_edge + outcome, 1 / probability
                )
                depth += 1
                if edge["node"] == NONE:
                    edge["node"] = _node_for(model, tables, depth, child["step_state"])
                    tables.counts[WORK] += model.choice.shape[1] + 6
                tables.counts[WORK] += 2
                child["node"], child["mass"], child["action"] = (
                    edge["node"],
                    frame["mass"] * probability,
                    NONE,
                )
                child["enough"] = (
                    edge["regret"] + (frame["enough"] - record["regret"]) / probability
                )


@entry
def collect(
    model: Unrolled,
    tables: Tables,
    count: int,
    number: Indices,
    kept: Indices,
    expanded: Indices,
    links: Indices,
) -> tuple[int, int]:
    """List the actions and links that the first `count` of the [2, node] `kept` nodes rely on."""
    done = pairs = linked = 0
    actions = model.choice.shape[1]
    while done < count:
        node, step_state = kept[0, done], kept[1, done]
        for action in range(actions):
            record, choice = tables.actions[node, action], model.choice[step_state, action]
            if record["first_edge"] == NONE or record["gap"] >= _least(tables, node):
                continue
            for outcome in range(model.first_edge[choice + 1] - model.first_edge[choice]):
                child = tables.edges[record["first_edge"] + outcome]["node"]
                if child == NONE:
                    continue
                if number[child] == NONE:
                    target = model.target[model.first_edge[choice] + outcome]
                    kept[0, count], kept[1, count] = (
                        child,
                        model.step_state_at[model.next_row[step_state] + target],
                    )
                    number[child], count = count, count + 1
                links[0, linked], links[1, linked], links[2, linked] = pairs, outcome, number[child]
                linked += 1
            expanded[pairs], pairs = done * actions + action, pairs + 1
        done += 1
    return pairs, linked
