"""The tree of all possible histories, one array for each level, and the proof that it gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from verilmdp.conventions.rounding import SMALLEST, shares
from verilmdp.model.certificate import Certificate, Interpolations, Opening, Points
from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.job import MARGIN
from verilmdp.planning.layered.graphs import GraphBuilder
from verilmdp.planning.layered.known_context import KnownContext

# Pieces of about this size stay in the cache.
NUMBERS_AT_ONCE = 1 << 15


@dataclass(frozen=True, eq=False)
class Level:
    """The histories of one length. A pair is a history with one of its available actions."""

    model: LMDP
    layer: int
    state: Indices
    belief: Floats
    """[context, history] the probability of the context and the history, given its actions."""
    parent: Indices
    """[history] a pair of the level before."""
    edge: Indices

    @staticmethod
    def first(model: LMDP) -> Level:
        edges, opening = model.edges, model.edges.opening
        belief = edges.weights[:, None] * edges.initial[:, opening]
        return Level(model, 0, opening, belief, opening[:0], opening[:0])

    @cached_property
    def pairs(self) -> tuple[Indices, Indices, Indices]:
        """[pair] the history, the action and the model's choice."""
        stage = self.model.schedule[min(self.layer, len(self.model.schedule) - 1)]
        choice_at = self.model.menu[stage].take(self.state, axis=0)
        available = np.flatnonzero(choice_at >= 0)
        history = available // choice_at.shape[1]
        return history, available - history * choice_at.shape[1], choice_at.take(available)

    def edge_count(self, pairs: Indices | slice = slice(None)) -> int:
        return int(np.diff(self.model.edges.first)[self.pairs[2][pairs]].sum())

    def after(self, pairs: Indices) -> Level:
        """The histories that can follow these pairs."""
        edges, (history, _, choice) = self.model.edges, self.pairs
        owner, edge = self.model.edges.of(choice[pairs])
        parent = pairs[owner]
        belief = self.belief.take(history[parent], axis=1)
        belief *= edges.probability.take(edge, axis=1)
        if not belief[0].all():
            possible = belief.max(axis=0) > 0
            belief, parent, edge = (
                belief.compress(possible, axis=1),
                parent[possible],
                edge[possible],
            )
        return Level(self.model, self.layer + 1, edges.target[edge], belief, parent, edge)

    def expected(self, table: Floats, column: Indices) -> Floats:
        """[pair] the pair's `column` of a table by context, weighted by its belief."""
        history, total = self.pairs[0], np.empty(len(column))
        batch = NUMBERS_AT_ONCE // len(table) + 1
        for part in (slice(begin, begin + batch) for begin in range(0, len(total), batch)):
            factors = self.belief.take(history[part], axis=1), table.take(column[part], axis=1)
            total[part] = np.einsum("mp,mp->p", *factors)
        return total

    def best_pairs(self, by_pair: Floats) -> Indices:
        """[history] the pair with the highest number, the first of equals."""
        history, action, _ = self.pairs
        actions = len(self.model.actions)
        if len(history) == actions * len(self.state):
            best: Indices = by_pair.reshape(-1, actions).argmax(axis=1)
            return best + np.arange(0, len(history), actions)
        table = np.full((len(self.state), actions), -np.inf)
        table[history, action] = by_pair
        return np.flatnonzero(table.argmax(axis=1)[history] == action)

    def decoding_errors(self) -> Floats:
        """[history] the probability of it and of a context other than its likeliest."""
        errors: Floats = self.belief.sum(axis=0) - self.belief.max(axis=0)
        return errors


class TreePolicies:
    """Adds policies that are given on the tree to a graph."""

    def __init__(self, known: KnownContext, levels: Sequence[Level]) -> None:
        self.graph, self.levels = GraphBuilder(known), levels
        # An observation that cannot follow a history still needs a link.
        self.default_at = self.graph.add_table(known.cheapest_table(known.model.edges.weights))

    def reached(self, chosen: Sequence[Indices]) -> list[Indices]:
        """By level, the pairs that occur if each history takes its `chosen` pair."""
        taken = list(chosen[:1])
        for before, level, best in zip(self.levels, self.levels[1:], chosen[1:], strict=False):
            is_taken = np.zeros(len(before.pairs[0]), bool)
            is_taken[taken[-1]] = True
            taken.append(best[is_taken[level.parent]])
        return taken

    def add(
        self, taken: Sequence[Indices], beyond: Callable[[Level], Indices] | None = None
    ) -> Indices:
        """Add the pairs `taken`, and return the first nodes. `beyond` gives those that follow."""
        edges, last = self.graph.model.edges, self.levels[-1]
        parent = edge = nodes = np.zeros(0, np.int64)
        if beyond is not None:
            leaves = last.after(taken[-1])
            parent, edge, nodes = leaves.parent, leaves.edge, beyond(leaves)
        for level, pairs in zip(reversed(self.levels), reversed(taken), strict=True):
            history, action, choice = (by_pair[pairs] for by_pair in level.pairs)
            moves = self.graph.moves(level.layer, level.state[history], action)
            links = self.default_at[level.layer + 1, edges.target[moves.edge]]
            owner = np.searchsorted(pairs, parent)
            links[moves.first[owner] + edge - edges.first[choice[owner]]] = nodes
            nodes = self.graph.add(level.layer, level.state[history], action, links)
            if level.layer:
                parent, edge = level.parent[history], level.edge[history]
        return nodes


def tree_certificate(
    known: KnownContext, levels: Sequence[Level], policy: Policy, values: Floats
) -> tuple[Certificate, float]:
    """A certificate whose upper bound is the optimum if the context is told after these levels.

    Also returns the regret that it proves.
    """
    model, keep = known.model, 1 - MARGIN * shares(known.model).regret
    weight = float(model.criterion.discount) * keep
    weight *= weight > SMALLEST
    regrets: list[Floats] = []
    bellman_gaps: list[Floats] = []
    levels = [
        level if level.belief.min() >= SMALLEST else replace(level, belief=_flushed(level.belief))
        for level in levels
    ]
    for index, level in reversed(list(enumerate(levels))):
        history, action, _ = level.pairs
        column = level.state[history] * len(model.actions) + action
        bellman_gap = level.expected(
            known.bellman_gap[level.layer].reshape(len(level.belief), -1), column
        )
        later = (
            weight * sums(levels[index + 1].parent, regrets[-1], len(bellman_gap)) if regrets else 0
        )
        total = bellman_gap + later
        regrets.append(_flushed(keep * total[level.best_pairs(-total)]))
        bellman_gaps.append(bellman_gap)
    regrets.reverse()
    bellman_gaps.reverse()

    qmdp_values, step_state_at = known.qmdp_values()
    step_states, beliefs, claims = [np.zeros(0, np.int64)], [known.start[:, :0]], [np.zeros(0)]
    interpolations, first = [np.zeros((3, 0), np.int64)], 0
    kept = roots = np.flatnonzero(regrets[0]) if levels else step_states[0]
    for index, (level, regret, bellman_gap) in enumerate(
        zip(levels, regrets, bellman_gaps, strict=True)
    ):
        step_states.append(step_state_at[level.layer, level.state[kept]])
        beliefs.append(level.belief[:, kept])
        claims.append(regret[kept])
        if index + 1 < len(levels):
            (history, action, choice), below = level.pairs, levels[index + 1]
            number = np.full(len(regret), -1)
            number[kept] = np.arange(first, first := first + len(kept))
            # An action whose own Bellman gap is enough needs no interpolations.
            is_needed = (number[history] >= 0) & (bellman_gap * keep < regret[history])
            kept = np.flatnonzero(is_needed[below.parent] & (regrets[index + 1] > 0))
            pair = below.parent[kept]
            outcome = below.edge[kept] - model.edges.first[choice[pair]]
            interpolations.append(np.stack([number[history[pair]], action[pair], outcome]))
    source, action, outcome = np.hstack(interpolations)
    # Each point but the roots is the one term of one interpolation, and both come in the same
    # order.
    terms = np.arange(len(source) + 1)
    certificate = Certificate.about(
        model,
        policy=policy,
        values=values,
        ceilings=qmdp_values,
        points=Points(np.concatenate(step_states), np.hstack(beliefs), np.concatenate(claims)),
        covers=Interpolations(
            source, action, outcome, terms, terms[:-1] + len(roots), np.full(len(source), weight)
        ),
        opening=Opening(np.arange(len(roots)), np.full(len(roots), keep)),
    )
    return certificate, float(regrets[0].sum()) if levels else 0.0


def _flushed(numbers: Floats) -> Floats:
    return np.where(numbers < SMALLEST, 0, numbers)
