"""Separation under an optimal policy and under an exploring one (Assumptions 4.6 and 4.7).

Definition 2.3 starts a policy in every state. Where it has no plan, it follows the usual rule.
Proposition E.13 gives Assumption 4.7 from a policy and a W with curve(W) >= 3 log(L / a), where
a = min_s sum_s' min_m P_m(s_W = s' | s_1 = s). That policy, restarted at step W, then has
W_exp = 2 W and alpha = a / 32.
"""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.diagnostics.separation import as_curve, overlap_curve
from verilmdp.model.indexing import entries_of, offsets
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.policies.completion import Completed, complete

LONGEST_CURVE = 1000
MOST_WORK = 30_000_000
MOST_ACTIONS = 8


class PolicySeparation(NamedTuple):
    curve: list[float]
    """From every state, for as many states as the horizon and the size allow."""
    window: int | None
    """The first at which the curve reaches log(L / epsilon)."""


class Restart(NamedTuple):
    """What Proposition E.13 gives."""

    policy: Policy
    restarts_at: int
    exploring_steps: int
    alpha: float
    action: str | None
    """The action that the policy always takes, unless it is made from a given policy."""


def policy_separation(model: LMDP, policy: Policy, epsilon: float) -> PolicySeparation | None:
    """None if the policy is too large, or some state leads to one with no action."""
    if (completed := _from_every_state(model, policy)) is None:
        return None
    curve, level = _curve(completed), math.log(_contexts(model) / epsilon)
    window = next((steps for steps, value in enumerate(curve, 1) if value >= level), None)
    return PolicySeparation(curve, window)


def restart(model: LMDP, policy: Policy | None) -> Restart | None:
    """From this policy, or else the soonest among those that always take one action."""
    if policy is not None:
        return _restart(_from_every_state(model, policy), None)
    # The proposition is about transitions that do not depend on the step.
    if len(model.menu) == 1:
        criterion = replace(model.criterion, horizon=None, discount=Fraction(1, 2))
        model = replace(model, criterion=criterion, schedule=model.schedule[:1])
    states, found = np.arange(len(model.states)), list[Restart | None]()
    for action, label in enumerate(model.actions[:MOST_ACTIONS]):
        zeros, none = np.zeros_like(states), states[:0]
        nodes = states, zeros + 1, zeros, states, zeros + action, np.append(zeros, 0), none, none
        always = Policy(model.states, model.actions, (), *nodes)
        found.append(_restart(_from_every_state(model, always), label))
    return min(filter(None, found), key=lambda each: each.restarts_at, default=None)


def _contexts(model: LMDP) -> int:
    return sum(weight > 0 for weight in model.weights)


def _from_every_state(model: LMDP, policy: Policy) -> Completed | None:
    edges, is_acting = model.edges, (model.menu >= 0).any(axis=2).all(axis=0)
    size = (len(policy) + len(model.states) * len(model.schedule)) * edges.widest
    if size * _contexts(model) ** 2 > MOST_WORK or not is_acting[edges.target].all():
        return None
    states = np.union1d(np.flatnonzero(is_acting), edges.opening)
    start, initial = (
        dict.fromkeys(states.tolist(), Fraction(1, len(states))),
        np.zeros_like(edges.initial),
    )
    initial[:, states] = 1 / len(states)
    edges = replace(edges, initial=initial, opening=states)
    return complete(replace(model, initial=(start,) * len(model.contexts), edges=edges), policy)


def _curve(completed: Completed) -> list[float]:
    model, work = completed.model, len(completed.edge) * _contexts(completed.model) ** 2 + 20_000
    steps = min(model.criterion.horizon or LONGEST_CURVE, LONGEST_CURVE, 10 * MOST_WORK // work + 1)
    return as_curve(overlap_curve(model, steps, completed.policy))


def _restart(completed: Completed | None, action: str | None) -> Restart | None:
    if completed is None or len(completed.policy.entry) > len(completed.model.edges.opening):
        return None
    model, policy, curve = completed.model, completed.policy, _curve(completed)
    contexts, starts = np.flatnonzero(model.edges.weights), len(policy.entry)
    work = starts * (len(policy) + len(completed.edge)) * len(contexts)
    if curve[-1] < 3 * math.log(len(contexts)) or work > MOST_WORK:
        return None
    from scipy.sparse import csr_array

    links, size = (policy.link_node, policy.first_link), len(policy)
    moves = [
        csr_array((model.edges.probability[m, completed.edge], *links), (size, size)).T
        for m in contexts
    ]
    in_state = csr_array(
        (np.ones(size), (policy.state, np.arange(size))), (len(model.states), size)
    )
    mass = np.zeros((len(contexts), size, starts))
    mass[:, policy.entry, np.arange(starts)] = 1
    for steps, value in enumerate(curve[1 : 10 * MOST_WORK // work + 1], 2):
        mass = np.array([move @ each for move, each in zip(moves, mass, strict=True)])
        if value >= 3 * math.log(len(contexts)):
            shared = float(np.min([in_state @ each for each in mass], axis=0).sum(axis=0).min())
            if shared and value >= 3 * math.log(len(contexts) / shared):
                return Restart(_restarted(policy, steps), steps, 2 * steps, shared / 32, action)
    return None


def _restarted(policy: Policy, step: int) -> Policy:
    """For 2 * step states. At this step it forgets the history, and begins again."""
    entry_of = np.zeros(len(policy.states), np.int64)
    entry_of[policy.state[policy.entry]] = policy.entry
    layers, links, after = [policy.entry], [], []
    for layer in range(2 * step - 2):
        links.append(entries_of(policy.first_link, layers[-1])[1])
        reached = policy.link_node[links[-1]]
        reached = entry_of[policy.state[reached]] if layer == step - 2 else reached
        nodes, position = np.unique(reached, return_inverse=True)
        after.append(position + sum(map(len, layers)))
        layers.append(nodes)
    nodes, layer_of = np.concatenate(layers), np.arange(len(layers)).repeat(list(map(len, layers)))
    return replace(
        policy,
        entry=np.arange(len(policy.entry)),
        layer=layer_of,
        state=policy.state[nodes],
        action=policy.action[nodes],
        first_link=offsets(np.diff(policy.first_link)[nodes] * (layer_of < len(layers) - 1)),
        link_observation=policy.link_observation[np.concatenate(links)],
        link_node=np.concatenate(after),
        learned_horizon=len(layers),
    )
