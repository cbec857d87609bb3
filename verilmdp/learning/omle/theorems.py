"""The parameters that the paper's guarantees ask for.

The paper's L, d, A, H, p and C0 are `contexts`, `rank`, `actions`, `horizon`, `failure` and
`constant`. It leaves C0 open, and takes returns from 0 to 1. `log_models` is the logarithm of the
size of a finite class, or of its covering number.
"""

from collections.abc import Callable
from math import ceil, log
from typing import NamedTuple

from verilmdp.model.errors import InputError

FAILURE = 0.05

Steps = Callable[[float], int]
"""The inverse of the growth function: the steps after which contexts are so far apart."""


class Guarantee(NamedTuple):
    """With these, the uniform mixture is within epsilon, if the horizon is `least_horizon`."""

    beta: float
    episodes: int
    max_decoding_error: float
    window: int
    least_horizon: int


def confidence_radius(log_models: float, failure: float = FAILURE) -> float:
    """The beta of Proposition E.2: `failure` bounds the probability of losing the true model."""
    require_share("the probability of failure", failure)
    return 2 * log_models + 2 * log(1 / failure) + 2


def tabular_log_cover(
    contexts: int, states: int, actions: int, outcomes: int, horizon: int, episodes: int
) -> float:
    """log N(1 / K) of Definition A.1, for all models of this size with one rule for all steps.

    Round each probability up to a multiple of 1 / g. An episode has 2H + 2 draws, each from at most
    n outcomes, so the likelihoods then sum to at most (1 + n / g)^(2H + 2). That is within 1 / K^2
    of 1 for g = 2 n (2H + 2) K^2.
    """
    fineness = 2 * max(contexts, states, outcomes) * (2 * horizon + 2) * episodes**2
    return contexts * (1 + states + states * actions * (states + outcomes)) * log(fineness + 1)


def decoding_error_for(beta: float, actions: int, episodes: int) -> float:
    """The epsilon_s of Theorem 4.3 for this budget. Its constant and its epsilon cancel."""
    return min(1.0, actions * beta / episodes)


def strongly_separated(delta: float) -> Steps:
    """Proposition 2.4: h steps put contexts delta^2 (h - 1) / 2 apart."""
    require_share("delta", delta)
    return lambda distance: ceil(2 * distance / delta**2) + 1


def all_policy_guarantee(
    *,
    contexts: int,
    rank: int,
    actions: int,
    horizon: int,
    epsilon: float,
    steps: Steps,
    log_models: float,
    failure: float = FAILURE,
    constant: float = 1,
) -> Guarantee:
    """Theorem 4.3, for contexts that every policy separates."""
    require_share("epsilon", epsilon)
    beta = confidence_radius(log_models, failure)
    size = constant * contexts * rank**2 * horizon**2 * _iota(contexts * rank * horizon / epsilon)
    error = epsilon**2 / size
    window = steps(log(contexts / error))
    return Guarantee(
        beta, ceil(actions * beta / error), error, window, window + steps(log(2 * contexts))
    )


def decodable_guarantee(
    *,
    contexts: int,
    rank: int,
    actions: int,
    horizon: int,
    epsilon: float,
    decodable_in: int,
    log_models: float,
    failure: float = FAILURE,
    constant: float = 1,
) -> Guarantee:
    """Corollary 4.5: after N steps the contexts are infinitely far apart."""
    return all_policy_guarantee(
        contexts=contexts,
        rank=rank,
        actions=actions,
        horizon=horizon,
        epsilon=epsilon,
        steps=lambda _: decodable_in,
        log_models=log_models,
        failure=failure,
        constant=constant,
    )


def two_policy_guarantee(
    *,
    contexts: int,
    rank: int,
    actions: int,
    horizon: int,
    epsilon: float,
    steps: Steps,
    alpha: float,
    exploring_steps: int,
    log_models: float,
    failure: float = FAILURE,
    constant: float = 1,
) -> Guarantee:
    """Theorem 4.8; `alpha` and `exploring_steps` are those of Assumption 4.7."""
    require_share("epsilon", epsilon)
    require_share("alpha", alpha)
    beta = confidence_radius(log_models, failure)
    iota = _iota(contexts * rank * horizon / (alpha * epsilon))
    size = contexts**3 * rank**5 * actions * horizon**6 * iota**3
    error = alpha * epsilon**2 / (constant * contexts * rank**2 * horizon**2 * iota)
    window = steps(log(contexts / error))
    episodes = ceil(constant * size * beta / (alpha**2 * epsilon**4))
    return Guarantee(beta, episodes, error, window, window + exploring_steps)


def _iota(size: float) -> float:
    return max(log(size), 1)


def require_share(name: str, share: float) -> None:
    if not 0 < share <= 1:
        raise InputError(f"{name} must be above 0 and at most 1, found {share}")
