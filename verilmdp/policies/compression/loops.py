"""The compiled loops of the search over controllers.

Values and masses are [node, layer, context]. `discounted` is [state, action, move, stage, context].
The innermost loops are only as long as the contexts are many, so they make no views, and their
positions are unsigned to spare the test for a negative index.
"""

import math

import numpy as np

from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.runtime.compilation import entry, inlined

_at = np.uint64


@entry
def step_back(
    discounted: Floats,
    stages: Indices,
    state: Indices,
    action: Indices,
    link: Indices,
    values: Floats,
) -> None:
    """Add to what each layer pays what the later ones do."""
    for layer in range(values.shape[1] - 2, -1, -1):
        stage, now, then = _at(stages[layer]), _at(layer), _at(layer + 1)
        for node in range(len(state)):
            here, taken = _at(state[node]), _at(action[node])
            for move in range(link.shape[1]):
                after = _at(link[node, move])
                for context in range(values.shape[2]):
                    probability = discounted[here, taken, move, stage, context]
                    values[node, now, context] += probability * values[after, then, context]


@entry
def step_forward(
    discounted: Floats,
    stages: Indices,
    state: Indices,
    action: Indices,
    link: Indices,
    mass: Floats,
) -> None:
    """Pass the first layer's mass on to the later ones."""
    for layer in range(mass.shape[1] - 1):
        stage, then = _at(stages[layer]), _at(layer + 1)
        for node in range(len(state)):
            here, taken = _at(state[node]), _at(action[node])
            for move in range(link.shape[1]):
                after = _at(link[node, move])
                for context in range(mass.shape[2]):
                    probability = discounted[here, taken, move, stage, context]
                    mass[after, then, context] += probability * mass[node, layer, context]


@entry
def mark_reached(
    is_possible: Flags,
    stages: Indices,
    is_infinite: bool,
    state: Indices,
    action: Indices,
    link: Indices,
    since: Indices,
    is_used: Flags,
) -> None:
    """`since[layer % 2]` is `layer` at the nodes met there; the caller fills in layer 0."""
    layer, last, has_grown = 0, len(stages) - 1, True
    while has_grown and (layer < last or is_infinite):
        stage, has_grown = stages[min(layer, last)], False
        # Once the rules stay the same, a link needs following only once.
        is_settled = len(is_possible) == 1 or layer > last
        for node in range(len(state)):
            if since[layer % 2, node] == layer:
                for move in range(link.shape[1]):
                    is_done = is_settled and is_used[1, node, move]
                    if is_possible[stage, state[node], action[node], move] and not is_done:
                        is_used[0, node, move], is_used[1, node, move] = True, is_settled
                        since[1 - layer % 2, link[node, move]], has_grown = layer + 1, True
        layer += 1


@inlined
def _dot(left: Floats, right: Floats, begin: int, end: int) -> float:
    total = 0.0
    for at in range(_at(begin), _at(end)):
        total += left[at] * right[at]
    return total


@entry
def back_up(
    discounted: Floats,
    stages: Indices,
    reward: Floats,
    is_offered: Flags,
    target: Indices,
    members: Indices,
    later: Floats,
    state: Indices,
    beliefs: Floats,
    kept: Indices,
    arriving: Floats,
    links: Indices,
    earned: Floats,
    scores: Floats,
) -> None:
    """For each belief and action, the best `links` and what they have `earned`.

    `scores` gets [belief, move, k] what the action `kept` earns by a move that leads to the k-th
    node of its state. In `reward`, `later` and `beliefs`, layers and contexts are one axis.
    `arriving` is room for a row.
    """
    contexts = discounted.shape[4]
    for belief in range(len(state)):
        here, mass, begin, end = _at(state[belief]), beliefs[belief], 0, beliefs.shape[1]
        # Many nodes occur at only a few steps.
        while begin < end and mass[begin] == 0:
            begin += 1
        while begin < end and mass[end - 1] == 0:
            end -= 1
        for action in range(target.shape[1]):
            total = _dot(mass, reward[here, action], begin, end)
            for move in range(target.shape[2]):
                for layer in range(begin // contexts, (end + contexts - 1) // contexts):
                    stage, first = _at(stages[layer]), layer * contexts
                    for context in range(contexts):
                        at = _at(first + context)
                        arriving[at] = mass[at] * discounted[here, action, move, stage, context]
                best, options = -math.inf, members[target[here, action, move]]
                links[belief, action, move] = options[0]
                for k in range(len(options)):
                    if options[k] < 0:
                        break
                    score = _dot(arriving, later[_at(options[k])], begin, end)
                    if action == kept[belief]:
                        scores[belief, move, k] = score
                    if score > best:
                        best, links[belief, action, move] = score, options[k]
                total += best
            earned[belief, action] = total if is_offered[here, action] else -math.inf
