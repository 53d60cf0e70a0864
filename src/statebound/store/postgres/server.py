"""How the database is reached, and what its errors mean."""

import os
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from statebound.errors import StoreError
from statebound.store import addresses
from statebound.store.protocol import Locked

SCHEMA = "statebound"

# Without these, a server that vanishes from the network is waited for until the system gives up, hours later.
_DEFAULTS = {
    "fallback_application_name": "statebound",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "keepalives_count": "5",
    "tcp_user_timeout": "15000",
}
_CONNECT_SECONDS = "10"

_CAUSES = {
    "25006": "is read-only. Give the address of the primary",
    "42501": f"refuses this role. It must own the schema {SCHEMA}, be allowed to create it, or be granted its use",
    "53100": "cannot grow, because the disk is full. Free some space, and try again",
    "55P03": "is locked by another program. End that program's transaction, and try again",
    "XX001": "is damaged. Restore it from a backup",
}


class Server:
    def __init__(self, url: str) -> None:
        self.name = addresses.without_password(url)
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            given = None
        # No part of it is quoted, by us or by the driver, since there is no telling where its password ends.
        if given is None or addresses.has_ambiguous_password(url):
            raise StoreError(
                "the database's URL cannot be read. Write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE, "
                "with only libpq's parameters after a ?, and with each @, /, % or space in the password percent-encoded"
            )
        defaults = _DEFAULTS | {"connect_timeout": os.environ.get("PGCONNECT_TIMEOUT", _CONNECT_SECONDS)}
        # Nothing is prepared, or kept in the session, so a pooler may stand in between.
        fixed = {"client_encoding": "UTF8", "autocommit": True, "prepare_threshold": None}
        self._parameters: dict[str, Any] = {**defaults, **given, **fixed}

    def connect(self) -> psycopg.Connection[Any]:
        try:
            return psycopg.connect(**self._parameters)
        except UnicodeError:
            # The driver looks the host up itself, and lets this through for a name such as `db..example.com`.
            raise self.refusal("cannot be reached (that is not the name of a host)") from None

    async def connect_async(self) -> psycopg.AsyncConnection[Any]:
        return await psycopg.AsyncConnection.connect(**self._parameters)

    def refusal(self, cause: str) -> StoreError:
        return StoreError(f"the database {self.name} {cause}")

    def explain(self, error: psycopg.Error, *, unanswered: bool = False) -> StoreError:
        unreached = error.sqlstate is None and isinstance(error, psycopg.OperationalError)
        cause = "cannot be reached" if unreached else _CAUSES.get(error.sqlstate or "", "cannot be used")
        said = error.diag.message_primary or str(error).partition("\n")[0]
        message = f"the database {self.name} {cause} ({' '.join(said.split())})"
        if unanswered:
            return StoreError(f"{message}. The change may or may not have been made")
        return Locked(message) if isinstance(error, psycopg.errors.LockNotAvailable) else StoreError(message)
