"""Exact bounds: the policy's value, and backward induction over the beliefs that matter.

Beliefs are whole numbers in lowest terms, so equal ones merge. An action that the certificate does
not expand is bounded by the known-context value, or by a nearby point of the float proof. That
bound may be rounded down to a whole number, since the true value is one.
"""

from fractions import Fraction

import numpy as np

from verilmdp.checking.ceilings import ProvedCeilings
from verilmdp.checking.common import require
from verilmdp.conventions.exact_beliefs import Beliefs, Step, bounds_by_points
from verilmdp.conventions.integers import IntegerModel, node_values
from verilmdp.model.certificate import Expansion, Points
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Floats
from verilmdp.model.policy import Policy, require_indices


def prove_exact(
    ceilings: ProvedCeilings, policy: Policy, points: Points, losses: Floats, expansion: Expansion
) -> tuple[Fraction, Fraction]:
    """The policy's value and a bound on the optimum. The float proofs must have passed."""
    model, actions = ceilings.model, len(ceilings.model.actions)
    if model.criterion.horizon is None or len(policy.entry) != len(model.edges.opening):
        raise CertificateError("an exact proof needs a horizon and a policy that uses no chance")
    count = len(expansion.point)
    require_indices("exact", "point + 1", expansion.point + 1, count, len(points.cell) + 1)
    require_indices("exact", "expanded", expansion.expanded, None, count * actions)
    is_expanded = np.zeros((count, actions), bool)
    is_expanded.ravel()[expansion.expanded] = True

    whole = IntegerModel(model)
    beliefs = roots = Beliefs.merged(model.edges.opening, whole.starts)
    steps, done = [], 0
    for layer, known in enumerate(whole.known_context()):
        own = slice(done, done := done + len(beliefs.state))
        if done > count:
            raise CertificateError(f"the exact proof has too few beliefs at step {layer + 1}")
        bounds = (beliefs.belief[:, None] * known[beliefs.state]).sum(axis=2)
        helped = np.flatnonzero(expansion.point[own] >= 0)
        point = expansion.point[own][helped]
        cell = ceilings.cell_at[layer, beliefs.state[helped]]
        require(points.cell[point] == cell, "an exact belief relies on a point of another cell")
        tighter = bounds_by_points(
            whole,
            layer,
            beliefs.belief[helped],
            ceilings.value.T[cell],
            points.belief.T[point],
            losses[point],
        )
        bounds[helped] = np.minimum(bounds[helped], tighter)
        menu = model.menu[model.schedule[layer], beliefs.state]
        bounds[menu < 0] = -np.inf
        node, action = np.nonzero(is_expanded[own] & (menu >= 0))
        step = Step(whole, layer, beliefs, node, menu[node, action])
        steps.append((bounds, node, action, step))
        beliefs = step.after

    later = np.zeros(0, object)
    for bounds, node, action, step in reversed(steps):
        bounds[node, action] = step.values(later)
        later = bounds.max(axis=1)
    earned = (whole.starts * node_values(whole, policy)[policy.entry]).sum()
    return whole.as_fraction(earned), whole.as_fraction(
        (roots.multiple * later[roots.number]).sum()
    )
