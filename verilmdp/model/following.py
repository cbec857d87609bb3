"""How any policy acts in any model that has its labels: the one rule for the unplanned.

- After a reward that has no link, it follows the link to that state with the nearest reward, the
  lower of two that are as near.
- In a state that has no link, it resumes at the stand-in: of its nodes in that state, at that
  step, the one that most links lead to. With none at that step it acts as at the nearest step
  that has one, the earlier of two, and resumes again after that action.
- Where it has no node in the state at all, or its action is unavailable, it takes the first
  available action.
"""

from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError, located
from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.model.labels import Labels

if TYPE_CHECKING:
    from verilmdp.model.policy import Policy


class Steered(NamedTuple):
    """Nodes or actions, and which of them the policy had planned."""

    chosen: Indices
    planned: Flags


class Seen(NamedTuple):
    """Observations: their ranks among the policy's own, their states and their rewards."""

    rank: Indices
    state: Indices
    reward: Floats


class Follower:
    """Runs a policy in many episodes at once, in a world that it need not have been made for.

    States, actions and observations are positions in the world's lists, and layers are steps
    counted from 0. Nodes are the policy's, followed by one for each state that it may not know.
    """

    def __init__(
        self, policy: Policy, states: Labels, actions: Labels, observations: Sequence[Observation]
    ) -> None:
        policy.require_well_formed()
        state_of = _matched(policy.states, states)
        self._policy, self.last_layer = policy, int(policy.layer.max(initial=0))
        self.state = np.concatenate([state_of[policy.state], np.arange(len(states))])
        """[node]"""
        none = np.full(len(states), -1)
        self._action = np.concatenate([_matched(policy.actions, actions)[policy.action], none])
        self.layer = np.concatenate([policy.layer, none])
        self._index_links(state_of, observations)

        incoming = np.bincount(np.append(policy.link_node, policy.entry), minlength=len(policy))
        step_state = self.state[: len(policy)] * (self.last_layer + 1) + policy.layer
        ranked = np.lexsort((-incoming, step_state))
        self._step_states, first = np.unique(step_state[ranked], return_index=True)
        self._stand_ins = ranked[first]

    def _index_links(self, state_of: Indices, observations: Sequence[Observation]) -> None:
        """Sort the links by node, state and reward, and place the world's observations likewise."""
        policy, nothing = self._policy, Fraction(0)
        ours = [(int(state_of[state]), paid or nothing) for state, paid in policy.observations]
        self._ours, self._ordered = ours, sorted(set(ours))
        # Odd ranks are the policy's own observations, and even ones lie between them.
        self._rank = rank = {seen: 2 * at + 1 for at, seen in enumerate(self._ordered)}
        self._ranks = 2 * len(rank) + 1
        self.seen = self._placed(observations)

        owner = np.repeat(np.arange(len(policy)), np.diff(policy.first_link))
        seen = policy.link_observation
        keys = owner * self._ranks + np.array([rank[o] for o in ours], np.int64)[seen]
        order = np.argsort(keys)
        state = np.array([state for state, _ in ours], np.int64)[seen]
        reward = np.array([float(paid) for _, paid in ours])[seen]
        # A last link that nothing matches saves testing for both ends.
        self._link_key = np.append(keys[order], np.iinfo(np.int64).max)
        self._link_owner, self._link_state, self._link_node = (
            np.append(column[order], -1) for column in (owner, state, policy.link_node)
        )
        self._link_reward = np.append(reward[order], 0)

        hidden = [
            any(o.reward is None for o in each) for each in (observations, policy.observations)
        ]
        if hidden[0] and self._uses_rewards():
            raise InputError(
                "the policy acts on the rewards that it sees, and the model hides them;"
                " give `rewards='observed'`"
            )
        self._compares_rewards = not any(hidden)

    def _uses_rewards(self) -> bool:
        is_same = (np.diff(self._link_owner) == 0) & (np.diff(self._link_state) == 0)
        return bool((is_same & (np.diff(self._link_node) != 0)).any())

    def _placed(self, observations: Sequence[Observation]) -> Seen:
        theirs = [(state, paid or Fraction(0)) for state, paid in observations]
        return Seen(
            np.array([self._rank.get(o) or 2 * bisect_left(self._ordered, o) for o in theirs]),
            np.array([state for state, _ in theirs]),
            np.array([float(paid) for _, paid in theirs]),
        )

    def entries(self, state: int) -> tuple[Indices, Indices, bool]:
        """The first nodes in a state, integers in proportion to their probabilities, and whether
        the policy had planned for this start."""
        policy = self._policy
        is_here = self.state[policy.entry] == state
        if is_here.any():
            return policy.entry[is_here], policy.entry_share[is_here], True
        return self.stand_in(0, np.array([state])), np.ones(1, np.int64), False

    def act(self, node: Indices, available: Flags) -> Steered:
        """The actions at these nodes, given [episode, action] those that can be taken."""
        action = self._action[node]
        planned = (action >= 0) & available[np.arange(len(node)), action]
        return Steered(np.where(planned, action, available.argmax(axis=1)), planned)

    def follow(self, layer: int, node: Indices, seen: Indices) -> Steered:
        """The next nodes, once the actions of this layer led to the observations `seen`."""
        rank, state, reward = self.seen
        return self._follow(layer, node, Seen(rank[seen], state[seen], reward[seen]))

    def follow_one(self, layer: int, node: int, seen: Observation) -> int:
        """The same for one observation, which the world's list need not have."""
        return int(self._follow(layer, np.array([node]), self._placed([seen])).chosen[0])

    def _follow(self, layer: int, node: Indices, seen: Seen) -> Steered:
        key, state = node * self._ranks + seen.rank, seen.state
        above = np.searchsorted(self._link_key, key)
        on_time = self.layer[node] == min(layer, self.last_layer)
        is_same = on_time & (self._link_key[above] == key)
        if is_same.all():
            return Steered(self._link_node[above], is_same)
        links = np.stack([above - 1, above])
        fits = on_time & (self._link_owner[links] == node) & (self._link_state[links] == state)
        distance = np.where(fits, np.abs(self._link_reward[links] - seen.reward), np.inf)
        link = np.where(is_same | (distance[1] < distance[0]), above, above - 1)
        has_link = fits.any(axis=0)
        after = np.where(has_link, self._link_node[link], self.stand_in(layer + 1, state))
        return Steered(after, is_same if self._compares_rewards else has_link)

    def stand_in(self, layer: int | Indices, state: Indices) -> Indices:
        """The nodes at which the policy resumes in these states."""
        layers, lost = self.last_layer + 1, len(self._policy) + state
        if not len(self._step_states):
            return lost
        step_state = state * layers + np.minimum(layer, self.last_layer)
        later = np.searchsorted(self._step_states, step_state)
        near = np.clip([later - 1, later], 0, len(self._step_states) - 1)
        found = self._step_states[near]
        distance = np.where(found // layers == state, np.abs(found - step_state), layers)
        nearest = np.where(distance[1] < distance[0], near[1], near[0])
        return np.where(distance.min(axis=0) < layers, self._stand_ins[nearest], lost)


def _matched(ours: Labels, theirs: Labels) -> Indices:
    """For each of the policy's labels, its position in the world's."""
    with located("the policy is for a model with other labels"):
        return np.array([theirs.position(label) for label in ours])
