"""The forward pass: push mass from the start, and add points where the proof loses most.

The best known policy's regret stands in for the true one. A successor's error is that regret
less the same for the points that cover it. Where mass times error passes the threshold, the
successor becomes a point; elsewhere its mass goes on to those points, merging with other paths.
"""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.ceilings import successor
from verilmdp.planning.search.packing import pack
from verilmdp.planning.search.policies import best_node, link_count, mark_needed
from verilmdp.planning.search.regrets import SIMPLEX_NOISE, add_point, advance, back_up, recall
from verilmdp.planning.search.shelves import rows_of
from verilmdp.planning.search.tables import (
    BELIEF,
    DIRECTION,
    HOPED,
    NONE,
    SLOT,
    WEIGHT,
    Plans,
    Proof,
    Records,
    Scratch,
    Unrolled,
)
from verilmdp.runtime.compilation import entry, inlined, pasted

# Shares of the threshold: the gap that earns a visit, the error at which a cover is left as it
# is, what a packing may leave unproved, and the regret that a new point may give up.
WORTH_A_VISIT = 0.7
TIGHT = 0.4
PACKING_SLACK = 0.3
TRIMMING_LOSS = 0.5
# Shares of a point's gap: how much is hoped to close, and how near the lowest action a rival is.
HOPE = 0.7
RIVALRY = 0.15
# Points with few contexts fit under many beliefs; larger sets are too seldom nested to gain.
SMALL_FACE = 8


@inlined
def _send(proof: Proof, index: int, mass: float, sweep: int, queued: int) -> int:
    point = proof.points[index]
    point["pending"] += mass
    if point["queued"] == sweep:
        return queued
    point["queued"], proof.order[queued] = sweep, index
    return queued + 1


@inlined
def _achieved(proof: Proof, cell: int, size: int, scratch: Scratch) -> float:
    """What the scratch packing would prove if each of its points had no gap left."""
    offset, worth = proof.hull.shelf[cell]["offset"], 0.0
    for i in range(size):
        point = proof.points[proof.hull.owner[offset + scratch.whole[SLOT, i]]]
        worth += scratch.reals[WEIGHT, i] * point["achieved"]
    return worth


@pasted
def _trim(
    model: Unrolled,
    plans: Plans,
    cell: int,
    node: int,
    regret: float,
    total: float,
    loss: float,
    scratch: Scratch,
) -> tuple[int, float, float]:
    """Drop the BELIEF's least likely contexts, as far as that loses less than `loss`.

    Takes and returns the belief's best node, that node's regret, and the belief's sum.
    """
    belief, trimmed, contexts = (
        scratch.reals[BELIEF],
        scratch.reals[DIRECTION],
        plans.values.shape[1],
    )
    # A context with nothing left at stake only keeps equal beliefs apart.
    live = 0.0
    for m in range(contexts):
        live += belief[m] * model.at_stake[cell, m]
    if live > 0:
        total = live
        for m in range(contexts):
            belief[m] *= model.at_stake[cell, m]
    cut = 0.2 * total
    for _ in range(8):
        kept, rest, dropped, at_least = 0, 0.0, 0.0, 0.0
        for m in range(contexts):
            trimmed[m] = belief[m] if belief[m] > cut else 0.0
            kept, rest, dropped = (
                kept + (belief[m] > cut),
                rest + trimmed[m],
                dropped + (belief[m] != trimmed[m]),
            )
            at_least += (belief[m] - trimmed[m]) * (model.ceiling[cell, m] - plans.values[node, m])
        if dropped == 0 or kept > SMALL_FACE:
            break
        if kept > 0 and at_least < loss:
            other, remaining = best_node(plans.menu, cell, trimmed, scratch)
            if regret - remaining < loss:
                for m in range(contexts):
                    belief[m] = trimmed[m]
                return other, remaining, rest
        cut /= 3
    return node, regret, total


@pasted
def _push_edge(
    model: Unrolled,
    proof: Proof,
    plans: Plans,
    pools: Records,
    control: Records,
    cell: int,
    cover: int,
    mass: float,
    total: float,
    queued: int,
    scratch: Scratch,
) -> int:
    """Pass on the mass of the successor in the BELIEF row, which lies in `cell`."""
    state, belief, hoped_row = control[0], scratch.reals[BELIEF], proof.belief.shape[1] + HOPED
    sweep, allowed = state["sweep"], state["threshold"] / mass
    size = 0 if cover == NONE else recall(proof, cover, scratch)
    node, achieved = best_node(plans.menu, cell, belief, scratch)
    mark_needed(plans, node, sweep)
    error = achieved - _achieved(proof, cell, size, scratch)
    if error < TIGHT * allowed and cover != NONE:
        proof.covers[cover]["tight"] = sweep
    if error > allowed:
        # Points added since the cover was packed may serve already.
        size, hoped = pack(
            rows_of(proof.hull, cell),
            proof.hull.shelf[cell]["count"],
            hoped_row,
            size,
            (PACKING_SLACK * allowed + SIMPLEX_NOISE * achieved) / total,
            state["regret_margin"],
            scratch,
        )
        error = achieved - _achieved(proof, cell, size, scratch)
        if error > allowed:
            hoped += error - achieved
            node, achieved, total = _trim(
                model, plans, cell, node, achieved, total, TRIMMING_LOSS * allowed, scratch
            )
            new = add_point(model, proof, pools, cell, belief, total)
            if new != NONE:
                point = proof.points[new]
                point["node"], point["achieved"] = node, achieved / total
                rows_of(proof.hull, cell)[hoped_row, point["slot"]] = (hoped + achieved) / total
                return _send(proof, new, mass * total, sweep, queued)
    state["tolerated"] += mass * max(0.0, error)
    offset = proof.hull.shelf[cell]["offset"]
    for i in range(size):
        index = proof.hull.owner[offset + scratch.whole[SLOT, i]]
        queued = _send(proof, index, mass * scratch.reals[WEIGHT, i], sweep, queued)
    return queued


@entry
def push_flow(
    model: Unrolled,
    proof: Proof,
    plans: Plans,
    pools: Records,
    control: Records,
    roots: Indices,
    masses: Floats,
    scratch: Scratch,
) -> None:
    """Push `masses` from the points `roots`, and leave in `order` those that deserve a backup."""
    state, (_, actions, contexts) = control[0], model.cost.shape
    sweep, queued, visits, done = state["sweep"], 0, 0, 0
    for visit in range(state["visits"]):
        point = proof.points[proof.order[visit]]
        hoped = point["regret"] + HOPE * (point["achieved"] - point["regret"])
        rows_of(proof.hull, point["cell"])[contexts + HOPED, point["slot"]] = hoped
    for root in range(len(roots)):
        point = proof.points[roots[root]]
        belief = proof.belief[roots[root]]
        point["node"], point["achieved"] = best_node(plans.menu, point["cell"], belief, scratch)
        mark_needed(plans, point["node"], sweep)
        queued = _send(proof, roots[root], masses[root], sweep, queued)

    # Mass that comes round a cycle to a point already visited waits there for the next sweep.
    state["tolerated"] = 0.0
    while done < queued and not state["stop"]:
        index = proof.order[done]
        done += 1
        point, claims = proof.points[index], proof.claims[index]
        cell, mass, is_new = point["cell"], point["pending"], point["mass"] == 0
        point["pending"], at_stake = 0.0, mass * (point["achieved"] - point["regret"])
        if not at_stake > WORTH_A_VISIT * state["threshold"]:
            state["tolerated"] += at_stake
            continue
        point["mass"], point["aim"], proof.order[visits] = mass, point["achieved"], index
        visits += 1
        if is_new:
            back_up(model, proof, pools, control, index, 0, scratch)

        lowest, urgency = np.inf, 0.0
        for action in range(actions):
            claims[action]["promising"] = claims[action]["regret"] < point["achieved"]
            lowest = min(lowest, claims[action]["regret"])
        goal = lowest + RIVALRY * (point["achieved"] - lowest)
        for action in range(actions):
            urgency += max(0.0, goal - claims[action]["regret"])
        for action in range(actions):
            claim = claims[action]
            if not claim["regret"] < goal:
                continue
            share = mass * ((goal - claim["regret"]) / urgency)
            first_edge = model.first_edge[model.choice[cell, action]]
            for link in range(link_count(model, cell, action)):
                edge = first_edge + link
                total = advance(proof.belief[index], model.passed[edge], scratch.reals[BELIEF])
                if total > 0:
                    cover = NONE if claim["first_cover"] == NONE else claim["first_cover"] + link
                    queued = _push_edge(
                        model,
                        proof,
                        plans,
                        pools,
                        control,
                        successor(model, cell, edge),
                        cover,
                        share,
                        total,
                        queued,
                        scratch,
                    )
    state["visits"] = visits
