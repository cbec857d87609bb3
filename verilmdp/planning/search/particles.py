"""Sample where a rule leads, as pairs of a step-state and a posterior."""

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.search.qmdp import successor
from verilmdp.planning.search.tables import Unrolled
from verilmdp.runtime.compilation import entry


@entry
def advance_particles(
    model: Unrolled, step_state: Indices, belief: Floats, action: Indices, draws: Floats
) -> None:
    """Draw each particle's next observation by its belief, and apply Bayes' rule."""
    contexts = belief.shape[1]
    for at in range(len(step_state)):
        choice = model.choice[step_state[at], action[at]]
        left, drawn, mass = draws[at], model.first_edge[choice], 0.0
        for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
            probability = 0.0
            for m in range(contexts):
                probability += belief[at, m] * model.discounted[edge, m]
            if probability > 0:
                drawn, mass, left = edge, probability, left - probability
            if left < 0:
                break
        for m in range(contexts if mass > 0 else 0):
            belief[at, m] *= model.discounted[drawn, m] / mass
        step_state[at] = successor(model, step_state[at], drawn)


def expected_gaps(model: Unrolled, step_state: Indices, belief: Floats) -> Floats:
    """[particle, action] the Bellman gap under its belief; infinite if it is unavailable."""
    is_offered = model.choice[step_state] >= 0
    gaps = np.where(is_offered[..., None], model.bellman_gap[step_state], 0)
    return np.where(is_offered, (gaps @ belief[..., None])[..., 0], np.inf)


def start_particles(lmdp: LMDP, count: int, random: np.random.Generator) -> tuple[Indices, Floats]:
    starts = lmdp.edges.initial.T[lmdp.edges.opening] * lmdp.edges.weights
    step_state = random.choice(len(starts), count, p=starts.sum(axis=1) / starts.sum())
    return step_state, starts[step_state] / starts[step_state].sum(axis=1, keepdims=True)


@entry
def look_ahead(
    model: Unrolled,
    step_state: Indices,
    belief: Floats,
    values: Floats,
    row: Indices,
    action: Indices,
) -> None:
    """Each particle's best action under its belief, if its row of `values` is what follows."""
    for at in range(len(step_state)):
        most = -np.inf
        for taken in range(model.choice.shape[1]):
            choice, total = model.choice[step_state[at], taken], 0.0
            if choice < 0:
                continue
            for m in range(belief.shape[1]):
                total += belief[at, m] * model.reward[choice, m]
            for edge in range(model.first_edge[choice], model.first_edge[choice + 1]):
                later = values[row[at], successor(model, step_state[at], edge)]
                for m in range(belief.shape[1]):
                    total += belief[at, m] * model.discounted[edge, m] * later
            # Of actions that tie but for rounding, the first is taken.
            if total - 1e-12 * abs(total) > most:
                most, action[at] = total, taken
