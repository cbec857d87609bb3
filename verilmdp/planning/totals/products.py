"""A graph whose actions are the model's choices, played in every context at once."""

import numpy as np

from verilmdp.conventions.possible_moves import PossibleEdges
from verilmdp.conventions.rounding import LARGEST, TINY, shares
from verilmdp.model.indexing import Flags, Floats, Indices, entries_of, offsets, owners
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.totals import plain_mdps
from verilmdp.planning.totals.graph_loops import NONE, Mdp, mark_reached

# Twice the checker's allowances for rounding.
MARGIN, LEAST_MOVE = 2, 4 * TINY


class Product:
    """`mdp` has a node for each pair of a context and a node of the graph that can occur."""

    def __init__(
        self,
        model: LMDP,
        state: Indices,
        first_action: Indices,
        choice: Indices,
        after: Indices,
        is_reached: Flags,
    ) -> None:
        """`after` has the next node for each edge of each action. `is_reached` marks the starts."""
        edges, (action, edge) = model.edges, model.edges.of(choice)
        first_arc = offsets(np.bincount(action))
        probability, queue = np.ascontiguousarray(edges.probability).view(), np.empty_like(state)
        probability.flags.writeable = False
        mark_reached(first_arc[first_action], edge, after, probability, is_reached, queue)
        self.model, self.is_reached = model, is_reached
        self.context, self.node = np.nonzero(is_reached)
        self.number = is_reached.cumsum().reshape(is_reached.shape) - 1
        self.owner, self.action = entries_of(first_action, self.node)
        context, choice = self.context[self.owner], choice[self.action]
        taken, edge = PossibleEdges(model).of(context, choice)
        arc = (first_arc[self.action] - edges.first[choice])[taken] + edge
        self.arc = arc
        """[edge of `mdp`] its position in `after`."""
        self.mdp = Mdp(
            offsets(np.diff(first_action)[self.node]),
            offsets(np.bincount(taken)),
            self.number[context[taken], after[arc]],
            edges.probability[context[taken], edge],
            edges.reward[context, choice],
            np.zeros(len(choice), bool),
        )
        self.state, self.margin = state[self.node], MARGIN * shares(model).value
        must_leave = model.criterion.must_end & (self.state != len(model.states) - 1)
        self.staying = np.where(must_leave, -np.inf, 0)
        matters = (self.mdp.reward != 0) | must_leave[self.owner]
        self.is_over: Flags = plain_mdps.distances(self.mdp._replace(exits=matters))[0] == NONE
        """[pair] whether nothing that happens from there on makes any difference."""

    def spread(self, by_pair: Floats, elsewhere: float) -> Floats:
        """[context, node]"""
        table = np.full(self.is_reached.shape, elsewhere, float)
        table[self.is_reached] = by_pair
        return table


def chain_of(model: LMDP, policy: Policy, is_start: Flags | None = None) -> Product:
    """For a policy with all its links, from its entries or from these [context, node] pairs."""
    if is_start is None:
        is_start = np.zeros((len(model.contexts), len(policy)), bool)
        is_start[:, policy.entry] = model.edges.initial[:, policy.state[policy.entry]] > 0
    choice = model.menu[model.schedule[policy.layer], policy.state, policy.action]
    every = np.arange(len(policy) + 1)
    return Product(model, policy.state, every, choice, policy.link_node.copy(), is_start)


def claims_of(chain: Product, side: int = -1) -> Floats:
    """[context, node] just below the values, or with a `side` of 1 above, as the checker wants.

    Where the total is not finite, and where the context cannot be, nothing is claimed.
    """
    mdp = chain.mdp._replace(reward=side * chain.mdp.reward)
    known = np.where(chain.is_over, 0, np.nan)
    value = plain_mdps.best_totals(mdp, margin=chain.margin, tiny=LEAST_MOVE, known=known).value
    return side * chain.spread(np.where(value == -np.inf, LARGEST, value), LARGEST) + 0.0


def from_start(model: LMDP, policy: Policy, claims: Floats) -> Floats:
    """[context] the mean claim at the start; minus infinity if there is none."""
    chances = np.array(policy.entry_chances(), float)
    start, first = model.edges.initial[:, policy.state[policy.entry]], claims[:, policy.entry]
    has_none = ((start > 0) & (np.abs(first) == LARGEST)).any(axis=1)
    return np.where(has_none, -np.inf, (start * chances * first).sum(axis=1))


def cycle_in(product: Product, pairs: list[int]) -> str:
    """For a message."""
    model, names = product.model, [repr(product.model.states[s]) for s in product.state[pairs]]
    shown = " -> ".join([*names[:8], *["..."] * (len(names) > 8), names[0]])
    where = f" in {model.contexts.named(int(product.context[pairs[0]]))}"
    return f"state {names[0]} lies on the cycle {shown}" + where * (len(model.contexts) > 1)


def endless_cycle(product: Product, is_finite: Flags, context: int) -> str:
    """One in this context from which no pair can be reached that `is_finite`."""
    mdp = product.mdp._replace(exits=is_finite[owners(product.mdp.first_action)])
    is_caught = (plain_mdps.distances(mdp)[0] == NONE) & (product.context == context)
    return cycle_in(product, plain_mdps.cycle_from(mdp, mdp.first_action, int(is_caught.argmax())))
