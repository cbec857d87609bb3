"""Follow the hidden state of a flat POMDP from each of its starts.

A *view* is the last observation, with the flat state that the episode is in for each start. Views
that agree on the starts that they share are one.
"""

from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.io.models.entries import Step
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Flags, Indices, distinct_rows, entries_of, numbered, owners
from verilmdp.model.labels import Labels
from verilmdp.model.rationals import Rationals

ABSENT = -1
States = NDArray[np.int32]


class FlatPomdp(NamedTuple):
    states: Labels
    actions: Labels
    observations: Labels
    start: dict[int, tuple[int, Fraction]]
    """State -> a number for what the agent sees there at first, and the probability."""
    covered: Indices
    """The states that `step` has rows for, in order, and one for each action."""
    step: Step
    next_state: Indices
    """[outcome]"""
    observation: Indices
    reward: Rationals


@dataclass(eq=False)
class View:
    observation: int | None
    state_of: States
    """[start] the flat state, or ABSENT if the start cannot lead here."""
    starts: Indices
    """Those that are not absent, in the order in which they came."""
    after: dict[int, View] = field(default_factory=dict)
    """By event."""


def _agree(state_of: States, others: States) -> Flags:
    return ((others == state_of) | (others == ABSENT) | (state_of == ABSENT)).all(axis=-1)  # type: ignore[no-any-return]


class Views:
    def __init__(self, flat: FlatPomdp) -> None:
        self.flat, actions, row = flat, len(flat.actions), owners(flat.step.first)
        self.events = row % actions * len(flat.observations) + flat.observation
        """[outcome] its action and its observation as one number."""
        self.position = np.zeros(len(flat.states), np.int64)
        """[flat state] among the covered ones."""
        self.position[flat.covered] = np.arange(len(flat.covered))
        self._first_outcome = flat.step.first[::actions].copy()
        example, alike = distinct_rows(row, flat.observation)
        self._expected = flat.next_state[example][alike]
        """[outcome] the flat state that the first outcome with the same event leads to."""
        self._is_ambiguous = bool((self._expected != flat.next_state).any())
        self._later: list[View] = []
        self._by_observation: dict[int, Indices] = {}
        """Positions among the later views."""
        self._found: dict[tuple[int, bytes], View] = {}
        self._edges = 0

        self.start_states = np.array(list(flat.start), np.int32)
        seen: dict[int, list[int]] = {}
        for start, (number, _) in enumerate(flat.start.values()):
            seen.setdefault(number, []).append(start)
        self._require_room(len(seen))
        self.firsts = [self._first(np.array(starts)) for starts in seen.values()]
        self._table = np.empty((limits.SPELLED_OUT // len(flat.start), len(flat.start)), np.int32)
        """The later views' `state_of`. Rows take no memory until they are used."""
        self._connect()

    def _first(self, starts: Indices) -> View:
        state_of = np.full(len(self.start_states), ABSENT, np.int32)
        state_of[starts] = self.start_states[starts]
        return View(None, state_of, starts)

    def _require_room(self, views: int) -> None:
        size = len(self.start_states) * views
        limits.require_size("start states times observed states", size, limits.SPELLED_OUT)

    def _connect(self) -> None:
        waiting, queued = deque(self.firsts), set(self.firsts)
        followed: dict[tuple[bytes, bytes], dict[int, View]] = {}
        while waiting:
            view = waiting.popleft()
            queued.remove(view)
            # The last observation has no effect on what follows.
            content, is_new = (view.state_of.tobytes(), view.starts.tobytes()), not view.after
            if is_new and content in followed:
                view.after = followed[content].copy()
                continue
            starts = view.starts
            for event, state_of in zip(*self._successors(view), strict=True):
                target = view.after.get(event)
                if target is None or not _agree(state_of, target.state_of):
                    key = event % len(self.flat.observations), state_of.tobytes()
                    if key in self._found:
                        view.after[event] = self._found[key]
                        continue
                    target = view.after[event] = self._found[key] = self._fitting(key[0], state_of)
                if len(more := starts[(state_of > target.state_of)[starts]]):
                    target.state_of[more] = state_of[more]
                    target.starts = np.append(target.starts, more)
                    if target not in queued:
                        waiting.append(target)
                        queued.add(target)
            if is_new:
                followed[content] = view.after.copy()

    def _fitting(self, seen: int, state_of: States) -> View:
        """The first view of this observation that agrees, or else a new one."""
        alike = self._by_observation.get(seen, np.zeros(0, np.int64))
        # One start rules out most views, far sooner than all would.
        start = state_of.argmax()
        known = self._table[alike, start]
        fitting = alike[(known == state_of[start]) | (known == ABSENT)]
        for at in fitting[_agree(state_of, self._table[fitting])][:1]:
            return self._later[int(at)]
        if len(alike) == limits.VIEWS_OF_AN_OBSERVATION:
            raise InputError(
                "found no fixed hidden part: it would take over"
                f" {limits.VIEWS_OF_AN_OBSERVATION:,} observed states to follow the"
                f" hidden state behind {self.flat.observations.named(seen)}"
            )
        self._require_room((at := len(self._later)) + 1)
        self._by_observation[seen], self._table[at] = np.append(alike, at), ABSENT
        self._later.append(View(seen, self._table[at], np.zeros(0, np.int64)))
        return self._later[at]

    def _successors(self, view: View) -> tuple[list[int], list[States]]:
        """Each event, by action, and the flat state that it means for each start."""
        flat, states = self.flat, view.state_of[view.starts]
        owner, outcome = entries_of(self._first_outcome, self.position[states])
        if self._is_ambiguous:
            for at in np.flatnonzero(self._expected[outcome] != flat.next_state[outcome])[:1]:
                raise self._changing(int(states[owner[at]]), int(outcome[at]))
        events, event = numbered(self.events[outcome], len(flat.actions) * len(flat.observations))
        self._edges += len(events) * len(view.state_of)
        limits.require_size("edges times start states", self._edges, limits.EDGE_ENTRIES)
        found = np.full((len(events), len(view.state_of)), ABSENT, np.int32)
        found[event, view.starts[owner]] = flat.next_state[outcome]
        met = np.empty(len(events), np.int64)
        met[event[::-1]] = np.arange(len(event))[::-1]
        order = np.lexsort((met, events // len(flat.observations)))
        return events[order].tolist(), list(found[order])

    def _changing(self, state: int, outcome: int) -> InputError:
        flat = self.flat
        action, seen = divmod(int(self.events[outcome]), len(flat.observations))
        return InputError(
            "this is not a latent MDP, as its hidden part changes:"
            f" {flat.actions.named(action)} can take {flat.states.named(state)} to"
            f" {flat.states[self._expected[outcome]]!r} or to"
            f" {flat.states[flat.next_state[outcome]]!r}, and"
            f" {flat.observations.named(seen)} does not tell which"
        )

    def later(self) -> list[View]:
        """Those that can follow an action, in the order of their observations."""
        found = list(dict.fromkeys(view for first in self.firsts for view in first.after.values()))
        known = set(found)
        for view in found:
            found += [later for later in dict.fromkeys(view.after.values()) if later not in known]
            known.update(view.after.values())
        return sorted(found, key=lambda view: view.observation or 0)
