"""What a planner returns."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple

from verilmdp.model.certificate import Certificate
from verilmdp.model.policy import Policy


class Status(StrEnum):
    OPTIMAL = "optimal"
    """The bounds meet, or differ by rounding alone."""
    WITHIN_GAP = "within-gap"
    LIMIT = "limit"
    """The search was cut short. The bounds hold all the same."""


class Limit(StrEnum):
    TIME = "time"
    MEMORY = "memory"
    INTERRUPT = "interrupt"
    PRECISION = "precision"


class Progress(NamedTuple):
    """Checked bounds part-way through a search."""

    seconds: float
    lower: float
    upper: float


class Seconds(NamedTuple):
    """Wall-clock time, without start-up and compilation."""

    search: float
    check: float


@dataclass(frozen=True)
class Solution:
    """`policy` earns at least `lower`, and no policy earns more than `upper`."""

    status: Status
    lower: float
    upper: float
    certificate: Certificate
    seconds: Seconds
    stopped_by: Limit | None = None
    exact: Fraction | None = None
    assurance: str = "checked"

    @property
    def policy(self) -> Policy:
        return self.certificate.policy
