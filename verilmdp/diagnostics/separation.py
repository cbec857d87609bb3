"""Strong separation and the separation curve: Definitions 2.1 and 2.3 of Chen, Daskalakis,
Golowich and Rakhlin.

Both are about what the agent sees: the next state, with the reward if that is observed. Contexts of
weight 0 do not count. Every state counts, reachable or not, with the rules of every step.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import as_model
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.distributions import integer_weights
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.layered.overlaps import Offers, Pairs
from verilmdp.policies.completion import with_links_listed
from verilmdp.policies.links import edges_of_links, entry_chances

# Far above the rounding error of a total variation, so floats never hide the exact least.
FLOAT_DOUBT = 1e-9


class Separation(NamedTuple):
    """The least total variation between two contexts, and a place that attains it."""

    delta: Fraction
    contexts: tuple[str, str] | None = None
    state: str | None = None
    action: str | None = None


def separation(model: LMDP | Source) -> Separation:
    """Exact. With one context there is nothing to tell apart, and delta is 1."""
    model = as_model(model)
    edges, least = model.edges, np.inf
    close: list[tuple[Floats, Indices, Indices, Indices]] = []
    for pairs in Pairs.batches(model, len(edges.target)):
        gaps = np.abs(edges.probability[pairs.one] - edges.probability[pairs.other])
        distances = np.add.reduceat(gaps, edges.first[:-1], axis=1) / 2
        least = min(least, float(distances.min()))
        pair, choice = np.nonzero(distances <= least + FLOAT_DOUBT)
        close.append((distances[pair, choice], pairs.one[pair], pairs.other[pair], choice))
    if not close:
        return Separation(Fraction(1))
    distance, one, other, choice = map(np.concatenate, zip(*close, strict=True))
    order = np.flatnonzero(distance <= least + FLOAT_DOUBT)
    order = order[np.argsort(choice[order], kind="stable")]
    best, at = Fraction(2), 0
    for group in np.split(order, np.flatnonzero(np.diff(choice[order])) + 1):
        weights = integer_weights(model.choices[choice[group[0]]], model.criterion.rewards_observed)
        totals = weights.sum(axis=1)
        if totals.max() < 2**30:
            weights, totals = weights.astype(np.int64), totals.astype(np.int64)
        m, n = one[group], other[group]
        above = np.abs(weights[m] * totals[n, None] - weights[n] * totals[m, None]).sum(axis=1)
        ratios = zip(above.tolist(), (2 * totals[m] * totals[n]).tolist(), strict=True)
        for ratio, index in dict(
            zip(reversed(list(ratios)), group[::-1].tolist(), strict=True)
        ).items():
            best, at = min((best, at), (Fraction(*ratio), index))
        if best == 0:
            break
    _, state, action = np.argwhere(model.menu == choice[at])[0]
    pair_labels = model.contexts[one[at]], model.contexts[other[at]]
    return Separation(best, pair_labels, model.states[state], model.actions[action])


def overlap_curve(
    model: LMDP | Source, steps: int, policy: Policy | FilePath | None = None
) -> Floats:
    """exp(-curve(h)) for h = 1 ... steps: the largest Bhattacharyya coefficient of two contexts.

    It is the worst over all policies and first states or, for `policy`, over its first states.
    """
    model, policy = as_model_and_policy(model, policy)
    roots, curve = np.sqrt(model.edges.probability), np.zeros(steps)
    if policy is not None:
        return _policy_overlap_curve(model, roots, steps, policy)
    offers = Offers(model)
    roots = roots[:, offers.moves.edge]
    for pairs in Pairs.batches(model, len(offers.target) + len(model.states)):
        overlap, coefficient = pairs.overlap(roots), np.ones((len(pairs.one), len(model.states)))
        for step in range(steps):
            curve[step] = max(curve[step], coefficient.max())
            coefficient = (
                offers.step_back(overlap, coefficient) if step + 1 < steps else coefficient
            )
    return np.minimum(curve, 1)


def as_curve(overlaps: Floats) -> list[float]:
    return [-math.log(overlap) + 0 if overlap else math.inf for overlap in overlaps.tolist()]


def _policy_overlap_curve(model: LMDP, roots: Floats, steps: int, policy: Policy) -> Floats:
    edge = edges_of_links(model, policy := with_links_listed(model, policy))
    linking = np.flatnonzero(np.diff(policy.first_link))
    first_of_state = np.unique(policy.state[policy.entry], return_index=True)[1]
    curve, probabilities = np.zeros(steps), entry_chances(policy)
    for pairs in Pairs.batches(model, len(edge) + len(policy)):
        overlap, coefficient = pairs.overlap(roots)[:, edge], np.ones((len(pairs.one), len(policy)))
        for step in range(steps):
            by_start = np.add.reduceat(
                coefficient[:, policy.entry] * probabilities, first_of_state, axis=1
            )
            curve[step] = max(curve[step], by_start.max())
            if len(linking):
                terms = overlap * coefficient[:, policy.link_node]
                coefficient[:, linking] = np.add.reduceat(terms, policy.first_link[linking], axis=1)
    return np.minimum(curve, 1)
