"""Moments as JSON: `verilmdp-moments/1`."""

import json
from collections.abc import Iterator

from verilmdp.io.files import FilePath, write_bytes
from verilmdp.io.json_values import as_label, as_list, read_document, require_format, with_keys
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.moments import Moments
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


def write_moments(moments: Moments, path: FilePath) -> None:
    """One moment to a line."""
    text = json.JSONEncoder(ensure_ascii=False).encode
    head = {"format": FORMAT, "outcomes": moments.outcomes, "items": moments.items}
    lines = (
        text({"of": pairs, "value": spelled(value), "tolerance": spelled(tolerance)})
        for pairs, value, tolerance in moments
    )
    body = f'{text(head)[:-1]}, "moments": [\n' + ",\n".join(lines) + "\n]}\n"
    write_bytes(path, body.encode())
