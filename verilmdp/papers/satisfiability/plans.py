"""Any deterministic latent MDP as a formula: is there a plan worth at least v?

A scenario is a context with a start state; its trajectory is a circuit over the policy's choices.
If no decision can be reached by two sequences of observations, all scenarios share one choice for
each step and state. Otherwise each has its own, and two agree until they see something different.
"""

from collections import Counter, defaultdict
from collections.abc import Collection
from fractions import Fraction
from itertools import combinations
from math import gcd
from typing import NamedTuple

import numpy as np

from verilmdp.checking import check
from verilmdp.conventions.integers import IntegerModel, node_values
from verilmdp.io.models.formats import as_model
from verilmdp.io.tables.grids import Source
from verilmdp.model import limits
from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.formula import Formula
from verilmdp.model.lmdp import LMDP, UNAVAILABLE
from verilmdp.model.numbers import ZERO, Number, Ratio, common_denominator, ratio
from verilmdp.model.policy import Policy
from verilmdp.papers.satisfiability.circuits import FALSE, TRUE, Circuit
from verilmdp.papers.satisfiability.solvers import decide
from verilmdp.planning.layered.graphs import GraphBuilder
from verilmdp.planning.layered.histories import tree_certificate
from verilmdp.planning.layered.known_context import KnownContext
from verilmdp.runtime.supervisor import Supervisor

MEMORY = 2**30
Seen = tuple[int, Ratio]


class Scenario(NamedTuple):
    context: int
    state: int
    probability: Fraction


class PlanEncoding:
    """A deterministic model's plans as a formula."""

    def __init__(self, model: LMDP | Source) -> None:
        model = as_model(model)
        _require_deterministic(model)
        self.model, self.circuit, self.known = model, Circuit(), KnownContext(model, MEMORY)
        self.scenarios = [
            Scenario(context, state, weight * probability)
            for context, weight in enumerate(model.weights)
            for state, probability in model.initial[context].items()
            if weight
        ]
        self.is_shared = _histories_are_unique(self.known)
        if not self.is_shared:
            size = (
                len(self.scenarios) ** 2
                * len(model.schedule)
                * (len(model.actions) + len(model.edges.observations))
            )
            limits.require_size("clauses", size // 2, limits.CONSTRUCTED_OUTCOMES)
        self._choices_at = model.menu.tolist()
        self._choices: dict[tuple[int | None, int, int], dict[int, int]] = {}
        self._gains: defaultdict[int, Fraction] = defaultdict(Fraction)
        traces = [self._add_scenario(number) for number in range(len(self.scenarios))]
        if not self.is_shared:
            self._tie_choices(traces)

        # The value is `most` less `unit` times the integer weights of the true literals in
        # `_losses`.
        gains = {
            literal: gain for literal, gain in self._gains.items() if gain and literal != FALSE
        }
        self.most = gains.pop(TRUE, Fraction(0)) + sum(gain for gain in gains.values() if gain > 0)
        numerators, below = common_denominator(
            [abs(gain).as_integer_ratio() for gain in gains.values()]
        )
        divisor = gcd(*numerators) or 1
        self.unit, self._losses = Fraction(divisor, below), Counter[int]()
        for (literal, gain), weight in zip(gains.items(), numerators, strict=True):
            self._losses[-literal if gain > 0 else literal] += weight // divisor

    def _choice(self, scenario: int, layer: int, state: int) -> dict[int, int]:
        """Action -> literal. Of actions with the same distributions, only the first is offered."""
        key = None if self.is_shared else scenario, layer, state
        if key not in self._choices:
            choice_at = self._choices_at[self.model.schedule[layer]][state]
            actions = [
                a
                for a, choice in enumerate(choice_at)
                if choice != UNAVAILABLE and choice_at.index(choice) == a
            ]
            self._choices[key] = dict(zip(actions, self.circuit.one_of(len(actions)), strict=True))
        return self._choices[key]

    def _outcome(self, scenario: int, layer: int, state: int, action: int) -> tuple[int, Ratio]:
        choice = self._choices_at[self.model.schedule[layer]][state][action]
        distribution = self.model.choices[choice][self.scenarios[scenario].context]
        return distribution.next_states[0], distribution.rewards[0]

    def _seen(self, outcome: tuple[int, Ratio]) -> Seen:
        return outcome if self.model.criterion.rewards_observed else (outcome[0], ZERO)

    def _add_scenario(self, scenario: int) -> list[tuple[dict[int, int], dict[Seen, list[int]]]]:
        """Returns by layer: state -> being there, and observation -> the ways of seeing it next."""
        circuit, (context, start, weight), trace = self.circuit, self.scenarios[scenario], []
        at = {start: TRUE}
        for layer in range(len(self.model.schedule)):
            ways: defaultdict[Seen, list[int]] = defaultdict(list)
            paid: defaultdict[Ratio, list[int]] = defaultdict(list)
            for state, is_there in at.items():
                taken: defaultdict[tuple[int, Ratio], list[int]] = defaultdict(list)
                for action, literal in self._choice(scenario, layer, state).items():
                    taken[self._outcome(scenario, layer, state, action)].append(literal)
                for outcome, literals in taken.items():
                    way = (
                        is_there
                        if len(taken) == 1
                        else circuit.all_of((is_there, circuit.any_of(literals)))
                    )
                    ways[self._seen(outcome)].append(way)
                    paid[outcome[1]].append(way)
            for reward, literals in paid.items():
                if reward != ZERO:
                    self._gains[circuit.any_of(literals)] += weight * Fraction(*reward)
            trace.append((at, dict(ways)))
            arrivals: defaultdict[int, list[int]] = defaultdict(list)
            for (state, _), literals in ways.items():
                arrivals[state] += literals
            at = {state: circuit.any_of(literals) for state, literals in arrivals.items()}
            weight *= self.model.criterion.discount
        for state, is_there in at.items():
            self._gains[is_there] += weight * self.model.terminal[context].get(state, 0)
        return trace

    def _tie_choices(
        self, traces: list[list[tuple[dict[int, int], dict[Seen, list[int]]]]]
    ) -> None:
        circuit = self.circuit
        for one, other in combinations(range(len(traces)), 2):
            alike = TRUE if self.scenarios[one].state == self.scenarios[other].state else FALSE
            for layer, ((at, ways), (also_at, other_ways)) in enumerate(
                zip(traces[one], traces[other], strict=True)
            ):
                if alike == FALSE:
                    break
                for state in at.keys() & also_at.keys():
                    theirs = self._choice(other, layer, state)
                    for action, literal in self._choice(one, layer, state).items():
                        circuit.require(-alike, -at[state], -literal, theirs[action])
                common = sorted(ways.keys() & other_ways.keys())
                still = circuit.fresh() if common else FALSE
                for seen in common:
                    circuit.require(
                        -alike,
                        -circuit.any_of(ways[seen]),
                        -circuit.any_of(other_ways[seen]),
                        still,
                    )
                alike = still

    def at_least(self, value: Number) -> Formula:
        """Satisfiable exactly if some policy is worth at least `value`."""
        circuit = self.circuit.copy()
        wanted = value if isinstance(value, Fraction) else Fraction(*ratio(value))
        circuit.require_at_most(self._losses, (self.most - wanted) // self.unit)
        return circuit.formula()

    def replay(self, true_variables: Collection[int]) -> tuple[Policy, Fraction]:
        """The policy that an assignment describes, and its exact value as the checker finds it."""
        model, graph, true = self.model, GraphBuilder(self.known), set(true_variables)
        default_at = graph.add_table(self.known.cheapest_table(model.edges.weights))
        # Forwards, group the scenarios by history; then make a node for each group, backwards.
        groups: defaultdict[tuple[int, Seen], list[int]] = defaultdict(list)
        for number, scenario in enumerate(self.scenarios):
            groups[0, (scenario.state, ZERO)].append(number)
        layers = []
        for layer in range(len(model.schedule)):
            after: defaultdict[tuple[int, Seen], list[int]] = defaultdict(list)
            actions = []
            for index, ((_, (state, _)), members) in enumerate(groups.items()):
                offered = self._choice(members[0], layer, state).items()
                actions.append(next(a for a, x in offered if (abs(x) in true) == (x > 0)))
                for member in members:
                    after[
                        index, self._seen(self._outcome(member, layer, state, actions[-1]))
                    ].append(member)
            layers.append((list(groups), np.array(actions)))
            groups = after
        seen = [
            (s, ZERO if r is None else r.as_integer_ratio()) for s, r in model.edges.observations
        ]
        nodes: dict[tuple[int, Seen], int] = {}
        for layer, (keys, taken) in reversed(list(enumerate(layers))):
            states = np.array([state for _, (state, _) in keys])
            moves = graph.moves(layer, states, taken)
            events = zip(
                moves.owner.tolist(), model.edges.observation[moves.edge].tolist(), strict=True
            )
            links = [
                nodes.get((owner, seen[o]), default_at[layer + 1, seen[o][0]])
                for owner, o in events
            ]
            nodes = dict(
                zip(keys, graph.add(layer, states, taken, np.array(links)).tolist(), strict=True)
            )
        entry = [nodes.get((0, (s, ZERO)), default_at[0, s]) for s in model.edges.opening.tolist()]
        policy, values = graph.finish(np.array(entry))
        check(model, tree_certificate(self.known, [], policy, values)[0])
        integers = IntegerModel(model)
        return policy, integers.as_fraction(
            (integers.starts * node_values(integers, policy)[policy.entry]).sum()
        )


def best_plan(
    model: LMDP | Source, supervisor: Supervisor | None = None
) -> tuple[Policy, Fraction]:
    """The optimum by a SAT solver alone: ask for ever less until a plan is found, then bisect."""
    model = as_model(model)
    if supervisor is None:
        with Supervisor() as unlimited:
            return best_plan(model, unlimited)
    encoding = PlanEncoding(model)
    best: tuple[Policy, Fraction] | None = None
    impossible, found, stride = -1, 0, 1
    while best is None or found - impossible > 1:
        loss = impossible + stride if best is None else (impossible + found) // 2
        wanted = encoding.most - loss * encoding.unit
        answer = decide(encoding.at_least(wanted), supervisor)
        if answer.refutation is not None:
            impossible, stride = loss, stride * (1 if loss < 2 else 4)
            continue
        best = encoding.replay(answer.true_variables)
        found = (encoding.most - best[1]) // encoding.unit
        if not impossible < found <= loss:
            raise CertificateError(
                f"the formula asked for {wanted}, but its plan is worth {best[1]}"
            )
    return best


def _require_deterministic(model: LMDP) -> None:
    if model.criterion.horizon is None:
        raise InputError("a formula for plans needs a finite horizon")
    for number, choice in enumerate(model.choices):
        for context, distribution in enumerate(choice):
            if (
                len(distribution.weights) > 1
                and model.weights[context]
                and (model.menu == number).any()
            ):
                _, state, action = np.argwhere(model.menu == number)[0]
                place = (
                    model.contexts.named(context),
                    model.states.named(state),
                    model.actions.named(action),
                )
                raise InputError(
                    f"a formula for plans needs a deterministic model,"
                    f" but {', '.join(place)} has several outcomes"
                )


def _histories_are_unique(known: KnownContext) -> bool:
    """Whether each state with a real choice has, at each step, one sequence of observations."""
    edges, paths = known.model.edges, Counter(known.model.edges.opening.tolist())
    for _, state, _, moves in known.layers:
        choices = Counter(
            s for s, _ in set(zip(state.tolist(), moves.choice.tolist(), strict=True))
        )
        if any(paths[s] > 1 and count > 1 for s, count in choices.items()):
            return False
        arrivals = Counter[int]()
        for source, seen in set(
            zip(state[moves.owner].tolist(), edges.observation[moves.edge].tolist(), strict=True)
        ):
            arrivals[edges.observations[seen].state] += min(paths[source], 2)
        paths = arrivals
    return True
