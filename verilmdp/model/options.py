"""The options that turn a file into one definite problem. A certificate records them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.numbers import ratio, spelled

Horizon = int | Literal["inf"]
Rewards = Literal["observed", "hidden"]
Objective = Literal["mean", "worst", "regret"]

OBJECTIVES: dict[Objective, str] = {
    "mean": "expected total reward",
    "worst": "expected total reward in the worst context",
    "regret": "the largest regret over contexts (to be minimised)",
}


@dataclass(frozen=True)
class Options:
    """Settings that replace a model file's own; None leaves the file's in force."""

    horizon: Horizon | None = None
    discount: Fraction | None = None
    rewards: Rewards | None = None
    initial: Mapping[str, Fraction] | None = None
    normalize: bool = False

    def over(self, other: Options) -> Options:
        """These options, with `other` filling what they leave open."""
        return Options(
            other.horizon if self.horizon is None else self.horizon,
            other.discount if self.discount is None else self.discount,
            other.rewards if self.rewards is None else self.rewards,
            other.initial if self.initial is None else self.initial,
            self.normalize or other.normalize,
        )

    def as_json(self) -> dict[str, object]:
        """Those that are set."""
        start = {state: spelled(chance) for state, chance in (self.initial or {}).items()}
        given = {
            "horizon": self.horizon,
            "discount": None if self.discount is None else spelled(self.discount),
            "rewards": self.rewards,
            "initial": start or None,
            "normalize": self.normalize or None,
        }
        return {name: value for name, value in given.items() if value is not None}


def parse_options(
    horizon: object = None,
    discount: object = None,
    rewards: object = None,
    initial: Mapping[str, Fraction] | None = None,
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
            raise InputError(f'expected a whole number from 1, or "inf", found {value}')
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
        if self.horizon is None and self.discount > Fraction(limits.ENDLESS_DISCOUNT):
            raise InputError(
                f"discount {spelled(self.discount)} with no horizon: give a horizon (--horizon H),"
                f" or a discount of at most {limits.ENDLESS_DISCOUNT} (--discount G)"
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
