"""Notifications that are owed. Each is added in the transaction that gives rise to it, so none is lost."""

from statebound.store import workspace
from statebound.store.protocol import Transaction
from statebound.values import Json, encode


def add(tx: Transaction, event: str, **fields: Json) -> None:
    """Owe the event to each hook in the workspace's `hooks`, which holds their names and never their addresses."""
    if hooks := workspace.settings(tx).get("hooks"):
        body = encode({"event": event, "at": tx.now, **fields}).decode()
        sql = "INSERT INTO outbox (hook, body, attempts, due_at) VALUES (?, ?, 0, ?)"
        tx.execute_many(sql, [(hook, body, tx.now) for hook in hooks])
