"""Short-memory planning: Algorithm 2 of Chen, Daskalakis, Golowich and Rakhlin,
"Near-Optimal Learning and Planning in Separated Latent MDPs", as rebuilt from its analysis.

1. Solve each context's MDP from step W on.
2. Value a history of W states at its likeliest context's probability times that context's value.
3. Back these values up through all shorter histories.
4. Act greedily before step W, then follow the likeliest context's policy for good.
"""

from collections.abc import Callable

import numpy as np

from verilmdp.model.errors import InputError
from verilmdp.model.indexing import Floats, Indices, sums
from verilmdp.planning.job import Draft, Job
from verilmdp.planning.layered.histories import (
    NUMBERS_AT_ONCE,
    Level,
    TreePolicies,
    tree_certificate,
)
from verilmdp.planning.layered.known_context import KnownContext
from verilmdp.planning.layered.markov_starts import mean_model_value
from verilmdp.planning.layered.overlaps import window_for
from verilmdp.planning.requests import Request
from verilmdp.planning.results import ShortMemoryDetails
from verilmdp.runtime.deadline import Limit

# Measured, for each number of a stored history or pair: what the tree and its proof need.
BYTES_PER_NUMBER = 28
SECONDS_PER_NUMBER = 3e-8


def plan(job: Job, request: Request) -> Draft:
    model, known = job.model, KnownContext(job.model, job.memory)
    if job.rule.is_default:
        job.stake = known.value - mean_model_value(known)
    window = request.window or window_for(known, request.epsilon or 0)
    levels = _grow(job, known, window)
    leaves = _leaf_values(known, levels[-1], job.supervisor.has_stopped) if levels else None
    if levels and leaves is None:
        # Cut short: the last level stored serves as the leaves of a shorter window.
        levels.pop()
        leaves = _leaf_values(known, levels[-1], lambda: False) if levels else None
    policies = TreePolicies(known, levels)
    decoder = _Decoder(known, policies)
    count = sum(len(level.state) for level in levels)
    if leaves is not None:
        (later, leaf_count), discount = leaves, float(model.criterion.discount)
        chosen: list[Indices] = []
        for index, level in reversed(list(enumerate(levels))):
            by_pair = level.expected(model.edges.reward, level.pairs[2]) + discount * later
            chosen.append(level.best_pairs(by_pair))
            values = by_pair[chosen[-1]]
            later = sums(level.parent, values, len(levels[index - 1].pairs[0])) if index else values
        taken = policies.reached(chosen[::-1])
        if not _fits(job, count + levels[-1].edge_count(taken[-1])):
            raise _refusal(job, window, window - 1)
        entry = policies.add(taken, decoder.nodes)
    else:
        first = Level.first(known.model)
        later, leaf_count, entry = (
            _decoded_values(known, first),
            len(first.state),
            decoder.nodes(first),
        )
    certificate, regret = tree_certificate(known, levels, *policies.graph.finish(entry))
    details = ShortMemoryDetails(
        len(levels) + 1, float(later.sum()), decoder.error, count + leaf_count
    )
    return Draft(certificate, known.rounding(regret), details, short_by=Limit.WINDOW)


def _grow(job: Job, known: KnownContext, window: int) -> list[Level]:
    """The levels before the window's last, or fewer if the job is stopped."""
    levels, count = [Level.first(known.model)][: window - 1], 0
    while len(levels) < window - 1:
        count += len(levels[-1].state)
        coming = count + levels[-1].edge_count()
        if not _fits(job, coming):
            raise _refusal(job, window, len(levels) + 1)
        job.supervisor.reserve = SECONDS_PER_NUMBER * _numbers(job, coming)
        if job.supervisor.has_stopped():
            break
        levels.append(levels[-1].after(np.arange(len(levels[-1].pairs[0]))))
    return levels


def _numbers(job: Job, histories: int) -> int:
    return histories * (len(job.model.contexts) + 2 * len(job.model.actions) + 2)


def _fits(job: Job, histories: int) -> bool:
    return BYTES_PER_NUMBER * _numbers(job, histories) <= job.memory


def _refusal(job: Job, window: int, fitting: int) -> InputError:
    return InputError(
        f"the histories of window {window} do not fit in {job.memory / 2**20:g} MB;"
        f" use `window={fitting}` or less, or raise `memory_limit`"
    )


def _decoded_values(known: KnownContext, level: Level) -> Floats:
    """[history] its joint probability with its likeliest context, times that context's value."""
    probability, context = _likeliest(level)
    qmdp = known.qmdp[level.layer]
    decoded: Floats = probability * qmdp.take(context * qmdp.shape[1] + level.state)
    return decoded


def _likeliest(level: Level) -> tuple[Floats, Indices]:
    """[history] the largest joint probability, and the first context that has it."""
    # `argmax` down a short axis takes several times as long as this.
    count, probability = len(level.belief), level.belief.max(axis=0)
    ranks = np.arange(count, 0, -1, dtype=np.min_scalar_type(count))[:, None]
    return probability, count - ((level.belief == probability) * ranks).max(axis=0).astype(np.int64)


def _leaf_values(
    known: KnownContext, level: Level, has_stopped: Callable[[], bool]
) -> tuple[Floats, int] | None:
    """[pair] the sum over the histories that follow, and their number; None if stopped."""
    count, total = len(level.pairs[0]), 0
    # The leaves are never stored all at once.
    batch = 2 * NUMBERS_AT_ONCE // (known.model.edges.widest * min(len(level.belief), 8)) + 1
    values = np.empty(count)
    for begin in range(0, count, batch):
        if has_stopped():
            return None
        pairs = np.arange(begin, min(begin + batch, count))
        leaves = level.after(pairs)
        values[pairs] = sums(leaves.parent - begin, _decoded_values(known, leaves), len(pairs))
        total += len(leaves.state)
    return values, total


class _Decoder:
    """Hands each history at step W to its likeliest context's policy, and notes the error."""

    def __init__(self, known: KnownContext, policies: TreePolicies) -> None:
        self.known, self.graph, self.error = known, policies.graph, 0.0

    def nodes(self, leaves: Level) -> Indices:
        self.error = float(leaves.decoding_errors().sum())
        likeliest, nodes = _likeliest(leaves)[1], np.zeros(len(leaves.state), np.int64)
        for context in np.unique(likeliest).tolist():
            table = [bellman_gap[context].argmin(axis=1) for bellman_gap in self.known.bellman_gap]
            node_at = self.graph.add_table(table, leaves.layer)[leaves.layer]
            nodes[likeliest == context] = node_at[leaves.state[likeliest == context]]
        return nodes
