"""A policy graph that is too large to list its links one by one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError
from verilmdp.model.following import Follower, Seen, Steered
from verilmdp.model.grouping import NO_SLOT, Grouping
from verilmdp.model.indexing import Indices, entries_of, offsets, require_indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FactoredPolicy(Policy):
    """A policy whose links follow a rule. Node i * memories + n is step-state i with memory n.

    The next node has the step-state that is observed. Its memory is given for each group of
    observations, and stays as it is after an observation that is in no group. No links are listed.
    """

    horizon: int | None
    memories: int
    grouping: Grouping
    next_memory: Indices
    """For each node in turn, one for each group in the partition of its action."""

    @staticmethod
    def over(
        model: LMDP,
        start_memory: Indices,
        action: Indices,
        grouping: Grouping,
        next_memory: Indices,
    ) -> FactoredPolicy:
        """With the step-states that the model can reach, of which the starts come first."""
        layer, state = model.reachable
        memories = len(action) // len(layer)
        entry = start_memory + memories * np.arange(len(start_memory))
        return FactoredPolicy(
            states=model.states,
            actions=model.actions,
            observations=model.edges.observations,
            entry=entry,
            entry_share=np.ones_like(entry),
            layer=layer.repeat(memories),
            state=state.repeat(memories),
            action=action,
            first_link=np.zeros(len(action) + 1, np.int64),
            link_observation=entry[:0],
            link_node=entry[:0],
            horizon=model.criterion.horizon,
            memories=memories,
            grouping=grouping,
            next_memory=next_memory,
        )

    def require_well_formed(self) -> None:
        super().require_well_formed()
        if len(self.link_node) or self.memories < 1 or not len(self) or len(self) % self.memories:
            raise InputError("policy: each step-state needs the same memories, and no listed links")
        for by_node in (self.layer, self.state):
            if np.ptp(by_node.reshape(-1, self.memories), axis=1).any():
                raise InputError("policy: the nodes of a step-state must follow each other")
        pairs = len(self) // self.memories * len(self.actions)
        self.grouping.require_well_formed(pairs, len(self.observations))
        count = int(self.first_memory[-1])
        require_indices("policy", "next_memory", self.next_memory, count, self.memories)

    @cached_property
    def partition(self) -> Indices:
        """[node]"""
        step_state = np.arange(len(self)) // self.memories
        return self.grouping.partition.take(step_state * len(self.actions) + self.action)

    @cached_property
    def first_memory(self) -> Indices:
        """[node] where its entries of `next_memory` begin."""
        return offsets(self.grouping.sizes(self.partition))

    def memory_after(self, node: Indices, slot: Indices) -> Indices:
        memory, is_grouped = node % self.memories, slot != NO_SLOT
        memory[is_grouped] = self.next_memory[
            self.first_memory[node[is_grouped]] + slot[is_grouped]
        ]
        return memory

    def merged(self, memory_for: Indices) -> FactoredPolicy:
        """With only its first memories, of which `memory_for` names one in place of each."""
        count = int(memory_for.max()) + 1
        kept = np.flatnonzero(np.arange(len(self)) % self.memories < count)
        step_state, memory = np.divmod(self.entry, self.memories)
        return replace(
            self,
            entry=step_state * count + memory_for[memory],
            layer=self.layer[kept],
            state=self.state[kept],
            action=self.action[kept],
            first_link=self.first_link[: len(kept) + 1],
            memories=count,
            next_memory=memory_for[self.next_memory[entries_of(self.first_memory, kept)[1]]],
        )

    @property
    def steps_by_rule(self) -> float:
        return self.horizon or math.inf

    def follower(
        self, states: Labels, actions: Labels, observations: Sequence[Observation]
    ) -> FactoredFollower:
        return FactoredFollower(self, states, actions, observations)

    def links(self, node: int) -> list[tuple[Observation, int]]:
        layer, seen = int(self.layer[node]), np.arange(len(self.observations))
        if layer + 1 == self.horizon:
            return []
        after, planned = self._follower.follow(layer, np.full(len(seen), node), seen)
        return [(self.observations[at], int(after[at])) for at in seen[planned].tolist()]

    def _repr_html_(self) -> str:
        return f"<p>A policy with {self.memories:,} memories in each state, {len(self):,} nodes</p>"


class FactoredFollower(Follower):
    """Where the policy has no node, it keeps its memory and acts as at the nearest step."""

    _policy: FactoredPolicy

    def _uses_rewards(self) -> bool:
        return len({state for state, _ in self._policy.observations}) < len(
            self._policy.observations
        )

    def entries(self, state: int) -> tuple[Indices, Indices, bool]:
        """Its first memory stands for the prior, so it has a plan wherever it has a first step."""
        nodes, shares, _ = super().entries(state)
        return nodes, shares, bool(self.layer[nodes[0]] == 0)

    def observations_like(self, seen: Seen) -> Indices:
        """The policy's observation of the same state and the nearest reward; -1 if it has none."""
        position, state, reward = self._ranked
        near = np.clip([seen.rank // 2 - 1, seen.rank // 2], 0, len(position) - 1)
        distance = np.where(state[near] == seen.state, np.abs(reward[near] - seen.reward), np.inf)
        nearest = np.where(distance[1] < distance[0], near[1], near[0])
        return np.where(distance.min(axis=0) < np.inf, position[nearest], -1)

    @cached_property
    def _ranked(self) -> tuple[Indices, Indices, np.ndarray]:
        position = {seen: at for at, seen in enumerate(self._ours)}
        state, reward = zip(*self._ordered, strict=True)
        return (
            np.array([*map(position.get, self._ordered)]),
            np.array(state),
            np.array(reward, float),
        )

    def memory_after(self, node: Indices, like: Indices) -> Indices:
        """After these of the policy's own observations. A node that it lacks has the memory 0."""
        policy = self._policy
        is_own = node < len(policy)
        slot = policy.grouping.slot(policy.partition[node * is_own], like.clip(0))
        return policy.memory_after(node * is_own, np.where(is_own & (like >= 0), slot, NO_SLOT))

    def _follow(self, layer: int, node: Indices, seen: Seen) -> Steered:
        policy, after = self._policy, self.stand_in(layer + 1, seen.state)
        memory = self.memory_after(node, self.observations_like(seen))
        after = np.where(after < len(policy), after - after % policy.memories + memory, after)
        return Steered(after, self.layer[after] == min(layer + 1, self.last_layer))
