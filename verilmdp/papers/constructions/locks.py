"""Combination locks, from Appendices D.1 and D.8 of the separation paper.

Only the whole key earns the reward, and any other actions look just like the reference model.
"""

from collections.abc import Sequence
from fractions import Fraction

from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.papers.constructions.building import (
    Probability,
    model_with_goal,
    require_between,
    require_room,
)


def _advances(context: int, position: int, action: int, key: Sequence[int]) -> bool:
    """Whether the context, counted from 1, gets past this position of the lock."""
    is_right = action == key[position - 1]
    return position < context - 1 or is_right == (position >= context)


def _checked_key(length: int, actions: int, key: Sequence[int] | None) -> Sequence[int]:
    key = [0] * (length - 1) if key is None else key
    if len(key) != length - 1:
        raise InputError(
            f"a lock of length {length} needs a key of {length - 1} actions, found {len(key)}"
        )
    for action in key:
        require_between("each action of the key", action, 0, actions - 1)
    return key


def combination_lock(
    length: int,
    actions: int = 2,
    key: Sequence[int] | None = None,
    *,
    reference: bool = False,
    horizon: int | None = None,
) -> LMDP:
    """`length` contexts with optimum 1 / length; or the `reference`, whose optimum is 0."""
    require_between("the length", length, 2)
    require_between("the number of actions", actions, 2)
    require_room(2 * length * (length + 1) * actions)
    right_key = _checked_key(length, actions, key)
    horizon = length + 1 if horizon is None else horizon
    require_between("the horizon", horizon, length + 1)

    def move(context: int, state: int | str, action: int) -> dict[int | str, Probability]:
        if isinstance(state, str):
            return {"dead": 1}
        if reference:
            dies = Fraction(1, length - state + 1)
            return {"dead": dies, min(state + 1, length): 1 - dies}
        if state == length:
            return {state if context == 0 else "dead": 1}
        return {state + 1 if _advances(context + 1, state, action, right_key) else "dead": 1}

    states: list[int | str] = [*range(1, length + 1), "dead"]
    return model_with_goal(
        states, range(actions), range(1, length + 1), horizon, move, length, length + 1
    )


def decodable_lock(
    length: int,
    delay: int = 1,
    actions: int = 2,
    key: Sequence[int] | None = None,
    *,
    reference: bool = False,
) -> LMDP:
    """A lock that is N-step decodable for N = length + delay, with 3N - 1 states."""
    require_between("the delay", delay, 1)
    return decodable_lock_as_printed(length, delay, actions, key, reference=reference)


def decodable_lock_as_printed(
    length: int,
    delay: int,
    actions: int = 2,
    key: Sequence[int] | None = None,
    *,
    reference: bool = False,
    horizon: int | None = None,
) -> LMDP:
    """Also takes the delay 0 that Theorem 3.4 allows, at which the reward is out of reach.

    With a `horizon`, an episode shows just so many states, as in the paper.
    """
    require_between("the length", length, 2)
    require_between("the number of actions", actions, 2)
    steps = length + delay
    require_room(3 * steps * length * actions)
    right_key = _checked_key(length, actions, key)

    def move(index: int, state: str, action: int) -> dict[str, Probability]:
        kind, at, context = state[0], int(state[1:]), index + 1
        if kind == "T" or (kind == "P" and at > length) or at == steps:
            return {f"T{context}": 1}
        if kind == "D":
            advances = False
        elif at <= 0 or reference:
            advances = at < context
        elif at == length:
            return {state if context == 1 else f"D{at + 1}": 1}
        else:
            advances = _advances(context, at, action, right_key)
        return {f"{'P' if advances else 'D'}{at + 1}": 1}

    states = [f"P{at}" for at in range(1 - delay, steps + 1)]
    states += [f"D{at}" for at in range(2, steps + 1)] + [f"T{at}" for at in range(1, length + 1)]
    return model_with_goal(
        states,
        range(actions),
        range(1, length + 1),
        horizon or length + 2 * delay,
        move,
        f"P{length}",
        steps + 1,
        hides_last_state=horizon is not None,
    )


def threshold_length(decodable_in: int, horizon: int) -> int:
    """The n of `threshold_lock`."""
    require_between("the steps to decode", decodable_in, 3)
    require_between("the horizon", horizon, decodable_in + 1, limits.HORIZON)
    return max(2 * decodable_in - horizon, 2)


def threshold_lock(
    decodable_in: int, horizon: int, actions: int = 2, key: Sequence[int] | None = None
) -> LMDP:
    """Theorem 3.4's N-step decodable lock for this horizon H, which has n = 2N - H contexts.

    From H = 2N - 2 on it is the last of them, with n = 2, and further steps that pay nothing.
    """
    length = threshold_length(decodable_in, horizon)
    return decodable_lock_as_printed(length, decodable_in - length, actions, key, horizon=horizon)
