"""POMDPX syntax: the XML, its variables, and its factors as tables of exact numbers."""

import re
from bisect import bisect_right
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from math import prod
from xml.parsers import expat

import numpy as np

from verilmdp.io.models.entries import Entries
from verilmdp.io.models.patterns import ANY, NO_RULE
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.indexing import Flags, Indices, looked_up, numbered, numbering
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ratio
from verilmdp.model.rationals import Place, Rationals

_TABLES = ("ProbTable", "ValueTable")
# A parser's calls for each element would take most of the time. So each run of plain entries is
# cut out of the XML, and an element with this tag stands for it.
_RUN = "verilmdp.entries"
_TEXT = rb"[\t\n\r -%'-;=-\\^-~]*+"
_PLAIN = re.compile(
    rb"(?:<Entry>\s*+<Instance>%b</Instance>\s*+(?:<ProbTable>%b</ProbTable>|<ValueTable>%b</ValueTable>)\s*+</Entry>\s*+)++"
    % (_TEXT, _TEXT, _TEXT)
)
_PARTS = re.compile(
    r"<Instance>([^<]*+)</Instance>[^>]*+>([^<]*+)</[^>]*+>\s*+</Entry>\s*+(?:<Entry>)?"
)


class Element:
    __slots__ = ("attributes", "children", "line", "run", "tag", "text")

    def __init__(self, tag: str, line: int, attributes: dict[str, str]) -> None:
        self.tag, self.line, self.attributes = tag, line, attributes
        self.children: list[Element] = []
        self.text: list[str] = []
        self.run = ""
        """The XML of all the entries that it stands for, if it does."""

    @property
    def words(self) -> list[str]:
        return "".join(self.text).split()

    def all(self, *tags: str) -> list[Element]:
        """The children, none of which may have another tag: a misspelt one must not be lost."""
        for child in self.children:
            if child.tag not in tags:
                raise unknown(f"element in <{self.tag}>", child.tag, tags).at(f"line {child.line}")
        return self.children

    def optional(self, *tags: str) -> Element | None:
        found = [child for child in self.children if child.tag in tags]
        if len(found) > 1:
            raise InputError(f"line {found[1].line}: <{self.tag}> has a second <{found[1].tag}>")
        return found[0] if found else None

    def one(self, *tags: str) -> Element:
        found = self.optional(*tags)
        if found is None:
            raise InputError(f"line {self.line}: <{self.tag}> needs a <{'> or <'.join(tags)}>")
        return found

    def attribute(self, name: str) -> str:
        if name not in self.attributes:
            raise InputError(f"line {self.line}: <{self.tag}> needs the attribute {name}")
        return self.attributes[name].strip()

    def placed(self) -> AbstractContextManager[None]:
        return located(f"line {self.line}")


def parse_xml(content: bytes) -> Element:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    runs: list[str] = []

    def cut_out(run: re.Match[bytes]) -> bytes:
        runs.append(run[0].decode())
        return f'<{_RUN} at="{len(runs) - 1}"/>'.encode() + b"\n" * run[0].count(b"\n")

    if _RUN.encode() not in content:
        content = _PLAIN.sub(cut_out, content)
    open_elements = [Element("file", 1, {})]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > limits.NESTING:
            with located(f"line {parser.CurrentLineNumber}"):
                limits.require_size("levels of nesting", len(open_elements), limits.NESTING)
        element = Element(tag, parser.CurrentLineNumber, attributes)
        if tag == _RUN and runs:
            element.tag, element.run = "Entry", runs[int(attributes["at"])]
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse(what: str, *_: object) -> None:
        raise InputError(f"line {parser.CurrentLineNumber}: XML {what} are not allowed")

    def declare_attribute(tag: str, name: str, kind: str, default: str | None, _: int) -> None:
        # Like an entity, a default is copied to each element that uses it.
        if default is not None and len(default) > limits.NUMBER_CHARACTERS:
            refuse("attributes with so long a default")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].text.append(text)
    parser.EntityDeclHandler = partial(refuse, "entities")
    parser.AttlistDeclHandler = declare_attribute
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        line = b"".join(content.splitlines()[error.lineno - 1 : error.lineno])
        near = line[max(0, error.offset - 25) : error.offset + 25].decode("latin-1").strip()
        hint = "; write & as &amp;" if "& " in near else ""
        raise InputError(
            f"line {error.lineno}, column {error.offset + 1}: malformed XML"
            f" ({expat.ErrorString(error.code)}) near {near!r}{hint}"
        ) from None
    except InputError:
        raise
    except (LookupError, ValueError) as error:
        raise InputError(f"line 1: {error}") from None
    # The handlers and the parser refer to each other, which would keep the whole tree alive.
    return open_elements.pop().one("pomdpx")


def value_count(variable: Element) -> int:
    variable.all("ValueEnum", "NumValues")
    listing = variable.one("ValueEnum", "NumValues")
    with listing.placed():
        if listing.tag == "ValueEnum":
            return len(listing.words)
        count, denominator = ratio(" ".join(listing.words))
        if denominator != 1 or count < 1:
            raise InputError(f"<NumValues> must be an integer from 1, found {listing.words[0]}")
        limits.require_size("values of a variable", count, limits.DECLARED_VALUES)
        return count


def declared_values(variable: Element, name: str, prefix: str) -> Labels:
    listing = variable.one("ValueEnum", "NumValues")
    with listing.placed():
        if listing.tag == "ValueEnum":
            return Labels(name, listing.words)
        return Labels(name, (f"{prefix}{number}" for number in range(value_count(variable))))


class Factor:
    """A <CondProb> or a <Func>. Later entries override earlier ones; what none gives is 0."""

    def __init__(self, element: Element, domains: Mapping[str, Labels]) -> None:
        element.all("Var", "Parent", "Parameter")
        self.line = element.line
        self.name = " ".join(element.one("Var").words)
        self.parents = [word for word in element.one("Parent").words if word != "null"]
        self.is_distribution = element.tag == "CondProb"
        axes = self.parents + [self.name] * self.is_distribution
        with element.placed():
            for axis in axes:
                if axis not in domains:
                    raise unknown("variable", axis, domains)
            if len(set(axes)) < len(axes):
                raise InputError(f"a variable appears twice in {shown(' '.join(axes))}")
            parameter = element.one("Parameter")
            if parameter.attributes.get("type", "TBL").strip().upper() != "TBL":
                raise InputError("only tables (type TBL) are read, not decision diagrams")
        self.domains = [domains[axis] for axis in axes]
        self._instances, self._tables, self._first = list[str](), list[str](), list[int]()
        self._elements = parameter.all("Entry")
        for entry in self._elements:
            self._first.append(len(self._tables))
            self._collect(entry)
        self.table = Entries(self.name, dict(zip(axes, self.domains, strict=True)), self._line)
        self._enter()

    def _collect(self, entry: Element) -> None:
        if entry.run:
            found = _PARTS.split(entry.run)
            self._instances += found[1::3]
            self._tables += found[2::3]
        else:
            entry.all("Instance", *_TABLES)
            self._instances.append("".join(entry.one("Instance").text))
            self._tables.append("".join(entry.one(*_TABLES).text))

    def _line(self, rank: int, *, of_instance: bool = False) -> int:
        if rank == NO_RULE:
            return self.line
        at = bisect_right(self._first, rank) - 1
        if not (entry := self._elements[at]).run:
            return (entry.one("Instance") if of_instance else entry.one(*_TABLES)).line
        tags = 6 * (rank - self._first[at]) + (2 if of_instance else 4)
        return entry.line + "".join(entry.run.split("<", tags)[:tags]).count("\n")

    def _place(self, rank: int) -> str:
        return (
            f"line {self._line(rank)} (instance {shown(' '.join(self._instances[rank].split()))})"
        )

    def _places(self) -> tuple[Indices, Flags]:
        """By entry and axis: the position or ANY, and whether the table runs through the axis."""
        width, count = len(self.domains) + 1, len(self._instances)
        tokens = " \0 ".join([*self._instances, ""]).split()
        if len(tokens) != count * width or set(tokens[width - 1 :: width]) - {"\0"}:
            for rank, words in enumerate(map(str.split, self._instances)):
                if len(words) != width - 1:
                    raise InputError(
                        f"line {self._line(rank, of_instance=True)}: expected a value for each of"
                        f" {' '.join(each.kind for each in self.domains)}, found {shown(words)}"
                    )
        places, is_spread = np.full((count, width - 1), ANY), np.zeros((count, width - 1), bool)
        for axis, domain in enumerate(self.domains):
            number = numbering()
            codes = looked_up(["*", "-", *tokens[axis::width]], number)[2:]

            def place(at: int, codes: Indices = codes) -> str:
                return f"line {self._line(int((codes == at + 2).argmax()), of_instance=True)}"

            places[:, axis] = np.append([ANY, ANY], domain.positions([*number][2:], place))[codes]
            is_spread[:, axis] = codes == 1
        return places, is_spread

    def _numbers(self, words: list[str], place: Place) -> Rationals:
        numbers = Rationals.read(words, place)
        return numbers.as_probabilities(place) if self.is_distribution else numbers

    def _enter(self) -> None:
        places, is_spread = self._places()
        number = numbering()
        codes = looked_up(self._tables, number)
        is_number = np.array(
            [len(each.split()) == 1 and not each.strip().isalpha() for each in number], bool
        )
        is_cell = is_number[codes] & ~is_spread.any(axis=1)
        cells = np.flatnonzero(is_cell)
        used, position = numbered(codes[cells], len(number))
        words = [text.strip() for text in map([*number].__getitem__, used.tolist())]
        numbers = self._numbers(words, lambda at: self._place(cells[(position == at).argmax()]))
        self.table.set(cells, places[cells], numbers[position])
        for rank in np.flatnonzero(~is_cell).tolist():
            self._fill(rank, places[rank].tolist(), np.flatnonzero(is_spread[rank]).tolist())

    def _fill(self, rank: int, place: list[int], spread: list[int]) -> None:
        words, shape = self._tables[rank].split(), [len(self.domains[axis]) for axis in spread]
        keyword = words[0].lower() if len(words) == 1 and self.is_distribution else ""
        if keyword == "uniform":
            self.table.set_all(rank, place, (1, len(self.domains[-1])))
        elif keyword == "identity":
            if spread[-1:] != [len(place) - 1] or prod(shape) != shape[-1] ** 2:
                raise InputError(
                    f"{self._place(rank)}: 'identity' needs two '-' for variables of the same size"
                )
            self.table.set_identity(rank, place, spread[:-1])
        elif len(numbers := self._numbers(words, lambda _: self._place(rank))) != prod(shape):
            raise InputError(
                f"{self._place(rank)}: expected {prod(shape)} number(s), found {len(words)}"
            )
        else:
            self.table.set_block(rank, place, spread, numbers)
