"""The best undiscounted total of a plain MDP.

Each end component that pays nothing becomes one node (de Alfaro, 1997). What is left is a
stochastic shortest path problem, for value iteration or, where that is slow, policy iteration.
"""

import math
from typing import NamedTuple

import numpy as np

from verilmdp.model.errors import UndecidedError
from verilmdp.model.indexing import Flags, Floats, Indices, entries_of, offsets, owners, sums
from verilmdp.planning.linear_systems import FACTORED_ENTRIES, ChainSolver
from verilmdp.planning.totals import graph_loops as loops
from verilmdp.planning.totals.graph_loops import NONE, Mdp

MOST_ROUNDS = 500
# A solve leaves so many times the room that the repair insists on.
SPARE_MARGIN = 4


class EndlessCycleError(Exception):
    """A policy can go round these nodes for ever, and gains or loses nothing on average by it."""

    def __init__(self, nodes: list[int]) -> None:
        self.nodes = nodes


class Totals(NamedTuple):
    value: Floats
    """[node] minus infinity where no policy is sure to end the episode or to stay at no cost."""
    is_internal: Flags
    """[action] whether it belongs to an end component that pays nothing."""


def listed(
    nodes: int, owner: Indices, first_edge: Indices, *columns: Indices | Floats | Flags
) -> tuple[Mdp, Indices]:
    """From actions in any order, with the last four fields of `Mdp`. Also each one's old number."""
    order = owner.argsort(kind="stable")
    edge = entries_of(first_edge, order)[1]
    first = offsets(np.bincount(owner, minlength=nodes)), offsets(np.diff(first_edge)[order])
    picked = (each[at] for each, at in zip(columns, (edge, edge, order, order), strict=True))
    return Mdp._make([*first, *picked]), order


def with_exits(
    mdp: Mdp,
    is_kept: Flags,
    node: Indices,
    reward: Floats | float = 0,
    number: Indices | None = None,
) -> Mdp:
    """Some of its actions, and one more that ends the episode at each of these nodes.

    `number` gives each node the new one that it becomes a part of.
    """
    kept, nodes = np.flatnonzero(is_kept), len(mdp.first_action) - 1
    edge, owner = entries_of(mdp.first_edge, kept)[1], owners(mdp.first_action)[kept]
    owner, target = np.append(owner, node), mdp.target[edge]
    if number is not None:
        owner, target, nodes = number[owner], number[target], int(number.max(initial=-1)) + 1
    sizes = np.append(np.diff(mdp.first_edge)[kept], np.zeros_like(node))
    paid = np.append(mdp.reward[kept], np.broadcast_to(reward, len(node)))
    exits = np.append(mdp.exits[kept], node >= 0)
    return listed(nodes, owner, offsets(sizes), target, mdp.weight[edge], paid, exits)[0]


def components(mdp: Mdp, is_allowed: Flags) -> Indices:
    work = np.empty((7, len(mdp.first_action) - 1), np.int64)
    loops.number_components(mdp, is_allowed, work[6], work)
    return work[6].copy()  # type: ignore[no-any-return]


def end_components(mdp: Mdp) -> tuple[Indices, Flags]:
    """The largest that pay nothing: [node] its number, and [action] whether it belongs to one."""
    is_internal = (mdp.reward == 0) & ~mdp.exits
    while loops.forbid_leaving(mdp, is_internal, component := components(mdp, is_internal)):
        pass
    return component, is_internal


def distances(mdp: Mdp, is_allowed: Flags | None = None) -> tuple[Indices, Indices]:
    """[node] the fewest steps to an exit, and the first of them; or NONE."""
    work = np.empty((4, len(mdp.first_action) - 1), np.int64)
    is_allowed = np.ones(len(mdp.exits), bool) if is_allowed is None else is_allowed
    earlier = np.empty((len(mdp.target), 2), np.int64)
    loops.measure_distances(mdp, is_allowed, owners(mdp.first_action), work, earlier)
    return work[0], work[1]


def surely_ending(mdp: Mdp) -> tuple[Flags, Indices, Indices]:
    """The actions that keep an exit sure to be reached, and the `distances` by them."""
    is_allowed, owner = np.ones(len(mdp.exits), bool), owners(mdp.first_action)
    while True:
        distance, first_step = distances(mdp, is_allowed)
        is_allowed &= distance[owner] != NONE
        if not loops.forbid_leaving(mdp, is_allowed, np.minimum(distance, 0)):
            return is_allowed, distance, first_step


def earnings(mdp: Mdp, value: Floats, margin: float = 0, tiny: float = 0) -> Floats:
    """[action] with each term moved up."""
    later = value + np.abs(value.clip(-1e300)) * margin
    reward = mdp.reward + (np.abs(mdp.reward) * margin + tiny) * (np.diff(mdp.first_edge) > 0)
    return reward + sums(owners(mdp.first_edge), mdp.weight * later[mdp.target], len(reward))


def best_actions(mdp: Mdp, earned: Floats) -> Indices:
    """[node] the first that earns most, or NONE."""
    owner, most = owners(mdp.first_action), np.full(len(mdp.first_action) - 1, -np.inf)
    np.maximum.at(most, owner, earned)
    best, found = (
        np.flatnonzero((earned == most[owner]) & (earned > -np.inf)),
        np.full(len(most), NONE),
    )
    found[owner[best[::-1]]] = best[::-1]
    return found


def cycle_from(mdp: Mdp, action: Indices, node: int) -> list[int]:
    """Where [node] these actions lead from a node that they never take to an exit."""
    path: dict[int, int] = {}
    while node not in path:
        path[node], node = len(path), int(mdp.target[mdp.first_edge[action[node]]])
    return [*path][path[node] :]


def best_totals(
    mdp: Mdp,
    staying: Floats | float = -math.inf,
    margin: float = 0,
    tiny: float = 0,
    cap: float = math.inf,
    known: Floats | None = None,
) -> Totals:
    """`staying` is by node: what it is worth to stay for ever in its end component. `known`
    has the values that are settled beforehand, and NaN for the others.

    With a margin, each value is `cap` or at least what any action earns that is not internal, even
    when each term is moved up by that share of its size, and the sum by `tiny`.
    """
    if known is not None:
        is_open, node = np.isnan(known), np.flatnonzero(~np.isnan(known))
        mdp = with_exits(mdp, is_open[owners(mdp.first_action)], node, known[node])
        found = best_totals(mdp, staying, margin, tiny, cap)
        return found._replace(value=np.where(is_open, found.value, known))
    component, is_internal = end_components(mdp)
    staying = np.broadcast_to(staying, len(component))
    idle = np.unique(owners(mdp.first_action)[is_internal])
    idle = idle[staying[idle] > -np.inf]
    merged = (
        with_exits(mdp, ~is_internal, idle, staying[idle], component) if is_internal.any() else mdp
    )
    component = component if is_internal.any() else np.arange(len(component))

    is_allowed, distance, first_step = surely_ending(merged)
    block, order = components(merged, is_allowed), np.flatnonzero(distance != NONE)
    order = order[(block[order] * len(block) + distance[order]).argsort(kind="stable")]
    first, value = offsets(np.bincount(block[order])), np.where(distance == NONE, -np.inf, 0)
    given, wide = (
        (merged, is_allowed, order, first, value),
        (SPARE_MARGIN * margin, SPARE_MARGIN * tiny),
    )
    if not loops.iterate_values(*given, *map(float, (*wide, cap))):
        try:
            _iterate_policies(merged, is_allowed, first_step, value, *wide)
        except EndlessCycleError as error:
            example = np.unique(component, return_index=True)[1]
            raise EndlessCycleError(example[error.nodes].tolist()) from None
        np.minimum(value, cap, out=value)
    if margin and not loops.repair_values(*given, *map(float, (margin, tiny, cap))):
        raise UndecidedError("episodes can last so long that rounding hides their total")
    return Totals(value[component], is_internal)


def _iterate_policies(
    mdp: Mdp, is_allowed: Flags, first_step: Indices, value: Floats, margin: float, tiny: float
) -> None:
    """A policy that ends improves into one that does not only by a cycle that pays."""
    from scipy.sparse import csr_array

    node, solver, error = np.flatnonzero(first_step != NONE), ChainSolver(), np.inf
    moves = csr_array((mdp.weight, mdp.target, mdp.first_edge), (len(mdp.exits), len(value)))

    def never_ending(action: Indices) -> Indices:
        is_taken = np.zeros(len(mdp.exits), bool)
        is_taken[action[node]] = True
        stuck: Indices = node[distances(mdp, is_taken)[0][node] == NONE]
        return stuck

    earned = np.where(is_allowed, earnings(mdp, value, margin, tiny), -np.inf)
    taken, is_new = best_actions(mdp, earned), True
    stuck = never_ending(taken)
    taken[stuck] = first_step[stuck]
    for _ in range(MOST_ROUNDS):
        residual, chain = earned[taken[node]] - value[node], moves[taken[node]][:, node]
        before, error = error, np.abs(residual).max()
        if not is_new and not 2.0**-52 * np.abs(value[node]).max() < error < before / 2:
            return
        matrix = chain.copy if chain.nnz <= FACTORED_ENTRIES else None
        value[node] += solver.solve(chain.dot, residual, 1e-9, matrix)
        earned = np.where(is_allowed, earnings(mdp, value, margin, tiny), -np.inf)
        best = best_actions(mdp, earned)[node]
        size = np.abs(value[node]) + np.abs(mdp.reward[best])
        # Before the solve is accurate, its error would look like a gain.
        noise = 2.0**-49 * size + 4 * np.abs(earned[taken[node]] - value[node]).max()
        gains = earned[best] > earned[taken[node]] + noise
        taken[node[gains]], is_new = best[gains], bool(gains.any())
        if is_new and len(stuck := never_ending(taken)):
            raise EndlessCycleError(cycle_from(mdp, taken, int(stuck[0])))
