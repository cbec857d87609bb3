"""Run `verilmdp` in this process. Its errors are raised, not printed."""

import json

from typer.testing import CliRunner

from verilmdp.cli.app import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def answer(*arguments, status=0):
    result = run(*arguments, "--json")
    assert result.exit_code == status, result.output
    return json.loads(result.stdout)
