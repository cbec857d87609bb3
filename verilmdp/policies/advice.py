"""From what has happened so far: the posterior over contexts, and what to do next."""

import logging
import math
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np

from verilmdp.io.certificates.plans import read_certificate
from verilmdp.io.files import FilePath
from verilmdp.io.logs.histories import History, read_history
from verilmdp.io.models.formats import as_model
from verilmdp.io.outputs import Kind, kind_of
from verilmdp.io.policies.policy_files import as_model_and_policy
from verilmdp.io.tables.grids import Source, is_file
from verilmdp.io.tables.sources import TableKeywords, Tables
from verilmdp.model.display import html_table, interval
from verilmdp.model.distributions import rewards_tell_contexts_apart
from verilmdp.model.errors import (
    CertificateError,
    InfiniteTotalError,
    InputError,
    UndecidedError,
    located,
)
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.policy import Policy
from verilmdp.planning.results import Status
from verilmdp.planning.search import iterations
from verilmdp.planning.solve import solve
from verilmdp.planning.totals import planner
from verilmdp.policies import undiscounted
from verilmdp.policies.completion import complete
from verilmdp.policies.evaluation import seconds_to_evaluate, values_at
from verilmdp.policies.factored import is_too_large_to_list
from verilmdp.policies.posterior import Past
from verilmdp.policies.tracking import tracking_policy
from verilmdp.policies.variations import from_step, with_prior
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor
from verilmdp.simulation.tracking import TrackingPolicy

SECONDS = 10.0
NARROWING = 0.2
"""While the best actions' bounds overlap, each round narrows them to this share."""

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
    """The policy's. Where the policy says nothing, one that is proved best, or else None."""
    action_values: dict[str, Bracket]
    """For each available action, the value of taking it and acting at best from then on."""
    policy_value: float | None
    """The value of keeping to the policy, if the history did and time allowed; a lower bound on
    it for a tracking policy."""
    left_policy_at: int | None
    """The first step at which the policy had another action, or no plan."""
    undecided: tuple[str, ...] = ()
    """The actions that may be best, if the policy says nothing and their bounds overlap."""
    minimize: bool = False

    @property
    def best_first(self) -> list[str]:
        """The actions that have values, by what each is proved to achieve."""
        return sorted(self.action_values, key=lambda action: -self._gains(action).lower)

    def _gains(self, action: str) -> Bracket:
        lower, upper = self.action_values[action]
        return Bracket(-upper, -lower) if self.minimize else Bracket(lower, upper)

    @property
    def better_action(self) -> str | None:
        """The best action found, if it is proved to be worth more than `action`."""
        if self.action is None or self.action not in self.action_values:
            return None
        best = self.best_first[0]
        return best if self._gains(best).lower > self._gains(self.action).upper else None

    def _repr_html_(self) -> str:
        now = [("step", self.step), ("state", self.state), ("action", self.action)]
        now += [("undecided", ", ".join(self.undecided))] * bool(self.undecided)
        values = ((action, interval(*bounds)) for action, bounds in self.action_values.items())
        likeliest = sorted(self.posterior.items(), key=lambda item: -item[1])
        return (
            html_table((), now)
            + html_table(("action", "value at best"), values)
            + html_table(("context", "posterior"), likeliest)
        )


def advise(
    model: LMDP | Source,
    policy: Policy | TrackingPolicy | FilePath,
    history: History = (),
    *,
    gap: float | None = None,
    time_limit: float | None = None,
    seed: Seed = 0,
    **table: Unpack[TableKeywords],
) -> Advice:
    """The policy's next action, the posterior, and what each action is worth.

    Args:
        history: one episode's log as a file or a frame, or its rows as mappings.
        policy: a certificate's file is followed by its `tracking_policy`, if it is for the mean
            in this model. Pass `read_policy(file)` to follow its graph.
        gap: for each action's bounds, as in `solve`. They are narrowed further to find the best.
        time_limit: 10 seconds by default.
        seed: draws one policy of a mixture, among those that agree with the history.
        table: `sheet`, `columns` and `ignore` for the history, as in `read_model`.
    """
    supervisor, seed = Supervisor(time_limit, SECONDS), as_seed(seed)
    if isinstance(policy, TrackingPolicy):
        model, planned = as_model(model), policy.model
        if (model.states, model.actions, model.contexts) != (
            planned.states,
            planned.actions,
            planned.contexts,
        ):
            raise InputError("the tracking policy is for a model with other labels")
    else:
        file, (model, policy) = policy, as_model_and_policy(model, policy)
        if not isinstance(file, Policy):
            policy = _tracking_from(model, file) or policy
    supervisor.load(planner.load if model.criterion.is_undiscounted_total else iterations.load)
    tables = Tables.of(table)
    with located(history) if is_file(history) else nullcontext():
        rows = read_history(history, model, tables)
        past = Past(model, rows)
    tables.options.require_applied(tables.applied | model.options.table)
    if (
        not model.criterion.rewards_observed
        and any(row.reward is not None for row in rows)
        and any(map(rewards_tell_contexts_apart, model.choices))
    ):
        log.warning("rewards are hidden in this model, so the history's rewards are not used")
    posterior, layer = past.posterior(), len(past.moves)
    with supervisor:
        if isinstance(policy, TrackingPolicy):
            action, policy_value, left_at = _track(past, policy)
        else:
            action, policy_value, left_at = _by_graph(past, policy, seed, supervisor)
        values, contenders = _action_values(past, gap, supervisor, must_decide=left_at is not None)
    valued = [contender for contender in contenders if contender in values]
    if left_at and valued and action not in contenders and (action or len(contenders) == 1):
        action = max(valued, key=lambda contender: values[contender].lower)
    return Advice(
        step=layer + 1,
        state=model.states[past.state],
        posterior=dict(zip(model.contexts, posterior.tolist(), strict=True)),
        action=action,
        action_values={
            name: Bracket(*model.criterion.signed(*each)) for name, each in values.items()
        },
        policy_value=policy_value,
        left_policy_at=left_at,
        undecided=tuple(contenders) if action is None else (),
        minimize=model.criterion.minimize,
    )


def _tracking_from(model: LMDP, path: FilePath) -> TrackingPolicy | None:
    """None unless the file is a certificate for the mean in this very model."""
    with suppress(InputError, CertificateError):
        if (
            kind_of(Path(path)) == Kind.PLAN
            and (plan := read_certificate(path)).objective == "mean"
        ):
            return tracking_policy(model, plan)
    return None


def _track(past: Past, policy: TrackingPolicy) -> tuple[str | None, float | None, int | None]:
    """The next action, the least that the policy earns, and the step at which it was left."""
    states, left_at = [past.start, *(seen.state for _, seen in past.moves)], None
    for layer, (state, posterior) in enumerate(zip(states, past.posteriors, strict=True)):
        if layer == past.model.criterion.horizon:
            return None, None, left_at
        (action,), (worth,) = policy.decide(layer, np.array([state]), posterior[None])
        if layer < len(past.moves) and action != past.moves[layer][0]:
            left_at = left_at or layer + 1
    return past.model.actions[action], None if left_at else float(worth), left_at


def _by_graph(
    past: Past, policy: Policy, seed: int, supervisor: Supervisor
) -> tuple[str | None, float | None, int | None]:
    node, left_at = _follow(past, policy, seed)
    if node is None:
        return None, None, left_at
    is_quick = seconds_to_evaluate(past.model, policy) <= supervisor.seconds_left() / 2
    is_quick &= not is_too_large_to_list(past.model, policy)
    value = _value_from(past, policy, node) if is_quick else None
    return policy.actions[policy.action[node]], value, None


def _follow(past: Past, policy: Policy, seed: int) -> tuple[int | None, int | None]:
    """The node that the history leads to, or the step at which it left the policy."""
    model, last = past.model, len(past.model.schedule) - 1
    follower = policy.follower(model.states, model.actions, model.edges.observations)
    entries, shares, has_entry = follower.entries(past.start)
    is_planned = np.full(len(entries), has_entry)
    # One order for the whole episode, so that each year's advice comes from the same policy.
    nodes = entries[np.random.default_rng(abs(seed)).exponential(1 / shares).argsort()]
    for layer, move in enumerate([*past.moves, None]):
        if layer == model.criterion.horizon:
            break
        offered = model.menu[model.schedule[min(layer, last)], follower.state[nodes]] >= 0
        actions, has_action = follower.act(nodes, offered)
        is_kept = is_planned & has_action & (True if move is None else actions == move[0])
        if not is_kept.any():
            return None, layer + 1
        nodes = nodes[is_kept]
        if move is None:
            return int(nodes[0]), None
        seen = np.full(len(nodes), model.edges.observations.index(move[1]))
        nodes, is_planned = follower.follow(layer, nodes, seen)
    return None, None


def _value_from(past: Past, policy: Policy, node: int) -> float | None:
    run = complete(past.model, policy)
    layer = min(len(past.moves), len(past.model.schedule) - 1)
    matching = np.flatnonzero((run.origin == node) & (run.policy.layer == layer))
    posterior, node = past.posterior(), int(matching[-1])
    if not past.model.criterion.is_undiscounted_total:
        return math.fsum(posterior * values_at(run, node))
    values = undiscounted.values_at(run, node, posterior > 0)
    return None if values is None else math.fsum(posterior * values)


def _action_values(
    past: Past, gap: float | None, supervisor: Supervisor, must_decide: bool
) -> tuple[dict[str, Bracket], list[str]]:
    """Each action's bounds, and the actions that may be best; of those that tie, the first."""
    model, layer = with_prior(past.model.maximising(), past.posterior()), len(past.moves)
    if layer == model.criterion.horizon:
        return {}, []
    choice_at = model.menu[model.stage(layer), past.state].tolist()
    # Actions with the same distributions are one choice, and need one search.
    asked = [choice for choice in dict.fromkeys(choice_at) if choice != UNAVAILABLE]
    bounds, closed = dict.fromkeys(asked, Bracket(-math.inf, math.inf)), set[int]()
    contenders, abs_gap, rounds = asked, None, 1 + must_decide
    while asked:
        for done, choice in enumerate(asked):
            seconds = supervisor.seconds_left() / (len(asked) * rounds - done)
            rest = from_step(model, layer, past.state, choice_at.index(choice))
            try:
                found = solve(rest, gap=gap, abs_gap=abs_gap, time_limit=seconds)
            except InfiniteTotalError:
                bounds[choice] = Bracket(-math.inf, -math.inf)
                closed.add(choice)
                continue
            except UndecidedError:
                continue
            lower, upper = bounds[choice]
            bounds[choice] = Bracket(max(lower, found.lower), min(upper, found.upper))
            closed |= {choice} if found.status == Status.OPTIMAL else set()
        best = max(contenders, key=lambda choice: bounds[choice].lower)
        contenders = [
            contender for contender in contenders if bounds[contender].upper >= bounds[best].lower
        ]
        asked = [contender for contender in contenders if contender not in closed]
        if not asked:
            contenders = contenders[:1]
        if len(contenders) == 1 or not must_decide or supervisor.has_stopped():
            break
        gap, rounds = None, 1
        abs_gap = NARROWING * max(bounds[each].upper - bounds[each].lower for each in asked)
    values = {
        name: bounds[each]
        for name, each in zip(model.actions, choice_at, strict=True)
        if each in bounds and bounds[each].lower > -math.inf
    }
    return values, [model.actions[choice_at.index(choice)] for choice in contenders]
