"""`verilmdp evaluate`."""

import logging
from collections.abc import Iterator
from math import fsum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import verilmdp
from verilmdp.cli import inputs, options
from verilmdp.cli.output import bracket, model_line, print_json, print_lines
from verilmdp.model.errors import located

if TYPE_CHECKING:
    from verilmdp import Evaluation

QUANTILES = ("0.05", "0.25", "0.5", "0.75", "0.95")
CONTEXTS_SHOWN = 10
LARGEST_DENOMINATOR_SHOWN = 10**30

log = logging.getLogger(__name__)


@options.reads_models
def evaluate(
    model_file: options.ModelFile,
    policy_file: inputs.PolicyFile,
    level: Annotated[
        str, typer.Option(metavar="P", help="The share of the prior that CVaR averages over.")
    ] = "0.1",
    baselines: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Also score the Markov heuristics, planned in this."),
    ] = None,
    reading: options.Reading = options.AS_SAVED,
    time_limit: options.HardTimeLimit = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Work out what a policy earns in a model, with no sampling.

    The model needs the policy's labels, and may have other contexts, such as held-out ones.
    A certificate's own options apply unless others are given.
    """
    model, policy = inputs.model_and_policy(model_file, policy_file, reading)
    found = verilmdp.evaluate(model, policy)
    cvar = found.cvar(level)
    told = verilmdp.context_known(model).values()
    known = fsum(weight * value for weight, value in zip(model.weights, told, strict=True))
    scores = {}
    if baselines is not None:
        training, _ = verilmdp.read_model_and_policy(baselines, policy_file, **reading)
        heuristics = verilmdp.markov_heuristics(training)
        with located(f"--baselines {baselines}"):
            scores = {
                name: verilmdp.evaluate(model, each).value for name, each in heuristics.items()
            }
    if found.unplanned:
        log.warning(
            "with probability %.3g the policy meets what it has no plan for, and then acts on the"
            " nearest case that it has one for",
            found.unplanned,
        )
    if not as_json:
        heuristics_lines = (
            ("Heuristics" * (at == 0), f"{value:.7g}  {name.replace('_', '-')}")
            for at, (name, value) in enumerate(scores.items())
        )
        told_line = "Told context", f"{known:.7g}"
        print_lines([model_line(model), *_lines(found, level), told_line, *heuristics_lines])
        return
    print_json(
        {
            "value": found.value,
            "exact": found.exact,
            "lower": found.lower,
            "upper": found.upper,
            "assurance": "checked",
            "by_context": found.by_context,
            "worst": found.worst,
            "worst_context": found.worst_context,
            "quantiles": {share: found.quantile(share) for share in (*QUANTILES, level)},
            "cvar": cvar,
            "level": level,
            "unplanned": found.unplanned,
            "context_known": known,
            "baselines": scores or None,
            "criterion": model.criterion.as_json(),
        }
    )


def _lines(found: Evaluation, level: str) -> Iterator[tuple[str, str]]:
    is_tight = f"{found.lower:.7g}" == f"{found.upper:.7g}" or found.upper - found.lower < 1e-9
    yield (
        "Value",
        f"{f'{found.value:.7g}' if is_tight else bracket(found.lower, found.upper)}, checked",
    )
    if found.exact is not None and found.exact.denominator < LARGEST_DENOMINATOR_SHOWN:
        yield "Exactly", str(found.exact)
    if len(found.by_context) <= CONTEXTS_SHOWN:
        for at, (context, value) in enumerate(found.by_context.items()):
            yield "By context" * (at == 0), f"{value:<11.7g} {context!r}"
    else:
        yield "Quantiles", ", ".join(f"{float(q):.0%} {found.quantile(q):.6g}" for q in QUANTILES)
    yield "Worst", f"{found.worst:.7g}, in context {found.worst_context!r}"
    yield "CVaR", f"{found.cvar(level):.7g}, over the poorest {level} of the prior"
