"""Forged exact, worst-case and regret certificates are refused, or what they prove is true."""

import copy
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import OPTIMA, TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from tests.tampering import SEEDS, change
from verilmdp import CertificateError, check, from_arrays, read_certificate, read_model, solve
from verilmdp.model.certificate import Expansion

KINDS = {
    "mean": {"method": "exact"},
    "worst": {"objective": "worst"},
    "regret": {"objective": "regret"},
}


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("plans"), {}
    for seed in SEEDS:
        (folder / "model.json").write_text(json.dumps(random_document(seed)))
        model, plans, truths = read_model(folder / "model.json"), {}, {}
        for objective, options in KINDS.items():
            solution = solve(model, gap=0, out=folder / "plan.json", **options)
            plan = json.loads((folder / "plan.json").read_text())
            plans[objective] = plan | {"lower": -1e300, "upper": 1e300}
            truths[objective] = solution.lower, solution.upper
        made[seed] = model, plans, truths, Oracle(random_document(seed)).optimum()
    return made


@settings(max_examples=800)
@given(st.data(), st.sampled_from(SEEDS), st.sampled_from(list(KINDS)), st.booleans())
def test_random_changes(originals, saved, data, seed, kind, is_relabelled):
    model, plans, truths, optimum = originals[seed]
    plan = copy.deepcopy(plans[kind])
    if is_relabelled:
        plan["objective"] = data.draw(st.sampled_from(list(KINDS)))
    own = [*(plan["exact"] or {}).values(), plan["prior"] or [], plan["policy"]["entry_share"]]
    change(data, plan, own if data.draw(st.booleans()) else None)
    try:
        proved = check(model, read_certificate(saved(plan, "plan.json")))
    except CertificateError:
        return
    least, most = truths[proved.objective]
    assert proved.lower <= most
    assert proved.upper >= least
    assert proved.exact in (None, optimum)


@pytest.fixture(scope="module")
def model():
    return read_model(TWO_DRUGS)


@pytest.fixture(scope="module")
def exact(model):
    return replace(solve(model, method="exact").certificate, lower=-np.inf, upper=np.inf)


def test_an_exact_proof_that_expands_nothing_gives_only_bounds(model, exact):
    proved = check(model, replace(exact, exact=Expansion(np.array([-1]), np.zeros(0, np.int64))))
    assert proved.exact is None
    assert proved.lower <= OPTIMA["two-drugs.json"] < proved.upper - 0.1


def test_a_worse_policy_is_not_called_exact(model, exact):
    markov = solve(model, policies="markov").certificate
    proved = check(model, replace(exact, policy=markov.policy, values=markov.values))
    assert proved.exact is None
    assert proved.lower == pytest.approx(float(Fraction(1066981, 480000)))


def test_entries_cannot_be_swapped_between_start_states():
    # Swapped, the node of the state that pays would be credited to the likelier start.
    model = from_arrays(np.eye(2)[:, None], [[0], [1]], [0.9, 0.1], horizon=1)
    plan = solve(model, method="exact").certificate
    assert check(model, plan).exact == Fraction(1, 10)
    swapped = replace(plan.policy, entry=plan.policy.entry[::-1].copy())
    with pytest.raises(CertificateError, match="out of the states' order"):
        check(model, replace(plan, policy=swapped))


def test_forged_exact_proofs(model, exact):
    short = Expansion(np.array([-1]), np.array([0]))
    with pytest.raises(CertificateError, match="too few beliefs at step 2"):
        check(model, replace(exact, exact=short))
    elsewhere = Expansion(np.array([exact.points.cell.argmax()]), np.zeros(0, np.int64))
    with pytest.raises(CertificateError, match="point of another cell"):
        check(model, replace(exact, exact=elsewhere))
    twice = replace(exact.policy, entry=np.array([0, 0]), entry_share=np.array([1, 1]))
    with pytest.raises(CertificateError, match="uses no chance"):
        check(model, replace(exact, policy=twice))


@pytest.mark.parametrize(
    ("prior", "reason"),
    [
        (None, "needs a prior"),
        ([0, 0], "needs a prior"),
        ([2, -1], "out of range"),
        ([1], "expected 2"),
    ],
)
def test_forged_priors(model, prior, reason):
    plan = solve(model, objective="worst").certificate
    with pytest.raises(CertificateError, match=reason):
        check(model, replace(plan, prior=prior and np.array(prior)))


def test_inflated_ceilings_do_not_inflate_the_least_regret(model):
    solution = solve(model, objective="regret", gap=0)
    plan = replace(solution.certificate, lower=-np.inf, upper=np.inf)
    higher = plan.ceilings.value + 4 - plan.ceilings.layer
    points = replace(plan.points, regret=plan.points.regret + 0.999)
    plan = replace(plan, ceilings=replace(plan.ceilings, value=higher), points=points)
    assert check(model, plan).lower <= solution.upper
