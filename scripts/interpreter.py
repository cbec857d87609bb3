"""Find the Python that .python-version names, and make environments with it.

The scripts that import this start under whichever python3 the machine has, so all keep to old
syntax.
"""

import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
NAMED = (ROOT / ".python-version").read_text().strip()
VERSION = tuple(map(int, NAMED.split(".")))


def programs(environment: Path) -> Path:
    return environment / ("Scripts" if sys.platform == "win32" else "bin")


def version_of(*python: str) -> tuple[int, ...]:
    """Empty if it does not run, like a version manager's shim for a Python that is gone."""
    try:
        asked = [*python, "-ISc", "import sys; print(*sys.version_info[:2])"]
        return tuple(map(int, subprocess.run(asked, capture_output=True).stdout.split()))
    except OSError:
        return ()


@cache
def named_python() -> list[str]:
    """The command that starts it, which is empty if it is not installed."""
    commands = [[sys.executable], [f"python{NAMED}"], ["py", f"-{NAMED}"]]
    return next((command for command in commands if version_of(*command) == VERSION), [])


def is_current(environment: Path) -> bool:
    """A newer Python will do only where the named one is not installed."""
    found = version_of(str(programs(environment) / "python"))
    return found == VERSION or (found > VERSION and not named_python())


def create(environment: Path) -> None:
    """Replace any environment that is there."""
    if not named_python() and sys.version_info < VERSION:
        running = ".".join(map(str, sys.version_info[:2]))
        sys.exit(f"verilmdp needs Python {NAMED} or later, and this is {running}; install it first")
    if environment.is_symlink():
        environment.unlink()
    shutil.rmtree(environment, ignore_errors=True)
    if subprocess.call([*(named_python() or [sys.executable]), "-m", "venv", str(environment)]):
        sys.exit(f"could not make an environment in {environment}")
