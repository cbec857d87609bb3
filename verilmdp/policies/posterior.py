"""Follow a history through a model, and weigh the contexts by it."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from verilmdp.io.logs.histories import Row
from verilmdp.model.distributions import edge_keys, edge_weights
from verilmdp.model.edges import Observation
from verilmdp.model.errors import InputError, located
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import matching_reward, spelled
from verilmdp.simulation.filtering import posterior_of


class Past:
    """A history that some context explains, with each context's log-probability of it."""

    def __init__(self, model: LMDP, rows: Sequence[Row]) -> None:
        self.model = model
        self.moves: list[tuple[int, Observation]] = []
        if not rows and len(model.edges.opening) > 1:
            raise InputError("the model has several start states, so the history must give one")
        self.start = self.state = rows[0].state if rows else int(model.edges.opening[0])
        self.logs = _logs(model.weights)
        self.posteriors: list[Floats] = []
        """At the start, and after each move."""
        with located(f"{rows[0].place}, step 1" if rows else "step 1"):
            probabilities = [start.get(self.state, Fraction(0)) for start in model.initial]
            self._weigh(_logs(probabilities), f"starting in {model.states.named(self.state)}")
        for row, following in zip(rows, [*rows[1:], None], strict=False):
            with located(f"{row.place}, step {len(self.moves) + 1}"):
                self._add(row, following)

    def _add(self, row: Row, following: Row | None) -> None:
        model, layer, action = self.model, len(self.moves), row.action
        if following is None and row[2:] == (None, None, None):
            return
        if action is None and len(model.actions) > 1:
            raise InputError(
                "the action is empty; only the last row may have none, and then no reward or"
                " next_state either"
            )
        if layer == model.criterion.horizon:
            raise InputError(f"the history is longer than the horizon, {layer}")
        after = row.next_state if following is None else following.state
        if following and row.next_state not in (None, after):
            raise InputError(
                f"the next_state is {model.states[row.next_state or 0]!r},"
                f" but {following.place} has {model.states.named(following.state)}"
            )
        action = action or 0
        event = f"{model.actions.named(action)} in {model.states.named(self.state)}"
        number = model.menu[model.stage(layer), self.state, action]
        if number == UNAVAILABLE:
            raise InputError(f"{event} is not available")
        choice, observed = model.choices[int(number)], model.criterion.rewards_observed
        keys = edge_keys(choice, observed)
        fitting = _fitting(keys, after, row.reward if observed else None)
        if len(fitting) > 1:
            if len({keys[at][0] for at in fitting}) == 1:
                raise InputError(f"the history must give the reward for {event}")
            raise InputError(
                f"the history must give the state that followed {event},"
                " as its next_state or in a further row"
            )
        event += "" if after is None else f" leading to {model.states[after]!r}"
        event += (
            f" with reward {spelled(row.reward)}" if observed and row.reward is not None else ""
        )
        if not fitting:
            raise InputError(f"no context explains {event}")
        weights = (
            edge_weights(distribution, keys, observed)[fitting[0]] for distribution in choice
        )
        totals = (sum(distribution.weights) for distribution in choice)
        self._weigh(_logs(list(map(Fraction, weights, totals, strict=True))), event)
        self.state, paid = keys[fitting[0]]
        self.moves.append((action, Observation(self.state, Fraction(*paid) if observed else None)))

    def _weigh(self, logs: Floats, event: str) -> None:
        if not np.isfinite(self.logs + logs).any():
            allowing = np.flatnonzero(np.isfinite(logs))
            names = ", ".join(repr(self.model.contexts[at]) for at in allowing[:3])
            reason = f": the prior or earlier steps rule out all that allow it, such as {names}"
            raise InputError(f"no context explains {event}" + reason * bool(names))
        self.logs = self.logs + logs
        self.posteriors.append(posterior_of(self.logs[None])[0])

    def posterior(self) -> Floats:
        return self.posteriors[-1]


def _fitting(
    keys: Sequence[tuple[int, tuple[int, int]]], state: int | None, reward: Fraction | None
) -> list[int]:
    """The edges that agree with what is given."""
    edges = [at for at, (to, _) in enumerate(keys) if state in (None, to)]
    if reward is None or not edges:
        return edges
    paid = [Fraction(*keys[at][1]) for at in edges]
    match = matching_reward(paid, reward)
    return [] if match is None else [at for at in edges if keys[at][1] == keys[edges[match]][1]]


def _logs(probabilities: Sequence[Fraction]) -> Floats:
    """From the exact numbers, so that no possible event rounds to an impossible one."""
    return np.array(
        [math.log(p.numerator) - math.log(p.denominator) if p else -math.inf for p in probabilities]
    )
