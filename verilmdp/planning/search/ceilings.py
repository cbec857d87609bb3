"""Set-up: the cells that can be reached, and what an agent told the context earns in each."""

import numpy as np

from verilmdp.conventions.rounding import TINY
from verilmdp.model.indexing import Floats
from verilmdp.planning.search.tables import NONE, Records, Unrolled
from verilmdp.runtime.compilation import entry, inlined


@inlined
def successor(model: Unrolled, cell: int, edge: int) -> int:
    return model.cell_at[np.uint64(model.next_row[cell] + model.target[edge])]  # type: ignore[no-any-return]


@inlined
def outward(number: float, margin: float) -> float:
    """Up for a positive margin and down for a negative one, further than the checker moves it."""
    return number + (abs(number) * margin + (4 * TINY if margin > 0 else -4 * TINY))


@inlined
def has_settled(old: float, new: float, margin: float, unit: float) -> bool:
    return abs(old - new) <= margin * (abs(new) + unit)


@inlined
def _is_at_stake(model: Unrolled, cell: int, context: int, noise: float) -> bool:
    for action in range(model.choice.shape[1]):
        choice = model.choice[cell, action]
        if choice == NONE:
            continue
        if model.cost[cell, action, context] > noise:
            return True
        for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
            if (
                model.passed[edge, context] > 0
                and model.at_stake[successor(model, cell, edge), context]
            ):
                return True
    return False


@entry
def lower_ceilings(model: Unrolled, control: Records, unit: float, sizes: Floats) -> None:
    """Bring the ceilings down to the known-context values, and set each action's cost.

    An infinite horizon starts from ceilings that are too high, and each pass keeps them valid.
    `sizes` gets the same values with all signs dropped, which says how much rounding adds up.
    """
    state = control[0]
    margin, ceiling, cost = state["value_margin"], model.ceiling, model.cost
    cells, actions, contexts = cost.shape
    settled = False
    while not settled:
        settled = True
        for cell in range(cells - 1, -1, -1):
            for action in range(actions):
                choice, earned = model.choice[cell, action], cost[cell, action]
                for m in range(contexts):
                    earned[m] = outward(model.reward[choice, m], margin) if choice >= 0 else -np.inf
                if choice == NONE:
                    continue
                for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                    later, passed = ceiling[successor(model, cell, edge)], model.passed[edge]
                    for m in range(contexts):
                        earned[m] += passed[m] * outward(later[m], margin)
            for m in range(contexts):
                best = 0
                for action in range(1, actions):
                    if cost[cell, action, m] > cost[cell, best, m]:
                        best = action
                most, choice = cost[cell, best, m], model.choice[cell, best]
                settled &= has_settled(ceiling[cell, m], most, margin, unit)
                ceiling[cell, m] = most
                for action in range(actions):
                    cost[cell, action, m] = most - cost[cell, action, m]
                size = abs(model.reward[choice, m])
                for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                    size += model.passed[edge, m] * sizes[successor(model, cell, edge), m]
                sizes[cell, m] = size
                if not state["endless"]:
                    model.at_stake[cell, m] = _is_at_stake(model, cell, m, margin * size)
        settled |= not state["endless"] or state["stop"] != 0
