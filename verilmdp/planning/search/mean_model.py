"""The optimal policy of the MDP that averages the contexts, and its true value in each of them."""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.search.ceilings import has_settled, successor
from verilmdp.planning.search.tables import NONE, Records, Unrolled
from verilmdp.planning.search.workspace import Workspace
from verilmdp.runtime.compilation import entry


def mean_model_values(work: Workspace, prior: Floats) -> Floats:
    """[start state, context]. They start from the ceilings, so a limit leaves them too high."""
    model = work.model
    values, chosen = model.ceiling.copy(), np.empty(len(model.choice), np.int64)
    mean = model.reward @ prior, model.passed @ prior, values @ prior
    _plan_and_evaluate(model, work.control, work.unit, *mean, chosen, values, np.empty(len(prior)))
    return values[: len(work.lmdp.edges.opening)]


@entry
def _plan_and_evaluate(
    model: Unrolled,
    control: Records,
    unit: float,
    reward: Floats,
    passed: Floats,
    believed: Floats,
    chosen: Indices,
    values: Floats,
    earned: Floats,
) -> None:
    state, (cells, actions, contexts) = control[0], model.cost.shape
    margin, settled = 100 * state["value_margin"], False
    while not settled:
        settled = True
        for cell in range(cells - 1, -1, -1):
            most = -np.inf
            for action in range(actions):
                choice = model.choice[cell, action]
                if choice != NONE:
                    total = reward[choice]
                    for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                        total += passed[edge] * believed[successor(model, cell, edge)]
                    if total > most:
                        most, chosen[cell] = total, choice
            settled &= has_settled(believed[cell], most, margin, unit)
            believed[cell] = most
        settled |= not state["endless"] or state["stop"] != 0
    settled = False
    while not settled:
        settled = True
        for cell in range(cells - 1, -1, -1):
            choice = chosen[cell]
            for m in range(contexts):
                earned[m] = model.reward[choice, m]
            for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                later = values[successor(model, cell, edge)]
                for m in range(contexts):
                    earned[m] += model.passed[edge, m] * later[m]
            for m in range(contexts):
                # Values only fall, so rounding cannot keep them moving.
                earned[m] = min(earned[m], values[cell, m])
                settled &= has_settled(values[cell, m], earned[m], margin, unit)
                values[cell, m] = earned[m]
        settled |= not state["endless"] or state["stop"] != 0
