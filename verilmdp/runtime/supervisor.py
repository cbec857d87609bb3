"""Running long calls so that a deadline or Ctrl-C can stop them, two at a time if long."""

import math
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from enum import StrEnum
from time import perf_counter
from types import FrameType
from typing import Any, Self

# Not every platform interrupts a wait to run a signal handler.
_POLL_SECONDS = 0.05
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class Limit(StrEnum):
    """What ended a run early."""

    TIME = "time"
    MEMORY = "memory"
    INTERRUPT = "interrupt"
    PRECISION = "precision"
    WINDOW = "window"


class Supervisor:
    """Tells the work when to stop. A first Ctrl-C does that, and a second one raises.

    SIGTERM counts as Ctrl-C in a program that gives it the same handler, as the command does.
    """

    def __init__(self) -> None:
        self._alarms: list[Callable[[], object]] = []
        self.deadline = math.inf
        self.stopped_by: Limit | None = None
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="verilmdp")
        self._outer_handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            handler = signal.getsignal(number)
            # A program with a handler of its own keeps it; an outer supervisor is told as well.
            if handler is signal.default_int_handler or _is_supervisors(handler):
                self._outer_handlers[number] = signal.signal(number, self._interrupt)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._outer_handlers.items():
            if signal.getsignal(number) == self._interrupt:
                signal.signal(number, handler)
        self.stop(Limit.INTERRUPT)
        self._alarms.clear()
        self._threads.shutdown()

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        if _is_supervisors(outer := self._outer_handlers[number]):
            outer(number, frame)
        # Programs such as `timeout` send SIGTERM twice.
        if number == signal.SIGINT:
            signal.signal(number, signal.default_int_handler)
        self.stop(Limit.INTERRUPT)

    def seconds_left(self) -> float:
        return 0.0 if self.has_stopped() else max(self.deadline - perf_counter(), 0)

    def stop(self, reason: Limit) -> None:
        self.stopped_by = self.stopped_by or reason
        for alarm in self._alarms:
            alarm()

    def on_stop(self, alarm: Callable[[], object]) -> None:
        """Have `alarm` called to cut a running call short."""
        self._alarms.append(alarm)
        if self.stopped_by:
            alarm()

    @contextmanager
    def alarm(self, alarm: Callable[[], object]) -> Iterator[None]:
        """The same for a while, as a solver must not be interrupted once it is freed."""
        self.on_stop(alarm)
        try:
            yield
        finally:
            self._alarms.remove(alarm)

    def has_stopped(self) -> bool:
        if perf_counter() >= self.deadline:
            self.stop(Limit.TIME)
        return self.stopped_by is not None

    def run[Result](self, *tasks: Callable[[], Result], long: bool) -> list[Result]:
        """Run independent tasks; short ones stay in this thread, as a handover would cost more."""
        if not long:
            return [task() for task in tasks]
        futures = [self._threads.submit(task) for task in tasks]
        while True:
            left = math.inf if self.has_stopped() else self.deadline - perf_counter()
            if not wait(futures, min(left, _POLL_SECONDS)).not_done:
                return [future.result() for future in futures]


def _is_supervisors(handler: object) -> bool:
    return isinstance(getattr(handler, "__self__", None), Supervisor)
