"""From an address to a store."""

import os
from pathlib import Path

from statebound.errors import StoreError
from statebound.store.protocol import Store
from statebound.store.sqlite import SqliteStore

DEFAULT_PATH = ".statebound/runs.db"


def address(db: str | Path | None) -> str:
    return str(db or os.environ.get("STATEBOUND_DB") or DEFAULT_PATH)


async def open_store(db: str | Path | None) -> Store:
    where = address(db)
    if "://" in where:
        raise StoreError("the database must be the path of a file")
    return await SqliteStore.open(Path(where).expanduser())
