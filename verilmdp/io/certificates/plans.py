"""Certificates and policies as JSON. docs/certificates.md specifies both formats."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from fractions import Fraction
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from verilmdp import checking
from verilmdp.checking import Bounds
from verilmdp.io.files import FilePath, read_bytes, write_together
from verilmdp.io.json_values import (
    as_flag,
    as_label,
    as_list,
    as_object,
    parsed,
    require_format,
    with_keys,
)
from verilmdp.io.models.formats import read_model_as_solved
from verilmdp.model import limits
from verilmdp.model.certificate import (
    Certificate,
    Expansion,
    Grid,
    Interpolations,
    Lookahead,
    Opening,
    Points,
    QmdpValues,
)
from verilmdp.model.edges import Observation
from verilmdp.model.errors import CertificateError, InputError, located, shown, unknown
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.grouping import Grouping
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Normalizer, probability, ratio, spelled
from verilmdp.model.options import (
    GOAL_KEYS,
    OBJECTIVES,
    Criterion,
    Objective,
    Options,
    PrismOptions,
    TableOptions,
    parse_options,
    parse_prism_options,
    parse_table_options,
)
from verilmdp.model.policy import Policy

# The first of each is written.
CERTIFICATE_FORMATS = ("verilmdp-plan/2", "verilmdp-plan/1")
POLICY_FORMATS = ("verilmdp-policy/2", "verilmdp-policy/1")
NUMBERS_AT_ONCE = 1 << 14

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
    "ceilings": QmdpValues,
    "points": Points,
    "covers": Interpolations,
    "opening": Opening,
    "exact": Expansion,
}
_OPTIONAL_PARTS = ("grid", "lookahead")
_RULE = ("horizon", "memories", "grouping", "next_memory")
_FLOAT_FIELDS = ("value", "belief", "regret", "weight")


def as_certificate(certificate: Certificate | FilePath) -> Certificate:
    return certificate if isinstance(certificate, Certificate) else read_certificate(certificate)


def as_policy(policy: Policy | FilePath) -> Policy:
    return policy if isinstance(policy, Policy) else read_policy(policy)


def check(model: LMDP | FilePath, certificate: Certificate | FilePath) -> Bounds:
    """The bounds that `certificate` proves for `model`. Raises CertificateError if it fails.

    A model's file is read with the options that the certificate was solved for.
    """
    proof = as_certificate(certificate)
    if not isinstance(model, LMDP):
        model = read_model_as_solved(model, proof.options, proof.beside)
    return checking.check(model, proof)


def check_files(model: FilePath, certificate: FilePath) -> Bounds:
    """The bounds that a certificate file proves for a model file, read with its options."""
    return check(model, certificate)


def write_policy(policy: Policy | FilePath, path: FilePath) -> None:
    """Store a policy without any proof."""
    policy = as_policy(policy)
    write_document(path, {"format": POLICY_FORMATS[0], "policy": _policy_fields(policy)})


def write_certificate(certificate: Certificate | FilePath, path: FilePath) -> None:
    """Store a plan with its proof."""
    certificate = as_certificate(certificate)
    write_document(path, certificate_fields(certificate))


def certificate_fields(certificate: Certificate) -> dict[str, Any]:
    return {
        "format": CERTIFICATE_FORMATS[0],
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
        **({"grid": _grid_fields(certificate.grid)} if certificate.grid else {}),
        **({"lookahead": vars(certificate.lookahead)} if certificate.lookahead else {}),
    }


def _grid_fields(grid: Grid) -> dict[str, Any]:
    return {**vars(grid), "grouping": _grouping_fields(grid.grouping)}


def _grouping_fields(grouping: Grouping) -> dict[str, Any]:
    return {field.name: getattr(grouping, field.name) for field in fields(Grouping)}


def write_document(path: FilePath, document: dict[str, Any]) -> None:
    """One top-level key to a line, so that the head of the file can be read by eye."""
    write_together({path: _object_pieces(document, b"\n")})


def _object_pieces(fields: dict[str, Any], newline: bytes = b"") -> Iterator[bytes]:
    """In pieces, as the text of a large certificate would not fit in memory beside it."""
    yield b"{"
    for at, (key, value) in enumerate(fields.items()):
        yield b"," * (at > 0) + newline + orjson.dumps(key) + b":" + b" " * len(newline)
        yield from _pieces(value)
    yield newline + b"}" + newline


def _pieces(value: object) -> Iterator[bytes]:
    if isinstance(value, dict):
        yield from _object_pieces(value)
    elif not isinstance(value, np.ndarray) or value.size <= NUMBERS_AT_ONCE:
        yield orjson.dumps(value, np.ndarray.tolist, orjson.OPT_SERIALIZE_NUMPY)
    else:
        step = NUMBERS_AT_ONCE if value.ndim == 1 else 1
        for at in range(0, len(value), step):
            yield b"," if at else b"["
            yield from _pieces(value[at]) if step == 1 else [next(_pieces(value[at:][:step]))[1:-1]]
        yield b"]"


def _policy_fields(policy: Policy) -> dict[str, Any]:
    return {
        "states": list(policy.states),
        "actions": list(policy.actions),
        "observations": [
            [policy.states[state], None if reward is None else spelled(reward)]
            for state, reward in policy.observations
        ],
        **{name: getattr(policy, name) for name in _POLICY_ARRAYS},
        **({"learned_horizon": policy.learned_horizon} if policy.learned_horizon else {}),
        **({"factored": _rule_fields(policy)} if isinstance(policy, FactoredPolicy) else {}),
    }


def _rule_fields(policy: FactoredPolicy) -> dict[str, Any]:
    rule = {name: getattr(policy, name) for name in _RULE}
    return rule | {"grouping": _grouping_fields(policy.grouping)}


def read_policy(path: FilePath) -> Policy:
    """The policy in a policy file or in a certificate. Nothing about its value is checked."""
    return read_policy_and_options(path)[0]


def read_policy_and_options(path: FilePath) -> tuple[Policy, Options, Options]:
    """With a certificate's options, and the rest of the problem that it was solved for."""
    with located(path):
        document = parsed(read_bytes(path))
        require_format(document, *POLICY_FORMATS, *CERTIFICATE_FORMATS)
        policy = _part(document, "policy", _policy)
        if document["format"] in POLICY_FORMATS:
            return policy, Options(), Options()
        options, beside, criterion = (
            _part(document, key, options_from) for key in ("options", "beside", "criterion")
        )
        return policy, options, beside.over(criterion)


def read_certificate(path: FilePath) -> Certificate:
    """Load a certificate, unchecked. A damaged one raises CertificateError."""
    return read_proof(path, certificate_from, *CERTIFICATE_FORMATS)


def read_proof[Part](path: FilePath, read: Callable[[dict[str, Any]], Part], *formats: str) -> Part:
    with located(path):
        content = read_bytes(path)
        # A file that says what it is and then cannot be read is a certificate that failed.
        if not any(name.encode() in content for name in formats):
            require_format(parsed(content), *formats)
    try:
        document = parsed(content)
        require_format(document, *formats)
        return read(document)
    except InputError as error:
        raise CertificateError(f"{path}: {error}") from None


def _part[Part](document: dict[str, Any], key: str, read: Callable[[Any], Part]) -> Part:
    with located(key):
        return read(document.get(key))


def certificate_from(document: dict[str, Any]) -> Certificate:
    version = require_format(document, *CERTIFICATE_FORMATS)
    keys = [field.name for field in fields(Certificate) if field.name not in _OPTIONAL_PARTS]
    with_keys(document, ["format", *keys], _OPTIONAL_PARTS)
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
    options, beside = (_part(document, key, options_from) for key in ("options", "beside"))
    if version != CERTIFICATE_FORMATS[0]:
        options, beside = from_version_1(options, beside)
    certificate = Certificate(
        criterion=_part(document, "criterion", _criterion),
        contexts=_part(document, "contexts", lambda value: _labels("context", value)),
        options=options,
        beside=beside,
        policy=_part(document, "policy", _policy),
        values=_part(document, "values", floats_from),
        objective=_part(document, "objective", _objective),
        prior=None if document["prior"] is None else _part(document, "prior", integers_from),
        lower=_part(document, "lower", _bound),
        upper=_part(document, "upper", _bound),
        grid=_part(document, "grid", _grid) if "grid" in document else None,
        lookahead=_part(document, "lookahead", _lookahead) if "lookahead" in document else None,
        **proof,
    )
    if version != CERTIFICATE_FORMATS[0] and certificate.objective == "regret":
        return replace(certificate, lower=certificate.lower - _last_digits(certificate))
    return certificate


def _last_digits(certificate: Certificate) -> float:
    """Version 1 states a least regret to the last bit of floats that were rounded in another way.

    The stated bound only has to follow from the proved one, which is what a check reports.
    """
    criterion, largest = certificate.criterion, np.abs(certificate.ceilings.value).max(initial=0)
    steps = criterion.horizon or 1 / max(float(1 - criterion.discount), 2.0**-53)
    return float(2.0**-40 * steps * largest)


def _criterion(value: object) -> Criterion:
    given = parse_options(**with_keys(value, ("horizon", "discount", "rewards"), GOAL_KEYS))
    if given.discount is None:
        raise InputError("the discount is missing")
    horizon = given.horizon if isinstance(given.horizon, int) else None
    observed = given.rewards == "observed"
    return Criterion(horizon, given.discount, observed, given.goal, bool(given.minimize))


def _objective(value: object) -> Objective:
    for objective in OBJECTIVES:
        if value == objective:
            return objective
    raise unknown("objective", value, OBJECTIVES)


def from_version_1(options: Options, beside: Options) -> tuple[Options, Options]:
    """Version 1 does not record what was assumed: a uniform start, and all that is ambiguous."""
    lenient = replace(options, table=TableOptions(lenient=True))
    return lenient, beside.over(Options(initial="uniform"))


def options_from(value: object) -> Options:
    tables = ("sheet", "columns", "ignore")
    others = ("horizon", "discount", "rewards", "initial", "normalize", "lenient")
    given = dict(with_keys(value, (), tables + others + GOAL_KEYS + PrismOptions._fields))
    prism = parse_prism_options(*(given.pop(key, None) for key in PrismOptions._fields))
    as_flag(given.get("normalize", False))
    table = parse_table_options(*(given.pop(key, None) for key in tables))
    table = replace(table, lenient=as_flag(given.pop("lenient", False)))
    if given.get("initial", "uniform") != "uniform":
        start = as_object(given["initial"])
        shares = Normalizer().fractions(list(map(probability, start.values())), lambda: "initial")
        given["initial"] = dict(zip(start, shares, strict=True))
    return replace(parse_options(**given), table=table, prism=prism)


def _policy(value: object) -> Policy:
    given = with_keys(
        value,
        ("states", "actions", "observations", *_POLICY_ARRAYS),
        ["learned_horizon", "factored"],
    )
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
        learned_horizon=_part(given, "learned_horizon", _steps),
    )
    if "factored" in given:
        policy = FactoredPolicy(**vars(policy), **_part(given, "factored", _rule))
    policy.require_well_formed()
    # Counted from 0, since the plan for a distance has one step more than the horizon.
    limits.require_size("steps before a node", int(policy.layer.max(initial=0)), limits.HORIZON)
    return policy


def _rule(value: object) -> dict[str, Any]:
    readers = _steps, _integer, _grouping, integers_from
    return {
        key: _part(with_keys(value, _RULE), key, read)
        for key, read in zip(_RULE, readers, strict=True)
    }


def _grid(value: object) -> Grid:
    given = with_keys(value, [field.name for field in fields(Grid)])
    regret, grouping = _part(given, "regret", floats_from), _part(given, "grouping", _grouping)
    return Grid(_part(given, "resolution", _integer), regret, grouping)


def _lookahead(value: object) -> Lookahead:
    given = with_keys(value, [field.name for field in fields(Lookahead)])
    lists = {key: _part(given, key, integers_from) for key in given if key != "roots"}
    return Lookahead(_part(given, "roots", _integer), **lists)


def _grouping(value: object) -> Grouping:
    given = with_keys(value, [field.name for field in fields(Grouping)])
    return Grouping(**{key: _part(given, key, integers_from) for key in given})


def _integer(value: object) -> int:
    return int(integers_from([value])[0])


def _steps(value: object) -> int | None:
    if (steps := parse_options(horizon=value).horizon) == "inf":
        raise InputError("expected a number of steps")
    return steps


def _labels(kind: str, value: object) -> Labels:
    return Labels(kind, map(as_label, as_list(value)))


def _bound(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"expected a number, found {shown(value)}")
    return value


def integers_from(value: object) -> NDArray[Any]:
    return _array(value, {int}, np.int64, "integers")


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
