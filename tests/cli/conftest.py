import pytest

from tests.cli.desk import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EXAMPLE_DATA", str(tmp_path))
    return Desk(tmp_path)
