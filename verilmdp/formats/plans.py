"""Certificates and policies as JSON. docs/certificates.md specifies both formats."""

from collections.abc import Callable
from dataclasses import fields
from fractions import Fraction
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from verilmdp.checking.plan import Bounds, check
from verilmdp.formats.files import FilePath, read_bytes, write_bytes
from verilmdp.formats.json_values import (
    as_flag,
    as_label,
    as_list,
    as_object,
    require_format,
    with_keys,
)
from verilmdp.formats.models import read_model_as_solved
from verilmdp.formats.nesting import require_shallow_json
from verilmdp.model import limits
from verilmdp.model.certificate import Ceilings, Certificate, Covers, Expansion, Opening, Points
from verilmdp.model.edges import Observation
from verilmdp.model.errors import CertificateError, InputError, located, shown, unknown
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Normalizer, probability, ratio, spelled
from verilmdp.model.options import OBJECTIVES, Criterion, Objective, Options, parse_options
from verilmdp.model.policy import Policy

CERTIFICATE_FORMAT = "verilmdp-plan/1"
POLICY_FORMAT = "verilmdp-policy/1"


_POLICY_ARRAYS = (
    "entry",
    "entry_share",
    "layer",
    "state",
    "action",
    "first_link",
    "link_observation",
    "link_node",
)
_PROOF_PARTS = {
    "ceilings": Ceilings,
    "points": Points,
    "covers": Covers,
    "opening": Opening,
    "exact": Expansion,
}
_FLOAT_FIELDS = ("value", "belief", "regret", "weight")


def check_files(model: FilePath, certificate: FilePath) -> Bounds:
    """The bounds that a certificate file proves for a model file, read with its options."""
    plan = read_certificate(certificate)
    return check(read_model_as_solved(model, plan.options, plan.beside), plan)


def write_policy(policy: Policy, path: FilePath) -> None:
    """Store a policy without any proof."""
    write_document(path, {"format": POLICY_FORMAT, "policy": _policy_fields(policy)})


def write_certificate(certificate: Certificate, path: FilePath) -> None:
    """Store a plan with its proof."""
    write_document(path, certificate_fields(certificate))


def certificate_fields(certificate: Certificate) -> dict[str, Any]:
    return {
        "format": CERTIFICATE_FORMAT,
        "lower": certificate.lower,
        "upper": certificate.upper,
        "criterion": certificate.criterion.as_json(),
        "objective": certificate.objective,
        "prior": certificate.prior,
        "options": certificate.options.as_json(),
        "beside": certificate.beside.as_json(),
        "contexts": list(certificate.contexts),
        "policy": _policy_fields(certificate.policy),
        "values": certificate.values,
        **{name: (part := getattr(certificate, name)) and vars(part) for name in _PROOF_PARTS},
    }


def write_document(path: FilePath, document: dict[str, Any]) -> None:
    """One top-level key to a line, so that the head of the file can be read by eye."""
    pieces: list[bytes] = []
    for key, value in document.items():
        text = orjson.dumps(value, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
        pieces += [b",\n" if pieces else b"{\n", orjson.dumps(key), b": ", text]
    write_bytes(path, *pieces, b"\n}\n")


def _policy_fields(policy: Policy) -> dict[str, Any]:
    return {
        "states": list(policy.states),
        "actions": list(policy.actions),
        "observations": [
            [policy.states[state], None if reward is None else spelled(reward)]
            for state, reward in policy.observations
        ],
        **{name: getattr(policy, name) for name in _POLICY_ARRAYS},
    }


def read_policy(path: FilePath) -> Policy:
    """The policy in a policy file or in a certificate. Nothing about its value is checked."""
    return read_policy_and_options(path)[0]


def read_policy_and_options(path: FilePath) -> tuple[Policy, Options, Options]:
    """With a certificate's options, and the rest of the problem that it was solved for."""
    with located(path):
        document = _parse(read_bytes(path))
        require_format(document, POLICY_FORMAT, CERTIFICATE_FORMAT)
        policy = _part(document, "policy", _policy)
        if document["format"] == POLICY_FORMAT:
            return policy, Options(), Options()
        options, beside, criterion = (
            _part(document, key, options_from) for key in ("options", "beside", "criterion")
        )
        return policy, options, beside.over(criterion)


def read_certificate(path: FilePath) -> Certificate:
    """Load a certificate, unchecked. A damaged one raises CertificateError."""
    return read_proof(path, CERTIFICATE_FORMAT, certificate_from)


def read_proof[Part](path: FilePath, expected: str, read: Callable[[dict[str, Any]], Part]) -> Part:
    with located(path):
        content = read_bytes(path)
        # A file that says what it is and then cannot be read is a certificate that failed.
        if expected.encode() not in content:
            require_format(_parse(content), expected)
    try:
        document = _parse(content)
        require_format(document, expected)
        return read(document)
    except InputError as error:
        raise CertificateError(f"{path}: {error}") from None


def _parse(content: bytes) -> dict[str, Any]:
    require_shallow_json(content)
    try:
        return as_object(orjson.loads(content.removeprefix(b"\xef\xbb\xbf")))
    except orjson.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error}") from None


def _part[Part](document: dict[str, Any], key: str, read: Callable[[Any], Part]) -> Part:
    with located(key):
        return read(document.get(key))


def certificate_from(document: dict[str, Any]) -> Certificate:
    require_format(document, CERTIFICATE_FORMAT)
    with_keys(document, ["format", *(field.name for field in fields(Certificate))])
    proof: dict[str, Any] = {}
    for name, kind in _PROOF_PARTS.items():
        if name == "exact" and document[name] is None:
            continue
        with located(name):
            given = with_keys(document[name], [field.name for field in fields(kind)])
            proof[name] = kind(
                **{
                    key: _part(given, key, floats_from if key in _FLOAT_FIELDS else integers_from)
                    for key in given
                }
            )
    return Certificate(
        criterion=_part(document, "criterion", _criterion),
        contexts=_part(document, "contexts", lambda value: _labels("context", value)),
        options=_part(document, "options", options_from),
        beside=_part(document, "beside", options_from),
        policy=_part(document, "policy", _policy),
        values=_part(document, "values", floats_from),
        objective=_part(document, "objective", _objective),
        prior=None if document["prior"] is None else _part(document, "prior", integers_from),
        lower=_part(document, "lower", _bound),
        upper=_part(document, "upper", _bound),
        **proof,
    )


def _criterion(value: object) -> Criterion:
    given = parse_options(**with_keys(value, ("horizon", "discount", "rewards")))
    if given.discount is None:
        raise InputError("the discount is missing")
    horizon = given.horizon if isinstance(given.horizon, int) else None
    return Criterion(horizon, given.discount, given.rewards == "observed")


def _objective(value: object) -> Objective:
    for objective in OBJECTIVES:
        if value == objective:
            return objective
    raise unknown("objective", value, OBJECTIVES)


def options_from(value: object) -> Options:
    given = dict(with_keys(value, (), ("horizon", "discount", "rewards", "initial", "normalize")))
    as_flag(given.get("normalize", False))
    if "initial" in given:
        start = as_object(given["initial"])
        shares = Normalizer().fractions(list(map(probability, start.values())), lambda: "initial")
        given["initial"] = dict(zip(start, shares, strict=True))
    return parse_options(**given)


def _policy(value: object) -> Policy:
    given = with_keys(value, ("states", "actions", "observations", *_POLICY_ARRAYS))
    states = _labels("state", given["states"])

    def observation(pair: object) -> Observation:
        match pair:
            case [str(state), None | str() as reward]:
                paid = None if reward is None else Fraction(*ratio(reward))
                return Observation(states.position(state), paid)
        raise InputError(f"expected a state and a reward or null, found {shown(pair)}")

    policy = Policy(
        states,
        _labels("action", given["actions"]),
        _part(given, "observations", lambda pairs: tuple(map(observation, as_list(pairs)))),
        **{name: _part(given, name, integers_from) for name in _POLICY_ARRAYS},
    )
    policy.require_well_formed()
    # Counted from 0, since the plan for a distance has one step more than the horizon.
    limits.require_size("steps before a node", int(policy.layer.max(initial=0)), limits.HORIZON)
    return policy


def _labels(kind: str, value: object) -> Labels:
    return Labels(kind, map(as_label, as_list(value)))


def _bound(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"expected a number, found {shown(value)}")
    return value


def integers_from(value: object) -> NDArray[Any]:
    return _array(value, {int}, np.int64, "whole numbers")


def floats_from(value: object) -> NDArray[Any]:
    rows = as_list(value)
    if rows and isinstance(rows[0], list):
        if any(len(as_list(row)) != len(rows[0]) for row in rows):
            raise InputError("its rows differ in length")
        return np.stack([_array(row, {int, float}, np.float64, "numbers") for row in rows])
    return _array(rows, {int, float}, np.float64, "numbers")


def _array(value: object, types: set[type], dtype: type, expected: str) -> NDArray[Any]:
    items = as_list(value)
    if not set(map(type, items)) <= types:
        odd = next(item for item in items if type(item) not in types)
        raise InputError(f"expected {expected}, found {shown(odd)}")
    try:
        return np.fromiter(items, dtype, len(items))
    except OverflowError:
        raise InputError("a number is too large") from None
