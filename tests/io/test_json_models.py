import json
from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.files import two_drugs
from tests.random_models import random_document
from verilmdp import InputError, read_model, solve, write_model


def meaning(model):
    steps = range(1, (model.criterion.horizon or 6) + 1)
    places = product(model.contexts, model.states, model.actions, steps)
    laws = {place: model.law(*place) for place in places}
    return model.criterion, model.weights, model.initial, model.terminal, laws


@given(st.integers(0, 10**9), st.booleans(), st.booleans())
def test_a_written_model_reads_back_the_same(load, tmp_path, seed, endless, extreme):
    model = load(random_document(seed, endless, extreme))
    write_model(model, tmp_path / "copy.json")
    assert meaning(read_model(tmp_path / "copy.json")) == meaning(model)


def with_transition(**rule):
    return two_drugs(transitions=[*two_drugs()["transitions"], rule])


def with_row(**row):
    return with_transition(context="resistant", state="ill", action="new drug", next=row)


ROW = r"transitions, rule 4 \(context 'resistant', state 'ill', action 'new drug'\)"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (with_row(well=0.7, ill=0.5), ROW + ": the probabilities sum to 1.2,"),
        (with_row(well=-0.5, ill=1.5), ROW + ", entry 'well': .*negative, found -0.5"),
        (with_row(well=float("nan")), ROW + ", entry 'well': .*found 'NaN'"),
        (with_row(wel=1), ROW + ".*unknown state 'wel'; did you mean 'well'"),
        (with_row(), ROW + ": the probabilities sum to 0"),
        (two_drugs(initial=[{"states": {"ill": 0}}]), "initial, rule 1: .* sum to 0"),
        (two_drugs(initial=[]), "no rule covers context 'responder'"),
        (two_drugs(horizon="inf", discount=0.9999999), "with no horizon"),
        (two_drugs(horizon=0), "horizon: expected an integer from 1"),
        (two_drugs(horizon=10**12), "too large: 1,000,000,000,000 steps"),
        (two_drugs(contexts={"responder": 1, "resistant": 1}), "contexts: .* sum to 2"),
        (two_drugs(reward=[]), "unknown key 'reward'; did you mean 'rewards'"),
        (two_drugs(rewards=[{"too": "well", "value": 1}]), "rewards, rule 1: unknown key 'too'"),
        (two_drugs(rewards=[{"to": "well"}]), "the key 'value' is missing"),
        (two_drugs(rewards=[{"step": 5, "value": 1}]), "step 5 is past the horizon"),
        (two_drugs(rewards=[{"step": 0, "value": 1}]), "count from 1, found 0"),
        (two_drugs(rewards=[{"value": 1}, {"value": 2}]), "rule 2: .*same selectors as rule 1"),
        (two_drugs(rewards=[{"context": "resistant", "value": 1}]), "rewards differ between"),
        (two_drugs(rewards_observed="yes"), "expected true or false"),
        (two_drugs(format="verilmdp-model/9"), "found 'verilmdp-model/9'"),
        (two_drugs(states=["ill", "well", "ill"]), "'ill' is listed twice"),
        (
            two_drugs(transitions=two_drugs()["transitions"][:2]),
            "action 'new drug' in state 'ill' has a rule for context 'responder' but none for",
        ),
        (json.dumps(two_drugs())[:-1] + ', "rewards": []}', "the key 'rewards' appears twice"),
        ('{\n"format": }', "line 2, column 11: not valid JSON"),
        ("[" * 100_000, "line 1: too large: 33 levels of nesting"),
        (two_drugs(actions=["\ud800"]), "actions: a label has the broken character"),
        ("[]", "expected an object"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_refusals_name_the_file_the_place_and_the_value(load, document, message):
    with pytest.raises(InputError, match=r"model\.json: .*" + message):
        load(document)


@given(st.data(), st.sampled_from([None, True, "x", -1, 1e300, [], {}, [[]], [{}], {"a": {}}]))
def test_junk_anywhere_is_refused_or_solved(load, data, junk):
    holder = document = random_document(3)
    key = data.draw(st.sampled_from(list(document)))
    while isinstance(holder[key], dict | list) and holder[key] and data.draw(st.booleans()):
        holder = holder[key]
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else [0]))
    holder[key] = junk
    try:
        model = load(document)
    except InputError:
        return
    if model.criterion.is_undiscounted_total:
        with pytest.raises(InputError, match="the total is infinite"):
            solve(model)
    else:
        assert solve(model).status != "limit"


def test_numbers_as_labels_are_names_and_never_positions(load):
    text = json.dumps(two_drugs()).replace('"ill"', '"1"').replace('"well"', '"0"')
    text = text.replace('["1", "0"]', "[1, 0]").replace('"to": "0"', '"to": 0')
    assert solve(load(text), gap=0).lower == pytest.approx(1120861 / 480000)


def test_a_missing_action_is_unavailable_and_not_free(load):
    model = load(
        two_drugs(
            transitions=[{"action": "old drug", "next": {"ill": 1}}],
            rewards=[{"action": "old drug", "value": -1}],
        )
    )
    assert model.law("responder", "ill", "new drug") is None
    assert solve(model).upper == pytest.approx(-4)


def test_general_rules_may_be_incomplete_where_each_step_completes_them(load):
    general, resistant = two_drugs()["transitions"][:2], two_drugs()["transitions"][2]
    rules = general + [{**resistant, "step": step} for step in range(1, 5)]
    assert meaning(load(two_drugs(transitions=rules))) == meaning(load(two_drugs()))


@pytest.mark.parametrize(
    ("well", "normalize", "notices"), [(0.5 + 1e-12, False, 0), (0.50005, False, 1), (1.5, True, 1)]
)
def test_sums_near_one_are_repaired_with_one_notice(load, caplog, well, normalize, notices):
    rules = [{"action": a, "next": {"well": well, "ill": 0.5}} for a in two_drugs()["actions"]]
    model = load(two_drugs(transitions=rules), normalize=normalize)
    (_, _, ill), _ = model.law("responder", "ill", "old drug").outcomes()
    assert ill == Fraction(1, 2) / (Fraction(1, 2) + Fraction(str(well)))
    assert len(caplog.records) == notices


@pytest.mark.parametrize(
    ("changes", "notice"),
    [
        (
            {"transitions": [{"next": {"ill": 1}}]},
            "rewards, rule 1 never applies: it matches no possible transition",
        ),
        (
            {"horizon": "inf", "discount": 0.5, "terminal": [{"value": 1}]},
            "terminal rewards are never paid",
        ),
    ],
)
def test_no_reward_is_dropped_in_silence(load, caplog, changes, notice):
    load(two_drugs(**changes))
    assert notice in caplog.text


def test_options_replace_the_files_settings(load, saved):
    start = saved("state,probability\nwell,1\n", "start.csv")
    for initial in (start, {"well": 1}):
        model = load(
            two_drugs(), horizon="inf", discount="1/2", rewards="Observed", initial=initial
        )
        assert model.criterion.as_json() == {
            "horizon": "inf",
            "discount": "1/2",
            "rewards": "observed",
        }
        assert model.initial == ({1: 1}, {1: 1})
