"""Read and write the episode log: a row for each step of each episode."""

import logging
from collections.abc import Iterable
from contextlib import nullcontext
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from verilmdp.formats.files import FilePath, write_bytes
from verilmdp.formats.grids import Column, Source, is_file
from verilmdp.formats.sheets import Sheet, as_text, in_order, look_alikes
from verilmdp.model import limits
from verilmdp.model.edges import Floats, Indices
from verilmdp.model.episodes import ONLY_ACTION, UNKNOWN, Episodes
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Ratio, ratio, spelled

COLUMNS = {
    "episode": ("episode", "idepisode", "episodeid"),
    "state": ("state", "idstatefrom", "idstate"),
    "step": ("step", "idstep"),
    "action": ("action", "idaction"),
    "reward": ("reward",),
    "next_state": ("nextstate", "idstateto"),
}
OUTCOME = ("action", "reward", "next_state")
# How R, pandas and databases write an empty cell.
NOTHING = frozenset({"", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null"})

log = logging.getLogger(__name__)


def read_log(source: Source) -> Episodes:
    """Read a log from delimited text, a workbook, or a pandas or Polars frame."""
    with located(source) if is_file(source) else nullcontext():
        sheet = Sheet(source, COLUMNS, optional=["step", *OUTCOME], may_be_empty=OUTCOME)
        episodes = _Log(sheet).episodes()
    sheet.report_other_columns()
    for labels in (episodes.states, episodes.actions):
        if pair := look_alikes(labels):
            log.warning("%s and %s are read as different %ss", *map(shown, pair), labels.kind)
    return episodes


class _Log:
    """A sheet's rows, ordered by episode and step."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet = sheet
        self.names, owner = sheet.coded_labels("episode")
        steps = self._steps() if "step" in sheet.coded else None
        self.order: Indices | None = None
        is_same = owner[1:] == owner[:-1]
        if (owner[1:] < owner[:-1]).any() or (
            steps is not None and (is_same & (steps[1:] < steps[:-1])).any()
        ):
            self.order = np.lexsort((owner,) if steps is None else (steps, owner))
        self.owner = self._ordered(owner)
        self.is_last = np.append(self.owner[1:] != self.owner[:-1], True)
        if steps is not None:
            self._require_consecutive(self._ordered(steps))

    def _ordered(self, column: NDArray[np.integer]) -> NDArray[np.integer]:
        return column if self.order is None else column[self.order]

    def _line(self, at: int) -> str:
        return self.sheet.place(at if self.order is None else int(self.order[at]))

    def _refusal(self, at: int, problem: str) -> InputError:
        return InputError(
            f"{self._line(at)} (episode {shown(self.names[self.owner[at]])}): {problem}"
        )

    def _steps(self) -> Indices:
        column = self.sheet.coded["step"]
        numbers = self.sheet.distinct_numbers("step", column.texts, _whole)
        return np.array([step for step, _ in numbers])[column.codes]

    def _require_consecutive(self, steps: NDArray[np.integer]) -> None:
        is_wrong = (np.diff(steps) != 1) & ~self.is_last[:-1]
        if is_wrong.any():
            at = int(is_wrong.argmax())
            if steps[at] == steps[at + 1]:
                raise self._refusal(at + 1, f"step {steps[at]} is repeated from {self._line(at)}")
            raise self._refusal(
                at + 1,
                f"step {steps[at + 1]} follows step {steps[at]}; the steps between are missing",
            )

    def _labels(self, name: str) -> Column:
        texts, codes = self.sheet.coded_labels(name)
        return Column(texts, self._ordered(codes).astype(np.int32, copy=False))

    def episodes(self) -> Episodes:
        given = {name: self._labels(name) for name in OUTCOME if name in self.sheet.coded}
        visited = self._labels("state")
        # "NA" is a label too, where it is in use as one.
        blanks = {
            "reward": NOTHING,
            "next_state": NOTHING - set(visited.texts),
            "action": NOTHING - _in_use(given.get("action"), ~self.is_last) | {""},
        }
        is_blank = {name: own.where(blanks[name].__contains__) for name, own in given.items()}
        # A column with nothing in it is as good as none.
        given = {name: own for name, own in given.items() if not is_blank[name].all()}
        is_step = ~self._final_rows({name: is_blank[name] for name in given})

        reached = set(given["next_state"].texts) if "next_state" in given else set()
        states = in_order("state", {*visited.texts, *reached - blanks["next_state"]})
        state = _positions(visited, states)
        next_state = np.where(self.is_last, UNKNOWN, np.roll(state, -1))
        if "next_state" in given:
            next_state = self._agreed(_positions(given["next_state"], states), next_state, states)

        kept = slice(None) if is_step.all() else is_step
        state, next_state = state[kept], next_state[kept]
        actions, action = Labels("action", [ONLY_ACTION]), np.zeros(len(state), np.int64)
        if "action" in given:
            taken = given["action"].rows(kept)
            actions = in_order("action", taken.texts)
            action = _positions(taken, actions)
        rewards, reward = (
            self._rewards(kept) if "reward" in given else ((), np.full(len(state), UNKNOWN))
        )
        first = np.append(0, np.bincount(self.owner[kept], minlength=len(self.names)).cumsum())
        return Episodes(
            states, actions, rewards, first, state, action, reward, next_state, self.names
        )

    def _final_rows(self, is_blank: dict[str, NDArray[np.bool_]]) -> NDArray[np.bool_]:
        """Rows that only give the state in which an episode ended. Other rows must be whole."""
        needed = [name for name in is_blank if name != "next_state"]
        if not needed:
            return np.zeros_like(self.is_last)
        is_final: NDArray[np.bool_] = self.is_last & ~np.roll(self.is_last, 1)
        for own in is_blank.values():
            is_final &= own
        for name in needed:
            if (is_wrong := is_blank[name] & ~is_final).any():
                raise self._refusal(
                    int(is_wrong.argmax()),
                    f"the {name} is empty; only a row that follows an episode's last step"
                    " may give a state and nothing else",
                )
        return is_final

    def _agreed(self, stated: Indices, following: Indices, states: Labels) -> Indices:
        is_wrong = (stated != following) & (stated != UNKNOWN) & ~self.is_last
        if is_wrong.any():
            at = int(is_wrong.argmax())
            raise self._refusal(
                at,
                f"the next_state is {shown(states[stated[at]])}, but the episode's next row,"
                f" {self._line(at + 1)}, has the state {shown(states[following[at]])}",
            )
        return np.where(self.is_last, stated, following)

    def _rewards(self, kept: NDArray[np.bool_] | slice) -> tuple[tuple[Fraction, ...], Indices]:
        texts, codes = self.sheet.coded["reward"]
        paid = Column(texts, self._ordered(codes).astype(np.int32, copy=False)).rows(kept)
        if len(paid.texts) > limits.LOGGED_REWARDS:
            raise InputError(
                f"too large: {len(paid.texts):,} different rewards, and the limit is"
                f" {limits.LOGGED_REWARDS:,}; round them to fewer digits"
            )
        values = [Fraction(*own) for own in self.sheet.distinct_numbers("reward", paid.texts)]
        position = {value: at for at, value in enumerate(sorted(set(values)))}
        return tuple(position), np.array([position[value] for value in values])[paid.codes]


def _whole(text: object) -> Ratio:
    number = ratio(text)
    if number[1] != 1 or abs(number[0]) >= 2**62:
        raise InputError(f"expected a whole number, found {shown(text)}")
    return number


def _in_use(column: Column | None, rows: NDArray[np.bool_]) -> set[str]:
    return set() if column is None else set(column.rows(rows).texts)


def _positions(column: Column, labels: Labels) -> Indices:
    position = {label: at for at, label in enumerate(labels)}
    return np.array([position.get(text, UNKNOWN) for text in column.texts])[column.codes]


def write_log(episodes: Episodes | Iterable[Episodes], path: FilePath) -> None:
    """Write one CSV file. Episodes without names, and steps, are numbered from 1."""
    pieces: list[bytes] = []
    written = 0
    for part in [episodes] if isinstance(episodes, Episodes) else episodes:
        pieces.append(_as_csv(part, written, with_header=not pieces))
        written += len(part)
    write_bytes(path, *pieces)


def _as_csv(episodes: Episodes, before: int, with_header: bool) -> bytes:
    import polars as pl

    def column(texts: Iterable[str], positions: Indices) -> pl.Series:
        # UNKNOWN counts from the end.
        return pl.Series([*texts, None], dtype=pl.String).gather(positions)

    states, owners = list(map(as_text, episodes.states)), episodes.owners()
    columns = {
        "episode": owners + before + 1
        if episodes.names is None
        else column(map(as_text, episodes.names), owners),
        "step": episodes.layers() + 1,
        "state": column(states, episodes.state),
        "action": column(map(as_text, episodes.actions), episodes.action),
        "reward": column(map(spelled, episodes.rewards), episodes.reward),
        "next_state": column(states, episodes.next_state),
    }
    if not episodes.rewards:
        del columns["reward"]
    return pl.DataFrame(columns).write_csv(include_header=with_header).encode()


def write_posteriors(
    episodes: Episodes, contexts: Labels, posteriors: Floats, path: FilePath
) -> None:
    """A row for each episode: its name, its likeliest context, and the chance of each."""
    import polars as pl

    names = episodes.names and list(map(as_text, episodes.names))
    columns = {
        "episode": names or np.arange(1, len(episodes) + 1),
        "context": pl.Series(list(map(as_text, contexts))).gather(posteriors.argmax(axis=1)),
        **{f"context {label}": own for label, own in zip(contexts, posteriors.T, strict=True)},
    }
    write_bytes(path, pl.DataFrame(columns).write_csv(float_precision=9).encode())
