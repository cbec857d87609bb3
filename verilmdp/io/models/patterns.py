"""Rules with wildcards, of which the last that matches wins. All model formats have them."""

from collections.abc import Iterator, Sequence
from functools import reduce

import numpy as np

from verilmdp.model import limits
from verilmdp.model.indexing import Indices, distinct_rows, entries_of, offsets

ANY = NO_RULE = -1
Query = Sequence[Indices]
"""For each axis, the positions that are asked about."""


class Patterns:
    """A look-up costs one pass over the queries for each pattern of wildcards in use."""

    def __init__(self, places: Indices) -> None:
        """`places` has a position or ANY by rule and axis."""
        self._places = places
        example, pattern = distinct_rows(np.zeros(len(places), bool), *(places != ANY).T)
        rules = np.split(pattern.argsort(kind="stable"), offsets(np.bincount(pattern))[1:-1])
        self._patterns = list(zip(places[example] != ANY, rules, strict=False))

    def _joined(self, query: Query) -> Iterator[tuple[Indices, Indices, Indices, int]]:
        """By pattern: its rules, and a number that they share with the queries that they match."""
        for is_used, rules in self._patterns:
            axes = np.flatnonzero(is_used).tolist()
            columns = [np.concatenate([self._places[rules, axis], query[axis]]) for axis in axes]
            example, key = distinct_rows(*columns or [np.zeros(len(rules) + len(query[0]), bool)])
            yield rules, key[: len(rules)], key[len(rules) :], len(example)

    def last_by_pattern(self, query: Query) -> list[Indices]:
        """Queries that agree in all of these match the same rules."""
        found = [np.full(len(query[0]), NO_RULE)]
        for rules, rule_keys, asked, count in self._joined(query):
            last = np.full(count, NO_RULE)
            np.maximum.at(last, rule_keys, rules)
            found.append(last[asked])
        return found

    def last(self, query: Query) -> Indices:
        """[query] the rule that wins, or NO_RULE."""
        return reduce(np.maximum, self.last_by_pattern(query))

    def matches(self, query: Query) -> tuple[Indices, Indices]:
        """Each pair of a query and a rule that matches it."""
        pairs, size = [np.zeros((2, 0), np.int64)], 0
        for rules, rule_keys, asked, count in self._joined(query):
            sizes = np.bincount(rule_keys, minlength=count)
            limits.require_size(
                "outcomes", size := size + int(sizes[asked].sum()), limits.SPELLED_OUT
            )
            owner, at = entries_of(offsets(sizes), asked)
            pairs.append(np.stack([owner, rules[rule_keys.argsort(kind="stable")][at]]))
        owner, rule = np.hstack(pairs)
        return owner, rule
