"""A plan with the claims that prove its bounds. docs/certificates.md is the specification.

Nothing here is trusted: the checker tests the shapes as well as the claims.
"""

from dataclasses import dataclass

from verilmdp.model.grouping import Grouping
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Criterion, Objective, Options
from verilmdp.model.policy import Policy


@dataclass(frozen=True, eq=False)
class QmdpValues:
    """For each step-state, the most that an agent told the context can still earn."""

    layer: Indices
    state: Indices
    value: Floats
    """[context, step_state]"""


@dataclass(frozen=True, eq=False)
class Points:
    """Beliefs, each with the least that every policy loses there against the QMDP values."""

    cell: Indices
    belief: Floats
    """[context, point]"""
    regret: Floats


@dataclass(frozen=True, eq=False)
class Interpolations:
    """Each is a sum of weighted points that fits under one successor belief of a point."""

    source: Indices
    """[interpolation] the point."""
    action: Indices
    outcome: Indices
    """[interpolation] which of the action's edges, counted from 0."""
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


@dataclass(frozen=True, eq=False)
class Grid:
    """The least that every policy loses at each point of a regular grid of beliefs."""

    resolution: int
    regret: Floats
    """[step_state, point]"""
    grouping: Grouping
    """Observations that lead to the same posterior."""


@dataclass(frozen=True, eq=False)
class Lookahead:
    """A tree of beliefs, in which branches may merge. The checker derives beliefs and regrets.

    Its nodes are numbered by depth: first the roots, then each as a link first leads to it.
    """

    roots: int
    """How many of the start states, in their order, have a node."""
    expanded: Indices
    """node * actions + action, for each action whose edges count."""
    source: Indices
    """[link] a position in `expanded`."""
    outcome: Indices
    """[link] which of the action's edges, counted from 0."""
    node: Indices
    """[link] where it leads."""


@dataclass(frozen=True, eq=False)
class Expansion:
    """How to run an exact backward induction. The checker derives the beliefs itself."""

    point: Indices
    """[belief] a point that bounds its actions, or -1."""
    expanded: Indices
    """belief * actions + action, for each action that is followed instead of bounded."""


@dataclass(frozen=True, eq=False, repr=False)
class Certificate:
    """A plan with the claims that prove its bounds."""

    criterion: Criterion
    contexts: Labels
    options: Options
    beside: Options
    policy: Policy
    values: Floats
    """[context, node] the least that the policy earns from the node on."""
    ceilings: QmdpValues
    points: Points
    covers: Interpolations
    opening: Opening
    objective: Objective = "mean"
    prior: Indices | None = None
    """For the worst case and regret: integer weights of the prior that the opening is for."""
    exact: Expansion | None = None
    lower: float = -float("inf")
    upper: float = float("inf")
    grid: Grid | None = None
    lookahead: Lookahead | None = None

    @staticmethod
    def about(
        model: LMDP,
        *,
        policy: Policy,
        values: Floats,
        ceilings: QmdpValues,
        points: Points,
        covers: Interpolations,
        opening: Opening,
    ) -> Certificate:
        problem = model.criterion, model.contexts, model.options, model.beside
        return Certificate(*problem, policy, values, ceilings, points, covers, opening)

    def __repr__(self) -> str:
        return f"<Certificate: {len(self.policy)} nodes, {len(self.points.cell)} points>"
