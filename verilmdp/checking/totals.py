"""The upper bound with neither a horizon nor a discount.

A step whose inequality holds with room to spare cannot be taken for ever, unless the total is minus
infinity. Steps round a cycle that pays nothing have no such room. They may instead keep the claim
as it is, which needs no rounding, provided that staying for ever is worth no more than the claim.
"""

import numpy as np

from verilmdp.checking.common import require
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.conventions.possible_moves import PossibleEdges, uninformative
from verilmdp.conventions.rounding import LARGEST, down, shares, up
from verilmdp.model.certificate import Certificate, Points
from verilmdp.model.indexing import Flags, Floats, Indices, sums


class ProvedTotals(ProvedQmdp):
    """A claim of LARGEST says that the context cannot be there, and one of -LARGEST that no policy
    reaches the goal from there with probability 1."""

    def _proved_gaps(self) -> Floats:
        model, edges, share = self.model, self.model.edges, shares(self.model).value
        self._possible = PossibleEdges(model)
        self._must_leave = model.criterion.must_end & (self.state != len(model.states) - 1)
        is_absent = self.value[:, self.opening] == LARGEST
        require(~is_absent | (edges.initial[:, edges.opening] == 0), "context {} has no QMDP value")
        self._require_hopeless(self.value == -LARGEST)

        context, step_state, action, owner, edge, after = self._moves(np.abs(self.value) < LARGEST)
        own, later = self.value[context, step_state], self.value[context[owner], after]
        require(later < LARGEST, "a state that can be reached has no QMDP value")
        reward = edges.reward[context, self.choice_at[step_state, action]]
        terms = edges.probability[context[owner], edge] * up(later, share)
        gap = own - (up(reward, share) + sums(owner, terms, len(own)))
        keeps = (reward <= 0) & ((own >= 0) | self._must_leave[step_state])
        keeps[owner[later > own[owner]]] = False
        is_met = np.ones(len(self.state), bool)
        is_met[step_state[~((gap > 0) | keeps)]] = False
        require(is_met, "the QMDP value of step-state {} is below what an action earns")
        gaps = np.zeros((len(model.contexts), *self.choice_at.shape))
        gaps[context, step_state, action] = gap.clip(0)
        return gaps

    def _moves(self, among: Flags) -> tuple[Indices, ...]:
        """The actions of these [context, step_state] pairs, and their possible edges."""
        context, step_state, action = np.nonzero(among[..., None] & (self.choice_at >= 0))
        owner, edge = self._possible.of(context, self.choice_at[step_state, action])
        after = self.step_state_at[self.following[step_state[owner]], self.model.edges.target[edge]]
        require(after >= 0, "a state that can be reached has no QMDP value")
        return context, step_state, action, owner, edge, after

    def _require_hopeless(self, is_marked: Flags) -> None:
        """No policy leaves the marked pairs with probability 1, even if it is told the context."""
        failure = "step-state {} is not one from which the goal is out of reach"
        require((self._must_leave | ~is_marked).T, failure)
        context, step_state, _, owner, _, after = self._moves(is_marked)
        hopeful = np.ones_like(is_marked)
        while True:
            is_safe = np.ones(len(context), bool)
            is_safe[owner[~hopeful[context[owner], after]]] = False
            leaves = ~is_marked
            while True:
                pair = owner[is_safe[owner] & leaves[context[owner], after]]
                if leaves[context[pair], step_state[pair]].all():
                    break
                leaves[context[pair], step_state[pair]] = True
            if (leaves == hopeful).all():
                break
            hopeful = leaves
        require(~(hopeful & is_marked).T, failure)

    def keeps_regret(self, points: Points, point: Indices, action: Indices) -> Flags:
        choice = self.choice_at[points.cell[point], action]
        found = uninformative(self.model, points, point, choice, self.step_state_at, self.following)
        keeps: Flags = found.holds
        regret, step_state = points.regret[point], points.cell[point]
        keeps[found.owner[points.regret[found.point] < regret[found.owner]]] = False
        known = down(self.value[:, step_state], shares(self.model).regret)
        staying = (points.belief[:, point] * known).sum(axis=0)
        keeps &= (regret <= staying) | self._must_leave[step_state]
        return keeps

    def require_bounded(self, certificate: Certificate) -> None:
        """Only where the total is bounded do rising claims prove that the policy ends."""
        step_state = self.step_state_at[certificate.policy.layer, certificate.policy.state]
        is_bounded = (np.abs(self.value[:, step_state]) < LARGEST) & (step_state >= 0)
        require(
            (is_bounded | (certificate.values == -LARGEST)).T,
            "node {} claims a value where there is no QMDP value",
        )

    def by_signs(
        self, certificate: Certificate, prior: Floats, lower: float, upper: float
    ) -> tuple[float, float]:
        """What the signs of the claims prove, with no rounding at all."""
        model, policy = self.model, certificate.policy
        counts = (prior > 0) | (certificate.objective == "worst")
        values, initial = certificate.values[counts], model.edges.initial[counts]
        # From every node that it can reach, the policy then has a chance of reaching the goal.
        is_sure = (values > 0) | (values == -LARGEST) | (policy.state == len(model.states) - 1)
        if model.criterion.is_probability and is_sure.all():
            return 1.0, 1.0
        if (values[:, policy.entry][initial[:, policy.state[policy.entry]] > 0] >= 0).all():
            lower = max(lower, 0.0)
        can_start = prior[:, None] * model.edges.initial[:, model.edges.opening] > 0
        return lower, min(upper, 0.0) if (
            self.value[:, self.opening][can_start] <= 0
        ).all() else upper
