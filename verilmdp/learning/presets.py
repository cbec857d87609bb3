"""Settings that make a learner the algorithm as its paper prints it."""

from verilmdp.model.errors import InputError, unknown

PRESETS = ("paper",)


def is_paper(preset: str | None) -> bool:
    if preset is not None and preset not in PRESETS:
        raise unknown("`preset`", preset, PRESETS)
    return preset is not None


def chosen(name: str, given: str | None, known: tuple[str, ...], printed: str | None) -> str:
    """The first of the `known` choices is the default, unless a preset asks for `printed`."""
    if given is not None and given not in known:
        raise unknown(f"`{name}`", given, known)
    if printed and given not in (None, printed):
        raise InputError(f"`preset='paper'` means `{name}={printed!r}`; leave out one of the two")
    return given or printed or known[0]
