"""Find the fixed hidden part of a POMDP that has only flat states.

The context is the state in which the episode starts. That works exactly when the start and all
that is seen tell which state the episode is in. The states of the latent MDP are then its `views`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import takewhile

import numpy as np

from verilmdp.io.models.patterns import Patterns
from verilmdp.io.models.views import ABSENT, FlatPomdp, States, View, Views
from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.indexing import (
    Indices,
    batches,
    distinct_rows,
    entries_of,
    looked_up,
    numbered,
    numbering,
    offsets,
)
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import ENTRIES_AT_ONCE, Rows


def as_latent_mdp(flat: FlatPomdp, settings: Options) -> LMDP:
    return _Factoring(flat).model(settings)


class _Factoring:
    def __init__(self, flat: FlatPomdp) -> None:
        self.flat, self.actions, self.all = flat, len(flat.actions), Views(flat)
        self.moves = Rows(flat.step.first, flat.next_state, flat.step.weights())
        self.first_of = {start: view for view in self.all.firsts for start in view.starts.tolist()}
        later = self.all.later()
        courses = np.array([view.state_of for view in later])
        self.contexts = self._contexts(courses)
        """For each, start -> weight."""
        self.starts = [next(iter(context)) for context in self.contexts]
        self.opening = {first: _same_view(first, later, courses) for first in self.all.firsts}
        self.views = [*(first for first in self.opening if self.opening[first] is first), *later]
        self.number = {view: at for at, view in enumerate(self.views)}
        self.states: States = np.array([view.state_of for view in self.views])[:, self.starts]
        """[view, context]"""

    def _contexts(self, courses: States) -> list[dict[int, Fraction]]:
        """Starts that differ only in what later observations show belong to one context."""
        groups: dict[object, dict[int, Fraction]] = {}
        for start, (state, (_, weight)) in enumerate(self.flat.start.items()):
            course = courses[:, start].copy()
            key = (self.first_of[start], course.tobytes()) if state in course else start
            groups.setdefault(key, {})[start] = weight
        return list(groups.values())

    def model(self, settings: Options) -> LMDP:
        dynamics, choice = self._dynamics()
        state, action = np.divmod(np.arange(len(choice)), self.actions)
        firsts = (self.opening[self.first_of[start]] for start in self.starts)
        return assemble(
            Labels("state", self._state_labels()),
            self.flat.actions,
            Labels("context", self._context_labels()),
            weights=[sum(context.values(), Fraction(0)) for context in self.contexts],
            initial=[{self.number[first]: Fraction(1)} for first in firsts],
            rules=Rules(dynamics, np.zeros_like(state), state, action, choice),
            settings=settings,
        )

    def _dynamics(self) -> tuple[Dynamics, Indices]:
        """And [view * actions + action] the choice."""
        flat, actions, moves = self.flat, self.actions, self.moves
        # Where a context cannot be, any flat state will do.
        usual = np.array([[view.state_of[view.starts[0]]] for view in self.views])
        states = np.where(self.states == ABSENT, usual, self.states)
        # A context with several starts is in all of them at first.
        mixed = [
            (self.number[first], at, context)
            for at, context in enumerate(self.contexts)
            if len(context) > 1 and (first := self.first_of[self.starts[at]]) in self.number
        ]
        apart = {view for view, _, _ in mixed}
        kinds = (
            at if at in apart else (states[at].tobytes(), *view.after.items())
            for at, view in enumerate(self.views)
        )
        example, kind = distinct_rows(looked_up(kinds, numbering()))
        by_choice, view, source = self._distinct_rows(example, states[example])

        # Each part is a row of the model, its view, and one of the flat rows that it is made of.
        parts, shares, count = list[tuple[int, int, int]](), list[Fraction](), len(view)
        for at, context, weights in mixed:
            for action in range(actions):
                by_choice[kind[at] * actions + action, context], count = count, count + 1
                first_rows = self.all.position[self.all.start_states[list(weights)]] * actions
                parts += [(count - 1, at, first + action) for first in first_rows.tolist()]
                shares += weights.values()
        several = np.array(parts, np.int64).reshape(-1, 3).T
        row, view, source = np.hstack([[np.arange(len(view)), view, source], several])
        limits.require_size("outcomes", int(moves.sizes[source].sum()), limits.SPELLED_OUT)
        owner, entry = entries_of(moves.first, source)
        weighted = [
            (share * Fraction(weight, total)).as_integer_ratio()
            for share, exact in zip(shares, map(moves.exact, several[2].tolist()), strict=True)
            for total in [sum(weight for _, weight in exact)]
            for _, weight in exact
        ]
        last = np.arange(len(entry) - len(weighted), len(entry))
        weight = moves.weight[entry].overridden(last, Rationals.of(weighted))
        links = np.array(
            [
                (at, event, self.number[to])
                for at in example.tolist()
                for event, to in self.views[at].after.items()
            ]
        )
        link = Patterns(links[:, :2]).last([view[owner], self.all.events[entry]])
        transitions = Rows(offsets(np.bincount(row[owner])), links[link, 2], weight)
        choice = kind[:, None] * actions + np.arange(actions)
        return Dynamics.paying(transitions, flat.reward[entry], by_choice), choice.ravel()

    def _distinct_rows(self, views: Indices, states: States) -> tuple[Indices, Indices, Indices]:
        """[choice, context] a row; and for each row its view and a flat row that gives it.

        Within a view, flat rows with the same events, probabilities and rewards are one.
        """
        actions, contexts = self.actions, states.shape[1]
        size = states.size * actions
        limits.require_size("states times actions times contexts", size, limits.TABLE_ENTRIES)
        outcome = distinct_rows(self.all.events, self.flat.reward.distinct()[1])[1]
        seen = Rows(self.moves.first, outcome, self.moves.weight)
        example, shape = distinct_rows(seen.shared(np.arange(len(seen)))[1])
        by_choice = np.empty((len(views), actions, contexts), np.int64)
        keys, count = [], 0
        for batch in batches(np.full(len(views), actions * contexts), ENTRIES_AT_ONCE):
            shapes = shape.reshape(-1, actions)[self.all.position[states[batch]]]
            shapes += np.arange(len(shapes))[:, None, None] * len(example)
            found, position = numbered(shapes.ravel(), len(shapes) * len(example))
            np.add(position.reshape(shapes.shape).swapaxes(1, 2), count, out=by_choice[batch])
            keys.append(found + batch.start * len(example))
            count += len(found)
        view, shape = np.divmod(np.concatenate(keys), len(example))
        return by_choice.reshape(-1, contexts), views[view], example[shape]

    def _state_labels(self) -> list[str]:
        """The observation; where that is not enough, with the flat state that it may mean."""
        flat, (first, *others), start_states = self.flat, self.all.firsts, self.all.start_states
        seen = [
            "start" if view.observation is None else flat.observations[view.observation]
            for view in self.views
        ]
        counts = Counter(seen)

        def meant(view: View) -> str:
            return flat.states[int(view.state_of[view.starts[start_states[view.starts].argmin()]])]

        return _distinct(
            f"{name} ({meant(view)})"
            if counts[name] > 1 and (others or (view.state_of != first.state_of).any())
            else name
            for name, view in zip(seen, self.views, strict=True)
        )

    def _context_labels(self) -> list[str]:
        """The words that begin or end the names of all of a context's own states, or its start."""
        names, starts = self.flat.states, self.all.start_states[self.starts]
        courses = list(map(np.unique, np.where(self.states == ABSENT, starts, self.states).T))
        is_own = np.bincount(np.concatenate(courses)) == 1
        words = [
            [re.split("(?<=[-_])|(?=[-_])", names[s]) for s in course[is_own[course]].tolist()]
            for course in courses
        ]
        for way in (1, -1):
            shared = (_shared_start([name[::way] for name in word]) for word in words)
            labels = ["".join(each[::way]).strip("-_") for each in shared]
            if all(labels) and len(set(labels)) == len(labels):
                return labels
        return [names[start] for start in starts.tolist()]


def _same_view(first: View, later: Sequence[View], courses: States) -> View:
    """The later view that can stand for a first one, or else that one itself."""
    same = np.flatnonzero((courses[:, first.starts] == first.state_of[first.starts]).all(axis=1))
    return later[same[0]] if len(same) == 1 else first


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
