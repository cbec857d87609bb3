"""Time evaluate, advise, compress and report through the library, and say what 30 nodes cost."""

import argparse
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

import verilmdp

INSTANCES = Path(__file__).parent.parent / "instances"
MODELS = ("frogs/experts.json", "bench/bandit-M6.json", "bench/many-L12.json", "bench/long-L2.json")
NODES = 30


def timed[Result](work: Callable[[], Result]) -> tuple[Result, float]:
    began = perf_counter()
    return work(), perf_counter() - began


def row(path: Path) -> str:
    model = verilmdp.read_model(path)
    solution = verilmdp.solve(model)
    policy, start = solution.policy, [{"state": model.states[model.edges.opening[0]]}]
    _, evaluating = timed(lambda: verilmdp.evaluate(model, policy))
    _, advising = timed(lambda: verilmdp.advise(model, policy, start))
    small, compressing = timed(lambda: verilmdp.compress(model, NODES, solution=solution))
    _, reporting = timed(lambda: verilmdp.report(model).html())
    return (
        f"| {path.stem} | {len(policy):,} | {1000 * evaluating:.0f} | {advising:.2f} |"
        f" {compressing:.1f} | {small.loss / abs(small.upper):.2%} | {reporting:.1f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--also", type=Path, action="append", default=[], help="another model")
    paths = [*(INSTANCES / name for name in MODELS), *parser.parse_args().also]
    # The first use loads SciPy, Matplotlib and the compiled planners.
    verilmdp.report(verilmdp.read_model(INSTANCES / "cases" / "two-drugs.json")).html()
    print(
        f"| model | nodes | evaluate, ms | advise, s | compress, s | loss at {NODES} | report, s |"
    )
    print("|---" * 7 + "|")
    for path in paths:
        print(row(path), flush=True)


if __name__ == "__main__":
    main()
