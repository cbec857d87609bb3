"""The exploration mixture of Definition E.1, and the uniform mixture that the paper returns."""

from collections.abc import Sequence

import numpy as np

from verilmdp.model.indexing import Indices
from verilmdp.model.policy import Policy
from verilmdp.simulation.actors import PolicyActor, uniform
from verilmdp.simulation.playing import Setting, Turn

# A policy's own probabilities are kept to this many parts in a mixture.
PARTS = 10**9


class Explorer:
    """Half of the episodes follow the policy and switch to the separating one at step `window`.

    The others draw h from 0 to H - 1, follow the policy before step h, act uniformly at step h,
    and then switch. The separating policy starts with an empty history; None acts uniformly.
    """

    def __init__(
        self, setting: Setting, window: int, separating: Policy | None, random: np.random.Generator
    ) -> None:
        self._setting, self._window, self._random = setting, window, random
        self._uniform = uniform(setting, random)
        self._separating = (
            None if separating is None else PolicyActor(separating, setting, 0, random)
        )
        self._policy: Policy | None = None

    def of(self, policy: Policy, count: int) -> Explorer:
        """Get ready to act in `count` episodes."""
        if policy is not self._policy:
            self._policy, self._main = policy, PolicyActor(policy, self._setting, 0, self._random)
        for actor in (self._main, self._separating):
            if actor is not None:
                actor.restart(count)
        drawn = self._random.integers(2 * self._setting.horizon, size=count)
        is_plain = drawn >= self._setting.horizon
        # Both are layers, which count from 0.
        self._switches = np.where(is_plain, self._window - 1, drawn)
        self._leaves = np.where(is_plain, self._window - 1, drawn - 1)
        return self

    def __call__(self, turn: Turn) -> Indices:
        follows = turn.layer < self._leaves[turn.episode]
        if follows.all():
            return self._main(turn)
        action = self._uniform(turn)
        if follows.any():
            action[follows] = self._main(_part(turn, follows))
        if self._separating is not None:
            its_layer = turn.layer - self._switches[turn.episode]
            for layer in np.unique(its_layer[its_layer >= 0]).tolist():
                is_here = its_layer == layer
                action[is_here] = self._separating.act(_part(turn, is_here), layer)
        return action


def _part(turn: Turn, kept: np.ndarray) -> Turn:
    offered = None if turn.offered is None else turn.offered[kept]
    return Turn(
        turn.layer, turn.episode[kept], turn.state[kept], offered, turn.reward[kept], turn.rewards
    )


def mixture(parts: Sequence[tuple[int, Policy]]) -> Policy:
    """One policy that draws one of these at the start, in proportion to the integers."""
    policies = [policy for _, policy in parts]
    if len(policies) == 1:
        return policies[0]
    seen = sorted(
        {observation for policy in policies for observation in policy.observations},
        key=lambda observation: (observation.state, observation.reward or 0),
    )
    position = {observation: at for at, observation in enumerate(seen)}
    before = np.cumsum([0, *map(len, policies)])
    state = np.concatenate([policy.state for policy in policies])
    entry = np.concatenate(
        [policy.entry + each for policy, each in zip(policies, before, strict=False)]
    )
    shares = np.array(
        [
            count * max(round(probability * PARTS), 1)
            for count, policy in parts
            for probability in policy.entry_chances()
        ]
    )
    order = np.argsort(state[entry], kind="stable")
    return Policy(
        states=policies[0].states,
        actions=policies[0].actions,
        observations=tuple(seen),
        entry=entry[order],
        entry_share=shares[order] // np.gcd.reduce(shares),
        layer=np.concatenate([policy.layer for policy in policies]),
        state=state,
        action=np.concatenate([policy.action for policy in policies]),
        first_link=np.concatenate([[0], *(np.diff(p.first_link) for p in policies)]).cumsum(),
        link_observation=np.concatenate(
            [
                np.array([position[each] for each in policy.observations])[policy.link_observation]
                for policy in policies
            ]
        ),
        link_node=np.concatenate(
            [policy.link_node + each for policy, each in zip(policies, before, strict=False)]
        ),
    )
