"""A changed certificate is refused, or what it proves is still true."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracle import Oracle
from tests.random_models import random_document
from tests.tampering import SEEDS, change
from verilmdp import (
    CertificateError,
    InputError,
    check,
    read_certificate,
    read_model,
    solve,
    write_certificate,
)


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("plans"), {}
    for seed in SEEDS:
        for endless in (False, True):
            document = random_document(seed, endless)
            (folder / "model.json").write_text(json.dumps(document))
            model = read_model(folder / "model.json")
            write_certificate(solve(model, gap=0.02 * endless).certificate, folder / "plan.json")
            plan = json.loads((folder / "plan.json").read_text())
            # With no stated bounds to fall short of, a false proof would show.
            plan.update(lower=-1e300, upper=1e300)
            if endless:
                tight = solve(model, gap=1e-4)
                made[seed, endless] = model, plan, None, (tight.lower, tight.upper)
            else:
                oracle = Oracle(document)
                made[seed, endless] = model, plan, oracle, (oracle.optimum(),) * 2
    return made


@settings(max_examples=1500)
@given(st.data(), st.sampled_from(SEEDS), st.booleans(), st.integers(1, 3))
def test_random_changes(originals, saved, data, seed, endless, changes):
    model, original, oracle, (least, most) = originals[seed, endless]
    plan = copy.deepcopy(original)
    for _ in range(changes):
        change(data, plan)
    try:
        certificate = read_certificate(saved(plan, "plan.json"))
        proved = check(model, certificate)
    except CertificateError:
        return
    assert proved.lower <= most
    assert proved.upper >= least
    assert endless or proved.lower <= oracle.value_of(certificate.policy)


@settings(max_examples=300)
@given(st.data(), st.sampled_from(SEEDS))
def test_a_changed_model(originals, load, saved, data, seed):
    document = random_document(seed)
    section = data.draw(st.sampled_from(["rewards", "transitions", "initial"]))
    rule = data.draw(st.sampled_from(document[section] or [{}]))
    if section == "rewards":
        rule["value"] = data.draw(st.sampled_from(["-3", "0", "1", "2.5"]))
    else:
        law = rule["next" if section == "transitions" else "states"]
        law.update(zip(list(law), data.draw(st.permutations(list(law.values()))), strict=True))
    certificate = read_certificate(saved(originals[seed, False][1], "plan.json"))
    try:
        proved = check(load(document), certificate)
    except CertificateError:
        return
    oracle = Oracle(document)
    assert proved.lower <= oracle.value_of(certificate.policy) <= oracle.optimum() <= proved.upper


@settings(max_examples=300)
@given(st.data(), st.sampled_from([None, True, "1", 1.5, [], {}, [[1]], [None], {"a": 1}, 10**30]))
def test_any_part_of_the_wrong_type_gets_a_clean_refusal(originals, saved, data, junk):
    model, original, _, (optimum, _) = originals[SEEDS[0], False]
    plan = copy.deepcopy(original)
    holder, key = plan, data.draw(st.sampled_from(list(plan)))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else [0]))
    holder[key] = junk
    try:
        proved = check(model, read_certificate(saved(plan, "plan.json")))
    except CertificateError, InputError:
        return
    assert proved.lower <= optimum <= proved.upper
