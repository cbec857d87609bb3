"""Solve public PRISM models to 0.1% beside Storm's belief unfolding, and ICU-Sepsis undiscounted.

FOLDER holds the authors' files at any depth: those of Marckvdv/memdp_benchmark, and nrp.prism and
samplerocks.prism of moves-rwth/indefinite-horizon-pomdps.
"""

import re
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import stormpy
import typer
from stormpy.pomdp import verify_with_belief_unfolding

from benchmarks.inputs import published
from verilmdp import LMDP, from_arrays, read_model, solve, write_model

OFFSETS = {f"offset{way}": "0..3" for way in ("North", "East", "South", "West")}
ANSWERS = {f"ANSWER{at}": "0..2" for at in range(4)}
MODELS: dict[str, dict[str, Any]] = {
    "grid16": {"hidden": {"VARIANT": "2..200"}, "reach": "target"},
    "grid-catchman5": {"hidden": OFFSETS, "reach": "target"},
    "grid-pacman6": {"hidden": OFFSETS, "reach": "target", "avoid": "!remain"},
    "frogger100": {"hidden": {"VARIANT": "1..99"}, "reach": "target"},
    "mastermind364": {"hidden": ANSWERS, "reach": "target"},
    "exponential24": {"hidden": {"VARIANT": "0..23"}, "reach": "target"},
    "nrp": {"const": {"K": 8}, "reach": "unfair"},
    "samplerocks": {"const": {"N": 12}, "until": "goal", "minimize": True},
    "mastermind344": {"hidden": ANSWERS, "reach": "target"},
}


def by_storm(model: LMDP, seconds: int) -> str:
    """On the same model as one POMDP, in which a goal is a state that pays or that ends."""
    with TemporaryDirectory() as folder:
        write_model(model, path := Path(folder, "model.drn"))
        asked = 'Rmin=? [F "verilmdp_until"]'
        if model.criterion.is_probability:
            pays = r"(\nstate \d+ \{\d+\})(?=\n\taction \S+ \[1)"
            path.write_text(re.sub(pays, r"\1 goal", path.read_text("utf-8")), "utf-8")
            asked = 'Pmax=? [F "goal"]'
        options = stormpy.developer.DirectEncodingParserOptions()
        options.build_choice_labeling = True
        built, began = stormpy.build_model_from_drn(path, options=options), perf_counter()
    found = verify_with_belief_unfolding(
        built, stormpy.parse_property(asked), max_exploration_time=seconds
    )
    kind = "" if found.completed_exploration else ", one side only"
    return f"{found.value:.4g}{kind} | {perf_counter() - began:.2f}"


def main(folder: Path, only: str = "", seconds: int = 60, storm_seconds: int = 20) -> None:
    print("| model | building, s | checked bounds | search, s | check, s | Storm | s |")
    print("|---|---|---|---|---|---|---|")
    for name, reading in MODELS.items():
        if re.search(only, name):
            began = perf_counter()
            model = read_model(next(folder.rglob(f"{name}.prism")), **reading)
            building, found = perf_counter() - began, solve(model, gap=0.001, time_limit=seconds)
            bounds = f"{found.lower:.6g} .. {found.upper:.6g}"
            print(
                f"| {name} | {building:.2f} | {f'exactly {found.exact}' if found.exact else bounds}"
                f" | {found.seconds.search:.3f} | {found.seconds.check:.3f}"
                f" | {by_storm(model, storm_seconds) if storm_seconds else 'not run | '} |",
                flush=True,
            )
    if re.search(only, "sepsis") and find_spec("icu_sepsis"):
        arrays = published.sepsis()
        arrays["discount"] = 1
        found = solve(from_arrays(**arrays), gap=1e-7)
        print(f"\nICU-Sepsis: {found.lower:.9g} .. {found.upper:.9g} in {sum(found.seconds):.3f} s")


if __name__ == "__main__":
    typer.run(main)
