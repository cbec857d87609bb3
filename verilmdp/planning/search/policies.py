"""The lower bound: policy nodes, each with its alpha vector of regret by context.

The first nodes are those of Markov policies. A point-based backup (Pineau, Gordon and Thrun, 2003)
at belief b adds the node that minimises b . alpha, where

    alpha = gap(s, a) + sum_y discount * p(y | s, a) * alpha_y

and alpha_y is the best known vector for the belief that follows observation y.
"""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.qmdp import has_settled, outward, successor
from verilmdp.planning.search.tables import (
    ALPHA_VECTORS,
    BELIEF,
    BEST,
    CHOSEN,
    GAPS,
    LINKS,
    NODES,
    NONE,
    PRICE,
    PRICED,
    WEIGHT,
    Plans,
    Proof,
    Records,
    Scratch,
    Unrolled,
    VectorSets,
)
from verilmdp.planning.search.vector_sets import BLOCK, least_column, make_slot, rows_of, take
from verilmdp.runtime.compilation import entry, inlined, kernel

ALWAYS = 2**62
KEPT_FOR_ITERATIONS = 2
# The share of the threshold that a new node must gain.
WORTH_A_NODE = 0.05


@kernel
def best_node(
    alpha_vectors: VectorSets, step_state: int, belief: Floats, scratch: Scratch
) -> tuple[int, float]:
    """The step-state's node with the least regret at `belief`, and that regret."""
    rows, weights, terms = scratch.integers[PRICED], scratch.reals[PRICE], 0
    for m in range(alpha_vectors.numbers.shape[1]):
        rows[terms], weights[terms] = m, belief[m]
        terms += belief[m] > 0
    vector_set, matrix, slot, regret = (
        alpha_vectors.vector_set[step_state],
        rows_of(alpha_vectors, step_state),
        0,
        np.inf,
    )
    for begin in range(0, vector_set["count"], BLOCK):
        end = min(begin + BLOCK, vector_set["count"])
        better, regret = least_column(matrix, begin, end, regret, max(terms, 1), scratch)
        slot = slot if better == NONE else better
    return alpha_vectors.owner[vector_set["offset"] + slot], regret


@inlined
def link_count(model: Unrolled, step_state: int, action: int) -> int:
    choice = model.choice[step_state, action]
    is_last = successor(model, step_state, model.first_edge[choice]) >= len(model.choice)
    return 0 if is_last else model.first_edge[choice + 1] - model.first_edge[choice]


@kernel
def earnings(model: Unrolled, plans: Plans, node: int, margin: float, earned: Floats) -> None:
    """The node's reward plus its successors' values, rounded down."""
    step_state, first_link = plans.nodes[node]["step_state"], plans.nodes[node]["first_link"]
    choice, contexts = model.choice[step_state, plans.nodes[node]["action"]], plans.values.shape[1]
    for m in range(contexts):
        earned[m] = outward(model.reward[choice, m], -margin)
    first = model.first_edge[choice]
    for edge in range(first, model.first_edge[choice + 1]):
        after, discounted = successor(model, step_state, edge), model.discounted[edge]
        if after < len(model.choice):
            later = plans.values[plans.links[first_link + edge - first]]
        else:
            later = model.qmdp[after]
        for m in range(contexts):
            earned[m] += discounted[m] * outward(later[m], -margin)


@inlined
def new_node(model: Unrolled, plans: Plans, pools: Records, step_state: int, action: int) -> int:
    """A node whose links and values are still to be set, or NONE if there is no room."""
    first_link = take(pools, LINKS, link_count(model, step_state, action))
    node = NONE if first_link == NONE else take(pools, NODES, 1)
    if node != NONE:
        record = plans.nodes[node]
        record["step_state"], record["action"], record["first_link"] = (
            step_state,
            action,
            first_link,
        )
    return node


@kernel
def offer(qmdp: Floats, plans: Plans, pools: Records, node: int, iteration: int) -> None:
    """Add the node's alpha vector, in place of those that no recent iteration has needed."""
    step_state, alpha_vectors = plans.nodes[node]["step_state"], plans.alpha_vectors
    vector_set, contexts = alpha_vectors.vector_set[step_state], plans.values.shape[1]
    plans.nodes[node]["needed"] = iteration
    if vector_set["count"] == vector_set["capacity"]:
        matrix, owner, kept = (
            rows_of(alpha_vectors, step_state),
            alpha_vectors.owner[vector_set["offset"] :],
            0,
        )
        for slot in range(vector_set["count"]):
            if plans.nodes[owner[slot]]["needed"] >= iteration - KEPT_FOR_ITERATIONS:
                owner[kept] = owner[slot]
                for m in range(contexts):
                    matrix[m, kept] = matrix[m, slot]
                kept += 1
        vector_set["count"] = kept
    if make_slot(alpha_vectors, pools, ALPHA_VECTORS, step_state):
        matrix, slot = rows_of(alpha_vectors, step_state), vector_set["count"]
        for m in range(contexts):
            matrix[m, slot] = max(0.0, qmdp[step_state, m] - plans.values[node, m])
        alpha_vectors.owner[vector_set["offset"] + slot] = node
        vector_set["count"] = slot + 1


@entry
def add_markov_policies(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    tables: Indices,
    floors: Floats,
    unit: float,
    node_at: Indices,
    scratch: Scratch,
) -> None:
    """Add a policy for each [policy, step_state] table of actions. `node_at` gets the last's nodes.

    An infinite horizon starts its values from [policy, step_state, context] `floors`, and each
    pass keeps them valid.
    """
    state = control[0]
    margin, infinite_horizon, earned = (
        state["value_margin"],
        state["infinite_horizon"],
        scratch.reals[WEIGHT],
    )
    step_states, _, contexts = model.bellman_gap.shape
    for index in range(len(tables)):
        first_node = pools[NODES]["used"]
        for step_state in range(step_states - 1, -1, -1):
            best = tables[index, step_state]
            node = node_at[step_state] = new_node(model, plans, pools, step_state, best)
            first_edge = model.first_edge[model.choice[step_state, best]]
            links = plans.links[plans.nodes[node]["first_link"] :]
            count = link_count(model, step_state, best)
            for link in range(count):
                after = successor(model, step_state, first_edge + link)
                links[link] = (
                    first_node + step_states - 1 - after if infinite_horizon else node_at[after]
                )
            if infinite_horizon:
                for m in range(contexts):
                    plans.values[node, m] = floors[index, step_state, m]
                continue
            vector_set = plans.alpha_vectors.vector_set[step_state]
            for slot in range(vector_set["count"]):
                other = plans.alpha_vectors.owner[vector_set["offset"] + slot]
                same = plans.nodes[other]["action"] == best
                for link in range(count if same else 0):
                    same &= plans.links[plans.nodes[other]["first_link"] + link] == links[link]
                if same:
                    node_at[step_state] = other
            if node_at[step_state] == node:
                earnings(model, plans, node, margin, plans.values[node])
            else:
                pools[NODES]["used"] -= 1
                pools[LINKS]["used"] -= count
                continue
            offer(model.qmdp, plans, pools, node, ALWAYS)
        if infinite_horizon:
            settled = False
            while not settled:
                settled = True
                for node in range(first_node, first_node + step_states):
                    earnings(model, plans, node, margin, earned)
                    for m in range(contexts):
                        settled &= has_settled(plans.values[node, m], earned[m], margin, unit)
                        plans.values[node, m] = earned[m]
                settled |= state["stop"] * state["may_stop_set_up"] != 0
            for node in range(first_node, first_node + step_states):
                offer(model.qmdp, plans, pools, node, ALWAYS)


@inlined
def mark_needed(plans: Plans, node: int, iteration: int) -> None:
    plans.nodes[node]["needed"] = max(plans.nodes[node]["needed"], iteration)


@inlined
def back_up_policy(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    step_state: int,
    belief: Floats,
    gain: float,
    scratch: Scratch,
) -> tuple[int, float]:
    """Add the best node for the belief if it gains so much. Gives the best node and its regret.

    The GAPS row has each action's expected Bellman gap, or infinity to leave the action out.
    """
    iteration, (_, actions, contexts) = control[0]["iteration"], model.bellman_gap.shape
    after, chosen, best_links = (
        scratch.reals[BELIEF],
        scratch.integers[CHOSEN],
        scratch.integers[BEST],
    )
    node, achieved = best_node(plans.alpha_vectors, step_state, belief, scratch)
    best, least = NONE, achieved - gain
    for action in range(actions):
        regret = scratch.reals[GAPS, action]
        if regret >= least:
            continue
        count = link_count(model, step_state, action)
        first_edge = model.first_edge[model.choice[step_state, action]]
        for link in range(count):
            if regret >= least:
                break
            discounted, total = model.discounted[first_edge + link], 0.0
            for m in range(contexts):
                after[m] = belief[m] * discounted[m]
                total += after[m]
            # After an observation that this belief rules out, trust the observation alone.
            chosen[link], later = best_node(
                plans.alpha_vectors,
                successor(model, step_state, first_edge + link),
                after if total > 0 else discounted,
                scratch,
            )
            regret += later * (total > 0)
        if regret < least:
            best, least = action, regret
            for link in range(count):
                best_links[link] = chosen[link]
    new = NONE if best == NONE else new_node(model, plans, pools, step_state, best)
    if new != NONE:
        for link in range(link_count(model, step_state, best)):
            plans.links[plans.nodes[new]["first_link"] + link] = best_links[link]
            mark_needed(plans, best_links[link], iteration)
        earnings(model, plans, new, control[0]["value_margin"], plans.values[new])
        offer(model.qmdp, plans, pools, new, iteration)
        node, achieved = new, least
    mark_needed(plans, node, iteration)
    return node, achieved


@entry
def improve_policies(
    model: Unrolled, proof: Proof, plans: Plans, pools: Records, control: Records, scratch: Scratch
) -> None:
    """Back up the policy at the points of this iteration, the last reached first."""
    state = control[0]
    for visit in range(state["visits"] - 1, -1, -1):
        if state["stop"]:
            return
        index = proof.order[visit]
        point, belief = proof.points[index], proof.belief[index]
        for action in range(model.choice.shape[1]):
            claim = proof.claims[index, action]
            scratch.reals[GAPS, action] = claim["bellman_gap"] if claim["promising"] else np.inf
        gain = WORTH_A_NODE * state["threshold"] / point["mass"]
        point["node"], point["achieved"] = back_up_policy(
            model, plans, pools, control, point["step_state"], belief, gain, scratch
        )


@entry
def add_node(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    step_state: int,
    action: int,
    links: Indices,
) -> int:
    """A node with these links, where NONE stands for any node that fits; or NONE for no room."""
    node = new_node(model, plans, pools, step_state, action)
    if node != NONE:
        first_edge = model.first_edge[model.choice[step_state, action]]
        for link in range(link_count(model, step_state, action)):
            vector_set = plans.alpha_vectors.vector_set[
                successor(model, step_state, first_edge + link)
            ]
            after = (
                plans.alpha_vectors.owner[vector_set["offset"]]
                if links[link] == NONE
                else links[link]
            )
            plans.links[plans.nodes[node]["first_link"] + link] = after
        earnings(model, plans, node, control[0]["value_margin"], plans.values[node])
    return node
