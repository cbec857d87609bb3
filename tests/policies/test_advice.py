import random
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.files import TWO_DRUGS, two_drugs
from tests.oracle import Oracle
from tests.random_models import random_document
from verilmdp import InputError, advise, from_arrays, read_model, solve


def best(oracle, step, state, belief, actions=None):
    if step > oracle.horizon:
        return oracle.terminal(state, belief)
    results = (oracle.act(step, state, belief, a) for a in actions or oracle.actions(step, state))
    return max(
        earned + sum(best(oracle, step + 1, to, after) for (to, _), after in beliefs.items())
        for earned, beliefs in results
    )


@settings(max_examples=40)
@given(st.integers(0, 10**9), st.booleans())
def test_advice_agrees_with_brute_force(load, seed, obeys):
    document, rng = random_document(seed), random.Random(seed)
    oracle, model = Oracle(document), load(document)
    policy = solve(model, gap=0).policy
    state, belief = rng.choice(sorted(oracle.openings().items()))
    run, rows, left_at = policy.start(state), [], None
    for step in range(1, rng.randint(1, oracle.horizon + 1)):
        action = run.action if obeys else rng.choice(oracle.actions(step, state))
        left_at = left_at or (step if action != run.action else None)
        seen, belief = rng.choice(list(oracle.act(step, state, belief, action)[1].items()))
        rows.append({"state": state, "action": action, "reward": seen[1]})
        state = seen[0]
        if not left_at:
            run.observe(*seen)
    advice, step = advise(model, policy, [*rows, {"state": state}], gap=0), len(rows) + 1
    posterior = {m: belief.get(m, 0) / sum(belief.values()) for m in oracle.contexts}
    assert (advice.step, advice.state, advice.left_policy_at) == (step, state, left_at)
    assert advice.posterior == pytest.approx(posterior, abs=1e-12)
    if step > oracle.horizon:
        assert (advice.action, advice.action_values) == (None, {})
        return
    values = {a: best(oracle, step, state, posterior, [a]) for a in oracle.actions(step, state)}
    for bound in (0, 1):
        assert {a: own[bound] for a, own in advice.action_values.items()} == pytest.approx(values)
    assert values[advice.action] == pytest.approx(max(values.values()))
    assert advice.better_action is None
    if not left_at:
        assert advice.action == run.action
        assert advice.policy_value == pytest.approx(max(values.values()))


def doors(**options):
    pays = [[["1/3", 0]], [[0, "1/3"]]]
    return from_arrays([[[1]]], pays, [1], weights=[0.6, 0.4], rewards_observed=True, **options)


def test_an_endless_bandit_needs_no_next_state_and_takes_a_rounded_reward():
    model = doors(discount=0.5)
    rows = [{"state": 0, "action": 0, "reward": "0.333333333"}] * 5
    advice = advise(model, solve(model).policy, rows)
    assert (advice.step, advice.action, advice.posterior) == (6, "0", {"0": 1, "1": 0})
    assert advice.action_values["0"] == pytest.approx((2 / 3, 2 / 3))
    assert advice.action_values["1"] == pytest.approx((1 / 3, 1 / 3))


def test_a_long_history_does_not_underflow():
    model = read_model(TWO_DRUGS, horizon="inf", discount=0.5)
    rows = [{"state": "ill", "action": "new drug"}] * 400
    rows += [{"state": "well", "action": "new drug"}] * 812 + [{"state": "well"}]
    odds = Fraction(1, 2) * Fraction(5, 75) ** 399 * Fraction(95, 25) ** 813
    posterior = advise(model, solve(model).policy, rows).posterior
    assert posterior["responder"] == pytest.approx(odds / (1 + odds))


def test_a_mixture_keeps_to_the_policy_that_was_drawn():
    model = doors(horizon=2)
    policy = solve(model, objective="worst").policy
    assert {advise(model, policy, seed=seed).action for seed in range(12)} == {"0", "1"}
    for action in "01":
        advice = advise(model, policy, [{"state": 0, "action": action, "reward": "1/3"}])
        assert (advice.action, advice.left_policy_at) == (action, None)


def test_a_history_in_json(saved):
    model = read_model(TWO_DRUGS)
    rows = [{"state": "ill", "action": "new drug", "reward": 1}, {"state": "well", "action": None}]
    advice = advise(model, solve(model).policy, saved(rows, "h.json"))
    assert advice.posterior == pytest.approx({"responder": 95 / 145, "resistant": 50 / 145})
    with pytest.raises(InputError, match=r"h\.json: row 1: unknown key 'acton'; did you mean"):
        advise(model, solve(model).policy, saved([{"state": "ill", "acton": "rest"}], "h.json"))


def test_a_policy_made_for_other_models_is_told_from_the_best(load, caplog):
    sure = solve(load(two_drugs(transitions=[{"next": {"ill": 1}}], rewards=[]))).policy
    model = read_model(TWO_DRUGS)
    rows = [{"state": "ill", "action": "old drug"}]
    advice = advise(model, sure, [*rows, {"state": "ill"}])
    assert (advice.action, advice.better_action, caplog.text) == ("old drug", "new drug", "")
    unplanned = advise(model, sure, [*rows, {"state": "well"}])
    assert (unplanned.action, unplanned.left_policy_at) == ("new drug", 2)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("0,0,1/3\n0,0,0", "line 3, step 2: no context explains .* reward 0: .* such as '1'"),
        ("0,0,1/3\n0,1,0\n0,0,5", "line 4, step 3: no context explains action '0' .* reward 5$"),
        ("0,0,", "line 2, step 1: the history must give the reward"),
        ("0,,0\n0,0,0", "line 2, step 1: the action is empty"),
        ("0,0,0\n" * 4, "line 5, step 4: the history is longer than the horizon, 3"),
    ],
)
def test_what_cannot_be_is_named_at_its_step(saved, rows, message):
    model = doors(horizon=3)
    with pytest.raises(InputError, match=r"h\.csv: " + message):
        advise(model, solve(model).policy, saved("state,action,reward\n" + rows, "h.csv"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state\nwell", "line 2, step 1: no context explains starting in state 'well'"),
        ("state,action\nill,new drug", "step 1: the history must give the state that followed"),
        ("state,action\nill,new drag\nill,", "line 2: unknown action .* did you mean 'new drug'"),
        ("state,action\nill,rest\nill,", "step 1: action 'rest' in state 'ill' is not available"),
        ("state,action,next_state\nill,new drug,well\nill,,", "but line 3 has state 'ill'"),
        ("episode,state\n1,ill\n2,ill", "line 3: episode '2' follows '1'"),
        ("step,state,action\n1,ill,new drug\n3,ill,", "line 3: step 3 follows step 1"),
    ],
)
def test_refusals(load, saved, text, message):
    model = load(two_drugs(actions=["old drug", "new drug", "rest"]))
    with pytest.raises(InputError, match=message):
        advise(model, solve(model).policy, saved(text, "h.csv"))


def test_a_typed_history_may_end_in_a_short_row(saved):
    model = read_model(TWO_DRUGS)
    policy = solve(model).policy
    history = saved("state,action\nill,new drug\n# this year\nwell\n", "history.csv")
    posterior = advise(model, policy, history).posterior
    assert float(posterior["responder"]) == pytest.approx(0.95 / (0.95 + 2 * 0.25))
