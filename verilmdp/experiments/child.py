"""The process that does the runs: tasks come on standard input, outcomes go to standard output."""

import contextlib
import gc
import logging
import math
import os
import pickle
import shutil
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from queue import SimpleQueue
from tempfile import TemporaryDirectory
from typing import NoReturn

from numba.core import event

from verilmdp.experiments import instances, methods
from verilmdp.experiments.runs import Outcome, Task, release
from verilmdp.experiments.vocabulary import Settings
from verilmdp.model.errors import CertificateError, InputError, UndecidedError
from verilmdp.model.lmdp import LMDP
from verilmdp.model.moments import Moments


class Clock(event.Listener):  # type: ignore[misc]
    """At the timeout the kernel ends this process, whatever it runs. Compilation is not counted."""

    def __init__(self) -> None:
        self.spent, self._left, self._depth, self._lock = 0.0, 0.0, 0, threading.Lock()

    @contextlib.contextmanager
    def running(self, seconds: float) -> Iterator[None]:
        with event.install_listener("numba:compiler_lock", self):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            try:
                yield
            finally:
                self.spent = seconds - signal.setitimer(signal.ITIMER_REAL, 0)[0]

    def on_start(self, _: object) -> None:
        with self._lock:
            if not self._depth:
                self._left = signal.setitimer(signal.ITIMER_REAL, 0)[0]
            self._depth += 1

    def on_end(self, _: object) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                signal.setitimer(signal.ITIMER_REAL, self._left)


class Runner(logging.Handler):
    """Keeps the last instance for the next run, and puts a run's notices in its row."""

    def __init__(self, scratch: Path | None = None) -> None:
        super().__init__(logging.WARNING)
        self._scratch, self._notices = scratch, list[str]()
        self._last: tuple[object, LMDP | Moments | str, list[str]] | None = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "verilmdp.runtime.compilation":
            print(f"notice: {record.getMessage()}", file=sys.stderr, flush=True)
        else:
            self._notices.append(record.getMessage())

    def run(self, task: Task, clock: Clock) -> Outcome:
        self._notices = []
        try:
            method = methods.load(task.method, task.instance)
            with self._among(task.files), clock.running(task.timeout):
                answer = method(self._instance(task), task.seed)
        except InputError as error:
            answer = {"status": "failed", "message": str(error)}
        except UndecidedError as error:
            answer = {"status": "unknown", "message": str(error)}
        except CertificateError as error:
            answer = {"status": "check-failed", "message": str(error)}
        except Exception as error:
            answer = {"status": "crashed", "message": f"{type(error).__name__}: {error}"}
        notes = dict.fromkeys(filter(None, (answer.get("message"), *self._notices)))
        answer |= {"message": "; ".join(notes) or None, "version": release()}
        return Outcome(_plain(answer), clock.spent)

    def _instance(self, task: Task) -> LMDP | Moments | str:
        settings = instances.seeded(task.instance, task.seed)
        identity = task.instance_identity, settings
        if self._last is None or self._last[0] != identity:
            self._last = None
            self._last = identity, instances.build(settings), list(self._notices)
        self._notices = list(self._last[2])
        return self._last[1]

    @contextlib.contextmanager
    def _among(self, files: dict[str, bytes]) -> Iterator[None]:
        """Relative names keep the scratch folder out of messages."""
        with TemporaryDirectory(dir=self._scratch) as folder, contextlib.chdir(folder):
            for name, content in files.items():
                Path(name).parent.mkdir(parents=True, exist_ok=True)
                Path(name).write_bytes(content)
            yield


def _plain(answer: Settings) -> Settings:
    """Values that read back from JSON as they were."""
    plain: Settings = {}
    for name, value in answer.items():
        if isinstance(value, float):
            if math.isfinite(value):
                plain[name] = float(value)
        elif value is not None:
            plain[name] = str(value) if isinstance(value, str) else int(value)
    return plain


def _listen(tasks: SimpleQueue[Task], scratch: Path) -> NoReturn:
    """The pipe closes when the parent dies, however it does; then nobody wants the answer."""
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    except EOFError, pickle.UnpicklingError:
        pass
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)


def main(scratch: Path) -> NoReturn:
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
    # A stray SIGINT would cut a search short, and its answer would be kept as the run's.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(200_000)
    # What a solver prints must not land among the outcomes.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    tasks, runner = SimpleQueue[Task](), Runner(scratch)
    logging.getLogger().addHandler(runner)
    threading.Thread(target=_listen, args=(tasks, scratch), daemon=True).start()
    while True:
        pickle.dump(runner.run(tasks.get(), Clock()), replies)
        replies.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
