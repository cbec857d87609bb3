"""Check a claim about moments: that a model fits, that none does, or that a list is complete."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.checking.moments.algebra import refute_by_combination, refute_by_minor
from verilmdp.checking.moments.boxes import refute_by_tree
from verilmdp.checking.moments.enclosures import require_enclosed_fit
from verilmdp.checking.moments.enumerations import survivors
from verilmdp.checking.moments.fields import require_algebraic_fit
from verilmdp.conventions.facts import Facts
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.indexing import Indices
from verilmdp.model.irrational import Algebraic, Enclosure
from verilmdp.model.matching import (
    Claim,
    Combination,
    Enumeration,
    Listing,
    Minor,
    Question,
    Refutation,
)
from verilmdp.model.moments import Mixture, Moments, mixed

FEW_MOMENTS = 200


def check_claim(moments: Moments, claim: Claim) -> None:
    """Raise CertificateError unless the claim's evidence proves it about these moments."""
    moments, evidence = moments.widened(claim.question.tolerance), claim.evidence
    try:
        question = _well_formed(claim.question)
        if isinstance(evidence, Mixture):
            _require_fit(moments, question, evidence)
        elif isinstance(evidence, Algebraic):
            require_algebraic_fit(moments, question, evidence)
        elif isinstance(evidence, Enclosure):
            _require_member(moments, question, evidence.centre)
            require_enclosed_fit(moments, question, evidence)
        elif isinstance(evidence, Listing):
            _require_complete(moments, question, evidence)
        else:
            _refute(moments, question, evidence)
    except InputError as error:
        raise CertificateError(str(error)) from None


def missed(moments: Moments, model: Mixture) -> Indices:
    """The moments that the model does not meet."""
    rows = np.arange(len(moments))
    if len(rows) > FEW_MOMENTS and moments.floats[1].any():
        # All numbers are from 0 to 1, so this is over twice what rounding can add; see rounding.py.
        error = (2 * moments.letters.shape[1] + len(model) + 8) * 2.0**-52
        (values, tolerances), point = moments.floats, model.point()
        gaps = abs(mixed(point[-1], point[:-1], 1, moments.letters) - values)
        moments = moments.taken(rows := np.flatnonzero(gaps + error >= tolerances))
    attained, (value, below), tolerance = (
        model.moments_at(moments.letters),
        moments.values,
        moments.tolerances,
    )
    gap = attained.above * below - value * attained.below
    off = np.flatnonzero(gap)
    allowed = tolerance.above[off] * below[off] * attained.below[off]
    return np.asarray(rows[off[abs(gap[off]) * tolerance.below[off] > allowed]])


def _well_formed(question: Question) -> Question:
    """A question that was built in Python has passed through no reader."""
    sizes = Question.of(question.contexts, question.grid, question.weight_grid)
    if question.weights is not None and len(question.weights) != sizes.contexts:
        raise CertificateError("the question needs one weight for each context")
    return replace(sizes, weights=question.weights, tolerance=question.tolerance)


def _require_member(moments: Moments, question: Question, model: Mixture) -> None:
    shares, counts = model.shares.tolist(), model.counts.astype(object)
    if (model.items, model.outcomes) != (moments.items, moments.outcomes):
        raise CertificateError("the model has other items or outcomes")
    if not (
        counts.shape == (len(moments.items), len(moments.outcomes), len(shares))
        and {*map(type, (*shares, *counts.ravel().tolist(), model.grid))} == {int}
        and sum(shares) > 0 <= min(shares)
        and counts.min() >= 0 < model.grid
        and (counts.sum(axis=1) == model.grid).all()
    ):
        raise CertificateError("the model's weights or probabilities are not distributions")
    if (
        len(shares) > (question.contexts or len(shares))
        or (question.grid and (counts * question.grid % model.grid).any())
        or any(share * (question.weight_grid or 0) % sum(shares) for share in shares)
        or (question.weights and tuple(model.weights) != question.weights)
    ):
        raise CertificateError(f"the model is not a {question}")


def _require_fit(moments: Moments, question: Question, model: Mixture) -> None:
    _require_member(moments, question, model)
    for row in missed(moments, model)[:1]:
        attained = float(model.moments_at(moments.letters[[row]]).at(0))
        name = moments.named(moments.letters[row, : moments.degrees[row]])
        raise CertificateError(f"the model misses {name}, where it has {attained:.17g}")


def _refute(moments: Moments, question: Question, refutation: Refutation) -> None:
    facts, argument = Facts(moments, refutation.derivations), refutation.argument
    if isinstance(argument, Combination):
        refute_by_combination(facts, argument)
    elif isinstance(argument, Minor):
        refute_by_minor(facts, question, argument)
    elif isinstance(argument, Enumeration):
        if next(survivors(facts, question, argument.letters), None):
            raise CertificateError(
                "some probabilities on the grid meet the moments of the enumeration"
            )
    else:
        refute_by_tree(facts, question, argument)


def _require_complete(moments: Moments, question: Question, listing: Listing) -> None:
    facts = Facts(moments)
    if len(listing.letters) != facts.item_outcome_count:
        raise CertificateError("a listing must enumerate every item-outcome")
    for model in listing.models:
        _require_fit(moments, question, model)
    listed: set[frozenset[tuple[Fraction, tuple[Fraction, ...]]]] = {
        model.atoms() for model in listing.models
    }
    if len(listed) < len(listing.models):
        raise CertificateError("a model is listed twice")
    order = np.argsort(listing.letters)
    for shares, probabilities in survivors(facts, question, listing.letters):
        counts = probabilities[order].reshape(len(moments.items), len(moments.outcomes), -1)
        parts = np.array(shares, object), counts, question.grid or 1
        if Mixture(moments.items, moments.outcomes, *parts).atoms() not in listed:
            raise CertificateError("a model that fits is not listed")
