"""What a policy earns in a model, by context, with no sampling.

Values come from backward induction, or from a linear system where the horizon is infinite. The
checker then proves a bound on each side.
"""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property, partial
from math import fsum

import numpy as np

from verilmdp.checking import policy_value_bounds
from verilmdp.conventions.rounding import TINY, down, shares, up
from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.display import html_table
from verilmdp.model.errors import InputError, UndecidedError, located
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.indexing import Floats
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import Number, ratio
from verilmdp.model.policy import Policy
from verilmdp.planning.job import MARGIN
from verilmdp.policies.completion import DENSE_NODES, Completed, complete
from verilmdp.policies.exact_value import exact_value
from verilmdp.policies.factored import is_too_large_to_list, link_count, restated, with_few_links

NUMBERS_AT_ONCE = 1 << 21
# Measured, for each link and context; and how far an evaluation may pass a time limit.
SECONDS_PER_NUMBER = 1.4e-7
FACTORED_SHARE = 0.25
GRACE_SECONDS = 0.5


@dataclass(frozen=True)
class Evaluation:
    """A policy's expected total reward. The checker proved that it lies from `lower` to `upper`."""

    value: float
    by_context: dict[str, float]
    lower: float
    upper: float
    weights: dict[str, Fraction]
    unplanned: float
    """The probability of meeting what the policy has no plan for; discounted with no horizon."""
    _completed: Callable[[], Completed] = field(repr=False, compare=False)
    _is_listed: bool = field(default=True, repr=False, compare=False)
    sign: int = field(default=1, repr=False)
    """It is -1 where the total is minimised, so that the worst contexts are the dearest."""

    @cached_property
    def run(self) -> Completed:
        """The policy as it acts in this model. One too large to list loses some of its memories."""
        return self._completed()

    @cached_property
    def exact(self) -> Fraction | None:
        """`value` as a fraction, or None where that would take over a second or so."""
        return exact_value(self.run) if self._is_listed else None

    @property
    def worst_context(self) -> str:
        """Contexts of weight 0 count too, as they do for the worst-case planner."""
        return min(self.by_context, key=lambda context: self.sign * self.by_context[context])

    @property
    def worst(self) -> float:
        return self.by_context[self.worst_context]

    def quantile(self, level: Number) -> float:
        """The least value such that the contexts that earn no more weigh at least `level`."""
        return self._lowest(level, 1)[-1][0]

    def cvar(self, level: Number) -> float:
        """The mean value of the poorest contexts that together weigh `level`."""
        return fsum(value * float(share) for value, share in self._lowest(level, self.sign))

    def _repr_html_(self) -> str:
        summary = [
            ("value, checked", self.value),
            ("worst", self.worst),
            ("CVaR at 0.1", self.cvar(0.1)),
        ]
        rows = ((m, float(self.weights[m]), value) for m, value in self.by_context.items())
        return html_table((), summary) + html_table(("context", "weight", "value"), rows)

    def _lowest(self, level: Number, sign: int) -> list[tuple[float, Fraction]]:
        """The poorest contexts' values, each with its share of the `level` that they fill."""
        left = total = as_level(level)
        lowest = []
        for value, weight in sorted(
            zip(self.by_context.values(), self.weights.values(), strict=True),
            reverse=sign < 0,
        ):
            if weight and left:
                lowest.append((value, min(weight, left) / total))
                left -= min(weight, left)
        return lowest


def as_level(level: Number) -> Fraction:
    with located("level"):
        share = Fraction(*ratio(level))
        if not 0 < share <= 1:
            raise InputError(f"expected a number above 0 and at most 1, found {level}")
    return share


def evaluate(model: LMDP | Source, policy: Policy | FilePath) -> Evaluation:
    """The value of any policy whose states and actions have the model's labels.

    docs/decisions.md says what it does on an observation that it has no plan for.
    """
    model, policy = as_model_and_policy(model, policy)
    if model.criterion.is_undiscounted_total:
        from verilmdp.policies import undiscounted

        run = complete(model, policy)
        return replace(
            _summed(model, undiscounted.by_context(run), partial(copy, run)), _is_listed=False
        )
    if isinstance(policy, FactoredPolicy) and is_too_large_to_list(model, policy):
        return _evaluate_factored(model, policy)
    run, parts = complete(model, policy), []
    for part in _by_contexts(run):
        values, slack = node_values(part)
        lower, upper = policy_value_bounds(part.model, run.policy, values - slack, values + slack)
        value = (part.start_probabilities() * values[:, run.policy.entry]).sum(axis=1)
        parts.append((value, lower, upper, _unplanned(part)))
    return _summed(model, np.concatenate(parts, axis=1), partial(copy, run))


def _evaluate_factored(model: LMDP, given: FactoredPolicy) -> Evaluation:
    from verilmdp.planning.grid.values import FactoredChain
    from verilmdp.runtime.compilation import watched

    policy, is_planned = restated(model, given)
    chain, starts = FactoredChain(model, policy), model.edges.initial[:, model.edges.opening]
    with watched("the evaluation of large policies"):
        values, slack = chain.values()
    lower, upper = policy_value_bounds(model, policy, values - slack, values + slack)
    unplanned = np.zeros_like(values)
    if not is_planned.all():
        unplanned = chain.probability_of_reaching(~is_planned)
    value, unplanned = (np.vecdot(starts, table[:, policy.entry]) for table in (values, unplanned))
    listed = partial(complete, model, with_few_links(model, policy, values))
    return replace(
        _summed(model, np.array([value, lower, upper, unplanned]), listed), _is_listed=False
    )


def _summed(model: LMDP, by_context: Floats, completed: Callable[[], Completed]) -> Evaluation:
    value, lower, upper, unplanned = by_context
    prior, share = model.edges.weights, shares(model).value
    return Evaluation(
        value=fsum(prior * value),
        by_context=dict(zip(model.contexts, value.tolist(), strict=True)),
        lower=fsum(prior * down(lower, share)),
        upper=fsum(prior * up(upper, share)),
        weights=dict(zip(model.contexts, model.weights, strict=True)),
        unplanned=min(max(fsum(prior * unplanned), 0.0), 1.0),
        _completed=completed,
        sign=model.criterion.sign,
    )


def seconds_to_evaluate(model: LMDP, policy: Policy) -> float:
    """Roughly, beyond a moment. An evaluation cannot be cut short, so time limits plan for it."""
    numbers = link_count(model, policy) * (len(model.contexts) + 6.0)
    numbers *= FACTORED_SHARE if is_too_large_to_list(model, policy) else 1
    return max(SECONDS_PER_NUMBER * numbers - GRACE_SECONDS, 0)


def require_time_to_evaluate(model: LMDP, policy: Policy, seconds: float) -> None:
    if (needed := seconds_to_evaluate(model, policy)) > seconds:
        raise UndecidedError(
            f"the policy has {len(policy):,} nodes, and evaluating it would take about"
            f" {needed + GRACE_SECONDS:.0f} s; give a longer `time_limit`, or a smaller policy"
        )


def values_at(run: Completed, node: int) -> Floats:
    """[context] what the policy earns from this node on."""
    return np.concatenate([node_values(part)[0][:, node] for part in _by_contexts(run)])


def claimed_values(run: Completed) -> Floats:
    """[context, node] as a certificate has them."""
    return np.vstack([np.subtract(*node_values(part)) for part in _by_contexts(run)])


def node_values(run: Completed) -> tuple[Floats, Floats]:
    """[context, node] the values, and how far they must be moved for the checker to agree."""
    model, edges, after = run.model, run.model.edges, run.policy.link_node
    discounted, paid = edges.discounted.T[run.edge], edges.reward.T[run.choice]
    size = np.abs(paid)
    last = np.flatnonzero(np.diff(run.policy.first_link) == 0)
    if len(last) and edges.terminal.any():
        owner, edge = model.edges.of(run.choice[last])
        final = edges.discounted.T[edge] * edges.terminal.T[edges.target[edge]]
        np.add.at(paid, last[owner], final)
        np.add.at(size, last[owner], np.abs(final))
    accumulate, share = run.accumulator(discounted), MARGIN * shares(model).value
    values = accumulate(paid)
    later = discounted * values[after]
    error = share * (size + run.over_links(np.abs(later))) + MARGIN * TINY
    if model.criterion.horizon:
        # Where rewards cancel, the slack is all of a claim, and the checker rounds that too.
        return values.T.copy(), run.accumulator(discounted * (1 + share))(error).T.copy()
    # A linear solve is accurate only relative to the largest value, so all nodes get its error.
    error += 2 * np.abs(paid + run.over_links(later) - values)
    return values.T.copy(), error.max(axis=0)[:, None] / float(1 - model.criterion.discount)


def _unplanned(run: Completed) -> Floats:
    """[context]"""
    edges = run.model.edges
    if run.planned_entry.all() and run.planned_action.all() and run.planned_link.all():
        return np.zeros(len(edges.weights))
    probability = (edges.probability if run.model.criterion.horizon else edges.discounted).T[
        run.edge
    ]
    goes_on = (run.planned_link & run.planned_action[run.owner])[:, None]
    at_once = np.where(run.planned_action[:, None], run.over_links(probability * ~goes_on), 1)
    later = run.accumulator(probability * goes_on)(at_once)[run.policy.entry].T
    probabilities: Floats = (run.start_probabilities() * np.where(run.planned_entry, later, 1)).sum(
        axis=1
    )
    return probabilities


def _by_contexts(run: Completed) -> Iterator[Completed]:
    """The same run in a few contexts at a time, which bounds the memory."""
    model, nodes = run.model, len(run.policy)
    is_dense = model.criterion.horizon is None and nodes <= DENSE_NODES
    width = NUMBERS_AT_ONCE // (len(run.edge) + nodes * (nodes if is_dense else 1)) + 1
    for begin in range(0, len(model.contexts), width):
        yield replace(run, model=_float_view(model, slice(begin, begin + width)))


def _float_view(model: LMDP, contexts: slice) -> LMDP:
    """Only its labels and `edges` are narrowed to these contexts."""
    tables = "probability", "discounted", "reward", "weights", "initial", "terminal"
    edges = replace(model.edges, **{name: getattr(model.edges, name)[contexts] for name in tables})
    return replace(model, contexts=Labels("context", model.contexts[contexts]), edges=edges)
