"""A factored policy in any model that has its labels, without listing its links."""

import numpy as np

from verilmdp.model import limits
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.grouping import Grouping
from verilmdp.model.indexing import Flags, Floats, entries_of
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy

LISTED_LINKS = 1_000_000


def link_count(model: LMDP, policy: Policy) -> int:
    """Roughly, for a factored one."""
    if not isinstance(policy, FactoredPolicy):
        return len(policy.link_node)
    return len(model.reachable[0]) * policy.memories * len(model.edges.target) // len(model.choices)


def is_too_large_to_list(model: LMDP, policy: Policy) -> bool:
    return isinstance(policy, FactoredPolicy) and link_count(model, policy) > LISTED_LINKS


def restated(model: LMDP, policy: FactoredPolicy) -> tuple[FactoredPolicy, Flags]:
    """What the policy does in this model's step-states, and [node] whether it had planned that."""
    follower = policy.follower(model.states, model.actions, model.edges.observations)
    (layer, state), memories, grouping = model.reachable, policy.memories, policy.grouping
    first = follower.stand_in(layer, state)[:, None]
    source = np.where(
        first < len(policy), first - first % memories + np.arange(memories), first
    ).ravel()
    offered = model.menu[model.schedule[layer], state] >= 0
    action, has_action = follower.act(source, offered.repeat(memories, axis=0))

    # An action that stands in for another gets a last partition, with a group for each observation.
    like, step_state = follower.observations_like(follower.seen), np.arange(len(source)) // memories
    single = len(grouping.first_group) - 1
    partition = np.full(offered.shape, single)
    partition[step_state[has_action], action[has_action]] = policy.partition[source[has_action]]
    partition[step_state[~has_action], action[~has_action]] = single
    order, each = like.argsort(kind="stable"), np.arange(len(like))
    bounds = like[order].searchsorted(np.arange(len(policy.observations) + 1))
    listed, member = entries_of(bounds, grouping.observation)
    regrouped = Grouping(
        partition.ravel(),
        np.append(grouping.first_group, len(grouping.group) + len(like)),
        np.append(grouping.group, len(grouping.first_observation) - 1 + each),
        np.append(listed.searchsorted(grouping.first_observation), len(member) + 1 + each),
        np.append(order[member], each),
    )
    sizes = regrouped.sizes(partition[step_state, action])
    limits.require_size("links of the policy in this model", int(sizes.sum()), limits.TABLE_ENTRIES)
    is_kept, next_memory = partition[step_state, action] != single, np.empty(sizes.sum(), np.int64)
    next_memory[is_kept.repeat(sizes)] = policy.next_memory[
        entries_of(policy.first_memory, source[is_kept])[1]
    ]
    others = source[~is_kept]
    next_memory[~is_kept.repeat(sizes)] = follower.memory_after(
        others.repeat(len(like)), np.tile(like, len(others))
    )
    starts = np.array([follower.entries(start)[0][0] for start in model.edges.opening.tolist()])
    fitted = FactoredPolicy.over(
        model, starts % memories * (starts < len(policy)), action, regrouped, next_memory
    )
    is_on_time = follower.layer[source] == np.minimum(fitted.layer, follower.last_layer)
    return fitted, has_action & is_on_time


def with_few_links(model: LMDP, policy: FactoredPolicy, values: Floats) -> FactoredPolicy:
    """Its first memories stand in for those whose [context, node] values are most like theirs."""
    count = max(1, policy.memories * 2 * LISTED_LINKS // link_count(model, policy))
    means = values.reshape(len(values), -1, policy.memories).mean(axis=1).T
    memory_for = np.linalg.norm(means[:, None] - means[:count], axis=2).argmin(axis=1)
    memory_for[:count] = np.arange(len(memory_for))[:count]
    return policy.merged(memory_for)
