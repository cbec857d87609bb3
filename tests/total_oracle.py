"""Undiscounted totals in fractions, by trying every policy on the sets of possible contexts.

The models give each outcome the same probability in all contexts that allow it, so a belief is a
set, and some best policy acts on the state and that set alone.
"""

from fractions import Fraction
from itertools import product
from math import inf, prod

import numpy as np
from flint import fmpq, fmpq_mat


def random_arrays(seed, paid=(0,), contexts=2, states=4):
    """Each action has two equally likely next states, which may be one. The last state stays."""
    random = np.random.default_rng(seed)
    shared = random.integers(states, size=(1, states, 2, 2))
    after = np.where(
        random.random((contexts, states, 2, 1)) < 0.3,
        random.integers(states, size=(contexts, states, 2, 2)),
        shared,
    )
    after[:, -1] = states - 1
    is_sure = (random.random((1, states, 2)) < 0.4) | (np.arange(states)[:, None] == states - 1)
    moves = np.zeros((contexts, states, 2, states))
    for m, s, a in np.ndindex(contexts, states, 2):
        one, other = after[m, s, a]
        other = (one + 1) % states if one == other else other
        moves[m, s, a, [one] if is_sure[0, s, a] else [one, other]] = 1 if is_sure[0, s, a] else 0.5
    rewards = random.choice(paid, (contexts, states, 2))
    rewards[:, -1] = 0
    return moves, rewards


def _chain_total(chain, start, must_end):
    """`chain` maps a node to its reward and its successors; None is the end."""
    later = {}
    for node in chain:
        seen, waiting = {node}, [node]
        for each in waiting:
            waiting += [to for to in (chain[each][1] if each else ()) if to not in seen]
            seen.update(waiting)
        later[node] = seen
    nodes = [node for node in later[start] if node]
    closed = [n for n in nodes if all(to and n in later[to] for to in later[n])]
    if any(must_end or chain[node][0] for node in closed):
        return -inf
    if start in closed:
        return Fraction(0)
    number = {node: at for at, node in enumerate(set(nodes) - set(closed))}
    system, paid = fmpq_mat(len(number), len(number)), fmpq_mat(len(number), 1)
    for node, at in number.items():
        system[at, at], paid[at, 0] = 1, chain[node][0]
        for to in number.keys() & chain[node][1]:
            system[at, number[to]] -= fmpq(1, len(chain[node][1]))
    value = system.solve(paid)[number[start], 0]
    return Fraction(int(value.p), int(value.q))


def totals_by_policy(moves, rewards, ends=(), must_end=False, most=600):
    """For each policy, its total in each context from state 0; or None if they are too many.

    In a state that `ends`, the episode ends with the reward of the first action. A total that is
    not finite, or that misses an end that it must reach, is minus infinity.
    """
    contexts, nodes = range(len(moves)), []

    def step(node, action, state):
        return state, frozenset(m for m in node[1] if moves[m, node[0], action, state])

    nodes.append(start := (0, frozenset(contexts)))
    for node in nodes:
        for action, state in np.ndindex(moves.shape[2:]) if node[0] not in ends else ():
            if (after := step(node, action, state))[1] and after not in nodes:
                nodes.append(after)
    last = moves.shape[1] - 1
    options = [(0,) if node[0] in (*ends, last) else (0, 1) for node in nodes]
    if prod(map(len, options)) > most:
        return None

    def total(policy, m):
        chain = {
            node: (
                int(rewards[m, node[0], a]),
                [None]
                if node[0] in ends
                else [step(node, a, int(to)) for to in np.flatnonzero(moves[m, node[0], a])],
            )
            for node, a in zip(nodes, policy, strict=True)
            if m in node[1]
        }
        return _chain_total(chain, start, must_end)

    return [[total(policy, m) for m in contexts] for policy in product(*options)]
