"""A first Ctrl-C asks the work to stop with what it has, and a second one raises.

SIGTERM counts as Ctrl-C in a program that gives it the same handler, as the command does.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import FrameType
from typing import Any


@dataclass(frozen=True, eq=False)
class _Handler:
    stop: Callable[[], object]
    outer: Any

    def __call__(self, number: int, frame: FrameType | None) -> None:
        if isinstance(self.outer, _Handler):
            self.outer(number, frame)
        # Programs such as `timeout` send SIGTERM twice.
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        self.stop()


@contextmanager
def on_interrupt(stop: Callable[[], object]) -> Iterator[None]:
    """A program with a handler of its own keeps it. An enclosing block is told as well."""
    installed: dict[int, _Handler] = {}
    is_main = threading.current_thread() is threading.main_thread()
    for number in (signal.SIGINT, signal.SIGTERM) if is_main else ():
        outer = signal.getsignal(number)
        if outer is signal.default_int_handler or isinstance(outer, _Handler):
            installed[number] = _Handler(stop, outer)
            signal.signal(number, installed[number])
    try:
        yield
    finally:
        for kind, ours in installed.items():
            if signal.getsignal(kind) is ours:
                signal.signal(kind, installed[kind].outer)
