"""Read the episode log: a row for each step of each episode."""

from contextlib import nullcontext
from dataclasses import replace
from fractions import Fraction
from typing import Unpack
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from verilmdp.io.logs import times
from verilmdp.io.tables.cells import in_order, is_missing, label_in, look_alikes
from verilmdp.io.tables.columns import Column
from verilmdp.io.tables.grids import Source, is_file
from verilmdp.io.tables.headings import Roles, remedy
from verilmdp.io.tables.other_columns import varies_within
from verilmdp.io.tables.sheets import Sheet
from verilmdp.io.tables.sources import TableKeywords, Tables
from verilmdp.model import limits
from verilmdp.model.episodes import ENDED, ONLY_ACTION, UNKNOWN, Episodes, with_state
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Flags, Indices
from verilmdp.model.labels import Labels

OUTCOME = ("action", "reward", "next_state")
ROLES = Roles(
    {
        "episode": ("episode", "idepisode", "episodeid"),
        "state": ("state", "idstatefrom", "idstate"),
        "step": ("step", "idstep"),
        "action": ("action", "idaction"),
        "reward": ("reward",),
        "next_state": ("nextstate", "idstateto"),
    },
    {
        **times.SYNONYMS,
        "count": ("count", "counts", "frequency", "freq"),
        "done": ("terminated", "done", "isdone"),
        "truncated": ("truncated",),
    },
    optional=["step", *OUTCOME],
    may_be_empty=["state", *OUTCOME, "done", "truncated"],
    unused=["context", "truecontext", "idoutcome", "done", *times.SYNONYMS["year"]],
)


def read_log(source: Source, **table: Unpack[TableKeywords]) -> Episodes:
    """Read a log from delimited text, a workbook, or a pandas or Polars frame.

    `sheet`, `columns` and `ignore` are as in `read_model`.
    """
    tables = Tables.of(table)
    with located(source) if is_file(source) else nullcontext():
        sheet = tables.sheet(source, ROLES, several=True)
        tables.options.require_applied(tables.applied)
        episodes = _Log(sheet).episodes()
    sheet.report_other_columns()
    return episodes


def as_log(episodes: Episodes | Source) -> Episodes:
    return episodes if isinstance(episodes, Episodes) else read_log(episodes)


def is_marked(cell: str) -> bool:
    """An apostrophe in front says that a label is meant as it stands, such as 'NA."""
    return len(cell) > 1 and cell[0] == "'" and (cell[-1] != "'" or label_in(cell) != cell)


def _label(cell: str) -> str:
    """Empty for a missing value."""
    if is_marked(cell):
        return cell[1:]
    return "" if is_missing(cell) else label_in(normalize("NFC", cell))


class _Log:
    """A sheet's rows, ordered by episode and step."""

    def __init__(self, sheet: Sheet) -> None:
        self.sheet, given = sheet, sheet.coded["episode"]
        for text in filter(is_missing, given.texts):
            raise InputError(f"{sheet.first_place('episode', text)}: the episode is missing")
        episode = sheet.coded_labels("episode")
        self.names, self.order = episode.texts, times.time_order(sheet, episode.codes)
        self.owner = self._ordered(episode.codes)
        self.is_last: Flags = np.append(self.owner[1:] != self.owner[:-1], True)
        if counted := times.counted(sheet):
            self._require_consecutive(counted[0], self._ordered(counted[1]))
        elif len(sheet.grids) > 1 and (moved := varies_within(episode.codes, sheet.origin)).any():
            raise InputError(
                f"{sheet.place(int(moved.argmax()))}: its episode is on another sheet too; give"
                " each episode its own name, or add a column 'step'"
            )
        for heading, column in sheet.words.items():
            may_matter = not (counted and "action" in sheet.coded)
            if may_matter and varies_within(episode.codes, column).any():
                sheet.refuse_column(heading, "changes within episodes")

    def _ordered[Kind: np.generic](self, column: NDArray[Kind]) -> NDArray[Kind]:
        return column if self.order is None else column[self.order]

    def _line(self, at: int) -> str:
        return self.sheet.place(at if self.order is None else int(self.order[at]))

    def _refusal(self, at: int, problem: str) -> InputError:
        return InputError(
            f"{self._line(at)} (episode {shown(self.names[self.owner[at]])}): {problem}"
        )

    def _require_consecutive(self, role: str, steps: Indices) -> None:
        is_wrong = (np.diff(steps) != 1) & ~self.is_last[:-1]
        if is_wrong.any():
            at, name = int(is_wrong.argmax()), self.sheet.headings[role].casefold()
            if steps[at] == steps[at + 1]:
                raise self._refusal(at + 1, f"{name} {steps[at]} is repeated from {self._line(at)}")
            raise self._refusal(
                at + 1,
                f"{name} {steps[at + 1]} follows {name} {steps[at]}; the steps between are missing"
                + f", unless `columns={{date: {shown(self.sheet.headings[role])}}}`"
                * (role != "step"),
            )

    def _labels(self, name: str) -> Column:
        texts, codes, _ = self.sheet.coded[name].respelled(_label)
        return Column(texts, self._ordered(codes))

    def _require_distinct(self, *roles: str) -> None:
        """Labels that differ only in case or spaces may be one, or two."""
        roles = tuple(role for role in roles if role in self.sheet.coded)
        cells = {text: role for role in roles[::-1] for text in self.sheet.coded[role].texts}
        labels = {_label(text): text for text in cells if not is_marked(text)}
        for one, other, *_ in look_alikes(label for label in labels if label[-1:] not in "'"):
            raise InputError(
                f"{self.sheet.first_place(cells[labels[other]], labels[other])}: {shown(other)} and"
                f" {shown(one)} may be one {roles[0]}; spell them alike or, if they are two, put"
                " an apostrophe before one of them"
            )

    def episodes(self) -> Episodes:
        self._require_distinct("state", "next_state")
        self._require_distinct("action")
        given = {name: self._labels(name) for name in OUTCOME if name in self.sheet.coded}
        is_blank = {name: each.where("".__eq__) for name, each in given.items()}
        # A column with nothing in it is as good as none.
        given = {name: each for name, each in given.items() if not is_blank[name].all()}
        is_step = ~self._final_rows({name: is_blank[name] for name in given})
        states, state, next_state = self._moves(given.get("next_state"))
        is_done = self._done(is_step)
        counts = self._counts() if "count" in self.sheet.coded else None
        if counts is not None:
            is_step &= counts[self.owner] > 0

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
        lengths = np.bincount(self.owner[kept], minlength=len(self.names))
        names = self.names
        if counts is not None:
            names = [name for name, count in zip(names, counts, strict=True) if count]
            lengths, counts = lengths[counts > 0], counts[counts > 0]
        first = np.append(0, lengths.cumsum())
        if (state[first[:-1]] == UNKNOWN).all():
            raise InputError("the first state of every episode is missing")
        steps = state, action, reward, next_state
        episodes = Episodes(states, actions, rewards, first, *steps, names, counts)
        if is_done.any() and (ends := _ending_steps(episodes, is_done[kept])).any():
            next_state = np.where(ends, len(states), next_state)
            return replace(episodes, states=with_state(states, ENDED), next_state=next_state)
        is_questionnaire = (
            given.keys() == {"reward"}
            and not self.sheet.coded.keys() & times.SYNONYMS
            and lengths.max() > 1
            and _never_returns(self.owner[kept], state, len(states))
        )
        return replace(episodes, is_questionnaire=bool(is_questionnaire))

    def _moves(self, stated: Column | None) -> tuple[Labels, Indices, Indices]:
        """The states, and each row's own and next one."""
        visited = self._labels("state")
        states = in_order("state", {*visited.texts, *(stated.texts if stated else ())} - {""})
        state = _positions(visited, states)
        following = np.where(self.is_last, UNKNOWN, np.roll(state, -1))
        if stated is None:
            return states, state, following
        next_state = _positions(stated, states)
        is_wrong = (next_state != following) & (np.minimum(next_state, following) != UNKNOWN)
        if is_wrong.any():
            at = int(is_wrong.argmax())
            raise self._refusal(
                at,
                f"the next_state is {shown(states[next_state[at]])}, but the episode's next row,"
                f" {self._line(at + 1)}, has the state {shown(states[following[at]])}",
            )
        next_state = np.maximum(next_state, following)
        return states, np.where(np.roll(self.is_last, 1), state, np.roll(next_state, 1)), next_state

    def _final_rows(self, is_blank: dict[str, Flags]) -> Flags:
        """Rows that only give the state in which an episode ended. Other rows must be whole."""
        needed = [name for name in is_blank if name != "next_state"]
        if not needed:
            return np.zeros_like(self.is_last)
        is_final: Flags = self.is_last & ~np.roll(self.is_last, 1)
        for blanks in is_blank.values():
            is_final &= blanks
        for name in needed:
            if (is_wrong := is_blank[name] & ~is_final).any():
                raise self._refusal(
                    int(is_wrong.argmax()),
                    f"the {name} is empty or missing; only a row that follows an episode's last"
                    " step may give a state and nothing else",
                )
        return is_final

    def _done(self, is_step: Flags) -> Flags:
        """[row] the steps that terminated their episode."""
        is_end = is_step & (self.is_last | ~np.roll(is_step, -1))
        done, cut = (self._ordered(self.sheet.flags(role)) for role in ("done", "truncated"))
        if (is_wrong := (done | cut) & is_step & ~is_end).any():
            at = int(is_wrong.argmax())
            raise self._refusal(
                at, f"it ends here, but goes on in {self._line(at + 1)}; give each its own name"
            )
        return np.asarray(is_end & ~cut & (done | np.roll(done & ~is_step, -1)))

    def _counts(self) -> Indices:
        """[episode]"""
        texts, codes, _ = self.sheet.coded["count"]
        numbers = [
            number for number, _ in self.sheet.distinct_numbers("count", texts, times.integer)
        ]
        by_row = self._ordered(np.array(numbers)[codes])
        counts: Indices = by_row[self.is_last]
        if (is_wrong := (by_row != counts[self.owner]) | (by_row < 0)).any() or not counts.any():
            raise self._refusal(
                int(is_wrong.argmax()),
                "a count says how many episodes were alike, so it must be positive and the same in"
                f" all their rows. {remedy(self.sheet.headings['count'])}",
            )
        limits.require_size("episodes", sum(counts.tolist()), limits.COUNTED_EPISODES)
        return counts

    def _rewards(self, kept: Flags | slice) -> tuple[tuple[Fraction, ...], Indices]:
        texts, codes, _ = self.sheet.coded["reward"]
        paid = Column(texts, self._ordered(codes)).rows(kept)
        if len(paid.texts) > limits.LOGGED_REWARDS:
            raise InputError(
                f"too large: {len(paid.texts):,} different rewards, and the limit is"
                f" {limits.LOGGED_REWARDS:,}; round them to fewer digits"
            )
        values = [Fraction(*each) for each in self.sheet.distinct_numbers("reward", paid.texts)]
        position = {value: at for at, value in enumerate(sorted(set(values)))}
        return tuple(position), np.array([position[value] for value in values])[paid.codes]


def _ending_steps(episodes: Episodes, is_done: Flags) -> Flags:
    """The terminating steps that need the state ENDED, as their own next state would go on.

    Many logs also say `done` at the time limit, so in the longest episodes it counts only for a
    move that ended a shorter one.
    """
    state, next_state, size = episodes.state, episodes.next_state, len(episodes.states) + 1
    is_open = is_done & ((next_state == UNKNOWN) | np.isin(next_state, state))
    is_early = np.repeat(episodes.lengths < episodes.lengths.max(), episodes.lengths)
    move = (state * len(episodes.actions) + episodes.action) * size + next_state
    is_alike = (next_state != UNKNOWN) & np.isin(move, move[is_open & is_early])
    return np.asarray(is_open & (is_early | is_alike))


def _never_returns(owner: np.ndarray, state: Indices, states: int) -> bool:
    if np.bincount(owner).max() > states:
        return False
    visits = np.sort((owner.astype(np.int64) * states + state)[state != UNKNOWN])
    return bool(np.diff(visits).all())


def _positions(column: Column, labels: Labels) -> Indices:
    position = {label: at for at, label in enumerate(labels)}
    return np.array([position.get(text, UNKNOWN) for text in column.texts])[column.codes]
