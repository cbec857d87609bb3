"""The moves of a search over controllers: start from a large policy, improve, shrink, grow."""

from collections.abc import Callable

import numpy as np

from verilmdp.model.indexing import Flags, Floats, Indices
from verilmdp.policies.completion import Completed
from verilmdp.policies.compression.controllers import Board, Controller, Trial

SINGLE_TRIES = 3
"""When no group of changes helps, this many of the most promising are tried alone."""
NEGLIGIBLE = 1e-9


def seeded(board: Board, source: Completed, most: int) -> Trial:
    """The policy's most visited nodes. A link to another goes to the one with the likest belief."""
    policy, mass = source.policy, source.occupancy()
    order = np.argsort(-mass.sum(axis=1), kind="stable")
    firsts = order[np.unique(policy.state[order], return_index=True)[1]]
    kept = np.union1d(firsts, order[:most])
    absent = np.setdiff1d(np.arange(len(board.target)), policy.state)
    state = np.append(policy.state[kept], absent)
    action = np.append(policy.action[kept], board.is_offered[absent].argmax(axis=1))
    belief = np.vstack([mass[kept], np.zeros((len(absent), board.contexts))])
    number = np.full(len(policy), -1)
    number[kept] = np.arange(len(kept))
    roots = np.sqrt(belief / np.maximum(belief.sum(axis=1, keepdims=True), 1e-300))

    def likest(states: Indices, beliefs: Floats) -> Indices:
        found = np.empty(len(states), np.int64)
        for here in np.unique(states):
            nodes = np.flatnonzero(state == here)
            found[states == here] = nodes[
                (np.sqrt(beliefs[states == here]) @ roots[nodes].T).argmax(1)
            ]
        return found

    arriving = belief[:, None] * board.discounted[state, action].mean(axis=2)
    link = likest(board.target[state, action].ravel(), arriving.reshape(-1, board.contexts))
    link = link.reshape(len(state), -1)
    inside = np.flatnonzero((number[source.owner] >= 0) & (number[policy.link_node] >= 0))
    node = number[source.owner[inside]]
    seen, count = board.observation[state, action], len(board.model.edges.observations)
    keys = (np.arange(len(state))[:, None] * (count + 1) + np.where(seen < 0, count, seen)).ravel()
    move = keys.searchsorted(node * (count + 1) + policy.link_observation[inside])
    link.ravel()[move] = number[policy.link_node[inside]]
    opening = board.model.edges.opening
    entry = number[policy.entry[np.searchsorted(policy.state[policy.entry], opening)]]
    entry = np.where(entry < 0, likest(opening, board.start), entry)
    return Trial(board, Controller(state, action, link, entry))


def improved(trial: Trial, rounds: int, has_stopped: Callable[[], bool]) -> Trial:
    """Give nodes the action and the links that are best for the beliefs that reach them."""
    for _ in range(rounds):
        better = _improved_once(trial, has_stopped)
        if better is None:
            break
        trial = better
        if has_stopped():
            break
    return trial


def _improved_once(trial: Trial, has_stopped: Callable[[], bool]) -> Trial | None:
    board, (state, action, link, entry) = trial.board, trial.controller
    least = NEGLIGIBLE * abs(trial.value)
    if trial.entry_scores.max(axis=1).sum() > trial.value + least:
        entry = trial.members[state[entry], trial.entry_scores.argmax(axis=1)]
        return Trial(board, Controller(state, action, link, entry))
    best = trial.current_backups
    gain = best.earned - _dots(trial.occupancy, trial.values)
    order = np.argsort(-gain, kind="stable")[: np.count_nonzero(gain > least)]
    # The gains hold to first order only, so each group of changes is tried before it is kept.
    groups = [order[: len(order) >> shift] for shift in range(0, len(order).bit_length() - 1, 2)]
    for nodes in (*groups, *order[:SINGLE_TRIES, None]):
        actions, links = action.copy(), link.copy()
        actions[nodes], links[nodes] = best.action[nodes], best.link[nodes]
        changed = Trial(board, Controller(state, actions, links, entry))
        if changed.value > trial.value + least:
            return changed
        if has_stopped():
            break
    return None


class Removals:
    """The nodes that can go, in the order of what their going costs to first order."""

    def __init__(self, trial: Trial) -> None:
        self.trial, (state, _, link, entry) = trial, trial.controller
        scores_now = trial.current_backups.scores
        # The entries are links too, from no node.
        self._scores = np.vstack([scores_now.reshape(link.size, -1), trial.entry_scores])
        self._after = np.append(link, entry)
        self._options = trial.members[state[self._after]]
        is_current = self._options == self._after[:, None]
        others = np.where(is_current, -np.inf, self._scores)
        loss = self._scores[is_current] - others.max(axis=1)
        loss[: link.size][(link == np.arange(len(link))[:, None]).ravel()] = 0
        cost = np.bincount(self._after, loss, len(state))
        can_go = np.bincount(state)[state] > 1
        self.order: list[int] = [n for n in np.argsort(cost, kind="stable").tolist() if can_go[n]]
        # The node that takes over the link with most at stake.
        heir = self._options[np.arange(len(others)), others.argmax(axis=1)]
        rising = np.argsort(np.abs(self._scores[is_current]), kind="stable")
        self._heir = np.full(len(state), -1)
        self._heir[self._after[rising]] = heir[rising]

    def cheapest(self, count: int) -> list[int]:
        """Up to so many that can go together: twins each look cheap, but only one may go."""
        state = self.trial.controller.state
        left, chosen, heirs = np.bincount(state), dict[int, None](), set[int]()
        for node in self.order[: 2 * count]:
            heir = int(self._heir[node])
            if (
                len(chosen) < count
                and left[state[node]] > 1
                and node not in heirs
                and heir not in chosen
            ):
                chosen[node] = None
                heirs.add(heir)
                left[state[node]] -= 1
        return list(chosen)

    def least_visited(self, kept: int) -> list[int]:
        """All but so many, and never a state's most visited node."""
        state = self.trial.controller.state
        order = np.argsort(-self.trial.occupancy.sum(axis=(1, 2)), kind="stable")
        firsts = np.unique(state[order], return_index=True)[1]
        return list(np.delete(order, firsts)[max(kept - len(firsts), 0) :].tolist())

    def without(self, nodes: list[int]) -> Trial:
        state, action, link, _ = self.trial.controller
        is_dropped: Flags = np.zeros(len(state), bool)
        is_dropped[nodes] = True
        best = np.where(is_dropped[self._options], -np.inf, self._scores).argmax(axis=1)
        after = np.where(
            is_dropped[self._after], self._options[np.arange(len(best)), best], self._after
        )
        moved = Controller(
            state, action, after[: link.size].reshape(link.shape), after[link.size :]
        )
        return Trial(self.trial.board, moved.without(is_dropped))


def grown(trial: Trial, count: int, random: np.random.Generator) -> Trial:
    """Give some links a new node of their own, mostly those that gain most by it."""
    board, (state, action, link, entry) = trial.board, trial.controller
    flow = trial.occupancy[:, None] * board.discounted[state, action][:, :, board.model.schedule]
    beliefs = np.zeros((link.size + len(entry), board.layers, board.contexts))
    beliefs[: link.size, 1:] = flow.reshape(link.size, board.layers, -1)[:, :-1]
    beliefs[: link.size, -1] += flow[:, :, -1].reshape(link.size, -1) * board.is_infinite
    beliefs[link.size :, 0] = board.start
    after = np.append(link, entry)
    mass = beliefs.sum(axis=(1, 2))
    used = np.flatnonzero(mass > 0)
    best = trial.backups(state[after[used]], beliefs[used])
    gain = best.earned - _dots(beliefs[used], trial.values[after[used]])
    # A node that gains nothing yet can make room for one that does.
    promise = np.maximum(gain, 0) + (gain.max() + 1e-300) * 0.3 * mass[used] / mass.max()
    chosen = np.argsort(-promise * random.exponential(size=len(used)))[:count]
    added = state[after[used[chosen]]]
    after[used[chosen]] = len(state) + np.arange(len(chosen))
    links = np.vstack([after[: link.size].reshape(link.shape), best.link[chosen]])
    actions = np.append(action, best.action[chosen])
    return Trial(board, Controller(np.append(state, added), actions, links, after[link.size :]))


def _dots(masses: Floats, values: Floats) -> Floats:
    """[node] what its mass earns, over all layers and contexts."""
    dots: Floats = np.vecdot(masses.reshape(len(masses), -1), values.reshape(len(masses), -1))
    return dots
