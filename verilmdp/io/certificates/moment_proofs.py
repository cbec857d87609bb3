"""Claims about moments as JSON. docs/moment-proofs.md specifies `verilmdp-match/2`.

Item-outcomes are numbered by the file's own lists of items and outcomes, which must be the
moments'.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from verilmdp import checking
from verilmdp.io.certificates.plans import floats_from, integers_from, read_proof, write_document
from verilmdp.io.files import FilePath
from verilmdp.io.json_values import as_label, as_list, as_object, with_keys
from verilmdp.io.moment_files import as_moments, read_moments
from verilmdp.model import limits
from verilmdp.model.errors import CertificateError, InputError, located, shown, unknown
from verilmdp.model.indexing import Integers
from verilmdp.model.irrational import Algebraic, Enclosure, NumberField
from verilmdp.model.matching import (
    Argument,
    Claim,
    Combination,
    Enumeration,
    Listing,
    Minor,
    Question,
    Refutation,
    Square,
    Sum,
    Tree,
)
from verilmdp.model.moments import Mixture, Moments, Monomial, as_integers
from verilmdp.model.numbers import as_fraction_text

MATCH_FORMATS = ("verilmdp-match/2", "verilmdp-match/1")

_FRACTION = re.compile(r"(-?[0-9]+)(?:/([1-9][0-9]*))?")
_ARGUMENTS = {"combination": Combination, "minor": Minor, "sweep": Enumeration, "tree": Tree}


class Proved(NamedTuple):
    claims: tuple[Claim, ...]


def check_claim(moments: Moments | FilePath, claim: Claim) -> None:
    """Raise CertificateError unless the claim's evidence proves it about these moments."""
    checking.check_claim(as_moments(moments), claim)


def check_match_files(moments: FilePath, certificate: FilePath) -> Proved:
    """The claims of a certificate file, once each is proved about the moments in a file."""
    given = read_moments(moments)
    claims = read_claims(certificate, given)
    for number, claim in enumerate(claims, 1):
        try:
            check_claim(given, claim)
        except CertificateError as error:
            raise CertificateError(f"claim {number}: {error}") from None
    return Proved(claims)


def write_claims(moments: Moments | FilePath, claims: Sequence[Claim], path: FilePath) -> None:
    """Store claims about these moments as a certificate."""
    moments = as_moments(moments)
    labels = {"items": list(moments.items), "outcomes": list(moments.outcomes)}
    write_document(
        path, {"format": MATCH_FORMATS[0], **labels, "claims": list(map(_claim_fields, claims))}
    )


def model_fields(model: Mixture) -> dict[str, Any]:
    distributions = [
        {
            item: {z: as_fraction_text(p) for z, p in row.items()}
            for item, row in distribution.items()
        }
        for distribution in model.laws
    ]
    return {"weights": list(map(as_fraction_text, model.weights)), "laws": distributions}


def _claim_fields(claim: Claim) -> dict[str, Any]:
    evidence, head = claim.evidence, {"question": claim.question.as_json()}
    if isinstance(evidence, Mixture):
        return {**head, "model": model_fields(evidence)}
    if isinstance(evidence, Algebraic):
        return {**head, "number_fields": _plain([vars(field) for field in evidence.fields])}
    if isinstance(evidence, Enclosure):
        inverse = np.asarray(_as_fractions(evidence.inverse)).tolist()
        box = vars(evidence) | {"centre": model_fields(evidence.centre), "inverse": inverse}
        return {**head, "enclosure": _plain(box)}
    if isinstance(evidence, Listing):
        models = list(map(model_fields, evidence.models))
        return {**head, "listing": {"letters": evidence.letters, "models": models}}
    kind = next(key for key, form in _ARGUMENTS.items() if isinstance(evidence.argument, form))
    parts: dict[str, Any] = {"derivations": evidence.derivations, kind: vars(evidence.argument)}
    if isinstance(minor := evidence.argument, Minor):
        long = {"inverse": minor.inverse.astype(object), "scales": minor.scales.astype(object)}
        parts[kind] = {
            **vars(minor),
            **{k: np.asarray(_as_fractions(v)).tolist() for k, v in long.items()},
        }
    return {**head, **_plain(parts)}


_as_fractions = np.frompyfunc(Fraction, 1, 1)


def _plain(value: Any) -> Any:
    """Tuples as lists, and fractions as text."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return as_fraction_text(value) if isinstance(value, Fraction) else value


def read_claims(path: FilePath, moments: Moments | FilePath) -> tuple[Claim, ...]:
    """Load the claims about these moments, unchecked. A damaged file raises CertificateError."""
    moments = as_moments(moments)

    def read(document: dict[str, Any]) -> tuple[Claim, ...]:
        with_keys(document, ("format", "items", "outcomes", "claims"))
        for key in ("items", "outcomes"):
            if document[key] != list(getattr(moments, key)):
                raise InputError(f"it is for moments with other {key}, or another order of them")
        claims = []
        for number, value in enumerate(as_list(document["claims"]), 1):
            with located(f"claim {number}"):
                claims.append(_claim(as_object(value), moments))
        if not claims:
            raise InputError("it has no claims")
        return tuple(claims)

    return read_proof(path, read, *MATCH_FORMATS)


def _claim(given: dict[str, Any], moments: Moments) -> Claim:
    kinds = ("model", "number_fields", "enclosure", "listing", *_ARGUMENTS)
    kind = next((key for key in given if key not in ("question", "derivations")), None)
    if kind not in kinds:
        raise unknown("kind of evidence", kind, kinds)
    with_keys(given, ("question", kind, *["derivations"] * (kind in _ARGUMENTS)))
    asked = with_keys(given["question"], [field.name for field in fields(Question)])
    weights = None if asked["weights"] is None else as_list(asked["weights"])
    question = Question.of(**{**asked, "weights": weights})
    with located(kind):
        if kind == "model":
            return Claim(question, _model(given[kind], moments))
        if kind == "number_fields":
            return Claim(question, _algebraic(given[kind], moments))
        if kind == "enclosure":
            return Claim(question, _enclosure(given[kind], moments))
        if kind == "listing":
            listing = with_keys(given[kind], ("letters", "models"))
            models = tuple(_model(model, moments) for model in as_list(listing["models"]))
            return Claim(question, Listing(integers_from(listing["letters"]), models))
        argument = _argument(_ARGUMENTS[kind], given[kind])
        _require_room(argument, question)
    with located("derivations"):
        return Claim(question, Refutation(argument, _pairs(given["derivations"], _sum, _integer)))


def _require_room(argument: Argument, question: Question) -> None:
    """Where the checker's work would grow much faster than the file."""
    if isinstance(argument, Combination):
        products = sum(len(square.terms) ** 2 for square in argument.squares)
        limits.require_size("products of terms", products, limits.SQUARED_TERMS)
        terms = [term for square in argument.squares for term in square.terms]
        # This refuses a common denominator that is too long.
        as_integers(factor for _, factor in (*argument.sums, *terms))
    elif isinstance(argument, Tree):
        size = int(np.diff(argument.first_term).max(initial=0)) * (question.contexts or 1)
        limits.require_size("contexts times terms in a leaf", size, limits.LEAF_TERMS)


def _model(value: object, moments: Moments) -> Mixture:
    given = with_keys(value, ("weights", "laws"))
    shares, one = as_integers(map(_fraction, as_list(given["weights"])))
    distributions = [
        with_keys(distribution, moments.items) for distribution in as_list(given["laws"])
    ]
    if sum(shares) != one or len(distributions) != len(shares):
        raise InputError("expected weights that sum to 1, and a distribution for each")
    rows = [
        [with_keys(distribution[item], moments.outcomes) for distribution in distributions]
        for item in moments.items
    ]
    counts, grid = as_integers(
        _fraction(row[outcome]) for each in rows for outcome in moments.outcomes for row in each
    )
    shape = len(moments.items), len(moments.outcomes), len(distributions)
    return Mixture(moments.items, moments.outcomes, shares, counts.reshape(shape), grid)


def _algebraic(value: object, moments: Moments) -> Algebraic:
    found, work = [], 0
    for each in as_list(value):
        given = with_keys(each, [field.name for field in fields(NumberField)])
        contexts = [
            list(map(_fractions, as_list(entries))) for entries in as_list(given["contexts"])
        ]
        polynomial, roots = (
            _fractions(given["polynomial"]),
            _pairs(given["roots"], _fraction, _fraction),
        )
        work += len(polynomial) ** 2 * len(contexts) * (len(moments) + moments.degree)
        limits.require_size("moments times contexts times squared degree", work, limits.FIELD_WORK)
        found.append(NumberField(polynomial, roots, contexts))
    return Algebraic(found)


def _enclosure(value: object, moments: Moments) -> Enclosure:
    given = with_keys(value, [field.name for field in fields(Enclosure)])
    limits.require_size("directions", len(as_list(given["raised"])), limits.ENCLOSED_MOMENTS)
    radius, directions = _fraction(given["radius"]), map(given.get, ("raised", "lowered"))
    limits.require_size(
        "bits in the radius", radius.denominator.bit_length(), limits.DENOMINATOR_BITS
    )
    raised, lowered = map(integers_from, directions)
    centre, inverse = _model(given["centre"], moments), _square_matrix(given["inverse"])
    return Enclosure(centre, radius, raised, lowered, inverse)


def _argument(kind: type, value: object) -> Argument:
    given, parts = with_keys(value, [field.name for field in fields(kind)]), {}
    for name, part in given.items():
        with located(name):
            parts[name] = _PARTS[name](part) if name in _PARTS else integers_from(part)
    argument: Argument = kind(**parts)
    return argument


def _pair(value: object, first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Any:
    if len(pair := as_list(value)) != 2:
        raise InputError(f"expected a pair, found {shown(value)}")
    return first(pair[0]), second(pair[1])


def _pairs(value: object, first: Callable[[Any], Any], second: Callable[[Any], Any]) -> Any:
    return tuple(_pair(pair, first, second) for pair in as_list(value))


def _integer(value: object) -> int:
    return int(integers_from([value])[0])


def _monomial(value: object) -> Monomial:
    limits.require_size("letters in a monomial", len(as_list(value)), limits.DEGREE)
    return tuple(integers_from(value).tolist())


def _monomials(value: object) -> tuple[Monomial, ...]:
    return tuple(map(_monomial, as_list(value)))


def _sum(value: object) -> Sum:
    return Sum(*_pair(value, _monomial, _integer))


def _squares(value: object) -> tuple[Square, ...]:
    squares = _pairs(value, _monomial, lambda terms: _pairs(terms, _monomial, _fraction))
    return tuple(Square(*square) for square in squares)


def _fraction(value: object) -> Fraction:
    limits.require_size("characters in a number", len(as_label(value)), limits.PROOF_CHARACTERS)
    if not (parts := _FRACTION.fullmatch(as_label(value))):
        raise InputError(f'expected a fraction such as "2/3", found {shown(value)}')
    # By way of Decimal, since `int` refuses text of over 4,300 digits.
    return Fraction(int(Decimal(parts[1])), int(Decimal(parts[2] or 1)))


def _fractions(value: object) -> list[Fraction]:
    return list(map(_fraction, as_list(value)))


def _long_integers(value: object) -> Integers:
    numbers = _fractions(value)
    if any(number.denominator != 1 for number in numbers):
        raise InputError("expected integers")
    return np.array([number.numerator for number in numbers], object)


def _square_matrix(value: object) -> Integers:
    rows = list(map(_long_integers, as_list(value)))
    if any(len(row) != len(rows) for row in rows):
        raise InputError("expected a square matrix")
    return np.array(rows, object)


_PARTS: dict[str, Callable[[object], object]] = {
    "sums": lambda value: _pairs(value, _sum, _fraction),
    "squares": _squares,
    "rows": _monomials,
    "columns": _monomials,
    "monomials": _monomials,
    "inverse": _square_matrix,
    "scales": _long_integers,
    "multiplier": floats_from,
}
