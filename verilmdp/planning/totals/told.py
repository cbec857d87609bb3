"""The undiscounted totals of an agent that is told the context, and its Bellman gaps."""

import math

import numpy as np

from verilmdp.conventions.rounding import LARGEST
from verilmdp.model.certificate import QmdpValues
from verilmdp.model.errors import InfiniteTotalError
from verilmdp.model.indexing import Floats, Indices, offsets
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.totals import plain_mdps
from verilmdp.planning.totals.graph_loops import NONE
from verilmdp.planning.totals.plain_mdps import EndlessCycleError
from verilmdp.planning.totals.products import LEAST_MOVE, Product, cycle_in, endless_cycle

TIE = 1e-12
"""A Bellman gap below this share of its terms comes from the margins for rounding."""
RUIN = 1e6
"""So many times the model's own numbers stand for an infinite loss."""
REMEDY = "give a horizon (`horizon=H`) or a discount below 1 (`discount=G`)"


class Told:
    def __init__(self, model: LMDP) -> None:
        self.model, edges, last = model, model.edges, len(model.schedule) - 1
        self.layer, self.state = model.reachable
        self.step_state_at = np.full((last + 1, len(model.states)), NONE)
        self.step_state_at[self.layer, self.state] = np.arange(len(self.state))
        self.following = np.minimum(self.layer + 1, last)
        self.choice_at = model.menu[model.schedule[self.layer], self.state]
        step_state, action = np.nonzero(self.choice_at >= 0)
        choice = self.choice_at[step_state, action]
        is_start = np.zeros((len(model.contexts), len(self.state)), bool)
        is_start[:, : len(edges.opening)] = edges.initial[:, edges.opening] > 0
        first, after = offsets(np.bincount(step_state)), self.successors(step_state, choice)
        self.product = product = Product(model, self.state, first, choice, after, is_start)
        try:
            value = self._solve()
        except EndlessCycleError as error:
            raise InfiniteTotalError(
                f"the total is infinite or undefined, as {cycle_in(product, error.nodes)}, which a"
                f" policy can go round for ever without losing by it; {REMEDY}"
            ) from None
        self.value = product.spread(value.clip(-LARGEST), LARGEST)
        """[context, step_state] as a certificate claims them."""
        self.finite = product.spread(np.where(self.is_lost, 0, value), 0)
        self.size = float(np.abs(self.finite).max() + np.abs(edges.reward).max()) or 1.0
        self.matters = product.spread(np.where(product.is_over, 0.0, 1.0), 0).T.astype(
            bool, order="C"
        )
        self._measure_gaps(value, step_state[product.action], action[product.action])

    def successors(self, step_state: Indices, choice: Indices) -> Indices:
        """For the edges of these choices in turn."""
        owner, edge = self.model.edges.of(choice)
        return self.step_state_at[self.following[step_state[owner]], self.model.edges.target[edge]]

    def _solve(self) -> Floats:
        product, model = self.product, self.model
        known, cap = np.where(product.is_over, 0, np.nan), math.inf
        if model.criterion.is_probability and model.edges.sign > 0:
            # Where the goal is sure, a policy may dawdle for longer than any margin allows.
            cap, mdp = 1 + 2 * product.margin, product.mdp
            pays = mdp._replace(exits=mdp.reward > 0)
            pays = plain_mdps.with_exits(pays, ~pays.exits, product.owner[pays.exits])
            known[plain_mdps.surely_ending(pays)[1] != NONE] = cap
        mdp, margins = product.mdp, (product.margin, LEAST_MOVE, cap, known)
        value = plain_mdps.best_totals(mdp, product.staying, *margins).value
        self.is_lost = value == -np.inf
        """[pair] whether every policy loses without end, or misses the goal that it must reach."""
        if self.is_lost.any() and not model.criterion.must_end:
            paid, lost = np.abs(mdp.reward[mdp.reward != 0]), np.flatnonzero(self.is_lost)
            ruin = -RUIN * math.sqrt(paid.min() * paid.max())
            mdp = plain_mdps.with_exits(mdp, np.ones(len(mdp.exits), bool), lost, ruin)
            value = plain_mdps.best_totals(mdp, product.staying, *margins).value
        return value

    def require_finite(self, prior: Floats) -> None:
        product, edges = self.product, self.model.edges
        is_start = (product.node < len(edges.opening)) & (prior[product.context] > 0)
        is_start &= edges.initial[product.context, product.state] > 0
        for context in product.context[is_start & self.is_lost][:1].tolist():
            raise no_finite_total(self.model, endless_cycle(product, ~self.is_lost, context))

    def _measure_gaps(self, value: Floats, step_state: Indices, action: Indices) -> None:
        product, mdp, owner = self.product, self.product.mdp, self.product.owner
        claimed, shape = value.clip(-LARGEST), (*self.choice_at.shape, len(self.value))
        gap = claimed[owner] - plain_mdps.earnings(mdp, claimed, product.margin, LEAST_MOVE)
        gap[gap < TIE * (np.abs(claimed[owner]) + np.abs(mdp.reward)) + 1e-80] = 0
        where = step_state, action, product.context[owner]
        self.gap, self.is_ruinous = np.zeros(shape), np.zeros(shape, bool)
        """[step_state, action, context] at most the Bellman gap that the checker proves."""
        self.gap[where] = gap.clip(0, RUIN * self.size)
        self.is_ruinous[where] = (
            plain_mdps.earnings(mdp, np.where(self.is_lost, -np.inf, 0)) == -np.inf
        )

        self.can_stay = np.zeros(len(value), bool)
        """[pair] whether it lies in an end component that pays nothing, where a policy may stay."""
        self.can_stay[owner[plain_mdps.end_components(mdp)[1]]] = True
        self.can_stay &= product.staying == 0
        is_done = product.is_over | (self.can_stay & (value < 1e-80))
        distance = plain_mdps.distances(mdp._replace(exits=is_done[owner]), gap == 0)[0]
        far = np.where(distance == NONE, distance.max() + 1, distance).astype(float)
        self.steps = np.zeros(shape, np.float32)
        """The same for the expected distance to the end, by actions that lose nothing."""
        self.steps[where] = plain_mdps.earnings(mdp._replace(reward=0 * gap), far)

    def ceilings(self) -> QmdpValues:
        return QmdpValues(self.layer, self.state, self.value)

    def from_start(self, table: Floats | None = None) -> Floats:
        """[context] the totals, or the mean of another [context, step_state] table."""
        edges, table = self.model.edges, self.finite if table is None else table
        found: Floats = np.vecdot(edges.initial[:, edges.opening], table[:, : len(edges.opening)])
        return found


def no_finite_total(model: LMDP, cause: str) -> InfiniteTotalError:
    if model.criterion.must_end and model.criterion.goal:
        label = model.criterion.goal.label
        return InfiniteTotalError(f"no policy reaches {label!r} with probability 1: {cause}")
    return InfiniteTotalError(
        f"the total is infinite or undefined, as no policy is sure to stop collecting: {cause};"
        f" {REMEDY}"
    )
