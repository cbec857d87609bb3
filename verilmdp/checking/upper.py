"""The upper bound: every policy earns at most the ceilings less the claimed regret.

An action's cost is how far it falls below its cell's ceiling. Any policy earns the first ceiling
less its discounted costs. The least such loss, the regret, grows with the unnormalised belief and
is superadditive in it, so points that together fit under a belief bound its regret from below.
"""

from math import fsum

import numpy as np

from verilmdp.checking.ceilings import ProvedCeilings
from verilmdp.checking.common import require, require_masses
from verilmdp.conventions.rounding import LARGEST, down, shares, up
from verilmdp.model.certificate import Covers, Opening, Points
from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import require_indices, require_offsets


def prove_losses(ceilings: ProvedCeilings, points: Points, covers: Covers) -> Floats:
    """Prove each point's regret. Returns [point, action] the least regret of starting so."""
    model, count = ceilings.model, len(points.cell)
    require_indices("points", "cell", points.cell, count, len(ceilings.menu))
    require_masses("beliefs", points.belief, (len(model.contexts), count), 1)
    require_masses("regrets", points.regret, (count,), LARGEST)
    require(points.belief.any(axis=0), "point {} has an empty belief")
    losses = _prove_covers(ceilings, points, covers)
    for belief, cost in zip(points.belief, ceilings.costs, strict=True):
        losses += belief[:, None] * cost.take(points.cell, axis=0)
    losses *= 1 - shares(model).regret
    require(
        (points.regret[:, None] <= losses) | (ceilings.menu[points.cell] < 0),
        "point {} claims more regret than one of its actions has",
    )
    return losses


def prove_upper(ceilings: ProvedCeilings, points: Points, opening: Opening, prior: Floats) -> float:
    """The most that any policy earns under `prior`, once the points' regrets are proved."""
    model, share = ceilings.model, shares(ceilings.model).value
    require_indices("opening", "point", opening.point, None, len(points.cell))
    require_masses("opening weights", opening.weight, (len(opening.point),), 2)
    cell = points.cell[opening.point]
    state = ceilings.state[cell]
    require(ceilings.cell_at[0, state] == cell, "opening term {} is not a point of the first step")
    fit = _Fit("the opening in state", model, points, state, opening.point, opening.weight)
    for context, start in enumerate(prior[:, None] * model.edges.initial):
        fit.require_under(start, context)
    gains = prior * up(ceilings.at_most(), share)
    regrets = opening.weight * down(points.regret[opening.point], share)
    return fsum([*gains.tolist(), *(-regrets).tolist()])


def _prove_covers(ceilings: ProvedCeilings, points: Points, covers: Covers) -> Floats:
    """[point, action] the regret that the covers prove for the steps after the action."""
    model, count = ceilings.model, len(covers.source)
    edges, actions = model.edges, len(model.actions)
    require_indices("covers", "source", covers.source, count, len(points.cell))
    require_indices("covers", "action", covers.action, count, actions)
    require_indices("covers", "outcome", covers.outcome, count, edges.widest)
    require_indices("covers", "point", covers.point, None, len(points.cell))
    require_offsets("covers", "first_term", covers.first_term, count, len(covers.point))
    require_masses("cover weights", covers.weight, (len(covers.point),), 2)

    pair, cell = covers.source * actions + covers.action, points.cell[covers.source]
    require(np.diff(pair * edges.widest + covers.outcome) > 0, "covers repeat or go back after {}")
    choice = ceilings.menu[cell, covers.action]
    edge = edges.first[choice] + covers.outcome
    require(
        (choice >= 0) & (edge < edges.first[choice + 1]), "cover {} is for no edge of the model"
    )
    cover = np.repeat(np.arange(count), np.diff(covers.first_term))
    successor = ceilings.cell_at[ceilings.following[cell], edges.target[edge]]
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
