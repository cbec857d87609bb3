"""The independent ways to an instance's answer, and what its stored certificate proves."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from verilmdp.checking import check, check_claim, check_formula
from verilmdp.io.certificates.moment_proofs import read_claims, write_claims
from verilmdp.io.certificates.plans import read_certificate, write_certificate
from verilmdp.io.certificates.verdicts import read_formula_certificate, write_formula_certificate
from verilmdp.model.errors import CertificateError, UndecidedError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.matching import Answer, Claim, Listing, Question
from verilmdp.model.moments import Mixture
from verilmdp.planning.results import LpDetails
from verilmdp.planning.solve import solve
from verilmdp.runtime.supervisor import Supervisor
from verilmdp.testing.belief_grid import grid_bounds
from verilmdp.testing.enumeration import best_share, best_value, has_grid_model
from verilmdp.testing.instance import FITS, Instance, Span

SEARCH_GAP = 1e-4
LP_MEGABYTES = 64
LP_ERROR = 1e-7
FLOAT_ERROR = 1e-10


class Finding(NamedTuple):
    span: Span
    solver: str
    write_certificate: Callable[[Path], None] | None = None


Route = Callable[[Instance, Supervisor], Finding]
"""Raises InputError or UndecidedError where it cannot answer."""


def routes_for(instance: Instance) -> Iterator[tuple[str, Route, bool]]:
    """Each route's name, the route, and whether it runs only while fewer than two have answered."""
    if instance.kind == "model":
        criterion = instance.model.criterion
        is_finite = criterion.horizon is not None
        yield "planner", _planner, False
        if is_finite and not criterion.minimize:
            yield "enumeration", _enumerated_histories, False
        if is_finite:
            yield "lp", _history_lp, False
        if not (criterion.minimize or criterion.is_undiscounted_total):
            yield "grid", _belief_grid, True
    elif instance.kind == "formula":
        for name, route_name in (
            ("maxsat", "formula"),
            ("encoding", "encoding"),
            ("planner", "planner"),
        ):
            yield name, partial(_round_trip, route_name), False
        yield "enumeration", _enumerated_assignments, False
    else:
        yield "search", _moment_search, False
        if instance.question.grid:
            yield "cpsat", partial(_moment_solver, "cpsat"), False
            yield "enumeration", _enumerated_mixtures, False
        yield "milp", partial(_moment_solver, "milp"), True


def rounding(model: LMDP) -> float:
    """A generous allowance for the error of a value that was summed in floats."""
    steps = model.criterion.horizon or 1 / (float(1 - model.criterion.discount) or 1e-3)
    largest = steps * np.abs(model.edges.reward).max() + np.abs(model.edges.terminal).max()
    return FLOAT_ERROR * float(largest)


def _planner(instance: Instance, supervisor: Supervisor) -> Finding:
    method = "search" if instance.model.criterion.horizon is None else "exact"
    plan = solve(
        instance.model, method=method, gap=SEARCH_GAP, time_limit=supervisor.seconds_left()
    )
    span = Span.of(plan.lower, plan.upper) if plan.exact is None else Span.of(plan.exact)
    solver = f"verilmdp solve --method {method}"
    return Finding(span, solver, partial(write_certificate, plan.certificate))


def _enumerated_histories(instance: Instance, supervisor: Supervisor) -> Finding:
    value = best_value(instance.model, supervisor.has_stopped)
    return Finding(Span.of(value), "enumeration of histories")


def _history_lp(instance: Instance, supervisor: Supervisor) -> Finding:
    model, seconds = instance.model, supervisor.seconds_left()
    details = solve(model, method="lp", time_limit=seconds, memory_limit=LP_MEGABYTES).details
    if not isinstance(details, LpDetails) or (value := details.solver_value) is None:
        raise UndecidedError("the solver was cut short")
    return Finding(Span.of(value).widened(LP_ERROR * abs(value) + rounding(model)), "GLOP")


def _belief_grid(instance: Instance, supervisor: Supervisor) -> Finding:
    span = grid_bounds(instance.model, supervisor.has_stopped)
    return Finding(span.widened(rounding(instance.model)), "value iteration on a grid")


def _round_trip(route: str, instance: Instance, supervisor: Supervisor) -> Finding:
    from verilmdp.papers.satisfiability.round_trip import round_trip

    seconds = supervisor.seconds_left()
    trip = round_trip(instance.formula, routes=[route], planner_seconds=seconds, time_limit=seconds)
    if trip.disagreements:
        raise CertificateError("; ".join(trip.disagreements))
    found = trip.routes[route]
    if not found.ran:
        raise UndecidedError(found.note)
    write = partial(write_formula_certificate, trip.certificate) if trip.certificate else None
    solver = "Glucose 4 and RC2" if route == "formula" else f"verilmdp sat --routes {route}"
    return Finding(Span(found.lower, found.upper), solver, write)


def _enumerated_assignments(instance: Instance, _: Supervisor) -> Finding:
    return Finding(Span.of(best_share(instance.formula)), "enumeration of assignments")


def _moment_search(instance: Instance, supervisor: Supervisor) -> Finding:
    from verilmdp.moments.matching import matcher

    with matcher("auto", supervisor.seconds_left(), 0, None) as matching:
        result = matching.decide(instance.moments, instance.question)
    # Without a claim the word is an outside solver's, and that has a route of its own.
    if result.claim is None:
        raise UndecidedError("it found neither a model nor a proof")
    write = partial(write_claims, instance.moments, [result.claim])
    return Finding(FITS[result.status], "verilmdp match", write)


def _moment_solver(engine: str, instance: Instance, supervisor: Supervisor) -> Finding:
    from verilmdp.moments import engines
    from verilmdp.moments.matching import matcher
    from verilmdp.moments.problem import Problem

    # `match` would go on to the search, and let that speak for the solver.
    with matcher(engine, supervisor.seconds_left(), 0, None) as matching:
        word = engines.ask(
            Problem(instance.moments, instance.question, matching.supervisor, 0), engine
        )
    if word is False:
        raise UndecidedError("the solver could not tell")
    if isinstance(word, Mixture):
        check_claim(instance.moments, Claim(instance.question, word))
    return Finding(Span.of(word is not True), engines.SOLVERS[engine])


def _enumerated_mixtures(instance: Instance, supervisor: Supervisor) -> Finding:
    fits = has_grid_model(instance.moments, instance.question, supervisor.has_stopped)
    return Finding(Span.of(fits), "enumeration of mixtures")


def proved_by(instance: Instance, certificate: Path) -> Span:
    """What the checker proves about the instance's own question. Raises CertificateError."""
    if instance.kind == "formula":
        verdict = check_formula(instance.formula, read_formula_certificate(certificate))
        return Span(verdict.lower, verdict.upper)
    if instance.kind == "model":
        bounds = check(instance.model, read_certificate(certificate))
        if bounds.objective != "mean":
            raise CertificateError(f"it is for the objective {bounds.objective}, not the mean")
        return (
            Span.of(bounds.lower, bounds.upper) if bounds.exact is None else Span.of(bounds.exact)
        )
    claims, asked = read_claims(certificate, instance.moments), instance.question
    for claim in claims:
        check_claim(instance.moments, claim)
    for claim in claims:
        if claim.status == Answer.INFEASIBLE and _includes(claim.question, asked):
            return FITS[Answer.INFEASIBLE]
    for claim in claims:
        evidence = claim.evidence
        for model in evidence.models if isinstance(evidence, Listing) else [evidence]:
            if isinstance(model, Mixture):
                check_claim(instance.moments, replace(claim, question=asked, evidence=model))
                return FITS[Answer.FOUND]
    raise CertificateError(f"it does not say whether a {asked} fits")


def _includes(wide: Question, narrow: Question) -> bool:
    def divides(step: int | None, grid: int | None) -> bool:
        return grid is None or (step is not None and grid % step == 0)

    return (
        (wide.contexts is None or (narrow.contexts or wide.contexts + 1) <= wide.contexts)
        and divides(narrow.grid, wide.grid)
        and divides(narrow.weight_unit, wide.weight_grid)
        and wide.weights in (None, narrow.weights)
        and narrow.tolerance <= wide.tolerance
    )
