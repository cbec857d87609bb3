"""POMDPX syntax: the XML, its variables, and its factors as tables of exact numbers."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import partial
from itertools import product
from math import prod
from xml.parsers import expat

from verilmdp.io.models.entries import Entries, Weights, sparse_rows
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import ZERO, Normalizer, Ratio, probability, ratio

_TABLES = ("ProbTable", "ValueTable")


class Element:
    __slots__ = ("attributes", "children", "line", "tag", "text")

    def __init__(self, tag: str, line: int, attributes: dict[str, str]) -> None:
        self.tag, self.line, self.attributes = tag, line, attributes
        self.children: list[Element] = []
        self.text: list[str] = []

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
    open_elements = [Element("file", 1, {})]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if len(open_elements) > limits.NESTING:
            with located(f"line {parser.CurrentLineNumber}"):
                limits.require_size("levels of nesting", len(open_elements), limits.NESTING)
        element = Element(tag, parser.CurrentLineNumber, attributes)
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
            raise InputError(f"<NumValues> must be a whole number from 1, found {listing.words[0]}")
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
        self.is_law = element.tag == "CondProb"
        axes = self.parents + [self.name] * self.is_law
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
        self._table = Entries(self.name, self.domains, self.line)
        self._laws: dict[tuple[int, ...], Weights] = {}
        self._values: dict[tuple[int, ...], Ratio] = {}
        for entry in parameter.all("Entry"):
            self._enter(entry)

    def _enter(self, entry: Element) -> None:
        instance, table = entry.children if len(entry.children) == 2 else (entry, entry)
        if instance.tag != "Instance" or table.tag not in _TABLES:
            entry.all("Instance", *_TABLES)
            instance, table = entry.one("Instance"), entry.one(*_TABLES)
        tokens = instance.words
        try:
            if len(tokens) != len(self.domains):
                axes = " ".join(domain.kind for domain in self.domains)
                raise InputError(f"expected a value for each of {axes}, found {shown(tokens)}")
            pairs = zip(tokens, self.domains, strict=True)
            place = [None if token in ("*", "-") else own.position(token) for token, own in pairs]
        except InputError as error:
            raise error.at(f"line {instance.line}") from None
        # A reward has one column.
        place += [0] * (not self.is_law)
        try:
            self._fill(table.line, place, tokens, table.words)
        except InputError as error:
            raise error.at(f"line {table.line} (instance {shown(' '.join(tokens))})") from None

    def _fill(
        self, line: int, place: list[int | None], tokens: list[str], words: list[str]
    ) -> None:
        """The words run through the values of each '-', the last one fastest."""
        read = probability if self.is_law else ratio
        words = [words[0].lower()] if len(words) == 1 and words[0].isalpha() else words
        if words == ["uniform"] and self.is_law:
            self._table.set(line, place, (1, len(self.domains[-1])))
            return
        if "-" not in tokens and len(words) == 1 and words != ["identity"]:
            self._table.set(line, place, read(words[0]))
            return
        axes = [axis for axis, token in enumerate(tokens) if token == "-"]
        shape = [len(self.domains[axis]) for axis in axes]
        are_rows = self.is_law and tokens[-1] == "-"
        width = shape[-1] if are_rows else 1
        if words == ["identity"] and self.is_law:
            if not are_rows or prod(shape) != width * width:
                raise InputError("'identity' needs two '-' for variables of the same size")
            strides = [(axis, prod(shape[at + 1 : -1])) for at, axis in enumerate(axes[:-1])]
            self._table.set_row(line, place[:-1], lambda row: sum(row[a] * n for a, n in strides))
            return
        rows = sparse_rows(words, prod(shape) // width, width, read)
        indices = product(*map(range, shape[:-1] if are_rows else shape))
        for index, row in zip(indices, rows, strict=True):
            for axis, at in zip(axes, index, strict=False):
                place[axis] = at
            if are_rows:
                self._table.set_row(line, place[:-1], row)
            else:
                self._table.set(line, place, row.get(0, ZERO))

    def widths(self) -> tuple[int, int]:
        """At least so many values are possible in each row, and at least so many on average."""
        *heights, width = map(len, self.domains)
        filled = self._table.least_filled()
        return max(filled - width * (prod(heights) - 1), 1), max(filled // prod(heights), 1)

    def value(self, values: Mapping[str, int]) -> Ratio:
        index = tuple(map(values.__getitem__, self.parents))
        if index not in self._values:
            self._values[index] = self._table.number(index)
        return self._values[index]

    def law(self, values: Mapping[str, int], normalizer: Normalizer) -> Weights:
        """The variable's distribution, given its parents."""
        index = tuple(map(values.__getitem__, self.parents))
        if index not in self._laws:
            self._laws[index] = self._table.weights(index, normalizer)
        return self._laws[index]
