"""Sample a policy's episodes, for their mean return or for a log."""

import math
from collections.abc import Iterator
from os import PathLike
from typing import NamedTuple

import numpy as np

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath
from verilmdp.io.logs.writer import write_log
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.model import limits
from verilmdp.model.episodes import Episodes
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number
from verilmdp.model.policy import Policy
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor
from verilmdp.simulation.actors import PolicyActor, uniform
from verilmdp.simulation.playing import Environment, Player, as_environment, is_registered, model_of
from verilmdp.simulation.tracking import TrackingActor, TrackingPolicy

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A policy's mean return. Its value lies from `lower` to `upper` with probability CONFIDENCE.

    No sample bounds a reward that it has not met, so with no declared range both are infinite.
    """

    mean: float
    standard_error: float
    lower: float
    upper: float
    episodes: int


class Simulation(NamedTuple):
    """What played episodes earned."""

    estimate: Estimate
    steps: int
    horizon: int
    """Where episodes were cut, if the model's is infinite."""
    stopped_by: Limit | None
    episodes: Episodes | None
    """Only if they were to be kept."""


def estimate(player: Player, returns: Floats) -> Estimate:
    """The interval is Maurer and Pontil's empirical Bernstein bound, which holds at any count."""
    setting, count, mean = player.setting, len(returns), float(returns.mean())
    error = math.sqrt(returns.var(ddof=1) / count) if count > 1 else math.inf
    if (paid := player.step_range()) is None or (player.is_cut and setting.discount == 1):
        return Estimate(mean, error, -math.inf, math.inf, count)
    ends, discount = np.array(paid, np.float64), float(setting.discount)
    least, most = (ends * (discount ** np.arange(setting.horizon)).sum()).tolist()
    lower, upper, odds = least, most, math.log(4 / (1 - CONFIDENCE))
    if count > 1:
        width = error * math.sqrt(2 * odds) + 7 * (most - least) * odds / (3 * (count - 1))
        lower, upper = max(mean - width, least), min(mean + width, most)
    if player.is_cut:
        lower, upper = (ends * discount**setting.horizon / (1 - discount) + (lower, upper)).tolist()
    return Estimate(mean, error if count > 1 else (most - least) / 2, lower, upper, count)


def simulate(
    environment: Environment | FilePath,
    policy: Policy | TrackingPolicy | FilePath | None = None,
    *,
    episodes: int,
    horizon: int | None = None,
    discount: Number | None = None,
    reward_range: tuple[Number, Number] | None = None,
    seed: Seed = 0,
    time_limit: float | None = None,
    out: FilePath | None = None,
    keep: bool = False,
) -> Simulation:
    """Play a policy, or uniformly at random, in a model or a Gymnasium environment or id.

    A time limit or Ctrl-C ends it early, with the episodes played so far.

    Args:
        horizon: the most steps of an episode, if the environment does not say.
        discount: of the return; by default a model's own, or else 1.
        reward_range: the least and the most that a step of an environment can pay. The confidence
            interval needs it; a model has its own.
        out: where to write the episodes as a log.
        keep: also return the episodes.
    """
    is_id = isinstance(environment, str | PathLike) and is_registered(environment)
    if (
        isinstance(environment, str | PathLike | LMDP)
        and not is_id
        and not isinstance(policy, TrackingPolicy)
    ):
        environment, policy = as_model_and_policy(environment, policy)
    elif not isinstance(policy, TrackingPolicy | None):
        policy = as_policy(policy)
    environment = as_environment(environment, horizon)
    seed = as_seed(seed)
    require_episodes(episodes)
    limits.require_size("episodes", episodes, limits.EPISODES)
    if out is not None:
        model = model_of(environment)
        require_writable(out, Kind.LOG, model.sources if model else ())
    supervisor = Supervisor(time_limit)
    player = Player(
        environment, horizon=horizon, discount=discount, reward_range=reward_range, seed=seed
    )
    if (keep or out is not None) and not (player.is_cut and player.setting.discount == 1):
        limits.require_size("steps to keep", episodes * player.setting.horizon, limits.KEPT_STEPS)
    actor = uniform(player.setting, player.random)
    if isinstance(policy, TrackingPolicy):
        actor = TrackingActor(policy, player.setting)
    elif policy is not None:
        actor = PolicyActor(policy, player.setting, episodes, player.random)
    returns: list[Floats] = []
    steps: list[int] = []
    kept: list[Episodes] = []

    def parts() -> Iterator[Episodes]:
        for part in player.in_parts(actor, episodes, supervisor.has_stopped):
            returns.append(part.returns(player.setting.discount))
            steps.append(len(part.state))
            if keep or out is not None:
                limits.require_size("steps to keep", sum(steps), limits.KEPT_STEPS)
            kept.extend([part] * keep)
            yield part

    with supervisor:
        if out is None:
            for _ in parts():
                pass
        else:
            write_log(parts(), out)
        found = estimate(player, np.concatenate(returns))
        stopped_by = supervisor.stopped_by if found.episodes < episodes else None
    joined = Episodes.joined(kept) if keep else None
    return Simulation(found, sum(steps), player.setting.horizon, stopped_by, joined)


def require_episodes(count: int, what: str = "episodes") -> None:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"the number of {what} must be an integer from 1, found {count}")
