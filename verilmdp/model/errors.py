"""Every error that verilmdp raises on purpose, and how a message gets its place.

A message names an argument in backticks, as `horizon` or `window=3`. The command line shows these
as its flags.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from itertools import islice


class VerilmdpError(Exception):
    """The root of verilmdp's errors."""


class InputError(VerilmdpError, ValueError):
    """A file, array or option breaks a rule. The message names the place and the value."""

    def at(self, place: object) -> InputError:
        if place is None:
            return self
        return InputError(f"{place}: " + str(self).removeprefix(f"{place}: "))


class InfiniteTotalError(InputError):
    """With no horizon or discount, a total is infinite or undefined, or a goal is not sure."""


class CertificateError(VerilmdpError):
    """A certificate does not prove what it claims about the model."""


class UndecidedError(VerilmdpError):
    """A limit or Ctrl-C ended the work before it had an answer."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put `place`, unless it is None, in front of any InputError raised inside."""
    try:
        yield
    except InputError as error:
        raise error.at(place) from None


def shown(value: object) -> str:
    """A user's value, quoted and short enough for a one-line message."""
    text = repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def unknown(kind: str, found: object, known: Iterable[str]) -> InputError:
    """The error for a name that is not among `known`, with the nearest one."""
    names = {name.casefold(): name for name in islice(known, 10_000)}
    nearest = get_close_matches(str(found)[:100].casefold(), names, n=1)
    if nearest:
        return InputError(f"unknown {kind} {shown(found)}; did you mean {names[nearest[0]]!r}?")
    listed = ", ".join(map(shown, islice(names.values(), 8))) + (", ..." if len(names) > 8 else "")
    return InputError(f"unknown {kind} {shown(found)}; expected one of {listed}")
