"""Simulate episodes, and back up the policy at their beliefs, from the last to the first."""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.policies import back_up_policy, best_node
from verilmdp.planning.search.qmdp import successor
from verilmdp.planning.search.tables import GAPS, NONE, Plans, Records, Scratch, Unrolled
from verilmdp.planning.search.tree import expected_gap
from verilmdp.runtime.compilation import entry, inlined

# Positions in an episode's `draws` for a step: who chooses, a random action, and the outcome.
CHOOSER, ACTION, OUTCOME = range(3)
EXPLORATION = 0.15
"""The share of actions that are random."""


@inlined
def _informed_action(model: Unrolled, step_state: int, context: int, draw: float) -> int:
    """The best in this context; or if that is NONE, the first available from a random one on."""
    actions, best, least = model.choice.shape[1], NONE, np.inf
    for shift in range(actions):
        action = (int(draw * actions) + shift) % actions
        if model.choice[step_state, action] != NONE:
            gap = 0.0 if context == NONE else model.bellman_gap[step_state, action, context]
            if gap < least:
                best, least = action, gap
    return best


@entry
def run_episodes(
    model: Unrolled,
    plans: Plans,
    pools: Records,
    control: Records,
    starts: Floats,
    episodes: Indices,
    draws: Floats,
    tolerance: float,
    path: Indices,
    beliefs: Floats,
    scratch: Scratch,
) -> tuple[int, int]:
    """Each of the `episodes` is a start, a context, and the step from which it is told that.

    An episode ends where its discounted regret is below the tolerance. Returns the number of
    backups, and the sum of the sizes of the vector sets that they were for.
    """
    _, actions, contexts = model.bellman_gap.shape
    steps = vectors = 0
    for episode in range(len(episodes)):
        step_state, context, told_from = (
            episodes[episode, 0],
            episodes[episode, 1],
            episodes[episode, 2],
        )
        for m in range(contexts):
            beliefs[0, m] = starts[step_state, m]
        depth, weight = 0, 1.0
        while depth < draws.shape[1] and step_state < len(model.choice):
            node, regret = best_node(plans.alpha_vectors, step_state, beliefs[depth], scratch)
            if weight * regret <= tolerance:
                break
            draw, action = draws[episode, depth], plans.nodes[node]["action"]
            if draw[CHOOSER] < EXPLORATION or depth >= told_from:
                known = NONE if draw[CHOOSER] < EXPLORATION else context
                action = _informed_action(model, step_state, known, draw[ACTION])
            choice, discount = model.choice[step_state, action], 0.0
            for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                discount += model.discounted[edge, context]
            left, drawn = draw[OUTCOME] * discount, model.first_edge[choice]
            for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                if left >= 0 and model.discounted[edge, context] > 0:
                    left, drawn = left - model.discounted[edge, context], edge
            total = 0.0
            for m in range(contexts):
                total += beliefs[depth, m] * model.discounted[drawn, m]
            path[depth], depth, weight = step_state, depth + 1, weight * discount
            if total < 1e-150:
                break
            for m in range(contexts):
                share = beliefs[depth - 1, m] * model.discounted[drawn, m] * (1 / total)
                beliefs[depth, m] = share if share > 1e-150 else 0.0
            step_state = successor(model, step_state, drawn)
        steps += depth
        for at in range(depth - 1, -1, -1):
            vectors += plans.alpha_vectors.vector_set[path[at]]["count"]
            for action in range(actions):
                scratch.reals[GAPS, action] = expected_gap(model, path[at], action, beliefs[at])
            back_up_policy(model, plans, pools, control, path[at], beliefs[at], tolerance, scratch)
        if control[0]["stop"]:
            break
    return steps, vectors
