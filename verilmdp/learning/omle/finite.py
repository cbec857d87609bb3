"""OMLE over a finite class, as printed: the confidence set and the choice follow every episode.

Episodes are played together only while no outcome of theirs could change the choice.
"""

import logging
import math
from collections.abc import Hashable, Mapping

import numpy as np

from verilmdp.learning.omle.constraint import Constraint, Effort, Plan, best_plan
from verilmdp.learning.omle.likelihoods import Likelihoods
from verilmdp.learning.omle.rounds import Outcome, Rounds
from verilmdp.model.errors import InputError, UndecidedError
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP
from verilmdp.simulation.simulator import Simulator

EFFORT = Effort(gap=1e-6, seconds=2, prices=20)
ADVICE_EFFORT = Effort(gap=1e-4, seconds=0.3)
# Log-likelihoods and values that differ by less than this share are equal.
TIE = 1e-9
NUMBERS_AT_ONCE = 1 << 20

log = logging.getLogger(__name__)


class FiniteClass:
    def __init__(
        self, rounds: Rounds, models: Mapping[str, LMDP], constraint: Constraint, beta: float
    ) -> None:
        self.rounds, self.session, self.constraint = rounds, rounds.session, constraint
        self.names, self.models, self.beta = list(models), list(models.values()), beta
        self.free: list[Plan] = []
        self.plans: list[Plan | None] = []
        for model in self.models:
            if self.free and self.session.supervisor.has_stopped():
                raise UndecidedError(
                    f"stopped after planning {len(self.free)} of the {len(models)} candidates"
                )
            self.session.report(f"planning candidate {len(self.free) + 1} of {len(models)}")
            self.free.append(best_plan(self.session, model, EFFORT))
            self.plans.append(constraint.plan(model, self.free[-1], EFFORT))
        values = np.array([plan.value if plan else -np.inf for plan in self.plans])
        self.order = np.array([at for at in _ranked(values) if self.plans[at]], np.int64)
        """The feasible candidates, the most optimistic first."""
        self.likelihoods = Likelihoods(self.models)
        supports: dict[Hashable, int] = {None: -1}
        self.support = np.array(
            [
                supports.setdefault(_support(simulator), len(supports))
                for simulator in self.likelihoods.simulators
            ]
        )
        self.surprise = list(map(_most_surprise, self.likelihoods.simulators))
        self.totals = np.zeros(len(self.models))
        self.excluded = np.zeros(len(self.models), np.int64)

    def run(self) -> Outcome:
        window, infeasible = None, None
        while not (self.session.used and self.session.is_over()):
            inside = self._inside(self.totals)
            rank = np.flatnonzero(inside[self.order])
            if not len(rank):
                window, infeasible = self._infeasible(np.flatnonzero(inside).tolist())
                break
            chosen = int(self.order[rank[0]])
            plan, count = self.plans[chosen], self._safe_count(chosen, self.order[: rank[0]])
            assert plan is not None
            self._update(
                self.likelihoods.by_episode(self.rounds.play(plan, count, self.names[chosen]))
            )

        is_best = self.totals >= self.totals.max() - TIE * abs(self.totals.max())
        best = _ranked(np.where(is_best, [plan.value for plan in self.free], -np.inf))[0]
        return Outcome(
            self.models[best],
            self.free[best].policy,
            self.beta,
            float(self.totals[best]),
            window,
            infeasible,
            self.names[best],
            tuple(self.names[at] for at in np.flatnonzero(self._inside(self.totals))),
            {self.names[at]: int(self.excluded[at]) for at in np.flatnonzero(self.excluded)},
        )

    def _inside(self, totals: Floats) -> np.ndarray:
        return np.asarray(totals >= totals.max(axis=-1, keepdims=True) - self.beta)

    def _update(self, by_episode: Floats) -> None:
        totals = self.totals + by_episode.cumsum(axis=0)
        before = self.session.used - len(totals)
        if totals[-1].max() == -np.inf:
            episode = before + 1 + int((totals.max(axis=1) == -np.inf).argmax())
            raise InputError(
                f"no candidate allows all of the first {episode} episode(s), so the environment is"
                " none of them; add candidates, or leave them out to search all models"
            )
        is_out = ~self._inside(totals)
        is_new = is_out.any(axis=0) & (self.excluded == 0)
        self.excluded[is_new] = before + 1 + is_out.argmax(axis=0)[is_new]
        self.totals = totals[-1]

    def _safe_count(self, chosen: int, preferred: np.ndarray) -> int:
        """So many episodes in a row surely have this choice.

        It changes only if a rival gets beta ahead, or a preferred one gets within beta. If they
        allow the same episodes, one episode gains a rival at most the chosen one's surprise.
        """
        most, is_rival = NUMBERS_AT_ONCE // len(self.models) + 1, self.totals > -np.inf
        is_rival[chosen] = False
        if not is_rival.any():
            return most
        if self.support[chosen] < 0 or (self.support[is_rival] != self.support[chosen]).any():
            return 1
        margin = self.totals[chosen] - self.totals + self.beta
        margin[preferred] -= 2 * self.beta
        return int(min(max(margin[is_rival].min() / max(self.surprise[chosen], TIE), 1), most))

    def _infeasible(self, inside: list[int]) -> tuple[int | None, str]:
        window, advice = self.constraint.remedy([self.models[at] for at in inside], ADVICE_EFFORT)
        used = self.session.used
        message = (
            f"no candidate{f' left after {used:,} episodes' * bool(used)} has a policy with a"
            f" decoding error of at most {self.constraint.max_error:g}: {advice}"
        )
        if not used:
            raise InputError(message)
        log.warning("%s", message)
        return window, message


def _ranked(values: Floats) -> list[int]:
    """The highest first; among those that the planner cannot tell apart, the first given."""
    ranked: list[int] = []
    tied: list[int] = []
    for at in np.argsort(-values, kind="stable").tolist():
        if tied and values[at] < values[tied[0]] - TIE * abs(values[tied[0]]):
            ranked, tied = ranked + sorted(tied), []
        tied.append(at)
    return ranked + sorted(tied)


def _support(simulator: Simulator) -> Hashable:
    """Equal for models that allow the same episodes; None if the contexts differ in that."""
    model = simulator.model
    outcomes = [
        {distribution[:2] for distribution in choice} for choice in simulator.paying.choices
    ]
    starts = {frozenset(start) for start in model.initial}
    if len(starts) > 1 or any(len(outcome) > 1 for outcome in outcomes):
        return None
    by_choice = [outcome.pop() for outcome in outcomes]
    stages = tuple(
        tuple(by_choice[at] for at in choice_at.flat) for choice_at in simulator.choice_at
    )
    return starts.pop(), stages, tuple(map(simulator.stage, range(len(model.schedule))))


def _most_surprise(simulator: Simulator) -> float:
    """No possible episode has a log-likelihood below minus this, if all contexts allow it."""
    model = simulator.model
    step = max(
        math.log(sum(distribution.weights)) - math.log(min(distribution.weights))
        for choice in simulator.paying.choices
        for distribution in choice
    )
    start = min(probability for each in model.initial for probability in each.values())
    return len(model.schedule) * step + math.log(start.denominator) - math.log(start.numerator)
