"""Refuse an output's path before the work is done, if writing there would fail or lose a file."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

from verilmdp.io.files import FilePath, read_bytes, require_unprotected, writing
from verilmdp.model.errors import InputError


class Kind(StrEnum):
    """An output replaces only a file of its own kind."""

    MODEL = "a model"
    START = "a table of start states"
    PARAMETERS = "a table of parameters"
    PLAN = "a plan's certificate"
    POLICY = "a policy"
    SAT = "a formula's certificate"
    DRAT = "a SAT solver's proof"
    DISTANCE = "a distance's certificate"
    MATCH = "a certificate about moments"
    MOMENTS = "a file of moments"
    CATALOGUE = "a catalogue's index"
    RESULTS = "a sweep's results"
    LISTING = "a listing of `make`"
    LOG = "a log of simulated episodes"
    POSTERIORS = "a table of posteriors"
    MARKOV_TABLE = "a Markov policy's table"
    WEIGHTS_TABLE = "a table of actions by weights"
    POLICY_TABLE = "a policy graph's table"
    GRAPH = "a policy graph for Graphviz"
    REPORT = "a report"
    IMAGE = "a plot"
    ENCODING = "an encoding for a solver"


_HEAD_BYTES = 1 << 16
_FORMAT = re.compile(rb'"format"\s*:\s*"verilmdp-(\w+)/')
# How each kind of file begins. The first that fits counts.
_BEGINNINGS = {
    Kind.REPORT: rb'<!DOCTYPE html>.*class="verilmdp"',
    Kind.IMAGE: rb"\x89PNG|%PDF|<\?xml[^>]*>\s*(<!DOCTYPE svg|<svg)",
    Kind.GRAPH: rb"digraph policy \{",
    Kind.ENCODING: rb"NAME .*?\nROWS\n|(name: [^\n]*\n)?variables \{",
    Kind.DRAT: rb"(d )?(-?[1-9][0-9]* )*0\n",
    Kind.LOG: rb"episode,step,state,action,(reward,)?next_state\r?\n",
    Kind.POSTERIORS: rb"episode,context,context ",
    Kind.POLICY_TABLE: rb"node,(step,)?state,action,start,",
    Kind.WEIGHTS_TABLE: rb'(step,)?state,"?weight of ',
    Kind.START: rb"(?i)(id)?state\W+prob",
    Kind.PARAMETERS: rb"(?i)(parameter|name)\W+value",
    Kind.MODEL: rb"(?i:(?=[^\n]*action)(?=[^\n]*prob))|(//|#) A latent MDP written by"
    rb"|.*?(<pomdpx\b|\bdiscount\s*:.*\bstates\s*:)",
    Kind.MARKOV_TABLE: rb"step,(?![^\n]*\bstate\b)",
}


def kind_of(path: Path) -> Kind | None:
    with path.open("rb") as file:
        head = file.read(_HEAD_BYTES).removeprefix(b"\xef\xbb\xbf").lstrip()
    if head.startswith(b"{"):
        if named := _FORMAT.search(head) or _FORMAT.search(read_bytes(path)):
            return Kind.__members__.get(named[1].decode().upper())
        return Kind.LISTING if head.startswith((b'{"codes": ', b'{"members": ')) else None
    return next(
        (kind for kind, each in _BEGINNINGS.items() if re.match(each, head, re.DOTALL)), None
    )


def require_writable(path: FilePath, kind: Kind | None, inputs: Collection[Path] = ()) -> None:
    """With no `kind`, the caller knows that a file that is there may be replaced."""
    target, real = Path(path), Path(os.path.realpath(path))
    if real in inputs:
        raise InputError(f"{path}: an input was read from this file; choose another to write")
    with writing(path):
        # Unlike `exists`, this reports a loop of links.
        with suppress(FileNotFoundError, NotADirectoryError):
            target.stat()
        if target.is_dir():
            raise InputError(f"{path}: cannot write it: it is a folder")
        if target.exists() and not target.is_file():
            return
        if not (real.parent.is_dir() and os.access(real.parent, os.W_OK)):
            raise InputError(f"{path}: cannot write it: its folder is missing or read-only")
        require_unprotected(target)
        if (
            kind
            and target.exists()
            and target.stat().st_size
            and (existing := kind_of(target)) != kind
        ):
            raise InputError(
                f"{path}: this is {existing or 'another kind of file'}, not {kind}, so it is not"
                " replaced; remove it, or choose another name"
            )
