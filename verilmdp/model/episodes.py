"""What an agent saw and did in a number of episodes, from a log or from an environment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices, entries_of, offsets
from verilmdp.model.labels import Labels

UNKNOWN = -1
ONLY_ACTION = "0"
"""The action of a log that names none."""
ENDED = "(ended)"
"""The state that stands for an episode being over."""


@dataclass(frozen=True, eq=False, repr=False)
class Episodes:
    """The steps of all episodes, one after another. Each episode has at least one."""

    states: Labels
    actions: Labels
    rewards: tuple[Fraction, ...]
    """The distinct values, rising; empty if none were recorded."""
    first: Indices
    """Episode i owns the steps first[i] to first[i + 1]."""
    state: Indices
    """[step] UNKNOWN where a log has none."""
    action: Indices
    """[step]"""
    reward: Indices
    """[step] a position in `rewards`, or UNKNOWN if that is empty."""
    next_state: Indices
    """[step] UNKNOWN at the last step of an episode or before a missing state."""
    names: Sequence[str] | None = None
    """[episode] what a log calls it."""
    counts: Indices | None = None
    """[episode] how many it stands for; None for one each."""
    is_questionnaire: bool = False
    """Whether a log only lists rewards by state, with no state twice in an episode."""

    def __len__(self) -> int:
        return len(self.first) - 1

    def __repr__(self) -> str:
        return f"<Episodes: {len(self):,} with {len(self.state):,} steps>"

    @cached_property
    def lengths(self) -> Indices:
        return np.diff(self.first)

    @property
    def total(self) -> int:
        """The number of episodes, with their counts."""
        return len(self) if self.counts is None else int(self.counts.sum())

    def episode_counts(self) -> Indices:
        return np.ones(len(self), np.int64) if self.counts is None else self.counts

    def step_counts(self) -> Indices:
        """[step] how many episodes took it."""
        return np.repeat(self.episode_counts(), self.lengths)

    def owners(self) -> Indices:
        """[step] its episode."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def layers(self) -> Indices:
        """[step] its place in its episode, from 0."""
        return np.arange(len(self.state)) - np.repeat(self.first[:-1], self.lengths)

    def returns(self, discount: float | Fraction = 1) -> Floats:
        """[episode] the discounted sum of its rewards."""
        if not self.rewards or not len(self):
            return np.zeros(len(self))
        paid = np.array(self.rewards, np.float64)[self.reward]
        if discount != 1:
            paid *= (float(discount) ** np.arange(self.lengths.max()))[self.layers()]
        return np.add.reduceat(paid, self.first[:-1])

    def taken(self, episodes: Indices) -> Episodes:
        step = entries_of(self.first, episodes)[1]
        columns = (each[step] for each in (self.state, self.action, self.reward, self.next_state))
        counts = None if self.counts is None else self.counts[episodes]
        labels, first = (self.states, self.actions, self.rewards), offsets(self.lengths[episodes])
        state, action, reward, after = columns
        return Episodes(
            *labels, first, state, action, reward, after, None, counts, self.is_questionnaire
        )

    def with_rewards(self, rewards: Sequence[Fraction]) -> Episodes:
        """The same episodes over these rising values, which include their own."""
        if tuple(rewards) == self.rewards:
            return self
        position = {value: at for at, value in enumerate(rewards)}
        moved = np.array([*(position[value] for value in self.rewards), UNKNOWN])
        return replace(self, rewards=tuple(rewards), reward=moved[self.reward])

    def padded(self, horizon: int) -> Episodes:
        """Episodes of equal length, so that each array can be reshaped to [episode, step].

        An early end becomes a move to one more state, ENDED, where the first action stays and
        pays 0. If no episode ended early, these are returned as they are.
        """
        is_early = self.lengths < horizon
        if not is_early.any():
            return self
        with_zero, end = self.with_rewards(sorted({*self.rewards, Fraction(0)})), len(self.states)
        next_state = with_zero.next_state.copy()
        # At the horizon nothing tells whether the episode would have ended anyway.
        next_state[self.first[1:] - 1] = np.where(is_early, end, UNKNOWN)
        is_real = (np.arange(horizon) < self.lengths[:, None]).ravel()

        def spread(column: Indices, filler: int) -> Indices:
            filled = np.full(len(is_real), filler)
            filled[is_real] = column
            return filled

        return replace(
            with_zero,
            states=with_state(self.states, ENDED),
            first=np.arange(len(self) + 1) * horizon,
            state=spread(with_zero.state, end),
            action=spread(with_zero.action, 0),
            reward=spread(with_zero.reward, with_zero.rewards.index(Fraction(0))),
            next_state=spread(next_state, end),
        )

    @staticmethod
    def joined(parts: Sequence[Episodes]) -> Episodes:
        """One after another. They need the same states and actions."""
        head = parts[0]
        if len(parts) == 1:
            return head
        if any((part.states, part.actions) != (head.states, head.actions) for part in parts):
            raise InputError("episodes can be joined only if they have the same states and actions")
        rewards = tuple(sorted({value for part in parts for value in part.rewards}))
        return Episodes(
            head.states,
            head.actions,
            rewards,
            np.concatenate([[0], *(part.lengths for part in parts)]).cumsum(),
            np.concatenate([part.state for part in parts]),
            np.concatenate([part.action for part in parts]),
            np.concatenate([part.with_rewards(rewards).reward for part in parts]),
            np.concatenate([part.next_state for part in parts]),
            counts=np.concatenate([part.episode_counts() for part in parts])
            if any(part.counts is not None for part in parts)
            else None,
            is_questionnaire=all(part.is_questionnaire for part in parts),
        )


def with_state(states: Labels, label: str) -> Labels:
    """One more state at the end, in more brackets if the label is taken."""
    while label in states:
        label = f"({label})"
    return Labels("state", [*states, label])
