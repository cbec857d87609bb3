"""`verilmdp learn`: the group, and the options and printing that its learners share."""

import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from verilmdp.cli import options
from verilmdp.cli.output import bracket, print_json, print_lines, tell, written
from verilmdp.model.errors import InputError

if TYPE_CHECKING:
    from verilmdp import Estimate, Learned, LearningProgress

learn = typer.Typer(
    rich_markup_mode=None,
    no_args_is_help=True,
    help="Learn a policy by playing a model that the learner cannot see.",
)

Contexts = Annotated[int, typer.Option(metavar="M", help="How many contexts to fit.")]
Budget = Annotated[int, typer.Option(metavar="K", help="The most episodes to learn from.")]
TestEpisodes = Annotated[
    int | None,
    typer.Option(metavar="N", help="Fresh episodes to test the policy on; K / 10 by default."),
]
Preset = Annotated[
    str | None, typer.Option(metavar="paper", help="The algorithm as its paper prints it.")
]
Out = Annotated[Path | None, options.output("json", "Write the learned policy.")]
ModelOut = Annotated[
    Path | None,
    typer.Option(metavar="FILE.json", help="Write the learned model."),
]


def show_progress(progress: LearningProgress) -> None:
    line = f"{progress.seconds:7.2f} s  {progress.episodes:,} episodes, {progress.note}"
    tell(line)


def require_json(model_out: Path | None) -> None:
    """Only JSON holds every learned model, so refuse another name before episodes are played."""
    if model_out is not None and model_out.suffix.casefold() != ".json":
        raise InputError(f"{model_out}: the file name must end in .json")


def print_learned(
    learned: Learned[Any],
    as_json: bool,
    fields: Mapping[str, object],
    lines: Iterable[tuple[str, str]],
    files: Iterable[Path | None] = (),
) -> None:
    """`fields` and `lines` are the learner's own, for JSON and for a person."""
    if as_json:
        print_json({**fields, **_as_json(learned)})
    else:
        print_lines([*_as_lines(learned, lines), *written(*files)])


def estimate_fields(found: Estimate) -> dict[str, float | None]:
    """JSON has no infinity, which is what an unknown range of rewards gives."""
    return {name: each if math.isfinite(each) else None for name, each in found._asdict().items()}


def estimate_text(found: Estimate) -> str:
    interval = f"; {found.lower:.6g} .. {found.upper:.6g} with 95% confidence"
    return (
        f"{found.mean:.6g} (standard error {found.standard_error:.2g})"
        + interval * math.isfinite(found.upper)
    )


def _as_json(learned: Learned[Any]) -> dict[str, object]:
    truth = learned.truth
    return {
        "value": truth and truth.value,
        "episodes": learned.episodes,
        "estimate": estimate_fields(learned.estimate),
        "optimum": truth and {"lower": truth.optimum_lower, "upper": truth.optimum_upper},
        "gap": truth and truth.gap,
        "mean_model_value": truth and truth.mean_model_value,
        "share_won": truth and truth.share_won,
        "departures": learned.details.departures,
        "diagnosis": learned.details.diagnosis and learned.details.diagnosis._asdict(),
        "policy_nodes": len(learned.policy),
        "stopped_by": learned.stopped_by,
        "seconds": learned.seconds,
        "assurance": "statistical",
    }


def _as_lines(
    learned: Learned[Any], details: Iterable[tuple[str, str]]
) -> Iterator[tuple[str, str]]:
    stopped = f" (stopped by {learned.stopped_by})" * bool(learned.stopped_by)
    yield "Episodes", f"{learned.episodes:,} in {learned.seconds:.2f} s{stopped}"
    yield "Learned", f"{learned.model.sizes}; a policy of {len(learned.policy):,} nodes"
    yield from details
    for number, departure in enumerate(learned.details.departures):
        yield "Departures" * (number == 0), departure
    yield "Test", f"{learned.estimate.episodes:,} fresh episodes"
    yield "Mean return", estimate_text(learned.estimate)
    if truth := learned.truth:
        yield "True value", f"{truth.value:.7g}, at most {truth.gap:.3g} below the optimum"
        yield "Optimum", f"{bracket(truth.optimum_lower, truth.optimum_upper)}, checked"
        won = truth.share_won
        share = "" if won is None else f"; the policy wins {won:.1%} of the gap to the optimum"
        yield "Mean model", f"its policy earns {truth.mean_model_value:.7g}{share}"
