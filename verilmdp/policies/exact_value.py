"""A policy's value as a fraction, where that takes no more than about a second."""

from fractions import Fraction

import numpy as np

from verilmdp.conventions.integers import IntegerModel, node_values
from verilmdp.model.distributions import integer_weights
from verilmdp.model.errors import InputError
from verilmdp.model.numbers import common_denominator
from verilmdp.policies.completion import Completed

WORK = 500_000_000
"""In products of 30-bit digits."""
CALL_WORK = 100
"""What one operation on Python's integers costs on top of its digits."""
DISTRIBUTION_WORK = 10_000
"""What it costs to turn one distribution into integers."""


def exact_value(run: Completed) -> Fraction | None:
    """None if it would take too long."""
    model = run.model
    if (
        work := DISTRIBUTION_WORK * model.choices.transition.size
        + CALL_WORK * model.edges.discounted.size
    ) > WORK:
        return None
    distributions = [distribution for choice in model.choices for distribution in choice]
    try:
        _, unit = common_denominator(
            [(1, total) for total in {sum(distribution.weights) for distribution in distributions}]
        )
        digits = (unit * model.criterion.discount.denominator).bit_length() / 30
        if work + len(model.contexts) * _work(run, digits) > WORK:
            return None
        return _by_induction(run) if model.criterion.horizon else _by_elimination(run)
    except InputError:
        # The numbers are past a limit of size.
        return None


def _work(run: Completed, digits: float) -> float:
    """For one context, where each step adds so many digits."""
    nodes, horizon = len(run.policy), run.model.criterion.horizon
    if horizon is None:
        return nodes**2 * (CALL_WORK + 2 * nodes * (1 + digits)) + (30 * nodes * digits) ** 2
    terms = len(run.edge) + 4 * nodes
    return terms * (CALL_WORK + horizon * digits * (2 + digits)) + (horizon * digits) ** 2


def _by_induction(run: Completed) -> Fraction:
    integers, policy = IntegerModel(run.model), run.policy
    starts = integers.starts[np.searchsorted(run.model.edges.opening, policy.state[policy.entry])]
    earned = (starts * node_values(integers, policy)[policy.entry]).sum(axis=1)
    return integers.as_fraction((earned * np.array(policy.entry_chances())).sum())


def _by_elimination(run: Completed) -> Fraction:
    """Solves value = reward + discount * moves * value in each context."""
    from flint import fmpq, fmpq_mat

    model, policy, nodes = run.model, run.policy, len(run.policy)
    discount = fmpq(*model.criterion.discount.as_integer_ratio())
    choices = run.choice.tolist()
    weights = {
        choice: integer_weights(model.choices[choice], model.criterion.rewards_observed).tolist()
        for choice in set(choices)
    }
    total = Fraction(0)
    for context, (prior, start) in enumerate(zip(model.weights, model.initial, strict=True)):
        system, paid = fmpq_mat(nodes, nodes), fmpq_mat(nodes, 1)
        for node, choice in enumerate(choices):
            distribution = model.choices[choice][context]
            system[node, node], paid[node, 0] = 1, fmpq(*distribution.mean_reward())
            for (_, after), weight in zip(
                policy.links(node), weights[choice][context], strict=True
            ):
                system[node, after] -= discount * fmpq(weight, sum(distribution.weights))
        values = system.solve(paid)
        for node, probability in zip(policy.entry.tolist(), policy.entry_chances(), strict=True):
            value = Fraction(int(values[node, 0].p), int(values[node, 0].q))
            total += prior * start.get(int(policy.state[node]), 0) * probability * value
    return total
