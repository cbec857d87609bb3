"""What exploration has seen of the start, the moves and the multisets of states and actions.

An item is state * actions + action. Nothing here depends on a reward, so neither does exploration,
and that keeps the estimates of the moments unbiased.
"""

import numpy as np

from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats, Indices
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
        self.starts = np.zeros(self.states)
        self.is_met = np.zeros((self.horizon, self.items), bool)
        """[step, item]"""
        # [is the step the last, item, next state]; one state more stands for an early end.
        self._moves = np.zeros((2, self.items, self.states + 1))

    def add(self, episodes: Episodes) -> None:
        item, layer, after = items_of(episodes), episodes.layers(), episodes.next_state.copy()
        after[episodes.first[1:][episodes.lengths < self.horizon] - 1] = self.states
        self.is_met[layer, item] = True
        np.add.at(self.starts, episodes.state[episodes.first[:-1]], 1)
        move = ((layer == self.horizon - 1) * self.items + item) * (self.states + 1) + after
        np.add.at(self._moves.reshape(-1), move, 1.0)

    @property
    def ends_early(self) -> bool:
        return bool(self._moves[0, :, -1].any())

    @property
    def visits(self) -> Floats:
        """[item] at any step."""
        return np.asarray(self._moves.sum(axis=(0, 2)))

    @property
    def moves(self) -> Floats:
        """[item, next state or the end]. The last step does not show whether it was an end."""
        return np.asarray(self._moves[0] + self._moves[1] * (not self.ends_early))
