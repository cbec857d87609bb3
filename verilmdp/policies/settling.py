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
from verilmdp.policies.completion import Completed, complete
from verilmdp.policies.links import entry_chances
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.simulation.filtering import BayesFilter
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
    return settling_of(complete(model, policy), steps, episodes, seed)


def settling_of(
    run: Completed, steps: int | None = None, episodes: int = 2000, seed: int = 0
) -> Settling:
    if episodes < 2:
        raise InputError(f"at least 2 episodes are needed, found {episodes}")
    horizon, policy, random = (
        run.model.criterion.horizon,
        run.policy,
        np.random.default_rng(abs(seed)),
    )
    steps = steps or (MOST_STEPS if horizon else STEPS_WITHOUT_HORIZON)
    # The terminal reward is not seen before the episode is over.
    model = replace(run.model, terminal=())
    simulator, bayes = Simulator(model), BayesFilter(model)
    context, state = simulator.start(episodes, random)
    ends = np.cumsum(entry_chances(policy) * (policy.state[policy.entry] == state[:, None]), axis=1)
    node = policy.entry[(ends > random.random((episodes, 1)) * ends[:, -1:]).argmax(axis=1)]
    posterior, episode = bayes.start(state), np.arange(episodes)
    true = [posterior[episode, context]]
    for layer in range(min(steps, horizon or steps)):
        state, reward = simulator.step(layer, context, state, policy.action[node], random)
        edge = bayes.edge(run.choice[node], state, reward, simulator.rewards)
        posterior = bayes.update(posterior, edge)
        true.append(posterior[episode, context])
        if layer + 1 != horizon:
            outcome = edge - model.edges.first[run.choice[node]]
            node = policy.link_node[policy.first_link[node] + outcome]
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
