"""Refuse deep nesting in JSON and TOML before a parser, or a message, recurses into it."""

import re

import numpy as np

from verilmdp.model import limits
from verilmdp.model.errors import located

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_IDLE = bytes(set(range(256)) - set(b'[{]}"'))
# A string may lack its end, or each later quote would start another search to the end of the file.
_JSON_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[][{}]', re.DOTALL)
_TOML_TOKEN = re.compile(
    rb'"""(?:[^"\\]++|\\.|"(?!""))*+"{0,5}|"(?:[^"\\\n]++|\\.)*+"?'
    rb"|'''(?:[^']++|'(?!''))*+'{0,5}|'[^'\n]*+'?"
    rb"|#[^\n]*+|[][{}.,=\n]|\w++",
    re.DOTALL,
)


def require_shallow_json(content: bytes) -> None:
    plain = content.replace(b"\\\\", b"").replace(b'\\"', b"") if b"\\" in content else content
    steps = re.sub(rb'"[^"]*+"?', b"", plain.translate(_STEPS, _IDLE).replace(b'""', b""))
    # A depth that overflows has passed the limit on its way.
    if np.frombuffer(steps, np.int8).cumsum(dtype=np.int8).max(initial=0) > limits.NESTING:
        _scan(content, _JSON_TOKEN)


def require_shallow_toml(content: bytes) -> None:
    """Each dot in a key is a level. A long word is refused too, as it may be a number."""
    _scan(content, _TOML_TOKEN)


def _scan(content: bytes, tokens: re.Pattern[bytes]) -> None:
    brackets = dots = 0
    for match in tokens.finditer(content):
        token = match[0]
        brackets += (token in b"[{") - (token in b"]}")
        dots = 0 if token in b",=\n" else dots + (token == b".")
        length = 0 if token[0] in b"\"'#" else len(token)
        if brackets + dots > limits.NESTING or length > limits.NUMBER_CHARACTERS:
            line = content.count(b"\n", 0, match.start()) + 1
            with located(f"line {line}"):
                limits.require_size("levels of nesting", brackets + dots, limits.NESTING)
                limits.require_size("characters in a word", length, limits.NUMBER_CHARACTERS)
