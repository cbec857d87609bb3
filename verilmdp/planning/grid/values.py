"""The values of a factored policy in a model that it fits, edge by edge."""

from collections.abc import Callable
from contextlib import closing
from copy import copy
from itertools import pairwise

import numpy as np

from verilmdp.conventions.factored_links import FactoredLinks
from verilmdp.conventions.rounding import TINY, shares
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Flags, Floats, Indices, entries_of, offsets, run_starts
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.grid.loops import as_length, expect_next
from verilmdp.planning.job import MARGIN
from verilmdp.planning.linear_systems import ChainSolver
from verilmdp.runtime.supervisor import Supervisor

MOST_CORRECTIONS = 8
Correction = Callable[[Floats], Floats]
"""From the last layer's residuals to roughly what they add up to over all steps."""


class FactoredChain:
    """The Markov chain that the policy makes in each context. Its layers must be in order."""

    def __init__(self, model: LMDP, policy: FactoredPolicy) -> None:
        self.model, self.policy, last = model, policy, len(model.schedule) - 1
        self.choice = model.menu[model.schedule[policy.layer], policy.state, policy.action]
        following = np.minimum(policy.layer + 1, last + bool(model.criterion.horizon))
        self.links = links = FactoredLinks(model, policy, self.choice, following)
        memory = np.arange(len(policy)) % policy.memories
        self._nodes = np.stack(
            [self.choice, links.shift, policy.first_memory[:-1], memory, following], 1
        )
        self._discounted = model.edges.discounted.T.copy()
        self.link_count = int(np.diff(model.edges.first)[self.choice].sum())

    def values(
        self, guess: Floats | None = None, correction: Correction | None = None, accuracy: float = 0
    ) -> tuple[Floats, Floats]:
        """[context, node] the values, and how far they must be moved for the checker to agree."""
        edges, criterion = self.model.edges, self.model.criterion
        paid = edges.reward.T[self.choice]
        values, error = self.accumulated(paid, edges.terminal.T, guess, correction, accuracy)
        size = np.abs(paid).max(axis=0) + np.abs(np.vstack([values, edges.terminal.T])).max(axis=0)
        error = error + 2 * MARGIN * (shares(self.model).value * size + TINY)
        steps = (
            criterion.horizon - self.policy.layer
            if criterion.horizon
            else 1 / float(1 - criterion.discount)
        )
        return values.T.copy(), error[:, None] * steps * (1 + 1e-3)

    def probability_of_reaching(self, is_marked: Flags) -> Floats:
        """[context, node] of a marked node; discounted if there is no horizon."""
        edges, chain = self.model.edges, copy(self)
        if self.model.criterion.horizon:
            chain._discounted = edges.probability.T.copy()
        paid = np.outer(is_marked, np.ones(len(edges.weights)))
        return chain.accumulated(paid, 0 * edges.terminal.T, accuracy=1e-9, goes_on=1 - paid)[0].T

    def accumulated(
        self,
        paid: Floats,
        terminal: Floats,
        guess: Floats | None = None,
        correction: Correction | None = None,
        accuracy: float = 0,
        goes_on: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """[node, context] the sum of all that is `paid` from there on; [context] its residual."""
        values = np.vstack([np.zeros_like(paid) if guess is None else guess, terminal])
        goes_on = np.ones((len(paid), 1)) if goes_on is None else goes_on
        layers = [slice(*ends) for ends in pairwise(run_starts(self.policy.layer).tolist())]
        error, solver, change = np.zeros(paid.shape[1]), ChainSolver(), np.zeros_like(values)

        def product(flat: Floats) -> Floats:
            change[rows] = flat.reshape(-1, paid.shape[1])
            return (goes_on[rows] * self._expected(change, rows)).ravel()

        def exact(residual: Floats) -> Floats:
            return solver.solve(product, residual.ravel(), 1e-6).reshape(residual.shape)

        if self.model.criterion.horizon is None:
            rows, before = layers.pop(), np.inf
            for corrections_left in reversed(range(MOST_CORRECTIONS)):
                residual = paid[rows] + goes_on[rows] * self._expected(values, rows) - values[rows]
                error = np.abs(residual).max(axis=0)
                enough = max(accuracy, shares(self.model).value * np.abs(values).max())
                if error.max() <= enough or error.max() > before / 2 or not corrections_left:
                    break
                values[rows] += (correction or exact)(residual)
                before = error.max()
        for rows in reversed(layers):
            values[rows] = paid[rows] + goes_on[rows] * self._expected(values, rows)
        return values[: len(paid)], error

    def _expected(self, values: Floats, rows: slice) -> Floats:
        edges, links = self.model.edges, self.links
        found = np.zeros((rows.stop - rows.start, values.shape[1]))

        def part(some: slice) -> None:
            given = (
                self._nodes[some],
                links.slots,
                self.policy.next_memory,
                links.first_node,
                values,
            )
            here = found[some.start - rows.start : some.stop - rows.start]
            expect_next(
                edges.first,
                edges.target,
                self._discounted,
                *given,
                here,
                as_length(values.shape[1]),
            )

        # Values that are left unfinished would be of no use, so nothing stops this.
        with closing(Supervisor()) as threads:
            threads.share(part, rows, found.size * self.link_count / len(self.policy))
        return found

    def listed(self) -> tuple[Policy, Indices]:
        """The same policy with its links listed, and the nodes that it keeps: those it reaches."""
        from scipy.sparse import csgraph, csr_array

        model, policy, count = self.model, self.policy, len(self.policy)
        node, edge = model.edges.of(self.choice)
        after = self.links.successors(node, edge)
        node, edge, after = (column[after < count] for column in (node, edge, after))
        first = offsets(np.bincount(node, minlength=count))
        graph = csr_array((np.ones(len(after)), after.copy(), first.copy()), (count, count))
        distance = csgraph.dijkstra(graph, indices=policy.entry, unweighted=True, min_only=True)
        kept, number = np.flatnonzero(distance < np.inf), np.cumsum(distance < np.inf) - 1
        link = entries_of(first, kept)[1]
        return Policy(
            states=policy.states,
            actions=policy.actions,
            observations=policy.observations,
            entry=number[policy.entry],
            entry_share=policy.entry_share,
            layer=policy.layer[kept],
            state=policy.state[kept],
            action=policy.action[kept],
            first_link=offsets(np.diff(first)[kept]),
            link_observation=model.edges.observation[edge[link]],
            link_node=number[after[link]],
        ), kept
