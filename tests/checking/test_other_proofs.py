"""Forged exact, worst-case and regret certificates are refused, or what they prove is true."""

import copy
import json
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import TWO_DRUGS
from tests.oracle import Oracle
from tests.random_models import random_document
from tests.tampering import SEEDS, change
from verilmdp import CertificateError, check, read_certificate, read_model, solve
from verilmdp.conventions.rounding import down, up
from verilmdp.model.indexing import sums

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


def test_a_worse_policy_is_not_called_exact(model, exact):
    markov = solve(model, policies="markov").certificate
    proved = check(model, replace(exact, policy=markov.policy, values=markov.values))
    assert proved.exact is None
    assert proved.lower == pytest.approx(float(Fraction(1066981, 480000)))


def test_inflated_ceilings_do_not_inflate_the_least_regret(model):
    solution = solve(model, objective="regret", gap=0)
    plan = replace(solution.certificate, lower=-np.inf, upper=np.inf)
    higher = plan.ceilings.value + 4 - plan.ceilings.layer
    points = replace(plan.points, regret=plan.points.regret + 0.999)
    plan = replace(plan, ceilings=replace(plan.ceilings, value=higher), points=points)
    assert check(model, plan).lower <= solution.upper


@given(st.lists(st.tuples(st.fractions(0, 1), st.floats(-1e120, 1e120)), min_size=1, max_size=30))
def test_rounding_outward_encloses_the_exact_sum(terms):
    share, group = (len(terms) + 8) * 2.0**-52, np.zeros(len(terms), np.int64)
    chances, values = np.array([[float(p), v] for p, v in terms]).T
    low, high = (
        move(np.zeros(1), share) + sums(group, chances * move(values, share), 1)
        for move in (down, up)
    )
    assert low.item() <= sum(p * Fraction(v) for p, v in terms) <= high.item()
