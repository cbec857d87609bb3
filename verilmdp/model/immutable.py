"""A model never changes: a write to one of its views would part that view from the others."""

from typing import Any, NoReturn

import numpy as np


class ReadOnly:
    """For frozen dataclasses. Their arrays refuse a write, also after a copy."""

    def __post_init__(self) -> None:
        for field in vars(self).values():
            if isinstance(field, np.ndarray):
                field.flags.writeable = False

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.__post_init__()


class FrozenDict[Key, Value](dict[Key, Value]):
    """Python's own `frozendict` needs 3.15."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("a model is read-only")

    __setitem__ = __delitem__ = __ior__ = _refuse
    clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return FrozenDict, (dict(self),)
