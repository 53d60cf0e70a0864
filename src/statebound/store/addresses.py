"""Where the store is: the path of a SQLite file, or a PostgreSQL URL, which may hold a password."""

import os
import re
from pathlib import Path

DEFAULT_PATH = ".statebound/runs.db"

# As libpq does, this takes whatever precedes an @ for the user, unless a slash comes first. It also takes in more, up
# to the last @ before the parameters, since people paste passwords without encoding them.
_USER = re.compile(r"(?P<user>.*?://[^:/]*):(?P<password>(?:[^/@]*(?=@))?(?:(?!\?\w+=).)*)(?=@)", re.DOTALL)
_PARAMETER = re.compile(r"(?<=[?&])(?:ssl)?password=.*?(?:&(?=\w+=)|$)", re.DOTALL | re.IGNORECASE)


def address(db: str | Path | None) -> str:
    return str(db or os.environ.get("STATEBOUND_DB") or DEFAULT_PATH)


def is_postgres(where: str) -> bool:
    return where.startswith(("postgresql://", "postgres://"))


def without_password(where: str) -> str:
    """The address as it may be shown. It still works where `PGPASSWORD` or `~/.pgpass` gives the password."""
    if "://" not in where:
        return where
    if found := _USER.match(where):
        where = found["user"] + where[found.end() :]
    return _PARAMETER.sub("", where).rstrip("?&")


def has_ambiguous_password(url: str) -> bool:
    found = _USER.match(url)
    return bool(found and {"@", "/"} & set(found["password"]))
