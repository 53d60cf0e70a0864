import os

import pytest

from statebound import Runtime

pytest_plugins = ["tests.support.local_model"]


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch):
    """No test may reach the developer's own database or provider."""
    for name in list(os.environ):
        ours = name.startswith("STATEBOUND_") and not name.startswith("STATEBOUND_TEST_")
        if ours or name.endswith(("_API_KEY", "_BASE_URL")):
            monkeypatch.delenv(name)


@pytest.fixture
def db(tmp_path):
    """The address of an empty store, as `--db` takes it."""
    return str(tmp_path / "runs.db")


@pytest.fixture
async def runtime(db):
    async with Runtime(db) as opened:
        yield opened
