"""Users' own folders, and every way in which one can be wrong."""

import gzip
import json
import shutil
import signal
from fractions import Fraction

import certify_instances
import pytest
from typer.testing import CliRunner

import verilmdp
from tests.files import OPTIMA, SAMPLES, TWO_DRUGS, two_drugs
from verilmdp.testing import routes
from verilmdp.testing.instance import Span

OPTIMUM = OPTIMA["two-drugs.json"]


def run(*arguments):
    result = CliRunner().invoke(
        certify_instances.app, list(map(str, arguments)), catch_exceptions=False
    )
    return result.exit_code, result.stdout


@pytest.fixture
def indexed(saved, tmp_path):
    def index(entry, name="own"):
        shutil.copy(TWO_DRUGS, tmp_path / "model.json")
        ignored = {"format": "verilmdp-catalogue/1", "ignore": ["*.json"]}
        saved({**ignored, "instances": {name: {"file": "model.json", **entry}}}, "catalogue.json")
        return tmp_path

    return index


def test_a_folder_with_nothing_stored_is_derived_recorded_and_checked(saved, tmp_path, caplog):
    verilmdp.convert(saved(two_drugs()), tmp_path / "model.csv")
    (tmp_path / "deep").mkdir()
    (tmp_path / "deep" / "Clash.CNF.gz").write_bytes(gzip.compress(b"p cnf 1 2\n1 0\n-1 0\n"))
    verilmdp.write_moments(verilmdp.Moments.of([([("x", 1)], "1/3")]), tmp_path / "coin.json")
    saved("episode,state,action\n1,ill,old drug\n", "log.csv")
    before = set(tmp_path.rglob("*"))
    expected = {
        "coin": "found",
        "deep/Clash": "1/2",
        "model.csv": str(OPTIMUM),
        "model.json": str(OPTIMUM),
    }

    status, text = run(tmp_path, "--json")
    assert {row["name"]: row["answer"] for row in json.loads(text)["instances"]} == expected
    assert (status, set(tmp_path.rglob("*"))) == (0, before)
    assert "not taken for instances: log.csv" in caplog.text

    assert run(tmp_path, "--record")[0] == 0
    status, text = run(tmp_path, "--json")
    for row in json.loads(text)["instances"]:
        assert row["stored"] == {"catalogue.json": expected.pop(row["name"])}
        assert row["certificate"] == "valid"
    assert (status, expected) == (0, {})


def test_options_are_recorded_and_bind_only_new_files(saved, tmp_path):
    saved(two_drugs())
    start = saved("state,probability\nwell,1\n", "start.csv")
    assert run(tmp_path, "--horizon", 1, "--initial", start, "--record")[0] == 0
    (result,) = verilmdp.certify_instances(tmp_path, options={"horizon": 3})
    assert (result.outcome, result.proved.exact) == ("agree", Fraction(1, 2))


def test_whatever_is_recorded_can_be_read_again(saved, tmp_path):
    rules = {"transitions": [{"next": {"well": 1}}], "actions": ["wait"]}
    saved(two_drugs(horizon=120, discount="0.999999", **rules), "run 12:30.json")
    verilmdp.certify_instances(tmp_path, record=True)
    (result,) = verilmdp.certify_instances(tmp_path)
    assert (result.outcome, result.instance.name) == ("agree", "run 12:30")
    assert result.proved.exact == (1 - Fraction("0.999999") ** 120) * 10**6
    assert result.instance.answer.lower < result.proved.exact < result.instance.answer.upper


def test_recording_keeps_what_a_user_wrote(indexed):
    folder = indexed({"about": "mine", "answer": [2, 3], "solver": "by eye"})
    verilmdp.certify_instances(folder, record=True)
    (instance,) = verilmdp.read_catalogue(folder)
    assert (instance.about, instance.answer, instance.solver) == ("mine", (2, 3), "by eye")
    assert instance.certificate.is_file()


@pytest.mark.parametrize("answer", [str(OPTIMUM + Fraction(1, 10**30)), ["2.3352", "3"]])
def test_a_wrong_answer_is_a_difference_and_is_never_overwritten(indexed, answer):
    folder = indexed({"answer": answer})
    before = (folder / "catalogue.json").read_text()
    status, text = run(folder, "--record")
    assert status == 1
    assert f"but the enumeration route says {OPTIMUM}" in text
    assert (folder / "catalogue.json").read_text() == before


@pytest.mark.parametrize("name", ["answers.tsv", "Answers.CSV"])
@pytest.mark.parametrize(("optimum", "status"), [(OPTIMUM, 0), ("7/3", 1)])
def test_a_table_of_answers_counts_as_well(indexed, saved, name, optimum, status):
    saved(f"Our answers\r\n\r\nFile;Optimum\r\nmodel.json;{optimum}\r\n", name)
    assert run(indexed({"answer": str(OPTIMUM)}))[0] == status


def test_a_table_may_not_name_a_missing_file(indexed, saved):
    saved("file\toptimum\ngone.json\t1\n", "answers.tsv")
    with pytest.raises(verilmdp.InputError, match=r"answers\.tsv: line 2: there is no file"):
        run(indexed({}))


@pytest.mark.parametrize("fault", ["missing", "cut", "horizon", "objective", "model"])
def test_a_certificate_that_proves_something_else_is_a_difference(indexed, load, fault):
    folder = indexed({"certificate": "plan.txt"})
    changes = {"horizon": {"horizon": 3}, "model": {"rewards": [{"to": "well", "value": 2}]}}
    model = load(two_drugs(**changes.get(fault, {})))
    shutil.copy(TWO_DRUGS, folder / "model.json")
    if fault != "missing":
        objective = "worst" if fault == "objective" else "mean"
        verilmdp.solve(model, objective=objective, out=folder / "plan.txt")
    if fault == "cut":
        (folder / "plan.txt").write_text((folder / "plan.txt").read_text()[:500])
    status, text = run(folder)
    assert status == 1
    assert "the certificate fails" in text


@pytest.mark.parametrize(
    ("name", "changes", "holds"),
    [
        ("quarters-in-thirds", {"grid": 1}, True),
        ("quarters-in-thirds", {"grid": 4}, False),
        ("survey-as-one", {"grid": 2}, True),
        ("survey-as-one", {"contexts": 2}, False),
        ("survey-as-one", {"tolerance": "1/10"}, False),
        ("quarters", {"grid": 8}, True),
        ("quarters", {"contexts": 1}, False),
    ],
)
def test_a_claim_on_moments_must_answer_the_question_asked(name, changes, holds):
    given = verilmdp.catalogue_instance(f"matching/{name}")
    asked = verilmdp.Instance(name, "moments", given.path, {**given.options, **changes})
    if holds:
        assert routes.proved_by(asked, given.certificate) == given.answer
    else:
        with pytest.raises(verilmdp.CertificateError):
            routes.proved_by(asked, given.certificate)


def test_a_route_that_errs_is_caught_with_nothing_stored(indexed, monkeypatch):
    monkeypatch.setattr(routes, "best_value", lambda *_: OPTIMUM + Fraction(1, 10**20))
    folder = indexed({})
    assert run(folder, "--record")[0] == 1
    assert verilmdp.read_catalogue(folder)[0].answer is None


def test_one_route_is_not_enough(indexed):
    status, text = run(indexed({"options": {"horizon": "inf", "discount": 0.5}}), "--gap", 1e-12)
    assert status == 3
    assert "grid: only" in text


def test_ctrl_c_ends_the_run(indexed, monkeypatch, request):
    # A job in the background starts with Ctrl-C ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    monkeypatch.setattr(routes, "best_value", lambda *_: signal.raise_signal(signal.SIGINT) or 0)
    with pytest.raises(KeyboardInterrupt):
        verilmdp.certify_instances(indexed({}))


def test_a_broken_file_is_a_row_and_the_rest_still_run(saved, tmp_path):
    saved(json.dumps(two_drugs())[:100], "broken.json")
    saved(two_drugs())
    status, text = run(tmp_path)
    assert status == 2
    assert "broken.json: line 1" in text
    assert "2 instances: 1 agree, 1 bad-input" in text


@pytest.mark.parametrize(
    ("entry", "name", "message"),
    [
        ({"anwser": 1}, "own", "did you mean 'answer'"),
        ({"answer": [2, 1]}, "own", r"answer: expected a number or \[lower, upper\]"),
        ({"answer": "high"}, "own", "instance 'own': answer"),
        ({"options": {"grid": 2}}, "own", "options: unknown key 'grid'"),
        ({"file": "gone.json"}, "own", r"gone\.json: cannot read it"),
        ({}, "../own", "inside the folder"),
    ],
)
def test_a_bad_index_is_refused_with_its_place(indexed, entry, name, message):
    with pytest.raises(verilmdp.InputError, match=message):
        verilmdp.read_catalogue(indexed(entry, name))


def test_an_empty_choice_is_refused(tmp_path):
    for arguments in ({"folder": tmp_path}, {"only": "nothing/*"}):
        with pytest.raises(verilmdp.InputError, match="there is no instance"):
            verilmdp.read_catalogue(**arguments)


def test_the_stored_sample_opens(tmp_path):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(SAMPLES / "catalogue-1.json", tmp_path / "catalogue.json")
    results = verilmdp.certify_instances(tmp_path, ignore=["*"])
    assert [result.outcome for result in results] == ["agree"] * 3
    assert results[0].instance.answer == Span.of(-100, 100.5)
    assert results[0].instance.model.criterion.discount == Fraction(1, 2)
