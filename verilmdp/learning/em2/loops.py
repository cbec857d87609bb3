"""Counting episodes, and the backward induction of equations 18 and 19.

    Q(buffer, s, (a, b)) = min(1, commit bonus + move bonus + sum_s' T(s' | s, a) V(buffer', s'))

Algorithm 2 plans again after every episode, so both are compiled.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.runtime.compilation import entry, inlined, kernel

SKIP, APPEND, COMMIT = range(3)
# Positions in `numbers`: the iotas, the cap on values, and whether an episode has ended early.
FOR_MOMENTS, FOR_MOVES, FOR_START, CAP, ENDS_EARLY = range(5)
# Rows of an episode's record.
STATE, ACTION, NEXT_STATE = range(3)
START_ROW = 1


class Tables(NamedTuple):
    starts: Floats  # [state]
    is_met: Flags  # [step, item]
    visits: Floats  # [item]
    moves: Floats  # [item, next state or the end]
    last_moves: Floats  # the part of `moves` that is from the last step
    numbers: Floats


class Buffers(NamedTuple):
    """The last row is for episodes that have committed."""

    appended: Indices  # [item, row] the row after appending
    cell: Indices  # [item, row] where the buffer with that item is counted in `samples`
    samples: Floats
    available: Flags  # [step, item]
    pay: Floats  # [item, row]
    values: Floats  # [2, state or one more, row]
    options: Floats  # [step, kind, item, row] if it has any steps
    best: NDArray[np.int32]  # [step, state, row] 3 * action + kind, for one step or all


@kernel
def _count(tables: Tables, record: Indices, begin: int, end: int) -> None:
    (horizon, items), states = tables.is_met.shape, len(tables.starts)
    if end - begin < horizon and not tables.numbers[ENDS_EARLY]:
        # From now on, the last step does not show whether it was an end.
        tables.numbers[ENDS_EARLY] = 1
        for item in range(items):
            for after in range(states):
                tables.moves[item, after] -= tables.last_moves[item, after]
    tables.starts[record[STATE, begin]] += 1
    for step in range(begin, end):
        item = record[STATE, step] * (items // states) + record[ACTION, step]
        tables.is_met[step - begin, item] = True
        tables.visits[item] += 1
        if step - begin < horizon - 1:
            tables.moves[item, states if step == end - 1 else record[NEXT_STATE, step]] += 1
        elif not tables.numbers[ENDS_EARLY]:
            tables.moves[item, record[NEXT_STATE, step]] += 1
            tables.last_moves[item, record[NEXT_STATE, step]] += 1


@entry
def count(tables: Tables, record: Indices, first: Indices) -> None:
    for episode in range(len(first) - 1):
        _count(tables, record, first[episode], first[episode + 1])


@inlined
def _bonus(iota: float, samples: float) -> float:
    return np.sqrt(iota / max(samples, iota))  # type: ignore[no-any-return]


@entry
def plan(tables: Tables, buffers: Buffers, record: Indices, steps: int) -> float:
    """First count the episode of so many steps, if any. Returns the exploration bound."""
    if steps:
        _count(tables, record, 0, steps)
    (horizon, items), states, cap = tables.is_met.shape, len(tables.starts), tables.numbers[CAP]
    actions, done, pay = items // states, buffers.pay.shape[1] - 1, buffers.pay
    for item in range(items):
        for row in range(done):
            samples = buffers.samples[np.uint64(buffers.cell[item, row])]
            pay[item, row] = _bonus(tables.numbers[FOR_MOMENTS], samples)
    for layer in range(horizon - 1, -1, -1):
        values, later = buffers.values[layer % 2], buffers.values[1 - layer % 2]
        moved = values[states]
        for item in range(items):
            state, tries = item // actions, 0.0
            for after in range(states + 1):
                tries += tables.moves[item, after]
            bonus = _bonus(
                tables.numbers[FOR_MOVES], tables.visits[item] if layer == horizon - 1 else tries
            )
            # What was never tried may lead to every bonus that is left. A cap of 1 hides this.
            hope = (horizon - layer) * (tries == 0 and layer < horizon - 1)
            for row in range(done + 1):
                moved[row] = bonus + hope
            for after in range(states if layer < horizon - 1 else 0):
                probability = tables.moves[item, after] / max(tries, 1.0)
                for row in range(done + 1 if probability else 0):
                    moved[row] += probability * later[after, row]
            most = cap if buffers.available[layer, item] else 0.0
            _choose(buffers, layer, item, state, item % actions, most, moved, values[state])
    played = total = 0.0
    for state in range(states):
        played += tables.starts[state]
        total += tables.starts[state] * buffers.values[0, state, START_ROW]
    return np.sqrt(tables.numbers[FOR_START] / played) + total / played if played else 1.0


@inlined
def _choose(
    buffers: Buffers,
    layer: int,
    item: int,
    state: int,
    action: int,
    cap: float,
    moved: Floats,
    values: Floats,
) -> None:
    """Ties go to the first action, and to skipping, and then to appending."""
    done, appended, pay = len(moved) - 1, buffers.appended[item], buffers.pay[item]
    finished, best = moved[done], buffers.best[min(layer, len(buffers.best) - 1), state]
    for row in range(done + 1):
        skip, append, commit = _options(cap, moved, finished + pay[row], row, appended[row])
        most = max(skip, append, commit)
        kind = SKIP if skip == most else APPEND if append == most else COMMIT
        is_better = (action == 0) | (most > values[row])
        values[row] = most if is_better else values[row]
        best[row] = 3 * action + kind if is_better else best[row]
    for row in range(done + 1 if len(buffers.options) else 0):
        for kind, value in enumerate(_options(cap, moved, finished + pay[row], row, appended[row])):
            buffers.options[layer, kind, item, row] = value


@inlined
def _options(
    cap: float, moved: Floats, committed: float, row: int, longer: int
) -> tuple[float, float, float]:
    """Skip, append and commit. A full buffer commits when it is appended to."""
    appended = moved[np.uint64(longer)]
    appended = committed if longer == len(moved) - 1 else appended
    return min(cap, moved[row]), min(cap, appended), min(cap, committed)
