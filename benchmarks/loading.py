"""Time the loading of large models, beside Polars reading the same file.

Each run has a process of its own, so that its peak memory is its own. Imports are not timed.
"""

import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer

from benchmarks.inputs import published
from verilmdp import from_arrays, read_model

TABLES: dict[str, Callable[[], published.Arrays]] = {
    "5 million rows": partial(published.sampled_table, 10_000, 5, 33),
    "5 million rows, 17 digits": partial(published.sampled_table, 10_000, 5, 33),
    "cardiovascular": published.cardiovascular,
    "100,000 states": partial(published.sampled_table, 100_000, 4, 4),
    "a million states": partial(published.sampled_table, 1_000_000, 4, 4),
}


def write_table(name: str, path: Path) -> int:
    frame = pl.DataFrame(TABLES[name]())
    digits: Any = {"float_scientific": True, "float_precision": 16} if "17" in name else {}
    frame.write_csv(path, **digits)
    return len(frame)


def ours(path: Path) -> Callable[[], object]:
    return partial(read_model, path, horizon=10, initial={"0": 1}, rewards="hidden")


def plain(path: Path) -> Callable[[], object]:
    """Sparse rows of probabilities and their expected rewards, in floats and with no checks."""

    def build() -> object:
        table = pl.read_csv(path, schema_overrides={"reward": pl.Float64})
        names = "state", "action", "context", "next_state"
        state, action, context, target = (table[name].to_numpy() for name in names)
        row = (state * (action.max() + 1) + action) * (context.max() + 1) + context
        order = np.argsort(row * (target.max() + 1) + target, kind="stable")
        row, chance = row[order], table["probability"].to_numpy()[order]
        chance /= np.bincount(row, chance)[row]
        reward = np.bincount(row, chance * table["reward"].to_numpy()[order])
        return np.bincount(row).cumsum(), target[order], chance, reward

    return build


def mallard() -> Callable[[], object]:
    return partial(from_arrays, **published.mallard())


def timed(prepare: Callable[[], Callable[[], object]]) -> tuple[float, float]:
    load, began = prepare(), perf_counter()
    load()
    unit = 1 if sys.platform == "darwin" else 1024
    return perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def apart[Result](task: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(task, *arguments).result()


def main(names: Annotated[list[str] | None, typer.Argument()] = None, repeats: int = 3) -> None:
    def best(prepare: Callable[[], Callable[[], object]]) -> tuple[float, float]:
        return min(apart(timed, prepare) for _ in range(repeats))

    print("| model | outcomes | seconds | GB | Polars and NumPy, seconds | GB | ratio |")
    print("|---|---|---|---|---|---|---|")
    print("| mallards, from arrays | 4.05 million | {:.2f} | {:.2f} | | | |".format(*best(mallard)))
    for name in names or TABLES:
        with TemporaryDirectory() as folder:
            rows = apart(write_table, name, path := Path(folder, "table.csv"))
            own, peer = best(partial(ours, path)), best(partial(plain, path))
        cells = (f"{number:.2f}" for number in (*own, *peer))
        print(
            f"| {name} | {rows / 1e6:.3g} million | {' | '.join(cells)} | {own[0] / peer[0]:.1f} |"
        )


if __name__ == "__main__":
    typer.run(main)
