"""The syntax of Cassandra's .pomdp format. Later entries override earlier ones; the rest is 0."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from itertools import chain
from math import prod

import numpy as np

from verilmdp.io.models.entries import Entries
from verilmdp.io.models.patterns import ANY, NO_RULE
from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown, unknown
from verilmdp.model.indexing import Flags, Indices, looked_up, numbered, numbering, offsets
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ONE, Normalizer, ratio
from verilmdp.model.rationals import Rationals

PREAMBLE = ("discount", "values", "states", "actions", "observations")
SECTIONS = (*PREAMBLE, "start", "T", "O", "R")
KEYWORDS = (*SECTIONS, "uniform", "identity", "reward", "cost", "reset", "include", "exclude")

# A sign is a word of its own in this format, and so is a wildcard: "* - 1" is "*-1".
_ODD_WORD = re.compile(r"[-+]\Z|\*.|\d+[-+]([\d.]|\Z)")


class _Words:
    """A file as a sequence of words, of which a colon is one. Each has a code for its text."""

    def __init__(self, text: str) -> None:
        self._split(re.sub(r"#.*", "", text.replace("\r\n", "\n").replace("\r", "\n")))
        if any(map(_ODD_WORD.match, self.texts)):
            text = re.sub(r"(:\s*(?:\*|\d+(?=[-+][\s\d.])))", r"\1 ", self._text)
            self._split(re.sub(r"(?<![^\s:])([-+])(\s+)", r"\2\1", text))
        self.is_colon = self.are(":")

    def _split(self, text: str) -> None:
        self._text, self._codes = text, numbering()
        # Empty words at the end save testing for it.
        self.codes = looked_up(chain(text.replace(":", " : ").split(), [""] * 12), self._codes)
        self.texts, self.count = list(self._codes), len(self.codes) - 12

    def are(self, *texts: str) -> Flags:
        is_one = np.zeros(len(self.texts), bool)
        is_one[[self._codes[text] for text in texts if text in self._codes]] = True
        return is_one[self.codes]

    def between(self, begin: int, end: int) -> list[str]:
        return [self.texts[code] for code in self.codes[begin:end].tolist()]

    @cached_property
    def _line_ends(self) -> Indices:
        lines = self._text.replace(":", " : ").split("\n")
        return offsets([len(line.split()) for line in lines])

    def line(self, word: int) -> int:
        return int(np.searchsorted(self._line_ends, word, "right"))

    def refusal(self, word: int, error: InputError) -> InputError:
        return error.at(f"line {self.line(word)}")

    def numbers(self, words: Indices, *, are_probabilities: bool) -> Rationals:
        used, position = numbered(self.codes[words], len(self.texts))

        def place(at: int) -> str:
            return f"line {self.line(words[(position == at).argmax()])}"

        found = Rationals.read([self.texts[code] for code in used.tolist()], place)
        return (found.as_probabilities(place) if are_probabilities else found)[position]

    def positions(self, words: Indices, labels: Labels) -> Indices:
        """ANY for the wildcard. An integer is a position, from 0."""
        used, position = numbered(self.codes[words], len(self.texts))
        given = list(map(self.texts.__getitem__, used.tolist()))
        for at, word in enumerate(given):
            if word == "*" or (word.isdecimal() and len(word) < 10 and int(word) < len(labels)):
                given[at] = labels[0 if word == "*" else int(word)]
        found = labels.positions(
            given, lambda at: f"line {self.line(words[(position == at).argmax()])}"
        )
        found[used == self._codes.get("*")] = ANY
        return found[position]


class CassandraFile:
    """Its states, actions and observations, with its start and its three tables."""

    def __init__(self, text: str, normalizer: Normalizer) -> None:
        self._words = words = _Words(text)
        before_colon = np.roll(words.is_colon, -1)
        is_listing = words.are("start") & np.roll(
            words.are("include", "exclude") & before_colon, -1
        )
        # After a colon such a word is a name, as in "R: listen : start : * : * 1".
        is_heading = (
            words.are(*SECTIONS) & before_colon & ~np.roll(words.is_colon, 1)
        ) | is_listing
        if words.count and not is_heading[0]:
            raise words.refusal(0, unknown("keyword", words.texts[0], SECTIONS))
        begin = np.flatnonzero(is_heading)
        end = np.append(begin[1:], words.count)
        is_entry = words.are("T", "O", "R")[begin]
        self._given: dict[str, tuple[int, int]] = {}
        for first, last in zip(begin[~is_entry].tolist(), end[~is_entry].tolist(), strict=False):
            self._note(first, first + 2 + int(is_listing[first]), last)
        self._read_preamble(has_signals=bool(words.are("O")[begin].any()))
        self.start = self._start(normalizer)

        axes = {"action": self.actions, "state": self.states, "next": self.states}
        seen = {"observation": self.observations}
        self.moves = Entries("T", axes, self._line)
        self.signals = Entries(
            "O", {"action": self.actions, "next": self.states} | seen, self._line
        )
        self.rewards = Entries("R", axes if self.is_mdp else axes | seen, self._line)
        if self.is_mdp:
            self.signals.set_all(0, (), ONE)
        colons = offsets(words.is_colon)
        for table in (self.moves, self.signals, self.rewards):
            is_named = words.are(table.name)[begin]
            self._enter(
                table,
                begin[is_named],
                end[is_named],
                colons[end[is_named]] - colons[begin[is_named]],
            )

    def _line(self, rank: int) -> int | None:
        return None if rank == NO_RULE else self._words.line(rank)

    def _note(self, heading: int, begin: int, end: int) -> None:
        words, (key,) = self._words, self._words.between(heading, heading + 1)
        for colon in (begin + np.flatnonzero(words.is_colon[begin:end])).tolist():
            raise words.refusal(
                colon, unknown("keyword", words.between(colon - 1, colon)[0], SECTIONS)
            )
        if key in self._given:
            raise words.refusal(heading, InputError(f"'{key}:' is given twice"))
        self._given[key] = begin, end

    def _read_preamble(self, *, has_signals: bool) -> None:
        given, words = self._given, self._words
        for key in ("discount", "states", "actions", *["observations"] * has_signals):
            if key not in given:
                raise InputError(f"there is no line '{key}:'")
        self.is_mdp, self.has_start = "observations" not in given, "start" in given
        """With no observations the state is seen, and rewards have one axis less."""
        self.discount = " ".join(words.between(*given["discount"]))
        values = " ".join(words.between(*given["values"])) if "values" in given else "reward"
        if values not in ("reward", "cost"):
            raise self.refusal("values", unknown("kind of values", values, ("reward", "cost")))
        self.has_costs = values == "cost"
        key, keys = "", ("states", "actions", "observations")
        try:
            names = [
                _declared(key := each, words.between(*given.get(each, (0, 0)))) for each in keys
            ]
            key, size = "actions", len(names[0]) * len(names[1])
            limits.require_size("states times actions", size, limits.SPELLED_OUT)
            names[2] = range(1) if self.is_mdp else names[2]
            self.states, self.actions, self.observations = [
                Labels((key := each)[:-1], listed) for each, listed in zip(keys, names, strict=True)
            ]
        except InputError as error:
            raise self.refusal(key, error) from None

    def refusal(self, key: str, error: InputError) -> InputError:
        return self._words.refusal(self._given[key][0] - 1, error)

    def _start(self, normalizer: Normalizer) -> dict[int, Fraction]:
        words, size = self._words, len(self.states)
        begin, end = self._given.get("start", (0, 0))
        kind, listed = words.between(begin - 2, begin - 1), words.between(begin, end)
        is_start = np.ones(size, bool)
        is_index = len(listed) == 1 < size and listed[0].isdecimal()
        if kind == ["start"] and listed and re.match(r"[-+.\d]", listed[0]) and not is_index:
            probabilities = self._numbers(begin, end, size, are_probabilities=True).ratios()
            try:
                shares = normalizer.fractions(probabilities, lambda: "start")
            except InputError as error:
                raise self.refusal("start", error) from None
            return {state: share for state, share in enumerate(shares) if share}
        if self.has_start and (kind, listed) != (["start"], ["uniform"]):
            named = words.positions(np.arange(begin, end), self.states)
            is_start = (np.isin(np.arange(size), named) | (ANY in named)) != (kind == ["exclude"])
        if not is_start.any():
            raise self.refusal("start", InputError("no state is left to start in"))
        return dict.fromkeys(np.flatnonzero(is_start).tolist(), Fraction(1, int(is_start.sum())))

    def _numbers(self, begin: int, end: int, count: int, *, are_probabilities: bool) -> Rationals:
        numbers = self._words.numbers(np.arange(begin, end), are_probabilities=are_probabilities)
        if len(numbers) != count:
            error = InputError(f"expected {count} number(s), found {len(numbers)}")
            raise self._words.refusal(begin - 1, error)
        return numbers

    def _enter(self, table: Entries, begin: Indices, end: Indices, named: Indices) -> None:
        """All statements for one table. Each names so many positions, and then has numbers."""
        words, axes, is_probability = self._words, table.axes, table is not self.rewards
        is_wrong = (named > len(axes)) | (end <= begin + 2 * named)
        for axis in range(len(axes)):
            is_wrong |= (axis < named) & ~words.is_colon[begin + 1 + 2 * axis]
        for at in np.flatnonzero(is_wrong).tolist():
            expected = " : ".join([table.name, *(axis.kind for axis in axes)])
            found = shown(" ".join(words.between(begin[at] + 2, end[at])))
            error = InputError(f"expected '{expected}' or its beginning, found {found}")
            raise words.refusal(begin[at], error)
        places = np.full((len(begin), len(axes)), ANY)
        for axis, labels in enumerate(axes):
            places[axis < named, axis] = words.positions(begin[axis < named] + 2 + 2 * axis, labels)
        values = begin + 2 * named + 1
        is_cell = (named == len(axes)) & (end == values + 1)
        numbers = words.numbers(values[is_cell], are_probabilities=is_probability)
        table.set(begin[is_cell], places[is_cell], numbers)
        others = (each[~is_cell].tolist() for each in (begin, places, named, values, end))
        for rank, place, count, first, last in zip(*others, strict=True):
            word = words.between(first, last)[0] if is_probability and last == first + 1 else ""
            if word == "uniform" and count < 3:
                table.set_all(rank, place, (1, len(axes[2])))
            elif word == "identity" and count == 1 and len(axes[2]) == len(self.states):
                table.set_identity(rank, place, [1])
            elif word == "reset" and count == 2 and table is self.moves:
                table.set_block(rank, place, [2], self._start_row)
            elif count < len(axes) - 2:
                raise words.refusal(
                    rank, InputError("a reward needs at least an action and a state")
                )
            else:
                size = prod(map(len, axes[count:]))
                numbers = self._numbers(first, last, size, are_probabilities=is_probability)
                table.set_block(rank, place, range(count, len(axes)), numbers)

    @cached_property
    def _start_row(self) -> Rationals:
        return Rationals.of(
            self.start.get(s, 0).as_integer_ratio() for s in range(len(self.states))
        )


def _declared(heading: str, words: list[str]) -> Sequence[object]:
    if len(words) == 1 and words[0].isdecimal():
        count, _ = ratio(words[0])
        limits.require_size(heading, count, limits.DECLARED_VALUES)
        return range(count)
    if digits := next((word for word in words if word.isdecimal()), None):
        raise InputError(f"{digits} cannot be a name, as a number stands for a position")
    return words
