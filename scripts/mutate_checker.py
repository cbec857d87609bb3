"""Mutation testing of the checker: python scripts/mutate_checker.py [TEXT ...]

Each mutant runs in a fork, against the tests in tests/checking/direct that reach its line. The run
fails if a survivor is not explained in scripts/mutation/survivors.toml, or if an entry there is no
survivor. TEXT picks the mutants whose names contain it, and @FILE reads one TEXT from each line.
"""

import argparse
import ast
import gc
import os
import resource
import signal
import sys
import time
import tomllib
import warnings
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any, NamedTuple

import pytest
from mutation.mutants import Mutant, mutants_of

ROOT = Path(__file__).resolve().parent.parent
CHECKER = ROOT / "verilmdp" / "checking", ROOT / "verilmdp" / "conventions"
TESTS = ROOT / "tests" / "checking" / "direct"
EXPLAINED = ROOT / "scripts" / "mutation" / "survivors.toml"
MEMORY_BYTES = 2**30
SURVIVED, KILLED, STOPPED = "survived", "killed by a test", "killed by the cap on time"


class Test(NamedTuple):
    run: Callable[[], object]
    seconds: float
    reached: set[tuple[str, int]]


def collected() -> list[Callable[[], object]]:
    """The tests as plain calls. They may have parameters, but no fixtures."""
    calls: list[Callable[[], object]] = []

    class Collector:
        def pytest_itemcollected(self, item: Any) -> None:
            given = item.callspec.params if hasattr(item, "callspec") else {}
            calls.append(partial(item.obj, **given))

    options = ["--collect-only", "-qqq", "-n0", "--noconftest", "--assert=plain"]
    if pytest.main([str(TESTS), *options], plugins=[Collector()]):
        sys.exit("the tests could not be collected")
    return calls


def measured(run: Callable[[], object]) -> Test:
    """Run a test on the real checker, which it must pass."""
    reached, folders = set[tuple[str, int]](), tuple(map(str, CHECKER))

    def trace(frame: FrameType, event: str, _: object) -> Any:
        if not frame.f_code.co_filename.startswith(folders):
            return None
        reached.add((frame.f_code.co_filename, frame.f_lineno))
        return trace

    sys.settrace(trace)
    run()
    sys.settrace(None)
    began = time.process_time()
    run()
    return Test(run, time.process_time() - began, reached)


def install(module: ModuleType, tree: ast.Module) -> None:
    """Run this code as the module, and give its new names to all that imported the old ones."""
    old, new = dict(vars(module)), vars(module)
    exec(compile(ast.fix_missing_locations(tree), str(module.__file__), "exec"), new)
    for name, other in list(sys.modules.items()):
        if name.startswith(("verilmdp", "tests")):
            for key in vars(other).keys() & old.keys():
                if vars(other)[key] is old[key] and not key.startswith("__"):
                    setattr(other, key, new[key])


def outcome(module: ModuleType, tree: ast.Module, tests: list[Test]) -> tuple[str, Test | None]:
    """What becomes of this code, and the last test that it began."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        status = 1
        try:
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            signal.setitimer(signal.ITIMER_PROF, 1)
            install(module, tree)
            for test in tests:
                os.write(writing, b".")
                signal.setitimer(signal.ITIMER_PROF, 0.5 + 10 * test.seconds)
                test.run()
            status = 0
        finally:
            os._exit(status)
    os.close(writing)
    with os.fdopen(reading) as dots:
        begun = len(dots.read())
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    fate = {0: SURVIVED, -signal.SIGPROF: STOPPED}.get(code, KILLED)
    return fate, tests[begun - 1] if begun else None


def fates(path: Path, texts: list[str], tests: list[Test]) -> dict[str, str]:
    """The fate of each chosen mutant of one file."""
    parts = path.relative_to(ROOT).with_suffix("").parts
    prefix, module = ".".join(parts[2:]), import_module(".".join(parts))
    source = path.read_text(encoding="utf-8")
    own = [test for test in tests if any(file == str(path) for file, _ in test.reached)]

    def reaching(mutant: Mutant) -> list[Test]:
        lines = {(str(path), line) for line in mutant.lines}
        return [test for test in own if lines & test.reached] if lines else tests

    chosen = [m for m in mutants_of(source, prefix) if any(text in m.name for text in texts)]
    # Otherwise a fault of this script would count as a kill.
    if chosen and outcome(module, ast.parse(source), own)[0] != SURVIVED:
        sys.exit(f"{path} fails its tests with no change")
    found = {}
    for mutant in chosen:
        found[mutant.name], last = outcome(module, mutant.applied(), reaching(mutant))
        if last and found[mutant.name] == KILLED:
            # The next mutant is nearby, so the same test is likely to kill it.
            own.sort(key=lambda test: test is not last)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, fromfile_prefix_chars="@")
    parser.add_argument("texts", nargs="*", default=[""], metavar="TEXT")
    texts = parser.parse_args().texts
    # Threads of the linear algebra would not survive a fork, nor fit under the cap on memory.
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    calls = collected()
    warnings.simplefilter("error", RuntimeWarning)
    tests = sorted(map(measured, calls), key=lambda test: test.seconds)
    gc.freeze()
    groups = tomllib.loads(EXPLAINED.read_text(encoding="utf-8"))
    kinds = {name: kind for kind in groups for own in groups[kind] for name in own["mutants"]}
    found: dict[str, str] = {}
    for path in sorted(path for folder in CHECKER for path in folder.rglob("[!_]*.py")):
        found |= fates(path, texts, tests)
    survivors = [name for name, fate in found.items() if fate == SURVIVED]
    faults = [f"unexplained: {name}" for name in survivors if name not in kinds]
    faults += [
        f"listed, but no survivor: {name}"
        for name in kinds
        if name not in survivors and any(text in name for text in texts)
    ]
    counts = Counter(
        f"{fate}: {kinds.get(name, 'unexplained')}" if fate == SURVIVED else fate
        for name, fate in found.items()
    )
    for name in (name for name, fate in found.items() if fate == STOPPED):
        print(f"over the cap on time: {name}")
    print(*faults, *(f"{count:5} {fate}" for fate, count in sorted(counts.items())), sep="\n")
    print(f"{len(found):5} mutants, {len(tests)} tests, {sum(os.times()[:4]):.0f} CPU seconds")
    return int(bool(faults) or not found)


if __name__ == "__main__":
    sys.exit(main())
