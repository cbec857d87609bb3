"""Line 4 of Algorithm 1: a model inside the confidence box.

Among those, the estimator "moments" takes one near its middle, and "likelihood" a likely one.
"""

from dataclasses import replace
from functools import partial
from time import perf_counter

import numpy as np

from verilmdp.io.logs.reader import as_log
from verilmdp.io.tables.grids import Source
from verilmdp.learning.em2.least_squares import nearest_mixture
from verilmdp.learning.fitting.diagnosis import Diagnosis, diagnosed
from verilmdp.learning.fitting.reward_mixtures import fit_reward_mixture
from verilmdp.learning.fitting.tallies import Structure
from verilmdp.learning.session import Session
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import UndecidedError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.matching import Answer, Question
from verilmdp.model.moments import Mixture, Moments
from verilmdp.moments.matching import matcher
from verilmdp.moments.problem import Problem
from verilmdp.moments.results import Match
from verilmdp.moments.rounding import rounded
from verilmdp.runtime.supervisor import Supervisor

ESTIMATORS = ("likelihood", "moments")
UNIT = 10**9
MATCH_SECONDS = 10.0
MORE_CONTEXTS = 3
HALVINGS = 10


class TooFewContextsError(UndecidedError):
    """No model with that many contexts was found inside the confidence box.

    `episodes` are those that were played, and `match` holds the moments and any refutation.
    """

    def __init__(self, message: str, episodes: Episodes | Source, match: Match) -> None:
        episodes = as_log(episodes)
        super().__init__(message)
        self.episodes, self.match = episodes, match


class Chooser:
    def __init__(
        self, session: Session, episodes: Episodes, items: Indices, moments: Moments, estimator: str
    ) -> None:
        """`items` are those of the moments, as state * actions + action."""
        self.session, self.episodes, self.items, self.moments = session, episodes, items, moments
        self.uses_likelihood = estimator == "likelihood"

    def choose(self, question: Question) -> tuple[Mixture, Match]:
        """The model to plan in. It is outside the box only if a limit cut the search short."""
        problem, first = self._first_guess(question)
        result = self._match(question, first)
        if result.model is None:
            if result.status == Answer.UNKNOWN and self.session.supervisor.stopped_by:
                return first, result
            raise TooFewContextsError(self._complaint(result), self.episodes, result)
        if self.uses_likelihood and result.model.atoms() != first.atoms():
            result = self._match(question, self._likelier(problem, result.model))
        assert result.model is not None
        return result.model, result

    def _first_guess(self, question: Question) -> tuple[Problem, Mixture]:
        problem = Problem(self.moments, question, Supervisor(), 0)
        if self.uses_likelihood:
            return problem, _exact(problem, self._likeliest(problem, None))
        self.session.report("matching the moments")
        is_overdue = partial(self.session.is_overdue, perf_counter())
        return problem, _exact(problem, nearest_mixture(problem, is_overdue))

    def diagnosis(self) -> Diagnosis:
        """Whether the moves differ between contexts. It looks at no reward."""
        episodes, session = replace(self.episodes, rewards=()), self.session
        is_overdue, alike = partial(session.is_overdue, perf_counter()), np.ones((len(episodes), 1))
        found = diagnosed(episodes, Structure(True, False), alike, session.random, is_overdue)
        return Diagnosis(also_differ_in="transitions" if found.too_few_contexts else None)

    def _match(self, question: Question, start: Mixture) -> Match:
        seconds, seed = (
            self.session.seconds_for(MATCH_SECONDS),
            int(self.session.random.integers(2**30)),
        )
        self.session.report("matching the moments")
        with matcher("auto", seconds, seed, None) as matching:
            return matching.decide(self.moments, question, start)

    def _likeliest(self, problem: Problem, start: Floats | None) -> Floats:
        """A maximum of the likelihood, as a point; with a `start`, the one that it climbs to."""
        episodes, weights, starts = self.episodes, problem.question.weights, []
        shape = problem.contexts, len(episodes.states) * len(episodes.actions), problem.outcomes
        if start is not None:
            distributions = np.zeros(shape)
            distributions[:, self.items] = start[:-1].T.reshape(
                problem.contexts, -1, problem.outcomes
            )
            starts.append((start[-1], distributions))
        found = fit_reward_mixture(
            episodes,
            problem.contexts,
            starts=starts,
            weights=None if weights is None else np.array(weights, np.float64),
            restarts=0 if starts else None,
            seed=self.session.random,
            stop=partial(self._is_overdue, perf_counter()),
        )
        probabilities = found.distributions.reshape(shape)[:, self.items].reshape(
            problem.contexts, -1
        )
        return np.vstack([probabilities.T, found.weights])

    def _is_overdue(self, began: float) -> bool:
        self.session.report("fitting the likeliest model")
        return self.session.is_overdue(began)

    def _likelier(self, problem: Problem, inside: Mixture) -> Mixture:
        """Raise the likelihood of a model inside the box, for as long as it stays inside."""
        start = inside.point()
        goal, reached, step = self._likeliest(problem, start), 0.0, 1.0
        for _ in range(HALVINGS):
            model = _exact(problem, start + (reached + step) * (goal - start))
            if problem.is_met_by(model):
                inside, reached = model, reached + step
            if reached == 1:
                break
            step /= 2
        return inside

    def _complaint(self, result: Match) -> str:
        question = result.question
        if result.refuted:
            text = f"no {result.refuted} lies inside the confidence box"
            text += f" ({result.assurance}: {result.reason})"
        else:
            text = f"no {question} was found inside the confidence box, though none was ruled out"
        if (diagnosis := self.diagnosis()).also_differ_in:
            return f"{diagnosis}, so use OMLE; {text}"
        for more in range(1, 1 + MORE_CONTEXTS * (not self.session.supervisor.stopped_by)):
            larger = replace(question, contexts=(question.contexts or 0) + more, weights=None)
            problem, model = self._first_guess(larger)
            if problem.is_met_by(model):
                text += f"; a {larger} does fit"
                break
        else:
            text += (
                "; or else the rewards depend on more than the state, the action and the context"
            )
        return f"M = {question.contexts} looks too small: {text}"


def _exact(problem: Problem, point: Floats) -> Mixture:
    return rounded(problem, point, UNIT)
