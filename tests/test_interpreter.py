import sys

import interpreter
import pytest


def environment_with(folder, version):
    (python := interpreter.programs(folder) / "python").parent.mkdir(parents=True)
    python.write_text(f"#!/bin/sh\necho {version}\n")
    python.chmod(0o755)
    return folder


@pytest.mark.parametrize(
    ("version", "is_installed", "is_current"),
    [("3 11", True, False), ("3 11", False, False), ("3 99", True, False), ("3 99", False, True)],
)
def test_an_environment_needs_the_named_python(
    tmp_path, monkeypatch, version, is_installed, is_current
):
    monkeypatch.setattr(interpreter, "named_python", lambda: ["python"] * is_installed)
    assert interpreter.is_current(environment_with(tmp_path, version)) is is_current


def test_an_old_environment_is_replaced(tmp_path):
    folder = environment_with(tmp_path / ".venv", "3 11")
    interpreter.create(folder)
    assert interpreter.is_current(folder)
    assert interpreter.version_of(sys.executable) == sys.version_info[:2]
