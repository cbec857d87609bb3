"""`verilmdp check`."""

import json
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Annotated

import typer

from verilmdp.cli import inputs, options
from verilmdp.cli.output import bracket, print_json, print_lines, proof_fields, say
from verilmdp.model.errors import CertificateError

if TYPE_CHECKING:
    from verilmdp.checking import Bounds, Verdict
    from verilmdp.io.certificates.moment_proofs import Proved


def check(
    given: Annotated[
        Path, typer.Argument(metavar="INPUT", help="The model, formula or moments.", readable=False)
    ],
    certificate: Annotated[
        Path,
        typer.Argument(
            metavar="CERTIFICATE",
            help="What --out wrote.",
            readable=False,
        ),
    ],
    against: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="The second model of a comparison.")
    ] = None,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Prove a certificate again, with no search code or solver. Exits 1 if it fails."""
    from verilmdp.checking import Verdict
    from verilmdp.io.certificates.moment_proofs import Proved
    from verilmdp.io.certificates.verdicts import check_any

    try:
        with inputs.in_order(given):
            proved = check_any(given, certificate, against)
    except CertificateError as error:
        if as_json:
            nothing = dict.fromkeys(("lower", "upper", "exact"))
            print_json({"valid": False, **nothing, "assurance": "checked", "reason": str(error)})
        else:
            say(f"Invalid certificate: {error}")
        raise typer.Exit(1) from None
    if isinstance(proved, Proved):
        fields, lines = _of_moments(proved)
    else:
        fields, lines = _of_formula(proved) if isinstance(proved, Verdict) else _of_plan(proved)
    if as_json:
        print_json({"valid": True, "assurance": "checked", **fields})
    else:
        say("Valid certificate")
        print_lines(lines)


def _of_moments(proved: Proved) -> tuple[dict[str, object], list[tuple[str, str]]]:
    claims = [{"status": c.status, **c.question.as_json(), "text": str(c)} for c in proved.claims]
    lines = [("Proved", str(claim)) for claim in proved.claims]
    return {"status": proved.claims[0].status, "claims": claims}, lines


def _of_formula(proved: Verdict) -> tuple[dict[str, object], list[tuple[str, str]]]:
    satisfiable, lower, upper = proved
    value = lower if lower == upper else None
    lines = [
        ("Verdict", f"{'satisfiable' if satisfiable else 'unsatisfiable'}, checked"),
        (
            "Value",
            f"{lower}"
            + f" .. {upper}" * (value is None)
            + " (the best share of the clauses), checked",
        ),
    ]
    return {"satisfiable": satisfiable, "value": value, "value_between": [lower, upper]}, lines


def _of_plan(proved: Bounds) -> tuple[dict[str, object], list[tuple[str, str]]]:
    from verilmdp.model.numbers import as_fraction_text

    objective, meaning = str(proved.objective), proved.criterion.described(proved.objective)
    if proved.last_state is not None:
        objective = "total variation" + " without the last state" * (not proved.last_state)
        meaning = f"{objective}, {proved.criterion}"
    read_with = proved.options.as_json()
    lines = [("Criterion", meaning)]
    if read_with:
        lines.append(("Read with", shorten(json.dumps(read_with, ensure_ascii=False), 200)))
    lines.append(("Optimum", f"{bracket(proved.lower, proved.upper)}, checked"))
    if proved.exact is not None:
        lines.append(("Exactly", as_fraction_text(proved.exact)))
    proof = proof_fields(proved.criterion, objective, proved.exact)
    return {"lower": proved.lower, "upper": proved.upper, **proof, "options": read_with}, lines
