"""Install verilmdp as a user would, in a clean environment outside the checkout, and use it.

By default from a wheel that is built here; with --git, from the checkout's last commit by URL.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from interpreter import ROOT, create, programs

WHERE = """
import verilmdp
instance = verilmdp.catalogue_instance("cases/two-drugs")
print(verilmdp.__file__, instance.path, float(instance.answer.exact), sep="\\n")
"""


def problems(folder: Path, from_git: bool) -> list[str]:
    create(folder / "env")
    variables = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}

    def run(program: str, *arguments: "str | Path") -> str:
        command = [programs(folder / "env") / program, *arguments]
        done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{program} {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    if from_git:
        run("pip", "install", "--no-compile", f"git+{ROOT.as_uri()}")
    else:
        run("pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
        run("pip", "install", "--no-compile", *folder.glob("*.whl"))
    module, model, optimum = run("python", "-c", WHERE).splitlines()
    run("verilmdp", "solve", model, "--out", "plan.json")
    proved = json.loads(run("verilmdp", "check", model, "plan.json", "--json"))
    variables |= {"_VERILMDP_COMPLETE": "complete_bash", "COMP_CWORD": "1"}
    variables["COMP_WORDS"] = "verilmdp sol"
    checks = {
        "the bounds hold the optimum": proved["lower"] <= float(optimum) <= proved["upper"],
        "the instance is the package's own": Path(model).is_relative_to(folder),
        "type information is shipped": all(
            Path(module).with_name(name).exists() for name in ("py.typed", "__init__.pyi")
        ),
        "the shell completes commands": run("verilmdp").split() == ["solve"],
    }
    return [claim for claim, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--git", action="store_true")
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        if failed := problems(Path(folder).resolve(), options.git):
            sys.exit(f"it is not so that {'; '.join(failed)}")
    print("the installed package works")


if __name__ == "__main__":
    main()
