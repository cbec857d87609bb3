"""The answers of `match`, as JSON and as lines for a person."""

from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from verilmdp.cli.output import as_flags
from verilmdp.model.matching import Answer
from verilmdp.model.moments import Mixture
from verilmdp.model.numbers import spelled
from verilmdp.moments.questions import Bracket, Census
from verilmdp.moments.results import Match
from verilmdp.moments.twins import Twins

SHOWN_ITEMS = 20
SHOWN_MODELS = 5

HELPERS = {
    None: "",
    "search": "; the search then found the certificate",
    "numeric fit": ", for a relaxation; a numeric fit then finished the model",
}

Line = tuple[str, str]


class Printed(NamedTuple):
    fields: dict[str, object]
    lines: list[Line]
    has_proof: bool = False


def _model_fields(model: Mixture | None) -> dict[str, object]:
    return {"weights": model and model.weights, "laws": model and model.laws}


def _found_fields(result: Match | None) -> dict[str, object]:
    fields = _model_fields(result.model if result else None)
    if result and result.decimals:
        laws = [
            {item: {z: float(p) for z, p in row.items()} for item, row in each.items()}
            for each in result.decimals.laws
        ]
        fields = {"weights": list(map(float, result.decimals.weights)), "laws": laws}
    return {**fields, "exact_kind": result and result.exact_kind}


def _spelling(numbers: Iterable[Fraction]) -> Callable[[Fraction], str]:
    """Fractions if all of them are short, and otherwise decimals."""
    return str if all(x.denominator <= 100 for x in numbers) else lambda x: f"{float(x):.6g}"


def _model_lines(model: Mixture) -> Iterator[Line]:
    """A column for each context. Of two outcomes, the second says all."""
    distributions, outcomes = model.laws, model.outcomes[len(model.outcomes) == 2 :]
    spell = _spelling(
        [
            *model.weights,
            *(
                p
                for distribution in distributions
                for row in distribution.values()
                for p in row.values()
            ),
        ]
    )
    rows = [("weight", *map(spell, model.weights))] + [
        (
            f"P({item}={outcome})",
            *(spell(distribution[item][outcome]) for distribution in distributions),
        )
        for item in model.items[:SHOWN_ITEMS]
        for outcome in outcomes
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for at, row in enumerate(rows):
        yield "Model" * (at == 0), "  ".join(map(str.ljust, row, widths, strict=False)).rstrip()
    if len(model.items) > SHOWN_ITEMS:
        yield "", f"and {len(model.items) - SHOWN_ITEMS} more items; --json has them all"


def _verdict(result: Match) -> Iterator[Line]:
    if result.model:
        yield "Found", f"a {result.question}, checked"
        if result.decimals:
            yield "", "its numbers are algebraic; these are close decimals"
        yield from _model_lines(result.model)
        return
    if result.refuted is None:
        yield "Unknown", f"whether a {result.question} fits"
    else:
        assurance = "checked" if result.claim else "not checked"
        yield "Infeasible", f"no {result.refuted} fits, {assurance}"
        if result.scope == "grid":
            yield "", "this covers only the grid; a real model may fit"
    yield "Because", as_flags(result.reason or "")


def of_match(result: Match) -> Printed:
    fields = {
        "status": result.status,
        "assurance": result.assurance,
        **_found_fields(result),
        "engine": result.engine,
        "helped_by": result.helped_by,
        "scope": result.scope,
        "refuted": result.refuted and result.refuted.as_json(),
        "reason": result.reason and as_flags(result.reason),
        "suggested_tolerance": result.suggested_tolerance,
        "stopped_by": result.stopped_by,
        "seconds": result.seconds._asdict(),
    }
    search, check = result.seconds
    time = "Time", f"{search:.3f} s to search, {check:.3f} s to check"
    lines = list(_verdict(result))
    is_exact = not (result.question.tolerance or result.moments.floats[1].any())
    if result.refuted and is_exact and not result.suggested_tolerance:
        lines.append(
            ("", "these values count as exact; if they are rounded, see --least-tolerance")
        )
    if result.engine:
        lines.append(("Engine", result.engine + HELPERS[result.helped_by]))
    return Printed(fields, [*lines, time], bool(result.claim))


def _of_bracket(bracket: Bracket, details: dict[str, object], headline: Line) -> Printed:
    fit, refutation, is_settled = bracket
    status = Answer.UNKNOWN if not is_settled else Answer.FOUND if fit else Answer.INFEASIBLE
    results = [result for result in (fit, refutation) if result]
    fields = {
        "status": status,
        "assurance": max((result.assurance for result in results), default="heuristic"),
        **details,
        **_found_fields(fit),
        "engine": [result.engine for result in results],
        "scope": refutation and refutation.scope,
        "refuted": refutation and refutation.refuted and refutation.refuted.as_json(),
        "reason": refutation and refutation.reason,
    }
    lines = [line for result in results for line in _verdict(result)]
    return Printed(fields, [headline, *lines], any(bracket.claims()))


def of_fewest(bracket: Bracket) -> Printed:
    fit, refutation, is_settled = bracket
    upper, refuted = fit and fit.question.contexts, refutation.refuted if refutation else None
    lower = 1 if refuted is None else refuted.contexts and refuted.contexts + 1
    if lower is None:
        text = "no number of contexts fits"
    elif upper is None:
        text = f"at least {lower}"
    else:
        text = str(upper) if is_settled else f"from {lower} to {upper}"
    details = {"contexts": upper if is_settled else None, "lower": lower, "upper": upper}
    return _of_bracket(bracket, dict(details), ("Fewest", text))


def of_least_tolerance(bracket: Bracket) -> Printed:
    fit, refutation, _ = bracket
    lower = refutation.question.tolerance if refutation else Fraction(0)
    upper = fit.question.tolerance if fit else Fraction(1)
    text = f"{spelled(lower)} .. {spelled(upper)}" if upper else "0"
    return _of_bracket(bracket, {"tolerance_between": [lower, upper]}, ("Tolerance", text))


def of_census(census: Census) -> Printed:
    models, is_complete = census.models, census.is_complete
    status = Answer.UNKNOWN if not is_complete else Answer.FOUND if models else Answer.INFEASIBLE
    fields = {
        "status": status,
        "assurance": "checked",
        **_model_fields(models[0] if models else None),
        "scope": "grid",
        "count": len(models),
        "complete": is_complete,
        "identifiable": census.is_identifiable,
        "models": list(map(_model_fields, models)),
    }
    count = f"{'exactly' if is_complete else 'at least'} {len(models):,} on the grid"
    identifiable = {True: "yes, on the grid", False: "no", None: "unknown"}[census.is_identifiable]
    lines = [("Models", f"{count}, up to relabelling, checked")]
    lines += [("Identifiable", identifiable)] * bool(models)
    lines += [line for model in islice(models, SHOWN_MODELS) for line in _model_lines(model)]
    more = ("", f"and {len(models) - SHOWN_MODELS:,} more models; --json has them all")
    lines += [more] * (len(models) > SHOWN_MODELS)
    return Printed(fields, lines, is_complete or bool(models))


def of_twins(result: Match, twins: Twins | None) -> Printed:
    fields, lines = of_match(result).fields, list(_verdict(result))
    if twins is None:
        none = ("Twin", "none found within the time limit, which does not show that none exists")
        status = Answer.UNKNOWN if result.model else result.status
        lines += [none] * bool(result.model)
        return Printed({**fields, "status": status, "twin": None}, lines, bool(result.claim))
    name = ", ".join(f"{item}={outcome}" for item, outcome in twins.moment)
    values = " against ".join(map(_spelling(twins.values), twins.values))
    details = {
        "degree": twins.degree,
        "repeats": twins.repeats,
        "moment": twins.moment,
        "values": twins.values,
    }
    extent = f"degree {twins.degree}" + " on distinct items" * (not twins.repeats)
    lines += [("Twin", f"agrees to {extent}, checked; P({name}) is {values}")]
    twin = {**_model_fields(twins.second), **details}
    return Printed({**fields, "twin": twin}, [*lines, *_model_lines(twins.second)], True)


def of_export(path: Path, is_exact: bool) -> Printed:
    kind = "exact" if is_exact else "a relaxation: it can refute, but its solutions need not fit"
    fields = {"written": str(path), "exact": is_exact, "assurance": "solver"}
    return Printed(dict(fields), [("Encoding", kind), ("Written to", str(path))])
