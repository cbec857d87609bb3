"""One section of a JSON model's rules, where the last one that matches wins."""

from itertools import compress
from operator import itemgetter

from verilmdp.model.errors import InputError

Selection = tuple[int | None, ...]
"""A position for each selector, or None where it is left out."""
type Group[Value] = dict[int | None, tuple[int, Value]]
"""The rules that differ only in `to`, each with its number."""


class RuleBook[Value]:
    """Rules by their selectors. A look-up costs one probe for each pattern of selectors in use."""

    def __init__(self) -> None:
        self.rules: dict[Selection, int] = {}
        self.overridden_by: dict[int, int] = {}
        """For a rule that matched and lost, one that won."""
        self._applied: set[int] = set()
        self._by_pattern: dict[tuple[bool, ...], dict[Selection, Group[Value]]] = {}

    def add(self, selection: Selection, value: Value) -> None:
        if selection in self.rules:
            raise InputError(f"it has the same selectors as rule {self.rules[selection]}")
        number = self.rules[selection] = len(self.rules) + 1
        head, (to,) = selection[:4], selection[4:] or [None]
        pattern = tuple([part is not None for part in head])
        groups = self._by_pattern.setdefault(pattern, {})
        groups.setdefault(tuple(compress(head, pattern)), {})[to] = number, value

    def selects(self, position: int) -> bool:
        return any(selection[position] is not None for selection in self.rules)

    def groups(self, *query: int) -> list[Group[Value]]:
        found = []
        for pattern, groups in self._by_pattern.items():
            if group := groups.get(tuple(compress(query, pattern))):
                found.append(group)
        return found

    def winner(self, groups: list[Group[Value]], to: int | None = None) -> Value | None:
        rules = [rule for group in groups for key in (None, to) if (rule := group.get(key))]
        if not rules:
            return None
        latest, value = max(rules, key=itemgetter(0))
        self._applied.add(latest)
        for number, _ in rules if len(rules) > 1 else ():
            self.overridden_by[number] = latest
        return value

    def idle(self) -> list[int]:
        """The numbers of the rules that have won no look-up."""
        return [number for number in self.rules.values() if number not in self._applied]

    def last_match(self, *query: int) -> Value | None:
        return self.winner(self.groups(*query))
