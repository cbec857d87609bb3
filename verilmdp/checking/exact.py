"""Exact bounds: the policy's value, and backward induction over the beliefs that matter.

Beliefs are whole numbers in lowest terms, so equal ones merge. An action that the certificate does
not expand is bounded by the known-context value, or by a nearby point of the float proof. That
bound may be rounded down to a whole number, since the true value is one.
"""

from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.checking.ceilings import ProvedCeilings
from verilmdp.checking.common import require
from verilmdp.checking.integers import IntegerModel
from verilmdp.checking.rounding import SMALLEST, shares, up
from verilmdp.model.certificate import Expansion, Points
from verilmdp.model.errors import CertificateError
from verilmdp.model.indexing import Floats, Indices, Integers
from verilmdp.model.policy import Policy, require_indices


class Beliefs(NamedTuple):
    """Distinct beliefs of one layer, and how each row that they came from maps to them."""

    state: Indices
    belief: Integers
    source: Indices
    """The rows that were not all zero."""
    number: Indices
    """[source] which of the distinct beliefs."""
    multiple: Integers
    """[source] the row is this times that belief."""

    @staticmethod
    def merged(state: Indices, rows: Integers) -> Beliefs:
        multiple = np.gcd.reduce(rows, axis=1)
        source = np.flatnonzero(multiple)
        state, rows, multiple = state[source], rows[source], multiple[source]
        rows = rows // multiple[:, None]
        seen: dict[tuple[int, ...], int] = {}
        keys = zip(state.tolist(), *rows.T.tolist(), strict=True)
        number = np.array([seen.setdefault(key, len(seen)) for key in keys], np.int64)
        first = np.unique(number, return_index=True)[1]
        return Beliefs(state[first], rows[first], source, number, multiple)


class Step:
    """The actions expanded in one layer, and the beliefs that they lead to."""

    def __init__(
        self, whole: IntegerModel, layer: int, beliefs: Beliefs, node: Indices, choice: Indices
    ) -> None:
        self._owner, edge = whole.model.edges.of(choice)
        self.earned = (beliefs.belief[node] * whole.rewards(layer, choice)).sum(axis=1)
        rows, target = (
            beliefs.belief[node][self._owner] * whole.passed[edge],
            whole.model.edges.target[edge],
        )
        if layer + 1 == whole.horizon:
            np.add.at(self.earned, self._owner, (rows * whole.terminal[target]).sum(axis=1))
            rows, target = rows[:0], target[:0]
        self.after = Beliefs.merged(target, rows)

    def values(self, later: Integers) -> Integers:
        """Each expanded action's value, given that of each belief in `after`."""
        values: Integers = self.earned.copy()
        after = self.after
        np.add.at(values, self._owner[after.source], after.multiple * later[after.number])
        return values


def bounds_by_points(
    whole: IntegerModel, layer: int, belief: Integers, ceiling: Floats, near: Floats, loss: Floats
) -> Integers:
    """[i, action] a bound on the value, from the `loss` proved for a belief `near` to belief i."""
    share, total = shares(whole.model).regret, belief.sum(axis=1)[:, None]
    chances = (belief / total).astype(np.float64)
    room = np.where(chances < SMALLEST, 0, chances)
    fits = np.divide(room, near, np.full_like(near, np.inf), where=near > 0).min(axis=1)
    most = (chances * up(ceiling, share)).sum(axis=1)
    bound = up(most[:, None] - (fits * (1 - share))[:, None] * loss, share)
    above, below = np.frompyfunc(float.as_integer_ratio, 1, 2)(bound.astype(object))
    floored: Integers = above * (total * whole.unit(layer)) // below
    return floored


def node_values(whole: IntegerModel, policy: Policy) -> Integers:
    """[node, context] the values of a policy that is known to fit the model."""
    model = whole.model
    values = np.zeros((len(policy), len(model.contexts)), object)
    for layer in np.unique(policy.layer)[::-1].tolist():
        nodes = np.flatnonzero(policy.layer == layer)
        choice = model.menu[model.schedule[layer], policy.state[nodes], policy.action[nodes]]
        owner, edge = model.edges.of(choice)
        if layer + 1 == whole.horizon:
            later = whole.terminal[model.edges.target[edge]]
        else:
            link = (policy.first_link[nodes] - model.edges.first[choice])[owner] + edge
            later = values[policy.link_node[link]]
        values[nodes] = whole.earnings(layer, choice, later)
    return values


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
