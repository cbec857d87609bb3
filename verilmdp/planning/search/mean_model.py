"""The optimal policy of the MDP that averages the contexts, and its true value in each of them."""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.qmdp import has_settled, successor
from verilmdp.planning.search.tables import NONE, Records, Unrolled
from verilmdp.planning.search.workspace import Workspace
from verilmdp.runtime.compilation import entry


def mean_model_values(work: Workspace, prior: Floats) -> Floats:
    """[start state, context]. They start from the QMDP values, so a limit leaves them too high."""
    model = work.model
    values, chosen = model.qmdp.copy(), np.empty(len(model.choice), np.int64)
    mean = model.reward @ prior, model.discounted @ prior, values @ prior
    _plan_and_evaluate(model, work.control, work.unit, *mean, chosen, values, np.empty(len(prior)))
    return values[: len(work.lmdp.edges.opening)]


@entry
def _plan_and_evaluate(
    model: Unrolled,
    control: Records,
    unit: float,
    reward: Floats,
    discounted: Floats,
    believed: Floats,
    chosen: Indices,
    values: Floats,
    earned: Floats,
) -> None:
    state, (step_states, actions, contexts) = control[0], model.bellman_gap.shape
    margin, settled = 100 * state["value_margin"], False
    while not settled:
        settled = True
        for step_state in range(step_states - 1, -1, -1):
            most = -np.inf
            for action in range(actions):
                choice = model.choice[step_state, action]
                if choice != NONE:
                    total = reward[choice]
                    for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                        total += discounted[edge] * believed[successor(model, step_state, edge)]
                    if total > most:
                        most, chosen[step_state] = total, choice
            settled &= has_settled(believed[step_state], most, margin, unit)
            believed[step_state] = most
        settled |= not state["infinite_horizon"] or state["stop"] != 0
    settled = False
    while not settled:
        settled = True
        for step_state in range(step_states - 1, -1, -1):
            choice = chosen[step_state]
            for m in range(contexts):
                earned[m] = model.reward[choice, m]
            for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                later = values[successor(model, step_state, edge)]
                for m in range(contexts):
                    earned[m] += model.discounted[edge, m] * later[m]
            for m in range(contexts):
                # Values only fall, so rounding cannot keep them moving.
                earned[m] = min(earned[m], values[step_state, m])
                settled &= has_settled(values[step_state, m], earned[m], margin, unit)
                values[step_state, m] = earned[m]
        settled |= not state["infinite_horizon"] or state["stop"] != 0
