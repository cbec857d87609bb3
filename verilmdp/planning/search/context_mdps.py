"""The plain MDPs behind a latent one: those of its contexts, and their mean under a belief."""

import numpy as np

from verilmdp.conventions.rounding import TINY
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.search.policy_iteration import stationary_values
from verilmdp.planning.search.qmdp import compute_qmdp
from verilmdp.planning.search.tables import NONE, Records, Unrolled

# Above this much work, value iteration takes longer than loading SciPy for policy iteration.
LONG_VALUE_ITERATION = 100_000_000
# Below so many passes it is not worth it. Policy iteration takes as long as the second number.
FEW_PASSES, POLICY_ITERATION_PASSES = 200, 40
# No proof rests on a mean model's values, so they may start anywhere and end so many roundings off.
MEAN_MODEL_SLACK = 1000


class ContextMdps:
    def __init__(self, lmdp: LMDP, control: Records) -> None:
        self.lmdp, self.control, edges = lmdp, control, lmdp.edges
        self._is_infinite = lmdp.criterion.horizon is None
        self.steps = lmdp.criterion.horizon or 1 / float(1 - lmdp.criterion.discount)
        self.passes = 30 * self.steps if self._is_infinite else 1
        """How often the edges are read, to find the values of a policy."""
        choices = len(lmdp.reachable[0]) * len(lmdp.actions)
        self.pass_work = (
            choices * (len(edges.target) / len(lmdp.choices) + 4) * (len(lmdp.contexts) + 2)
        )
        """Roughly the nanoseconds of one pass."""
        self._iterates_policies = (
            self.passes > FEW_PASSES and self.passes * self.pass_work > LONG_VALUE_ITERATION
        )
        # Only after policy iteration are the values so near that a time limit may cut in.
        control["may_stop_set_up"] = self._iterates_policies
        self.unit = self._reach = 0.0
        """Changes far below this are rounding."""
        if self._is_infinite:
            paid = np.abs(edges.reward[edges.reward != 0])
            self.unit = float(paid.min()) if len(paid) else TINY
            self._reach = 2 * (paid.max(initial=0) + 16 * TINY) * self.steps
        if self._iterates_policies:
            self.passes = POLICY_ITERATION_PASSES

    def solve(self) -> tuple[Unrolled, Floats]:
        """The model with its QMDP values, and [step_state, context] the size of their terms."""
        lmdp, edges, (layer, state) = self.lmdp, self.lmdp.edges, self.lmdp.reachable
        states, layers, count = len(lmdp.states), len(lmdp.schedule), len(layer)
        step_state_at = np.full((layers + 1, states), NONE)
        step_state_at[layer, state], step_state_at[-1] = np.arange(count), count + np.arange(states)
        self._repeating = slice(int(np.searchsorted(layer, layers - 1)), count)
        qmdp = np.concatenate([np.zeros((count, len(lmdp.contexts))), edges.terminal.T])
        self.model = Unrolled(
            first_edge=edges.first,
            target=edges.target,
            discounted=edges.discounted.T.copy(),
            reward=edges.reward.T.copy(),
            choice=lmdp.menu[lmdp.schedule[layer], state],
            next_row=np.minimum(layer + 1, layers - self._is_infinite) * states,
            step_state_at=step_state_at.ravel(),
            qmdp=np.ascontiguousarray(qmdp),
            bellman_gap=np.empty((count, len(lmdp.actions), len(lmdp.contexts))),
            at_stake=np.full(qmdp.shape, self._is_infinite),
        )
        return self.model, self._optimise(self.model)

    def mean_model(self, belief: Floats) -> Unrolled:
        """The MDP that averages the contexts by this belief, solved."""
        model, weights = self.model, belief[:, None]
        mean = model._replace(
            discounted=model.discounted @ weights,
            reward=model.reward @ weights,
            qmdp=model.qmdp @ weights,
            bellman_gap=np.empty((*model.choice.shape, 1)),
            at_stake=np.zeros((len(model.qmdp), 1), bool),
        )
        self._optimise(mean, MEAN_MODEL_SLACK * self._reach)
        return mean

    def floors(self, tables: Indices) -> Floats:
        """[policy, step_state, context] values from which value iteration may rise to theirs."""
        model, last = self.model, self._repeating
        shape = *tables.shape, model.qmdp.shape[1]
        floors = np.full(shape if self._is_infinite else (0, 0, 0), -self._reach)
        for floor, table in zip(floors, tables if self._iterates_policies else (), strict=False):
            choice = np.take_along_axis(model.choice, table[:, None], axis=1)
            floor[last] = self._stationary(model, choice, -1)
        return floors

    def _optimise(self, model: Unrolled, slack: float = 0.0) -> Floats:
        sizes, last = np.abs(model.qmdp), self._repeating
        if self._iterates_policies:
            model.qmdp[last] = self._stationary(model, model.choice, 1)
            sizes[last] = np.abs(model.qmdp[last])
        elif self._is_infinite and not slack:
            model.qmdp[: last.stop] = self._reach
        _iterate(model, self.control, self.unit + slack, sizes)
        return sizes

    def _stationary(self, model: Unrolled, choice_at: Indices, side: int) -> Floats:
        """[step_state, context] just above or below the best values with these choices."""
        margin, last = side * self.control[0]["value_margin"], self._repeating
        values = self._without_cycles(model, choice_at, side)
        if values is None:
            values = stationary_values(model, choice_at[last], margin, self.steps, model.qmdp[last])
        # A linear solve is accurate only relative to the largest value.
        self.unit = max(self.unit, float(np.abs(values).max()))
        return values

    def _without_cycles(self, model: Unrolled, choice_at: Indices, side: int) -> Floats | None:
        """Where the best policies earn nothing on cycles, value iteration from 0 ends soon.

        It is given up as soon as most values change, and no fewer than before.
        """
        one_pass, last = self.control.copy(), self._repeating
        one_pass["stop"] = 1
        one_pass["value_margin"] *= side
        gaps = model.bellman_gap
        if choice_at is not model.choice:
            gaps = np.empty((*choice_at.shape, gaps.shape[2]))
        values, sizes = np.zeros((2, *model.qmdp.shape))
        trial = model._replace(choice=choice_at, qmdp=values, bellman_gap=gaps)
        changed = [np.inf, np.inf]
        for _ in range(POLICY_ITERATION_PASSES):
            change = values[last].copy()
            _iterate(trial, one_pass, 0, sizes)
            np.abs(np.subtract(values[last], change, out=change), out=change)
            noise = 2.0**-50 * np.abs(values[last]).max(axis=0) + 16 * TINY * self.steps
            changed.append(int(np.count_nonzero(change > noise)))
            if not changed[-1]:
                return values[last] + side * 2 * self.steps * (change.max(axis=0) + noise)  # type: ignore[no-any-return]
            if changed[-1] >= max(changed[-3], change.size / 2):
                break
        return None


def _iterate(model: Unrolled, control: Records, unit: float, sizes: Floats) -> None:
    contexts = sizes.shape[1]
    compute_qmdp(model, control, unit, sizes, np.empty(contexts), np.empty(contexts, np.int64))
