"""Assert that a user's planner or learner is right on an instance. They fail by AssertionError."""

import math
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real
from typing import TYPE_CHECKING, Any

import numpy as np

from verilmdp.model.errors import InputError, UndecidedError, shown
from verilmdp.model.labels import Labels
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve
from verilmdp.policies.evaluation import evaluate
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.testing.folders import catalogue_instance
from verilmdp.testing.instance import Instance, Span
from verilmdp.testing.routes import SEARCH_GAP, rounding
from verilmdp.testing.rules import rule_value

if TYPE_CHECKING:
    from verilmdp.testing.sealed import SealedEnv, Task

SOLVE_SECONDS = 30


def assert_planner(
    planner: Callable[[LMDP], object], instance: Instance | str, *, gap: float = 0.001
) -> None:
    """Require that `planner(model)` reaches the optimum, to within `gap` times its size.

    It may return the optimum, bounds `(lower, upper)`, a `Policy`, a function from the history to
    an action, a pair of the optimum and a policy, or an object with `lower` and `upper` or a
    `policy`, such as a `Solution`.
    """
    __tracebackhide__ = True
    require_amount("the gap", gap)
    instance = catalogue_instance(instance) if isinstance(instance, str) else instance
    model, optimum = instance.model, _optimum(instance)
    noise = Fraction(rounding(model))
    near = optimum.widened(Fraction(gap) * optimum.size + noise)
    value, bounds, policy = _parts(planner(model))
    faults = []
    if value is not None and not (_is_finite(value) and near.meets(Span.of(_exact(value)))):
        faults.append(f"the planner says {value}")
    if bounds is not None:
        said = f"the planner's bounds {bounds[0]} to {bounds[1]}"
        span = Span(*map(_exact, bounds)) if all(map(_is_finite, bounds)) else None
        if span and (span.lower > span.upper + noise or not span.meets(optimum.widened(noise))):
            faults.append(f"{said} exclude it")
        elif not span or span.upper - span.lower > Fraction(gap) * span.size + 2 * noise:
            faults.append(f"{said} are further apart than the gap, {gap:g}")
    if policy is not None:
        earned = _earned(instance, policy, by_position=False)
        if earned.upper < near.lower:
            faults.append(f"the planner's policy earns {float(earned.upper):.12g}")
        elif not earned.lower <= near.upper:
            faults.append(f"a policy earns {float(earned.lower):.12g}, so that answer is wrong")
    if faults:
        raise AssertionError(f"{_heading(instance, optimum)}, but {', and '.join(faults)}")


def assert_learner(
    learner: Callable[[SealedEnv, Task], object],
    instance: Instance | str,
    *,
    episodes: int,
    share: float = 0.9,
    seed: Seed = 0,
) -> float:
    """Require a good policy from `learner(environment, task)`, and return its true value.

    It may return a `Policy`, a function from the history to an action, or an object with a
    `policy`, such as a `Learned`. States and actions are the environment's numbers.

    Args:
        episodes: the most that it may play.
        share: of the way from uniformly random actions to the optimum, which it must win.
        seed: for the environment, until the learner resets it with a seed of its own.
    """
    seed = as_seed(seed)
    __tracebackhide__ = True
    from verilmdp.testing.sealed import SealedEnv

    for name, number in (("episodes", episodes), ("the seed", seed)):
        require_amount(name, number)
    if not 0 <= share <= 1:
        raise InputError(f"the share must be from 0 to 1, found {share}")
    instance = catalogue_instance(instance) if isinstance(instance, str) else instance
    model, optimum = instance.model, _optimum(instance)
    if model.criterion.horizon is None:
        raise InputError(f"{instance}: its episodes never end; use read_catalogue(finite=True)")
    environment = SealedEnv(model, episodes, seed)
    result = learner(environment, environment.task)
    environment.require_within_budget()
    policy = _policy_in(result)
    if policy is None:
        raise InputError(f"expected a policy from the learner, found {shown(result)}")
    earned, random = float(_earned(instance, policy, by_position=True).upper), _random_value(model)
    needed = random + share * (float(optimum.lower) - random)
    if earned < needed - rounding(model):
        raise AssertionError(
            f"{_heading(instance, optimum)} and random actions earn {random:.7g}, so {needed:.7g}"
            f" is needed; after {environment.episodes:,} episodes the policy earns {earned:.7g}"
        )
    return earned


def _heading(instance: Instance, optimum: Span) -> str:
    exact = optimum.exact
    decimal = f" = {float(exact):.12g}" if exact is not None and exact.denominator > 1 else ""
    return f"{instance}: the optimum is {optimum.text()}{decimal}"


def _optimum(instance: Instance) -> Span:
    if instance.model.criterion.minimize:
        raise InputError(f"{instance}: the assertions are for the most reward; negate its costs")
    if instance.answer is not None:
        return instance.answer
    gap = 0 if instance.model.criterion.horizon else SEARCH_GAP
    plan = solve(instance.model, gap=gap, time_limit=SOLVE_SECONDS)
    span = Span.of(plan.lower, plan.upper)
    if plan.stopped_by and span.upper - span.lower > SEARCH_GAP * span.size:
        raise UndecidedError(f"{instance}: no answer is stored, and the search gave {span.text()}")
    return span


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal)


def _is_finite(number: Any) -> bool:
    return isinstance(number, Rational) or math.isfinite(number)


def _exact(number: Any) -> Fraction:
    return Fraction(number if isinstance(number, Fraction) else float(number))


def _parts(result: Any) -> tuple[Any, tuple[Any, ...] | None, Any]:
    """The value, the bounds and the policy, each None if it is not there."""
    if _is_number(result):
        return result, None, None
    if isinstance(result, tuple) and len(result) == 2:
        for value, policy in (result, result[::-1]):
            if _is_number(value) and _policy_in(policy) is not None:
                return value, None, _policy_in(policy)
    policy = _policy_in(result)
    ends = getattr(result, "lower", None), getattr(result, "upper", None)
    if not all(map(_is_number, ends)) and isinstance(result, tuple | list):
        ends = tuple(result)
    bounds = ends if len(ends) == 2 and all(map(_is_number, ends)) else None
    if bounds is None and policy is None:
        raise InputError(
            "expected a number, (lower, upper), a policy or a solution from the planner,"
            f" found {shown(result)}"
        )
    return None, bounds, policy


def _policy_in(result: object) -> Any:
    policy = getattr(result, "policy", result)
    return policy if isinstance(policy, Policy) or callable(policy) else None


def _earned(instance: Instance, policy: Any, by_position: bool) -> Span:
    __tracebackhide__ = True
    model = instance.model
    try:
        if not isinstance(policy, Policy):
            return Span.of(rule_value(model, policy, by_position=by_position))
        if by_position:
            states, actions = (
                _named(policy.states, model.states),
                _named(policy.actions, model.actions),
            )
            policy = replace(policy, states=states, actions=actions)
        evaluation = evaluate(model, policy)
    except InputError as error:
        raise AssertionError(f"{instance}: the policy cannot be run: {error}") from None
    except UndecidedError as error:
        raise InputError(f"{instance}: a function cannot be valued, as {error}") from None
    return Span.of(evaluation.lower, evaluation.upper)


def _named(numbers: Labels, labels: Labels) -> Labels:
    positions = Labels(labels.kind, range(len(labels)))
    return Labels(labels.kind, (labels[positions.position(number)] for number in numbers))


def _random_value(model: LMDP) -> float:
    edges, values = model.edges, model.edges.terminal
    for stage in model.schedule[::-1]:
        onward = np.add.reduceat(
            edges.discounted * values[:, edges.target], edges.first[:-1], axis=1
        )
        is_offered = model.menu[stage] != UNAVAILABLE
        total = ((edges.reward + onward)[:, model.menu[stage]] * is_offered).sum(axis=2)
        values = total / np.maximum(is_offered.sum(axis=1), 1)
    return float(edges.weights @ (edges.initial * values).sum(axis=1))
