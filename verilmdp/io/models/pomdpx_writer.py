"""Write a model as POMDPX with the same optimum, in the dialect that SARSOP reads.

The context is the hidden variable. Numbers are decimals of 17 digits, as POMDPX has no fractions.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np

from verilmdp.io.models.unfolding import CREDIT, Export, Unfolding, names
from verilmdp.io.text import Texts, decimal, decimals, joined, texts
from verilmdp.model import limits
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP

Clock = Literal["observed", "hidden"]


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
        self.ticks = flat.layers + (not flat.is_infinite)
        size = flat.layers * len(flat.state) * len(model.actions) * len(model.contexts)
        limits.require_size("outcomes to write", size, limits.SPELLED_OUT)
        tick, sight = np.indices((self.ticks, len(flat.state))).reshape(2, -1)
        if clock == "observed" or self.ticks == 1:
            seen, unseen = _values(flat.describe(tick, sight)), _values(model.contexts)
        else:
            ticks = range(1, self.ticks + 1)
            seen = _values(flat.describe())
            unseen = _values(f"{m}_step_{tick}" for tick in ticks for m in model.contexts)
        self.values = seen, unseen
        self.seen, self.unseen = (
            np.broadcast_to(texts(each).reshape(-1, width), (self.ticks, width))
            for each, width in ((seen, len(flat.state)), (unseen, len(model.contexts)))
        )
        """By tick, and by sight or context."""
        self.actions = _values(model.actions)

    def document(self, notes: list[str]) -> str:
        moves, pays = self._entries()
        parts = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<pomdpx version="0.1" id="verilmdp">',
            f"<Description>{'; '.join([CREDIT, *notes])}</Description>",
            f"<Discount>{decimal(float(self.discount))}</Discount>",
            "<Variable>",
            _state_variable("x", self.values[0], observed=True),
            _state_variable("y", self.values[1], observed=False),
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
            _factor("CondProb", "obs", "act x1 y1", _entries(texts(["* * * o0"]))),
            "</ObsFunction>\n<RewardFunction>",
            _factor("Func", "reward", "act x0 y0", pays),
            "</RewardFunction>\n</pomdpx>\n",
        ]
        return "\n".join(parts)

    def _start(self) -> Iterator[str]:
        edges, contexts = self.model.edges, self.unseen[0]
        start = edges.weights[:, None] * edges.initial[:, edges.opening]
        is_possible = (probability := start.sum(axis=0)) > 0
        firsts, probability = self.seen[0, self.flat.opening[is_possible]], probability[is_possible]
        yield _factor("CondProb", "x0", "null", _entries(firsts, probability.clip(max=1)))
        if all(start_of == self.model.initial[0] for start_of in self.model.initial):
            yield _factor("CondProb", "y0", "null", _entries(contexts, edges.weights))
            return
        posteriors = _entries(
            (firsts[:, None] + " " + contexts).ravel(),
            (start[:, is_possible] / probability).T.ravel(),
        )
        # SARSOP adds up entries here, so a wildcard cannot stand for the other values.
        others = texts(sorted(set(self.values[0]) - set(firsts))) + f" {contexts[0]}"
        yield _factor("CondProb", "y0", "x0", posteriors + _entries(others))

    def _hidden_moves(self) -> str:
        ticks = np.arange(len(self.values[1]) // len(self.model.contexts))
        return _entries(
            (self.unseen[ticks] + " " + self.unseen[np.minimum(ticks + 1, self.ticks - 1)]).ravel()
        )

    def _entries(self) -> tuple[str, str]:
        flat = self.flat
        tick, sight = np.indices((self.ticks, len(flat.state))).reshape(2, -1)
        acting = np.flatnonzero(tick < flat.layers)
        acts = flat.acts(tick[acting], sight[acting], copies=True)
        where = (self.seen[tick, sight] + " ")[:, None] + self.unseen[tick]
        here = (texts(self.actions) + " ")[acts.action] + where[acts.cell, acts.context]
        moves = flat.moves(acts)
        idle = np.setdiff1d(np.arange(len(tick)), acts.cell)
        ends = "* " + where[idle] + (" " + self.seen[flat.after(tick[idle]), 0])[:, None]
        targets = (" " + self.seen)[moves.layer, moves.sight]
        scale = float(self.model.criterion.discount / self.discount) ** acts.layer
        return (
            _entries(here[moves.act], moves.probability, targets) + _entries(ends.ravel()),
            _entries(here, flat.rewards(acts) * scale, table="ValueTable"),
        )


def _state_variable(name: str, values: Sequence[str], observed: bool) -> str:
    return (
        f'<StateVar vnamePrev="{name}0" vnameCurr="{name}1" fullyObs="{str(observed).lower()}">'
        f"<ValueEnum>{' '.join(values)}</ValueEnum></StateVar>"
    )


def _entries(
    instances: Texts,
    numbers: Floats | None = None,
    more: Texts | str = "",
    table: str = "ProbTable",
) -> str:
    """The numbers are 1 unless they are given."""
    form = f"</Instance><{table}>{{}}</{table}></Entry>\n"
    ends = form.format(1.0) if numbers is None else decimals(numbers, form)
    return joined("<Entry><Instance>", instances, more, ends)


def _factor(tag: str, name: str, parents: str, entries: str) -> str:
    head = f'<{tag}><Var>{name}</Var><Parent>{parents}</Parent><Parameter type="TBL">'
    return f"{head}\n{entries}</Parameter></{tag}>"
