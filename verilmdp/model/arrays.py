"""Build a model from NumPy arrays in one call."""

from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located
from verilmdp.model.labels import Labels
from verilmdp.model.laws import Choice, Law
from verilmdp.model.lmdp import LMDP, assemble
from verilmdp.model.numbers import Normalizer, Number, Ratio, probability, ratio
from verilmdp.model.options import parse_options


def from_arrays(
    transitions: ArrayLike,
    rewards: ArrayLike,
    initial: ArrayLike,
    *,
    horizon: int | float | str | None = None,
    discount: Number = 1,
    weights: ArrayLike | None = None,
    reward_values: Sequence[Number] | None = None,
    rewards_observed: bool | None = None,
    terminal: ArrayLike | None = None,
    available: ArrayLike | None = None,
    states: Sequence[object] | None = None,
    actions: Sequence[object] | None = None,
    contexts: Sequence[object] | None = None,
    normalize: bool = False,
) -> LMDP:
    """A model with L contexts, S states, A actions and horizon H.

    An axis of length 1 stands for all its positions. Entries may be floats, integers, fractions
    or strings such as "1/3"; the float 0.1 means 1/10.

    Args:
        transitions: probabilities, shaped (S, A, S), (L, S, A, S) or (L, H, S, A, S).
        rewards: shaped (S, A), (L, S, A), (S, A, S), (L, S, A, S) or (L, H, S, A, S).
        initial: probabilities, shaped (S,) or (L, S).
        horizon: the number of actions; None or "inf" needs a discount below 1.
        weights: the prior, shaped (L,); equal by default.
        reward_values: makes rewards random. `rewards` then has one more axis, which holds the
            probability of each of these values.
        rewards_observed: required once rewards differ between contexts.
        terminal: paid after the last action, shaped (S,) or (L, S).
        available: booleans shaped (S, A) or (H, S, A). Rows of other actions are not read.
        normalize: divide each distribution by its sum, however far that is from 1.
    """
    seen = None if rewards_observed is None else "observed" if rewards_observed else "hidden"
    settings = parse_options(horizon, discount, seen)
    extra = "" if reward_values is None else "K"
    moves = _Table("transitions", transitions, "LHSAT", ("SAT", "LSAT", "LHSAT"))
    layouts = tuple(axes + extra for axes in ("SA", "LSA", "LSAT", "LHSAT"))
    pays = _Table("rewards", rewards, "LHSAT" + extra, layouts)
    starts = _Table("initial", initial, "LS", ("S", "LS"))
    finals = _Table("terminal", [0] if terminal is None else terminal, "LS", ("S", "LS"))
    offered = _Table("available", [[1]] if available is None else available, "HSA", ("SA", "HSA"))
    prior = _Table("weights", [1] if weights is None else weights, "L", ("L",))
    has_contexts = contexts is not None or any(
        "L" in own.layout for own in (moves, starts, finals, *[prior] * (weights is not None))
    )
    if _are_by_next_state(pays, moves, has_contexts):
        pays = _Table("rewards", rewards, "LHSAT" + extra, ["SAT" + extra])
    tables = (moves, pays, starts, finals, offered, prior)

    def size(axis: str) -> int:
        return max(table.size(axis) for table in tables)

    def labels(kind: str, given: Sequence[object] | None, count: int) -> Labels:
        return Labels(kind, range(count) if given is None else given)

    names = {
        "L": labels("context", contexts, size("L")),
        "S": labels("state", states, moves.size("T")),
        "A": labels("action", actions, size("A")),
    }
    names["T"] = names["S"]
    by_step = size("H") > 1
    if by_step and size("H") != settings.horizon:
        raise InputError(f"the arrays have {size('H')} steps, but the horizon is {horizon}")
    sizes = {axis: len(known) for axis, known in names.items()}
    sizes |= {"H": size("H"), "K": 1 if reward_values is None else len(reward_values)}
    for table in tables:
        table.fit(sizes, names)
    limits.require_size("outcomes", int(np.count_nonzero(moves.array)), limits.OUTCOMES)

    normalizer = Normalizer(normalize)
    with located("reward_values"):
        values = None if reward_values is None else [ratio(value) for value in reward_values]
    reader = _ChoiceReader(moves, pays, values, normalizer)
    stages = [
        {
            (state, action): reader.choice(step, state, action)
            for state, action in np.argwhere(offered.array[step]).tolist()
        }
        for step in range(size("H"))
    ]
    context_range = range(sizes["L"])
    model = assemble(
        names["S"],
        names["A"],
        names["L"],
        weights=[Fraction(1, sizes["L"])] * sizes["L"]
        if weights is None
        else list(prior.distribution((), normalizer).values()),
        initial=[starts.distribution((context,), normalizer) for context in context_range],
        rules={} if by_step else stages[0],
        rules_at_step=dict(enumerate(stages, 1)) if by_step else None,
        terminal=[finals.fractions((context,)) for context in context_range],
        settings=settings,
    )
    normalizer.report("arrays")
    return model


def _are_by_next_state(pays: _Table, moves: _Table, has_contexts: bool) -> bool:
    """Whether three axes of rewards are (S, A, S) and not (L, S, A)."""
    states, actions = moves.size("T"), moves.size("A")
    if (
        pays.layout.rstrip("K") != "LSA"
        or states == 1
        or pays.shape[:3] != (states, actions, states)
    ):
        return False
    if actions not in (1, states):
        return True
    if not has_contexts:
        raise InputError(
            f"rewards: the shape {pays.shape} may be (S, A, S) or (L, S, A); pass rewards[None] for"
            " rewards by next state, or give `weights` or `contexts` for rewards by context"
        )
    return False


class _Table:
    """A user's array, viewed with all its axes, whose entries can name their place."""

    def __init__(self, name: str, given: ArrayLike, axes: str, layouts: Sequence[str]) -> None:
        self.name, self.axes = name, axes
        try:
            array = np.asarray(given)
        except ValueError:
            raise InputError(f"{name}: its rows differ in length") from None
        self.layout = next((layout for layout in layouts if len(layout) == array.ndim), "")
        if not self.layout or not array.size:
            expected = " or ".join(map(_spelled_shape, layouts))
            raise InputError(f"{name}: expected the shape {expected}, found {array.shape}")
        self.shape = array.shape
        array = array.astype(np.int8) if array.dtype == np.bool_ else array
        self.array = array[tuple(slice(None) if axis in self.layout else None for axis in axes)]
        self.varies = {axis for axis in axes if self.size(axis) > 1}
        self.names: dict[str, Labels] = {}

    def size(self, axis: str) -> int:
        return int(self.array.shape[self.axes.index(axis)]) if axis in self.axes else 1

    def fit(self, sizes: dict[str, int], names: dict[str, Labels]) -> None:
        self.names = names
        if any(self.size(axis) not in (1, sizes[axis]) for axis in self.axes):
            expected = tuple(sizes[axis] for axis in self.layout)
            raise InputError(
                f"{self.name}: expected the shape {_spelled_shape(self.layout)} = {expected},"
                f" found {self.shape}"
            )
        self.array = np.broadcast_to(self.array, [sizes[axis] for axis in self.axes])

    def place(self, index: Sequence[int]) -> str:
        parts = [
            f"step {at + 1}"
            if axis == "H"
            else "next " * (axis == "T") + self.names[axis].named(at)
            for axis, at in zip(self.axes, index, strict=False)
            if axis in self.varies and axis != "K"
        ]
        return self.name + (f" ({', '.join(parts)})" if parts else "")

    def entries(
        self, index: tuple[int, ...], positions: Sequence[int], read: Callable[[object], Ratio]
    ) -> list[Ratio]:
        picked = self.array[index][list(positions)]
        # Python floats are quicker to spell; other types keep their own shortest spelling.
        items = picked.tolist() if picked.dtype == np.float64 else picked
        numbers: list[Ratio] = []
        try:
            for item in items:
                numbers.append(read(item))
        except InputError as error:
            raise error.at(self.place((*index, positions[len(numbers)]))) from None
        return numbers

    def weights(self, index: tuple[int, ...], normalizer: Normalizer) -> list[tuple[int, int]]:
        """The row at `index` as a distribution: each position with a positive weight."""
        positions = np.flatnonzero(self.array[index] != 0).tolist()
        chances = self.entries(index, positions, probability)
        weights = normalizer.weights(chances, lambda: self.place(index))
        return [pair for pair in zip(positions, weights, strict=True) if pair[1]]

    def distribution(self, index: tuple[int, ...], normalizer: Normalizer) -> dict[int, Fraction]:
        chances = self.entries(index, range(self.array.shape[-1]), probability)
        return dict(enumerate(normalizer.fractions(chances, lambda: self.place(index))))

    def fractions(self, index: tuple[int, ...]) -> dict[int, Fraction]:
        positions = np.flatnonzero(self.array[index] != 0).tolist()
        numbers = self.entries(index, positions, ratio)
        return {at: Fraction(*number) for at, number in zip(positions, numbers, strict=True)}


class _ChoiceReader:
    def __init__(
        self, moves: _Table, pays: _Table, values: list[Ratio] | None, normalizer: Normalizer
    ) -> None:
        self.moves, self.pays, self.values, self.normalizer = moves, pays, values, normalizer

    def choice(self, step: int, state: int, action: int) -> Choice:
        count = self.moves.size("L")
        if "L" in self.moves.varies | self.pays.varies:
            return tuple(self._law((context, step, state, action)) for context in range(count))
        return (self._law((0, step, state, action)),) * count

    def _law(self, index: tuple[int, ...]) -> Law:
        moves = self.moves.weights(index, self.normalizer)
        targets = [to for to, _ in moves] if "T" in self.pays.varies else [0]
        if self.values is None:
            pays = [[(reward, 1)] for reward in self.pays.entries(index, targets, ratio)]
        else:
            pays = [
                [(self.values[k], w) for k, w in self.pays.weights((*index, to), self.normalizer)]
                for to in targets
            ]
        return Law.paying(moves, pays)


def _spelled_shape(layout: str) -> str:
    return f"({', '.join(layout.replace('T', 'S'))})"
