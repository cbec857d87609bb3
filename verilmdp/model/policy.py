"""A history-dependent policy as a graph, and one episode of running it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
from numpy.typing import ArrayLike

from verilmdp.model.display import ROWS_SHOWN, html_table
from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError
from verilmdp.model.following import Follower
from verilmdp.model.indexing import Indices, require_indices, require_offsets
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Number, matching_reward, ratio, spelled


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """Each node takes an action, and links to a node for each observation that may follow.

    Nodes of the last step have no links. With an infinite horizon the graph has cycles.
    """

    states: Labels
    actions: Labels
    observations: tuple[Observation, ...]
    entry: Indices
    """The first nodes, ordered by state. Where a state has several, one is drawn."""
    entry_share: Indices
    """[entry] integers, in proportion to the probabilities within each state."""
    layer: Indices
    """[node] the step, counted from 0."""
    state: Indices
    """[node]"""
    action: Indices
    """[node]"""
    first_link: Indices
    """Node i owns the links first_link[i] to first_link[i + 1]."""
    link_observation: Indices
    """[link] a position in `observations`."""
    link_node: Indices
    """[link]"""
    learned_horizon: int | None = None
    """The steps of an episode, if the policy was learned. It may then meet what no link covers."""

    def require_well_formed(self) -> None:
        nodes, links = len(self.layer), len(self.link_node)
        require_indices("policy", "entry", self.entry, None, nodes)
        require_indices("policy", "entry_share - 1", self.entry_share - 1, len(self.entry), None)
        require_indices("policy", "layer", self.layer, nodes, None)
        require_indices("policy", "state", self.state, nodes, len(self.states))
        require_indices("policy", "action", self.action, nodes, len(self.actions))
        require_indices("policy", "link_node", self.link_node, links, nodes)
        require_indices(
            "policy", "link_observation", self.link_observation, links, len(self.observations)
        )
        require_offsets("policy", "first_link", self.first_link, nodes, links)

    def __len__(self) -> int:
        return len(self.layer)

    def __repr__(self) -> str:
        return f"<Policy: {len(self)} nodes>"

    @cached_property
    def sees_rewards(self) -> bool:
        return any(reward is not None for _, reward in self.observations)

    def links(self, node: int) -> list[tuple[Observation, int]]:
        """Each observation that the node has a link for, with the next node."""
        span = slice(self.first_link[node], self.first_link[node + 1])
        seen = (self.observations[at] for at in self.link_observation[span].tolist())
        return list(zip(seen, self.link_node[span].tolist(), strict=True))

    def as_rows(self, most: int | None = None) -> tuple[list[str], list[tuple[object, ...]]]:
        """A header and a row for each node, or for the first so many, numbered from 1."""
        first, rows = set(self.entry.tolist()), list[tuple[object, ...]]()
        for node in range(len(self))[:most]:
            then = "; ".join(
                f"{self.states[self.state[after]]}{f' ({text})' * bool(text)} → #{after + 1}"
                for after, text in self.arrows(node)
            )
            name = f"#{node + 1}" + " (start)" * (node in first)
            rows.append(
                (name, self.states[self.state[node]], self.actions[self.action[node]], then)
            )
        return ["node", "state", "action", "then, on seeing"], rows

    def arrows(self, node: int) -> Iterator[tuple[int, str]]:
        """Each next node, with the rewards that lead there if its state does not say enough."""
        runs: dict[int, list[str]] = {}
        for after, links in groupby(sorted(self.links(node)), key=lambda link: link[1]):
            paid = [f"{float(seen.reward or 0):.7g}" for seen, _ in links]
            runs.setdefault(after, []).extend([f"{paid[0]} to {paid[-1]}"] if paid[2:] else paid)
        states = Counter(self.state[after] for after in runs)
        for after, amounts in runs.items():
            yield after, f"reward {', '.join(amounts)}" * (states[self.state[after]] > 1)

    def _repr_html_(self) -> str:
        header, rows = self.as_rows(ROWS_SHOWN)
        return f"<p>A policy with {len(self):,} nodes</p>" + html_table(header, rows)

    def entry_chances(self) -> list[Fraction]:
        """[entry] the probability of being drawn, given the start state."""
        pairs = list(zip(self.state[self.entry].tolist(), self.entry_share.tolist(), strict=True))
        totals: Counter[int] = Counter()
        for state, share in pairs:
            totals[state] += share
        return [Fraction(share, totals[state]) for state, share in pairs]

    def start(
        self,
        state: object,
        seed: int | np.random.Generator | None = None,
        *,
        action_mask: ArrayLike | None = None,
    ) -> Run:
        """Begin an episode in the state with this label. Only a mixture uses `seed`.

        A learned policy keeps to the `action_mask` that its environment gives.
        """
        position = self.states.position(state)
        is_here = self.state[self.entry] == position
        nodes, shares = self.entry[is_here], self.entry_share[is_here]
        if self.learned_horizon:
            nodes, shares, _ = self._follower.entries(position)
        elif not len(nodes):
            raise InputError(f"no context starts in {self.states.named(position)}")
        probabilities = shares / shares.sum(dtype=np.float64)
        node = (
            np.random.default_rng(seed).choice(nodes, p=probabilities)
            if nodes[1:].size
            else nodes[0]
        )
        return Run(self, int(node), action_mask)

    @property
    def steps_by_rule(self) -> float | None:
        """The steps of an episode, if a run goes on where the policy lists no link."""
        return self.learned_horizon

    def follower(
        self, states: Labels, actions: Labels, observations: Sequence[Observation]
    ) -> Follower:
        """What runs the policy in a world with these labels and observations."""
        return Follower(self, states, actions, observations)

    @cached_property
    def _follower(self) -> Follower:
        return self.follower(self.states, self.actions, self.observations)

    def mixture(self) -> list[tuple[Fraction, Policy]]:
        """The same policy as one draw, before the episode, among deterministic policies."""
        # Lay each state's entries along [0, 1], and cut wherever one of them ends.
        ends: dict[int, list[tuple[Fraction, int]]] = {}
        for node, probability in zip(self.entry.tolist(), self.entry_chances(), strict=True):
            in_state = ends.setdefault(int(self.state[node]), [])
            in_state.append((probability + (in_state[-1][0] if in_state else 0), node))
        cuts = sorted({Fraction(0), *(end for each in ends.values() for end, _ in each)})
        parts = []
        for low, high in pairwise(cuts):
            entry = np.array([next(n for end, n in each if end >= high) for each in ends.values()])
            parts.append((high - low, replace(self, entry=entry, entry_share=np.ones_like(entry))))
        return parts


class Run:
    """One episode: read `action`, take it, then call `observe` with what happened.

    A planned policy refuses what its model rules out. A learned one goes on as it did when it was
    scored, by the rule of `verilmdp.model.following`.
    """

    def __init__(self, policy: Policy, node: int, action_mask: ArrayLike | None = None) -> None:
        self._policy, self._mask = policy, action_mask
        self._node: int | None = node
        self.step = 1

    @property
    def done(self) -> bool:
        """Whether the horizon has been reached."""
        return self._node is None

    @property
    def action(self) -> str:
        """The label of the action to take now."""
        policy, node = self._policy, self._current()
        if not policy.steps_by_rule:
            return policy.actions[int(policy.action[node])]
        mask = np.asarray([True] * len(policy.actions) if self._mask is None else self._mask, bool)
        if mask.shape != (len(policy.actions),):
            raise InputError(
                f"action_mask: expected {len(policy.actions)} flags, found {mask.shape}"
            )
        return policy.actions[int(policy._follower.act(np.array([node]), mask[None]).chosen[0])]

    def observe(
        self, state: object, reward: Number | None = None, *, action_mask: ArrayLike | None = None
    ) -> None:
        """Move on, given the next state's label and, if rewards are observed, the reward."""
        policy, node = self._policy, self._current()
        position = policy.states.position(state)
        if not policy.steps_by_rule:
            links = policy.links(node)
            self._node = self._follow(links, position, reward) if links else None
        elif self.step < policy.steps_by_rule:
            paid = self._exact(position, reward) if policy.sees_rewards else None
            self._node = policy._follower.follow_one(
                self.step - 1, node, Observation(position, paid)
            )
        else:
            self._node = None
        self.step, self._mask = self.step + 1, action_mask

    def _current(self) -> int:
        if self._node is None:
            raise InputError(f"the episode ended after step {self.step - 1}")
        return self._node

    def _follow(
        self, links: list[tuple[Observation, int]], state: int, reward: Number | None
    ) -> int:
        nodes = {seen.reward: node for seen, node in links if seen.state == state}
        if None in nodes:
            return nodes[None]
        if not nodes:
            raise InputError(f"{self._event(state)} is impossible in every context")
        exact = self._exact(state, reward)
        if (at := matching_reward([paid or Fraction(0) for paid in nodes], exact)) is not None:
            return list(nodes.values())[at]
        raise InputError(
            f"{self._event(state)} with reward {spelled(exact)} is impossible in every context"
        )

    def _exact(self, state: int, reward: Number | None) -> Fraction:
        if reward is None:
            raise InputError(
                f"{self._event(state)}: this policy observes rewards, so pass the reward too"
            )
        return Fraction(*ratio(reward))

    def _event(self, state: int) -> str:
        return f"step {self.step}: {self._policy.states.named(state)} after action {self.action!r}"
