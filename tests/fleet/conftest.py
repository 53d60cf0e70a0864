import pytest

from tests.runtime.conftest import books, runtime
from tests.store.conftest import other, plain_sql, store

__all__ = ["books", "other", "plain_sql", "runtime", "store"]


@pytest.fixture
def db(postgres_db):
    return postgres_db
