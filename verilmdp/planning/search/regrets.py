"""The upper bound: points, and backups that raise their proved regret."""

import numpy as np

from verilmdp.conventions.rounding import SMALLEST
from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.ceilings import successor
from verilmdp.planning.search.packing import pack
from verilmdp.planning.search.policies import link_count
from verilmdp.planning.search.shelves import make_slot, rows_of, take
from verilmdp.planning.search.tables import (
    BELIEF,
    COVERS,
    HOPED,
    HULL,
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
    model: Unrolled, proof: Proof, pools: Records, cell: int, belief: Floats, total: float
) -> int:
    """A point for `belief`, which sums to `total`, or NONE if there is no room."""
    index = take(pools, POINTS, 1) if make_slot(proof.hull, pools, HULL, cell) else NONE
    if index == NONE:
        return NONE
    _, actions, contexts = model.cost.shape
    shelf, matrix, point = proof.hull.shelf[cell], rows_of(proof.hull, cell), proof.points[index]
    slot = shelf["count"]
    shelf["count"], proof.hull.owner[shelf["offset"] + slot] = slot + 1, index
    for m in range(contexts):
        share = min(1.0, belief[m] / total)
        proof.belief[index, m] = matrix[m, slot] = share if share > NEGLIGIBLE else 0.0
    for word in range(len(matrix) - contexts - SUPPORT):
        held = 0
        for m in range(word * SUPPORT_BITS, min(contexts, (word + 1) * SUPPORT_BITS)):
            held |= (matrix[m, slot] > 0) << (m - word * SUPPORT_BITS)
        matrix[contexts + SUPPORT + word, slot] = np.int64(held).view(np.float64)
    matrix[contexts + PROVED, slot] = matrix[contexts + HOPED, slot] = 0.0
    point["cell"], point["slot"], point["queued"] = cell, slot, 0
    point["regret"] = point["pending"] = point["mass"] = 0.0
    for action in range(actions):
        claim, cost = proof.claims[index, action], 0.0
        for m in range(contexts):
            cost += proof.belief[index, m] * model.cost[cell, action, m]
        claim["cost"] = claim["regret"] = np.inf if model.choice[cell, action] == NONE else cost
        claim["first_cover"], claim["stamp"] = NONE, 0
    return index


@entry
def add_points(
    model: Unrolled, proof: Proof, pools: Records, cells: Indices, beliefs: Floats
) -> int:
    """Add points in turn for beliefs that sum to 1, and return how many there was room for."""
    for index in range(len(cells)):
        if add_point(model, proof, pools, cells[index], beliefs[index], 1.0) == NONE:
            return index
    return len(cells)


@inlined
def advance(belief: Floats, passed: Floats, after: Floats) -> float:
    """Put the unnormalised belief that follows an edge in `after`, and return its sum."""
    total = 0.0
    for m in range(len(belief)):
        share = belief[m] * passed[m]
        after[m] = share if share > NEGLIGIBLE else 0.0
        total += after[m]
    return total


@inlined
def cover_worth(proof: Proof, cover: int) -> float:
    first, worth = proof.covers[cover]["first_term"], 0.0
    for term in range(first, first + proof.covers[cover]["size"]):
        worth += proof.terms[term]["weight"] * proof.points[proof.terms[term]["point"]]["regret"]
    return worth


@inlined
def recall(proof: Proof, cover: int, scratch: Scratch) -> int:
    """Load a cover as the scratch packing, and return its size."""
    first, size = proof.covers[cover]["first_term"], proof.covers[cover]["size"]
    for i in range(size):
        term = proof.terms[first + i]
        scratch.whole[SLOT, i] = proof.points[term["point"]]["slot"]
        scratch.reals[WEIGHT, i] = term["weight"]
    return size  # type: ignore[no-any-return]


@pasted
def _store(
    proof: Proof, pools: Records, index: int, cell: int, size: int, scratch: Scratch
) -> bool:
    cover = proof.covers[index]
    if size > cover["capacity"]:
        capacity = min(size + size // 2 + 2, proof.belief.shape[1])
        first = take(pools, TERMS, capacity)
        if first == NONE:
            return False
        cover["first_term"], cover["capacity"] = first, capacity
    cover["size"], offset = size, proof.hull.shelf[cell]["offset"]
    for i in range(size):
        term = proof.terms[cover["first_term"] + i]
        term["point"] = proof.hull.owner[offset + scratch.whole[SLOT, i]]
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
    """Look for better covers for an action's successors, until its regret is `enough`."""
    state, point, claim = control[0], proof.points[index], proof.claims[index, action]
    cell, count = point["cell"], link_count(model, point["cell"], action)
    if claim["first_cover"] == NONE:
        claim["first_cover"] = take(pools, COVERS, count)
        if claim["first_cover"] == NONE:
            return
        for link in range(count):
            cover = proof.covers[claim["first_cover"] + link]
            cover["size"] = cover["capacity"] = cover["first_term"] = cover["tight"] = 0
    first_edge, objective = (
        model.first_edge[model.choice[cell, action]],
        proof.belief.shape[1] + PROVED,
    )
    slack = PACKING_SLACK * state["threshold"] / point["mass"]
    for link in range(count):
        number, after = claim["first_cover"] + link, successor(model, cell, first_edge + link)
        points = proof.hull.shelf[after]["count"]
        if (
            points == 0
            or claim["regret"] >= enough
            or proof.covers[number]["tight"] == state["sweep"]
        ):
            continue
        if (
            advance(proof.belief[index], model.passed[first_edge + link], scratch.reals[BELIEF])
            == 0
        ):
            continue
        worth = cover_worth(proof, number)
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
    first by summing its covers again and then, in a sweep's laps 0 and 1, by repacking them.
    """
    state, point, claims = control[0], proof.points[index], proof.claims[index]
    summed = (state["sweep"] << 32) + 2 * lap
    renewed, enough = summed + (lap <= 1), np.inf
    while True:
        action = 0
        for other in range(1, len(claims)):
            if claims[other]["regret"] < claims[action]["regret"]:
                action = other
        claim, count = claims[action], link_count(model, point["cell"], action)
        if claim["stamp"] >= renewed or count == 0:
            break
        if claim["stamp"] == summed:
            _repack(model, proof, pools, control, index, action, enough, scratch)
            lead = CLEAR_LEAD * max(0.0, point["aim"] - claim["regret"])
            enough = min(enough, claim["regret"] + lead)
        claim["stamp"], regret = max(summed, claim["stamp"] + 1), claim["cost"]
        for link in range(0 if claim["first_cover"] == NONE else count):
            regret += cover_worth(proof, claim["first_cover"] + link)
        claim["regret"] = regret

    proved, gain = claim["regret"] * (1 - state["regret_margin"]), 0.0
    if proved > max(point["regret"], SMALLEST):
        gain, point["regret"] = proved - point["regret"], proved
        rows_of(proof.hull, point["cell"])[proof.belief.shape[1] + PROVED, point["slot"]] = proved
    return gain


@entry
def raise_regrets(
    model: Unrolled, proof: Proof, pools: Records, control: Records, scratch: Scratch
) -> None:
    """Back up the regrets at the points of this sweep, the last reached first.

    Gains go round the cycles of an infinite horizon in further laps that keep the covers.
    """
    state, best_gain = control[0], 0.0
    for lap in range(1, 2**30):
        gain = 0.0
        for visit in range(state["visits"] - 1, -1, -1):
            if state["stop"]:
                return
            index = proof.order[visit]
            mass = proof.points[index]["mass"]
            gain += mass * back_up(model, proof, pools, control, index, lap, scratch)
        best_gain = max(best_gain, gain)
        if not state["endless"] or gain <= FADED * best_gain:
            return
