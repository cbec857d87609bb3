"""The peers of the whole-product benchmark. Each gives its seconds, or infinity if it fell short.

Reading files is not timed, and none of them proves its answer.
"""

import math
from importlib.util import find_spec
from pathlib import Path
from shutil import which
from time import perf_counter
from typing import Any

import verilmdp
from verilmdp.io.models.storm_writers import PROPERTY

GAP = 0.001
NEEDS = {"Storm": "stormpy", "SCIP": "pyscipopt", "StepMix": "stepmix"}


def is_installed(peer: str) -> bool:
    return bool(which("pomdpsol") if peer == "SARSOP" else find_spec(NEEDS.get(peer, "ortools")))


def sarsop(path: Path, reading: dict[str, Any], seconds: float) -> float:
    from benchmarks.peers.sarsop import best_run

    model = verilmdp.read_model(path, **reading)
    rough = verilmdp.solve(model, gap=0.01)
    run = best_run(model, GAP * max(abs(rough.lower), abs(rough.upper)), seconds, seconds / 5)
    return math.inf if run.timed_out else run.seconds


def _in_storm(path: Path) -> tuple[Any, Any]:
    import stormpy

    verilmdp.convert(path, exported := path.with_suffix(".storm.drn"))
    options = stormpy.developer.DirectEncodingParserOptions()
    options.build_choice_labeling = True
    model = stormpy.build_model_from_drn(exported, options=options)
    return model, stormpy.parse_property(PROPERTY)


def storm_unfolding(path: Path, seconds: float) -> float:
    """The optimum in floats, from all beliefs."""
    from stormpy.pomdp import verify_with_belief_unfolding

    problem, began = _in_storm(path), perf_counter()
    found = verify_with_belief_unfolding(*problem, max_exploration_time=math.ceil(seconds))
    return perf_counter() - began if found.completed_exploration else math.inf


def storm_bounds(path: Path, seconds: float) -> float:
    """Both bounds at ever greater effort. Only the round that closes the gap is timed."""
    from stormpy.pomdp import verify_with_belief_discretization, verify_with_belief_unfolding

    problem, first, effort = _in_storm(path), perf_counter(), 1
    while (began := perf_counter()) < first + seconds:
        lower = verify_with_belief_unfolding(*problem, max_exploration_size=500 * effort**2).value
        upper = verify_with_belief_discretization(*problem, resolution=2 * effort).value
        if upper - lower <= GAP * max(abs(lower), abs(upper)):
            return perf_counter() - began
        effort *= 2
    return math.inf


def highs(path: Path, seconds: float) -> float:
    from benchmarks.peers.plain_peers import markov_milp

    lower, upper, spent = markov_milp(verilmdp.read_model(path), GAP, seconds)
    return spent if upper - lower <= 1.01 * GAP * abs(lower) < math.inf else math.inf


def plain_matching(path: Path, contexts: int, grid: int | None, seconds: float) -> float:
    from benchmarks.inputs.moment_cases import rows_of
    from benchmarks.peers.moment_peers import plain_cpsat, plain_scip

    moments = verilmdp.read_moments(path)
    given = rows_of(moments), len(moments.items), contexts
    status, spent = plain_cpsat(*given, grid, seconds) if grid else plain_scip(*given, seconds)
    return math.inf if status == "unknown" else spent


def stepmix(path: Path, contexts: int, seconds: float) -> float:
    from benchmarks.fitting import stepmix_seconds

    log = verilmdp.read_log(path)
    target = verilmdp.fit(log, contexts, mixing="rewards").log_likelihood
    spent = stepmix_seconds(log, contexts, target, 0, seconds)
    return spent if spent < seconds else math.inf
