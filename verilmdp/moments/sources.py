"""Moments from a model, exactly, or from an episode log, with confidence."""

import math
from collections.abc import Iterable
from fractions import Fraction
from typing import NoReturn

import numpy as np

from verilmdp.io.logs.reader import as_log
from verilmdp.io.models.formats import as_model
from verilmdp.io.tables.grids import Source
from verilmdp.model import limits
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.episodes import UNKNOWN, Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.matching import require_integer
from verilmdp.model.moments import (
    NO_ITEM_OUTCOME,
    Mixture,
    Moments,
    Ratios,
    as_integers,
    require_room,
)
from verilmdp.model.numbers import spelled


def item_labels(states: Labels, actions: Labels, pairs: Iterable[tuple[int, int]]) -> Labels:
    """Such as "ill/old drug"; or the state alone, if there is one action."""
    if len(actions) == 1:
        return Labels("item", (states[state] for state, _ in pairs))
    escaped = [
        [x.replace("\\", "\\\\").replace("/", "\\/") for x in each] for each in (states, actions)
    ]
    return Labels("item", (f"{escaped[0][state]}/{escaped[1][action]}" for state, action in pairs))


def outcome_labels(rewards: Iterable[Fraction]) -> Labels:
    return Labels("outcome", map(spelled, rewards))


def _offered(model: LMDP) -> tuple[Indices, Indices, Dynamics]:
    """Each state and action that some step offers, with its choice at the first such step."""
    is_offered = model.menu != UNAVAILABLE
    state, action = np.nonzero(is_offered.any(axis=0))
    choice = model.menu[is_offered.argmax(axis=0)[state, action], state, action]
    return state, action, model.choices.plain().taken(choice)


def require_reward_mixing(model: LMDP) -> None:
    """Moves must be the same in all contexts, and rewards drawn apart from them, at every step."""

    def refuse(why: str) -> NoReturn:
        raise InputError(f"this is no reward-mixing MDP: {why}; OMLE and fitting allow that")

    def place(at: int) -> str:
        return f"{model.states.named(state[at])}, {model.actions.named(action[at])}"

    def exactly(at: int) -> Dynamics:
        """Rows that are stored apart may still be in proportion."""
        return Dynamics.of([dynamics[at]]).shared()[0]

    if any(start != model.initial[0] for start in model.initial):
        refuse("the contexts start differently")
    state, action, dynamics = _offered(model)
    for at in np.flatnonzero(np.ptp(dynamics.transition, axis=1)).tolist():
        if len(exactly(at).transitions) > 1:
            refuse(f"contexts move differently at {place(at)}")
    for at in np.flatnonzero(dynamics.pairings.sizes[dynamics.pairing].max(axis=1) > 1).tolist():
        if exactly(at).pairings.sizes.max() > 1:
            refuse(f"the reward depends on the next state at {place(at)}")
    by_step = model.menu[:, state, action]
    for at in np.flatnonzero(np.ptp(by_step, axis=0)).tolist():
        choices = set(by_step[:, at].tolist()) - {UNAVAILABLE}
        if len(choices) > 1 and len({model.choices[choice] for choice in choices}) > 1:
            raise InputError(
                f"moments need the same distributions at every step, unlike at {place(at)}"
            )
    if any(model.terminal):
        raise InputError(
            "moments need the same distributions at every step, which a terminal reward breaks"
        )


def reward_mixture(model: LMDP | Source) -> Mixture:
    """The distribution of the reward for each context, state and action of a reward-mixing MDP."""
    model = as_model(model)
    require_reward_mixing(model)
    state, action, dynamics = _offered(model)
    items = item_labels(
        model.states, model.actions, zip(state.tolist(), action.tolist(), strict=True)
    )
    paid = dynamics.pairings.column[dynamics.pairings.first[dynamics.pairing]]
    rows, row = np.unique(paid, return_inverse=True)
    distributions, amounts = (
        list(map(dynamics.rewards.shares, rows.tolist())),
        dynamics.values.fractions(),
    )
    values = sorted(
        {value for distribution in distributions for value in distribution}, key=amounts.__getitem__
    )
    counts, grid = as_integers(
        distribution.get(value, Fraction(0)) for distribution in distributions for value in values
    )
    counts = counts.reshape(len(distributions), -1)[row].swapaxes(1, 2).copy()
    outcomes = outcome_labels(amounts[value] for value in values)
    return Mixture(items, outcomes, as_integers(model.weights)[0], counts, grid)


def monomials(items: int, outcomes: int, degree: int, repeats: bool, minimal: bool) -> Indices:
    """Rows of item-outcomes of degree 1 to `degree`, the lowest first."""
    require_integer("`degree`", degree, limits.DEGREE)
    kinds, degree = outcomes - (minimal and outcomes > 1), degree if repeats else min(degree, items)
    require_room(
        math.comb(items * kinds + degree, degree) - 1
        if repeats
        else sum(math.comb(items, size) * kinds**size for size in range(1, degree + 1)),
        degree,
    )
    levels, rows, least = [], np.full((1, degree), NO_ITEM_OUTCOME), np.zeros(1, np.int64)
    for place in range(degree):
        counts = items * kinds - least
        rows = rows.repeat(counts, axis=0)
        kind = np.arange(len(rows)) + np.repeat(least + counts - np.cumsum(counts), counts)
        rows[:, place] = kind // kinds * outcomes + kind % kinds + outcomes - kinds
        least = kind if repeats else (kind // kinds + 1) * kinds
        levels.append(rows)
    return np.concatenate(levels)


def exact_moments(
    model: LMDP | Mixture | Source, degree: int, *, repeats: bool = True, minimal: bool = False
) -> Moments:
    """All moments up to this degree, of a mixture or of a reward-mixing MDP's rewards.

    Args:
        repeats: include moments that draw an item more than once.
        minimal: leave out the first outcome, whose moments follow from the others.
    """
    mixture = model if isinstance(model, Mixture) else reward_mixture(model)
    item_outcomes = monomials(len(mixture.items), len(mixture.outcomes), degree, repeats, minimal)
    none = Ratios.over(np.zeros(len(item_outcomes), np.int64), 1)
    return Moments(
        mixture.items, mixture.outcomes, item_outcomes, mixture.moments_at(item_outcomes), none
    )


def estimate_moments(
    episodes: Episodes | Source, degree: int, *, confidence: float = 0.95
) -> Moments:
    """The moments of all states and actions that some episode has together, up to this degree.

    With this confidence all true moments are within their tolerances, provided that neither the
    actions, the moves nor the episode's length depended on its context or rewards.
    """
    episodes = as_log(episodes)
    from verilmdp.moments.tallies import Tally, estimates, load

    require_integer("`degree`", degree, limits.DEGREE)
    require_confidence(confidence)
    if not episodes.rewards:
        raise InputError("moments are of rewards, and the log has none; a fit can mix transitions")
    actions, outcomes = len(episodes.actions), len(episodes.rewards)
    is_seen = episodes.state != UNKNOWN
    first = np.append(0, is_seen.cumsum())[episodes.first]
    taken = (episodes.state * actions + episodes.action)[is_seen]
    pairs, item = np.unique(taken, return_inverse=True)
    degree = min(degree, int(episodes.lengths.max()))
    seen, drawn = Tally(len(pairs), 1, degree), Tally(len(pairs), outcomes, degree)
    load()
    seen.add(first, item, episodes.counts)
    drawn.add(first, item * outcomes + episodes.reward[is_seen], episodes.counts)
    items = item_labels(episodes.states, episodes.actions, (divmod(x, actions) for x in pairs))
    found = estimates(seen, drawn)
    return found.within(found.widths(confidence), items, outcome_labels(episodes.rewards))


def require_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"`confidence` must be between 0 and 1, found {confidence}")
