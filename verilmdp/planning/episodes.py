"""The lower bound by point-based backups along simulated episodes.

An episode draws a context. It follows the best policy so far, and from a random step on it acts
as if it were told the context, as in forward search value iteration (Shani, Brafman and Shimony,
2007). This reaches rewards that lie too deep for the search's breadth, in models with too many
states for a controller. The new nodes join those of the search.
"""

from contextlib import closing
from dataclasses import replace
from functools import cache

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.planning.levels import FIRST_WORK, GROWTH, WORK_AT_ONCE, Level, Method
from verilmdp.planning.search.episodes import run_episodes
from verilmdp.planning.search.iterations import Search, trivial_search
from verilmdp.runtime.compilation import has_to_compile

MOST_DEPTH = 1000
DRAWN_STEPS = 20_000
TOLERANCE = 1e-3
"""The share of the policy's regret that is not worth a step or a node."""
# Measured, in nanoseconds for each edge and context: a backup, and each vector that it compares.
BACKUP_WORK, VECTOR_WORK = 4, 0.15
MEMORY_SHARE = 1 / 8


class Episodes(Method):
    def __init__(self, search: Search) -> None:
        super().__init__(search.job, bounds_below=False)
        self._search, model = search, search.job.model
        self._starts = model.edges.initial.T[model.edges.opening] * model.edges.weights
        outcomes = len(model.edges.target) / len(model.choices)
        self._unit = outcomes * len(model.actions) * (len(model.contexts) + 6)
        self._depth = min(model.criterion.horizon or int(3 * search.steps), MOST_DEPTH)
        # A fixed seed keeps the planner deterministic.
        self._random = np.random.default_rng(0)
        self._room = MEMORY_SHARE * self.job.memory
        self._episode_work = WORK_AT_ONCE
        self._entry = search.best_nodes(search.roots)

    def next_level(self) -> Level | None:
        return Level(0, max(FIRST_WORK, GROWTH * self.spent), 0, 0) if self._room > 0 else None

    def advance(self, level: Level, gap: float) -> None:
        search, work, end = self._search, self._search.work, self.spent + level.work
        while self.spent < end and self._room > 0 and not self.job.supervisor.has_stopped():
            count = min(end - self.spent, WORK_AT_ONCE) / self._episode_work
            count, used = int(min(count, DRAWN_STEPS / self._depth)) + 1, work.bytes_used()
            steps, vectors = self._run(
                count, TOLERANCE * (search.roots.known_context - search.lower)
            )
            done = 1e5 + self._unit * (BACKUP_WORK * steps + VECTOR_WORK * vectors)
            self.spent, self._episode_work = self.spent + done, done / count
            self._room = self._room - (work.bytes_used() - used) if work.make_room() else 0
        search.choose_start_nodes()
        if (regret := search.roots.known_context - search.lower) < self.regret:
            self.regret, self._entry = regret, search.best_nodes(search.roots)

    def _run(self, count: int, tolerance: float) -> tuple[int, int]:
        work, starts, random = self._search.work, self._starts, self._random
        drawn = random.choice(starts.size, count, p=starts.ravel() / starts.sum())
        told_from = random.integers(min(int(self._search.steps), self._depth), size=count)
        return run_episodes(
            work.model,
            work.plans,
            work.pools,
            work.control,
            starts / np.maximum(starts.sum(axis=1, keepdims=True), 1e-300),
            np.column_stack([*np.divmod(drawn, starts.shape[1]), told_from]),
            random.random((count, self._depth, 3)),
            tolerance,
            np.empty(self._depth, np.int64),
            np.empty((self._depth + 1, starts.shape[1])),
            work.scratches[1],
        )

    def added_to(self, certificate: Certificate) -> Certificate:
        found = self._search.certificate(entry=self._entry, has_points=False)
        return replace(certificate, policy=found.policy, values=found.values)


@cache
def load() -> bool:
    search = trivial_search()
    with closing(search.supervisor):
        level = Level(0, 1, 0, 0)
        return has_to_compile(lambda: Episodes(search).advance(level, 1), "the planner's episodes")
