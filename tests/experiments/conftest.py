import logging

import pytest

from verilmdp import sweep
from verilmdp.experiments import child, processes


@pytest.fixture
def ran(monkeypatch):
    """Run cells in this process, which saves starting one for each test, and list them."""
    tasks, runner = [], child.Runner()

    def run(_, task):
        tasks.append(task)
        logging.getLogger().addHandler(runner)
        try:
            return runner.run(task, child.Clock())
        finally:
            logging.getLogger().removeHandler(runner)

    monkeypatch.setattr(processes, "run", run)
    return tasks


@pytest.fixture
def run(ran, tmp_path):
    def own(spec, **options):
        ran.clear()
        return sweep(spec, tmp_path / "out", workers=1, **options)

    return own
