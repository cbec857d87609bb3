"""The fuzzer's targets in the checker. Each knows the truth, and asserts that what passes is so."""

import json
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial
from math import inf, prod
from pathlib import Path

from fuzzing.readers import DRUGS, INSTANCES, SAMPLES, Reader, Target, contents
from verilmdp.checking import Bounds, check, check_claim, check_formula
from verilmdp.io.certificates.moment_proofs import read_claims
from verilmdp.io.certificates.plans import check_files, read_certificate
from verilmdp.io.certificates.verdicts import check_distance_files, read_formula_certificate
from verilmdp.io.dimacs import read_dimacs
from verilmdp.io.models.formats import read_model_as_solved
from verilmdp.io.moment_files import read_moments
from verilmdp.model.errors import CertificateError, UndecidedError
from verilmdp.model.formula import Formula
from verilmdp.model.matching import Claim, Enumeration, Listing, Question
from verilmdp.model.moments import Mixture, Moments
from verilmdp.policies.evaluation import evaluate

SWEEP_SECONDS = 0.2

_PLANS = {
    "search": (DRUGS, "--gap 0"),
    "exact": (DRUGS, "--method exact"),
    # Its own bounds are far apart, so it is held to those of the plan above.
    "markov": (DRUGS, "--policies markov"),
    "worst": (DRUGS, "--objective worst --gap 0"),
    "regret": (DRUGS, "--objective regret --gap 0"),
    "endless": (DRUGS, "--horizon inf --discount 0.5 --gap 1e-4"),
    "observed": (DRUGS.with_name("mixed-1.json"), "--method exact"),
}


def _plan(folder: Path) -> dict[str, Reader]:
    path, readers = folder / "plan.json", {}
    for name, (model, options) in _PLANS.items():
        solve = [sys.executable, "-m", "verilmdp", "solve", str(model), "--out", str(path)]
        subprocess.run([*solve, *options.split()], check=True, capture_output=True)
        if name != "markov":
            truth = check_files(model, path)
        readers[name] = Reader(path, partial(_check_plan, model, truth), contents(path))
    return readers


def _check_plan(file: Path, truth: Bounds, path: Path) -> None:
    # Without its stated bounds, so that a false proof is not hidden by a mere mismatch.
    plan = replace(read_certificate(path), lower=-inf, upper=inf)
    proved = check(model := read_model_as_solved(file, plan.options, plan.beside), plan)
    assert proved.lower <= proved.upper
    if proved.objective == "mean":
        assert proved.lower <= evaluate(model, plan.policy).value + 1e-12
    if (proved.options, proved.objective) == (truth.options, truth.objective):
        assert proved.lower <= truth.upper
        assert truth.lower <= proved.upper
        assert None in (proved.exact, truth.exact) or proved.exact == truth.exact


def _distance(folder: Path) -> dict[str, Reader]:
    def read(path: Path) -> None:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            document = json.loads(path.read_bytes())
            document["plan"] |= {"lower": -1e300, "upper": 1e300}
            path.write_text(json.dumps(document))
        proved = check_distance_files(SAMPLES / "pair-1.json", SAMPLES / "pair-2.json", path)
        if proved.criterion.horizon == 3 and proved.criterion.rewards_observed:
            assert proved.lower <= Fraction(2, 9) <= proved.upper
            assert proved.exact in (None, Fraction(2, 9))

    return {"distance": Reader(folder / "proof.json", read, contents(SAMPLES / "distance-1.json"))}


def _sat(folder: Path) -> dict[str, Reader]:
    crowded = read_dimacs(SAMPLES / "pigeons.cnf")
    # Without any one of its clauses, the formula can be satisfied.
    eased = [
        Formula(crowded.variables, crowded.clauses[:at] + crowded.clauses[at + 1 :])
        for at in range(len(crowded.clauses))
    ]

    def read(path: Path) -> None:
        proof = read_formula_certificate(path)
        for formula in eased:
            with suppress(CertificateError):
                assert check_formula(formula, proof).satisfiable
        verdict = check_formula(crowded, proof)
        assert not verdict.satisfiable
        assert verdict.lower <= Fraction(21, 22) <= verdict.upper

    (sample,) = contents(SAMPLES / "sat-1.json")
    deleting = sample.replace(b'"-10 0"', b'"-10 0","d -8 4 1 0","d -10 -1 0"')
    assigning = b'{"format": "verilmdp-sat/1", "true_variables": [1, 5, 9], "drup": null}'
    return {"sat": Reader(folder / "proof.json", read, [sample, deleting, assigning])}


def _match(folder: Path) -> dict[str, Reader]:
    path, stored = folder / "claims.json", INSTANCES / "certificates" / "matching"
    sample = json.loads((SAMPLES / "match-1.json").read_bytes())
    singly = [json.dumps(sample | {"claims": [claim]}).encode() for claim in sample["claims"]]
    coins = contents(*(stored / f"{own}.json" for own in ("three-coins-as-two", "three-coins")))
    problems = {
        "symptoms": (read_moments(SAMPLES / "moments-1.json"), Question(2, 10, 5), singly),
        "coins": (
            read_moments(INSTANCES / "matching" / "three-coins.json"),
            Question(3, 2, 4),
            [*coins, *contents(stored / "negative-variance.json")],
        ),
        # Both items are 1 with chance 0.9, and so they are together with chance 0.81.
        "pair": (
            Moments.of(
                [([("x", 1)], "0.9"), ([("y", 1)], "0.9"), ([("x", 1), ("y", 1)], "0.81")],
                ["0", "1"],
            ),
            Question(1, 10, 1),
            contents(SAMPLES / "match-1-broken.json"),
        ),
    }
    return {
        name: Reader(path, partial(_check_claims, moments, fitting), seeds)
        for name, (moments, fitting, seeds) in problems.items()
    }


def _check_claims(moments: Moments, fitting: Question, path: Path) -> None:
    """Some model of the class `fitting` has these moments, so no evidence may refute it."""
    for claim in read_claims(path, moments):
        for question in (claim.question, fitting, Question(fitting.contexts)):
            try:
                with _time_for(claim):
                    check_claim(moments, replace(claim, question=question))
            except CertificateError:
                continue
            assert claim.status == "found" or not _includes(question, fitting)
            if isinstance(claim.evidence, Mixture):
                _assert_fits(moments, question, claim.evidence)
            for model in claim.evidence.models if isinstance(claim.evidence, Listing) else ():
                _assert_fits(moments, question, model)


@contextmanager
def _time_for(claim: Claim) -> Iterator[None]:
    """To check a sweep is to search again, which may take any time. Nothing else is cut short."""

    def give_up(*_: object) -> None:
        raise UndecidedError

    if isinstance(getattr(claim.evidence, "argument", claim.evidence), Enumeration | Listing):
        signal.signal(signal.SIGPROF, give_up)
        signal.setitimer(signal.ITIMER_PROF, SWEEP_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def _includes(question: Question, part: Question) -> bool:
    grids = (question.grid, part.grid), (question.weight_grid, part.weight_grid)
    has_room = (question.contexts or inf) >= (part.contexts or inf) and not question.weights
    return has_room and all((finer or 0) % (coarser or 1) == 0 for finer, coarser in grids)


def _assert_fits(moments: Moments, question: Question, model: Mixture) -> None:
    chances = [p for law in model.laws for row in law.values() for p in row.values()]
    assert len(model.weights) <= (question.contexts or inf)
    assert all(p >= 0 and p * (question.grid or 0) % 1 == 0 for p in chances)
    assert all(w >= 0 and w * (question.weight_grid or 0) % 1 == 0 for w in model.weights)
    for pairs, value, tolerance in moments:
        terms = zip(model.weights, model.laws, strict=True)
        own = sum(weight * prod(law[item][z] for item, z in pairs) for weight, law in terms)
        assert abs(own - value) <= max(tolerance, question.tolerance)


TARGETS: dict[str, Target] = {"plan": _plan, "distance": _distance, "sat": _sat, "match": _match}
