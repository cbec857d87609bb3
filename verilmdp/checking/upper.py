"""The upper bound: every policy earns at most the ceilings less the claimed regret.

An action's cost is how far it falls below its cell's ceiling. Any policy earns the first ceiling
less its discounted costs. The least such loss, the regret, grows with the unnormalised belief and
is superadditive in it, so points that together fit under a belief bound its regret from below.
"""

from __future__ import annotations

from math import fsum

import numpy as np

from verilmdp.checking.common import (
    edges_of,
    next_layers,
    require,
    require_masses,
    require_numbers,
    sums,
)
from verilmdp.checking.rounding import LARGEST, down, shares, up
from verilmdp.model.certificate import Ceilings, Certificate, Covers, Points
from verilmdp.model.edges import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import require_indices, require_offsets

EDGES_AT_ONCE = 1 << 18


def prove_upper(model: LMDP, certificate: Certificate) -> float:
    ceilings, points, opening = certificate.ceilings, certificate.points, certificate.opening
    edges, share = model.edges, shares(model)
    cell_at = _number_cells(model, ceilings)
    menu = model.menu[model.schedule[ceilings.layer], ceilings.state]
    require((menu >= 0).any(axis=1), "cell {} has no action")
    following = next_layers(model, ceilings.layer)
    costs = _prove_costs(model, ceilings, cell_at, menu, following)

    count = len(points.cell)
    require_indices("points", "cell", points.cell, count, len(menu))
    require_masses("beliefs", points.belief, (len(model.contexts), count), 1)
    require_masses("regrets", points.regret, (count,), LARGEST)
    require(points.belief.any(axis=0), "point {} has an empty belief")
    losses = _prove_covers(model, points, certificate.covers, cell_at, menu, following)
    for belief, cost in zip(points.belief, costs, strict=True):
        losses += belief[:, None] * cost.take(points.cell, axis=0)
    require(
        (points.regret[:, None] <= losses * (1 - share.regret)) | (menu[points.cell] < 0),
        "point {} claims more regret than one of its actions has",
    )

    require_indices("opening", "point", opening.point, None, count)
    require_masses("opening weights", opening.weight, (len(opening.point),), 2)
    require(cell_at[0, edges.opening] >= 0, "start state number {} has no ceiling")
    cell = points.cell[opening.point]
    state = ceilings.state[cell]
    require(cell_at[0, state] == cell, "opening term {} is not a point of the first step")
    fit = _Fit("the opening in state", model, points, state, opening.point, opening.weight)
    for context, start in enumerate(edges.start):
        fit.require_under(start, context)

    first = up(ceilings.value[:, cell_at[0, edges.opening]], share.value)
    gains = (edges.start[:, edges.opening] * first).ravel()
    regrets = opening.weight * down(points.regret[opening.point], share.value)
    return fsum([*gains.tolist(), *(-regrets).tolist()])


def _number_cells(model: LMDP, ceilings: Ceilings) -> Indices:
    """[layer, state] the cell, or -1. Past the horizon, terminal rewards follow the cells."""
    count, layers, states = len(ceilings.layer), len(model.schedule), len(model.states)
    require_indices("ceilings", "layer", ceilings.layer, count, layers)
    require_indices("ceilings", "state", ceilings.state, count, states)
    require_numbers("ceilings", ceilings.value, (len(model.contexts), count))
    cell_at = np.full((layers + 1, states), -1)
    cell_at[ceilings.layer, ceilings.state] = np.arange(count)
    cell_at[layers] = count + np.arange(states)
    return cell_at


def _prove_costs(
    model: LMDP, ceilings: Ceilings, cell_at: Indices, menu: Indices, following: Indices
) -> Floats:
    """[context, cell, action] at most the true cost, which is shown not to be negative."""
    edges, share = model.edges, shares(model).value
    claims = up(np.hstack([ceilings.value, edges.terminal]), share)
    rewards = up(edges.reward, share)
    costs = np.zeros((len(model.contexts), menu.size))
    available = np.flatnonzero(menu >= 0)
    batch = EDGES_AT_ONCE // edges.widest + 1
    for begin in range(0, len(available), batch):
        pairs = available[begin : begin + batch]
        cell, choice = pairs // menu.shape[1], menu.ravel()[pairs]
        owner, edge = edges_of(model, choice)
        successor = cell_at.ravel()[
            (following[cell] * len(model.states))[owner] + edges.target[edge]
        ]
        require(successor >= 0, "a state that can be reached has no ceiling")
        for context, ceiling in enumerate(ceilings.value):
            later = edges.passed[context][edge] * claims[context][successor]
            earned = rewards[context][choice] + sums(owner, later, len(pairs))
            costs[context][pairs] = ceiling[cell] - earned
    costs = costs.reshape(-1, *menu.shape)
    require((costs >= 0).swapaxes(0, 1), "the ceiling of cell {} is below what an action earns")
    return costs


def _prove_covers(
    model: LMDP, points: Points, covers: Covers, cell_at: Indices, menu: Indices, following: Indices
) -> Floats:
    """[point, action] the regret that the covers prove for the steps after the action."""
    edges, count, actions = model.edges, len(covers.source), len(model.actions)
    require_indices("covers", "source", covers.source, count, len(points.cell))
    require_indices("covers", "action", covers.action, count, actions)
    require_indices("covers", "outcome", covers.outcome, count, edges.widest)
    require_indices("covers", "point", covers.point, None, len(points.cell))
    require_offsets("covers", "first_term", covers.first_term, count, len(covers.point))
    require_masses("cover weights", covers.weight, (len(covers.point),), 2)

    pair, cell = covers.source * actions + covers.action, points.cell[covers.source]
    require(np.diff(pair * edges.widest + covers.outcome) > 0, "covers repeat or go back after {}")
    choice = menu[cell, covers.action]
    edge = edges.first[choice] + covers.outcome
    require(
        (choice >= 0) & (edge < edges.first[choice + 1]), "cover {} is for no edge of the model"
    )
    cover = np.repeat(np.arange(count), np.diff(covers.first_term))
    successor = cell_at[following[cell], edges.target[edge]]
    require(points.cell[covers.point] == successor[cover], "term {} is a point of another cell")

    fit = _Fit("cover", model, points, cover, covers.point, covers.weight)
    for context, belief in enumerate(points.belief):
        fit.require_under(belief[covers.source] * edges.passed[context][edge], context)
    terms = covers.weight * points.regret[covers.point]
    return sums(pair[cover], terms, len(points.cell) * actions).reshape(-1, actions)


class _Fit:
    """Groups of weighted points, each of which must fit under a belief of its own."""

    def __init__(
        self, name: str, model: LMDP, points: Points, group: Indices, point: Indices, weight: Floats
    ) -> None:
        require(np.bincount(group) <= len(model.contexts), "{1} {0} has too many terms", name)
        self.name, self.contexts, self.beliefs = name, model.contexts, points.belief
        self.group, self.point, self.weight = group, point, weight * (1 + shares(model).regret)

    def require_under(self, room: Floats, context: int) -> None:
        used = sums(self.group, self.weight * self.beliefs[context][self.point], len(room))
        failure = "{1} {0} does not fit under its belief in context {2!r}"
        require(used <= room, failure, self.name, self.contexts[context])
