"""Each JSON format, with something hostile in each of its fields in turn."""

import json
import re
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files import SAMPLES, TWO_DRUGS
from tests.hardening.hostile import BILLION, HUGE, TRILLION, fields, nested, with_text
from verilmdp import CertificateError, InputError
from verilmdp.io.certificates.verdicts import check_any
from verilmdp.io.nesting import require_shallow_json
from verilmdp.model import limits

HISTORY = [{"state": "ill", "action": "new drug", "reward": 1}, {"state": "well"}]
# The sample, the name that it gets, the exit status of a refusal, and the command.
FORMATS = {
    "model": ("model-1.json", "x.json", 2, "solve x.json"),
    "moments": ("moments-1.json", "x.json", 2, "match x.json --contexts 2"),
    "policy": ("policy-1.json", "x.json", 2, "evaluate drugs.json x.json"),
    "history": ("history.json", "x.json", 2, "advise drugs.json policy-1.json --history x.json"),
    "results": ("sweep-1/results.json", "results.json", 2, "sweep sweep-1/spec.toml --out ."),
    "plan": ("plan-1-regret.json", "x.json", 1, "check model-1.json x.json"),
    "exact": ("plan-1-exact.json", "x.json", 1, "check model-1.json x.json"),
    "distance": ("distance-1.json", "x.json", 1, "check pair-1.json x.json --against pair-2.json"),
    "sat": ("sat-1.json", "x.json", 1, "check pigeons.cnf x.json"),
    "match": ("match-1.json", "x.json", 1, "check moments-1.json x.json"),
}


@pytest.fixture
def opened(tmp_path, saved, run):
    shutil.copytree(SAMPLES, tmp_path, dirs_exist_ok=True)
    shutil.copy(TWO_DRUGS, tmp_path / "drugs.json")
    saved(HISTORY, "history.json")

    def open_format(kind):
        sample, name, status, command = FORMATS[kind]

        def assert_refused(text, *words):
            saved(text, name)
            run(*command.split()).assert_refused(*words, status=status)

        return json.loads((tmp_path / sample).read_text()), name, assert_refused

    return open_format


def numbers(document):
    for path, value in fields(document):
        if not isinstance(value, bool) and re.fullmatch(r"-?[0-9][0-9./e-]*", str(value)):
            yield path, value


@pytest.mark.parametrize("kind", FORMATS)
def test_deep_nesting(opened, kind):
    document, name, assert_refused = opened(kind)
    *_, (path, _) = fields(document)
    # Just short of 1,000 levels a parser succeeds, and a message that shows the value does not.
    for deep in (nested(980), nested(10**5, '{"a":', "}")):
        assert_refused(with_text(document, path, deep), name, "line 1", "levels of nesting")


@pytest.mark.parametrize("kind", FORMATS)
def test_a_huge_exponent_in_each_number(opened, kind):
    document, name, assert_refused = opened(kind)
    found = list(numbers(document))
    # A certificate's parser refuses a bare one wherever it stands.
    bare = found[:1] if FORMATS[kind][2] == 1 or kind == "policy" else found
    for path, value in found:
        if isinstance(value, str) and kind != "results":
            assert_refused(with_text(document, path, f'"{HUGE}"'), name)
    for path, _ in bare:
        assert_refused(with_text(document, path, HUGE), name)
    assert found


@pytest.mark.parametrize("kind", ["model", "policy", "plan", "distance"])
def test_a_trillion_in_each_count_and_position(opened, kind):
    document, _, assert_refused = opened(kind)
    harmless = {"entry_share", "prior", "value"}
    paths = [path for path, value in numbers(document) if isinstance(value, int)]
    for path in paths:
        if not harmless.intersection(path):
            assert_refused(with_text(document, path, TRILLION))
    assert paths


@pytest.mark.parametrize("part", ["options", "beside"])
def test_the_options_in_a_certificate(opened, part):
    document, name, assert_refused = opened("plan")
    for options in ({"horizon": TRILLION}, {"discount": HUGE}, {"initial": {"s0": HUGE}}):
        assert_refused(document | {part: options}, name, part)


def test_a_short_certificate_for_a_long_horizon(opened):
    long = {"options": {"horizon": limits.HORIZON}, "beside": {}}
    document, _, assert_refused = opened("distance")
    assert_refused(document | {"models": [long, long]}, "too few nodes for 1,000,000 steps")
    document, _, assert_refused = opened("exact")
    criterion = document["criterion"] | long["options"]
    assert_refused(document | long | {"criterion": criterion}, "one link for each observation")


def test_a_billion_in_a_proof_about_a_formula(opened):
    document, name, assert_refused = opened("sat")
    assert_refused(document | {"drup": [f"{BILLION} 0"]}, "line 1 of the proof")
    assert_refused(document | {"drup": [f"{HUGE} 0"]}, name, "line 1 of the proof")
    assert_refused(document | {"drup": ["1 " * 10**5 + "x"]}, name, "line 1 of the proof")


@pytest.mark.parametrize("number", range(5))
def test_a_trillion_in_each_part_of_a_claim(opened, number):
    document, _, assert_refused = opened("match")
    document["claims"] = [document["claims"][number]]
    for path, value in numbers(document):
        if isinstance(value, int):
            assert_refused(with_text(document, path, TRILLION), "claim 1")


def test_a_deep_proof_tree(opened):
    document, _, assert_refused = opened("match")
    claim, depth = document["claims"][3], 20_000
    claim["question"]["grid"] = None
    claim["tree"] |= {
        "context": [0] + [-1, 0] * (depth - 1) + [-1, -1],
        "coordinate": [0] * depth,
        "cut": [1] * depth,
        "first_term": list(range(depth + 2)),
        "monomial": [0] * (depth + 1),
        "multiplier": [1.0] * (depth + 1),
    }
    assert_refused(document | {"claims": [claim]}, "claim 1", "may hold a model")


def test_short_proofs_that_would_take_long(opened):
    document, _, assert_refused = opened("match")
    claim = document["claims"][3]
    question, tree = claim["question"] | {"contexts": 1000}, claim["tree"]
    wide = {"first_term": [0, 1, 2, 5000], "monomial": [0] * 5000, "multiplier": [1.0] * 5000}
    square = {"sums": [], "squares": [[[], [[[1], "1"]] * 5000]]}
    sums = {"sums": [[[[], 0], f"1/{10**3000 + at}"] for at in range(300)], "squares": []}
    for proof in ({"tree": tree | wide}, {"combination": square}, {"combination": sums}):
        claims = [{"question": question, "derivations": [], **proof}]
        assert_refused(document | {"claims": claims}, "claim 1", "too large")


def test_a_time_limit_ends_a_sweep_that_would_not(opened, run, saved):
    document, _, _ = opened("match")
    moments = json.loads((SAMPLES / "moments-1.json").read_text())
    # Only the last letter has a moment, and no chances on the grid meet it.
    saved(moments | {"moments": [{"of": [["ache", "yes"]], "value": "1/7"}]}, "last.json")
    claim = document["claims"][2] | {"sweep": {"letters": [1, 3, 5, 7]}}
    claim["question"] |= {"grid": 200, "weight_grid": 2}
    saved(document | {"claims": [claim]}, "x.json")
    ended = run("check", "last.json", "x.json", "--time-limit", 0.1)
    ended.assert_refused("undecided", status=3)


def test_a_time_limit_ends_a_listing_in_a_bad_order(opened, run, saved):
    document, _, _ = opened("match")
    claim = document["claims"][4] | {"listing": {"letters": [0, 1, 2, 6, 4, 5, 3, 7], "models": []}}
    claim["question"]["contexts"] = 3
    saved(document | {"claims": [claim]}, "x.json")
    ended = run("check", "moments-1.json", "x.json", "--time-limit", 0.1)
    ended.assert_refused("undecided", status=3)


def test_a_listing_that_rules_nothing_out_holds_no_more_than_the_limit(saved, monkeypatch):
    document = json.loads((SAMPLES / "match-1.json").read_text())
    claim = document["claims"][4] | {"listing": {"letters": list(range(8)), "models": []}}
    claim["question"] |= {"grid": 1000, "tolerance": "11"}
    monkeypatch.setattr(limits, "TABLE_ENTRIES", 10**6)
    with pytest.raises(CertificateError, match="numbers that an enumeration holds"):
        check_any(SAMPLES / "moments-1.json", saved(document | {"claims": [claim]}))


@given(
    st.integers(limits.NESTING - 2, limits.NESTING + 2),
    st.lists(st.text('[]{}"\\a', max_size=80), max_size=4),
)
def test_brackets_in_text_are_no_levels(depth, labels):
    document = labels
    for _ in range(depth - 1):
        document = [*labels, document]
    content = json.dumps(document).encode()
    if depth <= limits.NESTING:
        require_shallow_json(content)
    else:
        with pytest.raises(InputError, match="33 levels of nesting"):
            require_shallow_json(content)
