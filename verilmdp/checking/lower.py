"""The lower bound: the policy earns at least the claimed values.

If no node claims more than its reward plus the discounted claims of its successors, then by
induction (or contraction, for an infinite horizon) no node claims more than it earns. With
neither a horizon nor a discount, the room left for rounding takes the place of the contraction.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import fsum

import numpy as np

from verilmdp.checking.common import EDGES_AT_ONCE, next_layers, require, require_numbers
from verilmdp.conventions.factored_links import FactoredLinks
from verilmdp.conventions.rounding import LARGEST, down, shares
from verilmdp.model.errors import CertificateError
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy


def _fitted_batches(
    model: LMDP, policy: Policy
) -> Iterator[tuple[slice, Indices, Indices, Indices, Indices]]:
    """Require a complete policy for the model, some nodes at a time.

    Yields the nodes and their choices, and for all their edges in turn the node within the batch,
    the edge, and the next node. After the last step, that is the number of nodes plus the state.
    """
    edges, nodes = model.edges, len(policy)
    for name, theirs, ours in (
        ("states", policy.states, model.states),
        ("actions", policy.actions, model.actions),
        ("observations", policy.observations, edges.observations),
    ):
        if theirs != ours:
            raise CertificateError(f"it is for a model with other {name}")
    policy.require_well_formed()
    require(policy.layer < len(model.schedule), "node {} lies past the horizon")
    if isinstance(policy, FactoredPolicy):
        _require_one_reading(model, policy)
    first = policy.state[policy.entry]
    if not np.array_equal(np.unique(first), edges.opening):
        raise CertificateError("the policy needs an entry for each state that can come first")
    require(np.diff(first) >= 0, "the entries are out of the states' order after {}")
    require(policy.layer[policy.entry] == 0, "entry {} is not a node of the first step")
    choice = model.menu[model.schedule[policy.layer], policy.state, policy.action]
    require(choice >= 0, "node {} takes an action that is not available")

    following, size = next_layers(model, policy.layer), EDGES_AT_ONCE // edges.widest + 1
    rule = (
        FactoredLinks(model, policy, choice, following)
        if isinstance(policy, FactoredPolicy)
        else None
    )
    for begin in range(0, nodes, size):
        batch = slice(begin, begin + size)
        owner, edge = edges.of(choice[batch])
        if rule:
            successor = rule.successors(begin + owner, edge)
            require(successor >= 0, "the policy lacks a step-state that it can reach")
        else:
            successor = _listed_successors(
                model, policy, batch, following[batch][owner], owner, edge
            )
        yield batch, choice[batch], owner, edge, successor


def _require_one_reading(model: LMDP, policy: FactoredPolicy) -> None:
    """Otherwise a run might take another node than the proof does."""
    layer, state = policy.layer[:: policy.memories], policy.state[:: policy.memories]
    require(np.bincount(layer * len(model.states) + state) <= 1, "the policy repeats a step-state")
    if policy.horizon != model.criterion.horizon:
        raise CertificateError("the policy is for another horizon")


def _listed_successors(
    model: LMDP, policy: Policy, batch: slice, following: Indices, owner: Indices, edge: Indices
) -> Indices:
    edges, offsets = model.edges, policy.first_link[batch.start : batch.stop + 1]
    links, target = slice(offsets[0], offsets[-1]), edges.target[edge]
    linked, after = following < len(model.schedule), policy.link_node[links]
    require(
        np.diff(offsets) == np.bincount(owner[linked], minlength=len(offsets) - 1),
        "node {} does not have one link for each observation that can follow",
        first=batch.start,
    )
    require(
        (policy.link_observation[links] == edges.observation[edge[linked]])
        & (policy.state[after] == target[linked])
        & (policy.layer[after] == following[linked]),
        "link {} does not lead to the next step in the state observed",
        first=links.start,
    )
    successor = len(policy) + target
    successor[linked] = after
    return successor


def check_values(model: LMDP, policy: Policy, values: Floats) -> Floats:
    """[context] the least that the policy earns."""
    edges, share = model.edges, shares(model).value
    require_numbers("values", values, (len(model.contexts), len(policy)))
    # After the last step, the terminal rewards stand where the successors' claims would.
    claims = down(np.hstack([values, edges.terminal]), share)
    rewards, failure = down(edges.reward, share), "node {} claims too much in context {!r}"
    for batch, choice, owner, edge, successor in _fitted_batches(model, policy):
        for context, label in enumerate(model.contexts):
            later = edges.discounted[context][edge] * claims[context][successor]
            earned = rewards[context][choice] + sums(owner, later, len(choice))
            holds = values[context][batch] <= earned
            if model.criterion.is_undiscounted_total:
                is_possible = edges.probability[context][edge] > 0
                least = np.full(len(choice), np.inf)
                np.minimum.at(least, owner[is_possible], values[context][successor[is_possible]])
                own, may_stay = values[context][batch], edges.reward[context][choice] >= 0
                if model.criterion.must_end:
                    may_stay &= policy.state[batch] == len(model.states) - 1
                holds |= may_stay & (own <= 0) & (own <= least)
                # A claim of -LARGEST is none, so nothing may rest on it.
                holds = (holds & (least > -LARGEST)) | (own == -LARGEST)
            require(holds, failure, label, first=batch.start)
    probabilities = np.array([float(probability) for probability in policy.entry_chances()])
    terms = edges.initial[:, policy.state[policy.entry]] * probabilities * claims[:, policy.entry]
    if model.criterion.is_undiscounted_total:
        can_start = edges.initial[:, policy.state[policy.entry]] > 0
        terms[can_start & (values[:, policy.entry] == -LARGEST)] = -np.inf
    return np.array([fsum(row) for row in terms.tolist()])


def check_policy(model: LMDP, policy: Policy) -> Indices:
    """Require a complete policy for the model, and return the edge of each link."""
    batches = _fitted_batches(model, policy)
    return np.concatenate([edge[after < len(policy)] for *_, edge, after in batches])


def policy_value_bounds(
    model: LMDP, policy: Policy, least: Floats, most: Floats
) -> tuple[Floats, Floats]:
    """[context] bounds on what the policy earns, from those claimed for each [context, node].

    The upper bound is the lower one for negated rewards.
    """
    upper = -check_values(replace(model, edges=model.edges.negated()), policy, -most)
    return check_values(model, policy, least), upper
