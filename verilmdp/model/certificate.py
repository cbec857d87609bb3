"""A plan with the claims that prove its bounds. docs/certificates.md is the specification.

Nothing here is trusted: the checker tests the shapes as well as the claims.
"""

from __future__ import annotations

from dataclasses import dataclass

from verilmdp.model.edges import Floats, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.options import Criterion, Options
from verilmdp.model.policy import Policy


@dataclass(frozen=True, eq=False)
class Ceilings:
    """For each cell, a (layer, state), the most that an agent told the context can still earn."""

    layer: Indices
    state: Indices
    value: Floats
    """[context, cell]"""


@dataclass(frozen=True, eq=False)
class Points:
    """Beliefs, each with the least that every policy loses there against the ceilings."""

    cell: Indices
    belief: Floats
    """[context, point]"""
    regret: Floats


@dataclass(frozen=True, eq=False)
class Covers:
    """Each cover is a sum of weighted points that fits under one successor belief of a point."""

    source: Indices
    """[cover] the point."""
    action: Indices
    outcome: Indices
    """[cover] which of the action's edges, counted from 0."""
    first_term: Indices
    point: Indices
    """[term]"""
    weight: Floats
    """[term]"""


@dataclass(frozen=True, eq=False)
class Opening:
    """Weighted points that fit under the beliefs at the start."""

    point: Indices
    weight: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    criterion: Criterion
    contexts: Labels
    options: Options
    beside: Options
    policy: Policy
    values: Floats
    """[context, node] the least that the policy earns from the node on."""
    ceilings: Ceilings
    points: Points
    covers: Covers
    opening: Opening
    lower: float = -float("inf")
    upper: float = float("inf")

    def __repr__(self) -> str:
        return f"<Certificate: {len(self.policy)} nodes, {len(self.points.cell)} points>"
