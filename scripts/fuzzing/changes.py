"""Changes that keep a file's syntax, so that the fuzzer gets past the parser."""

import json
import math
import re
from collections.abc import Iterator
from copy import deepcopy
from random import Random
from typing import Any

_WHOLE = (-1, 0, 1, 2, 3, 4, 5, 10, 1000, 10**6, 10**9, 10**12, 2**40, 2**63 - 1, -(2**63), 2**64)
_FLOATS = (0.0, -0.0, 0.5, 1.0, -1.0, 5e-324, 1e-100, 1e-17, 1e100, 1e120, -1e120, 1.7e308)
_TEXTS = ("", " ", "0", "1", "-1", "1/2", "1/0", "1e-400", "1e99", "1e999999999", "inf", "nan")
_OTHERS: tuple[object, ...] = (None, True, False, [], {}, [[]], "\0", "\ud800", "9" * 400, "²")
_FACTORS = (1 + 1e-12, 1 - 1e-12, 1 + 1e-6, 1 - 1e-6, 1.01, 0.99, 2, 0.5, -1, 0)
_KEYS = ("horizon", "discount", "rewards", "initial", "normalize", "step", "tolerance", "weights")
# A changed number is the likeliest to leave a certificate that still passes.
_WEIGHTS = {float: 12, int: 3}
_WORD = re.compile(r"[\w.+/*-]+")

Slot = tuple[Any, Any]
"""A list or an object, and a position or a key in it."""


def mutated(content: bytes, random: Random) -> bytes:
    """One change, or a few: to the values of JSON, or to the words and lines of other text."""
    changes = random.choice((1, 1, 1, 2, 4))
    try:
        root = [json.loads(content)]
        for _ in range(changes):
            _change_value(root, random)
        return json.dumps(root[0]).encode()
    except ValueError, OverflowError, RecursionError:
        text = content.decode("latin-1")
        for _ in range(changes):
            text = _change_text(text, random)
        return text.encode("latin-1")


def _slots(owner: Any, path: str = "") -> Iterator[tuple[str, Slot]]:
    for key in range(len(owner)) if isinstance(owner, list) else owner:
        own = f"{path}/{key if isinstance(key, str) else ''}"
        yield own, (owner, key)
        if isinstance(owner[key], list | dict):
            yield from _slots(owner[key], own)


def _change_value(root: list[Any], random: Random) -> None:
    # A field is drawn first, so that a long array gets no more changes than a single number.
    fields: dict[str, list[Slot]] = {}
    for path, slot in _slots(root):
        fields.setdefault(path, []).append(slot)
    kinds = (type(owner[key]) for (owner, key), *_ in fields.values())
    (alike,) = random.choices(list(fields.values()), [_WEIGHTS.get(kind, 1) for kind in kinds])
    (owner, key), (other, at) = random.choice(alike), random.choice(alike)
    match random.randrange(12):
        case 0 if owner is not root:
            del owner[key]
        case 1 if isinstance(owner, list):
            owner.insert(key, deepcopy(owner[key]))
        case 1:
            names = [name for path in fields for name in path.split("/") if name]
            owner[random.choice([*names, *_KEYS])] = _any_value(fields, random)
        case 2:
            owner[key], other[at] = deepcopy(other[at]), deepcopy(owner[key])
        case 3:
            owner[key] = deepcopy(other[at])
        case 4:
            owner[key] = _any_value(fields, random)
        case 5 | 6:
            seed = random.random()
            for owner, key in alike:
                owner[key] = _near(owner[key], Random(seed))
        case _:
            owner[key] = _near(owner[key], random)


def _any_value(fields: dict[str, list[Slot]], random: Random) -> object:
    owner, key = random.choice(random.choice(list(fields.values())))
    return deepcopy(random.choice(random.choice([_WHOLE, _FLOATS, _TEXTS, _OTHERS, [owner[key]]])))


def _near(value: object, random: Random) -> object:
    match value:
        case bool():
            return not value
        case int():
            return random.choice([value + 1, value - 1, -value, random.choice(_WHOLE)])
        case float():
            scaled, shifted = value * random.choice(_FACTORS), value + random.gauss(0, 0.1)
            nudged = math.nextafter(value, random.choice([-math.inf, math.inf]))
            return random.choice([scaled, scaled, shifted, nudged, random.choice(_FLOATS)])
        case str():
            return _change_text(value, random)
        case list():
            return deepcopy(random.choice([value[:-1], value[1:], value[::-1], value * 2, []]))
    return random.choice(_WHOLE)


def _change_text(text: str, random: Random) -> str:
    lines, words = text.split("\n"), list(_WORD.finditer(text))
    if len(lines) > 1 and random.random() < 0.3:
        at = random.randrange(len(lines))
        lines[at : at + random.randrange(2)] = random.sample(lines, random.randrange(2))
        return "\n".join(lines)
    if not words:
        return random.choice(_TEXTS)
    word, other = random.choice(words), random.choice(words)[0]
    small = random.randint(-12, 12)
    edge = random.choice([*_WHOLE, *_TEXTS, "*", "-", "d", f"{small}/{random.randint(1, 12)}"])
    new = random.choice([other, f"{other} {word[0]}", f"-{word[0]}", small, edge, edge])
    return f"{text[: word.start()]}{new}{text[word.end() :]}"
