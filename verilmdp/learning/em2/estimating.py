"""Algorithm 2: explore, and estimate the moments with a confidence box."""

import logging

import numpy as np

from verilmdp.learning.em2.counts import Counts, items_of
from verilmdp.learning.em2.exploring import Explorer, HigherOrderMdp, Iotas
from verilmdp.learning.em2.greedy import GreedyExplorer
from verilmdp.learning.em2.sizes import highest_degree
from verilmdp.learning.session import Session
from verilmdp.model import limits
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Flags, Indices
from verilmdp.model.labels import Labels
from verilmdp.model.moments import Moments
from verilmdp.moments.sources import item_labels, outcome_labels
from verilmdp.moments.tallies import Tally, estimates
from verilmdp.simulation.actors import uniform

SCHEDULES = ("batched", "paper", "uniform")
FIRST_BATCH = 8
GROWTH = 0.1
STEPS_IN_A_BATCH = 1 << 20
EARLY_EPISODES = 1000

log = logging.getLogger(__name__)


class Exploration:
    def __init__(
        self, session: Session, degree: int, schedule: str, iotas: Iotas | None, confidence: float
    ) -> None:
        setting = session.setting
        moves = len(setting.states) ** 2 * len(setting.actions)
        limits.require_size("states times actions times states", moves, limits.EXPLORATION_ENTRIES)
        steps = session.budget * setting.horizon
        limits.require_size("episodes times steps", steps, limits.KEPT_STEPS)
        self.session, self.degree, self.schedule = session, degree, schedule
        self._iotas, self.confidence = iotas, confidence
        self.counts, self._parts = Counts(setting), list[Episodes]()
        self._samples: list[Flags | None] = []
        """For each part, the steps that count towards moments; None for all."""
        self._require_room()
        self._seen = self._new_tally(1)

    @property
    def _outcomes(self) -> int:
        player = self.session.player
        return max(len(player.rewards), 1 if player.rewards_are_declared else 2)

    def iotas(self) -> Iotas:
        sizes = self.counts.states, self.counts.actions, self._outcomes, self.degree
        return self._iotas or Iotas.usual(*sizes, self.session.budget, 1 - self.confidence)

    def mdp(self) -> HigherOrderMdp:
        counts, session = self.counts, self.session
        return HigherOrderMdp(
            counts, self._seen, session.player.available(), self.iotas(), self.schedule == "paper"
        )

    def run(self, epsilon: float | None) -> None:
        """Until the budget is spent, or the exploration bound has come down to `epsilon`."""
        session = self.session
        while not (session.used and session.is_over()):
            if session.used and epsilon is not None and self.mdp().bound() <= epsilon:
                return
            size = self._batch_size()
            if self.schedule == "paper":
                self._add(*self._play_greedily(size, epsilon))
            elif self.schedule == "batched":
                self._add(session.play(Explorer(self.mdp(), size, session.random), size), None)
            else:
                self._add(session.play(uniform(session.setting, session.random), size), None)

    def _play_greedily(self, count: int, epsilon: float | None) -> tuple[Episodes, Flags]:
        """These episodes are counted one by one. Also gives the steps that were committed."""
        least, has_stopped = -1 if epsilon is None else epsilon, self.session.supervisor.has_stopped
        explorer = GreedyExplorer(
            self.mdp, self._seen, lambda bound: bound > least and not has_stopped()
        )
        part = self.session.play_serially(explorer, count)
        is_recorded = np.zeros(len(part.state), bool)
        is_recorded[explorer.recorded] = True
        return part, is_recorded

    def _batch_size(self) -> int:
        """Batches grow faster where a plan is dear."""
        counts = self.counts
        growth = min(GROWTH + self._seen.nodes * counts.items * counts.horizon / 1e7, 1)
        size = min(FIRST_BATCH + growth * self.session.used, STEPS_IN_A_BATCH / counts.horizon)
        return min(max(int(size), 1), self.session.left)

    def _add(self, part: Episodes, sample: Flags | None) -> None:
        if sample is None:
            self.counts.add(part)
        self._parts.append(part)
        self._samples.append(sample)
        pending = len(self._parts) - (sample is None)
        if self._require_room():
            self._seen, pending = self._new_tally(1), 0
        for played, steps in zip(self._parts[pending:], self._samples[pending:], strict=True):
            _tally(self._seen, played, items_of(played), steps)

    def _require_room(self) -> bool:
        """Refuse a degree early; later, lower it and return True, not to lose the episodes."""
        session = self.session
        degree, need = highest_degree(self.counts, self._outcomes, self.degree, session.budget)
        if degree == self.degree:
            return False
        if not degree:
            raise InputError(f"EM² would need {need}; use fewer states, actions or steps")
        if session.used <= EARLY_EPISODES:
            raise InputError(
                f"the table for degree {self.degree} would not fit: it needs {need};"
                f" `degree={degree}` would work for the states met so far"
            )
        log.warning("lowered the degree to %d, as new states would need %s", degree, need)
        self.degree = degree
        return True

    def _new_tally(self, outcomes: int) -> Tally:
        return Tally(self.counts.items, outcomes, self.degree, self.schedule == "paper")

    def episodes(self) -> Episodes:
        """All that were played. The parts are given up, to save their memory."""
        joined = Episodes.joined(self._parts)
        self._parts.clear()
        return joined

    def moments(self, episodes: Episodes, as_printed: bool) -> Moments | None:
        """Over the items that occurred; None if no episode committed one.

        As printed, a tolerance is the square root of iota over the number of episodes.
        """
        outcomes, counted = (
            len(episodes.rewards),
            [steps for steps in self._samples if steps is not None],
        )
        drawn = self._new_tally(outcomes)
        item_outcomes = items_of(episodes) * outcomes + episodes.reward
        _tally(drawn, episodes, item_outcomes, np.concatenate(counted) if counted else None)
        found = estimates(self._seen, drawn)
        if not len(found.means):
            return None
        number = np.append(((self.counts.visits > 0).cumsum() - 1).repeat(outcomes) * outcomes, -1)
        number[:-1] += np.arange(len(number) - 1) % outcomes
        found = found._replace(item_outcomes=number[found.item_outcomes])
        widths = (
            np.sqrt(self.iotas().moments / found.episodes)
            if as_printed
            else found.widths(self.confidence)
        )
        return found.within(widths, self.labels(), outcome_labels(episodes.rewards))

    def labels(self, items: Indices | None = None) -> Labels:
        """Of these items, or else of all that occurred."""
        counted, setting = (
            np.flatnonzero(self.counts.visits) if items is None else items,
            self.session.setting,
        )
        pairs = (divmod(item, self.counts.actions) for item in counted.tolist())
        return item_labels(setting.states, setting.actions, pairs)


def _tally(tally: Tally, episodes: Episodes, item_outcomes: Indices, sample: Flags | None) -> None:
    if sample is None:
        tally.add(episodes.first, item_outcomes)
    else:
        tally.add(np.append(0, sample.cumsum())[episodes.first], item_outcomes[sample])
