"""The upper bound by a regular grid of beliefs.

It is the argument of `upper`, with every grid point in every step-state as a point, and with
interpolation weights that are computed and not listed. The observations of a group share them: if
l is the group's total likelihood and p(e) >= s(e) l in every context, then the regret after edge e
is at least s(e) times that of the belief b * l in the same state.
"""

from itertools import pairwise
from math import fsum

import numpy as np

from verilmdp.checking.common import require_masses
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions import belief_grid
from verilmdp.conventions.belief_grid import BeliefGrid, point_count
from verilmdp.conventions.factored_links import edge_slots
from verilmdp.conventions.rounding import LARGEST, SMALLEST, shares
from verilmdp.model.certificate import Grid
from verilmdp.model.errors import CertificateError
from verilmdp.model.grouping import NO_SLOT
from verilmdp.model.indexing import Floats, Indices, batches, run_starts

BELIEFS_AT_ONCE = 1 << 15


def prove_grid(qmdp: ProvedQmdp, claimed: Grid, prior: Floats) -> float:
    """Prove the regrets at all grid points, and return the least regret at the start."""
    model, resolution, regret = qmdp.model, claimed.resolution, claimed.regret
    contexts, actions = len(model.contexts), len(model.actions)
    if not (
        2 <= contexts <= belief_grid.MOST_CONTEXTS
        and 1 <= resolution <= belief_grid.MOST_RESOLUTION
        and (count := point_count(contexts, resolution)) <= belief_grid.MOST_POINTS
    ):
        raise CertificateError(f"there is no grid of resolution {resolution} for this model")
    require_masses("grid regrets", regret, (len(qmdp.state), count), LARGEST)
    claimed.grouping.require_well_formed(qmdp.choice_at.size, len(model.edges.observations))
    grid, keep = BeliefGrid(contexts, resolution), 1 - shares(model).regret
    pair = np.flatnonzero(qmdp.choice_at >= 0)
    choice, partition = qmdp.choice_at.ravel()[pair], claimed.grouping.partition[pair]
    shift, slots = edge_slots(model, claimed.grouping, partition, choice)
    for batch in batches((claimed.grouping.sizes(partition) + 1) * count, BELIEFS_AT_ONCE):
        step_state, action = np.divmod(pair[batch], actions)
        owner, edge = model.edges.of(choice[batch])
        slot = slots[shift[batch][owner] + edge]
        after = qmdp.step_state_at[qmdp.following[step_state][owner], model.edges.target[edge]]
        # Leaving an edge out only lowers the regret, and none is left after the last step.
        kept = np.flatnonzero((slot != NO_SLOT) & (after < len(regret)))
        kept = kept[np.lexsort((slot[kept], owner[kept]))]
        first = run_starts(owner[kept] << 32 | slot[kept])
        losses = qmdp.bellman_gaps[:, step_state, action].T @ grid.points
        if len(kept):
            later = _after_groups(
                grid, regret, model.edges.discounted[:, edge[kept]], after[kept], first
            )
            by_owner = run_starts(owner[kept[first[:-1]]])
            for begin, end in pairwise(by_owner.tolist()):
                losses[owner[kept[first[begin]]]] += later[begin:end].sum(axis=0)
        if not (holds := (regret[step_state] <= losses * keep).all(axis=1)).all():
            raise CertificateError(
                f"the grid claims more regret in step-state {step_state[holds.argmin()]}"
                " than one of its actions has"
            )
    starts = prior[:, None] * model.edges.initial[:, model.edges.opening]
    terms = (weight * regret[qmdp.opening, point] for point, weight in grid.interpolate(starts))
    # The weights leave room for the rounding of these products.
    return fsum(np.concatenate([*terms]).tolist())


def _after_groups(
    grid: BeliefGrid, regret: Floats, discounted: Floats, after: Indices, first: Indices
) -> Floats:
    """[group, point] the regret that follows. Group i has the edges first[i] to first[i + 1]."""
    sizes, count = np.diff(first), regret.shape[1]
    discounted = np.where(discounted < SMALLEST, 0, discounted)
    likelihood = np.add.reduceat(discounted, first[:-1], axis=1)
    total = likelihood.repeat(sizes, axis=1)
    scale = np.divide(discounted, total, np.ones_like(total), where=total > 0).min(axis=0)
    expected = np.empty((len(sizes), count))
    for size in np.unique(sizes).tolist():
        edge = first[:-1][sizes == size, None] + np.arange(size)
        expected[sizes == size] = (scale[edge][:, None] @ regret[after[edge]])[:, 0]
    later, row = np.zeros_like(expected), count * np.arange(len(sizes))[:, None]
    for point, weight in grid.interpolate(likelihood[:, :, None] * grid.points[:, None]):
        later += weight * expected.take(row + point)
    return later
