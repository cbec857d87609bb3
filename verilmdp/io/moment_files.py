"""Moments as JSON: `verilmdp-moments/1`."""

import json
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.json_values import as_label, as_list, read_document, require_format, with_keys
from verilmdp.io.text import by_row, joined, texts
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import offsets
from verilmdp.model.moments import NO_ITEM_OUTCOME, Moments
from verilmdp.model.numbers import spelled

FORMAT = "verilmdp-moments/1"


def read_moments(path: FilePath) -> Moments:
    """Read a `verilmdp-moments/1` file."""
    with located(path):
        document = read_document(path)
        require_format(document, FORMAT)
        with_keys(document, ("format", "outcomes", "moments"), ("items",))
        lists = {}
        for key in ("outcomes", "items"):
            with located(key):
                lists[key] = list(map(as_label, as_list(document.get(key, []))))
        with located("moments"):
            entries = as_list(document["moments"])
        return Moments.of(_moments(entries), lists["outcomes"], lists["items"] or None)


def _moments(entries: list[object]) -> Iterator[tuple[object, object, object]]:
    for number, entry in enumerate(entries, 1):
        try:
            fields = with_keys(entry, ("of", "value"), ("tolerance",))
            for pair in as_list(fields["of"]):
                match pair:
                    case [str(), str()]:
                        continue
                raise InputError(f'expected a pair such as ["x", "1"], found {shown(pair)}')
        except InputError as error:
            raise error.at(f"moment {number}") from None
        yield fields["of"], fields["value"], fields.get("tolerance", 0)


def write_moments(moments: Moments | FilePath, path: FilePath) -> None:
    """One moment to a line."""
    moments = as_moments(moments)
    text = json.JSONEncoder(ensure_ascii=False).encode
    head = {"format": FORMAT, "outcomes": moments.outcomes, "items": moments.items}
    pairs = [text([item, outcome]) for item in moments.items for outcome in moments.outcomes]
    first, letters = offsets(moments.degrees), moments.letters[moments.letters != NO_ITEM_OUTCOME]
    spell = cache(lambda above, below: spelled(Fraction(above, below)))
    values, tolerances = (
        texts(map(spell, *each, strict=True)) for each in (moments.values, moments.tolerances)
    )
    monomials = by_row(first, ", ", texts(pairs)[letters])
    lines = joined(
        '{"of": [', monomials, '], "value": "', values, '", "tolerance": "', tolerances, '"},\n'
    )
    body = f'{text(head)[:-1]}, "moments": [\n{lines[:-2]}\n]}}\n'
    write_bytes(path, body.encode())


def as_moments(moments: Moments | FilePath) -> Moments:
    return moments if isinstance(moments, Moments) else read_moments(moments)
