"""The separated versions of a formula's model, and their values against the papers' claims."""

from collections.abc import Collection
from contextlib import suppress
from fractions import Fraction
from math import nextafter
from typing import Literal, NamedTuple

import numpy as np

from verilmdp.checking import Reduction, check_reduction
from verilmdp.diagnostics.separation import separation
from verilmdp.model.errors import InputError, UndecidedError
from verilmdp.model.formula import Formula, FormulaCertificate
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.papers.constructions.augmenting import augment
from verilmdp.papers.constructions.building import exact
from verilmdp.papers.constructions.formulas import (
    choosing_steps,
    formula_family,
    formula_model,
    separated_formula_model,
    unsatisfiable_bound,
)
from verilmdp.planning.solve import solve
from verilmdp.runtime.supervisor import Supervisor

REPLAY_ERROR = Fraction(1, 10**9)


class SeparatedVersion(NamedTuple):
    model: LMDP
    asked: Fraction
    """The separation that it must have."""
    leak: Fraction | None
    """For the version with a family: gamma, the most that its symbols can add to the value."""


class SeparatedResult(NamedTuple):
    statement: str
    separation: Fraction
    at_least: Fraction
    at_most: Fraction
    """What the statement says of the optimum."""
    lower: float
    upper: float
    """What the checker proved of it."""
    replayed: float
    """What the best assignment earns there, in floats."""
    verdict: Literal["holds", "fails", "undecided"]
    upper_by: Literal["planner", "proof"]
    """Whether `upper` is from the planner's certificate, or from the formula's."""


def reduction_of(model: LMDP, formula: Formula, width: int) -> Reduction:
    """For `separated_formula_model`, whose states are by step and symbol."""
    steps = choosing_steps(formula, width)
    states = np.arange(len(model.states)).reshape(steps + 1, -1)
    return Reduction(np.arange(len(model.contexts)) // 2, states[[*range(steps), steps - 1]], width)


def separated_version(
    formula: Formula, width: int, delta: Number | None, with_family: bool, seed: int
) -> SeparatedVersion:
    if delta is not None and not with_family:
        return SeparatedVersion(
            separated_formula_model(formula, delta, width, seed), exact("delta", delta), None
        )
    family = formula_family(formula, width, delta)
    model = augment(formula_model(formula, width), family)
    asked = family.separation() if delta is None else exact("delta", delta)
    return SeparatedVersion(model, asked, family.distance(choosing_steps(formula, width) + 1))


def judge(
    version: SeparatedVersion,
    formula: Formula,
    width: int,
    best: Collection[int],
    certificate: FormulaCertificate | None,
    supervisor: Supervisor,
    seconds: float,
) -> SeparatedResult:
    """Test the separation exactly, and the optimum by the formula's proof and by the planner."""
    (model, asked, leak), by_proof = version, Fraction(1)
    if certificate is not None and leak is None:
        with suppress(UndecidedError):
            reduction = reduction_of(model, formula, width)
            by_proof = check_reduction(
                model, formula, certificate, reduction, supervisor.has_stopped
            )
    seconds = min(seconds, supervisor.seconds_left())
    value, replayed = formula.share_satisfied(best), _replayed(model, width, best)
    if leak is not None:
        statement, at_most = "Theorem 5.5", min(Fraction(1), value + leak)
    else:
        statement, at_most = (
            "Proposition F.2",
            value if value == 1 else unsatisfiable_bound(formula, asked, width),
        )
    try:
        plan = solve(model, method="exact", time_limit=seconds)
    except InputError:
        # Too large for exact arithmetic.
        plan = solve(model, gap=0, time_limit=seconds)
    lower, upper = (plan.lower, plan.upper) if plan.exact is None else (plan.exact, plan.exact)
    delta = separation(model).delta
    fails = delta < asked or replayed < value - REPLAY_ERROR or lower > min(at_most, by_proof)
    holds, by_planner = min(upper, by_proof) <= at_most, upper <= by_proof
    least = plan.upper if by_planner else min(nextafter(float(by_proof), 2), 1)
    verdict: Literal["holds", "fails", "undecided"] = (
        "fails" if fails else "holds" if holds else "undecided"
    )
    return SeparatedResult(
        statement,
        delta,
        value,
        at_most,
        plan.lower,
        least,
        replayed,
        verdict,
        "planner" if by_planner else "proof",
    )


def _replayed(model: LMDP, width: int, true_variables: Collection[int]) -> float:
    """The value of playing an assignment whatever is seen."""
    edges, earned = model.edges, 0.0
    mass = edges.weights[:, None] * edges.initial
    for layer, stage in enumerate(model.schedule):
        digits = ("01"[layer * width + place + 1 in true_variables] for place in range(width))
        choices = model.menu[stage, :, model.actions.position("".join(digits))]
        after = np.zeros_like(mass)
        for choice in np.unique(choices).tolist():
            held, parts = (
                mass[:, choices == choice].sum(axis=1),
                slice(*edges.first[choice : choice + 2]),
            )
            earned += float(held @ edges.reward[:, choice])
            after[:, edges.target[parts]] += held[:, None] * edges.probability[:, parts]
        mass = after
    return earned
