"""Have Storm build a PRISM or DRN file with exact numbers, and take its states into arrays."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import pairwise, product
from math import prod
from os import fspath
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from verilmdp.io.files import FilePath, read_bytes
from verilmdp.model import limits
from verilmdp.model.errors import InputError, located, shown, unknown
from verilmdp.model.indexing import Flags, Indices, offsets
from verilmdp.model.options import PrismOptions

# What our own exports say about their criterion, in a way that other programs pass over.
MINIMIZE, UNTIL, OFFSET = "verilmdp_minimize", "verilmdp_until", "verilmdp_offset"
UNLABELLED = "[]"


class Built(NamedTuple):
    """A choice is an action of one state. Numbers are still text."""

    names: list[str]
    """[state]"""
    seen: list[str]
    """[state] what the agent observes."""
    start: int
    first_choice: Indices
    actions: list[str]
    first_outcome: Indices
    targets: Indices
    probabilities: list[str]
    rewards: list[str]
    """[choice]"""
    labels: dict[str, Flags]


@contextmanager
def _storm() -> Iterator[Any]:
    try:
        import stormpy
    except ImportError:
        raise InputError("reading it needs Storm: pip install 'verilmdp[prism]'") from None
    # Storm would print each error to standard output as well as raise it.
    before = stormpy.developer.get_log_level()
    stormpy.developer.set_log_level(stormpy.developer.LogLevel.OFF)
    try:
        yield stormpy
    except (RuntimeError, stormpy.exceptions.StormError, UnicodeDecodeError) as error:
        cause = " ".join(re.sub(r"^\w+Exception: |\^\s*$", "", str(error)).split())
        raise InputError(f"Storm cannot read it: {cause[:300]}") from None
    finally:
        stormpy.developer.set_log_level(before)


def build(path: FilePath, options: PrismOptions, needs_rewards: bool) -> dict[str, Built]:
    """For each setting of the hidden constants, by its name."""
    brackets = np.frombuffer(re.sub(rb"//.*|[^()]", b"", read_bytes(path)), np.uint8)
    depth = int(np.where(brackets == ord("("), 1, -1).cumsum().max(initial=0))
    limits.require_size("levels of brackets", depth, limits.PRISM_NESTING)
    with _storm() as storm:
        if Path(path).suffix.casefold() == ".drn":
            _settings(options, [])
            reading = storm.developer.DirectEncodingParserOptions()
            reading.build_choice_labeling = True
            model = storm.build_model_from_drn[storm.Rational](fspath(path), options=reading)
            return {"": _taken(model, options, needs_rewards, Fraction(0))}
        program, found = storm.parse_prism_program(fspath(path), simplify=False), dict[str, Built]()
        _require_kind(program.model_type.name)
        building, offset = storm.BuilderOptions(build_full=True), Fraction(0)
        building.set_build_observation_valuations()
        building.set_add_out_of_bounds_state()
        if program.has_constant(OFFSET):
            offset = Fraction(str(program.get_constant(OFFSET).definition.evaluate_as_rational()))
        undefined = [constant.name for constant in program.get_undefined_constants()]
        for name, constants in _settings(options, undefined).items():
            # A program that was built with the test for ranges cannot be built again.
            program = storm.parse_prism_program(fspath(path), simplify=False) if found else program
            fixed = storm.instantiate_constants(program, constants)[0] if constants else program
            with located(name or None):
                model = storm.build_model[storm.Rational](fixed, options=building)
                found[name] = _taken(model, options, needs_rewards, offset)
            outcomes = len(found) * len(found[name].targets)
            limits.require_size("outcomes", outcomes, limits.SPELLED_OUT)
        return found


def _require_kind(kind: str) -> None:
    if kind not in ("MDP", "POMDP"):
        raise InputError(f"its type is {kind}, and only an MDP or a POMDP can be a latent MDP")


def _settings(options: PrismOptions, undefined: list[str]) -> dict[str, str]:
    """Each context's name, with all the constants as Storm takes them."""
    given = Counter(name for name, _ in options.hidden + options.const)
    for name, count in given.items():
        if not undefined:
            raise InputError(f"it has no undefined constant, so {shown(name)} cannot be set")
        if name not in undefined:
            raise unknown("undefined constant", name, undefined)
        if count > 1:
            raise InputError(f"the constant {shown(name)} is both hidden and fixed")
    if missing := [name for name in undefined if name not in given]:
        raise InputError(
            f"no value for the constant{'s' * (len(missing) > 1)} {', '.join(missing)}; give each a"
            " range of values (`hidden`, NAME=LO..HI) or one value (`const`, NAME=VALUE)"
        )
    hidden = {name: _values(name, text) for name, text in options.hidden}
    limits.require_size("contexts", prod(map(len, hidden.values())), limits.HIDDEN_SETTINGS)
    fixed = [f"{name}={_value(name, text)}" for name, text in options.const]
    settings = product(
        *([f"{name}={value}" for value in hidden[name]] for name in undefined if name in hidden)
    )
    return {" & ".join(setting): ",".join([*setting, *fixed]) for setting in settings}


def _values(name: str, text: str) -> list[str]:
    ends = re.fullmatch(r"\s*(-?\d{1,18})\s*\.\.\s*(-?\d{1,18})\s*", text)
    if ends:
        limits.require_size("contexts", int(ends[2]) - int(ends[1]) + 1, limits.HIDDEN_SETTINGS)
    values = (
        list(map(str, range(int(ends[1]), int(ends[2]) + 1)))
        if ends
        else [_value(name, value) for value in text.split(",")]
    )
    if not values or len(set(values)) < len(values):
        raise InputError(f"{name}: expected LO..HI or distinct values, found {shown(text)}")
    return values


def _value(name: str, text: str) -> str:
    value = text.strip().casefold()
    if not re.fullmatch(r"true|false|-?\d*\.?\d+(e-?\d{1,3}|/\d*[1-9]\d*)?", value):
        raise InputError(f"{name}: expected a number, true or false, found {shown(text)}")
    return value


def _taken(model: Any, options: PrismOptions, needs_rewards: bool, offset: Fraction) -> Built:
    _require_kind(model.model_type.name)
    states, first_choice = model.nr_states, np.array(model.nondeterministic_choice_indices)
    if len(starts := list(model.initial_states)) != 1:
        raise InputError(f"it has {len(starts):,} initial states, and no distribution over them")
    labels = {}
    for name in sorted(model.labeling.get_labels()):
        labels[name] = np.zeros(states, bool)
        labels[name][list(model.labeling.get_states(name))] = True
    if labels.pop("out_of_bounds", np.zeros(0)).any():
        raise InputError("a command takes a variable out of its range")
    names = seen = _names(model.has_state_valuations() and model.state_valuations, states, "state")
    if model.is_partially_observable:
        shown_by = model.has_observation_valuations() and model.observation_valuations
        observations = _names(shown_by, model.nr_observations, "observation")
        if len(set(observations)) < len(observations):
            if options.hidden:
                raise InputError("its observations have no names, so it takes no `hidden`")
            observations = _names(False, model.nr_observations, "observation")
        seen = [observations[at] for at in model.observations]
    rows = list(map(model.transition_matrix.print_row, range(model.nr_choices)))
    words = re.sub("[(),]", " ", "".join(rows)).split()
    rewards = _rewards(model, options, first_choice) if needs_rewards else ["0"] * len(rows)
    for choice in range(*first_choice[starts[0] : starts[0] + 2]) if offset else ():
        rewards[choice] = str(Fraction(rewards[choice]) - offset)
    return Built(
        names,
        seen,
        starts[0],
        first_choice,
        _actions(model, first_choice),
        offsets([row.count("(") for row in rows]),
        np.array(words[::2], np.int64),
        words[1::2],
        rewards,
        labels,
    )


def _names(valuations: Any, count: int, kind: str) -> list[str]:
    if valuations is False:
        return [f"{kind} {at}" for at in range(count)]
    texts = (valuations.to_string(at)[1:-1].replace("\t", " ") for at in range(count))
    return [text.removeprefix("!_OutOfBoundsBit & ") or kind for text in texts]


def _actions(model: Any, first_choice: Indices) -> list[str]:
    """Choices of one state that have the same label are told apart by their commands."""
    found = np.full(model.nr_choices, UNLABELLED, object)
    for label in model.choice_labeling.get_labels() if model.has_choice_labeling() else ():
        found[list(model.choice_labeling.get_choices(label))] = label
    names: list[str] = found.tolist()
    for begin, end in pairwise(first_choice.tolist()):
        if len(set(names[begin:end])) < end - begin:
            counts = Counter(names[begin:end])
            for choice in (at for at in range(begin, end) if counts[names[at]] > 1):
                commands = [choice - begin]
                if model.has_choice_origins():
                    commands = list(model.choice_origins.get_command_set(choice))
                names[choice] += " #" + "+".join(str(at + 1) for at in commands)
    return names


def _rewards(model: Any, options: PrismOptions, first_choice: Indices) -> list[str]:
    known, chosen = sorted(model.reward_models), options.reward_model
    if not known:
        raise InputError("it has no rewards; ask for a probability with `reach=LABEL`")
    if chosen is None and len(known) > 1:
        listed = ", ".join(map(shown, known))
        raise InputError(f"it has the reward models {listed}; choose one with `reward_model=NAME`")
    if chosen is not None and chosen not in known:
        raise unknown("reward model", chosen, known)
    given = model.reward_models[known[0] if chosen is None else chosen]
    if given.has_transition_rewards:
        raise InputError("its rewards by next state are not supported")
    paid = given.state_action_rewards if given.has_state_action_rewards else None
    if given.has_state_rewards:
        stays = np.fromiter(given.state_rewards, object).repeat(np.diff(first_choice))
        paid = stays if paid is None else stays + np.fromiter(paid, object)
    return ["0"] * model.nr_choices if paid is None else list(map(str, paid))
