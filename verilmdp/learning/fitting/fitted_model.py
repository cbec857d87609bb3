"""The exact model of a fit, in which nothing that the log never showed counts as known."""

from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from verilmdp.learning.fitting.tallies import Family, Structure, Tallies, spread_sums
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.distributions import Choice, Distribution
from verilmdp.model.episodes import UNKNOWN, Episodes
from verilmdp.model.indexing import Floats, Indices, numbered
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO, Ratio
from verilmdp.model.options import Options

GRID = 10**9
# A context never tried a state and action if its expected number of tries is below this.
NEVER = 1e-4

Weighted = list[list[tuple[int, int]]]
"""By context: each outcome with its integer weight."""


class Unseen(NamedTuple):
    """Each maps a state's label to labels of actions."""

    untried: dict[str, list[str]]
    """Never taken. They are unavailable in the model."""
    without_next_state: dict[str, list[str]]
    """Taken, but never with a next state. Before the last step the model counts them as lost."""
    by_context: dict[str, dict[str, list[str]]]
    """Taken only in other contexts. This one counts them as lost."""
    end_states: list[str]
    """States that ended every episode that reached them, some early. They stay and pay 0."""


class ModelBuilder:
    """A lost step stays in its state, and pays the least of 0 and the rewards in the log."""

    def __init__(
        self,
        episodes: Episodes,
        tallies: Tallies,
        structure: Structure,
        parameters: Floats,
        posteriors: Floats,
    ) -> None:
        self.episodes, self.structure, self.weights = episodes, structure, parameters[-1]
        self.contexts = Labels("context", range(1, len(self.weights) + 1))
        self.start, self.moves, self.pays = (
            _distributions(family, parameters) for family in tallies.families
        )
        self.rewards = [value.as_integer_ratio() for value in episodes.rewards]
        self.least = min((Fraction(0), *episodes.rewards[:1])).as_integer_ratio()
        self.width = len(episodes.actions)
        seen = episodes.state != UNKNOWN
        pairs, tried = numbered(
            (episodes.state * self.width + episodes.action)[seen], len(episodes.states) * self.width
        )
        shares = posteriors.T * episodes.episode_counts()
        tries = [np.bincount(tried, np.repeat(share, episodes.lengths)[seen]) for share in shares]
        self.pairs, self.is_untried = pairs, np.array(tries).T < NEVER
        last = episodes.next_state[episodes.first[1:] - 1]
        ended = last[(episodes.lengths < episodes.lengths.max()) & (last != UNKNOWN)]
        self.idle = sorted(set(range(len(episodes.states))) - set((pairs // self.width).tolist()))
        self.ends = set(self.idle) & set(np.unique(ended).tolist())

    def model(self, settings: Options) -> LMDP:
        horizon = None if settings.horizon == "inf" else settings.horizon
        rules: dict[tuple[int, int], Choice] = {}
        last: dict[tuple[int, int], Choice] = {}
        early = self._reached_before(horizon)
        acting = {pair // self.width for pair in self.moves}
        for pair, untried in zip(self.pairs.tolist(), self.is_untried.tolist(), strict=True):
            state, action = divmod(pair, self.width)
            choice = tuple(self._distribution(pair, *each) for each in enumerate(untried))
            if pair in self.moves or state not in early:
                rules[state, action] = choice
                continue
            last[state, action] = choice
            if state not in acting:
                rules[state, action] = self._staying(state, self.least)
        for state in self.idle:
            rules[state, 0] = self._staying(state, ZERO if state in self.ends else self.least)
        return assemble(
            self.episodes.states,
            self.episodes.actions,
            self.contexts,
            weights=list(_probabilities(list(enumerate(_units(self.weights)))).values()),
            initial=list(map(_probabilities, self.start[0])),
            rules=Rules.of(rules, {horizon: last} if horizon and last else None),
            settings=settings,
        )

    def _staying(self, state: int, reward: Ratio) -> Choice:
        return (Distribution((state,), (reward,), (1,)),) * len(self.contexts)

    def _distribution(self, pair: int, context: int, is_untried: bool) -> Distribution:
        state = pair // self.width
        is_lost = is_untried and self.structure.mixes_transitions
        moves = [(state, 1)] if is_lost or pair not in self.moves else self.moves[pair][context]
        if is_untried or not self.rewards:
            return Distribution.paying(moves, [[(self.least, 1)]])
        size = len(self.episodes.states)
        distributions = (
            [pair * size + to for to, _ in moves]
            if self.structure.rewards_by_next_state
            else [pair]
        )
        pays = [
            [(self.rewards[at], weight) for at, weight in self.pays[distribution][context]]
            if distribution in self.pays
            else [(self.least, 1)]
            for distribution in distributions
        ]
        return Distribution.paying(moves, pays)

    def _reached_before(self, horizon: int | None) -> set[int]:
        """The states that can be met before the last step."""
        after: dict[int, set[int]] = {}
        for pair, by_context in self.moves.items():
            after.setdefault(pair // self.width, set()).update(to for to, _ in by_context[0])
        reached, frontier, step = set[int](), {state for state, _ in self.start[0][0]}, 1
        while frontier and step != horizon:
            reached |= frontier
            frontier = {to for state in frontier for to in after.get(state, ())} - reached
            step += 1
        return reached

    def unseen(self) -> Unseen:
        is_untried = np.ones(len(self.episodes.states) * self.width, bool)
        is_untried[self.pairs] = False
        by_context = zip(self.contexts, self.is_untried.T, strict=True)
        return Unseen(
            self._named(np.flatnonzero(is_untried)),
            self._named(self.pairs[[pair not in self.moves for pair in self.pairs.tolist()]]),
            {label: self._named(self.pairs[each]) for label, each in by_context if each.any()},
            [self.episodes.states[state] for state in sorted(self.ends)],
        )

    def _named(self, pairs: Indices) -> dict[str, list[str]]:
        named: dict[str, list[str]] = {}
        for pair in pairs.tolist():
            state, action = divmod(pair, self.width)
            named.setdefault(self.episodes.states[state], []).append(self.episodes.actions[action])
        return named


def _distributions(family: Family, parameters: Floats) -> dict[int, Weighted]:
    """By the distribution's flat position. Whatever occurred stays possible in every context."""
    if not len(family.key):
        return {}
    probabilities = family.probabilities(parameters)
    by_context = (probabilities / spread_sums(probabilities, family.first)).T
    distribution, outcome = (each.tolist() for each in np.divmod(family.key, family.shape[-1]))
    return {
        distribution[begin]: [
            list(zip(outcome[begin:end], _units(each[begin:end]), strict=True))
            for each in by_context
        ]
        for begin, end in pairwise(family.first.tolist())
    }


def _units(probabilities: Floats) -> list[int]:
    """Positive integers that sum to GRID."""
    units = [max(round(probability * GRID), 1) for probability in probabilities.tolist()]
    units[units.index(max(units))] += GRID - sum(units)
    return units


def _probabilities(weighted: list[tuple[int, int]]) -> dict[int, Fraction]:
    return {outcome: Fraction(weight, GRID) for outcome, weight in weighted}
