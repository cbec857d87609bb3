"""Gymnasium environments that are not our own models."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from tests.files import SAMPLES
from verilmdp import InputError, learn_omle, read_policy, simulate, write_policy


class SometimesMasked(gym.Env):
    observation_space = action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        state = int(self.np_random.integers(2))
        return state, {"action_mask": np.ones(2, np.int8)} if state else {}

    def step(self, action):
        state, info = self.reset()
        return state, float(action), False, False, info


class RareLoss(gym.Env):
    observation_space = action_space = spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, -1000.0 if self.np_random.random() < 0.001 else 1.0, True, False, {}


def test_a_copy_without_a_mask_offers_every_action():
    played = simulate(gym.vector.SyncVectorEnv([SometimesMasked] * 16), episodes=2000, horizon=4)
    assert played.estimate.mean == pytest.approx(2, abs=0.1)


def test_a_vector_environment_has_its_copies_step_limit():
    played = simulate(gym.make_vec("Taxi-v4", 4, max_episode_steps=500), episodes=8, keep=True)
    assert played.horizon == played.episodes.lengths.max() == 500


def test_an_interval_needs_a_declared_range():
    bare = simulate(RareLoss(), episodes=100, horizon=1).estimate
    assert (bare.lower, bare.upper) == (-math.inf, math.inf)
    for seed in range(40):
        found = simulate(RareLoss(), episodes=100, horizon=1, reward_range=(-1000, 1), seed=seed)
        assert -1000 < found.estimate.lower <= -0.001 <= found.estimate.upper


def test_a_false_range_is_refused():
    with pytest.raises(InputError, match="outside the declared reward_range"):
        simulate(RareLoss(), episodes=10, horizon=1, reward_range=(-1, 0))


def test_a_learned_policy_runs_in_its_environment(tmp_path):
    env = gym.make("Taxi-v4", max_episode_steps=25)
    write_policy(learn_omle(env, 1, episodes=100).policy, tmp_path / "p.json")
    policy, steps = read_policy(tmp_path / "p.json"), 0
    for seed in range(30):
        run, over = policy.start(str(env.reset(seed=seed)[0])), False
        while not over:
            state, reward, ended, cut, _ = env.step(int(run.action))
            run.observe(str(state), reward=reward)
            over, steps = ended or cut, steps + 1
    assert steps > 30 * 10


def test_a_stored_learned_policy_keeps_its_horizon():
    assert read_policy(SAMPLES / "policy-2.json").learned_horizon == 4
