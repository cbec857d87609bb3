"""One list of rules in a JSON model, as columns."""

from collections.abc import Callable, Mapping
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import numpy as np

from verilmdp.io.json_values import as_label, as_list, as_object, with_keys
from verilmdp.io.models.patterns import ANY, NO_RULE, Patterns, Query
from verilmdp.model.errors import InputError, located, shown
from verilmdp.model.indexing import Indices, distinct_rows, looked_up, numbering, offsets, owners
from verilmdp.model.labels import Labels
from verilmdp.model.numbers import Normalizer
from verilmdp.model.rationals import Place, Rationals
from verilmdp.model.rows import Rows, distributions

Selectors = Mapping[str, Callable[[str], int]]
"""Each key, with what turns its text into a position."""


class Section:
    """It remembers its look-ups, so that it can name a rule that never applies."""

    def __init__(self, document: dict[str, Any], name: str, field: str, keys: Selectors) -> None:
        self.name, self._keys = name, keys
        with located(name):
            self._rules = rules = as_list(document.get(name, []))
        try:
            self._used = set().union(*rules)
            self._values = list(map(itemgetter(field), rules))
            if not self._used <= {field, *keys}:
                raise KeyError
        except KeyError, TypeError:
            self._find_fault(lambda rule: with_keys(rule, (field,), keys))
            raise
        self.places = np.stack([self._positions(key) for key in keys], axis=1)
        """[rule, selector]"""
        example, position = distinct_rows(*self.places.T)
        for at in np.flatnonzero(example[position] != np.arange(len(rules))).tolist():
            earlier = example[position[at]] + 1
            raise InputError(f"{self.place(at)}: it has the same selectors as rule {earlier}")
        self._patterns = Patterns(self.places)
        self._look_ups: list[tuple[Query, Indices]] = []

    def place(self, at: int) -> str:
        rule = self._rules[at]
        given = [key for key in self._keys if isinstance(rule, dict) and key in rule]
        labels = ", ".join(f"{key} {shown(rule[key])}" for key in given)
        return f"{self.name}, rule {at + 1}" + (f" ({labels})" if labels else "")

    def _find_fault(self, test: Callable[[Any], object]) -> None:
        for at, rule in enumerate(self._rules):
            try:
                test(rule)
            except InputError as error:
                raise error.at(self.place(at)) from None

    def _positions(self, key: str) -> Indices:
        if key not in self._used:
            return np.full(len(self._rules), ANY)
        find, number = self._keys[key], numbering()
        try:
            codes = looked_up(
                map(dict.get, self._rules, repeat(key), repeat(ANY), strict=False), number
            )
            found = [ANY if text == ANY else find(as_label(text)) for text in number]
        except InputError, TypeError:
            self._find_fault(lambda rule: key in rule and find(as_label(rule[key])))
            raise
        return np.array(found, np.int64)[codes]

    def selects(self, key: str) -> bool:
        return key in self._used

    def over_states(self, states: Labels, normalizer: Normalizer) -> Rows:
        """Each rule's distribution."""
        if not set(map(type, self._values)) <= {dict}:
            for at, value in enumerate(self._values):
                with located(self.place(at)):
                    as_object(value)
        return self._distributions(self._values, states.positions, normalizer)

    def over_numbers(self, normalizer: Normalizer) -> tuple[Rows, Rationals]:
        """The same where a rule has a number, or a distribution of numbers."""
        found: list[Rationals] = []

        def positions(keys: list[str], place: Place) -> Indices:
            values, position = Rationals.read(keys, place).distinct()
            found.append(values)
            return position

        listed = [value if type(value) is dict else {str(value): "1"} for value in self._values]
        return self._distributions(listed, positions, normalizer), found[0]

    def _distributions(
        self,
        listed: list[dict[str, Any]],
        positions: Callable[[list[str], Place], Indices],
        normalizer: Normalizer,
    ) -> Rows:
        rule, keys = owners(offsets(list(map(len, listed)))), list(chain.from_iterable(listed))

        def place(at: int) -> str:
            has_entries = isinstance(self._values[rule[at]], dict)
            return self.place(int(rule[at])) + f", entry {shown(keys[at])}" * has_entries

        column = positions(keys, place)
        weight = Rationals.read(list(chain.from_iterable(map(dict.values, listed))), place)
        return distributions(rule, column, weight, len(listed), normalizer, self.place, place)[
            0
        ].in_order()

    def winners(self, query: Query) -> Indices:
        self._look_ups.append((query, found := self._patterns.last(query)))
        return found

    def idle_rules(self) -> Indices:
        """Those that have won no look-up."""
        is_idle = np.ones(len(self._rules) + 1, bool)
        for _, found in self._look_ups:
            is_idle[found] = False
        return np.flatnonzero(is_idle[:-1])

    def overriding(self, rule: int) -> int:
        """A rule that won where this one matched, or NO_RULE."""
        alone = Patterns(self.places[rule : rule + 1])
        rivals = (found[alone.last(query) == 0] for query, found in self._look_ups)
        return max((int(rival.max(initial=NO_RULE)) for rival in rivals), default=NO_RULE)
