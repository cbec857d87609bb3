"""Write a model as POMDPX with the same optimum, in the dialect that SARSOP reads.

The context is the hidden variable. Numbers are decimals of 17 digits, as POMDPX has no fractions.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from verilmdp.io.models.unfolding import CREDIT, Export, Unfolding, decimal, names
from verilmdp.model import limits
from verilmdp.model.lmdp import LMDP

Clock = Literal["observed", "hidden"]
Entries = list[tuple[str, float]]


def model_as_pomdpx(model: LMDP, clock: Clock = "observed") -> Export:
    """`clock` says whether the step is an observed variable or joins the hidden context.

    The agent knows the step either way; solvers differ in which form suits them.
    """
    writer = _Writer(model, clock)
    notes = list(writer.flat.notes(writer.discount))
    return Export(writer.document(notes), notes)


def _values(labels: Iterable[str]) -> list[str]:
    return names(labels, r"[^A-Za-z0-9_.+/-]", r"\w|-\w")


class _Writer:
    def __init__(self, model: LMDP, clock: Clock) -> None:
        self.model, self.flat = model, Unfolding(model)
        flat, self.discount = self.flat, self.flat.discount_below_one("POMDPX")
        self.ticks = flat.layers + (not flat.is_endless)
        size = flat.layers * len(flat.sights) * len(model.actions) * len(model.contexts)
        limits.require_size("outcomes", size * model.edges.widest, limits.OUTCOMES)
        self.is_clock_seen = clock == "observed" or self.ticks == 1
        ticks, sights = range(self.ticks), range(len(flat.sights))
        if self.is_clock_seen:
            self.seen = _values(flat.describe(sight, tick) for tick in ticks for sight in sights)
            self.unseen = _values(model.contexts)
        else:
            self.seen = _values(map(flat.describe, sights))
            self.unseen = _values(f"{m}_step_{tick + 1}" for tick in ticks for m in model.contexts)
        self.actions = _values(model.actions)

    def document(self, notes: list[str]) -> str:
        moves, pays = self._entries()
        parts = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<pomdpx version="0.1" id="verilmdp">',
            f"<Description>{'; '.join([CREDIT, *notes])}</Description>",
            f"<Discount>{decimal(float(self.discount))}</Discount>",
            "<Variable>",
            _state_variable("x", self.seen, observed=True),
            _state_variable("y", self.unseen, observed=False),
            '<ObsVar vname="obs"><ValueEnum>o0</ValueEnum></ObsVar>',
            f'<ActionVar vname="act"><ValueEnum>{" ".join(self.actions)}</ValueEnum></ActionVar>',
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

    def _seen(self, tick: int, sight: int) -> str:
        return self.seen[sight + tick * len(self.flat.sights) * self.is_clock_seen]

    def _unseen(self, tick: int, context: int) -> str:
        return self.unseen[context + tick * len(self.model.contexts) * (not self.is_clock_seen)]

    def _start(self) -> Iterator[str]:
        edges = self.model.edges
        start = edges.weights[:, None] * edges.initial
        chance = start.sum(axis=0)
        opening = [(self.seen[x], state) for state, x in self.flat.opening.items() if chance[state]]
        yield _factor("CondProb", "x0", "null", [(x, min(chance[s], 1)) for x, s in opening])
        posteriors = [
            (f"{x} {self.unseen[context]}", start[context, state] / chance[state])
            for x, state in opening
            for context in range(len(start))
        ]
        if all(start_of == self.model.initial[0] for start_of in self.model.initial):
            yield _factor("CondProb", "y0", "null", zip(self.unseen, edges.weights, strict=False))
        else:
            # SARSOP adds up entries here, so a wildcard cannot stand for the other values.
            firsts = dict(opening)
            others = [(f"{x} {self.unseen[0]}", 1) for x in self.seen if x not in firsts]
            yield _factor("CondProb", "y0", "x0", [*posteriors, *others])

    def _hidden_moves(self) -> Entries:
        return [
            (f"{self._unseen(tick, m)} {self._unseen(min(tick + 1, self.ticks - 1), m)}", 1)
            for tick in range(1 if self.is_clock_seen else self.ticks)
            for m in range(len(self.model.contexts))
        ]

    def _entries(self) -> tuple[Entries, Entries]:
        model, flat = self.model, self.flat
        moves: Entries = []
        pays: Entries = []
        for tick in range(self.ticks):
            after = flat.after(tick)
            scale = float(model.criterion.discount / self.discount) ** tick
            for sight in range(len(flat.sights)):
                menu = flat.full_menu(tick, sight) if tick < flat.layers else []
                for context in range(len(model.contexts)):
                    where = f"{self._seen(tick, sight)} {self._unseen(tick, context)}"
                    if not menu:
                        moves.append((f"* {where} {self._seen(after, 0)}", 1))
                    for action, choice in zip(self.actions, menu, strict=False):
                        moves += [
                            (f"{action} {where} {self._seen(after, seen)}", p)
                            for seen, p in flat.moves(context, choice)
                        ]
                        reward = flat.reward(tick, context, choice)
                        pays.append((f"{action} {where}", reward * scale))
        return moves, pays


def _state_variable(name: str, values: Sequence[str], observed: bool) -> str:
    return (
        f'<StateVar vnamePrev="{name}0" vnameCurr="{name}1" fullyObs="{str(observed).lower()}">'
        f"<ValueEnum>{' '.join(values)}</ValueEnum></StateVar>"
    )


def _factor(tag: str, name: str, parents: str, entries: Iterable[tuple[str, float]]) -> str:
    table = "ProbTable" if tag == "CondProb" else "ValueTable"
    lines = "\n".join(
        f"<Entry><Instance>{instance}</Instance><{table}>{decimal(number)}</{table}></Entry>"
        for instance, number in entries
    )
    return (
        f'<{tag}><Var>{name}</Var><Parent>{parents}</Parent><Parameter type="TBL">\n'
        f"{lines}\n</Parameter></{tag}>"
    )
