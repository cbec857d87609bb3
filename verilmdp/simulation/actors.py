"""Actors that every learner needs: uniform play, and running a policy graph."""

import numpy as np

from verilmdp.model.edges import Observation
from verilmdp.model.indexing import Indices
from verilmdp.model.policy import Policy
from verilmdp.simulation.playing import Actor, Setting, Turn, any_of

# The most (node, observation) pairs whose next nodes are remembered.
REMEMBERED_LINKS = 1 << 24


def uniform(setting: Setting, random: np.random.Generator) -> Actor:
    """Takes each action that is offered with the same probability."""

    def act(turn: Turn) -> Indices:
        if turn.offered is not None:
            return any_of(turn.offered, random)
        return (random.random(len(turn.state)) * len(setting.actions)).astype(np.int64)

    return act


class PolicyActor:
    """Runs a policy in `count` episodes, by the rule of `verilmdp.model.following`."""

    def __init__(
        self, policy: Policy, setting: Setting, count: int, random: np.random.Generator
    ) -> None:
        self._policy, self._setting, self._random = policy, setting, random
        self._node = np.zeros(count, np.int64)
        self._uses_rewards = setting.rewards_observed
        self._width = -1

    def restart(self, count: int) -> None:
        """Get ready for another call of `play`."""
        self._node = np.zeros(count, np.int64)

    def __call__(self, turn: Turn) -> Indices:
        return self.act(turn, turn.layer)

    def act(self, turn: Turn, layer: int) -> Indices:
        """For a policy that is at its own step `layer`, as it may have taken over late."""
        if self._width != (len(turn.rewards) if self._uses_rewards else 1):
            self._prepare(turn)
        node = self._follow(turn, layer - 1) if layer else self._enter(turn.state)
        self._node[turn.episode] = node
        if turn.offered is None:
            return self._action.take(node)
        return self._follower.act(node, turn.offered).chosen

    def _prepare(self, turn: Turn) -> None:
        """Again whenever a reward occurs for the first time."""
        policy, (states, actions) = self._policy, (self._setting.states, self._setting.actions)
        rewards = list(turn.rewards) if self._uses_rewards else [None]
        seen = [Observation(state, paid) for state in range(len(states)) for paid in rewards]
        self._follower, self._width = policy.follower(states, actions, seen), len(rewards)
        nodes = np.arange(len(self._follower.state))
        everything = np.broadcast_to(True, (len(nodes), len(actions)))
        self._action = self._follower.act(nodes, everything).chosen
        self._layer = self._follower.layer
        self._seen = len(seen)
        fits = len(nodes) * len(seen) <= REMEMBERED_LINKS
        # One more than the next node, so that untouched pages of zeros stand for "not yet known".
        self._after = np.zeros(len(nodes) * len(seen), np.int64) if fits else None
        self._entries: dict[int, tuple[Indices, np.ndarray]] = {}

    def _enter(self, state: Indices) -> Indices:
        node = np.empty_like(state)
        for start in np.flatnonzero(np.bincount(state)).tolist():
            if start not in self._entries:
                nodes, shares, _ = self._follower.entries(start)
                ends = shares.astype(np.float64).cumsum()
                self._entries[start] = nodes, ends / ends[-1]
            (nodes, ends), is_here = self._entries[start], state == start
            draws = self._random.random(int(is_here.sum())) if len(nodes) > 1 else 0
            node[is_here] = nodes[np.searchsorted(ends, draws, side="right")]
        return node

    def _follow(self, turn: Turn, layer: int) -> Indices:
        node = self._node.take(turn.episode)
        seen = turn.state * self._width + turn.reward if self._uses_rewards else turn.state
        if self._after is None:
            return self._follower.follow(layer, node, seen).chosen
        link = node * self._seen + seen
        # What follows a node that stands in at another step depends on the step.
        is_on_time = self._layer.take(node) == min(layer, self._follower.last_layer)
        after: Indices = self._after.take(link) * is_on_time
        if not after.all():
            new = np.flatnonzero(after == 0)
            after[new] = self._follower.follow(layer, node[new], seen[new]).chosen + 1
            kept = new[is_on_time[new]]
            self._after[link[kept]] = after[kept]
        return after - 1
