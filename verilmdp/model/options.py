"""The options that turn a file into one definite problem. A certificate records them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import ratio, spelled

Horizon = int | Literal["inf"]
Rewards = Literal["observed", "hidden"]
Start = Mapping[str, Fraction] | Literal["uniform"]
Objective = Literal["mean", "worst", "regret"]

OBJECTIVES: dict[Objective, str] = {
    "mean": "expected total reward",
    "worst": "expected total reward in the worst context",
    "regret": "the largest regret over contexts (to be minimised)",
}


@dataclass(frozen=True)
class TableOptions:
    """What settles a table that is ambiguous."""

    sheets: tuple[str, ...] = ()
    columns: tuple[tuple[str, str], ...] = ()
    """Each role with its heading."""
    ignored: tuple[str, ...] = ()
    lenient: bool = False
    """For a certificate of version 1, which was made without asking about what is ambiguous."""

    def __or__(self, other: TableOptions) -> TableOptions:
        return TableOptions(
            tuple(dict.fromkeys(self.sheets + other.sheets)),
            tuple(dict.fromkeys(self.columns + other.columns)),
            tuple(dict.fromkeys(self.ignored + other.ignored)),
            self.lenient or other.lenient,
        )

    def over(self, other: TableOptions) -> TableOptions:
        """These options, and those of `other` about other sheets, roles and headings."""
        used = {*self.ignored, *(heading for _, heading in self.columns)}
        roles = dict(self.columns)
        return self | TableOptions(
            () if self.sheets else other.sheets,
            tuple(pair for pair in other.columns if pair[0] not in roles and pair[1] not in used),
            tuple(heading for heading in other.ignored if heading not in used),
            other.lenient,
        )

    def require_applied(self, applied: TableOptions) -> None:
        """An option that met no table is a slip, and the answer would be for something else."""
        for name in set(self.sheets) - set(applied.sheets):
            raise InputError(f"`sheet={shown(name)}`: no workbook that was read has this sheet")
        for role, heading in set(self.columns) - set(applied.columns):
            raise InputError(
                f"`columns={{{role}: {heading}}}`: no table that was read has this role and this"
                " heading"
            )
        for heading in set(self.ignored) - set(applied.ignored):
            raise InputError(f"`ignore={shown(heading)}`: no table that was read has this heading")


def parse_table_options(
    sheet: str | Iterable[str] | None = None,
    columns: Mapping[str, str] | None = None,
    ignore: str | Iterable[str] | None = None,
) -> TableOptions:
    def names(given: object, option: str) -> tuple[str, ...]:
        listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        found = () if given is None else tuple(listed)
        if not all(isinstance(name, str) for name in found):
            raise InputError(f"{option}: expected names, found {shown(given)}")
        return tuple(map(str, found))

    if not isinstance(columns, Mapping | None):
        raise InputError(f"columns: expected roles with their headings, found {shown(columns)}")
    roles = ("_".join(role.casefold().split()) for role in names(columns, "columns"))
    pairs = zip(roles, names((columns or {}).values(), "columns"), strict=True)
    return TableOptions(names(sheet, "sheet"), tuple(pairs), names(ignore, "ignore"))


@dataclass(frozen=True)
class Options:
    """Settings that replace a model file's own; None leaves the file's in force."""

    horizon: Horizon | None = None
    discount: Fraction | None = None
    rewards: Rewards | None = None
    initial: Start | None = None
    normalize: bool = False
    table: TableOptions = field(default_factory=TableOptions)

    def over(self, other: Options) -> Options:
        """These options, with `other` filling what they leave open."""
        return Options(
            other.horizon if self.horizon is None else self.horizon,
            other.discount if self.discount is None else self.discount,
            other.rewards if self.rewards is None else self.rewards,
            other.initial if self.initial is None else self.initial,
            self.normalize or other.normalize,
            self.table.over(other.table),
        )

    def as_json(self) -> dict[str, object]:
        """Those that are set."""
        start: object = self.initial
        if isinstance(start, Mapping):
            start = {state: spelled(probability) for state, probability in start.items()}
        given = {
            "horizon": self.horizon,
            "discount": None if self.discount is None else spelled(self.discount),
            "rewards": self.rewards,
            "initial": start or None,
            "normalize": self.normalize or None,
            "sheet": list(self.table.sheets) or None,
            "columns": dict(self.table.columns) or None,
            "ignore": list(self.table.ignored) or None,
            "lenient": self.table.lenient or None,
        }
        return {name: value for name, value in given.items() if value is not None}


def parse_options(
    horizon: object = None,
    discount: object = None,
    rewards: object = None,
    initial: Start | None = None,
    normalize: bool = False,
) -> Options:
    """Options from values as a user gives them, each validated."""
    return Options(
        None if horizon is None else _horizon(horizon),
        None if discount is None else _discount(discount),
        None if rewards is None else _rewards(rewards),
        initial,
        normalize,
    )


def _horizon(value: object) -> Horizon:
    if value == math.inf or str(value).strip().casefold() in ("inf", "infinite", "infinity"):
        return "inf"
    with located("horizon"):
        steps, denominator = ratio(value)
        if denominator != 1 or steps < 1:
            raise InputError(f'expected an integer from 1, or "inf", found {value}')
        limits.require_size("steps", steps, limits.HORIZON)
    return steps


def _discount(value: object) -> Fraction:
    with located("discount"):
        discount = Fraction(*ratio(value))
        if not 0 <= discount <= 1:
            raise InputError(f"expected a number from 0 to 1, found {value}")
    return discount


def _rewards(value: object) -> Rewards:
    match str(value).casefold():
        case "observed":
            return "observed"
        case "hidden":
            return "hidden"
    raise InputError(f"rewards: expected 'observed' or 'hidden', found {shown(value)}")


@dataclass(frozen=True)
class Criterion:
    """How rewards add up, and what the agent sees. A horizon of None is infinite."""

    horizon: int | None
    discount: Fraction
    rewards_observed: bool

    def __post_init__(self) -> None:
        if self.horizon is None and self.discount > Fraction(limits.LARGEST_DISCOUNT):
            raise InputError(
                f"discount {spelled(self.discount)} with no horizon: give a horizon (`horizon=H`),"
                f" or a discount of at most {limits.LARGEST_DISCOUNT} (`discount=G`)"
            )

    def __str__(self) -> str:
        span = "an infinite horizon" if self.horizon is None else f"horizon {self.horizon}"
        return f"{span}, discount {spelled(self.discount)}, rewards {self.rewards}"

    def as_json(self) -> dict[str, object]:
        horizon = self.horizon or "inf"
        return {"horizon": horizon, "discount": str(self.discount), "rewards": self.rewards}

    @property
    def rewards(self) -> Rewards:
        return "observed" if self.rewards_observed else "hidden"


def for_environment(settings: Mapping[str, Any]) -> dict[str, Any]:
    """A learner's arguments, from the options `horizon`, `discount` and `rewards` of a model."""
    asked = parse_options(
        settings.get("horizon"), settings.get("discount"), settings.get("rewards")
    )
    observed = None if asked.rewards is None else asked.rewards == "observed"
    return {"horizon": asked.horizon, "discount": asked.discount, "rewards_observed": observed}
