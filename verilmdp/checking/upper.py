"""The upper bound: every policy earns at most the QMDP value less the claimed regret.

Any policy earns the QMDP value of its start, less the discounted Bellman gaps of its actions. The
least such loss at an unnormalised belief b is the regret

    R(s, b) = min_a  b . gap(s, a) + sum_y R(y, discount * p(y | s, a) * b).

R grows with b and is superadditive in it. So R(s, b) >= sum_j w_j R(s, b_j) for any points b_j and
interpolation weights w_j with sum_j w_j b_j <= b. With one point, this is the sawtooth bound of
HSVI and SARSOP.
"""

from math import fsum

import numpy as np

from verilmdp.checking.common import require, require_masses
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions.rounding import LARGEST, down, shares, up
from verilmdp.model.certificate import Interpolations, Opening, Points
from verilmdp.model.indexing import Floats, Indices, require_indices, require_offsets, sums
from verilmdp.model.lmdp import LMDP


def prove_losses(qmdp_values: ProvedQmdp, points: Points, interpolations: Interpolations) -> Floats:
    """Prove each point's regret. Returns [point, action] the least regret of starting so."""
    model, count = qmdp_values.model, len(points.cell)
    require_indices("points", "cell", points.cell, count, len(qmdp_values.choice_at))
    require_masses("beliefs", points.belief, (len(model.contexts), count), 1)
    require_masses("regrets", points.regret, (count,), LARGEST)
    require(points.belief.any(axis=0), "point {} has an empty belief")
    losses = _prove_interpolations(qmdp_values, points, interpolations)
    for belief, bellman_gap in zip(points.belief, qmdp_values.bellman_gaps, strict=True):
        losses += belief[:, None] * bellman_gap.take(points.cell, axis=0)
    losses *= 1 - shares(model).regret
    holds = (points.regret[:, None] <= losses) | (qmdp_values.choice_at[points.cell] < 0)
    holds[~holds] = qmdp_values.keeps_regret(points, *np.nonzero(~holds))
    require(holds, "point {} claims more regret than one of its actions has")
    return losses


def prove_upper(
    qmdp_values: ProvedQmdp, points: Points, opening: Opening, prior: Floats, proved: float
) -> float:
    """The most that any policy earns under `prior`, once the points' regrets are proved.

    `proved` is a regret at the start that was proved in another way.
    """
    model, share = qmdp_values.model, shares(qmdp_values.model).value
    require_indices("opening", "point", opening.point, None, len(points.cell))
    require_masses("opening weights", opening.weight, (len(opening.point),), 2)
    step_state = points.cell[opening.point]
    state = qmdp_values.state[step_state]
    require(
        qmdp_values.step_state_at[0, state] == step_state,
        "opening term {} is not a point of the first step",
    )
    fit = _Fit("the opening in state", model, points, state, opening.point, opening.weight)
    for context, start in enumerate(prior[:, None] * model.edges.initial):
        fit.require_under(start, context)
    gains = prior * up(qmdp_values.at_most(), share)
    regrets = opening.weight * down(points.regret[opening.point], share)
    return min(fsum([*gains.tolist(), *lost]) for lost in ((-regrets).tolist(), [-proved]))


def _prove_interpolations(
    qmdp_values: ProvedQmdp, points: Points, interpolations: Interpolations
) -> Floats:
    """[point, action] the regret that the interpolations prove for the steps after the action."""
    model, count = qmdp_values.model, len(interpolations.source)
    edges, actions = model.edges, len(model.actions)
    require_indices("covers", "source", interpolations.source, count, len(points.cell))
    require_indices("covers", "action", interpolations.action, count, actions)
    require_indices("covers", "outcome", interpolations.outcome, count, edges.widest)
    require_indices("covers", "point", interpolations.point, None, len(points.cell))
    require_offsets(
        "covers", "first_term", interpolations.first_term, count, len(interpolations.point)
    )
    require_masses("cover weights", interpolations.weight, (len(interpolations.point),), 2)

    pair, step_state = (
        interpolations.source * actions + interpolations.action,
        points.cell[interpolations.source],
    )
    require(
        np.diff(pair * edges.widest + interpolations.outcome) > 0,
        "covers repeat or go back after {}",
    )
    choice = qmdp_values.choice_at[step_state, interpolations.action]
    edge = edges.first[choice] + interpolations.outcome
    require(
        (choice >= 0) & (edge < edges.first[choice + 1]), "cover {} is for no edge of the model"
    )
    interpolation = np.repeat(np.arange(count), np.diff(interpolations.first_term))
    successor = qmdp_values.step_state_at[qmdp_values.following[step_state], edges.target[edge]]
    require(
        points.cell[interpolations.point] == successor[interpolation],
        "term {} is a point of another step-state",
    )

    fit = _Fit("cover", model, points, interpolation, interpolations.point, interpolations.weight)
    for context, belief in enumerate(points.belief):
        fit.require_under(belief[interpolations.source] * edges.discounted[context][edge], context)
    terms = interpolations.weight * points.regret[interpolations.point]
    return sums(pair[interpolation], terms, len(points.cell) * actions).reshape(-1, actions)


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
