"""A finite class of models: reading it, and putting it in the environment's terms."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.models.formats import as_model, read_model
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.distributions import Distribution
from verilmdp.model.dynamics import Dynamics
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.options import Options
from verilmdp.simulation.playing import Setting

Candidates = Mapping[str, LMDP | FilePath] | Iterable[LMDP | FilePath] | FilePath


def read_candidates(paths: Iterable[FilePath], **options: Any) -> dict[str, LMDP]:
    """By file name; a folder stands for its .json files. The options are those of `read_model`."""
    files: list[Path] = []
    for path in map(Path, paths):
        inside = [path]
        if path.is_dir():
            inside = sorted(each for each in path.iterdir() if each.suffix.casefold() == ".json")
        if not inside:
            raise InputError(f"{path}: this folder has no .json models")
        files += inside
    return {str(file): read_model(file, **options) for file in files}


def in_setting(candidates: Candidates, setting: Setting) -> dict[str, LMDP]:
    """By name, or by position from 0, with the environment's order of labels and its criterion."""
    if isinstance(candidates, str | PathLike):
        candidates = read_candidates([candidates])
    named = candidates.items() if isinstance(candidates, Mapping) else enumerate(candidates)
    models = {}
    for name, model in named:
        with located(f"the candidate {shown(str(name))}"):
            models[str(name)] = _restated(as_model(model), setting)
    if not models:
        raise InputError("the class of candidates is empty")
    return models


def _restated(model: LMDP, setting: Setting) -> LMDP:
    if model.criterion.horizon != setting.horizon:
        raise InputError(
            f"its horizon is {model.criterion.horizon or 'infinite'}, and the environment's is"
            f" {setting.horizon}; `horizon` sets both"
        )
    wanted = replace(
        model.criterion, discount=setting.discount, rewards_observed=setting.rewards_observed
    )
    if (model.states, model.actions, model.criterion) == (setting.states, setting.actions, wanted):
        return model
    state, action = (
        _positions(model.states, setting.states),
        _positions(model.actions, setting.actions),
    )
    # A rule for each step, state and action.
    layer, its_state, its_action = np.nonzero(
        (choice_at := model.menu[model.schedule]) != UNAVAILABLE
    )
    places = layer + 1, np.array(state)[its_state], np.array(action)[its_action]
    choices = [
        tuple(
            Distribution.of(
                zip([state[to] for to in distribution.next_states], *distribution[1:], strict=True)
            )
            for distribution in choice
        )
        for choice in model.choices
    ]

    def moved(rows: Iterable[Mapping[int, Fraction]]) -> list[dict[int, Fraction]]:
        return [{state[at]: number for at, number in row.items()} for row in rows]

    return assemble(
        setting.states,
        setting.actions,
        model.contexts,
        weights=model.weights,
        initial=moved(model.initial),
        terminal=moved(model.terminal),
        rules=Rules(Dynamics.of(choices), *places, choice_at[choice_at != UNAVAILABLE]),
        settings=Options(setting.horizon, setting.discount, wanted.rewards),
    )


def _positions(candidates: Labels, environments: Labels) -> list[int]:
    if missing := set(environments) - set(candidates):
        raise InputError(
            f"it has no {candidates.kind} {shown(min(missing))}, which the environment has"
        )
    return list(map(environments.position, candidates))
