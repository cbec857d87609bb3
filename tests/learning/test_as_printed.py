"""The learners as their papers print them, each behind a wrapper that hides the model."""

import json
import math
from dataclasses import replace
from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from typer.testing import CliRunner

import verilmdp
from benchmarks.inputs.reward_mixing_kinds import corridor
from tests.files import TWO_DRUGS
from tests.own_environments import Opaque, OpaqueCopies
from verilmdp import (
    Agent,
    InputError,
    evaluate,
    from_arrays,
    judge,
    learn_em2,
    learn_omle,
    parity_model,
    random_reward_mixing,
    threshold_lock,
)
from verilmdp.cli.app import app
from verilmdp.learning.em2 import choosing
from verilmdp.learning.omle.theorems import tabular_log_cover
from verilmdp.simulation.actors import uniform
from verilmdp.simulation.playing import Player


def worth(model, learned):
    """The wrapper names states and actions by their positions."""
    return evaluate(
        model, replace(learned.policy, states=model.states, actions=model.actions)
    ).value


def answer(*words):
    result = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)


@pytest.fixture
def _no_likelihood(monkeypatch):
    monkeypatch.delattr(choosing, "fit_reward_mixture")


@pytest.mark.parametrize("bits", [2, 3, 5])
def test_parity_has_fair_coins_below_its_degree(bits):
    model = parity_model(bits)
    assert verilmdp.solve(model, method="exact").exact == Fraction(bits + 1, 2)
    for pairs, value, _ in verilmdp.exact_moments(model, bits - 1, repeats=False):
        if len({item.split("/")[0] for item, _ in pairs}) == len(pairs):
            assert value == Fraction(1, 2 ** len(pairs))


@pytest.mark.usefixtures("_no_likelihood")
@pytest.mark.parametrize(("degree", "value"), [(1, 1.5), (2, 1.5), (3, 2)])
@pytest.mark.parametrize("how", [{"estimator": "moments"}, {"preset": "paper"}])
def test_moments_alone_need_the_degree(degree, value, how):
    model = parity_model(3)
    world = Opaque(model) if "preset" in how else OpaqueCopies(model)
    learned = learn_em2(world, 4, 3000, degree=degree, horizon=3, test_episodes=2, **how)
    assert worth(model, learned) == pytest.approx(value)
    assert learned.details.estimator == "moments"
    assert bool(learned.details.departures) == ("preset" not in how)


@pytest.mark.parametrize("estimator", ["moments", "likelihood"])
def test_both_estimators_win_the_gain_from_adapting(estimator):
    model = random_reward_mixing(3, 2, 2, 6, seed=302)
    learned = learn_em2(OpaqueCopies(model), 3, 20_000, estimator=estimator, horizon=6)
    assert judge(model, learned.policy).share_won > 0.9


def test_the_printed_box_is_the_root_of_iota_over_the_count():
    model = from_arrays([[[1]]], [[[0.5, 0.5]]], [1], reward_values=[0, 1], horizon=1)
    learned = learn_em2(model, 1, 400, preset="paper", iotas=(2, 1, 1), rewards_observed=True)
    first = next(iter(learned.details.match.moments))
    # The first episodes commit nothing, as every choice is still worth the cap.
    assert 390 <= 2 / first.tolerance**2 <= 400


def test_a_preset_refuses_what_contradicts_it():
    with pytest.raises(InputError, match="means `estimator='moments'`"):
        learn_em2(parity_model(2), 2, 10, preset="paper", estimator="likelihood")
    with pytest.raises(InputError, match="means `output='mixture'`"):
        learn_omle(TWO_DRUGS, 2, episodes=10, preset="paper", output="best")
    with pytest.raises(InputError, match="unknown `preset`"):
        learn_omle(TWO_DRUGS, 2, episodes=10, preset="book")


def test_serial_play_draws_the_models_distribution():
    class First:
        def act(self, layer, state, offered):
            return layer % 2

        def end(self, steps, state):
            return True

    model = verilmdp.read_model(TWO_DRUGS)
    serial = Player(model, for_learner=True).play_serially(First(), 20_000)
    batched = Player(model).play(lambda turn: np.full(len(turn.state), turn.layer % 2), 20_000)
    assert serial.returns().mean() == pytest.approx(batched.returns().mean(), abs=0.05)
    assert serial.rewards == batched.rewards


def test_omle_as_printed_over_candidates():
    locks = {f"{a}{b}": threshold_lock(4, 5, key=[a, b]) for a in (0, 1) for b in (0, 1)}
    learned = learn_omle(locks["11"], candidates=locks, episodes=400, preset="paper")
    details = learned.details
    assert details.beta == pytest.approx(2 * math.log(4) + 2 * math.log(20) + 2)
    assert details.max_decoding_error == pytest.approx(2 * details.beta / 400)
    assert (details.departures, details.output, details.confidence_set) == ([], "mixture", ("11",))
    assert (
        verilmdp.decoding_error(locks["11"], details.window, details.best).most
        <= details.max_decoding_error
    )
    assert learned.truth.value == pytest.approx(evaluate(locks["11"], details.mixture).value)


def test_omle_says_where_it_departs():
    usual, printed = (
        answer("learn", "omle", TWO_DRUGS, "--contexts", 2, "--episodes", 300, *more)
        for more in ((), ("--preset", "paper"))
    )
    assert len(usual["departures"]) == 4
    assert printed["departures"] == [
        "the optimistic model is approximate, and is renewed in batches"
    ]
    # Three states with the end, two actions, two rewards and four steps.
    cover = 2 * (1 + 3 + 3 * 2 * 5) * math.log(2 * 3 * 10 * 300**2 + 1)
    assert tabular_log_cover(2, 3, 2, 2, 4, 300) == pytest.approx(cover)
    assert printed["beta"] == pytest.approx(2 * cover + 2 * math.log(20) + 2)
    assert printed["value"] == pytest.approx(printed["mixture_value"])


def lock_with_a_lure():
    key, moves, rewards = [1, 2, 1, 1, 2, 2, 1, 2], np.zeros((9, 3, 9)), np.zeros((9, 3))
    for state, action in np.ndindex(9, 3):
        moves[state, action, 8 if state == 8 else state + 1 if action == key[state] else 0] = 1
    rewards[0, 0], rewards[8] = 1, 100
    return from_arrays(moves, rewards, np.eye(9)[0], horizon=9, rewards_observed=True)


def test_a_learner_is_told_no_reward_that_has_not_occurred():
    player = Player(verilmdp.ModelEnv(lock_with_a_lure()), for_learner=True)
    assert (player.rewards, player.reward_range) == ((), None)
    player.play(uniform(player.setting, player.random), 20)
    assert player.rewards == (0, 1)


@pytest.mark.parametrize("wrap", [verilmdp.ModelEnv, OpaqueCopies])
def test_omle_hopes_for_rewards_that_it_has_not_seen(wrap):
    model = lock_with_a_lure()
    assert worth(model, learn_omle(wrap(model), 1, episodes=2000, horizon=9)) == 100


def test_omle_hopes_that_an_episode_ends():
    learned = learn_omle("CliffWalking-v1", 1, episodes=1000, horizon=25, seed=1, test_episodes=2)
    assert learned.estimate.mean == -13


@pytest.mark.parametrize("learn", [learn_em2, learn_omle])
def test_each_learner_gets_down_a_corridor_that_uniform_play_would_not(learn):
    model = corridor(3, 7)
    learned = learn(OpaqueCopies(model), 2, episodes=3000, horizon=13)
    assert judge(model, learned.policy).share_won > 0.5


def test_a_candidates_reward_matches_the_float_that_is_paid():
    def coin(chance):
        return from_arrays(
            [[[1]]], [[[1 - chance, chance]]], [1], reward_values=[0, "1/3"], horizon=2
        )

    learned = learn_omle(
        Opaque(coin(0.75)), candidates=[coin(0.25), coin(0.75)], episodes=100, horizon=2
    )
    assert learned.details.confidence_set == ("1",)


def test_too_few_contexts_and_the_wrong_kind_are_told_apart(caplog):
    moving, paying = (
        verilmdp.random_lmdp(2, 3, 2, 10, seed=2),
        random_reward_mixing(3, 2, 2, 10, seed=4),
    )
    logs = [verilmdp.simulate(each, episodes=3000, keep=True).episodes for each in (moving, paying)]
    fits = [(logs[0], 2, "rewards"), (logs[1], 3, "transitions"), (logs[1], 2, "rewards")]
    fits += [(logs[1], 3, "rewards"), (logs[0], 2, "transitions"), (logs[0], 2, "both")]
    assert [verilmdp.fit(log, count, mixing=mixing).diagnosis for log, count, mixing in fits] == [
        (False, "transitions"), (False, "rewards"), (True, None), *[(False, None)] * 3
    ]  # fmt: skip
    learned = learn_em2(OpaqueCopies(moving), 2, 3000, degree=2, horizon=10)
    assert learned.details.diagnosis.also_differ_in == "transitions"
    assert "wrong kind" in caplog.text
    assert learn_omle(OpaqueCopies(paying), 1, episodes=1000, horizon=10).details.diagnosis == (
        True,
        None,
    )


@pytest.mark.parametrize("name", ["Blackjack-v1", "FrozenLake-v1", "Taxi-v4"])
def test_an_agent_takes_and_gives_the_environments_own_members(name, tmp_path):
    policy = tmp_path / "policy.json"
    learned = answer(
        "learn", "omle", name, "--contexts", 1, "--episodes", 40, "--horizon", 6, "--out", policy
    )
    assert (learned["value"], learned["episodes"]) == (None, 40)
    env = gymnasium.make(name, max_episode_steps=6)
    agent, total = Agent(policy, env), 0
    for seed in range(100):
        action, is_over = agent.start(*env.reset(seed=seed)), False
        while not is_over:
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, info = env.step(action)
            total, is_over = total + reward, terminated or truncated
            action = agent.step(observation, reward, info)
    played = answer("simulate", name, policy, "--episodes", 100)
    assert abs(total / 100 - played["mean"]) <= 6 * played["standard_error"] + 0.05


def test_an_agent_in_a_models_environment():
    env = verilmdp.ModelEnv(model := verilmdp.read_model(TWO_DRUGS))
    agent = Agent(verilmdp.solve(model).policy, env)
    assert agent.start(*env.reset(seed=0)) == model.actions.position("new drug")


def test_a_name_that_is_not_registered_imports_nothing():
    with pytest.raises(InputError, match="this:Env-v0"):
        verilmdp.simulate("this:Env-v0", episodes=1)


def test_a_sweep_takes_an_id_and_all_keys_of_a_lock(tmp_path):
    instances = [
        "FrozenLake-v1",
        {"family": "threshold", "decodable_in": 4, "horizon": 5, "key": "random"},
    ]
    methods = [
        {"method": "omle", "contexts": 1, "episodes": 20, "only": "FrozenLake-v1"},
        {"method": "omle", "candidates": "keys", "episodes": 300, "only": "threshold"},
    ]
    plots = [{"x": "instance", "y": "settled_after", "interval": "confidence"}]
    table = verilmdp.sweep(
        {"instances": instances, "methods": methods, "plots": plots}, tmp_path, workers=1
    )
    lake, lock = table.rows
    assert (lake["status"], lake["value"], lake["episodes"]) == ("learned", None, 20)
    assert lock["value"] == pytest.approx(1 / 3)
    assert 1 <= lock["settled_after"] < 300
