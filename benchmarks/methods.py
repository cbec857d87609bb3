"""Time every planner but the default search on fresh models, beside its plain peer if it has one.

Our times are search plus check.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from time import perf_counter

from benchmarks.inputs.model_kinds import KINDS, clauses, mixed_transitions
from benchmarks.peers.plain_peers import markov_milp, recursive_short_memory
from verilmdp import LMDP, Solution, formula_model, read_model, solve
from verilmdp.planning.results import LpDetails, ShortMemoryDetails

DENSE = Path(__file__).parent.parent / "instances" / "bench" / "dense-L4.json"
Row = tuple[str, Solution, str]


def gap_of(lower: float, upper: float) -> float:
    return (upper - lower) / max(abs(lower), abs(upper), 1e-300)


def exact(options: argparse.Namespace) -> Iterator[Row]:
    models = {"dense-L4.json": read_model(DENSE)}
    models |= {kind: KINDS[kind](options.seed) for kind in ("dense-L4", "many-L12")}
    models |= {
        f"100 clauses of {n}, 20 steps": formula_model(clauses(options.seed, literals=n))
        for n in (1, 2, 3)
    }
    for name, model in models.items():
        yield name, solve(model, method="exact", time_limit=options.seconds), ""


def short_memory(options: argparse.Namespace) -> Iterator[Row]:
    for kind, window in (("long-L2", 7), ("sparse-L3", 8), ("dense-L4", 7), ("many-L12", 8)):
        model = KINDS[kind](options.seed)
        ours = solve(model, method="short-memory", window=window)
        assert isinstance(ours.details, ShortMemoryDetails)
        began = perf_counter()
        _, visited = recursive_short_memory(model, window - 2)
        plain, rate = (
            visited / (perf_counter() - began),
            ours.details.history_nodes / sum(ours.seconds),
        )
        note = f"{rate / 1e6:.0f} million histories a second, {rate / plain:.0f} times recursion"
        yield f"{kind}, window {window}", ours, note


def lp(options: argparse.Namespace) -> Iterator[Row]:
    for horizon in (4, 5):
        ours = solve(mixed_transitions(options.seed, 4, 4, 4, 4, horizon), method="lp")
        assert isinstance(ours.details, LpDetails)
        yield f"dense-L4, horizon {horizon}", ours, f"{ours.details.history_nodes:,} histories"


def markov(options: argparse.Namespace) -> Iterator[Row]:
    models: dict[str, LMDP] = {
        "3 contexts, 5 states, 6 steps": mixed_transitions(options.seed, 3, 5, 3, 3, 6),
        "20 contexts, 4 states, 6 steps": mixed_transitions(options.seed, 20, 4, 3, 4, 6),
        "100 clauses of 3, 20 steps": formula_model(clauses(options.seed)),
    }
    models |= {kind: KINDS[kind](options.seed) for kind in ("dense-L4", "many-L12", "sparse-L3")}
    if options.riverswim:
        models["riverswim"] = read_model(options.riverswim, horizon=50, rewards="hidden")
    for name, model in models.items():
        ours = solve(model, policies="markov", time_limit=options.seconds)
        peer = markov_milp(model, 0.001, options.seconds)
        if max(ours.lower, peer.lower) > min(ours.upper, peer.upper) + 1e-5 * abs(ours.upper):
            raise SystemExit(f"{name}: the MILP's bounds contradict ours: {peer} against {ours}")
        note = f"MILP: gap {gap_of(peer.lower, peer.upper):.2%} after {peer.seconds:.3g} s"
        if ours.status != "limit":
            over = "over " * (gap_of(peer.lower, peer.upper) > 0.001)
            note += f", {over}{peer.seconds / sum(ours.seconds):,.0f} times ours"
        yield name, ours, note


def robust(options: argparse.Namespace) -> Iterator[Row]:
    for kind in ("dense-L4", "many-L12", "finch"):
        for objective in ("worst", "regret"):
            ours = solve(KINDS[kind](options.seed), objective=objective, time_limit=options.seconds)
            yield f"{kind}, {objective}", ours, ""


def main() -> None:
    parts = {part.__name__: part for part in (exact, short_memory, lp, markov, robust)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--seconds", type=float, default=30, help="for each solver's run")
    parser.add_argument("--riverswim", type=Path, help="the path of riverswim's training.csv")
    options = parser.parse_args()
    print("| planner | model | seconds | gap | |\n|---|---|---|---|---|")
    for planner in [options.only] if options.only else parts:
        for name, ours, note in parts[planner](options):
            gap = "exact" if ours.exact is not None else f"{gap_of(ours.lower, ours.upper):.2%}"
            cells = planner.replace("_", "-"), name, f"{sum(ours.seconds):.3g}", gap, note
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
