"""Read and write a model in the format that its file name says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from verilmdp.formats.files import FilePath, write_bytes
from verilmdp.formats.json_reader import read_json
from verilmdp.formats.json_writer import model_as_json
from verilmdp.formats.pomdpx_reader import read_pomdpx
from verilmdp.formats.pomdpx_writer import Clock, model_as_pomdpx
from verilmdp.formats.start_file import read_start
from verilmdp.formats.table_reader import read_table
from verilmdp.model.errors import InputError, located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer, Number, probability
from verilmdp.model.options import Options, parse_options


def read_model(
    path: FilePath,
    *,
    horizon: int | float | str | None = None,
    discount: Number | None = None,
    rewards: str | None = None,
    initial: FilePath | Mapping[str, Number] | None = None,
    normalize: bool = False,
) -> LMDP:
    """Read a .json, .csv or .pomdpx model. Each option replaces the file's own setting.

    Args:
        horizon: the number of actions, or "inf".
        rewards: "observed" or "hidden".
        initial: a table of states and probabilities, or the same as a mapping.
        normalize: divide each distribution by its sum, however far that is from 1.
    """
    normalizer = Normalizer(normalize)
    start: dict[str, Fraction] | None = None
    if isinstance(initial, Mapping):
        with located("initial"):
            chances = [probability(chance) for chance in initial.values()]
        shares = normalizer.fractions(chances, lambda: "initial")
        start = dict(zip(map(str, initial), shares, strict=True))
    elif initial is not None:
        start = read_start(initial, normalizer)
    options = parse_options(horizon, discount, rewards, start, normalize)
    model = _read(path, options, Options(), normalizer)
    if initial is None or isinstance(initial, Mapping):
        return model
    return replace(model, sources=(*model.sources, Path(initial).resolve()))


def read_model_as_solved(path: FilePath, options: Options, beside: Options) -> LMDP:
    """Read a model with the options that a certificate recorded."""
    return _read(path, options, beside, Normalizer(options.normalize))


def _read(path: FilePath, options: Options, beside: Options, normalizer: Normalizer) -> LMDP:
    with located(path):
        match Path(path).suffix.casefold():
            case ".json":
                model = read_json(path, options, normalizer)
            case ".csv" | ".tsv" | ".txt":
                model = read_table(path, options, beside, normalizer)
            case ".pomdpx" | ".xml":
                model = read_pomdpx(path, options, normalizer)
            case _:
                raise InputError("a model's file name must end in .json, .csv or .pomdpx")
    normalizer.report(path)
    return replace(model, options=options, sources=(Path(path).resolve(), *model.sources))


def write_model(model: LMDP, path: FilePath, *, clock: Clock = "observed") -> None:
    """Write a .json file, which is exact, or a .pomdpx file, which has the same optimum.

    In POMDPX, `clock` says whether the step is part of the observed or the hidden variable.
    """
    with located(path):
        match Path(path).suffix.casefold():
            case ".json":
                text = model_as_json(model)
            case ".pomdpx":
                text = model_as_pomdpx(model, clock)
            case _:
                raise InputError("the file name must end in .json or .pomdpx")
    write_bytes(path, text.encode())
