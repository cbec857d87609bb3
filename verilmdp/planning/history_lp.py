"""Ground truth from an outside solver: the optimum as a linear program over the history tree.

A variable is the probability that the policy takes a history's actions and then one more. Those of
a history add up to the variable of its parent. The value and the decoding error are linear in them.
This is the sequence form of Koller, Megiddo and von Stengel (1994), for one player. As an oracle,
it shares no code with the search.
"""

from collections.abc import Sequence

import numpy as np

from verilmdp.model.errors import CertificateError, InputError
from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.model.lmdp import LMDP
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.layered.histories import Level, TreePolicies, tree_certificate
from verilmdp.planning.layered.known_context import KnownContext, Moves
from verilmdp.planning.layered.markov_starts import mean_model_value
from verilmdp.planning.linear_programs import LinearProgram, integer_shares
from verilmdp.planning.requests import Request
from verilmdp.planning.results import LpDetails

# Measured for OR-Tools' copies of the program; the seconds are those that cannot be interrupted.
BYTES_PER_VARIABLE = 1500
SECONDS_PER_VARIABLE = 1e-5
# How far the solver's optimum may lie from the checked bounds, as a share of their size.
SOLVER_ERROR = 1e-6
NEGLIGIBLE_PROBABILITY = 1e-9


def plan(job: Job, request: Request) -> Draft:
    known = KnownContext(job.model, job.memory)
    if job.rule.is_default:
        job.stake = known.value - mean_model_value(known)
    levels = full_tree(job.model, job.memory)
    tree = TreeProgram(known, levels)
    limit = request.max_decoding_error
    errors = None if request.window is None else levels[request.window - 1].decoding_errors()
    safest = None if request.window is None else tree.safest(request.window, limit or 0)
    program = tree.program(request.window, limit)
    job.supervisor.reserve = SECONDS_PER_VARIABLE * len(program.gains) / 2
    optimum = None if job.supervisor.has_stopped() else program.solve(job.supervisor)

    policies = TreePolicies(known, levels)
    if optimum is None:
        stand_in = safest or [
            level.best_pairs(gain) for level, gain in zip(levels, tree.gains, strict=True)
        ]
        parts = [(1.0, policies.reached(stand_in))]
    else:
        parts = _as_mixture(policies, np.split(optimum.variables, tree.first_pair[1:-1]))
    entry = np.stack([policies.add(taken) for _, taken in parts], axis=1)
    shares = np.broadcast_to(
        integer_shares(np.array([probability for probability, _ in parts])), entry.shape
    )
    graph = policies.graph.finish(entry.ravel(), shares.ravel() if len(parts) > 1 else None)
    certificate, regret = tree_certificate(known, levels, *graph)

    value = None if optimum is None else optimum.value * tree.scale
    if (
        value is not None
        and limit is None
        and abs(known.value - regret - value)
        > SOLVER_ERROR * (tree.scale * len(levels) + abs(value))
    ):
        raise CertificateError(
            f"the LP's optimum is {value}, but its tree proves {known.value - regret}"
        )
    error = None
    if errors is not None and request.window:
        history = levels[request.window - 1].pairs[0]
        error = sum(
            probability * float(errors[history[taken[request.window - 1]]].sum())
            for probability, taken in parts
        )
    return Draft(
        certificate,
        known.rounding(regret) + (limit is not None) * NEGLIGIBLE_PROBABILITY * tree.scale,
        LpDetails(value, sum(len(level.state) for level in levels), error),
        solver_upper=None if limit is None else value,
        rests_on="the LP solver GLOP, for policies within the decoding error",
    )


def full_tree(model: LMDP, memory: int) -> list[Level]:
    levels, count = [Level.first(model)], 0
    each = BYTES_PER_VARIABLE * len(model.actions) + 32 * len(model.contexts)
    while len(levels) < len(model.schedule):
        count += len(levels[-1].state)
        if each * (count + levels[-1].edge_count()) > memory:
            raise InputError(
                f"the history tree of horizon {len(model.schedule)} does not fit in"
                f" {memory / 2**20:g} MB; `method='lp'` needs `horizon={len(levels)}` or less,"
                " or a higher `memory_limit`"
            )
        levels.append(levels[-1].after(np.arange(len(levels[-1].pairs[0]))))
    return levels


class TreeProgram:
    def __init__(self, known: KnownContext, levels: Sequence[Level]) -> None:
        model, edges, self.levels = known.model, known.model.edges, levels
        everything = Moves.of(model, np.arange(len(model.choices)))
        last = everything.earnings(edges.reward, edges.discounted, edges.terminal[:, edges.target])
        self.gains = [
            float(model.criterion.discount) ** level.layer
            * level.expected(last if level is levels[-1] else edges.reward, level.pairs[2])
            for level in levels
        ]
        # A huge penalty that is never paid must not shrink the other gains to nothing.
        largest = max(float(np.abs(gain).max()) for gain in self.gains)
        self.scale = max(min(known.size_of_terms, largest), 1e-12 * largest) or 1.0
        self.first_pair = np.cumsum([0, *map(len, self.gains)])

    def program(self, window: int | None, limit: float | None) -> LinearProgram:
        rows, columns, entries, first_row = [], [], [], 0
        for index, level in enumerate(self.levels):
            history = level.pairs[0]
            rows += [first_row + history, first_row + np.arange(len(level.parent))]
            columns += [
                self.first_pair[index] + np.arange(len(history)),
                self.first_pair[index - 1] + level.parent,
            ]
            entries += [np.ones(len(history)), -np.ones(len(level.parent))]
            first_row += len(level.state)
        low = high = (np.arange(first_row) < len(self.levels[0].state)).astype(np.float64)
        if window is not None and limit is not None:
            level = self.levels[window - 1]
            history = level.pairs[0]
            rows.append(np.full(len(history), first_row))
            columns.append(self.first_pair[window - 1] + np.arange(len(history)))
            entries.append(level.decoding_errors()[history])
            low, high = np.append(low, -np.inf), np.append(high, limit)
        gains = np.concatenate(self.gains) / self.scale
        matrix = np.concatenate(rows), np.concatenate(columns), np.concatenate(entries)
        return LinearProgram(gains, np.zeros(len(gains)), low, high, *matrix)

    def safest(self, window: int, limit: float) -> list[Indices]:
        """The pairs that give the least decoding error, which must be within the limit."""
        chosen = [
            level.best_pairs(gain) for level, gain in zip(self.levels, self.gains, strict=True)
        ]
        errors = self.levels[window - 1].decoding_errors()
        for index in reversed(range(window - 1)):
            level = self.levels[index]
            by_pair = sums(self.levels[index + 1].parent, errors, len(level.pairs[0]))
            chosen[index] = level.best_pairs(-by_pair)
            errors = by_pair[chosen[index]]
        if errors.sum() > limit + 1e-12:
            raise InputError(
                f"no policy has a decoding error of at most {limit:g} at window {window};"
                f" the least is {errors.sum():.12g}"
            )
        return chosen


def _as_mixture(
    policies: TreePolicies, probabilities: list[Floats]
) -> list[tuple[float, list[Indices]]]:
    """Peel off the likeliest deterministic policy, until nothing is left."""
    parts: list[tuple[float, list[Indices]]] = []
    while True:
        levels = zip(policies.levels, probabilities, strict=True)
        taken = policies.reached([level.best_pairs(probability) for level, probability in levels])
        share = min(
            float(left[pairs].min(initial=1))
            for left, pairs in zip(probabilities, taken, strict=True)
        )
        if share < NEGLIGIBLE_PROBABILITY:
            total = sum(probability for probability, _ in parts)
            return [(probability / total, pairs) for probability, pairs in parts]
        parts.append((share, taken))
        for left, pairs in zip(probabilities, taken, strict=True):
            left[pairs] -= share
