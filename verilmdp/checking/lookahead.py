"""The upper bound by a tree of beliefs.

The regret of a belief is at least its least expected Bellman gap, which bounds the leaves. The
Bellman equation of `upper` carries that back to the start. A node's belief is at most the one that
its first link leads to. A link counts the largest multiple of that node's belief that fits under
its own, so equal beliefs can share a node. Nothing is claimed: all regrets are computed here.
"""

from collections.abc import Iterator
from itertools import pairwise
from math import fsum

import numpy as np

from verilmdp.checking.common import EDGES_AT_ONCE, require
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions.rounding import SMALLEST, shares
from verilmdp.model import limits
from verilmdp.model.certificate import Lookahead
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import (
    Floats,
    Indices,
    offsets,
    owners,
    require_indices,
    run_starts,
    sums,
)


def prove_lookahead(qmdp: ProvedQmdp, tree: Lookahead, prior: Floats) -> float:
    """The least regret at the start."""
    model, edges, actions = qmdp.model, qmdp.model.edges, len(qmdp.model.actions)
    nodes = _require_well_formed(qmdp, tree)
    keep = (1 - shares(model).regret) ** 2
    step_state = qmdp.opening[: tree.roots]
    belief = _lowered(edges.initial.T[edges.opening[: tree.roots]] * prior, keep)
    first, depths = 0, []
    while len(step_state):
        end = first + len(step_state)
        pairs = slice(*tree.expanded.searchsorted([first * actions, end * actions]))
        links = slice(*tree.source.searchsorted([pairs.start, pairs.stop]))
        pair, source = tree.expanded[pairs] - first * actions, tree.source[links] - pairs.start
        node, action = np.divmod(pair, actions)
        choice = qmdp.choice_at[step_state[node], action]
        require(choice >= 0, "expanded action {} is not available", first=pairs.start)
        first_leaf = offsets(edges.first[choice + 1] - edges.first[choice])
        outcome, child = tree.outcome[links], tree.node[links] - end
        require(outcome < np.diff(first_leaf)[source], "link {} is for no edge", first=links.start)
        require(child >= 0, "link {} does not lead to the next depth", first=links.start)

        regrets, leaves = _gaps(qmdp, step_state, belief, node, action, first_leaf)
        leaves[first_leaf[source] + outcome] = 0
        regrets.ravel()[pair] += sums(owners(first_leaf), leaves, len(pair))
        edge, parent = edges.first[choice[source]] + outcome, node[source]
        after = qmdp.step_state_at[qmdp.following[step_state[parent]], edges.target[edge]]
        require(after < len(qmdp.state), "link {} leads past the horizon", first=links.start)
        origin = np.unique(child, return_index=True)[1]
        step_state = after[origin]
        require(step_state[child] == after, "link {} leads to another state", first=links.start)
        belief, weight = _followed(qmdp, belief, parent, edge, child, origin, keep)
        depths.append((regrets, pair[source], child, weight))
        first = end
    if first != nodes:
        raise CertificateError("the tree has nodes that no root leads to")
    later = np.zeros(0)
    for regrets, pair, child, weight in reversed(depths):
        regrets += sums(pair, weight * later[child], regrets.size).reshape(regrets.shape)
        later = keep * regrets.min(axis=1)
    return keep * fsum(later.tolist())


def _require_well_formed(qmdp: ProvedQmdp, tree: Lookahead) -> int:
    """Returns the number of nodes."""
    model, links = qmdp.model, len(tree.node)
    if not 0 <= tree.roots <= len(qmdp.opening):
        raise CertificateError(f"the tree cannot have {tree.roots} roots")
    require_indices("lookahead", "node", tree.node, None, None)
    seen = np.maximum.accumulate(np.append(tree.roots - 1, tree.node))
    require(np.diff(seen) <= 1, "link {} skips a node's number")
    nodes = int(seen[-1]) + 1
    limits.require_size("nodes times contexts", nodes * len(model.contexts), limits.EDGE_ENTRIES)
    require_indices("lookahead", "expanded", tree.expanded, None, nodes * len(model.actions))
    require_indices("lookahead", "source", tree.source, links, len(tree.expanded))
    require_indices("lookahead", "outcome", tree.outcome, links, model.edges.widest)
    require(np.diff(tree.expanded) > 0, "expanded actions repeat or go back after {}")
    order = tree.source * model.edges.widest + tree.outcome
    require(np.diff(order) > 0, "links repeat or go back after {}")
    return nodes


def _lowered(beliefs: Floats, keep: float) -> Floats:
    """At most the exact beliefs, and too large to underflow."""
    return np.where(beliefs < SMALLEST, 0, beliefs * keep)


def _gaps(
    qmdp: ProvedQmdp,
    step_state: Indices,
    belief: Floats,
    node: Indices,
    action: Indices,
    first_leaf: Indices,
) -> tuple[Floats, Floats]:
    """[node, action] the expected Bellman gaps; and the least one after each expanded edge."""
    edges, gaps, actions = qmdp.model.edges, qmdp.bellman_gaps, qmdp.choice_at.shape[1]
    barred = np.where(qmdp.choice_at < 0, np.inf, 0)
    regrets, leaves = barred[step_state], np.zeros(first_leaf[-1])
    for here, rows in _alike(step_state, belief.shape[1]):
        regrets[rows] += belief[rows] @ gaps[:, here]
    for key, rows in _alike(
        step_state[node] * actions + action, belief.shape[1] + edges.widest * actions
    ):
        here, choice = key // actions, qmdp.choice_at.ravel()[key]
        edge = np.arange(edges.first[choice], edges.first[choice + 1])
        after = qmdp.step_state_at[qmdp.following[here], edges.target[edge]]
        if after[0] < len(qmdp.state):
            # A probability so small may have lost its digits.
            weighted = _lowered(edges.discounted[:, edge, None], 1) * gaps[:, after]
            expected = belief[node[rows]] @ weighted.reshape(len(weighted), -1)
            least = (expected.reshape(len(rows), -1, actions) + barred[after]).min(axis=2)
            leaves[first_leaf[rows, None] + np.arange(len(edge))] = least
    return regrets, leaves


def _alike(keys: Indices, width: int) -> Iterator[tuple[int, Indices]]:
    """Each key with its positions, a batch at a time."""
    order, size = keys.argsort(kind="stable"), EDGES_AT_ONCE // width + 1
    for begin, end in pairwise(run_starts(keys[order]).tolist()):
        for at in range(begin, end, size):
            yield int(keys[order[at]]), order[at : min(at + size, end)]


def _followed(
    qmdp: ProvedQmdp,
    belief: Floats,
    parent: Indices,
    edge: Indices,
    child: Indices,
    origin: Indices,
    keep: float,
) -> tuple[Floats, Floats]:
    """The beliefs of the next depth, and [link] the multiple of its node's that fits."""
    discounted, size = qmdp.model.edges.discounted.T, EDGES_AT_ONCE // belief.shape[1] + 1
    following, weight = np.empty((len(origin), belief.shape[1])), np.ones(len(child))
    merging = np.setdiff1d(np.arange(len(child)), origin, assume_unique=True)
    for begin in range(0, len(origin), size):
        link = origin[begin : begin + size]
        following[begin : begin + size] = _lowered(
            belief[parent[link]] * discounted[edge[link]], keep
        )
    for begin in range(0, len(merging), size):
        link = merging[begin : begin + size]
        room, used = (
            _lowered(belief[parent[link]] * discounted[edge[link]], keep),
            following[child[link]],
        )
        fits = np.divide(room, used, np.full_like(used, np.inf), where=used > 0).min(axis=1)
        weight[link] = np.where(fits < np.inf, fits, 0)
    return following, weight
