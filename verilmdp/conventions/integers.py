"""A finite-horizon model in whole numbers, for exact proofs.

A value at layer h is held as that value times unit(h). For a belief of whole numbers, any policy
that does not use chance then has a whole value. Arrays hold Python integers, of any size.
"""

from fractions import Fraction
from math import lcm

import numpy as np

from verilmdp.model import limits
from verilmdp.model.indexing import Indices, Integers
from verilmdp.model.laws import Law, edge_keys, edge_weights
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import common_multiple
from verilmdp.model.policy import Policy


class IntegerModel:
    def __init__(self, model: LMDP) -> None:
        self.model, self.horizon = model, len(model.schedule)
        laws = [law for choice in model.choices for law in choice]
        finals = [value for row in model.terminal for value in row.values()]
        chance_unit = common_multiple(sum(law.weights) for law in laws)
        self._reward_unit = common_multiple(
            {below for law in laws for _, below in law.rewards} | {v.denominator for v in finals}
        )
        above, below = model.criterion.discount.as_integer_ratio()
        self._step_unit = chance_unit * below
        words = (self._reward_unit.bit_length() + self.horizon * self._step_unit.bit_length()) // 30
        stored = 4 * (words + 8) * self.horizon * model.menu[0].size * len(model.contexts)
        limits.require_size(
            "bytes of whole numbers for an exact answer", stored, limits.EXACT_BYTES
        )
        products = self.horizon * int(np.count_nonzero(model.edges.probability))
        self.work = products * (words + 8) * (1 + self._step_unit.bit_length() // 30)
        limits.require_size("digit products for an exact answer", self.work, limits.EXACT_WORK)

        observed, passed = model.criterion.rewards_observed, [list[int]() for _ in model.contexts]
        for choice in model.choices:
            keys = edge_keys(choice, observed)
            for row, law in zip(passed, choice, strict=True):
                factor = above * chance_unit // sum(law.weights)
                row += [weight * factor for weight in edge_weights(law, keys, observed)]
        means = map(Law.mean_reward, laws)
        rewards = [n * self._reward_unit * self._step_unit // d for n, d in means]
        self.passed = np.array(passed, object).T
        self._rewards = np.array(rewards, object).reshape(len(model.choices), -1)
        self.terminal = np.zeros((len(model.states), len(model.contexts)), object)
        for context, final in enumerate(model.terminal):
            for state, value in final.items():
                self.terminal[state, context] = int(value * self._reward_unit)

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
            self.passed[edge] * later, first
        )
        return earned

    def known_context(self) -> list[Integers]:
        """By layer, [state, action, context] what an agent told the context earns, or 0."""
        model, later, layers = self.model, self.terminal, []
        for layer in reversed(range(self.horizon)):
            menu = model.menu[model.schedule[layer]]
            state, action = np.nonzero(menu >= 0)
            choice = menu[state, action]
            targets = model.edges.target[model.edges.of(choice)[1]]
            earned = self.earnings(layer, choice, later[targets])
            layers.append(np.zeros((*menu.shape, len(model.contexts)), object))
            layers[-1][state, action] = earned
            acting, first = np.unique(state, return_index=True)
            later = np.zeros_like(later)
            later[acting] = np.maximum.reduceat(earned, first)
        return layers[::-1]


def node_values(whole: IntegerModel, policy: Policy) -> Integers:
    """[node, context] the values of a policy that is known to fit the model."""
    model = whole.model
    values = np.zeros((len(policy), len(model.contexts)), object)
    for layer in np.unique(policy.layer)[::-1].tolist():
        nodes = np.flatnonzero(policy.layer == layer)
        choice = model.menu[model.schedule[layer], policy.state[nodes], policy.action[nodes]]
        owner, edge = model.edges.of(choice)
        if layer + 1 == whole.horizon:
            later = whole.terminal[model.edges.target[edge]]
        else:
            link = (policy.first_link[nodes] - model.edges.first[choice])[owner] + edge
            later = values[policy.link_node[link]]
        values[nodes] = whole.earnings(layer, choice, later)
    return values
