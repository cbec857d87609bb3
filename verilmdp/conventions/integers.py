"""A finite-horizon model in integers, for exact proofs.

A value at layer h is held as that value times unit(h). For a belief of integers, any
deterministic policy then has an integer value. Arrays hold Python integers, of any size.
"""

from fractions import Fraction
from math import lcm

import numpy as np

from verilmdp.model import limits
from verilmdp.model.distributions import Distribution, edge_keys, edge_weights
from verilmdp.model.indexing import Indices, Integers
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import common_multiple
from verilmdp.model.policy import Policy


class IntegerModel:
    def __init__(self, model: LMDP) -> None:
        self.model, self.horizon = model, len(model.schedule)
        distributions = [distribution for choice in model.choices for distribution in choice]
        finals = [value for row in model.terminal for value in row.values()]
        probability_unit = common_multiple(
            sum(distribution.weights) for distribution in distributions
        )
        self._reward_unit = common_multiple(
            {below for distribution in distributions for _, below in distribution.rewards}
            | {v.denominator for v in finals}
        )
        above, below = model.criterion.discount.as_integer_ratio()
        self._step_unit = probability_unit * below
        words = (self._reward_unit.bit_length() + self.horizon * self._step_unit.bit_length()) // 30
        stored = 4 * (words + 8) * self.horizon * model.menu[0].size * len(model.contexts)
        limits.require_size("bytes of integers for an exact answer", stored, limits.EXACT_BYTES)
        products = self.horizon * int(np.count_nonzero(model.edges.probability))
        self.work = products * (words + 8) * (1 + self._step_unit.bit_length() // 30)
        limits.require_size("digit products for an exact answer", self.work, limits.EXACT_WORK)

        observed, discounted = (
            model.criterion.rewards_observed,
            [list[int]() for _ in model.contexts],
        )
        for choice in model.choices:
            keys = edge_keys(choice, observed)
            for row, distribution in zip(discounted, choice, strict=True):
                factor = above * probability_unit // sum(distribution.weights)
                row += [weight * factor for weight in edge_weights(distribution, keys, observed)]
        means = map(Distribution.mean_reward, distributions)
        unit = model.edges.sign * self._reward_unit
        rewards = [n * unit * self._step_unit // d for n, d in means]
        self.discounted = np.array(discounted, object).T
        self._rewards = np.array(rewards, object).reshape(len(model.choices), -1)
        self.terminal = np.zeros((len(model.states), len(model.contexts)), object)
        for context, final in enumerate(model.terminal):
            for state, value in final.items():
                self.terminal[state, context] = int(value * unit)

        starts = [
            [w * row.get(state, 0) for w, row in zip(model.weights, model.initial, strict=True)]
            for state in model.edges.opening.tolist()
        ]
        self._start_unit = lcm(*(share.denominator for start in starts for share in start))
        self.starts = np.array([[int(p * self._start_unit) for p in row] for row in starts], object)

    def unit(self, layer: int) -> int:
        return int(self._reward_unit * self._step_unit ** (self.horizon - layer))

    def as_fraction(self, value_at_start: int | Fraction) -> Fraction:
        return Fraction(value_at_start) / (self._start_unit * self.unit(0))

    def rewards(self, layer: int, choice: Indices) -> Integers:
        """[i, context] the expected reward of choice i."""
        scaled: Integers = self._rewards[choice] * self._step_unit ** (self.horizon - layer - 1)
        return scaled

    def earnings(self, layer: int, choice: Indices, later: Integers) -> Integers:
        """[i, context] the same with what follows, given a row of `later` for each edge."""
        owner, edge = self.model.edges.of(choice)
        first = np.searchsorted(owner, np.arange(len(choice)))
        earned: Integers = self.rewards(layer, choice) + np.add.reduceat(
            self.discounted[edge] * later, first
        )
        return earned

    def known_context(self) -> list[Integers]:
        """By layer, [state, action, context] what an agent told the context earns, or 0."""
        model, later, layers = self.model, self.terminal, []
        for layer in reversed(range(self.horizon)):
            choice_at = model.menu[model.schedule[layer]]
            state, action = np.nonzero(choice_at >= 0)
            choice = choice_at[state, action]
            targets = model.edges.target[model.edges.of(choice)[1]]
            earned = self.earnings(layer, choice, later[targets])
            layers.append(np.zeros((*choice_at.shape, len(model.contexts)), object))
            layers[-1][state, action] = earned
            acting, first = np.unique(state, return_index=True)
            later = np.zeros_like(later)
            later[acting] = np.maximum.reduceat(earned, first)
        return layers[::-1]


def node_values(integers: IntegerModel, policy: Policy) -> Integers:
    """[node, context] the values of a policy that is known to fit the model."""
    model = integers.model
    values = np.zeros((len(policy), len(model.contexts)), object)
    for layer in np.unique(policy.layer)[::-1].tolist():
        nodes = np.flatnonzero(policy.layer == layer)
        choice = model.menu[model.schedule[layer], policy.state[nodes], policy.action[nodes]]
        owner, edge = model.edges.of(choice)
        if layer + 1 == integers.horizon:
            later = integers.terminal[model.edges.target[edge]]
        else:
            link = (policy.first_link[nodes] - model.edges.first[choice])[owner] + edge
            later = values[policy.link_node[link]]
        values[nodes] = integers.earnings(layer, choice, later)
    return values
