"""Compiled loops over a plain MDP: its components, its distances, and value iteration."""

from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.runtime.compilation import entry, inlined

NONE = -1
MOST_SWEEPS, MOST_REPAIRS, REPAIRS_PER_DOUBLING = 100, 3000, 40


class Mdp(NamedTuple):
    """An action's weights may sum to less than 1. The rest then ends the episode."""

    first_action: Indices
    """[node + 1]"""
    first_edge: Indices
    """[action + 1]"""
    target: Indices
    weight: Floats
    reward: Floats
    exits: Flags
    """[action] whether it can end the episode."""


@entry
def number_components(mdp: Mdp, is_allowed: Flags, component: Indices, work: Indices) -> None:
    """Tarjan's strongly connected components, with the sinks first. `work` has 6 rows."""
    index, low, stack, path, action, edge = work[0], work[1], work[2], work[3], work[4], work[5]
    for node in range(len(component)):
        index[node] = component[node] = NONE
    count = top = found = 0
    for root in range(len(component)):
        if index[root] != NONE:
            continue
        depth, path[0] = 0, root
        while depth >= 0:
            node = path[depth]
            if index[node] == NONE:
                index[node] = low[node] = count
                action[node], edge[node] = mdp.first_action[node], 0
                stack[top], top, count = node, top + 1, count + 1
            taken = action[node]
            if taken < mdp.first_action[node + 1]:
                at = mdp.first_edge[taken] + edge[node]
                if not is_allowed[taken] or at == mdp.first_edge[taken + 1]:
                    action[node], edge[node] = taken + 1, 0
                elif index[mdp.target[at]] == NONE:
                    depth += 1
                    path[depth] = mdp.target[at]
                else:
                    edge[node] += 1
                    if component[mdp.target[at]] == NONE:
                        low[node] = min(low[node], low[mdp.target[at]])
                continue
            depth -= 1
            if low[node] == index[node]:
                while component[node] == NONE:
                    top -= 1
                    component[stack[top]] = found
                found += 1


@entry
def forbid_leaving(mdp: Mdp, is_allowed: Flags, group: Indices) -> int:
    """Forbid the actions that can lead to another group, and count them."""
    count = 0
    for node in range(len(group)):
        for action in range(mdp.first_action[node], mdp.first_action[node + 1]):
            for edge in range(mdp.first_edge[action], mdp.first_edge[action + 1]):
                if is_allowed[action] and group[mdp.target[edge]] != group[node]:
                    is_allowed[action], count = False, count + 1
    return count


@entry
def measure_distances(
    mdp: Mdp, is_allowed: Flags, owner: Indices, work: Indices, earlier: Indices
) -> None:
    """The fewest steps to an exit, and the first of them, in the first 2 of 4 rows of `work`."""
    distance, first_step, queue, last = work[0], work[1], work[2], work[3]
    for node in range(len(distance)):
        distance[node] = first_step[node] = last[node] = NONE
    count = 0
    for action in range(len(owner)):
        if not is_allowed[action]:
            continue
        for edge in range(mdp.first_edge[action], mdp.first_edge[action + 1]):
            earlier[edge, 0], earlier[edge, 1] = last[mdp.target[edge]], action
            last[mdp.target[edge]] = edge
        if mdp.exits[action] and distance[owner[action]] == NONE:
            distance[owner[action]], first_step[owner[action]] = 0, action
            queue[count], count = owner[action], count + 1
    done = 0
    while done < count:
        edge = last[queue[done]]
        while edge != NONE:
            node = owner[earlier[edge, 1]]
            if distance[node] == NONE:
                distance[node], first_step[node] = distance[queue[done]] + 1, earlier[edge, 1]
                queue[count], count = node, count + 1
            edge = earlier[edge, 0]
        done += 1


@entry
def mark_reached(
    first_arc: Indices,
    edge: Indices,
    after: Indices,
    probability: Floats,
    is_reached: Flags,
    queue: Indices,
) -> None:
    """[context, node] all that the marked ones lead to, by arcs whose edge the context allows."""
    for context in range(len(is_reached)):
        count = done = 0
        for node in range(len(queue)):
            if is_reached[context, node]:
                queue[count], count = node, count + 1
        while done < count:
            for arc in range(first_arc[queue[done]], first_arc[queue[done] + 1]):
                if probability[context, edge[arc]] > 0 and not is_reached[context, after[arc]]:
                    is_reached[context, after[arc]] = True
                    queue[count], count = after[arc], count + 1
            done += 1


@inlined
def _best(
    mdp: Mdp, is_allowed: Flags, node: int, value: Floats, margin: float, tiny: float
) -> float:
    """What the best action earns, with each term moved up."""
    most = -np.inf
    for action in range(mdp.first_action[node], mdp.first_action[node + 1]):
        if is_allowed[action]:
            earned = mdp.reward[action]
            if mdp.first_edge[action] < mdp.first_edge[action + 1]:
                earned += abs(earned) * margin + tiny
            for edge in range(mdp.first_edge[action], mdp.first_edge[action + 1]):
                later = value[mdp.target[edge]]
                earned += mdp.weight[edge] * (later + abs(later) * margin)
            most = max(most, earned)
    return most


@entry
def iterate_values(
    mdp: Mdp,
    is_allowed: Flags,
    order: Indices,
    first: Indices,
    value: Floats,
    margin: float,
    tiny: float,
    cap: float,
) -> bool:
    """Gauss-Seidel sweeps of one component at a time. False if one of them is too slow."""
    has_settled = True
    for component in range(len(first) - 1):
        is_moving, sweeps = True, 0
        while is_moving and sweeps < (MOST_SWEEPS if has_settled else 3):
            is_moving, sweeps = False, sweeps + 1
            for at in range(first[component], first[component + 1]):
                best = min(_best(mdp, is_allowed, order[at], value, margin, tiny), cap)
                is_moving |= abs(best - value[order[at]]) > 2.0**-50 * abs(best) + tiny
                value[order[at]] = best
        has_settled &= not is_moving
    return has_settled


@entry
def repair_values(
    mdp: Mdp,
    is_allowed: Flags,
    order: Indices,
    first: Indices,
    value: Floats,
    margin: float,
    tiny: float,
    cap: float,
) -> bool:
    """Raise each value that an action beats, ever more boldly. False if that does not end."""
    for component in range(len(first) - 1):
        is_moving, sweeps, spare = True, 0, 2.0
        while is_moving:
            is_moving, sweeps = False, sweeps + 1
            if sweeps > MOST_REPAIRS:
                return False
            if sweeps % REPAIRS_PER_DOUBLING == 0 and spare * margin < 1e-6:
                spare *= 2
            for at in range(first[component], first[component + 1]):
                best = _best(mdp, is_allowed, order[at], value, margin, tiny)
                if min(best, cap) > value[order[at]]:
                    is_moving = True
                    value[order[at]] = min(best + spare * (abs(best) * margin + tiny), cap)
    return True
