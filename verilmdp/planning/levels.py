"""A method that improves one bound in levels of growing size.

Work is in estimated nanoseconds, so that no choice depends on the clock.
"""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

from verilmdp.model.certificate import Certificate
from verilmdp.planning.job import Job

# For methods that can stop anywhere: the first level's work, and the most between two looks at the
# clock.
FIRST_WORK, WORK_AT_ONCE = 1e7, 1e8
GROWTH = 0.75
"""Each of their levels adds this share to the work so far."""


class Level(NamedTuple):
    size: int
    work: float
    checking: float
    """The work of checking and writing it."""
    memory: float


class Method(ABC):
    def __init__(self, job: Job, bounds_below: bool) -> None:
        self.job, self.bounds_below = job, bounds_below
        self.regret = 0.0 if bounds_below else math.inf
        """Its bound on the regret at the start: a proof's from below, a policy's from above."""
        self.spent = self.checking = self.memory = 0.0
        self.gain = math.inf
        """What its last levels added to its bound, on average."""

    @abstractmethod
    def next_level(self) -> Level | None: ...

    @abstractmethod
    def advance(self, level: Level, gap: float) -> None:
        """Try this level, accurately enough for the gap that is left."""

    @abstractmethod
    def added_to(self, certificate: Certificate) -> Certificate: ...
