"""Read and write a model in the format that its file name says."""

import gc
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple, Unpack

from verilmdp.io.files import FilePath, write_together
from verilmdp.io.models.cassandra_reader import read_cassandra
from verilmdp.io.models.cassandra_writer import model_as_cassandra
from verilmdp.io.models.json_reader import read_json
from verilmdp.io.models.json_writer import model_as_json
from verilmdp.io.models.pomdpx_reader import read_pomdpx
from verilmdp.io.models.pomdpx_writer import Clock, model_as_pomdpx
from verilmdp.io.models.start_file import read_start
from verilmdp.io.models.storm_reader import read_storm
from verilmdp.io.models.storm_writers import model_as_drn, model_as_prism
from verilmdp.io.models.table_reader import read_table, unfinished_mark
from verilmdp.io.models.table_writer import TABLES, model_as_tables
from verilmdp.io.models.unfolding import Export
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.tables.grids import Source
from verilmdp.io.tables.sources import TableKeywords, Tables
from verilmdp.model.errors import InputError, located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer, Number, probability
from verilmdp.model.options import (
    GOAL_KEYS,
    Options,
    PrismOptions,
    Start,
    TableOptions,
    parse_options,
    parse_prism_options,
    parse_table_options,
)

STORM = (".prism", ".pm", ".nm", ".drn")
SIDE_KINDS = {"initial": Kind.START, "parameters": Kind.PARAMETERS}


class Reading(TableKeywords, total=False):
    """The options of `read_model`."""

    horizon: int | float | str | None
    discount: Number | None
    rewards: str | None
    initial: Source | Mapping[str, Number] | None
    normalize: bool
    reach: object
    avoid: object
    until: object
    minimize: bool | None
    hidden: Mapping[str, object] | None
    const: Mapping[str, object] | None
    reward_model: str | None


class Written(NamedTuple):
    files: list[Path]
    notes: list[str]
    """How the files state what their format has no words for."""


def read_model(
    path: Source,
    *,
    horizon: int | float | str | None = None,
    discount: Number | None = None,
    rewards: str | None = None,
    initial: Source | Mapping[str, Number] | None = None,
    normalize: bool = False,
    sheet: str | Iterable[str] | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: str | Iterable[str] | None = None,
    reach: object = None,
    avoid: object = None,
    until: object = None,
    minimize: bool | None = None,
    hidden: Mapping[str, object] | None = None,
    const: Mapping[str, object] | None = None,
    reward_model: str | None = None,
) -> LMDP:
    """Read a .json, .csv, .xlsx, .pomdpx, .pomdp, .prism or .drn file, or a pandas or Polars frame.

    Each option replaces the file's own setting.

    Args:
        horizon: the number of actions, or "inf".
        rewards: "observed" or "hidden".
        initial: a table of states and probabilities, the same as a mapping, or "uniform".
        normalize: divide each distribution by its sum, however far that is from 1.
        sheet: the sheet of a workbook to read, or several.
        columns: role -> heading, for a table whose headings are not the usual ones.
        ignore: the headings of columns to leave out.
        reach: ask for the probability of reaching this label or state; "!" negates it.
        avoid: with `reach`, a label or state that must not come first.
        until: ask for the total reward until this label or state.
        minimize: ask for the least total or probability, instead of the most.
        hidden: for PRISM, each constant that is drawn uniformly, with "LO..HI" or its values.
        const: for PRISM, each constant that is fixed, with its value.
        reward_model: for PRISM and DRN, the rewards that count, if there are several kinds.
    """
    reading = Reading(
        horizon=horizon, discount=discount, rewards=rewards, initial=initial, normalize=normalize
    )
    reading |= Reading(sheet=sheet, columns=columns, ignore=ignore)
    reading |= Reading(reach=reach, avoid=avoid, until=until, minimize=minimize)
    reading |= Reading(hidden=hidden, const=const, reward_model=reward_model)
    model = read_model_over(path, reading, Options(), Options())
    table_options(reading).require_applied(model.options.table)
    return model


def table_options(reading: Reading) -> TableOptions:
    return parse_table_options(reading.get("sheet"), reading.get("columns"), reading.get("ignore"))


def read_model_as_solved(path: FilePath, options: Options, beside: Options) -> LMDP:
    """Read a model with the options that a certificate recorded."""
    return read_model_over(path, {}, options, beside)


def read_model_over(source: Source, reading: Reading, earlier: Options, beside: Options) -> LMDP:
    """`earlier` fills what `reading` leaves open, and `beside` what a table's own files do."""
    initial, normalize = reading.get("initial"), reading.get("normalize") or earlier.normalize
    normalizer = Normalizer(normalize)
    tables = Tables(table_options(reading).over(earlier.table))
    start: Start | None = None
    if isinstance(initial, str) and initial.casefold() == "uniform":
        initial, start = None, "uniform"
    elif isinstance(initial, Mapping):
        with located("initial"):
            probabilities = list(map(probability, initial.values()))
        shares = normalizer.fractions(probabilities, lambda: "initial")
        start = dict(zip(map(str, initial), shares, strict=True))
    elif initial is not None:
        start = read_start(initial, tables, normalizer)
    given = reading.get("horizon"), reading.get("discount"), reading.get("rewards")
    asked = parse_options(*given, start, normalize, **{key: reading.get(key) for key in GOAL_KEYS})
    prism = parse_prism_options(*map(reading.get, PrismOptions._fields))
    options = replace(asked, prism=prism).over(earlier)
    if not _is_for_storm(source):
        if prism != PrismOptions():
            raise InputError(
                "`hidden`, `const` and `reward_model` are only for PRISM and DRN files"
            )
        options = replace(options, prism=prism)
    name = source if isinstance(source, str | PathLike) else "the frame"
    with located(name), _without_collections():
        model = _read(source, options, beside, tables, normalizer)
    normalizer.report(name)
    files = (Path(file).resolve() for file in (source, initial) if isinstance(file, str | PathLike))
    options = replace(options, table=tables.applied)
    return replace(model, options=options, sources=(*files, *model.sources))


@contextmanager
def _without_collections() -> Iterator[None]:
    """A reader makes millions of objects and no garbage; searching them doubles its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _is_for_storm(source: Source) -> bool:
    return isinstance(source, str | PathLike) and Path(source).suffix.casefold() in STORM


def _read(
    source: Source, options: Options, beside: Options, tables: Tables, normalizer: Normalizer
) -> LMDP:
    if not isinstance(source, str | PathLike) or Path(source).suffix.casefold() in TABLES:
        return read_table(source, options, beside, tables, normalizer)
    match Path(source).suffix.casefold():
        case ".json":
            return read_json(source, options, normalizer)
        case ".pomdpx" | ".xml":
            return read_pomdpx(source, options, normalizer)
        case ".pomdp":
            return read_cassandra(source, options, normalizer)
        case suffix if suffix in STORM:
            return read_storm(source, options, normalizer)
    raise InputError(
        "a model's file name must end in .json, .csv, .xlsx, .pomdpx, .pomdp, .prism or .drn"
    )


def write_model(model: LMDP | Source, path: FilePath, *, clock: Clock = "observed") -> Written:
    """Write .json, which is exact, or .csv, .pomdpx, .pomdp, .prism or .drn, with the same optimum.

    In POMDPX, `clock` says whether the step is part of the observed or the hidden variable.
    """
    model = as_model(model)
    require_writable(path, Kind.MODEL)
    target = Path(path)
    with located(path):
        is_asked = model.criterion.minimize or model.criterion.must_end
        if is_asked and target.suffix.casefold() not in (".json", *STORM):
            raise InputError("only .json, .prism and .drn can say `minimize` or `until`")
        if target.suffix.casefold() == ".csv":
            texts, notes = model_as_tables(model, target)
        else:
            text, notes = _export(model, target.suffix.casefold(), clock)
            texts = {target: text}
    changed: dict[FilePath, list[bytes]] = {
        file: [text.encode()]
        for file, text in texts.items()
        if file == target or not file.is_file() or file.read_bytes() != text.encode()
    }
    for file in changed.keys() - {target}:
        require_writable(file, SIDE_KINDS[Path(file).stem.rpartition(".")[2]], model.sources)
    mark = unfinished_mark(target)
    write_together(changed, mark if len(changed) > 1 or os.path.lexists(mark) else None)
    return Written([*reversed(texts)], notes)


def _export(model: LMDP, suffix: str, clock: Clock) -> Export:
    match suffix:
        case ".json":
            return Export(model_as_json(model), [])
        case ".pomdpx":
            return model_as_pomdpx(model, clock)
        case ".pomdp":
            return model_as_cassandra(model)
        case ".prism" | ".pm" | ".nm":
            return model_as_prism(model)
        case ".drn":
            return model_as_drn(model)
    raise InputError("the file name must end in .json, .csv, .pomdpx, .pomdp, .prism or .drn")


def convert(source: Source, out: FilePath, **reading: Unpack[Reading]) -> Written:
    """Read a model with the options of `read_model`, and write it as `write_model` does."""
    model = read_model(source, **reading)
    require_writable(out, Kind.MODEL, model.sources)
    return write_model(model, out)


def as_model(model: LMDP | Source) -> LMDP:
    return model if isinstance(model, LMDP) else read_model(model)
