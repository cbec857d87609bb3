"""Read or build a run's instance, as `solve`, `match` and `make` do."""

from collections.abc import Callable
from typing import Any

from verilmdp.experiments.vocabulary import FAMILIES, Settings, as_reading, whole
from verilmdp.io.dimacs import read_dimacs
from verilmdp.io.models.formats import read_model
from verilmdp.io.moment_files import read_moments
from verilmdp.model.errors import InputError, located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.moments import Moments
from verilmdp.model.numbers import Number
from verilmdp.papers.constructions.augmenting import augment, with_prefix
from verilmdp.papers.constructions.families import family_for
from verilmdp.papers.constructions.formulas import formula_version
from verilmdp.papers.constructions.locks import combination_lock, decodable_lock
from verilmdp.papers.constructions.random_models import (
    random_bandit,
    random_lmdp,
    random_reward_mixing,
)
from verilmdp.papers.constructions.reward_mixing import lower_bound_instance, matching_pair


def seeded(settings: Settings, seed: int) -> Settings:
    """A random family draws with the run's seed, unless it has one of its own."""
    is_random = "family" in settings and "seed" in FAMILIES[settings["family"]].optional
    return {"seed": seed, **settings} if is_random else settings


def build(settings: Settings) -> LMDP | Moments:
    options = as_reading(settings)
    if "moments" in options:
        return read_moments(options["moments"])
    if "family" not in options:
        return read_model(options.pop("file"), **options)
    if "key" in options:
        with located("key"):
            options["key"] = list(map(whole, options["key"].split(",")))
    return _BUILDERS[options.pop("family")](**options)


def _formula(file: str, **options: Any) -> LMDP:
    return formula_version(read_dimacs(file), **options)


def _augmented(file: str, degree: int, **reading: Any) -> LMDP:
    model = read_model(file, **reading)
    return augment(model, family_for(len(model.contexts), degree))


def _prefix(file: str, steps: int, delta: Number, seed: int, **reading: Any) -> LMDP:
    return with_prefix(read_model(file, **reading), steps, delta, seed)


def _lower_bound(moment_gap: Number | None = None, **options: Any) -> LMDP:
    return lower_bound_instance(gap=moment_gap, **options)


def _half_of_pair(half: int, **options: Any) -> LMDP:
    if half not in (1, 2):
        raise InputError(f"half must be 1 or 2, found {half}")
    return matching_pair(**options)[half - 1]


_BUILDERS: dict[str, Callable[..., LMDP]] = {
    "lock": combination_lock,
    "decodable": decodable_lock,
    "formula": _formula,
    "augmented": _augmented,
    "prefix": _prefix,
    "lower-bound": _lower_bound,
    "matching-pair": _half_of_pair,
    "random": random_lmdp,
    "reward-mixing": random_reward_mixing,
    "bandit": random_bandit,
}
