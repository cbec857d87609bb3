"""Make a model from the parts that a reader or a construction has, and validate it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.model import limits
from verilmdp.model.distributions import Choice
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState, derive_edges
from verilmdp.model.errors import InputError, located
from verilmdp.model.goals import Stated, StateSets, ending_at
from verilmdp.model.immutable import FrozenDict
from verilmdp.model.indexing import Indices, distinct_rows, looked_up, numbered, numbering
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.options import Criterion, Options

ANY_STEP = 0
ChoiceMap = Mapping[tuple[int, int], Choice]
"""(state, action) -> choice, for the available actions."""

log = logging.getLogger(__name__)


class Rules(NamedTuple):
    """Where each choice is available. A rule for a step overrides the one for ANY_STEP."""

    dynamics: Dynamics
    step: Indices
    """[rule] counted from 1."""
    state: Indices
    action: Indices
    choice: Indices

    @staticmethod
    def at_all_steps(dynamics: Dynamics, state: Indices, action: Indices) -> Rules:
        """A rule for each of the choices."""
        return Rules(dynamics, np.zeros_like(state), state, action, np.arange(len(state)))

    @staticmethod
    def of(rules: ChoiceMap, at_step: Mapping[int, ChoiceMap] | None = None) -> Rules:
        """From choices in Python's integers."""
        steps = {ANY_STEP: rules, **(at_step or {})}
        places = np.array(
            [(step, *pair) for step, each in steps.items() for pair in each], np.int64
        )
        listed = [choice for each in steps.values() for choice in each.values()]
        dynamics = Dynamics.of([*{id(choice): choice for choice in listed}.values()])
        step, state, action = places.reshape(-1, 3).T
        return Rules(dynamics, step, state, action, looked_up(map(id, listed), numbering()))


def assemble(
    states: Labels,
    actions: Labels,
    contexts: Labels,
    *,
    rules: Rules,
    initial: Sequence[ByState] | None,
    settings: Options,
    weights: Sequence[Fraction] | None = None,
    terminal: Sequence[ByState] | None = None,
    labels: StateSets | None = None,
) -> LMDP:
    """The weights are equal unless they are given."""
    horizon = None if settings.horizon in (None, "inf") else int(settings.horizon or 0)
    limits.require_size("states times contexts", len(states) * len(contexts), limits.TABLE_ENTRIES)
    choices, choice_at, schedule = _stages(rules, horizon, len(states), len(actions))
    discount = Fraction(1) if settings.discount is None else settings.discount
    goal, observed = settings.goal, settings.rewards == "observed"
    criterion = Criterion(horizon, discount, observed, goal, bool(settings.minimize))
    if criterion.is_probability:
        criterion = replace(criterion, rewards_observed=False)
        if observed and choices.telling_choice() is not None:
            raise InputError(
                "`reach` leaves out the rewards, but the agent sees them and they tell contexts"
                " apart; give `rewards='hidden'`, or make what they show a part of the state"
            )
    elif settings.rewards is None and (choice := choices.telling_choice()) is not None:
        _, state, action = np.argwhere(choice_at == choice)[0]
        raise InputError(
            f"rewards differ between contexts ({states.named(state)}, {actions.named(action)}),"
            " so the answer depends on whether the agent sees them:"
            " give `rewards='observed'` or `rewards='hidden'` (in JSON and with arrays,"
            ' "rewards_observed")'
        )
    if horizon is None and any(any(row.values()) for row in terminal or ()):
        log.warning("the horizon is infinite, so the terminal rewards are never paid")
    prior = tuple(weights or [Fraction(1, len(contexts))] * len(contexts))
    starts = _frozen(_starts(states, len(contexts), initial, settings))
    finals = _frozen(terminal if terminal and horizon else [{}] * len(contexts))
    stated = None
    if goal is not None:
        stated = Stated(states, choices, choice_at, finals)
        states, choices, choice_at, finals = ending_at(goal, labels or {}, stated, bool(horizon))
        finals = _frozen(finals)
    edges = derive_edges(choices, criterion, prior, starts, finals, len(states))
    problem = states, actions, contexts, criterion, prior, starts, finals
    model = LMDP(
        *problem,
        choices,
        choice_at,
        schedule,
        edges,
        labels=FrozenDict(labels or {}),
        stated=stated,
    )
    _require_no_dead_end(model)
    if criterion.is_undiscounted_total:
        _require_no_underflow(model)
    return model


def _require_no_underflow(model: LMDP) -> None:
    choices, starts = model.choices, {id(start): start for start in model.initial}.values()
    least = min(
        choices.transitions.probabilities().min(),
        choices.rewards.probabilities().min(),
        np.abs(choices.values.floats[~choices.values.is_zero()]).min(initial=1),
        *filter(None, model.weights),
        *(min(start.values()) for start in starts),
    )
    if least < float(limits.LEAST_UNDISCOUNTED):
        model.criterion.require_horizon_or_discount(
            f"a model with a probability or a reward between 0 and {limits.LEAST_UNDISCOUNTED}"
        )


def _starts(
    states: Labels, contexts: int, initial: Sequence[ByState] | None, settings: Options
) -> Sequence[ByState]:
    if settings.initial == "uniform":
        return [dict.fromkeys(range(len(states)), Fraction(1, len(states)))] * contexts
    if isinstance(settings.initial, Mapping):
        with located("the start in `initial` or initial.csv"):
            return [{states.position(s): p for s, p in settings.initial.items() if p}] * contexts
    if initial is None:
        raise InputError(
            "the model has no start: give `initial=FILE`, a table of states and probabilities"
            " (or put it beside a table as initial.csv), or `initial='uniform'`"
        )
    return initial


def _frozen(rows: Sequence[ByState]) -> tuple[ByState, ...]:
    """Without their zeros. Contexts that share a row go on sharing it."""
    given = {id(row): row for row in rows}
    frozen = {key: FrozenDict((s, x) for s, x in row.items() if x) for key, row in given.items()}
    return tuple(frozen[id(row)] for row in rows)


def _stages(
    rules: Rules, horizon: int | None, states: int, actions: int
) -> tuple[Dynamics, Indices, Indices]:
    """The choices that are in force at some step, the menu, and the schedule."""
    kept = rules.step <= (horizon or limits.HORIZON)
    step, state, action, choice = (column[kept] for column in rules[1:])
    example, position = distinct_rows(np.append(ANY_STEP, step))
    steps, stage = np.append(ANY_STEP, step)[example], position[1:]
    layers = horizon or int(steps[-1]) + 1
    limits.require_size("steps times states", layers * states, limits.TABLE_ENTRIES)
    size = len(steps) * states * actions
    limits.require_size("states times actions times distinct steps", size, limits.TABLE_ENTRIES)
    choice_at = np.full((len(steps), states, actions), UNAVAILABLE)
    choice_at[stage, state, action] = choice
    choice_at = np.where(choice_at == UNAVAILABLE, choice_at[0], choice_at)
    schedule = np.zeros(layers, np.int64)
    schedule[steps[1:] - 1] = np.arange(1, len(steps))
    if len(steps) > layers:
        # General rules that every step overrides are no part of the model.
        choice_at, schedule = choice_at[1:], schedule - 1
    if not (is_available := choice_at != UNAVAILABLE).any():
        raise InputError("no state has an action")
    used, position = numbered(choice_at[is_available], len(rules.dynamics))
    choices, number = rules.dynamics.taken(used).shared()
    choice_at[is_available] = number[position]
    if len(choice_at) == 1:
        return choices, choice_at, schedule
    stage = looked_up((each.tobytes() for each in choice_at), numbering())
    return choices, choice_at[np.unique(stage, return_index=True)[1]], stage[schedule]


def _require_no_dead_end(model: LMDP) -> None:
    """Refuse a state that the agent can reach with a step to take and no action for it."""
    is_stuck = (model.menu == UNAVAILABLE).all(axis=2)
    if not is_stuck.any():
        return
    for layer, states in enumerate(model.frontiers(model.last_change)):
        for state in states[is_stuck[model.stage(layer), states]].tolist():
            raise InputError(
                f"{model.states.named(state)} can be reached at step {layer + 1} but has no"
                " action; to end episodes there, give it one that stays and pays 0"
            )
