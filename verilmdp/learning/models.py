"""Turn fitted floats into an exact model in an environment's labels."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from verilmdp.model.arrays import from_arrays
from verilmdp.model.episodes import ENDED, with_state
from verilmdp.model.indexing import Floats
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.simulation.playing import Setting

GRID = 10**9


def exact_model(
    setting: Setting,
    *,
    weights: ArrayLike,
    initial: ArrayLike,
    transitions: ArrayLike,
    rewards: ArrayLike,
    reward_values: Sequence[Fraction],
    available: ArrayLike | None = None,
) -> LMDP:
    """The shapes are those of `from_arrays`; `rewards` has the probabilities of `reward_values`.

    Rows need only be in proportion to their probabilities, so counts will do. A row of zeros stands
    for what was never seen: it stays in its state, and pays the least reward. If the arrays have
    one state more than `setting`, that is the ENDED of `Episodes.padded`.

    Args:
        available: as `Player.available` gives it.
    """
    moves, pays = np.array(transitions, np.float64), np.array(rewards, np.float64)
    size, states = moves.shape[-1], setting.states
    moves += np.eye(size)[:, None, :] * ~moves.any(axis=-1, keepdims=True)
    is_unseen = ~pays.any(axis=-1)
    pays[is_unseen, reward_values.index(min(reward_values))] = 1
    offered = np.ones((1, size, len(setting.actions)), bool)
    if available is not None:
        given = np.asarray(available, bool).reshape(-1, *np.shape(available)[-2:])
        given = given[:1] if (given == given[0]).all() else given
        offered = np.repeat(offered, len(given), axis=0)
        offered[:, : given.shape[1]] = given
    if size > len(states):
        states = with_state(states, ENDED)
        offered[:, -1, 1:] = False
    return from_arrays(
        on_grid(moves),
        on_grid(pays),
        on_grid(initial),
        weights=on_grid(weights),
        reward_values=reward_values,
        available=offered,
        horizon=setting.horizon,
        discount=setting.discount,
        rewards_observed=setting.rewards_observed,
        states=states,
        actions=setting.actions,
        contexts=range(1, np.size(weights) + 1),
    )


def on_grid(rows: ArrayLike) -> Floats:
    """Each row as decimals of nine places that sum to 1. What was possible stays possible."""
    given = np.maximum(np.asarray(rows, np.float64), 0)
    units = np.rint(given / given.sum(axis=-1, keepdims=True) * GRID)
    units = np.maximum(units, given > 0)
    largest = units.argmax(axis=-1)[..., None]
    rest = GRID - units.sum(axis=-1, keepdims=True)
    np.put_along_axis(units, largest, np.take_along_axis(units, largest, -1) + rest, -1)
    probabilities: Floats = units / GRID
    return probabilities


def within(policy: Policy, states: Labels) -> Policy:
    """The policy without its nodes for ENDED, a state that no environment shows."""
    if len(policy.states) == len(states):
        return policy
    is_kept = policy.state < len(states)
    number = is_kept.cumsum() - 1
    owner = np.repeat(np.arange(len(policy)), np.diff(policy.first_link))
    is_link = is_kept[owner] & is_kept[policy.link_node]
    is_entry = is_kept[policy.entry]
    sizes = np.bincount(owner[is_link], minlength=len(policy))[is_kept]
    return replace(
        policy,
        states=states,
        # They are ordered by state, so the others keep their positions.
        observations=tuple(seen for seen in policy.observations if seen.state < len(states)),
        entry=number[policy.entry[is_entry]],
        entry_share=policy.entry_share[is_entry],
        layer=policy.layer[is_kept],
        state=policy.state[is_kept],
        action=policy.action[is_kept],
        first_link=np.append(0, sizes.cumsum()),
        link_observation=policy.link_observation[is_link],
        link_node=number[policy.link_node[is_link]],
    )
