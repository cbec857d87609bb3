"""The order of a log's rows, from its steps, its dates or its years."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from fractions import Fraction
from itertools import product

import numpy as np

from verilmdp.io.tables.headings import remedy
from verilmdp.io.tables.sheets import Sheet
from verilmdp.model.errors import InputError, shown
from verilmdp.model.indexing import Indices
from verilmdp.model.numbers import Ratio, ratio

SYNONYMS = {
    "step": ("timestep", "t", "stage"),
    "date": ("datetime", "timestamp", "date"),
    "year": ("year", "month", "week", "day", "period"),
    "time": ("time",),
}

_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d(?:\.\d+)?))?\s*([ap]m)?\Z", re.IGNORECASE)
_DAYS = [
    form.replace("%m", month).replace("%Y", year)
    for form in ("%d %m %Y", "%m %d %Y", "%m %Y")
    for month, year in product(("%m", "%b", "%B"), ("%Y", "%y"))
] + ["%Y %m %d", "%Y %m"]


def counted(sheet: Sheet) -> tuple[str, Indices] | None:
    """The column that must rise by 1 with each step, if there is one, and its numbers."""
    role = "step" if "step" in sheet.coded else "year"
    if role == "year" and (
        role not in sheet.coded
        or "date" in sheet.coded
        or not all(text.removesuffix(".0").isdecimal() for text in sheet.coded[role].texts)
    ):
        return None
    texts, codes, _ = sheet.coded[role]
    numbers = [number for number, _ in sheet.distinct_numbers(role, texts, integer)]
    return role, np.array(numbers, np.int64)[codes]


def integer(text: object) -> Ratio:
    number = ratio(text)
    if number[1] != 1 or abs(number[0]) >= 2**62:
        raise InputError(f"expected an integer, found {shown(text)}")
    return number


def time_order(sheet: Sheet, episode: np.ndarray) -> Indices | None:
    """The rows by episode and then by time; None if they are so already."""
    if steps := counted(sheet):
        return _sorted(episode, steps[1])
    day = [role for role in ("date", "year") if role in sheet.coded][:1]
    roles = day + ["time"] * ("time" in sheet.coded)
    if not roles or not len(sheet):
        return _sorted(episode, np.zeros(len(episode), np.int8))
    orders = []
    for ranks in product(*(_readings(sheet, role) for role in roles)):
        times = ranks[0] * len(episode) + ranks[-1]
        orders.append(np.lexsort((times, episode)))
        if (orders[-1] != orders[0]).any():
            row = int(orders[0][(orders[-1] != orders[0]).argmax()])
            raise InputError(
                f"{sheet.place(row)}: in the date {shown(sheet.coded[roles[0]].cell(row))} the day"
                " or the month may come first, which changes the order; write it as 2024-12-31"
            )
    order = orders[0]
    is_same = np.diff(episode[order]) == 0
    # Rows of one date keep their order only in a file that runs forwards.
    if (is_tie := is_same & (np.diff(times[order]) == 0)).any() and (
        np.diff(order)[is_same] < 0
    ).any():
        one, other = order[is_tie.argmax() :][:2]
        raise InputError(
            f"{sheet.place(other)}: it has the same {roles[-1]} as {sheet.place(one)}, and the rows"
            " are not in order of time; sort them oldest first, or add a column 'step'"
        )
    return order


def _sorted(episode: np.ndarray, times: np.ndarray) -> Indices | None:
    is_back = (episode[1:] == episode[:-1]) & (times[1:] < times[:-1])
    is_sorted = not ((episode[1:] < episode[:-1]).any() or is_back.any())
    return None if is_sorted else np.lexsort((times, episode))


def _readings(sheet: Sheet, role: str) -> list[Indices]:
    """[row] the rank of its time, for each way in which the whole column can be read."""
    texts, codes, _ = sheet.coded[role]
    readings: list[list[float | Fraction]] = []
    furthest = 0
    for form in ("number", "ISO", *_DAYS):
        times: list[float | Fraction] = []
        with suppress(ValueError, OverflowError, InputError):
            times.extend(_seconds(text, form) for text in texts)
        furthest = max(furthest, len(times))
        if len(times) == len(texts):
            readings.append(times)
            if form in ("number", "ISO") or all(map(_CLOCK.match, texts)):
                break
    if not readings:
        raise InputError(
            f"{sheet.first_place(role, texts[furthest])}: expected a date such as 2024-12-31, in"
            f" one form throughout, found {shown(texts[furthest])}. {remedy(sheet.headings[role])}"
        )
    return [np.unique(np.array(times), return_inverse=True)[1][codes] for times in readings]


def _seconds(text: str, form: str) -> float | Fraction:
    if form == "number":
        if "/" in text:
            raise ValueError(text)
        above, below = ratio(text.replace(",", "."))
        return above if below == 1 else Fraction(above, below)
    if form == "ISO":
        moment = datetime.fromisoformat(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    seconds = 0.0
    if clock := _CLOCK.search(text):
        hours = int(clock[1]) % 12 + 12 * (clock[4].casefold() == "pm") if clock[4] else clock[1]
        text = text[: clock.start()]
        seconds = 3600 * int(hours) + 60 * int(clock[2]) + float(clock[3] or 0)
    day = " ".join(re.findall(r"[^\W_]+", text))
    return seconds + (86400 * date.strptime(day, form).toordinal() if day or not clock else 0)
