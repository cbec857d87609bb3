"""One run of the grid, what identifies it, and its outcome."""

import hashlib
import json
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from verilmdp.experiments.vocabulary import Settings
from verilmdp.io.files import read_bytes
from verilmdp.model.errors import InputError, located

FAILURES = ("failed", "check-failed", "timeout", "crashed")
PENDING = "pending"
NUMBERS = (
    *("value", "lower", "upper", "shortfall", "estimate", "standard_error"),
    *("episodes", "policy_nodes", "contexts_found", "settled_after", "seconds"),
)
ANSWERS = ("status", "assurance", *NUMBERS, "exact", "scope", "stopped_by", "message", "version")


@cache
def release() -> str:
    return metadata.version("verilmdp")


class Source(NamedTuple):
    """An input file as it was when the sweep began."""

    path: Path
    digest: str

    @classmethod
    def of(cls, path: Path) -> Source:
        with located(path):
            return cls(path, hashlib.sha256(read_bytes(path)).hexdigest())

    def content(self) -> bytes:
        with located(self.path):
            content = read_bytes(self.path)
            if hashlib.sha256(content).hexdigest() != self.digest:
                raise InputError("it changed during the sweep; run the sweep again")
        return content


class Part(NamedTuple):
    """An instance or a method, with one value for each option."""

    name: str
    shown: Settings
    """The options for the table, with paths as the spec has them."""
    settings: Settings
    """The options for the run, with paths among `sources`."""
    sources: dict[str, Source]

    @property
    def identity(self) -> str:
        digests = {name: source.digest for name, source in self.sources.items()}
        return json.dumps([self.settings, digests], sort_keys=True)


class Task(NamedTuple):
    """All that a worker needs, so that it need not share our disk."""

    instance: Settings
    method: Settings
    seed: int
    files: dict[str, bytes]
    instance_identity: str
    timeout: float
    version: str


class Outcome(NamedTuple):
    answer: Settings
    spent: float = 0.0
    """Seconds on the clock that the timeout watches."""

    @classmethod
    def without_answer(cls, status: str, message: str, spent: float = 0.0) -> Outcome:
        return cls({"status": status, "message": message, "version": release()}, spent)

    @classmethod
    def timed_out(cls, timeout: float) -> Outcome:
        return cls.without_answer("timeout", f"no answer within {timeout:g} s", timeout)

    @property
    def status(self) -> str:
        return str(self.answer["status"])

    def under(self, timeout: float) -> Outcome | None:
        """What a run with this timeout would have given, if this run tells."""
        if self.spent >= timeout:
            return self.timed_out(timeout)
        return None if self.status == "timeout" else self


@dataclass(frozen=True)
class SweepRun:
    instance: Part
    method: Part
    seed: int

    @cached_property
    def key(self) -> str:
        """Stored runs are found by this, so its recipe is part of their format."""
        recipe = f"{self.instance.identity}\n{self.method.identity}\n{self.seed}"
        return hashlib.sha256(recipe.encode()).hexdigest()[:32]

    @property
    def factors(self) -> Settings:
        return {
            "instance": self.instance.name,
            "method": self.method.name,
            "seed": self.seed,
            **{f"instance_{name}": value for name, value in self.instance.shown.items()},
            **{f"method_{name}": value for name, value in self.method.shown.items()},
        }

    def task(self, timeout: float) -> Task:
        instance, method = self.instance, self.method
        files = {name: each.content() for name, each in (instance.sources | method.sources).items()}
        return Task(
            instance.settings,
            method.settings,
            self.seed,
            files,
            instance.identity,
            timeout,
            release(),
        )
