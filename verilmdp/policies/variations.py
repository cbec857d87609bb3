"""The same dynamics with another prior, or from a later step on, with the edges kept."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.model.immutable import FrozenDict
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP, UNAVAILABLE


def with_prior(model: LMDP, weights: Floats) -> LMDP:
    """The prior in proportion to `weights`."""
    exact = list(map(Fraction, weights.tolist()))
    total = sum(exact)
    prior = tuple(weight / total for weight in exact)
    edges = replace(model.edges, weights=np.array(list(map(float, prior))))
    return replace(model, weights=prior, edges=edges)


def from_step(model: LMDP, layer: int, state: int, action: int) -> LMDP:
    """What is left of an episode that takes this action in a state that it reached at `layer`."""
    last, horizon = len(model.schedule) - 1, model.criterion.horizon
    forced = np.full_like(model.menu[:1], UNAVAILABLE)
    forced[0, state, action] = model.menu[model.schedule[min(layer, last)], state, action]
    later = model.schedule[layer + 1 if horizon else min(layer + 1, last) :]
    start = np.zeros_like(model.edges.initial)
    start[:, state] = 1
    return replace(
        model,
        criterion=replace(model.criterion, horizon=horizon and horizon - layer),
        initial=(FrozenDict({state: Fraction(1)}),) * len(model.contexts),
        menu=np.concatenate([model.menu, forced]),
        schedule=np.append(len(model.menu), later),
        edges=replace(model.edges, initial=start, opening=np.array([state])),
    )
