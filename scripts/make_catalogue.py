"""Build the catalogue's generated files, and list any new ones in its index.

`certify_instances.py --record` then adds their answers and certificates.
"""

import random
from fractions import Fraction
from itertools import combinations, product
from pathlib import Path
from typing import Any

import verilmdp as v
from verilmdp.testing.folders import add_to_index

FOLDER = Path(__file__).parent.parent / "instances"


def every_clause(variables: int) -> v.Formula:
    signs = product(*((x, -x) for x in range(1, variables + 1)))
    return v.Formula(variables, tuple(signs))


def pigeons(count: int, holes: int) -> v.Formula:
    seats = [[pigeon * holes + hole + 1 for hole in range(holes)] for pigeon in range(count)]
    apart = [(-x, -y) for hole in zip(*seats, strict=True) for x, y in combinations(hole, 2)]
    return v.Formula(count * holes, (*map(tuple, seats), *apart))


def two_colours(corners: int) -> v.Formula:
    sides = [(x, x % corners + 1) for x in range(1, corners + 1)]
    return v.Formula(corners, tuple((s * x, s * y) for x, y in sides for s in (1, -1)))


def planted(variables: int, clauses: int) -> v.Formula:
    """Random clauses that hold when just the odd variables are true."""
    triples = combinations(range(1, variables + 1), 3)
    signed = (own for triple in triples for own in product(*((x, -x) for x in triple)))
    holding = [own for own in signed if any((x > 0) == (x % 2 == 1) for x in own)]
    draw = random.Random(0).random
    return v.Formula(variables, tuple(sorted(holding, key=lambda _: draw())[:clauses]))


def models() -> dict[str, tuple[v.LMDP, str]]:
    short, pair = v.combination_lock(2, key=[1]), v.matching_pair(2)
    contradiction = every_clause(1)
    clashes = v.Formula(3, ((1,), (-1,), (2,), (-2,), (1, 2, -3), (3,), (-1, -3)))
    return {
        "lock": (v.combination_lock(4, key=[1, 0, 1]), "a combination lock of length 4"),
        "lock-reference": (v.combination_lock(4, reference=True), "its look-alike, with no key"),
        "decodable": (v.decodable_lock(3, 2, key=[1, 0]), "a lock that is decodable in 5 steps"),
        "decodable-reference": (v.decodable_lock(3, 2, reference=True), "its look-alike"),
        "formula": (v.formula_model(clashes, 2), "7 clauses, two variables to an action"),
        "formula-separated": (
            v.separated_formula_model(every_clause(2), "1/8"),
            "all clauses on two variables, separated by sign codes with delta 1/8",
        ),
        "formula-family": (
            v.augment(v.formula_model(contradiction), v.formula_family(contradiction)),
            "x and not x, separated by a family that leaks nothing",
        ),
        "augmented-parity": (
            v.augment(short, v.parity_family(4)),
            "a lock of length 2 with the parity family of degree 4",
        ),
        "augmented-grid": (
            v.augment(v.formula_model(contradiction), v.grid_family(2, 1)),
            "x and not x with a null-vector family of degree 1, whose symbols leak the clause",
        ),
        "prefix": (v.with_prefix(short, 2, "1/8"), "two steps of counting before a lock"),
        "lower-bound": (
            v.lower_bound_instance(3, key=[1, 0, 1]),
            "rewards that look like fair coins below degree 3",
        ),
        "matching-pair-1": (pair[0], "two contexts with the moments of the other half to degree 2"),
        "matching-pair-2": (pair[1], "the other half"),
        "random": (v.random_lmdp(3, 3, 2, 4, seed=1), "random transitions"),
        "random-separated": (
            v.random_lmdp(2, 3, 2, 4, separation="1/4", seed=2),
            "random transitions, separated by exactly 1/4",
        ),
        "reward-mixing": (v.random_reward_mixing(3, 2, 2, 4, seed=3), "random reward means"),
        "bandit": (v.random_bandit(3, 3, 5, seed=4), "three arms with random means"),
    }


def formulas() -> dict[str, tuple[v.Formula, str]]:
    return {
        "planted": (planted(8, 34), "random 3SAT around one assignment"),
        "even-cycle": (two_colours(6), "two colours for a cycle of 6"),
        "odd-cycle": (two_colours(7), "two colours for a cycle of 7"),
        "seated-pigeons": (pigeons(3, 3), "3 pigeons in 3 holes"),
        "crowded-pigeons": (pigeons(4, 3), "4 pigeons in 3 holes"),
        "every-clause": (every_clause(3), "all 8 clauses on three variables"),
    }


def moment_files() -> dict[str, v.Moments]:
    def coins(weights: list[str], *biases: dict[str, str]) -> v.Mixture:
        laws: list[dict[Any, dict[Any, Any]]] = [
            {item: {0: 1 - Fraction(p), 1: p} for item, p in own.items()} for own in biases
        ]
        return v.Mixture.of(weights, laws)

    quarters = coins(["1/4", "3/4"], {"x": "1/4", "y": "1"}, {"x": "3/4", "y": "1/2"})
    three = coins(["1/4", "1/2", "1/4"], {"x": "0"}, {"x": "1/2"}, {"x": "1"})
    x, y = ("x", 1), ("y", 1)
    return {
        "quarters": v.exact_moments(quarters, 3, minimal=True),
        "three-coins": v.exact_moments(three, 4, minimal=True),
        "negative-variance": v.Moments.of([([x], "1/2"), ([x, x], "1/5")]),
        "survey": v.Moments.of([([x], 0.52, 0.02), ([y], 0.49, 0.02), ([x, y], 0.33, 0.02)]),
    }


QUESTIONS: dict[str, tuple[str, dict[str, int], str]] = {
    "quarters": ("quarters", {"contexts": 2, "grid": 4, "weight_grid": 4}, "a model in quarters"),
    "quarters-in-thirds": (
        "quarters",
        {"contexts": 2, "grid": 3, "weight_grid": 4},
        "the same moments, on a grid that misses their model",
    ),
    "three-coins": ("three-coins", {"contexts": 3, "grid": 2, "weight_grid": 4}, "three biases"),
    "three-coins-as-two": ("three-coins", {"contexts": 2}, "which two biases cannot imitate"),
    "negative-variance": ("negative-variance", {"contexts": 2}, "moments that no mixture has"),
    "survey": ("survey", {"contexts": 2}, "two correlated answers, with tolerances"),
    "survey-as-one": ("survey", {"contexts": 1}, "which are not independent"),
}


def main(folder: Path = FOLDER) -> None:
    entries: dict[str, dict[str, Any]] = {}
    for part in ("constructions", "formulas", "matching"):
        (folder / part).mkdir(exist_ok=True)
    for name, (model, about) in models().items():
        v.write_model(model, folder / (file := f"constructions/{name}.json"))
        entries[f"constructions/{name}"] = {"file": file, "about": about}
    for name, (formula, about) in formulas().items():
        v.write_dimacs(formula, folder / (file := f"formulas/{name}.cnf"))
        entries[f"formulas/{name}"] = {"file": file, "about": about}
    for name, moments in moment_files().items():
        v.write_moments(moments, folder / f"matching/{name}.json")
    for name, (source, options, about) in QUESTIONS.items():
        file = f"matching/{source}.json"
        entries[f"matching/{name}"] = {"file": file, "about": about, "options": options}
    add_to_index(folder, entries)


if __name__ == "__main__":
    main()
