"""The workspace's switches, and each job's append-only record of what happened after a run had ended."""

import msgspec

from statebound.store.protocol import Transaction
from statebound.values import Json, encode


def settings(tx: Transaction) -> dict[str, Json]:
    """Read once for a whole commit. A transaction that changes a setting runs alone, so this cannot go stale."""
    if "workspace" not in tx.memo:
        rows = tx.query("SELECT name, value FROM workspace")
        tx.memo["workspace"] = {name: msgspec.json.decode(value) for name, value in rows}
    found: dict[str, Json] = tx.memo["workspace"]
    return found


def put(tx: Transaction, name: str, value: Json) -> None:
    sql = "INSERT INTO workspace (name, value) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
    tx.execute(sql, (name, encode(value).decode()))
    tx.memo.pop("workspace", None)


def note(tx: Transaction, job: str, type: str, **fields: Json) -> None:
    tx.execute(
        "INSERT INTO notes (job, body) VALUES (?, ?)", (job, encode({"type": type, "at": tx.now, **fields}).decode())
    )


def notes(tx: Transaction, job: str) -> list[dict[str, Json]]:
    return [
        msgspec.json.decode(body)
        for (body,) in tx.query("SELECT body FROM notes WHERE job = ? ORDER BY number", (job,))
    ]
