"""Running long calls so that a deadline or Ctrl-C can stop them, two at a time if long."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from typing import Self

from verilmdp.runtime.deadline import Deadline, Limit
from verilmdp.runtime.interrupts import on_interrupt

# Not every platform interrupts a wait to run a signal handler.
_POLL_SECONDS = 0.05
_LONG_WORK, _WORK_AT_ONCE = 1e6, 5e7


class Supervisor(Deadline):
    """Tells the work when to stop: at its deadline or, inside a `with` block, at Ctrl-C."""

    def __init__(self, time_limit: float | None = None, default: float = math.inf) -> None:
        super().__init__(time_limit, default)
        self._alarms: list[Callable[[], object]] = []
        self.stopped_by: Limit | None = None
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="verilmdp")
        self._interrupts = ExitStack()

    def __enter__(self) -> Self:
        self._interrupts.enter_context(on_interrupt(lambda: self.stop(Limit.INTERRUPT)))
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._interrupts.close()
        self.stop(Limit.INTERRUPT)
        self._alarms.clear()
        self._threads.shutdown()

    def load(self, compile_loops: Callable[[], bool]) -> None:
        """Call a function that says whether it compiled anything; that time does not count."""
        before = self.elapsed()
        if compile_loops():
            self.excuse(self.elapsed() - before)

    def seconds_left(self) -> float:
        return 0.0 if self.has_stopped() else super().seconds_left()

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
        if not super().seconds_left():
            self.stop(Limit.TIME)
        return self.stopped_by is not None

    def run[Result](self, *tasks: Callable[[], Result], long: bool) -> list[Result]:
        """Run independent tasks; short ones stay in this thread, as a handover would cost more."""
        if not long:
            return [task() for task in tasks]
        futures = [self._threads.submit(task) for task in tasks]
        while True:
            left = math.inf if self.has_stopped() else self.seconds_left()
            if not wait(futures, min(left, _POLL_SECONDS)).not_done:
                return [future.result() for future in futures]

    def share(self, task: Callable[[slice], object], rows: slice, work: float) -> None:
        """Call the task on parts of the rows, on two cores if its `work` in nanoseconds is long."""
        if work < _LONG_WORK:
            task(rows)
            return
        parts = max(8, int(work / _WORK_AT_ONCE))
        ends = sorted(
            {rows.start + (rows.stop - rows.start) * at // parts for at in range(parts + 1)}
        )

        def unless_stopped(begin: int, end: int) -> None:
            if not self.stopped_by:
                task(slice(begin, end))

        self.run(*(partial(unless_stopped, *pair) for pair in pairwise(ends)), long=True)
