"""The largest undiscounted regrets that some beliefs and their interpolations prove."""

from typing import NamedTuple

import numpy as np

from verilmdp.conventions.possible_moves import uninformative
from verilmdp.conventions.rounding import shares
from verilmdp.model.certificate import Interpolations, Opening, Points
from verilmdp.model.indexing import Floats, Indices, distinct_lines, offsets, owners, run_starts
from verilmdp.planning.job import MARGIN
from verilmdp.planning.totals import plain_mdps
from verilmdp.planning.totals.graph_loops import NONE, Mdp
from verilmdp.planning.totals.told import RUIN, Told

# Above the least number that a certificate may hold.
NEGLIGIBLE = 1e-90


class Proof(NamedTuple):
    regret: float
    points: Points
    covers: Interpolations
    opening: Opening


def no_proof(contexts: int) -> Proof:
    none, nothing = np.zeros(0, np.int64), np.zeros(0)
    covers = Interpolations(none, none, none, np.zeros(1, np.int64), none, nothing)
    return Proof(0, Points(none, np.zeros((contexts, 0)), nothing), covers, Opening(none, nothing))


def proved(
    told: Told, points: Points, covers: Interpolations, roots: Indices, prior: Floats
) -> Proof:
    """The interpolations may fit only up to rounding. `roots` has each start's point or NONE."""
    model, edges, actions = told.model, told.model.edges, told.choice_at.shape[1]
    margin, belief = MARGIN * shares(model).regret, points.belief
    cost, known = (
        np.zeros((len(points.cell), actions)),
        (belief * told.finite[:, points.cell]).sum(0),
    )
    order = points.cell.argsort(kind="stable")
    for rows in np.split(order, run_starts(points.cell[order])[1:-1]):
        cost[rows] = belief.T[rows] @ told.gap[points.cell[rows[0]]].T
    point, action = np.nonzero(told.choice_at[points.cell] != NONE)
    pair, cost = point * actions + action, cost[point, action]

    # A free action that tells nothing leads to points with the very same belief.
    free, choice = np.flatnonzero(cost == 0), told.choice_at[points.cell[point], action]
    found = uninformative(
        model, points, point[free], choice[free], told.step_state_at, told.following
    )
    is_closed, is_move = np.zeros(len(pair), bool), found.holds[found.owner]
    is_closed[free[found.holds]], moves = True, free[found.owner[is_move]]
    cover = owners(covers.first_term)
    taken = pair.searchsorted(covers.source * actions + covers.action)[cover]
    is_kept = ~is_closed[taken] & (covers.weight > NEGLIGIBLE)
    taken = np.append(taken[is_kept], moves)
    outcome = np.append(
        covers.outcome[cover[is_kept]], found.edge[is_move] - edges.first[choice[moves]]
    )
    after = np.append(covers.point[is_kept], found.point[is_move])
    weight = np.append(
        covers.weight[is_kept], edges.probability[found.context, found.edge][is_move]
    )
    order = taken.argsort(kind="stable")
    taken, outcome, after, weight = (
        taken[order],
        outcome[order],
        after[order],
        weight[order] * (1 - margin),
    )

    first = offsets(np.bincount(point)), offsets(np.bincount(taken, minlength=len(pair)))
    must_leave = model.criterion.must_end & (told.state[points.cell] != len(model.states) - 1)
    spare = margin * (belief * np.abs(told.finite[:, points.cell])).sum(axis=0)
    staying = np.where(must_leave, -RUIN * told.size, -(known - spare).clip(0))
    mdp = Mdp(*first, after, weight, -cost * (1 - margin), ~is_closed)
    regret = 0.0 - plain_mdps.best_totals(mdp, staying, margin / 2, 1e10 * NEGLIGIBLE, cap=0).value
    regret[regret < NEGLIGIBLE] = 0

    is_kept = (
        (weight > NEGLIGIBLE) & (regret[after] > 0) & (regret[point] > cost * (1 - margin))[taken]
    )
    taken, outcome, after, weight = (each[is_kept] for each in (taken, outcome, after, weight))
    runs = run_starts(taken * edges.widest + outcome)
    head = runs[:-1]
    covers = Interpolations(
        point[taken[head]], action[taken[head]], outcome[head], runs, after, weight
    )
    room, roots = (
        (edges.initial[:, edges.opening] * prior[:, None])[:, roots != NONE],
        roots[roots != NONE],
    )
    fits = np.divide(room, belief[:, roots], np.full_like(room, np.inf), where=belief[:, roots] > 0)
    weight = fits.min(axis=0) * (1 - margin)
    opening = Opening(roots[weight > NEGLIGIBLE], weight[weight > NEGLIGIBLE])
    total = float(opening.weight @ regret[opening.point])
    return Proof(total, Points(points.cell, belief, regret), covers, opening)


def with_equal_beliefs(points: Points, covers: Interpolations) -> tuple[Points, Interpolations]:
    """Beliefs that agree to 36 bits become equal, and the weights shrink so that they still fit."""
    bits = np.ascontiguousarray(points.belief.T).view(np.int64)
    example, position = distinct_lines((bits + (1 << 15)) >> 16)
    weight = covers.weight * (1 - 2.0**-34)
    return (
        Points(points.cell, points.belief[:, example[position]], points.regret),
        Interpolations(
            covers.source, covers.action, covers.outcome, covers.first_term, covers.point, weight
        ),
    )
