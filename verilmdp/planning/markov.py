"""The best Markov policy: heuristics for a start, then branch and bound.

Each pass explores all branches whose regret may be below a cutoff, and so proves that cutoff.
Cutoffs rise until they are within the gap of the best policy found. Between passes, the search
tightens its points at a sample of the beliefs that the branches met.
"""

from dataclasses import replace
from functools import cache

import numpy as np

from verilmdp.model.certificate import Certificate
from verilmdp.model.indexing import Floats, Indices
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.layered import markov_starts
from verilmdp.planning.layered.graphs import GraphBuilder
from verilmdp.planning.layered.histories import tree_certificate
from verilmdp.planning.layered.known_context import KnownContext, Table
from verilmdp.planning.results import MarkovDetails
from verilmdp.planning.search.iterations import Search, trivial_search
from verilmdp.planning.search.markov_tree import PASS, Memo, Path, explore
from verilmdp.planning.search.tables import NONE
from verilmdp.runtime.compilation import has_to_compile

# The search is refined to these shares of the gap that is left and of the gap that is wanted.
OF_GAP_LEFT = 0.1
OF_GAP_WANTED = 0.2
# A pass aims at this many times the branches of the last, and gives up at many times that.
GROWTH = 4
OVERSHOOT = 8
FIRST_BRANCHES = 50
SAMPLED_BELIEFS = 1000
MEMO_BYTES = 1 << 25


def plan(job: Job) -> Draft:
    known = KnownContext(job.model, job.memory)
    selected, selected_value = markov_starts.weight_select_update(known)
    mean = markov_starts.mean_model(known)
    ascended = markov_starts.coordinate_ascent(known, selected)
    starts = {
        "mean_model": markov_starts.value_of(known, mean),
        "weight_select_update": selected_value,
        "coordinate_ascent": ascended[1],
    }
    job.stake = known.value - starts["mean_model"]
    planner = _MarkovPlanner(job, known, *ascended)
    planner.consider(mean)
    planner.close_gap()
    return Draft(
        planner.certificate(),
        planner.rounding,
        MarkovDetails(starts, known.value, planner.branches, known.labelled(planner.table)),
        solver_upper=planner.upper if planner.branches or not planner.is_checkable else None,
        rests_on="a branch and bound over Markov policies, in floats",
    )


@cache
def load() -> bool:
    return has_to_compile(lambda: _Tree(trivial_search()).explore(0, 0, 1, 1))


class _MarkovPlanner:
    def __init__(self, job: Job, known: KnownContext, table: Table, value: float) -> None:
        self.job, self.known, self.table, self.lower = job, known, table, value
        # A Markov policy makes no use of rewards, and hiding them tightens every bound.
        hidden = job.model.with_rewards_hidden()
        self.is_checkable = hidden is job.model
        self.search = Search(job, hidden.edges.weights, hidden)
        self.starts, self.upper, self.branches = self.search.roots, self.search.upper, 0

    @property
    def rounding(self) -> float:
        # Branches sum floats with no outward rounding; this is far more than they can lose.
        return 4 * self.known.rounding(0) + 1e-10 * (self.known.value - self.lower)

    def _wanted(self) -> float:
        nearest_to_zero = min(abs(self.lower), abs(self.upper)) * (self.lower * self.upper > 0)
        return max(self.job.allowed_gap(nearest_to_zero, 0), self.rounding) - self.rounding / 2

    def consider(self, table: Table) -> None:
        table, value = markov_starts.coordinate_ascent(self.known, table)
        if value > self.lower:
            self.table, self.lower = table, value

    def certificate(self) -> Certificate:
        graph = GraphBuilder(self.known)
        policy, values = graph.finish(graph.add_table(self.table)[0, self.job.model.edges.opening])
        if not self.is_checkable:
            return tree_certificate(self.known, [], policy, values)[0]
        return replace(self.search.certificate(self.starts), policy=policy, values=values)

    def close_gap(self) -> None:
        search, supervisor = self.search, self.job.supervisor

        def good_enough(lower: float, upper: float) -> float:
            left = upper - self.lower
            self.upper = min(self.upper, upper)
            if left <= self._wanted():
                return np.inf
            # While the history-dependent bound may close the gap alone, it is worth following.
            return OF_GAP_LEFT * left if lower - self.lower > self._wanted() else 0

        search.refine(good_enough, self.certificate)
        tree, most, share = _Tree(search), FIRST_BRANCHES * len(self.table), 1.0
        while self.upper - self.lower > self._wanted() and not supervisor.has_stopped():
            if not self._pass(tree, share, most * OVERSHOOT):
                share /= 4
                most *= 2
            else:
                taken = int(tree.state["branches"])
                share = min(
                    1.0, share * (2.5 if taken < most / 2 else 1.3 if taken < most else 0.8)
                )
                most = max(most, GROWTH * taken)
            if self.upper - self.lower > self._wanted():
                self._tighten(tree)
            self.job.report(self.certificate)

    def _pass(self, tree: _Tree, share: float, most: int) -> bool:
        """Try to close this share of the gap that has to go, with at most so many branches."""
        told, tolerance = self.starts.known_context, 0.999 * self._wanted() - self.rounding / 4
        goal = self.upper - share * (self.upper - self.lower - tolerance)
        finished = tree.explore(told - goal, tolerance, most, most // OVERSHOOT)
        self.branches += int(tree.state["branches"])
        self.consider(tree.completed(self.table))
        if finished:
            least = min(tree.state["least_left_out"], tree.state["best"])
            self.upper = min(self.upper, float(told - least) + self.rounding / 4)
        return finished

    def _tighten(self, tree: _Tree) -> None:
        """Refine the search where the last pass went, for about as much work as that took."""
        search, model = self.search, self.search.work.lmdp
        step_states, beliefs = tree.samples()
        packings_each = len(model.actions) * model.edges.widest
        until = search.visited + tree.state["packings"] / packings_each
        allowed = max(OF_GAP_LEFT * (self.upper - self.lower), OF_GAP_WANTED * self._wanted())
        if len(step_states) and search.focus(search.work.add_roots(step_states, beliefs)):
            search.refine(
                lambda *_: allowed if search.visited < until else np.inf, self.certificate
            )


class _Tree:
    """The tables of the compiled branch and bound."""

    def __init__(self, search: Search) -> None:
        self.search, work = search, search.work
        (step_states, actions, contexts), layers = (
            work.model.bellman_gap.shape,
            len(work.lmdp.schedule),
        )
        edges = work.lmdp.edges
        self.path = Path(
            first_step_state=np.searchsorted(work.layer, np.arange(layers + 2)),
            occupancy=np.zeros((step_states, contexts)),
            regret=np.zeros((step_states, actions + 1)),
            ranked=np.zeros((step_states, actions + 1), np.int64),
            rank=np.zeros(step_states, np.int64),
            spent=np.zeros(layers + 1),
            bound=np.zeros(layers),
            best_action=np.zeros(step_states, np.int64),
        )
        self.path.occupancy[: len(edges.opening)] = edges.initial.T[edges.opening] * edges.weights
        self._memo_rows = (
            min(MEMO_BYTES, search.job.memory // 16) // (8 * (contexts + actions + 2)) + 1
        )
        self._states = np.zeros(1, PASS)
        self.state = self._states[0]

    def explore(self, cutoff: float, tolerance: float, most: int, expected: int) -> bool:
        work, state = self.search.work, self.state
        _, actions, contexts = work.model.bellman_gap.shape
        rows, width = min(self._memo_rows, 4 * most), np.diff(self.path.first_step_state).max()
        samples = max(SAMPLED_BELIEFS, width)
        self.memo = Memo(
            np.full(rows, NONE),
            np.empty((rows, contexts)),
            np.empty((rows, actions + 1)),
            np.empty(samples, np.int64),
            np.empty((samples, contexts)),
        )
        self._states.fill(0)
        state["cutoff"], state["tolerance"], state["most_branches"] = cutoff, tolerance, most
        state["best"] = state["least_left_out"] = np.inf
        state["slack"] = 0.01 * tolerance + 1e-13 * cutoff
        state["stride"] = expected * width // samples + 1
        arguments = work.model, work.proof.hull, self.path, self.memo, self._states, work.control
        (finished,) = self.search.supervisor.run(
            lambda: explore(*arguments, work.scratches[0]), long=most > 1
        )
        return finished

    def completed(self, table: Table) -> Table:
        """`table`, with the actions of the best or deepest branch where that has any."""
        work, step_states = self.search.work, self.path.first_step_state[self.state["deepest"]]
        chosen, rows = np.flatnonzero(self.path.best_action[:step_states] != NONE), np.array(table)
        rows[work.layer[chosen], work.state[chosen]] = self.path.best_action[chosen]
        return list(rows)

    def samples(self) -> tuple[Indices, Floats]:
        """Distinct step-states and beliefs of the last pass, weighted as in an average branch."""
        count = self.state["samples"]
        rows = np.column_stack(
            [self.memo.sample_step_state[:count], self.memo.sample_belief[:count]]
        )
        rows, repeats = np.unique(rows[rows[:, 1:].any(axis=1)], axis=0, return_counts=True)
        weights = repeats / max(1, self.state["sampled_branches"])
        return rows[:, 0].astype(np.int64), rows[:, 1:] * weights[:, None]
