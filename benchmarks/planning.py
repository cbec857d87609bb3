"""Time search plus check beside SARSOP, which runs if `pomdpsol` is on the PATH.

SARSOP gets a fixed time to reach a 0.1% gap. We are timed to the gap that it reached.
"""

import argparse
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import geometric_mean

from benchmarks.inputs import published
from benchmarks.inputs.model_kinds import KINDS, experts, mixed_rewards, mixed_transitions
from benchmarks.peers.sarsop import best_run
from verilmdp import LMDP, Solution, from_arrays, read_model, solve

GAP = 0.001
MODELS = Path(__file__).parent.parent / "instances" / "bench"
# SARSOP prints six digits.
PRINTED_ERROR = 1e-5
MANY_CONTEXTS: dict[str, Callable[[int], LMDP]] = {
    "30 experts, discounted": lambda seed: experts(seed, 30),
    "a bandit of 36 contexts": lambda seed: mixed_rewards(seed, 36, 1, 8, 20),
    "100 contexts, 12 steps": lambda seed: mixed_transitions(seed, 100, 6, 3, 3, 12),
    "1,000 contexts, 8 steps": lambda seed: mixed_transitions(seed, 1000, 4, 3, 3, 8),
}


def median_solution(model: LMDP, gap: float, seconds: float) -> Solution:
    runs = [solve(model, gap=gap, time_limit=seconds)]
    if sum(runs[0].seconds) < 1:
        runs += [solve(model, gap=gap, time_limit=seconds) for _ in range(4)]
    return sorted(runs, key=lambda run: sum(run.seconds))[len(runs) // 2]


def compare(name: str, model: LMDP, options: argparse.Namespace) -> float | None:
    """Print one row, and return how many times sooner we were."""
    gap, peer_cells, peer = GAP, "- | -", None
    if shutil.which("pomdpsol"):
        rough = solve(model, gap=0.01)
        precision = GAP * max(abs(rough.lower), abs(rough.upper))
        peer = best_run(model, precision, options.seconds, options.trial_seconds)
        gap, peer_cells = min(max(GAP, peer.gap), 1), f"{peer.setting} | {peer.seconds:.3g}"
    ours = median_solution(model, gap, options.seconds)
    ratio = None
    if peer and peer.gap < 1:
        slack = PRINTED_ERROR * abs(ours.upper)
        if peer.lower > ours.upper + slack or ours.lower > peer.upper + slack:
            raise SystemExit(f"{name}: SARSOP's bounds contradict ours: {peer} against {ours}")
        ratio = peer.seconds / sum(ours.seconds)
    short = " (gap not reached)" * (ours.status == "limit")
    print(
        f"| {name} | {gap:.2%} | {peer_cells} | {1000 * ours.seconds.search:.1f}{short}"
        f" | {1000 * ours.seconds.check:.1f} | {f'{ratio:,.1f}' if ratio else '-'} |",
        flush=True,
    )
    return ratio


def models(options: argparse.Namespace) -> Iterator[tuple[str, LMDP]]:
    if options.published:
        for build in (published.mallard, published.ptarmigan, published.fishery, published.buses):
            yield build.__name__, from_arrays(**build())
        return
    if options.seed is not None:
        for kind, make in (MANY_CONTEXTS if options.many else KINDS).items():
            yield f"{kind}, seed {options.seed}", make(options.seed)
        return
    for file in [*sorted(MODELS.glob("*-*.json")), *options.also]:
        yield file.stem, read_model(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, help="draw fresh models of the same kinds")
    parser.add_argument("--many", action="store_true", help="with --seed: many contexts")
    parser.add_argument("--published", action="store_true", help="run the published models")
    parser.add_argument("--also", type=Path, nargs="*", default=[], help="more model files")
    parser.add_argument("--only", default="", help="run the models whose name contains this")
    parser.add_argument("--seconds", type=float, default=30, help="for each solver's run")
    parser.add_argument("--trial-seconds", type=float, default=3, help="for each SARSOP setting")
    options = parser.parse_args()
    print("| model | gap | SARSOP's setting | SARSOP, s | search, ms | check, ms | times sooner |")
    print("|---|---|---|---|---|---|---|")
    rows = [
        compare(name, model, options) for name, model in models(options) if options.only in name
    ]
    if ratios := [ratio for ratio in rows if ratio]:
        print(f"\nGeometric mean {geometric_mean(ratios):,.0f}, least {min(ratios):,.1f}.")


if __name__ == "__main__":
    main()
