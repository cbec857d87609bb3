"""The fuzzer's targets among the readers. Each sets up its files in a scratch folder."""

import re
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from verilmdp.experiments.spec import read_spec
from verilmdp.experiments.store import Store, read_sweep
from verilmdp.io.dimacs import read_dimacs
from verilmdp.io.logs.histories import read_history
from verilmdp.io.logs.reader import read_log
from verilmdp.io.models.formats import read_model, write_model
from verilmdp.io.moment_files import read_moments
from verilmdp.io.policies.policy_files import read_model_and_policy
from verilmdp.policies.evaluation import evaluate
from verilmdp.testing.folders import read_catalogue

ROOT = Path(__file__).resolve().parents[2]
SAMPLES, INSTANCES = ROOT / "tests" / "samples", ROOT / "instances"
DRUGS = INSTANCES / "cases" / "two-drugs.json"

_LEAVES_THE_FOLDER = re.compile(rb"""["'\n,\t]\s*/|\.\.|\\""")


class Reader(NamedTuple):
    path: Path
    read: Callable[[Path], object]
    seeds: list[bytes]


Target = Callable[[Path], dict[str, Reader]]


def contents(*paths: Path) -> list[bytes]:
    return [path.read_bytes() for path in paths]


def _json(folder: Path) -> dict[str, Reader]:
    seeds = contents(DRUGS, *sorted(DRUGS.parent.glob("mixed-[1-4].json")))
    return {"model": Reader(folder / "model.json", read_model, seeds)}


def _converted(suffix: str, samples: list[Path], folder: Path) -> dict[str, Reader]:
    path = folder / f"model{suffix}"
    write_model(read_model(DRUGS, horizon="inf", discount=0.9), path)
    return {"model": Reader(path, partial(read_model, rewards="hidden"), contents(path, *samples))}


def _dimacs(folder: Path) -> dict[str, Reader]:
    seeds = contents(SAMPLES / "pigeons.cnf")
    return {"formula": Reader(folder / "formula.cnf", read_dimacs, seeds)}


def _moments(folder: Path) -> dict[str, Reader]:
    seeds = contents(SAMPLES / "moments-1.json", *sorted(INSTANCES.glob("matching/*.json")))
    return {"moments": Reader(folder / "moments.json", read_moments, seeds)}


def _log(folder: Path) -> dict[str, Reader]:
    seeds = [b"episode,step,state,action,reward\n1,1,a,x,0.5\n1,2,b,y,1\n2,1,a,y,0\n"]
    return {"log": Reader(folder / "log.csv", read_log, seeds)}


def _policy(folder: Path) -> dict[str, Reader]:
    def run(path: Path) -> None:
        model, policy = read_model_and_policy(DRUGS, path, horizon=4)
        assert -1e-9 <= evaluate(model, policy).value <= 1120861 / 480000 + 1e-9

    history = partial(read_history, model=read_model(DRUGS))
    markov = b"step,ill,well\n1,new drug,\n2,old drug,new drug\n3,old drug,old drug\n"
    rows = b"step,state,action,reward\n1,ill,new drug,1\n2,well,old drug,0\n3,ill,,\n"
    mappings = b'[{"state": "ill", "action": "new drug", "reward": 1}, {"state": "well"}]'
    start = b"state,probability\nill,0.25\nwell,3/4\n"
    return {
        "policy": Reader(folder / "policy.json", run, contents(SAMPLES / "policy-1.json")),
        "table": Reader(
            folder / "policy.csv", run, [markov, *contents(SAMPLES / "policy-table.csv")]
        ),
        "rows": Reader(folder / "history.csv", history, [rows]),
        "mappings": Reader(folder / "history.json", history, [mappings]),
        "start": Reader(folder / "start.csv", lambda own: read_model(DRUGS, initial=own), [start]),
    }


def _folders(folder: Path) -> dict[str, Reader]:
    """The files of a sweep and of a catalogue."""
    sweep, indexed, answered = folder / "sweep", folder / "indexed", folder / "answered"
    shutil.copytree(SAMPLES / "sweep-1", sweep)
    for own in (indexed, answered):
        own.mkdir()
        for name in ("model-1.json", "pigeons.cnf", "moments-1.json"):
            shutil.copy(SAMPLES / name, own)
    cell = read_spec(sweep / "spec.toml").runs[0]
    stored = sweep / "cells" / f"{cell.key}.json"
    example = (INSTANCES / "sweeps" / "example.toml").read_bytes().partition(b"\n")[2]
    specs = [example.replace(b"../cases/two-drugs.json", b"*.csv"), *contents(sweep / "spec.toml")]

    def confined(read: Callable[[Path], object]) -> Callable[[Path], object]:
        """These files name others, and only those in the scratch folder may be read."""
        return lambda path: _LEAVES_THE_FOLDER.search(path.read_bytes()) or read(path)

    def table(path: Path) -> object:
        found = read_sweep(path.parent)
        return found.statuses, found.assurance, found.factors

    catalogue = confined(lambda path: read_catalogue(path.parent))
    answers = b"file,optimum\nmodel-1.json,589183/138240\npigeons.cnf,21/22\n"
    return {
        "spec": Reader(sweep / "spec.toml", confined(read_spec), specs),
        "cell": Reader(stored, lambda _: Store(sweep).load(cell), contents(stored)),
        "results": Reader(sweep / "results.json", table, contents(sweep / "results.json")),
        "index": Reader(
            indexed / "catalogue.json", catalogue, contents(SAMPLES / "catalogue-1.json")
        ),
        "answers": Reader(answered / "answers.csv", catalogue, [answers]),
    }


TARGETS: dict[str, Target] = {
    "json": _json,
    "table": partial(_converted, ".csv", []),
    "pomdpx": partial(_converted, ".pomdpx", [SAMPLES / "listening.pomdpx"]),
    "pomdp": partial(_converted, ".pomdp", []),
    "dimacs": _dimacs,
    "moments": _moments,
    "log": _log,
    "policy": _policy,
    "folders": _folders,
}
