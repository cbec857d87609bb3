"""One problem of a catalogue, with what is stored about its answer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from verilmdp.io.dimacs import read_dimacs
from verilmdp.io.models.formats import read_model
from verilmdp.io.moment_files import read_moments
from verilmdp.model.display import interval
from verilmdp.model.errors import InputError, located
from verilmdp.model.formula import Formula
from verilmdp.model.lmdp import LMDP
from verilmdp.model.matching import Answer, Question
from verilmdp.model.moments import Moments
from verilmdp.model.numbers import as_fraction_text
from verilmdp.model.options import GOAL_KEYS, PrismOptions
from verilmdp.papers.constructions.formulas import formula_model

Kind = Literal["model", "formula", "moments"]

OPTIONS: dict[Kind, tuple[str, ...]] = {
    "model": (
        "horizon",
        "discount",
        "rewards",
        "initial",
        "normalize",
        "sheet",
        "columns",
        "ignore",
        *GOAL_KEYS,
        *PrismOptions._fields,
    ),
    "formula": (),
    "moments": ("contexts", "grid", "weight_grid", "weights", "tolerance"),
}
CONTEXTS = 2
LONGEST_FRACTION = 26


class Span(NamedTuple):
    """Bounds on an optimum, or on a share of clauses. For moments, 1 is found and 0 infeasible."""

    lower: Fraction
    upper: Fraction

    @staticmethod
    def of(lower: Fraction | float, upper: Fraction | float | None = None) -> Span:
        return Span(Fraction(lower), Fraction(lower if upper is None else upper))

    @property
    def exact(self) -> Fraction | None:
        return self.lower if self.lower == self.upper else None

    @property
    def size(self) -> Fraction:
        return max(abs(self.lower), abs(self.upper))

    def meets(self, other: Span) -> bool:
        return self.lower <= other.upper and other.lower <= self.upper

    def widened(self, slack: Fraction | float) -> Span:
        return Span(self.lower - Fraction(slack), self.upper + Fraction(slack))

    def text(self, kind: Kind = "model", *, short: bool = False) -> str:
        if kind == "moments":
            return next((word for word, span in FITS.items() if span == self), Answer.UNKNOWN)
        if self.exact is None:
            return interval(float(self.lower), float(self.upper), 7 if short else 12)
        text = as_fraction_text(self.lower)
        return f"about {float(self.lower):.12g}" if short and text[LONGEST_FRACTION:] else text

    def as_json(self, kind: Kind) -> str | list[str]:
        if kind == "moments" or self.exact is not None:
            return self.text(kind)
        return self.rounded_outward()

    def rounded_outward(self) -> list[str]:
        ends = zip(self, (ROUND_FLOOR, ROUND_CEILING), strict=True)
        return [str(Context(12, way).divide(*end.as_integer_ratio())) for end, way in ends]


FITS = {Answer.FOUND: Span.of(1), Answer.INFEASIBLE: Span.of(0)}


@dataclass(frozen=True, eq=False, repr=False)
class Instance:
    """Get them from `read_catalogue`. The file is read when it is first needed."""

    name: str
    kind: Kind
    path: Path
    options: Mapping[str, Any] = field(default_factory=dict)
    """Those of `read_model` for a model, and of `match` for moments."""
    about: str = ""
    stored: Mapping[str, Span] = field(default_factory=dict)
    """The answer, by the name of each file that states it."""
    solver: str = ""
    certificate: Path | None = None

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Instance: {self.name}>"

    @property
    def answer(self) -> Span | None:
        return next(iter(self.stored.values()), None)

    @cached_property
    def model(self) -> LMDP:
        """For a formula, the model whose optimum is the largest share of clauses that can hold."""
        if self.kind == "moments":
            raise InputError(f"{self.name} is a moment problem, and has no model to plan in")
        if self.kind == "formula":
            return formula_model(self.formula)
        return read_model(self.path, **self.options)

    @cached_property
    def formula(self) -> Formula:
        return read_dimacs(self.path)

    @cached_property
    def moments(self) -> Moments:
        return read_moments(self.path)

    @cached_property
    def question(self) -> Question:
        with located(self.name):
            return Question.of(**{"contexts": CONTEXTS, **self.options})
