"""Two models that agree in all moments to some degree, and differ in one of the next."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import NamedTuple

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.moment_files import as_moments
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Indices
from verilmdp.model.matching import Claim, Question
from verilmdp.model.moments import NO_ITEM_OUTCOME, Mixture, Moments
from verilmdp.model.numbers import Number
from verilmdp.moments.matching import Matcher, matcher
from verilmdp.moments.results import Match
from verilmdp.moments.sources import exact_moments
from verilmdp.runtime.seeds import Seed, as_seed

FIRST_SECONDS = 0.01
GAPS = 8


class Twins(NamedTuple):
    """Two mixtures whose moments part only above some degree."""

    first: Mixture
    second: Mixture
    degree: int
    """The checker has verified that all their moments agree to this degree."""
    repeats: bool
    """Whether that includes the moments that repeat an item."""
    moment: list[tuple[str, str]]
    """Where they differ most, one degree higher."""
    values: tuple[Fraction, Fraction]


def twin_of(
    model: Mixture,
    contexts: int,
    degree: int,
    *,
    repeats: bool = True,
    grid: int | None = None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
) -> Twins | None:
    """A model with this one's moments to `degree`, but not to the next. None says nothing.

    Without `repeats`, only moments of distinct items count.
    """
    seed = as_seed(seed)
    question = Question.of(contexts, grid, weight_grid, weights)
    with matcher("auto", time_limit, seed, None) as matching:
        return _twin(matching, model, question, degree, repeats)


def twins(
    moments: Moments | FilePath,
    contexts: int,
    *,
    grid: int | None = None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    tolerance: Number = 0,
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> tuple[Match, Twins | None]:
    """A match, and a twin of its model at the moments' degree. Items repeat if theirs do."""
    moments = as_moments(moments)
    seed = as_seed(seed)
    question = Question.of(contexts, grid, weight_grid, weights, tolerance)
    items = np.where(
        moments.letters == NO_ITEM_OUTCOME, np.nan, moments.letters // len(moments.outcomes)
    )
    repeats = bool((np.diff(items) == 0).any()) or len(moments.items) <= moments.degree
    with matcher("auto", time_limit, seed, out) as matching:
        result, found = matching.decide(moments, question), None
        if result.model is not None and result.exact_kind == "rational":
            strict = replace(question, tolerance=Fraction(0))
            found = _twin(matching, result.model, strict, moments.degree, repeats)
        matching.write(moments, [result.claim, found and Claim(question, found.second)])
    return result, found


def _twin(
    matching: Matcher, model: Mixture, question: Question, degree: int, repeats: bool
) -> Twins | None:
    extended = exact_moments(model, degree + 1, repeats=repeats, minimal=True)
    shared, higher = (
        np.flatnonzero(extended.degrees <= degree),
        np.flatnonzero(extended.degrees > degree),
    )
    if not len(shared) or not len(higher):
        raise InputError(f"there are no moments of both degree {degree} and {degree + 1}")
    random = np.random.default_rng(matching.seed)
    for turn in count():
        if matching.supervisor.has_stopped():
            break
        # Where the models form a continuum any other will do; else one moment is pushed away.
        asked, (rounds, size) = extended.taken(shared), divmod(turn, GAPS + 1)
        if size:
            gap = Fraction(int(random.choice((-1, 1))), 2**degree * 3**size)
            asked = _pushed(extended, shared, int(random.choice(higher)), gap)
        matching.seed += 1
        answer = matching.decide(asked, question, None, FIRST_SECONDS * (1 + rounds))
        other = answer.model if answer.exact_kind == "rational" else None
        if other is not None:
            theirs = other.moments_at(extended.letters[higher])
            gaps = [
                abs(theirs.at(at) - extended.values.at(row))
                for at, row in enumerate(higher.tolist())
            ]
            at = max(range(len(gaps)), key=gaps.__getitem__)
            if gaps[at]:
                moment = extended.pairs(extended.letters[higher[at]].tolist())
                values = extended.values.at(int(higher[at])), theirs.at(at)
                return Twins(model, other, degree, repeats, moment, values)
    return None


def _pushed(extended: Moments, shared: Indices, row: int, gap: Fraction) -> Moments:
    """The shared moments, and one more that must lie beyond its own value by the gap."""
    asked, end = extended.taken(np.append(shared, row)), Fraction(gap > 0)
    width = max(abs(end - extended.values.at(row)) - abs(gap), Fraction(0))
    for numbers, number in zip((asked.values, asked.tolerances), (end, width), strict=True):
        numbers.above[-1], numbers.below[-1] = number.as_integer_ratio()
    return asked
