from fractions import Fraction

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import verilmdp
from tests.files import CASES, TWO_DRUGS, two_drugs
from tests.own_environments import Clinic
from verilmdp import InputError, ModelEnv, ModelVectorEnv, read_model, simulate, solve
from verilmdp.learning.judging import mean_model_value
from verilmdp.learning.models import exact_model, on_grid
from verilmdp.learning.session import Session
from verilmdp.policies.evaluation import evaluate
from verilmdp.simulation.actors import uniform
from verilmdp.simulation.playing import Player

MODELS = sorted(CASES.glob("*.json"))
each_model = pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)


def played(environment, count, **options):
    player = Player(environment, **options)
    return player.play(uniform(player.setting, player.random), count)


def is_near(estimate, value):
    return abs(estimate.mean - value) <= 4.5 * estimate.standard_error + 1e-9


@each_model
@pytest.mark.filterwarnings("error")
def test_every_model_passes_gymnasiums_check(path):
    check_env(ModelEnv(read_model(path)), skip_render_check=True)


@each_model
def test_the_mean_return_is_the_checked_value(path):
    model = read_model(path)
    solution = solve(model, gap=1e-9)
    found = simulate(model, solution.policy, episodes=200_000).estimate
    assert is_near(found, solution.lower)
    assert found.lower < solution.lower < found.upper


@each_model
def test_wrapped_environments_give_the_same_value(path):
    model = read_model(path)
    solution = solve(model, gap=1e-9)
    single = gymnasium.Wrapper(ModelEnv(model))
    batched = gymnasium.vector.VectorWrapper(ModelVectorEnv(model, 3000))
    for environment, count in ((single, 500), (batched, 20_000)):
        found = simulate(environment, solution.policy, episodes=count).estimate
        assert found.episodes == count
        assert is_near(found, solution.lower)


def test_an_endless_model_is_cut_where_the_rest_is_negligible():
    model = read_model(TWO_DRUGS, horizon="inf", discount=0.5)
    solution = solve(model, gap=1e-6)
    run = simulate(model, solution.policy, episodes=50_000)
    assert run.horizon == 20
    assert is_near(run.estimate, solution.lower)


def test_a_law_of_many_outcomes_is_sampled_truly():
    chances = np.arange(1, 101) / 5050
    model = verilmdp.from_arrays(chances[None, None].repeat(100, 0), [[0]], chances, horizon=1)
    episodes = played(model, 400_000)
    for column in (episodes.state, episodes.next_state):
        assert np.abs(np.bincount(column) / 400_000 - chances).max() < 1e-3


def test_a_mixture_of_policies_is_drawn_by_its_shares():
    model = verilmdp.from_arrays(
        [[[1], [1]]], [[[3, 0]], [[0, 1]]], [1], horizon=1, rewards_observed=False
    )
    policy = solve(model, objective="worst").policy
    taken = simulate(model, policy, episodes=40_000, keep=True).episodes.action
    assert taken.mean() == pytest.approx(0.75, abs=0.01)


def test_a_policy_copes_with_what_its_model_called_impossible(load):
    sure = load(two_drugs(transitions=[{"next": {"well": 1}}]))
    truth, policy = read_model(TWO_DRUGS), solve(sure).policy
    value = evaluate(truth, policy)
    assert value.unplanned > 0.5
    assert is_near(simulate(truth, policy, episodes=100_000).estimate, value.value)


def test_a_vector_environment_resets_at_the_step_after_the_end():
    environment = ModelVectorEnv(read_model(TWO_DRUGS), 5)
    environment.reset(seed=0)
    steps = [environment.step(np.zeros(5, int)) for _ in range(5)]
    assert [step[2].all() for step in steps] == [False, False, False, True, False]
    assert not steps[-1][0].any()
    assert not steps[-1][1].any()
    with pytest.raises(ValueError, match="from 0 to 1"):
        environment.step(np.full(5, 2))


@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_episodes_that_end_early_in_a_users_environment(mode):
    environment = Clinic(0.5)
    if mode is not None:
        environment = SyncVectorEnv([lambda: Clinic(0.5)] * 7, autoreset_mode=mode)
    episodes = played(environment, 2000, horizon=3)
    assert (episodes.states, episodes.actions) == (("10", "11"), ("5", "6"))
    assert np.bincount(episodes.lengths)[1:] / 2000 == pytest.approx([0.5, 0.25, 0.25], abs=0.04)
    assert episodes.next_state.all()
    assert np.array_equal(episodes.state == 0, episodes.layers() == 0)

    padded = episodes.padded(3)
    assert padded.states[-1] == "(ended)"
    assert np.array_equal((padded.state.reshape(-1, 3) < 2).sum(axis=1), episodes.lengths)
    assert np.array_equal(padded.returns(), episodes.returns())


def test_gymnasiums_own_environments():
    cards = played(gymnasium.make("Blackjack-v1"), 200, horizon=10)
    assert cards.rewards == (-1, 0, 1)
    assert "20 10 0" in cards.states
    assert len(played(gymnasium.make_vec("Blackjack-v1", 4), 9, horizon=10)) == 9
    taxi = next(name for name in gymnasium.registry if name.startswith("Taxi"))
    rides = played(gymnasium.make(taxi), 2)
    assert rides.lengths.max() == 200
    # Its mask rules out the pick-ups and drop-offs that cost 10.
    assert -10 not in rides.rewards


def test_refusals():
    with pytest.raises(InputError, match=r"observation space, a Box, is continuous.*Discretize"):
        Player(gymnasium.make("CartPole-v1"))
    with pytest.raises(InputError, match="no max_episode_steps; give the horizon"):
        Player(Clinic())
    with pytest.raises(InputError, match=r"reward 1.0, outside the declared support \(0, 2\)"):
        played(Clinic(), 50, horizon=3, rewards=[0, 2])
    noisy = gymnasium.wrappers.TransformReward(Clinic(), lambda _: np.random.default_rng().random())
    with pytest.raises(InputError, match="over 256 different rewards"):
        played(noisy, 200, horizon=3)
    with pytest.raises(InputError, match="give a horizon"):
        Session(read_model(TWO_DRUGS, horizon="inf", discount=0.5), 10)


def test_single_precision_rewards_keep_their_decimals():
    tenths = gymnasium.wrappers.TransformReward(Clinic(), lambda r: np.float32(r / 10))
    assert played(tenths, 20, horizon=3).rewards == (0, Fraction(1, 10))


def test_a_seed_fixes_the_episodes():
    model = read_model(TWO_DRUGS)
    runs = [played(model, 100, seed=seed).next_state.tolist() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_chances_on_the_grid_sum_to_one_and_stay_possible():
    (row,) = on_grid([[1, 1, 1, 1e-30, 0]])
    assert sum(Fraction(str(chance)) for chance in row) == 1
    assert row[3] > row[4] == 0


def test_the_mean_model_policy_in_closed_form():
    # The new drug cures 29/60 on average, so the old one, at 1/2, is taken four times.
    assert mean_model_value(read_model(TWO_DRUGS)) == pytest.approx(2)


def test_a_session_keeps_its_budget_and_drops_the_end_state():
    clinic = Clinic(0.5)
    with Session(clinic, 30, horizon=3, test_episodes=2000) as session:
        assert len(session.play(uniform(session.setting, session.random), 50)) == 30
        assert session.is_over()
        wins = np.array([[[0.9, 0.1]] * 2 + [[0, 0]], [[0.1, 0.9]] * 2 + [[0, 0]]])
        model = exact_model(
            session.setting,
            weights=[1, 1],
            initial=[1, 0, 0],
            transitions=[[[0, 1, 1]] * 2] * 2 + [[[0, 0, 0]] * 2],
            rewards=np.stack([1 - wins, wins], axis=-1),
            reward_values=session.player.rewards,
        )
        solution = session.plan(model)
        learned = session.finish(solution.policy, model, None)
    assert (learned.episodes, clinic.resets, learned.truth) == (30, 2030, None)
    assert learned.policy.states == ("10", "11")
    assert is_near(learned.estimate, solution.lower)


def test_a_time_limit_keeps_what_was_played():
    run = simulate(read_model(TWO_DRUGS), episodes=10**7, time_limit=0)
    assert (run.stopped_by, run.estimate.episodes) == ("time", 8192)


def test_a_simulated_log_reads_back(tmp_path):
    model = read_model(CASES / "mixed-5.json")
    kept = simulate(model, episodes=9000, out=tmp_path / "log.csv", keep=True).episodes
    read = verilmdp.read_log(tmp_path / "log.csv")
    assert np.array_equal(read.first, kept.first)
    assert np.array_equal(read.returns(), kept.returns())
    for name, labels in (("state", "states"), ("next_state", "states"), ("action", "actions")):
        one, other = (np.array(getattr(own, labels))[getattr(own, name)] for own in (read, kept))
        assert np.array_equal(one, other)
