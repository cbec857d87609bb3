"""Typed access to parsed JSON, with messages that say what was expected."""

import json
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import orjson

from verilmdp.io.files import FilePath, decoded, read_bytes
from verilmdp.io.nesting import require_shallow_json
from verilmdp.model.errors import InputError, shown, unknown


def read_document(path: FilePath) -> Any:
    """A JSON file that a person may have written.

    Numbers stay text: as numbers they are read exactly, and as labels they are names.
    """
    return parsed(read_bytes(path), _with_numbers_as_text)


def _with_doubles(content: bytes) -> Any:
    return orjson.loads(content.removeprefix(BOM_UTF8))


def parsed(content: bytes, loads: Callable[[bytes], Any] = _with_doubles) -> Any:
    """All JSON is read through this."""
    require_shallow_json(content)
    try:
        return loads(content)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}"
        ) from None


def _with_numbers_as_text(content: bytes) -> Any:
    as_text: dict[str, Any] = dict.fromkeys(("parse_float", "parse_int", "parse_constant"), str)
    return json.loads(decoded(content), object_pairs_hook=_without_repeats, **as_text)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise InputError(f"the key {shown(key)} appears twice in the object {shown(fields)}")
    return fields


def as_object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"expected an object {{...}}, found {shown(value)}")
    return value


def as_list(value: object) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"expected a list [...], found {shown(value)}")
    return value


def as_label(value: object) -> str:
    if not isinstance(value, str):
        raise InputError(f"expected a label, found {shown(value)}")
    return value


def as_flag(value: object) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, found {shown(value)}")
    return value


def with_keys(
    value: object, required: Collection[str], optional: Collection[str] = ()
) -> dict[str, Any]:
    """`value` as an object that has all `required` keys, and no others but `optional` ones."""
    fields = as_object(value)
    for key in fields:
        if key not in required and key not in optional:
            raise unknown("key", key, [*required, *optional])
    for key in required:
        if key not in fields:
            raise InputError(f"the key {key!r} is missing")
    return fields


def require_format(value: object, *accepted: str) -> str:
    found = as_object(value).get("format")
    if found not in accepted:
        expected = " or ".join(f'"{name}"' for name in accepted)
        raise InputError(f'expected "format": {expected}, found {shown(found)}')
    return str(found)
