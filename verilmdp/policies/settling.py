"""How fast a policy learns the context, estimated from simulated episodes."""

from dataclasses import dataclass

import numpy as np

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.policies.completion import Completed, complete

MOST_STEPS = 200
ENDLESS_STEPS = 60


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
    model: LMDP, policy: Policy, *, steps: int | None = None, episodes: int = 2000, seed: int = 0
) -> Settling:
    """By default over the horizon, up to 200 steps, or over 60 steps if there is none."""
    return settling_of(complete(model, policy), steps, episodes, seed)


def settling_of(
    run: Completed, steps: int | None = None, episodes: int = 2000, seed: int = 0
) -> Settling:
    if episodes < 2:
        raise InputError(f"at least 2 episodes are needed, found {episodes}")
    model, edges, random = run.model, run.model.edges, np.random.default_rng(abs(seed))
    horizon, whole, at = model.criterion.horizon, run.policy, np.arange(episodes)
    steps = steps or (MOST_STEPS if horizon else ENDLESS_STEPS)
    steps = min(steps, horizon or steps)

    def draw(chances: Floats) -> Indices:
        ends = chances.cumsum(axis=1)
        drawn: Indices = (ends > random.random((episodes, 1)) * ends[:, -1:]).argmax(axis=1)
        return drawn

    context = draw(np.tile(edges.weights, (episodes, 1)))
    node = whole.entry[draw(run.start_chances()[context])]
    posterior = edges.weights * edges.initial.T[whole.state[node]]
    true, offsets = [], np.arange(edges.widest)
    for step in range(steps + 1):
        posterior /= posterior.sum(axis=1, keepdims=True)
        true.append(posterior[at, context])
        if step == steps:
            break
        first, end = (edges.first[run.choice[node] + shift, None] for shift in (0, 1))
        own = np.minimum(first + offsets, end - 1)
        move = draw(edges.probability[context[:, None], own] * (first + offsets < end))
        posterior *= edges.probability.T[own[at, move]]
        if step + 1 != horizon:
            node = whole.link_node[whole.first_link[node] + move]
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
