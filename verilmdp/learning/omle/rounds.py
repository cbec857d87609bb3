"""What a run of OMLE keeps, whatever its class of models."""

from dataclasses import dataclass, field
from typing import NamedTuple

from verilmdp.learning.fitting.diagnosis import Diagnosis
from verilmdp.learning.models import within
from verilmdp.learning.omle.constraint import Plan
from verilmdp.learning.omle.exploring import Explorer, mixture
from verilmdp.learning.session import Session
from verilmdp.model.episodes import Episodes
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy


class Round(NamedTuple):
    """Episodes in a row that explored around one optimistic plan."""

    episodes: int
    optimistic_value: float
    candidate: str | None
    meets_constraint: bool


class Outcome(NamedTuple):
    """The most likely model, with its best policy."""

    model: LMDP
    policy: Policy
    beta: float
    log_likelihood: float
    window_needed: int | None = None
    infeasible: str | None = None
    candidate: str | None = None
    confidence_set: tuple[str, ...] | None = None
    excluded: dict[str, int] | None = None
    diagnosis: Diagnosis | None = None


@dataclass
class Rounds:
    session: Session
    explorer: Explorer
    played: list[Round] = field(default_factory=list)
    _plans: list[Plan] = field(default_factory=list)

    def play(
        self, plan: Plan, count: int, candidate: str | None = None, meets_constraint: bool = True
    ) -> Episodes:
        count = min(count, self.session.left)
        if not self._plans or plan is not self._plans[-1]:
            self._plans.append(plan)
            self.played.append(Round(0, plan.value, candidate, meets_constraint))
            self._policy = within(plan.policy, self.session.setting.states)
        episodes = self.session.play(self.explorer.of(self._policy, count), count)
        self.played[-1] = self.played[-1]._replace(
            episodes=self.played[-1].episodes + len(episodes)
        )
        return episodes

    def uniform_mixture(self) -> Policy:
        """Each episode's optimistic policy, with the same probability."""
        counts: dict[Policy, int] = {}
        for plan, played in zip(self._plans, self.played, strict=True):
            counts[plan.policy] = counts.get(plan.policy, 0) + played.episodes
        states = self.session.setting.states
        return mixture([(count, within(policy, states)) for policy, count in counts.items()])
