"""Exact bounds: the policy's value, and backward induction over the beliefs that matter.

Beliefs are integers in lowest terms, so equal ones merge. An action that the certificate does
not expand is bounded by the known-context value, or by a nearby point of the float proof. That
bound may be rounded down to an integer, since the true value is one.
"""

from fractions import Fraction

import numpy as np

from verilmdp.checking.common import require
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions.exact_beliefs import Beliefs, Step, bounds_by_points
from verilmdp.conventions.integers import IntegerModel, node_values
from verilmdp.model.certificate import Expansion, Points
from verilmdp.model.errors import CertificateError
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Floats, require_indices
from verilmdp.model.policy import Policy


def prove_exact(
    qmdp_values: ProvedQmdp, policy: Policy, points: Points, losses: Floats, expansion: Expansion
) -> tuple[Fraction, Fraction]:
    """The policy's value and a bound on the optimum. The float proofs must have passed."""
    model, actions = qmdp_values.model, len(qmdp_values.model.actions)
    if model.criterion.horizon is None or len(policy.entry) != len(model.edges.opening):
        raise CertificateError("an exact proof needs a horizon and a deterministic policy")
    if isinstance(policy, FactoredPolicy):
        raise CertificateError("an exact proof needs a policy that lists its links")
    count = len(expansion.point)
    require_indices("exact", "point + 1", expansion.point + 1, count, len(points.cell) + 1)
    require_indices("exact", "expanded", expansion.expanded, None, count * actions)
    is_expanded = np.zeros((count, actions), bool)
    is_expanded.ravel()[expansion.expanded] = True

    integers = IntegerModel(model)
    beliefs = roots = Beliefs.merged(model.edges.opening, integers.starts)
    steps, done = [], 0
    for layer, known in enumerate(integers.known_context()):
        rows = slice(done, done := done + len(beliefs.state))
        if done > count:
            raise CertificateError(f"the exact proof has too few beliefs at step {layer + 1}")
        bounds = (beliefs.belief[:, None] * known[beliefs.state]).sum(axis=2)
        helped = np.flatnonzero(expansion.point[rows] >= 0)
        point = expansion.point[rows][helped]
        step_state = qmdp_values.step_state_at[layer, beliefs.state[helped]]
        require(
            points.cell[point] == step_state,
            "an exact belief relies on a point of another step-state",
        )
        tighter = bounds_by_points(
            integers,
            layer,
            beliefs.belief[helped],
            qmdp_values.value.T[step_state],
            points.belief.T[point],
            losses[point],
        )
        bounds[helped] = np.minimum(bounds[helped], tighter)
        choice_at = model.menu[model.schedule[layer], beliefs.state]
        bounds[choice_at < 0] = -np.inf
        node, action = np.nonzero(is_expanded[rows] & (choice_at >= 0))
        step = Step(integers, layer, beliefs, node, choice_at[node, action])
        steps.append((bounds, node, action, step))
        beliefs = step.after

    later = np.zeros(0, object)
    for bounds, node, action, step in reversed(steps):
        bounds[node, action] = step.values(later)
        later = bounds.max(axis=1)
    earned = (integers.starts * node_values(integers, policy)[policy.entry]).sum()
    return integers.as_fraction(earned), integers.as_fraction(
        (roots.multiple * later[roots.number]).sum()
    )
