"""Hand a run to a child process. A local thread and a Dask worker call the same `run`.

A child can be ended at a timeout, and its crash harms no other run. It serves run after run,
as starting one takes longer than many runs do.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from tempfile import TemporaryDirectory

from verilmdp.experiments.runs import Outcome, Task, release

ATTEMPTS = 2
# The order of a sum, and so its last digits, must not depend on the machine's number of cores.
_ONE_THREAD = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS")


class _Child:
    def __init__(self) -> None:
        self._scratch = TemporaryDirectory(prefix="verilmdp-", ignore_cleanup_errors=True)
        settings = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "verilmdp.experiments.child", self._scratch.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **settings, **dict.fromkeys(_ONE_THREAD, "1")},
            # Ctrl-C is for the sweep, which then ends its children.
            start_new_session=True,
        )

    def ask(self, task: Task) -> Outcome:
        assert self.process.stdin is not None
        assert self.process.stdout is not None
        try:
            pickle.dump(task, self.process.stdin)
            self.process.stdin.flush()
            outcome: Outcome = pickle.load(self.process.stdout)
        except OSError, EOFError, pickle.UnpicklingError:
            status = self.process.wait()
            if status == -signal.SIGALRM:
                return Outcome.timed_out(task.timeout)
            cause = f"signal {-status}" if status < 0 else f"exit status {status}"
            hint = "; it may have run out of memory" * (status == -signal.SIGKILL)
            return Outcome.without_answer("crashed", f"its process ended with {cause}{hint}")
        return outcome

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError), self.process:
            self.process.kill()
        self._scratch.cleanup()


_lock = threading.Lock()
_idle: list[_Child] = []
_busy: dict[_Child, str] = {}
_stopped: set[str] = set()


def run(sweep: str, task: Task) -> Outcome:
    """`sweep` tells apart the sweeps that share a worker."""
    if task.version != release():
        message = f"the worker has verilmdp {release()}, and the sweep has {task.version}"
        return Outcome.without_answer("crashed", message)
    outcome = Outcome.without_answer("crashed", "the sweep was stopped")
    for attempt in range(ATTEMPTS):
        with _lock:
            if sweep in _stopped:
                break
            child = _idle.pop() if _idle and not attempt else _Child()
            _busy[child] = sweep
        outcome = child.ask(task)
        with _lock:
            del _busy[child]
            if outcome.status in ("crashed", "timeout") or sweep in _stopped:
                child.close()
            else:
                _idle.append(child)
        if outcome.status != "crashed":
            break
    return outcome


def stop(sweep: str) -> None:
    """End this sweep's unfinished runs, and leave no idle process behind."""
    with _lock:
        _stopped.add(sweep)
        for child, owner in _busy.items():
            if owner == sweep:
                child.process.kill()
        while _idle:
            _idle.pop().close()
