"""Read a sweep's TOML and lay out its grid. docs/sweeps.md has the format."""

import math
import tomllib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from verilmdp.experiments import vocabulary
from verilmdp.experiments.inputs import Inputs
from verilmdp.experiments.runs import NUMBERS, Part, SweepRun
from verilmdp.experiments.vocabulary import (
    FAMILIES,
    METHODS,
    Settings,
    Signature,
    text,
    whole,
    word,
)
from verilmdp.io.files import FilePath, decoded, read_bytes
from verilmdp.io.json_values import require_format, with_keys
from verilmdp.io.nesting import require_shallow_toml
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown

FORMAT = "verilmdp-sweep/1"
LEARNERS = ("em2", "omle")
INTERVALS = ("range", "confidence")
TIMEOUT = 600.0
LONGEST_TIMEOUT = 1e8


class Plot(NamedTuple):
    x: str
    y: str
    interval: str = "range"


class Spec(NamedTuple):
    runs: list[SweepRun]
    timeout: float
    plots: list[Plot] | None
    """None asks for the usual ones."""
    factors: list[str]
    sources: set[Path]


def read_spec(spec: FilePath | Mapping[str, Any], seed: int = 0) -> Spec:
    """`seed` is the only one if the spec has none. A mapping's paths count from here."""
    if isinstance(spec, Mapping):
        return _spec(spec, Path.cwd(), seed)
    with located(spec):
        require_shallow_toml(content := read_bytes(path := Path(spec), limits.SPEC_BYTES))
        text = decoded(content)
        try:
            document = tomllib.loads(text, parse_float=Decimal)
        except (ValueError, ArithmeticError) as error:
            raise InputError(f"not valid TOML: {error}") from None
        read = _spec(document, path.absolute().parent, seed)
    return read._replace(sources={path.resolve(), *read.sources})


def _spec(document: object, folder: Path, seed: int) -> Spec:
    fields = with_keys(
        _table(document), ("instances", "methods"), ("format", "seeds", "timeout", "plots")
    )
    require_format({"format": FORMAT, **fields}, FORMAT)
    with located("seeds"):
        seeds = _seeds(fields.get("seeds", [seed]))
    with located("timeout"):
        timeout = vocabulary.amount(fields.get("timeout", TIMEOUT))
        if not 0 < timeout <= LONGEST_TIMEOUT:
            raise InputError(f"expected seconds above 0, up to 1e8, found {fields['timeout']}")
    runs = _Grid(Inputs(folder), seeds).runs(fields)
    factors = list(dict.fromkeys(name for run in runs for name in run.factors))
    factors[3:] = sorted(factors[3:], key=lambda name: name.startswith("method"))
    plots = list(_plots(fields["plots"], factors)) if "plots" in fields else None
    paths = {
        source.path
        for run in runs
        for part in (run.instance, run.method)
        for source in part.sources.values()
    }
    return Spec(runs, timeout, plots, factors, {path.resolve() for path in paths})


class _Grid:
    def __init__(self, inputs: Inputs, seeds: list[int]) -> None:
        self._inputs, self._seeds = inputs, seeds

    def runs(self, fields: Settings) -> list[SweepRun]:
        """Instance by instance, as a worker keeps the last model that it built."""
        instances, size = list[Part](), 0
        for place, entry in _entries("instances", fields["instances"]):
            with located(place):
                instances += self._instances(entry)
                self._require_room(len(instances))
        chosen: list[list[Part]] = [[] for _ in instances]
        for place, entry in _entries("methods", fields["methods"]):
            with located(place):
                for method, rows in self._methods(entry, instances):
                    self._require_room(size := size + len(rows))
                    for row in rows:
                        chosen[row].append(method)
        for instance, methods in zip(instances, chosen, strict=True):
            if not methods:
                raise InputError(f"no method runs on the instance {shown(instance.name)}")
            _require_distinct("method", methods)
        _require_distinct("instance", instances)
        return [
            SweepRun(instance, method, seed)
            for instance, methods in zip(instances, chosen, strict=True)
            for seed in self._seeds
            for method in methods
        ]

    def _require_room(self, size: int) -> None:
        limits.require_size("runs", size * len(self._seeds), limits.SWEEP_RUNS)

    def _instances(self, entry: object) -> Iterator[Part]:
        fields = _table({"file": entry} if isinstance(entry, str) else entry)
        if self._inputs.is_environment(fields.get("file")):
            fields["environment"] = fields.pop("file")
        name, kind = _name(fields), {}
        if "family" in fields:
            kind["family"] = _choice("family", fields.pop("family"), FAMILIES)
            signature = FAMILIES[kind["family"]]
        elif "environment" in fields:
            signature = vocabulary.ENVIRONMENT
        elif "moments" in fields or "file" in fields:
            signature = vocabulary.MODEL_FILE if "file" in fields else vocabulary.MOMENTS_FILE
        else:
            raise InputError(
                "an instance needs one of the keys 'file', 'family', 'environment' and 'moments'"
            )
        for options in self._points(fields, signature):
            listed = kind | options
            chosen = name or listed.pop("family" if kind else signature.required[0])
            yield self._inputs.part(chosen, options, kind)._replace(shown=listed)

    def _methods(self, entry: object, instances: list[Part]) -> Iterator[tuple[Part, list[int]]]:
        """Each method, and the positions of the instances that it runs on."""
        fields = _table({"method": entry} if isinstance(entry, str) else entry)
        name, names = _name(fields), dict.fromkeys(instance.name for instance in instances)
        with located("only"):
            only = set(_axis(fields.pop("only"), text)) if "only" in fields else names.keys()
            if strangers := only - names.keys():
                raise unknown("instance", min(strangers), names)
        if "method" not in fields:
            raise InputError("the key 'method' is missing")
        for kind in _axis(fields.pop("method"), lambda given: _choice("method", given, METHODS)):
            unfit = {"environment"} if kind not in LEARNERS else set()
            unfit |= {"moments"} if kind != "match" else set()
            rows = [
                row
                for row, instance in enumerate(instances)
                if instance.name in only and unfit.isdisjoint(instance.settings)
            ]
            if not rows:
                raise InputError(
                    f"{kind} needs a model, and its instances are all moments or environments"
                )
            for source, name_of_it in (
                ("moments", "a file of moments"),
                ("environment", "an environment"),
            ):
                is_needed = any(source in instances[row].settings for row in rows)
                if is_needed and fields.keys().isdisjoint(("contexts", "candidates")):
                    raise InputError(f"the key 'contexts' is missing, which {name_of_it} needs")
            for options in self._points(fields, METHODS[kind]):
                part = self._inputs.part(name or kind, options, {"method": kind})
                yield part._replace(shown={"kind": kind, **options}) if name else part, rows

    def _points(self, fields: Settings, signature: Signature) -> Iterator[Settings]:
        """Every combination of the options' values."""
        axes = {}
        for option, given in with_keys(fields, *signature).items():
            with located(option):
                axes[option] = _axis(given, vocabulary.TYPES[option])
                if option in vocabulary.FILES and option != "candidates":
                    found = (name for each in axes[option] for name in self._inputs.matches(each))
                    axes[option] = list(dict.fromkeys(found))
        self._require_room(math.prod(map(len, axes.values())))
        return (dict(zip(axes, values, strict=True)) for values in product(*axes.values()))


def _table(value: object) -> Settings:
    """With keys in one spelling, so that `Time-Limit` is `time_limit`."""
    if not isinstance(value, Mapping):
        raise InputError(f"expected a table of keys and values, found {shown(value)}")
    fields: Settings = {}
    for key, entry in value.items():
        if (plain := str(key).casefold().replace("-", "_")) in fields:
            raise InputError(f"the key {shown(plain)} appears twice")
        fields[plain] = entry
    return fields


def _entries(key: str, given: object) -> Iterator[tuple[str, object]]:
    entries = given if isinstance(given, list | tuple) else [given]
    if not entries and key != "plots":
        raise InputError(f"{key}: the list is empty")
    return ((f"{key}, entry {number}", entry) for number, entry in enumerate(entries, 1))


def _axis(given: object, kind: Callable[[object], Any]) -> list[Any]:
    values = list(map(kind, given if isinstance(given, list | tuple | range) else [given]))
    if not values:
        raise InputError("the list is empty")
    value, count = Counter(values).most_common(1)[0]
    if count > 1:
        raise InputError(f"{shown(value)} appears twice")
    return values


def _seeds(given: object) -> list[int]:
    if isinstance(given, list | tuple | range):
        return _axis(given, whole)
    limits.require_size("runs", count := whole(given), limits.SWEEP_RUNS)
    if not count:
        raise InputError("a number says how many seeds; for the seed 0 alone, write [0]")
    return list(range(count))


def _name(fields: Settings) -> str | None:
    with located("name"):
        return text(fields.pop("name")) if "name" in fields else None


def _choice(kind: str, given: object, known: Mapping[str, Signature]) -> str:
    with located(kind):
        name = word(given).replace("_", "-")
    if name not in known:
        raise unknown(kind, given, known)
    return name


def _require_distinct(kind: str, parts: list[Part]) -> None:
    """Rows that look alike in the table would be counted twice."""
    looks = Counter((part.name, frozenset(part.shown.items())) for part in parts)
    (name, _), count = looks.most_common(1)[0]
    if count > 1:
        raise InputError(f"the {kind} {shown(name)} appears twice with the same options")


def _plots(given: object, factors: list[str]) -> Iterator[Plot]:
    entries = list(_entries("plots", given))
    limits.require_size("plots", len(entries), limits.SWEEP_PLOTS)
    for place, entry in entries:
        with located(place):
            fields = with_keys(_table(entry), ("x", "y"), ("interval",))
            for axis, known in (("x", factors), ("y", NUMBERS)):
                if fields[axis] not in known:
                    raise unknown(f"{axis} column", fields[axis], known)
            if fields.get("interval", "range") not in INTERVALS:
                raise unknown("interval", fields["interval"], INTERVALS)
            yield Plot(**fields)
