"""The optimum as a fraction: the float search decides which beliefs need exact arithmetic.

Layer by layer, each exact belief becomes a root of the search, which closes its gap to rounding.
An action is expanded only if its bound is still above the exact value of the best policy found.
That leaves the best action and its ties, and not even those once the bound, an integer in the
model's units, has come down to the policy's value.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from verilmdp.conventions.exact_beliefs import Beliefs, Step, bounds_by_points
from verilmdp.conventions.integers import IntegerModel, node_values
from verilmdp.conventions.rounding import SMALLEST
from verilmdp.model.certificate import Certificate, Expansion
from verilmdp.model.indexing import Indices, Integers
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.search.extract import extract_certificate, extract_policy
from verilmdp.planning.search.iterations import Search, trivial_search
from verilmdp.planning.search.policies import add_node
from verilmdp.planning.search.tables import NONE
from verilmdp.runtime.compilation import has_to_compile
from verilmdp.runtime.deadline import Limit

# Measured costs of one integer in a belief's tables: bytes beyond its digits, and seconds.
BYTES_PER_NUMBER = 120
SECONDS_PER_NUMBER = 1e-6
# For the known-context values, which are worked out here and again in the checker.
SECONDS_PER_PRODUCT = 2e-9
# The share of the memory limit that the search's tables leave free.
MEMORY_SHARE = 0.4


class _Layer(NamedTuple):
    state: Indices
    helper: Indices
    """[belief] the point that bounds some action, or NONE."""
    best_node: Indices
    value: Integers
    """[belief] what `best_node` earns."""
    node: Indices
    action: Indices
    step: Step


def plan(job: Job) -> Draft:
    planner = _ExactPlanner(job)
    certificate = planner.prove() or planner.in_floats()
    return Draft(certificate, planner.search.rounding, must_be_exact=True)


@cache
def load() -> bool:
    return has_to_compile(lambda: _new_node(trivial_search(), 0, 0, np.zeros(0, np.int64)))


class _ExactPlanner:
    def __init__(self, job: Job) -> None:
        self.job, self.model, self.integers = job, job.model, IntegerModel(job.model)
        self.search = Search(job, job.model.edges.weights)
        self.starts, self.numbers = self.search.roots, 0

    def in_floats(self) -> Certificate:
        return self.search.certificate(self.starts)

    def prove(self) -> Certificate | None:
        """The exact certificate, or None if a limit cut in."""
        if not (self.search.refine(lambda *_: 0, self.in_floats) and self._has_room(0)):
            return None
        beliefs = roots = Beliefs.merged(self.model.edges.opening, self.integers.starts)
        layers: list[_Layer] = []
        for layer, known in enumerate(self.integers.known_context()):
            if not len(beliefs.state):
                break
            if (decided := self._decide(layer, beliefs, known)) is None:
                return None
            layers.append(decided)
            beliefs = decided.step.after

        later, later_nodes = np.zeros(0, object), np.zeros(0, np.int64)
        for layer, decided in reversed(list(enumerate(layers))):
            if not self._adopt_better_actions(layer, decided, later, later_nodes):
                return None
            later, later_nodes = decided.value, decided.best_node
        entry = self.search.best_nodes(self.starts)
        entry[roots.source] = later_nodes[roots.number]

        helper = np.concatenate([decided.helper for decided in layers])
        offsets = np.cumsum([0, *(len(decided.state) for decided in layers)])
        expanded = [
            (offset + decided.node) * len(self.model.actions) + decided.action
            for offset, decided in zip(offsets, layers, strict=False)
        ]
        point = np.where(helper == NONE, NONE, np.cumsum(helper != NONE) - 1)
        certificate = extract_certificate(
            self.search.work, self.starts, entry, np.ones_like(entry), helper[helper != NONE]
        )
        return replace(certificate, exact=Expansion(point, np.concatenate(expanded)))

    def _decide(self, layer: int, beliefs: Beliefs, known: Integers) -> _Layer | None:
        """Choose the actions to expand at each belief of a layer."""
        search, work, belief = self.search, self.search.work, beliefs.belief
        step_states = work.model.step_state_at[layer * len(self.model.states) + beliefs.state]
        probabilities = (belief / belief.sum(axis=1)[:, None]).astype(np.float64)
        if not (
            self._has_room(belief.size * len(self.model.actions))
            and search.focus(work.add_roots(step_states, probabilities / len(step_states)))
            and search.refine(lambda *_: 0, self.in_floats)
        ):
            return None
        points, best_node = search.roots.points, search.best_nodes(search.roots)
        distinct, which = np.unique(best_node, return_inverse=True)
        policy, _ = extract_policy(work, distinct, np.ones_like(distinct))
        value = (belief * node_values(self.integers, policy)[which]).sum(axis=1)

        choice_at = work.model.choice[step_states]
        is_open = (choice_at != NONE) & (
            (belief[:, None] * known[beliefs.state]).sum(axis=2) > value[:, None]
        )
        helper = np.full(len(step_states), NONE)
        if len(doubt := np.flatnonzero(is_open.any(axis=1))):
            loss = work.proof.claims["regret"][points[doubt]] * (1 - search.state["regret_margin"])
            loss[(choice_at[doubt] == NONE) | (loss < 2 * SMALLEST)] = 0
            qmdp, near = work.model.qmdp[step_states[doubt]], work.proof.belief[points[doubt]]
            bounds = bounds_by_points(self.integers, layer, belief[doubt], qmdp, near, loss)
            closes = is_open[doubt] & (bounds <= value[doubt, None])
            is_open[doubt] &= ~closes
            helper[doubt] = np.where(closes.any(axis=1), points[doubt], NONE)
        node, action = np.nonzero(is_open)
        if not self._has_room(len(node) * self.model.edges.widest * belief.shape[1]):
            return None
        step = Step(self.integers, layer, beliefs, node, choice_at[node, action])
        return _Layer(beliefs.state, helper, best_node, value, node, action, step)

    def _has_room(self, numbers: int) -> bool:
        """Whether so many more integers fit the limits, here and then in the checker."""
        supervisor = self.job.supervisor
        self.numbers += numbers
        size = BYTES_PER_NUMBER + self.integers.unit(0).bit_length() // 4
        if self.numbers * size > MEMORY_SHARE * self.job.memory:
            supervisor.stop(Limit.MEMORY)
        self.search.owed_seconds = (
            SECONDS_PER_NUMBER * self.numbers + SECONDS_PER_PRODUCT * self.integers.work
        )
        self.job.supervisor.reserve = self.search.proof_seconds()
        return not supervisor.has_stopped()

    def _adopt_better_actions(
        self, layer: int, decided: _Layer, later: Integers, later_nodes: Indices
    ) -> bool:
        """Make new nodes where floats missed the best action, which they can by a hair."""
        search, model, after = self.search, self.search.work.model, decided.step.after
        values = decided.step.values(later)
        step_states = model.step_state_at[
            layer * len(self.model.states) + decided.state[decided.node]
        ]
        choice = model.choice[step_states, decided.action]
        first = np.cumsum([0, *(model.first_edge[choice + 1] - model.first_edge[choice])])
        links = np.full(first[-1], NONE)
        links[after.source] = later_nodes[after.number]
        for index in np.flatnonzero(values > decided.value[decided.node]).tolist():
            if values[index] > decided.value[belief := decided.node[index]]:
                of_node = links[first[index] : first[index + 1]]
                new = _new_node(
                    search, int(step_states[index]), int(decided.action[index]), of_node
                )
                if new == NONE:
                    self.job.supervisor.stop(Limit.MEMORY)
                    return False
                decided.best_node[belief], decided.value[belief] = new, values[index]
        return True


def _new_node(search: Search, step_state: int, action: int, links: Indices) -> int:
    work = search.work
    while True:
        node = add_node(work.model, work.plans, work.pools, work.control, step_state, action, links)
        if node != NONE or not work.make_room():
            return node
