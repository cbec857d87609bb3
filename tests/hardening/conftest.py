import sys
from functools import partial

import pytest

from tests.hardening.capped import Server


@pytest.fixture(scope="session")
def server():
    if sys.platform != "linux":
        pytest.skip("the caps are Linux's")
    with Server() as running:
        yield running


@pytest.fixture
def run(server, tmp_path):
    """A command, in the test's folder and under the caps."""
    return partial(server.run, tmp_path)
