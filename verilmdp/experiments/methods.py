"""Call a run's planner, learner or `match`, and put its answer in the table's columns."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from verilmdp.experiments.instances import with_each_key
from verilmdp.experiments.vocabulary import ALL_KEYS, READING, Settings, amount, as_reading
from verilmdp.io.certificates.plans import read_policy
from verilmdp.model.errors import located
from verilmdp.model.lmdp import LMDP
from verilmdp.model.moments import Moments
from verilmdp.model.numbers import as_fraction_text
from verilmdp.model.options import for_environment

if TYPE_CHECKING:
    from verilmdp.learning.results import Learned

_OF_MOMENTS = ("degree", "repeats", "minimal")

Method = Callable[[Any, int], Settings]
"""From an instance and a seed to an answer."""


def load(settings: Settings, instance: Settings) -> Method:
    """Import only the method's own libraries, and do so before the run's clock starts."""
    options = dict(settings)
    match options.pop("method"):
        case "match":
            return _matcher(options)
        case "em2":
            return _em2(options | _setting(instance))
        case "omle":
            return _omle(options | _setting(instance), instance)
        case planner:
            return _planner({"method": planner, **options})


def _setting(instance: Settings) -> Settings:
    """What a learner must be told about an environment."""
    return for_environment(instance) if "environment" in instance else {}


def _planner(options: Settings) -> Method:
    from verilmdp.planning.solve import solve

    def run(model: LMDP, seed: int) -> Settings:
        found = solve(model, seed=seed, **options)
        is_loss = options.get("objective") == "regret" or model.criterion.minimize
        return {
            "status": found.status,
            "assurance": found.assurance,
            "value": found.upper if is_loss else found.lower,
            "lower": found.lower,
            "upper": found.upper,
            "shortfall": found.upper - found.lower,
            "exact": None if found.exact is None else as_fraction_text(found.exact),
            "policy_nodes": len(found.policy),
            "stopped_by": found.stopped_by,
            "seconds": sum(found.seconds),
        }

    return run


def _em2(options: Settings) -> Method:
    from verilmdp.learning.em2.learner import learn_em2

    def run(model: LMDP, seed: int) -> Settings:
        arguments = _with_contexts(options, model)
        if "iotas" in arguments:
            with located("iotas"):
                arguments["iotas"] = tuple(map(amount, arguments["iotas"].split(",")))
        return _learned(learn_em2(model, seed=seed, **arguments))

    return run


def _omle(options: Settings, instance: Settings) -> Method:
    from verilmdp.learning.omle.candidates import read_candidates
    from verilmdp.learning.omle.learner import learn_omle

    # Candidates are read with the options of the instance, as in `learn omle`.
    reading = as_reading({key: instance[key] for key in READING.split() & instance.keys()})

    def candidates(given: list[str] | str) -> dict[str, LMDP]:
        return with_each_key(instance) if given == ALL_KEYS else read_candidates(given, **reading)

    readers: Settings = {"candidates": candidates, "separating": read_policy}

    def run(model: LMDP, seed: int) -> Settings:
        arguments = dict(options) if "candidates" in options else _with_contexts(options, model)
        arguments |= {
            name: read(arguments[name]) for name, read in readers.items() if name in arguments
        }
        learned = learn_omle(model, seed=seed, **arguments)
        details, answer = learned.details, _learned(learned)
        if details.rounds and details.confidence_set == (details.rounds[-1].candidate,):
            answer["settled_after"] = learned.episodes - details.rounds[-1].episodes + 1
        return answer

    return run


def _learned(learned: Learned[Any]) -> Settings:
    truth = learned.truth
    return {
        "status": "learned",
        "assurance": "statistical",
        "value": truth and truth.value,
        "lower": truth and truth.optimum_lower,
        "upper": truth and truth.optimum_upper,
        "shortfall": truth and truth.gap,
        "estimate": learned.estimate.mean,
        "standard_error": learned.estimate.standard_error,
        "episodes": learned.episodes,
        "policy_nodes": len(learned.policy),
        "stopped_by": learned.stopped_by,
        "seconds": learned.seconds,
    }


def _matcher(options: Settings) -> Method:
    from verilmdp.moments.degrees import sufficient_degree
    from verilmdp.moments.matching import match
    from verilmdp.moments.sources import exact_moments

    def run(instance: LMDP | Moments, seed: int) -> Settings:
        arguments = _with_contexts(options, instance)
        taking: Settings = {key: arguments.pop(key) for key in _OF_MOMENTS if key in arguments}
        if isinstance(instance, LMDP):
            enough = sufficient_degree(len(instance.contexts), instance.criterion.horizon)
            instance = exact_moments(instance, taking.pop("degree", enough), **taking)
        found = match(instance, seed=seed, **arguments)
        return {
            "status": found.status,
            "assurance": found.assurance,
            "contexts_found": None if found.model is None else len(found.model),
            "scope": found.scope,
            "stopped_by": found.stopped_by,
            "message": found.reason,
            "seconds": sum(found.seconds),
        }

    return run


def _with_contexts(options: Settings, instance: object) -> Settings:
    """By default as many as the instance has, so that one entry serves a whole family."""
    arguments = dict(options)
    if isinstance(instance, LMDP):
        arguments.setdefault("contexts", len(instance.contexts))
    if arguments.get("weights") == "equal":
        arguments["weights"] = [f"1/{arguments['contexts']}"] * min(arguments["contexts"], 10_000)
    elif "weights" in arguments:
        arguments["weights"] = arguments["weights"].split(",")
    return arguments
