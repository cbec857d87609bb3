"""All that the separation paper asks about a model, and what follows for it."""

import math
from dataclasses import dataclass
from fractions import Fraction

from verilmdp.diagnostics.decoding import Decodability, DecodingError, decodability, decoding_error
from verilmdp.diagnostics.rank import rank
from verilmdp.diagnostics.separation import Separation, overlap_curve, separation
from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.errors import InputError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy

DEFAULT_STEPS = 10
LONGEST_CURVE = 10_000
DEFAULT_TREE_NUMBERS = 10**6
ASKED_TREE_NUMBERS = 3 * 10**7


@dataclass(frozen=True)
class Inspection:
    """A model's separation, decodability and rank, and what follows from them."""

    separation: Separation
    decodability: Decodability
    rank: int
    curve: list[float]
    """The separation curve at 1, 2, ... states; infinite where no two contexts overlap."""
    decoding_error: DecodingError
    decoding_error_bound: float
    """(L - 1) / 2 * exp(-curve) at that window, where Proposition 4.1 has L * exp(-curve)."""
    epsilon: float
    window_needed: int | None
    """The window at which the decoding error is surely within `epsilon` (Theorem 5.2)."""
    horizon_needed: int | None
    """That window plus the steps at which the curve reaches log 2L (Theorem 4.3)."""
    conclusions: list[str]


def inspect(
    model: LMDP | Source,
    *,
    policy: Policy | FilePath | None = None,
    steps: int | None = None,
    window: int | None = None,
    epsilon: float = 0.01,
) -> Inspection:
    """`steps` is the length of the curve, and `window` where the decoding error is taken."""
    model, policy = as_model_and_policy(model, policy)
    horizon = model.criterion.horizon
    for name, given, most in (
        ("`steps`", steps, horizon if policy else None),
        ("`window`", window, horizon),
    ):
        if given is not None and not 1 <= given <= (most or LONGEST_CURVE):
            raise InputError(f"{name} must be from 1 to {most or LONGEST_CURVE}, found {given}")
    if not 0 < epsilon < 1:
        raise InputError(f"`epsilon` must be above 0 and below 1, found {epsilon}")
    usual = min(DEFAULT_STEPS, horizon or DEFAULT_STEPS)
    error = decoding_error(
        model, window or usual, policy, ASKED_TREE_NUMBERS if window else DEFAULT_TREE_NUMBERS
    )
    if window and error.window < window:
        raise InputError(
            f"the histories of window {window} are too many; use `window={error.window}` or less"
        )
    overlaps = overlap_curve(model, max(steps or usual, error.window), policy)
    curve = [-math.log(overlap) + 0 if overlap else math.inf for overlap in overlaps.tolist()]
    apart, decodable = separation(model), decodability(model)
    contexts = sum(weight > 0 for weight in model.weights)
    reach = [
        _steps_to(level, curve, policy is None, apart, decodable)
        for level in (math.log(contexts / epsilon), math.log(2 * contexts))
    ]
    needed = reach[0] + reach[1] if reach[0] and reach[1] else None
    return Inspection(
        apart,
        decodable,
        rank(model),
        curve[: steps or usual],
        error,
        min(1.0, (contexts - 1) / 2 * float(overlaps[error.window - 1])),
        epsilon,
        reach[0],
        needed,
        _conclusions(model, contexts, apart, decodable, epsilon, reach[0], needed),
    )


def _steps_to(
    level: float, curve: list[float], compounds: bool, apart: Separation, decodable: Decodability
) -> int | None:
    """The fewest states at which the curve is known to reach `level`."""
    known = [steps for steps, value in enumerate(curve, 1) if value >= level]
    if compounds:
        # Stretches of h states laid end to end share their ends, and their curves add up.
        known += [
            1 + (h - 1) * math.ceil(level / v) for h, v in enumerate(curve, 1) if 1e-9 < v < level
        ]
    if apart.delta:
        known.append(1 + math.ceil(2 * Fraction(level) / apart.delta**2))
    if decodable.steps:
        known.append(decodable.steps)
    return min(known, default=None)


def _conclusions(
    model: LMDP,
    contexts: int,
    apart: Separation,
    decodable: Decodability,
    epsilon: float,
    window: int | None,
    needed: int | None,
) -> list[str]:
    if contexts == 1:
        return ["Only one context can occur, so this is an ordinary MDP."]
    horizon = model.criterion.horizon or math.inf
    said = [
        "Every step tells every two contexts apart, by a total variation of at least"
        f" {float(apart.delta):.4g}."
        if apart.delta
        else "Some state and action look the same in two contexts, so results for strong"
        " separation do not apply."
    ]
    if decodable.steps is None:
        said.append("However long the episode, some trajectory leaves two contexts possible.")
    else:
        verdict = "meets" if horizon >= 2 * decodable.steps else "is short of"
        said.append(
            f"Any {decodable.steps} states in a row identify the context. The horizon {verdict} the"
            f" {2 * decodable.steps} steps from which learning is efficient (Corollary 4.5)."
        )
    if window is None or needed is None:
        return [*said, "The curve stays too low, as far as computed, to guarantee any window."]
    fits = "within" if window <= horizon else "beyond"
    enough = "has" if needed <= horizon else "does not have"
    return [
        *said,
        f"After {window:,} states the likeliest context is wrong"
        f" with probability at most {epsilon:g}."
        f" That is {fits} the horizon, so the guarantee for short-memory planning (Theorem 5.2)"
        f" {'applies' if window <= horizon else 'says nothing'}.",
        f"Learning to that decoding error asks for a horizon of {needed:,} (Theorem 4.3),"
        f" which this model {enough}.",
    ]
