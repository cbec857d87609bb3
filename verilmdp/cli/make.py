"""`verilmdp make`: one subcommand for each construction."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import json_text, model_line, print_json, print_lines, say, written
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.model.errors import InputError, shown

if TYPE_CHECKING:
    from verilmdp import LMDP, Family
else:
    # Signatures are evaluated, and the real class would load NumPy for --help.
    LMDP = Any

make = typer.Typer(
    help="Build one of the papers' hard instances, or a random model.",
    no_args_is_help=True,
    rich_markup_mode=None,
)


def _number(text: str) -> Any:
    return typer.Option(metavar="N", help=text)


Out = Annotated[
    Path, typer.Option(metavar="FILE", help="The model to write, in any format of `convert`.")
]
Listing = Annotated[Path | None, options.output("json", "Also write the JSON answer.")]
Length = Annotated[int, _number("The number of contexts; the key has one action fewer.")]
Contexts = Annotated[int, typer.Option(metavar="M", help="The number of contexts.")]
States = Annotated[int, _number("The number of states.")]
Actions = Annotated[int, _number("The number of actions to choose from.")]
Horizon = Annotated[int, _number("The number of steps.")]
Successors = Annotated[int | None, _number("The next states of each action; all by default.")]
MeanGrid = Annotated[int, _number("The rewards' means are multiples of 1/N.")]
Degree = Annotated[int, typer.Option(metavar="K", help="The first moment that differs.")]
Key = Annotated[
    str | None, typer.Option(metavar="A,A,...", help="Actions from 0; all 0 by default.")
]
Reference = Annotated[
    bool, typer.Option("--reference", help="The model that a wrong key looks like.")
]


def _key(text: str | None) -> list[int] | None:
    try:
        return None if text is None else [int(word) for word in text.replace(",", " ").split()]
    except ValueError:
        raise InputError(f"--key: expected integers such as 0,1,1, found {shown(text)}") from None


def _shared(
    out: Out,
    seed: options.Seed = 0,
    time_limit: options.HardTimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """The options of every subcommand that writes a model."""


def _writes_model(build: Callable[..., LMDP]) -> None:
    """Register the subcommand that takes the options of `build`, and writes what it returns."""
    declared = options.parameters_of(build)

    @wraps(build)
    def command(**given: Any) -> None:
        model, out = build(**{name: given[name] for name in declared}), given["out"]
        require_writable(out, Kind.MODEL, model.sources)
        files = verilmdp.write_model(model, out).files
        if given["as_json"]:
            sizes = {name: len(getattr(model, name)) for name in ("contexts", "states", "actions")}
            criterion = model.criterion.as_json()
            print_json({**sizes, **criterion, "out": str(out), "assurance": "solver"})
        else:
            print_lines([model_line(model), *written(*files)])

    make.command()(options.offering({**declared, **options.parameters_of(_shared)}, command))


@_writes_model
def lock(
    length: Length,
    actions: Actions = 2,
    key: Key = None,
    reference: Reference = False,
    horizon: Annotated[int | None, _number("The number of steps; length + 1 by default.")] = None,
) -> LMDP:
    """The combination lock: only the whole key pays."""
    actions_of_key = _key(key)
    return verilmdp.combination_lock(
        length, actions, actions_of_key, reference=reference, horizon=horizon
    )


@_writes_model
def decodable(
    length: Length,
    delay: Annotated[int, _number("The further steps until the context shows.")] = 1,
    actions: Actions = 2,
    key: Key = None,
    reference: Reference = False,
) -> LMDP:
    """A lock that is decodable in length + delay steps."""
    return verilmdp.decodable_lock(length, delay, actions, _key(key), reference=reference)


@_writes_model
def threshold(
    decodable_in: Annotated[int, _number("The steps after which the context shows.")],
    horizon: Horizon,
    actions: Actions = 2,
    key: Key = None,
) -> LMDP:
    """The hardest decodable lock for a horizon."""
    return verilmdp.threshold_lock(decodable_in, horizon, actions, _key(key))


@_writes_model
def formula(
    file: options.FormulaFile,
    width: options.Width = 1,
    delta: Annotated[
        str | None, typer.Option(metavar="D", help="Build the D-separated version.")
    ] = None,
    family: options.WithFamily = False,
    seed: options.Seed = 0,
) -> LMDP:
    """A DIMACS formula as a latent MDP."""
    from verilmdp.papers.constructions.formulas import formula_version

    model = formula_version(verilmdp.read_dimacs(file), width, delta, family, seed, for_file=True)
    return replace(model, sources=(file.resolve(),))


@_writes_model
@options.reads_models
def augmented(
    model_file: options.ModelFile, degree: Degree, reading: options.Reading = options.AS_SAVED
) -> LMDP:
    """A model with symbols that separate its contexts by 1/K."""
    model = verilmdp.read_model(model_file, **reading)
    built = verilmdp.augment(model, verilmdp.family_for(len(model.contexts), degree))
    return replace(built, sources=model.sources)


@_writes_model
@options.reads_models
def prefix(
    model_file: options.ModelFile,
    steps: Annotated[int, _number("How many come before the model.")],
    delta: Annotated[str, typer.Option(metavar="D", help="Their separation, below 1/4.")],
    reading: options.Reading = options.AS_SAVED,
    seed: options.Seed = 0,
) -> LMDP:
    """A model after separated steps that tell nothing about it."""
    model = verilmdp.read_model(model_file, **reading)
    return replace(verilmdp.with_prefix(model, steps, delta, seed), sources=model.sources)


@_writes_model
def lower_bound(
    degree: Degree,
    actions: Actions = 2,
    key: Key = None,
    moment_gap: Annotated[
        str | None, typer.Option(metavar="E", help="By how much it does; the most by default.")
    ] = None,
) -> LMDP:
    """Rewards like fair coins, unless the whole key is played."""
    return verilmdp.lower_bound_instance(degree, actions, _key(key), moment_gap)


@_writes_model
def parity(bits: Annotated[int, _number("The steps, and the degree that it takes.")]) -> LMDP:
    """Rewards that look like fair coins below degree N."""
    return verilmdp.parity_model(bits)


@_writes_model
def matching_pair(
    contexts: Contexts,
    half: Annotated[int, typer.Option(metavar="1|2", min=1, max=2, help="Which of the two.")],
    horizon: Annotated[int | None, _number("The number of steps; 2M - 1 by default.")] = None,
) -> LMDP:
    """One of two models whose moments agree to degree 2M - 2."""
    return verilmdp.matching_pair(contexts, horizon)[half - 1]


@_writes_model
def random(
    contexts: Contexts,
    states: States,
    actions: Actions,
    horizon: Horizon,
    separation: Annotated[
        str | None, typer.Option(metavar="D", help="The least total variation between contexts.")
    ] = None,
    successors: Successors = None,
    seed: options.Seed = 0,
) -> LMDP:
    """A random latent MDP, with a chosen separation if you like."""
    return verilmdp.random_lmdp(
        contexts, states, actions, horizon, separation=separation, successors=successors, seed=seed
    )


@_writes_model
def reward_mixing(
    contexts: Contexts,
    states: States,
    actions: Actions,
    horizon: Horizon,
    grid: MeanGrid = 10,
    successors: Successors = None,
    seed: options.Seed = 0,
) -> LMDP:
    """A random reward-mixing MDP."""
    return verilmdp.random_reward_mixing(
        contexts, states, actions, horizon, grid=grid, successors=successors, seed=seed
    )


@_writes_model
def bandit(
    contexts: Contexts, arms: Actions, horizon: Horizon, grid: MeanGrid = 10, seed: options.Seed = 0
) -> LMDP:
    """A random latent bandit."""
    return verilmdp.random_bandit(contexts, arms, horizon, grid=grid, seed=seed)


def _list(answer: dict[str, object], lines: list[str], out: Path | None, as_json: bool) -> None:
    from verilmdp.io.files import write_bytes

    text = json_text({**answer, "assurance": "solver"})
    if out is not None:
        require_writable(out, Kind.LISTING)
        write_bytes(out, text.encode())
    say(text if as_json else "\n".join(lines))


@make.command()
def codes(
    count: Annotated[int, _number("How many vectors.")],
    zero_sum: Annotated[bool, typer.Option("--zero-sum", help="Make each sum to 0.")] = False,
    out: Listing = None,
    seed: options.Seed = 0,
    time_limit: options.HardTimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Print sign vectors that are far apart."""
    drawn = verilmdp.sign_codes(count, seed, zero_sum=zero_sum)
    _list(
        {"codes": drawn}, ["".join("-+"[sign > 0] for sign in code) for code in drawn], out, as_json
    )


@make.command()
def family(
    degree: Degree,
    dimension: Annotated[int, _number("The distributions have 2N symbols.")] = 1,
    power: Annotated[int, _number("Give 2^N mixtures.")] = 1,
    draws: Annotated[int | None, _number("After which gamma is taken; K - 1 by default.")] = None,
    out: Listing = None,
    seed: options.Seed = 0,
    time_limit: options.HardTimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Print distributions whose mixtures agree for K - 1 draws."""
    built = verilmdp.grid_family(dimension, degree).power(power)
    _list_family(built, degree - 1 if draws is None else draws, out, as_json)


@make.command()
def coded_family(
    dimension: Annotated[int, _number("The codes' length, from 8.")],
    delta: Annotated[str, typer.Option(metavar="D", help="The separation, up to 1/4.")],
    power: Annotated[int, _number("Give 2^N mixtures.")] = 1,
    draws: Annotated[int, _number("After which gamma is taken.")] = 2,
    out: Listing = None,
    seed: options.Seed = 0,
    time_limit: options.HardTimeLimit = None,
    as_json: options.Json = False,
) -> None:
    """Print the family of Lemma F.6."""
    _list_family(verilmdp.coded_family(dimension, delta, power, seed), draws, out, as_json)


def _list_family(built: Family, count: int, out: Path | None, as_json: bool) -> None:
    delta, gamma = built.separation(), built.distance(count)
    lines = [f"delta {delta}; gamma {gamma} after {count} draws"] + [
        f"mixture {number}, weight {weight}: {' '.join(map(str, built.members[member]))}"
        for number, mixture in enumerate(built.mixtures, 1)
        for member, weight in mixture.items()
    ]
    _list({**vars(built), "delta": delta, "draws": count, "gamma": gamma}, lines, out, as_json)
