"""`verilmdp learn omle`."""

from collections.abc import Iterator
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, learn, options
from verilmdp.cli.output import as_flags
from verilmdp.io.outputs import Kind
from verilmdp.model.errors import InputError

if TYPE_CHECKING:
    from verilmdp import OmleDetails

SHOWN = 5


@options.reads_models
def omle(
    model_file: inputs.Environment,
    episodes: learn.Budget,
    more_candidates: Annotated[
        list[Path] | None,
        typer.Argument(metavar="FILE", help="More files for --candidates.", readable=False),
    ] = None,
    contexts: Annotated[
        int | None, typer.Option(metavar="M", help="Search all models with so many contexts.")
    ] = None,
    candidates: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="FILE...",
            exists=True,
            help="Or a finite class: models, or folders of them.",
        ),
    ] = None,
    preset: learn.Preset = None,
    window: Annotated[
        int | None, typer.Option(metavar="W", help="The step by which the context is decoded.")
    ] = None,
    max_decoding_error: Annotated[
        float | None, typer.Option(metavar="P", help="For the optimistic policy; none by default.")
    ] = None,
    beta: Annotated[
        float | None, typer.Option(metavar="B", help="The radius of the set, in log-likelihood.")
    ] = None,
    failure: Annotated[
        float,
        typer.Option(metavar="P", help="The probability of losing the true model; sets beta."),
    ] = 0.05,
    separating: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.json",
            help="The policy that exploration switches to; uniform by default.",
        ),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option(
            metavar="best|mixture", help="The likeliest model's policy, or the paper's mixture."
        ),
    ] = None,
    test_episodes: learn.TestEpisodes = None,
    reading: options.Reading = options.AS_SAVED,
    seed: options.Seed = 0,
    time_limit: options.TimeLimit = None,
    out: learn.Out = None,
    model_out: learn.ModelOut = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Learn any latent MDP by optimistic maximum likelihood.

    It needs --contexts or --candidates. A time limit or Ctrl-C returns what was learned so far.
    """
    started = perf_counter()

    if more_candidates and not candidates:
        raise InputError(f"{more_candidates[0]}: further models must follow --candidates")
    model, setting = inputs.environment(model_file, reading)
    files = [*(candidates or ()), *(more_candidates or ())]
    rivals = verilmdp.read_candidates(files, **reading) if files else None
    read = [
        file for each in (model, *(rivals or {}).values()) for file in getattr(each, "sources", ())
    ]
    read += [separating.resolve()] if separating else []
    outputs = {"--out": (out, Kind.POLICY), "--model-out": (model_out, Kind.MODEL)}
    options.require_outputs(outputs, read)
    learn.require_json(model_out)
    learned = verilmdp.learn_omle(
        model,
        contexts,
        episodes=episodes,
        candidates=rivals,
        preset=preset,
        window=window,
        max_decoding_error=max_decoding_error,
        beta=beta,
        failure=failure,
        separating=None if separating is None else verilmdp.read_policy(separating),
        output=output,
        test_episodes=test_episodes,
        seed=seed,
        time_limit=options.time_left(time_limit, started),
        out=out,
        progress=None if quiet else learn.show_progress,
        **setting,
    )
    if model_out is not None:
        verilmdp.write_model(learned.model, model_out)
    details = learned.details
    values = {
        f"{name}_value": None
        if isinstance(model, str)
        else verilmdp.evaluate(model, getattr(details, name)).value
        for name in ("best", "mixture")
    }
    fields = {
        name: each for name, each in details._asdict().items() if name not in ("best", "mixture")
    }
    fields |= {"rounds": [each._asdict() for each in details.rounds], **values}
    learn.print_learned(learned, as_json, fields, _lines(details, values), (out, model_out))


def _lines(details: OmleDetails, values: dict[str, float | None]) -> Iterator[tuple[str, str]]:
    rounds = f"{len(details.rounds):,} round(s), beta {details.beta:.4g}"
    if details.confidence_set is None:
        yield "Optimism", f"{rounds}; the search for the optimistic model is approximate"
    else:
        yield "Optimism", f"{rounds}; exact over the candidates"
        inside = ", ".join(details.confidence_set[:SHOWN])
        more = len(details.confidence_set) - SHOWN
        yield "Plausible", inside + f" and {more:,} more" * (more > 0)
        yield "Most likely", str(details.candidate)
    if details.max_decoding_error < 1:
        missed = sum(each.episodes for each in details.rounds if not each.meets_constraint)
        limit = f"an error of at most {details.max_decoding_error:g} at window {details.window}"
        yield "Decoding", limit + f"; not met in {missed:,} episodes" * bool(missed)
    if details.infeasible:
        yield "Infeasible", as_flags(details.infeasible)
    if values["best_value"] is not None:
        yield (
            "Outputs",
            f"the best policy earns {values['best_value']:.7g},"
            f" the paper's mixture {values['mixture_value']:.7g}",
        )
