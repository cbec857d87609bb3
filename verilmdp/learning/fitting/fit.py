"""Fit a latent MDP to logged episodes, and choose the number of contexts by BIC.

The log-likelihood is the sum over episodes of log sum_m w_m P_m(episode | its actions). EM
(Dempster, Laird and Rubin, 1977) climbs it from many starts. BIC (Schwarz, 1978) is -2 times that,
plus the number of free parameters times the logarithm of the number of episodes.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.logs.reader import read_log
from verilmdp.io.logs.writer import write_posteriors
from verilmdp.io.models.formats import write_model
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.tables.grids import Source, is_file
from verilmdp.io.tables.sources import TableKeywords
from verilmdp.learning.fitting import mixture
from verilmdp.learning.fitting.diagnosis import Diagnosis, diagnosed
from verilmdp.learning.fitting.fitted_model import ModelBuilder, Unseen
from verilmdp.learning.fitting.search import Found, Search
from verilmdp.learning.fitting.tallies import Structure, Tallies, draws, tally
from verilmdp.model import limits
from verilmdp.model.episodes import UNKNOWN, Episodes
from verilmdp.model.errors import InputError, shown, unknown
from verilmdp.model.indexing import Floats, numbered
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.model.options import Options, parse_options
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor

MIXINGS = ("rewards", "transitions", "both")
# A context is empty if it is expected to hold fewer episodes than this.
EMPTY = 0.5


class Score(NamedTuple):
    """The best fit with one number of contexts."""

    contexts: int
    log_likelihood: float
    parameters: int
    bic: float
    starts: int
    starts_at_best: int
    screened_on: int
    """The episodes on which the starts were compared; a sample if the log is large."""
    converged: bool


@dataclass(frozen=True, eq=False)
class Fit:
    """The fit with the least BIC. Its contexts are labelled from 1, the heaviest first."""

    model: LMDP
    best: Score
    scores: tuple[Score, ...]
    posteriors: Floats
    """[episode, context]"""
    duplicates: list[tuple[str, str]]
    """Contexts that can be merged for less log-likelihood than one has free parameters."""
    empty: list[str]
    unseen: Unseen
    rewards_by_next_state: bool
    stopped_by: Limit | None
    episodes: int
    """With their counts."""
    missing_states: int
    """Steps whose state the log lacks. Their rewards and their moves do not count."""
    counts_moves: bool
    """False for a questionnaire, whose likelihood covers the rewards alone."""
    diagnosis: Diagnosis = field(default_factory=Diagnosis)

    @property
    def log_likelihood(self) -> float:
        return self.best.log_likelihood

    @property
    def bic(self) -> float:
        return self.best.bic


def fit(
    log: Episodes | Source,
    contexts: int | str | Iterable[int],
    *,
    mixing: str = "both",
    starts: int | None = None,
    rewards_by_next_state: bool | None = None,
    horizon: int | float | str | None = None,
    discount: Number | None = None,
    rewards: str | None = None,
    diagnose: bool = True,
    seed: Seed = 0,
    time_limit: float | None = None,
    out: FilePath | None = None,
    posteriors: FilePath | None = None,
    progress: Callable[[Score], object] | None = None,
    **table: Unpack[TableKeywords],
) -> Fit:
    """Maximum likelihood. A time limit or Ctrl-C returns the best fit so far.

    Args:
        log: episodes, a file, or a pandas or Polars frame.
        contexts: a number, or several to compare, such as `range(1, 7)` or "1..6".
        mixing: what differs between contexts: "rewards", "transitions" (with the start) or "both".
        starts: how many to run; by default more when they disagree.
        rewards_by_next_state: whether a reward's distribution also depends on the next state; by
            default only if the log shows that the next state fixes the reward.
        horizon, discount, rewards: for the model; by default the longest episode, 1, and
            "observed" if rewards are mixed.
        diagnose: also test one more context, and the other kinds of mixing.
        out: where to write the model.
        posteriors: where to write each episode's posterior, as CSV.
        progress: called as each number of contexts is done.
        table: `sheet`, `columns` and `ignore`, as in `read_model`.
    """
    seed = as_seed(seed)
    numbers, asked = context_numbers(contexts), parse_options(horizon, discount, rewards)
    if mixing.casefold() not in MIXINGS:
        raise unknown("`mixing`", mixing, MIXINGS)
    if starts is not None and starts < 1:
        raise InputError(f"the number of starts must be at least 1, found {starts}")
    require_amount("the seed", seed)
    _require_outputs(log, out, posteriors)
    supervisor = Supervisor(time_limit)
    episodes = log if isinstance(log, Episodes) else read_log(log, **table)
    structure = _structure(episodes, mixing.casefold(), rewards_by_next_state)
    size = len(episodes.states) * len(episodes.actions)
    limits.require_size("states times actions", size, limits.TABLE_ENTRIES)
    limits.require_size(
        "episodes times contexts", len(episodes) * numbers[-1], limits.TABLE_ENTRIES
    )

    with supervisor:
        supervisor.load(mixture.load)
        tallies, fits = tally(episodes, structure), dict[int, tuple[Score, Floats]]()
        for number in numbers:
            random = np.random.default_rng([seed, number])
            fewer = fits[number - 1][1] if number - 1 in fits else None
            search = Search(number, random, starts, stop=supervisor.has_stopped)
            least = min((score.bic for score, _ in fits.values()), default=math.inf)
            wanted = (tallies.penalty(number) - least) / 2 - tallies.shared_log_likelihood
            fits[number] = _scored(
                tallies, search.run(tallies.multisets, fewer=fewer, wanted=wanted)
            )
            if progress is not None:
                progress(fits[number][0])
            if supervisor.stopped_by or (number != numbers[-1] and supervisor.has_stopped()):
                break
        stopped_by, diagnosis = supervisor.stopped_by, Diagnosis()
        best, parameters = min(fits.values(), key=lambda fitted: fitted[0].bic)
        by_multiset = mixture.posteriors(tallies.multisets, parameters)[1]
        by_episode = by_multiset[tallies.multiset]
        if diagnose and not supervisor.has_stopped():
            diagnosis = diagnosed(episodes, structure, by_episode, random, supervisor.has_stopped)
        if best.contexts + 1 in fits:
            diagnosis = diagnosis._replace(too_few_contexts=False)

    builder = ModelBuilder(episodes, tallies, structure, parameters, by_episode)
    seen = structure.mixes_rewards and bool(episodes.rewards)
    usual = Options(int(episodes.lengths.max()), rewards="observed" if seen else "hidden")
    model, labels = builder.model(asked.over(usual)), builder.contexts
    empty = np.flatnonzero(parameters[-1] * episodes.total < EMPTY).tolist()
    alike = _duplicates(
        tallies, parameters, by_multiset, [m for m in range(len(labels)) if m not in empty]
    )
    if out is not None:
        write_model(model, out)
    if posteriors is not None:
        write_posteriors(episodes, labels, by_episode, posteriors)
    return Fit(
        model,
        best,
        tuple(score for score, _ in fits.values()),
        by_episode,
        [(labels[one], labels[other]) for one, other in alike],
        [labels[context] for context in empty],
        builder.unseen(),
        bool(structure.rewards_by_next_state),
        stopped_by,
        episodes.total,
        int((episodes.state == UNKNOWN).sum()),
        structure.counts_moves,
        diagnosis,
    )


def context_numbers(contexts: int | str | Iterable[int]) -> list[int]:
    """From 3, "3", "1..6", "2,4" or a collection of numbers."""
    ends = (
        [contexts] if isinstance(contexts, str) or not isinstance(contexts, Iterable) else contexts
    )
    numbers: set[int] = set()
    for part in (part for end in ends for part in str(end).split(",")):
        span = re.fullmatch(r"\s*([0-9]{1,9})(?:\s*(?:\.\.|-)\s*([0-9]{1,9}))?\s*", part)
        low, high = (int(span[1]), int(span[2] or span[1])) if span else (0, 0)
        if not 1 <= low <= high:
            raise InputError(
                f"`contexts`: expected a number from 1, or a range like 1..6, found {shown(part)}"
            )
        limits.require_size("contexts", high, limits.FITTED_CONTEXTS)
        numbers.update(range(low, high + 1))
    if not numbers:
        raise InputError("`contexts`: expected at least one number")
    return sorted(numbers)


def _require_outputs(log: object, out: FilePath | None, posteriors: FilePath | None) -> None:
    taken = {Path(str(log)).resolve(): "the log"} if is_file(log) else {}
    outputs = (out, "`out`", Kind.MODEL), (posteriors, "`posteriors`", Kind.POSTERIORS)
    for path, name, kind in outputs:
        if path is not None:
            if (other := taken.setdefault(Path(path).resolve(), name)) != name:
                raise InputError(f"{path}: {name} and {other} need different files")
            require_writable(path, kind)
    if out is not None and Path(out).suffix.casefold() != ".json":
        raise InputError(f"{out}: the file name must end in .json")


def _structure(episodes: Episodes, mixing: str, by_next_state: bool | None) -> Structure:
    if mixing == "rewards" and not episodes.rewards:
        raise InputError("the log has no rewards to mix; use `mixing='transitions'`")
    if episodes.is_questionnaire and mixing != "transitions" and not by_next_state:
        if mixing == "both" and _has_skips(episodes):
            raise InputError(
                "the log looks like a questionnaire in which not everyone has the same questions,"
                " and the skipping would be fitted as moves; give `mixing='rewards'` or, if the"
                " rows are steps in time, add a column 'step'"
            )
        return Structure(mixing == "both", True, counts_moves=mixing == "both")
    if by_next_state is None:
        by_next_state = _next_state_fixes_reward(episodes)
    return Structure(mixing != "rewards", mixing != "transitions", by_next_state)


def _has_skips(episodes: Episodes) -> bool:
    start, moves, _ = tally(episodes, Structure(False, False)).families
    return any(len(family.key) > len(family.first) - 1 for family in (start, moves))


def _next_state_fixes_reward(episodes: Episodes) -> bool:
    """Such as 1 for getting well. To fit it as a second draw would count the evidence twice."""
    if len(episodes.rewards) < 2:
        return False
    shape, keys, steps = draws(episodes, Structure(False, False, True))[2]
    cells = numbered(keys, math.prod(shape))[0]
    moves = np.unique(cells // shape[-1])
    pairs = np.unique(moves // shape[-2])
    if len(moves) < len(cells) or episodes.step_counts()[steps].sum() < 5 * len(cells):
        return False
    lacking = (episodes.next_state == UNKNOWN) & (episodes.state != UNKNOWN)
    others = episodes.state[lacking] * len(episodes.actions) + episodes.action[lacking]
    paid = np.unique(cells // shape[-1] // shape[-2] * shape[-1] + cells % shape[-1])
    return len(paid) > len(pairs) and bool(np.isin(others, pairs).all())


def _scored(tallies: Tallies, found: Found) -> tuple[Score, Floats]:
    parameters = found.local_optimum.parameters
    parameters = parameters[:, np.argsort(-parameters[-1], kind="stable")]
    likelihood = (
        mixture.posteriors(tallies.multisets, parameters)[0] + tallies.shared_log_likelihood
    )
    free = tallies.free_parameters(parameters.shape[1])
    bic = tallies.penalty(parameters.shape[1]) - 2 * likelihood
    score = Score(
        parameters.shape[1], likelihood, free, bic, *found[1:], found.local_optimum.converged
    )
    return score, parameters


def _duplicates(
    tallies: Tallies, parameters: Floats, shares: Floats, contexts: Sequence[int]
) -> list[tuple[int, int]]:
    multisets, alike = tallies.multisets, []
    counts, best = mixture.counts(multisets, shares), mixture.posteriors(multisets, parameters)[0]
    for one, other in combinations(contexts, 2):
        merged = counts.copy()
        merged[:, one] += merged[:, other]
        merged = mixture.normalized(multisets, np.delete(merged, other, axis=1))
        if best - mixture.posteriors(multisets, merged)[0] < tallies.parameters_by_context:
            alike.append((one, other))
    return alike
