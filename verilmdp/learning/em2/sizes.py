"""How large EM²'s tables can grow, and how many episodes its theorem asks for."""

import math
from itertools import pairwise
from typing import NamedTuple

from verilmdp.learning.em2.counts import Counts
from verilmdp.learning.em2.exploring import Iotas
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.moments.degrees import sufficient_degree


def monomial_counts(counts: Counts, outcomes: int, degree: int, episodes: int) -> list[int]:
    """For each degree from 0, no more monomials up to it can occur among the items met so far."""
    item_outcomes, by_steps = int(counts.is_met.any(axis=0).sum()) * outcomes, [1] + [0] * degree
    for choices in (counts.is_met.sum(axis=1) * outcomes).tolist():
        by_steps[1:] = [each + choices * fewer for fewer, each in pairwise(by_steps)]
    totals = [1]
    for size in range(1, degree + 1):
        by_episodes = episodes * math.comb(counts.horizon, size) * outcomes**size
        totals.append(
            totals[-1] + min(math.comb(item_outcomes + size - 1, size), by_steps[size], by_episodes)
        )
    return totals


def highest_degree(counts: Counts, outcomes: int, degree: int, episodes: int) -> tuple[int, str]:
    """The highest degree up to this whose tables fit, and what the next would need."""
    moments, buffers = (monomial_counts(counts, each, degree, episodes) for each in (outcomes, 1))
    for size in range(1, degree + 1):
        steps = (buffers[size - 1] + 2) * counts.items * counts.horizon
        for need, limit, what in (
            (moments[size], limits.LEARNED_MOMENTS, "moments"),
            (moments[size - 1] * counts.items * outcomes, limits.TALLY_ENTRIES, "tallies"),
            (steps, limits.EXPLORATION_ENTRIES, "entries to plan the exploration"),
        ):
            if need > limit:
                return (
                    size - 1,
                    f"up to {need:,} {what} at degree {size}, and the limit is {limit:,}",
                )
    return degree, ""


class TheoremBudget(NamedTuple):
    degree: int
    levels: int
    exploration_epsilon: float
    episodes: float


def em2_theorem_budget(
    states: int,
    actions: int,
    contexts: int,
    horizon: int,
    epsilon: float,
    *,
    outcomes: int = 2,
    failure: float = 0.1,
) -> TheoremBudget:
    """What Lemma 4.3 asks for an epsilon-optimal policy, with all its constants set to 1."""
    if not (epsilon > 0 and 0 < failure < 1 and min(states, actions, outcomes) >= 1):
        raise InputError("expected sizes from 1, epsilon above 0, and a failure between 0 and 1")
    degree, levels, log_episodes = sufficient_degree(contexts, horizon), 1, 1.0
    iota = Iotas.usual(states, actions, outcomes, degree, 1, failure).moments
    # The levels depend on the episodes and the episodes on them; logarithms keep both finite.
    for _ in range(30):
        log_epsilon = math.log(epsilon / (horizon * levels)) - degree * math.log(
            4 * horizon**2 * outcomes
        )
        log_each = max(math.log(log_episodes - math.log(failure)) - 2 * log_epsilon, 0)
        log_episodes = degree * math.log(states * actions) + log_each
        levels = max(int((log_each - math.log(iota)) / math.log(4)), 1)
    episodes = math.exp(log_episodes) if log_episodes < 700 else math.inf
    return TheoremBudget(degree, levels, math.exp(log_epsilon), episodes)
