"""Howard's policy iteration, as a start for value iteration where that alone would take long.

Value iteration needs about 30 / (1 - discount) passes. Policy iteration solves a linear system
for the values of the current policy, switches to the best actions under them, and needs few rounds.
Each solve is for the Bellman residual, so later rounds also correct the errors of earlier ones.
"""

import math

import numpy as np

from verilmdp.conventions.rounding import TINY
from verilmdp.model.indexing import Floats, Indices, batches, entries_of, numbered, offsets
from verilmdp.planning.linear_systems import FACTORED_ENTRIES, ChainSolver
from verilmdp.planning.search.tables import NONE, Unrolled

MOST_ROUNDS = 500
ENTRIES_AT_ONCE = 1 << 18
# The accuracy of a solve while the policy still changes, and after that.
ROUGH, FINE = 1e-3, 1e-7


def stationary_values(
    model: Unrolled, choice_at: Indices, margin: float, steps: float, guess: Floats
) -> Floats:
    """[step_state, context] the best values with these [step_state, action] choices.

    The step-states are the last ones, which repeat for ever. The values lie on the side of the
    truth that the sign of `margin` says, in such a way that value iteration keeps them there.
    """
    from scipy.sparse import csr_array

    count, skipped = len(choice_at), len(model.choice) - len(choice_at)
    used, position = numbered(choice_at[choice_at != NONE], len(model.reward))
    row_at = np.full(choice_at.shape, NONE)
    row_at[choice_at != NONE] = position
    edge = entries_of(model.first_edge, used)[1]
    sizes = np.diff(model.first_edge)[used]
    column = model.step_state_at[model.next_row[-1] + model.target[edge]] - skipped
    values, solver = guess.T.copy(), ChainSolver()

    def moved(numbers: Floats) -> Floats:
        return numbers + (np.abs(numbers) * margin + math.copysign(4 * TINY, margin))

    # Several small contexts make one block-diagonal system.
    for contexts in batches(np.full(len(values), len(edge)), ENTRIES_AT_ONCE):
        blocks = np.arange(len(values[contexts]))[:, None]
        moves = csr_array(
            (
                model.discounted[:, contexts].T.take(edge, axis=1).ravel(),
                (column + count * blocks).ravel().astype(np.int32),
                offsets(np.tile(sizes, len(blocks))).astype(np.int32),
            ),
            (len(blocks) * len(used), len(blocks) * count),
        )
        reward = moved(model.reward[used, contexts].T).ravel()
        rows = np.where(row_at == NONE, NONE, row_at + len(used) * blocks[..., None])
        rows, current = rows.reshape(-1, rows.shape[2]), values[contexts].ravel()
        every, error, taken = np.arange(len(rows)), np.inf, rows.argmax(axis=1)
        had_gains = False
        for rounds_left in reversed(range(MOST_ROUNDS)):
            earned = np.append(reward + moves @ moved(current), -np.inf)[rows]
            residual = earned.max(axis=1) - current
            size = np.maximum(np.abs(current), np.abs(reward[rows[every, taken]]))
            noise = 2.0**-50 * size.reshape(-1, count).max(axis=1).repeat(count)
            gains = earned.max(axis=1) > earned[every, taken] + 8 * noise
            before, error = error, np.abs(residual).max()
            is_stuck = error > before / 2 and not (gains.any() or had_gains)
            if (np.abs(residual) <= noise).all() or is_stuck or not rounds_left:
                break
            had_gains = bool(gains.any())
            taken = np.where(gains, earned.argmax(axis=1), taken)
            chain = moves[rows[every, taken]]
            matrix = chain.copy if chain.nnz <= FACTORED_ENTRIES else None
            current = current + solver.solve(
                chain.dot, residual, ROUGH if gains.any() else FINE, matrix
            )
        wrong = (np.sign(margin) * residual).clip(0) + noise
        allowance = np.copysign(2 * steps, margin) * wrong.reshape(-1, count).max(axis=1)
        values[contexts] = current.reshape(-1, count) + allowance[:, None]
    return values.T
