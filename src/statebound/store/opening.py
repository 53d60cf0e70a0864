"""From an address to a store."""

import re
from pathlib import Path

from statebound.errors import StoreError, missing_extra
from statebound.store.addresses import address, is_postgres
from statebound.store.protocol import Store
from statebound.store.sqlite import SqliteStore

_NOT_A_PATH = re.compile(r"://|^postgres(ql)?:/|(^|\s)(host|dbname|password)=")


async def open_store(db: str | Path | None, lease_ms: int = 15_000) -> Store:
    """A process that freezes in mid-transaction holds others up for only a part of `lease_ms`."""
    where = address(db)
    if is_postgres(where.strip()):
        return await _open_postgres(where.strip(), lease_ms)
    if _NOT_A_PATH.search(where):
        raise StoreError("the database must be the path of a file, or a URL that begins with postgresql://")
    return await SqliteStore.open(Path(where).expanduser())


async def _open_postgres(url: str, lease_ms: int) -> Store:
    try:
        from statebound.store.postgres.store import PostgresStore

        return await PostgresStore.open(url, lease_ms)
    except ImportError as error:
        raise missing_extra("postgres", "PostgreSQL") from error
