"""Turn a construction's rules, given as functions of labels, into a model."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from fractions import Fraction
from functools import cache

from verilmdp.model import limits
from verilmdp.model.assembly import Rules, assemble
from verilmdp.model.distributions import Distribution
from verilmdp.model.errors import InputError, located
from verilmdp.model.labels import Labels
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import ONE, ZERO, Number, Ratio, common_denominator, ratio
from verilmdp.model.options import parse_options

Probability = Fraction | int


def require_between(
    name: str, value: int | Fraction, least: int | Fraction, most: int | Fraction | None = None
) -> None:
    if value < least or (most is not None and value > most):
        span = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} must be {span}, found {value}")


def exact(name: str, value: Number) -> Fraction:
    with located(name):
        return Fraction(*ratio(value))


def require_room(outcomes: int) -> None:
    """Refuse, before anything is built, a model with about this many outcomes."""
    if outcomes > limits.CONSTRUCTED_OUTCOMES:
        size = f"{outcomes:,}" if outcomes < 10**18 else "over 1e18"
        raise InputError(
            f"too large: {size} outcomes, and the limit is {limits.CONSTRUCTED_OUTCOMES:,}"
        )


def integer_row[Key: (int, tuple[int, Ratio])](
    probabilities: Mapping[Key, Probability],
) -> list[tuple[Key, int]]:
    """The possible outcomes in order, with integers in proportion to their probabilities."""
    weights, _ = common_denominator(
        [probability.as_integer_ratio() for probability in probabilities.values()]
    )
    return sorted(pair for pair in zip(probabilities, weights, strict=True) if pair[1])


def distribution(outcomes: Mapping[tuple[int, Ratio], Probability]) -> Distribution:
    """From (next state, reward) -> probability."""
    return Distribution.of((*key, weight) for key, weight in integer_row(outcomes))


def model_with_goal[State: Hashable](
    states: Sequence[State],
    actions: Sequence[object],
    contexts: Sequence[object],
    horizon: int,
    move: Callable[[int, State, int], Mapping[State, Probability]],
    goal: State,
    paying_step: int | None = None,
    hides_last_state: bool = False,
) -> LMDP:
    """Equally likely contexts that start in the first state, and pay 1 in `goal` at one step.

    That is the last, unless `paying_step` is given. `move` takes the context's position, the
    state and the action's position. To hide the last state, the last action stays where it is.
    """
    position = {state: number for number, state in enumerate(states)}

    @cache
    def shared(moves: tuple[tuple[State, Probability], ...], reward: Ratio) -> Distribution:
        return distribution({(position[to], reward): probability for to, probability in moves})

    def rules(
        acting: Sequence[State], reward: Ratio, stays: bool = False
    ) -> dict[tuple[int, int], tuple[Distribution, ...]]:
        return {
            (position[state], action): tuple(
                shared(
                    ((state, 1),) if stays else tuple(move(context, state, action).items()), reward
                )
                for context in range(len(contexts))
            )
            for state in acting
            for action in range(len(actions))
        }

    by_step = {paying_step or horizon: rules([goal], ONE)}
    if hides_last_state:
        by_step[horizon] = rules(states, ZERO, True) | rules(
            [goal] * (horizon in by_step), ONE, True
        )
    return assemble(
        Labels("state", states),
        Labels("action", actions),
        Labels("context", contexts),
        initial=[{0: Fraction(1)}] * len(contexts),
        rules=Rules.of(rules(states, ZERO), by_step),
        settings=parse_options(horizon, rewards="hidden"),
    )
