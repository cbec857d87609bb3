"""Run a page's examples as its reader would. CONTRIBUTING.md has the rules for writing them."""

import io
import math
import os
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

from tests.commands import run
from tests.files import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("instances/**/*.md")])
NOT_RUN = {"sh", "json", "toml", "csv", "text", "mermaid", ""}
TOOLS = {"cat", "cp", "grep", "head", "mkdir"}

# Compiled loops round differently on other processors, so a search may stop elsewhere in its gap.
TOLERANCE = 0.005
VARYING = re.compile(r"\d+\.\d+ s\b|\(gap [^)]*\)")
DECIMAL = re.compile(r"(\d+\.\d+)")


class Block(NamedTuple):
    language: str
    file: str
    text: str


def blocks(text):
    found = re.findall(r"^ *```(\w*) ?(.*)\n((?s:.*?))^ *```$", text, re.MULTILINE)
    return [Block(*parts) for parts in found]


def run_page(text):
    """In the present folder, which has the clone's instances."""
    namespace = {"__name__": "example"}
    for language, file, body in blocks(text):
        if language == "console":
            before, *steps = re.split(r"^\$ ", body, flags=re.MULTILINE)
            assert not before, "a console block starts with '$ '"
            for command, *shown in map(str.splitlines, steps):
                require_shown(command, shown, shell(command))
        elif language == "python":
            shown = re.findall(r"^# -> ?(.*)", body, re.MULTILINE)
            require_shown(body, shown, python(body, namespace))
        else:
            assert language in NOT_RUN, f"unknown kind of block: {language}"
            has_command = re.search(r"^ *(\$ |verilmdp |import )", body, re.MULTILINE)
            assert language == "sh" or not has_command, f"mark as console, python or sh:\n{body}"
        if file and Path(file).exists():
            require_shown(file, body.splitlines(), Path(file).read_text("utf-8"))
        elif file:
            assert "..." not in body.splitlines(), f"there is no {file}"
            Path(file).write_text(body, "utf-8")


def shell(command):
    program, *arguments = shlex.split(command.removeprefix("python3 scripts/run.py "))
    if program == "verilmdp":
        result = run(*arguments)
        assert result.exit_code == 0, f"{command}\n{result.output}"
        return result.stdout
    if program == "cd":
        os.chdir(*arguments)
        return ""
    if program == "python":
        with patch.object(sys, "argv", arguments), redirect_stdout(io.StringIO()) as printed:
            try:
                runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
            except SystemExit as ending:
                if ending.code:
                    raise AssertionError(f"{command}\n{printed.getvalue()}") from ending
        return printed.getvalue()
    assert program in TOOLS, f"{command}: this belongs in an sh block"
    return subprocess.check_output([program, *arguments], text=True)


def python(code, namespace):
    """Also calls the tests that the code defines, with each value of their one parameter."""
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, namespace)
        for name in re.findall(r"^def (test_\w+)", code, re.MULTILINE):
            marks = getattr(namespace[name], "pytestmark", ())
            for arguments in zip(*(mark.args[1] for mark in marks), strict=True) if marks else [()]:
                namespace[name](*arguments)
    return printed.getvalue()


def require_shown(example, shown, printed):
    """An example that shows nothing only has to succeed."""
    assert not shown or matches(shown, printed.splitlines()), f"{example}\nprinted:\n{printed}"


def matches(shown, lines):
    if not shown:
        return not lines
    if shown[0] == "...":
        return any(matches(shown[1:], lines[start:]) for start in range(len(lines) + 1))
    return bool(lines) and is_same(shown[0], lines[0]) and matches(shown[1:], lines[1:])


def is_same(*lines):
    ours, theirs = (DECIMAL.split(" ".join(VARYING.sub("~", line).split())) for line in lines)
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(one), float(other), rel_tol=TOLERANCE)
        for one, other in zip(ours[1::2], theirs[1::2], strict=True)
    )
