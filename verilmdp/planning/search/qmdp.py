"""Set-up: each context's optimal value (QMDP) and Bellman gaps, by value iteration.

    U_m(s) = max_a Q_m(s, a),   Q_m(s, a) = r_m(s, a) + discount * sum_y p_m(y | s, a) U_m(y),

and gap_m(s, a) = U_m(s) - Q_m(s, a).
"""

import numpy as np

from verilmdp.conventions.rounding import TINY
from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.tables import NONE, Records, Unrolled
from verilmdp.runtime.compilation import entry, inlined

# From so many contexts on, the innermost loop runs over them and not over the edges.
WIDE_ROW = 8


@inlined
def successor(model: Unrolled, step_state: int, edge: int) -> int:
    return model.step_state_at[np.uint64(model.next_row[step_state] + model.target[edge])]  # type: ignore[no-any-return]


@inlined
def outward(number: float, margin: float) -> float:
    """Up for a positive margin and down for a negative one, further than the checker moves it."""
    return number + (abs(number) * margin + (4 * TINY if margin > 0 else -4 * TINY))


@inlined
def has_settled(old: float, new: float, margin: float, unit: float) -> bool:
    return abs(old - new) <= margin * (abs(new) + unit)


@inlined
def _is_at_stake(model: Unrolled, step_state: int, context: int, noise: float) -> bool:
    for action in range(model.choice.shape[1]):
        choice = model.choice[step_state, action]
        if choice == NONE:
            continue
        if model.bellman_gap[step_state, action, context] > noise:
            return True
        for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
            if (
                model.discounted[edge, context] > 0
                and model.at_stake[successor(model, step_state, edge), context]
            ):
                return True
    return False


@inlined
def _add_expected(
    model: Unrolled, step_state: int, choice: int, margin: float, earned: Floats
) -> None:
    first, end = np.uint64(model.first_edge[choice]), np.uint64(model.first_edge[choice + 1])
    if len(earned) >= WIDE_ROW:
        for edge in range(first, end):
            later, discounted = (
                model.qmdp[successor(model, step_state, edge)],
                model.discounted[edge],
            )
            for m in range(len(earned)):
                earned[m] += discounted[m] * outward(later[m], margin)
        return
    for m in range(len(earned)):
        total = 0.0
        for edge in range(first, end):
            value = model.qmdp[np.uint64(successor(model, step_state, edge)), m]
            total += model.discounted[edge, m] * outward(value, margin)
        earned[m] += total


@entry
def compute_qmdp(
    model: Unrolled, control: Records, unit: float, sizes: Floats, most: Floats, best: Indices
) -> None:
    """Bring the upper bounds down to the QMDP values, and set each action's Bellman gap.

    An infinite horizon starts from bounds that are too high, and each pass keeps them valid.
    `sizes` gets the same values with all signs dropped, which says how much rounding adds up.
    `most` and `best` are room for a number by context.
    """
    state = control[0]
    margin, qmdp, bellman_gap = state["value_margin"], model.qmdp, model.bellman_gap
    step_states, actions, contexts = bellman_gap.shape
    settled = False
    while not settled:
        settled = True
        for step_state in range(step_states - 1, -1, -1):
            for action in range(actions):
                choice, earned = model.choice[step_state, action], bellman_gap[step_state, action]
                for m in range(contexts):
                    earned[m] = outward(model.reward[choice, m], margin) if choice >= 0 else -np.inf
                if choice != NONE:
                    _add_expected(model, step_state, choice, margin, earned)
                for m in range(contexts):
                    is_better = action == 0 or earned[m] > most[m]
                    most[m] = earned[m] if is_better else most[m]
                    best[m] = choice if is_better else best[m]
            for action in range(actions):
                for m in range(contexts):
                    bellman_gap[step_state, action, m] = (
                        most[m] - bellman_gap[step_state, action, m]
                    )
            for m in range(contexts):
                settled &= has_settled(qmdp[step_state, m], most[m], margin, unit)
                qmdp[step_state, m], choice = most[m], best[m]
                size = abs(model.reward[choice, m])
                for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                    size += model.discounted[edge, m] * sizes[successor(model, step_state, edge), m]
                sizes[step_state, m] = size
                if not state["infinite_horizon"]:
                    model.at_stake[step_state, m] = _is_at_stake(
                        model, step_state, m, margin * size
                    )
        settled |= not state["infinite_horizon"] or state["stop"] * state["may_stop_set_up"] != 0
