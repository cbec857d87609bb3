"""`match`: run an engine, and have the checker prove its answer.

The question is whether there are weights w_m and distributions mu_m(item, outcome) for M contexts
such that each given moment, sum_m w_m prod_i mu_m(item_i, outcome_i), lies within its tolerance.
This is line 4 of Algorithm 1 in Kwon, Efroni, Caramanis and Mannor, "Reward-Mixing MDPs with a Few
Latent Contexts are Learnable".
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

import numpy as np

from verilmdp.checking import check_claim
from verilmdp.io.certificates.moment_proofs import write_claims
from verilmdp.io.files import FilePath
from verilmdp.io.moment_files import as_moments
from verilmdp.io.outputs import Kind, require_writable
from verilmdp.model.errors import CertificateError, InputError, unknown
from verilmdp.model.indexing import Floats
from verilmdp.model.irrational import Algebraic, Enclosure
from verilmdp.model.limits import require_amount
from verilmdp.model.matching import Answer, Claim, Question
from verilmdp.model.moments import Mixture, Moments
from verilmdp.model.numbers import Number
from verilmdp.moments import engines
from verilmdp.moments.encoding import Solved
from verilmdp.moments.problem import Problem
from verilmdp.moments.results import Match
from verilmdp.moments.rounding import rounded
from verilmdp.moments.search import Search
from verilmdp.planning.results import Seconds
from verilmdp.runtime.compilation import watched
from verilmdp.runtime.deadline import Limit
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor

ENGINES = ("auto", *engines.SOLVERS)
TIME_LIMIT = 20.0
FALLBACK_AFTER_SECONDS = 1.0
PROOF_SECONDS = 5.0
"""How long the search may take to prove what a solver has said."""
NEAR = Fraction(1, 10**12)


def match(
    moments: Moments | FilePath,
    contexts: int,
    *,
    grid: int | None = None,
    weight_grid: int | None = None,
    weights: Sequence[Number] | None = None,
    tolerance: Number = 0,
    engine: str = "auto",
    start: Mixture | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    out: FilePath | None = None,
) -> Match:
    """A mixture with these moments, or a proof that there is none.

    Args:
        contexts: the most that the model may have.
        grid: probabilities must be multiples of 1 / grid.
        weight_grid: weights must be multiples of 1 / weight_grid.
        weights: one for each context, if they are known.
        tolerance: every narrower tolerance is raised to this.
        engine: "auto", "cpsat" or "milp".
        start: a model that is the answer if it fits, and otherwise the first to fit from.
        time_limit: seconds, 20 by default; compilation is not counted.
        out: where to write the certificate, if there is one.
    """
    moments = as_moments(moments)
    seed = as_seed(seed)
    question = Question.of(contexts, grid, weight_grid, weights, tolerance)
    with matcher(engine, time_limit, seed, out) as matching:
        result = matching.decide(moments, question, start)
        matching.write(moments, [result.claim])
    return result


@contextmanager
def matcher(
    engine: str, time_limit: float | None, seed: int, out: FilePath | None
) -> Iterator[Matcher]:
    if engine not in ENGINES:
        raise unknown("`engine`", engine, ENGINES)
    require_amount("the seed", seed)
    if out is not None:
        require_writable(out, Kind.MATCH)
    with (
        Supervisor(time_limit, TIME_LIMIT) as supervisor,
        watched("the moment search", supervisor.excuse),
    ):
        yield Matcher(supervisor, engine, seed, out)


class Matcher:
    """Decides questions within one time limit."""

    def __init__(
        self, supervisor: Supervisor, engine: str, seed: int, out: FilePath | None
    ) -> None:
        self.supervisor, self.engine, self.seed, self._out = supervisor, engine, seed, out

    def write(self, moments: Moments, claims: Sequence[Claim | None]) -> None:
        if self._out is not None and any(claims):
            write_claims(moments, [claim for claim in claims if claim], self._out)

    def decide(
        self,
        moments: Moments,
        question: Question,
        start: Mixture | None = None,
        seconds: float = math.inf,
    ) -> Match:
        """With `seconds`, the default engine gives up that soon."""
        return _Decision(self, moments, question, seconds).result(start)


class _Decision:
    def __init__(
        self, matching: Matcher, moments: Moments, question: Question, seconds: float
    ) -> None:
        if question.contexts is None:
            raise InputError("give the number of contexts")
        self.moments, self.question, self.clock = moments, question, matching.supervisor.elapsed
        self.began, self.checking = self.clock(), 0.0
        self.until, self.engine = self.began + seconds, matching.engine
        self.problem = Problem(moments, question, matching.supervisor, matching.seed)
        self.word: engines.Word = False
        self.fallback: engines.Fallback | None = None
        self.search: Search | None = None

    def result(self, start: Mixture | None) -> Match:
        if start is not None and (claim := self.proved(Claim(self.question, start))):
            return self._decided(claim, "start")
        claim = None
        if self.engine != "auto":
            self.word = engines.ask(self.problem, self.engine)
        # A solver's "infeasible" comes with no certificate, so the search looks for one.
        if self.engine == "auto" or self.word is True:
            claim = self._searched(start)
        solver = engines.SOLVERS[self.engine] if self.word is True else None
        if claim and claim.status == Answer.FOUND:
            if solver:
                raise CertificateError(f"{solver} says that no model fits, but one was found")
            return self._decided(claim, "search")
        word = None if claim else self.word
        if isinstance(word, Solved) and (claim := self.proved(Claim(self.question, word.model))):
            return self._decided(claim, self.engine, "numeric fit" if word.is_polished else None)
        near = self.search and self.search.near_miss
        suggestion = NEAR if near and self._holds_nearly(near.point) else None
        if claim or solver:
            engine, helper = (
                (self.engine, "search" if claim else None) if solver else ("search", None)
            )
            found = self._decided(claim, engine, helper)
            return replace(
                found, rests_on=None if claim else solver, suggested_tolerance=suggestion
            )
        is_late = self.problem.supervisor.has_stopped() or self.clock() >= self.until
        return Match(
            *(self.moments, self.question, None, self._seconds(), None, suggestion),
            stopped_by=self.problem.supervisor.stopped_by or (Limit.TIME if is_late else None),
            seems_irrational=bool(self.search and near and self.search.finder.isolated),
        )

    def _decided(self, claim: Claim | None, engine: str, helped_by: str | None = None) -> Match:
        evidence, decimals = claim and claim.evidence, None
        if isinstance(evidence, Algebraic | Enclosure):
            point, weights = evidence.point(), self.question.weights
            if weights is not None:
                rank = np.argsort(np.argsort(np.array(weights, float), kind="stable"))
                point = point[:, np.argsort(point[-1], kind="stable")[rank]]
            decimals = _in_order(rounded(self.problem, point, 10**15), self.question)
        answer = Match(self.moments, self.question, claim, self._seconds())
        return replace(answer, engine=engine, helped_by=helped_by, decimals=decimals)

    def proved(self, claim: Claim) -> Claim | None:
        """The claim as it is reported, if the checker accepts it."""
        began = self.clock()
        try:
            check_claim(self.moments, claim := _padded(claim))
        except CertificateError:
            return None
        finally:
            self.checking += self.clock() - began
        return claim

    def _seconds(self) -> Seconds:
        return Seconds(self.clock() - self.began - self.checking, self.checking)

    def _holds_nearly(self, point: Floats) -> bool:
        model = rounded(self.problem, point, 10**15)
        return self.proved(Claim(replace(self.question, tolerance=NEAR), model)) is not None

    def _searched(self, start: Mixture | None) -> Claim | None:
        self.search = Search(self.problem)
        try:
            for proposal in self.search.proposals(start):
                if claim := proposal and self.proved(proposal):
                    return claim
                if self._is_over():
                    break
        finally:
            if self.fallback:
                self.fallback.stop()
        return None

    def _is_over(self) -> bool:
        now = self.clock()
        if not self.word and now > self.began + FALLBACK_AFTER_SECONDS:
            self.fallback = self.fallback or engines.Fallback(self.problem)
            self.engine, self.word = self.fallback.engine, self.fallback.word
        if self.word:
            self.until = min(self.until, now + PROOF_SECONDS * (self.word is True))
        return now >= self.until or self.problem.supervisor.has_stopped()


def _padded(claim: Claim) -> Claim:
    model, question = claim.evidence, claim.question
    return Claim(question, _in_order(model, question)) if isinstance(model, Mixture) else claim


def _in_order(model: Mixture, question: Question) -> Mixture:
    """With exactly as many contexts as asked for, the heaviest first."""
    if question.weights is not None:
        return model
    shares = model.shares.tolist()
    order = sorted(range(len(model)), key=lambda context: -shares[context])
    spare = (question.contexts or 0) - len(model)
    kept = np.array([shares[context] for context in order] + [0] * spare, object)
    counts = model.counts[:, :, order + order[:1] * spare]
    return replace(model, shares=kept, counts=counts)
