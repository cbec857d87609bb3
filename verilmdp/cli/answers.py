"""A solution as JSON, and as lines for a person."""

from collections.abc import Iterator
from itertools import islice

from verilmdp.cli.output import bracket, proof_fields
from verilmdp.model.lmdp import LMDP
from verilmdp.model.numbers import as_fraction_text
from verilmdp.planning.results import (
    LpDetails,
    MarkovDetails,
    RobustDetails,
    ShortMemoryDetails,
    Solution,
)

SHOWN = 5


def as_json(solution: Solution, read: float) -> dict[str, object]:
    certificate = solution.certificate
    return {
        "status": solution.status,
        "lower": solution.lower,
        "upper": solution.upper,
        "assurance": solution.assurance,
        **proof_fields(certificate.criterion, certificate.objective, solution.exact),
        "checked_lower": certificate.lower,
        "checked_upper": certificate.upper,
        "upper_rests_on": solution.upper_rests_on,
        "stopped_by": solution.stopped_by,
        "stake": solution.stake,
        **baseline_fields(solution),
        "policy_nodes": len(solution.policy),
        "seconds": {"read": read, **solution.seconds._asdict()},
        **(solution.details._asdict() if solution.details else {}),
    }


def baseline_fields(solution: Solution) -> dict[str, object]:
    if solution.baselines is None:
        return dict.fromkeys(("baselines", "baselines_rest_on"))
    found = {name: each and each._asdict() for name, each in solution.baselines._asdict().items()}
    values = {name: each and each.pop("value") for name, each in found.items()}
    return {"baselines": values, "baselines_rest_on": found}


def baseline_lines(solution: Solution) -> Iterator[tuple[str, str]]:
    if solution.baselines is not None and len(solution.certificate.contexts) > 1:
        yield "Mean model", str(solution.baselines.mean_model)
        yield "Passive", str(solution.baselines.passive or "no time was left for it")


def as_lines(model: LMDP, solution: Solution) -> Iterator[tuple[str, str]]:
    """Each line's heading and text."""
    certificate, policy, seconds = solution.certificate, solution.policy, solution.seconds
    yield "Model", model.sizes
    among = ", Markov policies" * isinstance(solution.details, MarkovDetails)
    yield "Criterion", model.criterion.described(certificate.objective) + among
    if solution.upper_rests_on:
        yield "Optimum", bracket(solution.lower, solution.upper)
        checked, other = ("lower", "upper")[:: model.criterion.sign]
        yield "", f"the {checked} bound is checked; the {other} rests on {solution.upper_rests_on}"
        yield "All policies", f"{bracket(certificate.lower, certificate.upper)}, checked"
    else:
        yield "Optimum", f"{bracket(solution.lower, solution.upper)}, checked"
    if solution.exact is not None:
        yield "Exactly", as_fraction_text(solution.exact)
    yield "Status", solution.status + f" ({solution.stopped_by})" * bool(solution.stopped_by)
    yield from _details(solution)
    yield from baseline_lines(solution)

    promise = (
        "loses at most the upper"
        if certificate.objective == "regret"
        else "gives at most the upper"
        if model.criterion.minimize
        else "earns at least the lower"
    )
    yield "Policy", f"{promise} bound, with {len(policy):,} nodes"
    first: dict[str, dict[str, float]] = {}
    for node, probability in zip(policy.entry, policy.entry_chances(), strict=True):
        actions = first.setdefault(policy.states[policy.state[node]], {})
        action = policy.actions[policy.action[node]]
        actions[action] = actions.get(action, 0) + float(probability)
    for state, actions in islice(first.items(), SHOWN):
        choices = (
            f"{a!r}" + f" ({probability:.1%})" * (len(actions) > 1)
            for a, probability in actions.items()
        )
        yield "", f"starting in {state!r}, take {' or '.join(choices)}"
    if len(first) > SHOWN:
        yield "", f"and so on for {len(first) - SHOWN} more start states"
    yield "Time", f"{seconds.search:.3f} s to search, {seconds.check:.3f} s to check"


def _details(solution: Solution) -> Iterator[tuple[str, str]]:
    match solution.details:
        case ShortMemoryDetails(window, estimate, error, _):
            yield (
                "Window",
                f"{window}; own estimate {estimate:.7g}, decoding error {error:.4g} (not checked)",
            )
        case LpDetails(value, histories, error):
            found = "no optimum" if value is None else f"{value:.10g}"
            decoding = "" if error is None else f", decoding error {error:.4g}"
            yield "Solver", f"{found} over {histories:,} histories{decoding} (not checked)"
        case MarkovDetails(starts, _, _, _):
            values = (f"{name.replace('_', '-')} {value:.7g}" for name, value in starts.items())
            yield "Heuristics", ", ".join(values) + " (not checked)"
        case RobustDetails(prior, mixture):
            held = sorted((item for item in prior.items() if item[1]), key=lambda item: -item[1])
            shares = ", ".join(f"{label!r} {float(share):.1%}" for label, share in held[:SHOWN])
            yield "Worst prior", shares + ", ..." * (len(held) > SHOWN)
            shares = ", ".join(f"{float(share):.1%}" for share in mixture[:SHOWN])
            yield "Mixture", f"of {len(mixture)}: {shares}" + ", ..." * (len(mixture) > SHOWN)
