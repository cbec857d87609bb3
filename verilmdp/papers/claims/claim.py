"""A row of the table of claims, and the exact quantities that the rows share."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from verilmdp.diagnostics.distance import compare
from verilmdp.model.errors import UndecidedError
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.solve import solve

_RELATIONS = {"=": operator.eq, "<=": operator.le, ">=": operator.ge, ">": operator.gt}

Quantity = Fraction | int | float | None
Trajectory = tuple[tuple[str, Fraction], ...]


class Claim(NamedTuple):
    statement: str
    instance: str
    claimed: str
    found: str
    holds: bool
    correction: str | None = None
    """Given where the text that we read is known to fail on this instance."""

    @property
    def is_as_expected(self) -> bool:
        return self.holds == (self.correction is None)


def claim(
    statement: str,
    instance: str,
    found: Quantity,
    relation: str,
    claimed: Quantity,
    correction: str | None = None,
) -> Claim:
    """Whether `found` stands in `relation` to `claimed`. Floats get a slack of 1e-12."""
    holds = found is not None and claimed is not None and _RELATIONS[relation](found, claimed)
    if isinstance(found, float) and claimed is not None and relation != ">":
        holds |= abs(found - claimed) <= 1e-12
    prefix = "" if relation == "=" else f"{relation} "
    return Claim(statement, instance, prefix + _text(claimed), _text(found), holds, correction)


def _text(number: Quantity) -> str:
    if number is not None and (isinstance(number, float) or len(str(number)) > 20):
        return f"{float(number):.6g}"
    return "none" if number is None else str(number)


def optimum(model: LMDP) -> Fraction:
    return _decided(solve(model, method="exact").exact)


def largest_variation(first: LMDP, second: LMDP) -> Fraction:
    """Over the papers' trajectories, which end with the last action and its reward."""
    return _decided(compare(first, second, last_state=False, exact=True).exact)


def _decided(value: Fraction | None) -> Fraction:
    if value is None:
        raise UndecidedError("the planner was stopped")
    return value


def trajectory_distribution(model: LMDP, actions: Sequence[object]) -> dict[Trajectory, Fraction]:
    """The probability of each sequence of states and their rewards, under fixed actions."""
    probabilities: defaultdict[Trajectory, Fraction] = defaultdict(Fraction)
    for context, weight, start in zip(model.contexts, model.weights, model.initial, strict=True):
        paths: list[tuple[Trajectory, int, Fraction]] = [
            ((), s, weight * p) for s, p in start.items()
        ]
        for step, action in enumerate(actions, 1):
            paths = [
                ((*path, (model.states[state], reward)), to, probability * share)
                for path, state, probability in paths
                if (distribution := model.law(context, model.states[state], action, step))
                for to, reward, share in distribution.outcomes()
            ]
        for path, _, probability in paths:
            probabilities[path] += probability
    return probabilities


def variation(first: LMDP, second: LMDP, actions: Sequence[object]) -> Fraction:
    ours, theirs = trajectory_distribution(first, actions), trajectory_distribution(second, actions)
    gaps = [ours.get(path, Fraction(0)) - theirs.get(path, 0) for path in {*ours, *theirs}]
    return sum((gap for gap in gaps if gap > 0), Fraction(0))


def value(model: LMDP, actions: Sequence[object]) -> Fraction:
    distribution = trajectory_distribution(model, actions)
    return sum(
        (
            probability * sum(reward for _, reward in path)
            for path, probability in distribution.items()
        ),
        Fraction(0),
    )
