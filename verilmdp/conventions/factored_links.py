"""Where the groups of a proof, and the links of a factored policy, fall in a model."""

import numpy as np

from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.grouping import Grouping
from verilmdp.model.indexing import Indices, distinct_rows, offsets
from verilmdp.model.lmdp import LMDP


def edge_slots(
    model: LMDP, grouping: Grouping, partition: Indices, choice: Indices
) -> tuple[Indices, Indices]:
    """`shift` and `slots`, such that edge e of choice i has the slot slots[shift[i] + e]."""
    edges, (example, position) = model.edges, distinct_rows(partition, choice)
    owner, edge = edges.of(choice[example])
    first = offsets(np.bincount(owner, minlength=len(example)))
    slots = grouping.slot(partition[example][owner], edges.observation[edge])
    return first[position] - edges.first[choice], slots


class FactoredLinks:
    """For a policy whose nodes take these available choices, and are followed by these layers."""

    def __init__(
        self, model: LMDP, policy: FactoredPolicy, choice: Indices, following: Indices
    ) -> None:
        self.model, self.policy, self.choice, self.following = model, policy, choice, following
        self.shift, self.slots = edge_slots(model, policy.grouping, policy.partition, choice)
        first = np.arange(0, len(policy), policy.memories)
        self.first_node = np.full((len(model.schedule) + 1, len(model.states)), -1)
        """[layer, state]; after the last step, the number of nodes plus the state."""
        self.first_node[policy.layer[first], policy.state[first]] = first
        self.first_node[-1] = len(policy) + np.arange(len(model.states))

    def successors(self, node: Indices, edge: Indices) -> Indices:
        """The node that each edge leads to, or -1 if the policy lacks its step-state."""
        first = self.first_node[self.following[node], self.model.edges.target[edge]]
        memory = self.policy.memory_after(node, self.slots[self.shift[node] + edge])
        return np.where((first >= 0) & (first < len(self.policy)), first + memory, first)
