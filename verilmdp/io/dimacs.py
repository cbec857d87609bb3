"""DIMACS CNF as it really occurs: compressed, with SATLIB's trailer, in any layout."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

from verilmdp.io.files import FilePath, read_bytes, room_to_unpack, write_bytes
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.formula import Clause, Formula

_OPENERS: dict[str, Callable[[IO[bytes]], io.BufferedIOBase | IO[bytes]]] = {
    ".xz": lzma.open,
    ".lzma": lzma.open,
    ".gz": gzip.open,
    ".bz2": bz2.open,
}
_HEADER = re.compile(r"p\s+cnf\s+([0-9]{1,18})\s+([0-9]{1,18})", re.IGNORECASE)
_LITERAL = re.compile(r"[+-]?[0-9]{1,18}")
# Past so many clauses too many, their exact number is not worth the wait.
_SURPLUS = 100_000


def read_dimacs(path: FilePath) -> Formula:
    """Read a CNF formula, plain or compressed."""
    with located(path):
        content = read_bytes(path, limits.FORMULA_BYTES)
        if opener := _OPENERS.get(Path(path).suffix.casefold()):
            room = room_to_unpack(len(content), limits.FORMULA_BYTES)
            try:
                content = opener(io.BytesIO(content)).read(room + 1)
            except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
                raise InputError(f"cannot decompress it: {error}") from None
            if len(content) > room:
                raise InputError(f"too large: it unpacks to more than its limit of {room:,} bytes")
        # Only comments can hold anything but ASCII.
        return _parse(content.decode("utf-8-sig", "replace"))


def _parse(text: str) -> Formula:
    variables = declared = header_line = clause_line = 0
    clauses: list[Clause] = []
    literals: list[int] = []
    for number, raw in enumerate(io.StringIO(text, newline=None), 1):
        line = raw.strip()
        if line.startswith("%"):
            break
        if not line or line[0] in "cC":
            continue
        if not header_line:
            if not (header := _HEADER.fullmatch(line)):
                raise InputError(
                    f"line {number}: expected 'p cnf VARIABLES CLAUSES', found {shown(line)}"
                )
            variables, declared, header_line = int(header[1]), int(header[2]), number
            with located(f"line {number}"):
                limits.require_size("variables", variables, limits.VARIABLES)
            continue
        for word in line.split():
            if not _LITERAL.fullmatch(word):
                raise InputError(f"line {number}: expected a literal, found {shown(word)}")
            if abs(literal := int(word)) > variables:
                raise InputError(
                    f"line {number}: the literal is {literal},"
                    f" but the header has {variables} variables"
                )
            if literal:
                literals.append(literal)
                clause_line = number
            else:
                clauses.append(tuple(literals))
                literals.clear()
                if len(clauses) > declared + _SURPLUS:
                    raise InputError(
                        f"line {header_line}: the header has {declared} clauses,"
                        f" but by line {number} the file has {len(clauses)}"
                    )
    if not header_line:
        raise InputError("there is no header 'p cnf VARIABLES CLAUSES'")
    if len(clauses) != declared or literals:
        unclosed = f"; the one on line {clause_line} has no closing 0" * bool(literals)
        raise InputError(
            f"line {header_line}: the header has {declared} clauses,"
            f" but the file has {len(clauses)}{unclosed}"
        )
    return Formula(variables, tuple(clauses))


def write_dimacs(formula: Formula | FilePath, path: FilePath) -> None:
    """Store a formula as DIMACS CNF."""
    formula = as_formula(formula)
    lines = [f"p cnf {formula.variables} {len(formula.clauses)}\n"]
    lines += [" ".join(map(str, (*clause, 0))) + "\n" for clause in formula.clauses]
    write_bytes(path, "".join(lines).encode())


def as_formula(formula: Formula | FilePath) -> Formula:
    return formula if isinstance(formula, Formula) else read_dimacs(formula)
