"""Run a policy on a Gymnasium environment's own observations and actions."""

from collections.abc import Mapping
from typing import Any

from verilmdp.io.certificates.plans import as_policy
from verilmdp.io.files import FilePath
from verilmdp.model.errors import InputError
from verilmdp.model.numbers import Number
from verilmdp.model.policy import Policy, Run
from verilmdp.runtime.seeds import Seed
from verilmdp.simulation.playing import Environment, as_environment, spaces_of

Info = Mapping[str, Any] | None


class Agent:
    """Call `start` with what `env.reset` gave, and `step` with what `env.step` gave.

    Both return the next action for `env.step`. For a vector environment, it plays one copy.
    """

    def __init__(self, policy: Policy | FilePath, environment: Environment | FilePath) -> None:
        self.policy, environment = as_policy(policy), as_environment(environment)
        (self._states, self._actions), model = spaces_of(environment)
        self._state_labels = model.states if model else self._states.labels
        self._action_labels = model.actions if model else self._actions.labels
        self._run: Run | None = None

    def start(self, observation: object, info: Info = None, *, seed: Seed = None) -> Any:
        """Only a mixture uses `seed`."""
        self._run = self.policy.start(self._label(observation), seed, action_mask=_mask(info))
        return self._action(self._run)

    def step(self, observation: object, reward: Number, info: Info = None) -> Any:
        """None once the policy's horizon has been reached."""
        if self._run is None:
            raise InputError("no episode is running; call start first")
        self._run.observe(self._label(observation), reward, action_mask=_mask(info))
        return None if self._run.done else self._action(self._run)

    def _label(self, observation: object) -> str:
        return self._state_labels[self._states.position(observation)]

    def _action(self, run: Run) -> Any:
        return self._actions.members[self._action_labels.position(run.action)]


def _mask(info: Info) -> Any:
    return None if info is None else info.get("action_mask")
