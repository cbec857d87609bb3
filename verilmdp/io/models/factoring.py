"""Find the fixed hidden part of a POMDP that has only flat states.

The context is the state in which the episode starts. That works exactly when the start and all
that is seen tell which state the episode is in. A state of the latent MDP is then a *view*: the
last observation, with the flat state that each context would be in. Views that agree on the
contexts that they share are one.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import takewhile
from operator import itemgetter
from typing import Protocol

from verilmdp.io.models.entries import Weights
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import Ratio, common_multiple
from verilmdp.model.options import Options

Outcomes = dict[int, tuple[int, Ratio, int]]
"""Observation -> the flat state that it means, the reward, and a whole weight."""


class Pomdp(Protocol):
    states: Labels
    actions: Labels
    observations: Labels
    start: Weights

    def seen_at_start(self, state: int) -> int:
        """The same number for the first states that the agent cannot tell apart."""

    def outcomes(self, state: int, action: int) -> Iterable[tuple[int, int, Ratio, int]]:
        """Each next state and observation, with the reward and a whole weight."""


@dataclass(eq=False)
class _View:
    observation: int | None
    state_of: dict[int, int]
    """Start state -> flat state, for the starts that can lead here."""
    after: dict[tuple[int, int], _View] = field(default_factory=dict)
    """By action and observation."""

    def allows(self, state_of: dict[int, int]) -> bool:
        return all(self.state_of.get(start, state) == state for start, state in state_of.items())


def as_latent_mdp(flat: Pomdp, settings: Options) -> LMDP:
    return _Factoring(flat).model(settings)


class _Factoring:
    def __init__(self, flat: Pomdp) -> None:
        self.flat, self.actions = flat, range(len(flat.actions))
        self._outcomes: dict[tuple[int, int], Outcomes] = {}
        self._size = 0
        firsts: dict[int, _View] = {}
        self.first_of: dict[int, _View] = {}
        for state, _ in flat.start:
            self.first_of[state] = firsts.setdefault(flat.seen_at_start(state), _View(None, {}))
            self.first_of[state].state_of[state] = state
        self.firsts = list(firsts.values())
        self._connect_views()

    def outcomes(self, state: int, action: int) -> Outcomes:
        if (state, action) not in self._outcomes:
            flat, found = self.flat, Outcomes()
            for to, seen, reward, weight in flat.outcomes(state, action):
                if found.setdefault(seen, (to, reward, weight))[0] != to:
                    raise InputError(
                        "this is not a latent MDP, as its hidden part changes:"
                        f" {flat.actions.named(action)} can take {flat.states.named(state)} to"
                        f" {flat.states[found[seen][0]]!r} or to {flat.states[to]!r}, and"
                        f" {flat.observations.named(seen)} does not tell which"
                    )
            self._outcomes[state, action] = found
        return self._outcomes[state, action]

    def _connect_views(self) -> None:
        views: dict[int, list[_View]] = {}
        waiting, queued = deque(self.firsts), set(self.firsts)
        while waiting:
            view = waiting.popleft()
            queued.remove(view)
            for (action, seen), state_of in self._successors(view).items():
                alike = views.setdefault(seen, [])
                earlier = [view.after[action, seen]] if (action, seen) in view.after else []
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
                view.after[action, seen] = target
                if not state_of.keys() <= target.state_of.keys():
                    target.state_of |= state_of
                    if target not in queued:
                        waiting.append(target)
                        queued.add(target)

    def _successors(self, view: _View) -> dict[tuple[int, int], dict[int, int]]:
        found: dict[tuple[int, int], dict[int, int]] = {}
        for action in self.actions:
            for start, state in view.state_of.items():
                for seen, (to, _, _) in self.outcomes(state, action).items():
                    found.setdefault((action, seen), {})[start] = to
        self._size += sum(map(len, found.values()))
        limits.require_size("outcomes", self._size, limits.OUTCOMES)
        return found

    def _later_views(self) -> list[_View]:
        """Those that can follow an action, in the order of their observations."""
        found = list(dict.fromkeys(view for first in self.firsts for view in first.after.values()))
        known = set(found)
        for view in found:
            found += [later for later in dict.fromkeys(view.after.values()) if later not in known]
            known.update(view.after.values())
        return sorted(found, key=lambda view: view.observation or 0)

    def _contexts(self, views: Sequence[_View]) -> list[dict[int, int]]:
        """Start state -> weight, for each context.

        Starts that differ only in what later observations show belong to one context.
        """
        groups: dict[object, dict[int, int]] = {}
        for start, weight in self.flat.start:
            course = tuple(view.state_of.get(start) for view in views)
            key = (self.first_of[start], course) if start in course else start
            groups.setdefault(key, {})[start] = weight
        return list(groups.values())

    def model(self, settings: Options) -> LMDP:
        flat, views = self.flat, self._later_views()
        size = len(flat.start) * len(views)
        limits.require_size("start states times observed states", size, limits.OUTCOMES)
        contexts = self._contexts(views)
        opening = {first: _same_view(first, views) for first in self.firsts}
        views = [*(first for first in self.firsts if opening[first] is first), *views]
        number = {view: at for at, view in enumerate(views)}
        size = len(views) * len(self.actions) * len(contexts)
        limits.require_size("outcomes", size, limits.OUTCOMES)

        def law(view: _View, action: int, context: dict[int, int]) -> Law:
            start = next(iter(context))
            starts = context if view is self.first_of[start] else {start: 1}
            # Where a context cannot be, any law will do.
            usual = next(iter(view.state_of.values()))
            parts = [self.outcomes(view.state_of.get(start, usual), action) for start in starts]
            totals = [sum(map(itemgetter(2), part.values())) for part in parts]
            common = common_multiple(totals)
            return Law.of(
                (number[view.after[action, seen]], reward, weight * share * common // total)
                for part, share, total in zip(parts, starts.values(), totals, strict=True)
                for seen, (_, reward, weight) in part.items()
            )

        total = sum(weight for _, weight in flat.start)
        return assemble(
            Labels("state", self._state_labels(views)),
            flat.actions,
            Labels("context", self._context_labels(views, contexts)),
            weights=[Fraction(sum(context.values()), total) for context in contexts],
            initial=[{number[opening[self.first_of[min(own)]]]: Fraction(1)} for own in contexts],
            rules={
                (at, action): tuple(law(view, action, context) for context in contexts)
                for view, at in number.items()
                for action in self.actions
            },
            settings=settings,
        )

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

    def _context_labels(self, views: Sequence[_View], contexts: list[dict[int, int]]) -> list[str]:
        """The words that begin or end the names of all of a context's own states, or its start."""
        starts = [next(iter(context)) for context in contexts]
        courses = [{view.state_of.get(start, start) for view in views} for start in starts]
        owners = Counter(state for course in courses for state in course)
        words = [
            [re.split("(?<=[-_])|(?=[-_])", self.flat.states[s]) for s in course if owners[s] == 1]
            for course in courses
        ]
        for way in (1, -1):
            shared = (_shared_start([name[::way] for name in own]) for own in words)
            labels = ["".join(own[::way]).strip("-_") for own in shared]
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
