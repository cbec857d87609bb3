"""Run commands under caps on memory, CPU time and the size of files.

One server loads the product, and forks for each command. The test process cannot fork itself, as
its libraries have threads.
"""

import io
import json
import os
import resource
import signal
import subprocess
import sys
import traceback
from contextlib import redirect_stderr, suppress
from itertools import count
from typing import NamedTuple

from tests.files import ROOT

SECONDS = 2
MEGABYTES = 512


class Ended(NamedTuple):
    status: int
    """Negative for a signal."""
    printed: str
    seconds: float
    megabytes: float

    def assert_refused(self, *words, status=2):
        """With one message, which has these words."""
        assert self.status == status, self
        assert "Traceback" not in self.printed, self.printed
        lines = [line for line in self.printed.splitlines() if not line.startswith(_PREAMBLE)]
        (message,) = filter(None, lines)
        assert len(message) < 700, message[:700]
        for word in words:
            assert str(word) in message, message


_PREAMBLE = ("notice: ", "Usage: ", "Try '")


class Server(subprocess.Popen):
    def __init__(self):
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        threads = dict.fromkeys(("OMP_NUM_THREADS", "POLARS_MAX_THREADS"), "1")
        command = [sys.executable, "-m", __name__]
        super().__init__(command, **pipes, text=True, cwd=ROOT, env=os.environ | threads)

    def run(self, folder, *arguments, **caps):
        """`caps` are those of `_cap`."""
        print(json.dumps([folder, arguments, caps], default=str), file=self.stdin, flush=True)
        return Ended(*json.loads(self.stdout.readline()))


def _cap(seconds=SECONDS, file_bytes=None, kill_in_write=False, kill_at=None, stdout=None):
    """`kill_at` is a function of `os` and a number: SIGKILL comes at that call of it."""
    import psutil

    memory = psutil.Process().memory_info().data + MEGABYTES * 2**20
    caps = {"CPU": seconds, "DATA": memory, "CORE": 0, "FSIZE": file_bytes}
    for name, most in caps.items():
        if most is not None:
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (most, most))
    # Waiting uses no CPU time.
    signal.alarm(120)
    if kill_in_write:
        # Python ignores this signal. By default it ends the process at once, as SIGKILL does.
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    if kill_at:
        name, last = kill_at
        real, calls = getattr(os, name), count(1)

        def call(*arguments):
            if next(calls) == last:
                signal.raise_signal(signal.SIGKILL)
            return real(*arguments)

        setattr(os, name, call)
    if stdout:
        os.dup2(os.open(stdout, os.O_WRONLY), 1)


def _child(main, pipe, folder, arguments, caps):
    status = 0
    try:
        os.chdir(folder)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(pipe, 1)
        os.dup2(pipe, 2)
        _cap(**caps)
        sys.argv = ["verilmdp", *map(str, arguments)]
        try:
            main()
        except SystemExit as end:
            status = end.code or 0
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
        status = 99
    finally:
        os._exit(status)


def _serve():
    import gc

    import psutil
    import python_calamine  # noqa: F401
    import typer

    import verilmdp
    from verilmdp.cli import app
    from verilmdp.planning.search import iterations as sweeps

    for name in verilmdp.__all__:
        getattr(verilmdp, name)
    sweeps.load()
    psutil.Process().memory_info()
    app.app = typer.main.get_command(app.app)
    # Typer loads much of itself at the first use.
    with redirect_stderr(io.StringIO()), suppress(SystemExit):
        app.app(["solve", "absent.json", "--seed", "0", "--time-limit", "1", "--gap", "-1"])
    sys.dont_write_bytecode = True
    gc.freeze()
    for line in sys.stdin:
        source, pipe = os.pipe()
        if not (child := os.fork()):
            _child(app.main, pipe, *json.loads(line))
        os.close(pipe)
        with os.fdopen(source, errors="replace") as file:
            printed = file.read()
        _, status, usage = os.wait4(child, 0)
        spent = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
        print(json.dumps([os.waitstatus_to_exitcode(status), printed, *spent]), flush=True)


if __name__ == "__main__":
    _serve()
