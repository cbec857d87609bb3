"""The lower bound: the policy earns at least the claimed values.

If no node claims more than its reward plus the discounted claims of its successors, then by
induction (or contraction, for an infinite horizon) no node claims more than it earns.
"""

from math import fsum

import numpy as np
from numpy.typing import NDArray

from verilmdp.checking.common import edges_of, next_layers, require, require_numbers, sums
from verilmdp.checking.rounding import down, shares
from verilmdp.model.edges import Floats, Indices
from verilmdp.model.errors import CertificateError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy


def require_fit(model: LMDP, policy: Policy) -> tuple[Indices, Indices, Indices, NDArray[np.bool_]]:
    """Require a complete policy for the model.

    Returns each node's choice, and for all their edges in turn the node, the edge, and whether it
    has a link.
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
    choice = model.menu[model.schedule[policy.layer], policy.state, policy.action]
    require(choice >= 0, "node {} takes an action that is not available")

    owner, edge = edges_of(model, choice)
    following, target = next_layers(model, policy.layer)[owner], edges.target[edge]
    linked = following < len(model.schedule)
    require(
        np.diff(policy.first_link) == np.bincount(owner[linked], minlength=nodes),
        "node {} does not have one link for each observation that can follow",
    )
    require(
        (policy.link_observation == edges.observation[edge[linked]])
        & (policy.state[policy.link_node] == target[linked])
        & (policy.layer[policy.link_node] == following[linked]),
        "link {} does not lead to the next step in the state observed",
    )
    first = policy.state[policy.entry]
    if not np.array_equal(np.unique(first), edges.opening):
        raise CertificateError("the policy needs an entry for each state that can come first")
    require(np.diff(first) >= 0, "the entries are out of the states' order after {}")
    require(policy.layer[policy.entry] == 0, "entry {} is not a node of the first step")
    return choice, owner, edge, linked


def prove_lower(model: LMDP, policy: Policy, values: Floats) -> Floats:
    """[context] the least that the policy earns."""
    edges, nodes, share = model.edges, len(policy), shares(model).value
    require_numbers("values", values, (len(model.contexts), nodes))
    choice, owner, edge, linked = require_fit(model, policy)
    # After the last step, the terminal rewards stand where the successors' claims would.
    successor = nodes + edges.target[edge]
    successor[linked] = policy.link_node
    claims = down(np.hstack([values, edges.terminal]), share)
    rewards = down(edges.reward, share)
    for context, label in enumerate(model.contexts):
        later = edges.passed[context][edge] * claims[context][successor]
        earned = rewards[context][choice] + sums(owner, later, nodes)
        require(values[context] <= earned, "node {} claims too much in context {!r}", label)
    chances = np.array([float(chance) for chance in policy.entry_chances()])
    terms = edges.initial[:, policy.state[policy.entry]] * chances * claims[:, policy.entry]
    return np.array([fsum(row) for row in terms.tolist()])
