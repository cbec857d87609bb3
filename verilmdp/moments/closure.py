"""The given moments together with those that follow from sums of outcomes."""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import cache, cached_property

import numpy as np

from verilmdp.model.indexing import Indices
from verilmdp.model.matching import Argument, Combination, Refutation, Sum
from verilmdp.model.moments import NO_ITEM_OUTCOME, Monomial
from verilmdp.moments.kernels.descent import VALUE
from verilmdp.moments.kernels.hashing import ABSENT, find
from verilmdp.moments.kernels.sums import CHILD, MEMBER, MEMBERS, PLACE, close
from verilmdp.moments.problem import Problem

DERIVED_ENTRIES = 4_000_000
TIGHT_SUMS = 300


@cache
def codes_for(item_outcomes: int) -> Indices:
    """The last is for NO_LETTER."""
    return np.append(np.random.default_rng(0).integers(-(2**63), 2**63, item_outcomes), 0)


def new_table(entries: int) -> Indices:
    return np.full((1 << (entries * 3 // 2 + 1).bit_length(), 2), ABSENT)


class Closure:
    """Node 0 is the empty monomial; the given moments follow, and then the derived ones."""

    def __init__(self, problem: Problem, derives: bool = True) -> None:
        self.problem, (count, degree) = problem, problem.item_outcomes.shape
        self.given, width = count + 1, MEMBERS + problem.outcomes + 1
        self.codes = codes_for(problem.items * problem.outcomes)
        derived = min(count * (2 ** min(degree, 10) + 1), DERIVED_ENTRIES // (degree + width))
        room = self.given + derived * derives
        item_outcomes, ends = np.empty((room, degree), np.int64), np.empty((room, 2))
        item_outcomes[0], item_outcomes[1 : self.given], ends[0] = (
            NO_ITEM_OUTCOME,
            problem.item_outcomes,
            1,
        )
        values = problem.targets[:, VALUE]
        ends[1 : self.given, 0] = np.maximum(values - problem.tolerances, 0)
        ends[1 : self.given, 1] = np.minimum(values + problem.tolerances, 1)
        self.table, self._nodes = new_table(room), np.empty((room, width), np.int64)
        sums, (keys, settled) = (
            np.empty((TIGHT_SUMS, width), np.int64),
            np.empty((2, room), np.int64),
        )
        parts = (
            item_outcomes,
            ends,
            self.given,
            self.codes,
            self.table,
            self._nodes,
            keys,
            settled,
            sums,
        )
        count, tight, self.is_broken = close(*parts)
        self.item_outcomes, self.ends = item_outcomes[:count], ends[:count]
        self._suspects = sums[tight - 1 : tight] if self.is_broken else sums[:tight]

    def monomial(self, node: int) -> Monomial:
        return tuple(
            item_outcome
            for item_outcome in self.item_outcomes[node].tolist()
            if item_outcome != NO_ITEM_OUTCOME
        )

    def nodes_of(self, keys: Indices) -> Indices:
        nodes = keys.ravel().copy()
        find(self.table, nodes)
        return nodes.reshape(keys.shape)

    @cached_property
    def uses(self) -> Indices:
        """[item, outcome] in how many given moments the item-outcome is."""
        counts = np.bincount(self.problem.item_outcomes.ravel() + 1, minlength=len(self.codes))
        return counts[1:].reshape(self.problem.items, -1)

    @cached_property
    def useful(self) -> Indices:
        """The given nodes, and those derived ones that avoid each item's least used outcome."""
        is_main = np.ones(len(self.codes), bool)
        is_main[np.arange(len(self.uses)) * self.problem.outcomes + self.uses.argmin(axis=1)] = (
            False
        )
        derived = np.flatnonzero(is_main[self.item_outcomes[self.given :]].all(axis=1)) + self.given
        return np.append(np.arange(1, self.given), derived)

    def contradictions(self) -> Iterator[Refutation]:
        """A sum that is broken; or else those that rounding errors alone might hide as such."""
        for row in self._suspects.tolist():
            least = sum(self.ends[node, 0] for node in row[MEMBERS + 1 :] if node != ABSENT)
            is_over = least > (1 if row[MEMBERS] == ABSENT else self.ends[row[MEMBERS], 1])
            for sign in (1 if is_over else -1,) if self.is_broken else (1, -1):
                argument = Combination(((self._sum(row), Fraction(sign)),))
                yield self.refutation(argument, row[MEMBERS:])

    def refutation(self, argument: Argument, nodes: Iterable[int]) -> Refutation:
        """The argument, with the derivations of the nodes that it rests on."""
        return Refutation(argument, self.derivations(nodes))

    def derivations(self, nodes: Iterable[int]) -> tuple[tuple[Sum, int], ...]:
        rows: dict[int, list[int]] = {}
        waiting = [node for node in nodes if node >= self.given]
        while waiting:
            if (node := waiting.pop()) not in rows:
                rows[node] = self._nodes[node].tolist()
                waiting += [source for source in rows[node][MEMBERS:] if source >= self.given]
        return tuple((self._sum(row), row[MEMBER]) for _, row in sorted(rows.items()))

    def _sum(self, row: list[int]) -> Sum:
        child, place = self.monomial(row[CHILD]), row[PLACE]
        return Sum(child[:place] + child[place + 1 :], child[place] // self.problem.outcomes)
