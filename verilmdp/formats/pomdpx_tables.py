"""POMDPX syntax: the XML, its variables, and its factors as tables of exact numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import product
from math import prod
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ONE, ZERO, Normalizer, Ratio, probability, ratio

NESTING = 32
VALUES = 1_000_000
PARENTS = 31


@dataclass
class Element:
    tag: str
    line: int
    attributes: dict[str, str]
    children: list[Element] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    @property
    def words(self) -> list[str]:
        return "".join(self.pieces).split()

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

    @contextmanager
    def placed(self) -> Iterator[None]:
        with located(f"line {self.line}"):
            yield


def parse_xml(content: bytes) -> Element:
    parser = expat.ParserCreate()
    parser.buffer_text = True
    open_elements = [Element("file", 1, {})]

    def start(tag: str, attributes: dict[str, str]) -> None:
        limits.require_size("levels of XML elements", len(open_elements), NESTING)
        element = Element(tag, parser.CurrentLineNumber, attributes)
        open_elements[-1].children.append(element)
        open_elements.append(element)

    def refuse_entity(name: str, *_: object) -> None:
        raise InputError(f"line {parser.CurrentLineNumber}: XML entities are not allowed")

    parser.StartElementHandler = start
    parser.EndElementHandler = lambda _: open_elements.pop()
    parser.CharacterDataHandler = lambda text: open_elements[-1].pieces.append(text)
    parser.EntityDeclHandler = refuse_entity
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
    except (LookupError, ValueError) as error:
        raise InputError(f"line 1: {error}") from None
    return open_elements[0].one("pomdpx")


def declared_values(variable: Element, name: str, prefix: str) -> Labels:
    variable.all("ValueEnum", "NumValues")
    listing = variable.one("ValueEnum", "NumValues")
    with listing.placed():
        if listing.tag == "ValueEnum":
            return Labels(name, listing.words)
        count, denominator = ratio(" ".join(listing.words))
        if denominator != 1 or count < 1:
            raise InputError(f"<NumValues> must be a whole number from 1, found {listing.words[0]}")
        limits.require_size("values of a variable", count, VALUES)
        return Labels(name, (f"{prefix}{number}" for number in range(count)))


class Factor:
    """A <CondProb> or a <Func>. Later entries override earlier ones; what none gives is 0."""

    def __init__(self, element: Element, domains: Mapping[str, Labels]) -> None:
        element.all("Var", "Parent", "Parameter")
        self.line = element.line
        self.name = " ".join(element.one("Var").words)
        self.parents = [word for word in element.one("Parent").words if word != "null"]
        self.is_law = element.tag == "CondProb"
        axes = self.parents + [self.name] * self.is_law
        with element.placed():
            for axis in axes:
                if axis not in domains:
                    raise unknown("variable", axis, domains)
            if len(set(axes)) < len(axes):
                raise InputError(f"a variable appears twice in {shown(' '.join(axes))}")
            self.domains = [domains[axis] for axis in axes]
            shape = [len(domain) for domain in self.domains]
            limits.require_size("parents", len(self.parents), PARENTS)
            limits.require_size("entries in a table", prod(shape), 4 * limits.TABLE_ENTRIES)
            parameter = element.one("Parameter")
            if parameter.attributes.get("type", "TBL").strip().upper() != "TBL":
                raise InputError("only tables (type TBL) are read, not decision diagrams")
        # Entries index a list of the distinct numbers; untouched pages of zeros take no memory.
        self._codes: dict[Ratio, int] = {ZERO: 0, ONE: 1}
        self._table = np.zeros(shape, dtype=np.int32)
        for entry in parameter.all("Entry"):
            self._enter(entry)
        self._numbers = list(self._codes)
        self._rows: dict[tuple[int, ...], list[tuple[int, int]]] = {}

    def _enter(self, entry: Element) -> None:
        entry.all("Instance", "ProbTable", "ValueTable")
        instance, table = entry.one("Instance"), entry.one("ProbTable", "ValueTable")
        tokens, words = instance.words, table.words
        with instance.placed():
            if len(tokens) != len(self.domains):
                axes = " ".join(domain.kind for domain in self.domains)
                raise InputError(f"expected a value for each of {axes}, found {shown(tokens)}")
            pairs = list(zip(tokens, self.domains, strict=True))
            index = tuple(slice(None) if t in ("*", "-") else d.position(t) for t, d in pairs)
        shape = [len(d) if t == "-" else 1 for t, d in pairs if t in ("*", "-")]
        with located(f"line {table.line} (instance {shown(' '.join(tokens))})"):
            self._table[index] = self._block(words, shape)

    def _block(self, words: list[str], shape: list[int]) -> NDArray[np.int32]:
        if words == ["uniform"] and self.is_law:
            return np.array(self._code((1, len(self.domains[-1]))), dtype=np.int32)
        if words == ["identity"] and self.is_law:
            side = len(self.domains[-1])
            if prod(shape) != side * side:
                raise InputError("'identity' needs two '-' for variables of the same size")
            return np.eye(side, dtype=np.int32).reshape(shape)
        if len(words) != prod(shape):
            raise InputError(f"expected {prod(shape)} number(s), found {len(words)}")
        read = probability if self.is_law else ratio
        return np.array([self._code(read(word)) for word in words], dtype=np.int32).reshape(shape)

    def _code(self, number: Ratio) -> int:
        return self._codes.setdefault(number, len(self._codes))

    def value(self, values: Mapping[str, int]) -> Ratio:
        return self._numbers[int(self._table[tuple([values[name] for name in self.parents])])]

    def row(self, values: Mapping[str, int], normalizer: Normalizer) -> list[tuple[int, int]]:
        """Each value of the variable that is possible given its parents, with its weight."""
        index = tuple([values[name] for name in self.parents])
        if index not in self._rows:

            def place() -> str:
                given = (domain.named(at) for domain, at in zip(self.domains, index, strict=False))
                return f"line {self.line} ({', '.join([self.name, *given])})"

            codes = self._table[index]
            possible = np.flatnonzero(codes)
            chances = [self._numbers[code] for code in codes[possible].tolist()]
            weights = normalizer.weights(chances, place)
            self._rows[index] = list(zip(possible.tolist(), weights, strict=True))
        return self._rows[index]


def combinations(domains: list[Labels]) -> list[tuple[int, ...]]:
    limits.require_size("joint values of variables", prod(map(len, domains)), VALUES)
    return list(product(*(range(len(domain)) for domain in domains)))
