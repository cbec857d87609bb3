"""EM², Algorithm 1 of Kwon, Efroni, Caramanis and Mannor, "Reward-Mixing MDPs with a Few Latent
Contexts are Learnable".

The moment of the state-action pairs x_1..x_d and rewards z_1..z_d is
sum_m w_m prod_i mu_m(x_i, z_i). Two reward-mixing MDPs with M contexts whose moments agree up to
degree 2M - 1 give every policy the same value. So the learner estimates those moments, finds a
model that matches them, and plans in it.
"""

import logging
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.logs.writer import write_log
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.learning.em2 import exploring
from verilmdp.learning.em2.choosing import ESTIMATORS, Chooser
from verilmdp.learning.em2.estimating import SCHEDULES, Exploration
from verilmdp.learning.em2.exploring import Iotas
from verilmdp.learning.fitting.diagnosis import Diagnosis
from verilmdp.learning.fitting.mixture import load as load_fit
from verilmdp.learning.models import exact_model
from verilmdp.learning.presets import chosen, is_paper
from verilmdp.learning.results import Learned
from verilmdp.learning.session import RunOptions, Session
from verilmdp.model import limits
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import InputError, UndecidedError
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.matching import Question, require_integer
from verilmdp.model.moments import Mixture
from verilmdp.model.numbers import Number
from verilmdp.moments import tallies
from verilmdp.moments.degrees import sufficient_degree
from verilmdp.moments.results import Match
from verilmdp.moments.sources import require_confidence, require_reward_mixing
from verilmdp.simulation.playing import Environment, as_environment, model_of

LEAST_COVERED = 5
# Counting the rewards' moments can take twice as long as playing did.
CLOSING_SHARE = 0.7

logger = logging.getLogger(__name__)


class Em2Details(NamedTuple):
    """What EM² adds to its result."""

    degree: int
    exploration_bound: float
    """The left side of Algorithm 2's stopping rule, at the end."""
    least_covered: list[tuple[tuple[str, ...], int]]
    """Reachable multisets of states and actions, and how many episodes had each."""
    match: Match
    """The estimated moments, and the checked claim that the model lies within their tolerances."""
    estimator: str
    schedule: str
    departures: list[str]
    """Where the run differs from Algorithms 1 and 2 as printed."""
    diagnosis: Diagnosis

    @property
    def is_inside(self) -> bool:
        """False only if a limit or Ctrl-C came before a model was found inside the box."""
        return self.match.model is not None


def learn_em2(
    environment: Environment | FilePath,
    contexts: int,
    episodes: int,
    *,
    degree: int | None = None,
    weights: Sequence[Number] | None = None,
    grid: int | None = None,
    preset: str | None = None,
    estimator: str | None = None,
    schedule: str | None = None,
    epsilon: float | None = None,
    iotas: tuple[float, float, float] | None = None,
    confidence: float = 0.95,
    log: FilePath | None = None,
    **options: Unpack[RunOptions],
) -> Learned[Em2Details]:
    """Learn a reward-mixing MDP from at most this many episodes, and plan in it.

    Raises TooFewContextsError if no model of that many contexts fits what was seen.

    Args:
        degree: of the moments; by default the one that suffices.
        weights: the contexts' weights, if they are known.
        grid: the rewards' probabilities are known to be multiples of 1 / grid.
        preset: "paper" for Algorithms 1 and 2 as printed.
        estimator: "likelihood" by default, or "moments" to use nothing else of the rewards.
        schedule: "batched" by default; "paper" for a moment and a plan an episode; or "uniform".
        epsilon: stop exploring once the exploration bound is at most this.
        iotas: the bonuses' factors for moments, moves and the start.
        confidence: that the box holds all true moments.
        log: where to write the episodes that were played.
    """
    environment = as_environment(environment, options.get("horizon"))
    question, as_printed = Question.of(contexts, grid, None, weights), is_paper(preset)
    require_integer("`degree`", degree, limits.DEGREE)
    require_amount("`epsilon`", epsilon)
    require_confidence(confidence)
    schedule = chosen("schedule", schedule, SCHEDULES, "paper" if as_printed else None)
    estimator = chosen("estimator", estimator, ESTIMATORS, "moments" if as_printed else None)
    if iotas is not None and not (len(iotas) == 3 and all(0 < iota < np.inf for iota in iotas)):
        raise InputError(f"`iotas` must be three positive numbers, found {iotas}")
    session, known = Session(environment, episodes, CLOSING_SHARE, **options), model_of(environment)
    if known is not None:
        require_reward_mixing(known)
    if log is not None:
        require_writable(log, Kind.LOG, known.sources if known else ())
    horizon, are_equal = session.setting.horizon, len(set(question.weights or ())) == 1
    # Degree 1 suffices for one context, but could never show that there are more.
    degree = degree or max(sufficient_degree(contexts, equal_weights=are_equal, grid=grid), 2)
    with session:
        for load in (tallies.load, exploring.load, load_fit):
            session.supervisor.load(load)
        factors = None if iotas is None else Iotas(*iotas)
        exploration = Exploration(session, min(degree, horizon), schedule, factors, confidence)
        exploration.run(epsilon)
        played = exploration.episodes()
        if log is not None:
            write_log(played, log)
        session.report("estimating the moments")
        moments = exploration.moments(played, as_printed)
        if moments is None:
            raise UndecidedError(
                f"none of the {session.used:,} episodes committed a moment, as the paper's schedule"
                " learns the moves first; give more episodes or smaller `iotas`"
            )
        items = np.flatnonzero(exploration.counts.visits)
        chooser = Chooser(session, played, items, moments, estimator)
        (mixture, match), diagnosis = chooser.choose(question), chooser.diagnosis()
        if diagnosis.also_differ_in:
            logger.warning("%s, which EM² cannot use; OMLE can", diagnosis)
        if match.model is None:
            logger.warning("stopped before a model was found inside the confidence box")
        model = _model(exploration, played, mixture)
        session.report("planning")
        details = _details(exploration, match, estimator, as_printed, diagnosis)
        return session.finish(session.plan(model).policy, model, details)


def _model(exploration: Exploration, episodes: Episodes, mixture: Mixture) -> LMDP:
    counts, session, ends = exploration.counts, exploration.session, exploration.counts.ends_early
    size, values = counts.states + ends, sorted({*episodes.rewards, *[Fraction(0)] * ends})
    pays = np.zeros((len(mixture), size * counts.actions, len(values)))
    items, paid = np.flatnonzero(counts.visits), list(map(values.index, episodes.rewards))
    pays[:, items[:, None], paid] = np.moveaxis(mixture.counts / mixture.grid, 2, 0)
    pays[:, counts.items :, values.index(Fraction(0)) if ends else 0] = 1
    moves = np.zeros((size * counts.actions, size))
    moves[: counts.items] = counts.moves[:, :size]
    return exact_model(
        session.setting,
        weights=[float(weight) for weight in mixture.weights],
        initial=np.append(counts.starts, [0] * ends),
        transitions=moves.reshape(size, counts.actions, size),
        rewards=pays.reshape(len(mixture), size, counts.actions, -1),
        reward_values=values,
        available=session.player.available(),
    )


def _details(
    exploration: Exploration, match: Match, estimator: str, as_printed: bool, diagnosis: Diagnosis
) -> Em2Details:
    mdp, labels = exploration.mdp(), exploration.labels(np.arange(exploration.counts.items))
    least = [
        (tuple(labels[item] for item in items), episodes)
        for items, episodes in mdp.least_covered(LEAST_COVERED)
    ]
    departures = {
        "the model comes from the likelihood, and the moments only test it": estimator != "moments",
        "it does not plan after each episode, and counts all sub-tuples": exploration.schedule
        != "paper",
        "the tolerances come from relative entropy": not as_printed,
    }
    made = [text for text, is_made in departures.items() if is_made]
    return Em2Details(
        exploration.degree,
        mdp.bound(),
        least,
        match,
        estimator,
        exploration.schedule,
        made,
        diagnosis,
    )
