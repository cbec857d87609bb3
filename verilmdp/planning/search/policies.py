"""The lower bound: policy nodes, from Markov policies first and then from backups at points."""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.ceilings import has_settled, outward, successor
from verilmdp.planning.search.shelves import BLOCK, least_column, make_slot, rows_of, take
from verilmdp.planning.search.tables import (
    BELIEF,
    BEST,
    CHOSEN,
    LINKS,
    MENU,
    NODES,
    NONE,
    PRICE,
    PRICED,
    WEIGHT,
    Plans,
    Proof,
    Records,
    Scratch,
    Shelves,
    Unrolled,
)
from verilmdp.runtime.compilation import entry, inlined, kernel

ALWAYS = 2**62
KEPT_FOR_SWEEPS = 2
# The share of the threshold that a new node must gain.
WORTH_A_NODE = 0.05


@kernel
def best_node(menu: Shelves, cell: int, belief: Floats, scratch: Scratch) -> tuple[int, float]:
    """The cell's node with the least regret at `belief`, and that regret."""
    rows, weights, terms = scratch.whole[PRICED], scratch.reals[PRICE], 0
    for m in range(menu.numbers.shape[1]):
        rows[terms], weights[terms] = m, belief[m]
        terms += belief[m] > 0
    shelf, matrix, slot, regret = menu.shelf[cell], rows_of(menu, cell), 0, np.inf
    for begin in range(0, shelf["count"], BLOCK):
        end = min(begin + BLOCK, shelf["count"])
        better, regret = least_column(matrix, begin, end, regret, max(terms, 1), scratch)
        slot = slot if better == NONE else better
    return menu.owner[shelf["offset"] + slot], regret


@inlined
def link_count(model: Unrolled, cell: int, action: int) -> int:
    choice = model.choice[cell, action]
    is_last = successor(model, cell, model.first_edge[choice]) >= len(model.choice)
    return 0 if is_last else model.first_edge[choice + 1] - model.first_edge[choice]


@kernel
def earnings(model: Unrolled, plans: Plans, node: int, margin: float, earned: Floats) -> None:
    """The node's reward plus its successors' values, rounded down."""
    cell, first_link = plans.nodes[node]["cell"], plans.nodes[node]["first_link"]
    choice, contexts = model.choice[cell, plans.nodes[node]["action"]], plans.values.shape[1]
    for m in range(contexts):
        earned[m] = outward(model.reward[choice, m], -margin)
    first = model.first_edge[choice]
    for edge in range(first, model.first_edge[choice + 1]):
        after, passed = successor(model, cell, edge), model.passed[edge]
        if after < len(model.choice):
            later = plans.values[plans.links[first_link + edge - first]]
        else:
            later = model.ceiling[after]
        for m in range(contexts):
            earned[m] += passed[m] * outward(later[m], -margin)


@inlined
def new_node(model: Unrolled, plans: Plans, pools: Records, cell: int, action: int) -> int:
    """A node whose links and values are still to be set, or NONE if there is no room."""
    first_link = take(pools, LINKS, link_count(model, cell, action))
    node = NONE if first_link == NONE else take(pools, NODES, 1)
    if node != NONE:
        record = plans.nodes[node]
        record["cell"], record["action"], record["first_link"] = cell, action, first_link
    return node


@kernel
def offer(ceiling: Floats, plans: Plans, pools: Records, node: int, sweep: int) -> None:
    """Put the node on its cell's menu, in place of those that no recent sweep has needed."""
    cell, menu = plans.nodes[node]["cell"], plans.menu
    shelf, contexts = menu.shelf[cell], plans.values.shape[1]
    plans.nodes[node]["needed"] = sweep
    if shelf["count"] == shelf["capacity"]:
        matrix, owner, kept = rows_of(menu, cell), menu.owner[shelf["offset"] :], 0
        for slot in range(shelf["count"]):
            if plans.nodes[owner[slot]]["needed"] >= sweep - KEPT_FOR_SWEEPS:
                owner[kept] = owner[slot]
                for m in range(contexts):
                    matrix[m, kept] = matrix[m, slot]
                kept += 1
        shelf["count"] = kept
    if make_slot(menu, pools, MENU, cell):
        matrix, slot = rows_of(menu, cell), shelf["count"]
        for m in range(contexts):
            matrix[m, slot] = max(0.0, ceiling[cell, m] - plans.values[node, m])
        menu.owner[shelf["offset"] + slot] = node
        shelf["count"] = slot + 1


@entry
def add_markov_policies(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    priors: Floats,
    floor: float,
    unit: float,
    node_at: Indices,
    scratch: Scratch,
) -> None:
    """For each prior, add the policy that always takes the action of least expected cost.

    An infinite horizon starts its values from `floor`, and each pass keeps them valid.
    """
    state = control[0]
    margin, endless, earned = state["value_margin"], state["endless"], scratch.reals[WEIGHT]
    cells, actions, contexts = model.cost.shape
    for index in range(len(priors)):
        first_node = pools[NODES]["used"]
        for cell in range(cells - 1, -1, -1):
            best, least = NONE, np.inf
            for action in range(actions):
                if model.choice[cell, action] != NONE:
                    cost = 0.0
                    for m in range(contexts):
                        cost += priors[index, m] * model.cost[cell, action, m]
                    if cost < least:
                        best, least = action, cost
            node = node_at[cell] = new_node(model, plans, pools, cell, best)
            first_edge = model.first_edge[model.choice[cell, best]]
            links = plans.links[plans.nodes[node]["first_link"] :]
            count = link_count(model, cell, best)
            for link in range(count):
                after = successor(model, cell, first_edge + link)
                links[link] = first_node + cells - 1 - after if endless else node_at[after]
            if endless:
                for m in range(contexts):
                    plans.values[node, m] = floor
                continue
            shelf = plans.menu.shelf[cell]
            for slot in range(shelf["count"]):
                other = plans.menu.owner[shelf["offset"] + slot]
                same = plans.nodes[other]["action"] == best
                for link in range(count if same else 0):
                    same &= plans.links[plans.nodes[other]["first_link"] + link] == links[link]
                if same:
                    node_at[cell] = other
            if node_at[cell] == node:
                earnings(model, plans, node, margin, plans.values[node])
            else:
                pools[NODES]["used"] -= 1
                pools[LINKS]["used"] -= count
                continue
            offer(model.ceiling, plans, pools, node, ALWAYS)
        if endless:
            settled = False
            while not (settled or state["stop"]):
                settled = True
                for node in range(first_node, first_node + cells):
                    earnings(model, plans, node, margin, earned)
                    for m in range(contexts):
                        settled &= has_settled(plans.values[node, m], earned[m], margin, unit)
                        plans.values[node, m] = earned[m]
            for node in range(first_node, first_node + cells):
                offer(model.ceiling, plans, pools, node, ALWAYS)


@inlined
def mark_needed(plans: Plans, node: int, sweep: int) -> None:
    plans.nodes[node]["needed"] = max(plans.nodes[node]["needed"], sweep)


@entry
def improve_policies(
    model: Unrolled, proof: Proof, plans: Plans, pools: Records, control: Records, scratch: Scratch
) -> None:
    """Back up the policy at the points of this sweep, the last reached first."""
    state = control[0]
    sweep, (_, actions, contexts) = state["sweep"], model.cost.shape
    after, chosen, best_links = scratch.reals[BELIEF], scratch.whole[CHOSEN], scratch.whole[BEST]
    for visit in range(state["visits"] - 1, -1, -1):
        if state["stop"]:
            return
        index = proof.order[visit]
        point, belief = proof.points[index], proof.belief[index]
        cell = point["cell"]
        node, achieved = best_node(plans.menu, cell, belief, scratch)
        best, least = NONE, achieved - WORTH_A_NODE * state["threshold"] / point["mass"]
        for action in range(actions):
            claim = proof.claims[index, action]
            if not claim["promising"]:
                continue
            regret, count = claim["cost"], link_count(model, cell, action)
            first_edge = model.first_edge[model.choice[cell, action]]
            for link in range(count):
                if regret >= least:
                    break
                passed, total = model.passed[first_edge + link], 0.0
                for m in range(contexts):
                    after[m] = belief[m] * passed[m]
                    total += after[m]
                # After an observation that this belief rules out, trust the observation alone.
                chosen[link], later = best_node(
                    plans.menu,
                    successor(model, cell, first_edge + link),
                    after if total > 0 else passed,
                    scratch,
                )
                regret += later * (total > 0)
            if regret < least:
                best, least = action, regret
                for link in range(count):
                    best_links[link] = chosen[link]
        new = NONE if best == NONE else new_node(model, plans, pools, cell, best)
        if new != NONE:
            for link in range(link_count(model, cell, best)):
                plans.links[plans.nodes[new]["first_link"] + link] = best_links[link]
                mark_needed(plans, best_links[link], sweep)
            earnings(model, plans, new, state["value_margin"], plans.values[new])
            offer(model.ceiling, plans, pools, new, sweep)
            node, achieved = new, least
        mark_needed(plans, node, sweep)
        point["node"], point["achieved"] = node, achieved


@entry
def add_node(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    cell: int,
    action: int,
    links: Indices,
) -> int:
    """A node with these links, where NONE stands for any node that fits; or NONE for no room."""
    node = new_node(model, plans, pools, cell, action)
    if node != NONE:
        first_edge = model.first_edge[model.choice[cell, action]]
        for link in range(link_count(model, cell, action)):
            shelf = plans.menu.shelf[successor(model, cell, first_edge + link)]
            after = plans.menu.owner[shelf["offset"]] if links[link] == NONE else links[link]
            plans.links[plans.nodes[node]["first_link"] + link] = after
        earnings(model, plans, node, control[0]["value_margin"], plans.values[node])
    return node
