"""The syntax of Cassandra's .pomdp format. Later entries override earlier ones; the rest is 0."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, cached_property, partial
from itertools import chain, product
from math import prod
from operator import call, itemgetter
from typing import NamedTuple

from verilmdp.io.models.entries import Entries, Row, Weights, sparse_rows
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ONE, Normalizer, Ratio, common_multiple, probability, ratio

PREAMBLE = ("discount", "values", "states", "actions", "observations")
SECTIONS = (*PREAMBLE, "start", "T", "O", "R")
KEYWORDS = (*SECTIONS, "uniform", "identity", "reward", "cost", "reset", "include", "exclude")

_HEADING = re.compile(rf"({'|'.join(SECTIONS)}|start\s+include|start\s+exclude)\s*:")
_ODD_SPACING = re.compile(r"[-+]\s|\*\S|\A\s*\d+[-+][^\s]*\s*\Z")


class _Statement(NamedTuple):
    line: int
    heading: str
    body: str


def _statements(text: str) -> Iterator[_Statement]:
    text = re.sub(r"#.*", "", text.replace("\r\n", "\n").replace("\r", "\n"))
    line, position, heading, begin, since = 1, 0, "", 0, 0
    for match in chain(_HEADING.finditer(text), [None]):
        end = match.start() if match else len(text)
        # A heading begins a word. Testing that in the pattern makes the search far slower.
        if match and text[end - 1 : end].strip():
            continue
        # After a colon this is a name, as in "R: listen : start : * : * 1".
        if match and heading in ("T", "O", "R") and text[since:end].rstrip()[-1:] in ("", ":"):
            since = match.end()
            continue
        body = text[begin:end]
        if heading:
            yield _Statement(line, heading, body)
        elif body.strip():
            line += body[: -len(body.lstrip())].count("\n")
            raise unknown("keyword", body.split()[0].rstrip(":"), SECTIONS).at(f"line {line}")
        if match:
            line += text.count("\n", position, end)
            position, heading, begin = end, " ".join(match[1].split()), match.end()
            since = begin


class FlatPomdp:
    """A file's states, actions and observations, with its start and its three tables."""

    def __init__(self, text: str, normalizer: Normalizer) -> None:
        self.normalizer = normalizer
        given: dict[str, _Statement] = {}
        entries = []
        for statement in _statements(text):
            key = statement.heading.partition(" ")[0]
            if key in ("T", "O", "R"):
                entries.append(statement)
            elif ":" in statement.body:
                word = (statement.body.partition(":")[0].split() or [":"])[-1]
                line = statement.line + statement.body.partition(":")[0].count("\n")
                raise unknown("keyword", word, SECTIONS).at(f"line {line}")
            elif given.setdefault(key, statement) is not statement:
                raise InputError(f"line {statement.line}: '{key}:' is given twice")
        for key in PREAMBLE:
            if key not in given and key not in ("values", "observations"):
                raise InputError(f"there is no line '{key}:'")
        self.is_mdp, self.has_start = "observations" not in given, "start" in given
        """With no observations the state is seen, and rewards have one axis less."""
        if self.is_mdp and any(statement.heading == "O" for statement in entries):
            raise InputError("there is no line 'observations:'")
        given.setdefault("observations", _Statement(1, "observations", "1"))
        self.discount, self.discount_line = (
            " ".join(_words(given["discount"].body)),
            given["discount"].line,
        )
        values = given.get("values", _Statement(1, "values", "reward"))
        if values.body.strip() not in ("reward", "cost"):
            raise unknown("kind of values", values.body.strip(), ("reward", "cost")).at(
                f"line {values.line}"
            )
        self.has_costs = values.body.strip() == "cost"
        keys = "states", "actions", "observations"
        names = {key: _declared(given[key]) for key in keys}
        with located(f"line {given['actions'].line}"):
            rows = len(names["states"]) * len(names["actions"])
            limits.require_size("states times actions", rows, limits.OUTCOMES)
        self.states, self.actions, self.observations = (_labels(given[k], names[k]) for k in keys)
        self.start = self._start(given.get("start", _Statement(1, "start", "uniform")))
        self.moves = Entries("T", [self.actions, self.states, self.states])
        self.signals = Entries("O", [self.actions, self.states, self.observations])
        self._rewards = Entries("R", [*self.moves.axes, *[self.observations] * (not self.is_mdp)])
        if self.is_mdp:
            self.signals.set(1, (None, None, 0), ONE)
        self._signals = cache(partial(self.signals.weights, normalizer=normalizer))
        self._tables = {table.name: table for table in (self.moves, self.signals, self._rewards)}
        self._finders = {
            name: [cache(partial(_position, axis)) for axis in table.axes]
            for name, table in self._tables.items()
        }
        for statement in entries:
            try:
                self._enter(statement)
            except InputError as error:
                raise error.at(f"line {statement.line}") from None
        for table in (self.moves, self.signals):
            limits.require_size(f"chances in {table.name}", table.least_filled(), limits.OUTCOMES)

    @cached_property
    def _reset(self) -> Row:
        total = sum(weight for _, weight in self.start)
        return {state: (weight, total) for state, weight in self.start}

    def seen_at_start(self, state: int) -> int:
        return 0

    def outcomes(self, state: int, action: int) -> Iterator[tuple[int, int, Ratio, int]]:
        """Each next state and observation, with the reward and a whole weight."""
        moves = self.moves.weights((action, state), self.normalizer)
        signals = [self._signals((action, to)) for to, _ in moves]
        totals = [sum(map(itemgetter(1), own)) for own in signals]
        common, sign = common_multiple(totals), -1 if self.has_costs else 1
        for (to, weight), own, total in zip(moves, signals, totals, strict=True):
            for seen, share in own:
                above, below = self._rewards.number((action, state, to, seen))
                yield to, seen, (sign * above, below), weight * share * common // total

    def _start(self, statement: _Statement) -> Weights:
        words, everywhere = _words(statement.body), range(len(self.states))
        with located(f"line {statement.line}"):
            is_plain = statement.heading == "start"
            if is_plain and words == ["uniform"]:
                return [(state, 1) for state in everywhere]
            is_index = len(words) == 1 < len(self.states) and words[0].isdecimal()
            if is_plain and words and re.match(r"[-+.\d]", words[0]) and not is_index:
                chances = _numbers(words, len(self.states), probability)
                weights = self.normalizer.weights(chances, lambda: "start")
                return [(state, weight) for state, weight in enumerate(weights) if weight]
            listed = {_position(self.states, word) for word in words}
            excludes = statement.heading == "start exclude"
            start = [(s, 1) for s in everywhere if (s in listed or None in listed) != excludes]
            if not start:
                raise InputError("no state is left to start in")
            return start

    def _enter(self, statement: _Statement) -> None:
        line, heading, body = statement
        table, (*names, rest) = self._tables[heading], body.split(":")
        words = _words(rest)
        if len(names) >= len(table.axes) or not words:
            expected = " : ".join([heading, *(axis.kind for axis in table.axes)])
            found = " ".join(body.split())
            raise InputError(f"expected '{expected}' or its beginning, found {shown(found)}")
        place = [*map(call, self._finders[heading], [*names, words.pop(0)], strict=False)]
        if table is not self._rewards:
            self._enter_chances(table, line, place, words)
            return
        if len(place) < len(table.axes) - 2:
            raise InputError("a reward needs at least an action and a state")
        shape = list(map(len, table.axes[len(place) :]))
        values = _numbers(words, prod(shape), ratio)
        for index, value in zip(product(*map(range, shape)), values, strict=True):
            table.set(line, (*place, *index, 0), value)

    def _enter_chances(
        self, table: Entries, line: int, place: list[int | None], words: list[str]
    ) -> None:
        width = len(table.axes[2])
        if len(place) == 3:
            table.set(line, place, *_numbers(words, 1, probability))
            return
        if words == ["uniform"]:
            table.set(line, [*place, None, None][:3], (1, width))
            return
        if words == ["identity"] and len(place) == 1 and width == len(self.states):
            table.set_row(line, [*place, None], itemgetter(1))
            return
        if words == ["reset"] and len(place) == 2 and table is self.moves:
            rows = [self._reset]
        else:
            height = len(self.states) if len(place) == 1 else 1
            rows = sparse_rows(words, height, width, probability)
        for state, row in enumerate(rows):
            table.set_row(line, [*place, state][:2], row)


def _words(text: str) -> list[str]:
    """A sign is a word of its own in this format, and so is a wildcard: "* - 1" is "*-1"."""
    if _ODD_SPACING.search(text):
        text = re.sub(r"\A\s*(\*|\d+(?=[-+][\s\d.]))", r"\1 ", text)
        text = re.sub(r"(?<!\S)([-+])\s+", r"\1", text)
    return text.split()


def _declared(statement: _Statement) -> Sequence[object]:
    words = statement.body.split()
    with located(f"line {statement.line}"):
        if len(words) == 1 and words[0].isdecimal():
            count, _ = ratio(words[0])
            limits.require_size(statement.heading, count, limits.DECLARED_VALUES)
            return range(count)
        if digits := next((word for word in words if word.isdecimal()), None):
            raise InputError(f"{digits} cannot be a name, as a number stands for a position")
        return words


def _labels(statement: _Statement, names: Sequence[object]) -> Labels:
    with located(f"line {statement.line}"):
        return Labels(statement.heading[:-1], names)


def _position(labels: Labels, word: str) -> int | None:
    """None for the wildcard. A whole number is a position, from 0."""
    word = word.strip()
    if word.isdecimal() and len(word) < 10 and int(word) < len(labels):
        return int(word)
    return None if word == "*" else labels.position(word)


def _numbers(words: list[str], count: int, read: Callable[[object], Ratio]) -> list[Ratio]:
    numbers = list(map(read, words))
    if len(numbers) != count:
        raise InputError(f"expected {count} number(s), found {len(numbers)}")
    return numbers
