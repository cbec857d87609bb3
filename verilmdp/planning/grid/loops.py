"""The compiled loops over a belief grid and over a controller's nodes.

All values are regrets. `later` holds those of the next step, averaged over each group. The length
of the tuple `contexts` is a constant to the compiler, so loops over it are unrolled.
"""

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.grid.classes import Classes
from verilmdp.runtime.compilation import entry, inlined, lesser

Links = NDArray[np.uint16]
Singles = NDArray[np.float32]
Contexts = tuple[int, ...] | Indices
MOST_UNROLLED = 8


def as_length(contexts: int) -> Contexts:
    """Each length of tuple is compiled anew, so many contexts share the loops for an array."""
    return (0,) * contexts if contexts <= MOST_UNROLLED else np.zeros(contexts, np.int64)


@inlined
def _at(index: int | np.integer) -> np.uint64:
    """An unsigned position spares the test for a negative index."""
    return np.uint64(index)


@entry
def back_up_grid(
    classes: Classes,
    choice_at: Indices,
    bellman_gap: Floats,
    points: Floats,
    number_part: Indices,
    later: Floats,
    improves: bool,
    action: Links,
    regret: Floats,
    reals: Floats,
    integers: Indices,
    contexts: Contexts,
) -> None:
    """[step_state, point] the least regret and its action; or what follows the given action."""
    count, last = points.shape[1], len(contexts) - 1
    resolution = (number_part.shape[1] - 1) * (1 - 2.0**-50)
    for row in range(len(choice_at)):
        for point in range(count):
            regret[row, point] = np.inf
        for taken in range(choice_at.shape[1]):
            choice, size = choice_at[row, taken], 0
            for point in range(count if choice >= 0 else 0):
                now = 0.0
                for m in range(len(contexts)):
                    reals[m, _at(size)] = points[m, point]
                    now += points[m, point] * bellman_gap[row, taken, m]
                reals[last + 1, _at(size)], integers[0, _at(size)] = now * improves, point
                size += now < regret[row, point] if improves else action[row, point] == taken
            for kind in range(classes.first[choice], classes.first[choice + 1] if size else 0):
                values = later[classes.group[kind]]
                _add_interpolated(
                    classes.likelihood[kind],
                    values,
                    number_part,
                    resolution,
                    size,
                    reals,
                    integers,
                    contexts,
                )
            for at in range(size):
                point, total = integers[0, at], reals[last + 1, at]
                if total < regret[row, point]:
                    regret[row, point], action[row, point] = total, taken


@inlined
def _add_interpolated(
    likelihood: Floats,
    values: Floats,
    number_part: Indices,
    resolution: float,
    size: int,
    reals: Floats,
    integers: Indices,
    contexts: Contexts,
) -> None:
    """For the beliefs in the first rows of `reals`, add to the next row what this class leads to.

    Each loop runs over the beliefs, so that it is vectorised.
    """
    last = len(contexts) - 1
    total, scale, number, fraction, rise = last + 1, last + 2, last + 3, last + 4, 2 * last + 4
    for at in range(size):
        mass = 1e-200
        for m in range(len(contexts)):
            mass += reals[m, at] * likelihood[m]
        factor, running, base = resolution / mass, 0.0, 0.0
        for i in range(last):
            running += reals[i, at] * likelihood[i]
            below = np.floor(running * factor)
            # The binomial coefficients of `number_part`, without its look-ups.
            step = 1.0
            for j in range(1, i + 1):
                step *= (below + j) * (1 / j)
            base += step * below * (1 / (i + 1))
            reals[fraction + i, at], reals[rise + i, at] = running * factor - below, step
        reals[scale, at], reals[number, at] = mass, base + 0.5
    for end in range(last - 1, 0, -1):
        for i in range(end):
            for at in range(size):
                one, other = reals[fraction + i, at], reals[fraction + i + 1, at]
                first, second = reals[rise + i, at], reals[rise + i + 1, at]
                is_kept = one > other
                reals[fraction + i, at] = one if is_kept else other
                reals[fraction + i + 1, at] = other if is_kept else one
                reals[rise + i, at] = first if is_kept else second
                reals[rise + i + 1, at] = second if is_kept else first
    for at in range(size):
        position = reals[number, at]
        before = found = values[_at(np.int64(position))]
        for i in range(last):
            position += reals[rise + i, at]
            value = values[_at(np.int64(position))]
            found, before = found + reals[fraction + i, at] * (value - before), value
        reals[total, at] += reals[scale, at] * found


@entry
def follow_links(
    classes: Classes,
    choice_at: Indices,
    action: Links,
    links: Links,
    later: Floats,
    nodes: Floats,
    forwards: bool,
    contexts: Contexts,
) -> None:
    """Add to `nodes` what their links lead to in `later`; or push their mass forwards to it."""
    for row in range(len(choice_at)):
        for memory in range(action.shape[1]):
            choice, node = choice_at[row, action[row, memory]], nodes[row, memory]
            first = classes.first[choice]
            for slot in range(classes.first[choice + 1] - first):
                kind = _at(first + slot)
                group, link = _at(classes.group[kind]), _at(links[row, memory, slot])
                for m in range(len(contexts)):
                    if forwards:
                        later[group, link, m] += classes.likelihood[kind, m] * node[m]
                    else:
                        node[m] += classes.likelihood[kind, m] * later[group, link, m]


@entry
def improve_links(
    classes: Classes,
    choice_at: Indices,
    bellman_gap: Floats,
    beliefs: Floats,
    later: Floats,
    guide: Singles,
    action: Links,
    links: Links,
    tried: Links,
    scores: Singles,
    weights: Singles,
    contexts: Contexts,
) -> None:
    """Give each node the best action for its belief, with the links that are least by `guide`.

    `guide` is [group, context, memory], and `later` [group, memory, context].
    """
    memories, last = action.shape[1], len(contexts) - 1
    for row in range(len(choice_at)):
        for memory in range(memories):
            least, belief, current = np.inf, beliefs[row, memory], np.int64(action[row, memory])
            for turn in range(choice_at.shape[1]):
                # The current action comes first, as its regret rules out most others early.
                taken = current if turn == 0 else turn - (turn <= current)
                choice, total = choice_at[row, taken], 0.0
                if choice < 0:
                    continue
                for m in range(len(contexts)):
                    total += belief[m] * bellman_gap[row, taken, m]
                first, count = (
                    classes.first[choice],
                    classes.first[choice + 1] - classes.first[choice],
                )
                for slot in range(count - 1, -1, -1):
                    if total >= least:
                        break
                    mass = 1e-300
                    for m in range(len(contexts)):
                        mass += belief[m] * classes.likelihood[first + slot, m]
                    for m in range(len(contexts)):
                        weights[m] = belief[m] * classes.likelihood[first + slot, m] * (1 / mass)
                    group, lowest = classes.group[first + slot], np.float32(np.inf)
                    values = guide[group]
                    # Four contexts a pass; where fewer remain, the last repeats with weight 0.
                    for m in range(0, len(contexts), 4):
                        j, k, n = min(m + 1, last), min(m + 2, last), min(m + 3, last)
                        a, b, c, d = values[m], values[j], values[k], values[n]
                        u, v, w, x = weights[m], weights[m + 1], weights[m + 2], weights[m + 3]
                        lowest = np.float32(np.inf)
                        for other in range(memories):
                            score = u * a[other] + v * b[other] + w * c[other] + x * d[other]
                            if m > 0:
                                score += scores[other]
                            scores[other], lowest = score, lesser(lowest, score)
                    best = np.int32(0)
                    for other in range(memories):
                        best = max(
                            best, np.int32(other) if scores[other] == lowest else np.int32(0)
                        )
                    for m in range(len(contexts)):
                        total += (
                            belief[m] * classes.likelihood[first + slot, m] * later[group, best, m]
                        )
                    tried[slot] = best
                if total < least:
                    least, action[row, memory] = total, taken
                    for slot in range(count):
                        links[row, memory, slot] = tried[slot]


@entry
def expect_next(
    first_edge: Indices,
    target: Indices,
    discounted: Floats,
    nodes: Indices,
    slots: Indices,
    next_memory: Indices,
    first_node: Indices,
    values: Floats,
    found: Floats,
    contexts: Contexts,
) -> None:
    """The expected next values of a factored policy, edge by edge, with no approximation.

    `nodes` has each one's choice, shift into `slots`, first next memory, memory and next layer.
    """
    for at in range(len(nodes)):
        choice, shift, first, memory, layer = nodes[at]
        goes_on = layer + 1 < len(first_node)
        for edge in range(first_edge[choice], first_edge[choice + 1]):
            slot = slots[_at(shift + edge)]
            kept = memory if slot < 0 else next_memory[_at(first + slot)]
            after = _at(first_node[layer, _at(target[_at(edge)])] + kept * goes_on)
            for m in range(len(contexts)):
                found[at, m] += discounted[_at(edge), m] * values[after, m]
