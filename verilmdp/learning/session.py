"""What every learner's run has: a budget of episodes, a clock, Ctrl-C, progress and a result."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from time import perf_counter
from typing import Self, TypedDict, Unpack

import numpy as np

from verilmdp.io.certificates.plans import write_policy
from verilmdp.io.files import FilePath
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.learning import judging
from verilmdp.learning.models import within
from verilmdp.learning.results import Learned, LearningProgress
from verilmdp.model import limits
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.model.policy import Policy
from verilmdp.planning.results import Solution
from verilmdp.planning.search import iterations
from verilmdp.planning.solve import solve
from verilmdp.policies.completion import with_links_listed
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor
from verilmdp.simulation import simulator
from verilmdp.simulation.actors import PolicyActor
from verilmdp.simulation.estimates import estimate, require_episodes
from verilmdp.simulation.playing import Actor, Environment, Player, SerialActor, model_of

# Of a time limit, the share kept for the last fit, the plan and the test.
CLOSING_SHARE = 0.3
# After a limit or Ctrl-C, what each remaining task may still take.
GRACE_SECONDS = 0.25
PROGRESS_SECONDS = 0.5


class RunOptions(TypedDict, total=False):
    """The options of every learner. docs/learning.md describes them."""

    horizon: int | None
    rewards: Sequence[Number] | None
    reward_range: tuple[Number, Number] | None
    discount: Number | None
    rewards_observed: bool | None
    seed: Seed
    time_limit: float | None
    test_episodes: int | None
    judge: bool
    out: FilePath | None
    progress: Callable[[LearningProgress], object] | None


class Session:
    """Use it in a `with` block: `play` until `is_over`, `plan`, and return `finish`."""

    def __init__(
        self,
        environment: Environment,
        episodes: int,
        closing_share: float = CLOSING_SHARE,
        /,
        **options: Unpack[RunOptions],
    ) -> None:
        if unknown := set(options) - set(RunOptions.__annotations__):
            raise TypeError(f"unexpected option {min(unknown)!r}")
        require_episodes(episodes)
        tests = options.get("test_episodes")
        self._tests = min(max(episodes // 10, 100), 100_000) if tests is None else tests
        require_episodes(self._tests, "test episodes")
        limits.require_size("test episodes", self._tests, limits.EPISODES)
        self.budget, self.used, self._options = episodes, 0, options
        self._true_model = model_of(environment)
        if self._true_model and not (self._true_model.criterion.horizon or options.get("horizon")):
            raise InputError("learners need episodes that end; give a horizon (`horizon=H`)")
        if self._true_model:
            judging.require_maximised(self._true_model)
        if (out := options.get("out")) is not None:
            require_writable(out, Kind.POLICY, self._true_model.sources if self._true_model else ())
        self.player = Player(
            environment,
            horizon=options.get("horizon"),
            rewards=options.get("rewards"),
            reward_range=options.get("reward_range"),
            discount=options.get("discount"),
            rewards_observed=options.get("rewards_observed"),
            seed=as_seed(options.get("seed", 0)),
            for_learner=True,
        )
        self.setting, self.random = self.player.setting, self.player.random
        self.supervisor, self._reported = Supervisor(options.get("time_limit")), 0.0
        self.supervisor.reserve_share(closing_share)

    def __enter__(self) -> Self:
        self.supervisor.__enter__().load(iterations.load)
        self.supervisor.load(simulator.load)
        return self

    def __exit__(self, *error: object) -> None:
        self.supervisor.__exit__(*error)

    @property
    def left(self) -> int:
        return self.budget - self.used

    def is_over(self) -> bool:
        """Whether the episodes are spent, time is short, or Ctrl-C was pressed."""
        return not self.left or self.supervisor.has_stopped()

    def play(self, actor: Actor, count: int) -> Episodes:
        """The first of `count` episodes that the budget and the clock allow, and at least one."""
        parts = []
        for part in self.player.in_parts(actor, min(count, self.left), self.supervisor.has_stopped):
            parts.append(part)
            self.used += len(part)
            self.report("playing")
        return Episodes.joined(parts)

    def play_serially(self, actor: SerialActor, count: int) -> Episodes:
        part = self.player.play_serially(actor, min(count, self.left))
        self.used += len(part)
        self.report("playing")
        return part

    def report(self, note: str) -> None:
        """Pass progress on, unless that was done a moment ago."""
        progress, now = self._options.get("progress"), self.supervisor.elapsed()
        if progress is not None and now >= self._reported + PROGRESS_SECONDS:
            self._reported = now
            progress(LearningProgress(now, self.used, note))

    def seconds_for(self, wanted: float, share: float = 0.5) -> float:
        """What a task may take: at most this share of the time left, and little after Ctrl-C."""
        if self.supervisor.stopped_by == "interrupt":
            return min(wanted, GRACE_SECONDS)
        left = self.supervisor.time_limit - self.supervisor.elapsed()
        return min(wanted, max(share * left, GRACE_SECONDS / 5))

    def is_overdue(self, began: float) -> bool:
        """For a closing task that began at this `perf_counter`, and can stop early."""
        return perf_counter() - began > self.seconds_for(math.inf)

    def plan(self, model: LMDP, *, gap: float = 1e-4, seconds: float = 2.0) -> Solution:
        """Its policy lists its links, so that it can be mixed with others."""
        found = solve(model, gap=gap, time_limit=self.seconds_for(seconds))
        policy = with_links_listed(model, found.policy)
        return replace(found, certificate=replace(found.certificate, policy=policy))

    def finish[Details](self, policy: Policy, model: LMDP, details: Details) -> Learned[Details]:
        """Write the policy, test it on fresh episodes, and judge it if the true model is known."""
        stopped_by, policy = self.supervisor.stopped_by, within(policy, self.setting.states)
        policy = replace(policy, learned_horizon=self.setting.horizon)
        if (out := self._options.get("out")) is not None:
            write_policy(policy, out)
        self.report("testing the policy")
        began = perf_counter()
        actor = PolicyActor(policy, self.setting, self._tests, self.random)
        parts = self.player.in_parts(actor, self._tests, lambda: self.is_overdue(began))
        returns = np.concatenate([part.returns(self.setting.discount) for part in parts])
        found, seconds, truth = estimate(self.player, returns), self.supervisor.elapsed(), None
        if self._true_model and self._options.get("judge", True) and self._is_as_modelled():
            self.report("judging the policy in the true model")
            limit = self.seconds_for(judging.SECONDS, 0.7)
            truth = judging.judge(self._true_model, policy, time_limit=limit)
        return Learned(policy, model, self.used, found, stopped_by, seconds, details, truth)

    def _is_as_modelled(self) -> bool:
        assert self._true_model is not None
        criterion, setting = self._true_model.criterion, self.setting
        return (criterion.horizon, criterion.discount, criterion.rewards_observed) == (
            setting.horizon,
            setting.discount,
            setting.rewards_observed,
        )
