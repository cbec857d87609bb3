"""Find the fixed hidden part of a POMDP that has only flat states.

The context is the state in which the episode starts. That works exactly when the start and all
that is seen tell which state the episode is in. A state of the latent MDP is then a *view*: the
last observation, with the flat state that each context would be in. Views that agree on the
contexts that they share are one.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import count, islice, takewhile
from typing import NamedTuple

import numpy as np

from verilmdp.io.models.entries import Step
from verilmdp.io.models.patterns import Patterns
from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices, entries_of, offsets, owners
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows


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
class _View:
    observation: int | None
    state_of: dict[int, int]
    """Start state -> flat state, for the starts that can lead here."""
    after: dict[int, _View] = field(default_factory=dict)
    """By event."""

    def allows(self, state_of: dict[int, int]) -> bool:
        pairs = state_of.items()
        return pairs <= self.state_of.items() or all(
            self.state_of.get(s, to) == to for s, to in pairs
        )


def as_latent_mdp(flat: FlatPomdp, settings: Options) -> LMDP:
    return _Factoring(flat).model(settings)


class _Factoring:
    def __init__(self, flat: FlatPomdp) -> None:
        self.flat, self.actions = flat, len(flat.actions)
        self._row = dict(zip(flat.covered.tolist(), count(0, self.actions), strict=False))
        """State -> the row of its first action."""
        row = owners(flat.step.first)
        # An action and an observation as one number.
        self._events = row % self.actions * len(flat.observations) + flat.observation
        self._outcomes: dict[int, list[tuple[int, int]]] = {}
        self._size = 0
        firsts: dict[int, _View] = {}
        self.first_of: dict[int, _View] = {}
        for state, (seen, _) in flat.start.items():
            self.first_of[state] = firsts.setdefault(seen, _View(None, {}))
            self.first_of[state].state_of[state] = state
        self.firsts = list(firsts.values())
        self._connect_views()

    def outcomes(self, state: int) -> list[tuple[int, int]]:
        """Each event that can follow, with the flat state that it means."""
        if state not in self._outcomes:
            flat, row = self.flat, self._row[state]
            span = slice(flat.step.first[row], flat.step.first[row + self.actions])
            events, targets = self._events[span].tolist(), flat.next_state[span].tolist()
            self._outcomes[state], first = list(zip(events, targets, strict=True)), dict[int, int]()
            for event, to in self._outcomes[state] if len(set(events)) < len(events) else ():
                if first.setdefault(event, to) != to:
                    action, seen = divmod(event, len(flat.observations))
                    raise InputError(
                        "this is not a latent MDP, as its hidden part changes:"
                        f" {flat.actions.named(action)} can take {flat.states.named(state)} to"
                        f" {flat.states[first[event]]!r} or to {flat.states[to]!r}, and"
                        f" {flat.observations.named(seen)} does not tell which"
                    )
        return self._outcomes[state]

    def _connect_views(self) -> None:
        views: dict[int, list[_View]] = {}
        waiting, queued = deque(self.firsts), set(self.firsts)
        while waiting:
            view = waiting.popleft()
            queued.remove(view)
            for event, state_of in self._successors(view):
                alike = views.setdefault(seen := event % len(self.flat.observations), [])
                earlier = [view.after[event]] if event in view.after else []
                target = next((v for v in earlier + alike if v.allows(state_of)), None)
                if target is None:
                    target = _View(seen, {})
                    alike.append(target)
                    if len(alike) > limits.VIEWS_OF_AN_OBSERVATION:
                        raise InputError(
                            "found no fixed hidden part: it would take over"
                            f" {limits.VIEWS_OF_AN_OBSERVATION:,} observed states to follow the"
                            f" hidden state behind {self.flat.observations.named(seen)}"
                        )
                view.after[event] = target
                if not state_of.keys() <= target.state_of.keys():
                    target.state_of |= state_of
                    if target not in queued:
                        waiting.append(target)
                        queued.add(target)

    def _successors(self, view: _View) -> list[tuple[int, dict[int, int]]]:
        """Each event, by action, with the flat state that it means for each start."""
        found: dict[int, dict[int, int]] = defaultdict(dict)
        for start, state in view.state_of.items():
            for event, to in self.outcomes(state):
                found[event][start] = to
        self._size += sum(map(len, found.values()))
        limits.require_size("outcomes", self._size, limits.SPELLED_OUT)
        return sorted(found.items(), key=lambda item: item[0] // len(self.flat.observations))

    def _later_views(self) -> list[_View]:
        """Those that can follow an action, in the order of their observations."""
        found = list(dict.fromkeys(view for first in self.firsts for view in first.after.values()))
        known = set(found)
        for view in found:
            found += [later for later in dict.fromkeys(view.after.values()) if later not in known]
            known.update(view.after.values())
        return sorted(found, key=lambda view: view.observation or 0)

    def _contexts(self, views: Sequence[_View]) -> list[dict[int, Fraction]]:
        """Start state -> weight, for each context.

        Starts that differ only in what later observations show belong to one context.
        """
        groups: dict[object, dict[int, Fraction]] = {}
        for start, (_, weight) in self.flat.start.items():
            course = tuple(view.state_of.get(start) for view in views)
            key = (self.first_of[start], course) if start in course else start
            groups.setdefault(key, {})[start] = weight
        return list(groups.values())

    def model(self, settings: Options) -> LMDP:
        flat, views = self.flat, self._later_views()
        size = len(flat.start) * len(views)
        limits.require_size("start states times observed states", size, limits.SPELLED_OUT)
        contexts = self._contexts(views)
        opening = {first: _same_view(first, views) for first in self.firsts}
        views = [*(first for first in self.firsts if opening[first] is first), *views]
        number = {view: at for at, view in enumerate(views)}
        size = len(views) * self.actions * len(contexts)
        limits.require_size("outcomes", size, limits.SPELLED_OUT)
        state, action = np.divmod(np.arange(len(views) * self.actions), self.actions)
        return assemble(
            Labels("state", self._state_labels(views)),
            flat.actions,
            Labels("context", self._context_labels(views, contexts)),
            weights=[sum(context.values(), Fraction(0)) for context in contexts],
            initial=[{number[opening[self.first_of[min(each)]]]: Fraction(1)} for each in contexts],
            rules=Rules.at_all_steps(self._dynamics(number, contexts), state, action),
            settings=settings,
        )

    def _dynamics(self, number: dict[_View, int], contexts: list[dict[int, Fraction]]) -> Dynamics:
        flat, moves, starts = (
            self.flat,
            Rows(self.flat.step.first, self.flat.next_state, self.flat.step.weights()),
            [next(iter(each)) for each in contexts],
        )
        # Each part is a view, a context and a flat state. Where a context cannot be, any will do.
        states = [
            [view.state_of.get(s, usual) for s in starts]
            for view in number
            for usual in islice(view.state_of.values(), 1)
        ]
        parts = np.vstack([np.indices((len(number), len(starts))).reshape(2, -1), np.ravel(states)])
        # A context with several starts is in all of them at first.
        mixed = [
            (number[first], at, state, share)
            for at, context in enumerate(contexts)
            if len(context) > 1 and (first := self.first_of[starts[at]]) in number
            for state, share in context.items()
        ]
        several = np.array([each[:3] for each in mixed], np.int64).reshape(-1, 3).T
        parts = np.delete(parts, several[0] * len(starts) + several[1], axis=1)
        view, context, state = np.hstack([parts, several]).repeat(self.actions, axis=1)
        action = np.arange(len(view)) % self.actions
        rows = np.searchsorted(flat.covered, state) * self.actions + action
        limits.require_size("outcomes", int(moves.sizes[rows].sum()), limits.SPELLED_OUT)
        owner, entry = entries_of(moves.first, rows)
        shares = [each[3] for each in mixed for _ in range(self.actions)]
        weighted = [
            (share * Fraction(weight, total)).as_integer_ratio()
            for share, exact in zip(
                shares, map(moves.exact, rows[len(rows) - len(shares) :].tolist()), strict=True
            )
            for total in [sum(weight for _, weight in exact)]
            for _, weight in exact
        ]
        last = np.arange(len(entry) - len(weighted), len(entry))
        weight = moves.weight[entry].overridden(last, Rationals.of(weighted))
        links = np.array(
            [
                (at, event, number[to])
                for each, at in number.items()
                for event, to in each.after.items()
            ]
        )
        link = Patterns(links[:, :2]).last([view[owner], self._events[entry]])
        row = ((view * self.actions + action) * len(starts) + context)[owner]
        order = row.argsort(kind="stable")
        transitions = Rows(offsets(np.bincount(row)), links[link[order], 2], weight[order])
        by_choice = np.arange(len(transitions)).reshape(-1, len(starts))
        return Dynamics.paying(transitions, flat.reward[entry[order]], by_choice)

    def _state_labels(self, views: Sequence[_View]) -> list[str]:
        """The observation; where that is not enough, with the flat state that it may mean."""
        flat = self.flat
        seen = [
            "start" if v.observation is None else flat.observations[v.observation] for v in views
        ]
        counts = Counter(seen)
        return _distinct(
            f"{name} ({flat.states[view.state_of[min(view.state_of)]]})"
            if counts[name] > 1 and (self.firsts[1:] or view.state_of != self.firsts[0].state_of)
            else name
            for name, view in zip(seen, views, strict=True)
        )

    def _context_labels(
        self, views: Sequence[_View], contexts: list[dict[int, Fraction]]
    ) -> list[str]:
        """The words that begin or end the names of all of a context's own states, or its start."""
        starts = [next(iter(context)) for context in contexts]
        courses = [{view.state_of.get(start, start) for view in views} for start in starts]
        owners = Counter(state for course in courses for state in course)
        words = [
            [re.split("(?<=[-_])|(?=[-_])", self.flat.states[s]) for s in course if owners[s] == 1]
            for course in courses
        ]
        for way in (1, -1):
            shared = (_shared_start([name[::way] for name in word]) for word in words)
            labels = ["".join(each[::way]).strip("-_") for each in shared]
            if all(labels) and len(set(labels)) == len(labels):
                return labels
        return [self.flat.states[start] for start in starts]


def _same_view(first: _View, later: Sequence[_View]) -> _View:
    """The later view that can stand for a first one, or else that one itself."""
    same = [view for view in later if first.state_of.items() <= view.state_of.items()]
    return same[0] if len(same) == 1 else first


def _shared_start(names: list[list[str]]) -> list[str]:
    columns = zip(*names, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]


def _distinct(labels: Iterable[str]) -> list[str]:
    """A number after a label makes it no other, as all have as many words or end in a bracket."""
    counts: Counter[str] = Counter()
    found = []
    for label in labels:
        counts[label] += 1
        found.append(label if counts[label] == 1 else f"{label} {counts[label]}")
    return found
