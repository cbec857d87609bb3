"""Optimistic maximum likelihood (OMLE), from Chen, Daskalakis, Golowich and Rakhlin,
"Near-Optimal Learning and Planning in Separated Latent MDPs".

The confidence set holds the models whose log-likelihood is within beta of the best. Each round
takes the model and policy of highest value in it, among the policies that decode the context by
step W with error at most epsilon_s, and explores around that policy. The class of models is finite,
or has all those with M contexts.
"""

from collections.abc import Mapping
from math import log
from typing import Literal, NamedTuple, Unpack

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath
from verilmdp.learning.fitting.diagnosis import Diagnosis
from verilmdp.learning.models import within
from verilmdp.learning.omle.candidates import Candidates, in_setting
from verilmdp.learning.omle.constraint import Constraint
from verilmdp.learning.omle.estimates import Estimate
from verilmdp.learning.omle.exploring import Explorer
from verilmdp.learning.omle.finite import ADVICE_EFFORT, FiniteClass
from verilmdp.learning.omle.optimism import practical_radius
from verilmdp.learning.omle.rounds import Round, Rounds
from verilmdp.learning.omle.tabular import require_room, run_tabular
from verilmdp.learning.omle.theorems import (
    FAILURE,
    confidence_radius,
    decoding_error_for,
    require_share,
    tabular_log_cover,
)
from verilmdp.learning.presets import chosen, is_paper
from verilmdp.learning.results import Learned
from verilmdp.learning.session import RunOptions, Session
from verilmdp.model import limits
from verilmdp.model.errors import InputError
from verilmdp.model.factored_policy import FactoredPolicy
from verilmdp.model.limits import require_amount
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.simulation.playing import Environment, as_environment

OUTPUTS = ("best", "mixture")


class OmleDetails(NamedTuple):
    """What OMLE adds to its result."""

    search: Literal["exact", "approximate"]
    """How the optimistic model was found."""
    best: Policy
    """The best policy of the most likely model."""
    mixture: Policy
    """The paper's output: each episode's optimistic policy, with the same probability."""
    beta: float
    window: int
    max_decoding_error: float
    log_likelihood: float
    rounds: tuple[Round, ...]
    infeasible: str | None
    """Why no model met the decoding constraint in the end, if none did."""
    window_needed: int | None
    candidate: str | None
    """The most likely one."""
    confidence_set: tuple[str, ...] | None
    excluded: dict[str, int] | None
    """For each candidate that ever left the set, the episode after which it first did."""
    diagnosis: Diagnosis | None
    output: str
    departures: list[str]
    """Where the run differs from Algorithm 1 as printed."""


def learn_omle(
    environment: Environment | FilePath,
    contexts: int | None = None,
    *,
    episodes: int,
    candidates: Candidates | None = None,
    preset: str | None = None,
    window: int | None = None,
    max_decoding_error: float | None = None,
    beta: float | None = None,
    failure: float = FAILURE,
    separating: Policy | FilePath | None = None,
    output: str | None = None,
    **options: Unpack[RunOptions],
) -> Learned[OmleDetails]:
    """Play at most `episodes`, each around the best policy of the best model still plausible.

    Args:
        contexts: search all models with so many contexts; not used with `candidates`.
        candidates: a finite class of models, by name or in a list; or the folder that holds them.
        preset: "paper" for the constraint, the beta and the output of Algorithm 1 and Theorem 4.3.
        window: the step W by which the context must be decoded; by default the horizon, or half
            of it if a constraint or a separating policy is given.
        max_decoding_error: the paper's epsilon_s; 1 is no constraint, and the default.
        beta: how far below the best log-likelihood a model is still plausible.
        failure: the probability of losing the true model, from which the default beta follows.
        separating: the policy that exploration switches to; by default uniform actions.
        output: "best" by default, or "mixture" for the paper's; `details` holds both.
    """
    as_printed = is_paper(preset)
    output = chosen("output", output, OUTPUTS, "mixture" if as_printed else None)
    if contexts is None and candidates is None:
        raise InputError("give the number of contexts (`contexts=M`), or `candidates`")
    if contexts is not None and not 1 <= contexts <= limits.FITTED_CONTEXTS:
        raise InputError(f"`contexts` must be from 1 to {limits.FITTED_CONTEXTS}, found {contexts}")
    require_amount("beta", beta)
    require_amount("`max_decoding_error`", max_decoding_error)
    require_share("the probability of failure", failure)

    separating = None if separating is None else as_policy(separating)
    if isinstance(separating, FactoredPolicy):
        raise InputError("`separating` must list its links; compress this policy first")

    with Session(
        as_environment(environment, options.get("horizon")), episodes, **options
    ) as session:
        setting = session.setting
        models = None if candidates is None else in_setting(candidates, setting)

        def printed_beta() -> float:
            """For all models, it grows with the rewards that have occurred."""
            return confidence_radius(_log_models(session, contexts, models), failure)

        def radius(estimate: Estimate | None = None) -> float:
            if beta is not None:
                return beta
            return (
                printed_beta()
                if as_printed or estimate is None
                else practical_radius(estimate, failure)
            )

        if max_decoding_error is None:
            from_theorem = decoding_error_for(radius(), len(setting.actions), episodes)
            max_decoding_error = from_theorem if as_printed else 1.0
        if window is None:
            is_plain = max_decoding_error >= 1 and separating is None and not as_printed
            window = setting.horizon if is_plain else (setting.horizon + 1) // 2
            if as_printed and models:
                window = Constraint(session, window, max_decoding_error).window_for(
                    list(models.values()), ADVICE_EFFORT
                )
        if window not in range(1, setting.horizon + 1):
            raise InputError(
                f"`window` must be from 1 to the horizon, {setting.horizon}; found {window}"
            )
        constraint = Constraint(session, window, max_decoding_error)
        rounds = Rounds(session, Explorer(setting, window, separating, session.random))
        if models is None:
            assert contexts is not None
            require_room(session, contexts)
            found = run_tabular(rounds, contexts, constraint, radius)
        else:
            found = FiniteClass(rounds, models, constraint, radius()).run()
        missed = sum(each.episodes for each in rounds.played if not each.meets_constraint)
        departures = {
            "there is no decoding constraint": max_decoding_error >= 1 and not as_printed,
            f"the decoding constraint was not met in {missed:,} episodes": missed > 0,
            f"beta is below the paper's, {printed_beta():.4g}": found.beta < printed_beta(),
            "the output is the likeliest model's best policy, not the mixture": output != "mixture",
            "the optimistic model is approximate, and is renewed in batches": models is None,
        }
        best = within(found.policy, setting.states)
        details = OmleDetails(
            "approximate" if candidates is None else "exact",
            best,
            rounds.uniform_mixture() if rounds.played else best,
            found.beta,
            window,
            max_decoding_error,
            found.log_likelihood,
            tuple(rounds.played),
            found.infeasible,
            found.window_needed,
            found.candidate,
            found.confidence_set,
            found.excluded,
            found.diagnosis,
            output,
            [text for text, is_made in departures.items() if is_made],
        )
        return session.finish(best if output == "best" else details.mixture, found.model, details)


def _log_models(session: Session, contexts: int | None, models: Mapping[str, LMDP] | None) -> float:
    """The logarithm of the class's size, or of its covering number. An end is one more state."""
    if models:
        return log(len(models))
    setting, outcomes = session.setting, max(len(session.player.rewards), 2)
    sizes = len(setting.states) + 1, len(setting.actions), outcomes, setting.horizon
    return tabular_log_cover(contexts or 1, *sizes, session.budget)
