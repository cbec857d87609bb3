"""The families, methods and options that a spec may name, and the type of each option."""

from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from verilmdp.io.json_values import as_flag
from verilmdp.model.errors import InputError, shown
from verilmdp.model.numbers import ratio, spelled
from verilmdp.model.options import parse_options

Value = bool | int | float | str
Settings = dict[str, Any]

LARGEST_INTEGER = 2**53


def whole(value: object) -> int:
    number, denominator = ratio(value)
    if denominator != 1 or not 0 <= number <= LARGEST_INTEGER:
        raise InputError(f"expected an integer from 0 to 2^53, found {value}")
    return number


def amount(value: object) -> float:
    if (number := Fraction(*ratio(value))) < 0:
        raise InputError(f"expected a number from 0, found {value}")
    return float(number)


def exact(value: object) -> float | str:
    """A float if it spells the same number, as then it can be plotted."""
    number = ratio(value)
    near = number[0] / number[1]
    return near if ratio(near) == number else spelled(Fraction(*number))


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip() or min(value) < " ":
        raise InputError(f"expected text in quotes, on one line, found {shown(value)}")
    return value


def word(value: object) -> str:
    return text(value).strip().casefold()


def _words(value: object) -> str:
    if not isinstance(value, str):
        raise InputError('write it in quotes, such as "0,1,1"; a list would be an axis of the grid')
    return ",".join(word(value).replace(",", " ").split())


def _horizon(value: object) -> int | str:
    return parse_options(horizon=value).horizon or "inf"


def as_reading(settings: Settings) -> Settings:
    """As `read_model` takes them. A list would be an axis of the grid, so commas separate names."""
    reading = dict(settings)
    for name in reading.keys() & {"sheet", "column", "ignore"}:
        reading[name] = [part.strip() for part in reading[name].split(",")]
    if pairs := reading.pop("column", None):
        reading["columns"] = dict(pair.partition("=")[::2] for pair in pairs)
    for name in reading.keys() & {"hidden", "const"}:
        reading[name] = dict(pair.partition("=")[::2] for pair in reading[name].split())
    return reading


def _named(names: str, kind: Callable[[object], Value]) -> dict[str, Callable[[object], Value]]:
    return dict.fromkeys(names.split(), kind)


FILES = ("file", "moments", "initial", "separating", "candidates")
TYPES = {
    **_named("length actions delay width degree steps contexts half states successors", whole),
    **_named("arms grid weight_grid seed window episodes test_episodes bits decodable_in", whole),
    **_named("gap abs_gap epsilon max_decoding_error time_limit memory_limit confidence", amount),
    **_named("beta failure", amount),
    **_named("discount delta moment_gap separation tolerance", exact),
    **_named("normalize reference with_family minimize repeats minimal", as_flag),
    **_named("rewards policies objective schedule output engine preset estimator", word),
    **_named("key weights iotas", _words),
    **dict.fromkeys(FILES, text),
    "horizon": _horizon,
    **_named("sheet column ignore environment reach avoid until hidden const reward_model", text),
}


class Signature(NamedTuple):
    required: list[str]
    optional: list[str]


def _takes(required: str, optional: str = "") -> Signature:
    return Signature(required.split(), optional.split())


READING = (
    "horizon discount rewards initial normalize sheet column ignore"
    " reach avoid until minimize hidden const reward_model"
)
MODEL_FILE, MOMENTS_FILE = _takes("file", READING), _takes("moments")
ENVIRONMENT = _takes("environment", "horizon discount rewards")
ALL_KEYS = "keys"
"""As `candidates`, it stands for the instance's lock with each of its possible keys."""
FAMILIES: Mapping[str, Signature] = {
    "lock": _takes("length", "actions key reference horizon"),
    "decodable": _takes("length", "delay actions key reference"),
    "threshold": _takes("decodable_in horizon", "actions key"),
    "formula": _takes("file", "width delta with_family seed"),
    "augmented": _takes("file degree", READING),
    "prefix": _takes("file steps delta", f"seed {READING}"),
    "lower-bound": _takes("degree", "actions key moment_gap"),
    "parity": _takes("bits"),
    "matching-pair": _takes("contexts half", "horizon"),
    "random": _takes("contexts states actions horizon", "separation successors seed"),
    "reward-mixing": _takes("contexts states actions horizon", "grid successors seed"),
    "bandit": _takes("contexts arms horizon", "grid seed"),
}

_PLANNING = "gap time_limit memory_limit"
_LEARNING = "contexts preset test_episodes time_limit"
METHODS: Mapping[str, Signature] = {
    "search": _takes("", f"policies objective abs_gap {_PLANNING}"),
    "exact": _takes("", _PLANNING),
    "short-memory": _takes("", f"window epsilon {_PLANNING}"),
    "lp": _takes("", f"window max_decoding_error {_PLANNING}"),
    "em2": _takes(
        "episodes", f"estimator degree weights grid schedule epsilon iotas confidence {_LEARNING}"
    ),
    "omle": _takes(
        "episodes",
        f"candidates window max_decoding_error beta failure separating output {_LEARNING}",
    ),
    "match": _takes(
        "", "contexts grid weight_grid weights tolerance engine degree repeats minimal time_limit"
    ),
}
