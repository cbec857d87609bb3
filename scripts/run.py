"""Run a command in the project's own environment, setting that up first if need be.

python3 scripts/run.py verilmdp solve instances/cases/two-drugs.json
python3 scripts/run.py pytest
"""

import os
import signal
import subprocess
import sys

from interpreter import ROOT, create, is_current, programs

ENVIRONMENT = ROOT / ".venv"
PROGRAMS = programs(ENVIRONMENT)
EXTRAS = {"pytest": "[test]", "ruff": "[lint]", "mypy": "[lint]", "lint-imports": "[lint]"}


def install(extra: str) -> None:
    if not (is_current(ENVIRONMENT) and any(PROGRAMS.glob("pip*"))):
        create(ENVIRONMENT)
    project = (ROOT / "pyproject.toml").read_bytes()
    stamp = ENVIRONMENT / f"installed{extra}.toml"
    if stamp.exists() and stamp.read_bytes() == project:
        return
    print(f"installing verilmdp{extra} into {ENVIRONMENT}", file=sys.stderr)
    pip = [str(PROGRAMS / "python"), "-m", "pip", "install", "--quiet", "--editable", f".{extra}"]
    if subprocess.call(pip, cwd=ROOT, stdout=sys.stderr):
        sys.exit("the installation failed")
    # pip leaves an editable package's bytecode to the first run, which may not write it.
    subprocess.call([pip[0], "-m", "compileall", "-qq", "verilmdp"], cwd=ROOT)
    stamp.write_bytes(project)


def main(arguments: list[str]) -> int:
    if not arguments:
        sys.exit(__doc__)
    install(EXTRAS.get(arguments[0], ""))
    words = [str(PROGRAMS / arguments[0]), *arguments[1:]]
    if os.name == "posix":
        # The command takes this process over, and so gets every signal that is sent to it.
        os.execv(words[0], words)
    with subprocess.Popen(words) as command:
        # Ctrl-C reaches the command too, and a solve still has its answer to print.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        return command.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
