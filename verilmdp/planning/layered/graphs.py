"""Build a policy graph from its last step to its first, with values that the checker accepts."""

from typing import NamedTuple

import numpy as np

from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.policy import Policy
from verilmdp.planning.layered.known_context import KnownContext, Moves, Table, with_room


class _Nodes(NamedTuple):
    state: Indices
    action: Indices
    links: Indices
    """For each edge of each node in turn, a node of the next layer; unused in the last."""


class GraphBuilder:
    """Nodes are numbered within their layer. Only those that the entries reach are kept."""

    def __init__(self, known: KnownContext) -> None:
        self.known, self.model = known, known.model
        self._added: list[list[_Nodes]] = [[] for _ in known.layers]

    def moves(self, layer: int, state: Indices, action: Indices) -> Moves:
        return Moves.of(self.model, self.model.menu[self.model.schedule[layer], state, action])

    def add(self, layer: int, state: Indices, action: Indices, links: Indices) -> Indices:
        count = sum(len(nodes.state) for nodes in self._added[layer])
        self._added[layer].append(_Nodes(state, action, links))
        return np.arange(count, count + len(state))

    def add_table(self, table: Table, first_layer: int = 0) -> Indices:
        """Add a Markov policy from `first_layer` on, and return [layer, state] its nodes."""
        node_at = np.zeros((len(table) + 1, len(self.model.states)), np.int64)
        for layer in reversed(range(first_layer, len(table))):
            states = self.known.layers[layer].states
            edge = self.moves(layer, states, table[layer][states]).edge
            links = node_at[layer + 1, self.model.edges.target[edge]]
            node_at[layer, states] = self.add(layer, states, table[layer][states], links)
        return node_at

    def finish(self, entry: Indices, shares: Indices | None = None) -> tuple[Policy, Floats]:
        """The policy that starts from these nodes, ordered by state, and its values."""
        model, edges = self.model, self.model.edges
        layers, entry = self._reached(entry)
        reward, later, number = with_room(model, edges.reward, -1), edges.terminal, None
        merged: list[tuple[_Nodes, Moves, Floats]] = []
        for layer, (state, action, links) in reversed(list(enumerate(layers))):
            moves = self.moves(layer, state, action)
            links = edges.target[moves.edge] if number is None else number[links]
            # Nodes that act alike from here on become one.
            rows = np.full((len(state), edges.widest + 2), -1)
            rows[:, 0], rows[:, 1] = state, action
            rows[moves.owner, 2 + np.arange(len(links)) - moves.first[moves.owner]] = links
            as_bytes = rows.view(f"V{rows.shape[1] * rows.itemsize}")[:, 0]
            _, kept, number = np.unique(as_bytes, return_index=True, return_inverse=True)
            nodes = _Nodes(state[kept], action[kept], rows[kept, 2:][rows[kept, 2:] >= 0])
            moves = self.moves(layer, nodes.state, nodes.action)
            later = moves.earnings(
                reward, edges.discounted, with_room(model, later, -1)[:, nodes.links]
            )
            merged.append((nodes, moves, later))
        assert number is not None
        merged.reverse()
        counts = [len(nodes.state) for nodes, _, _ in merged]
        ends, linking = np.cumsum(counts), merged[:-1]
        sizes = [np.bincount(moves.owner) for _, moves, _ in linking]
        nothing = [np.zeros(0, np.int64)]
        policy = Policy(
            states=model.states,
            actions=model.actions,
            observations=edges.observations,
            entry=number[entry],
            entry_share=np.ones_like(entry) if shares is None else shares,
            layer=np.repeat(np.arange(len(counts)), counts),
            state=np.concatenate([nodes.state for nodes, _, _ in merged]),
            action=np.concatenate([nodes.action for nodes, _, _ in merged]),
            first_link=np.cumsum(np.concatenate([[0], *sizes, np.zeros(counts[-1], np.int64)])),
            link_observation=np.concatenate(
                nothing + [edges.observation[moves.edge] for _, moves, _ in linking]
            ),
            link_node=np.concatenate(
                nothing
                + [nodes.links + end for (nodes, _, _), end in zip(linking, ends, strict=False)]
            ),
        )
        return policy, np.hstack([values for _, _, values in merged])

    def _reached(self, entry: Indices) -> tuple[list[_Nodes], Indices]:
        """The nodes that the entries lead to, numbered anew, and the entries' new numbers."""
        kept, entry = np.unique(entry, return_inverse=True)
        layers = []
        for layer, added in enumerate(self._added):
            state, action, links = map(np.concatenate, zip(*added, strict=True))
            is_kept = np.zeros(len(state), bool)
            is_kept[kept] = True
            state, action, links = (
                state[kept],
                action[kept],
                links[is_kept[self.moves(layer, state, action).owner]],
            )
            kept, links = np.unique(links, return_inverse=True)
            layers.append(_Nodes(state, action, links))
        return layers, entry
