"""Write a model as POMDPX with the same optimum, in the dialect that SARSOP reads.

POMDPX has only a discounted infinite horizon, and shows the agent no rewards. So:
- the step becomes part of a variable, and the last one leads to an end that pays nothing;
- a discount of 1 becomes 0.999, and the reward of step h is scaled by 0.999^-(h-1);
- an observed reward becomes part of the observed variable;
- an unavailable action behaves like an available one, which changes no optimum.
Numbers are decimals of 17 digits, as POMDPX has no fractions.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from decimal import Decimal
from fractions import Fraction
from typing import Literal

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP, UNAVAILABLE

Clock = Literal["observed", "hidden"]

STAND_IN_DISCOUNT = Fraction(999, 1000)
LONGEST_UNDISCOUNTED = 10_000


def model_as_pomdpx(model: LMDP, clock: Clock = "observed") -> str:
    """`clock` says whether the step is an observed variable or joins the hidden context.

    The agent knows the step either way; solvers differ in which form suits them.
    """
    return _Writer(model, clock).document()


class _Writer:
    def __init__(self, model: LMDP, clock: Clock) -> None:
        self.model, self.edges, self.clock = model, model.edges, clock
        criterion = model.criterion
        if criterion.discount == 0:
            raise InputError("POMDPX needs a discount above 0")
        self.discount = STAND_IN_DISCOUNT if criterion.discount == 1 else criterion.discount
        self.layers = len(model.schedule)
        if criterion.discount == 1:
            limits.require_size("undiscounted steps for POMDPX", self.layers, LONGEST_UNDISCOUNTED)
        self.ticks = self.layers + (criterion.horizon is not None)
        # A visible value is an observation, or a state in which an episode starts.
        self.visible = [observation.state for observation in self.edges.observations]
        self.visible += sorted(set(self.edges.opening.tolist()) - set(self.visible))

    def document(self) -> str:
        visible, contexts = len(self.visible), len(self.model.contexts)
        if self.clock == "observed":
            visible *= self.ticks
        else:
            contexts *= self.ticks
        moves, pays = self._entries()
        parts = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<pomdpx version="0.1" id="verilmdp">',
            "<Description>A latent MDP written by verilmdp</Description>",
            f"<Discount>{_decimal(float(self.discount))}</Discount>",
            "<Variable>",
            _state_variable("x", visible, observed=True),
            _state_variable("y", contexts, observed=False),
            '<ObsVar vname="obs"><NumValues>1</NumValues></ObsVar>',
            f'<ActionVar vname="act"><NumValues>{len(self.model.actions)}</NumValues></ActionVar>',
            '<RewardVar vname="reward"/>',
            "</Variable>",
            "<InitialStateBelief>",
            *self._start(),
            "</InitialStateBelief>\n<StateTransitionFunction>",
            _factor("CondProb", "x1", "act x0 y0", moves),
            _factor("CondProb", "y1", "y0", self._hidden_moves()),
            "</StateTransitionFunction>\n<ObsFunction>",
            _factor("CondProb", "obs", "act x1 y1", [("* * * o0", 1)]),
            "</ObsFunction>\n<RewardFunction>",
            _factor("Func", "reward", "act x0 y0", pays),
            "</RewardFunction>\n</pomdpx>\n",
        ]
        return "\n".join(parts)

    def _seen(self, tick: int, visible: int) -> str:
        return f"s{visible + tick * len(self.visible) * (self.clock == 'observed')}"

    def _unseen(self, tick: int, context: int) -> str:
        return f"s{context + tick * len(self.model.contexts) * (self.clock == 'hidden')}"

    def _start(self) -> Iterator[str]:
        start = self.edges.weights[:, None] * self.edges.initial
        chance = start.sum(axis=0)
        opening = [(f"s{self.visible.index(s)}", s) for s in np.flatnonzero(chance).tolist()]
        yield _factor("CondProb", "x0", "null", [(x, chance[state]) for x, state in opening])
        posteriors = [
            (f"{x} s{context}", start[context, state] / chance[state])
            for x, state in opening
            for context in range(len(start))
        ]
        if all(start_of == self.model.initial[0] for start_of in self.model.initial):
            prior = [(f"s{context}", float(w)) for context, w in enumerate(self.model.weights)]
            yield _factor("CondProb", "y0", "null", prior)
        else:
            yield _factor("CondProb", "y0", "x0", [("* s0", 1), *posteriors])

    def _hidden_moves(self) -> list[tuple[str, float]]:
        ticks = range(self.ticks if self.clock == "hidden" else 1)
        return [
            (f"{self._unseen(tick, m)} {self._unseen(min(tick + 1, self.ticks - 1), m)}", 1)
            for tick in ticks
            for m in range(len(self.model.contexts))
        ]

    def _entries(self) -> tuple[list[tuple[str, float]], list[tuple[str, float]]]:
        model, edges = self.model, self.edges
        size = self.layers * len(self.visible) * len(model.actions) * len(model.contexts)
        limits.require_size("outcomes", size * edges.widest, limits.OUTCOMES)
        final = edges.passed * edges.terminal[:, edges.target]
        moves: list[tuple[str, float]] = []
        pays: list[tuple[str, float]] = []
        for tick in range(self.ticks):
            after = min(tick + 1, self.ticks - 1)
            scale = float(model.criterion.discount / self.discount) ** tick
            for visible, state in enumerate(self.visible):
                here = self._seen(tick, visible)
                menu = model.menu[model.schedule[min(tick, self.layers - 1)], state]
                stopped = tick == self.layers or menu.max() == UNAVAILABLE
                for context in range(len(model.contexts)):
                    where = f"{here} {self._unseen(tick, context)}"
                    if stopped:
                        moves.append((f"* {where} {self._seen(after, 0)}", 1))
                        continue
                    for action, choice in enumerate(np.where(menu < 0, menu.max(), menu).tolist()):
                        own = slice(edges.first[choice], edges.first[choice + 1])
                        moves += [
                            (f"a{action} {where} {self._seen(after, seen)}", p)
                            for seen, p in zip(
                                edges.observation[own].tolist(),
                                edges.probability[context, own].tolist(),
                                strict=True,
                            )
                            if p
                        ]
                        reward = edges.reward[context, choice]
                        if after == self.layers:
                            reward += final[context, own].sum()
                        pays.append((f"a{action} {where}", reward * scale))
        return moves, pays


def _state_variable(name: str, count: int, observed: bool) -> str:
    return (
        f'<StateVar vnamePrev="{name}0" vnameCurr="{name}1" fullyObs="{str(observed).lower()}">'
        f"<NumValues>{count}</NumValues></StateVar>"
    )


def _factor(tag: str, name: str, parents: str, entries: Iterable[tuple[str, float]]) -> str:
    table = "ProbTable" if tag == "CondProb" else "ValueTable"
    lines = "\n".join(
        f"<Entry><Instance>{instance}</Instance><{table}>{_decimal(number)}</{table}></Entry>"
        for instance, number in entries
    )
    return (
        f'<{tag}><Var>{name}</Var><Parent>{parents}</Parent><Parameter type="TBL">\n'
        f"{lines}\n</Parameter></{tag}>"
    )


def _decimal(number: float) -> str:
    return format(Decimal(repr(float(number))), "f")
