"""`verilmdp check`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from verilmdp.cli import options
from verilmdp.cli.output import bracket, print_json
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

    try:
        proved = check_files(model_file, certificate)
    except CertificateError as error:
        if as_json:
            nothing = dict.fromkeys(("lower", "upper", "exact"))
            print_json({"valid": False, **nothing, "assurance": "checked", "reason": str(error)})
        else:
            print(f"Invalid certificate: {error}")
        raise typer.Exit(1) from None
    if as_json:
        print_json(
            {
                "valid": True,
                "lower": proved.lower,
                "upper": proved.upper,
                "exact": None,
                "assurance": "checked",
                "criterion": proved.criterion.as_json(),
            }
        )
    else:
        print("Valid certificate")
        print(f"Criterion:  {proved.criterion}")
        print(f"Optimum:    {bracket(proved.lower, proved.upper)}, checked")
