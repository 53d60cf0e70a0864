import pytest

from tests.testing.shop import write_shop
from tests.testing.tables import MODEL


@pytest.fixture
def shop(tmp_path):
    """The folder of a machine whose model has no key."""
    return write_shop(tmp_path, MODEL)
