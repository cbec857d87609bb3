"""Labels, and the dynamics in which an episode ends at its goal.

A label may hold in a state in only some contexts, and the agent does not see it. In a context in
which a state is a goal or is to be avoided, every action leads from there to one more state, the
end, which stays and pays 0.
"""

from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState
from verilmdp.model.episodes import ENDED, with_state
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.indexing import Flags, Indices, distinct_rows
from verilmdp.model.labels import Labels
from verilmdp.model.options import Goal
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import Rows

StateSets = Mapping[str, Flags]
"""Each label with [context, state] where it holds."""


class Stated(NamedTuple):
    """The parts of a model that a goal changes."""

    states: Labels
    choices: Dynamics
    menu: Indices
    terminal: tuple[ByState, ...]


def parse_labels(given: object, states: Labels, contexts: Labels) -> StateSets:
    """Each name has a list of states, or such a list for each of some contexts."""

    def positions(listed: object) -> list[int]:
        if isinstance(listed, str | Mapping) or not isinstance(listed, Iterable):
            raise InputError(f"expected a list of states, found {shown(listed)}")
        return [states.position(state) for state in listed]

    if not isinstance(given, Mapping):
        raise InputError(f"labels: expected names with their states, found {shown(given)}")
    found = {}
    for name, where in given.items():
        with located(f"labels, entry {shown(name)}"):
            holds = np.zeros(
                (len(contexts) if isinstance(where, Mapping) else 1, len(states)), bool
            )
            if isinstance(where, Mapping):
                for context, listed in where.items():
                    holds[contexts.position(context), positions(listed)] = True
            else:
                holds[0, positions(where)] = True
        found[str(name)] = np.broadcast_to(holds, (len(contexts), len(states)))
    return found


def holding(name: str, labels: StateSets, states: Labels, contexts: int) -> Flags:
    """[context, state] for a label or a state, or after "!" for its complement."""
    if name in labels:
        return labels[name]
    if name in states:
        return np.broadcast_to(
            np.arange(len(states)) == states.position(name), (contexts, len(states))
        )
    if name.startswith("!"):
        return ~holding(name[1:], labels, states, contexts)
    raise unknown("label or state", name, [*labels, *states])


def ending(goal: Goal, labels: StateSets, states: Labels, contexts: int) -> tuple[Flags, Flags]:
    """[context, state] where the goal is met, and where the episode ends."""
    is_goal = holding(goal.label, labels, states, contexts)
    if goal.avoid is None:
        return is_goal, is_goal
    return is_goal, is_goal | holding(goal.avoid, labels, states, contexts)


def ending_at(goal: Goal, labels: StateSets, stated: Stated, has_horizon: bool) -> Stated:
    """A state that is both a goal and to be avoided counts as a goal, as in PRISM's until."""
    states, choices, menu, terminal = stated
    contexts, end, is_reach = len(terminal), len(states), goal.kind == "reach"
    is_goal, ends = ending(goal, labels, states, contexts)
    is_goal, ends = (np.pad(flags, ((0, 0), (0, 1))) for flags in (is_goal & is_reach, ends))
    ends[:, end] = True

    menu = np.pad(menu, ((0, 0), (0, 1), (0, 0)), constant_values=-1)
    is_offered = menu >= 0
    is_offered[..., 0] |= ends.all(axis=0) & ~is_offered.any(axis=2)
    _, state, _ = np.nonzero(is_offered)
    choice = menu[is_offered]
    example, position = distinct_rows(choice, np.where(ends.any(axis=0)[state], state, -1))
    state, choice = state[example], choice[example]
    # The new rows: a move to the end, and the sure rewards 0 and 1.
    is_ending, nothing, two = ends.T[state], len(choices.pairings), np.arange(2)
    pairing = np.where(is_ending | is_reach, nothing + is_goal.T[state], choices.pairing[choice])
    dynamics = Dynamics(
        choices.transitions.followed_by(Rows.single(np.array([end]))),
        choices.rewards.followed_by(Rows.single(len(choices.values) + two)),
        Rationals.joined([choices.values, Rationals.shortest(two)]),
        choices.pairings.followed_by(Rows.single(len(choices.rewards) + two)),
        np.where(is_ending, len(choices.transitions), choices.transition[choice]),
        pairing,
    )
    dynamics, number = dynamics.shared()
    menu[is_offered] = number[position]
    finals: Sequence[ByState] = [
        dict.fromkeys(np.flatnonzero(pays & has_horizon).tolist(), Fraction(1))
        if is_reach
        else {state: value for state, value in final.items() if not has_ended[state]}
        for pays, has_ended, final in zip(is_goal, ends, terminal, strict=True)
    ]
    return Stated(with_state(states, ENDED), dynamics, menu, tuple(finals))
