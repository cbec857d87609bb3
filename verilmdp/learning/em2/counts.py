"""What exploration has seen of the start, the moves and the multisets of states and actions.

An item is state * actions + action. Nothing here depends on a reward, so neither does exploration,
and that keeps the estimates of the moments unbiased.
"""

import numpy as np

from verilmdp.learning.em2 import loops
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Indices
from verilmdp.simulation.playing import Setting


def items_of(episodes: Episodes) -> Indices:
    return episodes.state * len(episodes.actions) + episodes.action


class Counts:
    def __init__(self, setting: Setting) -> None:
        self.horizon, self.states, self.actions = (
            setting.horizon,
            len(setting.states),
            len(setting.actions),
        )
        self.items = self.states * self.actions
        self.starts, self.visits = np.zeros(self.states), np.zeros(self.items)
        self.is_met = np.zeros((self.horizon, self.items), bool)
        """[step, item]"""
        self.moves, last = np.zeros((2, self.items, self.states + 1))
        """[item, next state or the end]. The last step counts only while no episode ends early."""
        self.tables = loops.Tables(
            self.starts, self.is_met, self.visits, self.moves, last, np.zeros(5)
        )

    def add(self, episodes: Episodes) -> None:
        record = np.stack([episodes.state, episodes.action, episodes.next_state])
        loops.count(self.tables, record, episodes.first)

    @property
    def ends_early(self) -> bool:
        return bool(self.tables.numbers[loops.ENDS_EARLY])
