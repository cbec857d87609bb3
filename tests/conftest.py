import json

import pytest
from hypothesis import HealthCheck, settings

from verilmdp import read_model
from verilmdp.planning.search import iterations

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _compiled_planner():
    iterations.load()


@pytest.fixture
def saved(tmp_path):
    """Write text, or anything else as JSON, and return the path."""

    def save(content, name="model.json"):
        path = tmp_path / name
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding="utf-8", newline="")
        return path

    return save


@pytest.fixture
def load(saved):
    return lambda document, **options: read_model(saved(document), **options)
