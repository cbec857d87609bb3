"""The one clock that every time limit is kept by."""

import math
from enum import StrEnum
from time import perf_counter

from verilmdp.model.errors import InputError


class Limit(StrEnum):
    """What ended a run early."""

    TIME = "time"
    MEMORY = "memory"
    INTERRUPT = "interrupt"
    PRECISION = "precision"
    WINDOW = "window"


class Deadline:
    """It runs from when it is made. A `time_limit` of None is the `default`; inf is no limit."""

    def __init__(self, time_limit: float | None = None, default: float = math.inf) -> None:
        self.time_limit = default if time_limit is None else time_limit
        if not self.time_limit >= 0:
            raise InputError(f"the time limit must be a number from 0, found {time_limit}")
        self._began = perf_counter()
        self.reserve = 0.0
        """The work stops this many seconds early, which leaves time to finish."""

    def elapsed(self) -> float:
        return perf_counter() - self._began

    def excuse(self, seconds: float) -> None:
        """This time does not count, as it went into compilation."""
        self._began += seconds

    def reserve_share(self, share: float) -> None:
        self.reserve = share * self.time_limit if self.time_limit < math.inf else 0

    def seconds_left(self) -> float:
        return max(self.time_limit - self.reserve - self.elapsed(), 0)
