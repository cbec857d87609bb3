"""Moments from a model, exactly, or from an episode log, with confidence."""

import math
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import NoReturn

import numpy as np

from verilmdp.model import limits
from verilmdp.model.edges import Indices
from verilmdp.model.episodes import UNKNOWN, Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.matching import require_whole
from verilmdp.model.moments import NO_LETTER, Mixture, Moments, Ratios, require_room
from verilmdp.model.numbers import spelled


def item_labels(states: Labels, actions: Labels, pairs: Iterable[tuple[int, int]]) -> Labels:
    """Such as "ill/old drug"; or the state alone, if there is one action."""
    if len(actions) == 1:
        return Labels("item", (states[state] for state, _ in pairs))
    escaped = [
        [x.replace("\\", "\\\\").replace("/", "\\/") for x in own] for own in (states, actions)
    ]
    return Labels("item", (f"{escaped[0][state]}/{escaped[1][action]}" for state, action in pairs))


def outcome_labels(rewards: Iterable[Fraction]) -> Labels:
    return Labels("outcome", map(spelled, rewards))


def _choices(model: LMDP) -> dict[tuple[int, int], Choice]:
    """For each state and action that some step offers, its laws at the first such step."""
    is_offered = model.menu != UNAVAILABLE
    first = np.take_along_axis(model.menu, is_offered.argmax(axis=0)[None], 0)[0]
    return {
        (s, a): model.choices[first[s, a]] for s, a in np.argwhere(is_offered.any(axis=0)).tolist()
    }


def require_reward_mixing(model: LMDP) -> None:
    """Moves must be the same in all contexts, and rewards drawn apart from them, at every step."""

    def refuse(why: str) -> NoReturn:
        raise InputError(f"this is no reward-mixing MDP: {why}; `learn omle` and `fit` allow that")

    if any(start != model.initial[0] for start in model.initial):
        refuse("the contexts start differently")
    choices = _choices(model)
    places = {(s, a): f"{model.states.named(s)}, {model.actions.named(a)}" for s, a in choices}
    for key, choice in choices.items():
        if any(_marginal(law, 0) != _marginal(choice[0], 0) for law in choice[1:]):
            refuse(f"contexts move differently at {places[key]}")
    for key, choice in choices.items():
        for law in choice:
            moves, pays = _marginal(law, 0), _marginal(law, 1)
            if any(p != moves[Fraction(to)] * pays[paid] for to, paid, p in law.outcomes()):
                refuse(f"the reward depends on the next state at {places[key]}")
        if len({*model.menu[:, *key].tolist()} - {UNAVAILABLE}) > 1:
            raise InputError(f"moments need the same laws at every step, unlike at {places[key]}")
    if any(model.terminal):
        raise InputError("moments need the same laws at every step, which a terminal reward breaks")


def reward_mixture(model: LMDP) -> Mixture:
    """The law of the reward for each context, state and action of a reward-mixing MDP."""
    require_reward_mixing(model)
    choices = _choices(model)
    items = item_labels(model.states, model.actions, choices)
    by_item = [[_marginal(law, 1) for law in choice] for choice in choices.values()]
    outcomes = outcome_labels(sorted({z for laws in by_item for law in laws for z in law}))
    laws = [
        {
            item: {spelled(z): p for z, p in law.items()}
            for item, law in zip(items, own, strict=True)
        }
        for own in zip(*by_item, strict=True)
    ]
    return Mixture.of(model.weights, laws, outcomes)


def _marginal(law: Law, part: int) -> dict[Fraction, Fraction]:
    """Of the next state (0) or the reward (1)."""
    chances: dict[Fraction, Fraction] = Counter()  # type: ignore[assignment]
    for outcome in law.outcomes():
        chances[Fraction(outcome[part])] += outcome[2]
    return chances


def monomials(items: int, outcomes: int, degree: int, repeats: bool, minimal: bool) -> Indices:
    """Rows of letters of degree 1 to `degree`, the lowest first."""
    require_whole("--degree", degree, limits.DEGREE)
    kinds, degree = outcomes - (minimal and outcomes > 1), degree if repeats else min(degree, items)
    require_room(
        math.comb(items * kinds + degree, degree) - 1
        if repeats
        else sum(math.comb(items, size) * kinds**size for size in range(1, degree + 1)),
        degree,
    )
    levels, rows, least = [], np.full((1, degree), NO_LETTER), np.zeros(1, np.int64)
    for place in range(degree):
        counts = items * kinds - least
        rows = rows.repeat(counts, axis=0)
        kind = np.arange(len(rows)) + np.repeat(least + counts - np.cumsum(counts), counts)
        rows[:, place] = kind // kinds * outcomes + kind % kinds + outcomes - kinds
        least = kind if repeats else (kind // kinds + 1) * kinds
        levels.append(rows)
    return np.concatenate(levels)


def exact_moments(
    model: LMDP | Mixture, degree: int, *, repeats: bool = True, minimal: bool = False
) -> Moments:
    """All moments up to this degree, of a mixture or of a reward-mixing MDP's rewards.

    Args:
        repeats: include moments that draw an item more than once.
        minimal: leave out the first outcome, whose moments follow from the others.
    """
    own = reward_mixture(model) if isinstance(model, LMDP) else model
    letters = monomials(len(own.items), len(own.outcomes), degree, repeats, minimal)
    none = Ratios.over(np.zeros(len(letters), np.int64), 1)
    return Moments(own.items, own.outcomes, letters, own.moments_at(letters), none)


def estimate_moments(episodes: Episodes, degree: int, *, confidence: float = 0.95) -> Moments:
    """The moments of all states and actions that some episode has together, up to this degree.

    With this confidence all true moments are within their tolerances, provided that neither the
    actions, the moves nor the episode's length depended on its context or rewards.
    """
    from verilmdp.moments.tallies import Tally, estimates, load

    require_whole("--degree", degree, limits.DEGREE)
    require_confidence(confidence)
    if not episodes.rewards:
        raise InputError("moments are of rewards, and the log has none; `fit` can mix transitions")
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
    return estimates(seen, drawn).as_moments(items, outcome_labels(episodes.rewards), confidence)


def require_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"--confidence must be between 0 and 1, found {confidence}")
