"""Lines 5 to 24 of Algorithm 2: act greedily, commit one moment, and plan again, every episode."""

from collections.abc import Callable
from typing import Any

import numpy as np

from verilmdp.learning.em2 import loops
from verilmdp.learning.em2.exploring import HigherOrderMdp
from verilmdp.learning.em2.loops import ACTION, APPEND, NEXT_STATE, SKIP, STATE
from verilmdp.model.indexing import Flags
from verilmdp.moments.kernels.tallies import ROOT
from verilmdp.moments.tallies import Tally


class GreedyExplorer:
    def __init__(
        self,
        make_mdp: Callable[[], HigherOrderMdp],
        seen: Tally,
        goes_on: Callable[[float], bool],
    ) -> None:
        """`goes_on` is given the exploration bound after each episode."""
        self._make_mdp, self._seen, self._goes_on = make_mdp, seen, goes_on
        self.recorded: list[int] = []
        """The steps, counted over all episodes, that are part of a committed moment."""
        self._steps, self._buffer, self._row = 0, list[int](), ROOT
        self._renew()
        self._mdp.bound()
        self._record = np.zeros((3, self._mdp.counts.horizon + 1), np.int64)
        self._states, self._taken, _ = (row.data for row in self._record)

    def _renew(self) -> None:
        """For a buffer or a mask that is new."""
        mdp = self._mdp = self._make_mdp()
        self._actions, self._done, self._is_stale = mdp.counts.actions, mdp.done, False
        # Python reads these far sooner than arrays.
        self._best: Any = mdp.tables.best.data
        self._appended: Any = mdp.appended.data
        self._last = 0, 0

    def act(self, layer: int, state: int, offered: Flags | None) -> int:
        row = self._row
        action, kind = divmod(self._best[layer, state, row], 3)
        if offered is not None:
            self._is_stale |= bool((offered != self._mdp.available[layer, state]).any())
            action = action if offered[action] else int(offered.argmax())
        self._states[layer], self._taken[layer] = state, action
        if kind != SKIP and row != self._done:
            self._last = last = row, state * self._actions + action
            self._row = self._appended[last] if kind == APPEND else self._done
            self._buffer.append(layer)
        return action  # type: ignore[no-any-return]

    def end(self, steps: int, state: int) -> bool:
        record, buffer, mdp = self._record, self._buffer, self._mdp
        self._states[steps] = state
        record[NEXT_STATE, :-1] = record[STATE, 1:]
        if self._row == self._done:
            self.recorded += [self._steps + layer for layer in buffer]
            if mdp.totals[cell := mdp.cells[self._last]]:
                mdp.totals[cell] += 1
            else:
                items = record[STATE, buffer] * self._actions + record[ACTION, buffer]
                self._seen.add(np.array([0, len(items)]), items)
                self._is_stale = True
        if self._is_stale:
            self._renew()
        self._steps, self._buffer, self._row = self._steps + steps, [], ROOT
        return self._goes_on(loops.plan(mdp.counts.tables, self._mdp.tables, record, steps))
