"""Many episodes of a model at once, a step at a time."""

from fractions import Fraction
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from verilmdp.model.edges import Floats, Indices
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import Ratio
from verilmdp.runtime.compilation import entry, has_to_compile

Flags = NDArray[np.bool_]

# Up to this many outcomes, counting those passed is quicker than a search that branches.
_FEW = 16


class Outcomes(NamedTuple):
    """Laws laid end to end: law i owns the outcomes first[i] to first[i + 1]."""

    first: Indices
    cumulative: Floats
    state: Indices
    reward: Indices


class Simulator:
    """A terminal reward, discounted once, is part of the last step's reward.

    An unavailable action acts as the first available one.
    """

    def __init__(self, model: LMDP) -> None:
        self.model, menu = model, model.menu
        choices, self._schedule = list(model.choices), model.schedule.tolist()
        if any(model.terminal):
            last = menu[self._schedule[-1]]
            used, position = np.unique(last, return_inverse=True)
            paying = np.where(last == UNAVAILABLE, UNAVAILABLE, len(choices) + position)
            choices += [
                tuple(_with_terminal(model, *own) for own in enumerate(model.choices[choice]))
                for choice in used
            ]
            menu, self._schedule[-1] = np.concatenate([menu, paying[None]]), len(menu)
        is_offered = menu != UNAVAILABLE
        self._offered = None if is_offered.all() else is_offered
        stand_in = np.take_along_axis(menu, is_offered.argmax(axis=2)[..., None], axis=2)
        self.choices, self.menu = choices, np.where(is_offered, menu, stand_in)
        self._first_law = self.menu * len(model.contexts)

        # A choice that only the last step offers is never paid without its terminal reward.
        in_use = np.unique(menu[np.unique(self._schedule)]).tolist()
        paid = {r for at in in_use if at >= 0 for law in choices[at] for r in law.rewards}
        self.rewards = tuple(sorted(Fraction(*reward) for reward in paid))
        position_of = {value.as_integer_ratio(): at for at, value in enumerate(self.rewards)}
        self._outcomes = _laid_out([law for choice in choices for law in choice], position_of)
        chances = model.edges.weights[:, None] * model.edges.initial
        self._start_context, self._start_state = np.nonzero(chances)
        cumulative = chances[chances > 0].cumsum()
        self._start_cumulative = cumulative / cumulative[-1]

    def start(self, count: int, random: np.random.Generator) -> tuple[Indices, Indices]:
        """[episode] the hidden context, and the first state."""
        drawn = np.searchsorted(self._start_cumulative, random.random(count), side="right")
        return self._start_context[drawn], self._start_state[drawn]

    def offered(self, layer: int, state: Indices) -> Flags | None:
        """[episode, action] what can be taken; None if everything always can."""
        return None if self._offered is None else self._offered[self.stage(layer)][state]

    def step(
        self,
        layer: int,
        context: Indices,
        state: Indices,
        action: Indices,
        random: np.random.Generator,
    ) -> tuple[Indices, Indices]:
        """[episode] the next state, and the reward's position in `rewards`."""
        after, reward = np.empty_like(state), np.empty_like(state)
        first_law, draws = self._first_law[self.stage(layer)], random.random(len(state))
        if not _step(first_law, *self._outcomes, context, state, action, draws, after, reward):
            raise ValueError(f"an action must be from 0 to {len(self.model.actions) - 1}")
        return after, reward

    def choice(self, layer: int, state: int, action: int) -> Choice:
        return self.choices[int(self.menu[self.stage(layer), state, action])]

    def stage(self, layer: int) -> int:
        return int(self._schedule[min(layer, len(self._schedule) - 1)])


def _with_terminal(model: LMDP, context: int, law: Law) -> Law:
    final, discount = model.terminal[context], model.criterion.discount
    return Law.of(
        (state, (Fraction(*reward) + discount * final.get(state, 0)).as_integer_ratio(), weight)
        for state, reward, weight in zip(*law, strict=True)
    )


def _laid_out(laws: list[Law], position: dict[Ratio, int]) -> Outcomes:
    totals = (sum(law.weights) for law in laws)
    return Outcomes(
        np.cumsum([0, *(len(law.weights) for law in laws)]),
        np.array(
            [
                passed / total
                for law, total in zip(laws, totals, strict=True)
                for passed in accumulate(law.weights)
            ]
        ),
        np.array([state for law in laws for state in law.next_states]),
        np.array([position.get(reward, 0) for law in laws for reward in law.rewards]),
    )


def load() -> bool:
    """Load the compiled loop, and say whether it had to be compiled first."""
    whole, real = np.zeros(0, np.int64), np.zeros(0)
    empty = whole.reshape(0, 0), whole, real, whole, whole, whole, whole, whole, real, whole, whole
    return has_to_compile(lambda: _step(*empty), "the simulator")


@entry
def _step(
    first_law: Indices,
    first: Indices,
    cumulative: Floats,
    target: Indices,
    paid: Indices,
    context: Indices,
    state: Indices,
    action: Indices,
    draws: Floats,
    after: Indices,
    reward: Indices,
) -> bool:
    for episode in range(len(state)):
        if not 0 <= action[episode] < first_law.shape[1]:
            return False
        law = first_law[state[episode], action[episode]] + context[episode]
        low, high, draw = first[law], first[law + 1] - 1, draws[episode]
        while high - low > _FEW:
            middle = (low + high) // 2
            if cumulative[middle] <= draw:
                low = middle + 1
            else:
                high = middle
        outcome = low
        for passed in range(low, high):
            outcome += cumulative[passed] <= draw
        after[episode], reward[episode] = target[outcome], paid[outcome]
    return True
