"""Gather all that a decision rests on."""

from dataclasses import dataclass
from math import fsum, inf, nextafter

from verilmdp.checking import full_information_bounds
from verilmdp.conventions.rounding import down, shares, up
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.results import Solution
from verilmdp.planning.solve import solve
from verilmdp.policies.advice import Bracket
from verilmdp.policies.baselines import mean_model_policy
from verilmdp.policies.compression.compress import Compression, compress
from verilmdp.policies.evaluation import (
    Evaluation,
    evaluate,
    require_time_to_evaluate,
    seconds_to_evaluate,
)
from verilmdp.policies.sensitivity import AtWeight, sensitivity_of
from verilmdp.policies.settling import Settling, settling
from verilmdp.runtime.supervisor import Supervisor

DRAWN_AS_GIVEN = 40
ROUNDING = 1e-9
"""A gain below this share of the values is none."""


@dataclass(frozen=True, repr=False)
class Findings:
    model: LMDP
    solution: Solution
    """The best adaptive policy, with checked bounds on the optimum."""
    never_learning: Evaluation
    """Of the best Markov policy found; with an infinite horizon, of the best stationary one."""
    markov: Solution | None
    """Bounds on the best Markov policy, for a finite horizon."""
    context_known: Bracket
    known_by_context: dict[str, float]
    is_given: bool
    """Whether the rest is about a policy that the user gave, and not the solution's."""
    evaluation: Evaluation
    small: Compression
    drawn: Policy
    settling: Settling
    sensitivity: dict[str, list[AtWeight]]

    @property
    def adapting(self) -> float:
        """The value of the best policy found, Markov ones included."""
        return self.model.criterion.sign * self._optimum.lower

    @property
    def optimum(self) -> Bracket:
        return Bracket(*self.model.criterion.signed(*self._optimum))

    @property
    def knowing(self) -> float:
        """The best that an agent told the context might achieve."""
        return self.model.criterion.sign * self.gains(self.context_known).upper

    def gains(self, bounds: Bracket | Compression | Evaluation | Solution) -> Bracket:
        """In the sign in which more is better."""
        return Bracket(*self.model.criterion.signed(bounds.lower, bounds.upper))

    @property
    def _optimum(self) -> Bracket:
        found = self.gains(self.solution), self.gains(self.never_learning), self.gains(self.small)
        return Bracket(max(each.lower for each in found), found[0].upper)

    @property
    def gain_from_adapting(self) -> Bracket:
        """By how much the optimum is better than `never_learning`."""
        return _excess(self._optimum, self.gains(self.never_learning))

    @property
    def gain_from_knowing(self) -> Bracket:
        """By how much being told the context improves on the optimum."""
        return _excess(self.gains(self.context_known), self._optimum)

    @property
    def adapting_gains(self) -> bool | None:
        """Whether the optimum is above `never_learning`; None where the bounds do not tell."""
        gain = self.gain_from_adapting
        rounding = ROUNDING * max(map(abs, (*self.context_known, *self.known_by_context.values())))
        return True if gain.lower > rounding else False if gain.upper <= rounding + 1e-12 else None


def _excess(larger: Bracket, smaller: Bracket) -> Bracket:
    least = max(nextafter(larger.lower - smaller.upper, -inf), 0.0)
    return Bracket(least, nextafter(larger.upper - smaller.lower, inf))


def gather(
    model: LMDP,
    policy: Policy | None,
    nodes: int | None,
    gap: float | None,
    seconds: float,
    seed: int,
) -> Findings:
    model.criterion.require_horizon_or_discount("a report")
    sign = model.criterion.sign
    if policy is not None:
        require_time_to_evaluate(model, policy, seconds)
        seconds -= seconds_to_evaluate(model, policy)
    with Supervisor() as supervisor:

        def share(part: float) -> float:
            return 0 if supervisor.has_stopped() else part * seconds

        solution, markov = solve(model, gap=gap, time_limit=share(0.25), baselines=True), None
        if model.criterion.horizon:
            # Good tables are found at once; the rest of this search only lowers the bound on them.
            markov = solve(model, policies="markov", gap=gap, time_limit=share(0.02))
        subject = solution.policy if policy is None else policy
        size = max(12, len(model.states) + 6) if nodes is None else nodes
        limit = share(0.2) + seconds_to_evaluate(model, subject)
        small = compress(model, size, subject, solution=solution, time_limit=limit, seed=seed)
        least, most = full_information_bounds(model, solution.certificate)
        known = dict(zip(model.contexts, (most if sign > 0 else least).tolist(), strict=True))
        earned = small.original.by_context
        sensitivity = sensitivity_of(model, earned, known, gap and 5 * gap, share(0.2))
    rules = [markov.policy] if markov else [small.memoryless, mean_model_policy(model)]
    is_small = policy is not None and len(policy) <= (DRAWN_AS_GIVEN if nodes is None else nodes)
    prior, margin = model.edges.weights, shares(model).value
    return Findings(
        model=model,
        solution=solution,
        never_learning=max(
            (evaluate(model, rule) for rule in rules), key=lambda found: sign * found.value
        ),
        markov=markov,
        context_known=Bracket(fsum(prior * down(least, margin)), fsum(prior * up(most, margin))),
        known_by_context=known,
        is_given=policy is not None,
        evaluation=small.original,
        small=small,
        drawn=subject if is_small else small.policy,
        settling=settling(model, subject, seed=seed),
        sensitivity=sensitivity,
    )
