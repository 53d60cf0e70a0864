"""All that Statebound knows of pgqueuer, which carries one message: "advance this run, now or at this time".

A message is only a prompt. The run's row says whether it is due, and its lease guards it once it is taken, so a
message is removed as soon as it is picked, and one that comes twice or late does no harm.

pgqueuer is slow to import, and is imported only to install its tables and by workers.
"""

import json
import uuid
from collections.abc import AsyncIterator, Collection, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import psycopg

from statebound.store.postgres.server import SCHEMA

if TYPE_CHECKING:
    from pgqueuer.domain.settings import DBSettings

SOON_MS = 30_000
"""Taking a message can cost as much as its queue is long, so those due after this are kept in queues apart."""

_CHANNEL = "statebound_pgqueuer"
_PICKED_FOR = timedelta(seconds=30)

# It goes by the runs' rows, so one that was queued and taken in the same transaction gets no message. A run that has
# begun goes ahead of those that have not, so that an approval does not wait behind a backlog.
_ENQUEUE = """INSERT INTO pgqueuer (priority, status, entrypoint, payload, execute_after)
    SELECT (epoch > 0)::int, 'queued',
        family || CASE WHEN parent IS NULL THEN '/roots' ELSE '/children' END
            || CASE WHEN wake_at > ? THEN '/later' ELSE '' END,
        convert_to(number::text, 'UTF8'), 'epoch'::timestamptz + wake_at * interval '1 millisecond'
    FROM runs WHERE number = ANY(?::bigint[]) AND wake_at IS NOT NULL AND (status <> 'RUNNING' OR wake_at <= ?)
    ORDER BY number"""

_BRING_FORWARD = f"""UPDATE {SCHEMA}.pgqueuer SET entrypoint = left(entrypoint, -length('/later')) WHERE id IN (
    SELECT id FROM {SCHEMA}.pgqueuer WHERE status = 'queued' AND entrypoint = ANY(%s) AND execute_after < now() + %s
    FOR UPDATE SKIP LOCKED
)"""


def enqueue(numbers: Collection[int], now: int) -> tuple[str, Sequence[object]]:
    """The last statement of a transaction that has scheduled these runs."""
    return _ENQUEUE, (now + SOON_MS, sorted(numbers), now)


def _settings() -> "DBSettings":
    from pgqueuer.domain.settings import DBSettings

    # Its constructor would take names from the environment, even from variables as common as CHANNEL.
    return DBSettings.model_construct(db_schema=SCHEMA, channel=_CHANNEL)


def tables() -> str:
    from pgqueuer.adapters.persistence.qb import QueryBuilderEnvironment

    return QueryBuilderEnvironment(_settings()).build_install_query(create_schema=False)


async def arrivals(connection: psycopg.AsyncConnection[Any]) -> AsyncIterator[None]:
    """Yields once it is listening, and then whenever messages are added."""
    await connection.execute(f"LISTEN {_CHANNEL}")
    yield
    async for notice in connection.notifies():
        if json.loads(notice.payload).get("operation") == "insert":
            yield


class Queue:
    """Each machine has two queues, one for its root runs and one for all the runs below them."""

    def __init__(self, connection: psycopg.AsyncConnection[Any], families: Sequence[str]) -> None:
        from pgqueuer import PsycopgDriver, Queries
        from pgqueuer.adapters.persistence.qb import QueryBuilderEnvironment, QueryQueueBuilder
        from pgqueuer.domain.types import QueueEntrypoint, QueueManagerId
        from pgqueuer.ports.repository import EntrypointExecutionParameter

        settings = _settings()
        self._connection = connection
        self._queries = Queries(
            PsycopgDriver(connection), QueryBuilderEnvironment(settings), QueryQueueBuilder(settings)
        )
        self._id = QueueManagerId(uuid.uuid4())
        self._queues = [
            {QueueEntrypoint(f"{family}/{kind}"): EntrypointExecutionParameter(0) for family in families}
            for kind in ("children", "roots")
        ]
        self._names = [name for queues in self._queues for name in queues]

    async def prepare(self) -> None:
        """Bring pgqueuer's tables up to the release of it that is installed here."""
        from pgqueuer.errors import PgqException

        # Its answers hold times, which the driver reads only in these styles.
        await self._connection.execute("SET DateStyle = ISO; SET IntervalStyle = postgres")
        try:
            if (await self._queries.plan_upgrade()).statements:
                await self._queries.upgrade()
        except PgqException as error:
            raise psycopg.ProgrammingError(str(error)) from None

    async def take(self, most: int) -> list[int]:
        """The numbers of runs whose time has come. Children first, since their parents hold credit until they end."""
        jobs: list[Any] = []
        for queues in self._queues:
            if len(jobs) < most:
                jobs += await self._queries.dequeue(most - len(jobs), queues, self._id, None, _PICKED_FOR)
        if jobs:
            await self._queries.log_jobs([(job, "successful", None) for job in jobs])
        return [int(job.payload) for job in jobs]

    async def seconds_to_next(self) -> float | None:
        eta = await self._queries.next_deferred_eta(self._names)
        return None if eta is None else eta.total_seconds()

    async def bring_forward(self) -> None:
        """Move the messages that will soon be due to the queues that workers take from."""
        later = [f"{name}/later" for name in self._names]
        await self._connection.execute(_BRING_FORWARD, (later, timedelta(milliseconds=SOON_MS)))

    async def prune(self) -> None:
        """pgqueuer logs each message for ever, and the journal already says all that happened."""
        log = f"{SCHEMA}.pgqueuer_log"
        await self._connection.execute(f"DELETE FROM {log} WHERE id IN (SELECT id FROM {log} FOR UPDATE SKIP LOCKED)")
