import sqlite3
from contextlib import closing

import psycopg
import pytest

from statebound.store.addresses import is_postgres
from statebound.store.opening import open_store


@pytest.fixture
async def store(db):
    opened = await open_store(db)
    yield opened
    await opened.close()


@pytest.fixture
async def other(db, store):
    """The same database, as another process has it."""
    opened = await open_store(db)
    yield opened
    await opened.close()


@pytest.fixture
def plain_sql(db):
    """Run a statement as any other program would."""

    def run(statement):
        if is_postgres(db):
            connection = psycopg.connect(db, autocommit=True, options="-c search_path=statebound")
        else:
            connection = sqlite3.connect(db, isolation_level=None)
        with closing(connection):
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None

    return run
