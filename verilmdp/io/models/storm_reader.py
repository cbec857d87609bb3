"""Read a PRISM or DRN file: an MDP with hidden constants, or a POMDP with a fixed hidden part."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.models.storm_models import MINIMIZE, UNTIL, Built, build
from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError
from verilmdp.model.goals import StateSets, ending
from verilmdp.model.indexing import Indices, entries_of, looked_up, numbering, offsets, owners
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer
from verilmdp.model.options import Goal, Options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows, distributions

ABSENT = -1


class _Context(NamedTuple):
    name: str
    weight: Fraction
    course: Indices
    """[observed state] the one of Storm's states that it means, or ABSENT."""
    draw: Indices | None = None
    """Its outcomes of the choice that draws the hidden part."""


def read_storm(path: FilePath, options: Options, normalizer: Normalizer) -> LMDP:
    if options.initial is not None:
        raise InputError("Storm builds only what its own start can reach, so it takes no `initial`")
    is_probability = options.goal is not None and options.goal.kind == "reach"
    return _Reader(build(path, options.prism, not is_probability), normalizer).model(options)


class _Reader:
    """Storm's states, of all the settings in turn, are flat states here."""

    def __init__(self, built: dict[str, Built], normalizer: Normalizer) -> None:
        parts, seen, actions = list(built.values()), numbering(), numbering()
        self.built, self.first_state = built, offsets([len(part.names) for part in parts])
        self.names = list(chain.from_iterable(part.names for part in parts))
        self.seen = looked_up(chain.from_iterable(part.seen for part in parts), seen)
        self.action = looked_up(chain.from_iterable(part.actions for part in parts), actions)
        self.states, self.actions = Labels("state", seen), Labels("action", actions)
        self.first_choice = offsets(np.concatenate([np.diff(part.first_choice) for part in parts]))
        self.labels = {
            name: np.concatenate(
                [part.labels.get(name, np.zeros(len(part.names), bool)) for part in parts]
            )
            for name in sorted({name for part in parts for name in part.labels})
        }
        choice = owners(offsets(np.concatenate([np.diff(part.first_outcome) for part in parts])))
        target = np.concatenate(
            [part.targets + self.first_state[at] for at, part in enumerate(parts)]
        )
        self.state = owners(self.first_choice)
        """[choice]"""

        def of_outcome(at: int) -> str:
            return self._place(choice[at])

        weight = Rationals.read([p for part in parts for p in part.probabilities], of_outcome)
        self.reward = Rationals.read([paid for part in parts for paid in part.rewards], self._place)
        given = len(self.action), normalizer, self._place, of_outcome
        self.rows = distributions(choice, target, weight, *given)[0]

    def _place(self, choice: int) -> str:
        return (
            f"{self.actions.named(self.action[choice])} in state {self.names[self.state[choice]]!r}"
        )

    def _contexts(self) -> Iterator[_Context]:
        for at, (name, part) in enumerate(self.built.items()):
            weight, flat = Fraction(1, len(self.built)), np.arange(*self.first_state[at : at + 2])
            if len(set(part.seen)) == len(flat):
                yield _Context(name or "0", weight, self._course(flat))
                continue
            for number, each in enumerate(self._drawn(part.start + int(flat[0]))):
                label = " & ".join(filter(None, (name, each.name))) or str(number)
                yield each._replace(name=label, weight=weight * each.weight)

    def _course(self, flat: Indices) -> Indices:
        course = np.full(len(self.states), ABSENT)
        course[self.seen[flat]] = flat
        for other in flat[course[self.seen[flat]] != flat][:1].tolist():
            raise InputError(
                "this is not a latent MDP, as its hidden part changes after the first draw: one"
                f" episode can be in {self.names[other]!r} and in"
                f" {self.names[course[self.seen[other]]]!r}, which look the same"
            )
        return course

    def _drawn(self, start: int) -> list[_Context]:
        """The hidden part is drawn by the first step with several outcomes, before any decision."""
        from scipy.sparse import csgraph, csr_array

        rows, path, first = self.rows, [start], self.rows.first[self.first_choice]
        graph = csr_array(
            (np.ones(len(rows.column)), rows.column.copy(), first), (len(self.seen),) * 2
        )

        def reached(state: int) -> Indices:
            return np.append(path, csgraph.breadth_first_order(graph, state, True, False))

        while first[path[-1] + 1] - (at := first[path[-1]]) == 1 and rows.column[at] not in path:
            path.append(int(rows.column[at]))
        choice, end = self.first_choice[path[-1] : path[-1] + 2].tolist()
        if end > choice + 1:
            return [_Context("", Fraction(1), self._course(reached(start)))]
        size = int(rows.sizes[choice]) * len(self.states)
        limits.require_size("start states times observed states", size, limits.TABLE_ENTRIES)
        shares, groups = rows.shares(choice), dict[str, list[_Context]]()
        for outcome in range(*rows.first[choice : choice + 2]):
            state = int(rows.column[outcome])
            visible, course = (
                self.states[self.seen[state]].split(" & "),
                self._course(reached(state)),
            )
            hidden = [each for each in self.names[state].split(" & ") if each not in visible]
            alike = groups.setdefault(" & ".join(hidden).partition("state ")[0], [])
            # Starts that differ only in what is seen belong to one context.
            for at, other in enumerate(alike):
                if ((other.course == course) | (np.minimum(other.course, course) == ABSENT)).all():
                    both = np.maximum(other.course, course), np.append(other.draw, outcome)  # type: ignore[arg-type]
                    alike[at] = _Context("", other.weight + shares[state], *both)
                    break
            else:
                alike.append(_Context("", shares[state], course, np.array([outcome])))
        return [
            each._replace(name=name + f" ({at + 1})" * bool(name and at))
            for name, alike in groups.items()
            for at, each in enumerate(alike)
        ]

    def model(self, options: Options) -> LMDP:
        found = list(self._contexts())
        contexts = Labels("context", (each.name for each in found))
        size = len(found) * len(self.states) * len(self.actions)
        limits.require_size("states times actions times contexts", size, limits.TABLE_ENTRIES)
        course = np.array([each.course for each in found])
        labels = {name: holds[course] & (course != ABSENT) for name, holds in self.labels.items()}
        # A label that no context contradicts holds in all of them.
        for name, holds in labels.items():
            if not (holds.any(axis=0) & ~holds & (course != ABSENT)).any():
                labels[name] = np.broadcast_to(holds.any(axis=0), holds.shape)
        own = Options(
            goal=Goal("until", UNTIL) if UNTIL in labels else None, minimize=MINIMIZE in labels
        )
        settings = options.over(replace(own, rewards="hidden"))

        choice = self._choices(course, contexts, labels, settings.goal)
        rows, source = self.rows, np.arange(len(self.rows))
        draws = [(at, each.draw) for at, each in enumerate(found) if each.draw is not None]
        if draws:
            entry, first = (
                np.concatenate([each for _, each in draws]),
                offsets([len(each) for _, each in draws]),
            )
            drawing = owners(rows.first)[entry[first[:-1]]]
            where = self.seen[self.state[drawing]], self.action[drawing], [at for at, _ in draws]
            choice[where], source = len(rows) + np.arange(len(draws)), np.append(source, drawing)
            rows = rows.followed_by(Rows(first, rows.column[entry], rows.weight[entry]))
        state, action = np.nonzero(choice[..., 0] != ABSENT)
        rows, paid = (
            replace(rows, column=self.seen[rows.column]),
            self.reward[source.repeat(rows.sizes)],
        )
        starts = [
            part.start + int(self.first_state[at]) for at, part in enumerate(self.built.values())
        ]
        setting = self.first_state.searchsorted(course.max(axis=1), "right") - 1
        return assemble(
            self.states,
            self.actions,
            contexts,
            weights=[each.weight for each in found],
            initial=[{int(self.seen[starts[at]]): Fraction(1)} for at in setting.tolist()],
            rules=Rules.at_all_steps(
                Dynamics.paying(rows, paid, choice[state, action]), state, action
            ),
            settings=settings,
            labels=labels,
        )

    def _choices(
        self, course: Indices, contexts: Labels, labels: StateSets, goal: Goal | None
    ) -> Indices:
        """[state, action, context]. Where a context cannot be, it borrows another's choice."""
        choice = np.full((len(self.states), len(self.actions), len(course)), ABSENT)
        is_stuck = labels.get("deadlock", np.zeros(course.shape, bool)) & (course != ABSENT)
        context, state = np.nonzero(
            (course != ABSENT) & ~(is_stuck & ~is_stuck.all(0, where=course != ABSENT))
        )
        owner, each = entries_of(self.first_choice, course[context, state])
        choice[state[owner], self.action[each], context[owner]] = each
        usual = choice.max(axis=2, keepdims=True)
        is_lacking = (choice == ABSENT) & (usual != ABSENT)
        is_excused = (course == ABSENT) | is_stuck
        if goal is not None:
            is_excused |= ending(goal, labels, self.states, len(course))[1]
        for state, action, context in np.argwhere(is_lacking & ~is_excused.T[:, None])[:1]:
            raise InputError(
                f"{self.states.named(state)} offers {self.actions.named(action)} in some"
                f" contexts but not in {contexts.named(context)}, which would give it away"
            )
        # In a deadlock, Storm's one choice stays, and so does every action of another context.
        stays = np.where(is_stuck, self.first_choice[course], ABSENT).T[:, None]
        return np.where(is_lacking, np.where(stays == ABSENT, usual, stays), choice)
