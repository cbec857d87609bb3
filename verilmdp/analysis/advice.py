"""From what has happened so far: the posterior over contexts, and what to do next."""

import logging
import math
from contextlib import nullcontext
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.analysis.completion import complete
from verilmdp.analysis.evaluation import values_at
from verilmdp.analysis.posterior import Past
from verilmdp.analysis.variations import from_step, with_prior
from verilmdp.formats.grids import is_file
from verilmdp.formats.histories import History, read_history
from verilmdp.formats.tables import TableKeywords, Tables
from verilmdp.model.display import html_table, interval
from verilmdp.model.errors import located
from verilmdp.model.laws import rewards_tell_contexts_apart
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.planning.solve import solve

SECONDS = 10.0

log = logging.getLogger(__name__)


class Bracket(NamedTuple):
    """Bounds that the checker proved."""

    lower: float
    upper: float


@dataclass(frozen=True)
class Advice:
    """Values are of what is still to come, discounted to this step, under the posterior."""

    step: int
    state: str
    posterior: dict[str, float]
    action: str | None
    """None once the horizon is reached."""
    action_values: dict[str, Bracket]
    """For each available action, the value of taking it and acting at best from then on."""
    policy_value: float | None
    """The value of keeping to the policy, if the history did."""
    left_policy_at: int | None
    """The first step whose action was not the policy's. `action` is then the best one found."""

    @property
    def better_action(self) -> str | None:
        """The best action found, if it is proved to be worth more than `action`."""
        if self.action is None:
            return None
        best = _best(self.action_values)
        is_better = self.action_values[best].lower > self.action_values[self.action].upper
        return best if is_better else None

    def _repr_html_(self) -> str:
        now = [("step", self.step), ("state", self.state), ("action", self.action)]
        values = ((action, interval(*bounds)) for action, bounds in self.action_values.items())
        likeliest = sorted(self.posterior.items(), key=lambda item: -item[1])
        return (
            html_table((), now)
            + html_table(("action", "value at best"), values)
            + html_table(("context", "posterior"), likeliest)
        )


def advise(
    model: LMDP,
    policy: Policy,
    history: History = (),
    *,
    gap: float | None = None,
    time_limit: float | None = None,
    seed: int = 0,
    **table: Unpack[TableKeywords],
) -> Advice:
    """The policy's next action, the posterior, and what each action is worth.

    Args:
        history: one episode's log as a file or a frame, or its rows as mappings.
        gap: for each action's bounds, as in `solve`.
        time_limit: for all those bounds; 10 seconds by default.
        seed: draws one policy of a mixture, among those that agree with the history.
    """
    tables = Tables.of(table)
    with located(history) if is_file(history) else nullcontext():
        rows = read_history(history, model, tables)
        past = Past(model, rows)
    if (
        not model.criterion.rewards_observed
        and any(row.reward is not None for row in rows)
        and any(map(rewards_tell_contexts_apart, model.choices))
    ):
        log.warning("rewards are hidden in this model, so the history's rewards are not used")
    posterior, layer = past.posterior(), len(past.moves)
    action, policy_value, left_at = _of_policy(past, policy, seed)
    values = _action_values(past, gap, SECONDS if time_limit is None else time_limit)
    if action is None and values:
        action = _best(values)
    return Advice(
        step=layer + 1,
        state=model.states[past.state],
        posterior=dict(zip(model.contexts, posterior.tolist(), strict=True)),
        action=action,
        action_values=values,
        policy_value=policy_value,
        left_policy_at=left_at,
    )


def _best(values: dict[str, Bracket]) -> str:
    return max(values, key=lambda action: values[action].lower)


def _of_policy(past: Past, given: Policy, seed: int) -> tuple[str | None, float | None, int | None]:
    """Its action and its value from here on, or the step at which the history left it."""
    run = complete(past.model, given)
    policy = run.policy
    own = policy.state[policy.entry] == past.start
    # One order for the whole episode, so that each year's advice comes from the same policy.
    waits = np.random.default_rng(abs(seed)).exponential(1 / policy.entry_share[own])
    nodes = policy.entry[own][waits.argsort()].tolist()
    is_planned = run.planned_entry[own].all()
    for step, (action, seen) in enumerate(past.moves, 1):
        nodes = [node for node in nodes if policy.action[node] == action]
        if not nodes:
            return None, None, step
        if step == past.model.criterion.horizon:
            return None, None, None
        # These nodes share their state and action, and so the order of their links.
        links = policy.first_link[nodes] + list(dict(policy.links(nodes[0]))).index(seen)
        nodes, is_planned = (
            policy.link_node[links].tolist(),
            is_planned & run.planned_link[links[0]],
        )
    if not (is_planned and run.planned_action[nodes[0]]):
        log.warning("the policy has no plan for this history, and acts on the nearest case")
    value = math.fsum(past.posterior() * values_at(run, nodes[0]))
    return policy.actions[policy.action[nodes[0]]], value, None


def _action_values(past: Past, gap: float | None, seconds: float) -> dict[str, Bracket]:
    model, layer = with_prior(past.model, past.posterior()), len(past.moves)
    if layer == model.criterion.horizon:
        return {}
    stage = model.schedule[min(layer, len(model.schedule) - 1)]
    available = np.flatnonzero(model.menu[stage, past.state] != UNAVAILABLE).tolist()
    values, deadline = {}, perf_counter() + seconds
    for done, action in enumerate(available):
        share = max(deadline - perf_counter(), 0) / (len(available) - done)
        best = solve(from_step(model, layer, past.state, action), gap=gap, time_limit=share)
        values[model.actions[action]] = Bracket(best.lower, best.upper)
    return values
