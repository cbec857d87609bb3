"""Gymnasium environments as a user would write them, with nothing of verilmdp inside."""

import gymnasium
from gymnasium import spaces

from verilmdp import ModelEnv, ModelVectorEnv


class Clinic(gymnasium.Env):
    """One of two drugs, 5 or 6, suits the patient and pays 1 with chance 0.9; the other, 0.1.

    With the chance `leaves`, the patient leaves after a step. The observation is 10 at the first
    visit and 11 later.
    """

    def __init__(self, leaves=0.0):
        self.observation_space = spaces.Discrete(2, start=10)
        self.action_space = spaces.Discrete(2, start=5)
        self.leaves, self.resets = leaves, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += 1
        self.suits = 5 + (self.np_random.random() < 0.5)
        return 10, {}

    def step(self, action):
        assert action in (5, 6)
        reward = float(self.np_random.random() < (0.9 if action == self.suits else 0.1))
        return 11, reward, bool(self.np_random.random() < self.leaves), False, {}


class Opaque(gymnasium.Env):
    """A model behind nothing but the spaces, `reset` and `step`."""

    def __init__(self, model):
        inner = ModelEnv(model)
        self.observation_space, self.action_space = inner.observation_space, inner.action_space
        self.reset, self.step = inner.reset, inner.step


class OpaqueCopies(gymnasium.vector.VectorEnv):
    def __init__(self, model, copies=256):
        inner = ModelVectorEnv(model, copies)
        self.num_envs, self.metadata, self.reset, self.step = (
            copies,
            inner.metadata,
            inner.reset,
            inner.step,
        )
        self.single_observation_space = inner.single_observation_space
        self.single_action_space = inner.single_action_space
