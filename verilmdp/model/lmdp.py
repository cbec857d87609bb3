"""The one model type: a latent MDP.

A context is drawn by `weights` and stays hidden; it fixes the laws for the whole episode.
A reward-mixing MDP is the case where contexts share transitions and rewards are observed.
"""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import numpy as np

from verilmdp.model import limits
from verilmdp.model.edges import Edges, Indices, ReadOnly, derive_edges
from verilmdp.model.errors import InputError, located
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Choice, Law, rewards_tell_contexts_apart
from verilmdp.model.options import Criterion, Options

Rules = Mapping[tuple[int, int], Choice]
"""(state, action) -> choice, for the available actions."""

UNAVAILABLE = -1

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class LMDP(ReadOnly):
    """A validated model. Get one from `read_model` or `from_arrays`.

    A layer is a step counted from 0. With an infinite horizon, the last layer stands for its own
    step and all later ones. Layers with the same rules share a stage.
    """

    states: Labels
    actions: Labels
    contexts: Labels
    criterion: Criterion
    weights: tuple[Fraction, ...]
    initial: tuple[dict[int, Fraction], ...]
    """By context: state -> probability, for the positive ones."""
    terminal: tuple[dict[int, Fraction], ...]
    """By context: state -> reward, for the non-zero ones."""
    choices: tuple[Choice, ...]
    menu: Indices
    """[stage, state, action] a position in `choices`, or UNAVAILABLE."""
    schedule: Indices
    """[layer] the stage."""
    edges: Edges
    options: Options = field(default_factory=Options)
    """What the user changed when reading the model."""
    beside: Options = field(default_factory=Options)
    """What the files beside a table supplied."""
    sources: tuple[Path, ...] = ()
    """The files that it was read from, which no output may replace."""

    def __repr__(self) -> str:
        return f"<LMDP: {self.sizes}; {self.criterion}>"

    @property
    def sizes(self) -> str:
        return ", ".join(
            f"{len(labels)} {labels.kind}{'s' * (len(labels) != 1)}"
            for labels in (self.contexts, self.states, self.actions)
        )

    def with_rewards_hidden(self) -> LMDP:
        """The model for an agent that sees no rewards; itself if they would tell nothing."""
        if not (
            self.criterion.rewards_observed and any(map(rewards_tell_contexts_apart, self.choices))
        ):
            return self
        criterion = replace(self.criterion, rewards_observed=False)
        parts = self.weights, self.initial, self.terminal, len(self.states)
        edges, options = (
            derive_edges(self.choices, criterion, *parts),
            replace(self.options, rewards="hidden"),
        )
        return replace(self, criterion=criterion, edges=edges, options=options)

    def law(self, context: object, state: object, action: object, step: int = 1) -> Law | None:
        """The law for these labels, or None where the action is unavailable."""
        if not 1 <= step <= (self.criterion.horizon or step):
            raise InputError(f"there is no step {step} in {self.criterion}")
        stage = self.schedule[min(step, len(self.schedule)) - 1]
        choice = int(self.menu[stage, self.states.position(state), self.actions.position(action)])
        position = self.contexts.position(context)
        return None if choice == UNAVAILABLE else self.choices[choice][position]


def assemble(
    states: Labels,
    actions: Labels,
    contexts: Labels,
    *,
    weights: Sequence[Fraction],
    initial: Sequence[Mapping[int, Fraction]] | None,
    rules: Rules,
    settings: Options,
    rules_at_step: Mapping[int, Rules] | None = None,
    terminal: Sequence[Mapping[int, Fraction]] | None = None,
) -> LMDP:
    """Make a model from a reader's parts. `rules_at_step` overrides `rules` at steps from 1."""
    horizon = None if settings.horizon in (None, "inf") else int(settings.horizon or 0)
    special = {
        step: overrides
        for step, overrides in sorted((rules_at_step or {}).items())
        if horizon is None or step <= horizon
    }
    layers = horizon or max(special, default=0) + 1
    limits.require_size("steps times states", layers * len(states), limits.TABLE_ENTRIES)
    limits.require_size("states times contexts", len(states) * len(contexts), limits.TABLE_ENTRIES)
    choices, menu, schedule = _share_rules(rules, special, layers, (len(states), len(actions)))

    discount = Fraction(1) if settings.discount is None else settings.discount
    criterion = Criterion(horizon, discount, settings.rewards == "observed")
    if settings.rewards is None:
        _require_uninformative_rewards(choices, menu, states, actions)

    if settings.initial == "uniform":
        starts = (dict.fromkeys(range(len(states)), Fraction(1, len(states))),) * len(contexts)
    elif isinstance(settings.initial, Mapping):
        with located("the start in --initial or initial.csv"):
            given = {states.position(label): p for label, p in settings.initial.items() if p}
        starts = (given,) * len(contexts)
    elif initial is None:
        raise InputError(
            "the model has no start: give --initial FILE, a table of states and probabilities"
            " (or put it beside a table as initial.csv), or --initial uniform"
        )
    else:
        # Contexts that share a start go on sharing it.
        rows = {id(row): row for row in initial}
        positive = {key: {s: p for s, p in row.items() if p} for key, row in rows.items()}
        starts = tuple(positive[id(row)] for row in initial)
    finals = tuple(
        {state: value for state, value in row.items() if value and horizon}
        for row in terminal or [{}] * len(contexts)
    )
    if horizon is None and any(any(row.values()) for row in terminal or ()):
        log.warning("the horizon is infinite, so the terminal rewards are never paid")
    edges = derive_edges(choices, criterion, weights, starts, finals, len(states))
    model = LMDP(
        states,
        actions,
        contexts,
        criterion,
        tuple(weights),
        starts,
        finals,
        choices,
        menu,
        schedule,
        edges,
    )
    _require_no_dead_end(model)
    return model


def _share_rules(
    rules: Rules, special: Mapping[int, Rules], layers: int, shape: tuple[int, int]
) -> tuple[tuple[Choice, ...], Indices, Indices]:
    size = (len(special) + 1) * shape[0] * shape[1]
    limits.require_size("states times actions times distinct steps", size, limits.TABLE_ENTRIES)
    numbering: dict[Choice, int] = {}
    by_identity: dict[int, int] = {}

    def number(choice: Choice) -> int:
        # Hashing a large choice is slow, and builders pass the same object many times.
        if id(choice) not in by_identity:
            by_identity[id(choice)] = numbering.setdefault(choice, len(numbering))
        return by_identity[id(choice)]

    usual = np.full(shape, UNAVAILABLE, dtype=np.int64)
    for key, choice in rules.items():
        usual[key] = number(choice)
    stages = {usual.tobytes(): 0} if len(special) < layers else {}
    schedule = np.zeros(layers, dtype=np.int64)
    for step, overrides in special.items():
        stage = usual.copy()
        for key, choice in overrides.items():
            stage[key] = number(choice)
        schedule[step - 1] = stages.setdefault(stage.tobytes(), len(stages))
    menu = np.frombuffer(b"".join(stages), dtype=np.int64).reshape(-1, *shape).copy()
    # A general rule that every step overrides is no part of the model.
    used, choices = np.unique(menu[menu != UNAVAILABLE]), list(numbering)
    menu[menu != UNAVAILABLE] = np.searchsorted(used, menu[menu != UNAVAILABLE])
    return tuple(choices[at] for at in used), menu, schedule


def _require_uninformative_rewards(
    choices: Sequence[Choice], menu: Indices, states: Labels, actions: Labels
) -> None:
    for number, choice in enumerate(choices):
        if rewards_tell_contexts_apart(choice):
            _, state, action = np.argwhere(menu == number)[0]
            raise InputError(
                f"rewards differ between contexts ({states.named(state)}, {actions.named(action)}),"
                " so the answer depends on whether the agent sees them:"
                ' give --rewards observed or --rewards hidden (in JSON, "rewards_observed")'
            )


def _require_no_dead_end(model: LMDP) -> None:
    """Refuse a state that the agent can reach with a step to take and no action for it."""
    stuck = (model.menu == UNAVAILABLE).all(axis=2)
    if not stuck.any():
        return
    first, target = model.edges.first, model.edges.target
    last = len(model.schedule) - 1
    # From here on the rules stay the same, so a state needs only one visit.
    changes = np.flatnonzero(model.schedule != model.schedule[-1])
    settled = int(changes[-1]) + 1 if len(changes) else 0
    frontier, visited, layer = set(model.edges.opening.tolist()), set[int](), 0
    while frontier and layer != model.criterion.horizon:
        stage = model.schedule[min(layer, last)]
        if layer >= settled:
            visited |= frontier
        reached: set[int] = set()
        for state in sorted(frontier):
            if stuck[stage, state]:
                raise InputError(
                    f"{model.states.named(state)} can be reached at step {layer + 1} but has no"
                    " action; to end episodes there, give it one that stays and pays 0"
                )
            for choice in model.menu[stage, state]:
                if choice != UNAVAILABLE:
                    reached.update(target[first[choice] : first[choice + 1]].tolist())
        frontier, layer = reached - visited, layer + 1
