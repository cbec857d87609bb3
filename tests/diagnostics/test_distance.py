import json
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import verilmdp as v
from tests.files import two_drugs
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp.diagnostics.equivalence import telling_trajectory


def largest_variation(first, second):
    def value(step, state, beliefs):
        if step > first.horizon:
            return abs(sum(beliefs[0].values()) - sum(beliefs[1].values())) / 2
        totals = []
        for action in first.actions(step, state):
            ours, theirs = (
                o.act(step, state, b, action)[1]
                for o, b in zip((first, second), beliefs, strict=True)
            )
            totals.append(
                sum(value(step + 1, y[0], (ours[y], theirs[y])) for y in {*ours, *theirs})
            )
        return max(totals)

    ours, theirs = first.openings(), second.openings()
    return sum(value(1, state, (ours[state], theirs[state])) for state in {*ours, *theirs})


@settings(max_examples=80)
@given(st.integers(0, 10**9), st.data())
def test_against_brute_force(load, seed, data):
    document, other = (random_document(seed) | {"discount": 1} for _ in range(2))
    rule = data.draw(
        st.sampled_from(other["transitions"] + other["initial"] + [{"next": other["contexts"]}])
    )
    law = rule.get("next") or rule["states"]
    law.update(zip(list(law), data.draw(st.permutations(list(law.values()))), strict=True))
    other["states"], other["actions"] = other["states"][::-1], other["actions"][::-1]
    truth = largest_variation(Oracle(document), Oracle(other))
    found = v.compare(load(document), load(other), exact=True)
    assert (found.equivalent, found.exact) == (truth == 0, truth)
    assert found.lower <= truth <= found.upper
    if found.witness:
        chances = []
        for oracle in (Oracle(document), Oracle(other)):
            state, belief = found.witness.start, oracle.openings()[found.witness.start]
            for step, (action, after, reward) in enumerate(found.witness.moves, 1):
                state, belief = after, oracle.act(step, state, belief, action)[1][after, reward]
            chances.append(sum(belief.values()))
        assert tuple(chances) == found.witness.chances
        assert chances[0] != chances[1]


@pytest.mark.parametrize("horizon", [4, 3000, "inf"])
def test_splitting_a_context_changes_nothing(load, horizon):
    rules = two_drugs()["transitions"]
    split = two_drugs(
        contexts={"resistant": "1/2", "responder": "1/3", "twin": "1/6"},
        transitions=[*rules, {**rules[2], "context": "twin"}],
    )
    found = v.compare(*(load(each, horizon=horizon, discount=0.5) for each in (two_drugs(), split)))
    assert (found.equivalent, found.lower, found.upper) == (True, 0, 0)


def test_a_difference_far_below_rounding_and_far_down_is_found():
    first, second = v.matching_pair(30, horizon=70)
    witness = telling_trajectory(first, second)
    assert len(witness.moves) == 59
    assert 0 < abs(witness.chances[0] - witness.chances[1]) < 1e-40


def test_the_last_state_counts_unless_left_out():
    lock, reference = v.decodable_lock(3), v.decodable_lock(3, reference=True)
    assert v.compare(lock, reference, last_state=False, exact=True).exact == Fraction(1, 3)
    assert v.compare(lock, reference, exact=True).exact > Fraction(1, 3)


def test_a_state_that_only_one_model_has(load):
    renamed = json.dumps(two_drugs()).replace('"well"', '"cured"')
    found = v.compare(load(two_drugs(), horizon=2), load(renamed, horizon=2), exact=True)
    assert found.exact == Fraction(3, 4)


def test_the_certificate_is_for_these_two_models(saved, tmp_path):
    first = saved(two_drugs(), "first.json")
    second = saved(two_drugs(contexts={"responder": 0.5, "resistant": 0.5}), "second.json")
    out = tmp_path / "distance.json"
    found = v.compare(*(v.read_model(file, horizon=3) for file in (first, second)), out=out)
    proved = v.check_any(first, out, against=second)
    assert (proved.lower, proved.upper, proved.criterion.horizon) == (found.lower, found.upper, 3)
    with pytest.raises(v.CertificateError):
        v.check_any(first, out, against=first)
    with pytest.raises(v.InputError, match="`against` is needed"):
        v.check_any(first, out)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 5}, "differ in horizon, 4 and 5"),
        ({"rewards_observed": True}, "differ in rewards"),
        (
            {"actions": ["old drug", "new drug", "wait"]},
            "only one of the models has the action 'wait'",
        ),
        (
            {"transitions": two_drugs()["transitions"][:1]},
            "action 'new drug' in state 'ill' is available in only one",
        ),
    ],
)
def test_refusals(load, changes, message):
    with pytest.raises(v.InputError, match=message):
        v.compare(load(two_drugs()), load(two_drugs(**changes)))


def test_contexts_that_both_models_have_cost_nothing():
    model = v.random_lmdp(60, 6, 2, 200)
    assert v.compare(model, model, time_limit=0).equivalent


def test_a_time_limit_never_reads_as_equivalent():
    with pytest.raises(v.UndecidedError, match="the time ran out"):
        v.compare(*v.matching_pair(5), time_limit=0)
