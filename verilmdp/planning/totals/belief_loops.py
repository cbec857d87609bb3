"""Compiled loops that unfold a graph of beliefs.

A belief is the prior times a likelihood for each context that is still possible. Each likelihood is
rounded to a whole number of levels below the largest, so equal beliefs are found by hashing.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.planning.totals.graph_loops import NONE
from verilmdp.runtime.compilation import entry, inlined, kernel

NODES, MEMBERS, ACTIONS, LINKS, WORK, STARTED = range(6)
NODE = np.dtype(
    [(name, np.int64) for name in ("step_state", "first_member", "size", "hash", "tried", "next")]
    + [("known", np.float64)]
)
MEMBER = np.dtype([("weight", np.float64), ("context", np.int32), ("level", np.int32)])
OPTION = np.dtype([("cost", np.float64), ("steps", np.float64)])
"""For each node and action. The cost is the expected Bellman gap, or infinite once it is tried."""
ACTION = np.dtype(
    [(name, np.int64) for name in ("node", "action", "first_link", "exits")]
    + [("cost", np.float64)]
)
LINK = np.dtype([("outcome", np.int32), ("node", np.int32), ("weight", float), ("fit", float)])
"""`fit` is the largest multiple of the node's belief that fits under the true next one."""


class Unrolled(NamedTuple):
    first_edge: Indices
    target: Indices
    probability: Floats  # [edge, context]
    choice: Indices  # [step_state, action]
    following: Indices
    step_state_at: Indices  # [layer, state]
    known: Floats  # [step_state, context]
    matters: Flags  # [step_state, context]
    gap: Floats  # [step_state, action, context], infinite if the action is ruinous
    steps: NDArray[np.float32]  # [step_state, action, context]
    prior: Floats
    levels_per_bit: float
    most_levels: int
    tie: float


class Tables(NamedTuple):
    nodes: NDArray[Any]
    options: NDArray[Any]
    members: NDArray[Any]
    actions: NDArray[Any]
    links: NDArray[Any]
    buckets: Indices
    counts: Indices
    exact: Floats
    """The likelihoods of the belief that is being added, before they are rounded."""


@inlined
def _bucket(tables: Tables, code: int) -> int:
    return (code ^ (code >> 29)) & (len(tables.buckets) - 1)


@entry
def rehash(tables: Tables) -> None:
    for node in range(tables.counts[NODES]):
        at = _bucket(tables, tables.nodes[node]["hash"])
        while tables.buckets[at] != NONE:
            at = (at + 1) & (len(tables.buckets) - 1)
        tables.buckets[at] = node


@kernel
def _choose_next(model: Unrolled, tables: Tables, node: int) -> None:
    """The untried action of least cost; of those that tie, the one that seems to end soonest."""
    least, best = np.inf, NONE
    for action in range(tables.options.shape[1]):
        least = min(least, tables.options[node, action]["cost"])
    for action in range(tables.options.shape[1] if least < np.inf else 0):
        option = tables.options[node, action]
        if option["cost"] <= least + model.tie and (
            best == NONE or option["steps"] < tables.options[node, best]["steps"]
        ):
            best = action
    tables.nodes[node]["next"] = best


@kernel
def _rate_actions(model: Unrolled, tables: Tables, node: int) -> None:
    here, members = tables.nodes[node], tables.members
    step_state, first, end = here["step_state"], here["first_member"], tables.counts[MEMBERS]
    for action in range(tables.options.shape[1]):
        choice, cost, steps = model.choice[step_state, action], 0.0, 0.0
        for at in range(first, end if choice != NONE else first):
            cost += members[at]["weight"] * model.gap[step_state, action, members[at]["context"]]
            steps += members[at]["weight"] * model.steps[step_state, action, members[at]["context"]]
        # Among actions that are as near the end, one with many likely outcomes tells more.
        for edge in range(model.first_edge[max(choice, 0)], model.first_edge[choice + 1]):
            chance = 0.0
            for at in range(first, end):
                chance += members[at]["weight"] * model.probability[edge, members[at]["context"]]
            steps += 1e-3 * chance * chance
            tables.counts[WORK] += 1 + (end - first) // 2
        tables.options[node, action]["cost"] = np.inf if choice == NONE else cost
        tables.options[node, action]["steps"] = steps
    _choose_next(model, tables, node)


@kernel
def _node_for(model: Unrolled, tables: Tables, step_state: int, size: int) -> int:
    """The belief is the next `size` members, whose likelihoods are in `exact`."""
    members, first, most = tables.members, tables.counts[MEMBERS], 0.0
    for at in range(size):
        most = max(most, tables.exact[at])
    code, total, known = (step_state + 1) * 0x2545F4914F6CDD1D, 0.0, 0.0
    for at in range(size):
        member, share = members[first + at], tables.exact[at] / most
        level, member["weight"] = 0, model.prior[member["context"]]
        if share < 1:
            level = int(min(0.5 - math.log2(share) * model.levels_per_bit, model.most_levels))
            member["weight"] *= 2.0 ** (-level / model.levels_per_bit)
        member["level"], total = level, total + member["weight"]
        code = ((code ^ (code >> 31)) + (level << 24) + member["context"]) * 0x5851F42D4C957F2D
    at = _bucket(tables, code)
    while tables.buckets[at] != NONE:
        node = tables.buckets[at]
        other = tables.nodes[node]
        is_same = other["hash"] == code and other["step_state"] == step_state
        is_same &= other["size"] == size
        for each in range(size if is_same else 0):
            ours, theirs = members[first + each], members[other["first_member"] + each]
            is_same &= ours["context"] == theirs["context"] and ours["level"] == theirs["level"]
        if is_same:
            return int(node)
        at = (at + 1) & (len(tables.buckets) - 1)
    for each in range(first, first + size):
        members[each]["weight"] /= total
        known += members[each]["weight"] * model.known[step_state, members[each]["context"]]
    node = tables.buckets[at] = tables.counts[NODES]
    new = tables.nodes[node]
    new["step_state"], new["first_member"], new["size"] = step_state, first, size
    new["hash"], new["tried"], new["known"] = code, 0, known
    tables.counts[NODES] += 1
    tables.counts[MEMBERS] += size
    _rate_actions(model, tables, node)
    return int(node)


@entry
def add_root(model: Unrolled, tables: Tables, step_state: int, likelihood: Floats) -> int:
    size = 0
    for context in range(len(likelihood)):
        if likelihood[context] > 0:
            tables.members[tables.counts[MEMBERS] + size]["context"] = context
            tables.exact[size], size = likelihood[context], size + 1
    return _node_for(model, tables, step_state, size) if size else NONE


@kernel
def _try_next(model: Unrolled, tables: Tables, node: int) -> bool:
    """Add the links of the next action. True if it leads anywhere new, or tells anything."""
    here, members, counts = tables.nodes[node], tables.members, tables.counts
    taken, choice = tables.actions[counts[ACTIONS]], model.choice[here["step_state"], here["next"]]
    taken["node"], taken["action"], taken["first_link"] = node, here["next"], counts[LINKS]
    taken["cost"], taken["exits"] = tables.options[node, here["next"]]["cost"], 0
    nodes, tells = counts[NODES], False
    for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
        after = model.step_state_at[model.following[here["step_state"]], model.target[edge]]
        size, chance = 0, 0.0
        for at in range(here["first_member"], here["first_member"] + here["size"]):
            context = members[at]["context"]
            if model.probability[edge, context] > 0 and not model.matters[after, context]:
                taken["exits"] = 1
            elif model.probability[edge, context] > 0:
                mass = members[at]["weight"] * model.probability[edge, context]
                members[counts[MEMBERS] + size]["context"] = context
                tables.exact[size], size = mass / model.prior[context], size + 1
                chance += mass
        counts[WORK] += 20 + here["size"] + 8 * size
        if size:
            child, fit = _node_for(model, tables, after, size), np.inf
            for at in range(size):
                member = members[tables.nodes[child]["first_member"] + at]
                fit = min(fit, tables.exact[at] * model.prior[member["context"]] / member["weight"])
            link = tables.links[counts[LINKS]]
            link["outcome"], link["node"] = edge - model.first_edge[choice], child
            link["weight"], link["fit"] = chance, fit
            counts[LINKS] += 1
            tells |= size < here["size"]
    tables.options[node, here["next"]]["cost"] = np.inf
    here["tried"] += 1
    counts[ACTIONS] += 1
    _choose_next(model, tables, node)
    return bool(tells or counts[NODES] > nodes or taken["exits"])


@entry
def unfold(model: Unrolled, tables: Tables, tips: Indices, widest: int, until: int) -> int:
    """Try more actions at the tips, and then the best one at every new node.

    Returns how many tips were done, or NONE less than that if the tables are full.
    """
    counts, done, actions = tables.counts, 0, tables.options.shape[1]
    while done < len(tips) or (counts[STARTED] < counts[NODES] and counts[WORK] < until):
        if (
            counts[NODES] + actions * widest > len(tables.nodes)
            or counts[MEMBERS] + (actions * widest + 1) * len(model.prior) > len(tables.members)
            or counts[ACTIONS] + actions > len(tables.actions)
            or counts[LINKS] + actions * widest > len(tables.links)
        ):
            return NONE - done
        if done < len(tips):
            # A node that is a tip again gets as many actions as it has had.
            node, done = tips[done], done + 1
            wanted = max(tables.nodes[node]["tried"], 1)
        else:
            node, counts[STARTED] = counts[STARTED], counts[STARTED] + 1
            wanted = 1 - tables.nodes[node]["tried"]
        here, most = tables.nodes[node], np.inf
        while wanted > 0 and here["next"] != NONE:
            cost = tables.options[node, here["next"]]["cost"]
            if cost > most:
                break
            most = min(most, cost + model.tie)
            wanted -= _try_next(model, tables, node)
    return done
