"""A folder of instances, with its index if it has one. docs/catalogue.md specifies both."""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from verilmdp.io.files import FilePath, read_bytes, write_bytes
from verilmdp.io.json_values import (
    as_flag,
    as_label,
    as_list,
    as_object,
    parsed,
    read_document,
    require_format,
    with_keys,
)
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.numbers import ratio
from verilmdp.testing.instance import FITS, OPTIONS, Instance, Kind, Span
from verilmdp.testing.listed_answers import ANSWERS, listed_answers

FORMAT = "verilmdp-catalogue/1"
INDEX = "catalogue.json"
CERTIFICATES = "certificates"

_FORMULA = re.compile(r"\.(cnf|dimacs)(\.(xz|gz|bz2))?$", re.IGNORECASE)
_JSON_FORMAT = re.compile(rb'"format"\s*:\s*"verilmdp-(\w+)/')
_JSON_KINDS: dict[bytes, Kind] = {b"model": "model", b"moments": "moments"}
_COMPANIONS = ("initial.csv", "parameters.csv", *ANSWERS)

log = logging.getLogger(__name__)


def bundled_folder() -> Path:
    """A wheel has the folder inside the package, and a clone has it beside."""
    package = Path(__file__).resolve().parent.parent
    inside = package / "instances"
    return inside if inside.is_dir() else package.parent / "instances"


def catalogue_instance(name: str, folder: FilePath | None = None) -> Instance:
    """The instance of this name, such as "cases/two-drugs"."""
    instances = {instance.name: instance for instance in read_catalogue(folder)}
    if name not in instances:
        raise unknown("instance", name, instances)
    return instances[name]


def read_catalogue(
    folder: FilePath | None = None,
    *,
    kind: str | None = None,
    finite: bool = False,
    only: str = "*",
    ignore: Collection[str] = (),
    options: Mapping[str, Any] | None = None,
) -> list[Instance]:
    """The instances in a folder and below it; by default, those that come with verilmdp.

    Args:
        kind: only "model", "formula" or "moments".
        finite: leave out models with an infinite horizon.
        only: a pattern for their names, such as "stories/*".
        ignore: patterns for files that are no instances, on top of the index's own.
        options: those of `read_model` and `match`, for files that the index does not list.
    """
    root = bundled_folder() if folder is None else Path(folder)
    if not root.is_dir():
        raise InputError(f"{root}: this is not a folder")
    if kind is not None and kind not in OPTIONS:
        raise unknown("kind", kind, OPTIONS)
    given = with_keys(dict(options or {}), (), [key for each in OPTIONS.values() for key in each])
    listed, ignored = _read_index(root)
    ignored += ignore
    instances = [*listed, *_unlisted(root, listed, ignored, given)]
    chosen = [
        instance
        for instance in _with_listed_answers(root, instances, ignored)
        if kind in (None, instance.kind)
        and fnmatchcase(instance.name, only)
        and not (finite and instance.kind == "model" and instance.model.criterion.horizon is None)
    ]
    # An empty list would make a parametrised test pass without running.
    if not chosen:
        wanted = " of those asked for" if instances else ": no model, formula or moments"
        raise InputError(f"{root}: there is no instance{wanted}")
    return chosen


def certificate_place(root: Path, name: str) -> Path:
    return root / CERTIFICATES / f"{name}.json"


def _read_index(root: Path) -> tuple[list[Instance], list[str]]:
    if not (root / INDEX).exists():
        return [], []
    with located(root / INDEX):
        document = read_document(root / INDEX)
        require_format(document, FORMAT)
        with_keys(document, ("format", "instances"), ("ignore",))
        with located("ignore"):
            ignored = list(map(as_label, as_list(document.get("ignore", []))))
        instances = []
        for name, entry in as_object(document["instances"]).items():
            with located(f"instance {shown(name)}"):
                instances.append(_listed(root, name, entry))
    return instances, ignored


def _listed(root: Path, name: str, entry: object) -> Instance:
    fields = with_keys(entry, ("file",), ("about", "options", "answer", "solver", "certificate"))
    # The name says where its certificate is written.
    if not name or Path(_file_name(name)).anchor or ".." in Path(name).parts:
        raise InputError("a name must be a path inside the folder, such as locks/short")
    path = root / _file_name(fields["file"])
    with located(path):
        kind = _kind_of(path) or "model"
    with located("options"):
        options = _options(root, kind, fields.get("options", {}))
    with located("answer"):
        stored = {INDEX: _answer(kind, fields["answer"])} if "answer" in fields else {}
    about, solver = (as_label(fields.get(key, "")) for key in ("about", "solver"))
    certificate = _certificate_found(root, name)
    if "certificate" in fields:
        certificate = root / _file_name(fields["certificate"])
    return Instance(name, kind, path, options, about, stored, solver, certificate)


def _file_name(value: object) -> str:
    name = as_label(value)
    if re.search("[\0\ud800-\udc7f\udd00-\udfff]", name):
        raise InputError(f"no file can have the name {shown(name)}")
    return name


def _options(root: Path, kind: Kind, value: object) -> dict[str, Any]:
    options = dict(with_keys(value, (), OPTIONS[kind]))
    for key, option in options.items():
        with located(key):
            if key in ("contexts", "grid", "weight_grid"):
                options[key], below = ratio(option)
                if below != 1:
                    raise InputError(f"expected an integer, found {shown(option)}")
            elif key == "initial" and option != "uniform" and not isinstance(option, dict):
                options[key] = root / _file_name(option)
            elif key == "weights":
                as_list(option)
            elif key == "normalize":
                as_flag(option)
    return options


def _answer(kind: Kind, value: object) -> Span:
    word = str(value).casefold()
    if kind == "moments":
        for known, span in FITS.items():
            if word == known:
                return span
        raise unknown("answer", value, map(str, FITS))
    ends = [Fraction(*ratio(end)) for end in (value if isinstance(value, list) else [value] * 2)]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"expected a number or [lower, upper], found {shown(value)}")
    return Span(*ends)


def _certificate_found(root: Path, name: str) -> Path | None:
    place = certificate_place(root, name)
    return place if os.path.lexists(place) else None


def _kind_of(path: Path) -> Kind | None:
    if _FORMULA.search(path.name):
        return "formula"
    match path.suffix.casefold():
        case ".pomdpx" | ".pomdp" | ".xlsx":
            return "model"
        case ".json":
            found = _JSON_FORMAT.search(read_bytes(path))
            return _JSON_KINDS.get(found[1]) if found else None
        case ".csv":
            # Logs have no probabilities, and starts have no actions.
            content = read_bytes(path).lower()
            return "model" if b"prob" in content and b"action" in content else None
    return None


def _is_ignored(file: str, patterns: list[str]) -> bool:
    # A spreadsheet program locks an open workbook with a file that starts with "~$".
    is_hidden = any(part.startswith((".", "~$")) for part in file.split("/"))
    return is_hidden or any(fnmatchcase(file, each) for each in (f"{CERTIFICATES}/*", *patterns))


def _unlisted(
    root: Path, listed: list[Instance], ignored: list[str], options: Mapping[str, Any]
) -> Iterator[Instance]:
    used = [root / INDEX, options.get("initial")]
    for instance in listed:
        used += [instance.path, instance.certificate, instance.options.get("initial")]
    known = {Path(path).resolve() for path in used if isinstance(path, str | Path)}
    found: list[tuple[str, PurePosixPath, Kind]] = []
    discounted_over = []
    for path in sorted(root.rglob("*")):
        file = PurePosixPath(path.relative_to(root).as_posix())
        if _is_ignored(str(file), ignored) or not path.is_file() or path.resolve() in known:
            continue
        with located(path):
            kind = _kind_of(path)
        if kind:
            stem = _FORMULA.sub("", str(file)) if kind == "formula" else file.with_suffix("")
            found.append((str(stem), file, kind))
        elif file.suffix.casefold() in (".json", ".csv", ".tsv", ".xml"):
            discounted_over += [str(file)] * (file.name.casefold() not in _COMPANIONS)
    if discounted_over:
        log.warning("%s: not taken for instances: %s", root, ", ".join(discounted_over))
    given = {key: each for key, each in options.items() if each is not None and each is not False}
    taken = Counter([*(instance.name for instance in listed), *(stem for stem, _, _ in found)])
    for stem, file, kind in found:
        name = stem if taken[stem] == 1 else str(file)
        chosen = {key: given[key] for key in OPTIONS[kind] if key in given}
        yield Instance(name, kind, root / file, chosen, certificate=_certificate_found(root, name))


def _with_listed_answers(
    root: Path, instances: list[Instance], ignored: list[str]
) -> Iterator[Instance]:
    answers: dict[Path, dict[str, Span]] = {}
    for table in sorted(root.rglob("*")):
        name = table.relative_to(root).as_posix()
        if table.name.casefold() in ANSWERS and not _is_ignored(name, ignored):
            for path, span in listed_answers(table).items():
                answers.setdefault(path, {})[name] = span
    uses = Counter(instance.path.resolve() for instance in instances)
    for instance in instances:
        # Of several problems on one file, the table answers the one with no options.
        path = instance.path.resolve()
        listed = {} if instance.options and uses[path] > 1 else answers.get(path, {})
        yield replace(instance, stored={**instance.stored, **listed})


def add_to_index(root: Path, entries: Mapping[str, Mapping[str, Any]]) -> None:
    """Add these fields by instance. Any that the index has already stay as they are."""
    document: dict[str, Any] = {"format": FORMAT, "instances": {}}
    if (root / INDEX).exists():
        # As a float, a long decimal would lose digits.
        document = parsed(read_bytes(root / INDEX), partial(json.loads, parse_float=str))
    for name, fields in entries.items():
        entry = document["instances"].setdefault(name, {})
        entry |= {key: value for key, value in fields.items() if key not in entry}
    text = json.dumps(document, indent=2, ensure_ascii=False, default=str)
    write_bytes(root / INDEX, text.encode(), b"\n")
