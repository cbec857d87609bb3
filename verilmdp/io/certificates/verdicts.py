"""Certificates for formulas and for distances, and checking any certificate from its files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from verilmdp import checking
from verilmdp.checking import Bounds, Verdict, check
from verilmdp.conventions.guessing import guessing_model
from verilmdp.io.certificates.moment_proofs import Proved, check_match_files
from verilmdp.io.certificates.plans import (
    certificate_fields,
    certificate_from,
    check_files,
    from_version_1,
    integers_from,
    options_from,
    read_proof,
    write_document,
)
from verilmdp.io.dimacs import as_formula
from verilmdp.io.files import FilePath, read_bytes, write_bytes
from verilmdp.io.json_values import as_flag, as_label, as_list, with_keys
from verilmdp.io.models.formats import read_model_as_solved
from verilmdp.model.certificate import Certificate
from verilmdp.model.errors import CertificateError, InputError, located, shown
from verilmdp.model.formula import Formula, FormulaCertificate, Hints, Lemma
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Options

FORMULA_FORMATS = ("verilmdp-sat/2", "verilmdp-sat/1")
DISTANCE_FORMATS = ("verilmdp-distance/2", "verilmdp-distance/1")

_LEMMA = re.compile(r"\s*(d\s+)?((?:-?[1-9][0-9]{0,17}\s+)*)0\s*")


def check_any(
    given: FilePath, certificate: FilePath, against: FilePath | None = None
) -> Bounds | Verdict | Proved:
    """Check a plan, a verdict on a formula, a distance between models, or claims on moments."""
    with located(certificate):
        content = read_bytes(certificate)
    is_distance = re.search(rb'"format"\s*:\s*"verilmdp-distance/', content) is not None
    if is_distance != (against is not None):
        raise InputError(f"{certificate}: `against` is needed for a distance, and only for that")
    if against is not None:
        return check_distance_files(given, against, certificate)
    if re.search(rb'"format"\s*:\s*"verilmdp-sat/', content):
        return check_formula(given, certificate)
    if re.search(rb'"format"\s*:\s*"verilmdp-match/', content):
        return check_match_files(given, certificate)
    return check_files(given, certificate)


def check_formula(
    formula: Formula | FilePath,
    certificate: FormulaCertificate | FilePath,
    has_stopped: Callable[[], bool] = lambda: False,
) -> Verdict:
    """What the certificate proves of the formula. Raises CertificateError if it fails."""
    formula = as_formula(formula)
    if not isinstance(certificate, FormulaCertificate):
        certificate = read_formula_certificate(certificate)
    return checking.check_formula(formula, certificate, has_stopped)


def lemmas_from(lines: Iterable[str]) -> tuple[Lemma, ...]:
    """Parse DRUP lines such as "1 -2 0" and "d 1 -2 0"."""
    lemmas = []
    for number, line in enumerate(lines, 1):
        if not (parts := _LEMMA.fullmatch(line)):
            raise InputError(f"line {number} of the proof is not a clause: {shown(line)}")
        lemmas.append(Lemma(tuple(map(int, parts[2].split())), bool(parts[1])))
    return tuple(lemmas)


def _lines(proof: Iterable[Lemma]) -> list[str]:
    return ["d " * gone + " ".join(map(str, (*clause, 0))) for clause, gone in proof]


def write_drat(proof: Iterable[Lemma], path: FilePath) -> None:
    write_bytes(path, "\n".join([*_lines(proof), "0\n"]).encode())


def write_formula_certificate(certificate: FormulaCertificate, path: FilePath) -> None:
    proof, hints = certificate.refutation, certificate.hints
    fields = {
        "true_variables": certificate.true_variables,
        "drup": None if proof is None else _lines(proof),
    }
    write_document(
        path,
        {"format": FORMULA_FORMATS[0], **fields, **({"hints": hints._asdict()} if hints else {})},
    )


def read_formula_certificate(path: FilePath) -> FormulaCertificate:
    def read(document: dict[str, Any]) -> FormulaCertificate:
        with_keys(document, ("format", "true_variables", "drup"), ("hints",))
        lines, hints = document["drup"], None
        refutation = None if lines is None else lemmas_from(map(as_label, as_list(lines)))
        if "hints" in document:
            given = with_keys(document["hints"], Hints._fields)
            hints = Hints(*(integers_from(given[name]) for name in Hints._fields))
        true = tuple(integers_from(document["true_variables"]).tolist())
        return FormulaCertificate(true, refutation, hints)

    return read_proof(path, read, *FORMULA_FORMATS)


def write_distance_certificate(
    models: tuple[LMDP, LMDP], last_state: bool, plan: Certificate, path: FilePath
) -> None:
    read_with = [{"options": m.options.as_json(), "beside": m.beside.as_json()} for m in models]
    fields = {"last_state": last_state, "models": read_with, "plan": certificate_fields(plan)}
    write_document(path, {"format": DISTANCE_FORMATS[0], **fields})


def check_distance_files(first: FilePath, second: FilePath, certificate: FilePath) -> Bounds:
    """The bounds that a certificate proves on the largest total variation between two models."""

    def read(document: dict[str, Any]) -> tuple[bool, list[tuple[Options, Options]], Certificate]:
        with_keys(document, ("format", "last_state", "models", "plan"))
        given = [with_keys(each, ("options", "beside")) for each in as_list(document["models"])]
        plan = certificate_from(document["plan"])
        if len(given) != 2 or plan.objective != "mean":
            raise InputError("expected two models and a plan for the mean")
        options = [(options_from(each["options"]), options_from(each["beside"])) for each in given]
        if document["format"] != DISTANCE_FORMATS[0]:
            options = [from_version_1(*pair) for pair in options]
        return as_flag(document["last_state"]), options, plan

    last_state, options, plan = read_proof(certificate, read, *DISTANCE_FORMATS)
    ours, theirs = (
        read_model_as_solved(path, *member)
        for path, member in zip((first, second), options, strict=True)
    )
    # The guessing model has rules for each step, and a short certificate can name a long horizon.
    if (steps := ours.criterion.horizon) and len(plan.policy) <= steps:
        raise CertificateError(f"{certificate}: its policy has too few nodes for {steps:,} steps")
    proved = check(guessing_model(ours, theirs, last_state), plan)
    return replace(
        proved,
        criterion=ours.criterion,
        options=ours.options.over(ours.beside),
        last_state=last_state,
    )
