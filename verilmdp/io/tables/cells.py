"""What the text of one cell means: a label, a flag, nothing, or a spreadsheet's error."""

import re
from collections.abc import Iterable
from unicodedata import normalize

from verilmdp.model.labels import Labels

UNCALCULATED = "#UNCALCULATED!"
"""Stands for a formula whose value the workbook does not hold."""
FLAGS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0", "x"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0", ""), False),
}

# How R, pandas, databases, spreadsheets and statistics programs write an empty cell.
_NOTHING = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "\\n", "?", "."})
_ERROR = re.compile(r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE|SPILL|CALC|UNCALCULATED)!)")
_INTEGER_AS_DECIMAL = re.compile(r"\A(-?\d+)[.]00?\Z")
_FORMULA = re.compile(r"(?!-[0-9.]+\Z)'*(\s*[=+\-@]|[\t\r])")


def is_missing(cell: str) -> bool:
    return len(cell) < 5 and cell.casefold() in _NOTHING


def is_error(cell: str) -> bool:
    return cell[:1] == "#" and bool(_ERROR.fullmatch(cell))


def in_order(kind: str, labels: Iterable[str]) -> Labels:
    """Sorted with numbers by value, so that the order of the rows does not matter."""

    def natural(label: str) -> tuple[str, str]:
        if label.isdecimal() and label.isascii():
            return label.zfill(30), label
        return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(30), label), label

    ordered = sorted(set(labels), key=natural)
    return Labels(kind, ordered)


def look_alikes(labels: Iterable[str]) -> list[list[str]]:
    """Groups of labels that may be one, typed in several ways."""
    groups: dict[str, list[str]] = {}
    for label in labels:
        plain = " ".join(normalize("NFKC", label).casefold().rstrip(".").split())
        groups.setdefault(plain, []).append(label)
    return [group for group in groups.values() if len(group) > 1]


def quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"' if set(text) & set(',"\r\n') else text


def as_text(label: str) -> str:
    """An apostrophe keeps a spreadsheet from running a label as a formula. Reading drops it."""
    return "'" + label if _FORMULA.match(label) else label


def identifier_in(cell: str) -> str:
    """For a name that only ties rows together, so that full-width digits are digits."""
    return label_in(normalize("NFKC", cell))


def label_in(cell: str) -> str:
    if cell.startswith("'") and _FORMULA.match(cell, 1):
        return cell[1:]
    return _INTEGER_AS_DECIMAL.sub(r"\1", cell) if "." in cell else cell
