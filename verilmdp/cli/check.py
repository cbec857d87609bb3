"""`verilmdp check`."""

from __future__ import annotations

import json
from pathlib import Path
from textwrap import shorten
from typing import Annotated

import typer

from verilmdp.cli import options
from verilmdp.cli.output import bracket, print_json, print_lines, proof_fields
from verilmdp.model.errors import CertificateError


def check(
    model_file: options.ModelFile,
    certificate: Annotated[
        Path, typer.Argument(metavar="CERTIFICATE", help="From solve --out.", readable=False)
    ],
    as_json: options.Json = False,
) -> None:
    """Prove a certificate's bounds again, with no search code. Exits 1 if it fails."""
    from verilmdp.formats.plans import check_files
    from verilmdp.model.numbers import as_fraction_text
    from verilmdp.model.options import OBJECTIVES

    try:
        proved = check_files(model_file, certificate)
    except CertificateError as error:
        if as_json:
            nothing = dict.fromkeys(("lower", "upper", "exact"))
            print_json({"valid": False, **nothing, "assurance": "checked", "reason": str(error)})
        else:
            print(f"Invalid certificate: {error}")
        raise typer.Exit(1) from None
    read_with = proved.options.as_json()
    if as_json:
        bounds = {
            "valid": True,
            "lower": proved.lower,
            "upper": proved.upper,
            "assurance": "checked",
        }
        proof = proof_fields(proved.criterion, proved.objective, proved.exact)
        print_json({**bounds, **proof, "options": read_with})
        return
    lines = [("Criterion", f"{OBJECTIVES[proved.objective]}, {proved.criterion}")]
    if read_with:
        lines.append(("Read with", shorten(json.dumps(read_with, ensure_ascii=False), 200)))
    lines.append(("Optimum", f"{bracket(proved.lower, proved.upper)}, checked"))
    if proved.exact is not None:
        lines.append(("Exactly", as_fraction_text(proved.exact)))
    print("Valid certificate")
    print_lines(lines)
