"""Write a model in Cassandra's .pomdp format, with the same optimum.

A state there is a context and a cell, and the cell is observed. The format shows nothing before
the first action, so a start that can vary is drawn by an extra first step that pays nothing.
"""

from collections.abc import Iterable

from verilmdp.io.models.cassandra_tables import KEYWORDS
from verilmdp.io.models.unfolding import CREDIT, EXTRA_STEP, Export, Unfolding, decimal, names
from verilmdp.model.lmdp import LMDP


def _names(labels: Iterable[str]) -> list[str]:
    return names(labels, r"[^A-Za-z0-9_-]", "[A-Za-z]", KEYWORDS)


def model_as_cassandra(model: LMDP) -> Export:
    flat, contexts = Unfolding(model), range(len(model.contexts))
    discount, draws_start = flat.discount_below_one(".pomdp"), len(flat.opening) > 1
    notes = list(flat.notes(discount))
    if draws_start:
        notes.append(EXTRA_STEP)
    labels = [flat.describe(sight, layer) for layer, sight in flat.cells]
    seen = _names(labels + ["end"] * (not flat.is_endless) + ["begin"] * draws_start)
    number = {cell: at for at, cell in enumerate(flat.cells)}
    end = len(labels)
    first = len(seen) - 1 if draws_start else number[0, min(flat.opening.values())]
    states = _names(f"{context}-{name}" for context in model.contexts for name in seen)
    actions, start = _names(model.actions), ["0.0"] * len(states)
    lines: list[str] = []
    for context in contexts:
        own = states[context * len(seen) : (context + 1) * len(seen)]
        start[context * len(seen) + first] = decimal(model.edges.weights[context])
        lines += [f"O: * : {state} : {name} 1.0" for state, name in zip(own, seen, strict=True)]
        if not flat.is_endless:
            lines.append(f"T: * : {own[end]} : {own[end]} 1.0")
        for state, chance in model.initial[context].items() if draws_start else ():
            to = own[number[0, flat.opening[state]]]
            lines.append(f"T: * : {own[first]} : {to} {decimal(float(chance))}")
        for here, (layer, sight) in zip(own, flat.cells, strict=False):
            after = flat.after(layer)
            scale = float(model.criterion.discount / discount) ** layer / discount**draws_start
            for action, choice in zip(actions, flat.full_menu(layer, sight), strict=True):
                moves = [(end, 1.0)]
                if after < flat.layers:
                    moves = [(number[after, to], p) for to, p in flat.moves(context, choice)]
                lines += [f"T: {action} : {here} : {own[to]} {decimal(p)}" for to, p in moves]
                if reward := flat.reward(layer, context, choice):
                    lines.append(f"R: {action} : {here} : * : * {decimal(reward * scale)}")
    head = [
        *(f"# {note}" for note in (CREDIT, *notes)),
        f"discount: {decimal(float(discount))}",
        "values: reward",
        f"states: {' '.join(states)}",
        f"actions: {' '.join(actions)}",
        f"observations: {' '.join(seen)}",
        f"start: {' '.join(start)}",
        # SARSOP aborts on a file with no reward.
        "R: * : * : * : * 0.0",
    ]
    return Export("\n".join([*head, *lines, ""]), notes)
