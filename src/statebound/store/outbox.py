"""Notifications that are owed. Each is added in the transaction that gives rise to it, so none is lost.

A row is deleted once it is delivered. One that was given up on stays, with no `due_at`.
"""

from typing import NamedTuple

from statebound.store import workspace
from statebound.store.protocol import Transaction
from statebound.values import Json, encode


class Owed(NamedTuple):
    number: int
    body: str
    attempts: int


def add(tx: Transaction, event: str, **fields: Json) -> None:
    """Owe the event to each hook in the workspace's `hooks`, which holds their names and never their addresses."""
    if hooks := workspace.settings(tx).get("hooks"):
        body = encode({"event": event, "at": tx.now, **fields}).decode()
        sql = "INSERT INTO outbox (hook, body, attempts, due_at) VALUES (?, ?, 0, ?)"
        tx.execute_many(sql, [(hook, body, tx.now) for hook in hooks])


def due(tx: Transaction, hook: str, most: int) -> list[Owed]:
    sql = "SELECT number, body, attempts FROM outbox WHERE hook = ? AND due_at <= ? ORDER BY due_at, number LIMIT ?"
    return list(map(Owed._make, tx.query(sql, (hook, tx.now, most))))


def claim(tx: Transaction, hook: str, most: int, for_ms: int) -> list[Owed]:
    """Keep what is due from other servers for a while. The attempt counts now, so a crash cannot retry for ever."""
    claimed = [owed._replace(attempts=owed.attempts + 1) for owed in due(tx, hook, most)]
    sql = "UPDATE outbox SET attempts = ?, due_at = ? WHERE number = ?"
    tx.execute_many(sql, [(owed.attempts, tx.now + for_ms, owed.number) for owed in claimed])
    return claimed


def remove(tx: Transaction, number: int) -> None:
    tx.execute("DELETE FROM outbox WHERE number = ?", (number,))


def postpone(tx: Transaction, number: int, for_ms: int | None) -> None:
    """With no time, give up."""
    tx.execute("UPDATE outbox SET due_at = ? WHERE number = ?", (None if for_ms is None else tx.now + for_ms, number))


def count_pending(tx: Transaction) -> int:
    count: int = tx.query("SELECT COUNT(*) FROM outbox WHERE due_at IS NOT NULL")[0][0]
    return count


def count_abandoned(tx: Transaction) -> int:
    count: int = tx.query("SELECT COUNT(*) FROM outbox WHERE due_at IS NULL")[0][0]
    return count
