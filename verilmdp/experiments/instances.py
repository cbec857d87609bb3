"""Read or build a run's instance, as `solve`, `match` and `make` do."""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np

from verilmdp.experiments.vocabulary import FAMILIES, Settings, as_reading, whole
from verilmdp.io.dimacs import read_dimacs
from verilmdp.io.models.formats import read_model
from verilmdp.io.moment_files import read_moments
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.moments import Moments
from verilmdp.model.numbers import Number
from verilmdp.papers.constructions.augmenting import augment, with_prefix
from verilmdp.papers.constructions.families import family_for
from verilmdp.papers.constructions.formulas import formula_version
from verilmdp.papers.constructions.locks import (
    combination_lock,
    decodable_lock,
    threshold_length,
    threshold_lock,
)
from verilmdp.papers.constructions.random_models import (
    random_bandit,
    random_lmdp,
    random_reward_mixing,
)
from verilmdp.papers.constructions.reward_mixing import (
    lower_bound_instance,
    matching_pair,
    parity_model,
)

LOCKS = ("lock", "decodable", "threshold")


def seeded(settings: Settings, seed: int) -> Settings:
    """A random family or key is drawn with the run's seed, unless it has one of its own."""
    if settings.get("key") == "random":
        random = np.random.default_rng(seed)
        return {
            **settings,
            "key": ",".join(str(random.choice(each)) for each in _key_ranges(settings)),
        }
    is_random = "family" in settings and "seed" in FAMILIES[settings["family"]].optional
    return {"seed": seed, **settings} if is_random else settings


def with_each_key(settings: Settings) -> dict[str, LMDP]:
    """The instance's lock for every key, by key."""
    keys = [",".join(map(str, key)) for key in product(*_key_ranges(settings))]
    return {
        key: _BUILDERS[settings["family"]](**_options({**settings, "key": key})) for key in keys
    }


def _key_ranges(settings: Settings) -> list[range]:
    """What each action of a lock's key can be."""
    if settings.get("family") not in LOCKS:
        raise InputError(f"only these families have keys to try: {', '.join(LOCKS)}")
    length = settings.get("length") or threshold_length(
        settings["decodable_in"], settings["horizon"]
    )
    actions = settings.get("actions", 2)
    limits.require_size("keys", max(actions, 2) ** min(length - 1, 64), limits.LOCK_KEYS)
    return [range(actions)] * (length - 1)


def _options(settings: Settings) -> Settings:
    options = {name: value for name, value in as_reading(settings).items() if name != "family"}
    if "key" in options:
        with located("key"):
            options["key"] = list(map(whole, options["key"].split(",")))
    return options


def build(settings: Settings) -> LMDP | Moments | str:
    """An environment is given by its id."""
    options = _options(settings)
    if "environment" in options:
        return str(options["environment"])
    if "moments" in options:
        return read_moments(options["moments"])
    if "family" not in settings:
        return read_model(options.pop("file"), **options)
    return _BUILDERS[settings["family"]](**options)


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
    "threshold": threshold_lock,
    "parity": parity_model,
    "formula": _formula,
    "augmented": _augmented,
    "prefix": _prefix,
    "lower-bound": _lower_bound,
    "matching-pair": _half_of_pair,
    "random": random_lmdp,
    "reward-mixing": random_reward_mixing,
    "bandit": random_bandit,
}
