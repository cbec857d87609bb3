"""The lower bound: the policy earns at least the claimed values.

If no node claims more than its reward plus the discounted claims of its successors, then by
induction (or contraction, for an infinite horizon) no node claims more than it earns.
"""

from collections.abc import Iterator
from dataclasses import replace
from math import fsum

import numpy as np

from verilmdp.checking.common import EDGES_AT_ONCE, next_layers, require, require_numbers
from verilmdp.conventions.rounding import down, shares
from verilmdp.model.errors import CertificateError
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
    first = policy.state[policy.entry]
    if not np.array_equal(np.unique(first), edges.opening):
        raise CertificateError("the policy needs an entry for each state that can come first")
    require(np.diff(first) >= 0, "the entries are out of the states' order after {}")
    require(policy.layer[policy.entry] == 0, "entry {} is not a node of the first step")

    size = EDGES_AT_ONCE // edges.widest + 1
    for begin in range(0, nodes, size):
        batch, offsets = slice(begin, begin + size), policy.first_link[begin : begin + size + 1]
        layer, links = policy.layer[batch], slice(offsets[0], offsets[-1])
        choice = model.menu[model.schedule[layer], policy.state[batch], policy.action[batch]]
        require(choice >= 0, "node {} takes an action that is not available", first=begin)
        owner, edge = model.edges.of(choice)
        following, target = next_layers(model, layer)[owner], edges.target[edge]
        linked, after = following < len(model.schedule), policy.link_node[links]
        require(
            np.diff(offsets) == np.bincount(owner[linked], minlength=len(choice)),
            "node {} does not have one link for each observation that can follow",
            first=begin,
        )
        require(
            (policy.link_observation[links] == edges.observation[edge[linked]])
            & (policy.state[after] == target[linked])
            & (policy.layer[after] == following[linked]),
            "link {} does not lead to the next step in the state observed",
            first=links.start,
        )
        successor = nodes + target
        successor[linked] = after
        yield batch, choice, owner, edge, successor


def prove_lower(model: LMDP, policy: Policy, values: Floats) -> Floats:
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
            require(values[context][batch] <= earned, failure, label, first=batch.start)
    probabilities = np.array([float(probability) for probability in policy.entry_chances()])
    terms = edges.initial[:, policy.state[policy.entry]] * probabilities * claims[:, policy.entry]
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
    negated = replace(model.edges, reward=-model.edges.reward, terminal=-model.edges.terminal)
    upper = -prove_lower(replace(model, edges=negated), policy, -most)
    return prove_lower(model, policy, least), upper
