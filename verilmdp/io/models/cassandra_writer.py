"""Write a model in Cassandra's .pomdp format, with the same optimum.

A state there is a context and a cell, and the cell is observed. The format shows nothing before
the first action, so a start that can vary is drawn by an extra first step that pays nothing.
"""

from collections.abc import Iterable

import numpy as np

from verilmdp.io.models.cassandra_tables import KEYWORDS
from verilmdp.io.models.unfolding import CREDIT, EXTRA_STEP, Export, Unfolding, names
from verilmdp.io.text import decimal, decimals, joined, texts
from verilmdp.model.lmdp import LMDP


def _names(labels: Iterable[str]) -> list[str]:
    return names(labels, r"[^A-Za-z0-9_-]", "[A-Za-z]", KEYWORDS)


def model_as_cassandra(model: LMDP) -> Export:
    flat, edges = Unfolding(model), model.edges
    discount, draws_start = flat.discount_below_one(".pomdp"), len(flat.opening) > 1
    notes = [*flat.notes(discount), *[EXTRA_STEP] * draws_start]
    labels = flat.describe(*flat.cells)
    seen = _names(labels + ["end"] * (not flat.is_infinite) + ["begin"] * draws_start)
    states = _names(f"{context}-{name}" for context in model.contexts for name in seen)
    state, actions = texts(states).reshape(len(model.contexts), -1), texts(_names(model.actions))
    opening, end = flat.cell(0, flat.opening), len(labels)
    start = np.zeros(state.shape)
    start[:, -1 if draws_start else opening[0]] = edges.weights

    acts = flat.acts(*flat.cells, copies=True)
    here = (actions + " : ")[acts.action] + state[acts.context, acts.cell]
    moves, to = flat.moves(acts), state + " "
    target = to[acts.context[moves.act], flat.cell(moves.layer, moves.sight)]
    scale = float(model.criterion.discount / discount) ** acts.layer / float(discount**draws_start)
    reward = flat.rewards(acts) * scale
    context, drawn = np.nonzero(edges.initial[:, edges.opening] * draws_start)
    probabilities = decimals(edges.initial[context, edges.opening[drawn]], "{}\n")
    head = [
        *(f"# {note}" for note in (CREDIT, *notes)),
        f"discount: {decimal(float(discount))}",
        "values: reward",
        f"states: {' '.join(states)}",
        f"actions: {' '.join(actions)}",
        f"observations: {' '.join(seen)}",
        f"start: {' '.join(decimals(start.ravel()))}",
        # SARSOP aborts on a file with no reward.
        "R: * : * : * : * 0.0\n",
    ]
    ends = state[:, end : end + (not flat.is_infinite)].ravel()
    parts = [
        "\n".join(head),
        joined("O: * : ", state.ravel(), " : ", np.tile(texts(seen), len(state)), " 1.0\n"),
        joined("T: * : ", ends, " : ", ends, " 1.0\n"),
        joined("T: * : ", state[context, -1], " : ", to[context, opening[drawn]], probabilities),
        joined(("T: " + here + " : ")[moves.act], target, decimals(moves.probability, "{}\n")),
        joined("R: ", here[reward != 0], decimals(reward[reward != 0], " : * : * {}\n")),
    ]
    return Export("".join(parts), notes)
