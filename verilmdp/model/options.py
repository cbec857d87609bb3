"""The options that turn a file into one definite problem. A certificate records them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import ratio, spelled

Horizon = int | Literal["inf"]
Rewards = Literal["observed", "hidden"]
Start = Mapping[str, Fraction] | Literal["uniform"]
Objective = Literal["mean", "worst", "regret"]

OBJECTIVES: dict[Objective, str] = {
    "mean": "{}",
    "worst": "{} in the worst context",
    "regret": "the largest regret over contexts (to be minimised)",
}
GOAL_KEYS = ("reach", "avoid", "until", "minimize")


class Goal(NamedTuple):
    """Where episodes end. With `reach`, getting there pays 1 and nothing else pays."""

    kind: Literal["reach", "until"]
    label: str
    avoid: str | None = None

    def __str__(self) -> str:
        avoiding = "" if self.avoid is None else f", avoid {shown(self.avoid)}"
        return f"{self.kind} {shown(self.label)}{avoiding}"

    def as_json(self) -> dict[str, object]:
        return {self.kind: self.label} | ({} if self.avoid is None else {"avoid": self.avoid})


class PrismOptions(NamedTuple):
    """Values for a PRISM model's undefined constants, as text, and which rewards count."""

    hidden: tuple[tuple[str, str], ...] = ()
    const: tuple[tuple[str, str], ...] = ()
    reward_model: str | None = None

    def over(self, other: PrismOptions) -> PrismOptions:
        own = dict(self.hidden + self.const)
        hidden, const = (tuple(pair for pair in each if pair[0] not in own) for each in other[:2])
        chosen = other.reward_model if self.reward_model is None else self.reward_model
        return PrismOptions(hidden + self.hidden, const + self.const, chosen)


def parse_prism_options(
    hidden: object = None, const: object = None, reward_model: object = None
) -> PrismOptions:
    def text(value: object) -> str:
        if isinstance(value, range) and value.step == 1:
            return f"{value.start}..{value.stop - 1}"
        if isinstance(value, list | tuple | range):
            return ",".join(map(str, value))
        return str(value)

    def pairs(given: object, option: str) -> tuple[tuple[str, str], ...]:
        if not isinstance(given, Mapping | None):
            raise InputError(f"{option}: expected names with their values, found {shown(given)}")
        return tuple((str(name), text(value)) for name, value in (given or {}).items())

    chosen = None if reward_model is None else str(reward_model)
    return PrismOptions(pairs(hidden, "hidden"), pairs(const, "const"), chosen)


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
    goal: Goal | None = None
    minimize: bool | None = None
    prism: PrismOptions = field(default_factory=PrismOptions)

    def over(self, other: Options) -> Options:
        """These options, with `other` filling what they leave open."""
        if self.goal and _is_reach(self.goal) != _is_reach(other.goal):
            # What was set for rewards does not carry over to a probability, nor the other way.
            other = replace(other, discount=None, minimize=None)
        return Options(
            other.horizon if self.horizon is None else self.horizon,
            other.discount if self.discount is None else self.discount,
            other.rewards if self.rewards is None else self.rewards,
            other.initial if self.initial is None else self.initial,
            self.normalize or other.normalize,
            self.table.over(other.table),
            self.goal or other.goal,
            other.minimize if self.minimize is None else self.minimize,
            self.prism.over(other.prism),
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
            **(self.goal.as_json() if self.goal else {}),
            "minimize": self.minimize,
            "hidden": dict(self.prism.hidden) or None,
            "const": dict(self.prism.const) or None,
            "reward_model": self.prism.reward_model,
        }
        return {name: value for name, value in given.items() if value is not None}


def parse_options(
    horizon: object = None,
    discount: object = None,
    rewards: object = None,
    initial: Start | None = None,
    normalize: bool = False,
    *,
    reach: object = None,
    avoid: object = None,
    until: object = None,
    minimize: object = None,
) -> Options:
    """Options from values as a user gives them, each validated."""
    if not isinstance(minimize, bool | None):
        raise InputError(f"minimize: expected true or false, found {shown(minimize)}")
    return Options(
        None if horizon is None else _horizon(horizon),
        None if discount is None else _discount(discount),
        None if rewards is None else _rewards(rewards),
        initial,
        normalize,
        goal=_goal(reach, avoid, until),
        minimize=minimize,
    )


def _goal(reach: object, avoid: object, until: object) -> Goal | None:
    if reach is not None and until is not None:
        raise InputError("`reach` asks for a probability and `until` for a total; give one of them")
    if reach is not None:
        return Goal("reach", str(reach), None if avoid is None else str(avoid))
    if avoid is not None:
        raise InputError("`avoid` goes with `reach`")
    return None if until is None else Goal("until", str(until))


def _is_reach(goal: Goal | None) -> bool:
    return goal is not None and goal.kind == "reach"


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
    goal: Goal | None = None
    minimize: bool = False

    def __post_init__(self) -> None:
        if self.horizon is None and Fraction(limits.LARGEST_DISCOUNT) < self.discount < 1:
            raise InputError(
                f"discount {spelled(self.discount)} with no horizon: give a horizon (`horizon=H`),"
                f" or a discount of 1 or at most {limits.LARGEST_DISCOUNT} (`discount=G`)"
            )

    def __str__(self) -> str:
        span = "an infinite horizon" if self.horizon is None else f"horizon {self.horizon}"
        asked = (f", {self.goal}" if self.goal else "") + ", minimised" * self.minimize
        return f"{span}, discount {spelled(self.discount)}, rewards {self.rewards}{asked}"

    def as_json(self) -> dict[str, object]:
        horizon = self.horizon or "inf"
        usual = {"horizon": horizon, "discount": str(self.discount), "rewards": self.rewards}
        return {**usual, **self.asked_as_json()}

    def asked_as_json(self) -> dict[str, object]:
        goal = self.goal.as_json() if self.goal else {}
        return goal | ({"minimize": True} if self.minimize else {})

    @property
    def is_undiscounted_total(self) -> bool:
        """Whether neither a horizon nor a discount keeps the total finite."""
        return self.horizon is None and self.discount == 1

    @property
    def is_probability(self) -> bool:
        return _is_reach(self.goal)

    @property
    def must_end(self) -> bool:
        """Whether only the policies count that reach the goal with probability 1."""
        return self.is_undiscounted_total and self.goal is not None and not self.is_probability

    @property
    def sign(self) -> int:
        return -1 if self.minimize else 1

    def signed(self, lower: float, upper: float) -> tuple[float, float]:
        """From bounds on what is maximised to bounds in the user's sign, or back."""
        return (0.0 - upper, 0.0 - lower) if self.minimize else (lower, upper)

    @property
    def quantity(self) -> str:
        if self.is_probability:
            return "probability of reaching the goal"
        return f"expected total {'cost' if self.minimize else 'reward'}"

    def described(self, objective: Objective) -> str:
        return f"{OBJECTIVES[objective].format(self.quantity)}, {self}"

    def require_horizon_or_discount(self, what: str) -> None:
        if self.is_undiscounted_total:
            raise InputError(
                f"{what} needs a horizon (`horizon=H`) or a discount below 1 (`discount=G`)"
            )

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
