"""Good Markov policies without a proof: the three heuristics of the multi-model literature.

Weight-select-update (Steimle, Kaufman and Denton, 2021) chooses actions backwards, by their value
averaged over the prior. Coordinate ascent (Su and Petrik, 2023) repeats that with the probability
of being in each context and state under the current policy.
"""

from collections.abc import Sequence

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.layered.known_context import KnownContext, Moves, Table


def mean_model(known: KnownContext) -> Table:
    """The best policy of the MDP whose distributions are averaged over the prior."""
    edges = known.model.edges
    tables = (edges.weights[None] @ by for by in (edges.terminal, edges.reward, edges.discounted))
    return known.induction(lambda _, earned: earned[0].argmax(axis=1), *tables)[0]


def mean_model_value(known: KnownContext) -> float:
    return value_of(known, mean_model(known))


def weight_select_update(known: KnownContext) -> tuple[Table, float]:
    return _select(known, [known.model.edges.weights[:, None]] * len(known.layers))


def coordinate_ascent(known: KnownContext, table: Table) -> tuple[Table, float]:
    """Improve a policy until no single backward pass can."""
    value = value_of(known, table)
    while True:
        better, gained = _select(known, occupancy(known, table))
        if gained <= value + 1e-13 * abs(value):
            return table, value
        table, value = better, gained


def _select(known: KnownContext, weights: Sequence[Floats]) -> tuple[Table, float]:
    """Choose backwards by [context, state] weights; where all are 0, by the prior."""
    prior = known.model.edges.weights[:, None]

    def choose(layer: int, earned: Floats) -> Indices:
        weight = np.where(weights[layer].any(axis=0), weights[layer], prior)
        scores = (weight[..., None] * np.nan_to_num(earned, neginf=0)).sum(axis=0)
        best: Indices = np.where(np.isfinite(earned[0]), scores, -np.inf).argmax(axis=1)
        return best

    table, values = known.induction(choose)
    return table, float(np.vdot(known.start, values[0]))


def _moves(known: KnownContext, layer: int, table: Table) -> Moves:
    model, states = known.model, known.layers[layer].states
    return Moves.of(model, model.menu[model.schedule[layer], states, table[layer][states]])


def occupancy(known: KnownContext, table: Table) -> list[Floats]:
    """By layer, [context, state] the discounted probability of being there."""
    edges, by_layer = known.model.edges, [known.start]
    for layer, (states, *_) in enumerate(known.layers[:-1]):
        moves, after = _moves(known, layer, table), np.zeros(known.start.shape[::-1])
        flows = by_layer[-1][:, states[moves.owner]] * edges.discounted[:, moves.edge]
        np.add.at(after, edges.target[moves.edge], flows.T)
        by_layer.append(after.T)
    return by_layer


def value_of(known: KnownContext, table: Table) -> float:
    return float(np.vdot(known.start, known.induction(lambda layer, _: table[layer])[1][0]))
