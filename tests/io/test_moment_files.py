import json
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import SAMPLES
from tests.moment_oracle import small_problems
from verilmdp import CertificateError, InputError, check_any, read_moments, write_moments

MOMENTS, PROOFS = SAMPLES / "moments-1.json", SAMPLES / "match-1.json"
X, Y = ["x", "1"], ["y", "0"]


def document(*moments, **changes):
    return {"format": "verilmdp-moments/1", "outcomes": ["0", "1"], "moments": moments, **changes}


@settings(max_examples=20)
@given(small_problems())
def test_round_trip(tmp_path, problem):
    write_moments(problem[0], tmp_path / "m.json")
    again = read_moments(tmp_path / "m.json")
    assert (list(again), again.items) == (list(problem[0]), problem[0].items)


def test_order_spelling_and_repeated_entries_do_not_matter(saved):
    entries = [
        {"of": [X, Y], "value": 0.1, "tolerance": "1/50"},
        {"of": [["y", 0], ["x", 1]], "value": "1/10", "tolerance": 0.01},
        {"of": [], "value": 1},
    ]
    moments = read_moments(saved("\ufeff" + json.dumps(document(*entries, outcomes=[0, 1]))))
    assert list(moments) == [([("x", "1"), ("y", "0")], Fraction(1, 10), Fraction(1, 100))]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"of": [Y], "value": 1.5}, "the value must be from 0 to 1, found '1.5'"),
        ({"of": [Y], "value": "-1/3"}, "the value must be from 0 to 1"),
        ({"of": [Y], "value": None}, "value: expected a number"),
        ({"of": [Y], "value": "1e999999999"}, "value: the exponent"),
        ({"of": [Y], "value": 0, "tolerance": -0.1}, "a tolerance cannot be negative"),
        ({"of": [Y, X], "value": 0.3}, "two values for one moment: 0.3 here, and 0.25 in moment 1"),
        ({"of": [["x", "2"]], "value": 0}, "unknown outcome '2'"),
        ({"of": ["x"], "value": 0}, "expected a pair"),
        ({"of": [X], "valeu": 0}, "unknown key 'valeu'; did you mean 'value'"),
        ({"of": [], "value": 0.5}, "a moment of no pairs"),
        ({"of": [X] * 1001, "value": 0}, "too large"),
    ],
)
def test_a_bad_moment_is_refused_with_its_place(saved, entry, message):
    with pytest.raises(InputError, match=rf"^[^:]*model.json: moment 2: {message}"):
        read_moments(saved(document({"of": [X, Y], "value": "1/4"}, entry)))


def test_the_sample_of_every_kind_of_claim_still_holds():
    claims = check_any(MOMENTS, PROOFS).claims
    kinds = {type(getattr(claim.evidence, "argument", claim.evidence)).__name__ for claim in claims}
    assert kinds == {"Mixture", "Listing", "Minor", "Enumeration", "Tree"}
    (claim,) = check_any(SAMPLES / "moments-1-broken.json", SAMPLES / "match-1-broken.json").claims
    assert str(claim) == "no real model with any number of contexts fits"


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 5)):
            yield from places(value[key], (*path, key))


JUNK = st.sampled_from([None, -1, 2**62, 1.5, "x", "1/0", [], [[]], {}, True, [0, 0]])


@settings(max_examples=150)
@given(st.sampled_from(list(places(json.loads(PROOFS.read_text())))[4:]), JUNK)
def test_a_damaged_certificate_fails_cleanly_or_proves_only_true_claims(saved, path, junk):
    owner = damaged = json.loads(PROOFS.read_text())
    for key in path[:-1]:
        owner = owner[key]
    owner[path[-1]] = junk
    try:
        claims = check_any(MOMENTS, saved(damaged)).claims
    except CertificateError:
        return
    for claim in claims:
        contexts, grid = claim.question.contexts or 9, claim.question.grid or 10
        assert (claim.status == "found") == (contexts > 1 and grid % 10 == 0)
