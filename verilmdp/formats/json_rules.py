"""One section of a JSON model's rules, where the last one that matches wins."""

from itertools import compress

from verilmdp.model.errors import InputError

Selection = tuple[int | None, ...]
"""A position for each selector, or None where it is left out."""
type Group[Value] = dict[int | None, tuple[int, Value]]
"""The rules that differ only in `to`, each with its number."""


class RuleBook[Value]:
    """Rules by their selectors. A look-up costs one probe for each pattern of selectors in use."""

    def __init__(self) -> None:
        self.rules: dict[Selection, int] = {}
        self.matched: set[int] = set()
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
        latest, winner = 0, None
        for group in groups:
            for rule in (group.get(None), group.get(to)):
                if rule:
                    self.matched.add(rule[0])
                    if rule[0] > latest:
                        latest, winner = rule
        return winner

    def last_match(self, *query: int) -> Value | None:
        return self.winner(self.groups(*query))
