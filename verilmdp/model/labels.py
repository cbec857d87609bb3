"""Names of states, actions and contexts. A label is text, even when it looks like a number."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

from verilmdp.model.errors import InputError, shown, unknown
from verilmdp.model.indexing import Indices, looked_up


class Labels(tuple[str, ...]):
    """Distinct labels of one kind, which know their positions."""

    kind: str
    _positions: dict[str, int]

    def __new__(cls, kind: str, labels: Iterable[object]) -> Labels:
        self = super().__new__(cls, map(str, labels))
        self.kind = kind
        self._positions = dict(zip(self, range(len(self)), strict=True))
        if not self:
            raise InputError(f"a model needs at least one {kind}")
        if len(self._positions) < len(self):
            repeated = Counter(self).most_common(1)[0][0]
            raise InputError(f"the {kind} {shown(repeated)} is listed twice")
        try:
            "".join(self).encode()
        except UnicodeEncodeError as error:
            raise InputError(
                f"a label has the broken character {error.object[error.start]!r}"
            ) from None
        return self

    def __getnewargs__(self) -> tuple[str, tuple[str, ...]]:
        return self.kind, tuple(self)

    def __contains__(self, label: object) -> bool:
        return isinstance(label, str) and label in self._positions

    def position(self, label: object) -> int:
        try:
            return self._positions[str(label)]
        except KeyError:
            raise unknown(self.kind, label, self) from None

    def positions(self, labels: Sequence[str], place: Callable[[int], str]) -> Indices:
        try:
            return looked_up(labels, self._positions)
        except KeyError as error:
            raise unknown(self.kind, error.args[0], self).at(
                place(labels.index(*error.args))
            ) from None

    def typed(self, text: str) -> int:
        """The position of a label that may be typed in another case, if only one fits."""
        if text in self._positions:
            return self._positions[text]
        alike = self._by_words.get(tuple(text.casefold().split()), [])
        return alike[0] if len(alike) == 1 else self.position(text)

    @cached_property
    def _by_words(self) -> dict[tuple[str, ...], list[int]]:
        positions: dict[tuple[str, ...], list[int]] = {}
        for at, label in enumerate(self):
            positions.setdefault(tuple(label.casefold().split()), []).append(at)
        return positions

    def named(self, position: int) -> str:
        """Such as "state 'ill'", for messages."""
        return f"{self.kind} {shown(self[position])}"
