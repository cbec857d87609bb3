"""All that the separation paper asks about a model, and what follows for it."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction

from verilmdp.diagnostics.decoding import Decodability, DecodingError, decodability, decoding_error
from verilmdp.diagnostics.rank import rank
from verilmdp.diagnostics.revealing import Revealing, revealing
from verilmdp.diagnostics.separation import Separation, as_curve, overlap_curve, separation
from verilmdp.diagnostics.two_policies import PolicySeparation, Restart, policy_separation, restart
from verilmdp.io.files import FilePath
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source
from verilmdp.model.errors import InputError, UndecidedError
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve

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
    optimal_policy: PolicySeparation | None = None
    """Assumption 4.6, for the best policy that the planner found."""
    optimal_gap: float | None = None
    """How far that policy may be below the optimum."""
    given_policy: PolicySeparation | None = None
    """Assumption 4.7(a)."""
    restart: Restart | None = None
    revealing: Revealing | None = None


def inspect(
    model: LMDP | Source,
    *,
    policy: Policy | FilePath | None = None,
    steps: int | None = None,
    window: int | None = None,
    epsilon: float = 0.01,
    planner_seconds: float = 2,
) -> Inspection:
    """`steps` is the length of the curve, and `window` where the decoding error is taken.

    The planner gets `planner_seconds` to find an optimal policy; 0 leaves out Assumption 4.6.
    """
    require_amount("`planner_seconds`", planner_seconds)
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
    curve = as_curve(overlaps)
    apart, decodable = separation(model), decodability(model)
    contexts = sum(weight > 0 for weight in model.weights)
    reach = [
        _steps_to(level, curve, policy is None, apart, decodable)
        for level in (math.log(contexts / epsilon), math.log(2 * contexts))
    ]
    needed = reach[0] + reach[1] if reach[0] and reach[1] else None
    found = Inspection(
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
    if contexts == 1:
        return found
    found = replace(
        found,
        given_policy=None if policy is None else policy_separation(model, policy, epsilon),
        restart=restart(model, policy),
        revealing=revealing(model, window),
    )
    if planner_seconds:
        # A model may be too large for the planner and still be inspected.
        with suppress(InputError, UndecidedError):
            best = solve(model, time_limit=planner_seconds)
            tested = policy_separation(model, best.policy, epsilon)
            found = replace(found, optimal_policy=tested, optimal_gap=best.upper - best.lower)
    return replace(found, conclusions=[*found.conclusions, *_assumptions(found, horizon)])


def _assumptions(found: Inspection, horizon: int | None) -> Iterator[str]:
    for name, assumption, tested in (
        ("The best policy found", "4.6", found.optimal_policy),
        ("The given policy", "4.7(a)", found.given_policy),
    ):
        if tested is not None and tested.window:
            yield (
                f"{name} separates the contexts from every state, enough for that decoding error"
                f" after {tested.window:,} states (Assumption {assumption})."
            )
        elif tested is not None:
            yield (
                f"{name} reaches a separation of only {tested.curve[-1]:.3g} in"
                f" {len(tested.curve):,} states, too little for that decoding error"
                f" (Assumption {assumption})."
            )
    if (again := found.restart) is None:
        yield "No policy that was tried meets the condition of Proposition E.13."
    else:
        name = "The given policy" if again.action is None else f"Always taking {again.action!r}"
        late = ", which is beyond the horizon" * (again.exploring_steps > (horizon or math.inf))
        yield (
            f"{name}, restarted at step {again.restarts_at:,}, meets Assumption 4.7 with alpha ="
            f" {again.alpha:.3g} and W_exp = {again.exploring_steps:,}{late} (Proposition E.13)."
        )
    if (shown := found.revealing) and shown.alpha:
        value = f"{'' if shown.is_largest else 'at least '}{shown.alpha:.4g}"
        yield f"The model is {shown.window}-step revealing, where alpha is {value} (Appendix B)."
    elif shown:
        yield f"From {shown.state!r}, the model is not {shown.window}-step revealing (Appendix B)."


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
