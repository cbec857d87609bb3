"""Prove the bounds of a plan from the model and the certificate alone."""

from __future__ import annotations

from dataclasses import dataclass

from verilmdp.checking.lower import prove_lower
from verilmdp.checking.upper import prove_upper
from verilmdp.model.certificate import Certificate
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import Criterion


@dataclass(frozen=True)
class Bounds:
    """The certificate's policy earns at least `lower`, and no policy earns more than `upper`."""

    lower: float
    upper: float
    criterion: Criterion


def check(model: LMDP, certificate: Certificate) -> Bounds:
    """The bounds that `certificate` proves for `model`. Raises CertificateError if it fails."""
    policy = certificate.policy
    if certificate.criterion != model.criterion:
        raise CertificateError(f"it is for {certificate.criterion}, not {model.criterion}")
    for name, theirs, ours in (
        ("states", policy.states, model.states),
        ("actions", policy.actions, model.actions),
        ("contexts", certificate.contexts, model.contexts),
        ("observations", policy.observations, model.edges.observations),
    ):
        if theirs != ours:
            raise CertificateError(f"it is for a model with other {name}")
    try:
        policy.require_well_formed()
        lower = prove_lower(model, policy, certificate.values)
        upper = prove_upper(model, certificate)
    except InputError as error:
        raise CertificateError(str(error)) from None
    if not (certificate.lower <= lower and upper <= certificate.upper):
        raise CertificateError(
            f"it states {certificate.lower} .. {certificate.upper} but proves {lower} .. {upper}"
        )
    return Bounds(lower, upper, model.criterion)
