"""Prove the bounds of a plan from the model and the certificate alone."""

from dataclasses import dataclass
from fractions import Fraction
from math import fsum, inf, nextafter

import numpy as np

from verilmdp.checking.exact import prove_exact
from verilmdp.checking.grid import prove_grid
from verilmdp.checking.lookahead import prove_lookahead
from verilmdp.checking.lower import check_values
from verilmdp.checking.qmdp import ProvedQmdp
from verilmdp.checking.totals import ProvedTotals
from verilmdp.checking.upper import prove_losses, prove_upper
from verilmdp.conventions.rounding import down, shares, up
from verilmdp.model.certificate import Certificate
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.indexing import Floats, Indices, require_indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.options import OBJECTIVES, Criterion, Objective, Options


@dataclass(frozen=True)
class Bounds:
    """The best that any policy can do lies from `lower` to `upper`.

    The certificate's policy earns at least `lower`; for regret, it loses at most `upper`. Where
    the total is minimised, it costs at most `upper`.
    """

    lower: float
    upper: float
    criterion: Criterion
    objective: Objective
    exact: Fraction | None
    options: Options
    """All that was set from outside the model's file."""
    last_state: bool | None = None
    """Set for a distance between two models: whether the state after the last action counts."""


def check(model: LMDP, certificate: Certificate) -> Bounds:
    """The bounds that `certificate` proves for `model`. Raises CertificateError if it fails."""
    if certificate.criterion != model.criterion:
        raise CertificateError(f"it is for {certificate.criterion}, not {model.criterion}")
    if certificate.contexts != model.contexts:
        raise CertificateError("it is for a model with other contexts")
    if certificate.objective not in OBJECTIVES:
        raise CertificateError(f"there is no objective {certificate.objective!r}")
    try:
        lower, upper, exact = _prove(model.maximising(), certificate)
    except InputError as error:
        raise CertificateError(str(error)) from None
    if certificate.objective != "regret":
        lower, upper = model.criterion.signed(lower, upper)
        exact = exact and model.criterion.sign * exact
    if model.criterion.is_probability:
        # The sign is -1 only in a planner's own view of a least probability.
        least = min(model.edges.sign, 0.0) if certificate.objective != "regret" else 0.0
        lower, upper = max(lower, least), min(upper, least + 1)
    if not (certificate.lower <= lower and upper <= certificate.upper):
        raise CertificateError(
            f"it states {certificate.lower} .. {certificate.upper} but proves {lower} .. {upper}"
        )
    options = model.options.over(model.beside)
    return Bounds(lower, upper, model.criterion, certificate.objective, exact, options)


def full_information_bounds(model: LMDP, certificate: Certificate) -> tuple[Floats, Floats]:
    """[context] bounds on what an agent earns who is told the context."""
    model.criterion.require_horizon_or_discount("a lower bound for each context")
    qmdp_values = ProvedQmdp(model.maximising(), certificate.ceilings)
    least, most = qmdp_values.at_least(), qmdp_values.at_most()
    return (-most, -least) if model.criterion.minimize else (least, most)


def _prove(model: LMDP, certificate: Certificate) -> tuple[float, float, Fraction | None]:
    share, objective, points = shares(model).value, certificate.objective, certificate.points
    prior = model.edges.weights if objective == "mean" else as_prior(model, certificate.prior)
    earned = check_values(model, certificate.policy, certificate.values)
    is_total = model.criterion.is_undiscounted_total
    if is_total and (certificate.grid or certificate.exact or objective == "regret"):
        raise CertificateError("grids, exact proofs and regret need a horizon or a discount")
    qmdp_values = (ProvedTotals if is_total else ProvedQmdp)(model, certificate.ceilings)
    losses = prove_losses(qmdp_values, points, certificate.covers)
    by_grid = prove_grid(qmdp_values, certificate.grid, prior) if certificate.grid else 0.0
    by_tree = prove_lookahead(qmdp_values, tree, prior) if (tree := certificate.lookahead) else 0.0
    most = prove_upper(qmdp_values, points, certificate.opening, prior, max(by_grid, by_tree))
    if objective == "regret":
        told = prior * down(qmdp_values.at_least(), share)
        least = nextafter(fsum([*told.tolist(), -most]), -inf)
        return max(least, 0.0), float(up(qmdp_values.at_most() - earned, share).max()), None
    if certificate.exact is not None and objective == "mean":
        low, high = prove_exact(qmdp_values, certificate.policy, points, losses, certificate.exact)
        return _outward(low, -inf), _outward(high, inf), low if low == high else None
    # A policy's worst context is no better than its mean under any prior.
    counted = earned if objective == "worst" else earned[prior > 0]
    if (least := float(counted.min())) == -inf:
        raise CertificateError("the policy claims no value in a context that counts")
    if objective == "mean":
        least = fsum((prior[prior > 0] * down(counted, share)).tolist())
    if isinstance(qmdp_values, ProvedTotals):
        qmdp_values.require_bounded(certificate)
        least, most = qmdp_values.by_signs(certificate, prior, least, most)
        return least, most, Fraction(least) if least == most else None
    return least, most, None


def as_prior(model: LMDP, weights: Indices | None) -> Floats:
    """Integer weights as shares, each rounded once."""
    if weights is None or not weights.any():
        raise CertificateError("this objective needs a prior with a positive weight")
    require_indices("prior", "weights", weights, len(model.contexts), None)
    total = sum(weights.tolist())
    return np.array([weight / total for weight in weights.tolist()])


def _outward(number: Fraction, towards: float) -> float:
    """A float beyond `number`, also when it is read as the decimal that is printed for it."""
    near = float(number)
    is_same = number == near and number == Fraction(repr(near))
    return near if is_same else nextafter(nextafter(near, towards), towards)
