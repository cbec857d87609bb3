"""How fast a policy learns the context, estimated from simulated episodes."""

from dataclasses import dataclass, replace

import numpy as np

from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.simulation.actors import PolicyActor
from verilmdp.simulation.filtering import BayesFilter, posterior_of
from verilmdp.simulation.playing import Setting, Turn
from verilmdp.simulation.simulator import Simulator

MOST_STEPS = 200
STEPS_WITHOUT_HORIZON = 60


@dataclass(frozen=True, eq=False)
class Settling:
    """The posterior of the true context after 0, 1, 2, ... actions, over sampled episodes."""

    episodes: int
    mean: Floats
    standard_error: Floats
    band: Floats
    """[2, step] its 10% and 90% quantiles."""
    by_context: dict[str, Floats]
    """The mean in each context that was drawn."""

    def steps_to(self, level: float) -> int | None:
        """After how many actions the mean first reaches `level`, if it does."""
        return int((self.mean >= level).argmax()) if (self.mean >= level).any() else None


def settling(
    model: LMDP | Source,
    policy: Policy | FilePath,
    *,
    steps: int | None = None,
    episodes: int = 2000,
    seed: Seed = 0,
) -> Settling:
    """By default over the horizon, up to 200 steps, or over 60 steps if there is none."""
    model, policy = as_model_and_policy(model, policy)
    seed = as_seed(seed)
    if episodes < 2:
        raise InputError(f"at least 2 episodes are needed, found {episodes}")
    criterion, random = model.criterion, np.random.default_rng(abs(seed))
    steps = steps or (MOST_STEPS if criterion.horizon else STEPS_WITHOUT_HORIZON)
    steps = min(steps, criterion.horizon or steps)
    # The terminal reward is not seen before the episode is over.
    simulator, bayes = Simulator(replace(model, terminal=())), BayesFilter(model)
    setting = Setting(
        model.states, model.actions, steps, criterion.discount, criterion.rewards_observed
    )
    actor, episode = PolicyActor(policy, setting, episodes, random), np.arange(episodes)
    (context, state), reward = simulator.start(episodes, random), np.full(episodes, -1)
    logs = bayes.start(state)
    true = [posterior_of(logs)[episode, context]]
    for layer in range(steps):
        action = actor(
            Turn(layer, episode, state, simulator.offered(layer, state), reward, simulator.rewards)
        )
        choice = model.menu[model.stage(layer), state, action]
        state, reward = simulator.step(layer, context, state, action, random)
        logs = bayes.update(logs, choice, state, reward, simulator.rewards)
        true.append(posterior_of(logs)[episode, context])
    found = np.array(true)
    return Settling(
        episodes=episodes,
        mean=found.mean(axis=1),
        standard_error=found.std(axis=1, ddof=1) / episodes**0.5,
        band=np.quantile(found, [0.1, 0.9], axis=1),
        by_context={
            model.contexts[m]: found[:, context == m].mean(axis=1) for m in np.unique(context)
        },
    )
