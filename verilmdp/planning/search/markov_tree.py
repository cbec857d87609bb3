"""Branch and bound over Markov policies, one layer at a time.

Once the actions of the first layers are fixed, so is the probability of each context and state in
the next. The rest loses at least what a history-dependent policy would lose from there, which the
search's points bound. That bound is a sum over states, so a layer's actions run like an odometer.
"""

from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.packing import pack
from verilmdp.planning.search.policies import link_count
from verilmdp.planning.search.qmdp import successor
from verilmdp.planning.search.regrets import NEGLIGIBLE, advance
from verilmdp.planning.search.tables import (
    BELIEF,
    NONE,
    PROVED,
    Records,
    Scratch,
    Unrolled,
    VectorSets,
)
from verilmdp.planning.search.vector_sets import rows_of
from verilmdp.runtime.compilation import entry, inlined, kernel

PASS = np.dtype(
    [
        ("cutoff", np.float64),  # branches with at least this regret are left out
        ("tolerance", np.float64),  # a policy found brings the cutoff this far below its regret
        ("slack", np.float64),  # what a packing may leave unproved, for each unit of mass
        ("least_left_out", np.float64),
        ("best", np.float64),  # the regret of the best policy found
        ("deepest", np.int64),  # how many layers of `best_action` are set
        ("branches", np.int64),
        ("most_branches", np.int64),
        ("packings", np.int64),
        ("stride", np.int64),  # one branch in so many is sampled
        ("samples", np.int64),
        ("sampled_branches", np.int64),
    ]
)


class Path(NamedTuple):
    """The branch being explored. A layer's step-states are delimited by `first_step_state`."""

    first_step_state: Indices
    occupancy: Floats  # [step_state, context]
    regret: Floats  # [step_state, action] a bound, from here on
    ranked: Indices  # [step_state, rank] actions by regret, ended by NONE
    rank: Indices  # [step_state] of the action taken
    spent: Floats  # [layer] the Bellman gaps of the layers before
    bound: Floats  # [layer] with the best-ranked actions
    best_action: Indices  # [step_state]


class Memo(NamedTuple):
    """Branches differ in few step-states, so beliefs recur. A row holds the last of its hash."""

    step_state: Indices
    belief: Floats
    regret: Floats  # [row, action], then the belief's own bound; the first is negative until known
    sample_step_state: Indices
    sample_belief: Floats


@kernel
def _packed(hull: VectorSets, step_state: int, state: Records, scratch: Scratch) -> float:
    """The regret that the step-state's points prove for the BELIEF row."""
    count, matrix = hull.vector_set[step_state]["count"], rows_of(hull, step_state)
    if count == 0:
        return 0.0
    state[0]["packings"] += 1
    contexts = scratch.contexts
    return pack(matrix, count, contexts + PROVED, 0, state[0]["slack"], 1e-12, scratch)[1]


@kernel
def _recall(
    hull: VectorSets, memo: Memo, step_state: int, belief: Floats, state: Records, scratch: Scratch
) -> int:
    """The memo's row for a belief, with at least its own bound filled in."""
    key = step_state + 0.0
    for m in range(len(belief)):
        key += belief[m] * (1 + 0.37 * m)
    bits = np.float64(key).view(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    row = np.int64((bits >> np.uint64(32)) % np.uint64(len(memo.step_state)))
    is_known = memo.step_state[row] == step_state
    for m in range(len(belief)):
        is_known &= memo.belief[row, m] == belief[m]
    if not is_known:
        for m in range(len(belief)):
            memo.belief[row, m] = belief[m]
            scratch.reals[BELIEF, m] = belief[m] if belief[m] > NEGLIGIBLE else 0.0
        memo.step_state[row], memo.regret[row, 0] = step_state, -1.0
        memo.regret[row, -1] = _packed(hull, step_state, state, scratch)
    return int(row)


@kernel
def _rank_actions(
    model: Unrolled,
    hull: VectorSets,
    path: Path,
    memo: Memo,
    step_state: int,
    state: Records,
    scratch: Scratch,
) -> float:
    """Bound and order the step-state's actions, and return the least bound."""
    belief, actions = path.occupancy[step_state], model.choice.shape[1]
    regrets = memo.regret[_recall(hull, memo, step_state, belief, state, scratch)]
    is_new, count = regrets[0] < 0, 0
    for action in range(actions):
        choice = model.choice[step_state, action]
        is_distinct = choice != NONE
        for other in range(action):
            is_distinct &= model.choice[step_state, other] != choice
        if is_new:
            regrets[action] = np.inf
        if not is_distinct:
            continue
        if is_new:
            regret = 0.0
            for m in range(len(belief)):
                regret += belief[m] * model.bellman_gap[step_state, action, m]
            for edge in range(
                model.first_edge[choice],
                model.first_edge[choice] + link_count(model, step_state, action),
            ):
                if (
                    regret < state[0]["cutoff"]
                    and advance(belief, model.discounted[edge], scratch.reals[BELIEF]) > 0
                ):
                    regret += _packed(hull, successor(model, step_state, edge), state, scratch)
            regrets[action] = max(regret, regrets[-1])
        path.regret[step_state, action], at = regrets[action], count
        while at > 0 and regrets[path.ranked[step_state, at - 1]] > regrets[action]:
            path.ranked[step_state, at] = path.ranked[step_state, at - 1]
            at -= 1
        path.ranked[step_state, at] = action
        count += 1
    path.ranked[step_state, count] = NONE
    return regrets[path.ranked[step_state, 0]]  # type: ignore[no-any-return]


@kernel
def _bound_layer(
    model: Unrolled,
    hull: VectorSets,
    path: Path,
    memo: Memo,
    layer: int,
    state: Records,
    scratch: Scratch,
) -> float:
    """A bound on all policies that begin as the path does; cut short once it passes the cutoff."""
    begin, end, bound = (
        path.first_step_state[layer],
        path.first_step_state[layer + 1],
        path.spent[layer],
    )
    for step_state in range(begin, end):
        mass = 0.0
        for m in range(path.occupancy.shape[1]):
            mass += path.occupancy[step_state, m]
        # A step-state that is never reached needs no choice.
        path.rank[step_state], path.ranked[step_state, 0], path.regret[step_state, -1] = (
            0,
            NONE,
            -1.0,
        )
        if mass > 0:
            known = memo.regret[
                _recall(hull, memo, step_state, path.occupancy[step_state], state, scratch)
            ]
            least = np.inf
            for action in range(len(known) - 1):
                least = min(least, known[action])
            path.regret[step_state, -1] = known[-1] if known[0] < 0 else least
            bound += path.regret[step_state, -1]
    for step_state in range(begin, end):
        if path.regret[step_state, -1] >= 0 and bound < state[0]["cutoff"]:
            bound += (
                _rank_actions(model, hull, path, memo, step_state, state, scratch)
                - path.regret[step_state, -1]
            )
    return bound  # type: ignore[no-any-return]


@kernel
def _move_on(model: Unrolled, path: Path, layer: int) -> None:
    """Take the layer's current actions: set the loss so far and the next layer's occupancy."""
    contexts, spent = path.occupancy.shape[1], path.spent[layer]
    for step_state in range(path.first_step_state[layer + 1], path.first_step_state[layer + 2]):
        for m in range(contexts):
            path.occupancy[step_state, m] = 0.0
    for step_state in range(path.first_step_state[layer], path.first_step_state[layer + 1]):
        action, belief = path.ranked[step_state, path.rank[step_state]], path.occupancy[step_state]
        if action == NONE:
            continue
        for m in range(contexts):
            spent += belief[m] * model.bellman_gap[step_state, action, m]
        first_edge = model.first_edge[model.choice[step_state, action]]
        for edge in range(first_edge, first_edge + link_count(model, step_state, action)):
            after = path.occupancy[successor(model, step_state, edge)]
            for m in range(contexts):
                after[m] += belief[m] * model.discounted[edge, m]
    path.spent[layer + 1] = spent


@inlined
def _extra(path: Path, step_state: int, rank: int) -> float:
    """How much the action of this rank adds to the bound, over the best."""
    if rank == 0:
        return 0.0
    return float(
        path.regret[step_state, path.ranked[step_state, rank]]
        - path.regret[step_state, path.ranked[step_state, 0]]
    )


@kernel
def _next_actions(path: Path, layer: int, state: Records) -> bool:
    """Turn the layer's odometer to the next actions that stay below the cutoff, if any do."""
    begin, end, this = path.first_step_state[layer], path.first_step_state[layer + 1], state[0]
    bound = path.bound[layer]
    for step_state in range(begin, end):
        bound += _extra(path, step_state, path.rank[step_state])
    for step_state in range(end - 1, begin - 1, -1):
        rank = path.rank[step_state]
        bound -= _extra(path, step_state, rank)
        if path.ranked[step_state, rank] != NONE and path.ranked[step_state, rank + 1] != NONE:
            turned = bound + _extra(path, step_state, rank + 1)
            if turned < this["cutoff"]:
                path.rank[step_state] = rank + 1
                return True
            this["least_left_out"] = min(this["least_left_out"], turned)
        path.rank[step_state] = 0
    return False


@kernel
def _sample(path: Path, memo: Memo, layer: int, state: Records) -> None:
    begin, end, at = (
        path.first_step_state[layer],
        path.first_step_state[layer + 1],
        state[0]["samples"],
    )
    if state[0]["branches"] % state[0]["stride"] == 0 and at + end - begin <= len(
        memo.sample_step_state
    ):
        for step_state in range(begin, end):
            memo.sample_step_state[at + step_state - begin] = step_state
            for m in range(path.occupancy.shape[1]):
                memo.sample_belief[at + step_state - begin, m] = path.occupancy[step_state, m]
        state[0]["samples"] += end - begin
        state[0]["sampled_branches"] += 1


@entry
def explore(
    model: Unrolled,
    hull: VectorSets,
    path: Path,
    memo: Memo,
    state: Records,
    control: Records,
    scratch: Scratch,
) -> bool:
    """Visit every branch below the cutoff, depth first. False if stopped or out of branches."""
    layers, layer, this = len(path.bound), 0, state[0]
    while not control[0]["stop"] and this["branches"] < this["most_branches"]:
        this["branches"] += 1
        _sample(path, memo, layer, state)
        path.bound[layer] = bound = _bound_layer(model, hull, path, memo, layer, state, scratch)
        is_alive = bound < this["cutoff"]
        if not is_alive:
            this["least_left_out"] = min(this["least_left_out"], bound)
        elif layer >= this["deepest"] or (layer == layers - 1 and bound < this["best"]):
            this["deepest"] = layer + 1
            for step_state in range(path.first_step_state[layer + 1]):
                path.best_action[step_state] = path.ranked[step_state, path.rank[step_state]]
        if is_alive and layer == layers - 1:
            # Nothing follows the last layer, so its bound is the regret of a whole policy.
            this["best"] = min(this["best"], bound)
            this["cutoff"] = min(this["cutoff"], bound - this["tolerance"])
            is_alive = False
        while not is_alive:
            layer -= 1
            if layer < 0:
                return True
            is_alive = _next_actions(path, layer, state)
        _move_on(model, path, layer)
        layer += 1
    return False
