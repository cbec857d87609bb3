"""The one model type: a latent MDP.

A context is drawn by `weights` and stays hidden; it fixes the distributions for the whole episode.
A reward-mixing MDP is the case where contexts share transitions and rewards are observed.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from verilmdp.model.distributions import Distribution
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState, Edges, derive_edges
from verilmdp.model.errors import InputError
from verilmdp.model.goals import Stated, StateSets
from verilmdp.model.immutable import FrozenDict, ReadOnly
from verilmdp.model.indexing import Flags, Indices, numbered
from verilmdp.model.labels import Labels
from verilmdp.model.options import Criterion, Options

UNAVAILABLE = -1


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
    initial: tuple[ByState, ...]
    """By context: state -> probability, for the positive ones."""
    terminal: tuple[ByState, ...]
    """By context: state -> reward, for the non-zero ones."""
    choices: Dynamics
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
    labels: StateSets = field(default_factory=dict)
    stated: Stated | None = None
    """With a goal, the model as it was given. The model itself then has one more state, the end."""

    def __repr__(self) -> str:
        return f"<LMDP: {self.sizes}; {self.criterion}>"

    @property
    def sizes(self) -> str:
        states = self.stated.states if self.stated else self.states
        return ", ".join(
            f"{len(labels)} {labels.kind}{'s' * (len(labels) != 1)}"
            for labels in (self.contexts, states, self.actions)
        )

    def maximising(self) -> LMDP:
        """The problem that planners and the checker work on. Only `edges` has the negated costs."""
        if not self.criterion.minimize:
            return self
        criterion = replace(self.criterion, minimize=False)
        return replace(self, criterion=criterion, edges=self.edges.negated())

    def with_rewards_hidden(self) -> LMDP:
        """The model for an agent that sees no rewards; itself if they would tell nothing."""
        if not self.criterion.rewards_observed or self.choices.telling_choice() is None:
            return self
        criterion = replace(self.criterion, rewards_observed=False)
        parts = self.weights, self.initial, self.terminal, len(self.states)
        edges = derive_edges(self.choices, criterion, *parts)
        edges = edges if self.edges.sign > 0 else edges.negated()
        options = replace(self.options, rewards="hidden")
        return replace(self, criterion=criterion, edges=edges, options=options)

    def law(
        self, context: object, state: object, action: object, step: int = 1
    ) -> Distribution | None:
        """The distribution for these labels, or None where the action is unavailable."""
        if not 1 <= step <= (self.criterion.horizon or step):
            raise InputError(f"there is no step {step} in {self.criterion}")
        choice_at = self.menu[self.stage(step - 1)]
        choice = int(choice_at[self.states.position(state), self.actions.position(action)])
        position = self.contexts.position(context)
        return None if choice == UNAVAILABLE else self.choices.distribution(choice, position)

    def stage(self, layer: int) -> int:
        """The row of `menu` that is in force at this layer, or at the last one if it is later."""
        return int(self.schedule[min(layer, len(self.schedule) - 1)])

    @property
    def filled_choice_at(self) -> Indices:
        """`menu`, where an unavailable action does as the first available one."""
        is_offered = self.menu != UNAVAILABLE
        first = np.take_along_axis(self.menu, is_offered.argmax(axis=2)[..., None], axis=2)
        return np.where(is_offered, self.menu, first)

    def with_terminal_paid(self) -> LMDP:
        """The same values, with the terminal reward as part of the last action's."""
        if not any(self.terminal):
            return self
        last, discount = self.menu[self.schedule[-1]], self.criterion.discount
        used, position = numbered(last[last != UNAVAILABLE], len(self.choices))
        paying = [
            tuple(
                distribution.paying_more(final, discount)
                for distribution, final in zip(self.choices[at], self.terminal, strict=True)
            )
            for at in used.tolist()
        ]
        choice_at = np.concatenate([self.menu, last[None]])
        choice_at[-1][last != UNAVAILABLE] = len(self.choices) + position
        schedule, none = (
            np.append(self.schedule[:-1], len(self.menu)),
            (FrozenDict[int, Fraction](),) * len(self.contexts),
        )
        choices = Dynamics.of([*self.choices, *paying])
        edges = derive_edges(
            choices, self.criterion, self.weights, self.initial, none, len(self.states)
        )
        return replace(
            self, terminal=none, choices=choices, menu=choice_at, schedule=schedule, edges=edges
        )

    def final_states(self) -> Flags:
        """[state] whether every action stays there and pays 0, at every step."""
        edges, (_, state, _) = self.edges, np.nonzero(self.menu != UNAVAILABLE)
        choice, is_final = self.menu[self.menu != UNAVAILABLE], np.ones(len(self.states), bool)
        stays = (np.diff(edges.first)[choice] == 1) & (edges.target[edges.first[choice]] == state)
        is_final[state[~stays | edges.reward.any(axis=0)[choice]]] = False
        return is_final

    @property
    def last_change(self) -> int:
        """The layer from which the rules stay the same."""
        return int(np.flatnonzero(self.schedule != self.schedule[-1]).max(initial=-1)) + 1

    def frontiers(self, merged_from: int | None) -> Iterator[Indices]:
        """By layer, the states that some policy can reach.

        The layers from `merged_from` on count as one, so a state is in at most one of them.
        """
        states, is_visited = self.edges.opening, np.zeros(len(self.states), bool)
        stationary_at = None
        for layer in count():
            if merged_from is not None and layer >= merged_from:
                states = states[~is_visited[states]]
                is_visited[states], stationary_at = True, None
            if not len(states) or layer == self.criterion.horizon:
                return
            yield states
            if (stage := self.stage(layer)) != stationary_at:
                choice = np.unique(self.menu[stage, states])
                targets = self.edges.target[self.edges.of(choice[choice != UNAVAILABLE])[1]]
                before, states = states, numbered(targets, len(self.states))[0]
                stationary_at = stage if np.array_equal(before, states) else None

    @cached_property
    def reachable(self) -> tuple[Indices, Indices]:
        """The layers and states of the step-states that can be reached, the nearest first."""
        last = len(self.schedule) - 1
        found = list(self.frontiers(None if self.criterion.horizon else last))
        layer = np.minimum(np.arange(len(found)), last).repeat(list(map(len, found)))
        return layer, np.concatenate(found)
