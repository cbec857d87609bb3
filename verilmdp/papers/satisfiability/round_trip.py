"""Find a formula's largest share of satisfied clauses by three routes, and compare them."""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache
from itertools import combinations
from time import perf_counter
from typing import Literal

from verilmdp.checking import check_formula
from verilmdp.io.certificates.verdicts import write_drat, write_formula_certificate
from verilmdp.io.dimacs import as_formula
from verilmdp.io.files import FilePath
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.model.errors import InputError, UndecidedError, unknown
from verilmdp.model.formula import Formula, FormulaCertificate, Lemma
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.papers.constructions.formulas import assignment_of, choosing_steps, formula_model
from verilmdp.papers.satisfiability.plans import best_plan
from verilmdp.papers.satisfiability.separated import SeparatedResult, judge, separated_version
from verilmdp.papers.satisfiability.solvers import best_assignment, decide
from verilmdp.planning.solve import solve
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor

ROUTES = ("formula", "encoding", "planner")
FEW_LINES = 3000
"""So short a proof is checked sooner than the loops that find hints are loaded."""


@dataclass(frozen=True)
class Route:
    """What one route says of the value. Bounds that differ mean that it was cut short."""

    ran: bool
    lower: Fraction = Fraction(0)
    upper: Fraction = Fraction(1)
    satisfied: Fraction | None = None
    """The share of the formula's clauses that the route's own assignment satisfies."""
    true_variables: tuple[int, ...] = ()
    seconds: float = 0
    note: str | None = None

    @property
    def value(self) -> Fraction | None:
        return self.lower if self.lower == self.upper else None

    @property
    def span(self) -> str:
        return f"{self.lower} .. {self.upper}" if self.value is None else str(self.value)


@dataclass(frozen=True)
class RoundTrip:
    """What each route says about a formula, and whether they agree."""

    routes: dict[str, Route]
    disagreements: list[str]
    satisfiable: bool | None
    """None if undecided, or if the routes disagree."""
    value: Fraction | None
    certificate: FormulaCertificate | None
    assurance: Literal["checked", "solver"]
    separated: SeparatedResult | None = None

    @property
    def agree(self) -> bool:
        return not self.disagreements


def round_trip(
    formula: Formula | FilePath,
    *,
    width: int = 1,
    delta: Number | None = None,
    family: bool = False,
    routes: Collection[str] = ROUTES,
    planner_seconds: float = 5,
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
    drat: FilePath | None = None,
) -> RoundTrip:
    """See docs/satisfiability.md.

    Args:
        width: how many variables an action sets.
        delta: also build the separated version, and test Proposition F.2.
        family: build the version of Theorem 5.5 instead.
        routes: any of "formula", "encoding" and "planner".
        planner_seconds: for each call of the planner, which then gives bounds only.
        out: where to write the certificate: an assignment, and a DRUP proof if unsatisfiable.
        drat: where to write the solver's own proof, if there is one, for drat-trim.
    """
    formula = as_formula(formula)
    seed = as_seed(seed)
    for name in routes:
        if name not in ROUTES:
            raise unknown("route", name, ROUTES)
    choosing_steps(formula, width)
    require_amount("`planner_seconds`", planner_seconds)
    for name, path, kind in (("out", out, Kind.SAT), ("drat", drat, Kind.DRAT)):
        if path is not None:
            require_writable(path, kind)
            if "formula" not in routes:
                raise InputError(f"`{name}` needs the formula route, which makes the proof")
    with Supervisor(time_limit) as supervisor:
        trip = _Trip(formula, width, planner_seconds, supervisor)
        version = (
            separated_version(formula, width, delta, family, seed)
            if delta is not None or family
            else None
        )
        result = trip.compared(
            {
                name: trip.run(name) if name in routes else Route(False, note="not asked for")
                for name in ROUTES
            }
        )
        if out is not None and result.certificate is not None:
            write_formula_certificate(result.certificate, out)
        if drat is not None and trip.solver_proof is not None:
            write_drat(trip.solver_proof, drat)
        if version is None or result.value is None or supervisor.has_stopped():
            return result
        best = max(result.routes.values(), key=lambda route: route.satisfied or 0).true_variables
        found = judge(
            version, formula, width, best, result.certificate, supervisor, planner_seconds
        )
    failed = [f"{found.statement} fails on the separated model"] * (found.verdict == "fails")
    return replace(result, separated=found, disagreements=failed)


class _Trip:
    def __init__(
        self, formula: Formula, width: int, planner_seconds: float, supervisor: Supervisor
    ) -> None:
        self.formula, self.width, self.planner_seconds, self.supervisor = (
            formula,
            width,
            planner_seconds,
            supervisor,
        )
        self.model: Callable[[], LMDP] = cache(lambda: formula_model(formula, width))
        self.certificate: FormulaCertificate | None = None
        self.solver_proof: tuple[Lemma, ...] | None = None

    def planner_time(self) -> float:
        return min(self.planner_seconds, self.supervisor.seconds_left())

    def run(self, name: str) -> Route:
        if self.supervisor.has_stopped():
            return Route(False, note=f"stopped ({self.supervisor.stopped_by})")
        began = perf_counter()
        try:
            route = {
                "formula": self._formula,
                "encoding": self._encoding,
                "planner": self._planner,
            }[name]()
        except InputError as error:
            route = Route(False, note=f"the model cannot be handled: {error}")
        except UndecidedError as error:
            route = Route(True, note=str(error))
        return replace(route, seconds=perf_counter() - began)

    def _found(
        self, lower: Fraction, upper: Fraction, true: tuple[int, ...], note: str | None = None
    ) -> Route:
        return Route(True, lower, upper, self.formula.share_satisfied(true), true, note=note)

    def _formula(self) -> Route:
        certificate = decide(self.formula, self.supervisor, with_proof=True)
        self.solver_proof = certificate.refutation
        if len(certificate.refutation or ()) > FEW_LINES:
            from verilmdp.papers.satisfiability.hinting import with_hints

            certificate = with_hints(self.formula, certificate.refutation or (), self.supervisor)
        satisfiable, lower, upper = check_formula(
            self.formula, certificate, self.supervisor.has_stopped
        )
        self.certificate = certificate
        if satisfiable:
            return self._found(lower, upper, certificate.true_variables)
        try:
            best = best_assignment(self.formula, self.supervisor)
        except UndecidedError as error:
            return self._found(lower, upper, (), str(error))
        self.certificate = replace(certificate, true_variables=best)
        share = self.formula.share_satisfied(best)
        return self._found(share, min(share, upper), best)

    def _encoding(self) -> Route:
        policy, value = best_plan(self.model(), self.supervisor)
        return self._found(value, value, assignment_of(policy, self.formula, self.width))

    def _planner(self) -> Route:
        plan = solve(self.model(), method="exact", time_limit=self.planner_time())
        true = assignment_of(plan.policy, self.formula, self.width)
        if plan.exact is not None:
            return self._found(plan.exact, plan.exact, true)
        # A value is an integer number of clauses.
        count = len(self.formula.clauses)
        lower = Fraction(math.ceil(Fraction(plan.lower) * count), count)
        upper = Fraction(math.floor(Fraction(plan.upper) * count), count)
        return self._found(lower, upper, true, f"stopped ({plan.stopped_by})")

    def compared(self, routes: dict[str, Route]) -> RoundTrip:
        disagreements = [
            f"the {name} route found {route.span}, but its assignment satisfies {route.satisfied}"
            for name, route in routes.items()
            if route.satisfied is not None and not route.lower == route.satisfied <= route.upper
        ] + [
            f"the {name} route found {route.span}, but the {other} route found {theirs.span}"
            for (name, route), (other, theirs) in combinations(routes.items(), 2)
            if max(route.lower, theirs.lower) > min(route.upper, theirs.upper)
        ]
        if disagreements:
            return RoundTrip(routes, disagreements, None, None, self.certificate, "solver")
        lower, upper = max(r.lower for r in routes.values()), min(r.upper for r in routes.values())
        value = lower if lower == upper else None
        satisfiable = True if lower == 1 else False if upper < 1 else None
        # An assignment is tested on the formula itself; so is a proof that one clause must fail.
        all_but_one = (
            self.certificate is not None
            and value is not None
            and (1 - value) * len(self.formula.clauses) <= 1
        )
        is_checked = (
            value == 1 or all_but_one or (value is not None and routes["planner"].value == value)
        )
        return RoundTrip(
            routes, [], satisfiable, value, self.certificate, "checked" if is_checked else "solver"
        )
