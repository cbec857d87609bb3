"""What passive adaptive management earns (Walters and Hilborn, 1978).

At each step the passive manager averages the contexts by the posterior, solves that MDP as if it
were true for ever, and takes its best action. So it learns, but never acts in order to learn.

Its value is the QMDP value less its expected Bellman gaps. If its histories are few they are all
followed. Otherwise they are sampled, and the MDP is solved only for some beliefs: each action is
then the best for the exact posterior, given the next values for the nearest of those beliefs.
"""

import math

import numpy as np

from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.planning.results import Baseline
from verilmdp.planning.search.context_mdps import ContextMdps
from verilmdp.planning.search.particles import advance_particles, look_ahead, start_particles
from verilmdp.planning.search.sampled_beliefs import SampledBeliefs, nearest
from verilmdp.runtime.deadline import Deadline

# Nanoseconds for the mean models, and as many for the episodes. A large model gets the second
# amount to reach the usual count.
WORK, MORE_WORK = 1.5e8, 1e9
# The least, the usual and the largest count.
PLANS, EPISODES = (3, 12, 128), (100, 1000, 4000)
ENUMERATED_NUMBERS = 1 << 18
SETTLED = 1e-5
"""An episode ends once its discount, times the probability of all contexts but one, is less."""


def passive_value(mdps: ContextMdps, known: float, deadline: Deadline) -> Baseline | None:
    """`known` is the QMDP value. None if the time runs out."""
    edges = mdps.lmdp.edges
    each = 1e5 + edges.discounted.size + 3 * mdps.passes * mdps.pass_work / (len(edges.weights) + 2)
    is_finite = mdps.lmdp.criterion.horizon or np.count_nonzero(edges.weights) == 1
    if is_finite and (regret := _enumerated(mdps, int(WORK / each), deadline)) is not None:
        return Baseline(known - regret, "solver")
    if not deadline.seconds_left():
        return None
    anchors = SampledBeliefs(mdps).first(_affordable(each, *PLANS))
    values = _mean_values(mdps, anchors, deadline)
    if values is None or (regrets := _sampled(mdps, anchors, values, deadline)) is None:
        return None
    error = float(regrets.std(ddof=1)) / math.sqrt(len(regrets))
    return Baseline(known - float(regrets.mean()), "statistical", error, len(regrets), len(anchors))


def _affordable(each: float, least: int, usual: int, most: int) -> int:
    return int(max(least, min(usual, MORE_WORK / each), min(most, WORK / each)))


def _mean_values(mdps: ContextMdps, beliefs: Floats, deadline: Deadline) -> Floats | None:
    values = [mdps.mean_model(belief).qmdp[:, 0] for belief in beliefs if deadline.seconds_left()]
    return np.array(values) if len(values) == len(beliefs) else None


def _act(
    mdps: ContextMdps, step_state: Indices, belief: Floats, values: Floats, row: Indices
) -> tuple[Indices, Floats]:
    """The actions, and their expected Bellman gaps."""
    action = np.zeros_like(step_state)
    look_ahead(mdps.model, step_state, belief, values, row, action)
    return action, np.vecdot(belief, mdps.model.bellman_gap[step_state, action])


def _enumerated(mdps: ContextMdps, plans: int, deadline: Deadline) -> float | None:
    model, edges, regret = mdps.model, mdps.lmdp.edges, 0.0
    step_state = np.arange(len(edges.opening))
    joint = edges.initial.T[edges.opening] * edges.weights
    for steps_left in reversed(range(int(mdps.steps))):
        # Where one context is left, the manager acts at best.
        is_open = np.count_nonzero(joint, axis=1) > 1
        if not is_open.any():
            break
        step_state, mass = step_state[is_open], joint[is_open].sum(axis=1)
        belief = joint[is_open] / mass[:, None]
        _, example, row = np.unique(belief.round(13), True, True, axis=0)
        plans -= len(example)
        if plans < 0 or (values := _mean_values(mdps, belief[example], deadline)) is None:
            return None
        _, first, history = np.unique(step_state * len(example) + row, True, True)
        step_state, belief, mass = step_state[first], belief[first], sums(history, mass, len(first))
        action, gaps = _act(mdps, step_state, belief, values, row[first])
        regret += float(mass @ gaps)
        if steps_left:
            if belief.size * edges.widest > ENUMERATED_NUMBERS:
                return None
            owner, edge = edges.of(model.choice[step_state, action])
            joint = (mass[:, None] * belief)[owner] * model.discounted[edge]
            step_state = model.step_state_at[model.next_row[step_state[owner]] + edges.target[edge]]
    return regret


def _sampled(
    mdps: ContextMdps, anchors: Floats, values: Floats, deadline: Deadline
) -> Floats | None:
    """[episode] its discounted Bellman gaps, each averaged over the posterior."""
    lmdp, random = mdps.lmdp, np.random.default_rng(1)
    discount, weight = float(lmdp.criterion.discount), 1.0
    each_step = mdps.pass_work / len(mdps.model.choice) + anchors.size / 2 + 100
    length = lmdp.criterion.horizon or min(5 * mdps.steps, 1000)
    episode = np.arange(_affordable(each_step * length, *EPISODES))
    (step_state, belief), regrets = (
        start_particles(lmdp, len(episode), random),
        np.zeros(len(episode)),
    )
    for _ in range(lmdp.criterion.horizon or 2**62):
        is_open = weight * (1 - belief.max(axis=1)) > SETTLED
        episode, step_state, belief = episode[is_open], step_state[is_open], belief[is_open]
        if not len(episode):
            break
        if not deadline.seconds_left():
            return None
        action, gaps = _act(mdps, step_state, belief, values, nearest(belief, anchors))
        regrets[episode] += weight * gaps
        advance_particles(
            mdps.model, step_state, belief, action, discount * random.random(len(episode))
        )
        weight *= discount
    return regrets
