"""A warehouse and a bank, each with its own SQLite file, so that no transaction can cover both.

Each row is filed under its write's idempotency key. A write that is sent again is then dropped. An undo leaves a void
row even where the write never landed, so that the write cannot land afterwards either.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from statebound import ToolContext, ToolError

STOCK = {"mug": 1000, "teapot": 0}
CARD_LIMITS = {"visa-1": 100_000, "visa-2": 500}

SCHEMA = "CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, account TEXT, amount INTEGER, void INTEGER)"


def reserve(sku: str, quantity: int, context: ToolContext) -> None:
    """Set stock aside."""
    with _system("warehouse") as warehouse:
        warehouse.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, 0)", (context.idempotency_key, sku, quantity))
        [(held,)] = warehouse.execute("SELECT total(amount) FROM entries WHERE account = ? AND NOT void", (sku,))
        if held > STOCK.get(sku, 0):
            raise ToolError(f"there are not {quantity} of {sku} in stock", reason="out_of_stock")


def release(sku: str, quantity: int, context: ToolContext) -> None:
    with _system("warehouse") as warehouse:
        warehouse.execute("REPLACE INTO entries VALUES (?, ?, ?, 1)", (context.idempotency_key, sku, quantity))


def charge(card: str, cents: int, context: ToolContext) -> None:
    """Take a payment."""
    if cents > CARD_LIMITS.get(card, 0):
        raise ToolError(f"the bank declined {card}", reason="declined")
    with _system("bank") as bank:
        bank.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?, 0)", (context.idempotency_key, card, cents))


def refund(card: str, cents: int, context: ToolContext) -> None:
    with _system("bank") as bank:
        bank.execute("REPLACE INTO entries VALUES (?, ?, ?, 1)", (context.idempotency_key, card, cents))


@contextmanager
def _system(name: str) -> Iterator[sqlite3.Connection]:
    """One transaction, which an error rolls back."""
    path = Path(os.environ.get("EXAMPLE_DATA", ".statebound"), f"{name}.db")
    path.parent.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as system, system:
        system.executescript(f"BEGIN IMMEDIATE; {SCHEMA}")
        yield system
