"""`verilmdp fit`."""

from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import model_line, print_json, print_lines, tell, written

if TYPE_CHECKING:
    from verilmdp import Fit, Score

SHOWN = 4


@options.reads_tables
def fit(
    log_file: Annotated[
        Path, typer.Argument(metavar="LOG", help="An episode log: .csv or .xlsx.", readable=False)
    ],
    contexts: Annotated[
        str, typer.Option(metavar="M|A..B", help="How many contexts, or a range to compare by BIC.")
    ],
    mixing: Annotated[
        str, typer.Option(metavar="rewards|transitions|both", help="What differs between contexts.")
    ] = "both",
    starts: Annotated[
        int | None,
        typer.Option(metavar="N", help="Starts of EM; by default more if they disagree."),
    ] = None,
    rewards_by_next_state: Annotated[
        bool | None,
        typer.Option(help="Let a reward depend on the next state; by default if that fixes it."),
    ] = None,
    horizon: Annotated[
        str | None,
        typer.Option(metavar="H|inf", help="The model's; by default the longest episode."),
    ] = None,
    discount: Annotated[str | None, typer.Option(metavar="G", help="The model's.")] = None,
    rewards: options.Rewards = None,
    diagnose: Annotated[
        bool, typer.Option(help="Also test one more context, and the other kinds of mixing.")
    ] = True,
    reading: options.Reading = options.AS_SAVED,
    seed: options.Seed = 0,
    time_limit: options.TimeLimit = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE.json", help="Write the model.")] = None,
    posteriors: Annotated[
        Path | None, options.output("csv", "Write each episode's posterior.")
    ] = None,
    quiet: options.Quiet = False,
    as_json: options.Json = False,
) -> None:
    """Fit a latent MDP to logged episodes by maximum likelihood."""
    found = verilmdp.fit(
        log_file,
        contexts,
        mixing=mixing,
        starts=starts,
        rewards_by_next_state=rewards_by_next_state,
        horizon=horizon,
        discount=discount,
        rewards=rewards,
        diagnose=diagnose,
        seed=seed,
        time_limit=time_limit,
        out=out,
        posteriors=posteriors,
        progress=None if quiet or contexts.isdigit() else _show_progress,
        **reading,
    )
    if as_json:
        print_json(_as_json(found))
    else:
        print_lines([*_as_lines(found), *written(out, posteriors)])


def _show_progress(score: Score) -> None:
    tell(f"fitted {score.contexts} context(s): BIC {score.bic:.3f}")


def _as_json(found: Fit) -> dict[str, object]:
    return {
        **found.best._asdict(),
        "episodes": found.episodes,
        "missing_states": found.missing_states,
        "counts_moves": found.counts_moves,
        "weights": list(map(float, found.model.weights)),
        "scores": [score._asdict() for score in found.scores],
        "duplicates": found.duplicates,
        "empty": found.empty,
        "diagnosis": found.diagnosis._asdict(),
        "unseen": found.unseen._asdict(),
        "rewards_by_next_state": found.rewards_by_next_state,
        "stopped_by": found.stopped_by,
        "assurance": "heuristic",
    }


def _as_lines(found: Fit) -> Iterator[tuple[str, str]]:
    model, best, episodes = found.model, found.best, found.episodes
    yield "Log", f"{episodes:,} episodes"
    if found.missing_states:
        yield (
            "",
            f"{found.missing_states:,} steps have no state; moves to and from them do not count",
        )
    if not found.counts_moves:
        yield "", "read as a questionnaire: the likelihood covers the rewards alone"
    yield "Fits", "contexts  log-likelihood  parameters             BIC  starts at the best"
    for score in found.scores:
        figures = f"{score.log_likelihood:16.4f}{score.parameters:12,}{score.bic:16.3f}"
        notes = f" on a sample of {score.screened_on:,}" * (score.screened_on < episodes)
        notes += ", not converged" * (not score.converged)
        notes += "  <- least BIC" * (score is best and len(found.scores) > 1)
        yield "", f"{score.contexts:8}{figures}  {score.starts_at_best} of {score.starts}{notes}"
    if found.stopped_by:
        yield "Stopped by", found.stopped_by
    if best.starts_at_best == 1 < best.starts:
        yield "Caution", "only one start reached the best value; more --starts may find a better"
    if found.diagnosis.also_differ_in:
        yield "Caution", f"{found.diagnosis}; give --mixing both"
    elif found.diagnosis.too_few_contexts:
        yield (
            "Caution",
            f"{found.diagnosis}; compare --contexts {best.contexts}..{best.contexts + 3}",
        )
    yield model_line(model)
    if found.rewards_by_next_state:
        yield "", "a reward depends on the next state"
    weights = zip(model.contexts, model.weights, strict=True)
    yield "Weights", ", ".join(f"{label!r} {float(weight):.1%}" for label, weight in weights)
    if found.duplicates:
        pairs = ", ".join(f"{one!r} and {other!r}" for one, other in found.duplicates)
        yield "Duplicates", f"the log hardly tells apart {pairs}"
    if found.empty:
        yield "Empty", ", ".join(map(repr, found.empty))
    unseen = found.unseen
    if unseen.untried:
        yield "Never tried", f"{_listed(unseen.untried)}; unavailable in the model"
    for context, pairs_of in islice(unseen.by_context.items(), SHOWN):
        yield "Never tried", f"in context {context!r}: {_listed(pairs_of)}; a lost step there"
    if unseen.without_next_state:
        yield "No next state", f"{_listed(unseen.without_next_state)}; known at the last step only"
    if unseen.end_states:
        more = ", ..." * (len(unseen.end_states) > SHOWN)
        yield "End states", ", ".join(map(repr, unseen.end_states[:SHOWN])) + more


def _listed(pairs: Mapping[str, list[str]]) -> str:
    named = (f"{action!r} in {state!r}" for state, each in pairs.items() for action in each)
    rest = sum(map(len, pairs.values())) - SHOWN
    return ", ".join(islice(named, SHOWN)) + f" and {rest:,} more" * (rest > 0)
