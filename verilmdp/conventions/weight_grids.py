"""The mixture weights that a refutation of moments has to cover, and how large it may be."""

import math
from collections.abc import Iterator
from itertools import islice

from verilmdp.model import limits
from verilmdp.model.matching import REAL_UNIT, Question

HIGHEST_POWER = 12


def weight_unit(question: Question) -> int:
    return question.weight_grid or REAL_UNIT


def weight_range(question: Question) -> tuple[list[int], list[int]]:
    """Each context's least and greatest weight, in that unit."""
    unit, contexts = weight_unit(question), question.contexts or 1
    if question.weights is None:
        return [0] * contexts, [unit] * contexts
    scaled = [weight * unit for weight in question.weights]
    return list(map(math.floor, scaled)), list(map(math.ceil, scaled))


def all_weights(question: Question) -> list[list[int]] | None:
    """The weights to try, as integers; None if there are too many.

    A context can be split in two, so no model is lost by using as many as can have weight.
    """
    unit = question.weight_unit
    if unit is None or question.contexts is None:
        return None
    if question.weights is not None:
        return [[int(weight * unit) for weight in question.weights]]
    every = _partitions(unit, min(question.contexts, unit), unit)
    listed = list(islice(every, limits.ENUMERATED_WEIGHTS + 1))
    return listed if len(listed) <= limits.ENUMERATED_WEIGHTS else None


def _partitions(total: int, parts: int, most: int) -> Iterator[list[int]]:
    if parts == 1:
        yield [total]
        return
    for first in range(-(-total // parts), min(most, total - parts + 1) + 1):
        yield from ([first, *rest] for rest in _partitions(total - first, parts - 1, first))


def can_enumerate(question: Question) -> bool:
    if question.grid is None or question.weight_unit is None or question.contexts is None:
        return False
    contexts = len(question.weights or ()) or min(question.contexts, question.weight_unit)
    return contexts * math.log(question.grid + 1) <= math.log(limits.ENUMERATED_VECTORS)
