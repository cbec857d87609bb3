"""Whether episodes ask for more contexts than a fit has, or for contexts of another kind.

Each rival is fitted from a few starts, on a sample if the log is large, and has to win by BIC.
"""

import math
from typing import NamedTuple

import numpy as np

from verilmdp.learning.fitting import mixture
from verilmdp.learning.fitting.search import Search
from verilmdp.learning.fitting.starts import start_from
from verilmdp.learning.fitting.tallies import Structure, Tallies, tally
from verilmdp.model.episodes import Episodes
from verilmdp.model.indexing import Floats

SAMPLED_STEPS = 100_000
STARTS, TOLERANCE = 2, 1e-5
STRONG = 10
"""A difference in BIC that Kass and Raftery (1995) call very strong evidence."""


class Diagnosis(NamedTuple):
    """What a quick look at larger classes of models found. Finding nothing proves nothing."""

    too_few_contexts: bool = False
    also_differ_in: str | None = None
    """ "transitions" or "rewards", if the fit took them to be the same in all contexts."""

    def __str__(self) -> str:
        if self.also_differ_in:
            return f"the model is of the wrong kind: contexts differ in their {self.also_differ_in}"
        return "there are too few contexts: one more fits far better" * self.too_few_contexts


def diagnosed(
    episodes: Episodes,
    structure: Structure,
    posteriors: Floats,
    random: np.random.Generator,
    stop: mixture.Stop,
) -> Diagnosis:
    """`posteriors` are the fit's [episode, context] probabilities."""
    if len(episodes.state) > SAMPLED_STEPS:
        count = len(episodes) * SAMPLED_STEPS // len(episodes.state) + 1
        chosen = np.sort(random.choice(len(episodes), min(count, len(episodes)), replace=False))
        episodes, posteriors = episodes.taken(chosen), posteriors[chosen]
    rivals, contexts = _Rivals(episodes, posteriors, random, stop), posteriors.shape[1]
    own, fitted = rivals.bic(tallies := tally(episodes, structure), contexts, 0)
    more = rivals.bic(tallies, contexts + 1, STARTS, own, fitted)[0]
    lacking = "rewards" if structure.mixes_transitions else "transitions"
    if structure.counts_moves and episodes.rewards and not all(structure[:2]):
        both = tally(episodes, structure._replace(mixes_transitions=True, mixes_rewards=True))
        # Contexts may differ only in what the fit pooled, which then gave it no posteriors to use.
        other = tally(
            episodes,
            structure._replace(mixes_transitions=not structure[0], mixes_rewards=not structure[1]),
        )
        least = min(own, more)
        for each, number in ((both, max(contexts, 2)), (other, 2)):
            if rivals.bic(each, number, STARTS, least)[0] < least - STRONG:
                return Diagnosis(also_differ_in=lacking)
    return Diagnosis(bool(more < own - STRONG))


class _Rivals(NamedTuple):
    episodes: Episodes
    posteriors: Floats
    random: np.random.Generator
    stop: mixture.Stop

    def bic(
        self,
        tallies: Tallies,
        contexts: int,
        starts: int,
        to_beat: float = math.inf,
        fewer: Floats | None = None,
    ) -> tuple[float, Floats]:
        has_start = contexts == self.posteriors.shape[1] and len(tallies.multisets.row)
        given = (
            [start_from(tallies, self.episodes, self.posteriors, self.random)] if has_start else []
        )
        shift = tallies.penalty(contexts) - 2 * tallies.shared_log_likelihood
        search = Search(contexts, self.random, starts, None, self.stop, TOLERANCE, TOLERANCE)
        found = search.run(tallies.multisets, given, fewer, (shift - to_beat) / 2).local_optimum
        return shift - 2 * found.log_likelihood, found.parameters
