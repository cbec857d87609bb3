"""Any policy as a complete one for a model, and the Markov chain that it makes in each context."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import count, pairwise
from math import log
from operator import call
from typing import Any

import numpy as np

from verilmdp.model import limits
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.policies.links import entry_chances

DENSE_NODES = 200
"""Up to here a dense solve is quicker than loading SciPy."""
FACTORED_NODES = 2000
"""In a larger cycle a factorisation may fill in, so iterate where the discount allows."""
MOST_ITERATIONS = 50_000
OCCUPANCY_STEPS = 300
OCCUPANCY_NUMBERS = 50_000
"""What one of those steps may pass on; the least likely nodes are left out."""
LAYERS_EXPLORED = 100
"""In a deeper graph it is quicker to complete all nodes than to find those that are reached."""


@dataclass(frozen=True, eq=False)
class Completed:
    """A policy with a link for all that the model allows, and its nodes in the order of layers."""

    model: LMDP
    policy: Policy
    origin: Indices
    """[node] the `Follower`'s node."""
    choice: Indices
    """[node]"""
    edge: Indices
    """[link]"""
    planned_entry: Flags
    planned_action: Flags
    planned_link: Flags

    @cached_property
    def owner(self) -> Indices:
        """[link] the node that it leaves."""
        return np.repeat(np.arange(len(self.policy)), np.diff(self.policy.first_link))

    def over_links(self, terms: Floats) -> Floats:
        """[node, context] the sums of [link, context] terms."""
        first = self.policy.first_link
        sums = np.zeros((len(self.policy), terms.shape[1]))
        linking = np.searchsorted(first, first[-1])
        sums[:linking] = np.add.reduceat(terms, first[:linking])
        return sums

    def start_probabilities(self) -> Floats:
        """[context, entry]"""
        policy = self.policy
        return self.model.edges.initial[:, policy.state[policy.entry]] * entry_chances(policy)

    def occupancy(self) -> Floats:
        """[node, context] the discounted probability of being there, early on if no horizon."""
        policy, edges = self.policy, self.model.edges
        total = np.zeros((len(policy), len(edges.weights)))
        np.add.at(total, policy.entry, self.start_probabilities().T * edges.weights)
        if self.model.criterion.horizon:
            discounted = edges.discounted.T[self.edge]
            for begin, end in pairwise(policy.first_link[self._first_nodes].tolist()):
                span = slice(begin, end)
                np.add.at(total, policy.link_node[span], total[self.owner[span]] * discounted[span])
            return total
        node, most = np.unique(policy.entry), OCCUPANCY_NUMBERS // (edges.widest * total.shape[1])
        mass = total[node]
        for _ in range(min(self._iterations // 4 + 1, OCCUPANCY_STEPS)):
            kept = np.argsort(-mass.sum(axis=1), kind="stable")[: max(most, 8)]
            owner, edge = self.model.edges.of(self.choice[node[kept]])
            source = node[kept][owner]
            link = policy.first_link[source] + edge - edges.first[self.choice[source]]
            discounted = mass[kept][owner] * edges.discounted.T[edge]
            node, position = np.unique(policy.link_node[link], return_inverse=True)
            mass = np.stack([np.bincount(position, each) for each in discounted.T], axis=1)
            total[node] += mass
        return total

    @property
    def _first_nodes(self) -> Indices:
        """[layer]"""
        return np.searchsorted(self.policy.layer, np.arange(len(self.model.schedule)))

    @property
    def _iterations(self) -> int:
        """After so many steps the discount leaves less than rounding does."""
        return int(log(2**-53) / log(max(float(self.model.criterion.discount), 2**-53))) + 1

    def accumulator(self, discounted: Floats) -> Callable[[Floats], Floats]:
        """Given what each [link, context] passes on, the map from what each [node, context] pays
        to what is paid from there on."""
        if self.model.criterion.horizon is None:
            return self._around_cycles(discounted)
        first, after = self.policy.first_link, self.policy.link_node
        bounds = self._first_nodes.tolist()

        def backwards(paid: Floats) -> Floats:
            values = paid.copy()
            for end, begin in pairwise(reversed(bounds)):
                links = slice(first[begin], first[end])
                later = discounted[links] * values[after[links]]
                values[begin:end] += np.add.reduceat(later, first[begin:end] - first[begin])
            return values

        return backwards

    def _around_cycles(self, discounted: Floats) -> Callable[[Floats], Floats]:
        nodes, contexts, after = len(self.policy), discounted.shape[1], self.policy.link_node
        if nodes <= DENSE_NODES:
            system = np.tile(np.eye(nodes), (contexts, 1, 1))
            np.subtract.at(system.transpose(1, 2, 0), (self.owner, after), discounted)
            return lambda paid: np.linalg.solve(system, paid.T[..., None])[..., 0].T.astype(float)

        from scipy.sparse import csr_array

        first, parts = self.policy.first_link, self._parts
        solvers = [
            self._solver(csr_array((each, after, first), (nodes, nodes)), *parts)
            for each in discounted.T
        ]
        return lambda paid: np.stack(list(map(call, solvers, paid.T, strict=True)), axis=1)

    @cached_property
    def _parts(self) -> tuple[Indices, Indices, int]:
        """The nodes that cycles lead to; the others, each after its successors; and the size of
        the largest strongly connected component."""
        from scipy.sparse import csgraph, csr_array

        policy, nodes = self.policy, len(self.policy)
        links = np.ones(len(self.edge), bool), policy.link_node, policy.first_link
        graph = csr_array(links, (nodes, nodes), copy=True)
        graph.sum_duplicates()
        component = csgraph.connected_components(graph, connection="strong")[1]
        earlier, later = component[self.owner], component[policy.link_node]
        # SciPy numbers the components from the sinks up. Any link that does not counts as a cycle.
        in_cycles = np.unique(self.owner[earlier <= later])
        distance = csgraph.dijkstra(graph, indices=in_cycles, unweighted=True, min_only=True)
        rest = np.flatnonzero(np.isinf(distance))
        largest = int(np.bincount(component).max())
        return np.flatnonzero(np.isfinite(distance)), rest[component[rest].argsort()], largest

    def _solver(
        self, moves: Any, core: Indices, rest: Indices, largest: int
    ) -> Callable[[Floats], Floats]:
        """For one context. A search's policy is a large tree that leads to few cycles."""
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import splu, spsolve_triangular

        around, leaving = moves[core][:, core], moves[rest]
        triangle = eye_array(len(rest), format="csr") - leaving[:, rest]

        def iteration(paid: Floats) -> Floats:
            values = paid
            for _ in range(self._iterations):
                values = paid + around @ values
            return values

        can_enumerate = largest > FACTORED_NODES and self._iterations <= MOST_ITERATIONS
        in_core = (
            iteration if can_enumerate else splu((eye_array(len(core)) - around).tocsc()).solve
        )

        def solve(paid: Floats) -> Floats:
            values = np.zeros(len(paid))
            values[core] = in_core(paid[core])
            if len(rest):
                earned = paid[rest] + leaving @ values
                values[rest] = spsolve_triangular(triangle, earned, unit_diagonal=True)
            return values

        return solve


def complete(model: LMDP, policy: Policy) -> Completed:
    """What `policy` does in `model`, by the rule of `verilmdp.model.following`."""
    edges, last = model.edges, len(model.schedule) - 1
    follower = policy.follower(model.states, model.actions, edges.observations)
    first_nodes, shares, planned_start = zip(*map(follower.entries, edges.opening), strict=True)
    # From this layer on neither the model nor the policy looks at the step.
    settled = None if model.criterion.horizon else max(last, follower.last_layer)
    number = np.full(len(follower.state), -1)
    node, entry = np.unique(np.concatenate(first_nodes), return_inverse=True)
    nodes: list[tuple[Indices, Indices, Indices, Indices, Flags, Indices]] = []
    links: list[tuple[Indices, Indices, Flags]] = []
    total = link_count = 0
    for layer in count():
        choice_at = model.menu[model.schedule[min(layer, last)], follower.state[node]]
        action, planned = follower.act(node, choice_at >= 0)
        choice = choice_at[np.arange(len(node)), action]
        is_end = layer + 1 == model.criterion.horizon
        owner, edge = model.edges.of(choice[:0] if is_end else choice)
        sizes = np.bincount(owner, minlength=len(node))
        nodes.append((node, np.full(len(node), min(layer, last)), action, choice, planned, sizes))
        if settled is not None and layer >= settled:
            number[node] = total + np.arange(len(node))
        total, link_count = total + len(node), link_count + len(edge)
        limits.require_size("links of the policy in this model", link_count, limits.TABLE_ENTRIES)

        after, planned = follower.follow(layer, node[owner], edges.observation[edge])
        numbered = number[after]
        node, position = np.unique(after[numbered < 0], return_inverse=True)
        if len(node) and layer - LAYERS_EXPLORED == settled and (model.menu >= 0).any(axis=2).all():
            node = np.union1d(node, np.flatnonzero(number[: len(policy)] < 0))
            position = np.searchsorted(node, after[numbered < 0])
        numbered[numbered < 0] = total + position
        links.append((edge, numbered, planned))
        if not len(node):
            break
    origin, layers, action, choice, planned_action, sizes = map(
        np.concatenate, zip(*nodes, strict=True)
    )
    edge, link_node, planned_link = map(np.concatenate, zip(*links, strict=True))
    completed = Policy(
        states=model.states,
        actions=model.actions,
        observations=edges.observations,
        entry=entry,
        entry_share=np.concatenate(shares),
        layer=layers,
        state=follower.state[origin],
        action=action,
        first_link=np.append(0, np.cumsum(sizes)),
        link_observation=edges.observation[edge],
        link_node=link_node,
    )
    if model.stated:
        # Once an episode has ended at its goal, there is nothing to plan.
        has_ended = completed.state == len(model.states) - 1
        planned_action, planned_link = (
            planned_action | has_ended,
            planned_link | has_ended[link_node],
        )
    planned_entry = np.repeat(planned_start, [len(share) for share in shares])
    return Completed(
        model, completed, origin, choice, edge, planned_entry, planned_action, planned_link
    )


def with_links_listed(model: LMDP, policy: Policy) -> Policy:
    return complete(model, policy).policy if isinstance(policy, FactoredPolicy) else policy
