"""Gather all that a decision rests on."""

from dataclasses import dataclass
from math import fsum

from verilmdp.analysis.advice import Bracket
from verilmdp.analysis.evaluation import Evaluation, evaluate
from verilmdp.analysis.sensitivity import AtWeight, prior_sensitivity
from verilmdp.analysis.settling import Settling, settling
from verilmdp.analysis.small.compression import Compression, compress
from verilmdp.checking.ceilings import ProvedCeilings
from verilmdp.checking.rounding import down, shares, up
from verilmdp.model.lmdp import LMDP
from verilmdp.model.policy import Policy
from verilmdp.planning.results import Solution
from verilmdp.planning.solve import solve

DRAWN_AS_GIVEN = 40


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
        return max(self.solution.lower, self.never_learning.lower, self.small.lower)


def gather(
    model: LMDP,
    policy: Policy | None,
    nodes: int | None,
    gap: float | None,
    seconds: float,
    seed: int,
) -> Findings:
    solution, markov = solve(model, gap=gap, time_limit=0.3 * seconds), None
    if model.criterion.horizon:
        # Good tables are found at once; the rest of this search only lowers the bound on them.
        markov = solve(model, policies="markov", gap=gap, time_limit=0.02 * seconds)
    subject = solution.policy if policy is None else policy
    size = max(12, len(model.states) + 6) if nodes is None else nodes
    small = compress(model, size, subject, solution=solution, time_limit=0.2 * seconds, seed=seed)
    is_small = policy is not None and len(policy) <= (DRAWN_AS_GIVEN if nodes is None else nodes)
    ceilings, share = ProvedCeilings(model, solution.certificate.ceilings), shares(model).value
    least, most, prior = ceilings.at_least(), ceilings.at_most(), model.edges.weights
    return Findings(
        model=model,
        solution=solution,
        never_learning=evaluate(model, markov.policy if markov else small.memoryless),
        markov=markov,
        context_known=Bracket(fsum(prior * down(least, share)), fsum(prior * up(most, share))),
        known_by_context=dict(zip(model.contexts, most.tolist(), strict=True)),
        is_given=policy is not None,
        evaluation=small.original,
        small=small,
        drawn=subject if is_small else small.policy,
        settling=settling(model, subject, seed=seed),
        sensitivity=prior_sensitivity(
            model, subject, gap=gap and 5 * gap, time_limit=0.2 * seconds
        ),
    )
