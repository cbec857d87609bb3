"""The upper bound: belief points, and backups that raise their proved regret.

A backup at the point b of step-state s sets

    R(s, b) = min_a  b . gap(s, a) + sum_y sum_j w_yj R(y, b_j),

where the weights w_y interpolate the belief that follows observation y; see `packing`. This is the
inequality that `verilmdp.checking.upper` verifies.
"""

import numpy as np

from verilmdp.conventions.rounding import SMALLEST
from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.packing import pack
from verilmdp.planning.search.policies import link_count
from verilmdp.planning.search.qmdp import successor
from verilmdp.planning.search.tables import (
    BELIEF,
    COUNTED,
    HOPED,
    HULL,
    INTERPOLATIONS,
    NONE,
    POINTS,
    PROVED,
    SLOT,
    SUPPORT,
    SUPPORT_BITS,
    TERMS,
    WEIGHT,
    Proof,
    Records,
    Scratch,
    Unrolled,
)
from verilmdp.planning.search.vector_sets import make_slot, rows_of, take
from verilmdp.runtime.compilation import entry, inlined, kernel, pasted

NEGLIGIBLE = 1e-60
# The share of the threshold that a packing may leave unproved.
PACKING_SLACK = 0.2
SIMPLEX_NOISE = 1e-13
# An action is left alone once its regret is this far from the lowest towards the achieved one.
CLEAR_LEAD = 0.5
# Passes round the cycles end when one gains no more than this share of the best pass.
FADED = 0.05


@kernel
def add_point(
    model: Unrolled, proof: Proof, pools: Records, step_state: int, belief: Floats, total: float
) -> int:
    """A point for `belief`, which sums to `total`, or NONE if there is no room."""
    index = take(pools, POINTS, 1) if make_slot(proof.hull, pools, HULL, step_state) else NONE
    if index == NONE:
        return NONE
    _, actions, contexts = model.bellman_gap.shape
    vector_set, matrix, point = (
        proof.hull.vector_set[step_state],
        rows_of(proof.hull, step_state),
        proof.points[index],
    )
    slot = vector_set["count"]
    vector_set["count"], proof.hull.owner[vector_set["offset"] + slot] = slot + 1, index
    for m in range(contexts):
        share = min(1.0, belief[m] / total)
        proof.belief[index, m] = matrix[m, slot] = share if share > NEGLIGIBLE else 0.0
    for word in range(len(matrix) - contexts - SUPPORT):
        held = 0
        for m in range(word * SUPPORT_BITS, min(contexts, (word + 1) * SUPPORT_BITS)):
            held |= (matrix[m, slot] > 0) << (m - word * SUPPORT_BITS)
        matrix[contexts + SUPPORT + word, slot] = np.int64(held).view(np.float64)
    matrix[contexts + PROVED, slot] = matrix[contexts + HOPED, slot] = 0.0
    point["step_state"], point["slot"], point["queued"] = step_state, slot, 0
    point["regret"] = point["pending"] = point["mass"] = 0.0
    for action in range(actions):
        claim, bellman_gap = proof.claims[index, action], 0.0
        for m in range(contexts):
            bellman_gap += proof.belief[index, m] * model.bellman_gap[step_state, action, m]
        claim["bellman_gap"] = claim["regret"] = (
            np.inf if model.choice[step_state, action] == NONE else bellman_gap
        )
        claim["first_interpolation"], claim["stamp"] = NONE, 0
    return index


@entry
def add_points(
    model: Unrolled, proof: Proof, pools: Records, step_states: Indices, beliefs: Floats
) -> int:
    """Add points in turn for beliefs that sum to 1, and return how many there was room for."""
    for index in range(len(step_states)):
        if add_point(model, proof, pools, step_states[index], beliefs[index], 1.0) == NONE:
            return index
    return len(step_states)


@inlined
def advance(belief: Floats, discounted: Floats, after: Floats) -> float:
    """Put the unnormalised belief that follows an edge in `after`, and return its sum."""
    total = 0.0
    for m in range(len(belief)):
        share = belief[m] * discounted[m]
        after[m] = share if share > NEGLIGIBLE else 0.0
        total += after[m]
    return total


@inlined
def interpolation_worth(proof: Proof, interpolation: int) -> float:
    first, worth = proof.interpolations[interpolation]["first_term"], 0.0
    for term in range(first, first + proof.interpolations[interpolation]["size"]):
        worth += proof.terms[term]["weight"] * proof.points[proof.terms[term]["point"]]["regret"]
    return worth


@inlined
def recall(proof: Proof, interpolation: int, scratch: Scratch) -> int:
    """Load an interpolation as the scratch packing, and return its size."""
    first, size = (
        proof.interpolations[interpolation]["first_term"],
        proof.interpolations[interpolation]["size"],
    )
    for i in range(size):
        term = proof.terms[first + i]
        scratch.integers[SLOT, i] = proof.points[term["point"]]["slot"]
        scratch.reals[WEIGHT, i] = term["weight"]
    return size  # type: ignore[no-any-return]


@pasted
def _store(
    proof: Proof, pools: Records, index: int, step_state: int, size: int, scratch: Scratch
) -> bool:
    interpolation = proof.interpolations[index]
    if size > interpolation["capacity"]:
        capacity = min(size + size // 2 + 2, proof.belief.shape[1])
        first = take(pools, TERMS, capacity)
        if first == NONE:
            return False
        interpolation["first_term"], interpolation["capacity"] = first, capacity
    interpolation["size"], offset = size, proof.hull.vector_set[step_state]["offset"]
    for i in range(size):
        term = proof.terms[interpolation["first_term"] + i]
        term["point"] = proof.hull.owner[offset + scratch.integers[SLOT, i]]
        term["weight"] = scratch.reals[WEIGHT, i]
    return True


@pasted
def _repack(
    model: Unrolled,
    proof: Proof,
    pools: Records,
    control: Records,
    index: int,
    action: int,
    enough: float,
    scratch: Scratch,
) -> None:
    """Look for better interpolations for an action's successors, until its regret is `enough`."""
    state, point, claim = control[0], proof.points[index], proof.claims[index, action]
    step_state, count = point["step_state"], link_count(model, point["step_state"], action)
    if claim["first_interpolation"] == NONE:
        claim["first_interpolation"] = take(pools, INTERPOLATIONS, count)
        if claim["first_interpolation"] == NONE:
            return
        for link in range(count):
            interpolation = proof.interpolations[claim["first_interpolation"] + link]
            interpolation["size"] = interpolation["capacity"] = interpolation[
                "first_term"
            ] = interpolation["tight"] = 0
    first_edge, objective = (
        model.first_edge[model.choice[step_state, action]],
        proof.belief.shape[1] + PROVED,
    )
    slack = PACKING_SLACK * state["threshold"] / point["mass"]
    for link in range(count):
        number, after = (
            claim["first_interpolation"] + link,
            successor(model, step_state, first_edge + link),
        )
        points = proof.hull.vector_set[after]["count"]
        if (
            points == 0
            or claim["regret"] >= enough
            or proof.interpolations[number]["tight"] == state["iteration"]
        ):
            continue
        if (
            advance(proof.belief[index], model.discounted[first_edge + link], scratch.reals[BELIEF])
            == 0
        ):
            continue
        worth = interpolation_worth(proof, number)
        size, better = pack(
            rows_of(proof.hull, after),
            points,
            objective,
            recall(proof, number, scratch),
            slack + SIMPLEX_NOISE * worth,
            state["regret_margin"],
            scratch,
        )
        if better > worth and _store(proof, pools, number, after, size, scratch):
            claim["regret"] += better - worth


@kernel
def back_up(
    model: Unrolled,
    proof: Proof,
    pools: Records,
    control: Records,
    index: int,
    lap: int,
    scratch: Scratch,
) -> float:
    """Raise a point's regret to the least of its actions', and return the gain.

    Regrets only rise, so an action's old figure still holds, and only the lowest needs renewing:
    first by summing its interpolations again and then, in an iteration's laps 0 and 1, by repacking
    them.
    """
    state, point, claims = control[0], proof.points[index], proof.claims[index]
    summed = (state["iteration"] << 32) + 2 * lap
    renewed, enough = summed + (lap <= 1), np.inf
    while True:
        action = 0
        for other in range(1, len(claims)):
            if claims[other]["regret"] < claims[action]["regret"]:
                action = other
        claim, count = claims[action], link_count(model, point["step_state"], action)
        if claim["stamp"] >= renewed or count == 0:
            break
        if claim["stamp"] == summed:
            _repack(model, proof, pools, control, index, action, enough, scratch)
            lead = CLEAR_LEAD * max(0.0, point["aim"] - claim["regret"])
            enough = min(enough, claim["regret"] + lead)
        claim["stamp"], regret = max(summed, claim["stamp"] + 1), claim["bellman_gap"]
        for link in range(0 if claim["first_interpolation"] == NONE else count):
            regret += interpolation_worth(proof, claim["first_interpolation"] + link)
        claim["regret"] = regret

    proved, gain = claim["regret"] * (1 - state["regret_margin"]), 0.0
    if proved > max(point["regret"], SMALLEST):
        gain, point["regret"] = proved - point["regret"], proved
        rows_of(proof.hull, point["step_state"])[proof.belief.shape[1] + PROVED, point["slot"]] = (
            proved
        )
    return gain


@entry
def raise_regrets(
    model: Unrolled, proof: Proof, pools: Records, control: Records, scratch: Scratch
) -> None:
    """Back up the regrets at the points of this iteration, the last reached first.

    Gains go round the cycles of an infinite horizon in further laps that keep the interpolations.
    """
    state, best_gain = control[0], 0.0
    # A lap counts as so many products for each point.
    lap_products = 200 * len(model.target) // len(model.reward)
    for lap in range(1, 2**30):
        gain = 0.0
        for visit in range(state["visits"] - 1, -1, -1):
            if state["stop"]:
                return
            index = proof.order[visit]
            mass = proof.points[index]["mass"]
            gain += mass * back_up(model, proof, pools, control, index, lap, scratch)
        best_gain = max(best_gain, gain)
        scratch.integers[COUNTED, 0] += state["visits"] * lap_products
        if not state["infinite_horizon"] or gain <= FADED * best_gain:
            return
