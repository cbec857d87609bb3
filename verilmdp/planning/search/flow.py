"""The forward pass: push probability from the start, and add points where the bound is loosest.

The regret of the best known policy stands in for the true one. A successor belief's interpolation
error is that regret, less the same for the points that interpolate it. The belief is added to the
upper bound's point set when its probability of being reached (its mass), times that error, exceeds
a threshold. Otherwise its mass goes on to those points, where it merges with other paths.
"""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.packing import pack
from verilmdp.planning.search.policies import best_node, link_count, mark_needed
from verilmdp.planning.search.qmdp import successor
from verilmdp.planning.search.regrets import SIMPLEX_NOISE, add_point, advance, back_up, recall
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
from verilmdp.planning.search.vector_sets import rows_of
from verilmdp.runtime.compilation import entry, inlined, pasted

# Shares of the threshold: the gap that earns a visit, the error at which an interpolation is left
# as it is, what a packing may leave unproved, and the regret that a new point may give up.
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
def _send(proof: Proof, index: int, mass: float, iteration: int, queued: int) -> int:
    point = proof.points[index]
    point["pending"] += mass
    if point["queued"] == iteration:
        return queued
    point["queued"], proof.order[queued] = iteration, index
    return queued + 1


@inlined
def _achieved(proof: Proof, step_state: int, size: int, scratch: Scratch) -> float:
    """What the scratch packing would prove if each of its points had no gap left."""
    offset, worth = proof.hull.vector_set[step_state]["offset"], 0.0
    for i in range(size):
        point = proof.points[proof.hull.owner[offset + scratch.integers[SLOT, i]]]
        worth += scratch.reals[WEIGHT, i] * point["achieved"]
    return worth


@pasted
def _trim(
    model: Unrolled,
    plans: Plans,
    step_state: int,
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
        live += belief[m] * model.at_stake[step_state, m]
    if live > 0:
        total = live
        for m in range(contexts):
            belief[m] *= model.at_stake[step_state, m]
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
            at_least += (belief[m] - trimmed[m]) * (
                model.qmdp[step_state, m] - plans.values[node, m]
            )
        if dropped == 0 or kept > SMALL_FACE:
            break
        if kept > 0 and at_least < loss:
            other, remaining = best_node(plans.alpha_vectors, step_state, trimmed, scratch)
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
    step_state: int,
    interpolation: int,
    mass: float,
    total: float,
    queued: int,
    scratch: Scratch,
) -> int:
    """Pass on the mass of the successor in the BELIEF row, which lies in `cell`."""
    state, belief, hoped_row = control[0], scratch.reals[BELIEF], proof.belief.shape[1] + HOPED
    iteration, allowed = state["iteration"], state["threshold"] / mass
    size = 0 if interpolation == NONE else recall(proof, interpolation, scratch)
    node, achieved = best_node(plans.alpha_vectors, step_state, belief, scratch)
    mark_needed(plans, node, iteration)
    error = achieved - _achieved(proof, step_state, size, scratch)
    if error < TIGHT * allowed and interpolation != NONE:
        proof.interpolations[interpolation]["tight"] = iteration
    if error > allowed:
        # Points added since the interpolation was packed may serve already.
        size, hoped = pack(
            rows_of(proof.hull, step_state),
            proof.hull.vector_set[step_state]["count"],
            hoped_row,
            size,
            (PACKING_SLACK * allowed + SIMPLEX_NOISE * achieved) / total,
            state["regret_margin"],
            scratch,
        )
        error = achieved - _achieved(proof, step_state, size, scratch)
        if error > allowed:
            hoped += error - achieved
            node, achieved, total = _trim(
                model, plans, step_state, node, achieved, total, TRIMMING_LOSS * allowed, scratch
            )
            new = add_point(model, proof, pools, step_state, belief, total)
            if new != NONE:
                point = proof.points[new]
                point["node"], point["achieved"] = node, achieved / total
                rows_of(proof.hull, step_state)[hoped_row, point["slot"]] = (
                    hoped + achieved
                ) / total
                return _send(proof, new, mass * total, iteration, queued)
    state["tolerated"] += mass * max(0.0, error)
    offset = proof.hull.vector_set[step_state]["offset"]
    for i in range(size):
        index = proof.hull.owner[offset + scratch.integers[SLOT, i]]
        queued = _send(proof, index, mass * scratch.reals[WEIGHT, i], iteration, queued)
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
    state, (_, actions, contexts) = control[0], model.bellman_gap.shape
    iteration, queued, visits, done = state["iteration"], 0, 0, 0
    for visit in range(state["visits"]):
        point = proof.points[proof.order[visit]]
        hoped = point["regret"] + HOPE * (point["achieved"] - point["regret"])
        rows_of(proof.hull, point["step_state"])[contexts + HOPED, point["slot"]] = hoped
    for root in range(len(roots)):
        point = proof.points[roots[root]]
        belief = proof.belief[roots[root]]
        point["node"], point["achieved"] = best_node(
            plans.alpha_vectors, point["step_state"], belief, scratch
        )
        mark_needed(plans, point["node"], iteration)
        queued = _send(proof, roots[root], masses[root], iteration, queued)

    # Mass that comes round a cycle to a point already visited waits there for the next iteration.
    state["tolerated"] = 0.0
    while done < queued and not state["stop"]:
        index = proof.order[done]
        done += 1
        point, claims = proof.points[index], proof.claims[index]
        step_state, mass, is_new = point["step_state"], point["pending"], point["mass"] == 0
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
            first_edge = model.first_edge[model.choice[step_state, action]]
            for link in range(link_count(model, step_state, action)):
                edge = first_edge + link
                total = advance(proof.belief[index], model.discounted[edge], scratch.reals[BELIEF])
                if total > 0:
                    interpolation = (
                        NONE
                        if claim["first_interpolation"] == NONE
                        else claim["first_interpolation"] + link
                    )
                    queued = _push_edge(
                        model,
                        proof,
                        plans,
                        pools,
                        control,
                        successor(model, step_state, edge),
                        interpolation,
                        share,
                        total,
                        queued,
                        scratch,
                    )
    state["visits"] = visits
