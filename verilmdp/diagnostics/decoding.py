"""Decodability, and the probability that the likeliest context is the wrong one.

A model is N-step decodable if every possible history of N states is possible in one context only
(Definition 2.2 of Chen, Daskalakis, Golowich and Rakhlin).
"""

from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import as_model
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.distributions import integer_weights
from verilmdp.model.indexing import sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import spelled
from verilmdp.model.policy import Policy
from verilmdp.planning.layered.histories import Level
from verilmdp.planning.layered.overlaps import Offers, Pairs
from verilmdp.policies.completion import with_links_listed
from verilmdp.policies.links import edges_of_links, entry_chances


class Decodability(NamedTuple):
    """`steps` is the least N such that any N states, with their actions, fit at most one context.

    The witness is a trajectory that both `contexts` allow: state, action, state, and so on. It has
    N - 1 states or, if `steps` is None, it ends in a state that it has visited, so it can go on.
    """

    steps: int | None
    contexts: tuple[str, str] | None = None
    witness: tuple[str, ...] = ()


def decodability(model: LMDP | Source) -> Decodability:
    """After how many steps the history shows the context, if it ever does."""
    model = as_model(model)
    offers, edges = Offers(model), model.edges
    possible = edges.probability > 0
    if (
        min(
            each.probabilities().min()
            for each in (model.choices.transitions, model.choices.rewards)
        )
        < 1e-150
    ):
        # A probability can be too small for a float and still count.
        observed = model.criterion.rewards_observed
        possible = np.hstack([integer_weights(choice, observed) > 0 for choice in model.choices])
    allowed, found = possible[:, offers.moves.edge].astype(np.float64), Decodability(1)
    for pairs in Pairs.batches(model, len(offers.target) + len(model.states)):
        both = pairs.overlap(allowed)
        alive = np.ones((len(both), len(model.states)))
        # The most states of a shared trajectory from each state, as far as counted.
        length, steps = alive.copy(), 1
        while True:
            earlier = np.sign(offers.step_back(both, alive))
            length, steps = length + earlier, steps + 1
            if (is_infinite := np.array_equal(earlier, alive)) or not earlier.any():
                break
            alive = earlier
        if is_infinite or steps > (found.steps or 0):
            pair = int(length.max(axis=1).argmax())
            labels = model.contexts[pairs.one[pair]], model.contexts[pairs.other[pair]]
            witness = _longest_shared(model, offers, both[pair] > 0, length[pair])
            found = Decodability(None if is_infinite else steps, labels, witness)
        if is_infinite:
            break
    return found


def _longest_shared(
    model: LMDP, offers: Offers, shared: np.ndarray, length: np.ndarray
) -> tuple[str, ...]:
    state, visited = int(length.argmax()), set()
    trajectory = [model.states[state]]
    while length[state] > 1 and state not in visited:
        visited.add(state)
        options = np.flatnonzero(shared & (offers.state[offers.moves.owner] == state))
        at = options[length[offers.target[options]].argmax()]
        state, reward = model.edges.observations[model.edges.observation[offers.moves.edge[at]]]
        seen = model.states[state] + ("" if reward is None else f" (reward {spelled(reward)})")
        trajectory += [model.actions[offers.action[offers.moves.owner[at]]], seen]
    return tuple(trajectory)


class DecodingError(NamedTuple):
    """At a window of W states: the least and the most over all policies, or one policy's twice."""

    window: int
    least: float
    most: float


def decoding_error(
    model: LMDP | Source, window: int, policy: Policy | FilePath | None = None, numbers: int = 10**7
) -> DecodingError:
    """Over the tree of histories, at `window` or at the largest below it that fits in `numbers`."""
    model, policy = as_model_and_policy(model, policy)
    if policy is not None:
        return _policy_decoding_error(model, window, policy, numbers)
    levels = [Level.first(model)]
    while len(levels) < window and levels[-1].edge_count() * len(model.contexts) <= numbers:
        levels.append(levels[-1].after(np.arange(len(levels[-1].pairs[0]))))
    extremes = []
    for sign in (-1, 1):
        errors = levels[-1].decoding_errors()
        for level, below in zip(levels[-2::-1], levels[:0:-1], strict=True):
            by_pair = sums(below.parent, errors, len(level.pairs[0]))
            errors = by_pair[level.best_pairs(sign * by_pair)]
        extremes.append(float(errors.sum()))
    return DecodingError(len(levels), *extremes)


def _policy_decoding_error(model: LMDP, window: int, policy: Policy, numbers: int) -> DecodingError:
    edges_of_links(model, policy := with_links_listed(model, policy))
    nodes, state = policy.entry, policy.state[policy.entry]
    belief = model.edges.weights[:, None] * model.edges.initial[:, state] * entry_chances(policy)
    level = Level(model, 0, state, belief, state[:0], state[:0])
    while level.layer + 1 < window:
        history, action, choice = level.pairs
        taken = np.flatnonzero(action == policy.action[nodes][history])
        if level.edge_count(taken) * len(model.contexts) > numbers:
            break
        level = level.after(taken)
        outcome = level.edge - model.edges.first[choice[level.parent]]
        nodes = policy.link_node[policy.first_link[nodes[history[level.parent]]] + outcome]
    error = float(level.decoding_errors().sum())
    return DecodingError(level.layer + 1, error, error)
