"""Which heading of a table stands for which column."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from unicodedata import normalize

from verilmdp.model.errors import InputError, shown
from verilmdp.model.options import TableOptions

# How alike a heading and a column's name must be for one to count as a misspelling of the other.
MISSPELT = 0.8

_UNIT = re.compile(
    r"\s*[(\[].*[)\]]\s*\Z|[\s_]+(in[\s_].+|usd|eur|gbp|dollars|euros|qalys?|points|pct|percent)\Z",
    re.IGNORECASE,
)
_PERCENT = re.compile(r"%|pct|per ?cent", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """The columns that one kind of table has. Headings are in lower-case letters alone."""

    names: Mapping[str, Sequence[str]]
    """Role -> its usual headings. A near miss of one is refused as a slip."""
    synonyms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Role -> headings that stand for it where no usual one does, the first preferred."""
    optional: Collection[str] = ()
    """Roles that have only synonyms are optional too."""
    may_be_empty: Collection[str] = ()
    unused: Collection[str] = ()
    """Headings that are known to have no bearing on this kind of table."""
    may_have_no_rows: bool = False
    numeric: Collection[str] = ()
    """Roles that only `Sheet.numbers` reads."""

    @cached_property
    def all(self) -> list[str]:
        return list({**self.names, **self.synonyms})

    @cached_property
    def required(self) -> list[str]:
        return [role for role in self.names if role not in self.optional]


class Matcher:
    """Finds the roles in a header, with what the user said about its headings."""

    def __init__(self, roles: Roles, options: TableOptions) -> None:
        self.roles, self.options = roles, options
        self._usual = {key: role for role, keys in roles.names.items() for key in keys}
        self._given = [(role, text) for role, text in options.columns if role in roles.all]

    def likeness(self, row: list[str]) -> float:
        """The number of columns that a row names. A misspelt name counts for a little."""
        cells = [cell[:100] for cell in row]
        named = {*map(self._usual.get, map(key_of, cells))} - {None}
        named |= {role for role, text in self._given if positions_of(text, cells)}
        keys = map(key_of, cells[:12])
        wordy = (key for key in keys if key.isalpha() and key not in self._usual)
        return len(named) + any(get_close_matches(k, self._usual, 1, MISSPELT) for k in wordy) / 2

    def find(self, header: Sequence[str]) -> tuple[dict[str, int], set[int], TableOptions]:
        """Each role's position, the positions to ignore, and the options that applied."""
        ignored = {t: places for t in self.options.ignored if (places := positions_of(t, header))}
        free = dict(enumerate(key_of(heading[:100]) for heading in header))
        for at in (skipped := {at for each in ignored.values() for at in each}):
            del free[at]
        found: dict[str, int] = {}
        given = [(role, text) for role, text in self._given if positions_of(text, header)]
        for role, text in given:
            at, *more = positions_of(text, header)
            if more or role in found or free.pop(at, None) is None:
                raise InputError(f"`columns={{{role}: {text}}}` must be the only use of one column")
            found[role] = at
        for role in (role for role in self.roles.all if role not in found):
            matching = [at for at, key in free.items() if key in self.roles.names.get(role, ())]
            for synonym in self.roles.synonyms.get(role, ()):
                matching = matching or [at for at, key in free.items() if key == synonym]
            if len(matching) > 1 or (not matching and role in self.roles.required):
                raise self._not_one(role, len(matching), header, [header[at] for at in free])
            if matching:
                found[role] = matching[0]
                del free[matching[0]]
        for role in self.roles.names.keys() - found:
            self._require_no_slip(role, [header[at] for at in free])
        return found, skipped, TableOptions(columns=tuple(given), ignored=tuple(ignored))

    def numeric(self, header: Sequence[str]) -> list[int]:
        with suppress(InputError):
            return [at for role, at in self.find(header)[0].items() if role in self.roles.numeric]
        return []

    def _not_one(self, role: str, count: int, header: Sequence[str], free: list[str]) -> InputError:
        names = self.roles.names.get(role, [role])
        nearest = None if count else _nearest(free, names)
        return InputError(
            f"expected one column named {' or '.join(names)},"
            f" found {count} among {', '.join(map(shown, header[:12]))};"
            + (f" is {shown(nearest)} meant to be {role!r}? Then" if nearest else "")
            + f" name it with `columns={{{role}: HEADING}}`"
        )

    def _require_no_slip(self, role: str, free: list[str]) -> None:
        """A name mistyped or in the plural, and no longer word such as "reaction"."""
        if nearest := _nearest(free, self.roles.names[role]):
            close = get_close_matches(key := key_of(nearest), self.roles.names[role], 1, MISSPELT)
            if close and abs(len(key) - len(close[0])) <= 1:
                raise InputError(
                    f"unknown column {shown(nearest)}; did you mean {role!r}? {remedy(nearest)}"
                )


def remedy(heading: str) -> str:
    return (
        f"Read it with `columns={{ROLE: {shown(heading)}}}`,"
        f" or leave it out with `ignore={shown(heading)}`"
    )


def positions_of(text: str, names: Sequence[str]) -> list[int]:
    """Where a name that the user typed stands: as typed, or else in any case."""
    typed = [at for at, name in enumerate(names) if name.strip() == text.strip()]
    words = text.casefold().split()
    return typed or [at for at, name in enumerate(names) if name.casefold().split() == words]


def key_of(heading: str) -> str:
    """Without its unit, its case or its punctuation."""
    heading = normalize("NFKC", heading)
    return re.sub(r"[\W_]", "", (_UNIT.sub("", heading) or heading).casefold())


def words_of(heading: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()))


def is_in_percent(heading: str) -> bool:
    return bool(_PERCENT.search(heading))


def _nearest(headings: Iterable[str], wanted: Collection[str]) -> str | None:
    plain = {key_of(heading[:100]): heading for heading in headings}
    close = (key for name in wanted for key in get_close_matches(name, plain, 1, 0.7))
    return plain.get(next(close, " "))
