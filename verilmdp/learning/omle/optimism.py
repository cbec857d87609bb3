"""A model of high value whose log-likelihood is within beta of the best. The search is approximate.

By the inequality behind EM, a model loses at most the sum over its distributions of (expected
draws) times (divergence from the fitted distribution). So each distribution gets an equal part of
beta, and spends it on the outcomes that are worth most to an agent that knows the context. A
distribution never drawn from is free. The outcomes include an end of the episode, and rewards that
have not occurred.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.learning.omle.estimates import NEXT_STATE, STEP, Estimate, Tables
from verilmdp.model.indexing import Flags, Floats
from verilmdp.simulation.playing import Player

ITERATIONS = 3
HALVINGS = 14
# The probability that the best outcome starts from, if it never occurred.
SEED = 1e-9


def practical_radius(estimate: Estimate, failure: float) -> float:
    """Laurent and Massart's bound on a quantile of half a chi-square, as Wilks' theorem suggests.

    Its degrees are the free parameters, and one for each distribution's outcomes that have not
    occurred.
    """
    degrees, odds = estimate.free_parameters + estimate.distributions, -np.log(failure)
    return float(degrees / 2 + np.sqrt(degrees * odds) + odds)


def optimistic(estimate: Estimate, beta: float, player: Player) -> Tables:
    setting, budget = player.setting, beta / estimate.distributions
    real = len(setting.states)
    counts, is_hoped = _with_unseen_rewards(_with_end(estimate.counts, real), player)
    values = np.array(counts.rewards, np.float64)
    pays = tilted(counts.pays, np.where(is_hoped, values, values.min() - 1), budget)
    # Nothing is unknown about an episode that has ended.
    pays[:, :, real:] = values == 0
    paid, moves = pays @ values, _probabilities(counts.moves)
    offered = np.ones((setting.horizon, *moves.shape[2:4]), bool)
    offered[:, :real] = player.available()
    for _ in range(ITERATIONS):
        later = float(setting.discount) * _mean_later(moves, paid, offered, float(setting.discount))
        worth = paid.mean(axis=1, keepdims=True) + later[:, None, None, None, :]
        moves = tilted(counts.moves, worth, budget)
        moves[:, :, real:] = np.arange(moves.shape[-1]) == real
    return replace(counts, start=_probabilities(counts.start), moves=moves, pays=pays)


def _with_end(counts: Tables, states: int) -> Tables:
    """Any action may end the episode, even if none has yet."""
    if counts.start.shape[1] > states:
        return counts
    by_next_state = counts.pays.shape[NEXT_STATE] > 1

    def padded(table: Floats, *axes: int) -> Floats:
        return np.pad(table, [(0, int(axis in axes)) for axis in range(table.ndim)])

    pays = padded(counts.pays, 2)
    if by_next_state:
        pays = np.concatenate([pays, pays.sum(axis=NEXT_STATE, keepdims=True)], NEXT_STATE)
    ended = replace(
        counts, start=padded(counts.start, 1), moves=padded(counts.moves, 2, 4), pays=pays
    )
    return _with_rewards(ended, [Fraction(0)])


def _with_unseen_rewards(counts: Tables, player: Player) -> tuple[Tables, Flags]:
    """Also which rewards each distribution may hope for, in the shape of `pays`.

    With no declared range, what was never tried may pay more than any episode could so far.
    """
    least, most = player.rewards[0], player.rewards[-1]
    if player.reward_range:
        usual = untried = player.reward_range[1]
    else:
        span = max(most, Fraction(0)) - min(least, Fraction(0)) or Fraction(1)
        usual, untried = most + span, most + 2 * player.setting.horizon * span
    counts = _with_rewards(counts, [usual, untried])
    is_tried = counts.pays.any(axis=(0, STEP, NEXT_STATE, -1), keepdims=True)
    is_hoped = np.array([reward <= usual for reward in counts.rewards]) | ~is_tried
    return counts, is_hoped


def _with_rewards(counts: Tables, more: list[Fraction]) -> Tables:
    new = [reward for reward in dict.fromkeys(more) if reward not in counts.rewards]
    pays = np.pad(counts.pays, [(0, 0)] * (counts.pays.ndim - 1) + [(0, len(new))])
    return replace(counts, pays=pays, rewards=(*counts.rewards, *new))


def _probabilities(counts: Floats) -> Floats:
    """Uniform where there are no counts."""
    counts = counts + ~counts.any(axis=-1, keepdims=True)
    probabilities: Floats = counts / counts.sum(axis=-1, keepdims=True)
    return probabilities


def _mean_later(moves: Floats, paid: Floats, offered: np.ndarray, discount: float) -> Floats:
    """[context, state] the optimum with the context known, averaged over the steps."""
    later = np.zeros((len(moves), moves.shape[-1]))
    total = later.copy()
    for layer in reversed(range(1, len(offered))):
        probabilities, now = (each[:, min(layer, each.shape[1] - 1)] for each in (moves, paid))
        earned = (probabilities * (now + discount * later[:, None, None, :])).sum(axis=-1)
        later = np.where(offered[layer], earned, -np.inf).max(axis=-1)
        total += later
    return total / len(offered)


def tilted(counts: Floats, worth: Floats, budget: float) -> Floats:
    """For each row, the distribution of highest mean whose log-likelihood is `budget` lower.

    It is in proportion to count / (level - worth), for a level above all worths.
    """
    size = counts.shape[-1]
    rows, worths = counts.reshape(-1, size), np.broadcast_to(worth, counts.shape).reshape(-1, size)
    draws, best = rows.sum(axis=1, keepdims=True), worths.argmax(axis=1)
    fitted = rows / np.maximum(draws, 1e-300)
    fitted[np.arange(len(rows)), best] += SEED
    # Most rows have few outcomes, so only so many columns are worked on.
    columns = np.argsort(-fitted, axis=1)[:, : np.count_nonzero(fitted, axis=1).max()]
    fitted, worths = (np.take_along_axis(each, columns, axis=1) for each in (fitted, worths))
    fitted /= fitted.sum(axis=1, keepdims=True)
    below = np.where(fitted > 0, worths.max(axis=1, keepdims=True) - worths, 0).clip(0)
    below /= below.max(axis=1, keepdims=True) + 1e-300

    def loss(height: Floats) -> Floats:
        distance = below + np.exp(height)
        divergence = (fitted * np.log(distance)).sum(axis=1, keepdims=True)
        divergence += np.log((fitted / distance).sum(axis=1, keepdims=True))
        total: Floats = draws * divergence
        return total

    height, stride = np.full(draws.shape, 15.0), 50.0
    for _ in range(HALVINGS):
        stride /= 2
        height -= stride * (loss(height - stride) <= budget)
    distributions = np.zeros_like(rows)
    np.put_along_axis(distributions, columns, fitted / (below + np.exp(height)), axis=1)
    return _probabilities(distributions).reshape(counts.shape)
