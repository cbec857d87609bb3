"""The separation paper on planning: the 3SAT embedding, decoding, and short-memory planning."""

import math
from collections.abc import Iterator
from fractions import Fraction
from itertools import product

import numpy as np

from verilmdp.diagnostics.decoding import decodability, decoding_error
from verilmdp.diagnostics.separation import overlap_curve, separation
from verilmdp.model.arrays import from_arrays
from verilmdp.model.formula import Formula
from verilmdp.model.lmdp import LMDP
from verilmdp.papers.claims.claim import Claim, claim, optimum
from verilmdp.papers.constructions.families import tilted
from verilmdp.papers.constructions.formulas import (
    formula_model,
    separated_formula_model,
    unsatisfiable_bound,
)
from verilmdp.papers.constructions.locks import decodable_lock
from verilmdp.papers.constructions.random_models import random_lmdp
from verilmdp.planning.solve import solve


def all_clauses(variables: int) -> Formula:
    """Every assignment breaks exactly one."""
    return Formula(variables, tuple(product(*((x, -x) for x in range(1, variables + 1)))))


def embedding() -> Iterator[Claim]:
    random = np.random.default_rng(0)
    for width in (1, 2, 3):
        literals = random.integers(1, 6, (30, 3)) * random.choice([-1, 1], (30, 3))
        formula = Formula(5, tuple(map(tuple, literals.tolist())))
        best = max(
            formula.share_satisfied([x for x in range(1, 6) if n >> x - 1 & 1]) for n in range(32)
        )
        yield claim(
            "F.2: V* = MaxSAT/N, H rounded up",
            f"random, n=5, N=30, w={width}",
            optimum(formula_model(formula, width)),
            "=",
            best,
        )
    printed = formula_model(Formula(3, ((3,),)), 2, steps=3 // 2)
    yield claim(
        "F.2: V* = 1 if satisfiable, H rounded down",
        "(x3), n=3, w=2",
        optimum(printed),
        "=",
        1,
        "H = ceil(n/w) + 1",
    )
    yield claim(
        "F.2: V* <= 1 - 1/N if unsatisfiable",
        "all clauses, n=3",
        optimum(formula_model(all_clauses(3))),
        "<=",
        Fraction(7, 8),
    )
    for n, delta in ((1, "1/8"), (2, "1/16"), (2, "1/8"), (2, "1/4"), (3, "1/8")):
        formula, where = all_clauses(n), f"all clauses, n={n}, delta={delta}"
        model = separated_formula_model(formula, delta)
        yield claim(
            "F.2: separated by delta", where, separation(model).delta, ">=", Fraction(delta)
        )
        yield claim(
            "Proposition F.2: the gap",
            where,
            optimum(model),
            "<=",
            unsatisfiable_bound(formula, delta),
        )
    yield claim("F.2: dH states", where, len(model.states), "=", 8 * 4, "2dH states")
    yield claim(
        "5.1: delta = 1/sqrt(n) gives probabilities",
        "n=9",
        min(tilted([4 * Fraction(1, 3)])),
        ">=",
        0,
        "take delta = 1/(8 ceil(sqrt n))",
    )
    gap = 1 - unsatisfiable_bound(Formula(16, ((1,), (-1,))), "1/4")
    yield claim(
        "5.1: delta = 1/sqrt(n) guarantees a gap",
        "n=16",
        gap,
        ">",
        0,
        "take delta = 1/(8 ceil(sqrt n))",
    )


def decoding() -> Iterator[Claim]:
    drifting = from_arrays(
        np.array([[0.64, 0.36], [0.36, 0.64]])[:, None, None], [[0]], [1, 0], horizon=4
    )
    models = {"two drifting contexts": drifting}
    models |= {
        f"random, seed {n}": random_lmdp(3, 3, 2, 4, separation="0.6", seed=n) for n in (0, 1)
    }
    for where, model in models.items():
        overlap, contexts = float(overlap_curve(model, 4)[-1]), len(model.contexts)
        delta, worst = separation(model).delta, decoding_error(model, 4).most
        yield claim(
            "2.4: curve(h) >= delta^2 (h-1)/2",
            f"{where}, h=4",
            -math.log(overlap),
            ">=",
            delta**2 * 3 / 2,
        )
        yield claim("4.1: error <= L exp(-curve)", f"{where}, W=4", worst, "<=", contexts * overlap)
        yield claim(
            "4.1, sharper: error <= (L-1)/2 exp(-curve)",
            f"{where}, W=4",
            worst,
            "<=",
            (contexts - 1) / 2 * overlap,
        )
    lock = decodable_lock(3, 1)
    infinite_from = int((overlap_curve(lock, 8) == 0).argmax()) + 1
    yield claim(
        "2.5: the curve is infinite from N on",
        "decodable lock, n=3, k=1",
        infinite_from,
        "=",
        decodability(lock).steps,
    )


def guessing(win: float, lose: float, steps: int) -> LMDP:
    """Look (action 0) or not, then guess the context. The next `steps` pay for the outcome."""
    moves = np.zeros((2, 6, 2, 6))
    start, blank, won, lost = 0, 3, 4, 5
    for context in range(2):
        moves[context, start, [0, 1], [1 + context, blank]] = 1
        moves[context, 1:4, context, won] = moves[context, 1:4, 1 - context, lost] = 1
    moves[:, won, :, won] = moves[:, lost, :, lost] = 1
    rewards = np.array([0, 0, 0, 0, win, lose])[:, None]
    return from_arrays(moves, rewards, np.eye(6)[start], horizon=2 + steps)


def short_memory() -> Iterator[Claim]:
    fix = "rewards from step W on must be non-negative and sum to at most 1"
    for where, model, window, correction in (
        ("win 1 at step 3, W=1", guessing(1, 0, 1), 1, None),
        ("win 1 at steps 3 and 4, W=1", guessing(1, 0, 2), 1, fix),
        ("win -1/2, lose -1, W=2", guessing(-0.5, -1, 1), 2, fix),
    ):
        # The optimal policy looks first, which is also the way to the least decoding error.
        bound = float(optimum(model)) - decoding_error(model, window).least
        earned = solve(model, method="short-memory", window=window).lower
        yield claim("F.1: V(short memory) >= V* - error", where, earned, ">=", bound, correction)
