"""Build a model from NumPy arrays in one call."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.edges import ByState
from verilmdp.model.errors import InputError
from verilmdp.model.goals import parse_labels
from verilmdp.model.indexing import Indices, batches, distinct_rows
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ZERO, Normalizer, Number
from verilmdp.model.options import parse_options
from verilmdp.model.rationals import Rationals
from verilmdp.model.rows import ENTRIES_AT_ONCE, Rows, distributions

Index = tuple[Indices, ...]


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
    labels: Mapping[str, object] | None = None,
    reach: object = None,
    avoid: object = None,
    until: object = None,
    minimize: bool = False,
) -> LMDP:
    """A model with L contexts, S states, A actions and horizon H.

    An axis of length 1 stands for all its positions. Entries may be floats, integers, fractions
    or strings such as "1/3"; the float 0.1 means 1/10.

    Args:
        transitions: probabilities, shaped (S, A, S), (L, S, A, S) or (L, H, S, A, S).
        rewards: shaped (S, A), (L, S, A), (S, A, S), (L, S, A, S) or (L, H, S, A, S).
        initial: probabilities, shaped (S,) or (L, S).
        horizon: the number of actions; None or "inf" for no limit.
        weights: the prior, shaped (L,); equal by default.
        reward_values: makes rewards random. `rewards` then has one more axis, which holds the
            probability of each of these values.
        rewards_observed: required once rewards differ between contexts.
        terminal: paid after the last action, shaped (S,) or (L, S).
        available: booleans shaped (S, A) or (H, S, A). Rows of other actions are not read.
        normalize: divide each distribution by its sum, however far that is from 1.
        labels: name -> states, or name -> context -> states.
        reach: this, `avoid`, `until` and `minimize` are as in `read_model`.
    """
    seen = None if rewards_observed is None else "observed" if rewards_observed else "hidden"
    settings = parse_options(
        horizon, discount, seen, reach=reach, avoid=avoid, until=until, minimize=minimize
    )
    extra = "" if reward_values is None else "K"
    moves = _Table("transitions", transitions, "LHSAT", ("SAT", "LSAT", "LHSAT"))
    layouts = tuple(axes + extra for axes in ("SA", "LSA", "LSAT", "LHSAT"))
    pays = _Table("rewards", rewards, "LHSAT" + extra, layouts)
    starts = _Table("initial", initial, "LS", ("S", "LS"))
    finals = _Table("terminal", [0] if terminal is None else terminal, "LS", ("S", "LS"))
    offered = _Table("available", [[1]] if available is None else available, "HSA", ("SA", "HSA"))
    prior = _Table("weights", [1] if weights is None else weights, "L", ("L",))
    has_contexts = contexts is not None or any(
        "L" in each.layout for each in (moves, starts, finals, *[prior] * (weights is not None))
    )
    if _are_by_next_state(pays, moves, has_contexts):
        pays = _Table("rewards", rewards, "LHSAT" + extra, ["SAT" + extra])
    tables = (moves, pays, starts, finals, offered, prior)

    def size(axis: str) -> int:
        return max(table.size(axis) for table in tables)

    def named(kind: str, given: Sequence[object] | None, count: int) -> Labels:
        return Labels(kind, range(count) if given is None else given)

    names = {
        "L": named("context", contexts, size("L")),
        "S": named("state", states, moves.size("T")),
        "A": named("action", actions, size("A")),
    }
    names["T"] = names["S"]
    by_step = size("H") > 1
    if by_step and size("H") != settings.horizon:
        raise InputError(f"the arrays have {size('H')} steps, but the horizon is {horizon}")
    sizes = {axis: len(known) for axis, known in names.items()}
    sizes |= {"H": size("H"), "K": 1 if reward_values is None else len(reward_values)}
    for table in tables:
        table.fit(sizes, names)

    normalizer = Normalizer(normalize)
    step, state, action = np.nonzero(offered.full())
    limits.require_size("outcomes", len(step) * sizes["L"], limits.OUTCOMES)
    index = np.arange(sizes["L"]), step[:, None], state[:, None], action[:, None]
    dynamics = _dynamics(moves, pays, index, reward_values, normalizer)
    model = assemble(
        names["S"],
        names["A"],
        names["L"],
        weights=None if weights is None else prior.distribution(normalizer),
        initial=starts.by_context(normalizer),
        rules=Rules(dynamics, step + by_step, state, action, np.arange(len(step))),
        terminal=finals.by_context(),
        settings=settings,
        labels=parse_labels(labels or {}, names["S"], names["L"]),
    )
    normalizer.report("arrays")
    return model


def _dynamics(
    moves: _Table,
    pays: _Table,
    index: Index,
    reward_values: Sequence[Number] | None,
    normalizer: Normalizer,
) -> Dynamics:
    """`index` has the context, step, state and action, and broadcasts to [choice, context]."""
    shape = np.broadcast_shapes(*(each.shape for each in index))
    index = tuple(np.broadcast_to(each, shape).ravel() for each in index)
    transitions, transition = moves.distributions(index, normalizer)
    row = pays.flat(index)
    example, pairing = distinct_rows(row, transition if "T" in pays.varies else row)
    first, to = np.arange(len(example) + 1), np.zeros_like(example)
    if "T" in pays.varies:
        rows = transitions.taken(transition[example])
        first, to, example = rows.first, rows.column, example.repeat(rows.sizes)
    paid = (*(each[example] for each in index), to)
    if reward_values is None:
        values, paired = pays.numbers(paid).distinct()
        rewards = Rows.single(np.arange(len(values)))
    else:
        values = Rationals.read(reward_values, lambda _: "reward_values")
        rewards, paired = pays.distributions(paid, normalizer)
    pairings = Rows.unweighted(first, paired)
    return Dynamics(
        transitions, rewards, values, pairings, transition.reshape(shape), pairing.reshape(shape)
    )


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
        self.sizes = [sizes[axis] for axis in self.axes]
        # An axis that NumPy only broadcasts is read once.
        self.array = self.array[
            tuple(slice(None if stride else 1) for stride in self.array.strides)
        ]

    def full(self) -> NDArray[Any]:
        return np.broadcast_to(self.array, self.sizes)

    def flat(self, index: Index) -> Indices:
        """Equal for the positions on the leading axes that the array does not tell apart."""
        return np.ravel_multi_index(index, self.array.shape[: len(index)], mode="clip")

    def place(self, index: Sequence[int]) -> str:
        parts = [
            f"step {at + 1}"
            if axis == "H"
            else "next " * (axis == "T") + self.names[axis].named(at)
            for axis, at in zip(self.axes, index, strict=False)
            if axis in self.varies and axis != "K"
        ]
        return self.name + (f" ({', '.join(parts)})" if parts else "")

    def numbers(self, index: Index) -> Rationals:
        return Rationals.read(
            self.full()[index], lambda at: self.place([each[at] for each in index])
        )

    def distributions(self, index: Index, normalizer: Normalizer) -> tuple[Rows, Indices]:
        """The distinct rows along the last axis, and which one each position has."""
        example, position = distinct_rows(self.flat(index))
        index, width = tuple(each[example] for each in index), self.sizes[-1]
        found, count = [(example[:0], example[:0], self.array[:0].ravel())], 0
        for batch in batches(np.full(len(example), width), ENTRIES_AT_ONCE):
            dense = self.full()[tuple(each[batch] for each in index)].ravel()
            cell = np.flatnonzero(dense != 0)
            limits.require_size("outcomes", count := count + len(cell), limits.OUTCOMES)
            found.append((cell // width + batch.start, cell % width, dense[cell]))
        row, column, given = map(np.concatenate, zip(*found, strict=True))

        def place(at: int, *more: int) -> str:
            return self.place([*(each[at] for each in index), *more])

        def of_entry(at: int) -> str:
            return place(row[at], column[at])

        weight = Rationals.read(given, of_entry)
        rows, _ = distributions(row, column, weight, len(example), normalizer, place, of_entry)
        return rows, position

    def distribution(self, normalizer: Normalizer) -> tuple[Fraction, ...]:
        return self._shares((), np.arange(self.sizes[-1]), normalizer)

    def _shares(
        self, row: tuple[int, ...], columns: Indices, normalizer: Normalizer
    ) -> tuple[Fraction, ...]:
        numbers = self.numbers(np.broadcast_arrays(*row, columns))
        is_positive = numbers.positive(lambda at: self.place((*row, columns[at]))).tolist()
        pairs = zip(numbers.ratios(), is_positive, strict=True)
        return normalizer.fractions(
            [p if each else ZERO for p, each in pairs], lambda: self.place(row)
        )

    def by_context(self, normalizer: Normalizer | None = None) -> list[ByState]:
        """Numbers by state, or with a `normalizer` distributions."""
        rows: list[ByState] = []
        for context in range(len(self.array)):
            states = np.flatnonzero(self.full()[context] != 0)
            numbers = (
                self._shares((context,), states, normalizer)
                if normalizer
                else self.numbers(np.broadcast_arrays(context, states)).fractions()
            )
            rows.append(dict(zip(states.tolist(), numbers, strict=True)))
        return rows * (self.sizes[0] // len(rows))


def _spelled_shape(layout: str) -> str:
    return f"({', '.join(layout.replace('T', 'S'))})"
