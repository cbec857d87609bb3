"""What the whole-product benchmark times: each command, with its library call and its peers.

A job writes its inputs into the current folder, at one of three sizes.
"""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import verilmdp
from benchmarks.fitting import survey
from benchmarks.inputs import moment_cases
from benchmarks.inputs.model_kinds import clauses, mixed_transitions
from benchmarks.peers import product_peers as peers
from verilmdp import LMDP, read_model, read_policy

MODEL, PLAN = Path("model.json"), Path("plan.json")
SWEEP = """
seeds = {}
instances = {{ family = "reward-mixing", contexts = 2, states = 3, actions = 2, horizon = 5 }}
methods = [{{ method = "search" }}, {{ method = "match" }}]
"""


@dataclass(frozen=True)
class Case:
    command: str
    loaded: Callable[[], Callable[[], object]]
    """Reads the inputs afresh, untimed, and gives the library call."""
    peers: Mapping[str, Callable[[float], float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    name: str
    unit: str
    sizes: tuple[int, ...]
    """Small, usual, and ten times that."""
    case: Callable[[int, int], Case]
    """From a size and a seed."""


def _flags(options: Mapping[str, object]) -> str:
    return " ".join(f"--{name.replace('_', '-')} {value}" for name, value in options.items())


def _call(command: str, function: Callable[..., object], *inputs: Any, **options: Any) -> Case:
    """A callable among the inputs stands for what it reads."""
    return Case(
        f"{command} {_flags(options)}",
        lambda: partial(function, *(own() if callable(own) else own for own in inputs), **options),
    )


def _saved(model: LMDP, path: Path = MODEL) -> Callable[[], LMDP]:
    verilmdp.write_model(model, path)
    return partial(read_model, path)


def _beside(case: Case, **others: Callable[[float], float]) -> Case:
    return Case(case.command, case.loaded, {n.replace("_", "-"): f for n, f in others.items()})


def _planning(states: int, seed: int, horizon: int | None = 12) -> LMDP:
    return mixed_transitions(seed, 4, states, 3, 3, horizon)


def _random(states: int, seed: int, contexts: int = 10) -> LMDP:
    return verilmdp.random_lmdp(contexts, states, 3, 12, successors=3, seed=seed)


def _solving(model: LMDP, **options: Any) -> Case:
    return _call(f"solve {MODEL} --out {PLAN}", verilmdp.solve, _saved(model), **options)


def solve(states: int, seed: int) -> Case:
    return _beside(
        _solving(_planning(states, seed)),
        SARSOP=partial(peers.sarsop, MODEL, {}),
        Storm=partial(peers.storm_bounds, MODEL),
    )


def solve_endless(states: int, seed: int) -> Case:
    return _beside(_solving(_planning(states, seed, None)), SARSOP=partial(peers.sarsop, MODEL, {}))


def solve_table(contexts: int, seed: int) -> Case:
    _saved(mixed_transitions(seed, contexts, 6, 3, 3, 12, spread=0.35), table := Path("model.csv"))
    reading: dict[str, Any] = {"horizon": 12, "rewards": "hidden"}
    read = partial(read_model, table, **reading)
    case = _call(f"solve {table} {_flags(reading)} --out {PLAN}", verilmdp.solve, read)
    return _beside(case, SARSOP=partial(peers.sarsop, table, reading))


def solve_exact(states: int, seed: int) -> Case:
    case = _solving(_planning(states, seed, horizon=6), method="exact")
    return _beside(case, Storm=partial(peers.storm_unfolding, MODEL))


def solve_markov(states: int, seed: int) -> Case:
    case = _solving(_planning(states, seed, horizon=6), policies="markov")
    return _beside(case, HiGHS=partial(peers.highs, MODEL))


def _solve_with(horizon: int, **options: Any) -> Callable[[int, int], Case]:
    return lambda states, seed: _solving(_planning(states, seed, horizon=horizon), **options)


def _planned(states: int, seed: int) -> tuple[Callable[[], LMDP], Callable[[], verilmdp.Policy]]:
    read = _saved(_planning(states, seed))
    verilmdp.solve(read(), out=PLAN)
    return read, partial(read_policy, PLAN)


def check(states: int, seed: int) -> Case:
    read, _ = _planned(states, seed)
    stored = partial(verilmdp.read_certificate, PLAN)
    return _call(f"check {MODEL} {PLAN}", verilmdp.check, read, stored)


def evaluate(states: int, seed: int) -> Case:
    return _call(f"evaluate {MODEL} {PLAN}", verilmdp.evaluate, *_planned(states, seed))


def advise(states: int, seed: int) -> Case:
    (history := Path("history.csv")).write_text("episode,state\n1,0\n")
    return _call(
        f"advise {MODEL} {PLAN}", verilmdp.advise, *_planned(states, seed), history=history
    )


def compress(states: int, seed: int) -> Case:
    read = _saved(_planning(states, seed))
    return _call(f"compress {MODEL}", verilmdp.compress, read, nodes=2 * states, out="small.json")


def report(states: int, seed: int) -> Case:
    return _call(
        f"report {MODEL}", verilmdp.report, _saved(_planning(states, seed)), out="page.html"
    )


def _convert(source: str, target: str) -> Callable[[int, int], Case]:
    def case(states: int, seed: int) -> Case:
        _saved(_random(states, seed))
        endless = read_model(MODEL, horizon="inf", discount="0.9")
        _saved(endless, given := Path(f"given.{source}"))
        reading = {"horizon": "inf", "rewards": "hidden"} if source == "csv" else {}
        out = f"out.{target}"
        return _call(f"convert {given} {out}", verilmdp.convert, given, out, **reading)

    return case


def inspect(states: int, seed: int) -> Case:
    return _call(f"inspect {MODEL}", verilmdp.inspect, _saved(_random(states, seed, 20)))


def compare(states: int, seed: int) -> Case:
    first, second = (
        _saved(_planning(states, seed + at, horizon=6), Path(f"{at}.json")) for at in range(2)
    )
    return _call("compare 0.json 1.json", verilmdp.compare, first, second)


def make(states: int, seed: int) -> Case:
    sizes = {"contexts": 10, "states": states, "actions": 3, "horizon": 12, "successors": 3}

    def build() -> None:
        _saved(_random(states, seed))

    return Case(f"make random {_flags(sizes)} --seed {seed} --out {MODEL}", lambda: build)


def _sat(routes: tuple[str, ...], clauses_each: float) -> Callable[[int, int], Case]:
    def case(count: int, seed: int) -> Case:
        path, variables = Path("formula.cnf"), max(3, round(count / clauses_each))
        verilmdp.write_dimacs(clauses(seed, count, variables), path)
        return Case(
            f"sat {path} --routes {','.join(routes)}",
            lambda: partial(verilmdp.round_trip, verilmdp.read_dimacs(path), routes=routes),
        )

    return case


def claims(size: int, seed: int) -> Case:
    return _call("claims", verilmdp.check_claims)


def moments(states: int, seed: int) -> Case:
    read = _saved(verilmdp.random_reward_mixing(3, states, 2, 5, successors=2, seed=seed))

    def write(model: LMDP) -> None:
        verilmdp.write_moments(verilmdp.exact_moments(model, 1), "moments.json")

    return Case(f"moments {MODEL} --degree 1 --out moments.json", lambda: partial(write, read()))


def _match(peer: str, **grids: int) -> Callable[[int, int], Case]:
    def case(count: int, seed: int) -> Case:
        items, path = round((6 * count) ** (1 / 3)), Path("moments.json")
        verilmdp.write_moments(moment_cases.case("exact", seed, 3, items), path)
        read = partial(verilmdp.read_moments, path)
        own = _call(f"match {path}", verilmdp.match, read, contexts=3, **grids)
        return _beside(own, **{peer: partial(peers.plain_matching, path, 3, grids.get("grid"))})

    return case


def simulate(episodes: int, seed: int) -> Case:
    inputs = _planned(20, seed)
    return _call(
        f"simulate {MODEL} {PLAN}", verilmdp.simulate, *inputs, episodes=episodes, out="log.csv"
    )


def _fitting(mixing: str, path: Path) -> Case:
    read = partial(verilmdp.read_log, path)
    return _call(f"fit {path}", verilmdp.fit, read, contexts=3, mixing=mixing)


def fit_rewards(people: int, seed: int) -> Case:
    verilmdp.write_log(survey(people, 12, 3, 3, seed), path := Path("log.csv"))
    return _beside(_fitting("rewards", path), StepMix=partial(peers.stepmix, path, 3))


def fit_transitions(episodes: int, seed: int) -> Case:
    verilmdp.simulate(_random(6, seed, 3), episodes=episodes, out=(path := Path("log.csv")))
    return _fitting("transitions", path)


def learn_em2(episodes: int, seed: int) -> Case:
    read = _saved(verilmdp.random_reward_mixing(2, 3, 3, 8, seed=seed))
    return _call(f"learn em2 {MODEL}", verilmdp.learn_em2, read, contexts=2, episodes=episodes)


def learn_omle(episodes: int, seed: int) -> Case:
    read = _saved(_random(4, seed, 3))
    return _call(f"learn omle {MODEL}", verilmdp.learn_omle, read, contexts=3, episodes=episodes)


def sweep(cells: int, seed: int) -> Case:
    (spec := Path("spec.toml")).write_text(SWEEP.format(cells // 2))

    def loaded() -> Callable[[], object]:
        shutil.rmtree("called", ignore_errors=True)
        return partial(verilmdp.sweep, spec, "called", seed=seed)

    # A second run into the same folder would only resume.
    return Case(f"sweep {spec} --seed {seed} --out run-{{RUN}}", loaded)


STATES, FILES = (4, 20, 200), (4, 200, 2000)
JOBS = (
    Job("solve", "states", STATES, solve),
    Job("solve, no horizon", "states", STATES, solve_endless),
    Job("solve, a table", "contexts", (3, 100, 1000), solve_table),
    Job("solve --method exact", "states", STATES, solve_exact),
    Job(
        "solve --method short-memory",
        "states",
        STATES,
        _solve_with(12, method="short-memory", window=7),
    ),
    Job("solve --method lp", "states", STATES, _solve_with(5, method="lp")),
    Job("solve --policies markov", "states", STATES, solve_markov),
    Job("solve --objective worst", "states", STATES, _solve_with(12, objective="worst")),
    Job("solve --objective regret", "states", STATES, _solve_with(12, objective="regret")),
    Job("check", "states", STATES, check),
    Job("evaluate", "states", STATES, evaluate),
    Job("advise", "states", STATES, advise),
    Job("compress", "states", STATES, compress),
    Job("report", "states", STATES, report),
    Job("inspect", "states", STATES, inspect),
    Job("compare", "states", STATES, compare),
    Job("make random", "states", FILES, make),
    *(
        Job(f"convert .{own} to .json", "states", FILES, _convert(own, "json"))
        for own in ("csv", "pomdpx", "pomdp")
    ),
    *(
        Job(f"convert .json to .{own}", "states", FILES, _convert("json", own))
        for own in ("csv", "pomdpx", "pomdp", "drn", "prism")
    ),
    Job("sat", "clauses", (5, 20, 200), _sat(("formula", "encoding", "planner"), 4)),
    Job("sat, solver routes", "clauses", (10, 100, 1000), _sat(("formula", "encoding"), 3.5)),
    Job("claims", "table", (1,), claims),
    Job("moments", "states", FILES, moments),
    Job("match --grid", "moments", (25, 298, 2951), _match("CP_SAT", grid=10, weight_grid=10)),
    Job("match", "moments", (25, 298, 2951), _match("SCIP")),
    Job("simulate", "episodes", (100, 50_000, 500_000), simulate),
    Job("fit, rewards", "episodes", (200, 10_000, 100_000), fit_rewards),
    Job("fit, transitions", "episodes", (200, 10_000, 100_000), fit_transitions),
    Job("learn em2", "episodes", (1000, 50_000, 500_000), learn_em2),
    Job("learn omle", "episodes", (500, 20_000, 200_000), learn_omle),
    Job("sweep", "cells", (2, 40, 400), sweep),
)
