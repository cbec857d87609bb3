import os

import pytest

from tests.files import CASES, OPTIMA, SAMPLES, TWO_DRUGS, two_drugs
from tests.oracle import Oracle
from verilmdp import (
    CertificateError,
    InputError,
    check_files,
    read_certificate,
    read_model,
    read_policy,
    solve,
    write_policy,
)


@pytest.mark.parametrize("name", OPTIMA)
def test_a_stored_certificate_proves_the_same_bounds(tmp_path, name):
    solution = solve(read_model(CASES / name), out=tmp_path / "plan.json")
    proved = check_files(CASES / name, tmp_path / "plan.json")
    assert (proved.lower, proved.upper) == (solution.lower, solution.upper)


def test_a_certificate_remembers_every_option(saved, tmp_path):
    file = saved(two_drugs(contexts={"responder": 1, "resistant": 2}))
    start = {"ill": 1, "well": 2}
    model = read_model(
        file, horizon="inf", discount="2/3", rewards="observed", initial=start, normalize=True
    )
    solution = solve(model, out=tmp_path / "plan.json")
    proved = check_files(file, tmp_path / "plan.json")
    assert (proved.criterion, proved.upper) == (model.criterion, solution.upper)


def test_a_saved_policy_acts_the_same(tmp_path):
    solution = solve(read_model(TWO_DRUGS), gap=0, out=tmp_path / "plan.json")
    write_policy(solution.policy, tmp_path / "policy.json")
    for name in ("plan.json", "policy.json"):
        assert (
            Oracle(two_drugs()).value_of(read_policy(tmp_path / name)) == OPTIMA["two-drugs.json"]
        )


def test_files_of_format_version_1_still_open():
    proved = check_files(SAMPLES / "model-1.json", SAMPLES / "plan-1.json")
    assert proved.lower <= OPTIMA["mixed-2.json"] <= proved.upper < proved.lower + 1e-11
    policy = read_policy(SAMPLES / "policy-1.json")
    assert Oracle(two_drugs()).value_of(policy) == OPTIMA["two-drugs.json"]


@pytest.mark.parametrize(("kind", "exact"), [("exact", OPTIMA["mixed-2.json"]), ("regret", None)])
def test_the_other_proofs_of_format_version_1_still_open(kind, exact):
    proved = check_files(SAMPLES / "model-1.json", SAMPLES / f"plan-1-{kind}.json")
    assert (proved.exact, proved.objective == "regret") == (exact, kind == "regret")


def test_a_damaged_certificate_fails_and_another_file_is_bad_input(saved):
    with pytest.raises(CertificateError, match="not valid JSON"):
        read_certificate(saved((SAMPLES / "plan-1.json").read_text()[:-100]))
    with pytest.raises(InputError, match="found 'verilmdp-model/1'"):
        read_certificate(TWO_DRUGS)


def test_a_failed_write_leaves_the_old_file_whole(saved, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    file = saved(earlier := (SAMPLES / "plan-1.json").read_text(), "plan.json")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(InputError, match="No space left"):
        solve(read_model(TWO_DRUGS), out=file)
    assert [(each.name, each.read_text()) for each in file.parent.iterdir()] == [
        ("plan.json", earlier)
    ]


def test_a_plan_never_replaces_its_model(saved):
    file = saved(two_drugs())
    with pytest.raises(InputError, match="an input was read from this file"):
        solve(read_model(file), out=file)
