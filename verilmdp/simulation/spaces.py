"""Number the members of a discrete Gymnasium space."""

from collections.abc import Hashable, Mapping
from itertools import product
from math import prod
from typing import Any

import numpy as np
from gymnasium import spaces

from verilmdp.model import limits
from verilmdp.model.errors import InputError, shown
from verilmdp.model.labels import Labels


class Numbering:
    """A member's label is its numbers, with spaces between."""

    def __init__(self, space: spaces.Space[Any], kind: str) -> None:
        self.space, self.kind = space, kind
        role = "observation" if kind == "state" else kind
        limits.require_size(f"members of the {role} space", _size(space, role), limits.SPACE)
        self.members = _members(space)
        self._position = {_key(member): at for at, member in enumerate(self.members)}
        self.labels = Labels(kind, map(_label, self._position))

    def position(self, member: object) -> int:
        position = self._position.get(member if type(member) is int else _key(member))
        if position is None:
            raise InputError(
                f"the environment returned {shown(member)}, which is not in {self.space}"
            )
        return position


def _parts(space: spaces.Tuple[Any] | spaces.Dict) -> list[spaces.Space[Any]]:
    return list(space.values() if isinstance(space, spaces.Dict) else space)


def _ranges(space: spaces.Space[Any]) -> list[range] | None:
    """What each entry of an array of integers can be."""
    if isinstance(space, spaces.MultiBinary):
        return [range(2)] * prod(space.shape)
    if isinstance(space, spaces.MultiDiscrete):
        low, high = space.start, space.start + space.nvec - 1
    elif isinstance(space, spaces.Box) and np.dtype(space.dtype).kind in "iub":
        low, high = space.low, space.high
    else:
        return None
    return [range(int(a), int(b) + 1) for a, b in zip(low.flat, high.flat, strict=True)]


def _size(space: spaces.Space[Any], role: str) -> int:
    if isinstance(space, spaces.Discrete):
        return int(space.n)
    if isinstance(space, spaces.Tuple | spaces.Dict):
        return min(prod(_size(part, role) for part in _parts(space)), 10**18)
    ranges = _ranges(space)
    if ranges is None:
        remedy = "DiscretizeObservation" if role == "observation" else "DiscretizeAction"
        raise InputError(
            f"the {role} space, a {type(space).__name__}, is continuous or unbounded, and learners"
            " need a finite one (Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of"
            f" them); gymnasium.wrappers.{remedy} puts a bounded Box into bins"
        )
    # The first entries are enough to pass any limit.
    return min(
        prod([each.stop - each.start for each in ranges if each.stop > each.start + 1][:64]), 10**18
    )


def _members(space: spaces.Space[Any]) -> list[Any]:
    if isinstance(space, spaces.Discrete):
        return list(range(int(space.start), int(space.start + space.n)))
    if isinstance(space, spaces.Tuple):
        return list(product(*map(_members, space)))
    if isinstance(space, spaces.Dict):
        return [
            dict(zip(space, each, strict=True)) for each in product(*map(_members, _parts(space)))
        ]
    return [
        np.array(each, space.dtype).reshape(space.shape or ())
        for each in product(*_ranges(space) or ())
    ]


def _key(member: Any) -> Hashable:
    if isinstance(member, np.ndarray | np.generic):
        member = member.tolist()
    if isinstance(member, Mapping):
        return tuple(_key(member[name]) for name in sorted(member, key=str))
    return tuple(map(_key, member)) if isinstance(member, tuple | list) else member


def _label(key: Hashable) -> str:
    return " ".join(map(_label, key)) if isinstance(key, tuple) else str(key)
